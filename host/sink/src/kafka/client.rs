//! What all Kafka clients share: their properties, their callbacks, and the first contact.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use orefine_model::{Error, Result, Stop};
use rdkafka::client::{Client, OAuthToken};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, IntoOpaque, Message};

use super::group::Rebalance;
use super::oauth::{self, TokenEndpoint};
use crate::config::{KafkaConfig, Mechanism};
use crate::{codes, lock};

/// The config's properties over `defaults`. The caller then sets those that must hold.
pub fn client_config(config: &KafkaConfig, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut client = ClientConfig::new();
    client.set("client.id", "orefine").set("socket.keepalive.enable", "true").set("reconnect.backoff.max.ms", "1000");
    let protocol = match (&config.sasl, &config.tls) {
        (None, None) => "plaintext",
        (None, Some(_)) => "ssl",
        (Some(_), None) => "sasl_plaintext",
        (Some(_), Some(_)) => "sasl_ssl",
    };
    client.set("security.protocol", protocol);
    // The built-in OpenSSL looks for authorities only in /usr/local/ssl, unless these variables name a place.
    // `probe` has librdkafka look where systems keep them, and it would then ignore the variables.
    if ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().all(|name| std::env::var_os(name).is_none_or(|it| it.is_empty())) {
        client.set("ssl.ca.location", "probe");
    }
    if let Some(tls) = &config.tls {
        for (name, path) in [("ca", &tls.ca), ("certificate", &tls.certificate), ("key", &tls.key)] {
            client.extend(path.iter().map(|path| (format!("ssl.{name}.location"), path.display().to_string())));
        }
        client.extend(tls.key_password.iter().map(|it| ("ssl.key.password".into(), it.expose().into())));
    }
    if let Some(sasl) = &config.sasl {
        let mechanism = match sasl.mechanism {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
        };
        client.set("sasl.mechanism", mechanism).set("sasl.username", &sasl.user);
        client.set("sasl.password", sasl.password.expose());
    }
    client.extend(defaults.iter().map(|&(key, value)| (key.into(), value.into())));
    let passed = config.properties.iter().filter(|(key, _)| !oauth::PROPERTIES.contains(&key.as_str()));
    client.extend(passed.map(|(key, value)| (key.clone(), value.to_text())));
    client.set("bootstrap.servers", &config.brokers).set("allow.auto.create.topics", "false");
    client.set_log_level(if client.get("debug").is_some() { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Info });
    client
}

/// Only workers that read topics join this group, but librdkafka wants a name from every reader.
pub fn group_id(config: &KafkaConfig, pipeline: &str) -> String {
    config.properties.get("group.id").map_or_else(|| pipeline.to_owned(), |name| name.to_text())
}

pub fn validate_properties(config: &KafkaConfig) -> Result<()> {
    TokenEndpoint::new(config)?;
    client_config(config, &[]).create_native_config().map(drop).map_err(unusable)
}

/// For a client that cannot be made.
pub fn unusable(error: KafkaError) -> Error {
    // The error's own text ends with the value, which may be a password.
    let cause = match error {
        KafkaError::ClientConfig(_, cause, key, _) => format!("the property `{key}` is refused: {cause}"),
        KafkaError::ClientCreation(cause) => format!("no Kafka client can be made: {cause}"),
        _ => "a property holds a NUL character".into(),
    };
    Error::usage(cause).at("[sink.kafka]")
}

pub fn is_denial(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode as Code;
    matches!(
        code,
        Code::Authentication
            | Code::SaslAuthenticationFailed
            | Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
    )
}

pub fn denied(what: impl std::fmt::Display) -> Error {
    Error::new(codes::ACCESS_DENIED, format!("Kafka denies access: {what}"))
        .with_remedy("check the login in [sink.kafka], and grant the ACLs that `orefine check` lists")
}

/// Keeps what librdkafka reports through callbacks.
pub struct ClientCallbacks {
    brokers: String,
    tokens: Option<TokenEndpoint>,
    /// Set while the token endpoint refuses the login.
    token_refusal: Mutex<Option<Error>>,
    last_fault: Mutex<Option<(RDKafkaErrorCode, String)>>,
    pub reports: Mutex<DeliveryReports>,
    /// For a member of a consumer group: what the group has last decided, until the member takes it.
    pub rebalance: Mutex<Option<Rebalance>>,
}

#[derive(Default)]
pub struct DeliveryReports {
    /// For each tag and partition, from the first record stored to past the last.
    pub offsets: HashMap<(Tag, i32), Range<i64>>,
    pub last_stored: Option<Instant>,
    /// The first record that was not stored, and its topic.
    pub failure: Option<(RDKafkaErrorCode, String)>,
}

/// Whose offset a delivery report gives.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Tag {
    /// Nobody needs it.
    Untracked,
    State,
    Entries,
    /// An index into the encoder's streams.
    Stream(usize),
    /// An index into a commit's deletions.
    Deletions(usize),
}

/// A tag travels through librdkafka as a number in place of a pointer.
impl IntoOpaque for Tag {
    fn into_ptr(self) -> *mut c_void {
        std::ptr::without_provenance_mut(match self {
            Self::Untracked => 0,
            Self::State => 1,
            Self::Entries => 2,
            Self::Stream(index) => 2 * index + 4,
            Self::Deletions(index) => 2 * index + 5,
        })
    }

    unsafe fn from_ptr(number: *mut c_void) -> Self {
        match number.addr() {
            0 => Self::Untracked,
            1 => Self::State,
            2 => Self::Entries,
            number if number % 2 == 0 => Self::Stream(number / 2 - 2),
            number => Self::Deletions(number / 2 - 2),
        }
    }
}

impl ClientCallbacks {
    pub fn new(config: &KafkaConfig) -> Result<Self> {
        let (brokers, tokens) = (config.brokers.clone(), TokenEndpoint::new(config)?);
        let (token_refusal, last_fault, reports, rebalance) = Default::default();
        Ok(Self { brokers, tokens, token_refusal, last_fault, reports, rebalance })
    }

    pub fn tokens(&self) -> Option<&TokenEndpoint> {
        self.tokens.as_ref()
    }

    /// A transient fault, with the reason that librdkafka last gave, which is often the telling one.
    /// Without a token no broker answers, so a refused token is reported in its place.
    pub fn unavailable(&self, what: impl std::fmt::Display) -> Error {
        if let Some(refusal) = lock(&self.token_refusal).clone() {
            return refusal;
        }
        let reason = lock(&self.last_fault).as_ref().map(|(_, reason)| format!(" ({reason})")).unwrap_or_default();
        Error::new(codes::KAFKA_UNAVAILABLE, format!("Kafka at {} is unavailable: {what}{reason}", self.brokers))
            .with_remedy("check `brokers`, `tls` and `sasl` in [sink.kafka], and that the brokers are up")
    }

    /// A denial, or else a transient fault.
    pub fn explain(&self, error: KafkaError, circumstance: impl std::fmt::Display) -> Error {
        let what = format!("{error}, {circumstance}");
        if error.rdkafka_error_code().is_some_and(is_denial) { denied(what) } else { self.unavailable(what) }
    }

    fn refused_login(&self) -> Option<Error> {
        // A broker that goes down during a login is reported under the same code.
        let is_refusal = |reason: &str| reason.contains("SASL authentication error") || reason.contains("mechanism");
        let fault = lock(&self.last_fault).clone();
        let by_broker = fault.filter(|(code, reason)| is_denial(*code) && is_refusal(reason));
        by_broker.map(|(_, reason)| denied(reason)).or_else(|| lock(&self.token_refusal).clone())
    }
}

impl ClientContext for ClientCallbacks {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    /// What matters reaches the operator as an error with a code.
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        if matches!(level, RDKafkaLogLevel::Debug) {
            tracing::info!("librdkafka: {facility} {message}");
        } else {
            tracing::debug!("librdkafka: {facility} {message}");
        }
    }

    fn stats_raw(&self, statistics: &[u8]) {
        tracing::info!("librdkafka: {}", String::from_utf8_lossy(statistics));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, GroupAuthorizationFailed, PartitionEOF};
        let code = error.rdkafka_error_code();
        if let Some(code) =
            code.filter(|code| !matches!(code, AllBrokersDown | GroupAuthorizationFailed | PartitionEOF))
        {
            *lock(&self.last_fault) = Some((code, reason.to_owned()));
        }
    }

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        let token =
            self.tokens().ok_or("set `sasl.oauthbearer.token.endpoint.url` in [sink.kafka.properties]")?.fetch();
        *lock(&self.token_refusal) = token.as_ref().err().filter(|error| !error.is_transient()).cloned();
        Ok(token.map_err(|error| error.cause().to_owned())?)
    }
}

impl ProducerContext for ClientCallbacks {
    type DeliveryOpaque = Tag;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: Tag) {
        match result {
            Ok(message) => {
                let (mut reports, offset) = (lock(&self.reports), message.offset());
                reports.last_stored = Some(Instant::now());
                // A broker gives no offset for a record that it recognises as a repeat.
                if tag != Tag::Untracked && offset >= 0 {
                    let range = reports.offsets.entry((tag, message.partition())).or_insert(offset..offset);
                    *range = range.start.min(offset)..range.end.max(offset + 1);
                }
            }
            Err((error, message)) => {
                let code = error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail);
                // Other records are purged because of the one that failed.
                let is_purge = |code| matches!(code, RDKafkaErrorCode::PurgeQueue | RDKafkaErrorCode::PurgeInflight);
                let failure = &mut lock(&self.reports).failure;
                if failure.as_ref().is_none_or(|(earlier, _)| is_purge(*earlier)) {
                    *failure = Some((code, message.topic().to_owned()));
                }
            }
        }
    }
}

/// Asks about one topic or all, until `time_limit` ends. `serve` runs the client's callbacks, if no thread does.
pub fn metadata(
    client: &Client<ClientCallbacks>,
    topic: Option<&str>,
    time_limit: Duration,
    stop: &Stop,
    serve: impl Fn(),
) -> Result<Metadata> {
    let (began, mut wait) = (Instant::now(), Duration::from_millis(250));
    loop {
        serve();
        if let Ok(metadata) = client.fetch_metadata(topic, wait) {
            *lock(&client.context().last_fault) = None;
            return Ok(metadata);
        }
        serve();
        if let Some(refusal) = client.context().refused_login() {
            return Err(refusal);
        }
        if began.elapsed() >= time_limit || stop.wait(Duration::from_millis(20)) {
            return Err(client.context().unavailable(format_args!("no answer in {:.0?}", began.elapsed())));
        }
        wait = (wait * 2).min(Duration::from_secs(4)).min(time_limit.saturating_sub(began.elapsed()));
    }
}
