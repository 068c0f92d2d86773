//! What the pipeline remembers of its plugins, so that no restart, reload or DDL quietly reveals a
//! column or changes the keys.

use std::collections::BTreeMap;

use orefine_model::{ColumnId, Error, Result, StateRecord, StoredState, TableId};
use serde::{Deserialize, Serialize};

use super::generation::{Generation, TablePlan};
use crate::codes;
use crate::sandbox::fingerprint;

const CHAIN_KEY: &str = "plugins/chain";
const TABLE_PREFIX: &str = "plugins/table/";
const FORMAT: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ChainEntry {
    fingerprint: String,
    names: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TableEntry {
    table: TableId,
    version: u32,
    hidden: Vec<Hidden>,
    key_shape: Option<String>,
    key_recipes: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Hidden {
    column: ColumnId,
    /// `TABLE.COLUMN`, when it was last hidden.
    name: String,
    depth: u32,
}

#[derive(Default)]
pub(super) struct Ledger {
    chain: Option<ChainEntry>,
    tables: BTreeMap<TableId, TableEntry>,
    unsent: Vec<StateRecord>,
}

impl Ledger {
    pub fn read(state: &StoredState) -> Result<Self> {
        let tables = state.read_all::<TableEntry>(TABLE_PREFIX, FORMAT)?;
        Ok(Self {
            chain: state.read(CHAIN_KEY, FORMAT)?,
            tables: tables.into_iter().map(|(_, entry)| (entry.table, entry)).collect(),
            unsent: Vec::new(),
        })
    }

    pub fn take_unsent(&mut self) -> Vec<StateRecord> {
        std::mem::take(&mut self.unsent)
    }

    pub fn has_run(&self, plugin: &str) -> bool {
        self.chain.as_ref().is_some_and(|chain| chain.names.iter().any(|name| name == plugin))
    }

    pub fn is_other_chain(&self, generation: &Generation) -> bool {
        self.chain.as_ref().is_some_and(|chain| chain.fingerprint != generation.fingerprint)
    }

    pub fn note_chain(&mut self, generation: &Generation) {
        let entry = ChainEntry { fingerprint: generation.fingerprint.clone(), names: generation.names() };
        if self.chain.as_ref() != Some(&entry) {
            self.unsent.push(StateRecord::json(CHAIN_KEY, FORMAT, &entry));
            self.chain = Some(entry);
        }
    }

    pub fn note_table(&mut self, plan: &TablePlan) {
        let mut entry = TableEntry::of(plan);
        match self.tables.get(&entry.table) {
            Some(stored) if stored.version > entry.version => return,
            // Columns that this version lacks stay on record, for rows of an older one.
            Some(stored) => {
                let is_gone = |hidden: &&Hidden| plan.source.columns.iter().all(|column| column.id != hidden.column);
                entry.hidden.extend(stored.hidden.iter().filter(is_gone).cloned());
            }
            None => {}
        }
        if self.tables.get(&entry.table) != Some(&entry) {
            self.unsent.push(StateRecord::json(format!("{TABLE_PREFIX}{}", entry.table.0), FORMAT, &entry));
            self.tables.insert(entry.table, entry);
        }
    }

    pub fn check_hidden(&self, plan: &TablePlan, acknowledged: &[String]) -> Result<()> {
        let table = &plan.source;
        for hidden in self.tables.get(&table.id).iter().flat_map(|entry| &entry.hidden) {
            let Some(column) = table.columns.iter().find(|column| column.id == hidden.column) else { continue };
            let name = format!("{}.{}", table.name, column.name);
            let token = format!("reveal:{name}");
            if plan.depth(column.id) >= hidden.depth || acknowledged.contains(&token) {
                continue;
            }
            let (cause, mend) = match name == hidden.name {
                true => {
                    (format!("{name} was hidden, and these plugins would reveal it"), "restore the plugin's config")
                }
                false => (
                    format!("{name} was hidden as {}, and would be revealed under this name", hidden.name),
                    "have the plugin's config match both names, with a pattern such as \"{OLD,NEW}\"",
                ),
            };
            return Err(Error::new(codes::WOULD_REVEAL, cause).in_table(&table.name).with_remedy(format!(
                "{mend}; or, to publish it, put at the top of the config: acknowledge = [{token:?}]"
            )));
        }
        Ok(())
    }

    /// For a start or a reload. While one chain runs, only DDL can change the keys.
    pub fn check_keys(&self, plan: &TablePlan, generation: &Generation) -> Result<()> {
        let (Some(old), new) = (self.tables.get(&plan.source.id), TableEntry::of(plan)) else { return Ok(()) };
        let has_changed = match old.version == new.version {
            true => old.key_shape != new.key_shape || old.key_recipes != new.key_recipes,
            false => self.is_other_chain(generation) && old.key_recipes != new.key_recipes,
        };
        // It names this change alone, so that one left in the config lets no later change through.
        let old_chain = self.chain.as_ref().map_or("", |chain| &chain.fingerprint);
        let token = format!("rekey:{}", &fingerprint(&[old_chain, &generation.fingerprint])[..12]);
        if !has_changed || generation.acknowledged.contains(&token) {
            return Ok(());
        }
        let cause = "these plugins would give rows other keys than before, which duplicates them downstream";
        Err(Error::new(codes::KEYS_WOULD_CHANGE, cause).in_table(&plan.source.name).with_remedy(format!(
            "restore the plugins' config; or, to go on and then rebuild the copies downstream, \
             put at the top of the config: acknowledge = [{token:?}]"
        )))
    }
}

impl TableEntry {
    fn of(plan: &TablePlan) -> Self {
        let source = &plan.source;
        let hidden = source.columns.iter().filter(|column| plan.depth(column.id) > 0).map(|column| Hidden {
            column: column.id,
            name: format!("{}.{}", source.name, column.name),
            depth: plan.depth(column.id),
        });
        Self {
            table: source.id,
            version: source.version,
            hidden: hidden.collect(),
            key_shape: plan.key_shape.clone(),
            key_recipes: plan.key_recipes.clone(),
        }
    }
}
