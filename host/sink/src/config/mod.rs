//! The `[sink]` table. Every other module of the crate reads it, so it imports none of them.

mod format;
mod kafka;

use std::path::{Path, PathBuf};

use orefine_model::settings::{Size, Span};
use orefine_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use format::is_topic_character;
pub use format::{
    BinaryHandling, DebeziumConfig, DecimalHandling, FlatConfig, FlatTypes, Format, Inexact, IntervalHandling,
    KeyOverride, Keyless, NameAdjustment, TargetType, TimePrecision, TopicTemplate, TypeOverride,
};
pub use kafka::{Delivery, KafkaConfig, Mechanism, Property, RegistryOptions, SaslConfig, Subjects, TlsConfig};

/// Where records go, and in what format. Give either `kafka` or `files`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SinkConfig {
    /// `debezium` (the default) or `flat`.
    pub format: Format,
    /// Each table's topic, from `{name}`, `{database}`, `{schema}` and `{table}`. Default `"{name}.{schema}.{table}"`.
    pub topic: TopicTemplate,
    /// Makes every value field optional and without a column default, so that most DDL stays compatible. Default false.
    pub optional_fields: bool,
    /// What becomes of a value that its Avro type cannot hold: `stop` (the default), `round` or `clamp`.
    pub inexact: Inexact,
    /// The key of a table without a primary key: `null` (the default for `debezium`), `unique`, `rowid` or
    /// `unique-or-rowid` (the default for `flat`).
    pub keyless: Option<Keyless>,
    /// Stands for a value that is not in redo. Default `"__debezium_unavailable_value"`, or
    /// `"__orefine_unavailable_value"` for `flat`.
    pub unavailable_value: Option<String>,
    /// Keys to use instead of the tables' own. The first entry that matches a table applies. Default none.
    #[serde(rename = "key")]
    pub keys: Vec<KeyOverride>,
    /// Avro types to use instead of the format's own. The first entry that matches a column applies. Default none.
    #[serde(rename = "override")]
    pub overrides: Vec<TypeOverride>,
    /// Settings of the `debezium` format.
    pub debezium: Option<DebeziumConfig>,
    /// Settings of the `flat` format.
    pub flat: Option<FlatConfig>,
    /// Sends records to Kafka.
    pub kafka: Option<KafkaConfig>,
    /// Writes records to Avro container files.
    pub files: Option<FilesConfig>,
}

/// A folder with a subfolder of Avro container files for each topic.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilesConfig {
    /// The folder, which also holds the pipeline's state. Required.
    pub dir: PathBuf,
    /// `none` (the default), `deflate`, `snappy` or `zstd`.
    #[serde(default)]
    pub compression: Compression,
    /// A file is closed and appears once it has this size. Default `"128MiB"`.
    pub roll_size: Option<Size>,
    /// A file is closed and appears once it is this old. Default `"10s"`.
    pub roll_after: Option<Span>,
    /// The largest record. Each is held in memory whole. Default `"64MiB"`.
    pub max_record_size: Option<Size>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Compression {
    #[default]
    None,
    Deflate,
    Snappy,
    Zstd,
}

/// The one destination that a valid config names.
pub(crate) enum Destination<'a> {
    Kafka(&'a KafkaConfig),
    Files(&'a FilesConfig),
}

impl FilesConfig {
    /// The defaults, for this folder.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        let compression = Compression::default();
        Self { dir: dir.into(), compression, roll_size: None, roll_after: None, max_record_size: None }
    }

    fn validate(&self) -> Result<()> {
        if self.dir.to_string_lossy().contains("://") {
            return Err(Error::usage("`sink.files.dir` is a URL, and the files sink writes only to a folder")
                .with_remedy("name a folder, and copy the files that appear in it to the store"));
        }
        Ok(())
    }
}

impl SinkConfig {
    pub fn resolve_paths(&mut self, base: &Path) {
        if let Some(files) = &mut self.files {
            files.dir = base.join(&files.dir);
        }
        if let Some(kafka) = &mut self.kafka {
            kafka.resolve_paths(base);
        }
    }

    /// Where records go. Refuses settings that contradict each other or would have no effect.
    pub(crate) fn destination(&self) -> Result<Destination<'_>> {
        self.validate_format()?;
        match (&self.kafka, &self.files) {
            (Some(kafka), None) => kafka.validate().map(|()| Destination::Kafka(kafka)),
            (None, Some(files)) => files.validate().map(|()| Destination::Files(files)),
            (None, None) => Err(Error::usage("[sink] names no destination")
                .with_remedy(r#"add `kafka = { brokers = "localhost:9092" }` or `files = { dir = "out" }`"#)),
            (Some(_), Some(_)) => Err(Error::usage("[sink] has both `kafka` and `files`").with_remedy("keep one")),
        }
    }

    pub(crate) fn validate_format(&self) -> Result<()> {
        let refuse = |cause: &str, remedy: &str| Err(Error::usage(cause).with_remedy(remedy));
        if self.format == Format::Flat && self.debezium.is_some() {
            return refuse("[sink.debezium] has no effect on the `flat` format", "remove it, or change `format`");
        }
        if self.format == Format::Debezium && self.flat.is_some() {
            return refuse("[sink.flat] has no effect on the `debezium` format", r#"set `format = "flat"`"#);
        }
        if self.unavailable_value.as_deref() == Some("") {
            return refuse(
                "`sink.unavailable_value` is empty, and so is an empty LOB",
                "choose a text that no row holds",
            );
        }
        if self.overrides.iter().any(|entry| entry.columns.is_empty() && entry.source.is_none()) {
            return refuse("a [[sink.override]] says nothing about which columns", "add `columns`, `source` or both");
        }
        if self.keys.iter().any(|entry| entry.tables.is_empty() || entry.columns.is_empty()) {
            return refuse("a [[sink.key]] has an empty list", "name at least one table and one column");
        }
        Ok(())
    }

    /// Whether a table with no key columns is keyed by its ROWID.
    pub fn keys_by_row_id(&self) -> bool {
        matches!(self.keyless(), Keyless::Rowid | Keyless::UniqueOrRowid)
    }

    pub(crate) fn keyless(&self) -> Keyless {
        self.keyless.unwrap_or(match self.format {
            Format::Debezium => Keyless::Null,
            Format::Flat => Keyless::UniqueOrRowid,
        })
    }

    pub(crate) fn marker(&self) -> &str {
        self.unavailable_value.as_deref().unwrap_or(match self.format {
            Format::Debezium => "__debezium_unavailable_value",
            Format::Flat => "__orefine_unavailable_value",
        })
    }
}
