//! Kafka, through librdkafka.

mod check;
mod client;
mod embedded;
mod framing;
mod log;
mod oauth;
mod presence;
mod producer;
mod reader;
mod session;
mod signals;
mod sink;
#[cfg(test)]
mod tests;
mod topics;

pub(crate) use check::check;
pub(crate) use client::{group_id, validate_properties};
pub use embedded::EmbeddedBroker;
pub use log::Until;
pub(crate) use presence::is_running;
pub use reader::{ReadRange, TopicReader, TopicRecord, list_topics};
pub(crate) use session::{read_state, write_state};
pub(crate) use signals::{follow_signals, send_signal};
pub(crate) use sink::KafkaSink;
pub(crate) use topics::{own_topic, stream_topic};
