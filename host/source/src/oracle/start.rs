//! Chooses where mining begins, so that transactions which are already open are captured whole.

use orefine_model::{Code, Error, RedoAddress, Result, Scn, TransactionId, Xid};

use super::fault::{Attempt, Class};
use super::logs::{Limits, Survey, Thread};
use super::mine::LogMiner;
use super::session::Session;
use super::site::{Scope, Site};
use super::sql;
use super::zone::Clock;

const EVERYTHING: Limits = Limits { mined: Scn(0), most_logs: usize::MAX, until: None };

/// A position to mine from.
#[derive(Clone, Debug)]
pub struct Start {
    /// The commits after this SCN are sent.
    pub scn: Scn,
    pub floors: Vec<(u16, RedoAddress)>,
    pub floor_scn: Scn,
    /// Open transactions whose earlier redo is gone. Only their later changes will be sent.
    pub incomplete: Vec<TransactionId>,
}

/// The open transactions, each with the SCN at which it began.
pub fn open_transactions(session: &Session, scope: Scope) -> Attempt<Vec<(TransactionId, Scn)>> {
    session.rows(sql::OPEN_TRANSACTIONS, &[], |row| {
        let container = if scope == Scope::NonCdb { 0 } else { row.number(0)? };
        let xid = Xid { undo_segment: row.number(1)?, slot: row.number(2)?, sequence: row.number(3)? };
        Ok((TransactionId { container, xid }, row.scn(4)?))
    })
}

/// Finds starts in the logs of one moment.
pub struct Starts<'a> {
    site: &'a Site,
    logminer: LogMiner,
    open: Vec<(TransactionId, Scn)>,
    pub survey: Survey,
}

impl<'a> Starts<'a> {
    /// `is_captured` says which containers' transactions matter.
    pub fn list(site: &'a Site, is_captured: impl Fn(u32) -> bool) -> Attempt<Self> {
        let logminer = LogMiner::connect(site)?;
        let mut open = match logminer.mining.sees_primary() {
            true => open_transactions(logminer.mining.source(), site.source.scope)?,
            false => Vec::new(),
        };
        open.retain(|&(id, began)| began > Scn(0) && is_captured(id.container));
        // The survey reads the clock after the list, so a transaction that the list lacks had ended or not begun.
        let survey = Survey::take(&logminer.mining, site, |_| 0)?;
        Ok(Self { site, logminer, open, survey })
    }

    /// A start at the present. `earlier` was read before the transactions were listed.
    pub fn now(&mut self, earlier: Clock) -> Attempt<Start> {
        let oldest = self.open.iter().map(|&(_, began)| began).fold(earlier.scn, Scn::min);
        if self.logminer.mining.sees_primary() {
            let explain = |error: Error| error.at(format!("the first start, which needs the redo from SCN {oldest}"));
            return Ok(self.start(self.survey.now.scn, self.locate(oldest).map_err(explain)?));
        }
        tracing::warn!(
            "a standby cannot list open transactions, so one that is older than `look_back` is captured only in part; \
             [source.oracle.primary] lets them be listed"
        );
        let floors = self.locate(oldest)?;
        self.extend(self.survey.now.scn, floors, true)
    }

    /// A start after a chosen SCN. Transactions that were open then and have ended since cannot be listed.
    pub fn after(&mut self, scn: Scn, looks_back: bool) -> Attempt<Start> {
        if scn > self.survey.now.scn {
            let cause = format!("SCN {scn} lies in the future: the database is at SCN {}", self.survey.now.scn);
            return Err(Error::usage(cause).into());
        }
        let floors = self.locate(Scn(scn.0 + 1))?;
        self.extend(scn, floors, looks_back)
    }

    /// Fails unless every log from the start on is listed and can be opened.
    pub fn prove(&mut self, start: &Start) -> Attempt<()> {
        let mut floors = start.floors.clone();
        loop {
            let plan = self.survey.plan(&floors, EVERYTHING)?;
            plan.logs.iter().try_for_each(|log| self.logminer.probe(self.site, log))?;
            let next: Vec<_> =
                plan.unfinished.iter().map(|&(thread, at)| (thread, RedoAddress::start_of_log(at))).collect();
            if plan.catches_up || next == floors {
                return Ok(());
            }
            floors = next;
        }
    }

    /// The highest SCN that can be mined now. Past a missing log it is the present, so that mining reports the log.
    pub fn minable(&self, start: &Start) -> Result<Scn> {
        let plan = self.survey.plan(&start.floors, EVERYTHING)?;
        Ok(if plan.catches_up { plan.bound } else { self.survey.ceiling })
    }

    pub fn locate(&self, scn: Scn) -> Result<Vec<(u16, u32)>> {
        // Each thread's first log follows its enabling, but an earlier incarnation's redo is in none of them.
        let begins = |thread: &Thread| thread.logs.values().next().map(|log| log.first);
        let oldest = self.survey.threads.iter().filter_map(begins).min().filter(|&oldest| oldest > scn);
        if let Some(oldest) = oldest {
            let cause = format!("no listed log holds SCN {scn}; the oldest begins at SCN {oldest}");
            let remedy = format!("in RMAN, `RESTORE ARCHIVELOG FROM SCN {scn};`, or choose a later position");
            return Err(Error::new(Code::LOG_UNAVAILABLE, cause).with_remedy(remedy));
        }
        let of_thread = |thread: &Thread| Ok(thread.locate(scn)?.map(|sequence| (thread.number, sequence)));
        self.survey.threads.iter().filter_map(|thread| of_thread(thread).transpose()).collect()
    }

    /// Moves the floors back over readable logs, to the open transactions and through `look_back`.
    fn extend(&mut self, scn: Scn, mut floors: Vec<(u16, u32)>, looks_back: bool) -> Attempt<Start> {
        let oldest = self.open.iter().map(|&(_, began)| began).fold(Scn(u64::MAX), Scn::min);
        let window = if looks_back { self.site.config.look_back.0.as_secs() as i64 } else { 0 };
        let mut whole_from = Scn(0);
        for (number, floor) in &mut floors {
            let Some(thread) = self.survey.thread(*number) else { continue };
            let now = self.survey.now.time / 1000 + i64::from(self.survey.now.offset);
            let begins = |sequence: u32| thread.logs.get(&sequence).map(|log| (log.first_time, log.first));
            let horizon = begins(*floor).map_or(now, |(time, _)| time) - window;
            while let Some(earlier) = thread.logs.get(&floor.saturating_sub(1)).filter(|log| log.is_ready()) {
                let is_recent = begins(*floor).map_or(now, |(time, _)| time) > horizon;
                if !is_recent && earlier.next.is_some_and(|next| next <= oldest) {
                    break;
                }
                match self.logminer.probe(self.site, earlier) {
                    Err(fault) if fault.class == Class::LogUnreadable => break,
                    outcome => outcome?,
                }
                *floor -= 1;
            }
            let first = begins(*floor).map(|(_, first)| first).filter(|&first| first > thread.enabled_at);
            whole_from = whole_from.max(first.unwrap_or_default());
        }
        let incomplete = self.open.iter().filter(|&&(_, began)| began < whole_from).map(|&(id, _)| id).collect();
        Ok(Start { incomplete, ..self.start(scn, floors) })
    }

    pub fn start(&self, scn: Scn, floors: Vec<(u16, u32)>) -> Start {
        let floors: Vec<_> = floors.into_iter().map(|(thread, at)| (thread, RedoAddress::start_of_log(at))).collect();
        Start { scn, floor_scn: self.survey.floor_scn(&floors, scn), floors, incomplete: Vec::new() }
    }
}
