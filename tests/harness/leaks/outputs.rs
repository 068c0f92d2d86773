//! Runs the binary, and gathers every byte that it writes or sends.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rdkafka::config::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::Headers;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::{Message, Offset, TopicPartitionList};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tiny_http::{Response, Server};

use crate::server::TIME_LIMIT;
use crate::{Outcome, Workspace, files_under};

/// Bytes, and where they were found: a way of the audit, or a place where no value belongs.
pub type Piece = (&'static str, Vec<u8>);

pub struct Outputs {
    /// librdkafka's mock cluster, which also shows aborted records. Without it, the sink is files.
    broker: Option<MockCluster<'static, DefaultProducerContext>>,
    /// The token service of the example plugin.
    service: Server,
}

impl Outputs {
    pub fn new(with_broker: bool) -> Self {
        Self {
            broker: with_broker.then(|| MockCluster::new(1).unwrap()),
            service: Server::http("127.0.0.1:0").unwrap(),
        }
    }

    pub fn has_keys_and_headers(&self) -> bool {
        self.broker.is_some()
    }

    pub fn sink(&self) -> String {
        match &self.broker {
            Some(broker) => format!("sink.kafka.brokers = '{}'", broker.bootstrap_servers()),
            None => "sink.files.dir = 'out'".into(),
        }
    }

    pub fn service_url(&self) -> String {
        format!("http://{}", self.service.server_addr())
    }

    /// The pieces are all that there is so far, from this run and earlier ones.
    pub fn run(&self, workspace: &Workspace) -> (Outcome, Vec<Piece>) {
        let (mut run, mut pieces) = (workspace.start(&["run", "--log-level", "trace"]), Vec::new());
        let started = Instant::now();
        while !run.has_ended() {
            assert!(started.elapsed() < TIME_LIMIT, "the run does not end:\n{}", run.stderr());
            let Some(mut request) = self.service.recv_timeout(Duration::from_millis(2)).unwrap() else { continue };
            let mut body = Vec::new();
            request.as_reader().read_to_end(&mut body).unwrap();
            // While a plugin waits for its answer, the process is sure to be there.
            pieces.push(("metrics", metrics(&run.stderr())));
            request.respond(Response::from_string(tokens(&body))).unwrap();
            pieces.push(("http", body));
        }
        let outcome = run.wait();
        pieces.push(("log", [outcome.stdout.as_bytes(), outcome.stderr.as_bytes()].concat()));
        let root = workspace.path("");
        for file in files_under(&root) {
            let path = file.strip_prefix(&root).unwrap().to_string_lossy().into_owned();
            let way = match path.split('/').collect::<Vec<_>>()[..] {
                ["capture", _] | ["orefine.toml"] => continue,
                ["lobs", ..] => "store",
                ["out", topic, _] if is_of_rows(topic) => "field",
                _ => "state",
            };
            pieces.extend([(way, std::fs::read(&file).unwrap()), ("file name", path.into())]);
        }
        pieces.extend(self.broker.iter().flat_map(|broker| records(&broker.bootstrap_servers())));
        (outcome, pieces)
    }
}

/// The topic of schemas counts too, since a field's default is there.
fn is_of_rows(topic: &str) -> bool {
    topic.starts_with("p.S.") || topic.starts_with("to.") || topic == "p.__schemas"
}

fn tokens(question: &[u8]) -> String {
    let question: Value = serde_json::from_slice(question).unwrap();
    let token = |value: &Value| const_hex::encode(digest(&SHA256, value.to_string().as_bytes()));
    json!({"tokens": question["values"].as_array().unwrap().iter().map(token).collect::<Value>()}).to_string()
}

fn metrics(log: &str) -> Vec<u8> {
    let address = log.split_once("address=").and_then(|(_, rest)| rest.split_whitespace().next());
    let (mut stream, mut page) = (TcpStream::connect(address.expect("the log has the address")).unwrap(), Vec::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_end(&mut page).unwrap();
    assert!(String::from_utf8_lossy(&page).contains("# TYPE"), "these are no metrics");
    page
}

fn records(brokers: &str) -> Vec<Piece> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("group.id", "judge").set("enable.auto.commit", "false");
    let consumer: BaseConsumer =
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "1").create().unwrap();
    let (mut pieces, mut partitions) = (Vec::new(), TopicPartitionList::new());
    for topic in consumer.fetch_metadata(None, TIME_LIMIT).unwrap().topics() {
        pieces.push(("name of a topic", topic.name().into()));
        for partition in topic.partitions() {
            partitions.add_partition_offset(topic.name(), partition.id(), Offset::Offset(0)).unwrap();
        }
    }
    consumer.assign(&partitions).unwrap();
    let mut unread = partitions.count();
    while unread > 0 {
        let record = match consumer.poll(TIME_LIMIT).expect("the broker answers") {
            Err(KafkaError::PartitionEOF(_)) => {
                unread -= 1;
                continue;
            }
            record => record.unwrap(),
        };
        let way = |way| if is_of_rows(record.topic()) { way } else { "state" };
        pieces.extend(record.key().map(|key| (way("key"), key.into())));
        pieces.extend(record.payload().map(|value| (way("field"), value.into())));
        for header in record.headers().into_iter().flat_map(|headers| headers.iter()) {
            // Debezium's format repeats a key that has changed in a header.
            let kind = if matches!(header.key, "__debezium.newkey" | "__debezium.oldkey") { "key" } else { "header" };
            pieces.push((way(kind), [header.key.as_bytes(), header.value.unwrap_or_default()].concat()));
        }
    }
    pieces
}
