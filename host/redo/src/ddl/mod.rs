//! DDL as users type it and as `DBMS_METADATA.GET_DDL` prints it, read for what it does to a table's layout.
//!
//! A statement's body is parsed apart from its head, so that a fault in it matters only if the table
//! is captured. General SQL parsers lack most of Oracle's clauses, and we need only a few of them.

mod alter;
mod constraint;
mod create;
mod cursor;
mod default;
mod element;
mod lexer;
mod reorganization;
mod script;
mod types;

use orefine_model::DataType;

pub use alter::Alteration;
pub use constraint::{ConstraintRef, ConstraintSpec, IndexSpec, ParentKey, StateSpec, UsingIndex};
pub use create::{TableSpec, XML_TABLE_COLUMN};
use cursor::TokenCursor;
pub use default::DefaultValue;
pub use element::{ColumnSpec, Elements};
use lexer::{Lexer, TokenKind};
pub use reorganization::{Reorganization, RowEffect};
pub use script::Script;

/// Why a statement is not understood. It names keywords and identifiers, never a literal.
#[derive(Clone, Debug, PartialEq)]
pub struct DdlError {
    pub line: u32,
    pub cause: String,
}

impl DdlError {
    pub fn new(line: u32, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into() }
    }
}

pub type DdlResult<T> = Result<T, DdlError>;

/// A table's or index's name as written.
#[derive(Clone, Debug, PartialEq)]
pub struct DdlName {
    /// Not Oracle's syntax: a capture's `schema.sql` may name the PDB.
    pub container: Option<String>,
    pub owner: Option<String>,
    pub object: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Create {
        table: DdlName,
        spec: DdlResult<TableSpec>,
        if_not_exists: bool,
    },
    /// Also RENAME and CREATE INDEX.
    Alter(DdlName, DdlResult<Vec<Alteration>>),
    Drop(DdlName, Disposal),
    /// `FLASHBACK TABLE … TO BEFORE DROP`, with the new name if it gives one.
    Undrop(DdlName, Option<String>),
    Truncate {
        table: DdlName,
        cascades: bool,
    },
    TruncateCluster(DdlName),
    /// DROP INDEX or ALTER INDEX … RENAME, which do not name their table.
    AlterIndex(DdlName, Alteration),
    /// A domain of one column, and its type.
    CreateDomain(DdlName, DataType),
    Other,
}

/// Where a dropped table went.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disposal {
    #[default]
    Unknown,
    Purged,
    /// To the recycle bin, under this name.
    Recycled(String),
}

/// Parses one statement from redo. It fails only if it cannot tell which table the statement is about.
pub fn parse_statement(text: &str) -> DdlResult<Statement> {
    // Programs can be huge, and their first words show that they do not matter.
    if script::program_kind(TokenCursor::new(&Lexer::new(text).preview(8))).is_some() {
        return Ok(Statement::Other);
    }
    let (tokens, fault) = lexer::tokenize(text);
    match (statement(TokenCursor::new(tokens.as_slice()))?, fault) {
        (Statement::Alter(table, _), Some(fault)) => Ok(Statement::Alter(table, Err(fault))),
        (Statement::Create { table, if_not_exists, .. }, Some(fault)) => {
            Ok(Statement::Create { table, spec: Err(fault), if_not_exists })
        }
        (statement, _) => Ok(statement),
    }
}

/// Parses a type as the dictionary spells it. A type that cannot be parsed is taken to be one that LogMiner does not
/// support.
pub fn parse_type(text: &str) -> DataType {
    let tokens = lexer::tokenize(text).0;
    types::data_type(&mut TokenCursor::new(tokens.as_slice())).unwrap_or_else(|_| DataType::Unsupported(text.into()))
}

/// The dictionary's `DATA_DEFAULT`.
pub fn parse_default(text: &str) -> DefaultValue {
    match lexer::tokenize(text) {
        (tokens, None) => DefaultValue::parse(TokenCursor::new(tokens.as_slice())),
        (_, Some(_)) => DefaultValue::Expression,
    }
}

fn statement(mut cursor: TokenCursor<'_>) -> DdlResult<Statement> {
    Ok(if cursor.take("CREATE") {
        create(cursor)?
    } else if cursor.take_any(&["ALTER TABLE IF EXISTS", "ALTER TABLE"]) {
        Statement::Alter(cursor.name()?, alter::alterations(cursor))
    } else if cursor.take_any(&["DROP TABLE IF EXISTS", "DROP TABLE"]) {
        Statement::Drop(cursor.name()?, disposal(cursor))
    } else if cursor.take("TRUNCATE TABLE") {
        Statement::Truncate { table: cursor.name()?, cascades: cursor.holds("CASCADE")? }
    } else if cursor.take("TRUNCATE CLUSTER") {
        Statement::TruncateCluster(cursor.name()?)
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
        Statement::AlterIndex(index.clone(), Alteration::DropIndex(index.object))
    } else if cursor.take_any(&["ALTER INDEX IF EXISTS", "ALTER INDEX"]) {
        let index = cursor.name()?;
        if !cursor.take("RENAME TO") {
            return Ok(Statement::Other);
        }
        Statement::AlterIndex(index.clone(), Alteration::RenameIndex { from: index.object, to: cursor.identifier()? })
    } else {
        Statement::Other
    })
}

fn create(mut cursor: TokenCursor<'_>) -> DdlResult<Statement> {
    if cursor.is_at_any(&["UNIQUE INDEX", "INDEX"]) {
        // Ignore an index that cannot be parsed. At worst, that loses a unique key that could have served as the
        // message key.
        return Ok(match IndexSpec::parse(cursor) {
            Ok(Some((table, index))) => Statement::Alter(table, Ok(vec![Alteration::AddIndex(index)])),
            Ok(None) | Err(_) => Statement::Other,
        });
    }
    if cursor.take_any(&["USECASE DOMAIN", "DOMAIN"]) {
        cursor.take("IF NOT EXISTS");
        let name = cursor.name()?;
        let data_type =
            if cursor.take("AS") && !cursor.is_at("ENUM") { types::data_type(&mut cursor).ok() } else { None };
        return Ok(data_type.map_or(Statement::Other, |data_type| Statement::CreateDomain(name, data_type)));
    }
    // Temporary tables are not among these: their rows are not in redo.
    while cursor.take_any(&["SHARDED", "DUPLICATED", "IMMUTABLE", "BLOCKCHAIN"]) {}
    if !cursor.take("TABLE") {
        return Ok(Statement::Other);
    }
    let if_not_exists = cursor.take("IF NOT EXISTS");
    Ok(Statement::Create { table: cursor.name()?, spec: TableSpec::parse(cursor), if_not_exists })
}

/// Oracle adds `AS "BIN$…"` to the statement of a drop that can be undone.
fn disposal(mut cursor: TokenCursor<'_>) -> Disposal {
    while let Some(kind) = cursor.advance() {
        match kind {
            TokenKind::Word(word) if word == "PURGE" => return Disposal::Purged,
            TokenKind::Quoted(name) => return Disposal::Recycled(name.clone()),
            _ => {}
        }
    }
    Disposal::Unknown
}
