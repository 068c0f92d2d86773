//! LOBs as streams. They stay in the host, so their size is not bound by a plugin's memory.

use std::fmt;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::rc::Rc;

use crate::{Result, host};

/// Large enough to hide the cost of a host call, and small beside any memory limit.
const CHUNK: usize = 64 * 1024;

/// The content of a BLOB, CLOB or XMLTYPE; text is UTF-8. It is good only until the current call returns.
///
/// It is also the [`Kind`](crate::Kind) of those columns, which take a `Lob`, text or bytes.
#[derive(Clone)]
pub struct Lob(Rc<host::Lob>);

impl Lob {
    pub(crate) fn new(lob: host::Lob) -> Self {
        Self(Rc::new(lob))
    }

    pub(crate) fn handle(&self) -> &host::Lob {
        &self.0
    }

    /// A LOB of content that is already in memory.
    pub fn from_bytes(content: impl AsRef<[u8]>) -> Self {
        let mut writer = LobWriter::new();
        writer.append(content.as_ref());
        writer.finish()
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.0.size()
    }

    /// The content's SHA-256, which the host computes at native speed.
    pub fn sha256(&self) -> [u8; 32] {
        self.0.sha256().try_into().expect("a SHA-256 has 32 bytes")
    }

    /// Streams the content from its start.
    pub fn reader(&self) -> LobReader {
        LobReader { lob: self.clone(), chunk: Vec::new(), chunk_start: 0, position: 0 }
    }

    /// The whole content, which must fit the plugin's memory limit.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        content.try_reserve_exact(self.size().try_into()?).map_err(|_| "the LOB does not fit the plugin's memory")?;
        self.reader().read_to_end(&mut content)?;
        Ok(content)
    }

    /// The whole content as text, which must fit the plugin's memory limit.
    pub fn to_text(&self) -> Result<String> {
        Ok(String::from_utf8(self.to_vec()?)?)
    }
}

/// LOBs are equal if one is a clone of the other. To compare content, use [`Lob::sha256`].
impl PartialEq for Lob {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Lob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lob({} bytes)", self.size())
    }
}

/// [`Read`], [`BufRead`] and [`Seek`] over a [`Lob`].
pub struct LobReader {
    lob: Lob,
    chunk: Vec<u8>,
    chunk_start: u64,
    position: u64,
}

impl BufRead for LobReader {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if !(self.chunk_start..self.chunk_start + self.chunk.len() as u64).contains(&self.position) {
            self.chunk = self.lob.0.read(self.position, CHUNK as u32);
            self.chunk_start = self.position;
        }
        Ok(&self.chunk[(self.position - self.chunk_start) as usize..])
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.position += count as u64;
    }
}

impl Read for LobReader {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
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

/// Makes a [`Lob`] through [`Write`]. It buffers, and the whole need never be in memory.
pub struct LobWriter {
    host: host::LobWriter,
    buffer: Vec<u8>,
}

impl LobWriter {
    /// A writer with nothing in it.
    pub fn new() -> Self {
        Self { host: host::LobWriter::new(), buffer: Vec::new() }
    }

    /// All that was written.
    pub fn finish(mut self) -> Lob {
        self.send();
        Lob::new(self.host.finish())
    }

    fn append(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(CHUNK) {
            self.buffer.extend_from_slice(piece);
            if self.buffer.len() >= CHUNK {
                self.send();
            }
        }
    }

    fn send(&mut self) {
        self.host.write(&self.buffer);
        self.buffer.clear();
    }
}

impl Default for LobWriter {
    fn default() -> Self {
        Self::new()
    }
}

impl Write for LobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes);
        Ok(bytes.len())
    }

    /// Nothing can read the content before `finish`, so there is nothing to do.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_seeks_and_reads_across_chunks() {
        let content: Vec<u8> = (0..3 * CHUNK + 5).map(|place| (place % 251) as u8).collect();
        let lob = Lob::from_bytes(&content);
        assert_eq!(lob.to_vec().unwrap(), content);

        let (mut reader, mut four) = (lob.reader(), [0; 4]);
        for start in [CHUNK - 2, 2 * CHUNK - 3, 0, content.len() - 4] {
            reader.seek(SeekFrom::Start(start as u64)).unwrap();
            reader.read_exact(&mut four).unwrap();
            assert_eq!(four, content[start..start + 4]);
        }
        reader.seek(SeekFrom::End(10)).unwrap();
        assert_eq!(reader.read(&mut four).unwrap(), 0);
        assert!(reader.seek(SeekFrom::Current(i64::MIN)).is_err());
    }
}
