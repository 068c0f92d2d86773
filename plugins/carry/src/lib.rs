//! `carry`: fills cells that are not in redo with the last values that their rows were seen to have.

use std::collections::BTreeMap;

use orefine_sdk::state::{Key, Map, pack, unpack};
use orefine_sdk::{
    Any, Cell, Column, ColumnId, ColumnInfo, DataType, Form, Image, Manifest, Operation, Plan, Result, Row,
    RowTransform, Setup, Target, Value, Verdict, bail,
};
use serde::Deserialize;

/// A larger value is not remembered. With its key it must fit one entry of the state.
const LARGEST_VALUE: u64 = 256 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    columns: Vec<String>,
}

struct Carry {
    /// An entry's parent is the row's key, and its child the column's name in [`Carried`].
    map: Map,
    key: Vec<Column<Any>>,
    columns: Vec<Carried>,
}

struct Carried {
    /// The column's name in the state. It survives renames, and changes if a record's fields change.
    name: Vec<u8>,
    /// The column and, if it is a record, then its fields.
    parts: Vec<Column<Any>>,
}

impl RowTransform for Carry {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest.required("columns", "Names or globs of the columns whose values are remembered").deterministic();
    }

    fn start(config: &Config, setup: &mut Setup) -> Result<()> {
        if config.columns.is_empty() {
            bail!("`columns` is empty, so there is nothing to carry");
        }
        setup.keep_state("1");
        Ok(())
    }

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let mut selected = table.select_all(&config.columns);
        if let Some(field) = selected.iter().find(|column| column.parent.is_some()) {
            bail!("{} is a field; name its record, which is carried whole", field.name);
        }
        // Skip the key, which redo always has, and unsupported types, which never have a value to carry.
        selected.retain(|column| !column.is_key && !matches!(column.data_type, DataType::Other(_)));
        let mut carry = Self { map: Map::of_table("rows", table.identity()), key: Vec::new(), columns: Vec::new() };
        if selected.is_empty() {
            table.skip();
            return Ok(carry);
        }
        table.remember();
        table.flow(Target::VERDICT, &[], Form::Other);
        table.flow(Target::OTHER_ROWS, &[], Form::Other);
        let key: Vec<ColumnId> = table.key().into();
        carry.key = key.into_iter().map(|column| table.read(column)).collect::<Result<_>>()?;
        carry.columns = selected.iter().map(|column| Carried::plan(column, table)).collect::<Result<_>>()?;
        Ok(carry)
    }

    fn row(&mut self, row: &mut Row<'_>) -> Result<Verdict> {
        if row.operation() == Operation::Truncate {
            self.map.clear(row);
        }
        let (old_key, new_key) = (self.key_of(row, row.before())?, self.key_of(row, row.after())?);
        let old: BTreeMap<_, _> = old_key.iter().flat_map(|key| self.map.list(row, key)).collect();
        let has_moved = old_key != new_key;
        if let Some(key) = old_key.as_ref().filter(|_| has_moved) {
            old.keys().for_each(|name| self.map.delete(row, &Key::with_child(key.clone(), name.clone())));
        }
        for column in &self.columns {
            let known = old.get(&column.name).map(Vec::as_slice);
            if let Some(image) = row.before() {
                column.write(row, image, known)?;
            }
            let Some((key, image)) = new_key.clone().zip(row.after()) else { continue };
            // After a write that redo does not give, the old value may be the wrong one.
            let kept = known.filter(|_| !row.has_unknown_write());
            column.write(row, image, kept)?;
            let value =
                if column.is_missing(row, image) { kept.map(<[u8]>::to_vec) } else { column.pack(row, image)? };
            match value {
                _ if !has_moved && value.as_deref() == known => {}
                Some(value) => self.map.put(row, &Key::with_child(key, column.name.clone()), &value),
                None => self.map.delete(row, &Key::with_child(key, column.name.clone())),
            }
        }
        Ok(Verdict::Keep)
    }
}

impl Carry {
    fn key_of(&self, row: &Row<'_>, image: Option<Image>) -> Result<Option<Vec<u8>>> {
        let Some(image) = image else { return Ok(None) };
        let cells: Vec<_> = self.key.iter().map(|&column| row.cell(image, column)).collect();
        if cells.contains(&Cell::NotInRedo) {
            bail!("the row's key is not in redo; have the table's columns logged");
        }
        pack(cells).map(Some)
    }
}

impl Carried {
    fn plan(column: &ColumnInfo, table: &mut Plan) -> Result<Self> {
        // A field comes after its own record.
        let mut ids = vec![column.id];
        for field in table.columns() {
            ids.extend(field.parent.filter(|record| ids.contains(record)).map(|_| field.id));
        }
        let (mut identities, mut parts) = (Vec::new(), Vec::new());
        for id in ids {
            let part: Column<Any> = table.rewrite(id)?;
            table.converts(part);
            table.keeps_distinct(part);
            table.flow(part, &[id], Form::Same);
            identities.push(table.column_identity(id)?);
            parts.push(part);
        }
        let fields = identities[1..].iter().fold(0u32, |digest, field| digest.rotate_left(5) ^ field);
        Ok(Self { name: format!("{}.{fields:x}", identities[0]).into_bytes(), parts })
    }

    fn is_missing(&self, row: &Row<'_>, image: Image) -> bool {
        row.cell(image, self.parts[0]) == Cell::NotInRedo
    }

    /// Passes the image's cells on or, if redo lacks them, those that are `known`.
    fn write(&self, row: &mut Row<'_>, image: Image, known: Option<&[u8]>) -> Result<()> {
        let cells = match known.filter(|_| self.is_missing(row, image)) {
            Some(known) => unpack(known)?,
            None => self.parts.iter().map(|&part| row.cell(image, part)).collect(),
        };
        self.parts.iter().zip(cells).for_each(|(&part, cell)| row.set(image, part, cell));
        Ok(())
    }

    /// `None` if the value is too large to remember.
    fn pack(&self, row: &Row<'_>, image: Image) -> Result<Option<Vec<u8>>> {
        let cells: Vec<_> = self.parts.iter().map(|&part| row.cell(image, part)).collect();
        let size = |cell: &Cell<Value<'_>>| match cell {
            Cell::Value(Value::Lob(lob)) => lob.size(),
            Cell::Value(Value::Text(text)) => text.len() as u64,
            Cell::Value(Value::Bytes(bytes)) => bytes.len() as u64,
            _ => 0,
        };
        (cells.iter().map(size).sum::<u64>() <= LARGEST_VALUE).then(|| pack(cells)).transpose()
    }
}

orefine_sdk::export!(rows = Carry);

#[cfg(test)]
mod tests;
