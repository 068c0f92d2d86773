//! Tables that come and go: CREATE, RENAME, DROP and FLASHBACK, with the dictionary often ahead of redo.

use orefine_model::{Error, RedoRow, Result, TableName};

use super::codes::LAYOUT_UNKNOWN;
use super::evolve::{RECYCLE_BIN, event, named};
use super::history::{Position, Version};
use super::shape::Shape;
use super::{Catalog, DdlOutcome, define};
use crate::ddl::{Name, Parsed, TableSpec};

impl Catalog {
    /// With redo behind the dictionary, the source has defined the table a second time under its new name.
    pub(super) fn prepare_rename(&mut self, index: usize, to: &TableName, row: &RedoRow<'_>) -> Result<()> {
        self.objects.check_no_rows_passed_over(to, row)?;
        if let Some(twin) = self.histories.holder_of(to) {
            self.move_objects(twin, index);
            self.retire(twin, Position::of(row));
        }
        Ok(())
    }

    /// A table that we do not follow takes a name. If that is captured, its layout must come from the dictionary.
    pub(super) fn rename_in(&mut self, to: &Name, row: &RedoRow<'_>) -> Result<DdlOutcome> {
        let (name, position) = (self.full_name(to, row), Position::of(row));
        let is_known = self.histories.holder_of(&name).is_some_and(|index| self.histories[index].covers(position));
        if is_known || self.precedes_start(row) || to.object.starts_with(RECYCLE_BIN) || !self.is_wanted(&name) {
            return Ok(DdlOutcome::default());
        }
        let cause = "a table whose columns are not known was renamed to a name that is captured";
        let is_mistaken = self.owner_of_object(row).is_some();
        let version =
            self.offered_version(&name, position)?.filter(|_| !is_mistaken).ok_or_else(|| unknown(&name, cause))?;
        Ok(self.begin_table(version, row))
    }

    pub(super) fn create(&mut self, table: &Name, spec: Parsed<TableSpec>, row: &RedoRow<'_>) -> Result<DdlOutcome> {
        let (name, position) = (self.full_name(table, row), Position::of(row));
        if self.precedes_start(row) && self.owner_of_object(row).is_some() {
            return Ok(DdlOutcome::default());
        }
        let parsed = spec.map_err(|fault| fault.cause).and_then(|spec| define::from_statement(name.clone(), &spec));
        let is_replayed = |index: usize| self.histories[index].altered_at.is_some_and(|last| !last.is_before(position));
        let mut namesakes = self
            .histories
            .candidates(&name.table)
            .filter(|&index| self.histories[index].versions.iter().any(|version| version.shape.name == name));
        if !self.is_wanted(&name) || namesakes.any(is_replayed) {
            return Ok(DdlOutcome::default());
        }
        drop(namesakes);
        let observed =
            self.histories.holder_of(&name).filter(|&index| self.histories[index].was_observed_after(position));
        let version = match (parsed, observed) {
            // The text leads from here to what the dictionary showed, one DDL at a time.
            (Ok(shape), Some(index)) if !self.precedes_start(row) => {
                let mut known = self.histories[index].newest().clone();
                if !is_stored_alike(&known.shape, &shape) {
                    Version::new(shape, Some(position), None)
                } else {
                    known.observed.iter_mut().for_each(|observed| observed.last_ddl_time = 0);
                    Version::new(known.shape, Some(position), known.observed)
                }
            }
            (_, Some(_)) => return Ok(DdlOutcome::default()),
            (Ok(shape), None) => Version::new(shape, Some(position), None),
            (Err(cause), None) => match (self.offered_version(&name, position)?, self.histories.holder_of(&name)) {
                (Some(version), _) => version,
                // A script describes the table that CREATE TABLE … AS SELECT makes.
                (None, Some(_)) if self.scope.is_scripted => return Ok(DdlOutcome::default()),
                (None, _) if self.precedes_start(row) => return Ok(DdlOutcome::default()),
                (None, _) => return Err(unknown(&name, &format!("a captured table was created, but {cause}"))),
            },
        };
        Ok(self.begin_table(version, row))
    }

    /// A table made under an earlier one's name goes on with its ids, so that what plugins hid stays hidden.
    fn begin_table(&mut self, mut version: Version, row: &RedoRow<'_>) -> DdlOutcome {
        let name = version.shape.name.clone();
        let container = (!self.scope.is_scripted).then_some(row.transaction.container);
        let earlier = self.histories.holder_of(&name).or_else(|| self.dropped_namesake(&name));
        let index = match earlier {
            Some(index) => {
                version.shape.inherit_ids(&self.histories[index].newest().shape);
                self.add_version(index, version);
                index
            }
            None => self.add_history(container, version),
        };
        self.attach_created_object(index, row);
        event(&name, format!("created; layout version {}", self.histories[index].newest().number))
    }

    fn dropped_namesake(&self, name: &TableName) -> Option<usize> {
        let was_last_called = |&index: &usize| self.histories[index].newest().shape.name == *name;
        self.histories
            .candidates(&name.table)
            .rfind(was_last_called)
            .filter(|&index| self.histories[index].newest().is_dropped)
    }

    /// The name in the form that the pipeline's tables have: a script may leave out container and owner.
    fn full_name(&self, name: &Name, row: &RedoRow<'_>) -> TableName {
        let named = named(name, row);
        let known = self.histories.candidates(named.table).map(|index| &self.histories[index]).find_map(|history| {
            history.versions.iter().map(|version| &version.shape.name).find(|known| named.fits(history, known))
        });
        let plain = TableName::new(named.owner, named.table);
        let qualified = TableName { container: Some(row.container_name.to_owned()), ..plain.clone() };
        let names_containers = match self.histories.iter().find(|history| history.container == Some(named.container)) {
            Some(neighbour) => neighbour.first_name.container.is_some(),
            None if self.scope.is_scripted => self.objects.is_awaited(&qualified),
            None => named.container != 0,
        };
        let is_qualified = names_containers && !row.container_name.is_empty();
        known.cloned().unwrap_or(if is_qualified { qualified } else { plain })
    }

    pub(super) fn drop_table(&mut self, index: usize, row: &RedoRow<'_>) -> DdlOutcome {
        let position = Position::of(row);
        if self.histories[index].covers(position) {
            return DdlOutcome::default();
        }
        self.retire(index, position);
        let newest = self.histories[index].newest();
        if newest.is_selected { event(&newest.shape.name, "dropped") } else { DdlOutcome::default() }
    }

    fn retire(&mut self, index: usize, position: Position) {
        let shape = self.histories[index].newest().shape.clone();
        self.add_version(index, Version { is_dropped: true, ..Version::new(shape, Some(position), None) });
    }

    pub(super) fn undrop(&mut self, table: &Name, new_name: Option<String>, row: &RedoRow<'_>) -> DdlOutcome {
        let position = Position::of(row);
        let dropped = self.dropped_namesake(&self.full_name(table, row)).or_else(|| self.owner_of_object(row));
        let is_due =
            |&index: &usize| self.histories[index].newest().is_dropped && !self.histories[index].covers(position);
        let Some(index) = dropped.filter(is_due) else { return DdlOutcome::default() };
        let mut shape = self.histories[index].newest().shape.clone();
        shape.name.table = new_name.unwrap_or(shape.name.table);
        let outcome = event(&shape.name, "restored from the recycle bin");
        if let Some(twin) = self.histories.holder_of(&shape.name) {
            self.move_objects(twin, index);
            self.retire(twin, position);
        }
        self.add_version(index, Version::new(shape, Some(position), None));
        outcome
    }
}

fn is_stored_alike(left: &Shape, right: &Shape) -> bool {
    let stored = |shape: &Shape| -> Vec<_> {
        shape.published().map(|column| (column.name.clone(), column.data_type.clone(), column.stored_as)).collect()
    };
    stored(left) == stored(right)
}

fn unknown(table: &TableName, cause: &str) -> Error {
    Error::new(LAYOUT_UNKNOWN, cause)
        .in_table(table)
        .with_remedy("move past the DDL with `orefine offsets set` and take a new snapshot of the table")
}
