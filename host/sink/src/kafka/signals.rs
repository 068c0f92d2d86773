//! The signal topic.

use orefine_model::{Result, Stop};
use rdkafka::{Message, Offset};

use super::client::Tag;
use super::log::{TopicLog, Until};
use super::producer::Producer;
use super::topic_plans::own_topic;
use super::topics::Topics;
use crate::OwnTopic;
use crate::config::KafkaConfig;
use crate::signals::SignalHandler;

pub fn send_signal(config: &KafkaConfig, pipeline: &str, body: &[u8]) -> Result<i64> {
    let (stop, topic) = (Stop::default(), [own_topic(config, pipeline, OwnTopic::Signals)]);
    let producer = Producer::new(&config.with_short_timeouts(), None)?;
    Topics::list(config, &producer, &stop)?.ensure(&topic, &producer, &stop)?;
    producer.send_tagged(&topic[0].name, pipeline.as_bytes(), Some(body), Tag::State, &stop)?;
    producer.flush(&stop)?;
    let offset = producer.reports().offsets.get(&(Tag::State, 0)).map(|stored| stored.start);
    offset.ok_or_else(|| producer.client().context().unavailable("the signal got no offset"))
}

/// Returns at once if there is no signal topic yet.
pub fn follow_signals(
    config: &KafkaConfig,
    pipeline: &str,
    first: i64,
    stop: &Stop,
    take: &mut SignalHandler<'_>,
) -> Result<()> {
    let mut log = TopicLog::connect_to_follow(config, pipeline)?;
    if !log.select(&OwnTopic::Signals.name(pipeline), stop)? {
        return Ok(());
    }
    log.start(Offset::Offset(first), &Until::Stopped, stop)?;
    while let Some(message) = log.next(stop)? {
        match (message.partition(), message.payload()) {
            (0, Some(body)) => take(message.offset(), body.to_vec()),
            (0, None) => {}
            (partition, _) => tracing::warn!(partition, "a signal is ignored, since only partition 0 is obeyed"),
        }
    }
    Ok(())
}
