//! A pipeline's state: what both sinks store with a delivery, and how commands read and change it.

use std::collections::BTreeMap;

use orefine_model::{Batch, Error, Mark, Namespace, OnOffsets, Result, StateRecord, StoredState};

use crate::config::Destination;
use crate::{FilesConfig, SinkConfig, SinkContext, codes, files, kafka};

/// The sink's records describe topics and files, which a reset leaves as they are.
pub(crate) const STATE: Namespace =
    Namespace { formats: 1..=2, on_offsets_reset: OnOffsets::Keep, ..Namespace::small("sink") };
/// The format of all the sink's records, except the one that ends a commit on Kafka.
pub(crate) const FORMAT: u32 = 1;
/// While this key exists, topics may have records although there is no checkpoint.
const FRESH_START: &str = "sink/fresh-start";
/// Marks that the first start chose its own position, without the operator. Records that are already in a routed topic
/// may then be from a run whose state was lost.
const UNCONFIRMED_START: &str = "sink/unconfirmed-start";
pub(crate) const OFFSETS: &str = "sink/offsets/";

/// For each partition, the offset after its last record.
pub(crate) type Offsets = BTreeMap<i32, i64>;

/// The state as last committed. It fences nothing, so the pipeline may be running.
pub fn read_state(config: &SinkConfig, context: &SinkContext) -> Result<StoredState> {
    match config.destination()? {
        Destination::Kafka(kafka) => kafka::read_state(kafka, context),
        Destination::Files(files) => files::read_state(files, context),
    }
}

/// For a command that reads the state again and again. It may leave out bulk state.
pub struct StateWatch(Watched);

enum Watched {
    Kafka(Box<kafka::StateFollower>),
    Files(FilesConfig, Box<SinkContext>),
}

impl StateWatch {
    pub fn new(config: &SinkConfig, context: &SinkContext) -> Result<Self> {
        Ok(Self(match config.destination()? {
            Destination::Kafka(kafka) => Watched::Kafka(Box::new(kafka::StateFollower::new(kafka, context)?)),
            Destination::Files(files) => Watched::Files(files.clone(), Box::new(context.clone())),
        }))
    }

    /// The state as last committed.
    pub fn read(&mut self) -> Result<StoredState> {
        match &mut self.0 {
            Watched::Kafka(follower) => follower.read(),
            Watched::Files(files, context) => files::read_state(files, context),
        }
    }
}

/// With Kafka, this takes some seconds if the last instance crashed.
pub fn is_running(config: &SinkConfig, context: &SinkContext) -> Result<bool> {
    match config.destination()? {
        Destination::Kafka(kafka) => kafka::is_running(kafka, &context.pipeline),
        Destination::Files(files) => files::is_running(files, &context.pipeline),
    }
}

/// Stores all the records or none, and fails if the pipeline is running. Deleting the checkpoint allows the next start
/// although the topics already have records. If the state is damaged, only a change of position is accepted.
pub fn write_state(config: &SinkConfig, context: &SinkContext, records: &[StateRecord]) -> Result<()> {
    if is_running(config, context)? {
        return Err(Error::new(codes::OTHER_INSTANCE, format!("the pipeline `{}` is running", context.pipeline))
            .with_remedy("stop it before you change its state"));
    }
    let mut records = records.to_vec();
    if let Some(checkpoint) = records.iter().rfind(|record| record.key == Mark::KEY) {
        records.push(if checkpoint.value.is_none() { fresh_start() } else { StateRecord::deletion(FRESH_START) });
        records.push(StateRecord::deletion(UNCONFIRMED_START));
    }
    match config.destination()? {
        Destination::Kafka(kafka) => kafka::write_state(kafka, context, &records),
        Destination::Files(files) => files::write_state(files, context, &records),
    }
}

pub(crate) fn fresh_start() -> StateRecord {
    StateRecord::json(FRESH_START, FORMAT, &true)
}

/// What a change of the state does to the position.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PositionChange {
    None,
    Set,
    Reset,
}

impl PositionChange {
    pub fn of(records: &[StateRecord]) -> Self {
        match records.iter().rfind(|record| record.key == Mark::KEY) {
            None => Self::None,
            Some(StateRecord { value: Some(_), .. }) => Self::Set,
            Some(_) => Self::Reset,
        }
    }

    /// Lets the operator proceed despite missing or damaged state. A lost checkpoint can be replaced by `offsets set`.
    /// Damaged state needs `offsets reset`, because nothing says what else it lacks.
    pub fn overrule(self, finding: Result<()>) -> Result<()> {
        match (self, finding.as_ref().err().and_then(Error::code)) {
            (Self::Set | Self::Reset, Some(codes::CHECKPOINT_MISSING)) | (Self::Reset, Some(codes::STATE_DAMAGED)) => {
                Ok(())
            }
            _ => finding,
        }
    }
}

/// What a sink remembers of the state that it has stored.
#[derive(Default)]
pub(crate) struct Committed {
    checkpoint: Option<Vec<u8>>,
    /// That of the last batch which this run has committed.
    pub mark: Option<Mark>,
    has_fresh_start: bool,
    /// Whether this run began without a checkpoint.
    pub is_first_start: bool,
    /// Until the first checkpoint is stored, records in a table's topic mean that an earlier one was lost.
    pub expects_empty_topics: bool,
    pub is_start_unconfirmed: bool,
}

impl Committed {
    pub fn new(state: &StoredState, context: &SinkContext) -> Self {
        let has_fresh_start = state.records.contains_key(FRESH_START);
        let expects_empty_topics = !state.has_mark() && !has_fresh_start && !context.has_start_position;
        let was_unconfirmed = state.records.contains_key(UNCONFIRMED_START) && !context.has_start_position;
        Self {
            checkpoint: state.records.get(Mark::KEY).cloned(),
            mark: None,
            has_fresh_start,
            is_first_start: !state.has_mark(),
            expects_empty_topics,
            is_start_unconfirmed: expects_empty_topics || was_unconfirmed,
        }
    }

    /// What a first start stores about itself, on Kafka.
    pub fn start_record(&self) -> Option<StateRecord> {
        self.expects_empty_topics.then(|| StateRecord::json(UNCONFIRMED_START, FORMAT, &true))
    }

    pub fn has_checkpoint(&self) -> bool {
        self.checkpoint.is_some()
    }

    /// Whether delivering these would store nothing new.
    pub fn covers(&self, batches: &[Batch]) -> bool {
        let is_empty = |it: &Batch| {
            it.changes.is_empty()
                && it.state.is_empty()
                && it.stale_keys.is_empty()
                && it.entries.is_empty()
                && it.events.is_empty()
                && it.dead_letters.is_empty()
        };
        batches.iter().all(is_empty)
            && batches.last().is_none_or(|it| Some(&it.mark.position) == self.checkpoint.as_ref())
    }

    /// The batches' newest record of each key, and then the last one's checkpoint.
    pub fn records_for(&self, batches: &[Batch]) -> Vec<StateRecord> {
        let newest: BTreeMap<_, _> = batches.iter().flat_map(|batch| &batch.state).map(|it| (&it.key, it)).collect();
        let keyed = newest.into_values().cloned();
        let fresh_start = self.has_fresh_start.then(|| StateRecord::deletion(FRESH_START));
        keyed.chain(fresh_start).chain(batches.last().map(|batch| batch.mark.to_record())).collect()
    }

    /// Takes note of a commit of these records, and of the batch that it ended with.
    pub fn note(&mut self, records: &[StateRecord], last: Option<&Batch>) {
        for record in records {
            match record.key.as_str() {
                Mark::KEY => self.checkpoint.clone_from(&record.value),
                FRESH_START => self.has_fresh_start = record.value.is_some(),
                _ => {}
            }
        }
        if let Some(last) = last {
            (self.mark, self.expects_empty_topics) = (Some(last.mark.clone()), false);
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

/// What `acknowledge` must hold for a routed topic that others write to as well.
pub(crate) fn shared_topic_text(topic: &str) -> String {
    format!("shared:{topic}")
}

pub(crate) fn routed_topic_used(topic: &str) -> Error {
    let cause =
        format!("this pipeline began without a checkpoint, yet the routed topic `{topic}` already holds records");
    Error::new(codes::CHECKPOINT_MISSING, cause).with_remedy(format!(
        "if its state was lost, say where to go on with `orefine offsets set`. If the records are another's, add to \
         the top of the config:\n    acknowledge = [\"{}\"]",
        shared_topic_text(topic)
    ))
}

/// The error for state that is partly or wholly lost. The record of what plugins hide may be among what was lost.
pub(crate) fn damaged(has_checkpoint: bool, evidence: &str) -> Error {
    let (code, what, way_on) = match has_checkpoint {
        true => (
            codes::STATE_DAMAGED,
            "damaged",
            "note the position from `orefine offsets show`, run `orefine offsets reset`, and then `orefine offsets set`",
        ),
        false => (
            codes::CHECKPOINT_MISSING,
            "lost",
            "say where to go on with `orefine offsets set`, or start afresh with `orefine offsets reset`",
        ),
    };
    Error::new(code, format!("the pipeline's state is {what}: {evidence}"))
        .with_remedy(format!("restore it; or check that the plugins still hide all that they did, {way_on}"))
}
