//! A log entry's key as bytes, which are equal exactly if the keys are.

use orefine_model::{Cell, ColumnData, KeyValue, RowKey, Table, Value};

use crate::oracle::sql::RowLocator;
use crate::oracle::values::bind_text;

/// `logged` holds one entry's columns. It gives no bytes for a key with a NULL in it.
pub fn encode(table: &Table, logged: &[ColumnData]) -> Vec<u8> {
    let values = match (RowKey::new(table, |place| logged[place].cell(0), None), logged[0].cell(0)) {
        (Some(RowKey::Columns(columns)), _) => columns.into_iter().map(|(_, value)| value).collect(),
        (_, Cell::Value(Value::Text(row_id))) if table.key.is_empty() => vec![KeyValue::Text(row_id.to_owned())],
        _ => return Vec::new(),
    };
    serde_json::to_vec(&values).expect("a key is plain data")
}

/// The values of the table's key, or the ROWID as text.
pub fn decode(key: &[u8]) -> Vec<KeyValue> {
    serde_json::from_slice(key).expect("this process has encoded the key")
}

pub fn locator(table: &Table, key: &[u8]) -> RowLocator {
    let values = decode(key);
    if let ([], [KeyValue::Text(row_id)]) = (&table.key[..], &values[..]) {
        return RowLocator::RowId(row_id.clone());
    }
    let text = |(value, &column): (&KeyValue, &usize)| {
        bind_text(Cell::Value(value.as_value()), &table.columns[column].data_type).unwrap_or_default()
    };
    RowLocator::Key(values.iter().zip(&table.key).map(text).collect())
}
