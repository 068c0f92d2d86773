//! Follows each column through the chain, and refuses the plans that would leak or merge rows.

use std::collections::{BTreeMap, BTreeSet};

use orefine_model::{ColumnId, DataType, Result, Table};

use crate::plan::{Interface, Plan, refused};
use crate::plugin::Plugin;

/// The depth of a column that is gone altogether.
const REMOVED: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Lineage {
    /// How many plugins hide each column. One alone may not be enough: it may only change the case.
    pub depths: BTreeMap<ColumnId, u32>,
    /// The key recipes of the plugins that wrote each column.
    recipes: BTreeMap<ColumnId, Vec<String>>,
    /// By which plugin distinct values may have been made equal.
    merged_by: BTreeMap<ColumnId, String>,
    /// Which plugin with a store was handed the LOB.
    stored_by: BTreeMap<ColumnId, String>,
    /// Which plugin read the column and has somewhere else to put it.
    copied_by: BTreeMap<ColumnId, String>,
    /// The source columns that each written column is made from.
    made_from: BTreeMap<ColumnId, BTreeSet<ColumnId>>,
    /// The source columns that plugins read, by which they may drop or route a row.
    pub read: BTreeSet<ColumnId>,
}

impl Lineage {
    pub fn follow(&mut self, plugin: &Plugin, plan: &Plan) -> Result<()> {
        let draft = &plan.draft;
        let has_store = plugin.config.grants.store.is_some();
        let has_outlet = has_store
            || !plugin.config.grants.http.is_empty()
            || draft.routes
            || !draft.headers.is_empty()
            || draft.next_id > draft.first_id;
        let read: BTreeSet<_> = plan.read.iter().flat_map(|&node| self.sources(draft.nodes[node].column.id)).collect();
        if plan.calls_guest() && draft.interface == Interface::Rows {
            self.read.extend(&read);
        }
        for (number, node) in draft.nodes.iter().enumerate() {
            let id = node.column.id;
            if node.slot.is_some() {
                self.made_from.insert(id, &self.sources(id) | &read);
            }
            if node.is_hidden() {
                self.check_hiding(plugin, id, &draft.name(number), &draft.input)?;
                let depth = self.depths.entry(id).or_default();
                *depth = if node.is_removed { REMOVED } else { *depth + 1 };
            }
            if node.slot.is_some() {
                self.recipes.entry(id).or_default().push(plugin.key_recipe.clone());
            }
            if node.is_added() {
                continue;
            }
            if node.slot.is_some() && !node.keeps_distinct {
                self.merged_by.insert(id, plugin.name.clone());
            }
            let is_streamed = draft.interface == Interface::Lobs && node.slot.is_some();
            let is_lob = matches!(draft.input_column(number).data_type, DataType::Lob(_));
            if has_store && (is_streamed || (node.is_read && is_lob)) {
                self.stored_by.insert(id, plugin.name.clone());
            } else if has_outlet && node.is_read && !node.is_hidden() {
                self.copied_by.insert(id, plugin.name.clone());
            }
        }
        self.check_key(&plan.output, &plan.output.key)
    }

    pub fn sources(&self, column: ColumnId) -> BTreeSet<ColumnId> {
        self.made_from.get(&column).cloned().unwrap_or_else(|| [column].into())
    }

    fn check_hiding(&self, plugin: &Plugin, id: ColumnId, name: &str, table: &Table) -> Result<()> {
        let hider = &plugin.name;
        if let Some(earlier) = self.stored_by.get(&id).filter(|earlier| *earlier != hider) {
            let cause = format!("it hides {name}, which plugin `{earlier}` has already stored");
            return Err(refused(
                cause,
                &format!("put `{hider}` before `{earlier}`, or have `{earlier}` leave {name} out"),
            ));
        }
        if let Some(earlier) = self.copied_by.get(&id).filter(|earlier| *earlier != hider) {
            let table = &table.name;
            tracing::warn!(%table, "plugin `{earlier}` reads {name} before `{hider}` hides it; what it makes of it is not hidden");
        }
        Ok(())
    }

    pub fn check_key(&self, table: &Table, key: &[usize]) -> Result<()> {
        for column in key.iter().map(|&column| &table.columns[column]) {
            if let Some(plugin) = self.merged_by.get(&column.id) {
                let cause =
                    format!("plugin `{plugin}` may make distinct values of the key column {} equal", column.name);
                return Err(refused(cause, "merged keys lose rows; hash the column, or give the table a new key"));
            }
        }
        Ok(())
    }

    /// Those of the plugins that wrote a column of `key`.
    pub fn key_recipes(&self, table: &Table, key: &[usize]) -> Vec<String> {
        let of = |&column: &usize| self.recipes.get(&table.columns[column].id);
        key.iter().filter_map(of).flatten().cloned().collect()
    }
}
