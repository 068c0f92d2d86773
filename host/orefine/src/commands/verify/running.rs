//! A running pipeline as a command sees it: through its signals and its state.

use std::time::{Duration, Instant};

use orefine_model::{Error, Result, Scn, StoredState, TableName};
use orefine_sink::{SinkConfig, SinkContext, StateWatch};
use orefine_source::oracle::{self, OracleSource, RepairOrder, RepairOutcome, Request};

use crate::codes;
use crate::config::Config;

const POLL: Duration = Duration::from_millis(200);
/// If the position has not moved for this long, check whether the pipeline is running. This also leaves time to start
/// one.
const LIVENESS_CHECK_AFTER: Duration = Duration::from_secs(8);
/// How long a pipeline that was seen to run is given to come back.
const RESTART_TIME: Duration = Duration::from_secs(60);
/// A refusal is often over in a moment, as is ORA-01466 after DDL.
const PAUSES_AFTER_REFUSALS: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(4)];

pub struct Running<'a> {
    sink: &'a SinkConfig,
    context: SinkContext,
    watch: StateWatch,
    /// When it last showed a sign of life.
    alive_at: Option<Instant>,
}

impl<'a> Running<'a> {
    pub fn watch(config: &'a Config) -> Result<Self> {
        let (sink, context) = (config.sink()?, config.sink_context(""));
        Ok(Self { watch: StateWatch::new(sink, &context)?, sink, context, alive_at: None })
    }

    pub fn state(&mut self) -> Result<StoredState> {
        self.watch.read()
    }

    /// Waits until every commit up to `scn` is sent.
    pub fn reach(&mut self, scn: Scn) -> Result<StoredState> {
        let has_reached = |state: &_| Ok(orefine_source::stored_mark(state)?.is_some_and(|it| it.complete_scn >= scn));
        self.wait(&format!("reach SCN {scn}"), has_reached)
    }

    /// Has the tables read again, and waits until that has begun.
    pub fn request_snapshots(&mut self, tables: &[TableName]) -> Result<StoredState> {
        self.send(&Request::Snapshot { tables: tables.iter().map(as_glob).collect(), condition: None })
    }

    pub fn finish_snapshots(&mut self, tables: &[TableName]) -> Result<StoredState> {
        self.wait("finish its snapshots", |state| match is_being_read(state, tables)? {
            true if oracle::snapshot_status(state)?.is_paused => {
                Err(Error::new(codes::REPAIR_UNFINISHED, "a snapshot of a table to repair is paused")
                    .with_remedy("run `orefine snapshot --resume`, and repair again"))
            }
            is_being_read => Ok(!is_being_read),
        })
    }

    /// Returns how many of the order's rows were still there. An order does no harm if it is carried out late or twice.
    pub fn carry_out(&mut self, order: &RepairOrder, oracle: &OracleSource) -> Result<usize> {
        let mut pauses = PAUSES_AFTER_REFUSALS.into_iter();
        loop {
            let id = jiff::Timestamp::now().as_nanosecond() as u64;
            let state = self.send(&oracle.repair_request(id, order))?;
            let outcome = RepairOutcome::read(&state)?.filter(|outcome| outcome.id == id);
            let why = match outcome.map_or(Err("it gave no answer".into()), |outcome| outcome.result) {
                Ok(rows) => return Ok(rows),
                Err(why) => why,
            };
            std::thread::sleep(pauses.next().ok_or_else(|| {
                Error::new(codes::REPAIR_UNFINISHED, format!("the pipeline refuses a part of the repair: {why}"))
                    .with_remedy("let it catch up, and repair again")
            })?);
        }
    }

    /// Returns the state once that holds the signal's effect.
    fn send(&mut self, request: &Request) -> Result<StoredState> {
        let number = orefine_sink::send_signal(self.sink, &self.context, &request.to_body()?)?;
        self.wait("take a signal", |state| orefine_sink::is_signal_taken(state, number))
    }

    /// It waits for as long as the pipeline runs.
    fn wait(&mut self, what: &str, holds: impl Fn(&StoredState) -> Result<bool>) -> Result<StoredState> {
        let (began, mut has_told) = (Instant::now(), false);
        let (mut position, mut looked_at) = (None, began);
        loop {
            let state = self.watch.read()?;
            let mark = orefine_source::stored_mark(&state)?;
            if position.replace(mark.clone()).is_some_and(|earlier| earlier != mark) {
                (self.alive_at, looked_at) = (Some(Instant::now()), Instant::now());
            }
            if holds(&state)? {
                return Ok(state);
            }
            if began.elapsed() > LIVENESS_CHECK_AFTER / 4 && !std::mem::replace(&mut has_told, true) {
                tracing::info!("waiting for the pipeline to {what}");
            }
            if looked_at.elapsed() > LIVENESS_CHECK_AFTER {
                self.ensure_alive()?;
                looked_at = Instant::now();
            }
            std::thread::sleep(POLL);
        }
    }

    fn ensure_alive(&mut self) -> Result<()> {
        if orefine_sink::is_running(self.sink, &self.context)? {
            self.alive_at = Some(Instant::now());
        }
        if self.alive_at.is_some_and(|at| at.elapsed() < RESTART_TIME) {
            return Ok(());
        }
        let cause = format!("the pipeline `{}` is not running, and only it can repair", self.context.pipeline);
        Err(Error::new(codes::REPAIR_UNFINISHED, cause).with_remedy(
            "start it with `orefine run`, and repair again; `orefine verify` lists the differences meanwhile",
        ))
    }
}

/// Whether the snapshot of any of the tables is unfinished.
pub fn is_being_read(state: &StoredState, tables: &[TableName]) -> Result<bool> {
    let unfinished = oracle::snapshot_status(state)?.unfinished;
    Ok(unfinished.iter().any(|(name, _)| tables.iter().any(|table| table.to_string() == *name)))
}

fn as_glob(table: &TableName) -> String {
    let escaped = |character: char| "\\*?[]{},".contains(character).then_some('\\').into_iter().chain([character]);
    table.to_string().chars().flat_map(escaped).collect()
}
