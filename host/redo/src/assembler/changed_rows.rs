//! Which rows a transaction is about to change, for a snapshot that must send them first.

use orefine_model::{RedoRow, Result, RowId, TableId};

use super::Assembler;
use crate::change::ChangeKind;
use crate::transaction::BufferedTransaction;

impl Assembler {
    /// Gives the ROWID of each row of `table` that the transaction has updated or deleted, or `None` where redo
    /// shows none. `commit` must be the next row.
    pub fn list_changed_rows(
        &mut self,
        commit: &RedoRow<'_>,
        table: TableId,
        visit: &mut dyn FnMut(Option<RowId>),
    ) -> Result<()> {
        let Some(id) = self.open.resolve(commit).filter(|&id| self.open.get(id).is_some()) else { return Ok(()) };
        self.open.change(id, |transaction: &mut BufferedTransaction| {
            transaction.finish_statement()?;
            transaction.log.backwards(|header| {
                if header.version.table == table && header.kind != ChangeKind::Insert {
                    visit(header.real_row_id());
                }
            })
        })
    }
}
