//! What follows a table's name in CREATE TABLE.

use orefine_model::{DataType, LobKind};

use super::cursor::TokenCursor;
use super::lexer::TokenKind;
use super::{Alteration, ColumnSpec, DdlError, DdlName, DdlResult, Elements, alter, constraint};

/// The one column of a table `OF XMLTYPE`.
pub const XML_TABLE_COLUMN: &str = "SYS_NC_ROWINFO$";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableSpec {
    /// `None` if a query or an object type gives the table its columns.
    pub elements: Option<Elements>,
    /// The ENABLE and DISABLE clauses after the columns.
    pub state_changes: Vec<Alteration>,
    pub is_index_organized: bool,
    pub has_row_archival: bool,
    /// The table's cluster, and the columns of its key.
    pub cluster: Option<(DdlName, Vec<String>)>,
    /// The SCN and `LAST_DDL_TIME` in an `/* orefine: AS OF … */` comment, for a statement made from the dictionary.
    pub as_of: Option<(u64, i64)>,
}

impl TableSpec {
    pub(super) fn parse(mut cursor: TokenCursor<'_>) -> DdlResult<Self> {
        if cursor.take("SHARING") {
            cursor.until(|at| at.is_at_any(&["(", "OF", "AS"]))?;
        }
        if cursor.take("OF") {
            return Ok(Self { elements: (cursor.name()?.object == "XMLTYPE").then(xml_table), ..Self::default() });
        }
        if is_from_query(cursor)? {
            return Ok(Self::default());
        }
        if !cursor.is_at("(") {
            return Err(DdlError::new(cursor.line(), "the statement does not list the table's columns"));
        }
        let mut spec = Self { elements: Some(Elements::parse(cursor.list()?)?), ..Self::default() };
        spec.as_of = as_of(cursor);
        while !cursor.is_done() {
            spec.property(&mut cursor)?;
        }
        Ok(spec)
    }

    fn property(&mut self, cursor: &mut TokenCursor<'_>) -> DdlResult<()> {
        if cursor.take("ORGANIZATION INDEX") {
            self.is_index_organized = true;
        } else if cursor.take("ROW ARCHIVAL") {
            self.has_row_archival = true;
        } else if cursor.take("CLUSTER") {
            self.cluster = Some((cursor.name()?, if cursor.is_at("(") { cursor.identifiers()? } else { Vec::new() }));
        } else if let Some((constraint, state)) =
            constraint::enable_clause(cursor, |at| alter::starts_clause(at) || at.is_at("ROW ARCHIVAL"))?
        {
            self.state_changes.push(Alteration::SetConstraintState(constraint, state));
        } else {
            cursor.skip()?;
        }
        Ok(())
    }
}

fn is_from_query(mut cursor: TokenCursor<'_>) -> DdlResult<bool> {
    const QUERIES: [&str; 6] = ["AS SELECT", "AS WITH", "AS ( SELECT", "AS ( WITH", "AS ( (", "FOR EXCHANGE WITH"];
    cursor.until(|at| at.is_at_any(&QUERIES))?;
    Ok(!cursor.is_done())
}

fn xml_table() -> Elements {
    let data_type = Some(DataType::Lob(LobKind::Xml));
    let column = ColumnSpec { name: XML_TABLE_COLUMN.to_owned(), data_type, ..ColumnSpec::default() };
    Elements { columns: vec![column], constraints: Vec::new() }
}

fn as_of(cursor: TokenCursor<'_>) -> Option<(u64, i64)> {
    let TokenKind::Note(note) = cursor.peek()? else { return None };
    let (scn, time) = note.strip_prefix("AS OF SCN ")?.split_once(", LAST DDL ")?;
    Some((scn.parse().ok()?, time.parse::<jiff::Timestamp>().ok()?.as_millisecond()))
}
