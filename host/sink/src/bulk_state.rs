//! The state that may be larger than memory.

use std::fmt;
use std::sync::Arc;

use orefine_model::{Namespace, Result, Spool, StateRecord, StoredState};

/// Says which namespaces are bulk, and where on disk their values are kept once they are read. By default no namespace
/// is.
#[derive(Clone, Default)]
pub struct BulkState {
    namespaces: Vec<&'static Namespace>,
    spool: Option<Arc<dyn Spool>>,
}

impl BulkState {
    pub fn new(namespaces: Vec<&'static Namespace>, spool: Arc<dyn Spool>) -> Self {
        Self { namespaces, spool: Some(spool) }
    }

    pub(crate) fn owns(&self, key: &str) -> bool {
        self.namespaces.iter().any(|namespace| namespace.owns(key))
    }

    /// Adds a record that was read to `state`.
    pub fn apply(&self, state: &mut StoredState, record: StateRecord) -> Result<()> {
        match (&record.value, &self.spool) {
            (Some(value), Some(spool)) if self.owns(&record.key) => {
                let value = spool.put_aside(value)?;
                state.bulk.insert(record.key, value);
            }
            _ => state.apply(record),
        }
        Ok(())
    }
}

impl fmt::Debug for BulkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.namespaces.iter().map(|namespace| namespace.name)).finish()
    }
}
