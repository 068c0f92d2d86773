//! Which table an object id (`DATA_OBJ#`) belongs to.

use foldhash::{HashMap, HashSet};
use orefine_model::{Error, ObjectId, RedoRow, Result, TableName};

use super::Catalog;
use super::codes::LAYOUT_UNKNOWN;
use super::history::{History, Position};
use super::named::Named;

#[derive(Default)]
pub struct ObjectMap {
    /// The index of each object's history.
    by_object: HashMap<ObjectId, usize>,
    /// Objects of tables that no DDL has created yet.
    awaited: HashMap<TableName, Vec<ObjectId>>,
    /// Rows that had a captured table's object id under another name, in a container that the id may not hold for.
    strangers: HashSet<(u32, u64)>,
}

impl ObjectMap {
    /// Maps the objects of a history that was stored.
    pub fn restore(&mut self, index: usize, history: &History) {
        self.by_object.extend(history.objects.iter().map(|&object| (object, index)));
    }

    pub fn is_awaited(&self, table: &TableName) -> bool {
        self.awaited.contains_key(table)
    }

    /// Whether a row's object is listed under the name of a table that we have no layout for.
    pub fn is_awaited_object(&self, table: &TableName, row: &RedoRow<'_>) -> bool {
        let is_of_row =
            |id: &ObjectId| id.object == row.object && id.container.is_none_or(|of| of == row.transaction.container);
        self.awaited.get(table).is_some_and(|objects| objects.iter().any(is_of_row))
    }

    /// For the DDL that renames a table.
    pub fn check_no_rows_passed_over(&self, new_name: &TableName, row: &RedoRow<'_>) -> Result<()> {
        if !self.strangers.contains(&(row.transaction.container, row.object)) {
            return Ok(());
        }
        Err(Error::new(LAYOUT_UNKNOWN, "earlier rows of this table had its later name, and were passed over")
            .in_table(new_name)
            .with_remedy("in catalog.json, write the table's object as \"CON_ID:DATA_OBJ#\""))
    }
}

impl Catalog {
    pub fn map_object(&mut self, object: ObjectId, table: &TableName) -> Result<()> {
        let named = Named {
            container: 0,
            container_name: table.container.as_deref().unwrap_or_default(),
            owner: &table.owner,
            table: &table.table,
        };
        let ever_held = || {
            let held =
                |history: &History| history.versions.iter().any(|version| named.fits(history, &version.shape.name));
            self.histories.candidates(&table.table).find(|&index| held(&self.histories[index]))
        };
        match self.histories.holder_of(table).or_else(ever_held) {
            Some(index) => self.attach(object, index),
            None => self.objects.awaited.entry(table.clone()).or_default().push(object),
        }
        Ok(())
    }

    pub fn objects(&self) -> Vec<ObjectId> {
        let selected =
            self.histories.iter().filter(|history| history.versions.iter().any(|version| version.is_selected));
        selected.flat_map(|history| history.objects.iter().copied()).collect()
    }

    /// Names in rows are those of the day they were mined, so the object id counts for more.
    pub(super) fn owner_of_object(&mut self, row: &RedoRow<'_>) -> Option<usize> {
        if row.object == 0 {
            return None;
        }
        let (container, object) = (row.transaction.container, row.object);
        if let Some(&index) = self.objects.by_object.get(&ObjectId { container: Some(container), object }) {
            return Some(index);
        }
        let index = *self.objects.by_object.get(&ObjectId { container: None, object })?;
        let (history, named) = (&self.histories[index], Named::of(row));
        let name = &history.at(Position::of(row)).unwrap_or(history.newest()).shape.name;
        if !named.is_in_container_of(history, name) {
            return None;
        }
        // Ids repeat across containers, but a table keeps its owner through every rename.
        let is_same_owner = name.owner == row.owner || name.owner.is_empty();
        if named.fits(history, name) || named.is_anonymous() || (container == 0 && is_same_owner) {
            return Some(index);
        }
        self.objects.strangers.insert((container, object));
        None
    }

    fn attach(&mut self, object: ObjectId, index: usize) {
        if let std::collections::hash_map::Entry::Vacant(unmapped) = self.objects.by_object.entry(object) {
            unmapped.insert(index);
            self.histories[index].objects.push(object);
            self.pending.unsaved.insert(index);
        }
    }

    /// Maps the objects that were listed under a name before any table had it.
    pub(super) fn attach_awaited(&mut self, name: &TableName, index: usize) {
        self.objects.awaited.remove(name).into_iter().flatten().for_each(|object| self.attach(object, index));
    }

    /// Maps the object of the DDL row that began a table.
    pub(super) fn attach_created_object(&mut self, index: usize, row: &RedoRow<'_>) {
        if row.object != 0 {
            let object = ObjectId { container: Some(row.transaction.container), object: row.object };
            // The dictionary may have shown this table under a name that it gets later.
            let is_twin =
                |&other: &usize| other != index && self.histories[other].was_observed_after(Position::of(row));
            if let Some(twin) = self.objects.by_object.get(&object).copied().filter(is_twin) {
                self.move_objects(twin, index);
            }
            self.attach(object, index);
        }
    }

    pub(super) fn move_objects(&mut self, from: usize, to: usize) {
        for object in std::mem::take(&mut self.histories[from].objects) {
            self.objects.by_object.remove(&object);
            self.attach(object, to);
        }
    }
}
