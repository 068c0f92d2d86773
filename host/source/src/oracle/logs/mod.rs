//! Redo logs as the control file lists them, and which of them a step needs.

mod folder;
mod plan;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use orefine_model::{Code, Error, Scn};

pub use plan::{MiningPlan, StepLimits};

use super::zone::Clock;

/// The logs of every thread at one moment.
#[derive(Clone, Debug, Default)]
pub struct LogSurvey {
    /// Read before the logs were listed, so they hold all the redo up to it.
    pub now: Clock,
    /// No step may go past this.
    pub ceiling: Scn,
    /// On a standby, where logs can arrive out of order: how far it has applied them.
    pub applied: Option<Scn>,
    pub threads: Vec<RedoThread>,
}

#[derive(Clone, Debug, Default)]
pub struct RedoThread {
    pub number: u16,
    /// The sequence that it writes, or wrote last; 0 if that is not known.
    pub sequence: u32,
    pub enabled_at: Scn,
    pub activity: Activity,
    pub logs: BTreeMap<u32, RedoLog>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// `written` is the last SCN that it has on disk, where another thread could overtake it.
    Open { written: Option<Scn> },
    /// Closed or disabled.
    Ended { at: Scn },
}

impl Default for Activity {
    fn default() -> Self {
        Self::Open { written: None }
    }
}

/// One log, in all its copies. It holds the SCNs from `first` to just below `next`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RedoLog {
    pub thread: u16,
    pub sequence: u32,
    pub first: Scn,
    /// `None` while it is being written.
    pub next: Option<Scn>,
    /// In seconds on the server's wall clock.
    pub first_time: i64,
    /// The copies that can be mined, the best first.
    pub files: Vec<LogFile>,
    /// It has no such copy yet, and will once it is archived or shipped.
    pub is_awaited: bool,
    /// Where the catalog last knew an archived copy.
    pub listed_as: Option<String>,
    pub begins_dictionary: bool,
    pub ends_dictionary: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogFile {
    pub path: String,
    pub is_online: bool,
}

impl RedoLog {
    pub fn is_ready(&self) -> bool {
        !self.files.is_empty()
    }

    fn ends_after(&self, scn: Scn) -> bool {
        self.next.is_none_or(|next| next > scn)
    }

    /// CDC-2002. `reason` completes "a needed log".
    pub fn unavailable(&self, reason: &str) -> Error {
        let (thread, sequence) = (self.thread, self.sequence);
        Error::new(Code::LOG_UNAVAILABLE, format!("a needed log {reason}")).at(self).with_remedy(format!(
            "in RMAN, confirm it with `CROSSCHECK ARCHIVELOG SEQUENCE {sequence} THREAD {thread};`, restore it with \
             `RESTORE ARCHIVELOG FROM SEQUENCE {sequence} THREAD {thread};`, and start again. If no backup has it, \
             see `orefine explain CDC-2002`"
        ))
    }

    fn deleted(&self) -> Error {
        self.unavailable("is marked as deleted in the catalog")
    }
}

impl fmt::Display for RedoLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.files.first().map(|file| &file.path).or(self.listed_as.as_ref());
        let file = file.map_or("no longer named in the catalog", String::as_str);
        write!(f, "thread {}, sequence {}, file {file}, SCN {} to ", self.thread, self.sequence, self.first)?;
        match self.next {
            Some(next) => write!(f, "{}", before(next)),
            None => f.write_str("now"),
        }
    }
}

fn before(scn: Scn) -> Scn {
    Scn(scn.0.saturating_sub(1))
}

impl RedoThread {
    /// The sequence from which the thread holds all its redo from `scn` on. `None` if it has never run.
    pub fn locate(&self, scn: Scn) -> Result<Option<u32>, Error> {
        let Some(log) = self.logs.values().find(|log| log.ends_after(scn)) else {
            let after_last = self.logs.last_key_value().map(|(last, _)| last + 1);
            return Ok(match self.activity {
                Activity::Ended { at } if at <= scn && self.sequence > 0 => after_last.max(Some(self.sequence + 1)),
                _ => after_last.or(Some(self.sequence).filter(|&sequence| sequence > 0)),
            });
        };
        let follows_a_listed_log = self.logs.contains_key(&log.sequence.saturating_sub(1));
        let is_first_of_a_new_thread = self.enabled_at > scn && (log.first <= self.enabled_at || log.sequence == 1);
        if log.first <= scn || follows_a_listed_log || is_first_of_a_new_thread {
            return Ok(Some(log.sequence));
        }
        let cause = format!("no listed log holds SCN {scn}; the next begins at SCN {}", log.first);
        Err(Error::new(Code::LOG_UNAVAILABLE, cause)
            .at(format!("thread {}, before sequence {}", self.number, log.sequence))
            .with_remedy(format!(
                "restore the logs in RMAN with `RESTORE ARCHIVELOG FROM SCN {scn};`, or choose a later position"
            )))
    }

    /// As `locate`, for a thread that had no redo when the logs were last listed, at `scn`.
    pub fn locate_new(&self, scn: Scn) -> Result<Option<u32>, Error> {
        match self.logs.first_key_value() {
            Some((1, log)) if log.ends_after(scn) => Ok(Some(1)),
            _ => self.locate(scn),
        }
    }

    fn gap(&self, sequence: u32) -> Error {
        let thread = self.number;
        let from = self.logs.range(..sequence).next_back().and_then(|(_, log)| log.next);
        let to = self.logs.range(sequence..).next().map(|(_, log)| before(log.first));
        let shown = |scn: Option<Scn>| scn.map_or("unknown".into(), |scn| scn.to_string());
        Error::new(Code::LOG_GAP, "the catalog does not list a needed log")
            .at(format!("thread {thread}, sequence {sequence}, SCN {} to {}", shown(from), shown(to)))
            .with_remedy(format!(
                "in RMAN, `RESTORE ARCHIVELOG FROM SEQUENCE {sequence} THREAD {thread};`, or \
                 `CATALOG ARCHIVELOG '<file>';` if the file exists"
            ))
    }
}
