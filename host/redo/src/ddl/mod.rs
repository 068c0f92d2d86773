//! DDL as users type it and as `DBMS_METADATA.GET_DDL` prints it, read for what it does to a table's layout.
//!
//! A statement's body is parsed apart from its head, so that a fault in it matters only if the table
//! is captured. General SQL parsers lack most of Oracle's clauses, and we need only a few of them.

mod alter;
mod cursor;
mod default;
mod element;
mod lexer;
mod types;

use orefine_model::DataType;

pub use alter::Alteration;
use cursor::Cursor;
pub use default::DefaultValue;
pub use element::{ColumnSpec, Elements, KeySpec};
use lexer::{Kind, Token};

/// Why a statement is not understood. It names keywords and identifiers, never a literal.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub line: u32,
    pub cause: String,
}

impl Fault {
    pub fn new(line: u32, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into() }
    }
}

pub type Parsed<T> = Result<T, Fault>;

/// A table's or index's name as written.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    /// Not Oracle's syntax: a capture's `schema.sql` may name the PDB.
    pub container: Option<String>,
    pub owner: Option<String>,
    pub object: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableSpec {
    pub elements: Elements,
    pub is_index_organized: bool,
    pub has_row_archival: bool,
    /// The SCN and `LAST_DDL_TIME` in an `/* orefine: AS OF … */` comment, for a statement made from the dictionary.
    pub as_of: Option<(u64, i64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Create {
        table: Name,
        spec: Parsed<TableSpec>,
        if_not_exists: bool,
    },
    /// Also RENAME and CREATE UNIQUE INDEX.
    Alter(Name, Parsed<Vec<Alteration>>),
    Drop(Name),
    /// `FLASHBACK TABLE … TO BEFORE DROP`, with the new name if it gives one.
    Undrop(Name, Option<String>),
    Truncate(Name),
    /// DROP INDEX or ALTER INDEX … RENAME, which do not name their table.
    AlterIndex(Name, Alteration),
    Other,
}

/// One statement from redo. The error is for one whose table cannot be made out.
pub fn parse_statement(text: &str) -> Parsed<Statement> {
    let (mut tokens, fault) = lexer::tokenize(text);
    // A slash on a line of its own is a division here, and the notes are for scripts alone.
    tokens.retain(|token| !matches!(token.kind, Kind::End | Kind::Note(_)));
    match (statement(Cursor::new(&tokens))?, fault) {
        (Statement::Alter(table, _), Some(fault)) => Ok(Statement::Alter(table, Err(fault))),
        (Statement::Create { table, if_not_exists, .. }, Some(fault)) => {
            Ok(Statement::Create { table, spec: Err(fault), if_not_exists })
        }
        (statement, _) => Ok(statement),
    }
}

/// A script's statements, each with its first line.
pub fn parse_script(text: &str) -> Parsed<Vec<(u32, Statement)>> {
    let (tokens, fault) = lexer::tokenize(text);
    fault.map_or(Ok(()), Err)?;
    let mut statements = Vec::new();
    for terminated in tokens.split(|token| token.kind == Kind::End) {
        let mut depth = 0i64;
        // GET_DDL ends a statement with nothing, unless it is asked for terminators.
        let belong_together = |before: &Token, next: &Token| {
            depth += i64::from(before.kind == Kind::Symbol('(')) - i64::from(before.kind == Kind::Symbol(')'));
            let is_privilege =
                matches!(before.word(), "GRANT" | "REVOKE" | "AUDIT") || before.kind == Kind::Symbol(',');
            depth > 0 || is_privilege || !matches!(next.word(), "CREATE" | "ALTER" | "GRANT")
        };
        for tokens in terminated.chunk_by(belong_together) {
            statements.push((tokens[0].line, script_statement(Cursor::new(tokens))?));
        }
    }
    Ok(statements)
}

/// Other statements are passed over, but not a mistyped CREATE TABLE: its rows would be too.
fn script_statement(cursor: Cursor<'_>) -> Parsed<Statement> {
    let parsed = statement(cursor)?;
    let mut after_name = cursor;
    after_name.advance();
    let is_like_create = after_name.take("TABLE") && after_name.name().is_ok() && after_name.is_at("(");
    if parsed == Statement::Other && is_like_create { Err(cursor.expected("CREATE")) } else { Ok(parsed) }
}

/// A type as the dictionary spells it. One that cannot be read is one that LogMiner does not render.
pub fn parse_type(text: &str) -> DataType {
    types::data_type(&mut Cursor::new(&lexer::tokenize(text).0)).unwrap_or_else(|_| DataType::Unsupported(text.into()))
}

/// The dictionary's `DATA_DEFAULT`.
pub fn parse_default(text: &str) -> DefaultValue {
    match lexer::tokenize(text) {
        (tokens, None) => DefaultValue::parse(Cursor::new(&tokens)),
        (_, Some(_)) => DefaultValue::Other,
    }
}

fn statement(mut cursor: Cursor<'_>) -> Parsed<Statement> {
    Ok(if cursor.take("CREATE") {
        create(cursor)?
    } else if cursor.take_any(&["ALTER TABLE IF EXISTS", "ALTER TABLE"]) {
        Statement::Alter(cursor.name()?, alter::alterations(cursor))
    } else if cursor.take_any(&["DROP TABLE IF EXISTS", "DROP TABLE"]) {
        Statement::Drop(cursor.name()?)
    } else if cursor.take("TRUNCATE TABLE") {
        Statement::Truncate(cursor.name()?)
    } else if cursor.take("RENAME") {
        let table = cursor.name()?;
        cursor.expect("TO")?;
        Statement::Alter(table, Ok(vec![Alteration::RenameTable(cursor.name()?.object)]))
    } else if cursor.take("FLASHBACK TABLE") && cursor.holds("TO BEFORE DROP")? {
        let table = cursor.name()?;
        let is_renamed = cursor.take("TO BEFORE DROP RENAME TO");
        Statement::Undrop(table, is_renamed.then(|| cursor.identifier()).transpose()?)
    } else if cursor.take_any(&["DROP INDEX IF EXISTS", "DROP INDEX"]) {
        let index = cursor.name()?;
        Statement::AlterIndex(index.clone(), Alteration::DropConstraint(index.object))
    } else if cursor.take("ALTER INDEX") && cursor.holds("RENAME TO")? {
        let index = cursor.name()?;
        cursor.expect("RENAME TO")?;
        Statement::AlterIndex(
            index.clone(),
            Alteration::RenameConstraint { from: index.object, to: cursor.identifier()? },
        )
    } else {
        Statement::Other
    })
}

fn create(mut cursor: Cursor<'_>) -> Parsed<Statement> {
    if cursor.take_any(&["UNIQUE INDEX IF NOT EXISTS", "UNIQUE INDEX"]) {
        return unique_index(cursor);
    }
    // Temporary tables are not among these: their rows are not in redo.
    while cursor.take_any(&["SHARDED", "DUPLICATED", "IMMUTABLE", "BLOCKCHAIN"]) {}
    if !cursor.take("TABLE") {
        return Ok(Statement::Other);
    }
    let if_not_exists = cursor.take("IF NOT EXISTS");
    Ok(Statement::Create { table: cursor.name()?, spec: table_spec(cursor), if_not_exists })
}

fn table_spec(mut cursor: Cursor<'_>) -> Parsed<TableSpec> {
    let line = cursor.line();
    if cursor.take("SHARING") {
        cursor.until(|at| at.is_at("("))?;
    }
    let elements = if cursor.is_at("(") { Elements::parse(cursor.list()?)? } else { Elements::default() };
    let is_untyped = |column: &ColumnSpec| column.data_type.is_none() && !column.is_virtual;
    if let Some(column) = elements.columns.iter().find(|column| is_untyped(column)) {
        return Err(Fault::new(line, format!("the statement gives no type for the column {}", column.name)));
    }
    if elements.columns.is_empty() {
        return Err(Fault::new(line, "the statement does not list the table's columns"));
    }
    let (is_index_organized, has_row_archival) = (cursor.holds("ORGANIZATION INDEX")?, cursor.holds("ROW ARCHIVAL")?);
    Ok(TableSpec { elements, is_index_organized, has_row_archival, as_of: as_of(cursor) })
}

fn as_of(cursor: Cursor<'_>) -> Option<(u64, i64)> {
    let Kind::Note(note) = cursor.peek()? else { return None };
    let (scn, time) = note.strip_prefix("AS OF SCN ")?.split_once(", LAST DDL ")?;
    Some((scn.parse().ok()?, time.parse::<jiff::Timestamp>().ok()?.as_millisecond()))
}

/// An index on plain columns is a unique key. One on expressions is not.
fn unique_index(mut cursor: Cursor<'_>) -> Parsed<Statement> {
    let name = Some(cursor.name()?.object);
    cursor.expect("ON")?;
    let table = cursor.name()?;
    cursor.until(|at| at.is_at("("))?;
    let plain_column = |mut item: Cursor<'_>| {
        let column = item.identifier().ok();
        item.take_any(&["ASC", "DESC"]);
        column.filter(|_| item.is_done())
    };
    let columns = cursor.list()?.into_iter().map(plain_column).collect::<Option<_>>();
    let keys = columns.map(|columns| KeySpec { name, is_primary: false, columns }).into_iter().collect();
    Ok(Statement::Alter(table, Ok(vec![Alteration::Add(Elements { columns: Vec::new(), keys })])))
}
