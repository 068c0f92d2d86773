//! Fetches LogMiner's rows a step at a time. A step is handed on whole or not at all.

mod cursor;
mod logminer;
mod objects;
mod pace;
mod stage;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use orefine_model::metrics::Metrics;
use orefine_model::{
    Code, Error, Progress, RedoAddress, RedoRow, Result, Scn, Spool, StateRecord, Stop, StoredState, operation,
};
use serde::{Deserialize, Serialize};

use self::cursor::Cursor;
pub use self::logminer::LogMiner;
pub use self::objects::{Objects, Sightings};
use self::pace::Pace;
use self::stage::{Stage, Staged};
use super::catalog::Listing;
use super::config::Dictionary;
use super::fault::{Attempt, Class, Fault};
use super::logs::{Limits, Plan, Survey};
use super::session::Interrupt;
use super::site::{Reader, Site};
use super::sql::{self, column};
use super::zone::{ServerZone, ZoneMemory};

const HOLE_IN_THE_LOGS: u16 = 1291;
/// A range that is mined already is mined again this often, in case redo has reached the log since.
const REMINE_AFTER: Duration = Duration::from_secs(1);
/// Archived logs arrive minutes apart, and listing them is slow.
const ARCHIVE_POLL: Duration = Duration::from_millis(250);
const HOUSEKEEPING: Duration = Duration::from_secs(10);

/// What the miner keeps from one run to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    /// For each container, the object id above which rows are not filtered.
    pub known_through: BTreeMap<u32, u64>,
    pub zone: ZoneMemory,
}

impl Memory {
    pub const KEY: &str = "oracle";
    const FORMAT: u32 = 1;

    pub fn read(state: &StoredState) -> Result<Self> {
        Ok(state.read(Self::KEY, Self::FORMAT)?.unwrap_or_default())
    }

    pub fn to_record(&self) -> StateRecord {
        StateRecord::json(Self::KEY, Self::FORMAT, self)
    }
}

/// The rows that are new since the last step.
pub struct Step {
    pub rows: Staged,
    pub progress: Progress,
    /// The database's time at the bound, or 0.
    pub time: i64,
    /// When the step took all the redo that there was.
    pub caught_up_at: Option<Instant>,
    /// To be taken in before the rows.
    pub listing: Option<Listing>,
    pub sightings: Sightings,
    pub memory: Option<StateRecord>,
}

/// Where mining begins.
pub struct Origin {
    pub floors: Vec<(u16, RedoAddress)>,
    /// A thread that `floors` lacks has no redo up to this SCN.
    pub surveyed: Scn,
    /// Where mining ends, if it does.
    pub until: Option<Scn>,
}

/// What the miner shares with the rest of the source.
#[derive(Clone)]
pub struct Context {
    pub site: Arc<Site>,
    pub spool: Arc<dyn Spool>,
    pub metrics: Arc<Metrics>,
}

pub struct Miner {
    context: Context,
    logminer: Option<LogMiner>,
    reader: Reader,
    pub interrupt: Interrupt,
    cursor: Cursor,
    pub objects: Objects,
    zone: ServerZone,
    stored: Memory,
    /// A listing that no step has carried yet.
    listing: Option<Listing>,
    pace: Pace,
    surveyed: Scn,
    until: Option<Scn>,
    mined: Scn,
    mined_at: Instant,
    is_caught_up: bool,
    housekept_at: Option<Instant>,
}

impl Miner {
    pub fn new(context: Context, origin: Origin, objects: Objects, zone: ServerZone) -> Self {
        let (mut cursor, interrupt) = (Cursor::default(), Interrupt::default());
        origin.floors.iter().for_each(|&(thread, floor)| cursor.add_thread(thread, floor));
        Self {
            reader: Reader::new(context.site.clone(), interrupt.clone()),
            context,
            logminer: None,
            interrupt,
            cursor,
            objects,
            zone,
            stored: Memory::default(),
            listing: None,
            pace: Pace::default(),
            surveyed: origin.surveyed,
            until: origin.until,
            mined: Scn(0),
            mined_at: Instant::now(),
            is_caught_up: false,
            housekept_at: None,
        }
    }

    pub fn memory(&self) -> Memory {
        Memory { known_through: self.objects.known_through(), zone: self.zone.memory.clone() }
    }

    /// Waits for the next step. `None` once a stop is requested.
    pub fn next(&mut self, stop: &Stop) -> Result<Option<Step>> {
        let site = self.context.site.clone();
        let (mut backoff, poll) = (site.backoff(), site.config.poll_interval.0);
        let mut pause = if self.is_caught_up { poll } else { Duration::ZERO };
        while !stop.wait(pause) {
            // A failed step takes its session with it, so that the next one starts clean.
            match self.attempt(stop) {
                Ok(Some(step)) => return Ok(Some(step)),
                Ok(None) => {
                    backoff.reset();
                    let is_online = self.logminer.as_ref().is_none_or(|logminer| logminer.mining.mines_online(&site));
                    pause = if is_online { poll } else { poll.max(ARCHIVE_POLL) };
                }
                Err(_) if stop.is_requested() => break,
                Err(fault) => {
                    self.context.metrics.source.retries.add(1);
                    pause = self.pace.after_fault(&fault).unwrap_or_default();
                    if pause.is_zero()
                        && let Err(error) = backoff.pause_after(fault.error, stop)
                    {
                        return if stop.is_requested() && error.is_passing() { Ok(None) } else { Err(error) };
                    }
                }
            }
        }
        Ok(None)
    }

    fn attempt(&mut self, stop: &Stop) -> Attempt<Option<Step>> {
        let mut logminer = match self.logminer.take() {
            Some(logminer) => logminer,
            None => LogMiner::connect(&self.context.site).inspect(|new| {
                [&new.mining.session, new.mining.source()].into_iter().for_each(|session| self.interrupt.watch(session))
            })?,
        };
        let began = Instant::now();
        let (survey, plan) = self.plan(&logminer)?;
        let is_spent = self.keep_house(&logminer, &survey, &plan)?;
        let step =
            if self.is_worth_mining(&plan) { self.step(&mut logminer, &survey, &plan, began, stop)? } else { None };
        self.logminer = Some(logminer).filter(|_| !is_spent);
        Ok(step)
    }

    fn plan(&mut self, logminer: &LogMiner) -> Attempt<(Survey, Plan)> {
        let needs_dictionary = logminer.dictionary == Dictionary::RedoLogs;
        let looks_back = needs_dictionary || self.pace.aligns_threads();
        let from = |thread| self.cursor.floor(thread).filter(|_| !looks_back).map_or(0, |floor| floor.sequence);
        let survey = Survey::take(&logminer.mining, &self.context.site, from)?;
        self.context.metrics.source.current_scn.set(survey.now.scn.0);
        self.zone.observe(survey.now);
        for thread in &survey.threads {
            if self.cursor.floor(thread.number).is_none()
                && let Some(sequence) = thread.locate_new(self.surveyed.max(self.mined))?
            {
                tracing::info!(thread = thread.number, sequence, "mining a new redo thread");
                self.cursor.add_thread(thread.number, RedoAddress::start_of_log(sequence));
            }
        }
        let floors = self.cursor.floors();
        let limits = Limits { mined: self.mined, most_logs: self.pace.most_logs(), until: self.until };
        let mut plan = survey.plan(&floors, limits)?;
        if let Some(shorter) = self.pace.shorter_bound(plan.start.max(self.mined), plan.bound) {
            plan = survey.plan(&floors, Limits { until: Some(shorter), ..limits })?;
        }
        if looks_back && !plan.logs.is_empty() {
            let from = if needs_dictionary { survey.dictionary_before(plan.start)? } else { plan.start };
            survey.reach_back(&mut plan, &floors, from)?;
        }
        plan.logs.iter_mut().for_each(|log| self.pace.vary_copies(&mut log.files));
        Ok((survey, plan))
    }

    fn is_worth_mining(&self, plan: &Plan) -> bool {
        let ends_a_log =
            |&(thread, sequence): &(u16, u32)| self.cursor.floor(thread) < Some(RedoAddress::start_of_log(sequence));
        let is_due = plan.bound > self.mined || !self.cursor.is_settled() || self.mined_at.elapsed() > REMINE_AFTER;
        plan.unfinished.iter().any(ends_a_log) || (is_due && !plan.logs.is_empty())
    }

    fn step(
        &mut self,
        logminer: &mut LogMiner,
        survey: &Survey,
        plan: &Plan,
        began: Instant,
        stop: &Stop,
    ) -> Attempt<Option<Step>> {
        let (rows, sightings, mut zone, last_time) = loop {
            let (mut zone, mut sightings, mut last_time) = (self.zone.clone(), Sightings::default(), 0);
            let mut stage = Stage::new(self.context.spool.clone());
            self.cursor.begin(survey.now.scn);
            if !plan.logs.is_empty() {
                logminer.start(&self.context.site, &plan.logs, plan.start, plan.bound)?;
                self.fetch(logminer, plan, stop, |objects, wall_clock, mut row| {
                    row.time = zone.resolve(wall_clock, row.scn);
                    last_time = row.time;
                    objects.notice(&row, &mut sightings);
                    stage.push(&row)
                })?;
                logminer.confirm_not_reused()?;
            }
            if stop.is_requested() {
                return Ok(None);
            }
            if !self.list_again(&sightings, plan.bound, stop)? {
                break (stage.finish()?, sightings, zone, last_time);
            }
        };
        let is_now = plan.bound == survey.now.scn;
        if is_now {
            zone.reach(survey.now);
        }
        self.zone = zone;
        self.cursor.commit(plan.start, plan.bound, &plan.unfinished);
        self.objects.commit(plan.bound, survey.threads.len(), &sightings);
        self.pace.after_step(rows.rows, began.elapsed(), plan.catches_up);
        (self.mined, self.mined_at) = (self.mined.max(plan.bound), Instant::now());
        self.is_caught_up = plan.catches_up;
        let floors = self.cursor.floors();
        Ok(Some(Step {
            rows,
            progress: Progress { floor_scn: survey.floor_scn(&floors, self.mined), floors, complete_scn: self.mined },
            time: if is_now || (plan.catches_up && logminer.mining.mines_online(&self.context.site)) {
                survey.now.time
            } else {
                last_time
            },
            caught_up_at: plan.catches_up.then_some(began),
            listing: self.listing.take(),
            sightings,
            memory: self.changed_memory(),
        }))
    }

    /// Gives `take` each new row of the plan, with its wall clock.
    fn fetch(
        &mut self,
        logminer: &LogMiner,
        plan: &Plan,
        stop: &Stop,
        mut take: impl FnMut(&Objects, i64, RedoRow<'_>) -> Result<()>,
    ) -> Attempt<()> {
        let query = sql::contents(&self.objects.filter, &self.cursor.floors(), plan.bound);
        let fetch_size = u32::from(self.context.site.config.fetch_size.get());
        let (mut count, mut is_inside_a_row) = (0u64, false);
        let scanned = logminer.mining.session.scan(&query, fetch_size, |fields| {
            let mut row = logminer::read_identity(fields)?;
            if row.operation == operation::MISSING_SCN || row.status == HOLE_IN_THE_LOGS {
                return Err(missing_scn(row.scn));
            }
            let (container, container_name) =
                self.objects.container(row.transaction.container, fields.number(column::SRC_CON_UID)?);
            row.transaction.container = container;
            is_inside_a_row = row.continues;
            if let Some(place) = self.cursor.admit(&row) {
                let row = logminer::read_content(fields, RedoRow { place, container_name, ..row })?;
                take(&self.objects, fields.wall_clock(column::TIMESTAMP)?, row)?;
            }
            count += 1;
            Ok(count % 4096 != 0 || !stop.is_requested())
        });
        scanned.map_err(|fault| logminer.blame(fault))?;
        if is_inside_a_row { Err(Fault::new(Class::Raced, "LogMiner's rows ended inside a statement")) } else { Ok(()) }
    }

    /// Reads the dictionary if the rows call for it. Returns whether they must be fetched again.
    fn list_again(&mut self, sightings: &Sightings, bound: Scn, stop: &Stop) -> Attempt<bool> {
        self.objects.refresh(&mut self.reader, sightings, bound, &mut self.listing, stop)
    }

    fn changed_memory(&mut self) -> Option<StateRecord> {
        let memory = self.memory();
        let has_changed = memory.known_through != self.stored.known_through || memory.zone.outdates(&self.stored.zone);
        has_changed.then(|| {
            self.stored = memory;
            self.stored.to_record()
        })
    }

    /// Updates the slow figures now and then. Returns whether the session should be replaced.
    fn keep_house(&mut self, logminer: &LogMiner, survey: &Survey, plan: &Plan) -> Attempt<bool> {
        let (config, metrics) = (&self.context.site.config, &self.context.metrics);
        let is_old = logminer.mining.session.age() >= config.session_age.0;
        if self.housekept_at.is_some_and(|last| last.elapsed() < HOUSEKEEPING) {
            return Ok(is_old);
        }
        if let Some((thread, sequence)) = plan.awaited {
            tracing::info!(thread, sequence, "waiting for a log to be archived or shipped");
        }
        let begun = |scn: u64| -> Attempt<Option<i64>> {
            Ok(logminer.mining.archive().rows(sql::OLDEST_LOG_AFTER, &[scn.into()], |row| row.wall_clock(0))?.pop())
        };
        let floor_scn = survey.floor_scn(&self.cursor.floors(), self.mined).0;
        let needed = Some(metrics.buffer.oldest_open_scn.get())
            .filter(|&scn| scn > 0)
            .map_or(floor_scn, |scn| scn.min(floor_scn));
        let needed = begun(needed)?.or(plan.logs.iter().map(|log| log.first_time).min());
        metrics.source.oldest_needed_log_time.set(self.zone.instant(needed.unwrap_or(0)) as u64);
        metrics.source.oldest_kept_log_time.set(self.zone.instant(begun(0)?.or(needed).unwrap_or(0)) as u64);
        let is_large = logminer.memory()? >= config.session_memory.0;
        self.housekept_at = Some(Instant::now());
        Ok(is_old || is_large)
    }
}

fn missing_scn(scn: Scn) -> Fault {
    let error = Error::new(Code::CORRUPTION, "LogMiner reports MISSING_SCN: redo is absent from the logs that it read")
        .at(format!("SCN {scn}"))
        .with_remedy("validate the archived logs around this SCN with RMAN, and restore any that is damaged");
    error.into()
}
