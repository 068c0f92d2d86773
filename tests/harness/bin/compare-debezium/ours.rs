//! Runs the binary on a case, and reads what it sent in the recording's own form.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use orefine_tests::Workspace;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::mocking::MockCluster;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::Schemas;

const PARTITIONS: i32 = 12;

pub struct Sent {
    pub schemas: Schemas,
    /// By topic and partition.
    pub records: BTreeMap<(String, i64), VecDeque<Value>>,
}

/// Records are decoded with the recorded schemas. Partitions are the client's choice, so a mock cluster serves.
pub fn run(case: &Path, recorded: &Schemas, settings: &str) -> Result<Sent> {
    let topics: Vec<_> = recorded.keys().filter_map(|subject| subject.strip_suffix("-value")).collect();
    let cluster = MockCluster::new(1)?;
    topics.iter().try_for_each(|topic| cluster.create_topic(topic, PARTITIONS, 1))?;
    let registry = Arc::new(tiny_http::Server::http("127.0.0.1:0").map_err(anyhow::Error::from_boxed)?);
    let serving = std::thread::spawn({
        let registry = registry.clone();
        move || registry.incoming_requests().filter_map(register).collect::<Schemas>()
    });

    let workspace = Workspace::new();
    for file in ["schema.sql", "redo.jsonl"] {
        workspace.write(&format!("capture/{file}"), fs::read(case.join(file))?);
    }
    workspace.write("capture/catalog.json", r#"{"database": "ORCL"}"#);
    // Where Debezium turns a value that does not fit into null, orefine would otherwise stop.
    let config = format!(
        "name = 'shop'\nsource.capture = 'capture'\n[sink]\ninexact = 'clamp'\n\
         kafka = {{ brokers = '{}', registry = 'http://{}' }}\n[sink.debezium]\ntruncates = true\n{settings}",
        cluster.bootstrap_servers(),
        registry.server_addr()
    );
    workspace.write("orefine.toml", config);
    let outcome = workspace.run(&["run", "-c", "orefine.toml"]);
    ensure!(outcome.status == Some(0), "{} does not run:\n{}", case.display(), outcome.stderr);
    registry.unblock();
    let schemas = serving.join().expect("the registry does not panic");
    Ok(Sent { schemas, records: read(&cluster.bootstrap_servers(), &topics, recorded)? })
}

/// Gives every schema the id 1, with which the recorded partitions were computed.
fn register(mut request: tiny_http::Request) -> Option<(String, Value)> {
    let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
    let subject = request.url().split('/').nth(2).map(str::to_owned);
    let _ = request.respond(tiny_http::Response::from_string(r#"{"id": 1}"#));
    Some((subject?, serde_json::from_str(body["schema"].as_str()?).ok()?))
}

fn read(brokers: &str, topics: &[&str], schemas: &Schemas) -> Result<BTreeMap<(String, i64), VecDeque<Value>>> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("group.id", "unused").set("enable.partition.eof", "true");
    let consumer: BaseConsumer = config.set("enable.auto.commit", "false").set("fetch.wait.max.ms", "10").create()?;
    let mut partitions = TopicPartitionList::new();
    topics.iter().for_each(|topic| partitions.add_partition_range(topic, 0, PARTITIONS - 1));
    partitions.set_all_offsets(Offset::Beginning)?;
    consumer.assign(&partitions)?;
    let (mut records, mut unread) = (BTreeMap::<_, VecDeque<_>>::new(), partitions.count());
    while unread > 0 {
        match consumer.poll(Duration::from_secs(120)).context("a topic has no end")? {
            Err(KafkaError::PartitionEOF(_)) => unread -= 1,
            message => {
                let message = message?;
                let place = (message.topic().to_owned(), message.partition().into());
                records.entry(place).or_default().push_back(as_recorded(&message, schemas)?);
            }
        }
    }
    Ok(records)
}

fn as_recorded(message: &BorrowedMessage<'_>, schemas: &Schemas) -> Result<Value> {
    let decode = |part: &str, bytes: Option<&[u8]>| -> Result<Value> {
        let Some(bytes) = bytes else { return Ok(Value::Null) };
        let mut datum = bytes.strip_prefix(&[0, 0, 0, 0, 1]).context("a record lacks Confluent's framing")?;
        let schema =
            schemas.get(&format!("{}-{part}", message.topic())).context("we sent a key that Debezium does not")?;
        // The recording shows decimals as their bytes.
        let schema = apache_avro::Schema::parse_str(&schema.to_string().replace("\"logicalType\"", "\"ignored\""))?;
        let value = GenericDatumReader::builder(&schema).build()?.read_value(&mut datum)?;
        ensure!(datum.is_empty(), "a record is longer than its schema says");
        plain(value)
    };
    let headers: Vec<_> = message.headers().into_iter().flat_map(Headers::iter).map(|header| header.key).collect();
    Ok(json!({
        "topic": message.topic(),
        "partition_of_12": message.key().map(|_| message.partition()),
        "key_hex": message.key().and_then(|key| key.get(5..)).map(const_hex::encode),
        "key": decode("key", message.key())?,
        "value": decode("value", message.payload())?,
        "header_names": headers,
    }))
}

fn plain(value: Avro) -> Result<Value> {
    Ok(match value {
        Avro::Null => Value::Null,
        Avro::Union(_, value) => plain(*value)?,
        Avro::Record(fields) => {
            fields.into_iter().map(|(name, value)| Ok((name, plain(value)?))).collect::<Result<_>>()?
        }
        Avro::Int(number) => number.into(),
        Avro::Long(number) => number.into(),
        Avro::String(text) => text.into(),
        Avro::Bytes(bytes) => const_hex::encode(bytes).into(),
        Avro::Float(number) => json!({ "float bits": number.to_bits() }),
        Avro::Double(number) => json!({ "double bits": number.to_bits() }),
        other => bail!("Debezium's schemas hold no {other:?}"),
    })
}
