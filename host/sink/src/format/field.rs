//! Writes a cell as a field of a record: its value, NULL, or what stands in for a value that redo lacks.

use orefine_model::{Cell, ColumnData, Moment, Value};

use super::value::EncodeError;
use super::wire::{Field, Wire};
use crate::config::Inexact;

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
) -> Result<(), (&'f Field, EncodeError)> {
    for field in fields {
        field.write(columns[field.column].cell(image), kind, limit, out).map_err(|misfit| (field, misfit))?;
    }
    Ok(())
}

#[inline(never)]
fn write_nested(
    fields: &[Field],
    columns: &[ColumnData],
    image: (usize, Image),
    limit: usize,
    out: &mut Vec<u8>,
) -> Result<(), EncodeError> {
    // A last field with no column is there only to hold the marker.
    let (own, added) = fields.split_at(fields.partition_point(|it| it.column < columns.len()));
    write_record(own, columns, image, limit, out).map_err(|(_, misfit)| misfit)?;
    added.iter().for_each(|field| field.write_branch(false, out));
    Ok(())
}

impl Field {
    #[inline(always)]
    pub fn write(&self, cell: Cell<'_>, kind: Image, limit: usize, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        match cell {
            Cell::Value(value) => {
                self.write_branch(true, out);
                return match (&self.wire, value) {
                    (Wire::Record { fields, .. }, Value::Record(columns, image)) => {
                        write_nested(fields, columns, (image, kind), limit, out)
                    }
                    (wire, value) => wire.write(value, self.inexact, limit, out),
                };
            }
            Cell::Null if self.nullable => self.write_branch(false, out),
            Cell::Null => return Err(EncodeError::Null),
            Cell::NotInRedo if kind == Image::Before || (kind == Image::After && self.may_be_missing) => {
                out.extend_from_slice(&self.stand_in);
            }
            Cell::NotInRedo => return Err(EncodeError::NotInRedo),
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
                    Wire::Timestamp { .. } | Wire::Days { .. } | Wire::ZonedTimestamp { .. } | Wire::IsoTimestamp => {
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
