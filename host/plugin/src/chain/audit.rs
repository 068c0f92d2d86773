//! What the chain can tell an audit: its plugins, and what each does with each column.

use std::sync::Arc;

use orefine_model::{Result, StoredState, Table, TableName};
use orefine_publication::{Decision, Outline};
use serde::Serialize;

use super::names::KnownNames;
use super::{CHAIN_STATE, Chain, as_config_error, plan_all};
use crate::plan::{Behaviour, Plan, Rule};
use crate::plugin::Plugin;
use crate::{OnError, PluginFile};

/// A plugin's identity and rights. It has none of the plugin's settings, which can hold secrets and values.
#[derive(Clone, Debug, Serialize)]
pub struct PluginSummary {
    pub name: String,
    /// The name that the plugin gives itself.
    pub plugin: String,
    pub version: String,
    pub sha256: String,
    /// The host knows what a bundled plugin writes. Any other plugin's output is assumed to reveal all that it reads.
    pub bundled: bool,
    /// The columns that it may read, if the config limits them.
    pub may_read: Option<Vec<String>>,
    pub store: Option<String>,
    /// Schemes, hosts and ports.
    pub http: Vec<String>,
    /// Whether its own messages, which may quote rows, reach the log.
    pub logs_messages: bool,
    /// Whether a change that it fails on is dropped.
    pub drops_failures: bool,
}

impl Chain {
    /// What the config would publish of the tables, even if the publication would stop it. Nothing is adopted or
    /// stored.
    pub fn outlines_for_audit(&mut self, tables: &[Arc<Table>], state: &StoredState) -> Result<Vec<Arc<Outline>>> {
        let (names, record) = (KnownNames::read(state)?, CHAIN_STATE.read(state)?);
        let planned = plan_all(&mut self.current, tables, &self.options, names.as_ref(), record.as_ref());
        Ok(planned.map_err(as_config_error)?.outlines())
    }

    pub fn plugins(&self) -> Vec<PluginSummary> {
        self.current.plugins.iter().map(summarize).collect()
    }

    /// The tables that exist, and that `[source] exclude` leaves out.
    pub fn excluded_tables(&self) -> Vec<TableName> {
        self.options.source_names.excluded()
    }

    /// Whether records go without the name of the database user who made the change.
    pub fn hides_user(&self) -> bool {
        self.current.hides_user()
    }
}

fn summarize(plugin: &Plugin) -> PluginSummary {
    let config = &plugin.config;
    // A URL's login and query can be secrets.
    let without_secrets = |store: &String| match url::Url::parse(store) {
        Ok(url) if url.has_host() => format!("{}://{}{}", url.scheme(), url.host_str().unwrap_or_default(), url.path()),
        _ => store.clone(),
    };
    PluginSummary {
        name: plugin.name.clone(),
        plugin: plugin.own_name(),
        version: plugin.manifest.version.clone(),
        sha256: plugin.manifest.sha256.clone(),
        bundled: matches!(config.file, PluginFile::Bundled(_)),
        may_read: config.columns.as_ref().map(|patterns| patterns.iter().map(ToString::to_string).collect()),
        store: config.grants.store.as_ref().map(without_secrets),
        http: config.grants.http.iter().map(|grant| grant.origin()).collect(),
        logs_messages: config.show_messages,
        drops_failures: config.on_error != OnError::Stop,
    }
}

/// What a plan does with one column or field. If the plugin is a policy, `ruling` has the rules that apply to it.
pub(super) fn decisions(plugin: &Plugin, plan: &Plan, number: usize, ruling: &[(usize, &Rule)]) -> Vec<Decision> {
    let (draft, node) = (&plan.draft, &plan.draft.nodes[number]);
    let decision = |rule, action: &str| Decision { plugin: plugin.name.clone(), rule, action: action.to_owned() };
    if !ruling.is_empty() {
        let action = |rule: &Rule| match rule.paths.is_empty() {
            true => rule.method.clone(),
            false => format!("{} {}", rule.method, rule.paths.join(" ")),
        };
        return ruling.iter().map(|&(number, rule)| decision(Some(number), &action(rule))).collect();
    }
    let (is_removed, is_written) = (draft.ancestry(number).any(|it| draft.nodes[it].is_removed), node.slot.is_some());
    let action = match &plugin.behaviour {
        Behaviour::Policy(_) if is_removed => "unlisted",
        _ if is_removed => "drop",
        _ if node.is_added() => "add",
        Behaviour::Mask(_) if is_written => {
            plugin.config.config.0.get("method").and_then(|method| method.as_str()).unwrap_or("redact")
        }
        Behaviour::Offload if is_written => "offload",
        Behaviour::Extract { .. } if is_written => "extract",
        Behaviour::Compress if is_written => "compress",
        _ if is_written && node.converts => "convert",
        _ if is_written => "rewrite",
        _ if !node.is_read => return Vec::new(),
        Behaviour::Filter { .. } => "filter",
        Behaviour::Route { .. } => "route",
        _ => "read",
    };
    vec![decision(None, action)]
}
