//! A table's first layout, from a CREATE TABLE, a script or the dictionary.

use orefine_model::{CatalogColumn, DataType, Error, LobKind, Result, Scn, TableDefinition, TableName};

use super::codes::BAD_SCRIPT;
use super::history::{Observed, Version};
use super::shape::{Conflict, MOST_COLUMNS, Shape};
use crate::ddl::{self, Alteration, ColumnSpec, Fault, KeySpec, Name, Statement, TableSpec};

pub fn from_statement(name: TableName, spec: &TableSpec) -> Result<Shape, Conflict> {
    let mut shape = Shape::empty(name, spec.is_index_organized);
    if spec.has_row_archival {
        shape.add_archive_state()?;
    }
    spec.elements.columns.iter().try_for_each(|column| shape.add_column(column))?;
    spec.elements.keys.iter().try_for_each(|key| shape.add_key(key))?;
    if spec.elements.columns.iter().any(|column| column.stored_as.is_some()) {
        let given = spec.elements.columns.iter().map(|column| column.stored_as);
        shape.columns.iter_mut().rev().zip(given.rev()).for_each(|(column, position)| column.stored_as = position);
    } else {
        arrange_storage(&mut shape);
    }
    check(shape)
}

/// CREATE TABLE stores an index-organized table's key first, and a LONG last.
fn arrange_storage(shape: &mut Shape) {
    let key = shape.keys.iter().find(|key| key.is_primary && shape.is_index_organized);
    let key = key.map_or(&[][..], |key| &key.columns);
    let mut stored: Vec<_> = shape.columns.iter_mut().filter(|column| column.stored_as.is_some()).collect();
    stored.sort_by_key(|column| {
        let is_long = matches!(column.data_type, DataType::Lob(LobKind::Long | LobKind::LongRaw));
        (key.iter().position(|&id| id == column.id).unwrap_or(key.len()), is_long)
    });
    stored.into_iter().zip(1..).for_each(|(column, position)| column.stored_as = Some(position));
}

fn check(shape: Shape) -> Result<Shape, Conflict> {
    let mut positions: Vec<u32> = shape.columns.iter().filter_map(|column| column.stored_as).collect();
    positions.sort_unstable();
    let is_in_range = |&position: &u32| (1..=MOST_COLUMNS).contains(&(position as usize));
    if !positions.iter().all(is_in_range) || positions.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err("its columns' stored positions are out of range or repeat".into());
    }
    if shape.published().next().is_none() { Err("it has no stored column".into()) } else { Ok(shape) }
}

pub fn from_dictionary(definition: &TableDefinition) -> Result<Shape, Conflict> {
    let mut shape = Shape::empty(definition.name.clone(), definition.is_index_organized);
    definition.columns.iter().try_for_each(|column| shape.add_column(&column_spec(column)))?;
    shape.columns.iter_mut().zip(&definition.columns).for_each(|(column, from)| column.stored_as = from.stored_as);
    let primary = definition.primary_key.iter().map(|key| (key, true));
    for ((name, columns), is_primary) in primary.chain(definition.unique_keys.iter().map(|key| (key, false))) {
        shape.add_key(&KeySpec { name: Some(name.clone()), is_primary, columns: columns.clone() })?;
    }
    check(shape)
}

fn column_spec(column: &CatalogColumn) -> ColumnSpec {
    let data_type = ddl::parse_type(&column.type_text);
    ColumnSpec {
        name: column.name.clone(),
        // An XMLTYPE has no stored position, since a system column holds its content.
        is_virtual: column.stored_as.is_none() && data_type != DataType::Lob(LobKind::Xml),
        data_type: Some(data_type),
        default: column.default_text.as_deref().map(ddl::parse_default),
        not_null: Some(!column.nullable),
        is_system: column.is_system,
        ..ColumnSpec::default()
    }
}

/// The tables that exist at a script's end.
pub fn from_script(script: &str, origin: &str) -> Result<Vec<Version>> {
    let invalid = |fault: Fault| {
        Error::new(BAD_SCRIPT, fault.cause)
            .at(format!("{origin}, line {}", fault.line))
            .with_remedy("mend the statement, or export the tables again with DBMS_METADATA.GET_DDL")
    };
    let mut tables = ScriptTables::default();
    for (line, statement) in ddl::parse_script(script).map_err(invalid)? {
        tables.run(line, statement).map_err(invalid)?;
    }
    let versions: Vec<Version> = tables.versions.into_iter().flatten().collect();
    if versions.is_empty() {
        return Err(Error::new(BAD_SCRIPT, "the script creates no table").at(origin).with_remedy(
            "give a CREATE TABLE statement for each table to capture, as plain text without quotes around it",
        ));
    }
    Ok(versions)
}

#[derive(Default)]
struct ScriptTables {
    /// `None` once dropped.
    versions: Vec<Option<Version>>,
    /// By the last part of any name that they have had.
    by_name: foldhash::HashMap<String, Vec<usize>>,
}

impl ScriptTables {
    fn run(&mut self, line: u32, statement: Statement) -> Result<(), Fault> {
        let about = |name: &Name, conflict: Conflict| Fault::new(line, format!("table {}: {conflict}", name.object));
        match statement {
            Statement::Create { table, spec, .. } => {
                let name = TableName {
                    container: table.container.clone(),
                    owner: table.owner.clone().unwrap_or_default(),
                    table: table.object.clone(),
                };
                if self
                    .find(&table)
                    .and_then(|at| self.versions[at].as_ref())
                    .is_some_and(|known| known.shape.name == name)
                {
                    return Err(about(&table, "it is created twice".into()));
                }
                let spec = spec?;
                let observed = spec.as_of.map(|(scn, last_ddl_time)| Observed { as_of: Scn(scn), last_ddl_time });
                let shape = from_statement(name, &spec).map_err(|conflict| about(&table, conflict))?;
                self.by_name.entry(table.object).or_default().push(self.versions.len());
                self.versions.push(Some(Version::new(shape, None, observed)));
            }
            Statement::Alter(table, alterations) => {
                let Some(at) = self.find(&table) else {
                    tracing::warn!("line {line} of the script alters {}, which it has not created", table.object);
                    return Ok(());
                };
                alterations?
                    .iter()
                    .try_for_each(|alteration| self.alter(at, alteration))
                    .map_err(|conflict| about(&table, conflict))?;
            }
            Statement::Drop(table) => self.find(&table).into_iter().for_each(|at| self.versions[at] = None),
            Statement::Undrop(..) | Statement::Truncate(_) | Statement::AlterIndex(..) | Statement::Other => {}
        }
        Ok(())
    }

    fn alter(&mut self, at: usize, alteration: &Alteration) -> Result<(), Conflict> {
        if let Alteration::RenameTable(name) = alteration {
            self.by_name.entry(name.clone()).or_default().push(at);
        }
        self.versions[at].as_mut().map_or(Ok(()), |version| version.shape.alter(alteration))
    }

    /// The newest table that fits all the parts that `name` gives.
    fn find(&self, name: &Name) -> Option<usize> {
        let fits = |known: &TableName| {
            known.table == name.object
                && name.owner.as_ref().is_none_or(|owner| *owner == known.owner || known.owner.is_empty())
                && (name.container.is_none() || name.container == known.container)
        };
        let candidates = self.by_name.get(&name.object)?.iter().rev();
        candidates.copied().find(|&at| self.versions[at].as_ref().is_some_and(|version| fits(&version.shape.name)))
    }
}
