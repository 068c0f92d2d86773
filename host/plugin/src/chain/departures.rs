//! Finds the rows that cannot be read from the database as of their own commit.
//!
//! A reselect finds a row by its key or ROWID. If the transaction goes on to delete the row and gives its key to
//! another, the reselect would find that other row, and publish a value that a filter may have withheld.

use std::collections::HashMap;

use orefine_model::{Batch, Change, Op, RowId};

/// The deletes and key changes in a batch. After either, the row can no longer be found under its old key.
pub(super) struct Departures<'a> {
    batch: &'a Batch,
    /// The index of each DELETE that shows a ROWID, by its transaction and that ROWID.
    deletes: HashMap<(u32, RowId), usize>,
    /// The indexes of all deletes and key changes, by their transaction and block.
    by_block: HashMap<(u32, u32), Vec<usize>>,
}

impl<'a> Departures<'a> {
    pub fn of(batch: &'a Batch) -> Self {
        let mut departures = Self { batch, deletes: HashMap::new(), by_block: HashMap::new() };
        for (index, change) in batch.changes.iter().enumerate() {
            let changes_key = || !departures.have_same_key(change.block, change.before, change.after);
            if change.op == Op::Delete || (change.op == Op::Update && changes_key()) {
                departures.by_block.entry((change.transaction, change.block)).or_default().push(index);
            }
            if let Some(row_id) = real_row_id(change).filter(|_| change.op == Op::Delete) {
                departures.deletes.insert((change.transaction, row_id), index);
            }
        }
        departures
    }

    /// Whether a later change in the same transaction deletes the row or changes its key. If so, the change at `index`
    /// needs no reselect: the later one either deletes the row downstream or is reselected itself.
    pub fn has_left(&self, index: usize) -> bool {
        let change = &self.batch.changes[index];
        if let Some(row_id) = real_row_id(change) {
            return self.deletes.get(&(change.transaction, row_id)).is_some_and(|&delete| delete > index);
        }
        let departures = self.by_block.get(&(change.transaction, change.block)).into_iter().flatten();
        let mut later = departures.filter(|&&other| other > index).map(|&other| &self.batch.changes[other]);
        later.any(|later| self.have_same_key(change.block, change.after, later.before))
    }

    fn have_same_key(&self, block: u32, one: Option<u32>, other: Option<u32>) -> bool {
        let (Some(one), Some(other), block) = (one, other, &self.batch.blocks[block as usize]) else { return false };
        let mut key = block.table.key.iter().map(|&column| &block.columns[column]);
        key.all(|column| column.cell(one as usize) == column.cell(other as usize))
    }
}

fn real_row_id(change: &Change) -> Option<RowId> {
    change.row_id.filter(|row_id| !row_id.is_placeholder())
}
