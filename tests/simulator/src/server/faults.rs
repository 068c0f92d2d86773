//! Faults that strike a session's calls.

use std::cell::LazyCell;

use crate::model::Database;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    LogOn,
    Execute,
    Fetch,
    ReadLob,
    Ping,
}

pub(super) enum Effect {
    Error(u32, String),
    Stall,
    Before(Box<dyn FnMut(&mut Database) + Send>),
    ReuseLogsSilently,
    LetSessionsIdle,
}

/// By default it strikes the next call of any kind, once.
pub struct Fault {
    effect: Effect,
    call: Option<Call>,
    text: String,
    skip: usize,
    times: usize,
}

impl Fault {
    fn new(effect: Effect) -> Self {
        Self { effect, call: None, text: String::new(), skip: 0, times: 1 }
    }

    /// The call fails with this ORA- number. One that means a lost session also ends the session.
    pub fn error(code: u32) -> Self {
        Self::error_with(code, "injected by the simulator")
    }

    pub fn error_with(code: u32, text: &str) -> Self {
        Self::new(Effect::Error(code, text.into()))
    }

    /// The call hangs until it is cancelled or times out.
    pub fn stall() -> Self {
        Self::new(Effect::Stall)
    }

    /// Something happens in the database just before the call, which then goes ahead.
    pub fn before(work: impl FnMut(&mut Database) + Send + 'static) -> Self {
        Self::new(Effect::Before(Box::new(work)))
    }

    /// The online logs are overwritten under a mining query, whose fetch then fails with ORA-00310.
    pub fn reuse_logs() -> Self {
        Self::before(Database::reuse_online_logs).on(Call::Fetch).matching("v$logmnr_contents")
    }

    /// The same, but the query just ends early, as if it had returned everything.
    pub fn reuse_logs_silently() -> Self {
        Self::new(Effect::ReuseLogsSilently).on(Call::Fetch).matching("v$logmnr_contents")
    }

    /// The sessions count as idle from the miner's next look at the redo threads. At any other call, a minute could seem
    /// to pass between its reading of the clock and its listing of sessions. This is not counted as a fault.
    pub fn let_sessions_idle() -> Self {
        Self::new(Effect::LetSessionsIdle).on(Call::Execute).matching("FROM v$thread")
    }

    pub fn on(self, call: Call) -> Self {
        Self { call: Some(call), ..self }
    }

    /// Only calls of a statement that holds `text`, in any case.
    pub fn matching(self, text: &str) -> Self {
        Self { text: text.to_ascii_lowercase(), ..self }
    }

    /// Lets this many such calls pass first.
    pub fn after(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }
}

pub(super) enum Strike {
    Error(u32, String),
    Stall,
    EndQueryEarly,
}

#[derive(Default)]
pub(super) struct Faults {
    pub planned: Vec<Fault>,
    pub struck: usize,
}

impl Faults {
    pub fn strike(&mut self, database: &mut Database, call: Call, sql: &str) -> Option<Strike> {
        let lower_case = LazyCell::new(|| sql.to_ascii_lowercase());
        let is_aimed = |fault: &&mut Fault| {
            fault.call.is_none_or(|aim| aim == call) && (fault.text.is_empty() || lower_case.contains(&fault.text))
        };
        let mut strike = None;
        for fault in self.planned.iter_mut().filter(is_aimed) {
            if fault.skip > 0 {
                fault.skip -= 1;
            } else if strike.is_none() {
                fault.times -= 1;
                self.struck += usize::from(!matches!(fault.effect, Effect::LetSessionsIdle));
                strike = fault.effect.apply(database);
            }
        }
        self.planned.retain(|fault| fault.times > 0);
        strike
    }
}

impl Effect {
    fn apply(&mut self, database: &mut Database) -> Option<Strike> {
        match self {
            Self::Error(code, text) => Some(Strike::Error(*code, text.clone())),
            Self::Stall => Some(Strike::Stall),
            Self::Before(work) => {
                work(database);
                None
            }
            Self::LetSessionsIdle => {
                database.let_sessions_idle();
                None
            }
            Self::ReuseLogsSilently => {
                database.reuse_online_logs();
                Some(Strike::EndQueryEarly)
            }
        }
    }
}
