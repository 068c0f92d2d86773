//! Looks up the schema that a record's frame names, in the registry or the schema topic. Nothing here registers a
//! schema.

use std::collections::HashMap;
use std::time::Duration;

use orefine_model::{Error, Result, Stop};

use super::framing::{SINGLE_OBJECT_MARKER, SchemaTopic};
use crate::avro::{AvroDecoder, Schema};
use crate::codes;
use crate::config::KafkaConfig;
use crate::format::confluent_frame;
use crate::registry::Registry;

pub struct FrameDecoders {
    config: KafkaConfig,
    pipeline: String,
    marker: String,
    registry: Option<Registry>,
    /// `None` until it is read.
    schemas: Option<SchemaTopic>,
    by_frame: HashMap<Vec<u8>, AvroDecoder>,
}

impl FrameDecoders {
    pub fn new(config: &KafkaConfig, pipeline: &str, marker: &str) -> Result<Self> {
        let (pipeline, marker, registry) = (pipeline.to_owned(), marker.to_owned(), Registry::new(config)?);
        Ok(Self { config: config.clone(), pipeline, marker, registry, schemas: None, by_frame: HashMap::new() })
    }

    pub fn of(&mut self, frame: &[u8], stop: &Stop) -> Result<&AvroDecoder> {
        if !self.by_frame.contains_key(frame) {
            let decoder = AvroDecoder::new(&self.schema_text(frame, stop)?, &self.marker).map_err(unreadable)?;
            self.by_frame.insert(frame.to_vec(), decoder);
        }
        Ok(&self.by_frame[frame])
    }

    /// Whether the frame has a registry's schema id, though the pipeline no longer has a registry.
    pub fn lacks_registry_for(&self, frame: &[u8]) -> bool {
        self.registry.is_none() && frame.starts_with(&[0])
    }

    /// The frame that the pipeline gives keys of this schema. If it has never sent one, no record has that frame.
    pub fn key_frame(&mut self, topic: &str, schema: &Schema, stop: &Stop) -> Result<Vec<u8>> {
        if let Some(registry) = &self.registry {
            let id = registry.look_up(&registry.subject(topic, "key", schema), schema)?;
            return Ok(confluent_frame(id.unwrap_or(u32::MAX)));
        }
        let schemas = match &mut self.schemas {
            Some(schemas) => schemas,
            unread => unread.insert(SchemaTopic::read(&self.config, &self.pipeline, stop)?),
        };
        Ok([&SINGLE_OBJECT_MARKER[..], &schemas.add(schema)?].concat())
    }

    fn schema_text(&mut self, frame: &[u8], stop: &Stop) -> Result<String> {
        if let &[0, a, b, c, d] = frame {
            let lacking = || unreadable("it needs a registry, and `sink.kafka.registry` is not set".into());
            return self.registry.as_ref().ok_or_else(lacking)?.schema_text(u32::from_be_bytes([a, b, c, d]));
        }
        let fingerprint = const_hex::encode(frame.get(SINGLE_OBJECT_MARKER.len()..).unwrap_or_default());
        let text = |schemas: &Option<SchemaTopic>| schemas.as_ref()?.texts.get(&fingerprint).cloned();
        // The schema is committed first, but may be visible a moment later.
        for pause in [0, 200, 1000].map(Duration::from_millis) {
            if text(&self.schemas).is_none() && !stop.wait(pause) {
                self.schemas = Some(SchemaTopic::read(&self.config, &self.pipeline, stop)?);
            }
        }
        let lacking = || unreadable(format!("the pipeline's schema topic lacks the fingerprint {fingerprint}"));
        text(&self.schemas).ok_or_else(lacking)
    }
}

pub fn unreadable(cause: String) -> Error {
    Error::new(codes::RECORD_UNREADABLE, format!("a record cannot be read: {cause}"))
}
