//! The clauses of ALTER TABLE. One that is neither handled nor known to be harmless is a fault.

use super::cursor::Cursor;
use super::{Elements, Parsed, types};

#[derive(Clone, Debug, PartialEq)]
pub enum Alteration {
    Add(Elements),
    Modify(Elements),
    /// Oracle removes the unused columns along with these, of which there may be none.
    DropColumns(Vec<String>),
    SetUnused(Vec<String>),
    RenameColumn {
        from: String,
        to: String,
    },
    DropPrimaryKey,
    DropUniqueKey(Vec<String>),
    DropConstraint(String),
    DisableConstraint(String),
    RenameConstraint {
        from: String,
        to: String,
    },
    RenameTable(String),
    /// Adds or removes the hidden column `ORA_ARCHIVE_STATE`.
    RowArchival(bool),
    /// An operation, named here, that adds or removes rows without redo for them.
    ChangeContent(&'static str),
}

const CONTENT_CHANGES: [&str; 10] = [
    "TRUNCATE PARTITION",
    "TRUNCATE PARTITIONS",
    "TRUNCATE SUBPARTITION",
    "TRUNCATE SUBPARTITIONS",
    "DROP PARTITION",
    "DROP PARTITIONS",
    "DROP SUBPARTITION",
    "DROP SUBPARTITIONS",
    "EXCHANGE PARTITION",
    "EXCHANGE SUBPARTITION",
];

/// These take the rest of the statement, and move rows at most.
const REORGANISATIONS: [&str; 15] = [
    "MOVE",
    "SPLIT",
    "MERGE",
    "COALESCE",
    "SHRINK",
    "ADD PARTITION",
    "ADD SUBPARTITION",
    "MODIFY PARTITION",
    "MODIFY PARTITIONS",
    "MODIFY SUBPARTITION",
    "MODIFY NONPARTITIONED",
    "MODIFY DEFAULT ATTRIBUTES",
    "RENAME PARTITION",
    "RENAME SUBPARTITION",
    "RENAME LOB",
];

/// Words that start a clause about storage, logging or access.
const PROPERTIES: &str = "ALLOCATE ANNOTATIONS CACHE COLUMN COMPRESS DEALLOCATE DEFAULT DISABLE ENABLE \
    FILESYSTEM_LIKE_LOGGING FLASHBACK FOR ILM INDEXING INITRANS INMEMORY LOGGING MAPPING MAXTRANS MEMOPTIMIZE MINIMIZE \
    MONITORING NO NOCACHE NOCOMPRESS NOLOGGING NOMAPPING NOMINIMIZE NOMONITORING NOPARALLEL OVERFLOW PARALLEL PCTFREE \
    PCTTHRESHOLD PCTUSED READ RESULT_CACHE ROW STORAGE";

const OTHER_HARMLESS: [&str; 22] = [
    "ADD OVERFLOW",
    "ADD CLUSTERING",
    "MODIFY CLUSTERING",
    "MODIFY CONSTRAINT",
    "MODIFY PRIMARY KEY",
    "MODIFY UNIQUE",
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

pub fn alterations(mut cursor: Cursor<'_>) -> Parsed<Vec<Alteration>> {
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

fn starts_clause(at: &Cursor<'_>) -> bool {
    at.is_at_any(&["ADD", "MODIFY", "DROP", "RENAME", "SET UNUSED"]) && !at.is_at("DROP IDENTITY")
}

fn clause(cursor: &mut Cursor<'_>) -> Parsed<Option<Alteration>> {
    if let Some(operation) = CONTENT_CHANGES.into_iter().find(|operation| cursor.is_at(operation)) {
        cursor.finish();
        return Ok(Some(Alteration::ChangeContent(operation)));
    }
    if !is_about_column(*cursor) {
        if cursor.is_at_any(&REORGANISATIONS) {
            let filters = cursor.holds("INCLUDING ROWS")?;
            cursor.finish();
            return Ok(filters.then_some(Alteration::ChangeContent("a move that keeps only some rows")));
        }
        if cursor.is_at_any(&OTHER_HARMLESS) {
            cursor.advance();
            return Ok(None);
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
fn is_about_column(mut cursor: Cursor<'_>) -> bool {
    cursor.take_any(&["ADD", "MODIFY"]) && types::follows_next_word(cursor)
}

fn layout_clause(cursor: &mut Cursor<'_>) -> Parsed<Option<Alteration>> {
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
    } else if cursor.take("DROP PRIMARY KEY") {
        Alteration::DropPrimaryKey
    } else if cursor.take("DROP UNIQUE") {
        Alteration::DropUniqueKey(cursor.identifiers()?)
    } else if cursor.take("DROP CONSTRAINT") {
        Alteration::DropConstraint(cursor.identifier()?)
    } else if cursor.take_any(&["DISABLE CONSTRAINT", "DISABLE NOVALIDATE CONSTRAINT"]) {
        Alteration::DisableConstraint(cursor.identifier()?)
    } else if cursor.take("RENAME COLUMN") {
        let (from, to) = renaming(cursor)?;
        Alteration::RenameColumn { from, to }
    } else if cursor.take("RENAME CONSTRAINT") {
        let (from, to) = renaming(cursor)?;
        Alteration::RenameConstraint { from, to }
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
fn elements(cursor: &mut Cursor<'_>) -> Parsed<Elements> {
    if cursor.is_at("(") { Elements::parse(cursor.list()?) } else { Elements::parse([cursor.until(starts_clause)?]) }
}

fn column_names(cursor: &mut Cursor<'_>) -> Parsed<Vec<String>> {
    cursor.take("COLUMN");
    if cursor.is_at("(") { cursor.identifiers() } else { Ok(vec![cursor.identifier()?]) }
}

fn renaming(cursor: &mut Cursor<'_>) -> Parsed<(String, String)> {
    let from = cursor.name()?.object;
    cursor.expect("TO")?;
    Ok((from, cursor.identifier()?))
}
