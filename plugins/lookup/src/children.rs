//! Writes a parent's values into the rows that refer to it.

use orefine_sdk::state::{Map, unpack};
use orefine_sdk::{
    Any, Batch, Cell, Column, ColumnInfo, DataType, Form, Image, Plan, Result, Row, Value, Verdict, WatchedTable, bail,
};

use crate::{Config, JoinKey, parents_of};

pub struct Children {
    map: Map,
    key: JoinKey,
    /// In the order of `add`.
    added: Vec<Column<Any>>,
}

impl Children {
    pub fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let (from, watched) = (&config.from, table.watched());
        let [parent] = &watched[..] else {
            bail!("`from` must name one captured table, and {from} names {}; see `tables` in [source]", watched.len());
        };
        let on = config.on.iter().map(|name| table.find(name)).collect::<Result<Vec<_>>>()?;
        check_key(&on, parent)?;
        let mut added = Vec::new();
        for (name, source) in &config.add {
            let data_type = column_of(parent, source)?.data_type.clone();
            if data_type.is_lob() || matches!(data_type, DataType::Record | DataType::Other(_)) {
                bail!("{source} of {from} is {data_type}, which is not looked up; of a record, name a field");
            }
            let column = table.add(name, data_type, true)?;
            table.flow(column, &[], Form::Other);
            added.push(column);
        }
        Ok(Self { map: parents_of(parent.identity), key: JoinKey::plan(&on, table)?, added })
    }

    /// For a table that is no parent, so that nothing in the batch changes the state.
    pub fn complete_all(&self, batch: &mut Batch<'_>) -> Result<()> {
        let mut keys = Vec::new();
        batch.each(|row| {
            row.images().try_for_each(|image| self.key.key(row, image).map(|key| keys.push(key)))?;
            Ok(Verdict::Keep)
        })?;
        let mut parents = self.map.get_many(batch, keys.iter().cloned().filter_map(Cell::value)).into_iter();
        let mut keys = keys.into_iter();
        batch.each(|row| {
            for (image, key) in row.images().zip(&mut keys) {
                self.write(row, image, key.map(|_| parents.next().flatten()))?;
            }
            Ok(Verdict::Keep)
        })
    }

    pub fn complete(&self, row: &mut Row<'_>, image: Image) -> Result<()> {
        let parent = self.key.key(row, image)?.map(|key| self.map.get(row, &key));
        self.write(row, image, parent)
    }

    /// `parent` is NULL or not in redo if the row's foreign key is. Otherwise it holds the parent's values, if that
    /// exists.
    fn write(&self, row: &mut Row<'_>, image: Image, parent: Cell<Option<Vec<u8>>>) -> Result<()> {
        match parent {
            Cell::Value(Some(values)) => {
                self.added.iter().zip(unpack(&values)?).for_each(|(&column, cell)| row.set(image, column, cell));
            }
            Cell::NotInRedo => self.added.iter().for_each(|&column| row.set(image, column, Cell::<Value>::NotInRedo)),
            Cell::Value(None) | Cell::Null => {}
        }
        Ok(())
    }
}

fn check_key(on: &[ColumnInfo], parent: &WatchedTable) -> Result<()> {
    let key: Vec<_> =
        parent.key.iter().filter_map(|&id| parent.columns.iter().find(|column| column.id == id)).collect();
    let is_lob = |column: &ColumnInfo| column.data_type.is_lob() || column.data_type == DataType::Record;
    if key.len() != on.len() || on.iter().any(is_lob) {
        let names: Vec<_> = key.iter().map(|column| column.name.as_str()).collect();
        bail!("`on` must have a plain column for each one in the key of {}: ({})", parent.name, names.join(", "));
    }
    Ok(())
}

/// `name` is a column, `RECORD.FIELD` or `{OLD,NEW}`, in any case unless that leaves a doubt.
fn column_of<'a>(parent: &'a WatchedTable, name: &str) -> Result<&'a ColumnInfo> {
    let path = |column: &ColumnInfo| {
        let record_of = |field: &&ColumnInfo| parent.columns.iter().find(|record| Some(record.id) == field.parent);
        let mut names: Vec<_> = std::iter::successors(Some(column), record_of).map(|it| it.name.clone()).collect();
        names.reverse();
        names.join(".")
    };
    let choices = name.trim().strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    let names: Vec<_> = choices.map_or_else(|| vec![name], |choices| choices.split(',').collect());
    let is_named =
        |column: &&ColumnInfo| names.iter().any(|it| path(column).to_uppercase() == it.trim().to_uppercase());
    match parent.columns.iter().filter(is_named).min_by_key(|column| path(column) != name) {
        Some(column) => Ok(column),
        None => {
            bail!("{} has no column {name}; correct `add`, or for a rename give both names: {{OLD,NEW}}", parent.name)
        }
    }
}
