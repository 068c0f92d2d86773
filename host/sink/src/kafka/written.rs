//! What a pipeline remembers of the topics that it has written to, and whether they still hold that.

use std::collections::{BTreeMap, BTreeSet};

use orefine_model::{Error, Result, StateRecord, Stop, StoredState};

use super::log::{TopicLog, UNCOMMITTED};
use super::producer::Producer;
use super::topics::Topics;
use crate::config::KafkaConfig;
use crate::state::{FORMAT, OFFSETS, Offsets};
use orefine_publication::Repartitioned;

use crate::{SinkContext, codes};

/// How many partitions a topic's keys are spread over.
const PARTITIONS: &str = "sink/partitions/";
/// Marks a topic that a running instance found re-created. Offsets could not show that later, once they have grown past
/// the stored ones.
const REPLACED: &str = "sink/replaced/";

#[derive(Default)]
pub struct WrittenTopics {
    offsets: BTreeMap<String, Offsets>,
    partitions: BTreeMap<String, i32>,
    replaced: BTreeSet<String>,
    /// Changes to all this, for the next commit.
    pub unstored: Vec<StateRecord>,
}

/// A topic that lacks records which were sent to it.
pub struct Loss {
    pub topic: String,
    /// The partitions that still reach their stored ends.
    intact: Offsets,
    /// The `acknowledge` entry that accepts this loss, and no later one.
    acknowledgement: String,
}

impl Loss {
    pub fn is_acknowledged(&self, context: &SinkContext) -> bool {
        context.acknowledged.contains(&self.acknowledgement)
    }
}

impl WrittenTopics {
    pub fn read(state: &StoredState) -> Result<Self> {
        fn by_topic<T: serde::de::DeserializeOwned>(state: &StoredState, prefix: &str) -> Result<BTreeMap<String, T>> {
            Ok(state
                .read_all(prefix, &(FORMAT..=FORMAT))?
                .into_iter()
                .map(|(topic, value)| (topic.to_owned(), value))
                .collect())
        }
        Ok(Self {
            offsets: by_topic(state, OFFSETS)?,
            partitions: by_topic(state, PARTITIONS)?,
            replaced: by_topic::<bool>(state, REPLACED)?.into_keys().collect(),
            unstored: Vec::new(),
        })
    }

    pub fn topics(&self) -> impl Iterator<Item = &String> {
        self.offsets.keys()
    }

    /// Whether the pipeline has ever used the topic.
    pub fn knows(&self, topic: &str) -> bool {
        self.offsets.contains_key(topic) || self.partitions.contains_key(topic)
    }

    pub fn offsets(&self, topic: &str) -> Option<&Offsets> {
        self.offsets.get(topic)
    }

    /// How many partitions the topic's keys are spread over.
    pub fn partitions(&self, topic: &str) -> Option<i32> {
        self.partitions.get(topic).copied()
    }

    /// Adopts each known topic's current number of partitions. That number is used for the whole run, so adding
    /// partitions meanwhile moves no key.
    pub fn adopt_partitions(&mut self, topics: &Topics) {
        let known: BTreeSet<_> = self.offsets.keys().chain(self.partitions.keys()).cloned().collect();
        for topic in known {
            if let Some(count) = topics.partitions(&topic) {
                self.set_partitions(&topic, count);
            }
        }
    }

    /// The number of partitions to spread keys over, for a topic that exists.
    pub fn pin_partitions(&mut self, topic: &str, topics: &Topics) -> i32 {
        let present = topics.partitions(topic).unwrap_or(1);
        // A topic that has no records of ours, or that was made anew with fewer partitions, has no key to move.
        let pinned = self.partitions.get(topic).filter(|&&count| count <= present && self.offsets.contains_key(topic));
        let count = pinned.copied().unwrap_or(present);
        self.set_partitions(topic, count);
        count
    }

    fn set_partitions(&mut self, topic: &str, count: i32) {
        if self.partitions.insert(topic.to_owned(), count) != Some(count) {
            self.unstored.push(Self::partitions_record(topic, count));
        }
    }

    pub fn partitions_record(topic: &str, count: i32) -> StateRecord {
        StateRecord::json(format!("{PARTITIONS}{topic}"), FORMAT, &count)
    }

    /// The topics whose keys are spread over another number of partitions than they now have.
    pub fn repartitioned<'a>(&'a self, topics: &'a Topics) -> impl Iterator<Item = Repartitioned> + 'a {
        self.partitions.iter().filter_map(|(topic, &count)| {
            let now = topics.partitions(topic).filter(|&now| now != count)?;
            Some(Repartitioned { topic: topic.clone(), written_with: count as u32, now: now as u32 })
        })
    }

    pub fn offsets_record(topic: &str, ends: &Offsets) -> StateRecord {
        StateRecord::json(format!("{OFFSETS}{topic}"), FORMAT, ends)
    }

    /// Takes note of a commit that held the unstored records, and after which these topics end here.
    pub fn note_commit(&mut self, reached: BTreeMap<String, Offsets>) {
        self.offsets.extend(reached);
        self.unstored.clear();
    }

    pub fn note_replaced(&mut self, topic: &str) {
        self.replaced.insert(topic.to_owned());
        self.unstored.push(StateRecord::json(format!("{REPLACED}{topic}"), FORMAT, &true));
    }

    /// Finds the topics among `names` that end before the offsets that we wrote. Retention and compaction never lower a
    /// partition's end, so those have lost records.
    pub fn find_losses(
        &self,
        config: &KafkaConfig,
        pipeline: &str,
        topics: &Topics,
        names: &BTreeSet<&str>,
        stop: &Stop,
    ) -> Result<Vec<Loss>> {
        let stored: Vec<_> = names.iter().filter_map(|&topic| Some((topic, self.offsets.get(topic)?))).collect();
        if stored.is_empty() {
            return Ok(Vec::new());
        }
        let (mut log, mut present) = (TopicLog::connect(UNCOMMITTED, config, pipeline)?, Vec::new());
        // Selecting a topic also polls the consumer, which it needs in order to log in.
        log.select(stored[0].0, stop)?;
        for &(topic, ends) in &stored {
            match topics.partitions(topic) {
                Some(count) => present.extend(ends.keys().filter(|&&it| it < count).map(|&it| (topic, it))),
                // A listing silently omits topics that the login may not see. Asking by name tells those from deleted
                // ones.
                None if log.select(topic, stop)? => return Err(log.stalled()),
                None => {}
            }
        }
        let found = log.ends_of(&present)?;
        let loss = |(topic, ends): (&str, &Offsets)| {
            let mut intact = if self.replaced.contains(topic) { Offsets::new() } else { ends.clone() };
            intact.retain(|&partition, end| {
                found.get(&(topic.to_owned(), partition)).is_some_and(|found| *found >= *end)
            });
            let acknowledgement = format!("lost:{topic}:{}", ends.values().sum::<i64>());
            (intact != *ends).then(|| Loss { topic: topic.to_owned(), intact, acknowledgement })
        };
        Ok(stored.into_iter().filter_map(loss).collect())
    }

    /// Goes on without the lost records.
    pub fn accept(&mut self, Loss { topic, intact, .. }: Loss) {
        if self.replaced.remove(&topic) {
            self.unstored.push(StateRecord::deletion(format!("{REPLACED}{topic}")));
        }
        if intact.is_empty() {
            self.unstored.push(StateRecord::deletion(format!("{OFFSETS}{topic}")));
            self.offsets.remove(&topic);
        } else {
            self.unstored.push(Self::offsets_record(&topic, &intact));
            self.offsets.insert(topic, intact);
        }
    }
}

pub fn records_lost(losses: &[Loss]) -> Error {
    let topics: Vec<_> = losses.iter().map(|loss| loss.topic.as_str()).collect();
    let texts: Vec<_> = losses.iter().map(|loss| format!("\"{}\"", loss.acknowledgement)).collect();
    let cause = format!("records that were sent to `{}` are gone: it was deleted, or made anew", topics.join("`, `"));
    Error::new(codes::RECORDS_LOST, cause).with_remedy(format!(
        "restore it; or go on without them, and send the rows again with `orefine snapshot TABLE` or \
         `orefine verify --repair`. To go on, add to the top of the config:\n    acknowledge = [{}]",
        texts.join(", ")
    ))
}

pub fn repartitioned(config: &KafkaConfig, state: &StoredState) -> Result<Vec<Repartitioned>> {
    let written = WrittenTopics::read(state)?;
    if written.partitions.is_empty() {
        return Ok(Vec::new());
    }
    let topics = Topics::list(config, &Producer::new(config, None)?, &Stop::default())?;
    Ok(written.repartitioned(&topics).filter(|it| written.offsets.contains_key(&it.topic)).collect())
}
