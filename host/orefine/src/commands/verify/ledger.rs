//! Groups a table's rows and its topic's records by key, in bounded memory.
//!
//! Entries are dealt by their key's hash into piles in the spool. A pile that is still too large to
//! sort in memory is dealt again by another hash.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::BufReader;
use std::sync::Arc;

use orefine_model::{Code, Error, Lob, Result, Spool, SpoolWriter};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const PILES: usize = 64;
const LARGEST_PILE: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Side {
    Table,
    Topic { commit_scn: u64 },
}

/// A row, with a hash in place of each value, or a delete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub side: Side,
    pub key: String,
    pub row: Option<Row>,
}

/// The columns that are not NULL. `None` is the marker for a value that was not in redo.
pub type Row = BTreeMap<String, Option<u64>>;

impl Entry {
    pub fn new(side: Side, key: &Value, row: Option<&Value>, is_unavailable: impl Fn(&Value) -> bool) -> Self {
        let digest = |row: &Value| {
            // A record from before a column was added lacks it, which a consumer reads as NULL.
            let columns = row.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            columns
                .map(|(name, value)| (name.clone(), (!is_unavailable(value)).then(|| hash(value.to_string()))))
                .collect()
        };
        Self { side, key: key.to_string(), row: row.map(digest) }
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

pub struct Ledger {
    spool: Arc<dyn Spool>,
    piles: Vec<Option<Box<dyn SpoolWriter>>>,
    round: u32,
    largest_pile: u64,
    /// The commit SCN of the last truncate.
    truncated: u64,
}

impl Ledger {
    pub fn new(spool: Arc<dyn Spool>) -> Self {
        let piles = (0..PILES).map(|_| None).collect();
        Self { spool, piles, round: 0, largest_pile: LARGEST_PILE, truncated: 0 }
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let pile = match &mut self.piles[hash((self.round, &entry.key)) as usize % PILES] {
            Some(pile) => pile,
            empty => empty.insert(self.spool.create()?),
        };
        pile.append(&serde_json::to_vec(entry).expect("an entry's maps have text as keys"))
    }

    /// Forgets the earlier records. A truncate lies in one partition and holds for all, so offsets cannot say which.
    pub fn truncate(&mut self, commit_scn: u64) {
        self.truncated = self.truncated.max(commit_scn);
    }

    /// Hands over each key's history.
    pub fn by_key(self, judge: &mut dyn FnMut(History) -> Result<()>) -> Result<()> {
        let piles = self.piles.into_iter().flatten().map(SpoolWriter::finish).collect::<Result<Vec<_>>>()?;
        // A pile that another hash did not split has few keys, and their histories fold as they are read.
        let can_split = self.round == 0 || piles.len() > 1;
        for pile in piles {
            if pile.size() > self.largest_pile && can_split {
                let (round, truncated) = (self.round + 1, self.truncated);
                let mut finer =
                    Self { round, truncated, largest_pile: self.largest_pile, ..Self::new(self.spool.clone()) };
                entries(&pile).try_for_each(|entry| finer.add(&entry?))?;
                finer.by_key(judge)?;
                continue;
            }
            let mut histories = BTreeMap::<String, History>::new();
            for entry in entries(&pile) {
                let entry = entry?;
                if !matches!(entry.side, Side::Topic { commit_scn } if commit_scn < self.truncated) {
                    histories.entry(entry.key.clone()).or_default().apply(entry);
                }
            }
            histories.into_values().try_for_each(&mut *judge)?;
        }
        Ok(())
    }
}

fn entries(pile: &Lob) -> impl Iterator<Item = Result<Entry>> {
    let unreadable = |_| Error::new(Code::CORRUPTION, "a scratch file of the comparison cannot be read");
    let entries = serde_json::Deserializer::from_reader(BufReader::new(pile.reader())).into_iter();
    entries.map(move |entry| entry.map_err(|error| Error::from_io(error.into(), unreadable)))
}

/// One key's row in the table, and its last record on the topic.
#[derive(Default)]
pub struct History {
    pub key: String,
    pub in_table: Option<Row>,
    pub on_topic: Option<Row>,
}

impl History {
    fn apply(&mut self, entry: Entry) {
        self.key = entry.key;
        match entry.side {
            Side::Table => self.in_table = entry.row,
            // The marker also follows a partial write, so an earlier record cannot stand in for it.
            Side::Topic { .. } => self.on_topic = entry.row,
        }
    }
}

#[cfg(test)]
mod tests {
    use orefine_redo::{BufferConfig, Spill};
    use serde_json::json;

    use super::*;

    #[test]
    fn every_key_comes_out_once_with_its_last_record_however_often_piles_are_split() {
        let spool = Spill::open(&BufferConfig::default(), "ledger-test", Arc::default()).unwrap();
        let mut ledger = Ledger { largest_pile: 500, ..Ledger::new(spool) };
        let entry = |side, key: i64, value: i64| Entry::new(side, &json!(key), Some(&json!({"V": value})), |_| false);
        (0..1000).for_each(|key| ledger.add(&entry(Side::Table, key, 19)).unwrap());
        for offset in 0..20_000 {
            let side = Side::Topic { commit_scn: 2 - offset as u64 % 2 };
            ledger.add(&entry(side, offset % 1000, offset / 1000)).unwrap();
        }
        ledger.truncate(2);

        let mut equal = Vec::new();
        let mut note = |history: History| {
            equal.push((history.key.parse().unwrap(), history.in_table == history.on_topic));
            Ok(())
        };
        ledger.by_key(&mut note).unwrap();
        equal.sort();
        assert_eq!(equal, (0..1000).map(|key| (key, key % 2 == 0)).collect::<Vec<(i64, bool)>>());
    }
}
