//! What an operator can let a plugin reach. Credentials stay on this side.

mod http;
mod store;

use std::path::Path;

pub use http::CannedReply;
pub(crate) use http::{Exchange, Http};
use orefine_model::{Error, Result};
pub(crate) use store::Store;
pub use store::check_store;

/// The certificates of a `ca` file, as `parse` reads them.
fn read_authorities<T, E>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<Vec<T>, E>) -> Result<Vec<T>> {
    let unusable = |why: String| Error::usage(format!("the `ca` file {} {why}", path.display()));
    let pem = std::fs::read(path).map_err(|error| unusable(format!("cannot be read: {error}")))?;
    parse(&pem).ok().filter(|found| !found.is_empty()).ok_or_else(|| unusable("holds no PEM certificate".into()))
}

/// An error and its causes, outermost first.
fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}
