//! Writes change topics as Debezium does, with `apache-avro`, so that a test can shape each record.

use std::sync::Arc;
use std::time::Duration;

use apache_avro::Schema;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use futures_util::FutureExt;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::server::TIME_LIMIT;
use crate::wait_until;

pub fn required(name: &str, avro_type: impl Into<Value>) -> Value {
    json!({"name": name, "type": avro_type.into()})
}

pub fn optional(name: &str, avro_type: impl Into<Value>) -> Value {
    json!({"name": name, "type": ["null", avro_type.into()], "default": null})
}

/// The value schema of a table with these columns.
pub fn envelope(namespace: &str, columns: &[Value]) -> Value {
    let source = [required("connector", "string"), required("ts_ms", "long"), required("db", "string")];
    let source =
        [&source[..], &["schema", "table", "user_name", "query"].map(|name| optional(name, "string"))].concat();
    let fields = [
        optional("before", json!({"type": "record", "name": "Value", "fields": columns})),
        optional("after", "Value"),
        required(
            "source",
            json!({"type": "record", "name": "Source", "namespace": "io.debezium.test", "fields": source}),
        ),
        required("op", "string"),
    ];
    json!({"type": "record", "name": "Envelope", "namespace": namespace, "fields": fields})
}

/// A producer and a registry, for any number of topics.
pub struct Feed {
    pub producer: ThreadedProducer<DefaultProducerContext>,
    admin: AdminClient<DefaultClientContext>,
    registry: String,
}

/// One version of a table in a topic. Its key is the column `ID`, and its owner `S`.
#[derive(Clone)]
pub struct ChangeTopic {
    pub name: String,
    /// The `source` of the records to come.
    pub source: Value,
    key: Arc<(Vec<u8>, Schema)>,
    value: Arc<(Vec<u8>, Schema)>,
}

impl Feed {
    pub fn new(brokers: &str, registry: &str) -> Self {
        Self::with(brokers, registry, &[])
    }

    pub fn with(brokers: &str, registry: &str, properties: &[(&str, &str)]) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", brokers).set("reconnect.backoff.max.ms", "500");
        let admin = config.create().unwrap();
        config.set("enable.idempotence", "true").set("partitioner", "murmur2_random");
        config.extend(properties.iter().map(|&(key, value)| (key.into(), value.into())));
        Self { producer: config.create().unwrap(), admin, registry: registry.to_owned() }
    }

    pub fn create_topic(&self, name: &str, partitions: i32) {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        wait_until("the topic is made", || {
            let _ = finish(self.admin.create_topics([&topic], &AdminOptions::new()));
            let metadata = self.producer.client().fetch_metadata(Some(name), Duration::from_secs(5));
            metadata.is_ok_and(|it| {
                it.topics()[0].partitions().iter().filter(|it| it.leader() >= 0).count() == partitions as usize
            })
        });
    }

    pub fn delete_topics(&self, names: &[&str]) {
        let _ = finish(self.admin.delete_topics(names, &AdminOptions::new()));
    }

    pub fn delete_group(&self, name: &str) {
        wait_until("the group is deleted", || {
            finish(self.admin.delete_groups(&[name], &AdminOptions::new())).is_ok_and(|it| it[0].is_ok())
        });
    }

    /// Does as retention would.
    pub fn remove_before(&self, topic: &str, partition: i32, offset: Offset) {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic, partition, offset).unwrap();
        finish(self.admin.delete_records(&offsets, &AdminOptions::new())).unwrap();
    }

    /// Registers the schemas of `table` for the topic `PREFIX.S.TABLE`. `columns` follow its `ID`, which is a long.
    pub fn table(&self, prefix: &str, table: &str, columns: &[Value]) -> ChangeTopic {
        let (name, id) = (format!("{prefix}.S.{table}"), required("ID", "long"));
        let key = json!({"type": "record", "name": "Key", "namespace": name, "fields": [id]});
        let value = envelope(&name, &[&[id], columns].concat());
        let source = json!({"connector": "mysql", "ts_ms": 1000, "db": "S", "table": table});
        ChangeTopic { key: self.register(&key), value: self.register(&value), name, source }
    }

    /// Each schema has a subject of its own, so that a test may change a table in any way.
    fn register(&self, schema: &Value) -> Arc<(Vec<u8>, Schema)> {
        let url = format!("{}/subjects/{}/versions", self.registry, crate::unique_name("input"));
        let request = reqwest::blocking::Client::new().post(url).json(&json!({"schema": schema.to_string()}));
        let id = request.send().unwrap().json::<Value>().unwrap()["id"].as_u64().unwrap() as u32;
        // Without the annotations, a value is written as what it is in Avro's encoding.
        let plain = schema.to_string().replace("logicalType", "unused");
        Arc::new(([&[0], &id.to_be_bytes()[..]].concat(), Schema::parse_str(&plain).unwrap()))
    }

    /// Sends a change. A delete is followed by no tombstone.
    pub fn change(&self, topic: &ChangeTopic, op: &str, before: Value, after: Value, headers: &[(&str, &str)]) {
        let key = [&after, &before].into_iter().find_map(|image| image["ID"].as_i64()).map(|id| topic.key(id));
        self.send(&topic.name, key.as_deref(), Some(&topic.value(op, before, after)), headers);
    }

    pub fn insert(&self, topic: &ChangeTopic, row: Value) {
        self.change(topic, "c", Value::Null, row, &[]);
    }

    pub fn tombstone(&self, topic: &ChangeTopic, id: i64, headers: &[(&str, &str)]) {
        self.send(&topic.name, Some(&topic.key(id)), None, headers);
    }

    /// A record that the producer does not take is lost, which is no fault here: judges go by what the topic holds.
    pub fn send(&self, topic: &str, key: Option<&[u8]>, value: Option<&[u8]>, headers: &[(&str, &str)]) {
        let add = |headers: OwnedHeaders, &(key, value)| headers.insert(Header { key, value: Some::<&str>(value) });
        let mut record = BaseRecord::to(topic).headers(headers.iter().fold(OwnedHeaders::new(), add));
        (record.key, record.payload) = (key, value);
        let _ = self.producer.send::<[u8], [u8]>(record);
    }

    pub fn flush(&self) {
        self.producer.flush(TIME_LIMIT).unwrap();
    }
}

impl ChangeTopic {
    pub fn key(&self, id: i64) -> Vec<u8> {
        encode(&self.key, json!({"ID": id}))
    }

    pub fn value(&self, op: &str, before: Value, after: Value) -> Vec<u8> {
        encode(&self.value, json!({"before": before, "after": after, "source": self.source, "op": op}))
    }
}

fn encode((frame, schema): &(Vec<u8>, Schema), json: Value) -> Vec<u8> {
    let value = Avro::try_from(json).unwrap().resolve(schema).unwrap();
    [frame.clone(), GenericDatumWriter::builder(schema).build().unwrap().write_value_to_vec(value).unwrap()].concat()
}

/// The admin client's own thread completes its futures.
fn finish<T>(future: impl Future<Output = T>) -> T {
    let (mut future, mut outcome) = (std::pin::pin!(future), None);
    wait_until("the broker answers", || {
        outcome = future.as_mut().now_or_never();
        outcome.is_some()
    });
    outcome.unwrap()
}
