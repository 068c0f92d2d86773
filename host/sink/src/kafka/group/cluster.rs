//! The input topics as they are now, seen without joining the group.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use orefine_model::{Error, Result, Stop};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{consumer, headers_of, record_of};
use crate::check::{acl, plan_on_kafka};
use crate::kafka::client::{ClientCallbacks, denied, group_id};
use crate::kafka::description::describe;
use crate::kafka::log::{COMMITTED, offsets_at, withholds_records};
use crate::kafka::producer::Producer;
use crate::kafka::topics::Topics;
use crate::registry::Registry;
use crate::relay::{OutputSchemas, Partition, Records, Relay};
use crate::{OwnTopic, SinkFinding, SinkPlan, codes};

/// How far back from a partition's end records are looked for, in steps. Markers and aborted records have offsets too.
const SAMPLE_WINDOWS: [i64; 3] = [16, 1024, 65_536];

pub struct Cluster {
    pub(super) relay: Relay,
    pub(super) producer: Producer,
    pub(super) topics: Topics,
    pub(super) stop: Stop,
}

/// The newest records with a value of each partition, one in each element.
type NewestRecords = BTreeMap<(String, i32), VecDeque<Records>>;

impl Cluster {
    pub fn connect(relay: &Relay, stop: &Stop) -> Result<Self> {
        let producer = Producer::new(&relay.kafka, None)?;
        let topics = Topics::list(&relay.kafka, &producer, stop)?;
        Ok(Self { relay: relay.clone(), producer, topics, stop: stop.clone() })
    }

    pub fn refresh(&mut self) -> Result<()> {
        self.topics = Topics::list(&self.relay.kafka, &self.producer, &self.stop)?;
        Ok(())
    }

    /// The topics that match, each with its number of partitions, as of the last refresh.
    pub fn input_topics(&self) -> impl Iterator<Item = (&str, i32)> {
        let matching = self.topics.names().filter(|name| self.relay.source.reads(name));
        matching.filter_map(|name| Some((name, self.topics.partitions(name)?)))
    }

    pub(super) fn input_partitions(&self) -> Vec<(&str, i32)> {
        self.input_topics().flat_map(|(topic, count)| (0..count).map(move |number| (topic, number))).collect()
    }

    /// Asks again if the topic is new.
    pub fn partition_count(&mut self, topic: &str) -> Result<i32> {
        if self.topics.partitions(topic).is_none() {
            self.refresh()?;
        }
        let unknown = || self.producer.client().context().unavailable(format_args!("`{topic}` is not known yet"));
        self.topics.partitions(topic).ok_or_else(unknown)
    }

    /// Up to `count` of the newest records of each input partition, without tombstones.
    pub fn newest_records(&self, count: usize) -> Result<Records> {
        let (consumer, partitions) = (consumer(&self.relay, COMMITTED)?, self.input_partitions());
        // The consumer logs in only when it is polled.
        consumer.poll(Duration::ZERO);
        let time_limit = self.relay.kafka.connect_timeout();
        let starts = offsets_at(&consumer, &partitions, Offset::Beginning, time_limit)?;
        let mut ends = offsets_at(&consumer, &partitions, Offset::End, time_limit)?;
        let mut sample = NewestRecords::new();
        for window in SAMPLE_WINDOWS.map(|window| window.saturating_add(count as i64 * 2)) {
            ends.retain(|partition, end| {
                starts[partition] < *end && sample.get(partition).is_none_or(VecDeque::is_empty)
            });
            let firsts = ends.iter().map(|(partition, end)| (partition.clone(), (end - window).max(starts[partition])));
            self.read_tails(&consumer, &firsts.collect(), ends.clone(), count, &mut sample)?;
        }
        let mut records = Records::default();
        sample.values().flatten().for_each(|one| records.push(one.get(0), one.headers(0)));
        Ok(records)
    }

    fn read_tails(
        &self,
        consumer: &BaseConsumer<ClientCallbacks>,
        firsts: &BTreeMap<(String, i32), i64>,
        mut ends: BTreeMap<(String, i32), i64>,
        count: usize,
        sample: &mut NewestRecords,
    ) -> Result<()> {
        let failed = |error| consumer.context().explain(error, "reading the newest records");
        let offsets = firsts.iter().map(|(partition, &first)| (partition.clone(), Offset::Offset(first)));
        super::fetcher::assign(consumer, &TopicPartitionList::from_topic_map(&offsets.collect()).map_err(failed)?)?;
        let mut last_progress = Instant::now();
        while !ends.is_empty() {
            match consumer.poll(Duration::from_millis(20)) {
                Some(Ok(message)) => {
                    let key = (message.topic().to_owned(), message.partition());
                    let Some(&end) = ends.get(&key) else { continue };
                    if message.payload().is_some() {
                        let (mut one, partition) =
                            (Records::default(), Partition { topic: key.0.clone(), number: key.1 });
                        one.push(record_of(&message, &Arc::new(partition)), headers_of(&message));
                        let newest = sample.entry(key.clone()).or_default();
                        newest.push_back(one);
                        newest.drain(..newest.len().saturating_sub(count));
                    }
                    if message.offset() + 1 >= end {
                        ends.remove(&key);
                    }
                    last_progress = Instant::now();
                }
                Some(Err(error)) if error.rdkafka_error_code().is_some_and(withholds_records) => {
                    return Err(failed(error));
                }
                _ if last_progress.elapsed() > self.relay.kafka.connect_timeout() => {
                    return Err(consumer.context().unavailable("the newest records cannot be read"));
                }
                // A partition that ends in a transaction's marker shows that only in the position.
                _ => {
                    let positions = consumer.position().map_err(failed)?.to_topic_map();
                    ends.retain(|key, end| positions.get(key).and_then(|it| it.to_raw()).is_none_or(|it| it < *end));
                }
            }
        }
        Ok(())
    }

    /// Fails if a registry would refuse one of the schemas. It registers nothing.
    pub fn try_schemas(&self, schemas: &OutputSchemas) -> Result<()> {
        let Some(registry) = Registry::new(&self.relay.kafka)? else { return Ok(()) };
        let mut parts = schemas.key.iter().map(|schema| ("key", schema)).chain([("value", &schemas.value)]);
        let tried = parts
            .try_for_each(|(part, schema)| registry.try_out(&registry.subject(&schemas.topic, part, schema), schema));
        tried.map_err(|error| error.in_table(&schemas.table.name))
    }

    /// The topics and the rights that the workers need.
    pub fn plan(&self, outputs: &[OutputSchemas]) -> SinkPlan {
        let (kafka, pipeline) = (&self.relay.kafka, &self.relay.context.pipeline);
        let streams: Vec<_> = outputs.iter().map(|schemas| schemas.to_stream(&schemas.topic)).collect();
        let own =
            super::shared_state::own_topics(&self.relay).into_iter().chain([OwnTopic::State, OwnTopic::DeadLetters]);
        let mut plan = plan_on_kafka(kafka, pipeline, &streams, own);
        plan.acls.extend(self.input_topics().map(|(topic, _)| acl("Topic", topic, &["Read", "Describe"])));
        plan.acls.push(acl("Group", &group_id(kafka, pipeline), &["Read", "Describe"]));
        plan.acls.push(acl("TransactionalId", &format!("{pipeline}*"), &["Write", "Describe"]));
        plan
    }

    pub fn check(&self, outputs: &[OutputSchemas]) -> Vec<SinkFinding> {
        let streams: Vec<_> = outputs.iter().map(|schemas| schemas.to_stream(&schemas.topic)).collect();
        let mut findings = vec![SinkFinding::of("input topics", self.check_input())];
        findings.extend(crate::kafka::check(&self.relay.kafka, &self.relay.context, &streams));
        findings
    }

    fn check_input(&self) -> Result<String> {
        let topics: Vec<_> = self.input_topics().map(|(topic, _)| topic).collect();
        if topics.is_empty() {
            return Err(Error::new(codes::TOPIC_UNFIT, "no topic matches `topics` in [source.kafka]").with_remedy(
                "check the patterns and the login's right to describe the topics; workers wait for the first",
            ));
        }
        let described = describe(self.producer.client(), &topics, self.relay.kafka.connect_timeout())?;
        match described.iter().find(|(_, description)| !description.may_read) {
            Some((topic, _)) => Err(denied(format_args!("the login lacks Read on `{topic}`"))),
            None => Ok(format!("{} match, with {} partitions", topics.len(), self.input_partitions().len())),
        }
    }
}
