//! One version of a table in the input: its columns, and what becomes of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use orefine_model::{Column, ColumnId, Table, TableName};
use orefine_publication::digest;

use super::Relay;
use super::catalog::{Frames, ObservedVersion};
use super::column::{InputColumn, InputField};
use super::envelope::Envelope;
use super::output_layout::OutputLayout;

/// What the plugins do with a table version.
pub struct TableUse {
    pub table: Arc<Table>,
    /// The table, and those that plugins make of it, as they leave the plugins. A withheld one is left out.
    pub outputs: Vec<Arc<Table>>,
    /// The columns whose cells a plugin is given, and those that one writes.
    pub read: BTreeSet<ColumnId>,
    pub written: BTreeSet<ColumnId>,
    /// The indexes of the columns that do not leave in the clear.
    pub hidden: Vec<usize>,
    pub is_filtered: bool,
    pub hides_user: bool,
    /// Whether anything of any table may be hidden or withheld. The text of a statement can quote all of that.
    pub hides_statements: bool,
}

/// The columns of a row and of a key. A table has those of the row, and then any that only the key has, such as a ROWID.
pub struct InputColumns {
    pub row: Vec<InputColumn>,
    pub key: Vec<InputColumn>,
}

pub struct InputTable {
    pub envelope: Arc<Envelope>,
    pub columns: InputColumns,
    pub usage: TableUse,
    /// Parallel to the table's columns: the place in the key, and whether the cells must be decoded.
    pub key_places: Vec<Option<usize>>,
    pub is_decoded: Vec<bool>,
    /// Parallel to the outputs.
    pub layouts: Vec<OutputLayout>,
}

impl InputColumns {
    /// The error continues "the record …".
    pub fn new(envelope: &Envelope, name: &TableName, relay: &Relay) -> Result<Self, String> {
        let column = |field: &InputField| {
            let qualified = format!("{}.{}.{}", name.owner, name.table, field.name);
            let is_lob = relay.source.lobs.iter().any(|pattern| pattern.matches(&qualified));
            let is_key = envelope.key_fields.iter().any(|key| key.name == field.name);
            InputColumn::new(field.clone(), is_lob, is_key, relay.sink.marker())
                .map_err(|cause| format!("has a field `{}` that cannot be read: {cause}", field.name))
        };
        let columns = |fields: &[InputField]| fields.iter().map(column).collect::<Result<Vec<_>, _>>();
        let Self { row, key } = Self { row: columns(&envelope.row_fields)?, key: columns(&envelope.key_fields)? };
        let differs = |of_key: &&InputColumn| {
            row.iter().any(|it| it.field.name == of_key.field.name && it.data_type != of_key.data_type)
        };
        if let Some(column) = key.iter().find(differs) {
            return Err(format!("gives `{}` one type in its key and another in its row", column.field.name));
        }
        Ok(Self { row, key })
    }

    pub fn sighting(&self, envelope: &Envelope, topic: &str, name: TableName, time: i64) -> ObservedVersion {
        let described = |InputColumn { field, data_type, .. }: &InputColumn| Column {
            nullable: field.null.is_some(),
            // A registry refuses a new required field without a default, also once a plugin has rewritten it.
            was_added_with_default: !field.schema["default"].is_null(),
            ..Column::new(0, &field.name, data_type.clone())
        };
        let mut columns: Vec<_> = self.row.iter().map(described).collect();
        let mut key = Vec::new();
        for of_key in &self.key {
            key.push(columns.iter().position(|column| column.name == of_key.field.name).unwrap_or_else(|| {
                columns.push(described(of_key));
                columns.len() - 1
            }));
        }
        let frames =
            Frames { key: envelope.key.as_ref().map(|key| key.frame.clone()), value: envelope.value.frame.clone() };
        let key_text = envelope.key.as_ref().map_or("", |key| &key.text);
        let digest =
            digest(&[topic, key_text, &envelope.value.text, &serde_json::json!([frames, columns]).to_string()]);
        ObservedVersion { topic: topic.to_owned(), name, columns, key, frames, digest, time }
    }
}

impl InputTable {
    pub fn new(envelope: Arc<Envelope>, columns: InputColumns, usage: TableUse) -> Self {
        let table = &usage.table;
        let key_places: Vec<_> =
            (0..table.columns.len()).map(|index| table.key.iter().position(|&key| key == index)).collect();
        // A dead letter holds the key.
        let is_decoded =
            |(column, key_place): (&Column, &Option<usize>)| key_place.is_some() || usage.read.contains(&column.id);
        let is_decoded = table.columns.iter().zip(&key_places).map(is_decoded).collect();
        Self { envelope, columns, usage, key_places, is_decoded, layouts: Vec::new() }
    }

    /// The column with this index in the table.
    pub fn column(&self, index: usize) -> &InputColumn {
        self.columns
            .row
            .get(index)
            .unwrap_or_else(|| &self.columns.key[self.key_places[index].expect("it is in the key")])
    }

    /// Whether records leave under the keys that they came with, so that a header which repeats one may too.
    pub fn keeps_key(&self) -> bool {
        self.layouts.iter().all(|layout| layout.keeps_key)
    }
}
