//! The config file's text, in the encodings that editors save.

use std::path::Path;

use orefine_model::{Error, Result};

pub fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|error| {
        Error::usage(format!("cannot read the config: {error}"))
            .at(path.display())
            .with_remedy("name the file with `-c FILE`, or write one with `orefine init`")
    })?;
    decode(&bytes).map_err(|line| {
        Error::usage("the config is not valid UTF-8")
            .at(format_args!("{}:{line}", path.display()))
            .with_remedy("save the file as UTF-8")
    })
}

/// UTF-8, or what a byte order mark names. The error is the first line that is not valid.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    if had_errors || text.contains('\0') {
        return Err(1 + text.lines().take_while(|line| !line.contains([char::REPLACEMENT_CHARACTER, '\0'])).count());
    }
    // Old Mac line ends, and the mark that DOS tools leave at the end of a file.
    Ok(text.trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n"))
}
