//! The tables that a capture's script defines.

use foldhash::HashMap;
use orefine_model::settings::TableFilter;
use orefine_model::{Error, Result, Scn, TableName};

use super::codes::BAD_SCRIPT;
use super::define;
use super::history::{LayoutVersion, Observed};
use super::shape::Shape;
use super::untyped::{self, Domains};
use crate::ddl::{Alteration, DdlError, DdlName, DdlResult, Script, Statement, TableSpec};

/// What exists at a script's end.
#[derive(Default)]
pub struct ScriptSchema {
    pub tables: Vec<LayoutVersion>,
    /// The tables whose statement is valid and does not give their columns, each with the error for its rows.
    pub undefined: Vec<(TableName, Error)>,
    /// The tables that have no layout and are not selected.
    pub unread: Vec<TableName>,
    pub domains: Domains,
}

/// A fault in a table's statements counts only if `filter` selects the table.
pub fn read(script: &str, origin: &str, filter: &TableFilter) -> Result<ScriptSchema> {
    let invalid = |fault: DdlError| {
        Error::new(BAD_SCRIPT, fault.cause)
            .at(format!("{origin}, line {}", fault.line))
            .with_remedy("fix the statement, or export the tables again with DBMS_METADATA.GET_DDL")
    };
    let mut run = ScriptRun::default();
    for statement in Script::new(script) {
        let (line, statement) = statement.map_err(invalid)?;
        run.execute(line, statement);
    }
    let mut schema = ScriptSchema { domains: run.domains, ..ScriptSchema::default() };
    for ScriptTable { name, state } in run.tables {
        match state {
            DefinitionState::Defined(version) => schema.tables.push(*version),
            DefinitionState::Undefined(fault) if filter.matches(&name) => schema.undefined.push((name, invalid(fault))),
            DefinitionState::Invalid(fault) if filter.matches(&name) => return Err(invalid(fault)),
            DefinitionState::Undefined(_) | DefinitionState::Invalid(_) => schema.unread.push(name),
            DefinitionState::Dropped => {}
        }
    }
    match schema.undefined.first() {
        _ if !schema.tables.is_empty() => Ok(schema),
        Some((_, error)) => Err(error.clone()),
        None => Err(Error::new(BAD_SCRIPT, "the script creates no table").at(origin).with_remedy(
            "give a CREATE TABLE statement for each table to capture, as plain text without quotes around it",
        )),
    }
}

#[derive(Default)]
struct ScriptRun {
    tables: Vec<ScriptTable>,
    /// By the last part of any name that they have had.
    by_name: HashMap<String, Vec<usize>>,
    domains: Domains,
}

struct ScriptTable {
    name: TableName,
    state: DefinitionState,
}

enum DefinitionState {
    Defined(Box<LayoutVersion>),
    Undefined(DdlError),
    Invalid(DdlError),
    Dropped,
}

impl ScriptRun {
    fn execute(&mut self, line: u32, statement: Statement) {
        match statement {
            Statement::Create { table, spec, if_not_exists } => self.create(line, table, spec, if_not_exists),
            Statement::Alter(table, alterations) => match (self.find(&table), alterations) {
                (Some(at), Ok(alterations)) => {
                    alterations.into_iter().for_each(|alteration| self.alter(at, line, alteration));
                }
                (Some(at), Err(fault)) => self.tables[at].fail(fault),
                (None, Ok(alterations)) if matches!(alterations[..], [Alteration::AddIndex(_)]) => {}
                (None, _) => {
                    tracing::warn!("line {line} of the script alters {:?}, which it has not created", table.object);
                }
            },
            Statement::AlterIndex(index, alteration) => {
                for at in 0..self.tables.len() {
                    if self.shape(at).is_some_and(|shape| shape.has_index(&index, "")) {
                        self.alter(at, line, alteration.clone());
                    }
                }
            }
            Statement::Drop(table, _) => {
                if let Some(at) = self.find(&table) {
                    self.tables[at].state = DefinitionState::Dropped;
                }
            }
            Statement::CreateDomain(name, data_type) => drop(self.domains.insert(name.object, data_type)),
            Statement::Undrop(..) | Statement::Truncate { .. } | Statement::TruncateCluster(_) | Statement::Other => {}
        }
    }

    fn create(&mut self, line: u32, table: DdlName, spec: DdlResult<TableSpec>, if_not_exists: bool) {
        let existing = self.find(&table);
        let name =
            TableName { container: table.container, owner: table.owner.unwrap_or_default(), table: table.object };
        let about = |cause: &str| DdlError::new(line, format!("table {}: {cause}", name.table));
        let state = match spec {
            Ok(TableSpec { elements: None, .. }) => DefinitionState::Undefined(about(define::NO_COLUMNS)),
            Ok(spec) => self
                .define(&name, spec)
                .map_or_else(|conflict| DefinitionState::Invalid(about(&conflict)), DefinitionState::Defined),
            Err(fault) => DefinitionState::Invalid(fault),
        };
        match existing.filter(|&at| self.tables[at].name == name) {
            Some(_) if if_not_exists => {}
            Some(at) => {
                // An export that was run twice repeats each table.
                let is_repeat = matches!((&state, self.shape(at)), (DefinitionState::Defined(new), Some(old)) if new.shape.columns == old.columns);
                if !is_repeat {
                    self.tables[at].fail(about("it is created twice"));
                }
            }
            None => {
                self.by_name.entry(name.table.clone()).or_default().push(self.tables.len());
                self.tables.push(ScriptTable { name, state });
            }
        }
    }

    fn define(&self, name: &TableName, mut spec: TableSpec) -> Result<Box<LayoutVersion>, String> {
        if let Some(elements) = &mut spec.elements {
            untyped::complete_types(elements, &self.domains, |name| self.shape(self.find(name)?), untyped::assume_text);
        }
        let mut shape = define::from_statement(name.clone(), &spec)?;
        define::infer_added_defaults(&mut shape, &spec.elements.unwrap_or_default().columns);
        let observed = spec.as_of.map(|(scn, last_ddl_time)| Observed { as_of: Scn(scn), last_ddl_time });
        Ok(Box::new(LayoutVersion::new(shape, None, observed)))
    }

    fn alter(&mut self, at: usize, line: u32, mut alteration: Alteration) {
        match &mut alteration {
            Alteration::RenameTable(name) => {
                self.by_name.entry(name.clone()).or_default().push(at);
                self.tables[at].name.table.clone_from(name);
            }
            Alteration::Add(elements) => {
                let table_named = |name: &DdlName| self.shape(self.find(name)?);
                untyped::complete_types(elements, &self.domains, table_named, untyped::assume_text);
            }
            _ => {}
        }
        let table = &mut self.tables[at];
        let DefinitionState::Defined(version) = &mut table.state else { return };
        let outcome = version.shape.alter(&alteration);
        // The rows between the script's end and the capture's start are not seen.
        version.shape.expect_unseen_rows();
        if let Err(conflict) = outcome {
            table.fail(DdlError::new(line, format!("table {}: {conflict}", table.name.table)));
        }
    }

    fn shape(&self, at: usize) -> Option<&Shape> {
        if let DefinitionState::Defined(version) = &self.tables[at].state { Some(&version.shape) } else { None }
    }

    /// The newest table that fits all the parts that `name` gives.
    fn find(&self, name: &DdlName) -> Option<usize> {
        let fits = |ScriptTable { name: known, state }: &ScriptTable| {
            !matches!(state, DefinitionState::Dropped)
                && known.table == name.object
                && name.owner.as_ref().is_none_or(|owner| *owner == known.owner || known.owner.is_empty())
                && (name.container.is_none() || name.container == known.container)
        };
        self.by_name.get(&name.object)?.iter().rev().copied().find(|&at| fits(&self.tables[at]))
    }
}

impl ScriptTable {
    /// The first fault is the one to report.
    fn fail(&mut self, fault: DdlError) {
        if matches!(self.state, DefinitionState::Defined(_)) {
            self.state = DefinitionState::Invalid(fault);
        }
    }
}
