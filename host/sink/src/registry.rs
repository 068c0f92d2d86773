//! A client of Confluent's schema registry API.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use orefine_model::{Error, Result};
use reqwest::Method;
use reqwest::blocking::Client;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::{Value, json};
use url::Url;

use crate::avro::Schema;
use crate::codes;
use crate::config::{KafkaConfig, RegistryOptions, Subjects};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Registry {
    url: Url,
    options: RegistryOptions,
    client: Client,
    ids: HashMap<(String, Arc<Schema>), u32>,
}

struct RegistryReply {
    status: u16,
    body: Value,
}

impl Registry {
    /// `None` if the config names no registry.
    pub fn new(config: &KafkaConfig) -> Result<Option<Self>> {
        let Some(url) = &config.registry else { return Ok(None) };
        let url =
            Url::parse(url).map_err(|error| Error::usage(format!("`sink.kafka.registry` is not a URL: {error}")))?;
        let options = config.registry_options.clone().unwrap_or_default();
        Ok(Some(Self { url, client: http_client(&options)?, options, ids: HashMap::new() }))
    }

    /// `part` is `key` or `value`.
    pub fn subject(&self, topic: &str, part: &str, schema: &Schema) -> String {
        match self.options.subjects {
            Subjects::Topic => format!("{topic}-{part}"),
            Subjects::Record => schema.full_name.clone(),
            Subjects::TopicRecord => format!("{topic}-{}", schema.full_name),
        }
    }

    /// Registers the schema, or only looks it up if registering is off.
    pub fn id(&mut self, subject: &str, schema: &Arc<Schema>) -> Result<u32> {
        let key = (subject.to_owned(), schema.clone());
        if let Some(&id) = self.ids.get(&key) {
            return Ok(id);
        }
        let path = ["subjects", subject, "versions"];
        let id = self.find_id(if self.options.register { &path } else { &path[..2] }, schema)?;
        self.ids.insert(key, id);
        Ok(id)
    }

    /// The schema's id, if it is registered under the subject.
    pub fn look_up(&self, subject: &str, schema: &Schema) -> Result<Option<u32>> {
        let reply = self.request(&["subjects", subject], Some(schema))?;
        if reply.is_not_registered() {
            Ok(None)
        } else {
            reply.id().map(Some).ok_or_else(|| self.refusal(subject, &reply))
        }
    }

    /// Fails as [`Self::id`] would, and registers nothing.
    pub fn try_out(&self, subject: &str, schema: &Schema) -> Result<()> {
        let found = self.request(&["subjects", subject], Some(schema))?;
        if !(self.options.register && found.is_not_registered()) {
            return found.id().map(drop).ok_or_else(|| self.refusal(subject, &found));
        }
        let reply = self.request(&["compatibility", "subjects", subject, "versions", "latest"], Some(schema))?;
        match (reply.status, reply.body["is_compatible"].as_bool()) {
            _ if reply.is_not_registered() => Ok(()),
            (200, Some(true)) => Ok(()),
            (200, Some(false)) => Err(self.refusal(subject, &RegistryReply { status: 409, ..reply })),
            _ => Err(self.refusal(subject, &reply)),
        }
    }

    /// Fails unless a registry answers.
    pub fn greet(&self) -> Result<()> {
        let reply = self.exchange(&["subjects"], None)?;
        // A login may be allowed its own subjects and not their list.
        if reply.status == 403 {
            return Ok(());
        }
        let reply = self.usable(reply)?;
        if reply.body.is_array() { Ok(()) } else { Err(self.not_a_registry(&reply)) }
    }

    pub fn registers(&self) -> bool {
        self.options.register
    }

    pub fn schema_text(&self, id: u32) -> Result<String> {
        self.find_schema(id)?.ok_or_else(|| {
            Error::new(codes::RECORD_UNREADABLE, format!("the registry at {} has no schema {id}", self.url))
        })
    }

    /// `None` only if the registry says that it lacks the schema.
    pub fn find_schema(&self, id: u32) -> Result<Option<String>> {
        let reply = self.request(&["schemas", "ids", &id.to_string()], None)?;
        match reply.body["schema"].as_str() {
            Some(text) => Ok(Some(text.to_owned())),
            None if reply.status == 404 && reply.body["error_code"].is_u64() => Ok(None),
            None => Err(self.not_a_registry(&reply)),
        }
    }

    fn find_id(&self, path: &[&str], schema: &Schema) -> Result<u32> {
        let reply = self.request(path, Some(schema))?;
        reply.id().ok_or_else(|| self.refusal(path[1], &reply))
    }

    /// Sends a request, and returns a reply only if a retry would not change it.
    fn request(&self, path: &[&str], schema: Option<&Schema>) -> Result<RegistryReply> {
        self.usable(self.exchange(path, schema)?)
    }

    fn exchange(&self, path: &[&str], schema: Option<&Schema>) -> Result<RegistryReply> {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let method = if schema.is_some() { Method::POST } else { Method::GET };
        let mut request = self.client.request(method, url).header(ACCEPT, MEDIA_TYPE);
        if let Some(schema) = schema {
            request = request.header(CONTENT_TYPE, MEDIA_TYPE).body(json!({ "schema": schema.text }).to_string());
        }
        if let Some(user) = &self.options.user {
            request = request.basic_auth(user, self.options.password.as_ref().map(|password| password.expose()));
        }
        if let Some(token) = &self.options.token {
            request = request.bearer_auth(token.expose());
        }
        let answer = request.send().and_then(|response| Ok((response.status().as_u16(), response.bytes()?)));
        let (status, body) = answer.map_err(|error| self.unavailable(&root_cause(&error)))?;
        Ok(RegistryReply { status, body: serde_json::from_slice(&body).unwrap_or_default() })
    }

    fn usable(&self, reply: RegistryReply) -> Result<RegistryReply> {
        match reply.status {
            408 | 429 | 500.. => Err(self.unavailable(&reply.summary())),
            401 | 403 => Err(Error::new(
                codes::ACCESS_DENIED,
                format!("the registry at {} answers {}", self.url, reply.summary()),
            )
            .with_remedy("check the user, password or token in [sink.kafka.registry_options], and their rights")),
            _ => Ok(reply),
        }
    }

    fn unavailable(&self, reason: &str) -> Error {
        Error::new(codes::REGISTRY_UNAVAILABLE, format!("the registry at {} is unavailable: {reason}", self.url))
            .with_remedy("check `sink.kafka.registry`, its TLS settings, and that the registry is up")
    }

    fn not_a_registry(&self, reply: &RegistryReply) -> Error {
        Error::new(
            codes::SCHEMA_REFUSED,
            format!("{} does not answer as a registry does: {}", self.url, reply.summary()),
        )
        .with_remedy("check the path in `sink.kafka.registry`")
    }

    fn refusal(&self, subject: &str, reply: &RegistryReply) -> Error {
        let (cause, remedy) = match reply.status {
            _ if reply.is_not_registered() => (
                "is not registered",
                "register the schema that `orefine check` prints, or set `registry_options.register = true`",
            ),
            409 => (
                "is incompatible with an earlier version",
                "see that consumers can read the new schema, then relax the subject's compatibility and start again",
            ),
            422 => ("is refused", "see the registry's log, and the subject's mode"),
            _ => return self.not_a_registry(reply),
        };
        Error::new(
            codes::SCHEMA_REFUSED,
            format!("the schema of the subject `{subject}` {cause} ({})", reply.summary()),
        )
        .with_remedy(remedy)
    }
}

impl RegistryReply {
    fn id(&self) -> Option<u32> {
        self.body["id"].as_u64().filter(|_| self.status == 200)?.try_into().ok()
    }

    /// Whether the registry itself says that it lacks the subject, version or schema. A bare 404 is not enough, since
    /// any web server can send that.
    fn is_not_registered(&self) -> bool {
        self.status == 404 && self.body["error_code"].as_u64().is_some_and(|code| code > 40400)
    }

    /// Leaves out the registry's message, which can quote an older schema and the defaults in it.
    fn summary(&self) -> String {
        match self.body["error_code"].as_u64() {
            Some(code) => format!("HTTP {}, error {code}", self.status),
            None => format!("HTTP {}", self.status),
        }
    }
}

fn http_client(options: &RegistryOptions) -> Result<Client> {
    let unusable = |path: &Path, cause: String| {
        Error::usage(format!("{} cannot be used: {cause}", path.display())).at("[sink.kafka.registry_options]")
    };
    let read = |path: &Path| std::fs::read(path).map_err(|error| unusable(path, error.to_string()));
    let mut builder = Client::builder().timeout(REQUEST_TIMEOUT);
    if let Some(path) = &options.ca {
        let authorities = reqwest::Certificate::from_pem_bundle(&read(path)?).ok().filter(|all| !all.is_empty());
        builder =
            builder.tls_certs_merge(authorities.ok_or_else(|| unusable(path, "it holds no PEM certificate".into()))?);
    }
    if let (Some(certificate), Some(key)) = (&options.certificate, &options.key) {
        let identity = reqwest::Identity::from_pkcs8_pem(&read(certificate)?, &read(key)?);
        builder = builder.identity(identity.map_err(|error| unusable(key, root_cause(&error)))?);
    }
    builder.build().map_err(|error| Error::usage(format!("no HTTP client can be made: {}", root_cause(&error))))
}

/// reqwest's own message says only that a request failed.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
