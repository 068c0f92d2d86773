//! The ways of hiding a value that `mask` and `policy` share, so that their results join.

use std::io::BufRead;

use hmac::{Hmac, KeyInit, Mac};
use orefine_sdk::{Result, Value};
use sha2::Sha256;

/// What stands for a redacted value unless the config says otherwise.
pub const REDACTED: &str = "***";

/// HMAC-SHA-256 under the operator's secret.
#[derive(Clone)]
pub struct Hasher(Hmac<Sha256>);

impl Hasher {
    pub fn new(secret: &str) -> Self {
        Self(Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any size"))
    }

    /// Hashes the bytes of a RAW or a LOB, and the text of anything else.
    pub fn hash(&self, value: &Value<'_>) -> Result<[u8; 32]> {
        let mut mac = self.0.clone();
        match value {
            Value::Bytes(bytes) => mac.update(bytes),
            Value::Lob(lob) => {
                let mut reader = lob.reader();
                while let chunk @ [_, ..] = reader.fill_buf()? {
                    let size = chunk.len();
                    mac.update(chunk);
                    reader.consume(size);
                }
            }
            value => mac.update(value.to_text()?.as_bytes()),
        }
        Ok(mac.finalize().into_bytes().into())
    }

    /// Text that changes exactly when the secret does.
    pub fn recipe(&self) -> Result<String> {
        self.hash(&Value::Text("orefine mask key recipe".into())).map(const_hex::encode)
    }
}

/// How many characters show at each end of a value.
#[derive(Clone, Copy)]
pub struct Partial {
    first: usize,
    last: usize,
}

impl Partial {
    pub fn new(first: Option<usize>, last: Option<usize>) -> Self {
        Self { first: first.unwrap_or(0), last: last.unwrap_or(if first.is_some() { 0 } else { 4 }) }
    }

    /// Replaces all but the ends with `*`. If the ends would be more than half of the value, all of it is replaced.
    /// Blanks around the value, such as a CHAR's padding, are not counted, and stay.
    pub fn apply(self, padded: &str) -> String {
        let (indent, text) = (padded.len() - padded.trim_start().len(), padded.trim());
        let length = text.chars().count();
        let is_long_enough = self.first.saturating_add(self.last) <= length / 2;
        let (first, last) = if is_long_enough { (self.first, self.last) } else { (0, 0) };
        let start: usize = text.chars().take(first).map(char::len_utf8).sum();
        let end = text.len() - text.chars().rev().take(last).map(char::len_utf8).sum::<usize>();
        let mut masked = Vec::with_capacity(padded.len());
        masked.extend_from_slice(&padded.as_bytes()[..indent + start]);
        masked.resize(indent + start + length - first - last, b'*');
        masked.extend_from_slice(&padded.as_bytes()[indent + end..]);
        String::from_utf8(masked).expect("the text is cut between characters")
    }
}
