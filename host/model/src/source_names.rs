//! Excluded and former table names. Only the source sees them, and the publication needs them to notice when a rename
//! takes a table out of `exclude`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::TableName;

/// The source notes a name before it announces the table, so whoever plans the table finds it here.
#[derive(Clone, Default)]
pub struct SourceNames(Arc<Mutex<TableNames>>);

#[derive(Default)]
struct TableNames {
    excluded: BTreeSet<TableName>,
    former: BTreeMap<TableName, BTreeSet<TableName>>,
}

impl SourceNames {
    /// Notes a table that exists, and that `exclude` leaves out.
    pub fn note_excluded(&self, table: &TableName) {
        self.lock().excluded.insert(table.clone());
    }

    /// Notes an earlier name of a captured table.
    pub fn note_former_name(&self, table: &TableName, former: TableName) {
        self.lock().former.entry(table.clone()).or_default().insert(former);
    }

    pub fn excluded(&self) -> Vec<TableName> {
        self.lock().excluded.iter().cloned().collect()
    }

    pub fn former_names(&self, table: &TableName) -> Vec<TableName> {
        self.lock().former.get(table).into_iter().flatten().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, TableNames> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
