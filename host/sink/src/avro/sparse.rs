//! Writes a datum of a schema of which only a few fields are known.

use apache_avro::types::Value as Avro;
use serde_json::Value;

use super::AvroDecoder;
use super::binary::AvroWrite;

impl AvroDecoder {
    /// Appends a record with those of the `given` fields that the schema has, at any depth. The others are null where
    /// they may be, and else the marker or zero.
    pub fn write_sparse(&self, given: &Avro, out: &mut Vec<u8>) -> Result<(), String> {
        self.write(&self.json, given, out)
    }

    fn write(&self, schema: &Value, given: &Avro, out: &mut Vec<u8>) -> Result<(), String> {
        let schema = schema.as_str().and_then(|name| self.records.get(name)).unwrap_or(schema);
        if let Avro::Union(_, inner) = given {
            return self.write(schema, inner, out);
        }
        if let Value::Array(branches) = schema {
            let branch = branches.iter().position(|it| (it == "null") == (*given == Avro::Null)).unwrap_or(0);
            out.long(branch as i64);
            return self.write(&schema[branch], given, out);
        }
        match (schema.as_str().or(schema["type"].as_str()).unwrap_or_default(), given) {
            ("null", _) => {}
            ("record", _) => {
                let known = if let Avro::Record(fields) = given { &fields[..] } else { &[] };
                for field in schema["fields"].as_array().into_iter().flatten() {
                    let value = known.iter().find(|(name, _)| field["name"] == **name).map(|(_, value)| value);
                    self.write(&field["type"], value.unwrap_or(&Avro::Null), out)?;
                }
            }
            ("string", Avro::String(text)) => out.bytes(text.as_bytes()),
            ("string", _) if schema["connect.name"] == "io.debezium.time.ZonedTimestamp" => {
                out.bytes(b"1970-01-01T00:00:00Z");
            }
            ("string", _) => out.bytes(self.marker.as_bytes()),
            ("bytes", Avro::Bytes(bytes)) => out.bytes(bytes),
            // A decimal needs a byte.
            ("bytes", _) => out.bytes(&[0]),
            ("int" | "long", Avro::Int(number)) => out.long((*number).into()),
            ("long", Avro::Long(number)) => out.long(*number),
            ("float", Avro::Float(number)) => out.extend(number.to_le_bytes()),
            ("double", Avro::Double(number)) => out.extend(number.to_le_bytes()),
            ("boolean", Avro::Boolean(flag)) => out.push((*flag).into()),
            ("int" | "long" | "boolean" | "enum" | "array" | "map", _) => out.push(0),
            ("float", _) => out.extend([0; 4]),
            ("double", _) => out.extend([0; 8]),
            (other, _) => return Err(format!("its schema has a field of the type `{other}`")),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::avro::{field, optional_field, record};

    #[test]
    fn fields_that_are_not_given_are_null_the_marker_or_zero() {
        let decimal = json!({ "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2 });
        let columns = vec![
            optional_field("ID", "long"),
            field("NAME", "string"),
            field("COST", decimal),
            field("RATE", "double"),
            optional_field("NOTE", "string"),
        ];
        let fields =
            vec![optional_field("before", record("erp", "Value", columns, None)), optional_field("after", "Value")];
        let decoder = AvroDecoder::new(&record("erp", "Envelope", fields, None).to_string(), "?").unwrap();
        let key = Avro::Record(vec![("ID".into(), Avro::Int(7)), ("OTHER".into(), Avro::Int(1))]);
        let mut datum = Vec::new();
        decoder.write_sparse(&Avro::Record(vec![("after".into(), key)]), &mut datum).unwrap();
        let row = json!({ "ID": 7, "NAME": "?", "COST": "0", "RATE": 0.0, "NOTE": null });
        assert_eq!(decoder.decode(&datum).unwrap(), json!({ "before": null, "after": row }));
    }
}
