//! What the demo shows, in one screen.

use std::path::Path;

use console::style;
use orefine_sink::{RowImage, TopicRecord};
use serde_json::Value;

use crate::commands::audit::{AuditReport, ExposureLevel};

const WIDTH: usize = 118;
const LONGEST_VALUE: usize = 13;

/// `stages` holds the rows before any plugin, and after each of `plugins`.
pub fn draw(
    redo: &str,
    plugins: &[String],
    stages: &[Vec<RowImage>],
    records: &[TopicRecord],
    audit: &AuditReport,
    folder: &Path,
) -> String {
    let mut lines =
        vec![heading("1. What went in", "LogMiner's rows: two transactions at once, a rollback, a scan, a DDL")];
    lines.extend(redo.lines().filter_map(|line| serde_json::from_str(line).ok()).map(|row| redo_row(&row)));

    lines.push(heading("\n2. What each plugin did", "in its WebAssembly sandbox"));
    for (plugin, rows) in plugins.iter().zip(stages.windows(2)) {
        lines.extend(rows[0].iter().zip(&rows[1]).flat_map(|(given, made)| changed_cells(plugin, given, made)));
    }

    lines.push(heading("\n3. What a consumer gets", "Debezium-format Avro, read back from the embedded Kafka broker"));
    lines.extend(records.iter().map(record));

    lines
        .push(heading("\n4. What the audit says", "of the columns that look personal; `orefine audit --html` has all"));
    lines.extend(personal_columns(audit));

    lines.push(heading("\nGo on from here", &format!("cd {}", folder.display())));
    lines.extend(
        [
            ("orefine replay capture -c orefine.toml", "the changes as JSON lines; edit the config and run it again"),
            ("orefine run", "the same as Avro files in out/, or into your Kafka"),
            ("orefine plugin new tidy --lang rust", "a plugin of your own, in Rust, Python or JavaScript"),
        ]
        .map(|(command, purpose)| format!("   {command:<40} {}", style(purpose).dim())),
    );
    lines.join("\n")
}

fn heading(title: &str, note: &str) -> String {
    format!("{}   {}", style(title).bold(), style(note).dim())
}

fn redo_row(row: &Value) -> String {
    let sql = row["SQL_REDO"].as_str().unwrap_or_default().replace("\"SHOP\".", "").replace('"', "");
    format!("   {} {}", style(format!("tx {}", row["XIDUSN"])).cyan(), cut(&sql, WIDTH - 8))
}

fn changed_cells(plugin: &str, given: &RowImage, made: &RowImage) -> Vec<String> {
    let table = made.topic.rsplit('.').next().unwrap_or_default();
    let columns = made.row.as_object().into_iter().flatten().filter(|(name, value)| given.row[name] != **value);
    let describe = |(name, value): (&String, &Value)| {
        let place = format!("   {:<12} {:<20}", style(plugin).cyan(), format!("{table}.{name}"));
        format!(
            "{place} {}\n{:>35} {}",
            style(cell(&given.row[name], WIDTH - 37)).red(),
            "→",
            style(cell(value, 64)).green()
        )
    };
    columns.map(describe).collect()
}

fn personal_columns(audit: &AuditReport) -> Vec<String> {
    let mut lines = Vec::new();
    for table in &audit.tables {
        for column in table.columns.iter().filter(|column| column.looks_like.is_some()) {
            let (name, label) = (format!("{}.{}", table.name, column.name), style(column.exposure.label()));
            let label = if column.exposure == ExposureLevel::Clear { label.red() } else { label.green() };
            lines.push(format!("   {:<22} {label:<10} {}", style(name).cyan(), column.decisions_text().join("; ")));
        }
    }
    lines
}

fn record(record: &TopicRecord) -> String {
    let op = record.value["op"].as_str().unwrap_or_default();
    let row = cut(&fields(&record.value["after"]), WIDTH - 27);
    format!("   {:<20} {} {row}", style(&record.topic).cyan(), style(op).bold())
}

fn fields(record: &Value) -> String {
    let fields = record.as_object().into_iter().flatten();
    fields.map(|(name, value)| format!("{name}={}", cell(value, LONGEST_VALUE))).collect::<Vec<_>>().join(" ")
}

fn cell(value: &Value, width: usize) -> String {
    match value {
        Value::Object(_) => format!("{{{}}}", fields(value).replace(' ', ", ")),
        Value::String(text) => cut(text, width),
        other => other.to_string(),
    }
}

fn cut(text: &str, width: usize) -> String {
    console::truncate_str(text, width, "…").into_owned()
}
