//! Deletes the stale keys that a repair has found, each under its own bytes and in its own partition.

use std::time::{Duration, Instant};

use orefine_model::{Batch, Result, StaleKeys, Stop};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use super::client::Tag;
use super::decoders::{FrameDecoders, unreadable};
use super::framing::split_frame;
use super::producer::Producer;
use super::written::WrittenTopics;
use super::written_since::{KeySet, Tails, WrittenSince};
use crate::config::KafkaConfig;
use crate::format::{Deletion, ValueShape};
use crate::{SinkConfig, SinkContext};

/// On each record that a repair sends to delete a key.
pub const REPAIR_HEADER: &str = "__orefine.repair";
/// What was read for a repair is freed once no part of that repair has come for this long.
const KEPT_FOR: Duration = Duration::from_secs(300);

pub struct Deleter {
    config: KafkaConfig,
    context: SinkContext,
    marker: String,
    has_tombstones: bool,
    under_way: Option<UnderWay>,
}

struct UnderWay {
    decoders: FrameDecoders,
    written_since: WrittenSince,
    last_part: Instant,
}

/// The records that delete keys of one partition.
pub struct Deletions {
    /// The index of the batch that they precede.
    pub batch: usize,
    pub topic: String,
    partition: i32,
    /// Keys and values.
    records: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    shape: ValueShape,
}

impl Deleter {
    pub fn new(config: &KafkaConfig, sink: &SinkConfig, context: &SinkContext) -> Self {
        let (marker, has_tombstones) =
            (sink.marker().to_owned(), sink.debezium.as_ref().is_none_or(|it| it.tombstones));
        Self { config: config.clone(), context: context.clone(), marker, has_tombstones, under_way: None }
    }

    /// Plans deletes for the batches' stale keys, except for keys that a commit has written since the repair found
    /// them.
    pub fn plan(&mut self, batches: &[Batch], written: &WrittenTopics, stop: &Stop) -> Result<Vec<Deletions>> {
        self.under_way.take_if(|it| it.last_part.elapsed() > KEPT_FOR);
        let mut planned = Vec::new();
        for (index, batch) in batches.iter().enumerate().filter(|(_, batch)| !batch.stale_keys.is_empty()) {
            let (config, context) = (&self.config, &self.context);
            let UnderWay { decoders, written_since, last_part } = match &mut self.under_way {
                Some(under_way) => under_way,
                none => none.insert(UnderWay {
                    decoders: FrameDecoders::new(config, &context.pipeline, &self.marker)?,
                    written_since: WrittenSince::default(),
                    last_part: Instant::now(),
                }),
            };
            let (mut tails, mut wanted, mut due) = (Tails::new(), KeySet::default(), Vec::new());
            for stale in &batch.stale_keys {
                let end = written.offsets(&stale.topic).and_then(|ends| ends.get(&stale.partition));
                // If the partition now ends before the offset that was compared, the topic was re-created and no longer
                // has these keys.
                let Some(&end) = end.filter(|&&end| end >= stale.compared_to) else { continue };
                tails.entry(&stale.topic).or_default().insert(stale.partition, stale.compared_to..end);
                keys(stale).for_each(|key| wanted.insert(&stale.topic, stale.partition, &key));
                due.push(stale);
            }
            written_since.read(config, &context.pipeline, tails, &wanted, stop)?;
            for stale in due {
                let (topic, partition) = (stale.topic.clone(), stale.partition);
                let mut deletions =
                    Deletions { batch: index, topic, partition, records: Vec::new(), shape: ValueShape::Row };
                let deletion = Deletion { context, table: &stale.table, batch };
                let frame = const_hex::decode(&stale.value_frame).unwrap_or_default();
                for key in keys(stale).filter(|key| !written_since.contains(&stale.topic, partition, key)) {
                    let (shape, value) = value_for(&key, &frame, &deletion, decoders, stop)?;
                    let needs_tombstone = shape == ValueShape::Envelope && self.has_tombstones;
                    deletions.shape = shape;
                    deletions.records.push((key.clone(), value));
                    if needs_tombstone {
                        deletions.records.push((key, None));
                    }
                }
                planned.push(deletions);
            }
            *last_part = Instant::now();
        }
        Ok(planned)
    }
}

fn keys(stale: &StaleKeys) -> impl Iterator<Item = Vec<u8>> {
    stale.keys.iter().filter_map(|key| const_hex::decode(key).ok())
}

/// If the key's schemas are no longer available, it gets only a tombstone.
fn value_for(
    key: &[u8],
    value_frame: &[u8],
    deletion: &Deletion<'_>,
    decoders: &mut FrameDecoders,
    stop: &Stop,
) -> Result<(ValueShape, Option<Vec<u8>>)> {
    let Some((key_frame, datum)) = split_frame(key).filter(|(frame, _)| !decoders.lacks_registry_for(frame)) else {
        return Ok((ValueShape::Row, None));
    };
    let key = decoders.of(key_frame, stop)?.read(datum).map_err(unreadable)?;
    let schema = decoders.of(value_frame, stop)?;
    if ValueShape::of(schema) == ValueShape::Row {
        return Ok((ValueShape::Row, None));
    }
    let mut value = value_frame.to_vec();
    deletion.write(key, schema, &mut value).map_err(unreadable)?;
    Ok((ValueShape::of(schema), Some(value)))
}

impl Deletions {
    /// Leaves out the keys that the commit has `sent` so far.
    pub fn send(&self, producer: &Producer, tag: Tag, sent: &KeySet, stop: &Stop) -> Result<()> {
        for (key, value) in self.records.iter().filter(|(key, _)| !sent.contains(&self.topic, self.partition, key)) {
            let mut headers = OwnedHeaders::new().insert(Header { key: REPAIR_HEADER, value: Some("true") });
            if self.shape != ValueShape::Envelope {
                headers = headers.insert(Header { key: "op", value: Some("d") });
            }
            let record = BaseRecord::with_opaque_to(&self.topic, tag).partition(self.partition).key(&key[..]);
            producer.enqueue(BaseRecord { payload: value.as_deref(), ..record.headers(headers) }, stop)?;
        }
        Ok(())
    }
}
