//! Kafka, through librdkafka.

mod check;
mod client;
mod contents;
mod copies;
mod decoders;
mod deletions;
mod description;
mod durability;
mod embedded;
mod entries;
mod framing;
pub(crate) mod group;
mod log;
mod oauth;
mod presence;
mod producer;
mod reader;
mod session;
mod signals;
mod sink;
mod size_limits;
mod state_log;
mod survey;
#[cfg(test)]
mod tests;
mod topic_plans;
mod topics;
mod written;
mod written_since;

pub(crate) use check::check;
pub(crate) use client::{group_id, validate_properties};
pub(crate) use contents::describe_topics;
pub use copies::{Copies, CopyRecord, ExpectedRow, Origin, Slot};
pub use embedded::EmbeddedBroker;
pub(crate) use entries::read_entries;
pub(crate) use framing::split_frame;
pub use log::Until;
pub(crate) use presence::{is_running, watch_reports};
pub(crate) use producer::partition_of;
pub(crate) use reader::all_topics;
pub use reader::{ReadRange, TopicReader, TopicRecord, list_topics};
pub(crate) use signals::{follow_signals, send_signal};
pub(crate) use sink::KafkaSink;
pub(crate) use survey::{StateFollower, read_state, write_state};
pub(crate) use topic_plans::{own_topic, stream_topic};
pub(crate) use written::{Written, repartitioned};
