//! A live Oracle database as a source. This is the only user of the `oracle` crate.
//!
//! One thread fetches LogMiner's rows in steps (`mine`), over the logs that `logs` chooses. The caller's thread
//! pushes each finished step into the assembler (`stream`), and puts snapshot chunks between the commits.

mod catalog;
mod check;
pub mod codes;
mod config;
mod fault;
mod logs;
mod mine;
mod offsets;
mod orphans;
mod record;
mod reselect;
mod session;
mod site;
mod snapshot;
mod sql;
mod start;
mod stream;
mod tables;
mod time_text;
mod values;
mod zone;

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use orefine_model::metrics::Metrics;
use orefine_model::settings::TableFilter;
use orefine_model::{
    Assembly, Database, ObjectId, Progress, Reselect, Result, Scn, Signal, SnapshotChunk, Source, Spool, Stop,
    StoredState, Table,
};
use orefine_redo::Checkpoint;

use self::catalog::Listing;
pub use self::check::{Finding, Verdict, check_database};
pub use self::config::{Dictionary, Login, OracleConfig, SnapshotConfig, SnapshotMode, TableSnapshot};
use self::fault::Attempt;
use self::mine::{Context, Memory, Miner, Objects, Origin};
pub use self::offsets::{Move, MovePlan};
pub use self::record::{Point, Recorded};
use self::session::Interrupt;
use self::site::{Reader, Scope, Site};
use self::snapshot::{Arrival, Snapshots};
pub use self::snapshot::{Request, SnapshotStatus, snapshot_status};
use self::start::{Start, Starts};
use self::stream::Stream;
use self::tables::Tables;
use self::zone::{Clock, ServerZone};

pub struct OracleSource {
    context: Context,
    database: Database,
    snapshot: SnapshotConfig,
    filter: TableFilter,
    tables: Tables,
    /// Read before the dictionary was, so that mining from here finds any DDL that it does not show.
    connected: Clock,
    signals: (Sender<Signal>, Receiver<Signal>),
    stop: Stop,
}

impl OracleSource {
    /// Logs in and lists the captured tables. It waits for a database that is down, until `stop` is requested.
    pub fn connect(
        config: &OracleConfig,
        snapshot: &SnapshotConfig,
        filter: TableFilter,
        spool: Arc<dyn Spool>,
        metrics: Arc<Metrics>,
        stop: &Stop,
    ) -> Result<Self> {
        snapshot::validate(snapshot)?;
        let site = Arc::new(retry(config, stop, || Site::discover(config))?);
        let mut reader = Reader::new(site.clone(), Interrupt::default());
        let connected = reader.run(None, stop, Clock::read)?;
        let zone = reader.run(None, stop, |session| ServerZone::detect(session, config, connected))?;
        let listing = Listing::read(&mut reader, &filter, stop)?;
        let (identity, name) = (site.source.identity.clone(), site.source.name.clone());
        Ok(Self {
            database: Database { identity, name, rows_are_ordered: false },
            tables: Tables::new(reader, listing, zone),
            context: Context { site, spool, metrics },
            snapshot: snapshot.clone(),
            filter,
            connected,
            signals: crossbeam_channel::unbounded(),
            stop: stop.clone(),
        })
    }

    /// `None` unless `reselect` is set.
    pub fn reselect(&self) -> Option<Box<dyn Reselect>> {
        let reselector = || Box::new(reselect::Reselector::new(&self.context, self.stop.clone())) as Box<dyn Reselect>;
        self.context.site.config.reselect.then(reselector)
    }

    /// Takes [`Request`]s. The source checks each one, and stores its receipt together with its effect.
    pub fn signals(&self) -> Sender<Signal> {
        self.signals.0.clone()
    }

    /// Reads a whole table as of `scn`, a chunk at a time. The chunks' `progress` is not for storing.
    pub fn read_table(
        &self,
        table: &Arc<Table>,
        scn: Scn,
        stop: &Stop,
        take: &mut dyn FnMut(SnapshotChunk) -> Result<()>,
    ) -> Result<()> {
        snapshot::read_table(&self.context, self.snapshot.chunk_size.0, &self.tables.listing, table, scn, stop, take)
    }

    fn starts(&self) -> Attempt<Starts<'_>> {
        let containers = &self.tables.listing.containers;
        let is_captured =
            |id| containers.iter().all(|container| container.id != id || container.may_match(&self.filter));
        Starts::list(&self.context.site, is_captured)
    }

    fn miner(&self, origin: Origin, mapped: &[ObjectId], memory: Memory) -> Miner {
        let by_container = self.context.site.source.scope == Scope::Root;
        let objects =
            Objects::new(self.filter.clone(), by_container, &self.tables.listing, mapped, &memory.known_through);
        let mut zone = self.tables.zone.clone();
        zone.restore(memory.zone);
        Miner::new(self.context.clone(), origin, objects, zone)
    }

    /// Chooses the first position, and gives it to the assembler.
    fn first_start(&self, assembly: &mut dyn Assembly, stop: &Stop) -> Result<Checkpoint> {
        let config = &self.context.site.config;
        let start = retry(config, stop, || match config.start_scn {
            Some(scn) => self.starts()?.after(scn, true),
            None => self.starts()?.now(self.connected),
        })?;
        for transaction in &start.incomplete {
            tracing::warn!(
                "the first redo of open transaction {transaction} is gone: only its later changes will be sent"
            );
        }
        tracing::info!(scn = start.scn.0, "first start: sending the commits after this SCN");
        let checkpoint = self.checkpoint_at(&start);
        assembly.start_after(start.scn);
        assembly.progress(&Progress { floors: start.floors, floor_scn: start.floor_scn, complete_scn: start.scn })?;
        Ok(checkpoint)
    }

    fn checkpoint_at(&self, start: &Start) -> Checkpoint {
        let position = |&(thread, floor)| orefine_redo::ThreadPosition { thread, floor, resume: floor };
        Checkpoint {
            database: self.database.identity.clone(),
            threads: start.floors.iter().map(position).collect(),
            start_scn: start.scn,
            complete_scn: start.scn,
            resume_scn: start.floor_scn,
            ..Checkpoint::default()
        }
    }

    fn stream(&mut self, state: &StoredState, assembly: &mut dyn Assembly, stop: &Stop) -> Result<()> {
        let memory = Memory::read(state)?;
        let stored = Checkpoint::read(state)?.filter(|checkpoint| !checkpoint.threads.is_empty());
        stored.iter().try_for_each(|stored| site::expect_identity(&stored.database, &self.database.identity))?;
        let arrival = if stored.is_some() { Arrival::AtRestart } else { Arrival::AtFirstStart };
        let checkpoint = stored.map_or_else(|| self.first_start(assembly, stop), Ok)?;

        let floors = checkpoint.threads.iter().map(|position| (position.thread, position.resume)).collect();
        let origin = Origin { floors, surveyed: checkpoint.complete_scn, until: None };
        let miner = self.miner(origin, &assembly.objects(), memory);
        let signals = self.signals.1.clone();
        let mut snapshots = Snapshots::new(&self.context, &self.snapshot, &self.tables.listing, &checkpoint, signals);
        snapshots.restore(state, assembly, &self.tables)?;
        snapshots.add_tables(assembly, &self.tables, arrival)?;
        assembly.store(miner.memory().to_record());
        assembly.flush()?;

        let stream = Stream { context: &self.context, assembly, tables: &mut self.tables, snapshots, stop };
        if self.snapshot.mode == SnapshotMode::Only { stream.run_snapshots_only() } else { stream.run(miner) }
    }
}

impl Source for OracleSource {
    fn database(&self) -> &Database {
        &self.database
    }

    fn describe(&mut self, assembly: &mut dyn Assembly) -> Result<()> {
        self.tables.adopt(assembly, None, &self.stop)
    }

    fn run(&mut self, state: &StoredState, assembly: &mut dyn Assembly, stop: &Stop) -> Result<()> {
        match self.stream(state, assembly, stop) {
            Err(error) if error.is_passing() && stop.is_requested() => Ok(()),
            outcome => outcome,
        }
    }
}

fn retry<T>(config: &OracleConfig, stop: &Stop, mut work: impl FnMut() -> Attempt<T>) -> Result<T> {
    orefine_model::Backoff::new(config.retry_for.0).retry(stop, || Ok(work()?))
}
