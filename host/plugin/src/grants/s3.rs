//! How to reach S3: the environment's settings, with the config's over them.

use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{Certificate, ClientConfigKey, ClientOptions, RetryConfig};
use orefine_model::settings::Secret;
use orefine_model::{Error, Result};
use url::Url;

use super::{may_use_proxy, read_authorities};
use crate::S3Config;

/// `AWS_ENDPOINT_URL_S3` and `AWS_ENDPOINT_URL`. The library takes the first that is set.
const ENDPOINTS: [Key; 2] = [Key::S3Endpoint, Key::Endpoint];
/// Every name and address, in the form of `NO_PROXY`.
const EVERY_HOST: &str = "*,0.0.0.0/0,::/0";
/// S3 gives these the status 400, although the same request may succeed later.
const TRANSIENT_CODES: [&str; 4] = ["RequestTimeout", "IncompleteBody", "BadDigest", "KMS.ThrottlingException"];

pub(super) fn builder(config: &S3Config) -> Result<AmazonS3Builder> {
    if config.access_key_id.is_some() != config.secret_access_key.is_some() {
        return Err(Error::usage("`grants.s3` needs both `access_key_id` and `secret_access_key`, or neither"));
    }
    let authorities =
        config.ca.as_ref().map(|path| read_authorities(path, Certificate::from_pem_bundle)).transpose()?;
    let client = authorities.into_iter().flatten().fold(ClientOptions::new(), ClientOptions::with_root_certificate);
    let mut builder = AmazonS3Builder::new().with_client_options(client);

    // The environment's session token would not go with the config's keys. All else there still holds.
    let is_replaced = |key: &Key| config.access_key_id.is_some() && matches!(key, Key::Token | Key::SkipSignature);
    for (key, value) in environment().filter(|(key, _)| !is_replaced(key)) {
        builder = builder.with_config(key, value);
    }
    let given = [
        (Key::AccessKeyId, config.access_key_id.as_ref().map(Secret::expose)),
        (Key::SecretAccessKey, config.secret_access_key.as_ref().map(Secret::expose)),
        (Key::Token, config.session_token.as_ref().map(Secret::expose)),
        (Key::S3Endpoint, config.endpoint.as_deref()),
        (Key::Region, config.region.as_deref()),
        // `limits.time` is the one clock on an upload.
        (Key::Client(ClientConfigKey::Timeout), Some("24h")),
    ];
    for (key, value) in given.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        builder = builder.with_config(key, value);
    }
    if let Some(endpoint) = ENDPOINTS.iter().find_map(|key| builder.get_config_value(key)) {
        let url = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Error::usage("`grants.s3.endpoint` must be an http:// or https:// URL"))?;
        builder = builder.with_allow_http(url.scheme() == "http");
        if !may_use_proxy(&url) && builder.get_config_value(&Key::Client(ClientConfigKey::ProxyUrl)).is_none() {
            // The library ignores the system's proxies only if it has one of its own, so it gets one for no host.
            builder = builder.with_proxy_url(endpoint).with_proxy_excludes(EVERY_HOST);
        }
    }
    // A few quick tries save repeating a whole upload for one part. The host's own backoff does the rest.
    Ok(builder.with_retry(RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(60), ..Default::default() }))
}

/// The `AWS_*` variables that the library knows.
fn environment() -> impl Iterator<Item = (Key, String)> {
    std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with("AWS_"))?;
        Some((name.to_ascii_lowercase().parse().ok()?, value.into_string().ok()?))
    })
}

/// Whether an answer, such as `400 Bad Request` with the code `ExpiredToken`, would be the same on every try.
pub(super) fn is_refusal(status: &str, code: Option<&str>) -> bool {
    let is_transient = ["408", "409", "429"].iter().any(|number| status.starts_with(number))
        || code.is_some_and(|code| TRANSIENT_CODES.contains(&code));
    status.starts_with(['3', '4']) && !is_transient
}
