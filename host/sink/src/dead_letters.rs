//! Reads the dead letters back, from either kind of sink.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orefine_model::{Result, Stop};
use serde_json::{Map, Value};

use crate::config::Destination;
use crate::notices::SEALED_KEY;
use crate::{OwnTopic, ReadRange, SinkConfig, SinkContext, TopicReader, Until, describe_topics, files};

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
        let mut take_line = |line: &str| take(serde_json::from_str(line).unwrap_or_default());
        return files::read_lines(files, &context.pipeline, &topic, &mut take_line);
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
