//! Standard output, where results go.

use std::io::{self, Write};

use orefine_model::{Error, Result};

use crate::codes;

/// Prints `text` and a newline. Unlike `println!` it does not panic when the reader has gone.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    writeln!(io::stdout().lock(), "{text}").map_err(failed)
}

/// The error for a failed write. A reader that has had enough, as `head` does, ends the process.
pub fn failed(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        std::process::exit(0);
    }
    Error::from_io(error, |error| {
        Error::new(codes::ENVIRONMENT, format!("cannot write to standard output: {error}"))
            .with_remedy("make room where the output goes, and run the command again")
    })
}
