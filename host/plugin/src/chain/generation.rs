//! The plugins of one config, and their plans. A reload makes a new generation.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use orefine_model::{ColumnId, Error, Result, Routing, Stop, Table, TableId};

use super::lineage::Lineage;
use crate::config::{names_of, suggest};
use crate::plan::Plan;
use crate::plugin::Plugin;
use crate::sandbox::fingerprint;
use crate::{ChainOptions, MessageKey, PluginConfig};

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
    /// Each with its plugin's place in the chain.
    pub steps: Vec<(usize, Arc<Plan>)>,
    /// The version headers.
    pub stamp: Option<Arc<Routing>>,
    /// The names and types of the message key, if plugins change them.
    pub key_shape: Option<String>,
    pub key_recipes: Vec<String>,
    pub steering: Steering,
    depths: BTreeMap<ColumnId, u32>,
}

impl TablePlan {
    /// How thoroughly the column is hidden; 0 if it is not.
    pub fn depth(&self, column: ColumnId) -> u32 {
        self.depths.get(&column).copied().unwrap_or_default()
    }
}

pub(super) struct Generation {
    pub plugins: Vec<Plugin>,
    pub fingerprint: String,
    pub acknowledged: Vec<String>,
    message_key: MessageKey,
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
        Ok(Self {
            plugins,
            fingerprint,
            acknowledged: acknowledged.to_vec(),
            message_key: options.message_key.clone(),
            plans: HashMap::new(),
        })
    }

    pub fn become_patient(&mut self, stop: &Stop) {
        let workers = self.plugins.iter_mut().flat_map(|plugin| &mut plugin.workers);
        workers.for_each(|worker| worker.stop = Some(stop.clone()));
    }

    pub fn names(&self) -> Vec<String> {
        self.plugins.iter().map(|plugin| plugin.name.clone()).collect()
    }

    pub fn planned(&self, table: &Arc<Table>) -> Option<&Arc<TablePlan>> {
        let is_for = |plan: &&Arc<TablePlan>| Arc::ptr_eq(&plan.source, table) || plan.source == *table;
        self.plans.get(&table.id)?.iter().rev().find(is_for)
    }

    pub fn keep(&mut self, plan: Arc<TablePlan>) {
        let versions = self.plans.entry(plan.source.id).or_default();
        if versions.len() == VERSIONS_KEPT {
            versions.remove(0);
        }
        versions.push(plan);
    }

    pub fn plan(&mut self, source: &Arc<Table>) -> Result<Arc<TablePlan>> {
        let mut lineage = Lineage::default();
        let (mut output, mut steps, mut headers) = (source.clone(), Vec::new(), Vec::new());
        let mut next_id = ColumnId::FIRST_ADDED.0;
        for (index, plugin) in self.plugins.iter_mut().enumerate().filter(|(_, it)| it.config.covers(&source.name)) {
            let steps_before = steps.len();
            for interface in plugin.interfaces() {
                let plan = plugin.plan(interface, &output, next_id);
                let plan = plan.and_then(|plan| lineage.follow(plugin, &plan).map(|()| plan));
                let plan =
                    plan.map_err(|error| error.in_table(&source.name).at(format_args!("plugin `{}`", plugin.name)))?;
                (output, next_id) = (plan.output.clone(), plan.draft.next_id);
                if !plan.does_nothing() {
                    steps.push((index, Arc::new(plan)));
                }
            }
            headers.extend(plugin.version_header().filter(|_| steps.len() > steps_before));
        }
        let key = (self.message_key)(&output);
        lineage.check_key(&output, &key).map_err(|error| error.in_table(&source.name))?;
        let old_shape = shape(source, &(self.message_key)(source));
        let indexes = |ids: &BTreeSet<ColumnId>| {
            (0..source.columns.len()).filter(|&index| ids.contains(&source.columns[index].id)).collect()
        };
        let key_sources = key.iter().flat_map(|&column| lineage.sources(output.columns[column].id)).collect();
        Ok(Arc::new(TablePlan {
            steering: Steering { key: indexes(&key_sources), rows: indexes(&lineage.read) },
            source: source.clone(),
            steps,
            stamp: (!headers.is_empty()).then(|| Arc::new(Routing { topic: None, headers })),
            key_shape: Some(shape(&output, &key)).filter(|shape| *shape != old_shape),
            key_recipes: lineage.key_recipes(&output, &key),
            depths: lineage.depths,
            output,
        }))
    }

    /// A misspelt name would leave a column in the clear, so a plugin's first start refuses one.
    /// Later it only warns: the name may be one that DDL has taken away, or is about to bring.
    pub fn check_names(&self, tables: &[Arc<Table>], has_run: impl Fn(&str) -> bool) -> Result<()> {
        for plugin in &self.plugins {
            match unmatched_name(plugin, tables) {
                Some(error) if has_run(&plugin.name) => tracing::warn!(plugin = plugin.name, "{}", error.cause()),
                Some(error) => return Err(error.at(format_args!("plugin `{}`", plugin.name))),
                None => {}
            }
        }
        Ok(())
    }
}

fn shape(table: &Table, key: &[usize]) -> String {
    let columns = key.iter().map(|&column| &table.columns[column]);
    columns.map(|column| format!("{} {}", column.name, column.data_type)).collect::<Vec<_>>().join(", ")
}

fn unmatched_name(plugin: &Plugin, tables: &[Arc<Table>]) -> Option<Error> {
    let patterns = &plugin.config.tables;
    if let Some(pattern) = patterns.iter().find(|pattern| !tables.iter().any(|it| pattern.matches_table(&it.name))) {
        let names: Vec<_> = tables.iter().map(|table| table.name.to_string()).collect();
        let error = Error::usage(format!("`{pattern}` in `tables` matches no captured table"));
        return Some(error.with_remedy(suggest(pattern.as_str(), names.iter().map(String::as_str))));
    }
    let (pattern, _) = plugin.selected.iter().find(|(_, matched)| !**matched)?;
    let covered = tables.iter().filter(|table| plugin.config.covers(&table.name));
    let names = covered.flat_map(|table| &table.columns).map(|column| column.name.as_str());
    let error = Error::usage(format!("`{pattern}` in `config` matches no column of the plugin's tables"));
    Some(error.with_remedy(suggest(pattern, names)))
}
