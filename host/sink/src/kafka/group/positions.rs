//! Where a worker goes on in each partition that it is given.
//!
//! The group's committed offset decides. But Kafka forgets that after the group has been empty for some days, and when
//! a topic is deleted. To begin again unasked would repeat or lose records, so each commit also copies its offsets to a
//! compacted topic, with the id of the input topic that they belong to.

use std::collections::BTreeMap;
use std::time::Duration;

use orefine_model::{Error, Event, Result, StateRecord, Stop, StoredState};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use crate::kafka::client::{ClientCallbacks, denied};
use crate::kafka::description::describe;
use crate::kafka::log::{offsets_at, read_to_end};
use crate::kafka::state_log::record_of;
use crate::relay::{KafkaRecord, Relay, may_begin_anywhere};
use crate::{OwnTopic, codes};

const FORMAT: u32 = 1;
/// Offsets in an open transaction hold up the answer. Between tries the worker must serve its group.
const COMMITTED_TIMEOUT: Duration = Duration::from_secs(5);

/// A topic and the number of a partition.
pub type PartitionKey = (String, i32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PartitionPosition {
    /// The first offset that is not dealt with.
    pub next: i64,
    /// The last record before that, unless it is a tombstone. It is read again, since a tombstone may follow it.
    pub previous: Option<i64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct OffsetCopy {
    topic_id: String,
    position: PartitionPosition,
}

/// Where a partition is taken up.
pub struct PartitionStart {
    pub position: PartitionPosition,
    /// Whether the group has that very position.
    pub is_committed: bool,
    pub end: i64,
    pub topic_id: String,
}

impl PartitionPosition {
    pub fn at(next: i64) -> Self {
        Self { next, previous: None }
    }

    pub fn after(record: &KafkaRecord<'_>) -> Self {
        Self { next: record.offset + 1, previous: record.value.map(|_| record.offset) }
    }

    pub fn add_to(self, offsets: &mut TopicPartitionList, topic: &str, partition: i32) {
        let mut element = offsets.add_partition(topic, partition);
        element.set_offset(Offset::Offset(self.next)).expect("no offset is negative");
        element.set_metadata(serde_json::json!({"version": FORMAT, "previous": self.previous}).to_string());
    }

    pub fn copy(self, topic: &str, partition: i32, topic_id: &str) -> StateRecord {
        StateRecord::json(
            copy_key(topic, partition),
            FORMAT,
            &OffsetCopy { topic_id: topic_id.to_owned(), position: self },
        )
    }
}

fn copy_key(topic: &str, partition: i32) -> String {
    format!("{topic}/{partition}")
}

pub fn read_copies(relay: &Relay, stop: &Stop) -> Result<StoredState> {
    let (mut copies, pipeline) = (StoredState::default(), &relay.context.pipeline);
    read_to_end(&relay.kafka, pipeline, &OwnTopic::Offsets.name(pipeline), stop, |it| copies.apply(record_of(&it)))?;
    Ok(copies)
}

/// The group's offsets. A consumer at `read_committed` gets none that an open transaction may yet change.
pub fn committed(
    consumer: &BaseConsumer<ClientCallbacks>,
    partitions: &[(&str, i32)],
) -> Result<BTreeMap<PartitionKey, PartitionPosition>> {
    let failed = |error: rdkafka::error::KafkaError| match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::GroupAuthorizationFailed) => denied(error),
        _ => consumer.context().explain(error, "asking for the group's offsets, which an open transaction can hold up"),
    };
    let (mut asked, mut positions) = (TopicPartitionList::new(), BTreeMap::new());
    partitions.iter().for_each(|&(topic, partition)| _ = asked.add_partition(topic, partition));
    if partitions.is_empty() {
        return Ok(positions);
    }
    for element in consumer.committed_offsets(asked, COMMITTED_TIMEOUT).map_err(failed)?.elements() {
        element.error().map_err(failed)?;
        if let Offset::Offset(next) = element.offset() {
            // Kafka's own tools set offsets without it.
            let metadata: serde_json::Value = serde_json::from_str(element.metadata()).unwrap_or_default();
            let previous = metadata["previous"].as_i64().filter(|&previous| previous < next);
            positions.insert((element.topic().to_owned(), element.partition()), PartitionPosition { next, previous });
        }
    }
    Ok(positions)
}

pub fn topic_ids(
    consumer: &BaseConsumer<ClientCallbacks>,
    partitions: &[(&str, i32)],
    relay: &Relay,
) -> Result<BTreeMap<String, String>> {
    let topics: std::collections::BTreeSet<_> = partitions.iter().map(|(topic, _)| *topic).collect();
    if topics.is_empty() {
        return Ok(BTreeMap::new());
    }
    let described = describe(consumer.client(), &Vec::from_iter(topics), relay.kafka.connect_timeout())?;
    Ok(described.into_iter().map(|(topic, description)| (topic, description.id)).collect())
}

pub struct StartLocator<'a> {
    pub relay: &'a Relay,
    pub state: &'a StoredState,
    /// Whether a broker has just said that an offset does not exist. Otherwise an end may only be lagging.
    pub doubts_ends: bool,
    /// Gets a line for each loss that the operator has accepted.
    pub events: &'a mut Vec<Event>,
}

impl StartLocator<'_> {
    /// Fails if records that were never sent are gone.
    pub fn starts(
        &mut self,
        consumer: &BaseConsumer<ClientCallbacks>,
        partitions: &[(&str, i32)],
        stop: &Stop,
    ) -> Result<BTreeMap<PartitionKey, PartitionStart>> {
        let (committed, time_limit) = (committed(consumer, partitions)?, self.relay.kafka.connect_timeout());
        let copies =
            if committed.len() < partitions.len() { read_copies(self.relay, stop)? } else { StoredState::default() };
        let ids = topic_ids(consumer, partitions, self.relay)?;
        let firsts = offsets_at(consumer, partitions, Offset::Beginning, time_limit)?;
        let mut starts = BTreeMap::new();
        for (key, end) in offsets_at(consumer, partitions, Offset::End, time_limit)? {
            let (topic_id, first) = (ids.get(&key.0).cloned().unwrap_or_default(), firsts[&key]);
            let position = match (committed.get(&key), copies.read::<OffsetCopy>(&copy_key(&key.0, key.1), FORMAT)?) {
                (Some(&position), _) => position,
                (None, Some(copy)) if copy.topic_id == topic_id => copy.position,
                (None, Some(_)) => {
                    let cause =
                        "the topic was deleted and made anew, and records that were not sent may have gone with it";
                    self.accept_loss(&key, format!("gap:{}:{topic_id}", key.0), cause, first)?
                }
                (None, None) => PartitionPosition::at(if may_begin_anywhere(self.state, &key.0) { first } else { 0 }),
            };
            let position = self.within(&key, position, first, end)?;
            starts.insert(
                key.clone(),
                PartitionStart { is_committed: committed.get(&key) == Some(&position), position, end, topic_id },
            );
        }
        Ok(starts)
    }

    fn within(
        &mut self,
        key: &PartitionKey,
        position: PartitionPosition,
        first: i64,
        end: i64,
    ) -> Result<PartitionPosition> {
        let (next, text) = (position.next, format!("gap:{}:{}:{}", key.0, key.1, position.next));
        if next < first {
            let cause = format!("the records from offset {next} to {} were removed before they were sent", first - 1);
            self.accept_loss(key, text, &cause, first)
        } else if next > end && self.doubts_ends {
            self.accept_loss(
                key,
                text,
                &format!("the partition ends at offset {end}, before the committed offset {next}"),
                end,
            )
        } else {
            Ok(PartitionPosition { previous: position.previous.filter(|&previous| previous >= first), ..position })
        }
    }

    fn accept_loss(
        &mut self,
        (topic, partition): &PartitionKey,
        text: String,
        cause: &str,
        next: i64,
    ) -> Result<PartitionPosition> {
        let place = format!("topic {topic}, partition {partition}");
        self.relay.consent_to(text).map_err(|line| {
            Error::new(codes::INPUT_GAP, cause).at(&place).with_remedy(format!(
                "to go on from offset {next}, put this at the top of the config, and then have the source send the table \
                 again:\n          {line}"
            ))
        })?;
        self.events.push(Event::new("skip", None, format!("{place}: {cause}")));
        Ok(PartitionPosition::at(next))
    }
}
