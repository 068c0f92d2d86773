//! Debezium's snapshot modes, and its settings for single tables.

use orefine_source::oracle::Request;
use regex_automata::meta::Regex;

use super::draft::{ConfigDraft, items};
use super::expression;
use super::globs::{self, TableGlob};
use super::tables::Captured;

const MODE: &str = "snapshot.mode";
const OVERRIDES: &str = "snapshot.select.statement.overrides";

pub fn carry(draft: &mut ConfigDraft, captured: &Captured) {
    let mode = mode(draft);
    let listed = listed_tables(draft, captured, mode);
    draft.set("source.snapshot.mode", if listed.is_some() { "never" } else { mode });
    for (table, condition) in conditions(draft) {
        let mut entry = vec![
            ("tables", vec![globs::any_table_of(std::slice::from_ref(&table))].into()),
            ("where", condition.into()),
        ];
        if listed.iter().flatten().any(|glob| glob.covers(&table)) {
            entry.push(("mode", "initial".into()));
        }
        draft.push("source.snapshot.table", entry);
    }
    if let Some(listed) = listed {
        let tables = vec![globs::any_table_of(&listed)];
        draft.push("source.snapshot.table", [("tables", tables.into()), ("mode", "initial".into())]);
    }
    let threads = draft.take("snapshot.max.threads").and_then(|count| count.parse::<std::num::NonZeroU8>().ok());
    draft.set_some("source.snapshot.connections", threads.map(|count| count.get()));
    if draft.take("snapshot.query.mode").is_some_and(|mode| !mode.eq_ignore_ascii_case("select_all")) {
        draft.block("snapshot.query.mode", "Java classes do not run here; see `where` in [[source.snapshot.table]]");
    }
}

fn mode(draft: &mut ConfigDraft) -> &'static str {
    match draft.take(MODE).map_or("initial".to_owned(), |mode| mode.to_lowercase()).as_str() {
        "initial" => "initial",
        "initial_only" => "only",
        "no_data" | "schema_only" | "never" | "recovery" | "schema_only_recovery" => "never",
        "always" | "when_needed" => {
            draft.remark(MODE, "each table is read once; `orefine snapshot` reads it again");
            "initial"
        }
        "configuration_based" => {
            let mut flag = |name: &str| draft.take_flag(&format!("{MODE}.configuration.based.{name}")) == Some(true);
            let (reads_rows, streams) = (flag("snapshot.data"), flag("start.stream"));
            flag("snapshot.schema");
            if !reads_rows && !streams {
                draft.block(MODE, "the connector sent neither rows nor changes, and orefine would send the changes");
            }
            match (reads_rows, streams) {
                (true, true) => "initial",
                (true, false) => "only",
                (false, _) => "never",
            }
        }
        _ => {
            draft.block(MODE, "this mode has no counterpart; set `mode` in [source.snapshot]");
            "never"
        }
    }
}

/// The only tables to read, if the connector has such a list and reads any.
fn listed_tables(draft: &mut ConfigDraft, captured: &Captured, mode: &str) -> Option<Vec<TableGlob>> {
    const KEY: &str = "snapshot.include.collection.list";
    let list = draft.take(KEY).filter(|_| mode != "never")?;
    // These expressions match DATABASE.OWNER.TABLE.
    let names = expression::parse_list(&list).unwrap_or_default().into_iter().flat_map(|it| it.globs::<3>());
    let tables: Vec<TableGlob> =
        names.filter(|[database, ..]| captured.is_database(database)).map(|[_, rest @ ..]| rest.into()).collect();
    if tables.is_empty() || mode == "only" {
        draft.block(KEY, "name the tables to read in [[source.snapshot.table]], or every table is read");
        return None;
    }
    Some(tables)
}

/// The overrides that only choose rows. Any other may have left out or masked columns.
fn conditions(draft: &mut ConfigDraft) -> Vec<(TableGlob, String)> {
    let mut found = Vec::new();
    for name in items(&draft.take(OVERRIDES).unwrap_or_default()) {
        let key = format!("{OVERRIDES}.{name}");
        match draft.take(&key).and_then(|statement| condition(name, &statement)) {
            Some(entry) => found.push(entry),
            None => draft.block(
                &key,
                "it is not `SELECT * FROM` its table with a plain `WHERE`; \
                 choose the rows with `where` in [[source.snapshot.table]], and hide columns with a plugin",
            ),
        }
    }
    found
}

fn condition(name: &str, statement: &str) -> Option<(TableGlob, String)> {
    let select = r"(?is-u)^select\s+\*\s+from\s+([\w$#.]+)\s+where\s+(?u:(.+?))(?:\s+order\s+by\s+[\w$#,\s]+)?$";
    let select = Regex::new(select).expect("it is valid");
    let mut parts = select.create_captures();
    select.captures(statement, &mut parts);
    let (from, condition) = (&statement[parts.get_group(1)?.range()], &statement[parts.get_group(2)?.range()]);
    let (_, table) = name.rsplit_once('.')?;
    let owner = name.rsplit('.').nth(1)?;
    let request = Request::Snapshot { tables: vec![from.to_owned()], condition: Some(condition.to_owned()) };
    let is_plain = from.eq_ignore_ascii_case(&format!("{owner}.{table}")) && !condition.contains("${");
    (is_plain && request.to_body().is_ok()).then(|| ([owner.to_owned(), table.to_owned()].into(), condition.to_owned()))
}
