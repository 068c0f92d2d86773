//! The plugins of one config, and their plans. A reload makes a new generation.

use std::collections::HashMap;
use std::sync::Arc;

use orefine_model::{Column, ColumnId, Result, Routing, Stop, Table, TableId};
use orefine_publication::{Identity, LedgerEntry, Outline, Selector, digest, fingerprint};

use super::contradiction::refuse_unless_meant;
use super::lineage::Lineage;
use crate::config::names_of;
use crate::plan::Plan;
use crate::plugin::Plugin;
use crate::{ChainOptions, PluginConfig};

/// Rows of older versions are rare, and are planned again if they come.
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
}

pub(super) struct Generation {
    pub plugins: Vec<Plugin>,
    pub fingerprint: String,
    pub acknowledged: Vec<String>,
    plans: HashMap<TableId, Vec<Arc<TablePlan>>>,
}

impl Generation {
    /// Without `stop`, a passing fault is not waited out, until [`Self::become_patient`].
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
        Ok(Self { plugins, fingerprint, acknowledged: acknowledged.to_vec(), plans: HashMap::new() })
    }

    pub fn become_patient(&mut self, stop: &Stop) {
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

    /// Only a plan that the publication has seen may be kept, since rows run through a kept plan at once.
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

    pub fn plan(&mut self, source: &Arc<Table>, options: &ChainOptions) -> Result<Arc<TablePlan>> {
        match self.planned(source) {
            Some(plan) => Ok(plan.clone()),
            None => self.plan_anew(source, options).map(Arc::new).map_err(|error| error.in_table(&source.name)),
        }
    }

    fn plan_anew(&mut self, source: &Arc<Table>, options: &ChainOptions) -> Result<TablePlan> {
        let mut lineage = Lineage::new(source);
        let (mut output, mut steps, mut headers) = (source.clone(), Vec::new(), Vec::new());
        let mut selectors = Vec::from_iter(excluded_users(&options.excluded_users));
        let mut next_id = ColumnId::FIRST_ADDED.0;
        for (place, plugin) in self.plugins.iter_mut().enumerate().filter(|(_, it)| it.config.covers(&source.name)) {
            let steps_before = steps.len();
            for interface in plugin.interfaces() {
                let planned = plugin.plan(interface, &output, next_id);
                let planned = planned.and_then(|plan| Ok((lineage.follow(place, plugin, &plan)?, plan)));
                let (selector, plan) = planned.map_err(|error| error.at(format_args!("plugin `{}`", plugin.name)))?;
                (output, next_id) = (plan.output.clone(), plan.draft.next_id);
                if !plan.does_nothing() {
                    let index = selector.is_some().then_some(selectors.len());
                    selectors.extend(selector);
                    steps.push(PlannedStep { plugin: place, plan: Arc::new(plan), selector: index });
                }
            }
            headers.extend(plugin.version_header().filter(|_| steps.len() > steps_before));
            if output.is_withheld() {
                break;
            }
        }
        let key = (options.message_key)(&output);
        lineage.check_key(&output, &key)?;
        // A table that the sink cannot address is refused there, before any of its rows is sent.
        let target = options.target.as_ref().filter(|_| !output.is_withheld());
        let address = target.and_then(|target| target.address(&output).ok());
        let identity = address.map(|address| Identity { address, key_values: lineage.key_values(&output, &key) });
        let steering = Steering { key: lineage.key_sources(&output, &key), rows: lineage.selecting_sources() };
        let left_out = std::mem::take(&mut lineage.left_out);
        let (columns, contradictions) = lineage.finish(&output, &key);
        refuse_unless_meant(&contradictions, &self.acknowledged)?;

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

/// To leave out some users' changes is to filter every table.
fn excluded_users(users: &[String]) -> Option<Selector> {
    let mut users: Vec<_> = users.iter().map(|user| user.to_uppercase()).collect();
    users.sort();
    let recipe = (!users.is_empty()).then(|| digest(&users))?;
    Some(Selector { plugin: "exclude_users".into(), recipe, filters: true, has_withheld: true, ..Selector::default() })
}
