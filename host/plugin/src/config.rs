//! One `[[plugin]]` of the config.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU8, NonZeroU32};
use std::path::{Path, PathBuf};

use orefine_model::settings::{Pattern, Secret, Size, Span};
use orefine_model::{Error, Result, TableName};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::PluginFile;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PluginConfig {
    /// A bundled plugin's name, or a path to a `.wasm` file. Required.
    #[serde(rename = "use")]
    pub file: PluginFile,
    /// Tells two uses of one plugin apart in logs, metrics and headers. Default: the plugin's name,
    /// with `-2`, `-3` and so on for later uses.
    pub name: Option<String>,
    /// Globs over `[PDB.]OWNER.TABLE`. Each must match a table at first start. Default: every table.
    #[serde(default)]
    pub tables: Vec<Pattern>,
    /// Tables to leave out of `tables`. Default: none.
    #[serde(default)]
    pub exclude: Vec<Pattern>,
    /// The plugin's own settings. Default: none.
    #[serde(default)]
    pub config: Settings,
    /// Globs over the columns that the plugin may read. Default: all.
    pub columns: Option<Vec<Pattern>>,
    /// The SHA-256 that the plugin's file must have, in hex. Default: any.
    pub sha256: Option<String>,
    /// What the plugin may reach. Default: nothing.
    #[serde(default)]
    pub grants: Grants,
    /// What one instance of the plugin may use.
    #[serde(default)]
    pub limits: Limits,
    /// What becomes of a change that the plugin fails on. Default: `"stop"`.
    #[serde(default)]
    pub on_error: OnError,
    /// How many instances share the work of a batch. Order is kept. Default: 1.
    #[serde(default = "one")]
    pub instances: NonZeroU8,
    /// Shows the plugin's own log lines and error messages, which may quote rows. Default: false.
    #[serde(default)]
    pub show_messages: bool,
    /// Adds the header `orefine.plugin.NAME`, with the plugin's version and hash, to the records of
    /// the tables that it works on. Default: false.
    #[serde(default)]
    pub version_header: bool,
}

fn one() -> NonZeroU8 {
    NonZeroU8::MIN
}

/// A table of any keys. It may hold secrets, so it never prints.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Settings(pub Map<String, Value>);

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl Settings {
    pub(crate) fn to_json(&self) -> String {
        let mut value = Value::Object(self.0.clone());
        dates_to_text(&mut value);
        value.to_string()
    }
}

/// The `toml` crate hands over a bare date as a table with one private key.
fn dates_to_text(value: &mut Value) {
    match value {
        Value::Object(map) => match map.get("$__toml_private_datetime") {
            Some(date) => *value = date.clone(),
            None => map.values_mut().for_each(dates_to_text),
        },
        Value::Array(items) => items.iter_mut().for_each(dates_to_text),
        _ => {}
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnError {
    /// Stops the pipeline, and loses nothing.
    #[default]
    Stop,
    /// Drops the change, and logs its position.
    Skip,
    /// Drops the change, and sends its position and the error to the dead-letter topic.
    DeadLetter,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grants {
    /// Where the plugin may put objects: `s3://BUCKET/PREFIX`, or a folder. Default: nowhere.
    pub store: Option<String>,
    /// How to reach an `s3://` store. Default: as the `AWS_*` variables and the machine's role say.
    pub s3: Option<S3Config>,
    /// Where the plugin may send requests. Default: nowhere.
    #[serde(default)]
    pub http: Vec<HttpGrant>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct S3Config {
    /// The URL of a server other than Amazon's. Default: `AWS_ENDPOINT_URL_S3`, `AWS_ENDPOINT_URL`, or Amazon's.
    pub endpoint: Option<String>,
    /// Default: `AWS_REGION`, or `us-east-1`.
    pub region: Option<String>,
    /// Given together with `secret_access_key`. Default: from the environment.
    pub access_key_id: Option<Secret>,
    /// Default: from the environment.
    pub secret_access_key: Option<Secret>,
    /// For temporary keys. Default: none.
    pub session_token: Option<Secret>,
    /// A PEM file of further authorities to trust. Default: none.
    pub ca: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpGrant {
    /// A scheme, host and port, such as `https://tokens.example.com`. With a path, only that path
    /// and those below it. Required.
    pub url: String,
    /// Headers that the host adds to each request, unseen by the plugin. Default: none.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// A PEM file of further authorities to trust. Default: none.
    pub ca: Option<PathBuf>,
}

impl HttpGrant {
    /// The scheme, host and port. The rest of the URL may hold a secret.
    pub(crate) fn origin(&self) -> String {
        url::Url::parse(&self.url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    /// All the memory of one instance. Default: `"256MiB"`.
    pub memory: Size,
    /// For one call, with its uploads and requests. Default: `"30s"`.
    pub time: Span,
    /// The depth of calls, from 64KiB to 256MiB. Default: `"1MiB"`.
    pub stack: Size,
    /// The cells, headers and topics that one call puts out, and one HTTP reply; at most 1GiB. Default: `"64MiB"`.
    pub output: Size,
    /// The LOBs that one call writes, which go to the spill folder. Default: `"8GiB"`.
    pub lob_output: Size,
    /// All that the plugin keeps as state, at about 70 bytes an entry beside its key and value. Default: `"16GiB"`.
    pub state: Size,
    /// The most changes in one call. Default: 512.
    pub changes: NonZeroU32,
    /// Log lines a second; the rest are counted and dropped. Default: 100.
    pub log_rate: u32,
    /// The most changes that `on_error` may drop in an hour of the database's time. Default: 100.
    pub dropped: u32,
    /// How long a transient failure is retried before the pipeline stops. Default: `"1h"`.
    pub retry_for: Span,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: Size::mib(256),
            time: Span::seconds(30),
            stack: Size::mib(1),
            output: Size::mib(64),
            lob_output: Size::mib(8192),
            state: Size::mib(16 << 10),
            changes: const { NonZeroU32::new(512).unwrap() },
            log_rate: 100,
            dropped: 100,
            retry_for: Span::seconds(3600),
        }
    }
}

impl Limits {
    pub(crate) fn check(&self) -> Result<()> {
        let complaint = if !(Size(64 << 10)..=Size::mib(256)).contains(&self.stack) {
            "`limits.stack` must be between 64KiB and 256MiB"
        } else if self.output > Size::mib(1024) {
            "`limits.output` must be at most 1GiB"
        } else if self.time.0.is_zero() || self.time > Span::seconds(86_400) {
            "`limits.time` must be above zero and at most 24h"
        } else {
            return Ok(());
        };
        Err(Error::usage(complaint))
    }
}

impl PluginConfig {
    pub fn new(file: PluginFile) -> Self {
        Self {
            file,
            name: None,
            tables: Vec::new(),
            exclude: Vec::new(),
            config: Settings::default(),
            columns: None,
            sha256: None,
            grants: Grants::default(),
            limits: Limits::default(),
            on_error: OnError::default(),
            instances: one(),
            show_messages: false,
            version_header: false,
        }
    }

    pub fn resolve_paths(&mut self, base: &Path) {
        if let PluginFile::Path(path) = &mut self.file {
            *path = base.join(&path);
        }
        let Grants { store, s3, http } = &mut self.grants;
        if let Some(folder) = store.as_mut().filter(|store| !store.is_empty() && !store.contains("://")) {
            *folder = base.join(&folder).to_string_lossy().into_owned();
        }
        let authorities = s3.iter_mut().map(|s3| &mut s3.ca).chain(http.iter_mut().map(|grant| &mut grant.ca));
        authorities.flatten().for_each(|path| *path = base.join(&path));
    }

    pub(crate) fn covers(&self, table: &TableName) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches_table(table));
        (self.tables.is_empty() || any(&self.tables)) && !any(&self.exclude)
    }
}

/// A distinct name for each entry.
pub(crate) fn names_of(configs: &[PluginConfig]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for config in configs {
        let name = match &config.name {
            Some(name) if names.contains(name) => {
                return Err(Error::usage(format!("two plugins have the name `{name}`")).with_remedy("rename one"));
            }
            Some(name) => name.clone(),
            None => {
                let is_taken = |name: &String| {
                    names.contains(name) || configs.iter().any(|other| other.name.as_ref() == Some(name))
                };
                let stem = config.file.stem();
                let numbered = (2..).map(|count| format!("{stem}-{count}"));
                std::iter::once(stem.clone()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
            }
        };
        names.push(name);
    }
    Ok(names)
}

/// A remedy for a name that is not among `known`.
pub(crate) fn suggest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.collect();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    match known.iter().max_by(|left, right| likeness(left).total_cmp(&likeness(right))) {
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) if known.len() <= 20 => format!("there are: {}", known.join(", ")),
        _ => "check its spelling".into(),
    }
}
