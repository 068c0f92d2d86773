//! Which keys have been written since a repair compared their topic. Their newer records must not be deleted.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use orefine_model::{Result, Stop};
use rdkafka::Message;
use rdkafka::message::Headers;

use super::deletions::REPAIR_HEADER;
use super::log::{TopicLog, UNCOMMITTED};
use crate::config::KafkaConfig;

/// The most keys to cache, which take about 20 MB. Beyond that nothing is cached, and each part of a repair reads the
/// same records again.
const MOST_KEPT: usize = 1_500_000;

/// Keys in their partitions, as 64-bit hashes.
#[derive(Default)]
pub struct KeySet(HashSet<u64>);

impl KeySet {
    pub fn insert(&mut self, topic: &str, partition: i32, key: &[u8]) {
        self.0.insert(hash(topic, partition, key));
    }

    pub fn contains(&self, topic: &str, partition: i32, key: &[u8]) -> bool {
        self.0.contains(&hash(topic, partition, key))
    }
}

fn hash(topic: &str, partition: i32, key: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((topic, partition, key))
}

/// For each topic and partition, the offsets that follow the comparison.
pub type Tails<'a> = BTreeMap<&'a str, BTreeMap<i32, Range<i64>>>;

/// A repair comes in many parts, so what was read for one is kept for the next.
#[derive(Default)]
pub struct WrittenSince {
    /// The offsets that `keys` covers.
    read: HashMap<(String, i32), Range<i64>>,
    keys: KeySet,
    has_overflowed: bool,
    /// The partitions that have lost records since the comparison. Those records may have had any key.
    cut: HashSet<(String, i32)>,
}

impl WrittenSince {
    /// Afterwards [`Self::contains`] is right for the `wanted` keys. Aborted records count, as their changes come again.
    pub fn read(
        &mut self,
        config: &KafkaConfig,
        pipeline: &str,
        tails: Tails<'_>,
        wanted: &KeySet,
        stop: &Stop,
    ) -> Result<()> {
        let is_of_other_comparison = tails.iter().any(|(&topic, tails)| {
            let earlier = |partition: i32| self.read.get(&(topic.to_owned(), partition));
            tails.iter().any(|(&partition, tail)| earlier(partition).is_some_and(|read| read.start != tail.start))
        });
        if self.has_overflowed || is_of_other_comparison {
            *self = Self::default();
        }
        let mut connection = None;
        for (topic, tails) in tails {
            let unread = tails.iter().map(|(&partition, tail)| {
                (partition, self.read.get(&(topic.to_owned(), partition)).map_or(tail.start, |read| read.end)..tail.end)
            });
            let unread: BTreeMap<_, _> = unread.filter(|(_, range)| !range.is_empty()).collect();
            if !unread.is_empty() {
                let log = match &mut connection {
                    Some(log) => log,
                    none => none.insert(TopicLog::connect(UNCOMMITTED, config, pipeline)?),
                };
                self.scan(log, topic, &unread, wanted, stop)?;
            }
            self.read.extend(tails.into_iter().map(|(partition, tail)| ((topic.to_owned(), partition), tail)));
        }
        Ok(())
    }

    fn scan(
        &mut self,
        log: &mut TopicLog,
        topic: &str,
        ranges: &BTreeMap<i32, Range<i64>>,
        wanted: &KeySet,
        stop: &Stop,
    ) -> Result<()> {
        if !log.select(topic, stop)? {
            self.cut.extend(ranges.keys().map(|&partition| (topic.to_owned(), partition)));
            return Ok(());
        }
        self.cut.extend(log.start_within(ranges, stop)?.into_iter().map(|partition| (topic.to_owned(), partition)));
        while let Some(message) = log.next(stop)? {
            // Skip the repair's own deletes, or a large repair would fill the set with them.
            let is_repairs = message.headers().is_some_and(|all| all.iter().any(|it| it.key == REPAIR_HEADER));
            let Some(key) = message.key().filter(|_| !is_repairs) else { continue };
            self.has_overflowed |= self.keys.0.len() >= MOST_KEPT;
            if !self.has_overflowed || wanted.contains(topic, message.partition(), key) {
                self.keys.insert(topic, message.partition(), key);
            }
        }
        Ok(())
    }

    pub fn contains(&self, topic: &str, partition: i32, key: &[u8]) -> bool {
        self.keys.contains(topic, partition, key) || self.cut.contains(&(topic.to_owned(), partition))
    }
}
