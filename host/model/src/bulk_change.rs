//! Statements such as TRUNCATE, which add, remove or move many rows while redo has no change for any single row.

use std::fmt;
use std::sync::Arc;

use crate::{Scn, Table, TableId};

/// What one statement, such as a TRUNCATE, did to one table.
#[derive(Clone, Debug)]
pub struct BulkChange {
    /// The table whose published rows no longer match.
    pub table: Arc<Table>,
    pub kind: BulkKind,
    /// The statement's keywords, such as `DROP PARTITION`.
    pub operation: &'static str,
    pub scn: Scn,
    /// For [`BulkKind::NameTakenOver`]: if `table` lost its name to another table, this is that other table.
    pub successor: Option<TableId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BulkKind {
    /// The table is empty now.
    Truncated,
    /// Some rows are gone, or all.
    RowsRemoved,
    /// A partition and a table have swapped their rows. Both sides get this.
    RowsExchanged,
    /// The table has taken a name under which the rows of another were published.
    NameTakenOver,
    /// The rows are the same, under new ROWIDs.
    RowsMoved,
    /// Rows may have come, gone or changed with no entry in a trigger's log. The SCN is the last one before that.
    Unlogged,
}

impl fmt::Display for BulkChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effect = match self.kind {
            BulkKind::Truncated => "removed all rows of",
            BulkKind::RowsRemoved => "removed rows of",
            BulkKind::RowsExchanged => "exchanged rows of",
            BulkKind::NameTakenOver => "put another table in the place of",
            BulkKind::RowsMoved => "gave new ROWIDs to the rows of",
            BulkKind::Unlogged => {
                let Self { operation, scn, table, .. } = self;
                return write!(f, "{operation} after SCN {scn} may have changed rows of {} unseen", table.name);
            }
        };
        write!(f, "{} at SCN {} {effect} {}", self.operation, self.scn, self.table.name)
    }
}
