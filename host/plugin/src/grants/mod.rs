//! What an operator can let a plugin reach. Credentials stay on this side.

mod http;
mod s3;
mod store;

use std::path::Path;

pub use http::CannedReply;
pub(crate) use http::{Http, HttpExchange};
use orefine_model::{Error, Result};
pub(crate) use store::GrantedStore;
pub use store::check_store;
use url::{Host, Url};

/// The certificates of a `ca` file, as `parse` reads them.
fn read_authorities<T, E>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<Vec<T>, E>) -> Result<Vec<T>> {
    let unusable = |why: String| Error::usage(format!("the `ca` file {} {why}", path.display()));
    let pem = std::fs::read(path).map_err(|error| unusable(format!("cannot be read: {error}")))?;
    parse(&pem).ok().filter(|found| !found.is_empty()).ok_or_else(|| unusable("holds no PEM certificate".into()))
}

/// A proxy would read the credentials and rows of a plain request, and would take a loopback address for its own.
fn may_use_proxy(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    };
    url.scheme() == "https" && !is_loopback
}

/// An error and its causes, outermost first.
fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_tls_to_another_machine_goes_through_a_proxy() {
        let may = |url: &str| super::may_use_proxy(&url.parse().unwrap());
        assert!(may("https://vault.example.com") && may("https://localhost.example.com"));
        for url in ["http://vault.example.com", "https://LOCALHOST:8200", "https://127.0.0.2", "https://[::1]"] {
            assert!(!may(url), "{url}");
        }
    }
}
