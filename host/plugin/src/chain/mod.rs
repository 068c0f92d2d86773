//! The configured plugins, in order.

mod generation;
mod ledger;
mod lineage;
mod reselect;
mod transform;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use orefine_model::metrics::Metrics;
use orefine_model::{Batch, Error, Event, Reselect, Result, Spool, Stop, StoredState, Table, TableId, TransactionId};

pub use self::generation::Steering;
use self::generation::{Generation, TablePlan};
use self::ledger::Ledger;
use self::reselect::Completion;
use crate::{CannedReply, PluginConfig, codes};

/// The columns by which the sink keys a table's records.
pub type MessageKey = Arc<dyn Fn(&Table) -> Vec<usize> + Send + Sync>;

#[derive(Clone)]
pub struct ChainOptions {
    /// Holds the LOBs that plugins write.
    pub spool: Arc<dyn Spool>,
    pub metrics: Arc<Metrics>,
    /// Ends the waiting for a passing fault.
    pub stop: Stop,
    /// As if every plugin had `show_messages = true`.
    pub show_guest_messages: bool,
    /// Objects get their URLs and are not written.
    pub discard_store_writes: bool,
    /// Lets a half-sent transaction be finished by other plugins than began it.
    pub resume_under_new_chain: bool,
    /// The config's `acknowledge`.
    pub acknowledged: Vec<String>,
    /// If set, these answer every granted request, and the network is never used.
    pub canned_http: Option<Vec<CannedReply>>,
    /// They get the same protection as the table's own key, which they are by default.
    pub message_key: MessageKey,
    /// Where compiled code is kept.
    pub cache: Option<PathBuf>,
}

impl ChainOptions {
    pub fn new(spool: Arc<dyn Spool>, metrics: Arc<Metrics>, stop: Stop) -> Self {
        Self {
            spool,
            metrics,
            stop,
            show_guest_messages: false,
            discard_store_writes: false,
            resume_under_new_chain: false,
            acknowledged: Vec::new(),
            canned_http: None,
            message_key: Arc::new(|table| table.key.clone()),
            cache: crate::sandbox::default_cache(),
        }
    }
}

/// Its methods block, and must not be called from inside an async runtime. Run even an empty chain:
/// it guards the columns that earlier runs hid.
pub struct Chain {
    options: ChainOptions,
    current: Generation,
    /// Loaded by a reload, and waiting for a transaction to end.
    next: Option<Generation>,
    ledger: Ledger,
    /// The newest version of each table seen.
    tables: BTreeMap<TableId, Arc<Table>>,
    is_inside_transaction: bool,
    database: Option<Box<dyn Reselect>>,
}

impl Chain {
    pub fn load(configs: &[PluginConfig], options: ChainOptions) -> Result<Self> {
        Ok(Self {
            current: Generation::load(configs, &options.acknowledged, &options, Some(&options.stop))?,
            options,
            next: None,
            ledger: Ledger::default(),
            tables: BTreeMap::new(),
            is_inside_transaction: false,
            database: None,
        })
    }

    /// Lets the chain read the values that its records need and redo lacks.
    pub fn reselect_from(&mut self, database: Box<dyn Reselect>) {
        self.database = Some(database);
    }

    /// Plans the tables, and checks the plugins against what earlier runs stored. The chain's own
    /// state rides on the next batch. `half_sent` is the transaction that the last run stopped inside.
    pub fn start(
        &mut self,
        tables: &[Arc<Table>],
        state: &StoredState,
        half_sent: Option<TransactionId>,
    ) -> Result<()> {
        self.ledger = Ledger::read(state)?;
        self.is_inside_transaction = half_sent.is_some();
        if let Some(half_sent) = half_sent.filter(|_| !self.options.resume_under_new_chain)
            && self.ledger.is_other_chain(&self.current)
        {
            let cause = format!("transaction {half_sent} is half sent, and the plugins have changed");
            return Err(Error::new(codes::OTHER_CHAIN, cause).with_remedy(
                "let the old plugins finish it; or pass --resume-under-new-plugins to have the new ones send the rest",
            ));
        }
        self.tables = tables.iter().map(|table| (table.id, table.clone())).collect();
        let plans = admit(&mut self.current, &self.ledger, tables).map_err(as_config_error)?;
        self.note_generation(&plans);
        Ok(())
    }

    /// The table after all plugins.
    pub fn plan(&mut self, table: &Arc<Table>) -> Result<Arc<Table>> {
        Ok(self.table_plan(table)?.output.clone())
    }

    /// Whether every plugin that sees the table's rows has declared itself deterministic.
    pub fn is_deterministic(&mut self, table: &Arc<Table>) -> Result<bool> {
        let plan = self.table_plan(table)?;
        let mut called = plan.steps.iter().filter(|(_, step)| step.calls_guest());
        Ok(called.all(|(plugin, _)| self.current.plugins[*plugin].is_deterministic))
    }

    /// Whether a plugin may send the table's rows to other topics than its own.
    pub fn routes(&mut self, table: &Arc<Table>) -> Result<bool> {
        Ok(self.table_plan(table)?.steps.iter().any(|(_, step)| step.draft.routes))
    }

    /// Which of the table's columns decide its rows' keys, and whether and where they are sent.
    pub fn steering(&mut self, table: &Arc<Table>) -> Result<Steering> {
        Ok(self.table_plan(table)?.steering.clone())
    }

    pub fn apply(&mut self, batch: Batch) -> Result<Batch> {
        let (batch, outcome) = self.apply_until_fault(batch);
        outcome.map(|()| batch)
    }

    /// As [`Self::apply`], but after a fault it still gives the transactions before the one at fault.
    /// That batch is only for showing: its checkpoint covers more than it holds.
    pub fn apply_until_fault(&mut self, mut batch: Batch) -> (Batch, Result<()>) {
        let mut announced = if self.is_inside_transaction { Vec::new() } else { self.switch(&mut batch.events) };
        self.is_inside_transaction = batch.ends_inside_transaction();

        let mut fault = None;
        for table in std::mem::take(&mut batch.new_tables) {
            match self.plan(&table) {
                Ok(output) => announced.push(output),
                Err(error) => fault = fault.or(Some(error)),
            }
        }
        batch.new_tables = announced;
        let mut plans = Vec::new();
        for block in &batch.blocks {
            match self.table_plan(&block.table) {
                Ok(plan) => plans.push(plan),
                Err(error) => {
                    fault = fault.or(Some(error));
                    break;
                }
            }
        }
        keep_planned(&mut batch, plans.len());

        let completion = Completion {
            database: self.database.as_deref_mut(),
            plans: &plans,
            message_key: &self.options.message_key,
            acknowledged: &self.current.acknowledged,
        };
        let fault = completion
            .run(&mut batch, |batch| transform::transform(&mut self.current.plugins, &plans, batch))
            .or(fault);
        batch.forget_hidden_defaults();
        if fault.is_none() {
            batch.state.extend(self.ledger.take_unsent());
        }
        (batch, fault.map_or(Ok(()), Err))
    }

    /// Loads and checks other plugins, which take over at the next transaction boundary. On an
    /// error the old ones run on.
    pub fn reload(&mut self, configs: &[PluginConfig], acknowledged: &[String]) -> Result<()> {
        // Rows wait meanwhile, so a new plugin that is not ready is refused rather than waited for.
        let mut generation = Generation::load(configs, acknowledged, &self.options, None)?;
        admit(&mut generation, &self.ledger, &self.tables.values().cloned().collect::<Vec<_>>())?;
        self.next = Some(generation);
        Ok(())
    }

    /// Lets a waiting generation take over, and returns the tables as it puts them out.
    fn switch(&mut self, events: &mut Vec<Event>) -> Vec<Arc<Table>> {
        let Some(mut next) = self.next.take() else { return Vec::new() };
        // DDL may have come while it waited.
        match admit(&mut next, &self.ledger, &self.tables.values().cloned().collect::<Vec<_>>()) {
            Ok(plans) => {
                next.become_patient(&self.options.stop);
                self.current = next;
                self.note_generation(&plans);
                tracing::info!("the plugins are now [{}]", self.current.names().join(", "));
                plans.iter().map(|plan| plan.output.clone()).collect()
            }
            Err(error) => {
                tracing::error!("the old plugins run on: {error}");
                events.push(Event::new("reload", error.table(), "refused; the old plugins run on"));
                Vec::new()
            }
        }
    }

    fn note_generation(&mut self, plans: &[Arc<TablePlan>]) {
        self.ledger.note_chain(&self.current);
        plans.iter().for_each(|plan| self.ledger.note_table(plan));
    }

    fn table_plan(&mut self, table: &Arc<Table>) -> Result<Arc<TablePlan>> {
        if let Some(plan) = self.current.planned(table) {
            return Ok(plan.clone());
        }
        let plan = plan_and_keep(&mut self.current, &self.ledger, table)?;
        self.ledger.note_table(&plan);
        if self.tables.get(&table.id).is_none_or(|known| known.version <= table.version) {
            self.tables.insert(table.id, table.clone());
        }
        Ok(plan)
    }
}

fn plan_and_keep(generation: &mut Generation, ledger: &Ledger, table: &Arc<Table>) -> Result<Arc<TablePlan>> {
    let known = generation.planned(table).cloned();
    let plan = known.clone().map_or_else(|| generation.plan(table), Ok)?;
    ledger.check_hidden(&plan, &generation.acknowledged)?;
    if known.is_none() {
        generation.keep(plan.clone());
    }
    Ok(plan)
}

/// Plans `tables`, and checks that the generation may follow the one that the ledger records.
fn admit(generation: &mut Generation, ledger: &Ledger, tables: &[Arc<Table>]) -> Result<Vec<Arc<TablePlan>>> {
    let plans = tables.iter().map(|table| plan_and_keep(generation, ledger, table)).collect::<Result<Vec<_>>>()?;
    generation.check_names(tables, |plugin| ledger.has_run(plugin))?;
    plans.iter().try_for_each(|plan| ledger.check_keys(plan, generation))?;
    Ok(plans)
}

/// Drops the blocks from `planned` on, and every transaction from the first that needs one of them.
fn keep_planned(batch: &mut Batch, planned: usize) {
    if planned == batch.blocks.len() {
        return;
    }
    if let Some(first) = batch.changes.iter().find(|change| change.block as usize >= planned) {
        let transaction = first.transaction;
        batch.changes.retain(|change| change.transaction < transaction);
        batch.transactions.truncate(transaction as usize);
    }
    batch.blocks.truncate(planned);
}

/// A plan that is refused before any row has flowed is a mistake in the config.
fn as_config_error(error: Error) -> Error {
    if error.code() != Some(codes::NO_PLAN) {
        return error;
    }
    let usage = error.place().into_iter().fold(Error::usage(error.cause()), Error::at);
    let usage = error.table().into_iter().fold(usage, Error::in_table);
    error.remedy().into_iter().fold(usage, Error::with_remedy)
}
