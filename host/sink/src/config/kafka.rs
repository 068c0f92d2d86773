//! The `[sink.kafka]` table.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use orefine_model::settings::{Secret, Span};
use orefine_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

/// A Kafka cluster, and how topics are made in it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaConfig {
    /// `host:port`, or several with commas between them. Required.
    pub brokers: String,
    /// The URL of a schema registry. By default there is none: records use Avro's single-object encoding, and
    /// schemas go to the topic `NAME.__schemas`.
    pub registry: Option<String>,
    /// How to reach and use the registry.
    pub registry_options: Option<RegistryOptions>,
    /// `exactly-once` (the default), or `at-least-once` for brokers without transactions.
    #[serde(default)]
    pub delivery: Delivery,
    /// Creates topics that are missing. Default true.
    #[serde(default = "yes")]
    pub create_topics: bool,
    /// Partitions of each new table topic. Default the broker's.
    pub partitions: Option<i32>,
    /// Replicas of each new topic. Default the broker's.
    pub replication: Option<i32>,
    /// Compacts each new table topic, unless it can get null keys. Default false, which leaves it to the broker.
    #[serde(default)]
    pub compact: bool,
    /// Kafka's settings for each new table topic, such as `"retention.ms"`. Default none.
    #[serde(default)]
    pub topic_settings: BTreeMap<String, Property>,
    /// Turns on TLS. An empty table trusts the system's authorities. Default off.
    pub tls: Option<TlsConfig>,
    /// Turns on SASL. Default off.
    pub sasl: Option<SaslConfig>,
    /// librdkafka's properties, but for those that the delivery guarantee rests on. Default none.
    #[serde(default)]
    pub properties: BTreeMap<String, Property>,
    /// How long a command waits for its first answer from Kafka. Default `"15s"`.
    pub connect_timeout: Option<Span>,
    /// How long a running pipeline waits for Kafka or the registry to come back before it stops. Default `"15m"`.
    pub retry_for: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
}

/// TLS towards the brokers. Files are PEM.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// The authorities to trust. Default the system's.
    pub ca: Option<PathBuf>,
    /// The client's certificate, for mutual TLS. Default none.
    pub certificate: Option<PathBuf>,
    /// That certificate's private key. Default none.
    pub key: Option<PathBuf>,
    /// That key's password. Default none.
    pub key_password: Option<Secret>,
}

/// A SASL login.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SaslConfig {
    /// `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`. Required.
    pub mechanism: Mechanism,
    /// The user's name. Required.
    pub user: String,
    /// The user's password. Required.
    pub password: Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Mechanism {
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
}

/// How to reach and use a schema registry. Files are PEM.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RegistryOptions {
    /// The user for basic authentication. Default none.
    pub user: Option<String>,
    /// That user's password. Default none.
    pub password: Option<Secret>,
    /// A bearer token, instead of a user. Default none.
    pub token: Option<Secret>,
    /// Authorities to trust beside the system's. Default none.
    pub ca: Option<PathBuf>,
    /// The client's certificate, for mutual TLS. Default none.
    pub certificate: Option<PathBuf>,
    /// That certificate's private key, in PKCS #8. Default none.
    pub key: Option<PathBuf>,
    /// How subjects are named: `topic` (the default), `record` or `topic-record`.
    pub subjects: Subjects,
    /// Registers new schemas. With false, each must be registered already. Default true.
    pub register: bool,
}

impl RegistryOptions {
    pub(crate) fn resolve_paths(&mut self, base: &Path) {
        resolve_all([&mut self.ca, &mut self.certificate, &mut self.key], base);
    }
}

impl Default for RegistryOptions {
    fn default() -> Self {
        let subjects = Subjects::Topic;
        Self {
            user: None,
            password: None,
            token: None,
            ca: None,
            certificate: None,
            key: None,
            subjects,
            register: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Subjects {
    Topic,
    Record,
    TopicRecord,
}

/// The value of a Kafka setting.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"expected text, a whole number or a boolean; quote a dotted key, as "linger.ms" = 5"#)]
pub enum Property {
    Text(String),
    Number(i64),
    Flag(bool),
}

impl Property {
    pub fn to_text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
            Self::Flag(flag) => flag.to_string(),
        }
    }
}

/// Shows nothing, since some properties are passwords.
impl fmt::Debug for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Property")
    }
}

/// Makes relative paths start at `base`.
fn resolve_all(paths: [&mut Option<PathBuf>; 3], base: &Path) {
    for path in paths.into_iter().flatten() {
        *path = base.join(&path);
    }
}

fn yes() -> bool {
    true
}

/// Properties that users may not set, because ordering, atomicity, partitioning or reading the state depends on them.
const RESERVED: &[&str] = &[
    "acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "bootstrap.servers",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.gapless.guarantee",
    "enable.partition.eof",
    "isolation.level",
    "metadata.broker.list",
    "partitioner",
    "queuing.strategy",
    "request.required.acks",
    "test.mock.num.brokers",
    "transactional.id",
];

impl KafkaConfig {
    /// The defaults, for these brokers.
    pub fn new(brokers: impl Into<String>) -> Self {
        serde_json::from_value(serde_json::json!({ "brokers": brokers.into() })).expect("all else has a default")
    }

    pub(super) fn resolve_paths(&mut self, base: &Path) {
        if let Some(tls) = &mut self.tls {
            resolve_all([&mut tls.ca, &mut tls.certificate, &mut tls.key], base);
        }
        if let Some(options) = &mut self.registry_options {
            options.resolve_paths(base);
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let ensure =
            |holds: bool, cause: &str| if holds { Ok(()) } else { Err(Error::usage(cause).at("[sink.kafka]")) };
        ensure(!self.brokers.trim().is_empty(), "`brokers` is empty; write it like \"localhost:9092\"")?;
        ensure(self.partitions.is_none_or(|count| count > 0), "`partitions` must be at least 1")?;
        ensure(self.replication.is_none_or(|count| count > 0), "`replication` must be at least 1")?;
        let has_policy = self.topic_settings.contains_key("cleanup.policy");
        ensure(!(has_policy && self.compact), "give either `compact` or the topic setting `cleanup.policy`")?;
        if let Some(tls) = &self.tls {
            ensure(tls.certificate.is_some() == tls.key.is_some(), "`tls.certificate` and `tls.key` go together")?;
        }
        if let Some(registry) = &self.registry {
            let url = url::Url::parse(registry).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            ensure(url.is_some(), "`registry` is not a URL; write it like \"http://localhost:8081\"")?;
            let has_login = url.is_some_and(|url| !url.username().is_empty() || url.password().is_some());
            ensure(!has_login, "`registry` holds a login; move it to `registry_options.user` and `.password`")?;
        }
        if let Some(options) = &self.registry_options {
            ensure(self.registry.is_some(), "`registry_options` has no effect without `registry`")?;
            ensure(options.user.is_some() == options.password.is_some(), "the registry needs both user and password")?;
            ensure(
                options.user.is_none() || options.token.is_none(),
                "the registry takes a user or a token, not both",
            )?;
            ensure(options.certificate.is_some() == options.key.is_some(), "the registry's certificate needs its key")?;
        }
        for key in self.properties.keys() {
            // librdkafka also takes a topic's properties with this prefix.
            let name = key.strip_prefix("topic.").unwrap_or(key);
            let is_reserved = RESERVED.contains(&name) || (name == "enable.idempotence" && self.is_transactional());
            ensure(!is_reserved, &format!("the property `{key}` cannot be set, since delivery depends on it"))?;
        }
        Ok(())
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.delivery == Delivery::ExactlyOnce
    }

    pub(crate) fn connect_timeout(&self) -> Duration {
        self.connect_timeout.unwrap_or(Span::seconds(15)).0
    }

    pub(crate) fn retry_for(&self) -> Duration {
        self.retry_for.unwrap_or(Span::seconds(15 * 60)).0
    }

    /// This config with short timeouts, for an interactive command.
    pub(crate) fn with_short_timeouts(&self) -> Self {
        let mut config = Self { retry_for: Some(Span(self.connect_timeout())), ..self.clone() };
        config.properties.remove("delivery.timeout.ms");
        // librdkafka refuses a message timeout above the transaction's.
        let timeout = self.transaction_timeout().min(Duration::from_secs(10));
        config.properties.insert("message.timeout.ms".into(), Property::Number(timeout.as_millis() as i64));
        config
    }

    pub(crate) fn transaction_timeout(&self) -> Duration {
        Duration::from_millis(self.number_property("transaction.timeout.ms").unwrap_or(60_000))
    }

    /// The largest message that the producer takes.
    pub(crate) fn max_message_size(&self) -> usize {
        self.number_property("message.max.bytes").unwrap_or(1_000_000) as usize
    }

    pub(crate) fn number_property(&self, key: &str) -> Option<u64> {
        self.properties.get(key)?.to_text().parse().ok()
    }
}
