//! A broker inside the process, for the demo.

use orefine_model::{Error, Result};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

use crate::codes;

/// librdkafka's mock cluster, on a loopback port. It keeps 5 MiB of each partition in memory and
/// shows aborted records, so it is no proof of exactly-once delivery.
pub struct EmbeddedBroker(pub(super) MockCluster<'static, DefaultProducerContext>);

impl EmbeddedBroker {
    pub fn start() -> Result<Self> {
        let failed = |error| Error::new(codes::KAFKA_FAILED, format!("the embedded broker does not start: {error}"));
        MockCluster::new(1).map(Self).map_err(failed)
    }

    /// The value for `sink.kafka.brokers`.
    pub fn brokers(&self) -> String {
        self.0.bootstrap_servers()
    }
}
