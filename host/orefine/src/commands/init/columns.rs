//! Debezium's masks and column filters, as plugins.

use indexmap::IndexMap;
use toml::{Table, Value};

use super::draft::Draft;
use super::glob;

const NO_GLOBS: &str = "its expressions cannot be written as globs over tables and columns; add the plugin yourself";
/// Far above any column's length.
const LONGEST_MASK: usize = 32_767;

/// `captured` holds the globs of `source.tables`.
pub fn carry(draft: &mut Draft, captured: &[String]) {
    for key in ["column.exclude.list", "column.blacklist"] {
        if let Some(list) = draft.take(key) {
            add_plugins(draft, key, &list, "columns", "drop", Table::new());
        }
    }
    for key in ["column.include.list", "column.whitelist"] {
        if let Some(list) = draft.take(key) {
            keep(draft, key, &list, captured);
        }
    }
    for (rest, list) in draft.take_all("column.mask.hash") {
        // The rest of the key holds the salt.
        let key = format!("column.mask.hash{}", rest.split(".with.salt").next().unwrap_or_default());
        let settings = [("method", "hash".into()), ("key", draft.variable("MASK_KEY").into())];
        mask(draft, &key, &list, settings);
        draft.remark(&key, "carried as HMAC-SHA-256, so a value's hash is not the one that the connector gave it");
    }
    for (key, length, list) in with_lengths(draft, "column.mask.with.") {
        mask(draft, &key, &list, [("method", "redact".into()), ("replacement", "*".repeat(length).into())]);
    }
    for (key, length, list) in with_lengths(draft, "column.truncate.to.") {
        mask(draft, &key, &list, [("method", "partial".into()), ("keep_first", (length as i64).into())]);
        draft.remark(&key, "carried as a partial mask, which hides the rest of the text rather than cutting it off");
    }
}

/// The settings `PREFIX<length>.chars`.
fn with_lengths(draft: &mut Draft, prefix: &str) -> Vec<(String, usize, String)> {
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

fn mask(draft: &mut Draft, key: &str, list: &str, settings: [(&str, Value); 2]) {
    let settings = settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    add_plugins(draft, key, list, "mask", "columns", settings);
}

/// The connector sends no column of a table that the list leaves out, and a plugin would send them all.
fn keep(draft: &mut Draft, key: &str, list: &str, captured: &[String]) {
    let tables: Vec<String> =
        by_table(list).unwrap_or_default().into_keys().map(|table| table.to_uppercase()).collect();
    let covers_all = tables == ["*"] || captured.iter().all(|table| tables.contains(&table.to_uppercase()));
    let may_overlap = tables.len() > 1 && tables.iter().any(|table| table.contains(['*', '?', '[']));
    add_plugins(draft, key, list, "columns", "keep", Table::new());
    if !tables.is_empty() && (!covers_all || may_overlap) {
        draft
            .block(key, "check that exactly one `columns` plugin applies to each table: one without any is sent whole");
    }
}

fn add_plugins(draft: &mut Draft, key: &str, list: &str, plugin: &str, setting: &str, others: Table) {
    let Some(tables) = by_table(list) else { return draft.block(key, NO_GLOBS) };
    for (table, columns) in tables {
        let config: Table = [(setting.to_owned(), columns.into())].into_iter().chain(others.clone()).collect();
        draft.push("plugin", [("use", plugin.into()), ("tables", vec![table].into()), ("config", config.into())]);
    }
}

fn by_table(list: &str) -> Option<IndexMap<String, Vec<String>>> {
    let mut tables = IndexMap::<_, Vec<_>>::new();
    for glob in glob::globs(list)? {
        let (table, column) = glob::table_and_column(&glob)?;
        tables.entry(table).or_default().push(column);
    }
    Some(tables)
}
