//! Large objects, which stream and need never be whole in memory.

use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use crate::Result;

/// A LOB's whole content; text is UTF-8. Clones share it.
#[derive(Clone)]
pub enum Lob {
    Inline(Arc<[u8]>),
    Stored(Arc<dyn LobStorage>),
}

/// Content kept outside memory. Dropping the last handle frees it.
pub trait LobStorage: Send + Sync {
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset`. The range lies within `size`.
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;
}

/// Scratch space for LOB content. It is encrypted at rest, because the content may not have been masked yet.
pub trait Spool: Send + Sync {
    fn create(&self) -> Result<Box<dyn SpoolWriter>>;

    /// Moves content out of memory even if it is small. This is for callers that may hold any number of such values.
    fn put_aside(&self, content: &[u8]) -> Result<Lob> {
        let mut writer = self.create()?;
        writer.append(content)?;
        writer.finish()
    }
}

/// Collects content in memory while it is small, and in the spool after that.
pub trait SpoolWriter: Send {
    fn append(&mut self, bytes: &[u8]) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<Lob>;
}

impl Lob {
    pub fn inline(content: impl Into<Arc<[u8]>>) -> Self {
        Self::Inline(content.into())
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Inline(content) => content.len() as u64,
            Self::Stored(storage) => storage.size(),
        }
    }

    pub fn as_inline(&self) -> Option<&[u8]> {
        if let Self::Inline(content) = self { Some(content) } else { None }
    }

    /// Reads as much as fits and is left, and returns how much that was.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let count = self.size().saturating_sub(offset).min(buffer.len() as u64) as usize;
        match self {
            _ if count == 0 => {}
            Self::Inline(content) => buffer[..count].copy_from_slice(&content[offset as usize..][..count]),
            Self::Stored(storage) => storage.read_exact_at(offset, &mut buffer[..count])?,
        }
        Ok(count)
    }

    /// Appends the whole content. The caller must first check that [`Self::size`] bytes fit in memory.
    pub fn append_to(&self, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.resize(start + self.size() as usize, 0);
        self.read_at(0, &mut out[start..]).map(drop)
    }

    pub fn reader(&self) -> LobReader {
        LobReader { lob: self.clone(), position: 0 }
    }
}

/// Inline LOBs are equal by content, stored ones by identity.
impl PartialEq for Lob {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Inline(left), Self::Inline(right)) => left == right,
            (Self::Stored(left), Self::Stored(right)) => Arc::ptr_eq(left, right),
            _ => false,
        }
    }
}

impl fmt::Debug for Lob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lob({} bytes)", self.size())
    }
}

/// Its errors wrap [`crate::Error`]; `Error::from_io` gets them back.
pub struct LobReader {
    lob: Lob,
    position: u64,
}

impl Read for LobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.lob.read_at(self.position, buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for LobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.lob.size().checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
