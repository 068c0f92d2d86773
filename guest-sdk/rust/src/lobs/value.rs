//! One LOB, and what becomes of it.

use super::plan::PlannedColumn;
use crate::cells::{InputColumn, OutputColumn};
use crate::{Cell, Column, Field, Kind, Lob, LobReader, Operation, Result, ToCell, Value, host};

/// One LOB of one image of a row.
pub struct LobValue {
    host: host::LobValue,
    content: Lob,
    columns: Vec<InputColumn>,
}

/// What becomes of a LOB.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// As it was, where the plan rewrites the column.
    Keep,
    /// NULL.
    Null,
    /// New content, where the plan rewrites the column.
    Replace(Lob),
    /// A record, where the plan has fields.
    Record(Record),
}

/// The fields that replace a LOB. One that is not set is NULL.
#[derive(Debug, Default)]
pub struct Record(Vec<(u32, Cell<Value<'static>>)>);

impl Record {
    /// A record with no field set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a field.
    pub fn set<K: Kind>(&mut self, field: Field<K>, value: impl ToCell<K>) {
        self.0.push((field.0, value.to_cell().map(Value::into_owned)));
    }

    /// Sets a field, in a chain of calls.
    #[must_use]
    pub fn with<K: Kind>(mut self, field: Field<K>, value: impl ToCell<K>) -> Self {
        self.set(field, value);
        self
    }
}

impl LobValue {
    pub(super) fn fetch(host: host::LobValue, planned: &PlannedColumn) -> Self {
        let columns = planned.read.iter().map(|(id, data_type)| InputColumn::new(host.cell(id.0), data_type)).collect();
        Self { content: Lob::new(host.content()), host, columns }
    }

    /// The content, with its size and hash.
    pub fn content(&self) -> &Lob {
        &self.content
    }

    /// Streams the content from its start.
    pub fn reader(&self) -> LobReader {
        self.content.reader()
    }

    /// The cell of another column in the same image.
    #[track_caller]
    pub fn get<K: Kind>(&self, column: Column<K>) -> Cell<K::Value<'_>> {
        self.columns[column.input()].cell(0).map(K::narrow)
    }

    /// What happened to the row.
    pub fn operation(&self) -> Operation {
        Operation::from_wit(self.host.operation())
    }

    /// Whether the LOB is in the change's before image.
    pub fn is_before(&self) -> bool {
        self.host.is_before()
    }

    /// The change's own SCN.
    pub fn scn(&self) -> u64 {
        self.host.scn()
    }

    /// The SCN at which its transaction committed.
    pub fn commit_scn(&self) -> u64 {
        self.host.commit_scn()
    }

    pub(super) fn settle(&self, outcome: Outcome, planned: &PlannedColumn) -> Result<()> {
        match outcome {
            Outcome::Keep => self.host.keep(),
            Outcome::Null => self.host.set_null(),
            Outcome::Replace(lob) => self.host.set_lob(lob.handle()),
            // Only setting a field tells the host that there is a record.
            Outcome::Record(Record(fields)) if fields.is_empty() => self.set_field(0, Cell::Null, planned)?,
            Outcome::Record(Record(fields)) => {
                fields.into_iter().try_for_each(|(number, cell)| self.set_field(number, cell, planned))?;
            }
        }
        Ok(())
    }

    fn set_field(&self, number: u32, cell: Cell<Value<'_>>, planned: &PlannedColumn) -> Result<()> {
        let (name, data_type) = planned.fields.get(number as usize).ok_or("the plan declares no such field")?;
        let mut column = OutputColumn::new(data_type, 1);
        column.set(0, cell);
        let (cells, lobs) = column.finish().map_err(|error| error.context(format_args!("field {name}")))?;
        match lobs.get(&0) {
            Some(lob) => self.host.set_field_lob(number, lob.handle()),
            None => self.host.set_field(number, &cells),
        }
        Ok(())
    }
}
