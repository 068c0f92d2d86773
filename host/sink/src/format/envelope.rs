//! The schema of Debezium's envelope, and the parts of it that are the same for a whole table or batch.

use std::time::{SystemTime, UNIX_EPOCH};

use orefine_model::TableName;
use serde_json::{Value, json};

use crate::SinkContext;
use crate::avro::binary::AvroWrite;
use crate::avro::{field, optional_field, record};

/// The encoded null of a union that starts with it.
pub const NULL: u8 = 0;

pub fn schema(namespace: &str, mut row: Value) -> Value {
    // A record within its own namespace does not repeat it.
    row.as_object_mut().and_then(|members| members.shift_remove("namespace"));
    let block = vec![field("id", "string"), field("total_order", "long"), field("data_collection_order", "long")];
    let fields = vec![
        optional_field("before", row),
        optional_field("after", "Value"),
        field("source", source_schema()),
        optional_field("transaction", record("event", "block", block, Some(1))),
        field("op", "string"),
        optional_field("ts_ms", "long"),
        optional_field("ts_us", "long"),
        optional_field("ts_ns", "long"),
    ];
    record(namespace, "Envelope", fields, Some(2))
}

fn source_schema() -> Value {
    let snapshot = json!({
        "type": "string",
        "connect.version": 1,
        "connect.parameters": {
            "allowed": "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"
        },
        "connect.default": "false",
        "connect.name": "io.debezium.data.Enum",
    });
    let fields = vec![
        field("version", "string"),
        field("connector", "string"),
        field("name", "string"),
        field("ts_ms", "long"),
        json!({ "name": "snapshot", "type": [snapshot, "null"], "default": "false" }),
        field("db", "string"),
        optional_field("sequence", "string"),
        optional_field("ts_us", "long"),
        optional_field("ts_ns", "long"),
        field("schema", "string"),
        field("table", "string"),
        optional_field("txId", "string"),
        optional_field("scn", "string"),
        optional_field("commit_scn", "string"),
        optional_field("lcr_position", "string"),
        optional_field("rs_id", "string"),
        optional_field("ssn", "long"),
        optional_field("redo_thread", "int"),
        optional_field("user_name", "string"),
        optional_field("redo_sql", "string"),
        optional_field("row_id", "string"),
        optional_field("commit_ts_ms", "long"),
        optional_field("start_scn", "string"),
        optional_field("start_ts_ms", "long"),
        optional_field("txSeq", "long"),
    ];
    record("io.debezium.connector.oracle", "Source", fields, Some(1))
}

/// Runs of `source` fields that are the same for a whole table, encoded.
pub struct TableSource {
    pub version_to_name: Vec<u8>,
    pub db_and_sequence: Vec<u8>,
    pub schema_and_table: Vec<u8>,
    /// The table as the transaction topic names it.
    pub collection: String,
}

impl TableSource {
    pub fn new(context: &SinkContext, name: &TableName) -> Self {
        let strings = |texts: &[&str]| {
            let mut out = Vec::new();
            texts.iter().for_each(|text| out.bytes(text.as_bytes()));
            out
        };
        let database = context.database_of(name);
        Self {
            version_to_name: strings(&[env!("CARGO_PKG_VERSION"), "oracle", &context.pipeline]),
            db_and_sequence: [strings(&[database]), vec![NULL]].concat(),
            schema_and_table: strings(&[&name.owner, &name.table]),
            collection: format!("{database}.{}.{}", name.owner, name.table),
        }
    }
}

/// The time at which records are made, for `ts_ms`, `ts_us` and `ts_ns`.
pub fn nanos_since_1970() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64)
}
