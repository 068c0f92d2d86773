//! The bytes before each key and value that say which schema it has.

use std::collections::HashMap;
use std::sync::Arc;

use orefine_model::{Error, Result, Stop};
use rdkafka::Message;

use super::log::read_to_end;
use super::session::WriterSession;
use crate::avro::Schema;
use crate::config::KafkaConfig;
use crate::format::confluent_frame;
use crate::registry::Registry;
use crate::{OwnTopic, codes};

pub const SINGLE_OBJECT_MARKER: [u8; 2] = [0xc3, 0x01];

pub enum Framing {
    Registry(Box<Registry>),
    SingleObject(SchemaTopic),
}

/// Schemas by their fingerprints in hex.
#[derive(Default)]
pub struct SchemaTopic {
    pub texts: HashMap<String, String>,
    /// Fingerprints that must be stored before a record uses them.
    pub unsent: Vec<String>,
}

impl Framing {
    /// `part` is `key` or `value`.
    pub fn frame(&mut self, topic: &str, part: &str, schema: &Arc<Schema>) -> Result<Vec<u8>> {
        match self {
            Self::Registry(registry) => {
                registry.id(&registry.subject(topic, part, schema), schema).map(confluent_frame)
            }
            Self::SingleObject(schemas) => Ok([&SINGLE_OBJECT_MARKER[..], &schemas.add(schema)?].concat()),
        }
    }
}

/// The bytes that name a key's or value's schema, and the datum. `None` if it is not framed as Avro.
pub fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    match bytes {
        [0, ..] => bytes.split_at_checked(5),
        _ if bytes.starts_with(&SINGLE_OBJECT_MARKER) => bytes.split_at_checked(10),
        _ => None,
    }
}

impl SchemaTopic {
    pub fn read(config: &KafkaConfig, pipeline: &str, stop: &Stop) -> Result<Self> {
        Self::read_named(config, pipeline, &OwnTopic::Schemas.name(pipeline), stop)
    }

    /// The schema topic of any pipeline.
    pub fn read_named(config: &KafkaConfig, pipeline: &str, topic: &str, stop: &Stop) -> Result<Self> {
        let mut schemas = Self::default();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut messages = Vec::new();
        read_to_end(config, pipeline, topic, stop, |message| messages.push(message))?;
        schemas.texts.extend(messages.iter().filter_map(|it| Some((text(it.key()?), text(it.payload()?)))));
        Ok(schemas)
    }

    /// Stores the schemas that are new, in a commit of their own.
    pub fn store(&mut self, session: &mut WriterSession, pipeline: &str, stop: &Stop) -> Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let topic = OwnTopic::Schemas.name(pipeline);
        session.commit_small(&[], stop, |producer| {
            let send = |key: &String| producer.send_own(&topic, key.as_bytes(), Some(self.texts[key].as_bytes()), stop);
            self.unsent.iter().try_for_each(send).map(|()| Vec::new())
        })?;
        self.unsent.clear();
        Ok(())
    }

    /// A fingerprint leaves out a decimal's scale and a time's unit. So that no record is read with
    /// the wrong ones, a schema that would share another's fingerprint gets a name of its own.
    pub fn add(&mut self, schema: &Schema) -> Result<Vec<u8>> {
        let (mut candidate, mut number) = (schema.clone(), 1);
        loop {
            let invalid =
                |error| Error::new(codes::SCHEMA_REFUSED, format!("{} is not valid Avro: {error}", schema.full_name));
            let fingerprint = candidate.fingerprint().map_err(invalid)?;
            let text = self.texts.entry(const_hex::encode(&fingerprint)).or_insert_with_key(|key| {
                self.unsent.push(key.clone());
                candidate.text.clone()
            });
            if *text == candidate.text {
                return Ok(fingerprint);
            }
            number += 1;
            candidate = schema.renamed(number);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::avro::{field, record};

    #[test]
    fn schemas_that_differ_only_in_scale_get_different_fingerprints() {
        let with_scale = |scale: u8| {
            let decimal = json!({ "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale });
            Schema::new(&record("erp", "Value", vec![field("COST", decimal)], None))
        };
        let mut schemas = SchemaTopic::default();
        let fingerprints = [2, 4, 2, 4].map(|scale| schemas.add(&with_scale(scale)).unwrap());
        assert_ne!(fingerprints[0], fingerprints[1]);
        assert_eq!(fingerprints[..2], fingerprints[2..]);
        assert_eq!(schemas.unsent.len(), 2);
        assert!(schemas.texts[&schemas.unsent[1]].contains(r#""scale":4"#));
    }
}
