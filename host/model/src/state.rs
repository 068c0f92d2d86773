//! All that a pipeline remembers. The sink stores it atomically with the records that it covers.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Code, CommitOrder, Error, RedoAddress, RedoId, Result, Scn, TransactionId};

/// Where to go on from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub database: DatabaseIdentity,
    pub threads: Vec<ThreadPosition>,
    /// Covers the COMMIT rows at or above a floor whose transactions were sent.
    pub sent_commits: Vec<SentCommit>,
    /// Commits up to this SCN are left out: they precede the first start, or the operator skipped them.
    pub start_scn: Scn,
    /// Transactions given up as orphans. A later COMMIT of one stops the pipeline.
    pub released_orphans: Vec<TransactionId>,
    /// Every commit up to this SCN is sent.
    pub complete_scn: Scn,
    /// No redo that a restart needs lies below this SCN.
    pub resume_scn: Scn,
    /// The order of the last transaction sent whole.
    pub order: CommitOrder,
    pub half_sent: Option<HalfSent>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DatabaseIdentity {
    /// The DBID, or a capture's fingerprint.
    pub id: String,
    /// `RESETLOGS_CHANGE#`.
    pub incarnation: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThreadPosition {
    pub thread: u16,
    /// Every row below this address was seen, and every commit below it sent.
    pub floor: RedoAddress,
    /// The lower of the floor and the first row of any transaction that is open or unsent.
    pub resume: RedoAddress,
}

/// A commit that was sent. It stands also for those that LogMiner must have returned before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SentCommit {
    pub transaction: TransactionId,
    pub thread: u16,
    pub address: RedoAddress,
    pub scn: Scn,
}

impl SentCommit {
    /// Whether `other` is this commit, or lies before it both in the log and by SCN.
    ///
    /// A log grows only at its end, so `other` was there when this one was read, and it was within
    /// the same SCN bound. It therefore came first, whether rows come by address or by SCN.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || (self.thread == other.thread && other.address < self.address && other.scn < self.scn)
    }
}

/// A transaction too large for one batch, of which some changes are sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HalfSent {
    pub transaction: TransactionId,
    pub commit: RedoId,
    /// The last source change finished. Never a count of records, which plugins can alter.
    pub last_change: RedoId,
}

impl Checkpoint {
    /// Its key among the state records.
    pub const KEY: &str = "checkpoint";
    const FORMAT: u32 = 1;

    pub fn to_record(&self) -> StateRecord {
        StateRecord::json(Self::KEY, Self::FORMAT, self)
    }
}

/// One keyed record of state. A later record with the same key replaces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateRecord {
    /// `kind` or `kind/name`. The crate that writes a kind is the only one that reads it.
    pub key: String,
    /// `None` deletes the key.
    pub value: Option<Vec<u8>>,
}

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

    /// The key of a column's default, which is a value that a plugin may hide.
    pub fn default_key(table: crate::TableId, version: u32, column: crate::ColumnId) -> String {
        format!("default/{}/{version}/{}", table.0, column.0)
    }

    pub(crate) fn holds_default(&self) -> bool {
        self.value.is_some() && self.key.starts_with("default/")
    }

    pub fn deletion(key: impl Into<String>) -> Self {
        Self { key: key.into(), value: None }
    }
}

/// The newest record of each key, as a sink recovered them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredState {
    pub records: BTreeMap<String, Vec<u8>>,
}

impl StoredState {
    pub fn apply(&mut self, record: StateRecord) {
        match record.value {
            Some(value) => self.records.insert(record.key, value),
            None => self.records.remove(&record.key),
        };
    }

    /// `None` before the first start.
    pub fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        self.read(Checkpoint::KEY, Checkpoint::FORMAT)
    }

    /// Reads a record that [`StateRecord::json`] wrote with `version`.
    pub fn read<T: DeserializeOwned>(&self, key: &str, version: u32) -> Result<Option<T>> {
        self.records.get(key).map(|value| decode(key, value, version)).transpose()
    }

    /// Reads every record whose key starts with `prefix`, with the rest of its key.
    pub fn read_all<T: DeserializeOwned>(&self, prefix: &str, version: u32) -> Result<Vec<(&str, T)>> {
        self.records
            .range(prefix.to_owned()..)
            .map_while(|(key, value)| Some((key, key.strip_prefix(prefix)?, value)))
            .map(|(key, name, value)| Ok((name, decode(key, value, version)?)))
            .collect()
    }
}

fn decode<T: DeserializeOwned>(key: &str, value: &[u8], version: u32) -> Result<T> {
    let unreadable = |cause: String, remedy: &str| {
        Error::new(Code::CORRUPTION, format!("the stored state `{key}` {cause}")).with_remedy(remedy)
    };
    let restore = "restore the state, or choose a position with `orefine offsets set`";
    if value.is_empty() {
        return Err(unreadable("is empty".into(), restore));
    }
    let found = serde_json::from_slice::<Versioned<serde::de::IgnoredAny>>(value)
        .map_err(|_| unreadable("has no format version".into(), restore))?
        .version;
    if found > version {
        let cause = format!("has format {found}, and this release reads up to {version}");
        return Err(unreadable(cause, "run the release that wrote it, or a later one"));
    }
    if found < version {
        return Err(unreadable(format!("has format {found}, which no release wrote"), restore));
    }
    // serde's own message can quote the record, so only the place is passed on.
    serde_json::from_slice::<Versioned<T>>(value)
        .map(|versioned| versioned.state)
        .map_err(|error| unreadable(format!("is invalid at byte {}", error.column()), restore))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(value: &str) -> StoredState {
        StoredState { records: [(Checkpoint::KEY.to_owned(), value.as_bytes().to_vec())].into() }
    }

    #[test]
    fn a_checkpoint_reads_back() {
        let address = RedoAddress::start_of_log(7);
        let sent = SentCommit { transaction: TransactionId::default(), thread: 1, address, scn: Scn(9) };
        let checkpoint = Checkpoint { complete_scn: Scn(u64::MAX), sent_commits: vec![sent], ..Default::default() };
        let mut state = StoredState::default();
        assert_eq!(state.checkpoint().unwrap(), None);
        state.apply(checkpoint.to_record());
        assert_eq!(state.checkpoint().unwrap(), Some(checkpoint));
    }

    #[test]
    fn a_checkpoint_that_cannot_be_trusted_is_corruption() {
        for (value, cause) in [
            ("", "is empty"),
            ("{}", "has no format version"),
            (r#"{"version":2,"state":{}}"#, "has format 2"),
            (r#"{"version":1,"state":{}}"#, "is invalid"),
        ] {
            let error = stored(value).checkpoint().unwrap_err();
            assert_eq!(error.code(), Some(Code::CORRUPTION));
            assert!(error.cause().contains(cause), "{error}");
        }
    }
}
