//! Pushes the miner's steps into the assembler, with snapshot chunks in their places between the commits.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use foldhash::{HashMap, HashSet};
use orefine_model::{Error, RedoRow, Result, Scn, Stop, TransactionId, operation};
use orefine_outlet::{Link, Outlet};
use orefine_redo::Assembler;

use super::codes;
use super::mine::{Miner, MinerContext, Step};
use super::snapshot::{Arrival, Snapshots};
use super::tables::Tables;

/// How soon a signal or a request to stop is noticed.
const IDLE_WAIT: Duration = Duration::from_millis(50);
const SNAPSHOT_WAIT: Duration = Duration::from_millis(2);
const BLOCKED_WAIT: Duration = Duration::from_millis(1);

pub struct ChangeStream<'a> {
    pub context: &'a MinerContext,
    pub assembly: &'a mut Assembler,
    pub outlet: &'a mut Outlet,
    pub tables: &'a mut Tables,
    pub snapshots: Snapshots,
    pub link: &'a Link,
}

impl ChangeStream<'_> {
    /// Fetches on a thread of its own while this one decodes.
    pub fn run(mut self, miner: Miner) -> Result<()> {
        let (steps, fetched) = crossbeam_channel::bounded(1);
        let (finish, interrupt) = (Stop::default(), miner.interrupt.clone());
        let prefixes = Prefixes { unjournaled: HashMap::default(), journaled: miner.journaled.clone() };
        thread::scope(|scope| {
            let fetcher = thread::Builder::new().name("logminer".into());
            let fetcher = fetcher.spawn_scoped(scope, || fetch(miner, steps, &finish)).map_err(no_thread)?;
            let _ending = OnDrop(|| {
                finish.request();
                interrupt.fire_until(|| fetcher.is_finished());
            });
            self.follow(fetched, prefixes)
        })
    }

    /// Reads the tables and mines nothing.
    pub fn run_snapshots_only(mut self) -> Result<()> {
        loop {
            self.handle_signals()?;
            self.snapshots.advance(self.outlet, self.tables, &self.link.stop)?;
            if !self.snapshots.has_work() || self.link.stop.wait(SNAPSHOT_WAIT) {
                return Ok(());
            }
        }
    }

    fn follow(&mut self, steps: Receiver<Result<Step>>, mut prefixes: Prefixes) -> Result<()> {
        let (mut flushed_at, mut traffic) = (Instant::now(), Traffic::default());
        while !self.link.stop.is_requested() {
            self.handle_signals()?;
            self.snapshots.carry_out_repair(self.outlet, self.tables, &self.link.stop)?;
            self.snapshots.advance(self.outlet, self.tables, &self.link.stop)?;
            let has_sent = match steps.recv_timeout(if self.snapshots.is_reading() { SNAPSHOT_WAIT } else { IDLE_WAIT })
            {
                Ok(step) => self.push(step?, &mut traffic, &mut prefixes)?,
                Err(RecvTimeoutError::Timeout) => false,
                // The fetching thread has panicked, which its scope passes on.
                Err(RecvTimeoutError::Disconnected) => break,
            };
            if has_sent || flushed_at.elapsed() >= self.context.site.config.heartbeat.0 {
                self.assembly.flush(self.outlet)?;
                prefixes.report(self.assembly);
                flushed_at = Instant::now();
            }
        }
        Ok(())
    }

    /// Returns whether the step left anything to send.
    fn push(&mut self, step: Step, traffic: &mut Traffic, handed: &mut Prefixes) -> Result<bool> {
        let Step { rows, progress, withheld, prefixes, orphans, time, caught_up_at, listing, sightings, records } =
            step;
        if let Some(listing) = listing {
            self.tables.take_listing(listing, &sightings, self.assembly, self.outlet, &self.link.stop)?;
            self.assembly.mark(self.outlet)?;
            self.snapshots.add_tables(self.outlet, self.tables, Arrival::WhileMining)?;
        }
        let count = rows.count();
        (traffic.has_ddl, traffic.has_committed) = (false, false);
        if !rows.replay(|row| self.push_row(row, traffic))? {
            return Ok(false);
        }
        if traffic.has_ddl {
            self.snapshots.add_tables(self.outlet, self.tables, Arrival::ByDdl(&sightings.created_empty))?;
        }
        self.tables.after_step(&progress, &withheld, time, self.assembly);
        handed.unjournaled.extend(prefixes);
        for id in orphans {
            tracing::info!("forgetting transaction {id}, which the database no longer has and redo never ended");
            self.assembly.release_orphan(id)?;
        }
        self.assembly.withhold(withheld);
        self.assembly.progress(&progress, self.outlet)?;
        records.into_iter().for_each(|record| self.outlet.store(record));
        self.snapshots.reach(progress.complete_scn, caught_up_at);
        let (complete, stop) = (progress.complete_scn, &self.link.stop);
        if self.tables.check_layouts(complete, caught_up_at.is_some(), self.assembly, self.outlet, stop)? {
            self.snapshots.follow_tables(self.outlet);
        }
        let metrics = &self.context.metrics.source;
        metrics.rows.add(count);
        if time > 0 {
            metrics.mined_through_time.set(time as u64);
            self.assembly.advance_clock(time);
        }
        Ok(traffic.has_committed)
    }

    /// Returns `false` if a stop was requested before the row's turn came.
    #[inline]
    fn push_row(&mut self, row: &RedoRow<'_>, traffic: &mut Traffic) -> Result<bool> {
        if !self.tables.admits(row, self.assembly, self.outlet)? {
            return Ok(true);
        }
        let (is_ddl, is_commit) = (row.operation == operation::DDL, row.operation == operation::COMMIT);
        // A DDL waits too, since it changes a layout at once.
        if (is_ddl || is_commit) && !self.send_chunks_before(row)? {
            return Ok(false);
        }
        if is_commit {
            self.snapshots.note_commit(row.transaction, row.scn);
        }
        self.assembly.row(row, self.outlet)?;
        traffic.note(row);
        if is_ddl {
            self.tables.after_ddl(row, self.assembly, self.outlet, &self.link.stop)?;
            self.assembly.mark(self.outlet)?;
            self.snapshots.follow_tables(self.outlet);
        }
        Ok(true)
    }

    /// Sends the snapshot's rows that must precede a COMMIT or a DDL. Returns `false` if a stop was requested first.
    fn send_chunks_before(&mut self, row: &RedoRow<'_>) -> Result<bool> {
        // This can send a keyless table's first chunk, so that table is looked for afterwards.
        if !self.wait_for_chunks(row.scn)? {
            return Ok(false);
        }
        let Some(table) = self.snapshots.keyless_table_before(row.scn, self.outlet) else { return Ok(true) };
        self.snapshots.await_rows(&table, self.tables, &self.link.stop, |name_row| {
            if row.operation == operation::DDL && row.owner == table.name.owner && row.table == table.name.table {
                name_row(None);
            }
            match row.operation {
                operation::COMMIT => self.assembly.list_changed_rows(row, table.id, name_row),
                _ => Ok(()),
            }
        })?;
        self.wait_for_chunks(row.scn)
    }

    fn wait_for_chunks(&mut self, scn: Scn) -> Result<bool> {
        while self.snapshots.holds_back(scn) {
            self.handle_signals()?;
            self.snapshots.advance_to_barrier(self.outlet, self.tables, &self.link.stop)?;
            if self.snapshots.holds_back(scn) && self.link.stop.wait(BLOCKED_WAIT) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn handle_signals(&mut self) -> Result<()> {
        while let Ok(signal) = self.link.signals.try_recv() {
            for table in self.snapshots.obey(signal, self.outlet, self.tables, &self.link.stop)? {
                self.tables.redefine(&table, self.assembly, self.outlet, &self.link.stop)?;
            }
            self.assembly.flush(self.outlet)?;
        }
        // A snapshot that was already due when its table went into quarantine releases the table too.
        for table in self.snapshots.about_to_release(self.outlet) {
            if self.assembly.is_distrusted(&table) {
                self.tables.redefine(&table, self.assembly, self.outlet, &self.link.stop)?;
                self.assembly.flush(self.outlet)?;
                self.snapshots.follow_tables(self.outlet);
            }
        }
        Ok(())
    }
}

/// The open transactions whose rows up to an SCN the assembler has been given for the journal.
struct Prefixes {
    unjournaled: HashMap<TransactionId, Scn>,
    journaled: Sender<(TransactionId, Scn)>,
}

impl Prefixes {
    /// Tells the miner of those that no longer need their redo. The journal's records have been sent on by now.
    fn report(&mut self, assembly: &Assembler) {
        for journaled in self.unjournaled.extract_if(|&id, _| !assembly.needs_redo_of(id)) {
            // Ignore a closed channel: a miner that has stopped reports its error through the channel of steps.
            let _ = self.journaled.send(journaled);
        }
    }
}

/// Tells apart the steps that commit changes of captured tables from those with only other tables' commits.
#[derive(Default)]
struct Traffic {
    changing: HashSet<TransactionId>,
    has_committed: bool,
    has_ddl: bool,
}

impl Traffic {
    #[inline]
    fn note(&mut self, row: &RedoRow<'_>) {
        match row.operation {
            operation::START => {}
            operation::COMMIT => self.has_committed |= self.changing.remove(&row.transaction),
            operation::ROLLBACK => _ = self.changing.remove(&row.transaction),
            _ => _ = self.changing.insert(row.transaction),
        }
        self.has_ddl |= row.operation == operation::DDL;
    }
}

fn fetch(mut miner: Miner, steps: Sender<Result<Step>>, finish: &Stop) {
    while let Some(step) = miner.next(finish).transpose() {
        let is_last = step.is_err();
        if steps.send(step).is_err() || is_last {
            break;
        }
    }
}

pub fn no_thread(error: std::io::Error) -> Error {
    Error::new(codes::UNEXPECTED, format!("cannot start a thread: {error}"))
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
