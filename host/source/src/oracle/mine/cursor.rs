//! Which rows a run has pushed.
//!
//! A change can reach the log long after it got its SCN, and rows do not come in address order. So each thread
//! has a floor, below which all rows are done, and above it the rows that were seen are counted one by one.

use std::collections::{BTreeMap, VecDeque};

use orefine_model::{RedoAddress, RedoId, RedoRow, Scn, TransactionId, operation};

#[derive(Default)]
pub struct Cursor {
    threads: Vec<ThreadCursor>,
    /// Rows with no address can be told apart only by what they say.
    addressless: BTreeMap<(Scn, TransactionId, u16), Count>,
}

struct ThreadCursor {
    number: u16,
    floor: RedoAddress,
    /// By address, SSN and kind.
    seen: BTreeMap<(RedoAddress, u32, u32), Count>,
    /// The highest address that was pushed, while it waits for the next reading of the clock.
    newest: Option<RedoAddress>,
    /// Each address becomes the floor once a step's bound has reached the SCN beside it.
    rising: VecDeque<(Scn, RedoAddress)>,
}

/// How many rows of one identity were pushed, and how many this step has returned.
#[derive(Clone, Copy, Default)]
struct Count {
    pushed: u32,
    fetched: u32,
}

impl Count {
    /// Counts a row, and gives its number among its equals if it is a new one.
    ///
    /// The pieces of a statement count as one: after a DDL it comes back as hex, in another number of them.
    fn next(&mut self, row: &RedoRow<'_>) -> Option<u32> {
        let number = self.fetched;
        self.fetched += u32::from(!row.continues);
        (number >= self.pushed).then_some(number)
    }

    fn commit(&mut self) {
        self.pushed = self.pushed.max(self.fetched);
    }
}

impl Cursor {
    pub fn add_thread(&mut self, number: u16, floor: RedoAddress) {
        self.threads.push(ThreadCursor { number, floor, seen: BTreeMap::new(), newest: None, rising: VecDeque::new() });
        self.threads.sort_by_key(|thread| thread.number);
    }

    pub fn floor(&self, number: u16) -> Option<RedoAddress> {
        self.threads.iter().find(|thread| thread.number == number).map(|thread| thread.floor)
    }

    pub fn floors(&self) -> Vec<(u16, RedoAddress)> {
        self.threads.iter().map(|thread| (thread.number, thread.floor)).collect()
    }

    /// Whether no floor would rise by mining the same range again.
    pub fn is_settled(&self) -> bool {
        self.threads.iter().all(|thread| thread.newest.is_none() && thread.rising.is_empty())
    }

    /// Begins a step, and forgets any that failed. `now` was read after the last step ended, so no record
    /// below an address that was returned can have a higher SCN.
    pub fn begin(&mut self, now: Scn) {
        for thread in &mut self.threads {
            thread.rising.extend(thread.newest.take().map(|address| (now, address)));
            thread.seen.values_mut().for_each(|count| count.fetched = 0);
        }
        self.addressless.values_mut().for_each(|count| count.fetched = 0);
    }

    /// The identity of a row, or `None` if an earlier step had it.
    #[inline]
    pub fn admit(&mut self, row: &RedoRow<'_>) -> Option<RedoId> {
        let address = row.rs_id.unwrap_or_default();
        let thread = match &mut self.threads[..] {
            _ if address == RedoAddress::NONE => None,
            [only] if row.thread == 0 => Some(only),
            threads => threads.iter_mut().find(|thread| thread.number == row.thread),
        };
        let Some(thread) = thread else {
            let ordinal = self.addressless.entry((row.scn, row.transaction, row.operation)).or_default().next(row)?;
            return Some(RedoId { ordinal, ..RedoId::default() });
        };
        if address < thread.floor {
            return None;
        }
        let kind = kind(row);
        let number = thread.seen.entry((address, row.ssn, kind)).or_default().next(row)?;
        // Each kind counts from a base of its own, so that a change of filter renumbers no other row.
        let ordinal = kind.wrapping_mul(0x9e37_79b1).wrapping_add(number);
        Some(RedoId { thread: thread.number, address, ssn: row.ssn, ordinal })
    }

    /// Ends a step that counts. It read from `start` to `bound`, and all logs before the `unfinished` ones whole.
    pub fn commit(&mut self, start: Scn, bound: Scn, unfinished: &[(u16, u32)]) {
        for thread in &mut self.threads {
            thread.seen.values_mut().for_each(Count::commit);
            while let Some((_, address)) = thread.rising.pop_front_if(|(due, _)| *due <= bound) {
                thread.floor = thread.floor.max(address);
            }
            if let Some(&(_, sequence)) = unfinished.iter().find(|(number, _)| *number == thread.number) {
                thread.floor = thread.floor.max(RedoAddress::start_of_log(sequence));
            }
            thread.seen = thread.seen.split_off(&(thread.floor, 0, 0));
            thread.rising.retain(|&(_, address)| address > thread.floor);
            let known = thread.rising.back().map_or(thread.floor, |&(_, address)| address);
            let highest = thread.seen.iter().rfind(|(_, count)| count.pushed > 0).map(|(&(address, ..), _)| address);
            thread.newest = highest.filter(|&address| address > known);
        }
        self.addressless.values_mut().for_each(Count::commit);
        self.addressless.retain(|&(scn, ..), _| scn >= start);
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
    use super::*;

    fn at(block: u32) -> RedoAddress {
        RedoAddress { sequence: 7, block, byte: 16 }
    }

    fn row(block: u32, scn: u64) -> RedoRow<'static> {
        RedoRow { thread: 1, rs_id: Some(at(block)), scn: Scn(scn), operation: 1, object: 500, ..RedoRow::default() }
    }

    fn cursor() -> Cursor {
        let mut cursor = Cursor::default();
        cursor.add_thread(1, RedoAddress::start_of_log(7));
        cursor
    }

    /// Mines `log` up to `bound`, and gives the indexes of the rows that are new.
    fn step(cursor: &mut Cursor, log: &[RedoRow<'_>], now: u64, bound: u64) -> Vec<usize> {
        cursor.begin(Scn(now));
        let new = (0..log.len()).filter(|&index| log[index].scn.0 <= bound && cursor.admit(&log[index]).is_some());
        let new = new.collect();
        cursor.commit(Scn(0), Scn(bound), &[(1, 7)]);
        new
    }

    #[test]
    fn a_late_change_with_an_old_scn_is_found() {
        let (mut cursor, log) = (cursor(), [row(10, 100), row(11, 90)]);
        assert_eq!(step(&mut cursor, &log[..1], 100, 100), [0]);
        assert_eq!(step(&mut cursor, &log, 110, 110), [1]);
        assert_eq!(step(&mut cursor, &log, 120, 120), [0; 0]);
        assert_eq!((cursor.floor(1), cursor.is_settled()), (Some(at(11)), true));
    }

    #[test]
    fn a_statement_that_comes_back_in_more_pieces_is_not_new() {
        let (mut cursor, last) = (cursor(), row(10, 100));
        let piece = RedoRow { continues: true, ..last };
        assert_eq!(step(&mut cursor, &[piece, last], 100, 100), [0, 1]);
        assert_eq!(step(&mut cursor, &[piece, piece, last, piece, last], 110, 110), [3, 4]);
    }

    #[test]
    fn the_floor_never_passes_a_row_that_the_bound_hid() {
        let (mut cursor, log) = (cursor(), [row(10, 105), row(20, 95)]);
        assert_eq!(step(&mut cursor, &log, 200, 100), [1]);
        assert_eq!(step(&mut cursor, &log, 200, 102), [0; 0]);
        assert_eq!(cursor.floor(1), Some(RedoAddress::start_of_log(7)));
        assert_eq!(step(&mut cursor, &log, 200, 200), [0]);
        assert_eq!(cursor.floor(1), Some(at(20)));
    }

    #[test]
    fn rows_that_share_an_address_are_each_pushed_once() {
        let (mut cursor, log) = (cursor(), [row(10, 100); 3]);
        assert_eq!(step(&mut cursor, &log[..2], 100, 100), [0, 1]);
        assert_eq!(step(&mut cursor, &log, 100, 100), [2]);
    }

    #[test]
    fn a_failed_step_leaves_no_trace() {
        let (mut cursor, log) = (cursor(), [row(10, 100), row(30, 101)]);
        cursor.begin(Scn(101));
        let first_try: Vec<_> = log.iter().map(|row| cursor.admit(row)).collect();
        assert_eq!(step(&mut cursor, &log, 101, 100), [0]);
        assert_eq!(step(&mut cursor, &log[..1], 101, 101), [0; 0]);
        assert_eq!(cursor.floor(1), Some(at(10)));
        cursor.begin(Scn(101));
        assert_eq!(cursor.admit(&log[1]), first_try[1]);
    }

    #[test]
    fn a_rows_identity_does_not_depend_on_what_else_the_filter_passes() {
        let commit = RedoRow { operation: operation::COMMIT, object: 0, ..row(10, 100) };
        let (mut narrow, mut wide) = (cursor(), cursor());
        let other = wide.admit(&RedoRow { object: 501, ..row(10, 100) });
        let ids = [row(10, 100), commit].map(|row| wide.admit(&row));
        assert_eq!(ids, [row(10, 100), commit].map(|row| narrow.admit(&row)));
        assert!(ids[0] != ids[1] && !ids.contains(&other));
    }

    #[test]
    fn a_row_with_no_address_comes_once_and_moves_no_floor() {
        let rollback = RedoRow { rs_id: Some(RedoAddress::NONE), operation: operation::ROLLBACK, ..row(0, 90) };
        let mut cursor = cursor();
        assert_eq!(step(&mut cursor, &[rollback], 100, 100), [0]);
        assert_eq!(step(&mut cursor, &[rollback], 110, 110), [0; 0]);
        assert_eq!(cursor.floor(1), Some(RedoAddress::start_of_log(7)));
    }

    #[test]
    fn a_finished_log_moves_the_floor_of_its_own_thread_only() {
        let mut cursor = cursor();
        cursor.add_thread(2, RedoAddress::start_of_log(3));
        cursor.commit(Scn(0), Scn(100), &[(1, 9), (2, 3)]);
        assert_eq!(cursor.floors(), [(1, RedoAddress::start_of_log(9)), (2, RedoAddress::start_of_log(3))]);
        assert_eq!(cursor.admit(&row(10, 100)), None);
    }
}
