//! What the engine wrote, as readers that we did not write see it: confluent-kafka and fastavro.

use std::process::Command;

use serde_json::Value;
use xtask::{process, tools};

use crate::{Kafka, Registry, Workspace};

/// A script of `tests/tools/python`, in the environment of `tests/tools/requirements.txt`.
pub fn python(script: &str) -> Command {
    let mut python = Command::new(tools::python_program("python").unwrap());
    python.arg(process::root().join("tests/tools/python").join(script));
    python
}

/// Decoded bytes are hex, and decimals are text.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub topic: String,
    pub partition: u64,
    pub key: Value,
    pub value: Value,
    pub raw_key: Option<Vec<u8>>,
    pub raw_value: Option<Vec<u8>>,
    pub headers: Vec<(String, Vec<u8>)>,
}

impl Record {
    /// Whether `text` occurs in the bytes of the key, the value or a header, or in a name.
    pub fn holds(&self, text: &str) -> bool {
        let headers = self.headers.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
        let mut parts = self.raw_key.iter().chain(&self.raw_value).map(Vec::as_slice).chain(headers);
        self.topic.contains(text) || parts.any(|part| part.windows(text.len()).any(|window| window == text.as_bytes()))
    }
}

impl Kafka {
    /// Every record, at `read_committed`, of the topics whose names hold `text`, by topic, partition and offset.
    pub fn read(&self, text: &str, registry: Option<&Registry>) -> Vec<Record> {
        self.read_through(text, registry.map(|registry| registry.url.as_str()))
    }

    /// The same, with the URL of any registry.
    pub fn read_through(&self, text: &str, registry: Option<&str>) -> Vec<Record> {
        let mut reader = python("read_topics.py");
        reader.args([&self.brokers, text]).args(registry);
        json_lines(&process::read(&mut reader).unwrap()).into_iter().map(record).collect()
    }
}

impl Workspace {
    /// The records in a topic's folder of the files sink.
    pub fn avro_files(&self, folder: &str) -> Vec<Value> {
        json_lines(&process::read(python("read_files.py").arg(self.path(folder))).unwrap())
    }
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

fn record(mut line: Value) -> Record {
    let bytes = |hex: &Value| hex.as_str().map(|hex| const_hex::decode(hex).unwrap());
    let header = |pair: &Value| (pair[0].as_str().unwrap().to_owned(), bytes(&pair[1]).unwrap_or_default());
    Record {
        topic: line["topic"].as_str().unwrap().to_owned(),
        partition: line["partition"].as_u64().unwrap(),
        raw_key: bytes(&line["raw_key"]),
        raw_value: bytes(&line["raw_value"]),
        headers: line["headers"].as_array().unwrap().iter().map(header).collect(),
        key: line["key"].take(),
        value: line["value"].take(),
    }
}
