//! The plugins' state, as both sinks store it: a log of its own, and one state record that says where that ends.

use std::collections::BTreeMap;

use orefine_model::{Batch, Result, StateRecord, Stop, StoredState, TakeEntry};
use serde::{Deserialize, Serialize};

use crate::config::Destination;
use crate::state::FORMAT;
use crate::{SinkConfig, SinkContext, files, kafka};

const KEY: &str = "sink/entries";

/// How much of the log is committed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EntryLog {
    /// How many keys have a value.
    pub live: u64,
    /// An offset in the topic, or a length of the file.
    pub end: u64,
    /// Only for files: the number in the file's name, and its length when it was last compacted.
    pub generation: u64,
    pub compacted: u64,
}

impl EntryLog {
    pub fn read(state: &StoredState) -> Result<Self> {
        Ok(state.read(KEY, FORMAT)?.unwrap_or_default())
    }

    pub fn to_record(self) -> StateRecord {
        StateRecord::json(KEY, FORMAT, &self)
    }
}

/// What one commit writes.
pub(crate) struct Writes<'a> {
    /// The last value of each key.
    pub newest: BTreeMap<&'a [u8], Option<&'a [u8]>>,
    pub live: u64,
}

impl<'a> Writes<'a> {
    pub fn of(batches: &'a [Batch]) -> Option<Self> {
        let entries = || batches.iter().flat_map(|batch| &batch.entries);
        let (live, mut newest) = (entries().next_back()?.live_after, BTreeMap::new());
        newest.extend(entries().map(|entry| (&entry.key[..], entry.value.as_deref())));
        Some(Self { newest, live })
    }
}

/// Passes on the entries that `state` covers, and returns how many keys should have a value after them. If fewer do,
/// some of the log has been lost.
pub fn read_entries(
    config: &SinkConfig,
    context: &SinkContext,
    state: &StoredState,
    stop: &Stop,
    take: &mut TakeEntry<'_>,
) -> Result<u64> {
    let log = EntryLog::read(state)?;
    match config.destination()? {
        _ if log.end == 0 => {}
        Destination::Kafka(kafka) => kafka::read_entries(kafka, &context.pipeline, log, stop, take)?,
        Destination::Files(files) => files::read_entries(files, &context.pipeline, log, take)?,
    }
    Ok(log.live)
}

impl SinkConfig {
    /// Whether a crash leaves either all of a commit or none.
    pub fn commits_atomically(&self) -> bool {
        !matches!(self.destination(), Ok(Destination::Kafka(kafka)) if !kafka.is_transactional())
    }
}
