//! Reads the dead letters back, from either kind of sink.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orefine_model::{Result, Stop};
use serde_json::{Map, Value};

use crate::config::Destination;
use crate::files::FolderReader;
use crate::notices::SEALED_KEY;
use crate::{OwnTopic, ReadRange, SinkConfig, SinkContext, TopicReader, Until, describe_topics};

pub struct StoredLetter {
    /// The record, without its sealed key.
    pub fields: Map<String, Value>,
    pub sealed_key: Option<Vec<u8>>,
}

/// Visits each dead letter that has committed, oldest first.
pub fn read_dead_letters(
    config: &SinkConfig,
    context: &SinkContext,
    mut visit: impl FnMut(StoredLetter) -> Result<()>,
) -> Result<()> {
    let (topic, never) = (OwnTopic::DeadLetters.name(&context.pipeline), Stop::default());
    let mut take = |record: Value| {
        let Value::Object(mut fields) = record else {
            tracing::warn!("`{topic}` holds a record that is no dead letter");
            return Ok(());
        };
        let sealed_key = fields.shift_remove(SEALED_KEY).and_then(|text| STANDARD.decode(text.as_str()?).ok());
        visit(StoredLetter { fields, sealed_key })
    };
    if let Destination::Files(files) = config.destination()? {
        let reader =
            FolderReader { config: files, pipeline: &context.pipeline, topic: &topic, marker: config.marker() };
        for (name, length) in reader.files()? {
            reader.read(&name, (0, length), &mut |mut record| take(record["value"].take()).map(|()| true))?;
        }
        return Ok(());
    }
    if !describe_topics(config, context, &[&topic], &never)?.contains_key(&topic) {
        return Ok(());
    }
    let mut reader = TopicReader::open(config, context, &topic, ReadRange { from_beginning: true, until: Until::End })?;
    while let Some(record) = reader.next(&never)? {
        take(record.value)?;
    }
    Ok(())
}
