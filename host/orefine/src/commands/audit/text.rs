//! The audit for a terminal.

use std::fmt::Write;

use console::{Alignment, measure_text_width, pad_str, style};
use orefine_plugin::PluginSummary;

use super::report::{Attention, AuditReport, ExposureLevel, TableAudit};
use crate::logging::one_line;

pub fn render(report: &AuditReport) -> String {
    let counts = ExposureLevel::OF_SOURCES.map(|exposure| format!("{} {}", report.count(exposure), exposure.label()));
    let mut text = heading(&format!("What the pipeline {} lets out", report.pipeline));
    let _ = writeln!(text, "  The columns of {}: {}.", report.tables_text(), counts.join(", "));
    let _ = writeln!(text, "  {}", one_line(&report.metadata_text()));
    if let Some(cause) = &report.awaits_acknowledgement {
        let _ = writeln!(text, "  This config does not run until it is acknowledged: {}", one_line(cause));
    }
    if !report.attention.is_empty() {
        text += &heading("In the clear, and personal by name");
        let row = |it: &Attention| vec![format!("{}.{}", it.table, it.column), it.looks_like.to_owned()];
        text += &grid(report.attention.iter().map(row).collect());
    }
    text.extend(report.tables.iter().map(table));
    if !report.excluded_tables.is_empty() {
        text += &heading("Excluded tables, of which no row leaves");
        text += &grid(report.excluded_tables.iter().map(|name| vec![name.clone()]).collect());
    }
    if !report.plugins.is_empty() {
        text += &heading("Plugins, in order");
        let row = |it: &PluginSummary| {
            vec![it.name.clone(), origin(it), format!("sha256:{}", it.sha256), rights(it).join("; ")]
        };
        text += &grid(report.plugins.iter().map(row).collect());
    }
    text.trim().to_owned()
}

pub fn origin(plugin: &PluginSummary) -> String {
    format!("{} {} ({})", plugin.plugin, plugin.version, if plugin.bundled { "bundled" } else { "your own" })
}

pub fn rights(plugin: &PluginSummary) -> Vec<String> {
    let mut rights = Vec::from_iter(plugin.store.iter().map(|store| format!("stores objects in {store}")));
    rights.extend(plugin.http.iter().map(|host| format!("sends requests to {host}")));
    if rights.is_empty() {
        rights.push("no store and no network".to_owned());
    }
    rights.extend(plugin.may_read.iter().map(|columns| format!("reads only {}", columns.join(", "))));
    rights.extend(
        (plugin.logs_messages && !plugin.bundled).then(|| "logs its own messages, which may quote rows".into()),
    );
    if plugin.drops_failures {
        rights.push("a change that it fails on is dropped".to_owned());
    }
    rights
}

fn table(table: &TableAudit) -> String {
    let rows = table.columns.iter().map(|column| {
        let data_type = column.data_type.clone().unwrap_or_else(|| "(made by a plugin)".into());
        let (leaves, decisions) = (column.leaves_text().join("; "), column.decisions_text().join("; "));
        let decisions = if decisions.is_empty() { "no rule".into() } else { decisions };
        vec![column.name.clone(), data_type, column.exposure.label().into(), decisions, leaves]
    });
    let exceptions = table.exceptions.iter().map(|cause| format!("Acknowledged exception: {cause}."));
    let notes = std::iter::once(table.rows_text()).chain(exceptions).map(|note| vec![note]);
    heading(&table.name) + &grid(notes.collect()) + &grid(rows.collect())
}

fn heading(title: &str) -> String {
    format!("\n{}\n", style(one_line(title)).bold())
}

/// Indented lines whose cells are aligned.
fn grid(mut rows: Vec<Vec<String>>) -> String {
    rows.iter_mut().flatten().for_each(|cell| *cell = one_line(cell));
    let width = |index: usize| rows.iter().map(|row| measure_text_width(&row[index])).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None)).collect();
        format!("  {}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
