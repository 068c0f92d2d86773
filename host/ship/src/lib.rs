//! Copies Oracle's archived logs from the host that writes them to a downstream host that mines them.
//!
//! This is the library behind `orefine ship`. It knows nothing of what is inside a log: it reads a log's redo thread
//! and sequence number from the file's name, by a [`LogFormat`].
//!
//! - On the source host, a [`Server`] offers a folder of logs over TLS. It never writes or deletes a file.
//! - On the mining host, [`synchronise`] makes one pass. It connects to the [`SourceHost`] and fetches the logs that
//!   the local [`LogFolder`] lacks. It also deletes the local logs that every pipeline has finished with, which it
//!   learns from their [`Checkpoints`].
//!
//! Either side may be killed at any moment. A log gets its real name only after its checksum is verified, and an
//! interrupted transfer resumes where it stopped.

mod client;
mod folder;
mod log_name;
mod protocol;
mod receiver;
mod server;
#[cfg(test)]
mod tests;
pub mod tls;

use std::path::Path;

use orefine_model::settings::Secret;
use orefine_model::{Code, Error, Result};

pub use client::SourceHost;
pub use folder::LogFolder;
pub use log_name::{LogFormat, USUAL_FORMATS};
pub use receiver::{Checkpoints, synchronise};
pub use server::Server;

/// The other host cannot be reached, or a log did not arrive intact.
const TRANSFER_FAILED: Code = Code::new(1030);
/// A folder of logs cannot be read or written.
const FOLDER_FAILED: Code = Code::new(1031);

const SHORTEST_TOKEN: usize = 16;
const LONGEST_TOKEN: usize = 1024;

/// Reads the secret that both hosts share.
pub fn read_token(path: &Path) -> Result<Secret> {
    let wrong = |cause: String| {
        Error::usage(cause)
            .at(path.display())
            .with_remedy("make one with `openssl rand -hex 32`, and give it to both hosts")
    };
    let text = std::fs::read_to_string(path).map_err(|error| wrong(format!("cannot read the token: {error}")))?;
    let token = text.trim();
    if !(SHORTEST_TOKEN..=LONGEST_TOKEN).contains(&token.len()) {
        return Err(wrong(format!("a token has {SHORTEST_TOKEN} to {LONGEST_TOKEN} characters")));
    }
    Ok(Secret::new(token))
}

fn folder_failed(doing: &str, path: &Path, error: std::io::Error) -> Error {
    Error::new(FOLDER_FAILED, format!("cannot {doing} {}: {error}", path.display()))
        .with_remedy("check the folder's permissions and free space")
}
