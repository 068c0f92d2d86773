//! An open transaction: its changes so far, less those that were undone.

mod chained;
mod draft;
mod fold;
mod keys;
mod lob_value;
mod log;
mod pins;
mod strays;
mod undo;

use std::sync::Arc;

use orefine_model::{Code, Error, RedoId, RedoRow, Result, Scn, TransactionId, operation};

pub use keys::{KeyConstraint, KeyOrder, MessageKeys};
pub use log::Log;
pub use pins::{Pins, Span};
pub use strays::Fates;
pub use undo::Undo;

use crate::Spill;
use crate::change::{Cells, Decoding, Header, Kind, Scratch, Version};
use crate::codes::{SPILL_FULL, UNDO_UNMATCHED};
use crate::journal::Versions;
use crate::layout::Layout;
use crate::raw::Decoder;
use crate::sql::Flaw;
use fold::Folding;

pub struct Transaction {
    pub id: TransactionId,
    pub first_row: RedoId,
    pub first_scn: Scn,
    pub last_time: i64,
    pub user: Option<Arc<str>>,
    /// Its user's changes are left out, so it buffers none.
    pub is_excluded: bool,
    pub pins: Pins,
    /// The rows that the journal holds, which pin nothing.
    pub journaled: Vec<Span>,
    pub log: Log,
    /// Undo rows that did not match the newest change. They are matched at the commit.
    pub strays: Vec<Undo>,
    /// Only transactions on tables with LOBs have this.
    folding: Option<Box<Folding>>,
}

/// A row of a captured table, and what it takes to decode it.
pub struct Incoming<'a> {
    pub row: &'a RedoRow<'a>,
    pub layout: &'a Arc<Layout>,
    pub decoder: &'a Decoder,
    pub spill: &'a Spill,
    pub keeps_lobs: bool,
    pub scratch: &'a mut Scratch,
    pub cells: &'a mut Cells,
}

impl Incoming<'_> {
    fn header(&self, kind: Kind) -> Header {
        Header::new(kind, Version::of(&self.layout.table), self.row)
    }

    fn decode(&mut self, kind: Kind) -> Result<()> {
        Ok(Decoding::statement(kind, self.row, self.layout, self.decoder, self.scratch, self.cells)?)
    }
}

/// The kind of change that a row is, if it is a whole one and not a piece of a LOB.
pub fn kind_of(row: &RedoRow<'_>) -> Option<Kind> {
    match row.operation {
        operation::INSERT => Some(Kind::Insert),
        operation::UPDATE => Some(Kind::Update),
        operation::DELETE => Some(Kind::Delete),
        operation::UNSUPPORTED => Some(Kind::Unsupported),
        _ => None,
    }
}

/// Whether an error is ours or the disk's. Any other is the row's, and matters only if that commits.
fn is_fatal(error: &Error) -> bool {
    matches!(error.code(), Some(SPILL_FULL | Code::CORRUPTION))
}

impl Transaction {
    pub fn new(id: TransactionId, first_row: RedoId, first_scn: Scn, log: Log) -> Self {
        let (pins, journaled, strays) = Default::default();
        Self {
            id,
            first_row,
            first_scn,
            last_time: 0,
            user: None,
            is_excluded: false,
            pins,
            journaled,
            log,
            strays,
            folding: None,
        }
    }

    #[inline]
    pub fn take(&mut self, incoming: &mut Incoming<'_>) -> Result<()> {
        if incoming.row.is_undo {
            self.finish_statement_for_undo()?;
            return undo::take(&mut self.log, &mut self.strays, incoming);
        }
        if incoming.layout.has_lobs {
            return self.folding.get_or_insert_default().take(incoming, &mut self.log);
        }
        self.finish_statement()?;
        let Some(kind) = kind_of(incoming.row) else {
            let flaw = match incoming.row.operation {
                operation::STRING_32K_BEGIN => Flaw::unexpected_pieces(),
                code => Flaw::new(format!("operation {code} is not known for this table")),
            };
            self.log.push_fault(incoming.header(Kind::Update), &flaw.0.in_table(&incoming.layout.table.name));
            return Ok(());
        };
        match incoming.decode(kind) {
            Ok(()) => self.log.push(incoming.header(kind), incoming.cells.as_ref()),
            Err(error) => self.log.push_fault(incoming.header(kind), &error.in_table(&incoming.layout.table.name)),
        }
        Ok(())
    }

    /// Takes a row that cannot be read at all.
    pub fn take_fault(&mut self, row: &RedoRow<'_>, version: Version, error: &Error) -> Result<()> {
        self.finish_statement()?;
        match kind_of(row) {
            Some(kind) if row.is_undo && kind != Kind::Unsupported => {
                undo::cancel(&mut self.log, &mut self.strays, Undo::of(kind, version.table, row), &[], None)
            }
            kind => {
                self.log.push_fault(Header::new(kind.unwrap_or(Kind::Update), version, row), error);
                Ok(())
            }
        }
    }

    pub fn take_truncate(&mut self, row: &RedoRow<'_>, version: Version) -> Result<()> {
        self.finish_statement()?;
        self.log.push(Header::new(Kind::Truncate, version, row), Cells::default().as_ref());
        Ok(())
    }

    /// Notes that the journal now holds every row so far.
    pub fn unpin(&mut self) {
        let mut covered = std::mem::take(&mut self.pins);
        self.journaled.iter().for_each(|&span| covered.widen(span));
        self.journaled = covered.spans.into_vec();
    }

    /// Whether a row that comes again after a restart is one that the journal restored.
    #[inline]
    pub fn has_journaled(&self, place: RedoId) -> bool {
        self.journaled.iter().any(|span| span.thread == place.thread && place.address <= span.last)
    }

    /// Whether the journal restored it, and a row that comes again after the restart is older than its first.
    pub fn is_restored_from_after(&self, row: &RedoRow<'_>) -> bool {
        let is_earlier_in_log = row.place.thread == self.first_row.thread && row.place < self.first_row;
        !self.journaled.is_empty() && (row.scn < self.first_scn || (row.scn == self.first_scn && is_earlier_in_log))
    }

    pub fn is_folding(&self) -> bool {
        self.folding.is_some()
    }

    /// Whether more rows of the newest statement may yet come.
    pub fn is_inside_statement(&self) -> bool {
        self.folding.as_ref().is_some_and(|folding| folding.is_inside_statement())
    }

    /// Takes an INTERNAL row, which can end a LOB statement and give its real ROWID.
    pub fn take_internal(&mut self, row: &RedoRow<'_>, layout: &Layout) {
        if let Some(folding) = &mut self.folding {
            folding.close(row, layout);
        }
    }

    /// Moves the statement that is being folded into the log.
    #[inline]
    pub fn finish_statement(&mut self) -> Result<()> {
        self.folding.take().map_or(Ok(()), |folding| folding.finish(&mut self.log))
    }

    /// Writes that wait for their INSERT are those of a failed statement if an undo comes instead.
    fn finish_statement_for_undo(&mut self) -> Result<()> {
        self.folding.iter_mut().for_each(|folding| folding.drop_unclaimed());
        self.finish_statement()
    }

    /// Ends the transaction's last statement, and works out which changes its strays undo.
    /// Where that cannot be told, the log gains a fault of the table.
    pub fn settle(&mut self, versions: &Versions) -> Result<Fates> {
        self.finish_statement()?;
        let fates = Fates::settle(&self.log, &self.strays)?;
        for suspect in &fates.suspects {
            let cause =
                "an undo row matches no change of its transaction, so redo does not show whether this one stands";
            let error = Error::new(UNDO_UNMATCHED, cause).with_remedy(
                "set `on_table_fault = \"quarantine\"` and take a new snapshot of the table; export a capture again, \
                 with ROW_ID and from the transaction's start",
            );
            self.log.push_fault(*suspect, &error.in_table(&versions[&suspect.version].name));
        }
        Ok(fates)
    }

    pub fn is_all_undone(&self) -> Result<bool> {
        if self.folding.is_some() || self.log.count() > self.strays.len() as u64 + 1 {
            return Ok(false);
        }
        let (fates, mut survivors) = (Fates::settle(&self.log, &self.strays)?, 0);
        self.log.forwards(|record| {
            survivors += u64::from(!fates.is_cancelled(&record.header));
            Ok(())
        })?;
        Ok(survivors == 0)
    }

    /// The bytes that spilling would free.
    #[inline]
    pub fn memory(&self) -> usize {
        self.log.memory() + self.folding.as_ref().map_or(0, |folding| folding.memory())
    }

    /// The bytes held, in memory and spilled.
    pub fn size(&self) -> u64 {
        self.log.size() + self.folding.as_ref().map_or(0, |folding| folding.size())
    }

    pub fn spill(&mut self) -> Result<()> {
        self.log.spill()?;
        self.folding.as_mut().map_or(Ok(()), |folding| folding.spill())
    }
}
