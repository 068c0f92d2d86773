//! Reads from a table what redo lacks, as of the commit.

use std::sync::Arc;

use orefine_model::{Cell, ColumnData, Reselect, Result, RowId, Scn, Spool, Stop, Table};

use super::fault::Class;
use super::mine::Context;
use super::session::Interrupt;
use super::site::Reader;
use super::sql::{Position, RowQuery};
use super::values::{ValueReader, bind_text};

pub struct Reselector {
    reader: Reader,
    spool: Arc<dyn Spool>,
    stop: Stop,
}

impl Reselector {
    pub fn new(context: &Context, stop: Stop) -> Self {
        Self { reader: Reader::new(context.site.clone(), Interrupt::default()), spool: context.spool.clone(), stop }
    }
}

impl Reselect for Reselector {
    fn reselect(
        &mut self,
        table: &Table,
        key: &[Cell<'_>],
        row_id: Option<RowId>,
        wanted: &[usize],
        scn: Scn,
    ) -> Result<Option<Vec<ColumnData>>> {
        let cells = table.key.iter().zip(key).map(|(&index, &cell)| bind_text(cell, &table.columns[index].data_type));
        let key = cells.collect::<Option<Position>>().filter(|key| !key.is_empty() && key.len() == table.key.len());
        let rows = RowQuery { table, scn, condition: None };
        let query = match (key, row_id.filter(|row_id| !row_id.is_placeholder())) {
            (Some(key), _) => rows.by_key(wanted, &key),
            (None, Some(row_id)) => rows.by_row_id(wanted, row_id),
            (None, None) => return Ok(None),
        };
        let columns = || wanted.iter().map(|&index| &table.columns[index]);
        let found = self.reader.run_for(&table.name, &self.stop, |session| {
            let mut found = None;
            session.scan(&query, 1, |fields| {
                let data = found.insert(columns().map(|column| ColumnData::new(&column.data_type)).collect::<Vec<_>>());
                ValueReader::new(&*self.spool).read_row(fields, columns(), data).map(|()| false)
            })?;
            Ok(found)
        });
        match found {
            Err(fault) if matches!(fault.class, Class::TooOld | Class::TableChanged) => {
                tracing::warn!("cannot reselect from {} as of SCN {scn}: {}", table.name, fault.error.cause());
                Ok(None)
            }
            found => found.map_err(|fault| fault.without_values().error.at(format!("reselecting from {}", table.name))),
        }
    }
}
