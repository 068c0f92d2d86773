//! Groups a table's rows and its topic's records by key, in bounded memory.
//!
//! Entries are partitioned by their key's hash into piles on disk. A pile that is still too large to sort in memory is
//! partitioned again with another hash.

use std::collections::{BTreeMap, HashMap};
use std::io::BufReader;
use std::sync::Arc;

use orefine_model::{Code, Error, Lob, Result, Spool, SpoolWriter};

use super::history::{EntrySide, SlotEntry, SlotHistory, hash};

const PILES: usize = 64;
const LARGEST_PILE: u64 = 8 << 20;

pub struct Ledger {
    spool: Arc<dyn Spool>,
    piles: Vec<Option<Box<dyn SpoolWriter>>>,
    round: u32,
    largest_pile: u64,
    /// The commit SCN of the last truncate of each table in each topic.
    truncated: HashMap<(usize, String), u64>,
}

impl Ledger {
    pub fn new(spool: Arc<dyn Spool>) -> Self {
        let piles = (0..PILES).map(|_| None).collect();
        Self { spool, piles, round: 0, largest_pile: LARGEST_PILE, truncated: HashMap::new() }
    }

    pub fn add(&mut self, entry: &SlotEntry) -> Result<()> {
        let pile = match &mut self.piles[hash((self.round, &entry.values)) as usize % PILES] {
            Some(pile) => pile,
            empty => empty.insert(self.spool.create()?),
        };
        pile.append(&serde_json::to_vec(entry).expect("an entry's maps have text as keys"))
    }

    /// Forgets the records that committed before a truncate. A truncate is in one partition but applies to all, so they
    /// are found by SCN and not by offset.
    pub fn truncate(&mut self, table: usize, topic: &str, commit_scn: u64) {
        let last = self.truncated.entry((table, topic.to_owned())).or_default();
        *last = commit_scn.max(*last);
    }

    fn is_truncated(truncated: &HashMap<(usize, String), u64>, entry: &SlotEntry) -> bool {
        let EntrySide::Topic(Some(record)) = &entry.side else { return false };
        let last = || truncated.get(&(record.table?, entry.slot.topic.clone()));
        !truncated.is_empty() && last().is_some_and(|&last| record.commit_scn < last)
    }

    /// Hands over each key's history.
    pub fn by_key(self, judge: &mut dyn FnMut(SlotHistory) -> Result<()>) -> Result<()> {
        let piles = self.piles.into_iter().flatten().map(SpoolWriter::finish).collect::<Result<Vec<_>>>()?;
        // If another hash did not split the pile, it has only a few keys. It then fits in memory, since each key's
        // history is condensed as it is read.
        let can_split = self.round == 0 || piles.len() > 1;
        for pile in piles {
            if pile.size() > self.largest_pile && can_split {
                let (round, truncated) = (self.round + 1, self.truncated.clone());
                let mut finer =
                    Self { round, truncated, largest_pile: self.largest_pile, ..Self::new(self.spool.clone()) };
                entries(&pile).try_for_each(|entry| finer.add(&entry?))?;
                finer.by_key(judge)?;
                continue;
            }
            let mut histories = BTreeMap::<String, SlotHistory>::new();
            for entry in entries(&pile) {
                let entry = entry?;
                if !Self::is_truncated(&self.truncated, &entry) {
                    histories.entry(entry.values.clone()).or_default().apply(entry);
                }
            }
            histories.into_values().try_for_each(&mut *judge)?;
        }
        Ok(())
    }
}

fn entries(pile: &Lob) -> impl Iterator<Item = Result<SlotEntry>> {
    let unreadable = |_| Error::new(Code::CORRUPTION, "a scratch file of the comparison cannot be read");
    let entries = serde_json::Deserializer::from_reader(BufReader::new(pile.reader())).into_iter();
    entries.map(move |entry| entry.map_err(|error| Error::from_io(error.into(), unreadable)))
}

#[cfg(test)]
mod tests {
    use orefine_redo::{BufferConfig, Spill};
    use serde_json::json;

    use super::super::history::tests::{in_table, on_topic};
    use super::*;

    #[test]
    fn every_key_comes_out_once_with_its_last_record_however_often_piles_are_split() {
        let spool = Spill::open(&BufferConfig::default(), "ledger-test", Arc::default()).unwrap();
        let mut ledger = Ledger { largest_pile: 4000, ..Ledger::new(spool) };
        (0..500).for_each(|key| ledger.add(&in_table(key, json!({"V": 9}))).unwrap());
        for offset in 0..5000 {
            ledger.add(&on_topic(offset % 500, 2 - offset % 2, json!({"V": offset / 500}))).unwrap();
        }
        ledger.truncate(0, "t", 2);

        let mut equal = Vec::new();
        let mut note = |history: SlotHistory| {
            for pair in history.0.into_values() {
                equal.push((
                    pair.key.parse().unwrap(),
                    pair.in_table.map(|it| it.row) == pair.on_topic.map(|it| it.row),
                ));
            }
            Ok(())
        };
        ledger.by_key(&mut note).unwrap();
        equal.sort();
        assert_eq!(equal, (0..500).map(|key| (key, key % 2 == 0)).collect::<Vec<(u64, bool)>>());
    }
}
