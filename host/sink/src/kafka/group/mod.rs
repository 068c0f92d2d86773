//! The Kafka clients of a worker that reads topics. [`crate::relay`] explains how they fit together.

mod cluster;
mod committer;
mod fetcher;
mod member;
mod offsets;
mod outputs;
mod positions;
mod schemas;
mod shared_state;

pub use cluster::Cluster;
pub(super) use fetcher::Rebalance;
pub use member::{ChunkOutput, Member, MemberControls};
pub use offsets::{GroupOffsets, OffsetMove, PartitionStatus};
pub use outputs::Outputs;
pub(crate) use outputs::{present_partition_counts, repartitioned};
pub(crate) use schemas::InputSchemas;
pub use shared_state::{SharedState, StateUpdate};

use std::ptr::{null, null_mut};
use std::sync::Arc;

use orefine_model::Result;
use rdkafka::Message;
use rdkafka::bindings as native;
use rdkafka::consumer::BaseConsumer;
use rdkafka::message::BorrowedMessage;

use super::client::{ClientCallbacks, client_config, group_id, unusable};
use crate::relay::{KafkaHeader, KafkaRecord, Partition, Relay};

/// A consumer in the pipeline's group, which does not join it yet and commits nothing by itself.
fn consumer(relay: &Relay, isolation: &str) -> Result<BaseConsumer<ClientCallbacks>> {
    let refresh = relay.source.rescan_interval().as_millis().min(300_000).to_string();
    let fetch_size = relay.kafka.max_message_size().max(4 << 20).to_string();
    let defaults = [
        // A dead worker's partitions move after this long.
        ("session.timeout.ms", "15000"),
        ("heartbeat.interval.ms", "1000"),
        ("topic.metadata.refresh.interval.ms", &refresh),
        ("fetch.wait.max.ms", "200"),
        ("fetch.queue.backoff.ms", "10"),
        ("fetch.max.bytes", &fetch_size),
        ("queued.min.messages", "20000"),
        ("queued.max.messages.kbytes", "8192"),
        ("check.crcs", "true"),
    ];
    let mut client = client_config(&relay.kafka, &defaults);
    client
        .set("group.id", group_id(&relay.kafka, &relay.context.pipeline))
        .set("group.protocol", "classic")
        // Under `range`, the first worker would get all the topics that have one partition.
        .set("partition.assignment.strategy", "roundrobin")
        .set("isolation.level", isolation)
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("auto.offset.reset", "error");
    client.create_with_context(ClientCallbacks::new(&relay.kafka)?).map_err(unusable)
}

fn record_of<'a>(message: &'a BorrowedMessage<'_>, partition: &'a Arc<Partition>) -> KafkaRecord<'a> {
    let (offset, timestamp) = (message.offset(), message.timestamp().to_millis());
    KafkaRecord { partition, offset, timestamp, key: message.key(), value: message.payload(), previous_value: None }
}

/// The `rdkafka` crate panics on a header whose name is not UTF-8.
fn headers_of<'a>(message: &'a BorrowedMessage<'_>) -> impl Iterator<Item = KafkaHeader<'a>> {
    let mut headers = null_mut();
    // SAFETY: the message is alive, and the call leaves the pointer null unless it has headers.
    unsafe { native::rd_kafka_message_headers(message.ptr(), &mut headers) };
    (0..).map_while(move |index| {
        let (mut name, mut value, mut size) = (null(), null(), 0);
        // SAFETY: the headers belong to the message, which outlives the slices. A name ends in NUL, and a value that is
        // not null has `size` bytes.
        unsafe {
            let is_found = !headers.is_null()
                && native::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size)
                    == native::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
            let value = (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size));
            is_found.then(|| (std::ffi::CStr::from_ptr(name).to_bytes(), value))
        }
    })
}
