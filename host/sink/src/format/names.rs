//! Names made safe for Avro and Kafka, and the check that two never become one.

use std::collections::HashMap;
use std::fmt::Write;

use orefine_model::{Error, Result, Table, TableId, TableName};

use crate::codes;
use crate::config::NameAdjustment;

pub fn avro_name(name: &str, adjustment: NameAdjustment) -> String {
    let mut safe = String::new();
    for (index, unit) in name.encode_utf16().enumerate() {
        let character = char::from_u32(unit.into()).unwrap_or('?');
        if character.is_ascii_alphabetic() || (index > 0 && character.is_ascii_digit()) {
            safe.push(character);
        } else if adjustment == NameAdjustment::AvroUnicode {
            let _ = write!(safe, "_u{unit:04x}");
        } else {
            safe.push('_');
            if character.is_ascii_digit() {
                safe.push(character);
            }
        }
    }
    if safe.is_empty() { "_".into() } else { safe }
}

pub fn avro_namespace(dotted: &str, adjustment: NameAdjustment) -> String {
    dotted.split('.').map(|part| avro_name(part, adjustment)).collect::<Vec<_>>().join(".")
}

/// The namespace of a table's records in the `flat` format.
pub fn flat_namespace(table: &TableName) -> String {
    avro_namespace(&table.to_string(), NameAdjustment::Avro)
}

/// Refuses a record in which two `(source name, field name)` pairs have one field name.
pub fn ensure_distinct<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
    let mut seen = HashMap::new();
    for (source, name) in fields {
        if let Some(other) = seen.insert(name, source) {
            return Err(Error::new(
                codes::NAME_COLLISION,
                format!("`{other}` and `{source}` both become the field `{name}`"),
            )
            .with_remedy("rename or drop one of them with a plugin"));
        }
    }
    Ok(())
}

/// Which table has each topic and each namespace.
#[derive(Default)]
pub struct Claims(HashMap<(&'static str, String), (TableId, TableName)>);

impl Claims {
    pub fn claim(&mut self, table: &Table, topic: &str, namespace: &str) -> Result<()> {
        // Kafka refuses a topic that differs from another only in `.` and `_`.
        for (kind, shown, name) in
            [("topic", topic, topic.replace('.', "_")), ("Avro namespace", namespace, namespace.into())]
        {
            let (id, holder) = self.0.entry((kind, name)).or_insert_with(|| (table.id, table.name.clone()));
            if *id != table.id && *holder != table.name {
                let cause = format!("{holder} and {} collide in the {kind} `{shown}`", table.name);
                let remedy = "exclude one, or set a `sink.topic` that tells them apart, with {database} or {schema}";
                return Err(Error::new(codes::NAME_COLLISION, cause).with_remedy(remedy));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn illegal_characters_are_replaced_or_spelled_out() {
        assert_eq!(avro_name("2nd cost€_", NameAdjustment::Avro), "_2nd_cost__");
        assert_eq!(avro_name("A_B$", NameAdjustment::AvroUnicode), "A_u005fB_u0024");
        assert_eq!(avro_namespace("erp-eu.HR.9BOX", NameAdjustment::Avro), "erp_eu.HR._9BOX");
    }
}
