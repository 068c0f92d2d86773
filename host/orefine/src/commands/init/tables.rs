//! Debezium's lists of tables and schemas.

use super::draft::ConfigDraft;
use super::expression::{self, Expression};
use super::globs::{self, TableGlob};

const NO_GLOBS: &str = "no globs match exactly what its expressions match; write them in [source] yourself";

/// What the connector reads.
pub struct Captured {
    pub tables: Vec<TableGlob>,
    /// The PDB or else the database, which some settings put before the owner. `None` if the config does not say.
    pub database: Option<String>,
}

impl Captured {
    pub fn may_have(&self, glob: &TableGlob) -> bool {
        self.tables.iter().any(|table| table.may_overlap(glob))
    }

    /// Whether a glob matches the name of the database. It is false while that name is unknown.
    pub fn is_database(&self, glob: &str) -> bool {
        self.database.as_ref().is_some_and(|name| globs::covers(glob, name))
    }
}

pub fn carry(draft: &mut ConfigDraft) -> Captured {
    let tables = list::<2>(draft, ["table.include.list", "table.whitelist"]);
    let schemas = list::<1>(draft, ["schema.include.list", "schema.whitelist"]);
    let included = match (tables, schemas) {
        (Some(tables), Some(schemas)) => within(draft, tables, &schemas.concat()),
        (tables, schemas) => tables.or(schemas).unwrap_or_else(|| vec![vec![TableGlob::all()]]),
    };
    let container = draft.take("database.pdb.name");
    let database = container.as_deref().or(draft.peek("database.dbname")).filter(|name| !name.contains("${"));
    let database = database.map(str::to_owned);
    let prefix = container.map(|name| draft.text_or_variable(Some(name), "ORACLE_PDB") + ".").unwrap_or_default();
    let patterns = included.iter().map(|globs| format!("{prefix}{}", globs::any_table_of(globs)));
    draft.set("source.tables", patterns.collect::<Vec<_>>());

    let excluded = [
        list::<2>(draft, ["table.exclude.list", "table.blacklist"]),
        list::<1>(draft, ["schema.exclude.list", "schema.blacklist"]),
    ];
    let excluded: Vec<_> = excluded.into_iter().flatten().flatten().map(|globs| globs::any_table_of(&globs)).collect();
    draft.set_some("source.exclude", (!excluded.is_empty()).then_some(excluded));
    Captured { tables: included.concat(), database }
}

/// The globs of each expression over `N` names, which are the owner's and perhaps the table's.
fn list<const N: usize>(draft: &mut ConfigDraft, keys: [&str; 2]) -> Option<Vec<Vec<TableGlob>>> {
    let key = keys.into_iter().find(|key| draft.peek(key).is_some())?;
    let expressions = expression::parse_list(&draft.take_first(&keys)?).filter(|list| !list.is_empty());
    let globs = expressions.and_then(|list| list.iter().map(table_globs::<N>).collect::<Option<Vec<_>>>());
    if globs.is_none() {
        draft.block(key, NO_GLOBS);
    }
    globs
}

/// `None` if the expression matches no name, or one that holds a dot.
pub fn table_globs<const N: usize>(expression: &Expression) -> Option<Vec<TableGlob>> {
    let table = |names: [String; N]| [names[0].clone(), names.get(1).map_or("*", String::as_str).to_owned()].into();
    let globs: Vec<TableGlob> = expression.globs::<N>().into_iter().map(table).collect();
    (!globs.is_empty() && !expression.has_more_names_than(N)).then_some(globs)
}

/// The connector reads a table only if both lists have it.
fn within(draft: &mut ConfigDraft, tables: Vec<Vec<TableGlob>>, schemas: &[TableGlob]) -> Vec<Vec<TableGlob>> {
    let mut is_exact = true;
    let mut narrowed = |glob: TableGlob| {
        if schemas.iter().any(|schema| schema.covers(&glob)) {
            return vec![glob];
        }
        let (inside, across): (Vec<_>, Vec<_>) = (schemas.iter().filter(|schema| schema.may_overlap(&glob)))
            .partition(|schema| globs::covers(&glob.owner, &schema.owner));
        is_exact &= across.is_empty();
        inside.into_iter().map(|schema| [schema.owner.clone(), glob.table.clone()].into()).collect()
    };
    let tables = tables.into_iter().map(|globs| globs.into_iter().flat_map(&mut narrowed).collect::<Vec<_>>());
    let tables: Vec<_> = tables.filter(|globs| !globs.is_empty()).collect();
    if !is_exact || tables.is_empty() {
        draft.block("schema.include.list", "`source.tables` must have the tables that are in both lists; check it");
    }
    tables
}
