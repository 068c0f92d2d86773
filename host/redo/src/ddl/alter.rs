//! Parses the clauses of ALTER TABLE. A clause that is neither handled nor known to be harmless is an error.

use super::constraint::{self, ConstraintRef, IndexSpec, StateSpec};
use super::cursor::TokenCursor;
use super::lexer::TokenKind;
use super::reorganization::{self, Reorganization};
use super::{DdlResult, Elements, types};

#[derive(Clone, Debug, PartialEq)]
pub enum Alteration {
    Add(Elements),
    Modify(Elements),
    /// The columns to drop. Oracle also removes all unused columns then. The list is empty for `DROP UNUSED COLUMNS`.
    DropColumns(Vec<String>),
    SetUnused(Vec<String>),
    RenameColumn {
        from: String,
        to: String,
    },
    SetConstraintState(ConstraintRef, StateSpec),
    DropConstraint {
        constraint: ConstraintRef,
        keeps_index: Option<bool>,
    },
    RenameConstraint {
        from: String,
        to: String,
    },
    AddIndex(IndexSpec),
    DropIndex(String),
    RenameIndex {
        from: String,
        to: String,
    },
    RenameTable(String),
    /// Adds or removes the hidden column `ORA_ARCHIVE_STATE`.
    RowArchival(bool),
    Reorganize(Reorganization),
}

/// Clauses that run to the end of the statement, and change neither the layout nor any row.
const HARMLESS_TO_THE_END: [&str; 10] = [
    "ADD PARTITION",
    "ADD SUBPARTITION",
    "MODIFY PARTITION",
    "MODIFY PARTITIONS",
    "MODIFY SUBPARTITION",
    "MODIFY DEFAULT ATTRIBUTES",
    "RENAME PARTITION",
    "RENAME SUBPARTITION",
    "RENAME LOB",
    "ILM",
];

/// Words that start a clause about storage, logging or access.
const PROPERTIES: &str = "ALLOCATE ANNOTATIONS CACHE COLUMN COMPRESS DEALLOCATE DEFAULT DISABLE ENABLE \
    FILESYSTEM_LIKE_LOGGING FLASHBACK FOR INDEXING INITRANS INMEMORY LOGGING MAPPING MAXTRANS MEMOPTIMIZE MINIMIZE \
    MONITORING NO NOCACHE NOCOMPRESS NOLOGGING NOMAPPING NOMINIMIZE NOMONITORING NOPARALLEL NOT OVERFLOW PARALLEL PCTFREE \
    PCTTHRESHOLD PCTUSED READ REKEY RESULT_CACHE ROW STORAGE";

const OTHER_HARMLESS: [&str; 19] = [
    "ADD OVERFLOW",
    "ADD CLUSTERING",
    "MODIFY CLUSTERING",
    "MODIFY LOB (",
    "MODIFY NESTED TABLE",
    "MODIFY VARRAY",
    "MODIFY OPAQUE TYPE",
    "MODIFY COLUMN",
    "DROP CLUSTERING",
    "DROP SUPPLEMENTAL LOG",
    "DROP INDEX",
    "DROP STORAGE",
    "DROP SCOPE FOR",
    "DROP COLUMNS CONTINUE",
    "SET INTERVAL",
    "SET STORE IN",
    "SET PARTITIONING",
    "SET SUBPARTITION TEMPLATE",
    "UPGRADE",
];

/// These look like the start of a new clause, but continue the one before.
const CONTINUATIONS: [&str; 5] = ["DROP IDENTITY", "DROP INDEX", "DROP DOMAIN", "DROP UNTIL", "ADD POLICY"];

/// What ENABLE and DISABLE switch, other than a constraint.
const SWITCHES: [&str; 3] = ["ALL TRIGGERS", "TABLE LOCK", "ROW MOVEMENT"];

pub fn alterations(mut cursor: TokenCursor<'_>) -> DdlResult<Vec<Alteration>> {
    let mut alterations = Vec::new();
    loop {
        alterations.extend(clause(&mut cursor)?);
        // What is left of the clause: storage, CASCADE, ONLINE and the like.
        cursor.until(starts_clause)?;
        if cursor.is_done() {
            return Ok(alterations);
        }
    }
}

pub fn starts_clause(at: &TokenCursor<'_>) -> bool {
    let mut switched = *at;
    let is_continuation = at.is_at_any(&CONTINUATIONS) && !is_about_column(*at);
    (at.is_at_any(&["ADD", "MODIFY", "DROP", "RENAME", "SET UNUSED"]) && !is_continuation)
        || constraint::is_at_enable_clause(*at)
        || (switched.take_any(&["ENABLE", "DISABLE"]) && switched.is_at_any(&SWITCHES))
        || at.peek() == Some(&TokenKind::Omitted)
}

fn clause(cursor: &mut TokenCursor<'_>) -> DdlResult<Option<Alteration>> {
    if !is_about_column(*cursor) {
        let reorganization = reorganization::parse(*cursor)?;
        if reorganization.is_some() || cursor.is_at_any(&HARMLESS_TO_THE_END) {
            cursor.finish();
            return Ok(reorganization.map(Alteration::Reorganize));
        }
        if cursor.is_at_any(&OTHER_HARMLESS) {
            cursor.advance();
            return Ok(None);
        }
        if let Some(alteration) = constraint_clause(cursor)? {
            return Ok(Some(alteration));
        }
    }
    if let Some(alteration) = layout_clause(cursor)? {
        return Ok(Some(alteration));
    }
    if PROPERTIES.split(' ').any(|word| cursor.take(word)) {
        return Ok(None);
    }
    cursor.take_any(&["DROP", "SET"]);
    Err(cursor.expected("a clause of ALTER TABLE that orefine knows"))
}

/// Whether the word after ADD or MODIFY is a column's name, though it looks like a keyword.
fn is_about_column(mut cursor: TokenCursor<'_>) -> bool {
    cursor.take_any(&["ADD", "MODIFY"]) && types::follows_next_word(cursor)
}

/// Parses a clause about an existing constraint. For any other clause it returns `None` and consumes nothing.
fn constraint_clause(cursor: &mut TokenCursor<'_>) -> DdlResult<Option<Alteration>> {
    if let Some((constraint, state)) = constraint::enable_clause(cursor, starts_clause)? {
        return Ok(Some(Alteration::SetConstraintState(constraint, state)));
    }
    if cursor.take_any(&["RENAME CONSTRAINT", "RENAME CONSTRAINTS"]) {
        let (from, to) = renaming(cursor)?;
        return Ok(Some(Alteration::RenameConstraint { from, to }));
    }
    let (mut after, is_drop) = (*cursor, cursor.is_at("DROP"));
    if !after.take_any(&["DROP", "MODIFY"]) {
        return Ok(None);
    }
    let Some(constraint) = ConstraintRef::parse(&mut after)? else { return Ok(None) };
    let state = StateSpec::parse(&mut after, starts_clause)?;
    *cursor = after;
    Ok(Some(match is_drop {
        true => Alteration::DropConstraint { constraint, keeps_index: state.keeps_index },
        false => Alteration::SetConstraintState(constraint, state),
    }))
}

fn layout_clause(cursor: &mut TokenCursor<'_>) -> DdlResult<Option<Alteration>> {
    Ok(Some(if cursor.take("ADD") {
        Alteration::Add(elements(cursor)?)
    } else if cursor.take("MODIFY") {
        Alteration::Modify(elements(cursor)?)
    } else if cursor.take("SET UNUSED") {
        Alteration::SetUnused(column_names(cursor)?)
    } else if cursor.take_any(&["DROP UNUSED COLUMNS", "DROP UNUSED COLUMN"]) {
        Alteration::DropColumns(Vec::new())
    } else if cursor.is_at_any(&["DROP COLUMN", "DROP ("]) {
        cursor.advance();
        Alteration::DropColumns(column_names(cursor)?)
    } else if cursor.take("RENAME COLUMN") {
        let (from, to) = renaming(cursor)?;
        Alteration::RenameColumn { from, to }
    } else if cursor.take("RENAME TO") {
        Alteration::RenameTable(cursor.name()?.object)
    } else if cursor.take("ROW ARCHIVAL") {
        Alteration::RowArchival(true)
    } else if cursor.take("NO ROW ARCHIVAL") {
        Alteration::RowArchival(false)
    } else {
        return Ok(None);
    }))
}

/// A list in parentheses, or one element without them.
fn elements(cursor: &mut TokenCursor<'_>) -> DdlResult<Elements> {
    if cursor.is_at("(") {
        return Elements::parse(cursor.list()?);
    }
    // In `NOT NULL ENABLE PRIMARY KEY`, ENABLE is a state and the key is the column's.
    let ends = |at: &TokenCursor<'_>| starts_clause(at) && !at.is_at("ENABLE PRIMARY KEY");
    Elements::parse([cursor.until(ends)?])
}

fn column_names(cursor: &mut TokenCursor<'_>) -> DdlResult<Vec<String>> {
    cursor.take("COLUMN");
    let names = if cursor.is_at("(") { cursor.identifiers()? } else { vec![cursor.identifier()?] };
    cursor.take_any(&["CASCADE CONSTRAINTS", "CASCADE CONSTRAINT"]);
    Ok(names)
}

fn renaming(cursor: &mut TokenCursor<'_>) -> DdlResult<(String, String)> {
    let from = cursor.name()?.object;
    cursor.expect("TO")?;
    Ok((from, cursor.identifier()?))
}
