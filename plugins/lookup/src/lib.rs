//! `lookup`: adds to each row some columns of its parent, as the parent was when the change was made.

mod children;
mod parents;

use std::collections::BTreeMap;

use orefine_sdk::state::{Key, Map, pack};
use orefine_sdk::{
    Any, Batch, Cell, Column, ColumnInfo, Form, Image, Manifest, Plan, Result, Row, RowTransform, Setup, Target, Value,
    Verdict, bail,
};
use serde::Deserialize;

use crate::children::Children;
use crate::parents::Parents;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    from: String,
    on: Vec<String>,
    add: BTreeMap<String, String>,
}

/// A table can be both, if it refers to itself.
struct Lookup {
    parents: Option<Parents>,
    children: Option<Children>,
}

impl RowTransform for Lookup {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .required("from", "The parent table, as OWNER.TABLE. It must be captured, and have a key")
            .required("on", "The columns that hold the parent's key, in the order of that key")
            .required(
                "add",
                "Each new column, and the parent's column that it holds: { CUSTOMER_REGION = \"REGION\" }",
            );
    }

    fn start(config: &Config, setup: &mut Setup) -> Result<()> {
        if config.on.is_empty() || config.add.is_empty() {
            bail!("`on` and `add` must each name a column");
        }
        setup.keep_state("1");
        setup.watch(&config.from);
        Ok(())
    }

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let parents = table.is_watched().then(|| Parents::plan(config, table)).transpose()?;
        // The parent table may be among the plugin's `tables` only because those are all.
        let is_child =
            table.is_listed() && (parents.is_none() || config.on.iter().all(|it| !table.select(it).is_empty()));
        let children = is_child.then(|| Children::plan(config, table)).transpose()?;
        table.flow(Target::VERDICT, &[], Form::Other);
        Ok(Self { parents, children })
    }

    fn batch(&mut self, batch: &mut Batch<'_>) -> Result<()> {
        match (&self.parents, &self.children) {
            (None, Some(children)) => children.complete_all(batch),
            (parents, children) => batch.each(|row| {
                children.iter().zip(row.before()).try_for_each(|(children, image)| children.complete(row, image))?;
                parents.iter().try_for_each(|parents| parents.remember(row))?;
                children.iter().zip(row.after()).try_for_each(|(children, image)| children.complete(row, image))?;
                Ok(Verdict::Keep)
            }),
        }
    }
}

fn parents_of(table: u32) -> Map {
    Map::of_table("parents", table)
}

/// The columns on which a child and its parent are joined.
struct JoinKey(Vec<(Column<Any>, bool)>);

impl JoinKey {
    fn plan(columns: &[ColumnInfo], table: &mut Plan) -> Result<Self> {
        let read = |column: &ColumnInfo| {
            let is_padded = ["CHAR", "NCHAR"].iter().any(|name| column.declared_type.starts_with(name));
            Ok((table.read(column)?, is_padded))
        };
        columns.iter().map(read).collect::<Result<_>>().map(Self)
    }

    /// Values are compared as text, so the two columns may differ in size and scale. A CHAR loses its trailing blanks.
    fn of(&self, row: &Row<'_>, image: Image) -> Result<Cell<Vec<u8>>> {
        let mut texts = Vec::new();
        for &(column, is_padded) in &self.0 {
            let text = match row.cell(image, column) {
                Cell::Value(value) => value.to_text()?.into_owned(),
                Cell::Null => return Ok(Cell::Null),
                Cell::NotInRedo => return Ok(Cell::NotInRedo),
            };
            texts.push(if is_padded { text.trim_end_matches(' ').to_owned() } else { text });
        }
        pack(texts.into_iter().map(|text| Cell::Value(Value::Text(text.into())))).map(Cell::Value)
    }

    fn key(&self, row: &Row<'_>, image: Image) -> Result<Cell<Key>> {
        Ok(self.of(row, image)?.map(Key::new))
    }
}

orefine_sdk::export!(rows = Lookup);

#[cfg(test)]
mod tests;
