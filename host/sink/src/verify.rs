//! Rows as their topic shows them, so that a table and its topic can be compared.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use orefine_model::{Batch, Error, Result, Table};
use serde_json::Value;

use crate::avro::{AvroDecoder, Schema};
use crate::format::{OP_FIELD, POSITION_FIELD};
use crate::{Encoder, Format, SinkConfig, SinkContext, codes};

/// A row's key and columns, in the form that [`crate::TopicReader`] gives.
#[derive(Clone, Debug, PartialEq)]
pub struct RowImage {
    pub topic: String,
    /// Null for a keyless table.
    pub key: Value,
    pub row: Value,
    /// The key's schema, and its bytes without a frame.
    pub(crate) key_datum: Option<(Arc<Schema>, Vec<u8>)>,
}

/// What a record does to a copy of its table.
#[derive(Clone, Debug, PartialEq)]
pub enum RowChange {
    Upsert(Value),
    Delete,
    Truncate,
}

pub struct RowImages {
    encoder: Encoder,
    format: Format,
    marker: String,
    /// As text, and as each way of handling bytes shows it.
    marker_spellings: [String; 4],
    decoders: HashMap<Arc<Schema>, AvroDecoder>,
}

impl RowImages {
    pub fn new(config: &SinkConfig, context: &SinkContext) -> Result<Self> {
        let encoder = Encoder::new(config, context)?;
        let marker = config.marker().to_owned();
        let marker_spellings =
            [marker.clone(), const_hex::encode(&marker), STANDARD.encode(&marker), URL_SAFE.encode(&marker)];
        Ok(Self { encoder, format: config.format, marker, marker_spellings, decoders: HashMap::new() })
    }

    /// The table's own topic.
    pub fn topic(&mut self, table: &Arc<Table>) -> Result<String> {
        Ok(self.encoder.stream_of(table)?.topic.clone())
    }

    /// The rows that the batch leaves on its topics. They are encoded and read back, so they are exactly those.
    pub fn of_batch(&mut self, batch: &Batch) -> Result<Vec<RowImage>> {
        let mut encoded = Vec::new();
        self.encoder.encode(batch, &mut |record| {
            encoded.push((record.stream, record.key.map(<[u8]>::to_vec), record.value.map(<[u8]>::to_vec)));
            Ok(())
        })?;
        let mut images = Vec::new();
        for (stream, key, value) in encoded {
            let stream = &self.encoder.streams[stream];
            if stream.table().is_none() {
                continue;
            }
            let mut decode = |schema: Option<&Arc<Schema>>, frame: &[u8], bytes: Option<Vec<u8>>| {
                let (Some(schema), Some(bytes)) = (schema, bytes) else { return Ok(Value::Null) };
                let decoder = match self.decoders.entry(schema.clone()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(AvroDecoder::new(&schema.text, &self.marker)?),
                };
                decoder.decode(&bytes[frame.len()..])
            };
            let unreadable =
                |cause| Error::new(codes::RECORD_UNREADABLE, format!("a row cannot be read back: {cause}"));
            let datum = key.as_ref().map(|key| key[stream.key_frame.len()..].to_vec());
            let key = decode(stream.key_schema.as_ref(), &stream.key_frame, key).map_err(unreadable)?;
            let value = decode(Some(&stream.value_schema), &stream.value_frame, value).map_err(unreadable)?;
            if let RowChange::Upsert(row) = RowChange::of(self.format, value) {
                let key_datum = stream.key_schema.clone().zip(datum);
                images.push(RowImage { topic: stream.topic.clone(), key, row, key_datum });
            }
        }
        Ok(images)
    }

    /// Whether a column's value stands for one that was not in redo.
    pub fn is_unavailable(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.marker_spellings.contains(text),
            Value::Object(fields) => fields.values().any(|field| self.is_unavailable(field)),
            _ => false,
        }
    }
}

impl RowChange {
    pub(crate) fn of(format: Format, value: Value) -> Self {
        let Value::Object(mut fields) = value else { return Self::Delete };
        let (op, row) = match format {
            Format::Debezium => (fields.remove("op"), fields.remove("after").unwrap_or_default()),
            Format::Flat => {
                fields.shift_remove(POSITION_FIELD);
                (fields.shift_remove(OP_FIELD), Value::Object(fields))
            }
        };
        match op.as_ref().and_then(Value::as_str) {
            Some("d") => Self::Delete,
            Some("t") => Self::Truncate,
            _ => Self::Upsert(row),
        }
    }
}
