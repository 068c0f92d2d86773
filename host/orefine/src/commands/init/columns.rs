//! Debezium's masks and column filters, as plugins.

use indexmap::IndexMap;
use toml::{Table, Value};

use super::draft::ConfigDraft;
use super::expression::{self, Expression};
use super::globs::{self, TableGlob};
use super::tables::Captured;

const NO_GLOBS: &str = "no globs match exactly the OWNER.TABLE.COLUMN that it matches; add the plugin yourself";
/// Far above any column's length.
const LONGEST_MASK: usize = 32_767;

/// A glob over tables, and one over their columns.
type ColumnGlob = (TableGlob, String);

pub fn carry(draft: &mut ConfigDraft, captured: &Captured) {
    for (rest, list) in draft.take_all("column.mask.hash") {
        let key = format!("column.mask.hash{rest}");
        let settings = [("method", "hash".into()), ("key", draft.variable("MASK_KEY").into())];
        mask(draft, &key, &list, captured, settings);
        draft.remark(&key, "carried as HMAC-SHA-256, so a value's hash is not the one that the connector gave it");
    }
    for (key, length, list) in with_lengths(draft, "column.mask.with.") {
        mask(draft, &key, &list, captured, [("method", "redact".into()), ("replacement", "*".repeat(length).into())]);
    }
    for (key, length, list) in with_lengths(draft, "column.truncate.to.") {
        if length == 0 {
            draft.block(&key, "nothing can be cut to no characters; add the `mask` plugin yourself");
            continue;
        }
        hide(draft, &key, &list, captured, "policy", |columns| truncating_policy(columns, length));
        let remark =
            "carried as a `policy` that cuts only text. If it matches another column, put a `clear` rule first";
        draft.remark(&key, remark);
    }
    // These come last, since a mask must find its column even if the connector also left that out.
    for key in ["column.exclude.list", "column.blacklist"] {
        if let Some(list) = draft.take(key) {
            hide(draft, key, &list, captured, "columns", |columns| Table::from_iter([("drop".into(), columns)]));
        }
    }
    for key in ["column.include.list", "column.whitelist"] {
        if let Some(list) = draft.take(key) {
            keep(draft, key, &list, captured);
        }
    }
}

/// A policy that cuts the columns, and lets all else through as the connector did.
fn truncating_policy(columns: Value, length: usize) -> Table {
    let columns = columns.as_array().into_iter().flatten().filter_map(Value::as_str);
    let (columns, to) = (Vec::from_iter(columns.map(|column| format!("*.{column}"))), format!("{length} characters"));
    toml::toml! {
        user = "clear"
        rules = [{ columns = columns, method = "truncate", to = to }, { columns = ["*.*"], method = "clear" }]
    }
}

/// The settings `PREFIX<length>.chars`.
fn with_lengths(draft: &mut ConfigDraft, prefix: &str) -> Vec<(String, usize, String)> {
    let mut found = Vec::new();
    for (rest, list) in draft.take_all(prefix) {
        let key = format!("{prefix}{rest}");
        match rest
            .strip_suffix(".chars")
            .and_then(|length| length.parse().ok())
            .filter(|&length| length <= LONGEST_MASK)
        {
            Some(length) => found.push((key, length, list)),
            None => draft.block(&key, "its length cannot be read; add the `mask` plugin yourself"),
        }
    }
    found
}

fn mask(draft: &mut ConfigDraft, key: &str, list: &str, captured: &Captured, settings: [(&str, Value); 2]) {
    let config = |columns| {
        let entries = [("columns", columns)].into_iter().chain(settings.clone());
        entries.map(|(key, value)| (key.to_owned(), value)).collect()
    };
    hide(draft, key, list, captured, "mask", config);
}

/// Adds `plugin` for each set of tables in which the list matches columns.
fn hide(
    draft: &mut ConfigDraft,
    key: &str,
    list: &str,
    captured: &Captured,
    plugin: &str,
    config: impl Fn(Value) -> Table,
) {
    let each = |list: Vec<Expression>| list.iter().map(|it| hidden(it, captured)).collect::<Option<Vec<_>>>();
    let Some(expressions) = expression::parse_list(list).and_then(each) else { return draft.block(key, NO_GLOBS) };
    let mut entries = IndexMap::<String, Vec<String>>::new();
    for globs in expressions {
        let groups = by_tables(globs);
        match groups.len() {
            0 => draft.remark(key, "an expression that matches no captured table is left out"),
            1 => {}
            _ => draft.block(
                key,
                "an expression became several plugins, as a bare `.` or `.*` also matches across names; \
                 remove those for tables that do not exist",
            ),
        }
        for (tables, columns) in groups {
            entries.entry(tables).or_default().push(globs::any_of(columns));
        }
    }
    for (tables, columns) in entries {
        draft.add_plugin(plugin, Some(tables), config(columns.into()));
    }
}

/// The columns of captured tables that an expression hides. A mask may also name the database before the owner.
fn hidden(expression: &Expression, captured: &Captured) -> Option<Vec<ColumnGlob>> {
    let qualified = expression.globs::<4>().into_iter().filter(|[database, ..]| captured.is_database(database));
    let mut globs = column_globs(expression);
    globs.extend(qualified.map(|[_, owner, table, column]| ([owner, table].into(), column)));
    let most_names = if captured.database.is_some() { 4 } else { 3 };
    if globs.is_empty() || expression.has_more_names_than(most_names) {
        return None;
    }
    globs.retain(|(table, _)| captured.may_have(table));
    // What seems to match nothing may begin with the name of the database, which the config does not give.
    let is_in_doubt = globs.is_empty() && captured.database.is_none() && !expression.globs::<4>().is_empty();
    (!is_in_doubt).then_some(globs)
}

fn column_globs(expression: &Expression) -> Vec<ColumnGlob> {
    expression.globs::<3>().into_iter().map(|[owner, table, column]| ([owner, table].into(), column)).collect()
}

/// The globs over columns, under one glob over the tables that they apply to.
fn by_tables(globs: Vec<ColumnGlob>) -> IndexMap<String, Vec<String>> {
    let mut by_column = IndexMap::<String, Vec<TableGlob>>::new();
    for (table, column) in globs {
        let tables = by_column.entry(column).or_default();
        if !tables.iter().any(|known| known.covers(&table)) {
            tables.retain(|known| !table.covers(known));
            tables.push(table);
        }
    }
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (column, tables) in by_column {
        groups.entry(globs::any_table_of(&tables)).or_default().push(column);
    }
    groups
}

/// Each captured table needs exactly one plugin. With none it would be sent whole, where the connector sent none of
/// its columns, and two would keep only what both name.
fn keep(draft: &mut ConfigDraft, key: &str, list: &str, captured: &Captured) {
    let expressions = expression::parse_list(list).filter(|list| !list.iter().any(|it| it.has_more_names_than(3)));
    let Some(expressions) = expressions else { return draft.block(key, NO_GLOBS) };
    let globs: Vec<ColumnGlob> = expressions.iter().flat_map(column_globs).collect();
    let mut by_columns = IndexMap::<String, Vec<TableGlob>>::new();
    let mut is_exact = true;
    for (index, table) in captured.tables.iter().enumerate() {
        let (whole, part): (Vec<_>, Vec<_>) =
            globs.iter().filter(|(glob, _)| glob.may_overlap(table)).partition(|(glob, _)| glob.covers(table));
        let overlaps = captured.tables[..index].iter().any(|other| other != table && other.may_overlap(table));
        is_exact &= part.is_empty() && !whole.is_empty() && !overlaps;
        if !whole.is_empty() {
            let columns = globs::any_of(whole.into_iter().map(|(_, column)| column.clone()));
            by_columns.entry(columns).or_default().push(table.clone());
        }
    }
    for (columns, tables) in by_columns {
        let config = Table::from_iter([("keep".into(), vec![columns].into())]);
        draft.add_plugin("columns", Some(globs::any_table_of(&tables)), config);
    }
    if !is_exact {
        draft.block(key, "give each table exactly one `columns` plugin with `keep`: one that has none is sent whole");
    } else if draft.peek("message.key.columns").is_some() {
        draft
            .block(key, "`keep` also sends the primary key, which `message.key.columns` replaced; set `key` beside it");
    }
}
