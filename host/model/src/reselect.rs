//! Reading from the database what redo lacks.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::{Block, Column, Result, RowId, Scn, SnapshotChunk, Stop, Table};

/// A database that can be asked for the values which redo does not hold.
pub trait Reselect: Send {
    /// Whether to complete every row. Otherwise only the rows that a consumer could not complete itself are read.
    fn fills_every_row(&self) -> bool;

    /// Whether the column's values are read at all.
    fn can_read(&self, column: &Column) -> bool;

    /// Replaces the cells of `rows` that are not in redo with their values as of each row's commit.
    /// A row that no longer existed by then is left as it is.
    fn fill(&mut self, block: &mut Block, rows: &[IncompleteRow]) -> Result<Option<Unavailable>>;
}

/// A database whose tables can be read in full, so that plugins' state can be built from them.
pub trait TableReader: Send {
    fn current_scn(&mut self, stop: &Stop) -> Result<Scn>;

    /// Hands over the rows as of `scn`. It ends early, without an error, if a stop is requested.
    fn read(
        &mut self,
        table: &Arc<Table>,
        scn: Scn,
        stop: &Stop,
        take: &mut dyn FnMut(SnapshotChunk) -> Result<()>,
    ) -> Result<()>;
}

/// An after image with cells that are not in redo.
pub struct IncompleteRow {
    pub image: usize,
    pub row_id: Option<RowId>,
    pub commit_scn: Scn,
    /// Whether the transaction has later changes that the caller has not seen, which may delete the row.
    pub may_be_deleted: bool,
}

/// Commits whose rows the database can no longer show as they were.
pub struct Unavailable {
    pub commits: BTreeSet<Scn>,
    pub cause: String,
    /// The database's current SCN. Any commit up to it may be unreadable for the same reason, such as overwritten undo.
    pub now: Scn,
}
