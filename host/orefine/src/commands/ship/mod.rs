//! `orefine ship`: copies archived logs from the source host to a downstream mining host.
//!
//! Either side may be killed at any moment, so neither handles signals.

mod client;
mod folder;
mod log_name;
mod protocol;
mod receive;
mod serve;
#[cfg(test)]
mod tests;
mod tls;

use std::path::Path;

use orefine_model::settings::Secret;
use orefine_model::{Code, Error, Result};

/// The other host cannot be reached, or a log did not arrive intact.
const TRANSFER_FAILED: Code = Code::new(1030);
/// A folder of logs cannot be read or written.
const FOLDER_FAILED: Code = Code::new(1031);

const SHORTEST_TOKEN: usize = 16;
const LONGEST_TOKEN: usize = 1024;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    side: Side,
}

#[derive(clap::Subcommand)]
enum Side {
    /// Offer a folder of archived logs; run this on the source host
    Serve(serve::Args),
    /// Fetch archived logs and delete those that are mined; run this on the mining host
    Receive(receive::Args),
}

pub fn run(args: Args) -> Result<()> {
    match args.side {
        Side::Serve(args) => serve::run(args),
        Side::Receive(args) => receive::run(args),
    }
}

fn read_token(path: &Path) -> Result<Secret> {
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
