//! The schemas that input records name, from a registry or from the schema topic of the pipeline that wrote them.

use std::collections::HashMap;
use std::time::Duration;

use orefine_model::{Result, Stop};

use crate::OwnTopic;
use crate::kafka::all_topics;
use crate::kafka::framing::{SINGLE_OBJECT_MARKER, SchemaTopic};
use crate::registry::Registry;
use crate::relay::Relay;

pub struct InputSchemas {
    relay: Relay,
    registry: Option<Registry>,
    /// By the name of the schema topic.
    topics: HashMap<String, SchemaTopic>,
}

impl InputSchemas {
    pub fn new(relay: &Relay) -> Result<Self> {
        let registry = Registry::new(&relay.source.with_input_registry(&relay.kafka))?;
        Ok(Self { relay: relay.clone(), registry, topics: HashMap::new() })
    }

    /// The inner error is the record's fault, and continues "the record …".
    pub fn text(&mut self, topic: &str, frame: &[u8], stop: &Stop) -> Result<Result<String, String>> {
        if let &[0, a, b, c, d] = frame {
            let id = u32::from_be_bytes([a, b, c, d]);
            let Some(registry) = &self.registry else {
                return Ok(Err(format!("has the schema id {id}, and the config names no registry")));
            };
            return Ok(registry
                .find_schema(id)?
                .ok_or_else(|| format!("has the schema id {id}, which the registry lacks")));
        }
        let Some(name) = self.schema_topic_for(topic, stop)? else {
            return Ok(Err("names its schema by a fingerprint, and `schemas` in [source.kafka] is not set".into()));
        };
        let fingerprint = const_hex::encode(&frame[SINGLE_OBJECT_MARKER.len()..]);
        let (config, pipeline) = (&self.relay.kafka, &self.relay.context.pipeline);
        let schemas = self.topics.entry(name.clone()).or_default();
        // The schema is committed first, but may be visible a moment later.
        for pause in [0, 200, 1000].map(Duration::from_millis) {
            if !schemas.texts.contains_key(&fingerprint) {
                std::thread::sleep(pause);
                *schemas = SchemaTopic::read_named(config, pipeline, &name, stop)?;
            }
        }
        let text = schemas.texts.get(&fingerprint).cloned();
        Ok(text.ok_or_else(|| format!("has the fingerprint {fingerprint}, which `{name}` lacks")))
    }

    /// Fingerprints leave out a decimal's scale, so another pipeline's schema with the same one will not do.
    fn schema_topic_for(&self, topic: &str, stop: &Stop) -> Result<Option<String>> {
        if let Some(name) = &self.relay.source.schemas {
            return Ok(Some(name.clone()));
        }
        let existing = all_topics(&self.relay.kafka, stop)?;
        let mut candidates =
            topic.rmatch_indices(['.', '_', '-']).map(|(end, _)| OwnTopic::Schemas.name(&topic[..end]));
        Ok(candidates.find(|name| existing.contains(name)))
    }
}
