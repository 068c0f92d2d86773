//! How state is laid out in the state and journal topics, and whether all of it is still there.
//!
//! Each commit ends with a record that counts the keys that are live. Compaction keeps the newest record of every key,
//! so it never lowers that count. Expiry, a cut at the head and a new topic of the same name all do.

use std::collections::{BTreeMap, BTreeSet};

use orefine_model::{Error, Mark, Result, StateRecord, Stop, StoredState};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset};
use serde::{Deserialize, Serialize};

use super::log::{COMMITTED, TopicLog, Until};
use crate::config::KafkaConfig;
use crate::state::{self, FORMAT};
use crate::{BulkState, OwnTopic, SinkContext, codes};

/// Names the instance that last fenced the others.
const OWNER_KEY: &str = "sink/owner";
/// Names the last commit, so that after a lost acknowledgement we can look up whether the commit was stored.
const COMMIT_KEY: &str = "sink/commit";
/// Format 1 is only the [`Stamp`].
const COMMIT_FORMAT: u32 = 2;
/// The key of a running instance's heartbeat.
pub const RUNNING_KEY: &str = "sink/running";
/// In the key of a part of a value that is too large for one message.
const PART_INFIX: &str = "#part:";
/// Room for a message's key and for what Kafka adds to it.
const MESSAGE_OVERHEAD: usize = 1024;

/// An instance, and the number of one of its claims or commits.
pub type Stamp = (String, u64);

#[derive(Serialize, Deserialize)]
struct CommitRecord {
    stamp: Stamp,
    keys: KeyCounts,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct KeyCounts {
    state: usize,
    journal: usize,
}

impl KeyCounts {
    fn of_key(&mut self, key: &str, bulk: &BulkState) -> &mut usize {
        if bulk.owns(key) { &mut self.journal } else { &mut self.state }
    }
}

/// Stands in for a value that is stored in parts.
#[derive(Serialize, Deserialize)]
struct Parts {
    parts: usize,
    version: u32,
    /// It is part of each part's key, so that a new value never overwrites parts of the current one.
    stamp: Stamp,
}

impl Parts {
    fn key(&self, whole: &str, index: usize) -> String {
        format!("{whole}{PART_INFIX}{}.{}.{index}", self.stamp.0, self.stamp.1)
    }
}

/// Bulk state has a topic of its own, so that a look at the position need not read it.
pub fn topic_of(key: &str, bulk: &BulkState) -> OwnTopic {
    if bulk.owns(key) { OwnTopic::Journal } else { OwnTopic::State }
}

pub fn owner_record(stamp: &Stamp) -> StateRecord {
    StateRecord::json(OWNER_KEY, FORMAT, stamp)
}

pub fn record_of(message: &OwnedMessage) -> StateRecord {
    let key = String::from_utf8_lossy(message.key().unwrap_or_default()).into_owned();
    StateRecord { key, value: message.payload().map(<[u8]>::to_vec) }
}

/// The order in which to write a commit's messages. Without transactions a crash can come between any two, so whatever
/// a record depends on is stored before it and deleted after it.
pub fn phase(message: &StateRecord, bulk: &BulkState) -> u8 {
    match message.key.as_str() {
        _ if message.value.is_none() => 4,
        key if key.contains(PART_INFIX) => 0,
        key if bulk.owns(key) => 1,
        Mark::KEY | COMMIT_KEY => 3,
        _ => 2,
    }
}

/// The newest message of each key, as read from the topics.
#[derive(Clone)]
pub struct StateLog {
    bulk: BulkState,
    messages: StoredState,
    /// Whether the state topic starts after offset 0.
    lacks_head: bool,
    is_journal_read: bool,
}

impl StateLog {
    pub fn new(bulk: &BulkState) -> Self {
        Self { bulk: bulk.clone(), messages: StoredState::default(), lacks_head: false, is_journal_read: false }
    }

    /// Reads the state topic as last committed, and fences no one.
    pub fn read(config: &KafkaConfig, context: &SinkContext, stop: &Stop) -> Result<Self> {
        let (mut state, pipeline) = (Self::new(&context.bulk_state), &context.pipeline);
        state.read_topic(&mut TopicLog::connect(COMMITTED, config, pipeline)?, pipeline, OwnTopic::State, stop)?;
        Ok(state)
    }

    pub fn read_topic(&mut self, log: &mut TopicLog, pipeline: &str, topic: OwnTopic, stop: &Stop) -> Result<()> {
        let exists = log.select(&topic.name(pipeline), stop)?;
        self.is_journal_read |= topic == OwnTopic::Journal;
        if exists {
            self.note_head(log, topic, stop)?;
            log.start(Offset::Beginning, &Until::End, stop)?;
            while let Some(message) = log.next(stop)? {
                self.apply(record_of(&message))?;
            }
        }
        Ok(())
    }

    /// For a reader that is about to [`apply`](Self::apply) all that both topics hold.
    pub fn for_both_topics(bulk: &BulkState) -> Self {
        Self { is_journal_read: true, ..Self::new(bulk) }
    }

    pub fn note_head(&mut self, log: &TopicLog, topic: OwnTopic, stop: &Stop) -> Result<()> {
        self.lacks_head |= topic == OwnTopic::State && log.ranges(stop)?.iter().any(|range| range.start > 0);
        Ok(())
    }

    pub fn apply(&mut self, message: StateRecord) -> Result<()> {
        self.bulk.apply(&mut self.messages, message)
    }

    /// Whether the last instance has not said that it stopped. It may also have crashed.
    pub fn may_be_running(&self) -> bool {
        self.messages.records.contains_key(RUNNING_KEY)
    }

    pub fn has_mark(&self) -> bool {
        self.messages.has_mark()
    }

    /// The instance that last fenced the others.
    pub fn owner(&self) -> Result<Option<String>> {
        Ok(self.messages.read::<Stamp>(OWNER_KEY, FORMAT)?.map(|(instance, _)| instance))
    }

    pub fn last_commit(&self) -> Result<Option<Stamp>> {
        Ok(self.commit()?.map(|(stamp, _)| stamp))
    }

    fn commit(&self) -> Result<Option<(Stamp, Option<KeyCounts>)>> {
        if let Ok(stamp) = self.messages.read::<Stamp>(COMMIT_KEY, FORMAT) {
            return Ok(stamp.map(|stamp| (stamp, None)));
        }
        Ok(self
            .messages
            .read::<CommitRecord>(COMMIT_KEY, COMMIT_FORMAT)?
            .map(|commit| (commit.stamp, Some(commit.keys))))
    }

    /// Fails if records are missing. There may be more keys than counted, after a crash without transactions.
    pub fn ensure_whole(&self, pipeline: &str) -> Result<()> {
        let (state, journal) = (OwnTopic::State.name(pipeline), OwnTopic::Journal.name(pipeline));
        let lacks = |topic, found: usize, counted: usize| {
            format!("`{topic}` lacks {} of the {counted} records of its last commit", counted - found)
        };
        let found = self.counts();
        let evidence = match self.commit()?.and_then(|(_, counts)| counts) {
            Some(counted) if found.state < counted.state => lacks(state, found.state, counted.state),
            Some(counted) if self.is_journal_read && found.journal < counted.journal => {
                lacks(journal, found.journal, counted.journal)
            }
            // Compaction never moves a topic's first offset, so its oldest records must have been deleted.
            None if self.lacks_head => format!("the oldest records of `{state}` were deleted"),
            _ => return Ok(()),
        };
        Err(state::damaged(self.has_mark(), &evidence))
    }

    fn keys(&self) -> impl Iterator<Item = &String> {
        self.messages.keys().filter(|key| ![OWNER_KEY, COMMIT_KEY, RUNNING_KEY].contains(&key.as_str()))
    }

    fn counts(&self) -> KeyCounts {
        let mut counts = KeyCounts::default();
        self.keys().for_each(|key| *counts.of_key(key, &self.bulk) += 1);
        counts
    }

    pub fn inventory(&self) -> Inventory {
        Inventory { bulk: self.bulk.clone(), keys: self.keys().cloned().collect(), counts: self.counts() }
    }

    /// Joins the values that are stored in parts. One that lacks a part is left as it is, which no reader accepts.
    pub fn into_state(self) -> Result<StoredState> {
        let Self { bulk, messages: mut state, .. } = self;
        let parts: Vec<_> = state.keys().filter(|key| key.contains(PART_INFIX)).cloned().collect();
        let wholes: BTreeSet<_> = parts.iter().filter_map(|key| Some(key.split_once(PART_INFIX)?.0)).collect();
        for key in wholes {
            let list = state.value(key)?.and_then(|value| serde_json::from_slice::<Parts>(&value).ok());
            let Some(list) = list.filter(|list| list.version == FORMAT) else { continue };
            let found = (0..list.parts).map(|index| state.value(&list.key(key, index)));
            if let Some(value) = found.collect::<Result<Option<Vec<_>>>>()?.map(|found| found.concat()) {
                bulk.apply(&mut state, StateRecord { key: key.to_owned(), value: Some(value) })?;
            }
        }
        parts.into_iter().for_each(|key| state.apply(StateRecord::deletion(key)));
        Ok(state)
    }
}

/// The keys that are live in the topics.
#[derive(Default)]
pub struct Inventory {
    bulk: BulkState,
    keys: BTreeSet<String>,
    counts: KeyCounts,
}

impl Inventory {
    /// The messages of a commit, in the order of their [`phase`]. None is larger than `message_limit`.
    pub fn lay_out<'a>(
        &self,
        records: impl Iterator<Item = &'a StateRecord>,
        stamp: &Stamp,
        message_limit: usize,
    ) -> Vec<StateRecord> {
        let newest: BTreeMap<_, _> = records.map(|record| (&record.key, record)).collect();
        let part_size = message_limit.saturating_sub(MESSAGE_OVERHEAD).max(MESSAGE_OVERHEAD);
        let mut messages = Vec::new();
        for (key, record) in newest {
            let prefix = format!("{key}{PART_INFIX}");
            let old_parts = self.keys.range(prefix.clone()..).take_while(|old| old.starts_with(&prefix));
            let mut old_parts: BTreeSet<_> = old_parts.collect();
            match &record.value {
                Some(value) if value.len() > part_size => {
                    let list = Parts { parts: value.len().div_ceil(part_size), version: FORMAT, stamp: stamp.clone() };
                    for (index, part) in value.chunks(part_size).enumerate() {
                        // A failed attempt at this same commit may have stored this part. It must not be deleted as an
                        // old one.
                        old_parts.remove(&list.key(key, index));
                        messages.push(StateRecord { key: list.key(key, index), value: Some(part.to_vec()) });
                    }
                    let list = serde_json::to_vec(&list).expect("it holds only text and numbers");
                    messages.push(StateRecord { key: key.clone(), value: Some(list) });
                }
                _ => messages.push(record.clone()),
            }
            messages.extend(old_parts.into_iter().map(StateRecord::deletion));
        }
        let commit = CommitRecord { stamp: stamp.clone(), keys: self.counts_after(&messages) };
        messages.push(StateRecord::json(COMMIT_KEY, COMMIT_FORMAT, &commit));
        messages.sort_by_key(|message| phase(message, &self.bulk));
        messages
    }

    /// Takes note of messages that are stored.
    pub fn apply(&mut self, mut messages: Vec<StateRecord>) {
        messages.retain(|message| message.key != COMMIT_KEY);
        self.counts = self.counts_after(&messages);
        for message in messages {
            match message.value {
                Some(_) => self.keys.insert(message.key),
                None => self.keys.remove(&message.key),
            };
        }
    }

    /// No two of the messages have the same key.
    fn counts_after(&self, messages: &[StateRecord]) -> KeyCounts {
        let mut counts = self.counts;
        for message in messages {
            let count = counts.of_key(&message.key, &self.bulk);
            *count = *count + usize::from(message.value.is_some()) - usize::from(self.keys.contains(&message.key));
        }
        counts
    }
}

/// For an instance that finds its state topic replaced while it runs.
pub fn replaced(pipeline: &str) -> Error {
    let topic = OwnTopic::State.name(pipeline);
    Error::new(
        codes::STATE_DAMAGED,
        format!("`{topic}` lost its records while the pipeline ran: it was deleted or emptied"),
    )
    .with_remedy("restore the topic; failing that, the next start says how to go on")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_stops, context};

    const LIMIT: usize = 4096;

    fn record(key: &str, size: usize) -> StateRecord {
        StateRecord { key: key.into(), value: Some((0..size).map(|index| (index % 251) as u8).collect()) }
    }

    /// The messages of each commit.
    fn lay_out(commits: &[Vec<StateRecord>]) -> Vec<Vec<StateRecord>> {
        let mut inventory = read(&[]).inventory();
        let commit = |(records, serial): (&Vec<StateRecord>, u64)| {
            let messages = inventory.lay_out(records.iter(), &("one".into(), serial), LIMIT);
            inventory.apply(messages.clone());
            messages
        };
        commits.iter().zip(1..).map(commit).collect()
    }

    fn read(messages: &[StateRecord]) -> StateLog {
        let mut log = StateLog::for_both_topics(&context().bulk_state);
        messages.iter().cloned().for_each(|message| log.apply(message).unwrap());
        log
    }

    #[test]
    fn a_crash_after_any_message_leaves_a_whole_value_and_no_alarm() {
        let values = [record("big", 10_000), record("big", 20_000), record("big", 5), StateRecord::deletion("big")];
        let messages = lay_out(&values.clone().map(|value| vec![value, record(Mark::KEY, 9)])).concat();
        assert!(messages.iter().all(|it| it.key.len() + it.value.as_ref().map_or(0, Vec::len) < LIMIT));
        let mut seen = Vec::new();
        for end in 0..=messages.len() {
            read(&messages[..end]).ensure_whole("erp").unwrap();
            seen.push(read(&messages[..end]).into_state().unwrap().records.remove("big"));
        }
        seen.dedup();
        assert_eq!(seen[1..], values.map(|record| record.value));
        assert_eq!(read(&messages).keys().collect::<Vec<_>>(), [Mark::KEY]);
    }

    #[test]
    fn bulk_state_that_was_stored_in_parts_is_joined_and_stays_bulk() {
        let value = record("journal/7", 10_000);
        let state = read(&lay_out(&[vec![value.clone()]]).concat()).into_state().unwrap();
        assert_eq!(state.bulk.keys().collect::<Vec<_>>(), ["journal/7"]);
        assert_eq!(state.value("journal/7").unwrap().as_deref(), value.value.as_deref());
    }

    #[test]
    fn the_loss_of_any_live_record_is_noticed() {
        let first = vec![record("layout/1", 9), record("journal/7", 10_000)];
        let commits = lay_out(&[first, vec![record(Mark::KEY, 9)]]);
        for lost in commits[0].iter().filter(|message| message.key != COMMIT_KEY) {
            let mut rest = commits.concat();
            rest.retain(|message| message != lost);
            assert_stops(
                read(&rest).ensure_whole("erp"),
                codes::STATE_DAMAGED,
                &topic_of(&lost.key, &context().bulk_state).name("erp"),
            );
        }
    }

    #[test]
    fn every_released_format_of_a_commit_and_of_parts_is_read() {
        let text = |key: &str, value: &str| StateRecord { key: key.into(), value: Some(value.into()) };
        let mut first = read(&[text(COMMIT_KEY, r#"{"version":1,"state":["one",7]}"#), record(Mark::KEY, 9)]);
        assert_eq!(first.last_commit().unwrap(), Some(("one".into(), 7)));
        first.ensure_whole("erp").unwrap();
        first.lacks_head = true;
        assert_stops(first.ensure_whole("erp"), codes::STATE_DAMAGED, "oldest records");

        let second = read(&[
            text("big#part:one.8.0", "ab"),
            text("big#part:one.8.1", "c"),
            text("big", r#"{"parts":2,"version":1,"stamp":["one",8]}"#),
            text(COMMIT_KEY, r#"{"version":2,"state":{"stamp":["one",8],"keys":{"state":3,"journal":0}}}"#),
        ]);
        second.ensure_whole("erp").unwrap();
        assert_eq!(second.last_commit().unwrap(), Some(("one".into(), 8)));
        assert_eq!(second.into_state().unwrap().records["big"], b"abc");
    }
}
