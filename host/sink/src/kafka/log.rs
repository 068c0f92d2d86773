//! One topic's raw records, read without a consumer group.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use orefine_model::{Error, Result, Stop};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{ClientCallbacks, client_config, denied, group_id, is_denial, metadata, unusable};
use crate::codes;
use crate::config::KafkaConfig;

pub const COMMITTED: &str = "read_committed";
pub const UNCOMMITTED: &str = "read_uncommitted";
const POLL: Duration = Duration::from_millis(50);

/// Where reading ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Until {
    /// After the records that are committed when reading starts.
    End,
    /// When a stop is requested.
    Stopped,
    /// Before these offsets. A partition that is not named is not read.
    Offsets(BTreeMap<i32, i64>),
}

pub struct TopicLog {
    consumer: BaseConsumer<ClientCallbacks>,
    topic: String,
    partitions: Vec<i32>,
    /// The partitions not yet read to their ends. `None` when following.
    ends: Option<BTreeMap<i32, i64>>,
    time_limit: Duration,
}

impl TopicLog {
    /// Reads at `read_committed`. `None` if there is no such topic.
    pub fn open(config: &KafkaConfig, pipeline: &str, topic: &str, stop: &Stop) -> Result<Option<Self>> {
        Self::open_at(COMMITTED, config, pipeline, topic, stop)
    }

    pub fn open_at(
        isolation: &str,
        config: &KafkaConfig,
        pipeline: &str,
        topic: &str,
        stop: &Stop,
    ) -> Result<Option<Self>> {
        let mut log = Self::connect(isolation, config, pipeline)?;
        Ok(log.select(topic, stop)?.then_some(log))
    }

    /// A reader with no topic yet.
    pub fn connect(isolation: &str, config: &KafkaConfig, pipeline: &str) -> Result<Self> {
        Self::connect_with(isolation, "100", config, pipeline)
    }

    /// For following a topic that is mostly idle. A broker holds each fetch open until a record comes, which also
    /// delays any request behind it.
    pub fn connect_to_follow(config: &KafkaConfig, pipeline: &str) -> Result<Self> {
        Self::connect_with(COMMITTED, "1000", config, pipeline)
    }

    fn connect_with(isolation: &str, fetch_wait_ms: &str, config: &KafkaConfig, pipeline: &str) -> Result<Self> {
        let defaults = [
            ("fetch.wait.max.ms", fetch_wait_ms),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "16384"),
        ];
        let mut client = client_config(config, &defaults);
        client.set("group.id", group_id(config, pipeline)).set("enable.auto.commit", "false");
        client
            .set("isolation.level", isolation)
            .set("enable.partition.eof", "true")
            .set("auto.offset.reset", "earliest");
        let consumer: BaseConsumer<ClientCallbacks> =
            client.create_with_context(ClientCallbacks::new(config)?).map_err(unusable)?;
        let time_limit = config.connect_timeout();
        Ok(Self { consumer, topic: String::new(), partitions: Vec::new(), ends: None, time_limit })
    }

    /// Switches to another topic, and returns whether it exists. That costs far less than a new connection.
    pub fn select(&mut self, topic: &str, stop: &Stop) -> Result<bool> {
        self.stop_reading()?;
        let serve = || while self.consumer.poll(Duration::from_millis(1)).is_some() {};
        let found = metadata(self.consumer.client(), Some(topic), self.time_limit, stop, serve)?;
        let Some(found) = found.topics().first() else { return Ok(false) };
        match found.error().map(RDKafkaErrorCode::from) {
            None => {}
            Some(RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::InvalidTopic) => return Ok(false),
            Some(code) if is_denial(code) => return Err(denied(format_args!("{code}, on the topic `{topic}`"))),
            Some(code) => return Err(self.consumer.context().unavailable(code)),
        }
        self.partitions = found.partitions().iter().map(|partition| partition.id()).collect();
        (self.topic, self.ends) = (topic.to_owned(), None);
        Ok(true)
    }

    /// Without this call the consumer goes on fetching in the background, even past the end that it was given.
    pub fn stop_reading(&mut self) -> Result<()> {
        match self.consumer.assignment().is_ok_and(|assigned| assigned.count() > 0) {
            true => self.consumer.unassign().map_err(|error| self.fault(error)),
            false => Ok(()),
        }
    }

    /// For each partition, from its first offset to its end. At `read_committed`, an open transaction is the end.
    pub fn ranges(&self, stop: &Stop) -> Result<Vec<Range<i64>>> {
        let range = |&partition: &i32| self.watermarks(partition, 0, stop).map(|(low, high)| low..high);
        self.partitions.iter().map(range).collect()
    }

    /// The ends of partitions of any topics that exist, with one request to each broker.
    pub fn ends_of(&self, partitions: &[(&str, i32)]) -> Result<BTreeMap<(String, i32), i64>> {
        offsets_at(&self.consumer, partitions, Offset::End, self.time_limit)
    }

    /// Reading may be started again, from another place.
    pub fn start(&mut self, from: Offset, until: &Until, stop: &Stop) -> Result<()> {
        let mut ends = BTreeMap::new();
        let mut assignment = TopicPartitionList::new();
        for &partition in &self.partitions {
            let least = match until {
                Until::Offsets(offsets) => offsets.get(&partition).copied().unwrap_or(0),
                Until::End | Until::Stopped => 0,
            };
            let (low, high) = self.watermarks(partition, least, stop)?;
            let end = if matches!(until, Until::Offsets(_)) { least } else { high };
            let first = match from {
                Offset::End => high,
                Offset::OffsetTail(count) => high.saturating_sub(count).max(low),
                Offset::Offset(offset) => offset.max(low),
                _ => low,
            };
            if *until == Until::Stopped || first < end {
                ends.insert(partition, end);
                assignment
                    .add_partition_offset(&self.topic, partition, Offset::Offset(first))
                    .map_err(|it| self.fault(it))?;
            }
        }
        self.ends = (*until != Until::Stopped).then_some(ends);
        self.consumer.assign(&assignment).map_err(|error| self.fault(error))
    }

    /// Starts reading these offset ranges. Returns the partitions that no longer have the first offset of their range.
    pub fn start_within(&mut self, ranges: &BTreeMap<i32, Range<i64>>, stop: &Stop) -> Result<Vec<i32>> {
        let (mut ends, mut assignment, mut cut) = (BTreeMap::new(), TopicPartitionList::new(), Vec::new());
        for (&partition, range) in ranges {
            let (low, _) = self.watermarks(partition, range.end, stop)?;
            if low > range.start {
                cut.push(partition);
            }
            if low.max(range.start) < range.end {
                ends.insert(partition, range.end);
                let first = Offset::Offset(low.max(range.start));
                assignment.add_partition_offset(&self.topic, partition, first).map_err(|it| self.fault(it))?;
            }
        }
        self.ends = Some(ends);
        self.consumer.assign(&assignment).map_err(|error| self.fault(error))?;
        Ok(cut)
    }

    /// A commit reaches each partition a moment after it is made, so this waits for the offset `least`.
    pub fn watermarks(&self, partition: i32, least: i64, stop: &Stop) -> Result<(i64, i64)> {
        let began = Instant::now();
        loop {
            let error = match self.consumer.fetch_watermarks(
                &self.topic,
                partition,
                self.time_limit.min(Duration::from_secs(3)),
            ) {
                Ok((low, high)) if high >= least => return Ok((low, high)),
                Ok((_, high)) => Error::new(
                    codes::TOPIC_UNFIT,
                    format!("partition {partition} of `{}` ends at offset {high}, before {least}", self.topic),
                ),
                Err(error) => self.fault(error),
            };
            if began.elapsed() >= self.time_limit || error.code() == Some(codes::ACCESS_DENIED) || stop.wait(POLL) {
                return Err(error);
            }
        }
    }

    /// `None` at the end. When following, that is once a stop is requested.
    pub fn next(&mut self, stop: &Stop) -> Result<Option<OwnedMessage>> {
        let began = Instant::now();
        loop {
            match &self.ends {
                None if stop.is_requested() => return Ok(None),
                Some(ends) if ends.is_empty() => return Ok(None),
                Some(_) if began.elapsed() >= self.time_limit => return Err(self.stalled()),
                _ => {}
            }
            if let Some(message) = self.poll()? {
                return Ok(Some(message));
            }
        }
    }

    /// Waits a moment for a record.
    pub fn poll(&mut self) -> Result<Option<OwnedMessage>> {
        match self.consumer.poll(POLL).map(|result| result.map(|message| message.detach())) {
            Some(Ok(message)) => {
                let Some(ends) = &mut self.ends else { return Ok(Some(message)) };
                let end = ends.get(&message.partition()).copied().unwrap_or(0);
                if message.offset() + 1 >= end {
                    ends.remove(&message.partition());
                }
                return Ok((message.offset() < end).then_some(message));
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => {
                if let Some(ends) = &mut self.ends {
                    ends.remove(&partition);
                }
            }
            Some(Err(error)) if error.rdkafka_error_code().is_some_and(withholds_records) => {
                return Err(self.fault(error));
            }
            // librdkafka recovers from other errors by itself.
            Some(Err(_)) | None => {}
        }
        Ok(None)
    }

    pub fn stalled(&self) -> Error {
        self.consumer.context().unavailable(format_args!("`{}` cannot be read to its end", self.topic))
    }

    fn fault(&self, error: KafkaError) -> Error {
        self.consumer.context().explain(error, format_args!("on the topic `{}`", self.topic))
    }
}

/// The beginnings or the ends of partitions of any topics that exist, with one request to each broker.
pub fn offsets_at(
    consumer: &BaseConsumer<ClientCallbacks>,
    partitions: &[(&str, i32)],
    place: Offset,
    time_limit: Duration,
) -> Result<BTreeMap<(String, i32), i64>> {
    if partitions.is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut asked = TopicPartitionList::new();
    partitions.iter().for_each(|&(topic, partition)| _ = asked.add_partition(topic, partition));
    let answer = asked.set_all_offsets(place).and_then(|()| consumer.offsets_for_times(asked, time_limit));
    let answer = answer.map_err(|error| consumer.context().explain(error, "asking for the offsets of topics"))?;
    let mut offsets = BTreeMap::new();
    for element in answer.elements() {
        let (topic, Ok(()), Offset::Offset(offset)) = (element.topic(), element.error(), element.offset()) else {
            return Err(consumer
                .context()
                .unavailable(format_args!("the offsets of `{}` are not known", element.topic())));
        };
        offsets.insert((topic.to_owned(), element.partition()), offset);
    }
    Ok(offsets)
}

/// Errors that mean records were not delivered. After most of them, librdkafka would just skip those records and read
/// on.
pub fn withholds_records(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode as Code;
    matches!(code, Code::TopicAuthorizationFailed | Code::BadMessage | Code::BadCompression | Code::NotImplemented)
}

/// Hands over each record committed so far, if there is such a topic.
pub fn read_to_end(
    config: &KafkaConfig,
    pipeline: &str,
    topic: &str,
    stop: &Stop,
    mut take: impl FnMut(OwnedMessage),
) -> Result<()> {
    let Some(mut log) = TopicLog::open(config, pipeline, topic, stop)? else { return Ok(()) };
    log.start(Offset::Beginning, &Until::End, stop)?;
    while let Some(message) = log.next(stop)? {
        take(message);
    }
    Ok(())
}
