//! Which changes to print.

use orefine_model::settings::Pattern;
use orefine_model::{Cell, DataType, Error, Op, Result, Table, Value, number};

use super::{Shown, text};

/// A change must meet every kind of condition given, and each `--where`.
#[derive(clap::Args)]
#[command(next_help_heading = "Selecting changes")]
pub struct Selection {
    /// Only tables that match this glob over [OWNER.]TABLE; may be repeated
    #[arg(long = "table", value_name = "GLOB", value_parser = Pattern::new)]
    tables: Vec<Pattern>,
    /// Only transactions of a database user that matches this glob; may be repeated
    #[arg(long = "user", value_name = "GLOB", value_parser = Pattern::new)]
    users: Vec<Pattern>,
    /// Only these operations
    #[arg(long = "op", value_name = "OP", value_enum, value_delimiter = ',', ignore_case = true)]
    operations: Vec<Operation>,
    /// Only changes made at or after this SCN
    #[arg(long, value_name = "SCN")]
    from_scn: Option<u64>,
    /// Only changes made at or before this SCN
    #[arg(long, value_name = "SCN")]
    to_scn: Option<u64>,
    /// Only changes made at or after this time, such as 2026-03-02T09:00; without a zone it is UTC
    #[arg(long, value_name = "TIME", value_parser = millis)]
    since: Option<i64>,
    /// Only changes made before this time
    #[arg(long, value_name = "TIME", value_parser = millis)]
    until: Option<i64>,
    /// Only rows that have this value before or after the change, written as replay prints it, or NULL
    #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = ColumnCondition::parse)]
    conditions: Vec<ColumnCondition>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Operation {
    #[value(alias = "c")]
    Insert,
    #[value(alias = "u")]
    Update,
    #[value(alias = "d")]
    Delete,
    #[value(alias = "t")]
    Truncate,
}

impl Operation {
    fn is(self, op: Op) -> bool {
        op == match self {
            Self::Insert => Op::Insert,
            Self::Update => Op::Update,
            Self::Delete => Op::Delete,
            Self::Truncate => Op::Truncate,
        }
    }
}

fn millis(text: &str) -> Result<i64, String> {
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    let time = text
        .parse()
        .ok()
        .or_else(in_utc)
        .ok_or("write it like 2026-03-02, 2026-03-02T09:00 or 2026-03-02T09:00+01:00")?;
    Ok(time.as_millisecond())
}

#[derive(Clone)]
struct ColumnCondition {
    column: String,
    /// `None` for NULL.
    value: Option<String>,
}

impl ColumnCondition {
    fn parse(text: &str) -> Result<Self, String> {
        let (column, value) = text.split_once('=').ok_or("write it as COLUMN=VALUE")?;
        let unquoted = value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        let value = match unquoted {
            Some(inside) => Some(inside.replace("''", "'")),
            None => (!value.eq_ignore_ascii_case("NULL")).then(|| value.to_owned()),
        };
        Ok(Self { column: column.trim().trim_matches('"').to_owned(), value })
    }

    fn column_in(&self, table: &Table) -> Option<usize> {
        let in_any_case = || table.columns.iter().position(|column| column.name.eq_ignore_ascii_case(&self.column));
        table.column_named(&self.column).or_else(in_any_case)
    }

    fn holds(&self, shown: Shown<'_>) -> bool {
        let Some(column) = self.column_in(&shown.block.table) else { return false };
        let data_type = &shown.block.table.columns[column].data_type;
        [shown.change.before, shown.change.after].into_iter().any(|image| {
            match (shown.cell(column, image), &self.value) {
                (Cell::Null, None) => true,
                (Cell::Value(value), Some(wanted)) => is_written_as(data_type, value, wanted),
                _ => false,
            }
        })
    }
}

fn is_written_as(data_type: &DataType, value: Value<'_>, wanted: &str) -> bool {
    let text = text::scalar(data_type, value).unwrap_or_default();
    match (value, data_type) {
        (Value::Text(_), DataType::Text { .. }) => text == wanted || text.trim_end_matches(' ') == wanted,
        (Value::Lob(lob), DataType::Lob(kind)) => {
            let wanted = if kind.is_text() { Some(wanted.into()) } else { const_hex::decode(wanted).ok() };
            let mut content = Vec::new();
            wanted.is_some_and(|wanted: Vec<u8>| {
                lob.size() == wanted.len() as u64 && lob.append_to(&mut content).is_ok() && content == wanted
            })
        }
        (Value::Record(..), _) => false,
        (Value::Time(time), _) if let Ok(instant) = wanted.parse::<jiff::Timestamp>() => {
            time.total_nanos() == instant.as_nanosecond()
        }
        (Value::Time(time), _) if let Ok(clock) = wanted.parse::<jiff::civil::DateTime>() => {
            time.to_wall_clock_text() == Some(clock.to_string())
        }
        (Value::Bytes(_), _) => text.eq_ignore_ascii_case(wanted),
        _ => text.eq_ignore_ascii_case(wanted) || number::to_plain(wanted.trim()).is_some_and(|plain| plain == text),
    }
}

pub struct ChangeSelector {
    selection: Selection,
    /// The patterns and columns that no table has had so far. A misspelt one must not look like "no changes".
    unmatched_tables: Vec<Pattern>,
    unmatched_columns: Vec<ColumnCondition>,
    has_seen_a_user: bool,
}

impl ChangeSelector {
    pub fn new(selection: Selection) -> Self {
        let (unmatched_tables, unmatched_columns) = (selection.tables.clone(), selection.conditions.clone());
        Self { selection, unmatched_tables, unmatched_columns, has_seen_a_user: false }
    }

    pub fn notice(&mut self, table: &Table) {
        self.unmatched_tables.retain(|pattern| !names(pattern, table));
        if any_or_all(&self.selection.tables, |pattern| names(pattern, table)) {
            self.unmatched_columns.retain(|condition| condition.column_in(table).is_none());
        }
    }

    pub fn selects(&mut self, shown: Shown<'_>) -> bool {
        let (selection, change, user) = (&self.selection, shown.change, shown.transaction.user.as_deref());
        self.has_seen_a_user |= user.is_some();
        any_or_all(&selection.operations, |operation| operation.is(change.op))
            && (selection.from_scn.unwrap_or(0)..=selection.to_scn.unwrap_or(u64::MAX)).contains(&change.scn.0)
            && (selection.since.unwrap_or(i64::MIN)..selection.until.unwrap_or(i64::MAX)).contains(&change.time)
            && any_or_all(&selection.users, |pattern| user.is_some_and(|user| pattern.matches(user)))
            && any_or_all(&selection.tables, |pattern| names(pattern, &shown.block.table))
            && selection.conditions.iter().all(|condition| condition.holds(shown))
    }

    pub fn check_names(&self) -> Result<()> {
        if !self.selection.users.is_empty() && !self.has_seen_a_user {
            tracing::warn!("no change in the capture has a user; export the USERNAME column to select by it");
        }
        let cause = match (&self.unmatched_tables[..], &self.unmatched_columns[..]) {
            ([pattern, ..], _) => format!("`--table {pattern}` matches no table"),
            (_, [condition, ..]) => {
                format!("`--where` names the column {}, which no selected table has", condition.column)
            }
            _ => return Ok(()),
        };
        Err(Error::usage(cause).with_remedy("see the names in the capture's schema.sql"))
    }
}

fn names(pattern: &Pattern, table: &Table) -> bool {
    pattern.matches_table(&table.name) || pattern.matches(&table.name.table)
}

/// No choices given means that all are chosen.
fn any_or_all<T>(choices: &[T], fits: impl FnMut(&T) -> bool) -> bool {
    choices.is_empty() || choices.iter().any(fits)
}
