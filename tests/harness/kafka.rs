//! A real Apache Kafka broker: one KRaft node on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use xtask::{process, tools};

use crate::{Server, free_port, wait_until};

pub struct Kafka {
    /// `host:port` of the plaintext listener.
    pub brokers: String,
    node: Option<Node>,
}

struct Node {
    folder: PathBuf,
    port: u16,
    server: Mutex<Option<Server>>,
}

impl Kafka {
    /// The broker that tests share, each under a `unique_name`. `OREFINE_TEST_KAFKA` names one that
    /// already runs, which saves its start.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Kafka> = OnceLock::new();
        SHARED.get_or_init(|| match std::env::var("OREFINE_TEST_KAFKA") {
            Ok(brokers) => Self { brokers, node: None },
            Err(_) => Self::start(),
        })
    }

    /// A broker of the caller's own.
    pub fn start() -> Self {
        Self::start_with(&[], "", &[])
    }

    /// A broker of the caller's own, with a `CreateTopicPolicy` from `tests/tools/java`.
    pub fn start_with_policy(class: &str, properties: &str) -> Self {
        let folder = new_folder();
        let mut javac = Command::new(tools::program("javac", "openjdk=17").unwrap());
        javac.arg("-cp").arg(tools::kafka_jars().unwrap().join("*")).arg("-d").arg(folder.join("classes"));
        process::read(javac.arg(process::root().join(format!("tests/tools/java/{class}.java")))).unwrap();
        Self::start_in(folder, &[], &format!("create.topic.policy.class.name={class}\n{properties}"), &[])
    }

    /// With more listeners as `(protocol, port)`, more broker properties, and more arguments for
    /// `kafka-storage format`.
    pub fn start_with(listeners: &[(&str, u16)], properties: &str, format_arguments: &[&str]) -> Self {
        Self::start_in(new_folder(), listeners, properties, format_arguments)
    }

    fn start_in(folder: PathBuf, listeners: &[(&str, u16)], properties: &str, format_arguments: &[&str]) -> Self {
        let port = free_port();
        let config = folder.join("server.properties");
        std::fs::write(&config, settings(&folder, port, listeners) + properties).unwrap();
        let mut format = java(&folder, "kafka.tools.StorageTool");
        format.args(["format", "--cluster-id", "b3JlZmluZS10ZXN0cy0wMQ", "--config"]).arg(&config);
        process::read(format.args(format_arguments)).unwrap();
        let node = Node { folder, port, server: Mutex::default() };
        node.start();
        Self { brokers: format!("127.0.0.1:{port}"), node: Some(node) }
    }

    /// Kills the broker as a crash would.
    pub fn kill(&self) {
        if let Some(server) = self.node().server.lock().unwrap().take() {
            server.kill();
        }
    }

    /// Starts the broker again on the same port and data, killing it first if it runs.
    pub fn restart(&self) {
        self.kill();
        self.node().start();
    }

    fn node(&self) -> &Node {
        self.node.as_ref().expect("only a broker from `Kafka::start` can be stopped")
    }
}

impl Node {
    fn start(&self) {
        let starts = |log: String| log.matches("Kafka Server started").count();
        let earlier = starts(std::fs::read_to_string(self.folder.join("server.log")).unwrap_or_default());
        let server = Server::start(
            java(&self.folder, "kafka.Kafka").arg(self.folder.join("server.properties")),
            &self.folder,
            self.port,
        );
        wait_until("Kafka has started", || starts(server.log()) > earlier);
        *self.server.lock().unwrap() = Some(server);
    }
}

fn new_folder() -> PathBuf {
    tempfile::Builder::new().prefix("orefine-kafka").tempdir().unwrap().keep()
}

fn java(folder: &Path, class: &str) -> Command {
    let class_path = std::env::join_paths([tools::kafka_jars().unwrap().join("*"), folder.join("classes")]).unwrap();
    let mut java = Command::new(tools::java().unwrap());
    java.args(["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xshare:auto"])
        // Verifying Kafka's classes is a good part of each start.
        .args(["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"])
        .args([
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
        ])
        .arg("-cp")
        .arg(class_path)
        .arg(class);
    java
}

fn settings(folder: &Path, port: u16, more_listeners: &[(&str, u16)]) -> String {
    let controller = free_port();
    let more: String =
        more_listeners.iter().map(|(protocol, port)| format!(",{protocol}://127.0.0.1:{port}")).collect();
    format!(
        "process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}{more}
advertised.listeners=PLAINTEXT://127.0.0.1:{port}{more}
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
log.dirs={}
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.index.size.max.bytes=65536
log.cleaner.dedupe.buffer.size=8388608
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
",
        folder.join("data").display()
    )
}
