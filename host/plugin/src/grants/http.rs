//! Outbound HTTP, to granted URLs only.

use std::collections::BTreeMap;
use std::time::Duration;

use orefine_model::settings::Size;
use orefine_model::{Error, Result};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Method};
use serde::Deserialize;
use url::Url;

use super::{causes, may_use_proxy, read_authorities};
use crate::plugin::broken;
use crate::sandbox::wit::http::{Header, Request, Response};
use crate::{HttpGrant, codes};

const MOST_REDIRECTS: usize = 5;
/// TRACE would echo the host's credentials, and CONNECT would tunnel past the grant.
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
/// These decide where a request goes and where it ends.
const HOSTS_HEADERS: [HeaderName; 5] =
    [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION, header::UPGRADE];

/// An answer that stands in for a server under `orefine plugin test`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CannedReply {
    /// Any, if absent.
    pub method: Option<String>,
    pub url: String,
    /// Any, if absent.
    pub request_body: Option<String>,
    #[serde(default = "ok")]
    pub status: u16,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub body: String,
}

fn ok() -> u16 {
    200
}

pub(crate) enum HttpExchange {
    Answered(Response),
    /// With the origin that refused the credentials.
    Unauthorized(Response, String),
    /// Why, in words that name no more of the URL than its origin.
    Unanswered(String),
}

#[derive(Default)]
pub(crate) struct Http {
    grants: Vec<Granted>,
    canned: Option<Vec<CannedReply>>,
}

struct Granted {
    url: Url,
    credentials: HeaderMap,
    client: Client,
}

struct Outgoing {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: bytes::Bytes,
}

impl Http {
    pub fn new(grants: &[HttpGrant], canned: Option<Vec<CannedReply>>) -> Result<Self> {
        Ok(Self { grants: grants.iter().map(Granted::new).collect::<Result<_>>()?, canned })
    }

    pub fn require(&self, url: &str) -> Result<()> {
        let url = parse_url(url).ok_or_else(|| Error::usage("the plugin needs a URL that is not an http(s) one"))?;
        self.grant_for(&url).map(drop)
    }

    /// The narrowest that covers the URL.
    fn grant_for(&self, url: &Url) -> Result<&Granted> {
        let covering = self.grants.iter().filter(|grant| grant.covers(url));
        covering.max_by_key(|grant| grant.url.path().len()).ok_or_else(|| {
            let origin = url.origin().ascii_serialization();
            let is_by_path = self.grants.iter().any(|grant| grant.url.origin() == url.origin());
            let what = if is_by_path { "that path of " } else { "" };
            Error::new(codes::DENIED, format!("the plugin may not send a request to {what}{origin}"))
                .with_remedy(format!("to allow it, set in its [[plugin]]: grants.http = [{{ url = \"{origin}\" }}]"))
        })
    }

    /// Follows redirects itself, so that each hop is checked and gets only its own credentials.
    pub async fn send(&self, request: Request, largest_reply: Size) -> Result<HttpExchange> {
        let mut request = Outgoing::new(request)?;
        for _ in 0..=MOST_REDIRECTS {
            let grant = self.grant_for(&request.url)?;
            let exchange = match &self.canned {
                Some(replies) => HttpExchange::Answered(canned_reply(replies, &request)?),
                None => grant.exchange(&request, largest_reply).await?,
            };
            let HttpExchange::Answered(response) = exchange else { return Ok(exchange) };
            if matches!(response.status, 401 | 403 | 407) {
                return Ok(HttpExchange::Unauthorized(response, request.url.origin().ascii_serialization()));
            }
            if !request.follow(&response) {
                return Ok(HttpExchange::Answered(response));
            }
        }
        Ok(HttpExchange::Unanswered(format!("{} redirects without end", request.url.origin().ascii_serialization())))
    }
}

impl Granted {
    fn new(grant: &HttpGrant) -> Result<Self> {
        let url = parse_url(&grant.url).filter(|url| url.query().is_none() && !grant.url.contains('*'));
        let url = url.ok_or_else(|| {
            Error::usage("a `url` in `grants.http` is not of the form https://HOST[:PORT][/PATH]")
                .with_remedy("list each host in full, and put credentials in `headers`")
        })?;
        let mut credentials = HeaderMap::new();
        for (name, value) in &grant.headers {
            let wrong = || Error::usage(format!("`{name}` in `grants.http` is not a valid header"));
            let (name, mut value) = parse_header(name, value.expose()).ok_or_else(wrong)?;
            value.set_sensitive(true);
            credentials.insert(name, value);
        }
        let authorities = grant.ca.as_ref().map(|path| read_authorities(path, Certificate::from_pem_bundle));
        let builder = if may_use_proxy(&url) { Client::builder() } else { Client::builder().no_proxy() };
        let client = builder
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .user_agent(concat!("orefine/", env!("CARGO_PKG_VERSION")))
            .tls_certs_merge(authorities.transpose()?.unwrap_or_default())
            .build();
        let client = client.map_err(|error| Error::usage(format!("`grants.http` cannot be used: {error}")))?;
        Ok(Self { url, credentials, client })
    }

    fn covers(&self, url: &Url) -> bool {
        let prefix = self.url.path().trim_end_matches('/');
        // Some servers decode these before they resolve `..`.
        let hides_a_step = |rest: &str| ["%2f", "%5c", "..;"].iter().any(|it| rest.to_lowercase().contains(it));
        let is_below = |rest: &str| rest.is_empty() || (rest.starts_with('/') && !hides_a_step(rest));
        self.url.origin() == url.origin()
            && (prefix.is_empty() || url.path().strip_prefix(prefix).is_some_and(is_below))
    }

    async fn exchange(&self, request: &Outgoing, largest_reply: Size) -> Result<HttpExchange> {
        let origin = self.url.origin().ascii_serialization();
        let unanswered = |error: reqwest::Error| {
            let error = error.without_url();
            let why = causes(&error).last().map(ToString::to_string).unwrap_or_default();
            Ok(HttpExchange::Unanswered(format!("no answer from {origin}: {why}")))
        };
        let builder = self.client.request(request.method.clone(), request.url.clone());
        let builder = builder.headers(request.headers.clone()).headers(self.credentials.clone());
        let mut reply = match builder.body(request.body.clone()).send().await {
            Ok(reply) => reply,
            Err(error) => return unanswered(error),
        };
        let header = |(name, value): (&HeaderName, &HeaderValue)| Header {
            name: name.to_string(),
            value: String::from_utf8_lossy(value.as_bytes()).into_owned(),
        };
        let headers = reply.headers().iter().map(header).collect();
        let mut response = Response { status: reply.status().as_u16(), headers, body: Vec::new() };
        loop {
            match reply.chunk().await {
                Ok(Some(chunk)) if (response.body.len() + chunk.len()) as u64 > largest_reply.0 => {
                    let cause = format!("a reply from {origin} is larger than {largest_reply}");
                    return Err(Error::new(codes::OVER_LIMIT, cause).with_remedy("raise `limits.output`"));
                }
                Ok(Some(chunk)) => response.body.extend_from_slice(&chunk),
                Ok(None) => return Ok(HttpExchange::Answered(response)),
                Err(error) => return unanswered(error),
            }
        }
    }
}

impl Outgoing {
    fn new(request: Request) -> Result<Self> {
        let method = METHODS.iter().find(|method| method.eq_ignore_ascii_case(&request.method));
        let method = method.and_then(|method| method.parse().ok());
        let method = method.ok_or_else(|| broken(format_args!("a request's method must be one of {METHODS:?}")))?;
        let url = parse_url(&request.url).ok_or_else(|| broken("a request needs an http(s) URL with no user in it"))?;
        let mut headers = HeaderMap::new();
        for Header { name, value } in &request.headers {
            let (name, value) = parse_header(name, value).ok_or_else(|| broken("a request has an invalid header"))?;
            if !HOSTS_HEADERS.contains(&name) {
                headers.try_append(name, value).map_err(|_| broken("a request has too many headers"))?;
            }
        }
        Ok(Self { method, url, headers, body: request.body.into() })
    }

    /// Becomes the request that a redirect asks for, if the response is one.
    fn follow(&mut self, response: &Response) -> bool {
        let location = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("location"));
        let target = location.and_then(|header| parse_url(self.url.join(&header.value).ok()?.as_str()));
        let (301..=303 | 307 | 308, Some(target)) = (response.status, target) else { return false };
        let becomes_get = match response.status {
            303 => self.method != Method::HEAD,
            301 | 302 => self.method == Method::POST,
            _ => false,
        };
        if becomes_get {
            (self.method, self.body) = (Method::GET, bytes::Bytes::new());
            self.headers.remove(header::CONTENT_TYPE);
        }
        if target.origin() != self.url.origin() {
            self.headers.remove(header::AUTHORIZATION);
            self.headers.remove(header::COOKIE);
        }
        self.url = target;
        true
    }
}

fn canned_reply(replies: &[CannedReply], request: &Outgoing) -> Result<Response> {
    let answers = |reply: &&CannedReply| {
        parse_url(&reply.url).as_ref() == Some(&request.url)
            && reply.method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(request.method.as_str()))
            && reply.request_body.as_ref().is_none_or(|body| body.as_bytes() == request.body)
    };
    let reply = replies.iter().find(answers).ok_or_else(|| {
        let (Outgoing { method, url, .. }, body) = (request, String::from_utf8_lossy(&request.body));
        Error::new(codes::DENIED, format!("no canned reply answers {method} {url} with the body {body:?}"))
            .with_remedy("add one to the test; a test never reaches the network")
    })?;
    let header = |(name, value): (&String, &String)| Header { name: name.to_lowercase(), value: value.clone() };
    Ok(Response {
        status: reply.status,
        headers: reply.headers.iter().map(header).collect(),
        body: reply.body.clone().into(),
    })
}

fn parse_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    (matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()).then_some(url)
}

fn parse_header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    Some((name.parse().ok()?, value.parse().ok()?))
}
