//! The defaults of fields, which readers give to the records that are older than a field.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use orefine_model::{Column, ColumnData, ColumnDefault, DataType, Moment, TextKind, Value, number};
use serde_json::{Value as Json, json};

use super::wire::{Defined, Field, Wire};
use crate::config::Inexact;

/// The column's default, where Debezium carries it over and the type holds it.
pub fn as_debezium_has(column: &Column, wire: &Wire) -> Option<Json> {
    let is_carried = matches!(column.default.as_ref()?, ColumnDefault::Time(_) | ColumnDefault::CurrentTime)
        || matches!(
            column.data_type,
            DataType::Number { .. }
                | DataType::Float { .. }
                | DataType::BinaryFloat
                | DataType::BinaryDouble
                | DataType::Text { .. }
        );
    if is_carried { primitive(wire, &encoded(column, wire)?) } else { None }
}

/// A registry refuses a new required field that has no default, so one that DDL added gets one whatever its type.
/// It is blank if the column's own is hidden by a plugin, or is known only to the database.
pub fn of_added(column: &Column, field: &Field) -> Option<Json> {
    let known = encoded(column, &field.wire).and_then(|bytes| as_json(&field.wire, &bytes));
    known.or_else(|| blank(field))
}

/// Zero, or an empty text.
fn blank(field: &Field) -> Option<Json> {
    match &field.wire {
        _ if field.nullable || field.default.is_some() => Some(field.default.clone().unwrap_or_default()),
        Wire::Record { fields, .. } => fields.iter().map(|field| Some((field.name.clone(), blank(field)?))).collect(),
        wire => as_json(wire, &field.encode_stand_in("")),
    }
}

fn encoded(column: &Column, wire: &Wire) -> Option<Vec<u8>> {
    let text;
    let value = match (column.default.as_ref()?, &column.data_type) {
        (ColumnDefault::Literal(literal), DataType::Number { .. } | DataType::Float { .. }) => {
            text = number::to_plain(literal.trim())?;
            Value::Number(&text)
        }
        (ColumnDefault::Literal(literal), DataType::BinaryFloat) => Value::Float(literal.parse::<f32>().ok()?.into()),
        (ColumnDefault::Literal(literal), DataType::BinaryDouble) => Value::Float(literal.parse().ok()?),
        (ColumnDefault::Literal(literal), DataType::Text { kind, length, .. }) => {
            let width = if matches!(kind, TextKind::Char | TextKind::NChar) { length.unwrap_or(1) } else { 0 };
            text = format!("{literal:width$}", width = width.min(4000) as usize);
            Value::Text(&text)
        }
        (ColumnDefault::Literal(literal), DataType::Lob(_)) => Value::Bytes(literal.as_bytes()),
        (ColumnDefault::Literal(literal), DataType::Boolean | DataType::IntervalYearMonth) => {
            Value::Int(literal.parse().ok()?)
        }
        (ColumnDefault::Bytes(bytes), _) => Value::Bytes(bytes),
        (ColumnDefault::Time(moment), _) => Value::Time(*moment),
        (ColumnDefault::CurrentTime, _) if !column.nullable => Value::Time(Moment::default()),
        _ => return None,
    };
    let is_time = matches!(value, Value::Time(_));
    if is_time && ColumnData::new(&column.data_type).as_times().is_none() {
        return None;
    }
    let mut encoded = Vec::new();
    wire.write(value, Inexact::Stop, usize::MAX, &mut encoded).ok()?;
    Some(encoded)
}

/// Avro's JSON form of an encoded value of any type but a plugin's record.
fn as_json(wire: &Wire, mut encoded: &[u8]) -> Option<Json> {
    match wire {
        Wire::FixedDecimal { .. } => Some(bytes_as_json(encoded)),
        Wire::VariableDecimal => {
            let scale = read(&apache_avro::Schema::Int, &mut encoded)?;
            Some(json!({"scale": scale, "value": read(&apache_avro::Schema::Bytes, &mut encoded)?}))
        }
        _ => primitive(wire, encoded),
    }
}

fn primitive(wire: &Wire, mut encoded: &[u8]) -> Option<Json> {
    let schema = wire.schema(None, "", &mut Defined::default());
    read(&apache_avro::Schema::parse(schema.get("type").unwrap_or(&schema).clone()).ok()?, &mut encoded)
}

fn read(schema: &apache_avro::Schema, encoded: &mut &[u8]) -> Option<Json> {
    let finite = |number: f64| number.is_finite().then(|| number.into());
    match GenericDatumReader::builder(schema).build().ok()?.read_value(encoded).ok()? {
        Avro::Boolean(flag) => Some(flag.into()),
        Avro::Int(number) => Some(number.into()),
        Avro::Long(number) => Some(number.into()),
        Avro::Float(number) => finite(number.to_string().parse().ok()?),
        Avro::Double(number) => finite(number),
        Avro::String(text) => Some(text.into()),
        Avro::Bytes(bytes) => Some(bytes_as_json(&bytes)),
        _ => None,
    }
}

fn bytes_as_json(bytes: &[u8]) -> Json {
    bytes.iter().copied().map(char::from).collect::<String>().into()
}
