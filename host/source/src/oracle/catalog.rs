//! Reads the dictionary: containers, the captured tables' objects, and their definitions.

use std::collections::BTreeMap;

use foldhash::HashSet;
use orefine_model::settings::{Pattern, TableFilter};
use orefine_model::{
    CatalogColumn, CatalogConstraint, CatalogIndex, CharacterSets, Scn, Stop, TableDefinition, TableName,
};

use super::constraints;
use super::fault::{Attempt, Class, Fault};
use super::session::{Fields, Session};
use super::site::{Reader, Scope};
use super::sql::{self, Bind};
use super::zone::{Clock, ServerZone};

const SEED: u32 = 2;

#[derive(Clone, Debug, Default)]
pub struct Container {
    /// 0 outside a CDB.
    pub id: u32,
    pub uid: u64,
    pub name: Option<String>,
    pub is_open: bool,
    pub guid: String,
    /// Read only if the container is open and can hold a captured table.
    pub contents: Option<Contents>,
}

#[derive(Clone, Debug)]
pub struct Contents {
    pub character_sets: CharacterSets,
    pub highest_object: u64,
}

#[derive(Clone, Debug, Default)]
pub struct ListedTable {
    pub container: u32,
    pub objects: Vec<u64>,
    pub is_index_organized: bool,
    /// From the optimizer's statistics, or 0.
    pub rows: u64,
    pub row_size: u64,
    /// In seconds on the server's wall clock.
    last_ddl_time: i64,
}

impl ListedTable {
    /// Whether one of its objects is in the set of containers and ids.
    pub fn is_among(&self, objects: &HashSet<(u32, u64)>) -> bool {
        self.objects.iter().any(|&object| objects.contains(&(self.container, object)))
    }
}

/// The captured tables that exist now.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The listing shows all DDL up to `begun`, and none after `ended`.
    pub begun: Scn,
    pub ended: Scn,
    pub containers: Vec<Container>,
    pub tables: BTreeMap<TableName, ListedTable>,
}

impl Listing {
    pub fn read(reader: &mut Reader, filter: &TableFilter, stop: &Stop) -> Attempt<Self> {
        let scope = reader.site.source.scope;
        let begun = reader.run(None, stop, Clock::read)?.scn;
        let mut containers = reader.run(None, stop, |session| containers(session, scope))?;
        let mut tables = BTreeMap::new();
        for container in containers.iter_mut().filter(|container| container.is_open && container.may_match(filter)) {
            let (contents, listed) = reader.run(container.name.as_deref(), stop, |session| {
                Ok((contents(session)?, list_tables(session, container, filter)?))
            })?;
            container.contents = Some(contents);
            tables.extend(listed);
        }
        Ok(Self { begun, ended: reader.run(None, stop, Clock::read)?.scn, containers, tables })
    }
}

impl Container {
    /// Spares the login a way into the PDBs that no pattern names.
    pub fn may_match(&self, filter: &TableFilter) -> bool {
        let allows = |pattern: &Pattern| match (pattern.as_str().split('.').collect::<Vec<_>>().as_slice(), &self.name)
        {
            ([container, _, _], Some(name)) => Pattern::new(container).map_or(true, |pattern| pattern.matches(name)),
            _ => true,
        };
        filter.include.is_empty() || filter.include.iter().any(allows)
    }
}

fn containers(session: &Session, scope: Scope) -> Attempt<Vec<Container>> {
    let mut containers = session.rows(sql::CONTAINERS, &[], |row| {
        Ok(Container {
            id: if scope == Scope::NonCdb { 0 } else { row.number(0)? },
            uid: row.number(1)?,
            name: Some(row.string(2)?).filter(|_| scope != Scope::NonCdb),
            is_open: row.text(3)?.starts_with("READ"),
            guid: row.string(4)?,
            contents: None,
        })
    })?;
    containers.retain(|container| match scope {
        Scope::Pdb(own) => container.id == own,
        _ => container.id != SEED,
    });
    if containers.is_empty() {
        return Err(Fault::new(Class::Refused, "the session sees no row in V$CONTAINERS"));
    }
    Ok(containers)
}

fn contents(session: &Session) -> Attempt<Contents> {
    let character_sets = session.row(sql::CHARACTER_SETS, |row| {
        Ok(CharacterSets { database: row.string(0)?, national: row.string(1)?, time_zone: row.string(2)? })
    })?;
    Ok(Contents { character_sets, highest_object: session.row(sql::HIGHEST_OBJECT, |row| row.number(0))? })
}

fn list_tables(
    session: &Session,
    container: &Container,
    filter: &TableFilter,
) -> Attempt<BTreeMap<TableName, ListedTable>> {
    let named = |owner, table| TableName { container: container.name.clone(), ..TableName::new(owner, table) };
    let mut tables: BTreeMap<TableName, ListedTable> = BTreeMap::new();
    let objects = session.rows(sql::TABLE_OBJECTS, &[], |row| {
        let is_part_of_an_iot = !row.text(3)?.is_empty();
        let name = named(row.string(0)?, row.string(if is_part_of_an_iot { 3 } else { 1 })?);
        let table = ListedTable {
            container: container.id,
            objects: vec![row.number(6)?],
            is_index_organized: !row.text(2)?.is_empty(),
            rows: row.number(4)?,
            row_size: row.number(5)?,
            last_ddl_time: if row.text(8)? == "TABLE" { row.wall_clock(7)? } else { 0 },
        };
        Ok((filter.matches(&name) && row.text(2)? != "IOT_MAPPING").then_some((name, table)))
    })?;
    for (name, object) in objects.into_iter().flatten() {
        let table = tables.entry(name).or_insert_with(|| ListedTable { objects: Vec::new(), ..object.clone() });
        table.objects.extend(object.objects);
        table.rows = table.rows.max(object.rows);
        table.row_size = table.row_size.max(object.row_size);
        table.last_ddl_time = table.last_ddl_time.max(object.last_ddl_time);
    }
    if tables.values().any(|table| table.is_index_organized) {
        let read = |row: Fields<'_>| Ok((named(row.string(0)?, row.string(1)?), row.number::<u64>(2)?));
        for (name, index) in session.rows(sql::TOP_INDEX_OBJECTS, &[], read)? {
            tables.entry(name).and_modify(|table| table.objects.push(index));
        }
    }
    Ok(tables)
}

/// A row of `DBA_TAB_COLS`.
#[derive(Clone, Debug, PartialEq)]
pub struct DictionaryColumn {
    pub name: String,
    pub type_text: String,
    pub is_identity: bool,
    pub is_system: bool,
    nullable: bool,
    stored_as: Option<u32>,
    default_text: Option<String>,
}

/// What the dictionary says of a table's columns and keys.
#[derive(PartialEq)]
pub struct Shape {
    pub columns: Vec<DictionaryColumn>,
    constraints: Vec<CatalogConstraint>,
    indexes: Vec<CatalogIndex>,
    cluster: Option<String>,
}

pub fn name_binds(name: &TableName) -> [Bind; 2] {
    [name.owner.as_str().into(), name.table.as_str().into()]
}

impl Shape {
    pub fn read(session: &Session, name: &TableName) -> Attempt<Self> {
        let binds = name_binds(name);
        let columns = session.rows(sql::COLUMNS, &binds, column)?;
        let is_required = |name: &str| columns.iter().any(|column| column.name == name && !column.nullable);
        Ok(Self {
            constraints: constraints::read(session, &binds, is_required)?,
            indexes: constraints::read_indexes(session, &binds)?,
            cluster: session.rows(sql::CLUSTER, &binds, |row| row.string(0))?.pop(),
            columns,
        })
    }
}

fn column(row: Fields<'_>) -> Attempt<DictionaryColumn> {
    let (kind, precision, scale) = (row.text(1)?, row.maybe_number::<u8>(5)?, row.maybe_number::<i16>(6)?);
    let type_text = match (kind, precision, scale) {
        ("NUMBER", _, Some(scale)) => format!("NUMBER({},{scale})", precision.unwrap_or(38)),
        ("NUMBER" | "FLOAT", Some(precision), _) => format!("{kind}({precision})"),
        // More than 4,000 bytes make an extended string, however few characters they are for.
        ("VARCHAR2" | "NVARCHAR2", ..) if row.number::<u32>(3)? > row.number::<u32>(4)?.max(4000) => {
            format!("{kind}({} CHAR)", row.number::<u32>(4)?)
        }
        ("CHAR" | "VARCHAR2" | "NCHAR" | "NVARCHAR2", ..) => format!("{kind}({})", row.number::<u32>(4)?),
        ("RAW", ..) => format!("RAW({})", row.number::<u32>(3)?),
        _ if kind == "XMLTYPE" || row.text(2)?.is_empty() => kind.to_owned(),
        // A user's type may be named like one of Oracle's.
        _ => format!("{}.{}", sql::quoted(row.text(2)?), sql::quoted(kind)),
    };
    let is_computed = row.text(9)? == "YES";
    Ok(DictionaryColumn {
        name: row.string(0)?,
        type_text,
        is_identity: row.text(11)? == "YES",
        // An unused column keeps the flag that it had, and gets a name of this form.
        is_system: row.text(10)? == "NO" || (row.text(0)?.starts_with("SYS_C") && row.text(0)?.ends_with('$')),
        nullable: row.text(7)? != "N",
        stored_as: row.maybe_number(8)?.filter(|&number| number > 0),
        default_text: Some(row.text(12)?.trim().to_owned()).filter(|text| !text.is_empty() && !is_computed),
    })
}

/// The table as it is at a known SCN, or `None` if it is gone.
pub fn define(
    session: &Session,
    name: &TableName,
    listed: &ListedTable,
    zone: &ServerZone,
) -> Attempt<Option<TableDefinition>> {
    // The dictionary cannot be read as of an SCN, so the SCN is read between two readings that agree.
    let mut shape = Shape::read(session, name)?;
    let as_of = loop {
        let as_of = Clock::read(session)?.scn;
        if std::mem::replace(&mut shape, Shape::read(session, name)?) == shape {
            break as_of;
        }
    };
    let columns = shape.columns.into_iter().map(|column| CatalogColumn {
        name: column.name,
        type_text: column.type_text,
        nullable: column.nullable,
        default_text: column.default_text,
        stored_as: column.stored_as,
        is_system: column.is_system,
    });
    let definition = TableDefinition {
        name: name.clone(),
        container: listed.container,
        as_of,
        last_ddl_time: zone.instant(listed.last_ddl_time),
        columns: columns.collect(),
        constraints: shape.constraints,
        indexes: shape.indexes,
        cluster: shape.cluster,
        is_index_organized: listed.is_index_organized,
    };
    Ok((!definition.columns.is_empty()).then_some(definition))
}
