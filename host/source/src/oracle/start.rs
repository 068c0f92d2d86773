//! Chooses where mining begins, so that transactions which are already open are captured whole.

use orefine_model::{Code, Error, RedoAddress, Result, Scn};

use super::fault::{Attempt, Class};
use super::logs::{LogSurvey, StepLimits};
use super::mine::{LogMiner, Resumption, Resumptions};
use super::site::Site;
use super::transactions::{Listed, list_open};

const EVERYTHING: StepLimits = StepLimits { mined: Scn(0), most_logs: usize::MAX, until: None };
const MOST_NAMED: usize = 5;

/// A position to mine from.
#[derive(Clone, Debug)]
pub struct Start {
    /// The commits after this SCN are sent.
    pub scn: Scn,
    pub floors: Vec<(u16, RedoAddress)>,
    pub floor_scn: Scn,
    /// Open transactions that may have changed a captured table in redo that is gone.
    pub incomplete: Vec<Listed>,
    /// Open transactions that have changed none, so that their redo so far is not needed.
    pub resumptions: Resumptions,
}

impl Start {
    /// Refuses a start at which a commit could not be sent whole.
    pub fn expect_complete(&self) -> Result<()> {
        if self.incomplete.is_empty() {
            return Ok(());
        }
        let named: Vec<String> = self.incomplete.iter().take(MOST_NAMED).map(Listed::to_string).collect();
        let cause = format!(
            "open transactions began in redo that is gone, and may have changed captured tables: {}",
            named.join("; ")
        );
        Err(Error::new(Code::LOG_UNAVAILABLE, cause).at("the first start").with_remedy(
            "start again once they have committed or rolled back, or restore the archived logs from their SCN on",
        ))
    }
}

/// Finds starts in the logs of one moment.
pub struct Starts<'a> {
    site: &'a Site,
    logminer: LogMiner,
    /// The open transactions that may have changed a captured table, and the others.
    changing: Vec<Listed>,
    harmless: Vec<Resumption>,
    earlier: Scn,
    pub survey: LogSurvey,
}

impl<'a> Starts<'a> {
    /// `earlier` was read before the dictionary was. `may_change` says whether a transaction matters.
    pub fn list(site: &'a Site, earlier: Scn, may_change: impl Fn(&Listed) -> bool) -> Attempt<Self> {
        let logminer = LogMiner::connect(site)?;
        let open = match logminer.mining.sees_primary() {
            true => list_open(logminer.mining.source(), site.source.scope)?,
            false => Vec::new(),
        };
        let older = open.into_iter().filter(|listed| listed.began <= earlier);
        let (mut changing, harmless): (Vec<_>, Vec<_>) = older.partition(may_change);
        // One whose start is not listed is mined back to it when it commits.
        changing.retain(|listed| listed.began > Scn(0));
        // The survey reads the clock after the list, so a transaction that the list lacks had ended or not begun.
        let survey = LogSurvey::take(&logminer.mining, site, |_| 0)?;
        let harmless = harmless.iter().map(|listed| Resumption::unlocked(listed, earlier, survey.now.scn)).collect();
        Ok(Self { site, logminer, changing, harmless, earlier, survey })
    }

    /// A start at the present.
    pub fn now(&mut self) -> Attempt<Start> {
        let explain =
            |error: Error| error.at(format!("the first start, which needs the redo from SCN {}", self.earlier));
        let floors = self.survey.locate(self.earlier).map_err(explain)?;
        self.extend(self.survey.now.scn, floors, !self.logminer.mining.sees_primary())
    }

    /// A start after a chosen SCN. Transactions that were open then and have ended since cannot be listed.
    pub fn after(&mut self, scn: Scn, looks_back: bool) -> Attempt<Start> {
        if scn > self.survey.now.scn {
            let cause = format!("SCN {scn} lies in the future: the database is at SCN {}", self.survey.now.scn);
            return Err(Error::usage(cause).into());
        }
        let floors = self.survey.locate(Scn(scn.0 + 1))?;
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

    /// Moves the floors back over readable logs, to the open transactions and through `look_back`.
    fn extend(&mut self, scn: Scn, mut floors: Vec<(u16, u32)>, looks_back: bool) -> Attempt<Start> {
        let oldest = self.changing.iter().map(|listed| listed.began).fold(Scn(u64::MAX), Scn::min);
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
        let incomplete = self.changing.iter().filter(|listed| listed.began < whole_from).cloned().collect();
        Ok(Start { incomplete, ..self.start(scn, floors) })
    }

    pub fn start(&self, scn: Scn, floors: Vec<(u16, u32)>) -> Start {
        let floors: Vec<_> = floors.into_iter().map(|(thread, at)| (thread, RedoAddress::start_of_log(at))).collect();
        let resumptions = Resumptions { transactions: self.harmless.clone(), upgraded_at: None };
        Start { scn, floor_scn: self.survey.floor_scn(&floors, scn), floors, incomplete: Vec::new(), resumptions }
    }
}
