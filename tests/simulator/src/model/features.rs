//! What a table can have that changes how queries see it or reach its rows, and leaves its redo as it is.

use super::{Database, Row, TableId};

#[derive(Clone, Debug)]
pub enum Feature {
    /// A VPD policy, which silently leaves rows out.
    AccessPolicy {
        name: &'static str,
        shows: fn(&Row) -> bool,
    },
    /// A redaction policy, which silently gives NULL for a column.
    RedactionPolicy {
        name: &'static str,
        column: &'static str,
    },
    /// In-database archiving, which hides rows unless the session asks for them.
    RowArchival {
        is_archived: fn(&Row) -> bool,
    },
    ReverseKeyIndex,
    HashPartitionedIndex,
    RowMovement,
}

impl Database {
    pub fn add_feature(&mut self, table: TableId, feature: Feature) {
        self.settings.features.push((self.table(table).object, feature));
    }
}
