//! The plugins' state in its compacted topic.

use orefine_model::{Result, Stop, TakeEntry};
use rdkafka::{Message, Offset};

use super::client::Tag;
use super::log::{TopicLog, Until};
use super::producer::Producer;
use crate::config::KafkaConfig;
use crate::entries::{EntryLog, Writes};
use crate::{OwnTopic, codes};

/// Sends the writes in the open transaction, and returns the log as it is with them.
pub fn send(producer: &Producer, pipeline: &str, writes: &Writes<'_>, stop: &Stop) -> Result<EntryLog> {
    let topic = OwnTopic::PluginState.name(pipeline);
    writes.newest.iter().try_for_each(|(key, value)| producer.send_tagged(&topic, key, *value, Tag::Entries, stop))?;
    producer.flush(stop)?;
    // A broker reports no offset for a record that it recognises as a duplicate. Then use 1: on start-up the topic is
    // read to its end anyway, and this is only a lower bound.
    let end = producer.reports().offsets.get(&(Tag::Entries, 0)).map_or(1, |stored| stored.end);
    Ok(EntryLog { live: writes.live, end: end as u64, ..EntryLog::default() })
}

pub fn read_entries(
    config: &KafkaConfig,
    pipeline: &str,
    committed: EntryLog,
    stop: &Stop,
    take: &mut TakeEntry<'_>,
) -> Result<()> {
    let Some(mut log) = TopicLog::open(config, pipeline, &OwnTopic::PluginState.name(pipeline), stop)? else {
        return Ok(());
    };
    // This waits for a lagging broker. If the topic still ends too soon, it was deleted and re-created.
    match log.start(Offset::End, &Until::Offsets([(0, committed.end as i64)].into()), stop) {
        Err(error) if error.code() == Some(codes::TOPIC_UNFIT) => return Ok(()),
        outcome => outcome?,
    }
    log.start(Offset::Beginning, &Until::End, stop)?;
    while let Some(message) = log.next(stop)? {
        take(message.key().unwrap_or_default(), message.payload())?;
    }
    Ok(())
}
