//! Identifies the rows of a dropped change. A dead letter holds this encrypted, because a plugin may hide the key.

use serde::{Deserialize, Serialize};

use crate::{Cell, DataType, Moment, RowId, Scn, Seal, SealFault, StateKeys, Table, TableName, Value};

/// The content is padded to a multiple of this before it is encrypted, so that its size says little about the key.
const PADDED_TO: usize = 128;

/// Identifies one row of a source table. It has no `Debug`, because a plugin may hide the key's values.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowKey {
    /// Each column of the table's key, by name.
    Columns(Vec<(String, KeyValue)>),
    RowId(RowId),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyValue {
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    Int(i64),
    FloatBits(u64),
    Time(Moment),
}

impl RowKey {
    /// Identifies the row by its key if all the key's values are known, and otherwise by its ROWID. `cell(n)` gives the
    /// value of the key's nth column.
    pub fn new<'a>(table: &Table, cell: impl Fn(usize) -> Cell<'a>, row_id: Option<RowId>) -> Option<Self> {
        let part =
            |(place, &column): (usize, &usize)| Some((table.columns[column].name.clone(), KeyValue::of(cell(place))?));
        let columns: Option<Vec<_>> = table.key.iter().enumerate().map(part).collect();
        let by_key = columns.filter(|columns| !columns.is_empty()).map(Self::Columns);
        by_key.or(row_id.filter(|row_id| !row_id.is_placeholder()).map(Self::RowId))
    }

    /// What the key says of one of the table's columns. A column that DDL has renamed or retyped since is not known.
    pub fn cell(&self, table: &Table, column: usize) -> Cell<'_> {
        let (Self::Columns(parts), column) = (self, &table.columns[column]) else { return Cell::NotInRedo };
        let found = parts.iter().find(|(name, value)| *name == column.name && value.fits(&column.data_type));
        found.map_or(Cell::NotInRedo, |(_, value)| Cell::Value(value.as_value()))
    }

    pub fn row_id(&self) -> Option<RowId> {
        if let Self::RowId(row_id) = self { Some(*row_id) } else { None }
    }
}

impl KeyValue {
    fn of(cell: Cell<'_>) -> Option<Self> {
        let Cell::Value(value) = cell else { return None };
        Some(match value {
            Value::Number(text) => Self::Number(text.into()),
            Value::Text(text) => Self::Text(text.into()),
            Value::Bytes(bytes) => Self::Bytes(bytes.into()),
            Value::Int(int) => Self::Int(int),
            Value::Float(float) => Self::FloatBits(float.to_bits()),
            Value::Time(moment) => Self::Time(moment),
            Value::Lob(_) | Value::Record(..) => return None,
        })
    }

    pub fn as_value(&self) -> Value<'_> {
        match self {
            Self::Number(text) => Value::Number(text),
            Self::Text(text) => Value::Text(text),
            Self::Bytes(bytes) => Value::Bytes(bytes),
            Self::Int(int) => Value::Int(*int),
            Self::FloatBits(bits) => Value::Float(f64::from_bits(*bits)),
            Self::Time(moment) => Value::Time(*moment),
        }
    }

    fn fits(&self, data_type: &DataType) -> bool {
        use DataType as T;
        match self {
            Self::Number(_) => matches!(data_type, T::Number { .. } | T::Float { .. }),
            Self::Text(_) => matches!(data_type, T::Text { .. }),
            Self::Bytes(_) => matches!(data_type, T::Raw { .. }),
            Self::Int(_) => matches!(data_type, T::Boolean | T::IntervalYearMonth),
            Self::FloatBits(_) => matches!(data_type, T::BinaryFloat | T::BinaryDouble),
            Self::Time(_) => crate::ColumnData::new(data_type).as_times().is_some(),
        }
    }
}

/// The encrypted part of a dead letter.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DroppedRows {
    /// As the source names it.
    pub table: TableName,
    /// Usually one key. A change of key has two, the old and then the new. Empty if redo does not identify the row.
    pub keys: Vec<RowKey>,
}

impl DroppedRows {
    pub fn seal_of(keys: &StateKeys) -> Option<Seal> {
        keys.seal("dead letter", 1)
    }

    /// `scn` is the SCN of the dropped change. The same SCN is needed to open the result.
    pub fn seal(&self, seal: &Seal, scn: Scn) -> Vec<u8> {
        let mut json = serde_json::to_vec(self).expect("it has no map");
        json.resize(json.len().next_multiple_of(PADDED_TO), b' ');
        seal.seal(scn.to_string(), &json)
    }

    pub fn open(seal: &Seal, scn: Scn, sealed: &[u8]) -> Result<Self, SealFault> {
        serde_json::from_slice(&seal.open(scn.to_string(), sealed)?).map_err(|_| SealFault::OtherKeyOrDamaged)
    }
}
