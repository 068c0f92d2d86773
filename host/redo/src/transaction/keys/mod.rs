//! Orders a transaction's changes so that a consumer that upserts and deletes by key ends with the right rows.
//!
//! Oracle checks a key at the end of a statement, or at the commit if it is deferred. Until then two rows can
//! have it, and the record of the one that leaves would delete the one that stays. `SET id = id + 1` on the
//! rows 1 and 2 shows it:
//!
//! | Redo   | Records in that order | Records as sent         |
//! |--------|-----------------------|-------------------------|
//! | 1 to 2 | delete 1, create 2    | delete 1                |
//! | 2 to 3 | delete 2, create 3    | delete 2, create 3      |
//! | COMMIT |                       | create 2                |
//!
//! A *stay* is the time that one row has one key. Each key is judged by its stays:
//!
//! - If one stay lasts to the commit and another row's change comes after its start, it is *postponed*: its
//!   changes are sent after all the others. A key change that begins it is a delete in place and an insert at the end.
//! - If rows only pass through a key that may be shared, a row that redo never shows may have it. Nothing could
//!   bring that row back, so their stays are *omitted*.
//!
//! Nothing is left out merely because a later record replaces it, so this also holds where plugins filter or route
//! the rows. The order depends on the transaction alone, and a restart works it out again. The work is done by
//! sorting through the spill file, so memory does not grow with the transaction.

mod event;
mod stays;

use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::Result;

use super::{ChangeStack, UndoOutcome};
use crate::change::{ChangeKind, ChangeRecord, TableVersion};
use crate::spill::{Sorted, Sorter};
use crate::sql::dml::ImageSide;
use event::{EventWriter, KeyHashes, changes_key};
use stays::StayVerdicts;

/// The memory of each of the four sorts.
const RUN_SIZE: usize = if cfg!(test) { 2 << 10 } else { 8 << 20 };

/// The keys of a transaction up to this size are first compared by their hashes, in memory.
const MOST_HASHED_CHANGES: u64 = 1 << 16;

/// Tells how each table's records are keyed.
pub trait MessageKeys {
    /// The columns that the key is made from. There are none where it is the ROWID or null.
    fn columns(&mut self, table: TableVersion) -> Arc<[usize]>;

    fn constraint(&self, table: TableVersion, columns: &[usize]) -> KeyConstraint;
}

/// What keeps two rows from having one key.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum KeyConstraint {
    /// It is checked after each statement, so a row that has a key before another comes must leave it.
    #[default]
    Immediate,
    Deferrable,
    /// Only the config says that these columns are a key.
    None,
}

/// What a first look at the changes shows of one table.
#[derive(Default)]
struct KeySurvey {
    key: Option<Arc<[usize]>>,
    constraint: KeyConstraint,
    has_arrival: bool,
    /// Whether a row leaves a key after one has come to a key, as it must if two ever had the same.
    is_contested: bool,
    /// The segment of the first ROWID.
    segment: Option<[u8; 6]>,
    /// Whether a change lacks its ROWID or is in another segment, to which an update may have moved its row.
    has_unreliable_row_ids: bool,
}

/// The changes of a transaction that are not sent as and where redo has them.
pub struct KeyOrder {
    /// The sides of changes that are not sent in place.
    withheld: Sorted,
    /// Those of them that are sent at the end.
    postponed: Sorted,
}

impl KeyOrder {
    /// `None` if the order of redo is right, as it is for nearly every transaction.
    pub fn plan(log: &ChangeStack, fates: &UndoOutcome, keys: &mut impl MessageKeys) -> Result<Option<Self>> {
        if log.count() < 2 {
            return Ok(None);
        }
        let mut tables: HashMap<TableVersion, KeySurvey> = HashMap::default();
        log.forwards(|change| {
            if fates.stands(&change.header) {
                tables.entry(change.header.version).or_default().add(change, keys);
            }
            Ok(())
        })?;
        tables.retain(|_, survey| survey.is_contested && survey.key.as_ref().is_some_and(|key| !key.is_empty()));
        if tables.is_empty() || !may_reuse_a_key(log, fates, &tables)? {
            return Ok(None);
        }

        let mut events = EventWriter::new(Sorter::new(log.spill_file(), RUN_SIZE));
        log.forwards(|change| match tables.get(&change.header.version) {
            Some(KeySurvey { key: Some(key), constraint, has_unreliable_row_ids, .. })
                if fates.stands(&change.header) =>
            {
                events.add(change, key, *constraint, !has_unreliable_row_ids)
            }
            _ => Ok(()),
        })?;
        let mut verdicts = StayVerdicts::new(|| Sorter::new(log.spill_file(), RUN_SIZE));
        verdicts.judge(events.sort()?)?;
        let order = Self { withheld: verdicts.withheld.sort()?, postponed: verdicts.postponed.sort()? };
        Ok(order.withheld.peek().is_some().then_some(order))
    }

    /// What a change is sent as in its own place, if at all. Ask for each change that stands, in order.
    pub fn in_place(&mut self, change: &ChangeRecord<'_>) -> Result<Option<ChangeKind>> {
        let (before, after) = take_sides(&mut self.withheld, change)?;
        Ok(match (change.header.kind, before, after) {
            (kind, false, false) => Some(kind),
            (ChangeKind::Update, false, true) => Some(ChangeKind::Delete),
            (ChangeKind::Update, true, false) => Some(ChangeKind::Insert),
            _ => None,
        })
    }

    /// The same for the end of the transaction, in a second pass over its changes.
    pub fn at_end(&mut self, change: &ChangeRecord<'_>) -> Result<Option<ChangeKind>> {
        Ok(match take_sides(&mut self.postponed, change)? {
            (true, true) => Some(ChangeKind::Update),
            (false, true) => Some(ChangeKind::Insert),
            _ => None,
        })
    }
}

fn may_reuse_a_key(log: &ChangeStack, fates: &UndoOutcome, tables: &HashMap<TableVersion, KeySurvey>) -> Result<bool> {
    if log.count() > MOST_HASHED_CHANGES {
        return Ok(true);
    }
    let mut hashes = KeyHashes::default();
    log.forwards(|change| {
        if let Some(KeySurvey { key: Some(key), .. }) = tables.get(&change.header.version)
            && fates.stands(&change.header)
        {
            hashes.add(change, key);
        }
        Ok(())
    })?;
    Ok(hashes.has_reused_key())
}

/// One side of a change, in a form that sorts as the log does.
fn side_of(serial: u64, side: ImageSide) -> [u8; 9] {
    let mut bytes = [u8::from(side == ImageSide::After); 9];
    bytes[..8].copy_from_slice(&serial.to_be_bytes());
    bytes
}

/// Whether the change's before and after sides come next.
fn take_sides(sides: &mut Sorted, change: &ChangeRecord<'_>) -> Result<(bool, bool)> {
    let mut take = |side| sides.advance_if(&side_of(change.header.serial, side));
    Ok((take(ImageSide::Before)?, take(ImageSide::After)?))
}

impl KeySurvey {
    #[inline]
    fn add(&mut self, change: &ChangeRecord<'_>, keys: &mut impl MessageKeys) {
        let header = &change.header;
        let segment = header.real_row_id().and_then(|id| id.as_bytes().first_chunk().copied());
        self.has_unreliable_row_ids |= segment.is_none_or(|segment| *self.segment.get_or_insert(segment) != segment);
        if self.is_contested {
            return;
        }
        let (leaves, arrives) = match header.kind {
            ChangeKind::Insert => (false, true),
            ChangeKind::Delete => (true, false),
            ChangeKind::Update => {
                let moves = changes_key(change.cells(), self.key.get_or_insert_with(|| keys.columns(header.version)));
                (moves, moves)
            }
            ChangeKind::Truncate | ChangeKind::Unsupported => (false, false),
        };
        if leaves && self.has_arrival {
            let key = self.key.get_or_insert_with(|| keys.columns(header.version));
            (self.is_contested, self.constraint) = (true, keys.constraint(header.version, key));
        }
        self.has_arrival |= arrives;
    }
}
