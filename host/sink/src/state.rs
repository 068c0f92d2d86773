//! A pipeline's state: what both sinks store with a delivery, and how commands read and change it.

use std::collections::BTreeMap;

use orefine_model::{Batch, Error, Mark, Result, StateRecord, StoredState};

use crate::config::Destination;
use crate::{SinkConfig, SinkContext, codes, files, kafka};

/// Of all records under `sink/`.
pub(crate) const FORMAT: u32 = 1;
/// While it is there, records without a checkpoint are expected.
const FRESH_START: &str = "sink/fresh-start";
pub(crate) const OFFSETS: &str = "sink/offsets/";

/// For each partition, the offset after its last record.
pub(crate) type Offsets = BTreeMap<i32, i64>;

/// The state as last committed. It fences nothing, so the pipeline may be running.
pub fn read_state(config: &SinkConfig, context: &SinkContext) -> Result<StoredState> {
    match config.destination()? {
        Destination::Kafka(kafka) => kafka::read_state(kafka, &context.pipeline),
        Destination::Files(files) => files::read_state(files, &context.pipeline),
    }
}

/// With Kafka, this takes some seconds if the last instance crashed.
pub fn is_running(config: &SinkConfig, context: &SinkContext) -> Result<bool> {
    match config.destination()? {
        Destination::Kafka(kafka) => kafka::is_running(kafka, &context.pipeline),
        Destination::Files(files) => files::is_running(files, &context.pipeline),
    }
}

/// Stores all the records or none, unless the pipeline is running. To delete the checkpoint is to
/// allow the next start beside the records that were sent before.
pub fn write_state(config: &SinkConfig, context: &SinkContext, records: &[StateRecord]) -> Result<()> {
    if is_running(config, context)? {
        return Err(Error::new(codes::OTHER_INSTANCE, format!("the pipeline `{}` is running", context.pipeline))
            .with_remedy("stop it before you change its state"));
    }
    let mut records = records.to_vec();
    if let Some(checkpoint) = records.iter().rfind(|record| record.key == Mark::KEY) {
        records.push(if checkpoint.value.is_none() { fresh_start() } else { StateRecord::deletion(FRESH_START) });
    }
    match config.destination()? {
        Destination::Kafka(kafka) => kafka::write_state(kafka, &context.pipeline, &records),
        Destination::Files(files) => files::write_state(files, &context.pipeline, &records),
    }
}

/// For each partition of a table's topic, the offset after the last record that the state's checkpoint covers.
pub fn topic_offsets(state: &StoredState, topic: &str) -> Result<BTreeMap<i32, i64>> {
    Ok(state.read(&format!("{OFFSETS}{topic}"), FORMAT)?.unwrap_or_default())
}

pub(crate) fn fresh_start() -> StateRecord {
    StateRecord::json(FRESH_START, FORMAT, &true)
}

/// What a sink remembers of the state that it has stored.
#[derive(Default)]
pub(crate) struct Committed {
    checkpoint: Option<Vec<u8>>,
    has_fresh_start: bool,
    /// Until a table's topic is known and found empty, records there mean that the checkpoint was lost.
    pub expects_empty_topics: bool,
}

impl Committed {
    pub fn new(state: &StoredState, context: &SinkContext) -> Self {
        let checkpoint = state.records.get(Mark::KEY).cloned();
        let has_fresh_start = state.records.contains_key(FRESH_START);
        let expects_empty_topics = checkpoint.is_none() && !has_fresh_start && !context.has_start_position;
        Self { checkpoint, has_fresh_start, expects_empty_topics }
    }

    pub fn has_checkpoint(&self) -> bool {
        self.checkpoint.is_some()
    }

    /// Whether delivering these would store nothing new.
    pub fn covers(&self, batches: &[Batch]) -> bool {
        let is_empty = |it: &Batch| {
            it.changes.is_empty() && it.state.is_empty() && it.events.is_empty() && it.dead_letters.is_empty()
        };
        batches.iter().all(is_empty)
            && batches.last().is_none_or(|it| Some(&it.mark.position) == self.checkpoint.as_ref())
    }

    /// The batches' state, and then the last one's checkpoint.
    pub fn records_for(&self, batches: &[Batch]) -> Vec<StateRecord> {
        let keyed = batches.iter().flat_map(|batch| batch.state.iter().cloned());
        let fresh_start = self.has_fresh_start.then(|| StateRecord::deletion(FRESH_START));
        keyed.chain(fresh_start).chain(batches.last().map(|batch| batch.mark.to_record())).collect()
    }

    pub fn note(&mut self, records: &[StateRecord]) {
        for record in records {
            match record.key.as_str() {
                Mark::KEY => self.checkpoint.clone_from(&record.value),
                FRESH_START => self.has_fresh_start = record.value.is_some(),
                _ => {}
            }
        }
    }
}

pub(crate) fn checkpoint_missing(topic: &str) -> Error {
    Error::new(codes::CHECKPOINT_MISSING, format!("there is no checkpoint, yet `{topic}` already holds records"))
        .with_remedy(
            "restore the pipeline's state, or say where to go on: `start_scn` in [source.oracle], \
             `orefine offsets set`, or `orefine offsets reset` to start afresh",
        )
}
