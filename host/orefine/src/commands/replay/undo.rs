//! SQL that would reverse changes. It is only printed: whoever runs it reads it first, and commits.

use std::io::{self, Write};

use orefine_model::time::{Civil, months_to_interval_text};
use orefine_model::{Cell, Column, DataType, Moment, Op, Result, Spool, SpoolWriter, TextKind, Value};

use super::text::{is_same, one_line};
use super::{ChangeView, Shown};

/// SQL allows 4000 bytes in a literal, and a character can take ten in UNISTR.
const LITERAL_CHARACTERS: usize = 390;
const LONGEST_RAW: u64 = 2000;

pub struct UndoScript<W> {
    out: W,
    /// The statements, oldest first. They wait in the spool, since there can be millions.
    statements: Option<Box<dyn SpoolWriter>>,
    lengths: Vec<usize>,
    /// A name cannot be escaped as a value can, and SQL*Plus would take its `&` for a variable.
    has_ampersand: bool,
}

impl<W> UndoScript<W> {
    pub fn new(spool: &dyn Spool, out: W) -> Result<Self> {
        Ok(Self { out, statements: Some(spool.create()?), lengths: Vec::new(), has_ampersand: false })
    }
}

impl<W: Write + Send> ChangeView for UndoScript<W> {
    fn show(&mut self, shown: Shown<'_>) -> io::Result<()> {
        let text = reversal(shown);
        self.lengths.push(text.len());
        self.has_ampersand |= text.contains('&');
        if let Some(statements) = &mut self.statements {
            statements.append(text.as_bytes())?;
        }
        Ok(())
    }

    fn finish(&mut self, is_complete: bool) -> io::Result<()> {
        let Some(statements) = self.statements.take().filter(|_| !self.lengths.is_empty()) else { return Ok(()) };
        let statements = statements.finish()?;
        if !is_complete {
            writeln!(self.out, "-- INCOMPLETE: a fault ended the capture early, and later changes are not undone.")?;
        }
        writeln!(self.out, "-- Newest change first. Read it before you run it; it does not commit.")?;
        if self.has_ampersand {
            writeln!(self.out, "SET DEFINE OFF")?;
        }
        let (mut end, mut text) = (statements.size(), Vec::new());
        for &length in self.lengths.iter().rev() {
            end -= length as u64;
            text.resize(length, 0);
            statements.read_at(end, &mut text)?;
            self.out.write_all(&text)?;
        }
        self.out.flush()
    }
}

fn reversal(shown: Shown<'_>) -> String {
    let Shown { change, block, transaction } = shown;
    let name = &block.table.name;
    let table = if name.owner.is_empty() {
        quoted(&name.table)
    } else {
        format!("{}.{}", quoted(&name.owner), quoted(&name.table))
    };
    let mut notes = Vec::new();
    let mut statement = match change.op {
        Op::Insert | Op::Read => condition(shown, &mut notes).map(|row| format!("DELETE FROM {table} WHERE {row}")),
        Op::Delete => old_values(shown.image(change.before), &mut notes).map(|values| {
            let (columns, values): (Vec<_>, Vec<_>) = values.into_iter().unzip();
            format!("INSERT INTO {table} ({}) VALUES ({})", columns.join(", "), values.join(", "))
        }),
        Op::Update => {
            let pairs = shown.image(change.before).zip(shown.image(change.after));
            let changed =
                pairs.filter(|&((_, before), (_, after))| !matches!(after, Cell::NotInRedo) && !is_same(before, after));
            old_values(changed.map(|(before, _)| before), &mut notes).and_then(|values| {
                let assignments: Vec<_> = values.iter().map(|(column, value)| format!("{column} = {value}")).collect();
                Some(format!("UPDATE {table} SET {} WHERE {}", assignments.join(", "), condition(shown, &mut notes)?))
            })
        }
        Op::Truncate => {
            notes.push("redo lacks the rows that TRUNCATE removed".into());
            None
        }
    };
    // SQL*Plus would take what follows a line end in a name for a command.
    if statement.take_if(|statement| statement.contains(char::is_control)).is_some() {
        notes.push("a name holds a control character, which a script cannot spell".into());
    }
    let xid = transaction.id.map(|id| format!(", transaction {id}")).unwrap_or_default();
    let mut text = format!(
        "\n-- {} of {} at SCN {}{xid}\n",
        format!("{:?}", change.op).to_uppercase(),
        one_line(&name.to_string()),
        change.scn
    );
    if statement.is_none() && notes.is_empty() {
        text += "-- It changed no value.\n";
    }
    text.extend(notes.iter().map(|note| format!("-- NOT UNDONE: {}.\n", one_line(note))));
    text + &statement.map(|statement| statement + ";\n").unwrap_or_default()
}

/// Quoted names and literals, or `None` if there are none.
fn old_values<'a>(
    cells: impl Iterator<Item = (&'a Column, Cell<'a>)>,
    notes: &mut Vec<String>,
) -> Option<Vec<(String, String)>> {
    let mut values = Vec::new();
    for (column, cell) in cells {
        let name = quoted(&column.name);
        match (literal(&column.data_type, cell), cell) {
            (Some(literal), _) => values.push((name, literal)),
            (None, Cell::NotInRedo) => notes.push(format!("redo lacks the old value of {name}")),
            (None, _) => notes.push(format!("the old value of {name} is too large for a statement")),
        }
    }
    (!values.is_empty()).then_some(values)
}

/// Finds the row as the change left it: by key, or else by all that can be compared, or else by ROWID.
fn condition(shown: Shown<'_>, notes: &mut Vec<String>) -> Option<String> {
    let table = &shown.block.table;
    let equals = |&at: &usize| {
        let (column, cell) = (&table.columns[at], shown.cell(at, shown.change.after));
        let operator = if matches!(cell, Cell::Null) { "IS" } else { "=" };
        Some(format!("{} {operator} {}", quoted(&column.name), literal(&column.data_type, cell)?))
    };
    let all_equal = |columns: &Vec<usize>| {
        let terms = columns.iter().map(equals).collect::<Option<Vec<_>>>()?;
        (!terms.is_empty()).then(|| terms.join(" AND "))
    };
    let is_comparable = |data_type: &DataType| {
        !data_type.is_logged_only_when_written() && !matches!(data_type, DataType::Unsupported(_))
    };
    let comparable: Vec<usize> =
        (0..table.columns.len()).filter(|&at| is_comparable(&table.columns[at].data_type)).collect();
    // A row that an earlier statement puts back has a new ROWID, so its values are the safer way.
    // They do not tell apart rows that differ only in a LOB.
    let by_values = || all_equal(&comparable).map(|terms| terms + " AND ROWNUM = 1");
    let by_row_id = || shown.change.row_id.filter(|id| !id.is_placeholder()).map(|id| format!("ROWID = '{id}'"));
    let by_key = [&table.key].into_iter().chain(&table.unique_keys).find_map(all_equal);
    let found = match comparable.len() == table.columns.len() {
        true => by_key.or_else(by_values).or_else(by_row_id),
        false => by_key.or_else(by_row_id).or_else(by_values),
    };
    if found.is_none() {
        notes.push("redo lacks the row's key and its ROWID".into());
    }
    found
}

fn quoted(name: &str) -> String {
    format!("\"{name}\"")
}

/// It means the same under any NLS settings. `None` for a value that is unknown or too large.
fn literal(data_type: &DataType, cell: Cell<'_>) -> Option<String> {
    let Cell::Value(value) = cell else { return matches!(cell, Cell::Null).then(|| "NULL".into()) };
    Some(match (value, data_type) {
        (Value::Number(number), _) => number.to_owned(),
        (Value::Text(text), _) => {
            text_literal(text, matches!(data_type, DataType::Text { kind: TextKind::NChar | TextKind::NVarchar, .. }))
        }
        (Value::Bytes(bytes), _) => format!("HEXTORAW('{}')", const_hex::encode(bytes)),
        (Value::Int(months), DataType::IntervalYearMonth) => {
            format!("TO_YMINTERVAL('{}')", months_to_interval_text(months))
        }
        (Value::Int(truth), DataType::Boolean) => (truth != 0).to_string().to_uppercase(),
        (Value::Int(number), _) => number.to_string(),
        (Value::Float(number), _) if number.is_nan() => format!("{data_type}_NAN"),
        (Value::Float(number), _) if number.is_infinite() => {
            format!("{}{data_type}_INFINITY", if number < 0.0 { "-" } else { "" })
        }
        (Value::Float(number), DataType::BinaryFloat) => format!("{:E}f", number as f32),
        (Value::Float(number), _) => format!("{number:E}d"),
        (Value::Time(span), DataType::IntervalDaySecond { .. }) => {
            format!("TO_DSINTERVAL('{}')", span.to_interval_text())
        }
        (Value::Time(time), _) => time_literal(data_type, time)?,
        (Value::Lob(lob), DataType::Lob(kind)) => match lob.as_inline().filter(|_| lob.size() <= LONGEST_RAW)? {
            [] => if kind.is_text() { "EMPTY_CLOB()" } else { "EMPTY_BLOB()" }.into(),
            text if kind.is_text() => text_literal(str::from_utf8(text).ok()?, *kind == orefine_model::LobKind::NClob),
            bytes => format!("HEXTORAW('{}')", const_hex::encode(bytes)),
        },
        (Value::Lob(_) | Value::Record(..), _) => return None,
    })
}

/// SQL*Plus takes `&` for a variable and some lines for commands, so those characters are escaped too.
fn text_literal(text: &str, is_national: bool) -> String {
    let needs_escape =
        |character: char| character.is_control() || character == '&' || (is_national && !character.is_ascii());
    if !text.contains(needs_escape) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let escaped = |character: &char| match *character {
        '\'' => "''".to_owned(),
        plain if plain.is_ascii() && plain != '\\' && !needs_escape(plain) => plain.to_string(),
        other => other.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\{unit:04X}")).collect(),
    };
    let characters: Vec<char> = text.chars().collect();
    let piece = |piece: &[char]| {
        let national = format!("UNISTR('{}')", piece.iter().map(escaped).collect::<String>());
        if is_national { national } else { format!("TO_CHAR({national})") }
    };
    characters.chunks(LITERAL_CHARACTERS).map(piece).collect::<Vec<_>>().join(" || ")
}

fn time_literal(data_type: &DataType, time: Moment) -> Option<String> {
    let Civil { year, month, day, hour, minute, second } = time.to_civil()?;
    // Oracle has no year 0.
    let year = if year > 0 { format!("{year:04}") } else { format!("-{:04}", 1 - year) };
    let clock = format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
    let (mask, nanos) = ("SYYYY-MM-DD HH24:MI:SS", time.nanos);
    let (sign, minutes) = (if time.offset < 0 { '-' } else { '+' }, time.offset.abs() / 60);
    Some(match data_type {
        DataType::Date => format!("TO_DATE('{clock}', '{mask}')"),
        DataType::Timestamp { .. } => format!("TO_TIMESTAMP('{clock}.{nanos:09}', '{mask}.FF9')"),
        _ => format!(
            "TO_TIMESTAMP_TZ('{clock}.{nanos:09} {sign}{:02}:{:02}', '{mask}.FF9 TZH:TZM')",
            minutes / 60,
            minutes % 60
        ),
    })
}
