//! The first stage: a source pushes rows into the assembler, which sends batches on.

use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;
use orefine_model::metrics::Metrics;
use orefine_model::settings::Span;
use orefine_model::{Assembly, Database, Event, Result, Source, Stop, StoredState, Table};
use orefine_redo::{Assembler, Options, Spill};
use orefine_source::CaptureSource;
use orefine_source::oracle::OracleSource;

use super::{Controls, InFlight, next_stage_has_gone};
use crate::config::{Config, OnTableFault};

/// Connects for a command that someone waits for, so a database that is down is soon reported.
pub fn connect_briefly(config: &Config) -> Result<OracleSource> {
    let mut oracle = config.oracle()?.clone();
    oracle.retry_for = oracle.retry_for.min(Span::seconds(5));
    let spill = Spill::open(&config.buffer, &config.name, Arc::default())?;
    OracleSource::connect(
        &oracle,
        &config.source.snapshot,
        config.source.filter(),
        spill,
        Arc::default(),
        &Stop::default(),
    )
}

pub enum Input {
    Capture(Box<CaptureSource>),
    Oracle(Box<OracleSource>),
}

impl Input {
    pub(super) fn open(config: &Config, spill: Arc<Spill>, controls: &Controls) -> Result<Self> {
        let (tables, metrics) = (config.source.filter(), controls.metrics.clone());
        match (&config.source.capture, &config.source.oracle) {
            (Some(folder), _) => Ok(Self::Capture(Box::new(CaptureSource::open(folder, tables, metrics)?))),
            (_, Some(oracle)) => {
                let snapshot = &config.source.snapshot;
                Ok(Self::Oracle(Box::new(OracleSource::connect(
                    oracle,
                    snapshot,
                    tables,
                    spill,
                    metrics,
                    &controls.drain,
                )?)))
            }
            _ => {
                Err(config
                    .error("there is no source", "add `capture = \"FOLDER\"` to [source], or add [source.oracle]"))
            }
        }
    }

    pub fn database(&self) -> &Database {
        match self {
            Self::Capture(capture) => capture.database(),
            Self::Oracle(oracle) => oracle.database(),
        }
    }

    fn source(&mut self) -> &mut dyn Source {
        match self {
            Self::Capture(capture) => capture.as_mut(),
            Self::Oracle(oracle) => oracle.as_mut(),
        }
    }

    pub(super) fn assembler(
        &self,
        config: &Config,
        state: &StoredState,
        spill: Arc<Spill>,
        metrics: &Arc<Metrics>,
        output: Sender<InFlight>,
    ) -> Result<Assembler> {
        let oracle = config.source.oracle.as_ref();
        let options = Options {
            database: self.database().clone(),
            tables: config.source.filter(),
            buffer: config.buffer.clone(),
            spill,
            lobs: oracle.is_none_or(|oracle| oracle.lobs),
            exclude_users: oracle.map(|oracle| oracle.exclude_users.clone()).unwrap_or_default(),
            quarantine: config.source.on_table_fault == OnTableFault::Quarantine,
            reselect: if let Self::Oracle(oracle) = self { oracle.reselect() } else { None },
            metrics: metrics.clone(),
        };
        let send = move |batch| {
            let now = Instant::now();
            output.send(InFlight { batch, assembled: now, transformed: now }).map_err(|_| next_stage_has_gone())
        };
        Assembler::new(options, state, Box::new(send))
    }

    /// The captured tables. On a first start each pattern must match one, so that a typo is not silent.
    pub(super) fn describe(
        &mut self,
        config: &Config,
        state: &StoredState,
        assembler: &mut Assembler,
    ) -> Result<Vec<Arc<Table>>> {
        self.source().describe(assembler)?;
        let tables = assembler.tables();
        let unmatched =
            config.source.tables.iter().find(|pattern| !tables.iter().any(|table| pattern.matches_table(&table.name)));
        match unmatched {
            Some(pattern) if !state.has_mark() => Err(config.error(
                format!("no captured table matches `{pattern}` in [source] tables"),
                "write the pattern as OWNER.TABLE, check `exclude` and the user's grants, or remove it",
            )),
            _ => Ok(tables),
        }
    }

    /// Mines until the source ends, then sends on all that committed, even after a fault.
    pub(super) fn run(&mut self, state: &StoredState, mut assembler: Assembler, drain: &Stop) -> Result<()> {
        assembler.announce(Event::new("start", None, concat!("orefine ", env!("CARGO_PKG_VERSION"))));
        let mined = self.source().run(state, &mut assembler, drain);
        let reason = match &mined {
            Ok(()) if drain.is_requested() => "asked to stop".to_owned(),
            Ok(()) => "the source has ended".to_owned(),
            Err(error) => error.code().map_or("wrong config".to_owned(), |code| code.to_string()),
        };
        assembler.announce(Event::new("stop", None, reason));
        let flushed = assembler.flush();
        mined.and(flushed)
    }
}
