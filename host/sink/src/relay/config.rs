//! The `[source.kafka]` table.

use std::path::Path;
use std::time::Duration;

use orefine_model::settings::{Pattern, Span};
use orefine_model::{Error, Result, TableName};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Destination, Format, RegistryOptions};
use crate::{KafkaConfig, SinkConfig, SinkContext, topic};

/// Change topics in Debezium's envelope, in the sink's cluster. Any number of processes with this config share them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaSourceConfig {
    /// The topics to read, as globs that ignore case. New topics that match are picked up. Required.
    pub topics: Vec<Pattern>,
    /// Topics to leave out, although they match `topics`. Default none.
    #[serde(default)]
    pub exclude_topics: Vec<Pattern>,
    /// The URL of the registry that has the input's schemas. Default the sink's.
    pub registry: Option<String>,
    /// How to reach that registry.
    pub registry_options: Option<RegistryOptions>,
    /// The topic with the schemas of input that orefine wrote without a registry. Default `NAME.__schemas`, for the
    /// `NAME` that the input topic starts with.
    pub schemas: Option<String>,
    /// The text and binary columns that plugins see as LOBs, as globs over `OWNER.TABLE.COLUMN`. Default only JSON and XML.
    #[serde(default)]
    pub lobs: Vec<Pattern>,
    /// The input's headers to leave out, as globs over their names. Default none.
    #[serde(default)]
    pub drop_headers: Vec<Pattern>,
    /// Says that every delete has the whole old row, as under PostgreSQL's `REPLICA IDENTITY FULL`. Default false: one
    /// from PostgreSQL whose other columns are all NULL, zero or their defaults is taken to have only its key.
    #[serde(default)]
    pub full_deletes: bool,
    /// What a record that cannot be read does: `stop` (the default), or `skip` with an ops event.
    #[serde(default)]
    pub on_bad_record: OnBadRecord,
    /// How often to look for new topics and partitions. Default `"10s"`.
    pub rescan_interval: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnBadRecord {
    #[default]
    Stop,
    Skip,
}

/// The workers' consumer group rests on librdkafka's eager protocol, under which each change of members fences the rest.
const RESERVED: [&str; 3] = ["group.instance.id", "group.protocol", "partition.assignment.strategy"];

impl KafkaSourceConfig {
    pub fn resolve_paths(&mut self, base: &Path) {
        if let Some(options) = &mut self.registry_options {
            options.resolve_paths(base);
        }
    }

    /// Whether the topic is input. The topics that Kafka and pipelines keep for themselves never are.
    pub fn reads(&self, name: &str) -> bool {
        let matches = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(name));
        topic::objection(name).is_none() && matches(&self.topics) && !matches(&self.exclude_topics)
    }

    pub(crate) fn rescan_interval(&self) -> Duration {
        self.rescan_interval.unwrap_or(Span::seconds(10)).0.max(Duration::from_millis(100))
    }

    /// The sink's cluster, with the registry of the input.
    pub(crate) fn with_input_registry(&self, kafka: &KafkaConfig) -> KafkaConfig {
        match self.registry.clone() {
            None => kafka.clone(),
            registry => KafkaConfig { registry, registry_options: self.registry_options.clone(), ..kafka.clone() },
        }
    }

    /// Refuses what cannot work with this source, and returns the cluster.
    pub(super) fn validate<'a>(&self, sink: &'a SinkConfig, context: &SinkContext) -> Result<&'a KafkaConfig> {
        let refuse = |cause: &str, remedy: &str| Error::usage(cause).with_remedy(remedy).at("[source.kafka]");
        let Destination::Kafka(kafka) = sink.destination()? else {
            let cause = "topics can be read only into [sink.kafka], whose transactions hold the offsets";
            return Err(refuse(cause, "replace [sink.files] with [sink.kafka]"));
        };
        let shaping = [
            ("sink.format", sink.format != Format::Debezium),
            ("sink.debezium", sink.debezium.is_some()),
            ("sink.override", !sink.overrides.is_empty()),
            ("sink.optional_fields", sink.optional_fields),
            ("sink.keyless", sink.keyless.is_some()),
        ];
        if let Some((setting, _)) = shaping.iter().find(|(_, is_set)| *is_set) {
            let cause = format!("`{setting}` has no effect, since records keep the form that they have in the input");
            return Err(refuse(&cause, "remove it"));
        }
        if self.topics.is_empty() {
            return Err(refuse("`topics` is empty", r#"write it like `topics = ["raw.SHOP.*"]`"#));
        }
        if !kafka.is_transactional() {
            return Err(refuse("workers need transactions to fence each other", "remove `delivery` from [sink.kafka]"));
        }
        if let Some(key) = RESERVED.iter().find(|&&key| kafka.properties.contains_key(key)) {
            return Err(refuse(
                &format!("the property `{key}` cannot be set, since delivery depends on it"),
                "remove it",
            ));
        }
        if self.registry.is_none() && self.registry_options.is_some() {
            return Err(refuse(
                "`registry_options` has no effect without `registry`",
                "add `registry`, or remove them",
            ));
        }
        self.with_input_registry(kafka).validate().map_err(|error| refuse(error.cause(), "correct `registry`"))?;
        // The tables are not known yet. This finds the patterns that would match the output of any table.
        let any_table = TableName { container: Some("DATABASE".into()), ..TableName::new("OWNER", "TABLE") };
        self.ensure_not_input(&topic::of_table(&sink.topic, context, &any_table)).map(|()| kafka)
    }

    pub fn ensure_not_input(&self, output: &str) -> Result<()> {
        if !self.reads(output) {
            return Ok(());
        }
        let cause = format!("the output topic `{output}` matches `topics`, so the workers would read what they write");
        Err(Error::usage(cause)
            .at("[source.kafka]")
            .with_remedy("narrow `topics`, or choose another `name` or `sink.topic`"))
    }
}
