//! What a DDL row does to the catalog.

use orefine_model::{Error, Event, RedoRow, Result, TableName};

use super::alter::Conflict;
use super::codes::{DDL_NOT_UNDERSTOOD, LAYOUT_UNKNOWN, READ_THE_TABLE_AGAIN};
use super::history::{LayoutVersion, RedoPosition};
use super::named::Named;
use super::shape::Shape;
use super::{Catalog, DdlOutcome, untyped};
use crate::ddl::{self, Alteration, ColumnSpec, DdlName, Disposal, Elements, Statement};

/// The prefix of the names that Oracle gives dropped tables. No other table has it.
pub(super) const RECYCLE_BIN: &str = "BIN$";

impl Catalog {
    /// Follows one DDL row, whose pieces are joined. A row that comes again changes nothing.
    pub fn apply_ddl(&mut self, row: &RedoRow<'_>) -> Result<DdlOutcome> {
        if row.info.starts_with("INTERNAL DDL") {
            return Ok(DdlOutcome::default());
        }
        let outcome =
            self.read_and_follow(row).map_err(|error| error.at(format_args!("SCN {}, {}", row.scn, row.place)))?;
        self.follow_object(row);
        Ok(outcome)
    }

    fn read_and_follow(&mut self, row: &RedoRow<'_>) -> Result<DdlOutcome> {
        match ddl::parse_statement(&String::from_utf8_lossy(row.sql)) {
            Ok(statement) => {
                let event = self.follow(&statement, row)?;
                Ok(DdlOutcome { bulk_changes: self.bulk_changes(&statement, row), event })
            }
            Err(fault) => {
                if let Some(index) = self.histories.resolve(Named::of(row), RedoPosition::of(row)) {
                    self.not_understood(index, row, &fault.cause)?;
                }
                Ok(DdlOutcome::default())
            }
        }
    }

    fn follow(&mut self, statement: &Statement, row: &RedoRow<'_>) -> Result<Option<Event>> {
        match statement {
            Statement::Create { table, if_not_exists: true, .. } if self.target(table, row).is_some() => Ok(None),
            Statement::Create { table, spec, .. } => self.create(table, spec.clone(), row),
            Statement::Alter(table, alterations) => match (self.target(table, row), alterations.as_deref()) {
                (Some(index), Ok(alterations)) => self.alter(index, alterations, row),
                (Some(index), Err(fault)) => self.not_understood(index, row, &fault.cause).map(|()| None),
                (None, Ok([Alteration::RenameTable(to)])) => {
                    self.rename_in(&DdlName { object: to.clone(), ..table.clone() }, row)
                }
                (None, _) => Ok(None),
            },
            Statement::Drop(table, disposal) => {
                Ok(self.target(table, row).and_then(|index| self.drop_table(index, disposal.clone(), row)))
            }
            Statement::Undrop(table, new_name) => self.undrop(table, new_name.as_deref(), row),
            Statement::AlterIndex(name, alteration) => {
                let owner = named(name, row).owner;
                let holders = self.tables_at(row).filter(|(_, version)| version.shape.has_index(name, owner));
                let holders: Vec<usize> = holders.map(|(index, _)| index).collect();
                let alterations = std::slice::from_ref(alteration);
                holders.into_iter().try_fold(None, |event, index| Ok(self.alter(index, alterations, row)?.or(event)))
            }
            Statement::CreateDomain(name, data_type) if self.scope.is_scripted => {
                self.domains.insert(name.object.clone(), data_type.clone());
                Ok(None)
            }
            Statement::CreateDomain(..)
            | Statement::Truncate { .. }
            | Statement::TruncateCluster(_)
            | Statement::Other => Ok(None),
        }
    }

    /// Mining begins at the start of a log, so it can meet DDL from before the pipeline's start. No change in the
    /// stream depends on that.
    pub(super) fn precedes_start(&self, row: &RedoRow<'_>) -> bool {
        !self.scope.is_scripted && row.scn <= self.scope.start_scn
    }

    /// The table that a statement is about, found by the name that it had at the time. If we read the table from the
    /// dictionary only later, we may know it by a newer name, so its object id is tried next.
    pub(super) fn target(&mut self, name: &DdlName, row: &RedoRow<'_>) -> Option<usize> {
        let position = RedoPosition::of(row);
        let by_name = self.histories.resolve(named(name, row), position);
        by_name
            .or_else(|| self.owner_of_object(row).filter(|&index| self.histories[index].was_observed_after(position)))
    }

    fn alter(&mut self, index: usize, alterations: &[Alteration], row: &RedoRow<'_>) -> Result<Option<Event>> {
        let (position, history) = (RedoPosition::of(row), &self.histories[index]);
        match alterations {
            [Alteration::RenameTable(to)] if to.starts_with(RECYCLE_BIN) => {
                return Ok(self.drop_table(index, Disposal::Recycled(to.clone()), row));
            }
            _ if history.covers(position) => {
                return self.check_nothing_was_misread(index, alterations, row).map(|()| None);
            }
            _ => {}
        }
        let before = history.newest().clone();
        let mut version = match self.altered(&before.shape, alterations, row) {
            Ok(shape) if shape == before.shape => return Ok(None),
            Ok(shape) => LayoutVersion::new(shape, Some(position), None),
            Err(conflict) => return self.not_understood(index, row, &conflict).map(|()| None),
        };
        if version.shape.name != before.shape.name {
            version.took_over_name = self.was_in_use(&version.shape.name, position);
            self.prepare_rename(index, &version.shape.name, row)?;
        }
        self.add_version(index, version);
        Ok(self.report_change(index, &before))
    }

    fn altered(&self, shape: &Shape, alterations: &[Alteration], row: &RedoRow<'_>) -> Result<Shape, Conflict> {
        let mut shape = shape.clone();
        for mut alteration in alterations.iter().cloned() {
            if let Alteration::Add(elements) = &mut alteration {
                self.complete_types(elements, &shape.name, row);
            }
            shape.alter(&alteration)?;
        }
        Ok(shape)
    }

    /// Gives a table's new columns the types that their statement leaves out.
    pub(super) fn complete_types(&self, elements: &mut Elements, table: &TableName, row: &RedoRow<'_>) {
        let position = RedoPosition::of(row);
        let table_named = |name: &DdlName| {
            let index = self.histories.resolve(named(name, row), position)?;
            Some(&self.histories[index].at(position)?.shape)
        };
        let fallback = |column: &mut ColumnSpec| match self.scope.is_scripted {
            true => untyped::assume_text(column),
            false => column.data_type = self.offered_type(table, &column.name, position),
        };
        untyped::complete_types(elements, &self.domains, table_named, fallback);
    }

    fn report_change(&self, index: usize, before: &LayoutVersion) -> Option<Event> {
        let newest = self.histories[index].newest();
        let (name, old_name, number) = (&newest.shape.name, &before.shape.name, newest.number);
        match (before.is_selected, newest.is_selected) {
            (false, false) => None,
            (true, false) => {
                tracing::warn!("{old_name} was renamed to {name}, which `source.tables` does not select");
                event(old_name, format!("renamed to {name}, and no longer captured"))
            }
            _ if name != old_name => event(name, format!("renamed from {old_name}; layout version {number}")),
            _ if newest.layout == before.layout => None,
            _ => event(name, format!("altered; layout version {number}")),
        }
    }

    /// Fails if rows from before this DDL were decoded with the layout after it. That can happen because the dictionary
    /// gives the time of a table's last DDL only in whole seconds.
    fn check_nothing_was_misread(&self, index: usize, alterations: &[Alteration], row: &RedoRow<'_>) -> Result<()> {
        let history = &self.histories[index];
        let moves_columns = |alteration: &Alteration| match alteration {
            Alteration::Modify(elements) => elements.columns.iter().any(|column| column.data_type.is_some()),
            other => matches!(other, Alteration::DropColumns(_) | Alteration::RowArchival(false)),
        };
        let was_used = self.histories.layout_of(history.newest()).storage.was_used_before_observed();
        let is_in_stream = history.was_observed_after(RedoPosition::of(row)) && !self.precedes_start(row);
        if was_used && is_in_stream && alterations.iter().any(moves_columns) {
            return Err(Error::new(
                LAYOUT_UNKNOWN,
                "rows from just before this DDL were read with the layout after it",
            )
            .in_table(&history.newest().shape.name)
            .with_remedy(READ_THE_TABLE_AGAIN));
        }
        Ok(())
    }

    fn not_understood(&mut self, index: usize, row: &RedoRow<'_>, cause: &str) -> Result<()> {
        let history = &self.histories[index];
        let name = history.newest().shape.name.clone();
        if history.covers(RedoPosition::of(row)) {
            return Ok(());
        }
        if !history.newest().is_selected {
            self.distrust(&name);
            return Ok(());
        }
        Err(Error::new(DDL_NOT_UNDERSTOOD, format!("DDL on a captured table is not understood: {cause}"))
            .in_table(&name)
            .with_remedy(
                "move past it with `orefine offsets set`, which has the layout read from the dictionary again",
            ))
    }
}

pub(super) fn named<'a>(name: &'a DdlName, row: &RedoRow<'a>) -> Named<'a> {
    let owner = name.owner.as_deref().unwrap_or(if row.owner == "UNKNOWN" { "" } else { row.owner });
    Named { owner, table: &name.object, ..Named::of(row) }
}

pub(super) fn event(table: &TableName, detail: impl Into<String>) -> Option<Event> {
    Some(Event::new("ddl", Some(table), detail))
}

/// Reads arbitrary text as a script, and each of its lines as DDL on a table `T`.
#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz(input: &[u8]) {
    use orefine_model::{RedoId, operation};
    let _ = super::script::read(&String::from_utf8_lossy(input), "fuzz", &Default::default());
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
