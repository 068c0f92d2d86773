//! Joins the stages: source and assembly, plugins, and the sink, each on a thread of its own.
//!
//! Channels between them are bounded, so a slow sink slows mining. When a stage fails, those after
//! it still deliver what they were given, and those before it stop.

mod assemble;
mod commits;
mod deliver;
mod faults;
mod inbox;
mod reload;
mod transform;

use std::sync::Arc;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use orefine_model::metrics::Metrics;
use orefine_model::{Batch, Error, Result, Signal, Sink, Stop, StoredState, Table, TableName};
use orefine_outlet::{Durable, Link};
use orefine_plugin::{Chain, ChainOptions};
use orefine_redo::Spill;
use orefine_sink::SinkTarget;
use orefine_source::stored_mark;

pub use assemble::{OpenSource, connect_briefly, ensure_patterns_match};
pub use deliver::DeliveryMetrics;
pub use reload::{ReloadCaller, ReloadOutcome, Reloads};

use crate::codes;
use crate::config::Config;

/// Batches that may wait for the plugins.
const PLUGIN_QUEUE: usize = 2;
/// Batches that may wait for the sink. They gather while it commits, and share its next commit.
const SINK_QUEUE: usize = 8;

/// How a running pipeline is steered and watched.
#[derive(Clone, Default)]
pub struct Controls {
    /// Stop reading, and deliver what has committed.
    pub drain: Stop,
    /// Also give up waiting for a store or a broker that is down.
    pub abort: Stop,
    pub reloads: Arc<Reloads>,
    /// Read a capture on as it grows.
    pub follows_capture: bool,
    /// Show what plugins log and panic with, which can quote rows.
    pub show_guest_messages: bool,
    /// Go on inside a half-sent transaction although the plugins have changed.
    pub resume_under_new_chain: bool,
    /// Changes are only shown, so the config's sink is never reached, and no change can strand rows there.
    pub is_preview: bool,
    pub metrics: Arc<Metrics>,
    pub delivery: Arc<DeliveryMetrics>,
    pub durable: Durable,
}

impl Controls {
    /// Runs `work`, and beside it `watcher`, which returns when a drain is requested.
    pub fn alongside<T>(&self, watcher: impl FnOnce() + Send, work: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            let _drain = DrainOnExit(&self.drain);
            scope.spawn(watcher);
            work()
        })
    }
}

struct DrainOnExit<'a>(&'a Stop);

impl Drop for DrainOnExit<'_> {
    fn drop(&mut self) {
        self.0.request();
    }
}

/// A batch, with the times at which it left each stage.
struct InFlight {
    batch: Batch,
    assembled: Instant,
    transformed: Instant,
}

/// A pipeline whose source is open and whose plugins are loaded. Nothing is written yet.
pub struct Pipeline<'a> {
    pub input: OpenSource,
    pub chain: Chain,
    pub spill: Arc<Spill>,
    /// As of the last call of `source_tables`.
    pub quarantined: Vec<TableName>,
    signals: (Sender<Signal>, Receiver<Signal>),
    config: &'a Config,
    controls: &'a Controls,
}

/// Runs `config` into `sink`, until the source ends or a drain is requested.
pub fn run(config: &Config, sink: &mut dyn Sink, controls: &Controls) -> Result<()> {
    Pipeline::open(config, controls)?.run(sink)
}

impl<'a> Pipeline<'a> {
    pub fn open(config: &'a Config, controls: &'a Controls) -> Result<Self> {
        Self::open_with(config, controls, |_| ())
    }

    /// Lets `adjust` change how the plugins are loaded.
    pub fn open_with(
        config: &'a Config,
        controls: &'a Controls,
        adjust: impl FnOnce(&mut ChainOptions),
    ) -> Result<Self> {
        let (mut chain, spill) = load_chain(config, controls, adjust)?;
        let input = OpenSource::open(config, spill.clone(), controls)?;
        if let OpenSource::Oracle(oracle) = &input {
            chain.reselect_from(oracle.reselect());
            chain.fill_state_from(oracle.table_reader());
        }
        if let Some(sink) = config.sink.as_ref().filter(|_| !controls.is_preview) {
            let context = config.sink_context(input.database_name());
            chain.publish_to(Arc::new(SinkTarget::new(sink, &context, controls.abort.clone())?));
        }
        Ok(Self {
            input,
            chain,
            spill,
            quarantined: Vec::new(),
            signals: crossbeam_channel::unbounded(),
            config,
            controls,
        })
    }

    /// Takes operators' requests to the source.
    pub fn signals(&self) -> Sender<Signal> {
        self.signals.0.clone()
    }

    /// The captured tables as they are before the plugins. It reads no redo.
    pub fn source_tables(&mut self, state: &StoredState) -> Result<Vec<Arc<Table>>> {
        let (output, _unread) = crossbeam_channel::unbounded();
        let mut outlet = self.input.outlet(self.config, state, &self.controls.metrics, output)?;
        self.chain.learn_names_from(outlet.names());
        drop(self.input.start(self.config, state, &mut outlet)?);
        self.quarantined = outlet.quarantined();
        Ok(outlet.tables().to_vec())
    }

    /// The same, once the plugins have planned on them.
    pub fn tables(&mut self, state: &StoredState) -> Result<Vec<Arc<Table>>> {
        let tables = self.source_tables(state)?;
        self.start_chain(&tables, state)?;
        Ok(tables)
    }

    /// Those of the tables whose topics a plugin may choose.
    pub fn routed(&mut self, tables: &[Arc<Table>]) -> Vec<TableName> {
        let routed = tables.iter().filter(|table| self.chain.routes(table).unwrap_or(false));
        routed.map(|table| table.name.clone()).collect()
    }

    pub fn start_chain(&mut self, tables: &[Arc<Table>], state: &StoredState) -> Result<()> {
        start_chain(&mut self.chain, tables, &self.quarantined, state)
    }

    pub fn run(self, sink: &mut dyn Sink) -> Result<()> {
        let state = sink.recover(&self.controls.drain)?;
        self.run_from(&state, sink)
    }

    pub fn run_from(self, state: &StoredState, sink: &mut dyn Sink) -> Result<()> {
        let Self { mut input, mut chain, signals, config, controls, .. } = self;
        let link = Link { stop: controls.drain.clone(), signals: signals.1, durable: controls.durable.clone() };
        let (to_plugins, assembled) = crossbeam_channel::bounded(PLUGIN_QUEUE);
        let (to_sink, transformed) = crossbeam_channel::bounded(SINK_QUEUE);
        let context = config.sink_context(input.database_name());
        let outcome = thread::scope(|scope| {
            let mut outlet = input.outlet(config, state, &controls.metrics, to_plugins)?;
            outlet.set_protected(chain.protected());
            let (assembled, asker) = inbox::Inbox::new(assembled);
            // A preview shows changes as redo has them.
            if !controls.is_preview {
                outlet.set_message_keys(asker.clone().into_key_columns());
                outlet.set_keys_by_row_id(config.sink.as_ref().is_some_and(|sink| sink.keys_by_row_id()));
                outlet.set_exposure_query(asker.clone().into_exposure_query());
                outlet.set_bulk_gate(asker.into_bulk_gate());
            }
            chain.learn_names_from(outlet.names());
            let source = input.start(config, state, &mut outlet)?;
            let tables = outlet.tables().to_vec();
            start_chain(&mut chain, &tables, &outlet.quarantined(), state).inspect_err(|error| {
                // A first start that is refused leaves nothing behind.
                if state.has_mark() {
                    sink.announce_stop(error, &controls.abort);
                }
            })?;
            chain.restore_state(|take| match &config.sink {
                Some(sink) => orefine_sink::read_entries(sink, &config.sink_context(""), state, &controls.drain, take),
                None => Ok(0),
            })?;
            sink.start(&tables, &controls.drain)?;
            tracing::info!(pipeline = config.name, tables = tables.len(), plugins = config.plugins.len(), "started");

            let (gate, sinks_gate, mark) = (outlet.late_gate(), outlet.late_gate(), stored_mark(state)?);
            let (reloader, compiling) = reload::Reloader::new(&chain, config, context, controls);
            spawn(scope, "reloads", controls, compiling)?;
            let transforming = || transform::run(chain, (assembled, to_sink), gate, mark, reloader, &controls.drain);
            let plugins = spawn(scope, "plugins", controls, transforming)?;
            let delivering = || deliver::run(&mut *sink, transformed, sinks_gate, controls);
            let delivery = spawn(scope, "sink", controls, delivering)?;
            let mined = assemble::run(source, outlet, &link);
            // A stage fails too when the one after it has gone, so the last stage's error is the cause.
            let transformed = join(plugins);
            join(delivery).map(|()| (transformed, mined))
        });
        // The source and the sink's stage have announced their own stops.
        let outcome = outcome.and_then(|(transformed, mined)| {
            transformed.inspect_err(|error| sink.announce_stop(error, &controls.abort)).and(mined)
        });
        outcome.and(sink.close())
    }
}

/// Compiles and configures the plugins. The spill holds the LOBs that they write.
pub fn load_chain(
    config: &Config,
    controls: &Controls,
    adjust: impl FnOnce(&mut ChainOptions),
) -> Result<(Chain, Arc<Spill>)> {
    let spill = Spill::open(&config.buffer, &config.name, controls.metrics.clone())?;
    let mut options = ChainOptions::new(spill.clone(), controls.metrics.clone(), controls.abort.clone());
    options.show_guest_messages = controls.show_guest_messages;
    options.resume_under_new_chain = controls.resume_under_new_chain;
    options.acknowledged = config.acknowledge.clone();
    if let Some(sink) = config.sink.clone() {
        options.message_key = Arc::new(move |table| sink.key_columns(table));
    }
    options.state_keys = config.state_keys.clone();
    options.stores_state = !controls.is_preview;
    options.state_objection = if config.source.kafka.is_some() {
        Some((
            "a plugin that keeps state must see all changes of its tables in commit order, and a worker sees only its partitions",
            "run it in the pipeline that reads the database",
        ))
    } else if options.stores_state && config.sink.as_ref().is_some_and(|sink| !sink.commits_atomically()) {
        Some((
            "a plugin's state must commit with the records, in one transaction",
            "remove `delivery` from [sink.kafka]",
        ))
    } else {
        None
    };
    options.state_folder = config.buffer.folder();
    options.captured = config.source.filter();
    options.excluded_users = config.source.oracle.as_ref().map(|it| it.exclude_users.clone()).unwrap_or_default();
    options.ignored_bulk_changes.clone_from(&config.source.ignore_bulk_changes);
    adjust(&mut options);
    let chain = Chain::load(&config.plugins, options)?;
    controls.reloads.note_builds(&chain);
    Ok((chain, spill))
}

/// A table may be in quarantine because the plugins refuse it, so that must not keep the others from starting.
fn start_chain(chain: &mut Chain, tables: &[Arc<Table>], quarantined: &[TableName], state: &StoredState) -> Result<()> {
    let tables: Vec<_> = tables.iter().filter(|table| !quarantined.contains(&table.name)).cloned().collect();
    chain.start(&tables, state, stored_mark(state)?.and_then(|mark| mark.half_sent))
}

/// Starts a stage. However it ends, the source is told to stop.
fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    controls: &'scope Controls,
    stage: impl FnOnce() -> Result<()> + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, Result<()>>> {
    let work = || {
        let _drain = DrainOnExit(&controls.drain);
        stage()
    };
    thread::Builder::new()
        .name(name.to_owned())
        .stack_size(8 << 20)
        .spawn_scoped(scope, work)
        .map_err(|error| Error::new(codes::ENVIRONMENT, format!("cannot start a thread: {error}")))
}

fn join(stage: ScopedJoinHandle<'_, Result<()>>) -> Result<()> {
    stage.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn next_stage_has_gone() -> Error {
    Error::new(codes::ENVIRONMENT, "a later stage of the pipeline has stopped")
}
