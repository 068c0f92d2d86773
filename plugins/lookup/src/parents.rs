//! Remembers, under each parent's key, the values that its children get.

use orefine_sdk::state::{Key, Map, pack, unpack};
use orefine_sdk::{Any, Cell, Column, ColumnRef, Form, Image, Operation, Plan, Result, Row, Target, bail};

use crate::{Config, JoinKey, parents_of};

pub struct Parents {
    map: Map,
    key: JoinKey,
    /// In the order of `add`.
    values: Vec<Column<Any>>,
}

impl Parents {
    pub fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let key = table.key().iter().map(|column| column.resolve(table)).collect::<Result<Vec<_>>>()?;
        let values = config.add.values().map(|name| table.read(name)).collect::<Result<Vec<Column<Any>>>>()?;
        table.flow(Target::OTHER_ROWS, &values.iter().map(|column| column.id()).collect::<Vec<_>>(), Form::Same);
        Ok(Self { map: parents_of(table.identity()), key: JoinKey::plan(&key, table)?, values })
    }

    pub fn remember(&self, row: &mut Row<'_>) -> Result<()> {
        if row.operation() == Operation::Truncate {
            self.map.clear(row);
        }
        let (old_key, new_key) = (self.key_of(row, row.before())?, self.key_of(row, row.after())?);
        if let Some((key, image)) = new_key.clone().zip(row.after()) {
            let mut cells: Vec<_> = self.values.iter().map(|&column| row.cell(image, column)).collect();
            // Redo may lack a column that an update did not change. Its remembered value is then still right.
            let may_be_kept = cells.contains(&Cell::NotInRedo) && !row.has_unknown_write();
            let old = old_key.clone().filter(|_| may_be_kept).and_then(|key| self.map.get(row, &Key::new(key)));
            for (cell, old) in cells.iter_mut().zip(unpack(old.as_deref().unwrap_or_default())?) {
                if *cell == Cell::NotInRedo {
                    *cell = old.map(|value| value.into_owned());
                }
            }
            if cells.contains(&Cell::NotInRedo) {
                row.need_values();
            }
            self.map.put(row, &Key::new(key), &pack(cells)?);
        }
        if let Some(key) = old_key.filter(|key| new_key.as_ref() != Some(key)) {
            self.map.delete(row, &Key::new(key));
        }
        Ok(())
    }

    /// No row can refer to a parent whose unique key has a NULL.
    fn key_of(&self, row: &Row<'_>, image: Option<Image>) -> Result<Option<Vec<u8>>> {
        match image.map(|image| self.key.of(row, image)).transpose()? {
            Some(Cell::NotInRedo) => bail!("the parent's key is not in redo; have the table's columns logged"),
            key => Ok(key.and_then(Cell::value)),
        }
    }
}
