//! The host's resources and functions, with the signatures of the generated bindings.

mod lobs;
mod rows;
mod select;
mod services;

pub use self::lobs::{LobPlan, LobValue};
pub use self::rows::{Changes, RowPlan};
pub use self::services::{Lob, LobWriter, Manifest, SERVICES, Setup, log, now, put, random, send};
use crate::cells::{InputColumn, OutputColumn};
use crate::{Cell, DataType, Value, host};

/// A table, and where it stands among those of the test.
pub struct Table(pub super::Table, Standing);

struct Standing {
    identity: u32,
    watched: Vec<host::WatchedTable>,
}

/// A test's column is the same one for as long as it has its name.
fn column_identities(table: &super::Table) -> Vec<u32> {
    let hash = |path: &String| path.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(131).wrapping_add(byte.into()));
    table.paths().iter().map(hash).collect()
}

impl Table {
    pub fn among(place: usize, tables: &[super::Table], watches: &[String]) -> Self {
        let is_watched =
            |table: &super::Table| watches.iter().any(|it| !select::select(&[table.full_name()], it).is_empty());
        let watched = tables.iter().zip(0..).filter(|(table, _)| is_watched(table)).map(|(table, identity)| {
            let (name, columns, key) = (table.name.clone(), table.columns.clone(), table.key.clone());
            host::WatchedTable { identity, name, columns, column_identities: column_identities(table), key }
        });
        Self(tables[place].clone(), Standing { identity: place as u32, watched: watched.collect() })
    }

    pub fn identity(&self) -> u32 {
        self.1.identity
    }

    pub fn column_identities(&self) -> Vec<u32> {
        column_identities(&self.0)
    }

    pub fn is_listed(&self) -> bool {
        self.0.is_listed
    }

    pub fn is_watched(&self) -> bool {
        self.1.watched.iter().any(|table| table.identity == self.1.identity)
    }

    pub fn watched(&self) -> Vec<host::WatchedTable> {
        self.1.watched.clone()
    }

    pub fn name(&self) -> host::TableName {
        self.0.name.clone()
    }

    pub fn columns(&self) -> Vec<host::Column> {
        self.0.columns.clone()
    }

    pub fn key(&self) -> Vec<u32> {
        self.0.key.clone()
    }

    pub fn select(&self, pattern: &str) -> Vec<u32> {
        select::select(&self.0.paths(), pattern)
    }
}

fn encode(cells: &[Cell<Value<'_>>], data_type: &DataType) -> host::Cells {
    let mut column = OutputColumn::new(data_type, cells.len());
    cells.iter().enumerate().for_each(|(image, cell)| column.set(image, cell.clone()));
    column.finish().expect("each cell was parsed as the column's type").0
}

fn decode(cells: &host::Cells, data_type: &DataType) -> Vec<Cell<Value<'static>>> {
    let column = InputColumn::new(cells.clone(), data_type);
    (0..cells.states.len()).map(|image| column.cell(image).map(Value::into_owned)).collect()
}

fn lob_cell(lob: &Lob) -> Cell<Value<'static>> {
    Cell::Value(Value::Lob(crate::Lob::new(lob.clone())))
}
