//! Proof that a capture is still the one that a stored position was taken in.
//!
//! A position is a line number, and stands for the commits and DDL before it. So those must keep their
//! lines and their text. The rows of a transaction that has not committed there may be fixed or blanked.

use std::path::Path;

use foldhash::HashMap;
use orefine_model::{Error, Namespace, RedoRow, Result, StateRecord, StoredState, operation as op};
use serde::{Deserialize, Serialize};

use super::codes::OTHER_CAPTURE;
use super::rows::CaptureRows;

pub const STATE: Namespace = Namespace { formats: FORMAT_OF_ALL_ROWS..=2, ..Namespace::small("capture") };
/// Its checksum is of all rows, whether they committed or not.
const FORMAT_OF_ALL_ROWS: u32 = 1;

/// How much of a capture has been read, and a checksum of what committed there.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaptureExtent {
    pub last_line: u64,
    checksum: u32,
}

/// Follows the rows of a capture from its top.
#[derive(Default)]
pub struct Checksums {
    pub extent: CaptureExtent,
    /// By container and undo slot, since an undo row can lack the rest of its transaction's id.
    open: HashMap<(u32, u16, u16), u32>,
    /// A row's columns, joined. One long input is checksummed several times as fast as many short ones.
    joined: Vec<u8>,
}

impl Checksums {
    /// Returns whether the row is one that a position depends on.
    #[inline]
    pub fn add(&mut self, row: &RedoRow<'_>) -> bool {
        let (line, id) = (row.place.line().unwrap_or_default(), row.transaction);
        let slot = (id.container, id.xid.undo_segment, id.xid.slot);
        join_columns(line, row, &mut self.joined);
        let add_row = |checksum: u32| extended(checksum, &self.joined);
        self.extent.last_line = line;
        match row.operation {
            op::COMMIT => {
                let transaction = self.open.remove(&slot).unwrap_or(0);
                self.extent.checksum = extended(add_row(self.extent.checksum), &transaction.to_le_bytes());
            }
            op::DDL => self.extent.checksum = add_row(self.extent.checksum),
            op::ROLLBACK if !id.xid.is_partial() => drop(self.open.remove(&slot)),
            _ => {
                let checksum = self.open.entry(slot).or_default();
                *checksum = add_row(*checksum);
            }
        }
        matches!(row.operation, op::COMMIT | op::DDL)
    }
}

/// Joins every column that can decide whether a change is sent. The time cannot, and spreadsheets rewrite it.
#[inline]
fn join_columns(line: u64, row: &RedoRow<'_>, out: &mut Vec<u8>) {
    let flags = u64::from(row.is_undo) << 1 | u64::from(row.continues);
    let kind = u64::from(row.transaction.container) << 32 | u64::from(row.operation) << 2 | flags;
    let numbers = [line, row.scn.0, u64::from_le_bytes(row.transaction.xid.to_raw()), row.object, kind];
    out.clear();
    out.extend_from_slice(numbers.map(u64::to_le_bytes).as_flattened());
    if let Some(row_id) = row.row_id {
        out.extend_from_slice(row_id.as_bytes());
    }
    for name in [row.container_name, row.owner, row.table, row.user, row.info] {
        out.extend_from_slice(name.as_bytes());
    }
    out.extend_from_slice(row.sql);
}

#[inline]
fn extended(checksum: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
    hasher.update(bytes);
    hasher.finalize()
}

impl CaptureExtent {
    pub fn to_record(self) -> StateRecord {
        STATE.record(&self)
    }

    /// Checks the file against the stored extent, and returns the last line of that.
    pub fn verify(state: &StoredState, redo: &Path) -> Result<u64> {
        let (stored, checksum) = match state.read::<Self>(STATE.name, FORMAT_OF_ALL_ROWS) {
            Ok(None) => return Ok(0),
            Ok(Some(stored)) => (stored, checksum_of_all_rows(redo, stored.last_line)?),
            Err(_) => {
                let stored: Self = STATE.read(state)?.unwrap_or_default();
                let mut checksums = Checksums::default();
                read_through(CaptureRows::open(redo)?, stored.last_line, |row| _ = checksums.add(row))?;
                (stored, checksums.extent.checksum)
            }
        };
        if checksum == stored.checksum {
            return Ok(stored.last_line);
        }
        Err(not_the_same(stored, redo))
    }
}

/// Opens a followed file that has been replaced, and reads it up to where the old one was read.
pub fn reopen_after(read: CaptureExtent, redo: &Path) -> Result<(CaptureRows, Checksums)> {
    let (mut rows, mut checksums) = (CaptureRows::open(redo)?.growing(true), Checksums::default());
    while checksums.extent.last_line < read.last_line
        && let Some(row) = rows.next()?
    {
        checksums.add(&row);
    }
    if checksums.extent == read { Ok((rows, checksums)) } else { Err(not_the_same(read, redo)) }
}

fn not_the_same(read: CaptureExtent, redo: &Path) -> Error {
    let cause = format!("lines 1 to {} are not the ones that were read before", read.last_line);
    Error::new(OTHER_CAPTURE, cause).at(redo.display()).with_remedy(
        "put the earlier file back; fix or blank only the lines of a transaction that was not sent, so that no \
         other line moves; give another capture a pipeline name of its own",
    )
}

fn checksum_of_all_rows(redo: &Path, last_line: u64) -> Result<u32> {
    let mut checksum = 0;
    let add = |row: &RedoRow<'_>| checksum = extended(checksum ^ row.scn.0 as u32, row.sql);
    read_through(CaptureRows::open(redo)?.with_repeats(), last_line, add)?;
    Ok(checksum)
}

fn read_through(mut rows: CaptureRows, last_line: u64, mut take: impl FnMut(&RedoRow<'_>)) -> Result<()> {
    let mut line = 0;
    while line < last_line
        && let Some(row) = rows.next()?
    {
        line = row.place.line().unwrap_or_default();
        if line <= last_line {
            take(&row);
        }
    }
    Ok(())
}
