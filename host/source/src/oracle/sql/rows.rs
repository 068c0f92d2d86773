//! Flashback queries of users' tables, for snapshots and reselects.
//!
//! Times and intervals travel as text, since a client whose zone file differs from the server's
//! cannot fetch a time in a named region.

use orefine_model::{Column, DataType, LobKind, RowId, Scn, Table, TextKind};

use super::{Bind, Query, quoted};
use crate::oracle::snapshot::Condition;

const DATE: &str = "'SYYYY-MM-DD HH24:MI:SS'";
const TIMESTAMP: &str = "'SYYYY-MM-DD HH24:MI:SS.FF9'";
const ZONED: &str = "'SYYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM'";

/// A place in a table's order: the key's values as text, or a keyless table's ROWID.
pub type Position = Vec<String>;

/// The rows above `after` and up to `through`.
#[derive(Clone, Default)]
pub struct Range {
    pub after: Option<Position>,
    /// Only keyless tables have this end; keyed ones are cut by a count of rows.
    pub through: Option<String>,
}

/// One table as of one SCN.
#[derive(Clone, Copy)]
pub struct RowQuery<'a> {
    pub table: &'a Table,
    pub scn: Scn,
    pub condition: Option<&'a Condition>,
}

/// What a chunk's query selects besides the ordinary columns. NULL stands in for the rest.
#[derive(Clone, Copy)]
pub struct Extras {
    pub lobs: bool,
    /// An index-organized table has only logical ones, which hold its key.
    pub row_ids: bool,
}

impl RowQuery<'_> {
    /// Every column and then the ROWID, in the table's order.
    pub fn chunk(&self, range: &Range, most_rows: Option<u64>, extras: Extras) -> Query {
        let row_id = if extras.row_ids { "ROWIDTOCHAR(ROWID)" } else { "NULL" };
        let columns = self.table.columns.iter().map(|column| match column.data_type {
            DataType::Lob(_) if !extras.lobs => "NULL".into(),
            _ => expression(column),
        });
        let mut query = self.select(columns.chain([row_id.into()]));
        self.push_order(self.push_range(&mut query, range));
        // FETCH FIRST is rewritten as an inner query, which cannot hold a LONG.
        let is_long = |column: &Column| matches!(column.data_type, DataType::Lob(LobKind::Long | LobKind::LongRaw));
        if let Some(rows) = most_rows.filter(|_| !self.table.columns.iter().any(is_long)) {
            query.push(" FETCH FIRST ").bind(rows).push(" ROWS ONLY");
        }
        query
    }

    /// The key of the `count`th row of the range, which the index alone can give.
    pub fn nth_key(&self, range: &Range, count: u64) -> Query {
        let mut query = self.select(self.key().map(expression));
        self.push_order(self.push_range(&mut query, range));
        query.push(" OFFSET ").bind(count - 1).push(" ROWS FETCH NEXT 1 ROWS ONLY");
        query
    }

    /// Every `count`th ROWID of the range, in one pass.
    pub fn row_id_marks(&self, range: &Range, count: u64) -> Query {
        let mut query = Query::default();
        query.push("SELECT row_id FROM (SELECT ROWIDTOCHAR(ROWID) row_id, ROW_NUMBER() OVER (ORDER BY ROWID) place");
        self.push_range(self.push_from(&mut query), range);
        query.push(") WHERE MOD(place, ").bind(count).push(") = 0 ORDER BY place");
        query
    }

    /// The `wanted` columns of one row.
    pub fn by_key(&self, wanted: &[usize], key: &Position) -> Query {
        let mut query = self.select_columns(wanted);
        query.push(" WHERE ").join(" AND ", self.key().zip(key), |query, part| compare(query, part, "="));
        query
    }

    pub fn by_row_id(&self, wanted: &[usize], row_id: RowId) -> Query {
        let mut query = self.select_columns(wanted);
        query.push(" WHERE ROWID = CHARTOROWID(").bind(&*row_id.to_string()).push(")");
        query
    }

    fn select_columns(&self, wanted: &[usize]) -> Query {
        self.select(wanted.iter().map(|&index| expression(&self.table.columns[index])))
    }

    /// Returns nothing, and fails unless the session may read the table as of an SCN.
    pub fn probe(&self) -> Query {
        let mut query = self.select(["1".to_owned()]);
        query.push(" WHERE 1 = 0");
        query
    }

    fn key(&self) -> impl Iterator<Item = &Column> {
        self.table.key.iter().map(|&index| &self.table.columns[index])
    }

    fn select(&self, expressions: impl IntoIterator<Item = String>) -> Query {
        let mut query = Query::default();
        // Beside FETCH FIRST, two columns of one name are ORA-00918.
        let named = |(index, text): (usize, String)| {
            if text == "NULL" { format!("NULL AS orefine_null_{index}") } else { text }
        };
        query.push("SELECT /*+ FIRST_ROWS(1000) */ ");
        query.join(", ", expressions.into_iter().enumerate().map(named), |query, expression| query.push(&expression));
        self.push_from(&mut query);
        query
    }

    fn push_from<'q>(&self, query: &'q mut Query) -> &'q mut Query {
        let name = &self.table.name;
        query.push(&format!(" FROM {}.{} AS OF SCN ", quoted(&name.owner), quoted(&name.table))).bind(self.scn.0)
    }

    fn push_range<'q>(&self, query: &'q mut Query, range: &Range) -> &'q mut Query {
        query.push(" WHERE 1 = 1");
        match range.after.as_deref() {
            None => {}
            Some([row_id]) if self.table.key.is_empty() => {
                query.push(" AND ROWID > CHARTOROWID(").bind(&**row_id).push(")");
            }
            Some(after) => push_after(query.push(" AND "), &self.key().zip(after).collect::<Vec<_>>()),
        }
        if let Some(row_id) = &range.through {
            query.push(" AND ROWID <= CHARTOROWID(").bind(&**row_id).push(")");
        }
        if let Some(condition) = self.condition {
            push_condition(query.push(" AND "), condition);
        }
        query
    }

    fn push_order(&self, query: &mut Query) {
        if self.table.key.is_empty() {
            query.push(" ORDER BY ROWID");
        } else {
            query.push(" ORDER BY ").join(", ", self.key(), |query, column| query.push(&quoted(&column.name)));
        }
    }
}

/// `a >= 1 AND (a > 1 OR b > 2)`: the leading comparison lets Oracle start inside the index.
fn push_after(query: &mut Query, key: &[(&Column, &String)]) {
    match key {
        [] => {}
        [last] => _ = compare(query, *last, ">"),
        [first, rest @ ..] => {
            compare(query, *first, ">=").push(" AND (");
            push_after(compare(query, *first, ">").push(" OR ("), rest);
            query.push("))");
        }
    }
}

fn compare<'q>(query: &'q mut Query, (column, value): (&Column, &String), operator: &str) -> &'q mut Query {
    push_value(query.push(&format!("{} {operator} ", quoted(&column.name))), &column.data_type, value)
}

fn push_condition<'q>(query: &'q mut Query, condition: &Condition) -> &'q mut Query {
    query.push("(");
    match condition {
        Condition::All(parts) => query.join(" AND ", parts, push_condition),
        Condition::Any(parts) => query.join(" OR ", parts, push_condition),
        Condition::Not(inner) => push_condition(query.push("NOT "), inner),
        Condition::IsNull(column) => query.push(&quoted(&column.name)).push(" IS NULL"),
        Condition::Compare(column, operator, value) => compare(query, (column, value), operator),
    }
    .push(")")
}

fn push_value<'q>(query: &'q mut Query, data_type: &DataType, value: &str) -> &'q mut Query {
    let (before, after) = typed_value(data_type).unwrap_or_default();
    let bind = match data_type {
        DataType::Text { kind: TextKind::NChar | TextKind::NVarchar, .. } => Bind::NationalText(value.to_owned()),
        _ => value.into(),
    };
    query.push(before).bind(bind).push(&after)
}

/// What goes around a text bind to make a value of the type. `None` if the type has no order.
pub fn typed_value(data_type: &DataType) -> Option<(&'static str, String)> {
    let call = |function| Some((function, ")".to_owned()));
    let masked = |function, mask| Some((function, format!(", {mask})")));
    match data_type {
        DataType::Text { .. } => Some(("", String::new())),
        DataType::Number { .. } | DataType::Float { .. } => call("TO_NUMBER("),
        DataType::BinaryFloat => call("TO_BINARY_FLOAT("),
        DataType::BinaryDouble => call("TO_BINARY_DOUBLE("),
        DataType::Raw { .. } => call("HEXTORAW("),
        DataType::Date => masked("TO_DATE(", DATE),
        DataType::Timestamp { .. } => masked("TO_TIMESTAMP(", TIMESTAMP),
        DataType::TimestampTz { .. } | DataType::TimestampLtz { .. } => masked("TO_TIMESTAMP_TZ(", ZONED),
        DataType::IntervalYearMonth => call("TO_YMINTERVAL("),
        DataType::IntervalDaySecond { .. } => call("TO_DSINTERVAL("),
        _ => None,
    }
}

fn expression(column: &Column) -> String {
    let name = quoted(&column.name);
    match &column.data_type {
        DataType::Date => format!("TO_CHAR({name}, {DATE})"),
        // The session's zone is UTC.
        DataType::Timestamp { .. } | DataType::TimestampLtz { .. } => format!("TO_CHAR({name}, {TIMESTAMP})"),
        DataType::TimestampTz { .. } => format!("TO_CHAR({name}, {ZONED})"),
        DataType::IntervalYearMonth | DataType::IntervalDaySecond { .. } => format!("TO_CHAR({name})"),
        DataType::Text { kind: TextKind::RowId, .. } => format!("ROWIDTOCHAR({name})"),
        DataType::Lob(LobKind::Xml) => format!("XMLSERIALIZE(CONTENT {name} AS CLOB)"),
        DataType::Boolean => format!("CASE WHEN {name} THEN 1 WHEN NOT {name} THEN 0 END"),
        DataType::Unsupported(_) => "NULL".to_owned(),
        _ => name,
    }
}
