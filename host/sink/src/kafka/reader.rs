//! A topic's records, decoded.

use orefine_model::{Error, Result, Stop};
use rdkafka::message::Headers;
use rdkafka::{Message, Offset};
use serde::Serialize;
use serde_json::Value;

use super::decoders::{FrameDecoders, unreadable};
use super::framing::split_frame;
use super::log::{TopicLog, Until};
use super::producer::Producer;
use super::topics::Topics;
use crate::config::{Destination, KafkaConfig};
use crate::{SinkConfig, SinkContext, codes, topic};

#[derive(Clone, Debug)]
pub struct ReadRange {
    /// Otherwise reading starts after the records that are there.
    pub from_beginning: bool,
    pub until: Until,
}

/// Decimals are exact strings, times ISO 8601 and bytes hex. A null key and a tombstone are null.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TopicRecord {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    /// When it was sent, in milliseconds since 1970.
    #[serde(skip)]
    pub time: i64,
    pub key: Value,
    pub value: Value,
    pub headers: Vec<(String, String)>,
}

/// Reads at `read_committed`. Records that are not Avro, as on the ops topic, come as JSON or text.
pub struct TopicReader {
    log: TopicLog,
    decoders: FrameDecoders,
}

impl TopicReader {
    pub fn open(config: &SinkConfig, context: &SinkContext, topic: &str, range: ReadRange) -> Result<Self> {
        let (kafka, stop) = (kafka_of(config)?, Stop::default());
        let mut log = TopicLog::open(kafka, &context.pipeline, topic, &stop)?.ok_or_else(|| {
            Error::new(codes::TOPIC_UNFIT, format!("the topic `{topic}` does not exist"))
                .with_remedy("a table's topic is made at its first change")
        })?;
        log.start(if range.from_beginning { Offset::Beginning } else { Offset::End }, &range.until, &stop)?;
        Ok(Self { log, decoders: FrameDecoders::new(kafka, &context.pipeline, config.marker())? })
    }

    /// `None` at the end of the range, or once a stop is requested.
    pub fn next(&mut self, stop: &Stop) -> Result<Option<TopicRecord>> {
        let message = if stop.is_requested() { None } else { self.log.next(stop)? };
        let Some(message) = message else { return Ok(None) };
        let (topic, partition, offset) = (message.topic().to_owned(), message.partition(), message.offset());
        let placed = |error: Error| error.at(format_args!("topic {topic}, partition {partition}, offset {offset}"));
        let key = self.decode(message.key(), stop).map_err(placed)?;
        let value = self.decode(message.payload(), stop).map_err(placed)?;
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        let headers = headers.map(|header| (header.key.to_owned(), text(header.value.unwrap_or_default()))).collect();
        let time = message.timestamp().to_millis().unwrap_or(0);
        Ok(Some(TopicRecord { topic, partition, offset, time, key, value, headers }))
    }

    /// The last `count` records of all partitions by their times, oldest first.
    pub fn newest(mut self, count: usize) -> Result<Vec<TopicRecord>> {
        let (stop, mut window) = (Stop::default(), i64::try_from(count).unwrap_or(i64::MAX).saturating_add(16));
        let ranges = self.log.ranges(&stop)?;
        // Commit markers and aborted records have offsets too, so the window grows until it holds enough.
        loop {
            self.log.start(Offset::OffsetTail(window), &Until::End, &stop)?;
            let mut partitions = vec![Vec::<TopicRecord>::new(); ranges.len()];
            while let Some(mut record) = self.next(&stop)? {
                let earlier = &mut partitions[record.partition as usize];
                // A clock that was set back must not change the order within a partition.
                record.time = record.time.max(earlier.last().map_or(0, |last| last.time));
                earlier.push(record);
            }
            let longest_lacking = (ranges.iter().zip(&partitions))
                .filter_map(|(range, records)| (records.len() < count).then_some(range.end - range.start))
                .max();
            if longest_lacking.is_none_or(|length| length <= window) {
                let mut records = partitions.concat();
                records.sort_by_key(|record| record.time);
                return Ok(records.split_off(records.len().saturating_sub(count)));
            }
            window = window.saturating_mul(4);
        }
    }

    fn decode(&mut self, bytes: Option<&[u8]>, stop: &Stop) -> Result<Value> {
        let Some(bytes) = bytes else { return Ok(Value::Null) };
        match split_frame(bytes) {
            Some((frame, datum)) => self.decoders.of(frame, stop)?.decode(datum).map_err(unreadable),
            None if bytes.starts_with(b"{") => Ok(serde_json::from_slice(bytes).unwrap_or_else(|_| text(bytes).into())),
            None => Ok(text(bytes).into()),
        }
    }
}

/// The topics whose names start with the pipeline's, sorted.
pub fn list_topics(config: &SinkConfig, context: &SinkContext) -> Result<Vec<String>> {
    let kafka = kafka_of(config)?;
    let topics = Topics::list(kafka, &Producer::new(kafka, None)?, &Stop::default())?;
    let prefix = topic::made_legal(&context.pipeline);
    let is_ours = |name: &&str| name.strip_prefix(&prefix).is_some_and(|rest| rest.starts_with(['.', '_', '-']));
    Ok(topics.names().filter(is_ours).map(str::to_owned).collect())
}

pub(crate) fn all_topics(config: &KafkaConfig, stop: &Stop) -> Result<Vec<String>> {
    Ok(Topics::list(config, &Producer::new(config, None)?, stop)?.names().map(str::to_owned).collect())
}

pub(super) fn kafka_of(config: &SinkConfig) -> Result<&KafkaConfig> {
    match config.destination()? {
        Destination::Kafka(kafka) => Ok(kafka),
        Destination::Files(_) => Err(Error::usage("this reads Kafka topics, and [sink] writes files")
            .with_remedy("read the files with any Avro tool, such as DuckDB's read_avro")),
    }
}

fn text(bytes: &[u8]) -> String {
    std::str::from_utf8(bytes).map_or_else(|_| const_hex::encode(bytes), str::to_owned)
}
