//! Fetches the records of the partitions that the group has given this worker, in chunks.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use orefine_model::metrics::PartitionBacklog;
use orefine_model::{Error, Result};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Message, Offset, TopicPartitionList, bindings as native};

use super::positions::{PartitionKey, PartitionPosition, PartitionStart};
use super::{headers_of, record_of};
use crate::kafka::client::{ClientCallbacks, denied};
use crate::kafka::log::{offsets_at, withholds_records};
use crate::relay::{KafkaRecord, Partition, Records};
use crate::{codes, lock};

/// What the group has decided.
pub enum Rebalance {
    Revoked,
    Assigned(Assignment),
}

pub struct Assignment {
    pub partitions: Vec<PartitionKey>,
    /// The generation in which the partitions were given. A commit under it fails once any later one has begun.
    pub member: Arc<ConsumerGroupMetadata>,
}

/// No transaction is open while the consumer is polled, so a rebalance never falls inside one. It fetches nothing yet:
/// the worker first finds out where to go on.
impl ConsumerContext for ClientCallbacks {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let mut rebalance = Rebalance::Revoked;
        // These calls fail only once the consumer is closing.
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let _ = consumer.assign(&TopicPartitionList::new());
            // A worker that was paused may have been thrown out already. A broker takes offsets that come with no
            // member id from anyone, so that would fence nothing.
            if let Some(member) = consumer.group_metadata().filter(|_| has_member_id(consumer)) {
                let partitions =
                    partitions.elements().iter().map(|it| (it.topic().to_owned(), it.partition())).collect();
                rebalance = Rebalance::Assigned(Assignment { partitions, member: Arc::new(member) });
            }
        } else {
            let _ = consumer.unassign();
        }
        *lock(&self.rebalance) = Some(rebalance);
    }
}

fn has_member_id(consumer: &BaseConsumer<ClientCallbacks>) -> bool {
    let client = consumer.client().native_ptr();
    // SAFETY: the client is alive, and the text that it gives is ours to free.
    unsafe {
        let id = native::rd_kafka_memberid(client);
        let has_id = !id.is_null() && !CStr::from_ptr(id).is_empty();
        if !id.is_null() {
            native::rd_kafka_mem_free(client, id.cast());
        }
        has_id
    }
}

/// Fetches from these offsets and no others. librdkafka forgets the earlier positions in its own time, and one that was
/// taken for a new one would skip records, so this waits until they are gone.
pub fn assign(consumer: &BaseConsumer<ClientCallbacks>, offsets: &TopicPartitionList) -> Result<()> {
    let (failed, began) = (|error| consumer.context().explain(error, "choosing what to fetch"), Instant::now());
    consumer.assign(offsets).map_err(failed)?;
    while consumer.position().map_err(failed)?.elements().iter().any(|it| it.offset() != Offset::Invalid) {
        if began.elapsed() > Duration::from_secs(10) {
            return Err(consumer.context().unavailable("fetching does not stop"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Records, and where the partitions stand once they are dealt with.
#[derive(Default)]
pub struct RecordChunk {
    pub records: Records,
    /// Only those that have moved.
    pub positions: BTreeMap<Arc<Partition>, PartitionPosition>,
}

pub enum PollOutcome {
    Record,
    Nothing,
    /// A broker no longer has an offset that was asked for.
    OutOfRange,
}

struct PartitionCursor {
    partition: Arc<Partition>,
    topic_id: String,
    /// After all that was fetched, after the last chunk, and as committed.
    fetched: PartitionPosition,
    handed_over: Option<PartitionPosition>,
    committed: i64,
    end: i64,
    last: LastRecord,
}

/// The key and value of the record at [`PartitionPosition::previous`].
enum LastRecord {
    /// There is none, or it has yet to be read again.
    Unknown,
    InChunk(usize),
    Kept(Option<Vec<u8>>, Vec<u8>),
}

pub struct RecordFetcher {
    pub consumer: BaseConsumer<ClientCallbacks>,
    /// In the order of their partitions.
    cursors: Vec<PartitionCursor>,
    /// The cursor of the last record. The next one is most likely from the same partition.
    current: usize,
    pub is_fetching: bool,
    records: Records,
}

impl RecordFetcher {
    pub fn new(consumer: BaseConsumer<ClientCallbacks>) -> Self {
        Self { consumer, cursors: Vec::new(), current: 0, is_fetching: false, records: Records::default() }
    }

    pub fn take_rebalance(&self) -> Option<Rebalance> {
        lock(&self.consumer.context().rebalance).take()
    }

    /// Forgets all that was fetched, and goes on from these places once [`Self::resume`] is called.
    pub fn reset(&mut self, starts: BTreeMap<PartitionKey, PartitionStart>) -> Result<()> {
        let cursor = |((topic, number), PartitionStart { position, is_committed, end, topic_id })| PartitionCursor {
            partition: Arc::new(Partition { topic, number }),
            fetched: position,
            handed_over: is_committed.then_some(position),
            committed: position.next,
            last: LastRecord::Unknown,
            topic_id,
            end,
        };
        (self.cursors, self.records) = (starts.into_iter().map(cursor).collect(), Records::default());
        self.pause()
    }

    /// Lets the consumer be polled for the group's sake alone. What librdkafka has fetched ahead is dropped.
    pub fn pause(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.is_fetching, false) {
            true => assign(&self.consumer, &TopicPartitionList::new()),
            false => Ok(()),
        }
    }

    pub fn resume(&mut self) -> Result<()> {
        if self.is_fetching || self.cursors.is_empty() {
            return Ok(());
        }
        let mut offsets = TopicPartitionList::new();
        for PartitionCursor { partition, fetched, last, .. } in &self.cursors {
            let from = fetched.previous.filter(|_| matches!(last, LastRecord::Unknown)).unwrap_or(fetched.next);
            PartitionPosition::at(from).add_to(&mut offsets, &partition.topic, partition.number);
        }
        self.is_fetching = true;
        assign(&self.consumer, &offsets)
    }

    /// How many records wait for the next chunk, and their bytes.
    pub fn waiting(&self) -> (usize, usize) {
        (self.records.len(), self.records.size())
    }

    pub fn poll(&mut self, timeout: Duration) -> Result<PollOutcome> {
        use RDKafkaErrorCode::{AutoOffsetReset, GroupAuthorizationFailed, LogTruncation, OffsetOutOfRange};
        let error = match self.consumer.poll(timeout) {
            Some(Ok(message)) if self.is_fetching => {
                let is_its = |cursor: &PartitionCursor| {
                    (&*cursor.partition.topic, cursor.partition.number).cmp(&(message.topic(), message.partition()))
                };
                if !self.cursors.get(self.current).is_some_and(|cursor| is_its(cursor).is_eq()) {
                    let Ok(index) = self.cursors.binary_search_by(is_its) else { return Ok(PollOutcome::Nothing) };
                    self.current = index;
                }
                self.cursors[self.current].take(&message, &mut self.records);
                return Ok(PollOutcome::Record);
            }
            Some(Err(error)) => error,
            _ => return Ok(PollOutcome::Nothing),
        };
        match error.rdkafka_error_code() {
            Some(AutoOffsetReset | OffsetOutOfRange | LogTruncation) => Ok(PollOutcome::OutOfRange),
            Some(GroupAuthorizationFailed | RDKafkaErrorCode::TopicAuthorizationFailed) => Err(denied(error)),
            code if code.is_some_and(withholds_records) || matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                Err(Error::new(codes::KAFKA_FAILED, format!("the input cannot be read on without a loss: {error}"))
                    .with_remedy("see the brokers' logs; `orefine offsets show` has the positions"))
            }
            // librdkafka gets over the rest by itself.
            _ => Ok(PollOutcome::Nothing),
        }
    }

    /// Moves each position past the markers and aborted records that follow its last record. If it stayed before
    /// them, their removal by retention would look like a loss.
    pub fn pass_markers(&mut self) -> Result<()> {
        let positions = self
            .consumer
            .position()
            .map_err(|error| self.consumer.context().explain(error, "asking for the position"))?;
        let positions = positions.to_topic_map();
        for PartitionCursor { partition, fetched, .. } in self.cursors.iter_mut().filter(|_| self.is_fetching) {
            if let Some(&Offset::Offset(next)) = positions.get(&(partition.topic.clone(), partition.number)) {
                fetched.next = fetched.next.max(next);
            }
        }
        Ok(())
    }

    /// `None` if no partition has moved.
    pub fn take_chunk(&mut self) -> Option<RecordChunk> {
        let (records, mut positions) = (std::mem::take(&mut self.records), BTreeMap::new());
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.handed_over != Some(cursor.fetched)) {
            positions.insert(cursor.partition.clone(), *cursor.handed_over.insert(cursor.fetched));
            if let LastRecord::InChunk(index) = cursor.last {
                cursor.last = LastRecord::keep(&records.get(index));
            }
        }
        (!positions.is_empty()).then_some(RecordChunk { records, positions })
    }

    pub fn topic_id(&self, partition: &Partition) -> &str {
        let index = self.cursors.binary_search_by(|cursor| (*cursor.partition).cmp(partition));
        index.map_or("", |index| &self.cursors[index].topic_id)
    }

    pub fn note_commit(&mut self, positions: &BTreeMap<Arc<Partition>, PartitionPosition>) {
        for cursor in &mut self.cursors {
            cursor.committed = positions.get(&cursor.partition).map_or(cursor.committed, |position| position.next);
        }
    }

    pub fn refresh_ends(&mut self, time_limit: Duration) -> Result<()> {
        let partitions: Vec<_> =
            self.cursors.iter().map(|it| (it.partition.topic.as_str(), it.partition.number)).collect();
        let ends = offsets_at(&self.consumer, &partitions, Offset::End, time_limit)?;
        self.cursors.iter_mut().zip(ends.into_values()).for_each(|(cursor, end)| cursor.end = end);
        Ok(())
    }

    pub fn backlog(&self) -> Vec<PartitionBacklog> {
        let backlog = |PartitionCursor { partition, fetched, committed, end, .. }: &PartitionCursor| PartitionBacklog {
            topic: partition.topic.clone(),
            partition: partition.number,
            records: (fetched.next.max(*end) - committed).max(0) as u64,
        };
        self.cursors.iter().map(backlog).collect()
    }
}

impl PartitionCursor {
    fn take(&mut self, message: &BorrowedMessage<'_>, records: &mut Records) {
        let record = record_of(message, &self.partition);
        if record.offset < self.fetched.next {
            if Some(record.offset) == self.fetched.previous {
                self.last = LastRecord::keep(&record);
            }
            return;
        }
        self.fetched = PartitionPosition::after(&record);
        if record.value.is_some() {
            self.last = LastRecord::InChunk(records.len());
            return records.push(record, headers_of(message));
        }
        let last = match std::mem::replace(&mut self.last, LastRecord::Unknown) {
            LastRecord::InChunk(index) => LastRecord::keep(&records.get(index)),
            other => other,
        };
        let previous_value = match &last {
            LastRecord::Kept(key, value) if key.as_deref() == record.key => Some(&value[..]),
            _ => None,
        };
        records.push(KafkaRecord { previous_value, ..record }, headers_of(message));
    }
}

impl LastRecord {
    fn keep(record: &KafkaRecord<'_>) -> Self {
        record.value.map_or(Self::Unknown, |value| Self::Kept(record.key.map(<[u8]>::to_vec), value.to_vec()))
    }
}
