//! Sends each LogMiner row where it belongs.

use orefine_model::{Code, Error, RedoAddress, RedoRow, Result, operation};
use orefine_outlet::Outlet;

use super::Assembler;
use crate::Spill;
use crate::change::{Cells, Scratch, TableVersion};
use crate::transaction::Incoming;

/// `STATUS` values for a hole in the logs and for a corrupt block.
const DAMAGED: [u16; 3] = [4, 1291, 1343];

/// What decoding a row needs besides its layout. The buffers serve row after row.
pub struct RowDecoder {
    spill: Spill,
    pub keeps_lobs: bool,
    scratch: Scratch,
    cells: Cells,
}

impl RowDecoder {
    pub fn new(spill: Spill, keeps_lobs: bool) -> Self {
        Self { spill, keeps_lobs, scratch: Scratch::default(), cells: Cells::default() }
    }
}

impl Assembler {
    #[inline]
    pub(super) fn take_row(&mut self, row: &RedoRow<'_>, outlet: &mut Outlet) -> Result<()> {
        if self.pieces.is_whole(row) {
            return self.take_statement(row, None, outlet);
        }
        if let Some(broken) = self.pieces.take_broken(row) {
            self.take_statement(&broken.row(), broken.fault.as_ref(), outlet)?;
        }
        let joined = self.pieces.add(row)?;
        self.open.reserve(self.pieces.memory())?;
        let Some(joined) = joined else { return Ok(()) };
        self.take_statement(&joined.row(), joined.fault.as_ref(), outlet)?;
        // The journal must cover the last piece too, should that have an address of its own.
        let id = self.open.resolve(row).filter(|&id| self.open.get(id).is_some());
        id.map_or(Ok(()), |id| self.open.with(id, row, |_| Ok(())))
    }

    /// `fault` says why the text is not whole.
    fn take_statement(&mut self, row: &RedoRow<'_>, fault: Option<&Error>, outlet: &mut Outlet) -> Result<()> {
        if row.operation == operation::MISSING_SCN || DAMAGED.contains(&row.status) {
            return Err(corruption(
                row,
                "LogMiner reports that redo is missing or corrupt (MISSING_SCN or its STATUS)",
            ));
        }
        match row.operation {
            operation::START => self.take_start(row),
            operation::COMMIT => self.commit(row, outlet),
            operation::ROLLBACK => self.roll_back(row),
            operation::DDL => self.take_ddl(row, fault, outlet),
            operation::INTERNAL => self.take_internal(row),
            operation::SELECT_FOR_UPDATE | operation::REPLICATION_MARKER => Ok(()),
            _ => self.take_change(row, fault),
        }
    }

    /// START may be the only row that names the user, so an excluded transaction opens there.
    fn take_start(&mut self, row: &RedoRow<'_>) -> Result<()> {
        let is_phantom = row.transaction.xid == Default::default();
        if self.open.is_excluded(row.user) && !is_phantom {
            self.open.with(row.transaction, row, |_| Ok(()))
        } else {
            Ok(())
        }
    }

    fn take_internal(&mut self, row: &RedoRow<'_>) -> Result<()> {
        let is_folding = self.open.get(row.transaction).is_some_and(|transaction| transaction.is_folding());
        let Some(Ok(Some(layout))) = (is_folding && !row.is_undo).then(|| self.catalog.find(row)) else {
            return Ok(());
        };
        self.open.with(row.transaction, row, |transaction| {
            transaction.take_internal(row, layout);
            Ok(())
        })
    }

    #[inline]
    fn take_change(&mut self, row: &RedoRow<'_>, fault: Option<&Error>) -> Result<()> {
        let Some(found) = self.catalog.find(row).map(|layout| layout.map(|layout| layout.id)).transpose() else {
            return Ok(());
        };
        check_address(row)?;
        let Some(id) = self.open.resolve(row).or((!row.is_undo).then_some(row.transaction)) else {
            return Ok(());
        };
        if row.sql.starts_with(b"/* No SQL_REDO for temporary tables */") {
            return Ok(());
        }
        let layout = match found {
            Ok(layout) => self.catalog.layout(layout),
            Err(error) => return self.open.with(id, row, |open| open.take_fault(row, TableVersion::UNKNOWN, &error)),
        };
        let version = TableVersion::of(&layout.table);
        self.versions.entry(version).or_insert_with(|| layout.table.clone());
        if let Some(fault) = fault {
            return self
                .open
                .with(id, row, |open| open.take_fault(row, version, &fault.clone().in_table(&layout.table.name)));
        }
        let mut incoming = Incoming {
            row,
            layout,
            decoder: self.catalog.decoder(row.transaction.container),
            spill: &self.decoding.spill,
            keeps_lobs: self.decoding.keeps_lobs,
            scratch: &mut self.decoding.scratch,
            cells: &mut self.decoding.cells,
        };
        self.open.with(id, row, |open| open.take(&mut incoming))
    }
}

#[inline]
pub(super) fn check_address(row: &RedoRow<'_>) -> Result<()> {
    if row.rs_id == Some(RedoAddress::NONE) {
        return Err(corruption(row, "a data row has an all-zero RS_ID, so it has no position"));
    }
    Ok(())
}

#[cold]
fn corruption(row: &RedoRow<'_>, cause: &str) -> Error {
    Error::new(Code::CORRUPTION, cause)
        .at(format_args!("SCN {}, {}", row.scn, row.place))
        .with_remedy("check that every log around this SCN is present and sound, then mine it again")
}
