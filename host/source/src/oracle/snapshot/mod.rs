//! Reads the rows that tables already hold, while mining goes on.
//!
//! Chunks are read in rounds, all of a round as of one SCN: usually the one that the stream has reached. The
//! round is sent once mining has come that far, and no later commit is pushed before it.
//!
//! A table with no key keeps the SCN of its first chunk, since a row that came both as a change and in a chunk
//! would count twice. Later commits go on meanwhile. One that updates or deletes a row which is still unread waits
//! for that row's chunk, which is read out of turn.

mod chunk;
mod condition;
mod pool;
mod progress;
mod ranges;
mod repair;
mod request;
mod roster;
mod round;
mod seal;
mod storage;
mod task;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use orefine_model::{
    Error, Result, RowId, Scn, SnapshotChunk, StateKeys, StateRecord, Stop, StoredState, Table, TableId, TransactionId,
};
use orefine_outlet::Outlet;

pub use self::condition::Condition;
use self::pool::Pool;
pub use self::progress::{PAUSE_STATE, PROGRESS_STATE, SnapshotStatus, snapshot_status};
use self::progress::{Place, TableProgress};
pub use self::ranges::{RowAddress, RowIdRange};
use self::repair::WaitingRepair;
pub use self::repair::{REPAIR_STATE, RepairOrder, RepairOutcome, repair_request};
pub use self::request::Request;
pub use self::roster::Arrival;
use self::round::Round;
use self::seal::SnapshotSeal;
use self::task::Task;
pub use self::task::parse_condition;
use super::catalog::Listing;
use super::codes;
use super::config::{SnapshotConfig, SnapshotMode};
use super::fault::OracleFault;
use super::mine::MinerContext;
use super::session::{Interrupt, Session};
use super::site::ReadSession;
use super::tables::Tables;
use super::zone::Clock;

/// How far the stream of changes had come when this run began.
pub struct StreamStart {
    /// Every commit up to this SCN was sent.
    pub complete: Scn,
    /// No commit above this SCN was sent.
    pub newest_commit: Scn,
    pub half_sent: Option<TransactionId>,
}

pub struct Snapshots {
    context: MinerContext,
    config: SnapshotConfig,
    seal: SnapshotSeal,
    /// The unfinished tables, and the finished ones.
    tasks: BTreeMap<TableId, Task>,
    done: BTreeSet<TableId>,
    is_paused: bool,
    pool: Option<Pool>,
    round: Option<Round>,
    /// The rate limit holds the next round back until then.
    next_round_at: Instant,
    started: Instant,
    /// No commit above this SCN has been pushed, by this run or an earlier one.
    position: Scn,
    /// Every commit up to this SCN has been pushed.
    complete: Scn,
    /// When the stream last had all the redo that there was.
    caught_up_at: Option<Instant>,
    /// No chunk may come inside a transaction that an earlier run sent half of.
    half_sent: Option<TransactionId>,
    /// No commit above this SCN may be pushed yet.
    barrier: Option<Scn>,
    /// The keyless table that is under way, and its one SCN.
    keyless: Option<(TableId, Scn)>,
    repair: Option<WaitingRepair>,
}

impl Snapshots {
    pub fn new(
        context: &MinerContext,
        config: &SnapshotConfig,
        keys: &StateKeys,
        listing: &Listing,
        start: StreamStart,
    ) -> Self {
        let is_mining = config.mode != SnapshotMode::Only;
        let StreamStart { complete, newest_commit, half_sent } = start;
        Self {
            context: context.clone(),
            config: config.clone(),
            seal: SnapshotSeal::new(keys, listing),
            tasks: BTreeMap::new(),
            done: BTreeSet::new(),
            is_paused: false,
            pool: None,
            round: None,
            next_round_at: Instant::now(),
            started: Instant::now(),
            position: complete.max(newest_commit),
            complete: if is_mining { complete } else { Scn(u64::MAX) },
            caught_up_at: (complete >= listing.ended).then(Instant::now),
            half_sent,
            barrier: None,
            keyless: None,
            repair: None,
        }
    }

    pub fn has_work(&self) -> bool {
        !self.tasks.is_empty()
    }

    /// Whether a round may soon be ready to send.
    pub fn is_reading(&self) -> bool {
        self.round.as_ref().is_some_and(|round| round.scn <= self.complete)
    }

    /// Notes that every commit up to `complete` is pushed.
    pub fn reach(&mut self, complete: Scn, caught_up_at: Option<Instant>) {
        self.complete = self.complete.max(complete);
        self.position = self.position.max(complete);
        self.caught_up_at = caught_up_at;
    }

    /// Does what can be done without waiting: sends a round that is due, and orders the next.
    pub fn advance(&mut self, outlet: &mut Outlet, tables: &mut Tables, stop: &Stop) -> Result<()> {
        self.advance_to(self.complete, false, outlet, tables, stop)
    }

    /// Whether chunks must be sent before a commit or a DDL at `scn` may follow.
    #[inline]
    pub fn holds_back(&self, scn: Scn) -> bool {
        self.barrier.is_some_and(|barrier| barrier < scn)
    }

    /// The SCN above which no commit may be pushed yet.
    pub fn barrier(&self) -> Option<Scn> {
        self.barrier
    }

    /// As [`Self::advance`], while a commit or a DDL is held back.
    pub fn advance_to_barrier(&mut self, outlet: &mut Outlet, tables: &mut Tables, stop: &Stop) -> Result<()> {
        self.barrier.map_or(Ok(()), |barrier| self.advance_to(barrier, true, outlet, tables, stop))
    }

    /// The keyless table that is being read as of an SCN before `scn`, if there is one.
    #[inline]
    pub fn keyless_table_before(&self, scn: Scn, outlet: &Outlet) -> Option<Arc<Table>> {
        // A half-sent transaction had its rows sent before its first part was.
        let id = self.keyless.filter(|&(_, as_of)| as_of < scn && self.half_sent.is_none())?.0;
        outlet.tables().iter().find(|table| table.id == id).cloned()
    }

    /// Holds back the next commit until the rows that `list` names are sent. With no ROWID it names every row.
    pub fn await_rows(
        &mut self,
        table: &Table,
        tables: &mut Tables,
        stop: &Stop,
        list: impl FnOnce(&mut dyn FnMut(Option<RowId>)) -> Result<()>,
    ) -> Result<()> {
        self.prepare(table, tables, stop)?;
        if let Some(task) = self.tasks.get_mut(&table.id) {
            list(&mut |row_id| task.await_row(row_id))?;
        }
        self.place_barrier();
        Ok(())
    }

    fn place_barrier(&mut self) {
        self.keyless = self.tasks.iter().find_map(|(&id, task)| Some((id, task.fixed_scn()?)));
        let awaited = self.keyless.filter(|(id, _)| self.tasks[id].has_awaited_rows()).map(|(_, scn)| scn);
        self.barrier = awaited.or(self.round.as_ref().filter(|round| !round.is_fixed).map(|round| round.scn));
    }

    /// Notes a commit that is about to be pushed.
    #[inline]
    pub fn note_commit(&mut self, transaction: TransactionId, scn: Scn) {
        self.position = self.position.max(scn);
        self.half_sent.take_if(|half_sent| *half_sent == transaction);
    }

    /// While a commit waits, only a keyless table that is under way gets another round.
    fn advance_to(
        &mut self,
        reached: Scn,
        holds_a_commit: bool,
        outlet: &mut Outlet,
        tables: &mut Tables,
        stop: &Stop,
    ) -> Result<()> {
        if let Some(round) = self.round.take_if(|round| round.scn <= reached && round.has_arrived()) {
            self.send(round, outlet, tables, stop)?;
            outlet.flush()?;
        }
        if self.round.is_none() && self.half_sent.is_none() && Instant::now() >= self.next_round_at {
            self.round = self.order_round(holds_a_commit, outlet, tables, stop)?;
        }
        self.place_barrier();
        self.context.metrics.source.snapshot_tables_left.set(self.tasks.len() as u64);
        if self.tasks.is_empty() && self.round.is_none() {
            self.pool = None;
        }
        Ok(())
    }
}

pub fn validate(config: &SnapshotConfig) -> Result<()> {
    if config.chunk_size.0 == 0 || config.rate_limit.is_some_and(|limit| limit.0 == 0) {
        return Err(Error::usage("`chunk_size` and `rate_limit` in [source.snapshot] must be above zero"));
    }
    if config.chunk_size.0 > 512 << 20 {
        return Err(Error::usage("`chunk_size` in [source.snapshot] may be at most 512MiB"));
    }
    for settings in &config.table {
        if settings.mode == Some(SnapshotMode::Only) {
            return Err(Error::usage("the `mode` of a [[source.snapshot.table]] is \"initial\" or \"never\""));
        }
        let refused = |why| Error::usage(format!("a `where` in [[source.snapshot.table]] is refused: {why}"));
        if let Some(text) = &settings.condition {
            Condition::check(text).map_err(refused)?;
        }
    }
    Ok(())
}

/// Deletes the progress that cannot be read, so that those tables are read again.
pub fn discard_invalid(state: &StoredState, keys: &StateKeys, listing: &Listing) -> Vec<StateRecord> {
    let seal = SnapshotSeal::new(keys, listing);
    let invalid = progress::read_each(state, &seal).filter(|(_, read)| read.is_err());
    let paused = progress::is_paused(state).is_err().then(|| progress::paused_record(false));
    invalid.map(|(key, _)| StateRecord::deletion(key)).chain(paused).collect()
}

/// Reads a whole table as of one SCN, on one connection.
pub fn read_table(
    context: &MinerContext,
    chunk_size: u64,
    listing: &Listing,
    table: &Arc<Table>,
    scn: Scn,
    stop: &Stop,
    take: &mut dyn FnMut(SnapshotChunk) -> Result<()>,
) -> Result<()> {
    let mut task = Task::new(TableProgress::new(&table.name), Place::default(), listing.tables.get(&table.name));
    let mut reader = ReadSession::new(context.site.clone(), Interrupt::default());
    let unreadable = |fault: OracleFault| {
        let remedy = "let the pipeline catch up, and try again; `orefine check` tests the grants";
        let error = match fault.is_out_of_reach() {
            true => Error::new(codes::OUT_OF_REACH, fault.error.cause()).with_remedy(remedy),
            false => fault.error,
        };
        error.at(format!("reading {} as of SCN {scn}", table.name))
    };
    let prepare = |session: &Session| task.prepare(session, table, chunk_size);
    reader.run_for(&table.name, stop, prepare).map_err(unreadable)?;
    // As of one SCN, no row moves.
    task.place.segments = None;
    let (target, time) =
        (task.target(table, scn, context.site.config.lobs)?, reader.run(None, stop, Clock::read)?.time);
    while !task.progress.is_done && !stop.is_requested() {
        let job = task.jobs(&target, 1, chunk_size).remove(0);
        let chunk = reader.run_for(&table.name, stop, |session| job.read(session, context)).map_err(unreadable)?;
        let is_first = task.progress.first_scn.is_none();
        task.pass(&job, &chunk);
        let progress = StateRecord::deletion(progress::key(table.id));
        take(SnapshotChunk {
            table: table.clone(),
            scn,
            time,
            columns: chunk.columns,
            row_ids: chunk.row_ids,
            is_first,
            progress,
        })?;
    }
    Ok(())
}
