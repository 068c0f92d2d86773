//! Compares what an engine put out with what the model committed.

use jiff::civil::DateTime;
use serde_json::Value as Json;

use crate::logminer::literal::offset;
use crate::{Capture, Cell, Change, Column, Database, Dictionary, Image, InRedo, Op, Type, Value};

/// The changes to the tables of `owner` in `commits`, each with its commit SCN.
///
/// A value that reaches redo in pieces need not be recovered from raw rows.
pub fn expected_changes(
    database: &Database,
    commits: &[crate::Commit],
    owner: &str,
    dictionary: Dictionary,
) -> Vec<(u64, Change)> {
    let changes = commits.iter().flat_map(|commit| commit.changes.iter().map(|change| (commit.scn, change.clone())));
    let mut changes: Vec<(u64, Change)> = changes.filter(|(_, change)| change.layout.owner == owner).collect();
    for (_, change) in
        changes.iter_mut().filter(|(_, change)| dictionary.is_raw(database, change.table, &change.layout))
    {
        for (column, cell) in change.layout.columns.iter().zip(change.after.iter_mut().flatten()) {
            if cell.in_redo == InRedo::Yes
                && (column.kind.is_lob() || column.kind.is_extended() || column.kind == Type::Xml)
            {
                cell.in_redo = InRedo::Perhaps;
            }
        }
    }
    changes
}

/// The one change that two make, when redo shows no boundary between them.
pub fn join(first: &Change, second: &Change) -> Change {
    let mut joined = first.clone();
    for (cell, later) in joined.after.iter_mut().flatten().zip(second.after.iter().flatten()) {
        if later.in_redo != InRedo::No {
            *cell = later.clone();
        }
    }
    joined
}

/// Checks the JSON lines of `orefine replay`, and says where they first differ from the model.
pub fn replay(database: &Database, capture: &Capture, lines: &[Json]) -> Result<(), String> {
    let expected = expected_changes(database, capture.commits(database), capture.owner(), capture.dictionary);
    // How many lines the changes before each index can account for; there are several where changes may join.
    let mut reached = vec![vec![]; expected.len() + 1];
    reached[0].push(0);
    let mut problem = (0, String::new());
    for (index, (scn, change)) in expected.iter().enumerate() {
        for line in std::mem::take(&mut reached[index]) {
            let (mut joined, mut end) = (change.clone(), index + 1);
            loop {
                match lines.get(line).ok_or("it is missing".into()).and_then(|line| compare(*scn, &joined, line)) {
                    Ok(()) if reached[end].contains(&(line + 1)) => {}
                    Ok(()) => reached[end].push(line + 1),
                    Err(why) => problem = problem.max((line, format!("{:?} committed at SCN {scn}: {why}", change.op))),
                }
                let Some((_, next)) = expected.get(end).filter(|(_, next)| next.may_join_previous) else { break };
                (joined, end) = (join(&joined, next), end + 1);
            }
        }
    }
    match reached[expected.len()].iter().max() {
        Some(_) if reached[expected.len()].contains(&lines.len()) => Ok(()),
        Some(&count) => Err(format!("line {} is one too many: {:.300}", count + 1, lines[count].to_string())),
        None => Err(format!("line {} should be the {}", problem.0 + 1, problem.1)),
    }
}

pub fn op_letter(op: Op) -> &'static str {
    match op {
        Op::Insert => "c",
        Op::Update => "u",
        Op::Delete => "d",
        Op::Truncate => "t",
    }
}

fn compare(commit_scn: u64, change: &Change, line: &Json) -> Result<(), String> {
    let (table, scn) = (line["table"].as_str().unwrap_or_default(), line["commit_scn"].to_string());
    if line["op"] != op_letter(change.op)
        || table != change.layout.full_name()
        || scn.trim_matches('"') != commit_scn.to_string()
    {
        return Err(format!(
            "it is on {}, but the line is `{}` on {table} at {scn}",
            change.layout.full_name(),
            line["op"]
        ));
    }
    for (name, image) in [("before", &change.before), ("after", &change.after)] {
        compare_image(&change.layout.columns, image.as_ref(), &line[name]).map_err(|why| format!("{name}: {why}"))?;
    }
    Ok(())
}

fn compare_image(columns: &[Column], image: Option<&Image>, found: &Json) -> Result<(), String> {
    let (image, found) = match (image, found) {
        (None, Json::Null) => return Ok(()),
        (Some(image), Json::Object(found)) => (image, found),
        _ => return Err("only one side has this image".into()),
    };
    if let Some(name) = found.keys().find(|name| !columns.iter().any(|column| column.name == **name)) {
        return Err(format!("the table has no column {name}"));
    }
    for (column, Cell { value, in_redo }) in columns.iter().zip(image) {
        match (in_redo, found.get(&column.name)) {
            (InRedo::No | InRedo::Perhaps, None) => {}
            (InRedo::Yes | InRedo::Perhaps, Some(found)) if is_text_of(column.kind, value, found) => {}
            (_, found) => {
                let found = found.map_or("left out".into(), Json::to_string);
                let (name, kind, value) = (&column.name, column.kind, format!("{value:?}"));
                return Err(format!("{name} {kind} is {value:.200} (in redo: {in_redo:?}), but came out {found:.200}"));
            }
        }
    }
    Ok(())
}

fn is_text_of(kind: Type, value: &Value, found: &Json) -> bool {
    let Json::String(text) = found else { return value.is_null() && found.is_null() };
    match value {
        Value::Null => false,
        Value::Float(_) => text.parse().is_ok_and(|float| value.same(&Value::Float(float))),
        Value::Double(_) => text.parse().is_ok_and(|double| value.same(&Value::Double(double))),
        Value::Number(expected) | Value::Text(expected) => text == expected,
        Value::Bytes(bytes) => *text == const_hex::encode(bytes),
        Value::Time(time) if matches!(kind, Type::TimestampLtz(_)) => is_zoned_text(text, *time, 0),
        Value::Time(time) => *text == time.to_string(),
        Value::Zoned(time, zone) => is_zoned_text(text, *time, *zone),
        Value::Months(months) => {
            *text == format!("{}P{}Y{}M", minus(*months < 0), months.abs() / 12, months.abs() % 12)
        }
        Value::Span(span) => {
            let parsed = text.parse::<jiff::Span>().ok();
            parsed.and_then(|parsed| parsed.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()) == Some(*span)
        }
    }
}

fn minus(negative: bool) -> &'static str {
    if negative { "-" } else { "" }
}

/// Whether `text` is ISO 8601 for this wall clock and zone, with any number of digits in its fraction.
pub fn is_zoned_text(text: &str, time: DateTime, zone: i32) -> bool {
    let wall_clock = text.strip_suffix(&offset(zone)).or(text.strip_suffix('Z').filter(|_| zone == 0));
    wall_clock.is_some_and(|wall_clock| wall_clock.parse().is_ok_and(|found: DateTime| found == time))
}
