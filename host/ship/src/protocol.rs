//! What the two hosts say to each other: lines of JSON, and a log's bytes between two of them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use openssl::sha::Sha256;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::log_name::LogFormat;

pub const VERSION: u32 = 1;
/// This is enough for a `Hello` with the longest token, even if JSON escapes every character of it.
const LONGEST_MESSAGE: u64 = 16 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShipRequest {
    /// Answered by `Welcome`. Nothing else is answered before it.
    Hello { version: u32, token: String },
    /// Answered by a `Log` for each one, then `End`.
    List,
    /// Answered by `Log`, the bytes from `offset` on, and `Checksum`.
    Fetch { name: String, offset: u64 },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShipReply {
    Welcome {
        formats: Vec<LogFormat>,
    },
    Log(OfferedLog),
    End,
    /// It covers the whole log, even if the transfer began at an offset.
    Checksum {
        sha256: [u8; 32],
    },
    /// Asking again will not help.
    Refused {
        reason: String,
    },
    /// Asking again may help.
    Failed {
        reason: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OfferedLog {
    pub name: String,
    pub size: u64,
    /// Whole seconds since 1970, which every file system can keep.
    pub modified: u32,
}

impl OfferedLog {
    pub fn of_file(name: &str, metadata: &std::fs::Metadata) -> io::Result<Self> {
        let seconds = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Ok(Self { name: name.to_owned(), size: metadata.len(), modified: seconds.try_into().unwrap_or(u32::MAX) })
    }

    pub fn modified_at(&self) -> SystemTime {
        UNIX_EPOCH + std::time::Duration::from_secs(self.modified.into())
    }
}

pub struct Connection<S>(BufReader<S>);

impl<S: Read + Write> Connection<S> {
    pub fn new(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.stream().write_all(&line)
    }

    /// `None` once the other side has hung up.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let mut line = Vec::new();
        if self.incoming().take(LONGEST_MESSAGE).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        // serde's own message could quote a token.
        serde_json::from_slice(&line).map(Some).map_err(|_| unexpected_message())
    }

    pub fn incoming(&mut self) -> &mut BufReader<S> {
        &mut self.0
    }

    pub fn stream(&mut self) -> &mut S {
        self.0.get_mut()
    }
}

pub fn unexpected_message() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the other side does not speak the ship protocol")
}

/// Copies exactly `count` bytes, and adds them to `checksum`.
pub fn copy_hashed(from: &mut impl Read, to: &mut impl Write, count: u64, checksum: &mut Sha256) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    let mut rest = from.take(count);
    while rest.limit() > 0 {
        let length = match rest.read(&mut buffer) {
            Ok(0) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the log ended early")),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            other => other?,
        };
        checksum.update(&buffer[..length]);
        to.write_all(&buffer[..length])?;
    }
    Ok(())
}
