//! Exactly once into real Kafka, beside a loop that only sends the same messages.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use orefine_sink::DEFAULT_COMPRESSION;
use orefine_tests::{Kafka, Workspace, files_under};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::in_memory::Rows;
use crate::measure::{self, Cost, MASK, ROUNDS, median};
use crate::report::{at_least, figure, heading};
use crate::workload::{self, ORDERS};

struct Message {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Vec<u8>)>,
}

pub fn run(workspace: &Workspace) -> Result<()> {
    heading("orders into real Kafka, on this same machine");
    let kafka = Kafka::start_with(&[], "auto.create.topics.enable=true\nnum.partitions=1\n", &[]);
    let capture = workload::orders(ORDERS)?;
    let mut messages = Vec::new();
    Rows::read(Path::new(&capture))?.run(MASK, |record| {
        let headers = record.headers.iter().map(|(name, value)| (name.to_owned(), value.to_vec())).collect();
        messages.push(Message {
            key: record.key.map(<[u8]>::to_vec),
            value: record.value.map(<[u8]>::to_vec),
            headers,
        });
    })?;

    let ours = |changes| Ok::<_, anyhow::Error>(send(workspace, &kafka, DEFAULT_COMPRESSION, changes)?.wall_seconds);
    let bare = |messages| median(|&seconds| seconds, || bare_loop(&kafka, messages));
    // These two warm the broker up.
    ours(ORDERS)?;
    bare(&messages)?;
    let (our_start, bare_start) = (ours(1)?, bare(&messages[..1])?);
    let (our_seconds, bare_seconds) = (ours(ORDERS)? - our_start, bare(&messages)? - bare_start);
    figure("a first run of one change, which makes the topics", our_start, "s");
    figure("the whole process, exactly once, less that time", ORDERS as f64 / our_seconds, "changes/s");
    figure("a bare rdkafka loop with the same compression, less its start", ORDERS as f64 / bare_seconds, "changes/s");
    at_least("against the bare loop", bare_seconds / our_seconds, "x", 0.6);
    Ok(())
}

pub fn compression(workspace: &Workspace) -> Result<()> {
    heading("orders into real Kafka, exactly once, with each kind of compression");
    let logs = workspace.path("broker");
    let kafka = Kafka::start_with(&[], &format!("log.dirs={}\n", logs.display()), &[]);
    let stored = || -> u64 {
        let segments = files_under(&logs).into_iter().filter(|path| path.extension().is_some_and(|it| it == "log"));
        segments.filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum()
    };
    // This warms the broker up.
    send(workspace, &kafka, "none", ORDERS)?;
    let start = send(workspace, &kafka, "none", 1)?.wall_seconds;
    for codec in ["none", "lz4", "snappy", "zstd"] {
        let before = stored();
        let cost = send(workspace, &kafka, codec, ORDERS)?;
        figure(codec, ORDERS as f64 / (cost.wall_seconds - start), "changes/s");
        figure("  the process's CPU time", cost.cpu_seconds * 1e6 / ORDERS as f64, "µs/change");
        figure("  stored by the broker", (stored() - before) as f64 / (ROUNDS * ORDERS) as f64, "bytes/change");
    }
    Ok(())
}

/// The median round of sending `orders` to a new topic of one partition.
fn send(workspace: &Workspace, kafka: &Kafka, codec: &str, changes: usize) -> Result<Cost> {
    let (capture, brokers) = (workload::orders(changes)?, &kafka.brokers);
    let sink =
        format!("kafka = {{ brokers = '{brokers}', partitions = 1, properties.'compression.type' = '{codec}' }}");
    median(|cost: &Cost| cost.wall_seconds, || measure::run(workspace, &capture, Some(MASK), &sink, changes))
}

/// Wall seconds, from making the producer to the last acknowledgement.
fn bare_loop(kafka: &Kafka, messages: &[Message]) -> Result<f64> {
    let started = Instant::now();
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", &kafka.brokers)
        .set("compression.type", DEFAULT_COMPRESSION)
        .create()?;
    for message in messages {
        let add = |headers: OwnedHeaders, (key, value): &(String, Vec<u8>)| {
            headers.insert(Header { key, value: Some(value) })
        };
        let mut record =
            BaseRecord::<[u8], [u8]>::to("bare").headers(message.headers.iter().fold(OwnedHeaders::new(), add));
        (record.key, record.payload) = (message.key.as_deref(), message.value.as_deref());
        while let Err((error, unsent)) = producer.send(record) {
            ensure!(error == KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), error);
            producer.poll(Duration::from_millis(1));
            record = unsent;
        }
    }
    while producer.in_flight_count() > 0 {
        producer.poll(Duration::from_millis(1));
    }
    Ok(started.elapsed().as_secs_f64())
}

/// Reads partition 0 from its start, at `read_committed`.
pub fn consumer(kafka: &Kafka, topic: &str) -> Result<BaseConsumer> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", &kafka.brokers)
        .set("group.id", "unused")
        .set("isolation.level", "read_committed")
        .set("fetch.queue.backoff.ms", "10")
        .create()?;
    orefine_tests::wait_until("the topic exists", || {
        let metadata = consumer.fetch_metadata(Some(topic), Duration::from_secs(10));
        metadata.is_ok_and(|metadata| metadata.topics().iter().any(|topic| !topic.partitions().is_empty()))
    });
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset(topic, 0, Offset::Beginning)?;
    consumer.assign(&partitions)?;
    Ok(consumer)
}

/// A poll can come back early and empty, having served an event.
pub fn next_record(consumer: &BaseConsumer) -> Result<BorrowedMessage<'_>> {
    let deadline = Instant::now() + Duration::from_secs(120);
    let polls = std::iter::from_fn(|| Some(consumer.poll(deadline.checked_duration_since(Instant::now())?)));
    Ok(polls.flatten().next().context("no record came")??)
}
