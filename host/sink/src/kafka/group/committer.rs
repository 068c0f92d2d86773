//! One worker's transactions: output records, the input's offsets and ops events, all or none.

use std::sync::Arc;

use orefine_model::{Backoff, Batch, Error, Event, Result, StateRecord, Stop};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use crate::kafka::client::Tag;
use crate::kafka::producer::Producer;
use crate::relay::{Records, Relay};
use crate::{OwnTopic, codes, notices};

pub struct Committer {
    relay: Relay,
    transactional_id: String,
    /// `None` at first, and after a failure that leaves it of no use.
    producer: Option<Producer>,
    stop: Stop,
}

/// Offsets to commit, their copies, and the member that has read up to them.
pub struct OffsetsToCommit<'a> {
    pub list: TopicPartitionList,
    pub copies: Vec<StateRecord>,
    pub member: &'a Arc<ConsumerGroupMetadata>,
}

impl Committer {
    /// Each worker has a transactional id of its own. So a worker that has lost its partitions is fenced by the group's
    /// generation, and not by that id.
    pub fn new(relay: &Relay, stop: &Stop) -> Self {
        let transactional_id = format!("{}.worker-{}", relay.context.pipeline, uuid::Uuid::new_v4().simple());
        Self { relay: relay.clone(), transactional_id, producer: None, stop: stop.clone() }
    }

    /// Ends this worker's last transaction for good, one way or the other, so that the group's offsets say which.
    pub fn settle(&mut self) -> Result<&Producer> {
        if let Some(producer) = self.producer.take() {
            return Ok(self.producer.insert(producer));
        }
        let producer = Producer::new(&self.relay.kafka, Some(&self.transactional_id))?;
        producer.init(&mut self.relay.backoff(), &self.stop)?;
        Ok(self.producer.insert(producer))
    }

    /// After a transient error it is not known whether the commit holds.
    pub fn commit(&mut self, records: &Records, notices: &Batch, offsets: Option<&OffsetsToCommit<'_>>) -> Result<()> {
        self.settle()?;
        let producer = self.producer.take().expect("it was just made");
        let outcome = self.try_commit(&producer, records, notices, offsets);
        let is_usable = outcome.is_ok() || producer.abort(&mut Backoff::new(Default::default()), &self.stop).is_ok();
        let outcome = outcome.map_err(|error| match error.code() {
            // No one else has the id, so it was the broker that ended the transaction.
            Some(codes::OTHER_INSTANCE) => producer.client().context().unavailable("a transaction timed out"),
            _ => error,
        });
        self.producer = Some(producer).filter(|_| is_usable);
        outcome
    }

    pub fn announce(&mut self, event: Event) {
        let notices = Batch { events: vec![event], ..Batch::default() };
        if let Err(error) = self.commit(&Records::default(), &notices, None) {
            tracing::warn!("an ops event could not be sent: {}", error.cause());
        }
    }

    /// After a transient error Kafka is likely to be down, so that is left unsaid.
    pub fn announce_stop(&mut self, error: &Error) {
        if !error.is_transient() {
            let reason = error.code().map_or("wrong config".into(), |code| code.to_string());
            self.announce(Event::new("stop", error.table(), reason));
        }
    }

    fn try_commit(
        &self,
        producer: &Producer,
        records: &Records,
        notices: &Batch,
        offsets: Option<&OffsetsToCommit<'_>>,
    ) -> Result<()> {
        let (pipeline, stop, mut backoff) = (&self.relay.context.pipeline, &self.stop, self.relay.backoff());
        producer.begin()?;
        for (index, record) in records.iter().enumerate() {
            let add = |headers: Option<OwnedHeaders>, (name, value): (&[u8], Option<&[u8]>)| {
                let headers = headers.unwrap_or_default();
                Some(headers.insert(Header { key: &String::from_utf8_lossy(name), value }))
            };
            let message = BaseRecord {
                topic: &record.partition.topic,
                partition: Some(record.partition.number),
                key: record.key,
                payload: record.value,
                timestamp: record.timestamp,
                headers: records.headers(index).fold(None, add),
                delivery_opaque: Tag::Untracked,
            };
            producer.enqueue(message, stop)?;
        }
        for (own, notice) in notices::of_batch(pipeline, notices) {
            producer.send_own(&own.name(pipeline), pipeline.as_bytes(), Some(&notice), stop)?;
        }
        if let Some(OffsetsToCommit { list, copies, member }) = offsets {
            let topic = OwnTopic::Offsets.name(pipeline);
            copies
                .iter()
                .try_for_each(|copy| producer.send_own(&topic, copy.key.as_bytes(), copy.value.as_deref(), stop))?;
            producer.flush(stop)?;
            producer.send_offsets(list, member, &mut backoff, stop)?;
        }
        producer.commit(&mut backoff, stop)
    }
}
