//! Tokens for SASL OAUTHBEARER. librdkafka fetches them only when built with curl, so its properties are honoured here.

use std::ffi::CString;
use std::time::Duration;

use orefine_model::settings::Secret;
use orefine_model::{Error, Result};
use rdkafka::client::{Client, OAuthToken};
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;

use super::client::ClientCallbacks;
use crate::codes;
use crate::config::KafkaConfig;
use crate::registry::root_cause;

pub const PROPERTIES: [&str; 5] = [
    "sasl.oauthbearer.method",
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.scope",
];

/// OAuth's client credentials grant.
pub struct TokenEndpoint {
    url: String,
    client_id: String,
    secret: Secret,
    scope: Option<String>,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    /// Seconds. Some providers send them as text.
    #[serde(default)]
    expires_in: serde_json::Value,
}

impl Grant {
    fn lifetime_seconds(&self) -> u32 {
        let seconds = self.expires_in.as_f64().or_else(|| self.expires_in.as_str()?.parse().ok());
        seconds.map_or(300, |seconds| seconds as u32)
    }
}

impl TokenEndpoint {
    pub fn new(config: &KafkaConfig) -> Result<Option<Self>> {
        match PROPERTIES.map(|key| config.properties.get(key).map(|value| value.to_text())) {
            [method, None, None, None, None] if method.as_deref().is_none_or(|method| method == "default") => Ok(None),
            [_, Some(url), Some(client_id), Some(secret), scope] => {
                Ok(Some(Self { url, client_id, secret: Secret::new(secret), scope }))
            }
            _ => Err(Error::usage(format!("OAUTHBEARER needs all of {}", PROPERTIES[1..4].join(", ")))
                .at("[sink.kafka.properties]")),
        }
    }

    pub fn fetch(&self) -> Result<OAuthToken> {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials").extend_pairs(self.scope.iter().map(|it| ("scope", it)));
        let client = reqwest::blocking::Client::builder().timeout(Duration::from_secs(10)).build();
        let grant: reqwest::Result<Grant> = client.and_then(|client| {
            let request = client.post(&self.url).basic_auth(&self.client_id, Some(self.secret.expose()));
            let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.finish());
            request.send()?.error_for_status()?.json()
        });
        let grant = grant.map_err(no_token)?;
        Ok(OAuthToken {
            lifetime_ms: jiff::Timestamp::now().as_millisecond() + i64::from(grant.lifetime_seconds()) * 1000,
            token: grant.access_token,
            principal_name: self.client_id.clone(),
        })
    }
}

fn no_token(error: reqwest::Error) -> Error {
    let is_refusal = |status: &StatusCode| {
        status.is_client_error() && !matches!(*status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
    };
    if let Some(status) = error.status().filter(is_refusal) {
        return Error::new(codes::ACCESS_DENIED, format!("the OAuth endpoint refuses the login: HTTP {status}"))
            .with_remedy("check the `sasl.oauthbearer` URL, client id, secret and scope in [sink.kafka.properties]");
    }
    let cause = match error.is_decode() {
        true => "the OAuth endpoint's answer holds no token".to_owned(),
        false => format!("the OAuth endpoint gave no token: {}", root_cause(&error.without_url())),
    };
    Error::new(codes::KAFKA_UNAVAILABLE, cause).with_remedy("check `sasl.oauthbearer.token.endpoint.url`")
}

/// For the admin client, which never runs the callback that asks for a token.
pub fn give_token(client: &Client<ClientCallbacks>) -> Result<()> {
    let Some(endpoint) = client.context().tokens() else { return Ok(()) };
    let unavailable = |cause: String| client.context().unavailable(cause);
    let OAuthToken { token, principal_name, lifetime_ms } = endpoint.fetch()?;
    let (Ok(token), Ok(principal)) = (CString::new(token), CString::new(principal_name)) else {
        return Err(unavailable("the OAuth token holds a NUL character".into()));
    };
    let mut message = [0; 256];
    // SAFETY: the client and both strings outlive the call, which copies them, and `message` has the length given.
    let outcome = unsafe {
        rdkafka::bindings::rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            token.as_ptr(),
            lifetime_ms,
            principal.as_ptr(),
            std::ptr::null_mut(),
            0,
            message.as_mut_ptr(),
            message.len(),
        )
    };
    match rdkafka::error::RDKafkaErrorCode::from(outcome) {
        rdkafka::error::RDKafkaErrorCode::NoError => Ok(()),
        code => Err(unavailable(format!("the OAuth token is unusable: {code}"))),
    }
}
