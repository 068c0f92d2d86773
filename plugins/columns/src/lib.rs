//! `columns`: keeps, drops, renames, casts and adds columns, and sets the key.

mod added;
mod cast;

use std::collections::BTreeMap;

use orefine_sdk::{
    Any, Column, ColumnId, ColumnInfo, DataType, Manifest, Plan, Result, Row, RowTransform, Setup, Verdict, bail,
};
use serde::Deserialize;

use crate::added::{Constant, Metadata};
use crate::cast::Cast;

/// Columns are named as they come into the plugin, before any `rename`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    keep: Option<Vec<String>>,
    drop: Vec<String>,
    rename: BTreeMap<String, String>,
    cast: BTreeMap<String, DataType>,
    add: BTreeMap<String, Constant>,
    metadata: BTreeMap<String, Metadata>,
    key: Option<Vec<String>>,
}

#[derive(Default)]
struct Columns {
    casts: Vec<Cast>,
    constants: Vec<(Column<Any>, Constant)>,
    metadata: Vec<(Column<Any>, Metadata)>,
    table: String,
}

impl RowTransform for Columns {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .optional("keep", "Names or globs of the only columns to keep beside the key")
            .optional("drop", "Names or globs of columns to drop")
            .optional("rename", "New names: { OLD = \"NEW\" }")
            .optional("cast", "New types: { COLUMN = \"int64\" }")
            .optional("add", "Columns that hold a constant: { NAME = \"text\" }, or a number or boolean")
            .optional(
                "metadata",
                "Columns that hold a change's scn, commit_scn, time, commit_time, transaction, user, operation \
                 or table: { NAME = \"scn\" }",
            )
            .optional("key", "The columns of a new key")
            .deterministic();
    }

    fn start(config: &Config, setup: &mut Setup) -> Result<()> {
        let Config { keep, drop, rename, cast, add, metadata, key } = config;
        let sizes = [drop.len(), rename.len(), cast.len(), add.len(), metadata.len()];
        if keep.is_none() && key.is_none() && sizes == [0; 5] {
            bail!("there is nothing to do; set keep, drop, rename, cast, add, metadata or key");
        }
        // The engine itself notices a change in the key's names and types; only what is added can alter its values.
        let is_in_key = |name: &String| key.as_ref().is_some_and(|key| key.contains(name));
        let constants = add.iter().filter(|(name, _)| is_in_key(name)).map(|(_, constant)| constant.value().to_text());
        let mut recipe = constants.collect::<Result<Vec<_>>>()?;
        recipe.extend(metadata.iter().filter(|(name, _)| is_in_key(name)).map(|(_, fact)| format!("{fact:?}").into()));
        setup.set_key_recipe(&recipe.join("\0"));
        Ok(())
    }

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let mut plugin = Self { table: table.name().to_string(), ..Self::default() };
        let removed = removed(config, table);
        removed.iter().try_for_each(|column| table.remove(column))?;
        for (old, new) in &config.rename {
            table.try_find(old)?.map(|column| table.rename(column, new)).transpose()?;
        }
        for (name, data_type) in &config.cast {
            let column = table.try_find(name)?.filter(|column| !removed.contains(&column.id));
            plugin.casts.extend(column.map(|column| Cast::plan(column, data_type, table)).transpose()?);
        }
        let added = plugin.add_columns(config, table)?;
        if let Some(key) = &config.key {
            let find = |name: &String| added.get(name).map_or_else(|| table.find(name).map(|old| old.id), |&id| Ok(id));
            let key = key.iter().map(find).collect::<Result<Vec<_>>>()?;
            table.set_key(&key);
        }
        if plugin.casts.is_empty() && added.is_empty() {
            table.skip();
        }
        Ok(plugin)
    }

    fn row(&mut self, row: &mut Row<'_>) -> Result<Verdict> {
        for cast in &self.casts {
            cast.apply(row)?;
        }
        for (column, constant) in &self.constants {
            row.fill(*column, constant.value());
        }
        for &(column, metadata) in &self.metadata {
            row.fill(column, metadata.of(row, &self.table));
        }
        Ok(Verdict::Keep)
    }
}

impl Columns {
    fn add_columns<'a>(&mut self, config: &'a Config, table: &mut Plan) -> Result<BTreeMap<&'a String, ColumnId>> {
        let mut added = BTreeMap::new();
        for (name, constant) in &config.add {
            let column = table.add(name, constant.data_type(), false)?;
            self.constants.push((column, constant.clone()));
            added.insert(name, column.id());
        }
        for (name, &metadata) in &config.metadata {
            let column = table.add(name, metadata.data_type(), metadata.is_nullable())?;
            self.metadata.push((column, metadata));
            added.insert(name, column.id());
        }
        Ok(added)
    }
}

/// Keeping a record keeps its fields, and keeping a field keeps its record.
fn removed(config: &Config, table: &Plan) -> Vec<ColumnId> {
    let lineage = |column: &ColumnInfo| -> Vec<ColumnId> {
        let parent =
            |child: &&ColumnInfo| child.parent.and_then(|id| table.columns().iter().find(|other| other.id == id));
        std::iter::successors(Some(column), parent).map(|column| column.id).collect()
    };
    let mut removed: Vec<_> = table.select_all(&config.drop).iter().map(|column| column.id).collect();
    if let Some(keep) = &config.keep {
        let mut named = table.select_all(keep);
        let is_in_key = |column: &&ColumnInfo| match &config.key {
            Some(key) => {
                column.parent.is_none() && key.iter().any(|name| name.to_uppercase() == column.name.to_uppercase())
            }
            None => column.is_key,
        };
        named.extend(table.columns().iter().filter(is_in_key).cloned());
        let records: Vec<_> = named.iter().flat_map(lineage).collect();
        let is_kept = |column: &ColumnInfo| {
            let lineage = lineage(column);
            records.contains(&column.id) || named.iter().any(|named| lineage.contains(&named.id))
        };
        removed.extend(table.columns().iter().filter(|column| !is_kept(column)).map(|column| column.id));
    }
    removed
}

orefine_sdk::export!(rows = Columns);

#[cfg(test)]
mod tests;
