//! The tables of which the stages may leave no change out.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use crate::TableId;

/// Why a table's changes must all reach the plugins, and all that the plugins make of them the sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// State or another table is made from it, so it is never quarantined.
    Feeds,
    /// Other tables' rows depend on it too, so not even a snapshot can stand in for its changes.
    Watched,
}

/// The plugins keep it up to date, and the other stages read it. Clones share it.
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
