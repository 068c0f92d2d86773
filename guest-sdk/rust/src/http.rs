//! Requests to the hosts that the operator grants with `grants.http`.
//!
//! The engine makes the connection, and adds the credentials that the operator configured.
//!
//! ```no_run
//! # use orefine_sdk::http::Request;
//! let request = Request::post("https://vault.example/tokens").json(&["4111 1111 1111 1111"])?;
//! let tokens: Vec<String> = request.send()?.error_for_status()?.json()?;
//! # Ok::<(), orefine_sdk::Error>(())
//! ```

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result, host};

/// A request, built up and then sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Request {
    /// `GET`, `POST` and so on.
    pub method: String,
    /// The whole URL.
    pub url: String,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// Empty unless set.
    pub body: Vec<u8>,
}

impl Request {
    /// A request with no headers and no body.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self { method: method.into(), url: url.into(), headers: Vec::new(), body: Vec::new() }
    }

    /// A `GET` request.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    /// A `POST` request.
    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets the body to JSON, with its content type.
    pub fn json(self, body: &(impl Serialize + ?Sized)) -> Result<Self> {
        Ok(self.header("content-type", "application/json").body(serde_json::to_vec(body)?))
    }

    /// Waits for the response, whatever its status. No answer at all is [`Error::try_later`].
    pub fn send(self) -> Result<Response> {
        let Self { method, url, headers, body } = self;
        let headers = headers.into_iter().map(|(name, value)| host::Header { name, value }).collect();
        let host::Response { status, headers, body } =
            host::send(&host::Request { method, url, headers, body }).map_err(Error::from_failure)?;
        Ok(Response { status, headers: headers.into_iter().map(|header| (header.name, header.value)).collect(), body })
    }
}

/// What the server answered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// The whole body.
    pub body: Vec<u8>,
}

impl Response {
    /// A response with no headers, for a test to answer with.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    /// The first header of this name, in any case of letters.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// Passes a 2xx status. 408, 429 and 5xx are [`Error::try_later`], and any other is a failure.
    pub fn error_for_status(self) -> Result<Self> {
        let message = || format!("the server answered with status {}", self.status);
        match self.status {
            200..300 => Ok(self),
            408 | 429 | 500..600 => Err(Error::try_later(message())),
            _ => Err(Error::new(message())),
        }
    }

    /// Reads the body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| Error::new(error).context("the server's JSON"))
    }
}
