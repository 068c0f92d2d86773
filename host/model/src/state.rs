//! All that a pipeline remembers. The sink stores it atomically with the records that it covers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Lob, Mark, Namespace, Result};

/// Column defaults are stored apart from table layouts, so that the default of a hidden column can be left out.
pub const COLUMN_DEFAULTS: Namespace = Namespace { formats: 1..=2, ..Namespace::small("default") };

/// One keyed record of state. A later record with the same key replaces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateRecord {
    /// One of the keys of a [`Namespace`].
    pub key: String,
    /// `None` deletes the key.
    pub value: Option<Vec<u8>>,
}

/// One write to the plugins' state, which has too many keys for a [`Namespace`]. Its bytes are sealed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateEntry {
    pub key: Vec<u8>,
    /// `None` deletes the key.
    pub value: Option<Vec<u8>>,
    /// The change that this write commits with: its transaction's index in the batch, and its sequence number. `None`
    /// means that the write comes before all the batch's changes.
    pub cause: Option<(u32, u64)>,
    /// How many keys have a value once this entry is stored. On start-up, this shows whether any entry was lost.
    pub live_after: u64,
}

/// A callback that receives the key and the value of each stored [`StateEntry`], oldest first.
pub type TakeEntry<'a> = dyn FnMut(&[u8], Option<&[u8]>) -> Result<()> + 'a;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    state: T,
}

impl StateRecord {
    /// `{"version":…,"state":…}`, which [`StoredState::read`] reads back.
    pub fn json(key: impl Into<String>, version: u32, state: &impl Serialize) -> Self {
        let value = serde_json::to_vec(&Versioned { version, state }).expect("state has only text as map keys");
        Self { key: key.into(), value: Some(value) }
    }

    /// The state key under which a column's default is stored.
    pub fn default_key(table: crate::TableId, version: u32, column: crate::ColumnId) -> String {
        COLUMN_DEFAULTS.key(format_args!("{}/{version}/{}", table.0, column.0))
    }

    pub(crate) fn holds_default(&self) -> bool {
        self.value.is_some() && COLUMN_DEFAULTS.owns(&self.key)
    }

    pub fn deletion(key: impl Into<String>) -> Self {
        Self { key: key.into(), value: None }
    }
}

/// The newest record of each key, as a sink recovered them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredState {
    pub records: BTreeMap<String, Vec<u8>>,
    /// The records of [bulk](Namespace::is_bulk) namespaces, whose values are on disk.
    pub bulk: BTreeMap<String, Lob>,
}

impl FromIterator<StateRecord> for StoredState {
    fn from_iter<I: IntoIterator<Item = StateRecord>>(records: I) -> Self {
        let mut state = Self::default();
        records.into_iter().for_each(|record| state.apply(record));
        state
    }
}

impl StoredState {
    pub fn apply(&mut self, record: StateRecord) {
        self.bulk.remove(&record.key);
        match record.value {
            Some(value) => self.records.insert(record.key, value),
            None => self.records.remove(&record.key),
        };
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.records.keys().chain(self.bulk.keys())
    }

    /// A record's bytes, whether they are in memory or on disk.
    pub fn value(&self, key: &str) -> Result<Option<Cow<'_, [u8]>>> {
        let Some(on_disk) = self.bulk.get(key) else { return Ok(self.records.get(key).map(Cow::from)) };
        let mut value = Vec::new();
        on_disk.append_to(&mut value).map(|()| Some(value.into()))
    }

    /// The version that [`StateRecord::json`] wrote a record with.
    pub fn format_of(&self, key: &str) -> Option<u32> {
        Some(serde_json::from_slice::<Versioned<IgnoredAny>>(self.records.get(key)?).ok()?.version)
    }

    /// Whether a source has stored a position. If not, the next start is a first one.
    pub fn has_mark(&self) -> bool {
        self.records.contains_key(Mark::KEY)
    }

    /// Reads a record that [`StateRecord::json`] wrote with `version`.
    pub fn read<T: DeserializeOwned>(&self, key: &str, version: u32) -> Result<Option<T>> {
        self.records.get(key).map(|value| decode(key, value, &(version..=version))).transpose()
    }

    /// Reads every record whose key starts with `prefix`, with the rest of its key. `T` must fit each of `formats`.
    pub fn read_all<T: DeserializeOwned>(&self, prefix: &str, formats: &RangeInclusive<u32>) -> Result<Vec<(&str, T)>> {
        self.records
            .range(prefix.to_owned()..)
            .map_while(|(key, value)| Some((key, key.strip_prefix(prefix)?, value)))
            .map(|(key, name, value)| Ok((name, decode(key, value, formats)?)))
            .collect()
    }
}

fn decode<T: DeserializeOwned>(key: &str, value: &[u8], formats: &RangeInclusive<u32>) -> Result<T> {
    let unreadable = |cause: String, remedy: &str| {
        Error::new(Code::CORRUPTION, format!("the stored state `{key}` {cause}")).with_remedy(remedy)
    };
    let restore = "restore the state, or choose a position with `orefine offsets set`";
    if value.is_empty() {
        return Err(unreadable("is empty".into(), restore));
    }
    let found = serde_json::from_slice::<Versioned<IgnoredAny>>(value)
        .map_err(|error| unreadable(format!("has no format version (see byte {})", error.column()), restore))?
        .version;
    if found > *formats.end() {
        let cause = format!("has format {found}, and this release reads up to {}", formats.end());
        return Err(unreadable(cause, "run the release that wrote it, or a later one"));
    }
    if found < *formats.start() {
        return Err(unreadable(format!("has format {found}, which no release wrote"), restore));
    }
    // serde's own message can quote the record, which may hold row values. So only the position in the record is
    // reported.
    serde_json::from_slice::<Versioned<T>>(value)
        .map(|versioned| versioned.state)
        .map_err(|error| unreadable(format!("is invalid at byte {}", error.column()), restore))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_cannot_be_trusted_is_corruption() {
        for (value, cause) in [
            ("", "is empty"),
            ("{}", "has no format version"),
            (r#"{"version":2,"state":7}"#, "has format 2"),
            (r#"{"version":1,"state":{}}"#, "is invalid"),
        ] {
            let state = StoredState::from_iter([StateRecord { key: "count".into(), value: Some(value.into()) }]);
            let error = state.read::<u64>("count", 1).unwrap_err();
            assert_eq!(error.code(), Some(Code::CORRUPTION));
            assert!(error.cause().contains(cause), "{error}");
        }
    }
}
