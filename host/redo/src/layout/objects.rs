//! Which table an object id (`DATA_OBJ#`) belongs to at the current point of the stream.
//!
//! Oracle reuses the ids of dropped objects, and swaps ids in a redefinition. For a database, the source compares them
//! with the dictionary and moves them in time, so a row's id outweighs its name. A capture has only a fixed list of
//! ids, so there a row's name must agree with it.

use foldhash::{HashMap, HashSet};
use orefine_model::{Error, ObjectId, RedoRow, Result, TableName};

use super::codes::LAYOUT_UNKNOWN;
use super::history::{History, LayoutVersion, RedoPosition};
use super::named::Named;
use super::{Catalog, new_name};

#[derive(Default)]
pub struct ObjectMap {
    /// The index of each object's history. `None` overrides, in one container, an id that a capture lists for all.
    by_object: HashMap<ObjectId, Option<usize>>,
    /// Objects of tables that no DDL has created yet.
    awaited: HashMap<TableName, Vec<ObjectId>>,
    /// The container and object id of skipped rows that had a captured table's object id, but another table name.
    skipped_objects: HashSet<(u32, u64)>,
    /// The histories whose partitions a capture's DDL has changed, so that their listed ids may be out of date.
    repartitioned: HashSet<usize>,
}

impl ObjectMap {
    /// Maps the objects of a history that was stored.
    pub fn restore(&mut self, index: usize, history: &History) {
        self.by_object.extend(history.objects.iter().map(|&object| (object, Some(index))));
    }

    /// A capture is read from its top at each start, so its ids start from its own list again.
    pub fn forget_stored(&mut self) {
        self.by_object.clear();
    }

    pub fn awaited_tables(&self) -> impl Iterator<Item = &TableName> {
        self.awaited.keys()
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

    /// Fails at a rename if earlier rows of this object were skipped because of their name.
    pub fn check_no_rows_passed_over(&self, new_name: &TableName, row: &RedoRow<'_>) -> Result<()> {
        if !self.skipped_objects.contains(&(row.transaction.container, row.object)) {
            return Ok(());
        }
        Err(Error::new(
            LAYOUT_UNKNOWN,
            "earlier rows with this table's object id had another name, and were passed over",
        )
        .in_table(new_name)
        .with_remedy("in catalog.json, list the table's ids under one name, each as \"CON_ID:DATA_OBJ#\""))
    }

    #[inline]
    fn holder(&self, row: &RedoRow<'_>) -> Option<usize> {
        let in_all = || self.by_object.get(&ObjectId { container: None, object: row.object });
        *self.by_object.get(&id_of(row)).or_else(in_all).filter(|_| row.object != 0)?
    }
}

impl Catalog {
    /// Maps an object of a capture's list. The list names a table as it is at the first row, or else as it is later.
    pub fn map_object(&mut self, object: ObjectId, table: &TableName) -> Result<()> {
        let named = Named {
            container: 0,
            container_name: table.container.as_deref().unwrap_or_default(),
            owner: &table.owner,
            table: &table.table,
        };
        let candidates = || self.histories.candidates(&table.table);
        let first_held = candidates().filter(|&index| self.histories[index].first_name == *table).min();
        let ever_held = || {
            let held =
                |history: &History| history.versions.iter().any(|version| named.fits(history, &version.shape.name));
            candidates().find(|&index| held(&self.histories[index]))
        };
        match first_held.or_else(ever_held) {
            Some(index) => self.attach(object, index),
            None => self.objects.awaited.entry(table.clone()).or_default().push(object),
        }
        Ok(())
    }

    pub fn move_object(&mut self, object: ObjectId, table: Option<&TableName>) {
        // The table may have been renamed since the source planned the move.
        let had_name = |name: &TableName| {
            let is_called = |version: &LayoutVersion| version.shape.name == *name;
            let has_had = |history: &History| !history.newest().is_dropped && history.versions.iter().any(is_called);
            self.histories.candidates(&name.table).rfind(|&index| has_had(&self.histories[index]))
        };
        let index = table.and_then(|name| self.histories.holder_of(name).or_else(|| had_name(name)));
        self.assign(object, index);
    }

    pub fn table_of(&self, object: ObjectId) -> Option<&TableName> {
        let newest = self.histories[(*self.objects.by_object.get(&object)?)?].newest();
        (!newest.is_dropped).then_some(&newest.shape.name)
    }

    pub fn objects_of(&self, table: &TableName) -> Option<&[ObjectId]> {
        self.histories.holder_of(table).map(|index| self.histories[index].objects.as_slice())
    }

    pub fn objects(&self) -> Vec<ObjectId> {
        let selected =
            self.histories.iter().filter(|history| history.versions.iter().any(|version| version.is_selected));
        selected.flat_map(|history| history.objects.iter().copied()).collect()
    }

    /// The table that a DDL row's object id belongs to, whatever the statement calls it.
    pub(super) fn owner_of_object(&self, row: &RedoRow<'_>) -> Option<usize> {
        let index = self.objects.holder(row)?;
        self.may_be_in_container_of(index, row).then_some(index)
    }

    /// The table that a change belongs to by its object id. With `None`, its name decides.
    #[inline]
    pub(super) fn owner_of_row(&mut self, row: &RedoRow<'_>) -> Result<Option<usize>> {
        let Some(index) = self.objects.holder(row) else { return Ok(None) };
        let (history, named, position) = (&self.histories[index], Named::of(row), RedoPosition::of(row));
        let version = history.at(position).unwrap_or(history.newest());
        if !self.scope.is_scripted {
            return Ok((!version.is_dropped).then_some(index));
        }
        if named.fits(history, &version.shape.name) {
            return Ok(Some(index));
        }
        self.settle_other_name(index, row)
    }

    /// Decides on a capture's row whose id is listed for one table and whose name is not that table's.
    fn settle_other_name(&mut self, index: usize, row: &RedoRow<'_>) -> Result<Option<usize>> {
        let (history, named, position) = (&self.histories[index], Named::of(row), RedoPosition::of(row));
        let version = history.at(position).unwrap_or(history.newest());
        if !self.may_be_in_container_of(index, row) {
            self.objects.skipped_objects.insert((row.transaction.container, row.object));
            return Ok(None);
        }
        if named.is_anonymous() || row.owner == "UNKNOWN" || row.table.starts_with("SYS_IOT_") {
            return Ok(Some(index));
        }
        let by_name = self.histories.resolve(named, position);
        let was_called_so = |version: &LayoutVersion| {
            let name = &version.shape.name;
            name.table.eq_ignore_ascii_case(row.table) && (name.owner.is_empty() || name.owner == row.owner)
        };
        if by_name.is_none() && (history.was_observed_after(position) || history.versions.iter().any(was_called_so)) {
            return Ok(Some(index));
        }
        let listed = &version.shape.name;
        let is_explained =
            |other| version.is_dropped || [index, other].iter().any(|it| self.objects.repartitioned.contains(it));
        match by_name {
            Some(other) if !is_explained(other) => return Err(names_disagree(listed, row)),
            Some(_) => {}
            None => {
                tracing::warn!(
                    "catalog.json lists object {} for {listed}, but {} calls it {:?}.{:?}: its rows are passed over",
                    row.object,
                    row.place,
                    row.owner,
                    row.table
                );
                self.objects.skipped_objects.insert((row.transaction.container, row.object));
            }
        }
        self.assign(id_of(row), by_name);
        Ok(by_name)
    }

    /// An id that a capture lists for all containers may also be that of an unrelated object in another one.
    fn may_be_in_container_of(&self, index: usize, row: &RedoRow<'_>) -> bool {
        if self.objects.by_object.contains_key(&id_of(row)) {
            return true;
        }
        let (history, named) = (&self.histories[index], Named::of(row));
        let name = &history.at(RedoPosition::of(row)).unwrap_or(history.newest()).shape.name;
        // A table keeps its owner through every rename and redefinition.
        let is_same_owner = name.owner == row.owner || name.owner.is_empty() || row.owner.is_empty();
        named.is_in_container_of(history, name) && (is_same_owner || named.is_anonymous())
    }

    /// Follows what a DDL row, which has been applied, says about its object id.
    pub(super) fn follow_object(&mut self, row: &RedoRow<'_>) {
        let (position, holder) = (RedoPosition::of(row), self.objects.holder(row));
        if self.scope.is_scripted && row.sql.windows(9).any(|word| word.eq_ignore_ascii_case(b"partition")) {
            self.objects.repartitioned.extend(self.histories.resolve(Named::of(row), position));
        }
        if row.object == 0 || (holder.is_none() && !self.scope.is_scripted) {
            return;
        }
        let Some(name) = new_name(row.sql) else { return };
        let begins_here = |version: &LayoutVersion| version.since == Some(position) && !version.is_dropped;
        let named_here = (self.histories.candidates(&name.table))
            .find(|&index| self.histories[index].versions.iter().rev().any(begins_here));
        let table =
            named_here.or_else(|| self.histories.resolve(Named { table: &name.table, ..Named::of(row) }, position));
        // A database's object ids are stored, so after a restart they may be newer than a statement that is read again.
        let is_out_of_date = |holder: usize| match self.scope.is_scripted {
            true => !self.histories[holder].was_observed_after(position),
            false => !self.histories[holder].covers(position),
        };
        if self.scope.is_scripted && named_here.is_some() {
            // On a later start the statement is not applied again, so it has not mapped its object.
            self.assign(id_of(row), named_here);
        } else if name.is_created && holder.is_some_and(|holder| Some(holder) != table && is_out_of_date(holder)) {
            self.assign(id_of(row), table.filter(|_| self.scope.is_scripted));
        }
    }

    /// Maps the objects that were listed under a name before any table had it.
    pub(super) fn attach_awaited(&mut self, name: &TableName, index: usize) {
        self.objects.awaited.remove(name).into_iter().flatten().for_each(|object| self.attach(object, index));
    }

    /// Maps the object of the DDL row that began a table.
    pub(super) fn attach_created_object(&mut self, index: usize, row: &RedoRow<'_>) {
        if row.object == 0 {
            return;
        }
        let holder = self.objects.by_object.get(&id_of(row)).copied().flatten();
        if holder != Some(index) {
            // Any objects still mapped to it belonged to an earlier table of the same name.
            self.release_objects(index);
        }
        // The dictionary may have shown this table under a name that it gets later.
        let is_twin =
            |&other: &usize| other != index && self.histories[other].was_observed_after(RedoPosition::of(row));
        if let Some(twin) = holder.filter(is_twin) {
            self.move_objects(twin, index);
        }
        self.assign(id_of(row), Some(index));
    }

    pub(super) fn move_objects(&mut self, from: usize, to: usize) {
        let moving = self.objects.by_object.iter().filter(|&(_, &holder)| holder == Some(from));
        let mut moving: Vec<ObjectId> = moving.map(|(&object, _)| object).collect();
        moving.sort_unstable();
        moving.into_iter().for_each(|object| self.assign(object, Some(to)));
    }

    /// Unmaps a table's objects, for the source to map those that the dictionary shows. A capture's list stays.
    pub(super) fn release_objects(&mut self, index: usize) {
        if !self.scope.is_scripted {
            for object in std::mem::take(&mut self.histories[index].objects) {
                self.objects.by_object.remove(&object);
            }
            self.pending.unsaved.insert(index);
        }
    }

    /// Maps an object unless it has a table already.
    fn attach(&mut self, object: ObjectId, index: usize) {
        if !self.objects.by_object.contains_key(&object) {
            self.assign(object, Some(index));
        }
    }

    fn assign(&mut self, object: ObjectId, to: Option<usize>) {
        if self.scope.is_scripted {
            self.objects.by_object.insert(object, to);
            return;
        }
        let from = match to {
            Some(_) => self.objects.by_object.insert(object, to),
            None => self.objects.by_object.remove(&object),
        };
        if from.flatten() == to {
            return;
        }
        if let Some(from) = from.flatten() {
            self.histories[from].objects.retain(|&held| held != object);
            self.pending.unsaved.insert(from);
        }
        if let Some(to) = to {
            self.histories[to].objects.push(object);
            self.pending.unsaved.insert(to);
        }
    }
}

#[inline]
fn id_of(row: &RedoRow<'_>) -> ObjectId {
    ObjectId { container: Some(row.transaction.container), object: row.object }
}

/// The error names no table, so that none is quarantined: either of the two may lack rows or have the other's.
fn names_disagree(listed: &TableName, row: &RedoRow<'_>) -> Error {
    let cause = format!(
        "a row of {:?}.{:?} has object id {}, which is that of {listed}; a redefinition may have swapped the two",
        row.owner, row.table, row.object
    );
    Error::new(LAYOUT_UNKNOWN, cause).with_remedy(
        "export the redo before and after the swap as two captures, each with its own catalog.json; if each row has \
         the name of its own time, take the id out of catalog.json instead",
    )
}
