//! What a DDL row does to the catalog.

use orefine_model::{Error, Event, ObjectId, RedoId, RedoRow, Result, TableName, operation};

use super::catalog::Named;
use super::codes::{DDL_NOT_UNDERSTOOD, LAYOUT_UNKNOWN};
use super::history::{Position, Version};
use super::shape::Shape;
use super::{Catalog, DdlOutcome, define};
use crate::ddl::{self, Alteration, Name, Parsed, Statement, TableSpec};

/// Only a drop gives a table a name that starts so.
const RECYCLE_BIN: &str = "BIN$";

impl Catalog {
    /// Follows one DDL row, whose pieces are joined. A row that comes again changes nothing.
    pub fn apply_ddl(&mut self, row: &RedoRow<'_>) -> Result<DdlOutcome> {
        if row.info.starts_with("INTERNAL DDL") {
            return Ok(DdlOutcome::default());
        }
        self.follow(row).map_err(|error| error.at(format_args!("SCN {}, {}", row.scn, row.place)))
    }

    fn follow(&mut self, row: &RedoRow<'_>) -> Result<DdlOutcome> {
        let statement = match ddl::parse_statement(&String::from_utf8_lossy(row.sql)) {
            Ok(statement) => statement,
            Err(fault) => {
                let index = self.resolve(Named::of(row), Position::of(row));
                return index.map_or(Ok(DdlOutcome::default()), |index| self.not_understood(index, row, &fault.cause));
            }
        };
        match statement {
            Statement::Create { table, spec, if_not_exists } => {
                let is_idle = if_not_exists && self.target(&table, row).is_some();
                if is_idle { Ok(DdlOutcome::default()) } else { self.create(&table, spec, row) }
            }
            Statement::Alter(table, alterations) => match (self.target(&table, row), alterations) {
                (Some(index), Ok(alterations)) => self.alter(index, &alterations, row),
                (Some(index), Err(fault)) => self.not_understood(index, row, &fault.cause),
                (None, alterations) => match alterations.as_deref() {
                    Ok([Alteration::RenameTable(to)]) => self.rename_in(&Name { object: to.clone(), ..table }, row),
                    _ => Ok(DdlOutcome::default()),
                },
            },
            Statement::Drop(table) => {
                Ok(self.target(&table, row).map(|index| self.drop_table(index, row)).unwrap_or_default())
            }
            Statement::Undrop(table, new_name) => Ok(self.undrop(&table, new_name, row)),
            Statement::Truncate(table) => {
                Ok(self.target(&table, row).map(|index| self.truncate(index, row)).unwrap_or_default())
            }
            Statement::AlterIndex(name, alteration) => match self.owner_of_index(&name, row) {
                Some(index) => self.alter(index, &[alteration], row),
                None => Ok(DdlOutcome::default()),
            },
            Statement::Other => Ok(DdlOutcome::default()),
        }
    }

    /// The statement has the table's name of its own time. Only a table that the dictionary showed
    /// later can be known to us by another.
    fn target(&mut self, name: &Name, row: &RedoRow<'_>) -> Option<usize> {
        let position = Position::of(row);
        let by_name = self.resolve(named(name, row), position);
        by_name
            .or_else(|| self.owner_of_object(row).filter(|&index| self.histories[index].was_observed_after(position)))
    }

    fn owner_of_index(&self, name: &Name, row: &RedoRow<'_>) -> Option<usize> {
        self.histories.iter().position(|history| {
            let shape = &history.newest().shape;
            shape.keys.iter().any(|key| !key.is_primary && key.name.as_ref() == Some(&name.object))
                && Named { table: &shape.name.table, ..named(name, row) }.fits(history, &shape.name)
        })
    }

    fn alter(&mut self, index: usize, alterations: &[Alteration], row: &RedoRow<'_>) -> Result<DdlOutcome> {
        let (position, history) = (Position::of(row), &self.histories[index]);
        match alterations {
            [Alteration::ChangeContent(operation)] => return Ok(self.warn_of_content(index, operation, row)),
            [Alteration::RenameTable(to)] if to.starts_with(RECYCLE_BIN) => return Ok(self.drop_table(index, row)),
            _ if history.covers(position) => return self.check_nothing_was_misread(index, alterations, row),
            _ => {}
        }
        let before = history.newest().shape.clone();
        let mut shape = before.clone();
        if let Err(conflict) = alterations.iter().try_for_each(|alteration| shape.alter(alteration)) {
            return self.not_understood(index, row, &conflict);
        }
        if shape == before {
            return Ok(DdlOutcome::default());
        }
        if shape.name != before.name {
            self.prepare_rename(index, &shape.name, row)?;
        }
        self.add_version(index, Version::new(shape, Some(position), None));
        Ok(self.report_change(index, &before))
    }

    fn report_change(&self, index: usize, before: &Shape) -> DdlOutcome {
        let newest = self.histories[index].newest();
        let (name, number) = (&newest.shape.name, newest.number);
        match (self.filter.matches(&before.name), newest.is_selected) {
            (false, false) => DdlOutcome::default(),
            (true, false) => {
                tracing::warn!("{} was renamed to {name}, which `source.tables` does not select", before.name);
                event(&before.name, format!("renamed to {name}, and no longer captured"))
            }
            _ if *name != before.name => event(name, format!("renamed from {}; layout version {number}", before.name)),
            _ => event(name, format!("altered; layout version {number}")),
        }
    }

    /// Rows are checked against the time of the table's last DDL, which has whole seconds only.
    fn check_nothing_was_misread(
        &self,
        index: usize,
        alterations: &[Alteration],
        row: &RedoRow<'_>,
    ) -> Result<DdlOutcome> {
        let history = &self.histories[index];
        let moves_columns = |alteration: &Alteration| match alteration {
            Alteration::Modify(elements) => elements.columns.iter().any(|column| column.data_type.is_some()),
            other => matches!(other, Alteration::DropColumns(_) | Alteration::RowArchival(false)),
        };
        let was_used = self.layouts[history.newest().layout].storage.was_used_before_observed();
        let is_in_stream = history.was_observed_after(Position::of(row)) && row.scn > self.start_scn;
        if was_used && is_in_stream && alterations.iter().any(moves_columns) {
            return Err(Error::new(
                LAYOUT_UNKNOWN,
                "rows from just before this DDL were read with the layout after it",
            )
            .in_table(&history.newest().shape.name)
            .with_remedy("take a new snapshot of the table"));
        }
        Ok(DdlOutcome::default())
    }

    /// With redo behind the dictionary, the source has defined the table a second time under its new name.
    fn prepare_rename(&mut self, index: usize, to: &TableName, row: &RedoRow<'_>) -> Result<()> {
        if self.strangers.contains(&(row.transaction.container, row.object)) {
            return Err(Error::new(
                LAYOUT_UNKNOWN,
                "earlier rows of this table had its later name, and were passed over",
            )
            .in_table(to)
            .with_remedy("in catalog.json, write the table's object as \"CON_ID:DATA_OBJ#\""));
        }
        if let Some(twin) = self.holder_of(to) {
            self.move_objects(twin, index);
            self.retire(twin, Position::of(row));
        }
        Ok(())
    }

    fn move_objects(&mut self, from: usize, to: usize) {
        for object in std::mem::take(&mut self.histories[from].objects) {
            self.by_object.remove(&object);
            self.attach(object, to);
        }
    }

    /// A table that we do not follow takes a name. If that is captured, its layout must come from the dictionary.
    fn rename_in(&mut self, to: &Name, row: &RedoRow<'_>) -> Result<DdlOutcome> {
        let (name, position) = (self.full_name(to, row), Position::of(row));
        let is_known = self.holder_of(&name).is_some_and(|index| self.histories[index].covers(position));
        if is_known || to.object.starts_with(RECYCLE_BIN) || !self.is_wanted(&name) {
            return Ok(DdlOutcome::default());
        }
        let cause = "a table whose columns are not known was renamed to a name that is captured";
        let is_mistaken = self.owner_of_object(row).is_some();
        let version =
            self.offered_version(&name, position)?.filter(|_| !is_mistaken).ok_or_else(|| unknown(&name, cause))?;
        Ok(self.begin_table(version, row))
    }

    fn create(&mut self, table: &Name, spec: Parsed<TableSpec>, row: &RedoRow<'_>) -> Result<DdlOutcome> {
        let (name, position) = (self.full_name(table, row), Position::of(row));
        let parsed = spec.map_err(|fault| fault.cause).and_then(|spec| define::from_statement(name.clone(), &spec));
        let is_replayed = |index: usize| self.histories[index].altered_at.is_some_and(|last| !last.is_before(position));
        let mut namesakes = self
            .candidates(&name.table)
            .filter(|&index| self.histories[index].versions.iter().any(|version| version.shape.name == name));
        if !self.is_wanted(&name) || namesakes.any(is_replayed) {
            return Ok(DdlOutcome::default());
        }
        drop(namesakes);
        let observed = self.holder_of(&name).filter(|&index| self.histories[index].was_observed_after(position));
        let version = match (parsed, observed) {
            // The text leads from here to what the dictionary showed, one DDL at a time.
            (Ok(shape), Some(index)) if row.scn > self.start_scn => {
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
            (Err(cause), None) => match (self.offered_version(&name, position)?, self.holder_of(&name)) {
                (Some(version), _) => version,
                // A script describes the table that CREATE TABLE … AS SELECT makes.
                (None, Some(_)) if self.is_scripted => return Ok(DdlOutcome::default()),
                (None, _) => return Err(unknown(&name, &format!("a captured table was created, but {cause}"))),
            },
        };
        Ok(self.begin_table(version, row))
    }

    /// A table made under an earlier one's name goes on with its ids, so that what plugins hid stays hidden.
    fn begin_table(&mut self, mut version: Version, row: &RedoRow<'_>) -> DdlOutcome {
        let name = version.shape.name.clone();
        let container = (!self.is_scripted).then_some(row.transaction.container);
        let earlier = self.holder_of(&name).or_else(|| self.dropped_namesake(&name));
        let index = match earlier {
            Some(index) => {
                version.shape.inherit_ids(&self.histories[index].newest().shape);
                self.add_version(index, version);
                index
            }
            None => self.add_history(container, version),
        };
        if row.object != 0 {
            self.attach(ObjectId { container: Some(row.transaction.container), object: row.object }, index);
        }
        event(&name, format!("created; layout version {}", self.histories[index].newest().number))
    }

    fn dropped_namesake(&self, name: &TableName) -> Option<usize> {
        let was_last_called = |&index: &usize| self.histories[index].newest().shape.name == *name;
        self.candidates(&name.table).rfind(was_last_called).filter(|&index| self.histories[index].newest().is_dropped)
    }

    fn offered_version(&self, name: &TableName, position: Position) -> Result<Option<Version>> {
        let offered = self.offered.get(name).filter(|definition| definition.as_of >= position.scn);
        offered.map(|definition| Version::from_dictionary(definition, Some(position))).transpose()
    }

    /// A script fixes the captured names: its own, and those that the capture's catalog lists.
    fn is_wanted(&self, name: &TableName) -> bool {
        let had_name = |index: usize| self.histories[index].versions.iter().any(|version| version.shape.name == *name);
        let is_listed = || self.awaited.contains_key(name) || self.candidates(&name.table).any(had_name);
        self.filter.matches(name) && (!self.is_scripted || is_listed())
    }

    /// The name in the form that the pipeline's tables have: a script may leave out container and owner.
    fn full_name(&self, name: &Name, row: &RedoRow<'_>) -> TableName {
        let named = named(name, row);
        let known = self.candidates(named.table).map(|index| &self.histories[index]).find_map(|history| {
            history.versions.iter().map(|version| &version.shape.name).find(|known| named.fits(history, known))
        });
        let plain = TableName::new(named.owner, named.table);
        let qualified = TableName { container: Some(row.container_name.to_owned()), ..plain.clone() };
        let names_containers = match self.histories.iter().find(|history| history.container == Some(named.container)) {
            Some(neighbour) => neighbour.first_name.container.is_some(),
            None if self.is_scripted => self.awaited.contains_key(&qualified),
            None => named.container != 0,
        };
        let is_qualified = names_containers && !row.container_name.is_empty();
        known.cloned().unwrap_or(if is_qualified { qualified } else { plain })
    }

    fn drop_table(&mut self, index: usize, row: &RedoRow<'_>) -> DdlOutcome {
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

    fn undrop(&mut self, table: &Name, new_name: Option<String>, row: &RedoRow<'_>) -> DdlOutcome {
        let position = Position::of(row);
        let dropped = self.dropped_namesake(&self.full_name(table, row)).or_else(|| self.owner_of_object(row));
        let is_due =
            |&index: &usize| self.histories[index].newest().is_dropped && !self.histories[index].covers(position);
        let Some(index) = dropped.filter(is_due) else { return DdlOutcome::default() };
        let mut shape = self.histories[index].newest().shape.clone();
        shape.name.table = new_name.unwrap_or(shape.name.table);
        let outcome = event(&shape.name, "restored from the recycle bin");
        if let Some(twin) = self.holder_of(&shape.name) {
            self.move_objects(twin, index);
            self.retire(twin, position);
        }
        self.add_version(index, Version::new(shape, Some(position), None));
        outcome
    }

    fn truncate(&self, index: usize, row: &RedoRow<'_>) -> DdlOutcome {
        match self.histories[index].at(Position::of(row)).filter(|version| version.is_selected) {
            Some(version) => DdlOutcome { truncated: Some(self.layouts[version.layout].clone()), event: None },
            None => DdlOutcome::default(),
        }
    }

    fn warn_of_content(&self, index: usize, operation: &str, row: &RedoRow<'_>) -> DdlOutcome {
        let version = self.histories[index].at(Position::of(row));
        let is_in_stream = row.scn > self.start_scn || self.is_scripted;
        let Some(version) = version.filter(|version| version.is_selected && is_in_stream) else {
            return DdlOutcome::default();
        };
        let detail = format!("{operation} changed the table's rows, and redo does not say which");
        tracing::warn!(
            "{}, SCN {}: {detail}; take a new snapshot if consumers must match",
            version.shape.name,
            row.scn
        );
        event(&version.shape.name, detail)
    }

    fn not_understood(&mut self, index: usize, row: &RedoRow<'_>, cause: &str) -> Result<DdlOutcome> {
        let history = &self.histories[index];
        let name = history.newest().shape.name.clone();
        if history.covers(Position::of(row)) {
            return Ok(DdlOutcome::default());
        }
        if !history.newest().is_selected {
            self.distrust(&name);
            return Ok(DdlOutcome::default());
        }
        Err(Error::new(DDL_NOT_UNDERSTOOD, format!("DDL on a captured table is not understood: {cause}"))
            .in_table(&name)
            .with_remedy(
                "move past it with `orefine offsets set`, which has the layout read from the dictionary again",
            ))
    }
}

fn named<'a>(name: &'a Name, row: &RedoRow<'a>) -> Named<'a> {
    let owner = name.owner.as_deref().unwrap_or(if row.owner == "UNKNOWN" { "" } else { row.owner });
    Named { owner, table: &name.object, ..Named::of(row) }
}

fn is_stored_alike(left: &Shape, right: &Shape) -> bool {
    let stored = |shape: &Shape| -> Vec<_> {
        shape.published().map(|column| (column.name.clone(), column.data_type.clone(), column.stored_as)).collect()
    };
    stored(left) == stored(right)
}

fn event(table: &TableName, detail: impl Into<String>) -> DdlOutcome {
    DdlOutcome { truncated: None, event: Some(Event::new("ddl", Some(table), detail)) }
}

fn unknown(table: &TableName, cause: &str) -> Error {
    Error::new(LAYOUT_UNKNOWN, cause)
        .in_table(table)
        .with_remedy("move past the DDL with `orefine offsets set` and take a new snapshot of the table")
}

/// Reads arbitrary text as a script, and each of its lines as DDL on a table `T`.
#[doc(hidden)]
pub fn fuzz(input: &[u8]) {
    let _ = define::from_script(&String::from_utf8_lossy(input), "fuzz");
    let mut catalog = Catalog::default();
    let script = "create table S.T (A number constraint K primary key, B varchar2(9) default 'b', C date)";
    catalog.define_by_script(script, "fuzz").expect("the script is valid");
    for (sql, line) in input.split(|&byte| byte == b'\n').zip(1..) {
        let (place, operation) = (RedoId::of_line(line), operation::DDL);
        let row = RedoRow { place, operation, owner: "S", table: "T", sql, ..RedoRow::default() };
        let _ = catalog.apply_ddl(&row);
        if let Ok(Some(layout)) = catalog.find(&row) {
            let _ = layout.numbering(row.scn, 0, sql).map(|numbering| numbering.slot(line as u32));
        }
    }
    let mut state = orefine_model::StoredState::default();
    catalog.take_state(Default::default()).into_iter().for_each(|record| state.apply(record));
    let restored = Catalog::new(Default::default(), &state).expect("stored layouts read back");
    assert_eq!(restored.tables(), catalog.tables());
}
