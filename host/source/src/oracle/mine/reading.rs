//! Sorts the rows of one query into their transactions.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use orefine_model::{RedoAddress, RedoId, RedoRow, Scn, TransactionId, operation};

/// Past this many places, those of earlier SCNs are forgotten. The rows of one redo record share their SCN.
const MOST_PLACES: usize = 1 << 16;

/// A container's undo segment and slot. It holds one transaction at a time, and a damaged XID still names it.
pub type UndoSlot = (u32, u16, u16);

pub fn slot_of(id: TransactionId) -> UndoSlot {
    (id.container, id.xid.undo_segment, id.xid.slot)
}

/// Where a range may begin without cutting a statement of the transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SafeBoundary {
    /// Its START row has this SCN.
    Start(Scn),
    /// It was open and idle just before this SCN, and its earlier rows are dealt with.
    Resumed(Scn),
}

impl SafeBoundary {
    pub fn scn(self) -> Scn {
        let (Self::Start(scn) | Self::Resumed(scn)) = self;
        scn
    }
}

#[derive(Clone, Copy, Debug)]
pub struct End {
    pub is_commit: bool,
    pub place: RedoId,
    pub scn: Scn,
}

/// What the query has shown of one transaction.
#[derive(Default)]
pub struct Seen {
    pub id: TransactionId,
    /// The SCN and time of its START row.
    pub start: Option<(Scn, i64)>,
    pub end: Option<End>,
    pub user: Option<Arc<str>>,
    /// Its rows other than START, COMMIT and ROLLBACK.
    pub changes: u64,
    pub objects: HashSet<u64>,
    pub has_ddl: bool,
    /// The SCN of its first undo row.
    pub first_undo: Option<Scn>,
    /// Its rows below this SCN are not wanted.
    pub wanted_from: Scn,
    /// The query asks for it by XID, so its rows come from below the floor too.
    pub is_asked_for: bool,
    /// It was open before this step.
    pub is_known: bool,
}

impl Seen {
    /// Whether a boundary may cut a statement, though the transaction was listed by this SCN with no lock on a
    /// captured table. A rollback to a savepoint releases locks, so it may have undone that statement in between.
    pub fn has_undone_by(&self, listed_by: Option<Scn>) -> bool {
        self.first_undo.zip(listed_by).is_some_and(|(undo, listed_by)| undo <= listed_by)
    }
}

#[derive(Default)]
pub struct QueryReading {
    pub seen: Vec<Seen>,
    by_id: HashMap<TransactionId, usize>,
    /// The transaction that last showed its whole XID in each slot.
    by_slot: HashMap<UndoSlot, usize>,
    /// Transactions that are known to hold their slot from an SCN on, though the range lacks their START.
    resumed: HashMap<UndoSlot, (Scn, usize)>,
    ordinals: HashMap<(u16, RedoAddress, u32, u32), u32>,
    last_scn: Scn,
    last_user: Option<Arc<str>>,
}

impl QueryReading {
    /// Announces a transaction before the first row.
    pub fn expect(&mut self, seen: Seen, boundary: SafeBoundary) {
        if let SafeBoundary::Resumed(scn) = boundary {
            self.resumed.insert(slot_of(seen.id), (scn, self.seen.len()));
        }
        self.by_id.insert(seen.id, self.seen.len());
        self.seen.push(seen);
    }

    /// The index of a row's transaction, if that has one yet. A partial XID means the one that is open in its slot.
    #[inline]
    pub fn find(&mut self, row: &RedoRow<'_>) -> Option<usize> {
        let slot = slot_of(row.transaction);
        if !row.transaction.xid.is_partial() {
            let index = self.by_id.get(&row.transaction).copied();
            match index {
                Some(index) => self.by_slot.insert(slot, index),
                None => self.by_slot.remove(&slot),
            };
            // A transaction that ended before the range shows no end in it, so only its successor frees the slot.
            let is_earlier =
                |&(_, resumed): &(Scn, usize)| self.seen[resumed].id.xid.sequence < row.transaction.xid.sequence;
            if self.resumed.get(&slot).is_some_and(is_earlier) {
                self.resumed.remove(&slot);
            }
            return index;
        }
        let is_open = |&index: &usize| self.seen[index].end.is_none();
        let resumed = self.resumed.get(&slot).filter(|&&(from, _)| from <= row.scn).map(|&(_, index)| index);
        resumed.filter(is_open).or(self.by_slot.get(&slot).copied().filter(is_open))
    }

    pub fn add(&mut self, id: TransactionId) -> usize {
        let index = self.seen.len();
        self.by_id.insert(id, index);
        self.by_slot.insert(slot_of(id), index);
        self.seen.push(Seen { id, ..Seen::default() });
        index
    }

    /// Whether a later transaction has taken this one's slot.
    pub fn is_superseded(&self, id: TransactionId) -> bool {
        self.by_slot.get(&slot_of(id)).is_some_and(|&index| self.seen[index].id.xid.sequence > id.xid.sequence)
    }

    /// Notes a row of a transaction, and returns it as it is to be handed on, if it is.
    #[inline]
    pub fn note<'a>(&'a mut self, index: usize, row: RedoRow<'a>) -> Option<RedoRow<'a>> {
        // LogMiner says UNKNOWN when the transaction began before the range.
        if self.seen[index].user.is_none() && !matches!(row.user, "" | "UNKNOWN") {
            self.last_user.take_if(|last| **last != *row.user);
            self.seen[index].user = Some(self.last_user.get_or_insert_with(|| row.user.into()).clone());
        }
        let seen = &mut self.seen[index];
        match row.operation {
            // This closes only a savepoint. If it does end the transaction, no COMMIT follows.
            operation::ROLLBACK if row.transaction.xid.is_partial() => return None,
            operation::COMMIT | operation::ROLLBACK => {
                seen.end = Some(End { is_commit: row.operation == operation::COMMIT, place: row.place, scn: row.scn });
            }
            _ if row.scn < seen.wanted_from => return None,
            operation::START => seen.start = seen.start.or(Some((row.scn, row.time))),
            operation => {
                seen.changes += 1;
                seen.objects.insert(row.object);
                seen.has_ddl |= operation == operation::DDL;
                seen.first_undo = seen.first_undo.or(row.is_undo.then_some(row.scn));
            }
        }
        let place = self.number(&row);
        let seen = &self.seen[index];
        Some(RedoRow { place, transaction: seen.id, user: seen.user.as_deref().unwrap_or(row.user), ..row })
    }

    /// Tells apart the rows that share an address and SSN, in the same way in every query that returns them.
    ///
    /// The pieces of a statement count as one: after a DDL it comes back as hex, in another number of them.
    #[inline]
    fn number(&mut self, row: &RedoRow<'_>) -> RedoId {
        if std::mem::replace(&mut self.last_scn, row.scn) != row.scn && self.ordinals.len() > MOST_PLACES {
            self.ordinals.clear();
        }
        let (place, kind) = (row.place, kind(row));
        let count = self.ordinals.entry((place.thread, place.address, place.ssn, kind)).or_default();
        // Each kind counts from a base of its own, so that a change of filter renumbers no other row.
        let ordinal = kind.wrapping_mul(0x9e37_79b1).wrapping_add(*count);
        *count += u32::from(!row.continues);
        RedoId { ordinal, ..place }
    }
}

/// What the database's filter tells rows apart by: the object, or the operation where it ignores the object.
fn kind(row: &RedoRow<'_>) -> u32 {
    match row.operation {
        operation::DDL | operation::START | operation::COMMIT | operation::ROLLBACK => {
            u32::MAX - u32::from(row.operation)
        }
        _ => row.object as u32,
    }
}

#[cfg(test)]
mod tests {
    use orefine_model::Xid;

    use super::*;

    fn id(sequence: u32) -> TransactionId {
        TransactionId { container: 3, xid: Xid { undo_segment: 1, slot: 2, sequence } }
    }

    fn row(sequence: u32, operation: u16, scn: u64) -> RedoRow<'static> {
        RedoRow { transaction: id(sequence), operation, scn: Scn(scn), object: 500, ..RedoRow::default() }
    }

    /// The XID sequence and the ordinal with which each row is handed on.
    fn read(reading: &mut QueryReading, rows: &[RedoRow<'static>]) -> Vec<Option<(u32, u32)>> {
        let read_one = |row: &RedoRow<'static>| {
            let is_whole = !row.transaction.xid.is_partial();
            let index = reading.find(row).or_else(|| is_whole.then(|| reading.add(row.transaction)))?;
            reading.note(index, *row).map(|row| (row.transaction.xid.sequence, row.place.ordinal))
        };
        rows.iter().map(read_one).collect()
    }

    #[test]
    fn a_partial_xid_belongs_to_the_transaction_that_holds_the_slot_at_that_moment() {
        let mut reading = QueryReading::default();
        reading.expect(Seen { id: id(8), wanted_from: Scn(50), ..Seen::default() }, SafeBoundary::Resumed(Scn(50)));
        let undo = |scn| row(u32::MAX, operation::DELETE, scn);
        let (start, commit) = (row(7, operation::START, 10), row(7, operation::COMMIT, 30));
        let rows = [undo(5), start, undo(20), commit, undo(40), undo(60), row(8, operation::COMMIT, 70), undo(80)];
        let owners: Vec<_> = read(&mut reading, &rows).into_iter().map(|row| row.map(|row| row.0)).collect();
        assert_eq!(owners, [None, Some(7), Some(7), Some(7), None, Some(8), Some(8), None]);
    }

    #[test]
    fn a_resumed_transaction_that_never_ends_gets_no_undo_rows_of_its_successor() {
        let mut reading = QueryReading::default();
        reading.expect(Seen { id: id(8), wanted_from: Scn(50), ..Seen::default() }, SafeBoundary::Resumed(Scn(50)));
        let undo = |scn| row(u32::MAX, operation::DELETE, scn);
        let rows = [undo(60), row(9, operation::START, 70), undo(80)];
        let owners: Vec<_> = read(&mut reading, &rows).into_iter().map(|row| row.map(|row| row.0)).collect();
        assert_eq!(owners, [Some(8), Some(9), Some(9)]);
    }

    #[test]
    fn a_rows_identity_depends_neither_on_other_objects_nor_on_its_number_of_pieces() {
        let (change, commit) = (row(7, operation::DELETE, 10), row(7, operation::COMMIT, 10));
        let (other, piece) = (RedoRow { object: 501, ..change }, RedoRow { continues: true, ..change });
        let narrow = read(&mut QueryReading::default(), &[change, change, commit]);
        let wide = read(&mut QueryReading::default(), &[other, piece, change, change, commit]);
        assert_eq!(narrow, wide[2..]);
        assert!(narrow[0] != narrow[1] && narrow[0] != narrow[2] && !narrow.contains(&wide[0]));
    }
}
