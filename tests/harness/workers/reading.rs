//! Reads topics at `read_committed`, and decodes them with `apache-avro`.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::Headers;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::wait_until;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct RawRecord {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, String)>,
    pub timestamp: Option<i64>,
}

/// Looks at a group's input and output from outside. It outlasts restarts of the broker.
pub struct TopicJudge {
    committed: BaseConsumer,
    uncommitted: BaseConsumer,
    registry: String,
    schemas: Mutex<HashMap<u32, Schema>>,
}

impl TopicJudge {
    pub fn new(brokers: &str, registry: &str, group: &str) -> Self {
        let consumer = |isolation| {
            let mut config = ClientConfig::new();
            config.set("bootstrap.servers", brokers).set("group.id", group).set("enable.auto.commit", "false");
            config
                .set("fetch.wait.max.ms", "20")
                .set("reconnect.backoff.max.ms", "500")
                .set("isolation.level", isolation);
            config.create::<BaseConsumer>().unwrap()
        };
        let (committed, uncommitted) = (consumer("read_committed"), consumer("read_uncommitted"));
        Self { committed, uncommitted, registry: registry.to_owned(), schemas: Mutex::default() }
    }

    /// The ends of the topic's partitions, if the broker says and no transaction is open in them.
    fn ends(&self, topic: &str) -> Option<Vec<(i64, i64)>> {
        let metadata = self.committed.fetch_metadata(None, TIMEOUT).ok()?;
        let count = metadata.topics().iter().find(|it| it.name() == topic).map_or(0, |it| it.partitions().len());
        let range = |partition| {
            let all = self.uncommitted.fetch_watermarks(topic, partition, TIMEOUT).ok()?;
            self.committed.fetch_watermarks(topic, partition, TIMEOUT).ok().filter(|stable| stable.1 >= all.1)
        };
        (0..count as i32).map(range).collect()
    }

    /// Whether the group's offsets have reached the topic's end.
    pub fn is_dealt_with(&self, topic: &str) -> bool {
        let Some(ends) = self.ends(topic).filter(|ends| !ends.is_empty()) else { return false };
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(topic, 0, ends.len() as i32 - 1);
        self.uncommitted.committed_offsets(partitions, TIMEOUT).is_ok_and(|offsets| {
            offsets.elements().iter().all(|it| it.offset() == Offset::Offset(ends[it.partition() as usize].1))
        })
    }

    /// All of a topic, by partition, once no transaction is open in it. One that does not exist has no records.
    pub fn read(&self, topic: &str) -> Vec<RawRecord> {
        let (mut ends, mut records) = (None, Vec::new());
        wait_until("no transaction is open", || {
            ends = self.ends(topic);
            ends.is_some()
        });
        let (mut unread, mut partitions) = (HashMap::new(), TopicPartitionList::new());
        for (partition, (first, end)) in (0..).zip(ends.unwrap()).filter(|(_, (first, end))| first < end) {
            partitions.add_partition_offset(topic, partition, Offset::Offset(first)).unwrap();
            unread.insert(partition, end);
        }
        self.committed.assign(&partitions).unwrap();
        wait_until("the topic is read", || {
            while let Some(Ok(message)) = self.committed.poll(Duration::from_millis(20)) {
                let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
                let headers = message.headers().into_iter().flat_map(Headers::iter);
                records.push(RawRecord {
                    partition: message.partition(),
                    key: message.key().map(<[u8]>::to_vec),
                    value: message.payload().map(<[u8]>::to_vec),
                    headers: headers.map(|header| (header.key.to_owned(), text(header.value))).collect(),
                    timestamp: message.timestamp().to_millis(),
                });
            }
            let positions = self.committed.position().unwrap();
            positions.elements().iter().all(|it| it.offset().to_raw() >= Some(unread[&it.partition()]))
        });
        self.committed.unassign().unwrap();
        records.sort_by_key(|record| record.partition);
        records
    }

    /// A framed key or value as JSON. None is null.
    pub fn decode(&self, framed: Option<&[u8]>) -> Value {
        let Some((frame, mut datum)) = framed.map(|bytes| bytes.split_at(5)) else { return Value::Null };
        let (id, mut schemas) = (u32::from_be_bytes(frame[1..].try_into().unwrap()), self.schemas.lock().unwrap());
        let schema = schemas.entry(id).or_insert_with(|| {
            let reply: Value =
                reqwest::blocking::get(format!("{}/schemas/ids/{id}", self.registry)).unwrap().json().unwrap();
            Schema::parse_str(&reply["schema"].as_str().unwrap().replace("logicalType", "unused")).unwrap()
        });
        let value = GenericDatumReader::builder(schema).build().unwrap().read_value(&mut datum).unwrap();
        assert!(datum.is_empty(), "bytes follow the record");
        value.try_into().unwrap()
    }
}
