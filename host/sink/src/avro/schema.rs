//! Schemas as JSON, spelled as Confluent's converter spells them: a registry tells schemas apart by their text.

use apache_avro::rabin::Rabin;
use serde_json::{Value, json};

/// The schema of a key or a value. It is always a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Schema {
    pub full_name: String,
    pub text: String,
}

impl Schema {
    pub fn new(json: &Value) -> Self {
        let part = |key: &str| json[key].as_str().unwrap_or_default();
        Self { full_name: format!("{}.{}", part("namespace"), part("name")), text: json.to_string() }
    }

    /// A schema that must keep the very text which `json` was parsed from.
    pub fn as_registered(json: &Value, text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::new(json) }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect("the text was made from JSON")
    }

    /// The eight bytes that name the schema in Avro's single-object encoding.
    pub fn fingerprint(&self) -> Result<Vec<u8>, apache_avro::Error> {
        Ok(parse_structure(&self.json())?.fingerprint::<Rabin>().bytes)
    }

    /// The same schema under the name `Name_number`, which gives it another fingerprint.
    pub fn renamed(&self, number: u32) -> Self {
        let mut json = self.json();
        let name = json["name"].as_str().unwrap_or_default().to_owned();
        json["name"] = format!("{name}_{number}").into();
        json["aliases"] = json!([name]);
        Self::new(&json)
    }
}

/// A record, with the name and version that Kafka Connect gives it.
pub fn record(namespace: &str, name: &str, fields: Vec<Value>, version: Option<u32>) -> Value {
    let mut record = json!({ "type": "record", "name": name, "namespace": namespace, "fields": fields });
    if let Some(version) = version {
        record["connect.version"] = version.into();
    }
    record["connect.name"] = format!("{namespace}.{name}").into();
    record
}

pub fn field(name: &str, schema: impl Into<Value>) -> Value {
    json!({ "name": name, "type": schema.into() })
}

pub fn optional_field(name: &str, schema: impl Into<Value>) -> Value {
    json!({ "name": name, "type": ["null", schema.into()], "default": null })
}

/// Parses only what decides the bytes. A topic can hold annotations that Avro calls invalid, such as
/// Debezium's for `NUMBER(2,5)`.
pub(super) fn parse_structure(json: &Value) -> Result<apache_avro::Schema, apache_avro::Error> {
    apache_avro::Schema::parse(structure(json))
}

fn structure(json: &Value) -> Value {
    const STRUCTURAL: [&str; 8] = ["type", "name", "namespace", "fields", "items", "values", "symbols", "size"];
    match json {
        Value::Array(items) => items.iter().map(structure).collect(),
        Value::Object(members) => {
            let kept = members.iter().filter(|(key, _)| STRUCTURAL.contains(&key.as_str()));
            let kept: serde_json::Map<_, _> = kept.map(|(key, value)| (key.clone(), structure(value))).collect();
            if kept.len() == 1 && kept.contains_key("type") { kept["type"].clone() } else { kept.into() }
        }
        other => other.clone(),
    }
}
