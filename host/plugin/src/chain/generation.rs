//! The plugins of one config, and their plans. A reload makes a new generation.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use orefine_model::{Column, ColumnId, Result, Routing, Stop, Table, TableId};
use orefine_publication::{Identity, LedgerEntry, Outline, Selector, digest, fingerprint};

use super::contradiction::refuse_unless_acknowledged;
use super::key_sample::sample_keys;
use super::lineage::Lineage;
use crate::config::names_of;
use crate::memory::Feed;
use crate::plan::{Plan, refused};
use crate::plugin::Plugin;
use crate::{ChainOptions, OnError, PluginConfig};

/// How many versions of a table keep their plans. Rows of older versions are rare, and are planned again if they come.
const VERSIONS_KEPT: usize = 8;

/// The source columns that decide where a table's rows go, as indexes into its columns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Steering {
    /// Those that the message key is made from. There are none if it is null or the ROWID.
    pub key: Vec<usize>,
    /// Those by which a plugin may drop a row or choose its topic.
    pub rows: Vec<usize>,
}

/// What the whole chain does to one table version.
pub(super) struct TablePlan {
    pub source: Arc<Table>,
    pub output: Arc<Table>,
    pub steps: Vec<PlannedStep>,
    /// The version headers.
    pub stamp: Option<Arc<Routing>>,
    pub steering: Steering,
    pub keeps_inserts_not_updates: bool,
    pub outline: Arc<Outline>,
}

pub(super) struct PlannedStep {
    /// The plugin's place in the chain.
    pub plugin: usize,
    pub plan: Arc<Plan>,
    /// Its place among the outline's selectors, if it may drop or route rows.
    pub selector: Option<usize>,
    /// What the rest of the chain does to each of its output tables.
    pub outputs: Vec<Arc<TablePlan>>,
    /// If the table feeds the plugin's state: a digest of what earlier plugins do to the table.
    pub upstream: Option<String>,
}

/// What earlier plugins have done to a table by some point in the chain. An output table inherits it.
#[derive(Clone, Default)]
struct Upstream {
    place: usize,
    /// The version headers.
    headers: Vec<(String, Vec<u8>)>,
    /// The recipes of the filters.
    filters: Vec<String>,
    /// A setting by which some of its changes may have been dropped.
    lossy_setting: Option<String>,
}

impl TablePlan {
    /// This plan, and then those of the tables that are made from its table, each before its own outputs.
    pub fn with_outputs(self: &Arc<Self>) -> Vec<Arc<Self>> {
        let outputs = self.steps.iter().flat_map(|step| &step.outputs).flat_map(Self::with_outputs);
        std::iter::once(self.clone()).chain(outputs).collect()
    }

    /// Each plugin state that this table or one of its output tables feeds: the plugin's index in the chain, the table,
    /// and the feed.
    pub fn feeds(self: &Arc<Self>) -> Vec<(usize, TableId, Feed)> {
        let mut feeds = Vec::new();
        for plan in self.with_outputs() {
            for step in &plan.steps {
                let (draft, Some(upstream)) = (&step.plan.draft, step.upstream.clone()) else { continue };
                let key = draft.input.key.iter().map(|&node| draft.column_identity(node)).collect();
                let feed = Feed { source: self.source.id, upstream, key, is_watched: draft.role.is_watched };
                feeds.push((step.plugin, plan.source.id, feed));
            }
        }
        feeds
    }
}

pub(super) struct Generation {
    pub plugins: Vec<Plugin>,
    pub fingerprint: String,
    pub acknowledged: Vec<String>,
    plans: HashMap<TableId, Vec<Arc<TablePlan>>>,
    /// The newest version of each table that a plugin watches.
    watched: BTreeMap<TableId, Arc<Table>>,
}

impl Generation {
    /// With `stop`, transient faults are retried until it is requested. Without it they fail at once, until
    /// [`Self::enable_retries`] is called.
    pub fn load(
        configs: &[PluginConfig],
        acknowledged: &[String],
        options: &ChainOptions,
        stop: Option<&Stop>,
    ) -> Result<Self> {
        let plugins = names_of(configs)?.into_iter().zip(configs);
        let plugins =
            plugins.map(|(name, config)| Plugin::load(name, config, options, stop)).collect::<Result<Vec<_>>>()?;
        let fingerprint = fingerprint(&plugins.iter().map(|plugin| plugin.fingerprint.as_str()).collect::<Vec<_>>());
        Ok(Self {
            plugins,
            fingerprint,
            acknowledged: acknowledged.to_vec(),
            plans: HashMap::new(),
            watched: BTreeMap::new(),
        })
    }

    pub fn enable_retries(&mut self, stop: &Stop) {
        let workers = self.plugins.iter_mut().flat_map(|plugin| &mut plugin.workers);
        workers.for_each(|worker| worker.stop = Some(stop.clone()));
    }

    pub fn names(&self) -> Vec<String> {
        self.plugins.iter().map(|plugin| plugin.name.clone()).collect()
    }

    pub fn hides_user(&self) -> bool {
        self.plugins.iter().any(|plugin| plugin.behaviour.hides_user())
    }

    pub fn planned(&self, table: &Arc<Table>) -> Option<&Arc<TablePlan>> {
        let is_for = |plan: &&Arc<TablePlan>| Arc::ptr_eq(&plan.source, table) || plan.source == *table;
        self.plans.get(&table.id)?.iter().rev().find(is_for)
    }

    /// Caches a plan. The publication must have checked it first, because rows run through a cached plan with no
    /// further check.
    pub fn keep(&mut self, plan: Arc<TablePlan>) {
        let versions = self.plans.entry(plan.source.id).or_default();
        if versions.len() == VERSIONS_KEPT {
            versions.remove(0);
        }
        versions.push(plan);
    }

    /// Forgets all other plans.
    pub fn keep_only(&mut self, plans: &[Arc<TablePlan>]) {
        self.plans.clear();
        plans.iter().for_each(|plan| self.keep(plan.clone()));
    }

    /// Notes a table's newest version, or with `None` that it is gone. Any plan may depend on a watched table, so a
    /// change to one discards all plans.
    pub fn note_table(&mut self, id: TableId, table: Option<&Arc<Table>>) {
        let table = table.filter(|table| self.plugins.iter().any(|plugin| plugin.watches(table)));
        if self.watched.get(&id) != table {
            match table {
                Some(table) => self.watched.insert(id, table.clone()),
                None => self.watched.remove(&id),
            };
            self.plans.clear();
        }
    }

    /// Notes all the tables that there are.
    pub fn note_tables(&mut self, tables: &[Arc<Table>]) {
        let ended: Vec<_> = self.watched.keys().copied().filter(|&id| tables.iter().all(|it| it.id != id)).collect();
        ended.into_iter().for_each(|id| self.note_table(id, None));
        tables.iter().for_each(|table| self.note_table(table.id, Some(table)));
    }

    /// The tables that the plugin at `place` watches in the container of `table`, as the plugins before it leave them.
    fn watched_by(&mut self, place: usize, table: &Table) -> Result<Vec<Arc<Table>>> {
        let is_wanted = |it: &&Arc<Table>| it.name.container == table.name.container && self.plugins[place].watches(it);
        // If two tables have the same name, keep the newer: the older is about to be dropped.
        let by_name: BTreeMap<_, _> =
            self.watched.values().filter(is_wanted).map(|it| (it.name.clone(), it.clone())).collect();
        let mut tables = Vec::new();
        for mut table in by_name.into_values() {
            let mut next_id = ColumnId::FIRST_ADDED.0;
            for earlier in 0..place {
                if !self.plugins[earlier].sees(&table) {
                    continue;
                }
                let watched = self.watched_by(earlier, &table)?;
                for interface in self.plugins[earlier].interfaces(&table) {
                    let plan = self.plugins[earlier].plan(interface, &table, next_id, &watched)?;
                    (table, next_id) = (plan.output, plan.draft.next_id);
                }
            }
            tables.push(table);
        }
        Ok(tables)
    }

    pub fn plan(&mut self, source: &Arc<Table>, options: &ChainOptions) -> Result<Arc<TablePlan>> {
        match self.planned(source) {
            Some(plan) => Ok(plan.clone()),
            None => self.plan_anew(source, options).map(Arc::new).map_err(|error| error.in_table(&source.name)),
        }
    }

    fn plan_anew(&mut self, source: &Arc<Table>, options: &ChainOptions) -> Result<TablePlan> {
        let lossy_setting = (!options.excluded_users.is_empty()).then(|| "`exclude_users`".to_owned());
        self.plan_from(source, Lineage::new(source), Upstream { lossy_setting, ..Upstream::default() }, options)
    }

    fn plan_from(
        &mut self,
        source: &Arc<Table>,
        mut lineage: Lineage<'_>,
        mut upstream: Upstream,
        options: &ChainOptions,
    ) -> Result<TablePlan> {
        let (mut output, mut steps) = (source.clone(), Vec::new());
        let mut selectors = Vec::from_iter(excluded_users(&options.excluded_users));
        let mut next_id = ColumnId::FIRST_ADDED.0;
        for place in upstream.place..self.plugins.len() {
            if !self.plugins[place].sees(source) {
                continue;
            }
            let (watched, steps_before) = (self.watched_by(place, source)?, steps.len());
            for interface in self.plugins[place].interfaces(source) {
                let plugin = &mut self.plugins[place];
                let planned = plugin.plan(interface, &output, next_id, &watched).and_then(|plan| {
                    upstream.allow(&plan)?;
                    Ok((lineage.follow(place, plugin, &plan)?, plan))
                });
                let (selector, plan) = planned.map_err(|error| error.at(format_args!("plugin `{}`", plugin.name)))?;
                (output, next_id) = (plan.output.clone(), plan.draft.next_id);
                if plan.does_nothing() {
                    continue;
                }
                let recipe = plan.draft.feeds_state().then(|| digest(&[&digest(&upstream.filters), &lineage.inputs]));
                upstream.pass(plugin, &plan, selector.as_ref(), steps.len() == steps_before);
                let outputs =
                    self.plan_outputs(&plan, &mut lineage, Upstream { place: place + 1, ..upstream.clone() }, options)?;
                let index = selector.is_some().then_some(selectors.len());
                selectors.extend(selector);
                steps.push(PlannedStep {
                    plugin: place,
                    plan: Arc::new(plan),
                    selector: index,
                    outputs,
                    upstream: recipe,
                });
            }
            if output.is_withheld() {
                break;
            }
        }
        let mut names = HashSet::new();
        if let Some(twice) = steps.iter().flat_map(|it| &it.outputs).find(|it| !names.insert(&it.source.name)) {
            let cause = format!("two plugins would put out a table with the name {}", twice.source.name);
            return Err(refused(cause, "give one of the outputs another name"));
        }
        let key = (options.message_key)(&output);
        lineage.check_key(&output, &key)?;
        // A table that the sink cannot address is refused there, before any of its rows is sent.
        let target = options.target.as_ref().filter(|_| !output.is_withheld());
        let address = target.and_then(|target| target.address(&output).ok());
        let identity = address.map(|address| {
            let columns: Vec<_> = key.iter().map(|&column| &output.columns[column]).collect();
            let key_sample = sample_keys(&mut self.plugins, source, &steps, &columns);
            Identity { address, key_values: lineage.key_values(&output, &key), key_sample }
        });
        let steering = Steering { key: lineage.key_sources(&output, &key), rows: lineage.selecting_sources() };
        let left_out = std::mem::take(&mut lineage.left_out);
        let (columns, contradictions) = lineage.finish(&output, &key);
        refuse_unless_acknowledged(&contradictions, &self.acknowledged)?;

        let outline = Outline {
            table: source.clone(),
            identity,
            selectors,
            columns,
            may_route: steps.iter().any(|step| step.plan.draft.routes),
            is_withheld: output.is_withheld(),
            left_out,
            contradictions: contradictions.into_iter().map(|it| it.cause).collect(),
            former_names: options.source_names.former_names(&source.name),
            ledger_entry: self.ledger_entry(source, &output, &steps, options),
        };
        let headers = upstream.headers;
        let stamp = (!headers.is_empty()).then(|| Arc::new(Routing { topic: None, headers }));
        let keeps_inserts_not_updates =
            steps.iter().any(|it| self.plugins[it.plugin].behaviour.keeps_inserts_not_updates());
        Ok(TablePlan {
            source: source.clone(),
            output,
            steps,
            stamp,
            steering,
            keeps_inserts_not_updates,
            outline: Arc::new(outline),
        })
    }

    /// Takes each of a plan's output tables through the rest of the chain.
    fn plan_outputs(
        &mut self,
        plan: &Plan,
        lineage: &mut Lineage<'_>,
        upstream: Upstream,
        options: &ChainOptions,
    ) -> Result<Vec<Arc<TablePlan>>> {
        let mut plans = Vec::new();
        for (table, sources) in plan.draft.declared.outputs.iter().zip(std::mem::take(&mut lineage.outputs)) {
            let table = Arc::new(table.clone());
            let planned = self.plan_from(&table, Lineage::of_output(&table, &sources), upstream.clone(), options);
            let planned = planned.map_err(|error| error.at(format_args!("output table {}", table.name)))?;
            lineage.absorb(&sources, &planned.outline.columns);
            plans.push(Arc::new(planned));
        }
        Ok(plans)
    }

    /// Describes the steps as version 0.1 did, which lets its state be compared with them.
    fn ledger_entry(
        &self,
        source: &Table,
        output: &Table,
        steps: &[PlannedStep],
        options: &ChainOptions,
    ) -> LedgerEntry {
        let key_of = |table: &Table| -> Vec<Column> {
            (options.message_key)(table).into_iter().map(|column| table.columns[column].clone()).collect()
        };
        let shape = |key: &[Column]| {
            key.iter().map(|column| format!("{} {}", column.name, column.data_type)).collect::<Vec<_>>().join(", ")
        };
        let key = key_of(output);
        let key_shape = Some(shape(&key)).filter(|new| *new != shape(&key_of(source)));
        let mut entry = LedgerEntry { key_shape, ..LedgerEntry::default() };
        for node in steps.iter().flat_map(|step| &step.plan.draft.nodes).filter(|node| node.is_hidden()) {
            let depth = entry.depths.entry(node.column.id).or_default();
            *depth = if node.is_removed { u32::MAX } else { *depth + 1 };
        }
        for column in &key {
            let writes = |step: &&PlannedStep| {
                step.plan.draft.written.iter().any(|&node| step.plan.draft.nodes[node].column.id == column.id)
            };
            entry.key_recipes.extend(steps.iter().filter(writes).map(|it| self.plugins[it.plugin].key_recipe.clone()));
        }
        entry
    }
}

impl Upstream {
    fn allow(&self, plan: &Plan) -> Result<()> {
        let Some(setting) = self.lossy_setting.as_ref().filter(|_| plan.draft.feeds_state()) else { return Ok(()) };
        let cause = format!("the plugin remembers this table, and {setting} would keep some of its changes from it");
        Err(refused(cause, "remove that setting, or put the plugin that drops changes after this one"))
    }

    /// Adds the effects of one step. `is_first` says that this is the plugin's first step on the table.
    fn pass(&mut self, plugin: &Plugin, plan: &Plan, selector: Option<&Selector>, is_first: bool) {
        self.headers.extend(plugin.version_header().filter(|_| is_first && plan.draft.role.is_listed));
        self.filters.extend(selector.filter(|it| it.filters).map(|it| it.recipe.clone()));
        if plan.calls_guest() && plugin.config.on_error != OnError::Stop {
            self.lossy_setting = Some(format!("`on_error` of plugin `{}`", plugin.name));
        }
    }
}

/// `exclude_users` drops changes, so the publication treats it as a filter on every table.
fn excluded_users(users: &[String]) -> Option<Selector> {
    let mut users: Vec<_> = users.iter().map(|user| user.to_uppercase()).collect();
    users.sort();
    let recipe = (!users.is_empty()).then(|| digest(&users))?;
    Some(Selector { plugin: "exclude_users".into(), recipe, filters: true, has_withheld: true, ..Selector::default() })
}
