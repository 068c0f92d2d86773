//! How far each thread's redo has been read.
//!
//! A change can reach the log long after it got its SCN, and rows do not come in address order. So each thread
//! has a floor that trails the newest rows, and the rows at or above it are fetched again.

use std::collections::{BTreeMap, VecDeque};

use orefine_model::{RedoAddress, RedoId, RedoRow, Scn};

use crate::oracle::logs::MiningPlan;

#[derive(Default)]
pub struct MiningCursor {
    threads: Vec<ThreadCursor>,
}

struct ThreadCursor {
    number: u16,
    floor: RedoAddress,
    /// The highest address that this step has returned.
    highest: RedoAddress,
    /// The highest address of the last step, while it waits for the next reading of the clock.
    newest: Option<RedoAddress>,
    /// Each address becomes the floor once a step's bound has reached the SCN beside it.
    rising: VecDeque<(Scn, RedoAddress)>,
    /// Where each mined log ends that an open transaction may still need, by sequence.
    log_ends: BTreeMap<u32, Option<Scn>>,
}

impl MiningCursor {
    pub fn add_thread(&mut self, number: u16, floor: RedoAddress) {
        let (highest, newest, rising, log_ends) = Default::default();
        self.threads.push(ThreadCursor { number, floor, highest, newest, rising, log_ends });
        self.threads.sort_by_key(|thread| thread.number);
    }

    pub fn floor(&self, number: u16) -> Option<RedoAddress> {
        self.threads.iter().find(|thread| thread.number == number).map(|thread| thread.floor)
    }

    pub fn floors(&self) -> Vec<(u16, RedoAddress)> {
        self.threads.iter().map(|thread| (thread.number, thread.floor)).collect()
    }

    /// Begins a step, and forgets any that failed. `now` was read after the last step ended, so no record
    /// below an address that was returned can have a higher SCN.
    pub fn begin(&mut self, now: Scn) {
        for thread in &mut self.threads {
            thread.rising.extend(thread.newest.take().map(|address| (now, address)));
            thread.highest = RedoAddress::NONE;
        }
    }

    /// A row's place, less its ordinal. A row with no usable address has the default place.
    #[inline]
    pub fn place(&self, row: &RedoRow<'_>) -> RedoId {
        let address = row.rs_id.unwrap_or_default();
        let thread = match &self.threads[..] {
            _ if address == RedoAddress::NONE => None,
            [only] if row.thread == 0 => Some(only),
            threads => threads.iter().find(|thread| thread.number == row.thread),
        };
        thread.map_or_else(RedoId::default, |thread| RedoId {
            thread: thread.number,
            address,
            ssn: row.ssn,
            ordinal: 0,
        })
    }

    #[inline]
    pub fn is_below_floor(&self, place: RedoId) -> bool {
        self.floor(place.thread).is_some_and(|floor| place.address < floor)
    }

    /// Notes that this step has returned a row.
    #[inline]
    pub fn pass(&mut self, place: RedoId) {
        if let Some(thread) = self.threads.iter_mut().find(|thread| thread.number == place.thread) {
            thread.highest = thread.highest.max(place.address);
        }
    }

    /// Ends a step that succeeded.
    pub fn commit(&mut self, plan: &MiningPlan) {
        for thread in &mut self.threads {
            while let Some((_, address)) = thread.rising.pop_front_if(|(due, _)| *due <= plan.bound) {
                thread.floor = thread.floor.max(address);
            }
            if let Some(&(_, sequence)) = plan.unfinished.iter().find(|(number, _)| *number == thread.number) {
                thread.floor = thread.floor.max(RedoAddress::start_of_log(sequence));
            }
            thread.rising.retain(|&(_, address)| address > thread.floor);
            let known = thread.rising.back().map_or(thread.floor, |&(_, address)| address);
            thread.newest = Some(thread.highest).filter(|&address| address > known);
            let logs = plan.logs.iter().filter(|log| log.thread == thread.number);
            thread.log_ends.extend(logs.map(|log| (log.sequence, log.next)));
        }
    }

    /// Where a restart must begin in order to see all redo from `oldest` on. Earlier logs are forgotten.
    pub fn resume_addresses(&mut self, oldest: Option<Scn>) -> Vec<(u16, RedoAddress)> {
        let of_thread = |thread: &mut ThreadCursor| {
            let holds_oldest =
                |(_, end): &(&u32, &Option<Scn>)| oldest.is_some() && end.is_none_or(|end| Some(end) > oldest);
            let log = thread.log_ends.iter().find(holds_oldest).map(|(&sequence, _)| sequence);
            let resume = log.map_or(thread.floor, |sequence| thread.floor.min(RedoAddress::start_of_log(sequence)));
            thread.log_ends = thread.log_ends.split_off(&resume.sequence);
            (thread.number, resume)
        };
        self.threads.iter_mut().map(of_thread).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oracle::logs::RedoLog;

    fn at(block: u32) -> RedoAddress {
        RedoAddress { sequence: 7, block, byte: 16 }
    }

    fn row(block: u32, scn: u64) -> RedoRow<'static> {
        RedoRow { thread: 1, rs_id: Some(at(block)), scn: Scn(scn), operation: 1, object: 500, ..RedoRow::default() }
    }

    fn cursor() -> MiningCursor {
        let mut cursor = MiningCursor::default();
        cursor.add_thread(1, RedoAddress::start_of_log(7));
        cursor
    }

    /// Mines `log` up to `bound`, and gives the floor afterwards.
    fn step(cursor: &mut MiningCursor, log: &[RedoRow<'_>], now: u64, bound: u64) -> RedoAddress {
        cursor.begin(Scn(now));
        log.iter().filter(|row| row.scn.0 <= bound).for_each(|row| cursor.pass(cursor.place(row)));
        cursor.commit(&MiningPlan { bound: Scn(bound), unfinished: vec![(1, 7)], ..MiningPlan::default() });
        cursor.floor(1).unwrap()
    }

    #[test]
    fn the_floor_never_passes_a_row_that_the_bound_hid() {
        let (mut cursor, log) = (cursor(), [row(10, 105), row(20, 95)]);
        assert_eq!(step(&mut cursor, &log, 200, 100), RedoAddress::start_of_log(7));
        assert_eq!(step(&mut cursor, &log, 200, 102), RedoAddress::start_of_log(7));
        assert_eq!(step(&mut cursor, &log, 200, 200), at(20));
    }

    #[test]
    fn neither_a_failed_step_nor_a_row_with_no_address_moves_the_floor() {
        let (mut cursor, log) = (cursor(), [row(10, 100), RedoRow { rs_id: Some(RedoAddress::NONE), ..row(0, 90) }]);
        cursor.begin(Scn(101));
        cursor.pass(cursor.place(&row(30, 101)));
        step(&mut cursor, &log, 101, 100);
        assert_eq!(step(&mut cursor, &log, 101, 101), at(10));
        assert!(!cursor.is_below_floor(cursor.place(&log[1])));
    }

    #[test]
    fn each_thread_resumes_in_the_log_that_holds_the_oldest_open_transaction() {
        let (mut cursor, top) = (cursor(), RedoAddress::start_of_log);
        cursor.add_thread(2, top(3));
        let log = |thread, sequence, next: Option<u64>| RedoLog {
            thread,
            sequence,
            next: next.map(Scn),
            ..RedoLog::default()
        };
        let logs = vec![log(1, 7, Some(50)), log(1, 8, Some(80)), log(1, 9, None), log(2, 3, Some(40))];
        cursor.commit(&MiningPlan { logs, bound: Scn(100), unfinished: vec![(1, 9), (2, 4)], ..MiningPlan::default() });
        assert_eq!(cursor.resume_addresses(Some(Scn(39))), [(1, top(7)), (2, top(3))]);
        assert_eq!(cursor.resume_addresses(Some(Scn(50))), [(1, top(8)), (2, top(4))]);
        assert_eq!(cursor.resume_addresses(None), [(1, top(9)), (2, top(4))]);
    }
}
