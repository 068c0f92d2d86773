//! Constraints, their states, and the indexes that enforce them.

use orefine_model::ConstraintKind;

use super::cursor::TokenCursor;
use super::{DdlName, DdlResult};

#[derive(Clone, Debug, PartialEq)]
pub struct ConstraintSpec {
    pub name: Option<String>,
    pub kind: ConstraintKind,
    /// Empty for a check that is not part of a column's definition.
    pub columns: Vec<String>,
    pub parent: Option<ParentKey>,
    pub state: StateSpec,
}

/// What a foreign key refers to.
#[derive(Clone, Debug, PartialEq)]
pub struct ParentKey {
    pub table: DdlName,
    /// Empty for the table's primary key.
    pub columns: Vec<String>,
}

/// What a statement says of a constraint's state. What it leaves out is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateSpec {
    pub is_enabled: Option<bool>,
    pub is_validated: Option<bool>,
    pub is_deferrable: bool,
    pub using_index: Option<UsingIndex>,
    /// `KEEP INDEX` or `DROP INDEX`.
    pub keeps_index: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum UsingIndex {
    Named(String),
    Created(IndexSpec),
    /// The clause gives only storage properties, or nothing.
    Properties,
}

/// An index on plain columns.
#[derive(Clone, Debug, PartialEq)]
pub struct IndexSpec {
    pub name: DdlName,
    pub is_unique: bool,
    pub columns: Vec<String>,
}

/// How a statement names a constraint that exists.
#[derive(Clone, Debug, PartialEq)]
pub enum ConstraintRef {
    Named(String),
    PrimaryKey,
    Unique(Vec<String>),
}

/// Oracle takes the plural too.
pub const CONSTRAINT: [&str; 2] = ["CONSTRAINT", "CONSTRAINTS"];

const KINDS: [(&str, ConstraintKind); 6] = [
    ("PRIMARY KEY", ConstraintKind::PrimaryKey),
    ("UNIQUE", ConstraintKind::Unique),
    ("NOT NULL", ConstraintKind::NotNull),
    ("CHECK", ConstraintKind::Check),
    ("FOREIGN KEY", ConstraintKind::ForeignKey),
    ("REFERENCES", ConstraintKind::ForeignKey),
];

/// The keywords that can follow `USING INDEX`, and must not be taken for an index's name.
const INDEX_PROPERTIES: &str = "ADD COMPRESS COMPUTE CONSTRAINT DEFERRABLE DISABLE DROP ENABLE EXCEPTIONS GLOBAL INITIALLY \
    INITRANS INVISIBLE LOCAL LOGGING MAXTRANS MODIFY NOCOMPRESS NOLOGGING NOPARALLEL NORELY NOSORT NOT NOVALIDATE ONLINE \
    PARALLEL PCTFREE RELY REVERSE SORT STORAGE TABLESPACE VALIDATE VISIBLE";

/// Whether a constraint's definition starts here, with or without a name.
pub fn is_at_definition(mut at: TokenCursor<'_>) -> bool {
    if at.take_any(&CONSTRAINT) {
        at.advance();
    }
    KINDS.iter().any(|(phrase, _)| at.is_at(phrase))
}

impl ConstraintSpec {
    pub fn not_null(column: &str) -> Self {
        let (kind, columns) = (ConstraintKind::NotNull, vec![column.to_owned()]);
        Self { name: None, kind, columns, parent: None, state: StateSpec::default() }
    }

    /// Parses a constraint's definition, which is inline if `column` is given. Its state clauses run until `ends`
    /// returns true.
    pub(super) fn parse(
        item: &mut TokenCursor<'_>,
        column: Option<&str>,
        ends: impl Fn(&TokenCursor<'_>) -> bool,
    ) -> DdlResult<Self> {
        let name = if item.take_any(&CONSTRAINT) { Some(item.identifier()?) } else { None };
        let &(phrase, kind) =
            KINDS.iter().find(|(phrase, _)| item.is_at(phrase)).ok_or_else(|| item.expected("a constraint"))?;
        if phrase != "REFERENCES" {
            item.take(phrase);
        }
        let columns = match column {
            _ if kind == ConstraintKind::Check => column.into_iter().map(str::to_owned).collect(),
            Some(column) if !item.is_at("(") => vec![column.to_owned()],
            _ => item.identifiers()?,
        };
        let parent = if kind == ConstraintKind::ForeignKey { Some(ParentKey::parse(item)?) } else { None };
        Ok(Self { name, kind, columns, parent, state: StateSpec::parse(item, ends)? })
    }
}

impl ParentKey {
    fn parse(item: &mut TokenCursor<'_>) -> DdlResult<Self> {
        item.expect("REFERENCES")?;
        let table = item.name()?;
        let columns = if item.is_at("(") { item.identifiers()? } else { Vec::new() };
        item.take("ON DELETE SET NULL");
        Ok(Self { table, columns })
    }
}

impl ConstraintRef {
    /// Returns `None` and consumes nothing if no constraint is named here.
    pub(super) fn parse(cursor: &mut TokenCursor<'_>) -> DdlResult<Option<Self>> {
        Ok(Some(if cursor.take_any(&CONSTRAINT) {
            Self::Named(cursor.name()?.object)
        } else if cursor.take("PRIMARY KEY") {
            Self::PrimaryKey
        } else if cursor.take("UNIQUE") {
            Self::Unique(cursor.identifiers()?)
        } else {
            return Ok(None);
        }))
    }
}

impl StateSpec {
    /// Parses until `ends` returns true, and skips the words that are not about the constraint's state.
    pub(super) fn parse(cursor: &mut TokenCursor<'_>, ends: impl Fn(&TokenCursor<'_>) -> bool) -> DdlResult<Self> {
        let mut state = Self::default();
        while !cursor.is_done() && !ends(cursor) {
            if cursor.take("USING INDEX") {
                state.using_index = Some(UsingIndex::parse(cursor)?);
            } else if let Some(keeps) = take_either(cursor, "KEEP INDEX", "DROP INDEX") {
                state.keeps_index = Some(keeps);
            } else if cursor.take_any(&["DEFERRABLE", "INITIALLY DEFERRED"]) {
                state.is_deferrable = true;
            } else if !state.take_switch(cursor) && !cursor.take_any(&["NOT DEFERRABLE", "TABLESPACE DEFAULT"]) {
                cursor.skip()?;
            }
        }
        Ok(state)
    }

    /// Takes one of ENABLE, DISABLE, VALIDATE and NOVALIDATE.
    fn take_switch(&mut self, cursor: &mut TokenCursor<'_>) -> bool {
        if let Some(is_enabled) = take_either(cursor, "ENABLE", "DISABLE") {
            self.is_enabled = Some(is_enabled);
        } else if let Some(is_validated) = take_either(cursor, "VALIDATE", "NOVALIDATE") {
            self.is_validated = Some(is_validated);
        } else {
            return false;
        }
        true
    }
}

/// Parses `ENABLE NOVALIDATE CONSTRAINT name …` and similar clauses. Returns `None` and consumes nothing if none starts
/// here.
pub fn enable_clause(
    cursor: &mut TokenCursor<'_>,
    ends: impl Fn(&TokenCursor<'_>) -> bool,
) -> DdlResult<Option<(ConstraintRef, StateSpec)>> {
    if !is_at_enable_clause(*cursor) {
        return Ok(None);
    }
    let mut switches = StateSpec::default();
    while switches.take_switch(cursor) {}
    let Some(constraint) = ConstraintRef::parse(cursor)? else { return Ok(None) };
    let StateSpec { using_index, keeps_index, .. } = StateSpec::parse(cursor, ends)?;
    Ok(Some((constraint, StateSpec { using_index, keeps_index, ..switches })))
}

/// In `NOT NULL ENABLE CONSTRAINT c CHECK (…)`, ENABLE is the state of the constraint before it.
pub fn is_at_enable_clause(mut at: TokenCursor<'_>) -> bool {
    if !at.take_any(&["ENABLE", "DISABLE"]) {
        return false;
    }
    at.take_any(&["VALIDATE", "NOVALIDATE"]);
    if at.is_at_any(&CONSTRAINT) { !is_at_definition(at) } else { at.is_at_any(&["PRIMARY KEY", "UNIQUE ("]) }
}

fn take_either(cursor: &mut TokenCursor<'_>, yes: &str, no: &str) -> Option<bool> {
    if cursor.take(yes) { Some(true) } else { cursor.take(no).then_some(false) }
}

impl UsingIndex {
    fn parse(cursor: &mut TokenCursor<'_>) -> DdlResult<Self> {
        if cursor.is_at("( CREATE") {
            let mut statement = cursor.group()?;
            statement.advance();
            return Ok(IndexSpec::parse(statement)?.map_or(Self::Properties, |(_, index)| Self::Created(index)));
        }
        let mut after = *cursor;
        match after.name() {
            Ok(name) if !INDEX_PROPERTIES.split(' ').any(|word| cursor.is_at(word)) => {
                *cursor = after;
                Ok(Self::Named(name.object))
            }
            _ => Ok(Self::Properties),
        }
    }
}

impl IndexSpec {
    /// What follows CREATE, and the table. `None` unless it makes a B-tree index on a table's plain columns.
    pub(super) fn parse(mut cursor: TokenCursor<'_>) -> DdlResult<Option<(DdlName, Self)>> {
        let is_unique = cursor.take("UNIQUE");
        if !cursor.take_any(&["INDEX IF NOT EXISTS", "INDEX"]) {
            return Ok(None);
        }
        let name = cursor.name()?;
        cursor.expect("ON")?;
        // `GET_DDL` prints a LOB's index with no columns and no closing parenthesis.
        if cursor.is_at("CLUSTER") || (name.object.starts_with("SYS_IL") && name.object.ends_with("$$")) {
            return Ok(None);
        }
        let table = cursor.name()?;
        cursor.until(|at| at.is_at("("))?;
        let plain_column = |mut item: TokenCursor<'_>| {
            let column = item.identifier().ok();
            item.take_any(&["ASC", "DESC"]);
            column.filter(|_| item.is_done())
        };
        let columns = cursor.list()?.into_iter().map(plain_column).collect::<Option<_>>();
        let columns = columns.filter(|_| !cursor.is_at("INDEXTYPE"));
        Ok(columns.map(|columns| (table, Self { name, is_unique, columns })))
    }
}
