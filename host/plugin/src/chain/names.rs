//! The names of tables and columns in the config. A misspelt one would leave a column in the clear.
//!
//! A name must match something when it first appears. After that DDL may take its column away, and the
//! publication sees to it that nothing is revealed by that.

use std::collections::BTreeSet;
use std::sync::Arc;

use orefine_model::settings::{Pattern, TableFilter};
use orefine_model::{Error, Namespace, Result, StateRecord, StoredState, Table, TableName};
use orefine_publication::digest;
use serde::{Deserialize, Serialize};

use crate::config::suggest;
use crate::plugin::Plugin;

pub const NAMES_STATE: Namespace = Namespace::small("plugins/names");

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KnownNames {
    /// A digest of each name that the config had, with its place there.
    accepted: BTreeSet<String>,
    /// The table and columns after the DDL that the pipeline stopped at. The config may name them ahead of it.
    awaited: Option<(TableName, Vec<String>)>,
}

/// A name in the config.
struct Name {
    digest: String,
    /// The plugin that has it, if it is not in `[source]`.
    plugin: Option<String>,
    /// What is wrong with it if it is new.
    mismatch: Option<Error>,
}

impl KnownNames {
    /// `None` if nothing is stored: before the first start, and after version 0.1.
    pub fn read(state: &StoredState) -> Result<Option<Self>> {
        NAMES_STATE.read(state)
    }

    pub fn to_record(&self) -> StateRecord {
        NAMES_STATE.record(self)
    }

    #[must_use]
    pub fn awaiting(self, table: &Table) -> Self {
        let columns = table.columns.iter().map(|column| column.name.clone()).collect();
        Self { awaited: Some((table.name.clone(), columns)), ..self }
    }

    /// Refuses a new name that matches nothing, and returns the names to store. `has_run` tells which plugins
    /// version 0.1 accepted, which stored nothing more of their names.
    pub fn check(
        known: Option<&Self>,
        plugins: &[Plugin],
        (captured, tables): (&TableFilter, &[Arc<Table>]),
        has_run: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let awaited = known.and_then(|known| known.awaited.as_ref());
        let table_names: Vec<_> = tables.iter().map(|table| &table.name).chain(awaited.map(|it| &it.0)).collect();
        let table = |pattern: &Pattern, setting: &str| {
            (!table_names.iter().any(|name| pattern.matches_table(name))).then(|| {
                let names: Vec<_> = table_names.iter().map(ToString::to_string).collect();
                Error::usage(format!("`{pattern}` in {setting} matches no captured table"))
                    .with_remedy(suggest(pattern.as_str(), names.iter().map(String::as_str)))
            })
        };
        let mut names = Vec::new();
        for pattern in &captured.include {
            let mismatch = table(pattern, "[source] tables");
            names.push(Name { digest: digest(&["source", pattern.as_str()]), plugin: None, mismatch });
        }
        for plugin in plugins {
            let config = &plugin.config;
            let scope = digest(&config.tables.iter().map(Pattern::as_str).collect::<Vec<_>>());
            let mut add = |setting: &str, name: &str, mismatch| {
                let digest = digest(&[plugin.own_name().as_str(), setting, name]);
                names.push(Name { digest, plugin: Some(plugin.name.clone()), mismatch });
            };
            config.tables.iter().for_each(|pattern| add("tables", pattern.as_str(), table(pattern, "`tables`")));
            for pattern in config.exclude.iter().filter(|it| !it.as_str().contains(['*', '?', '[', '{'])) {
                add("exclude", pattern.as_str(), table(pattern, "`exclude`"));
            }
            let awaited = awaited.filter(|(table, _)| config.covers(table)).map_or(&[][..], |(_, columns)| columns);
            for (name, &has_matched) in &plugin.selected {
                let is_awaited = || Pattern::new(name).is_ok_and(|it| awaited.iter().any(|column| it.matches(column)));
                add(&scope, name, (!has_matched && !is_awaited()).then(|| no_such_column(name, plugin, tables)));
            }
        }
        for Name { digest, plugin, mismatch } in &names {
            let is_old = match known {
                Some(known) => known.accepted.contains(digest),
                // The source checks its own patterns at a first start.
                None => plugin.as_deref().is_none_or(&has_run),
            };
            match (mismatch, plugin) {
                (None, _) => {}
                (Some(error), _) if is_old => tracing::info!(plugin, "{}", error.cause()),
                (Some(error), Some(plugin)) => return Err(error.clone().at(format_args!("plugin `{plugin}`"))),
                (Some(error), None) => return Err(error.clone()),
            }
        }
        Ok(Self { accepted: names.into_iter().map(|name| name.digest).collect(), awaited: None })
    }
}

fn no_such_column(name: &str, plugin: &Plugin, tables: &[Arc<Table>]) -> Error {
    let covered = tables.iter().filter(|table| plugin.config.covers(&table.name));
    let columns = covered.flat_map(|table| &table.columns).map(|column| column.name.as_str());
    let ahead = "To name a column that DDL will bring, join it to one that is there, as in \"{OLD,NEW}\"";
    Error::usage(format!("`{name}` in `config` matches no column of the plugin's tables"))
        .with_remedy(format!("{}\n        {ahead}", suggest(name, columns)))
}
