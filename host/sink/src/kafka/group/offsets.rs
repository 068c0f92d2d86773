//! The group's offsets, for the commands that show and move them.

use orefine_model::{Error, Result, StateRecord, Stop};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use serde::Serialize;

use super::positions::{self, PartitionPosition};
use super::{Cluster, consumer};
use crate::kafka::client::ClientCallbacks;
use crate::kafka::log::{COMMITTED, UNCOMMITTED, offsets_at};
use crate::kafka::topic_plans::own_topic;
use crate::relay::Relay;
use crate::{OwnTopic, codes};

pub struct GroupOffsets {
    cluster: Cluster,
    consumer: BaseConsumer<ClientCallbacks>,
}

#[derive(Clone, Serialize)]
pub struct PartitionStatus {
    pub topic: String,
    pub partition: i32,
    /// The first offset that is not sent. `None` if the group has none.
    pub next: Option<i64>,
    pub first: i64,
    pub end: i64,
}

/// Where to go on.
#[derive(Clone)]
pub enum OffsetMove {
    Earliest,
    End,
    To { topic: String, partition: i32, offset: i64 },
}

impl PartitionStatus {
    /// How many offsets are not dealt with. Transactions' markers have offsets too.
    pub fn backlog(&self) -> i64 {
        (self.end - self.next.unwrap_or(self.first)).max(0)
    }
}

impl GroupOffsets {
    pub fn connect(relay: &Relay) -> Result<Self> {
        let (cluster, consumer) = (Cluster::connect(relay, &Stop::default())?, consumer(relay, COMMITTED)?);
        // The consumer logs in only when it is polled.
        consumer.poll(std::time::Duration::ZERO);
        Ok(Self { cluster, consumer })
    }

    /// It waits for no open transaction, so the workers may be running.
    pub fn read(&self) -> Result<Vec<PartitionStatus>> {
        let (partitions, relay) = (self.cluster.input_partitions(), &self.cluster.relay);
        let uncommitted_reader = consumer(relay, UNCOMMITTED)?;
        uncommitted_reader.poll(std::time::Duration::ZERO);
        let (committed, time_limit) =
            (positions::committed(&uncommitted_reader, &partitions)?, relay.kafka.connect_timeout());
        let firsts = offsets_at(&self.consumer, &partitions, Offset::Beginning, time_limit)?;
        let status = |(key, end): ((String, i32), i64)| PartitionStatus {
            next: committed.get(&key).map(|position| position.next),
            first: firsts[&key],
            topic: key.0,
            partition: key.1,
            end,
        };
        Ok(offsets_at(&self.consumer, &partitions, Offset::End, time_limit)?.into_iter().map(status).collect())
    }

    /// Each partition that would move, with its new offset.
    pub fn plan(&self, wanted: &OffsetMove) -> Result<Vec<(PartitionStatus, i64)>> {
        let statuses = self.read()?.into_iter();
        let OffsetMove::To { topic, partition, offset } = wanted else {
            let place = |it: &PartitionStatus| if matches!(wanted, OffsetMove::Earliest) { it.first } else { it.end };
            return Ok(statuses.map(|it| (it.clone(), place(&it))).filter(|(it, to)| it.next != Some(*to)).collect());
        };
        match statuses.into_iter().find(|it| it.topic == *topic && it.partition == *partition) {
            Some(status) if (status.first..=status.end).contains(offset) => Ok(vec![(status, *offset)]),
            Some(PartitionStatus { first, end, .. }) => Err(Error::usage(format!(
                "partition {partition} of `{topic}` has only the offsets from {first} to {end}"
            ))),
            None => Err(Error::usage(format!("the input has no partition {partition} of `{topic}`"))),
        }
    }

    /// The broker refuses this while the group has members.
    pub fn set(&mut self, moves: &[(PartitionStatus, i64)]) -> Result<()> {
        let partitions: Vec<_> = moves.iter().map(|(it, _)| (it.topic.as_str(), it.partition)).collect();
        // This waits out a dead worker's open transaction, which could otherwise overwrite the new offsets.
        let backoff = orefine_model::Backoff::new(self.cluster.relay.kafka.transaction_timeout() * 2);
        backoff.retry(&self.cluster.stop, || positions::committed(&self.consumer, &partitions))?;
        let ids = positions::topic_ids(&self.consumer, &partitions, &self.cluster.relay)?;
        let (mut offsets, mut copies) = (TopicPartitionList::new(), Vec::new());
        for (PartitionStatus { topic, partition, .. }, next) in moves {
            PartitionPosition::at(*next).add_to(&mut offsets, topic, *partition);
            copies.push(PartitionPosition::at(*next).copy(
                topic,
                *partition,
                ids.get(topic).map_or("", String::as_str),
            ));
        }
        if !moves.is_empty() {
            self.consumer.commit(&offsets, CommitMode::Sync).map_err(|error| {
                Error::new(codes::OTHER_INSTANCE, format!("the group's offsets cannot be set: {error}"))
                    .with_remedy("stop all workers; one that was killed counts as a member for `session.timeout.ms`")
            })?;
        }
        self.store_copies(&copies)
    }

    fn store_copies(&mut self, copies: &[StateRecord]) -> Result<()> {
        let Cluster { relay, producer, topics, stop } = &mut self.cluster;
        let plan = own_topic(&relay.kafka, &relay.context.pipeline, OwnTopic::Offsets);
        topics.ensure(std::slice::from_ref(&plan), producer, stop)?;
        copies
            .iter()
            .try_for_each(|copy| producer.send_own(&plan.name, copy.key.as_bytes(), copy.value.as_deref(), stop))?;
        producer.flush(stop)
    }
}
