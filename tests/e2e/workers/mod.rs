//! Pipelines whose source is change topics.

mod bad_input;
mod commands;
mod debezium;
mod group;
mod privacy;
mod records;

use std::sync::OnceLock;

use orefine_tests::workers::{ChangeTopic, Feed, RawRecord, TopicJudge, optional};
use orefine_tests::{Kafka, Outcome, Registry, Running, Workspace, unique_name, wait_until};
use serde_json::{Value, json};

/// Sessions and transactions may time out within seconds here.
fn kafka() -> &'static Kafka {
    static KAFKA: OnceLock<Kafka> = OnceLock::new();
    let settings =
        "group.min.session.timeout.ms=1000\ntransaction.abort.timed.out.transaction.cleanup.interval.ms=500\n";
    KAFKA.get_or_init(|| Kafka::start_with(&[], settings, &[]))
}

/// A group of workers called `name`, and the topics `raw{name}.S.*` that they read.
struct Workers {
    name: String,
    feed: Feed,
    judge: TopicJudge,
    registry: Registry,
    workspace: Workspace,
    acknowledged: Vec<String>,
}

impl Workers {
    fn new() -> Self {
        let (name, registry, brokers) = (unique_name("m"), Registry::start(), &kafka().brokers);
        let (feed, judge) = (Feed::new(brokers, &registry.url), TopicJudge::new(brokers, &registry.url, &name));
        Self { name, feed, judge, registry, workspace: Workspace::new(), acknowledged: Vec::new() }
    }

    /// Makes the table's topic, and a first version of the table.
    fn create(&self, table: &str, partitions: i32, columns: &[Value]) -> ChangeTopic {
        let topic = self.version(table, columns);
        self.feed.create_topic(&topic.name, partitions);
        topic
    }

    fn version(&self, table: &str, columns: &[Value]) -> ChangeTopic {
        self.feed.table(&format!("raw{}", self.name), table, columns)
    }

    /// The table `T`, with the text columns `EMAIL` and `LAND`, and one row.
    fn people(&self, partitions: i32) -> ChangeTopic {
        let topic = self.create("T", partitions, &texts(&["EMAIL", "LAND"]));
        self.feed.insert(&topic, person(1));
        topic
    }

    /// `more` has dotted keys, and then any tables.
    fn configure(&self, more: &str) {
        self.feed.flush();
        let Self { name, acknowledged, registry, .. } = self;
        let config = format!(
            "name = '{name}'\nacknowledge = {acknowledged:?}\nsource.kafka.topics = ['raw{name}.S.*']\n\
             source.kafka.rescan_interval = '1s'\nsink.kafka.brokers = '{}'\nsink.kafka.registry = '{}'\n\
             sink.kafka.connect_timeout = '60s'\n{more}",
            kafka().brokers,
            registry.url
        );
        self.workspace.write("orefine.toml", config);
    }

    fn command(&self, arguments: &[&str], config: &str) -> Outcome {
        self.configure(config);
        self.workspace.run(arguments)
    }

    /// Returns once the worker has read its config.
    fn start(&self, config: &str) -> Running {
        self.configure(config);
        let mut worker = self.workspace.start(&["run"]);
        wait_until("the worker starts", || worker.has_ended() || worker.stderr().contains("started"));
        worker
    }

    /// Runs one worker until it has dealt with the topic, or stops.
    fn run(&self, topic: &ChangeTopic, config: &str) -> Outcome {
        let mut worker = self.start(config);
        self.wait_for(topic, &mut worker);
        worker.terminate()
    }

    fn wait_for(&self, topic: &ChangeTopic, worker: &mut Running) {
        self.feed.flush();
        wait_until("the input is dealt with", || worker.has_ended() || self.judge.is_dealt_with(&topic.name));
    }

    /// Does as the stop says.
    #[track_caller]
    fn acknowledge(&mut self, stop: Outcome) -> &mut Self {
        let list = stop.stderr.lines().find_map(|line| line.trim().strip_prefix("acknowledge = "));
        self.acknowledged = serde_json::from_str(list.expect("the stop prints a line")).unwrap();
        self
    }

    fn output(&self, table: &str) -> Vec<RawRecord> {
        self.judge.read(&format!("{}.S.{table}", self.name))
    }

    fn values(&self, table: &str) -> Vec<Value> {
        self.output(table).iter().map(|record| self.judge.decode(record.value.as_deref())).collect()
    }

    /// Each output record of `T` as its operation and ID, such as `c1`. A tombstone is `x`.
    fn sent(&self) -> Vec<String> {
        let line = |record: &RawRecord| {
            let (key, value) = (self.judge.decode(record.key.as_deref()), self.judge.decode(record.value.as_deref()));
            format!("{}{}", value["op"].as_str().unwrap_or("x"), key["ID"])
        };
        self.output("T").iter().map(line).collect()
    }

    /// Whether the text is anywhere in the output of a table, or in the pipeline's own topics.
    fn shows(&self, table: &str, text: &str) -> bool {
        let own = ["__state", "__ops", "__dead-letters"].map(|own| self.judge.read(&format!("{}.{own}", self.name)));
        own.concat().iter().chain(&self.output(table)).any(|RawRecord { key, value, headers, .. }| {
            key.iter().chain(value).any(|bytes| String::from_utf8_lossy(bytes).contains(text))
                || headers.iter().any(|(_, value)| value.contains(text))
        })
    }
}

fn texts(names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| optional(name, "string")).collect()
}

fn person(id: i64) -> Value {
    json!({"ID": id, "EMAIL": format!("secret{id}@example.org"), "LAND": "GB"})
}

fn plugin(name: &str, config: &str) -> String {
    format!("[[plugin]]\nuse = '{name}'\nconfig = {{ {config} }}\n")
}

fn mask(column: &str) -> String {
    plugin("mask", &format!("columns = ['{column}']"))
}
