//! Avro as JSON that a person can read: exact decimals, ISO 8601 times, bytes in hex.

use std::collections::HashMap;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orefine_model::Moment;
use serde_json::Value;

use super::{decimal, schema};

/// Reads the data of one schema. Its errors never quote the data.
pub struct AvroDecoder {
    structure: apache_avro::Schema,
    pub(super) json: Value,
    /// Records by their short and full names, for the fields that refer to one.
    pub(super) records: HashMap<String, Value>,
    /// Bytes that are shown as text.
    pub(super) marker: String,
}

impl AvroDecoder {
    pub fn new(schema_text: &str, marker: &str) -> Result<Self, String> {
        let json: Value =
            serde_json::from_str(schema_text).map_err(|error| format!("its schema is not JSON: {error}"))?;
        let structure = schema::parse_structure(&json).map_err(|error| format!("its schema is invalid: {error}"))?;
        let mut records = HashMap::new();
        collect_records(&json, "", &mut records);
        Ok(Self { structure, json, records, marker: marker.to_owned() })
    }

    /// The namespace and the name of the schema's record.
    pub fn name(&self) -> (&str, &str) {
        let part = |key: &str| self.json[key].as_str().unwrap_or_default();
        (part("namespace"), part("name"))
    }

    pub fn has_field(&self, name: &str) -> bool {
        self.json["fields"].as_array().is_some_and(|fields| fields.iter().any(|field| field["name"] == name))
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Value, String> {
        Ok(self.readable(self.read(bytes)?, &self.json))
    }

    /// Decodes the first of the records in `bytes`, and moves on past it.
    pub fn decode_next(&self, bytes: &mut &[u8]) -> Result<Value, String> {
        let read = GenericDatumReader::builder(&self.structure).build().and_then(|it| it.read_value(bytes));
        Ok(self.readable(read.map_err(|_| "its bytes do not match its schema")?, &self.json))
    }

    /// A record as Kafka Connect writes one into a header: JSON with bare decimals, counted times and base64.
    pub fn header_text(&self, bytes: &[u8]) -> Result<String, String> {
        Ok(self.connect_text(self.read(bytes)?, &self.json))
    }

    pub fn read(&self, mut bytes: &[u8]) -> Result<Avro, String> {
        let read = GenericDatumReader::builder(&self.structure).build().and_then(|it| it.read_value(&mut bytes));
        match read {
            Ok(value) if bytes.is_empty() => Ok(value),
            _ => Err("its bytes do not match its schema".into()),
        }
    }

    fn readable(&self, value: Avro, schema: &Value) -> Value {
        let schema = schema.as_str().and_then(|name| self.records.get(name)).unwrap_or(schema);
        match value {
            Avro::Union(branch, value) => self.readable(*value, &schema[branch as usize]),
            Avro::Record(fields) => variable_decimal(&fields, schema).unwrap_or_else(|| {
                let types = (0_usize..).map(|index| &schema["fields"][index]["type"]);
                fields
                    .into_iter()
                    .zip(types)
                    .map(|((name, value), schema)| (name, self.readable(value, schema)))
                    .collect()
            }),
            Avro::Array(items) => items.into_iter().map(|item| self.readable(item, &schema["items"])).collect(),
            Avro::Map(entries) => {
                entries.into_iter().map(|(key, value)| (key, self.readable(value, &schema["values"]))).collect()
            }
            Avro::Bytes(bytes) | Avro::Fixed(_, bytes) => self.readable_bytes(&bytes, schema).into(),
            Avro::Long(count) => time_text(count, schema).map_or(count.into(), Value::from),
            Avro::Int(number) => number.into(),
            // Through its shortest text, so that 0.1 does not show as 0.10000000149.
            Avro::Float(number) => float(number.to_string().parse().unwrap_or(f64::NAN)),
            Avro::Double(number) => float(number),
            Avro::Boolean(flag) => flag.into(),
            Avro::String(text) | Avro::Enum(_, text) => text.into(),
            // The structure has no logical types, so only null is left.
            _ => Value::Null,
        }
    }

    fn connect_text(&self, value: Avro, schema: &Value) -> String {
        let schema = schema.as_str().and_then(|name| self.records.get(name)).unwrap_or(schema);
        match value {
            Avro::Union(branch, value) => self.connect_text(*value, &schema[branch as usize]),
            Avro::Record(fields) => {
                let members = fields.into_iter().enumerate().map(|(index, (name, value))| {
                    format!("\"{name}\":{}", self.connect_text(value, &schema["fields"][index]["type"]))
                });
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            }
            Avro::Bytes(bytes) if schema["logicalType"] == "decimal" => {
                let scale = schema["scale"].as_u64().unwrap_or(0) as usize;
                decimal::padded(&self.readable_bytes(&bytes, schema), scale)
            }
            Avro::Bytes(bytes) => format!("\"{}\"", STANDARD.encode(bytes)),
            Avro::Long(count) => count.to_string(),
            other => self.readable(other, schema).to_string(),
        }
    }

    fn readable_bytes(&self, bytes: &[u8], schema: &Value) -> String {
        if schema["logicalType"] == "decimal"
            && let Some(text) = decimal::to_text(bytes, schema["scale"].as_i64().unwrap_or(0))
        {
            return text;
        }
        if bytes == self.marker.as_bytes() { self.marker.clone() } else { const_hex::encode(bytes) }
    }
}

fn collect_records(schema: &Value, namespace: &str, records: &mut HashMap<String, Value>) {
    match schema {
        Value::Array(items) => items.iter().for_each(|item| collect_records(item, namespace, records)),
        Value::Object(members) => {
            let namespace = schema["namespace"].as_str().unwrap_or(namespace);
            if let (Some("record"), Some(name)) = (schema["type"].as_str(), schema["name"].as_str()) {
                records.insert(format!("{namespace}.{name}"), schema.clone());
                records.entry(name.to_owned()).or_insert_with(|| schema.clone());
            }
            for inner in ["type", "fields", "items", "values"].iter().filter_map(|key| members.get(*key)) {
                collect_records(inner, namespace, records);
            }
        }
        _ => {}
    }
}

fn variable_decimal(fields: &[(String, Avro)], schema: &Value) -> Option<Value> {
    match fields {
        [(_, Avro::Int(scale)), (_, Avro::Bytes(unscaled))] if schema["name"] == "VariableScaleDecimal" => {
            decimal::to_text(unscaled, (*scale).into()).map(Value::from)
        }
        _ => None,
    }
}

fn time_text(count: i64, schema: &Value) -> Option<String> {
    let moment = |nanos_each: i128| Moment::from_nanos(i128::from(count) * nanos_each);
    match schema["logicalType"].as_str().or(schema["connect.name"].as_str())? {
        "timestamp-millis" | "io.debezium.time.Timestamp" => moment(1_000_000)?.to_wall_clock_text(),
        "timestamp-micros" | "io.debezium.time.MicroTimestamp" => moment(1000)?.to_wall_clock_text(),
        "timestamp-nanos" | "io.debezium.time.NanoTimestamp" => moment(1)?.to_wall_clock_text(),
        "io.debezium.time.MicroDuration" => Some(moment(1000)?.to_interval_text()),
        _ => None,
    }
}

/// JSON has no infinity and no NaN.
fn float(number: f64) -> Value {
    if number.is_finite() { number.into() } else { number.to_string().into() }
}
