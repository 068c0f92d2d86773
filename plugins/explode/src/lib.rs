//! `explode`: keeps a child table in step with the elements of a JSON or XML document in each row.
//!
//! Redo never has the document that a statement replaced, so the plugin remembers each row's children.

mod elements;

use std::collections::BTreeMap;

use orefine_sdk::state::{Key, Map, pack, unpack};
use orefine_sdk::{
    Any, Cell, Column, ColumnRef, DataType, Form, Image, Manifest, Operation, Output, OutputField, Plan, Result, Row,
    RowTransform, Setup, Target, Verdict, bail,
};
use serde::Deserialize;

use crate::elements::{Children, Elements, Format};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    column: String,
    path: String,
    output: String,
    fields: BTreeMap<String, String>,
    #[serde(default)]
    key: Vec<String>,
    #[serde(default)]
    types: BTreeMap<String, DataType>,
    format: Option<Format>,
    position: Option<String>,
    keep: Option<bool>,
}

/// It has nothing for a table without the column.
struct Explode(Option<Planned>);

struct Planned {
    /// An entry's parent is the row's key, its child the child's own key, and its value the child's other fields.
    /// The entry with no child says that the row's document is known, even if that has no element.
    map: Map,
    row_key: Vec<Column<Any>>,
    document: Column<Any>,
    elements: Elements,
    output: Output,
    /// The row's key, the child's own key, and its other fields.
    columns: Vec<OutputField<Any>>,
}

impl RowTransform for Explode {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .required("column", "The LOB, text or RAW column that holds the documents")
            .required("path", "Where the elements are: \"/lines\", or for XML \"/order/line\"")
            .required("output", "The child table's name")
            .required("fields", "Each column's path within an element: { SKU = \"/sku\" }; \"\" is the element itself")
            .optional("key", "The fields that tell a row's children apart; by default their position does")
            .optional("types", "The types of the fields that are not text: { AMOUNT = \"number\" }")
            .optional("format", "json or xml; by default xml for XMLTYPE, and json for the rest")
            .optional("position", "The name of a column that counts the elements from 1; POSITION if there is no `key`")
            .optional("keep", "false drops the document from its own row")
            .deterministic();
    }

    fn start(config: &Config, setup: &mut Setup) -> Result<()> {
        if let Some(name) = config.key.iter().chain(config.types.keys()).find(|it| !config.fields.contains_key(*it)) {
            bail!("`key` or `types` names {name}, which is not in `fields`");
        }
        let mut paths = config.fields.values().chain([&config.path]);
        if let Some(path) = paths.find(|path| !path.is_empty() && !path.starts_with('/')) {
            bail!("the path {path} must start with `/`, as in /lines");
        }
        setup.keep_state("1");
        Ok(())
    }

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let Some(column) = table.try_find(&config.column)? else {
            table.skip();
            return Ok(Self(None));
        };
        let (document, elements) = (table.read::<Any>(&column)?, Elements::new(config, &column)?);
        let output = table.add_output(&config.output);
        let (mut row_key, mut columns) = (Vec::new(), Vec::new());
        for info in table.key().iter().map(|id| id.resolve(table)).collect::<Result<Vec<_>>>()? {
            row_key.push(table.read(&info)?);
            let copy = table.add_output_key(output, &info.name, info.data_type)?;
            table.flow(copy, &[info.id], Form::Same);
            columns.push(copy);
        }
        for (index, field) in elements.fields().iter().enumerate() {
            let added = match index < elements.key_length() {
                true => table.add_output_key(output, &field.name, field.data_type.clone())?,
                false => table.add_output_field(output, &field.name, field.data_type.clone(), true)?,
            };
            match &field.path {
                Some(path) => table.flow(added, &[column.id], Form::Part(&format!("{}/*{path}", config.path))),
                None => table.flow(added, &[], Form::Part("position")),
            }
            columns.push(added);
        }
        if config.keep == Some(false) {
            table.remove(&column)?;
        }
        table.remember();
        table.flow(Target::VERDICT, &[], Form::Other);
        table.flow(Target::OTHER_ROWS, &[], Form::Other);
        let map = Map::of_table("children", table.identity());
        Ok(Self(Some(Planned { map, row_key, document, elements, output, columns })))
    }

    fn row(&mut self, row: &mut Row<'_>) -> Result<Verdict> {
        self.0.iter().try_for_each(|planned| planned.follow(row)).map(|()| Verdict::Keep)
    }
}

impl Planned {
    fn follow(&self, row: &mut Row<'_>) -> Result<()> {
        if row.operation() == Operation::Truncate {
            self.map.clear(row);
        }
        let (old_key, new_key) = (self.key_of(row, row.before())?, self.key_of(row, row.after())?);
        let mut moved = None;
        if let Some(key) = old_key.as_ref().filter(|_| old_key != new_key) {
            let (children, is_known) = self.recall(row, key);
            self.replace(row, key, (&children, is_known), (&Children::new(), false))?;
            moved = Some((children, is_known));
        }
        let Some((key, image)) = new_key.zip(row.after()) else { return Ok(()) };
        let document = row.cell(image, self.document);
        let is_left_alone = document == Cell::NotInRedo && row.before().is_some() && !row.has_unknown_write();
        if is_left_alone && moved.is_none() {
            return Ok(());
        }
        let (old, was_known) = self.recall(row, &key);
        let (new, is_known) = match (document, moved) {
            (Cell::Value(document), _) => (self.elements.of(&document)?, true),
            (Cell::Null, _) => (Children::new(), true),
            (Cell::NotInRedo, Some((children, is_known))) => (children, is_known && is_left_alone),
            (Cell::NotInRedo, None) => (old.clone(), false),
        };
        if !is_known {
            row.need_values();
        }
        self.replace(row, &key, (&old, was_known), (&new, is_known))
    }

    fn key_of(&self, row: &Row<'_>, image: Option<Image>) -> Result<Option<Vec<u8>>> {
        let Some(image) = image else { return Ok(None) };
        let cells: Vec<_> = self.row_key.iter().map(|&column| row.cell(image, column)).collect();
        if cells.contains(&Cell::NotInRedo) {
            bail!("the row's key is not in redo; have the table's columns logged");
        }
        pack(cells).map(Some)
    }

    /// The children that were sent for a row, and whether they are those of its document.
    fn recall(&self, row: &Row<'_>, key: &[u8]) -> (Children, bool) {
        let mut children: Children = self.map.list(row, key).into_iter().collect();
        let is_known = children.remove(&Vec::new()).is_some();
        (children, is_known)
    }

    /// Sends and remembers the difference. A snapshot's row sends all its children, as the consumer may lack them.
    fn replace(&self, row: &mut Row<'_>, key: &[u8], old: (&Children, bool), new: (&Children, bool)) -> Result<()> {
        for (child, fields) in old.0.iter().filter(|(child, _)| !new.0.contains_key(*child)) {
            self.map.delete(row, &Key::with_child(key, child.clone()));
            self.send(row, Operation::Delete, [key, child], Some(fields), None)?;
        }
        for (child, fields) in new.0 {
            let before = old.0.get(child);
            if before != Some(fields) {
                self.map.put(row, &Key::with_child(key, child.clone()), fields);
            }
            let operation = match before {
                _ if row.operation() == Operation::Read => Operation::Read,
                None => Operation::Insert,
                Some(before) if before != fields => Operation::Update,
                Some(_) => continue,
            };
            self.send(row, operation, [key, child], before, Some(fields))?;
        }
        match (old.1, new.1) {
            (false, true) => self.map.put(row, &Key::new(key), &[]),
            (true, false) => self.map.delete(row, &Key::new(key)),
            _ => {}
        }
        Ok(())
    }

    fn send(
        &self,
        row: &mut Row<'_>,
        operation: Operation,
        [row_key, child]: [&[u8]; 2],
        before: Option<&Vec<u8>>,
        after: Option<&Vec<u8>>,
    ) -> Result<()> {
        let mut change = row.emit(self.output, operation);
        for (image, fields) in [change.before().zip(before), change.after().zip(after)].into_iter().flatten() {
            let cells = [unpack(row_key)?, unpack(child)?, unpack(fields)?].into_iter().flatten();
            self.columns.iter().zip(cells).for_each(|(&column, cell)| change.set(image, column, cell));
        }
        Ok(())
    }
}

orefine_sdk::export!(rows = Explode);

#[cfg(test)]
mod tests;
