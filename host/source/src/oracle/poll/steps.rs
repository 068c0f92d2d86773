//! Turns a window's log entries into steps, in the order of sending. It sorts through the spill file, so memory does
//! not grow with the window.

use orefine_model::{RedoId, Result, Scn, TableId, TransactionId, Xid};
use orefine_redo::{Sorted, Sorter, Spill};

use super::checkpoint::Commit;

/// Three sorts hold items at once, and a sort's buffers can be twice as large as what they hold.
const SHARES_OF_MEMORY: u64 = 8;
const SMALLEST_RUN: u64 = 64 << 10;

/// What one transaction did to one key, which the rows as of two SCNs show.
pub struct KeyStep {
    pub commit: Commit,
    pub phase: Phase,
    /// The number of the transaction's first entry for the key.
    pub entry: u64,
    pub table: TableId,
    pub before: Scn,
    pub after: Scn,
    /// The commit's time, in milliseconds since 1970.
    pub time: i64,
    pub key: Vec<u8>,
}

/// Where records have another key than the log, rows can pass such a key on to each other. A transaction's rows then
/// all leave their old keys before any takes its new one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Leaving,
    Whole,
    Arriving,
}

impl KeyStep {
    /// Rises within a transaction.
    pub fn place(&self) -> RedoId {
        RedoId::of_log_entry(self.phase != Phase::Leaving, self.entry, self.table.0)
    }

    fn encode(&self) -> Vec<u8> {
        let is_late = u64::from(self.phase != Phase::Leaving);
        let [scn, container, xid] = commit_numbers(self.commit);
        let (table, phase) = (self.table.0.into(), self.phase as u64);
        let numbers =
            [scn, container, xid, is_late, self.entry, table, phase, self.before.0, self.after.0, self.time as u64];
        item(&[], &numbers, &self.key)
    }

    fn decode(item: &[u8]) -> Self {
        let ([scn, container, xid, _, entry, table, phase, before, after, time], key) = numbers(item);
        Self {
            commit: commit_of([scn, container, xid]),
            phase: [Phase::Leaving, Phase::Whole, Phase::Arriving][phase as usize],
            entry,
            table: TableId(table as u32),
            before: Scn(before),
            after: Scn(after),
            time: time as i64,
            key: key.to_vec(),
        }
    }
}

fn commit_numbers(Commit { scn, transaction: TransactionId { container, xid } }: Commit) -> [u64; 3] {
    [scn.0, container.into(), u64::from(xid.undo_segment) << 48 | u64::from(xid.slot) << 32 | u64::from(xid.sequence)]
}

fn commit_of([scn, container, xid]: [u64; 3]) -> Commit {
    let xid = Xid { undo_segment: (xid >> 48) as u16, slot: (xid >> 32) as u16, sequence: xid as u32 };
    Commit { scn: Scn(scn), transaction: TransactionId { container: container as u32, xid } }
}

/// Items sort as their numbers do.
fn item(head: &[u8], numbers: &[u64], tail: &[u8]) -> Vec<u8> {
    let mut item = Vec::with_capacity(head.len() + size_of_val(numbers) + tail.len());
    item.extend_from_slice(head);
    numbers.iter().for_each(|number| item.extend_from_slice(&number.to_be_bytes()));
    item.extend_from_slice(tail);
    item
}

fn numbers<const COUNT: usize>(item: &[u8]) -> ([u64; COUNT], &[u8]) {
    let (numbers, _) = item.as_chunks();
    (std::array::from_fn(|index| u64::from_be_bytes(numbers[index])), &item[8 * COUNT..])
}

/// Makes the sorts of one window.
#[derive(Clone)]
pub struct Sorts {
    spill: Spill,
    run_size: usize,
}

impl Sorts {
    pub fn new(spill: &Spill, memory: u64) -> Self {
        Self { spill: spill.clone(), run_size: (memory / SHARES_OF_MEMORY).max(SMALLEST_RUN) as usize }
    }

    fn sorter(&self) -> Sorter {
        Sorter::new(&self.spill, self.run_size)
    }

    pub fn entries(&self) -> Entries {
        Entries { sorts: self.clone(), by_number: self.sorter() }
    }

    pub fn steps(&self) -> Steps {
        Steps(self.sorter())
    }
}

/// The answers to the two queries on one log: which entries the window has, and when each committed.
pub struct Entries {
    sorts: Sorts,
    by_number: Sorter,
}

/// Why the two answers do not fit together.
#[derive(Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// An entry has no commit or several, or a transaction has two SCNs.
    Undated,
    /// An entry committed in the window and was gone at its end.
    Purged,
}

const KEY: u64 = 0;
const COMMIT: u64 = 1;

impl Entries {
    /// An empty key stands for one that was NULL, which no committed row has.
    pub fn add_key(&mut self, number: u64, key: &[u8]) -> Result<()> {
        self.by_number.push(&item(&[], &[number, KEY], key))
    }

    pub fn add_commit(&mut self, number: u64, commit: Commit, time: i64) -> Result<()> {
        let [scn, container, xid] = commit_numbers(commit);
        self.by_number.push(&item(&[], &[number, COMMIT, scn, container, xid, time as u64], &[]))
    }

    /// Gives each entry its commit, or else all of them the one `for_all`, with its time.
    pub fn date(self, for_all: Option<(Commit, i64)>) -> Result<Result<Dated, Mismatch>> {
        let Self { sorts, mut by_number } = self;
        let mut sorted = by_number.sort()?;
        drop(by_number);
        let (mut by_key, mut by_transaction) = (sorts.sorter(), sorts.sorter());
        let (mut digest, mut count, mut is_undated, mut last) = (crc32fast::Hasher::new(), 0, false, None);
        while let Some(next) = sorted.peek() {
            let ([number, kind], key) = numbers(next);
            if kind == COMMIT {
                return Ok(Err(Mismatch::Purged));
            }
            let key = item(&[], &[key.len() as u64], key);
            sorted.advance()?;
            let (mut found, mut commits) = (for_all.map(|(commit, time)| (commit_numbers(commit), time as u64)), 0);
            while let Some(next) = sorted.peek().filter(|next| numbers(next).0 == [number, COMMIT]) {
                let ([_, _, scn, container, xid, time], _) = numbers(next);
                (found, commits) = (Some(([scn, container, xid], time)), commits + 1);
                sorted.advance()?;
            }
            is_undated |= found.is_none() || commits > 1;
            let Some(([scn, container, xid], time)) = found else { continue };
            digest.update(&item(&[], &[number, scn, xid], &[]));
            count += 1;
            if last.replace([xid, scn]) != Some([xid, scn]) {
                by_transaction.push(&item(&[], &[xid, scn], &[]))?;
            }
            if key.len() > size_of::<u64>() {
                by_key.push(&item(&key, &[scn, number, container, xid, time], &[]))?;
            }
        }
        if is_undated || has_two_scns(by_transaction.sort()?)? {
            return Ok(Err(Mismatch::Undated));
        }
        Ok(Ok(Dated { by_key: by_key.sort()?, count, digest: digest.finalize() }))
    }
}

fn has_two_scns(mut by_transaction: Sorted) -> Result<bool> {
    let mut last = None;
    while let Some(([xid, scn], _)) = by_transaction.peek().map(numbers) {
        if last.replace((xid, scn)).is_some_and(|last| last.0 == xid && last.1 != scn) {
            return Ok(true);
        }
        by_transaction.advance()?;
    }
    Ok(false)
}

/// One log's entries, by key and then by commit.
pub struct Dated {
    by_key: Sorted,
    pub count: u64,
    pub digest: u32,
}

/// The steps of all tables.
pub struct Steps(Sorter);

impl Steps {
    /// A key's steps lead from the window's start to its end, so only a key that several transactions changed is read
    /// as of a commit. Transactions that share a commit SCN cannot be told apart in a row, so the first stands for all.
    pub fn add(&mut self, table: TableId, dated: Dated, window: (Scn, Scn), phases: &[Phase]) -> Result<()> {
        let (mut by_key, mut open) = (dated.by_key, None::<KeyStep>);
        let mut close = |mut step: KeyStep| {
            phases.iter().try_for_each(|&phase| {
                step.phase = phase;
                self.0.push(&step.encode())
            })
        };
        while let Some(next) = by_key.peek() {
            let ([length], rest) = numbers(next);
            let (key, rest) = rest.split_at(length as usize);
            let ([scn, entry, container, xid, time], _) = numbers(rest);
            if open.as_ref().is_none_or(|open| open.key != key || open.commit.scn.0 != scn) {
                let mut before = window.0;
                if let Some(mut earlier) = open.take() {
                    if earlier.key == key {
                        (earlier.after, before) = (earlier.commit.scn, earlier.commit.scn);
                    }
                    close(earlier)?;
                }
                let (commit, time, key) = (commit_of([scn, container, xid]), time as i64, key.to_vec());
                open = Some(KeyStep { commit, phase: Phase::Whole, entry, table, before, after: window.1, time, key });
            }
            by_key.advance()?;
        }
        open.map_or(Ok(()), close)
    }

    pub fn sort(mut self) -> Result<SortedSteps> {
        self.0.sort().map(SortedSteps)
    }
}

pub struct SortedSteps(Sorted);

impl SortedSteps {
    pub fn next(&mut self) -> Result<Option<KeyStep>> {
        let step = self.0.peek().map(KeyStep::decode);
        self.0.advance().map(|()| step)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use orefine_model::metrics::Metrics;
    use orefine_redo::BufferConfig;

    use super::*;

    fn sorts(memory: u64, metrics: Arc<Metrics>) -> Sorts {
        Sorts::new(&Spill::open(&BufferConfig::default(), "tests", metrics).unwrap(), memory)
    }

    fn commit(scn: u64, sequence: u32) -> Commit {
        let xid = Xid { sequence, ..Xid::default() };
        Commit { scn: Scn(scn), transaction: TransactionId { container: 0, xid } }
    }

    #[test]
    fn answers_that_do_not_fit_together_are_told_apart() {
        let mismatch = |keys: &[u64], commits: &[(u64, u64, u32)]| {
            let mut entries = sorts(0, Arc::default()).entries();
            keys.iter().for_each(|&number| entries.add_key(number, b"k").unwrap());
            commits.iter().for_each(|&(number, scn, xid)| entries.add_commit(number, commit(scn, xid), 0).unwrap());
            entries.date(None).unwrap().err()
        };
        assert_eq!(mismatch(&[1, 2], &[(1, 5, 1), (2, 6, 2)]), None);
        assert_eq!(mismatch(&[1, 2], &[(1, 5, 1)]), Some(Mismatch::Undated));
        assert_eq!(mismatch(&[1], &[(1, 5, 1), (1, 6, 2)]), Some(Mismatch::Undated));
        assert_eq!(mismatch(&[1, 2], &[(1, 5, 1), (2, 6, 1)]), Some(Mismatch::Undated));
        assert_eq!(mismatch(&[1], &[(1, 5, 1), (2, 6, 2)]), Some(Mismatch::Purged));
    }

    #[test]
    fn a_million_keys_pass_through_the_spill_file_and_come_out_in_commit_order() {
        const KEYS: u64 = 1_000_000;
        let metrics = Arc::<Metrics>::default();
        let sorts = sorts(16 << 20, metrics.clone());
        let (mut entries, mut steps) = (sorts.entries(), sorts.steps());
        for number in 0..KEYS {
            let transaction = (KEYS - 1 - number) / 1000;
            entries.add_key(number, format!(r#"[{{"number":"{number}"}}]"#).as_bytes()).unwrap();
            entries.add_commit(number, commit(10 + transaction, transaction as u32), 0).unwrap();
        }
        steps.add(TableId(1), entries.date(None).unwrap().unwrap(), (Scn(1), Scn(9999)), &[Phase::Whole]).unwrap();
        assert!(metrics.buffer.spill_bytes.get() > 90 * KEYS, "nearly all of the steps are on disk");

        let mut sorted = steps.sort().unwrap();
        for number in (0..KEYS / 1000).rev().flat_map(|thousand| 1000 * thousand..1000 * (thousand + 1)) {
            assert_eq!(sorted.next().unwrap().unwrap().entry, number);
        }
        assert!(sorted.next().unwrap().is_none());
    }
}
