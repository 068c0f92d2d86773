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

pub struct Table(pub super::Table);

impl Table {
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
