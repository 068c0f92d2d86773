//! One cell, borrowed from its column.

use crate::{ColumnData, Lob, Moment};

/// What a cell holds. The numbers are those that cross the plugin boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum State {
    Value = 0,
    Null = 1,
    /// Redo does not say what the cell holds, as for an untouched LOB or a column that is not logged. It may be any
    /// value, or NULL.
    NotInRedo = 2,
}

impl State {
    pub fn from_byte(byte: u8) -> Option<Self> {
        [Self::Value, Self::Null, Self::NotInRedo].get(usize::from(byte)).copied()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Value(Value<'a>),
    Null,
    NotInRedo,
}

/// [`crate::DataType`] says which of these a column holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// An exact decimal in the form of [`crate::number`].
    Number(&'a str),
    Text(&'a str),
    Bytes(&'a [u8]),
    Int(i64),
    Float(f64),
    Time(Moment),
    Lob(&'a Lob),
    /// The record's child columns, and the index of this record's cell in each of them.
    Record(&'a [ColumnData], usize),
}
