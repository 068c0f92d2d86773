//! What a DDL row does to the catalog.

use orefine_model::{Error, Event, RedoId, RedoRow, Result, TableName, operation};

use super::codes::{DDL_NOT_UNDERSTOOD, LAYOUT_UNKNOWN};
use super::history::{Position, Version};
use super::named::Named;
use super::shape::Shape;
use super::{Catalog, DdlOutcome, define};
use crate::ddl::{self, Alteration, Name, Statement};

/// Only a drop gives a table a name that starts so.
pub(super) const RECYCLE_BIN: &str = "BIN$";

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
                let index = self.histories.resolve(Named::of(row), Position::of(row));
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

    /// Mining begins at the top of a log, so it meets DDL that no change in the stream depends on.
    pub(super) fn precedes_start(&self, row: &RedoRow<'_>) -> bool {
        !self.scope.is_scripted && row.scn <= self.scope.start_scn
    }

    /// The statement has the table's name of its own time. Only a table that the dictionary showed
    /// later can be known to us by another.
    fn target(&mut self, name: &Name, row: &RedoRow<'_>) -> Option<usize> {
        let position = Position::of(row);
        let by_name = self.histories.resolve(named(name, row), position);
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
        match (self.scope.filter.matches(&before.name), newest.is_selected) {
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
        let was_used = self.histories.layout_of(history.newest()).storage.was_used_before_observed();
        let is_in_stream = history.was_observed_after(Position::of(row)) && !self.precedes_start(row);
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

    fn truncate(&self, index: usize, row: &RedoRow<'_>) -> DdlOutcome {
        match self.histories[index].at(Position::of(row)).filter(|version| version.is_selected) {
            Some(version) => DdlOutcome { truncated: Some(self.histories.layout_of(version).clone()), event: None },
            None => DdlOutcome::default(),
        }
    }

    fn warn_of_content(&self, index: usize, operation: &str, row: &RedoRow<'_>) -> DdlOutcome {
        let version = self.histories[index].at(Position::of(row));
        let Some(version) = version.filter(|version| version.is_selected && !self.precedes_start(row)) else {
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

pub(super) fn named<'a>(name: &'a Name, row: &RedoRow<'a>) -> Named<'a> {
    let owner = name.owner.as_deref().unwrap_or(if row.owner == "UNKNOWN" { "" } else { row.owner });
    Named { owner, table: &name.object, ..Named::of(row) }
}

pub(super) fn event(table: &TableName, detail: impl Into<String>) -> DdlOutcome {
    DdlOutcome { truncated: None, event: Some(Event::new("ddl", Some(table), detail)) }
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
