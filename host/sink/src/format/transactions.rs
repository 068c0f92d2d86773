//! Debezium's transaction and heartbeat topics.

use std::sync::Arc;

use indexmap::IndexMap;
use orefine_model::TransactionId;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::stream::{Stream, StreamContent};
use crate::avro::binary::{AvroWrite, hex_digits};
use crate::avro::{Schema, field, optional_field, record};
use crate::topic::made_legal;

/// The raw XID in hex.
pub fn transaction_id(id: TransactionId) -> [u8; 16] {
    hex_digits(u64::from_be_bytes(id.xid.to_raw()))
}

fn schema(name: &str, fields: Vec<serde_json::Value>) -> Arc<Schema> {
    Arc::new(Schema::new(&record("io.debezium.connector.common", name, fields, Some(1))))
}

pub fn transaction_stream(pipeline: &str) -> Stream {
    let counted = vec![field("data_collection", "string"), field("event_count", "long")];
    let collections = json!({ "type": "array", "items": ["null", record("event", "collection", counted, Some(1))] });
    let fields = vec![
        field("status", "string"),
        field("id", "string"),
        optional_field("event_count", "long"),
        optional_field("data_collections", collections),
        field("ts_ms", "long"),
    ];
    let key = schema("TransactionMetadataKey", vec![field("id", "string")]);
    let topic = format!("{}.transaction", made_legal(pipeline));
    Stream::new(topic, StreamContent::Transactions, Some(key), schema("TransactionMetadataValue", fields))
}

pub fn heartbeat_stream(pipeline: &str) -> Stream {
    let key = schema("ServerNameKey", vec![field("serverName", "string")]);
    let topic = format!("__debezium-heartbeat.{}", made_legal(pipeline));
    Stream::new(topic, StreamContent::Heartbeats, Some(key), schema("Heartbeat", vec![field("ts_ms", "long")]))
}

/// The records sent so far of one transaction. It is stored while that is half sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TransactionTally {
    pub id: TransactionId,
    total: i64,
    by_collection: IndexMap<String, i64>,
}

impl TransactionTally {
    pub fn new(id: TransactionId) -> Self {
        Self { id, total: 0, by_collection: IndexMap::new() }
    }

    /// Counts a record, and writes its `transaction` block.
    pub fn count(&mut self, collection: &str, out: &mut Vec<u8>) {
        let known = self.by_collection.get_index_of(collection);
        let index = known.unwrap_or_else(|| self.by_collection.insert_full(collection.to_owned(), 0).0);
        self.by_collection[index] += 1;
        self.total += 1;
        self.write_id(out);
        out.long(self.total);
        out.long(self.by_collection[index]);
    }

    pub fn write_id(&self, out: &mut Vec<u8>) {
        out.bytes(&transaction_id(self.id));
    }

    /// BEGIN while nothing is counted, and END after that.
    pub fn write_boundary(&self, time: i64, out: &mut Vec<u8>) {
        let is_end = self.total > 0;
        out.bytes(if is_end { b"END" } else { b"BEGIN" });
        self.write_id(out);
        out.optional_long(is_end.then_some(self.total));
        out.long(is_end.into());
        if is_end {
            out.long(self.by_collection.len() as i64);
            for (collection, count) in &self.by_collection {
                out.optional_bytes(Some(collection.as_bytes()));
                out.long(*count);
            }
            out.long(0);
        }
        out.long(time);
    }
}
