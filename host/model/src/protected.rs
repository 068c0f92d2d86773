//! The tables whose changes must never be skipped, because plugins build state or other tables from them.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use crate::TableId;

/// Why every change of a table must reach the plugins, and why all their output for it must reach the sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// A plugin builds state or another table from it, so it is never quarantined.
    Feeds,
    /// The rows of other tables are enriched from it, so a later snapshot could not make up for skipped changes either.
    Watched,
}

/// The protected tables. The plugin chain keeps this up to date, and the other stages read it. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Protected(Arc<RwLock<BTreeMap<TableId, Protection>>>);

impl Protected {
    pub fn set(&self, table: TableId, protection: Option<Protection>) {
        let mut tables = self.0.write().unwrap_or_else(PoisonError::into_inner);
        match protection {
            Some(protection) => tables.insert(table, protection),
            None => tables.remove(&table),
        };
    }

    pub fn forbids_quarantine(&self, table: TableId) -> bool {
        table.is_output() || self.of(table).is_some()
    }

    pub fn is_watched(&self, table: TableId) -> bool {
        self.of(table) == Some(Protection::Watched)
    }

    fn of(&self, table: TableId) -> Option<Protection> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(&table).copied()
    }
}
