//! The audit as one page, for a reader who has never seen orefine. It has no script and fetches nothing.

use std::fmt::{self, Display, Write};

use super::report::{Attention, AuditReport, ColumnAudit, ExposureLevel, RowsSent, TableAudit};
use super::text::{origin, rights};
use crate::logging::one_line;

const STYLE: &str = include_str!("page.css");
const LIMITS: &str = include_str!("limits.html");
/// An index of the tables is shown only if there are at least this many.
const LEAST_FOR_AN_INDEX: usize = 6;

/// Escapes text for HTML. Every name on the page goes through this.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        one_line(self.0).chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", character as u32),
            _ => f.write_char(character),
        })
    }
}

pub fn page(report: &AuditReport) -> String {
    let mut page = String::new();
    write_page(&mut page, report).expect("a String takes any write");
    page
}

fn write_page(out: &mut String, report: &AuditReport) -> fmt::Result {
    let pipeline = Escaped(&report.pipeline);
    writeln!(
        out,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>Data audit: {pipeline}</title>\n<style>\n{STYLE}</style>\n<main>\n\
         <h1>What the pipeline <q>{pipeline}</q> lets out</h1>\n\
         <p>This pipeline copies changes from a database to other systems. For each column of its {}, this \
         page says whether the values leave the database, in what form, by which ways and under which rule. orefine {} \
         worked it out from the configuration and the tables' definitions. It shows no value.</p>",
        report.tables_text(),
        env!("CARGO_PKG_VERSION"),
    )?;
    if let Some(cause) = &report.awaits_acknowledgement {
        let lead =
            "This configuration is not in force. It reveals more than the last, and waits for an operator's consent:";
        writeln!(out, "<p class=\"notice\"><strong>{lead}</strong> {}.</p>", Escaped(cause))?;
    }
    write_attention(out, report)?;
    write_summary(out, report)?;
    writeln!(
        out,
        "<h2>Each column</h2>\n<p>Each change to a row leaves as a record, on a named stream that is called a topic. \
         <a href=\"#ways\">The ways out</a> are explained at the end.</p>"
    )?;
    report.tables.iter().enumerate().try_for_each(|(index, table)| write_table(out, index, table))?;
    if !report.excluded_tables.is_empty() {
        writeln!(out, "<h2>Excluded tables</h2>\n<p>No row of these leaves.</p>\n<ul class=\"names\">")?;
        report.excluded_tables.iter().try_for_each(|name| writeln!(out, "<li>{}</li>", Escaped(name)))?;
        writeln!(out, "</ul>")?;
    }
    write_plugins(out, report)?;
    write!(out, "{LIMITS}</main>\n</html>")
}

fn write_attention(out: &mut String, report: &AuditReport) -> fmt::Result {
    writeln!(out, "<h2>In the clear, and personal by name</h2>")?;
    if report.attention.is_empty() {
        return writeln!(
            out,
            "<p>None. Other columns may still hold personal data, since only names were looked at.</p>"
        );
    }
    writeln!(out, "<p>Look at these first. They leave unchanged, and their names suggest personal data.</p>")?;
    open_table(out, "attention", &["Table", "Columns"])?;
    for of_table in report.attention.chunk_by(|left, right| left.table == right.table) {
        let index = report.tables.partition_point(|table| table.name < of_table[0].table);
        let column = |it: &Attention| format!("<b>{}</b> <small>({})</small>", Escaped(&it.column), it.looks_like);
        let columns = of_table.iter().map(column).collect::<Vec<_>>().join(", ");
        writeln!(out, "<tr><td>{}</td><td>{columns}</td></tr>", link(index, &report.tables[index]))?;
    }
    writeln!(out, "</tbody></table>")
}

fn write_summary(out: &mut String, report: &AuditReport) -> fmt::Result {
    writeln!(out, "<h2>Summary</h2>")?;
    open_table(out, "summary", &["Form", "Columns", "Meaning"])?;
    let is_used = |exposure| report.tables.iter().flat_map(|table| &table.columns).any(|it| it.exposure == exposure);
    for exposure in ExposureLevel::OF_SOURCES.into_iter().chain([ExposureLevel::Derived]) {
        if matches!(exposure, ExposureLevel::Rewritten | ExposureLevel::Derived) && !is_used(exposure) {
            continue;
        }
        let meaning = match exposure {
            ExposureLevel::Clear => "The values leave unchanged.",
            ExposureLevel::Rewritten => {
                "A plugin of the operator's own writes something of its own, which may show any amount."
            }
            ExposureLevel::Partial => {
                "A part of each value leaves, such as its last digits, its year or some of a document."
            }
            ExposureLevel::Pseudonym => {
                "A stand-in leaves. Equal values get the same one, and whoever has the secret can link it back."
            }
            ExposureLevel::Derived => {
                "A plugin makes it of other columns. It shows no more than this page says of those."
            }
            ExposureLevel::Hidden => "The values do not leave. A record may still show whether there is one.",
        };
        let count = if exposure == ExposureLevel::Derived { String::new() } else { report.count(exposure).to_string() };
        writeln!(out, "<tr><td>{}</td><td>{count}</td><td>{meaning}</td></tr>", badge(exposure))?;
    }
    writeln!(out, "</tbody></table>\n<p>{}</p>", Escaped(&report.metadata_text()))?;
    if report.tables.len() < LEAST_FOR_AN_INDEX {
        return Ok(());
    }
    writeln!(out, "<h2>Tables</h2>\n<ul class=\"names\">")?;
    for (index, table) in report.tables.iter().enumerate() {
        let all = table.columns.iter().filter(|column| column.data_type.is_some()).count();
        let note = match table.rows {
            RowsSent::None => "withheld".into(),
            _ => format!("{} of {all} clear", table.count(ExposureLevel::Clear)),
        };
        writeln!(out, "<li>{} <small>{note}</small></li>", link(index, table))?;
    }
    writeln!(out, "</ul>")
}

fn write_table(out: &mut String, index: usize, table: &TableAudit) -> fmt::Result {
    writeln!(
        out,
        "<section>\n<h3 id=\"t{index}\">{}</h3>\n<p>{}</p>",
        Escaped(&table.name),
        Escaped(&table.rows_text())
    )?;
    for cause in &table.exceptions {
        writeln!(out, "<p class=\"notice\"><strong>Acknowledged exception:</strong> {}.</p>", Escaped(cause))?;
    }
    open_table(out, "columns", &["Column", "Form", "How it leaves", "Rule"])?;
    for column @ ColumnAudit { name, data_type, exposure, .. } in &table.columns {
        let needs_a_look = *exposure == ExposureLevel::Clear && column.looks_like.is_some();
        writeln!(
            out,
            "<tr{}><th scope=\"row\">{} <small>{}</small></th><td>{}</td><td>{}</td><td>{}</td></tr>",
            if needs_a_look { " class=\"look\"" } else { "" },
            Escaped(name),
            Escaped(data_type.as_deref().unwrap_or("made by a plugin")),
            badge(*exposure),
            lines(&column.leaves_text(), "it does not leave"),
            lines(&column.decisions_text(), "none"),
        )?;
    }
    writeln!(out, "</tbody></table>\n</section>")
}

fn write_plugins(out: &mut String, report: &AuditReport) -> fmt::Result {
    writeln!(out, "<h2>Plugins</h2>")?;
    if report.plugins.is_empty() {
        return writeln!(out, "<p>There is none, so nothing is masked.</p>");
    }
    writeln!(
        out,
        "<p>Each row passes through these programs, in this order. They run in a sandbox, and can reach only what is \
         listed. The fingerprint identifies the exact program.</p>"
    )?;
    open_table(out, "plugins", &["Name", "Program, and its SHA-256 fingerprint", "Rights"])?;
    for plugin in &report.plugins {
        writeln!(
            out,
            "<tr><th scope=\"row\">{}</th><td>{}<br><code>{}</code></td><td>{}</td></tr>",
            Escaped(&plugin.name),
            Escaped(&origin(plugin)),
            Escaped(&plugin.sha256),
            lines(&rights(plugin), ""),
        )?;
    }
    writeln!(out, "</tbody></table>")
}

fn open_table(out: &mut String, class: &str, headings: &[&str]) -> fmt::Result {
    let headings: String = headings.iter().map(|heading| format!("<th scope=\"col\">{heading}</th>")).collect();
    writeln!(out, "<table class=\"{class}\"><thead><tr>{headings}</tr></thead><tbody>")
}

fn link(index: usize, table: &TableAudit) -> String {
    format!("<a href=\"#t{index}\">{}</a>", Escaped(&table.name))
}

fn badge(exposure: ExposureLevel) -> String {
    format!("<span class=\"badge {0}\">{0}</span>", exposure.label())
}

fn lines(lines: &[String], if_none: &str) -> String {
    if lines.is_empty() {
        return format!("<small>{if_none}</small>");
    }
    lines.iter().map(|line| Escaped(line).to_string()).collect::<Vec<_>>().join("<br>")
}
