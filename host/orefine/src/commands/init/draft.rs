//! A config in the making, the connector's settings that are still to be carried, and what could not be.
//!
//! Secrets are never copied, and a remark names a setting without its value.

use std::collections::BTreeSet;

use toml::{Table, Value};

use super::connector::Settings;

/// A key that no config may have, so that one which would reveal data does not load.
const UNRESOLVED: &str = "remove_when_these_are_dealt_with";

pub struct Draft {
    left: Settings,
    config: Table,
    /// A setting, and why it was not carried or what differs.
    remarks: Vec<(String, String)>,
    /// Those of them that kept data from consumers.
    unresolved: Vec<String>,
    variables: BTreeSet<String>,
}

impl Draft {
    pub fn new(left: Settings) -> Self {
        let config = Table::from_iter([("version".to_owned(), 1.into())]);
        Self { left, config, remarks: Vec::new(), unresolved: Vec::new(), variables: BTreeSet::new() }
    }

    pub fn take(&mut self, key: &str) -> Option<String> {
        self.left.shift_remove(key)
    }

    /// Takes all of `keys`, and gives the value of the first that is set.
    pub fn take_first(&mut self, keys: &[&str]) -> Option<String> {
        keys.iter().fold(None, |first, key| first.or(self.take(key)))
    }

    /// Takes each setting whose key starts with `prefix`, with the rest of its key.
    pub fn take_all(&mut self, prefix: &str) -> Vec<(String, String)> {
        let taken = self.left.extract_if(.., |key, _| key.starts_with(prefix));
        taken.map(|(key, value)| (key[prefix.len()..].to_owned(), value)).collect()
    }

    pub fn take_flag(&mut self, key: &str) -> Option<bool> {
        self.take_as(key, |value| value.to_lowercase().parse().ok())
    }

    pub fn take_number(&mut self, key: &str) -> Option<i64> {
        self.take_as(key, |value| value.parse().ok())
    }

    /// Takes a setting whose value `read` knows. Any other is remarked on.
    pub fn take_as<T>(&mut self, key: &str, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let found = read(&self.take(key)?);
        if found.is_none() {
            self.remark(key, "this value has no counterpart, so the default holds");
        }
        found
    }

    /// Carries a setting whose values, in any case, are the first of each pair.
    pub fn choose(&mut self, key: &str, path: &str, choices: &[(&str, &str)]) {
        let chosen = self.take_as(key, |value| choices.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(value)));
        self.set_some(path, chosen.map(|&(_, ours)| ours));
    }

    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        let (table, key) = self.table_at(path);
        table.insert(key.to_owned(), value.into());
    }

    pub fn set_some(&mut self, path: &str, value: Option<impl Into<Value>>) {
        value.into_iter().for_each(|value| self.set(path, value));
    }

    /// Adds to an array of tables.
    pub fn push<const N: usize>(&mut self, path: &str, entries: [(&str, Value); N]) {
        let (table, key) = self.table_at(path);
        let entry = Value::Table(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect());
        table
            .entry(key)
            .or_insert(Value::Array(Vec::new()))
            .as_array_mut()
            .expect("only `push` makes this key")
            .push(entry);
    }

    fn table_at<'a>(&mut self, path: &'a str) -> (&mut Table, &'a str) {
        let (tables, key) = path.rsplit_once('.').unwrap_or(("", path));
        let table = tables.split_terminator('.').fold(&mut self.config, |table, name| {
            table.entry(name).or_insert(Table::new().into()).as_table_mut().expect("no path runs through a value")
        });
        (table, key)
    }

    /// `${NAME}`, which the operator is told to set.
    pub fn variable(&mut self, name: &str) -> String {
        self.variables.insert(name.to_owned());
        format!("${{{name}}}")
    }

    /// The text itself, unless it is missing or comes from one of Kafka Connect's config providers.
    pub fn text_or_variable(&mut self, text: Option<String>, name: &str) -> String {
        match text {
            Some(text) if !text.contains("${") => text,
            _ => self.variable(name),
        }
    }

    pub fn remark(&mut self, key: &str, remark: impl Into<String>) {
        self.remarks.push((key.escape_debug().to_string(), remark.into()));
    }

    /// For a setting that may have hidden data: the config will not load until someone has looked.
    pub fn block(&mut self, key: &str, remark: impl Into<String>) {
        self.remark(key, remark);
        self.unresolved.push(key.to_owned());
    }

    /// Remarks on each setting that starts with one of `prefixes`.
    pub fn dismiss(&mut self, prefixes: &[&str], remark: &str) {
        for prefix in prefixes {
            self.take_all(prefix).iter().for_each(|(rest, _)| self.remark(&format!("{prefix}{rest}"), remark));
        }
    }

    /// Remarks on all that no one took.
    pub fn finish(mut self) -> Self {
        self.take("connector.class");
        self.dismiss(&[""], "no counterpart");
        if !self.unresolved.is_empty() {
            self.unresolved.dedup();
            self.set(UNRESOLVED, self.unresolved.clone());
        }
        self
    }

    pub fn report(&self) -> String {
        let mut report = String::new();
        if !self.remarks.is_empty() {
            report += "\nSettings that were not carried over, or that act differently:\n";
            report.extend(self.remarks.iter().map(|(key, remark)| format!("  {key}: {remark}\n")));
        }
        if !self.unresolved.is_empty() {
            report += &format!(
                "\nSome of those may have hidden data, so the config does not load until you remove `{UNRESOLVED}`.\n"
            );
        }
        if !self.variables.is_empty() {
            report +=
                &format!("\nSet in the environment: {}\n", Vec::from_iter(self.variables.iter().cloned()).join(", "));
        }
        report
            + "\nTo take over the connector's topics, set `start_scn` and turn the snapshot off: see docs/migrating.md.\n"
    }

    pub fn config_text(&self) -> String {
        let comments: String =
            self.report().lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect();
        format!("# Made by `orefine init --from`.\n{comments}\n{}", self.config)
    }
}

/// The parts of a list that commas separate.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// A connector's name as one that can start a topic's.
pub fn pipeline_name(name: &str) -> String {
    let legal =
        |character: char| if character.is_ascii_alphanumeric() || ".-".contains(character) { character } else { '_' };
    name.chars().map(legal).collect()
}

/// What Oracle's own client takes of a JDBC URL: all after the login, without Java's properties.
pub fn connect_string(url: &str) -> String {
    let address = url.split('?').next().unwrap_or(url);
    let address = address.rsplit_once('@').map_or(address, |(_, address)| address).trim_start_matches("//");
    match address.split(':').collect::<Vec<_>>()[..] {
        [host, port, sid] if !address.contains(['/', '(']) => {
            format!("(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST={host})(PORT={port}))(CONNECT_DATA=(SID={sid})))")
        }
        _ => address.to_owned(),
    }
}
