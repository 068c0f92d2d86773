//! A topic's records, decoded.

use std::collections::HashMap;
use std::time::Duration;

use orefine_model::{Error, Result, Stop};
use rdkafka::message::Headers;
use rdkafka::{Message, Offset};
use serde::Serialize;
use serde_json::Value;

use super::framing::{SINGLE_OBJECT_MARKER, SchemaTopic};
use super::log::{Log, Until};
use super::producer::Producer;
use super::topics::Topics;
use crate::avro::Decoder;
use crate::config::{Destination, KafkaConfig};
use crate::registry::Registry;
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
    pub key: Value,
    pub value: Value,
    pub headers: Vec<(String, String)>,
}

/// Reads at `read_committed`. Records that are not Avro, as on the ops topic, come as JSON or text.
pub struct TopicReader {
    log: Log,
    config: KafkaConfig,
    pipeline: String,
    marker: String,
    registry: Option<Registry>,
    schemas: SchemaTopic,
    /// By the frame that names their schema.
    decoders: HashMap<Vec<u8>, Decoder>,
}

impl TopicReader {
    pub fn open(config: &SinkConfig, context: &SinkContext, topic: &str, range: ReadRange) -> Result<Self> {
        let (kafka, stop) = (kafka_of(config)?, Stop::default());
        let mut log = Log::open(kafka, &context.pipeline, topic, &stop)?.ok_or_else(|| {
            Error::new(codes::TOPIC_UNFIT, format!("the topic `{topic}` does not exist"))
                .with_remedy("a table's topic is made at its first change")
        })?;
        log.start(if range.from_beginning { Offset::Beginning } else { Offset::End }, &range.until, &stop)?;
        Ok(Self {
            log,
            config: kafka.clone(),
            pipeline: context.pipeline.clone(),
            marker: config.marker().to_owned(),
            registry: Registry::new(kafka)?,
            schemas: SchemaTopic::default(),
            decoders: HashMap::new(),
        })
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
        Ok(Some(TopicRecord { topic, partition, offset, key, value, headers }))
    }

    fn decode(&mut self, bytes: Option<&[u8]>, stop: &Stop) -> Result<Value> {
        let Some(bytes) = bytes else { return Ok(Value::Null) };
        let (frame, datum) = match bytes {
            [0, ..] if bytes.len() >= 5 => bytes.split_at(5),
            _ if bytes.starts_with(&SINGLE_OBJECT_MARKER) && bytes.len() >= 10 => bytes.split_at(10),
            [b'{', ..] => return Ok(serde_json::from_slice(bytes).unwrap_or_else(|_| text(bytes).into())),
            _ => return Ok(text(bytes).into()),
        };
        if !self.decoders.contains_key(frame) {
            let decoder = Decoder::new(&self.schema_text(frame, stop)?, &self.marker).map_err(unreadable)?;
            self.decoders.insert(frame.to_vec(), decoder);
        }
        self.decoders[frame].decode(datum).map_err(unreadable)
    }

    fn schema_text(&mut self, frame: &[u8], stop: &Stop) -> Result<String> {
        if let &[0, a, b, c, d] = frame {
            let lacking = || unreadable("it needs a registry, and `sink.kafka.registry` is not set".into());
            return self.registry.as_ref().ok_or_else(lacking)?.schema_text(u32::from_be_bytes([a, b, c, d]));
        }
        let fingerprint = const_hex::encode(&frame[SINGLE_OBJECT_MARKER.len()..]);
        // The schema is committed first, but may be visible a moment later.
        for pause in [0, 200, 1000].map(Duration::from_millis) {
            if !self.schemas.texts.contains_key(&fingerprint) && !stop.wait(pause) {
                self.schemas = SchemaTopic::read(&self.config, &self.pipeline, stop)?;
            }
        }
        let text = self.schemas.texts.get(&fingerprint).cloned();
        text.ok_or_else(|| unreadable(format!("the pipeline's schema topic lacks the fingerprint {fingerprint}")))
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

fn kafka_of(config: &SinkConfig) -> Result<&KafkaConfig> {
    match config.destination()? {
        Destination::Kafka(kafka) => Ok(kafka),
        Destination::Files(_) => Err(Error::usage("this reads Kafka topics, and [sink] writes files")
            .with_remedy("read the files with any Avro tool, such as DuckDB's read_avro")),
    }
}

fn unreadable(cause: String) -> Error {
    Error::new(codes::RECORD_UNREADABLE, format!("a record cannot be read: {cause}"))
}

fn text(bytes: &[u8]) -> String {
    std::str::from_utf8(bytes).map_or_else(|_| const_hex::encode(bytes), str::to_owned)
}
