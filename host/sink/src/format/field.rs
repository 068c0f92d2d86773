//! A column as a field of a record: its nullability, its default, and what stands in when redo lacks it.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use orefine_model::{Cell, Column, ColumnData, ColumnDefault, DataType, Moment, TextKind, Value, number};
use serde_json::{Value as Json, json};

use super::value::Misfit;
use super::wire::{Defined, Wire};
use crate::avro;
use crate::config::Inexact;

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    /// Index among the table's columns, or among the fields of the enclosing record.
    pub column: usize,
    pub wire: Wire,
    pub nullable: bool,
    pub default: Option<Json>,
    pub inexact: Inexact,
    /// The encoded field, for a cell that is not in redo.
    pub stand_in: Vec<u8>,
    /// Whether a consumer can tell the stand-in from a value, and should expect it in an after image.
    pub may_be_missing: bool,
}

/// How much of a row must be in redo.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Image {
    /// All but what redo never holds unless it is written.
    After,
    /// Nothing: a consumer applies a before image by its key.
    Before,
    /// Everything.
    Key,
}

/// Writes one image as a record.
#[inline]
pub fn write_record<'f>(
    fields: &'f [Field],
    columns: &[ColumnData],
    (image, kind): (usize, Image),
    limit: usize,
    out: &mut Vec<u8>,
) -> Result<(), (&'f Field, Misfit)> {
    for field in fields {
        field.write(columns[field.column].cell(image), kind, limit, out).map_err(|misfit| (field, misfit))?;
    }
    Ok(())
}

impl Field {
    #[inline]
    fn write(&self, cell: Cell<'_>, kind: Image, limit: usize, out: &mut Vec<u8>) -> Result<(), Misfit> {
        match cell {
            Cell::Value(value) => {
                self.write_branch(true, out);
                return match (&self.wire, value) {
                    (Wire::Record { fields, .. }, Value::Record(columns, image)) => {
                        // A last field with no column is there only to hold the marker.
                        let (own, added) = fields.split_at(fields.partition_point(|it| it.column < columns.len()));
                        write_record(own, columns, (image, kind), limit, out).map_err(|(_, misfit)| misfit)?;
                        added.iter().for_each(|field| field.write_branch(false, out));
                        Ok(())
                    }
                    (wire, value) => wire.write(value, self.inexact, limit, out),
                };
            }
            Cell::Null if self.nullable => self.write_branch(false, out),
            Cell::Null => return Err(Misfit::Null),
            Cell::NotInRedo if kind == Image::Before || (kind == Image::After && self.may_be_missing) => {
                out.extend_from_slice(&self.stand_in);
            }
            Cell::NotInRedo => return Err(Misfit::NotInRedo),
        }
        Ok(())
    }

    /// A union's first branch is the type of its default.
    #[inline]
    fn write_branch(&self, has_value: bool, out: &mut Vec<u8>) {
        if self.nullable {
            out.push(if has_value == self.default.is_some() { 0 } else { 2 });
        }
    }

    pub fn schema(&self, namespace: &str, defined: &mut Defined) -> Json {
        let schema = self.wire.schema(self.default.as_ref(), namespace, defined);
        match (&self.default, self.nullable) {
            (None, false) => avro::field(&self.name, schema),
            (None, true) => avro::optional_field(&self.name, schema),
            (Some(default), false) => json!({ "name": self.name, "type": schema, "default": default }),
            (Some(default), true) => json!({ "name": self.name, "type": [schema, "null"], "default": default }),
        }
    }

    /// Whether the field, or one within it, can hold the marker.
    pub fn holds_marker(&self) -> bool {
        match &self.wire {
            Wire::Text(_) | Wire::Bytes(_) => true,
            Wire::Record { fields, .. } => fields.iter().any(Self::holds_marker),
            _ => false,
        }
    }

    /// The marker where it fits, else NULL, else zero.
    pub fn encode_stand_in(&self, marker: &str) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_branch(self.holds_marker(), &mut out);
        match &self.wire {
            _ if self.nullable && !self.holds_marker() => {}
            Wire::Text(_) | Wire::Bytes(_) => self.wire.write_bytes(marker.as_bytes(), &mut out),
            Wire::Record { fields, .. } => fields.iter().for_each(|field| out.extend(&field.stand_in)),
            wire => {
                let zero = match wire {
                    Wire::Timestamp { .. } | Wire::ZonedTimestamp { .. } | Wire::IsoTimestamp => {
                        Value::Time(Moment::default())
                    }
                    _ => Value::Int(0),
                };
                wire.write(zero, Inexact::Stop, usize::MAX, &mut out).expect("every other type holds zero");
            }
        }
        out
    }
}

/// The column's default as a schema default, where Debezium carries it over and the type holds it.
pub fn schema_default(column: &Column, wire: &Wire) -> Option<Json> {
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
    as_json(wire, &encoded)
}

/// Avro's JSON form of an encoded primitive.
fn as_json(wire: &Wire, mut encoded: &[u8]) -> Option<Json> {
    let schema = wire.schema(None, "", &mut Defined::default());
    let schema = apache_avro::Schema::parse(schema.get("type").unwrap_or(&schema).clone()).ok()?;
    let finite = |number: f64| number.is_finite().then(|| number.into());
    match GenericDatumReader::builder(&schema).build().ok()?.read_value(&mut encoded).ok()? {
        Avro::Boolean(flag) => Some(flag.into()),
        Avro::Int(number) => Some(number.into()),
        Avro::Long(number) => Some(number.into()),
        Avro::Float(number) => finite(number.to_string().parse().ok()?),
        Avro::Double(number) => finite(number),
        Avro::String(text) => Some(text.into()),
        Avro::Bytes(bytes) => Some(bytes.into_iter().map(char::from).collect::<String>().into()),
        _ => None,
    }
}
