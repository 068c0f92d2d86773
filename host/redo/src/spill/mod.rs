//! Scratch space on disk for rows and LOBs that no plugin has seen yet.
//!
//! Each frame is sealed with AES-256-GCM under a key that exists only in this process. A frame's
//! place and nonce are kept in memory, so one that is altered, moved or replaced fails to open.

mod content;
mod extents;
mod file;
mod sort;

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use orefine_model::metrics::Metrics;
use orefine_model::settings::Size;
use orefine_model::{Code, Error, Lob, Result, Spool, SpoolWriter, random_bytes};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

pub use content::{LobContent, Stored};
pub use sort::{Sorted, Sorter};

use crate::BufferConfig;
use crate::codes::SPILL_FULL;
use extents::{Extents, Runs};
use file::SpillFile;

/// Large enough to hide the cost of a system call, and small enough to stay in the CPU's cache.
pub const CHUNK_SIZE: usize = 256 << 10;

/// Clones share one file.
#[derive(Clone)]
pub struct Spill(Arc<Shared>);

struct Shared {
    key: LessSafeKey,
    /// Starts at a random number, so that the ids of two runs differ in the journal.
    next_id: AtomicU64,
    limit: Size,
    disk: Mutex<Disk>,
    metrics: Arc<Metrics>,
}

struct Disk {
    file: SpillFile,
    extents: Extents,
}

impl Spill {
    /// Removes the files that dead processes of this pipeline left.
    pub fn open(config: &BufferConfig, pipeline: &str, metrics: Arc<Metrics>) -> Result<Arc<Self>> {
        let dir = config.folder();
        let first_id = u64::from_le_bytes(random_bytes()) >> 1;
        let file = SpillFile::new(&dir, pipeline, first_id).map_err(|error| {
            Error::usage(format!("the spill folder cannot be used: {error}"))
                .at(dir.display())
                .with_remedy("set `spill_dir` in [buffer] to a folder that this user can write")
        })?;
        let disk = Mutex::new(Disk { file, extents: Extents::default() });
        let shared =
            Shared { key: cipher(&random_bytes()), next_id: first_id.into(), limit: config.spill_limit, disk, metrics };
        Ok(Arc::new(Self(Arc::new(shared))))
    }

    /// A number that no other chunk has.
    pub(crate) fn new_id(&self) -> u64 {
        self.0.next_id.fetch_add(1, Ordering::Relaxed)
    }

    fn disk(&self) -> MutexGuard<'_, Disk> {
        self.0.disk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Encrypts `bytes` in place and writes them. After an error they are as they were.
    fn write(&self, bytes: &mut [u8]) -> Result<Frame> {
        let nonce = self.new_id();
        let tag = self.0.key.seal_in_place_separate_tag(nonce_of(nonce), Aad::empty(), bytes);
        let tag = tag.expect("a chunk is far below the cipher's limit");
        let (runs, outcome) = self.disk().write(bytes, self.0.limit);
        let frame = Frame { spill: self.clone(), nonce, tag, runs };
        self.0.metrics.buffer.spill_bytes.set(self.disk().extents.used());
        match outcome {
            Ok(()) => Ok(frame),
            Err(error) => frame.decrypt(bytes).and(Err(error)),
        }
    }

    #[cfg(test)]
    pub(crate) fn path(&self) -> std::path::PathBuf {
        self.disk().file.path().to_owned()
    }
}

impl Spool for Spill {
    fn create(&self) -> Result<Box<dyn SpoolWriter>> {
        Ok(Box::new(LobContent::new(self.clone(), false)))
    }

    fn put_aside(&self, content: &[u8]) -> Result<Lob> {
        let mut stored = LobContent::new(self.clone(), false);
        stored.push(content)?;
        Ok(Lob::Stored(Arc::new(stored.into_stored()?)))
    }
}

impl Disk {
    fn write(&mut self, bytes: &[u8], limit: Size) -> (Runs, Result<()>) {
        if self.extents.used() + bytes.len() as u64 > limit.0 {
            return (Runs::new(), Err(self.full(format!("the spill file has reached its limit of {limit}"))));
        }
        let runs = self.extents.take(bytes.len() as u64);
        let written = self.file.write(&runs, bytes);
        (runs, written.map_err(|error| self.full(format!("the spill file cannot be written: {error}"))))
    }

    fn full(&self, cause: String) -> Error {
        Error::new(SPILL_FULL, cause)
            .at(self.file.path().display())
            .with_remedy("free disk space, or change `spill_limit` or `spill_dir` in [buffer], and start again")
    }
}

/// Bytes in the spill file. Dropping it frees their place.
struct Frame {
    spill: Spill,
    nonce: u64,
    tag: ring::aead::Tag,
    runs: Runs,
}

impl Frame {
    fn size(&self) -> u64 {
        self.runs.iter().map(|run| run.end - run.start).sum()
    }

    fn read(&self, out: &mut [u8]) -> Result<()> {
        let outcome = self.spill.disk().file.read(&self.runs, out);
        outcome.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.damaged("is shorter than what was written to it"),
            _ => self.damaged(&format!("cannot be read: {error}")),
        })?;
        self.decrypt(out)
    }

    fn decrypt(&self, bytes: &mut [u8]) -> Result<()> {
        let opened =
            self.spill.0.key.open_in_place_separate_tag(nonce_of(self.nonce), Aad::empty(), self.tag, bytes, 0..);
        opened.map(drop).map_err(|_| self.damaged("does not hold what was written to it"))
    }

    fn damaged(&self, how: &str) -> Error {
        Error::new(Code::CORRUPTION, format!("the spill file {how}"))
            .at(self.spill.disk().file.path().display())
            .with_remedy("check the disk and whatever cleans that folder, then start again: the rows are mined anew")
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        let mut disk = self.spill.disk();
        let end = disk.extents.end();
        self.runs.iter().for_each(|run| disk.extents.give_back(run));
        if disk.extents.end() < end {
            disk.file.shorten(disk.extents.end());
        }
        self.spill.0.metrics.buffer.spill_bytes.set(disk.extents.used());
    }
}

/// Bytes that no longer change, in memory or in the spill file.
pub struct SpillChunk {
    pub id: u64,
    held: Held,
}

enum Held {
    Memory(Vec<u8>),
    Spilled(Box<Frame>),
}

impl SpillChunk {
    pub fn new(id: u64, bytes: Vec<u8>) -> Self {
        Self { id, held: Held::Memory(bytes) }
    }

    pub fn size(&self) -> u64 {
        match &self.held {
            Held::Memory(bytes) => bytes.len() as u64,
            Held::Spilled(frame) => frame.size(),
        }
    }

    pub fn memory(&self) -> usize {
        if let Held::Memory(bytes) = &self.held { bytes.capacity() } else { 0 }
    }

    pub fn spill(&mut self, spill: &Spill) -> Result<()> {
        if let Held::Memory(bytes) = &mut self.held {
            self.held = Held::Spilled(Box::new(spill.write(bytes)?));
        }
        Ok(())
    }

    /// The bytes, which are read into `buffer` if they are spilled.
    pub fn bytes<'a>(&'a self, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        match &self.held {
            Held::Memory(bytes) => Ok(bytes),
            Held::Spilled(frame) => {
                buffer.resize(frame.size() as usize, 0);
                frame.read(buffer).map(|()| buffer.as_slice())
            }
        }
    }

    /// Fills `out`, which has the chunk's size.
    pub fn read_into(&self, out: &mut [u8]) -> Result<()> {
        match &self.held {
            Held::Memory(bytes) => out.copy_from_slice(bytes),
            Held::Spilled(frame) => frame.read(out)?,
        }
        Ok(())
    }

    pub fn into_vec(self) -> Result<Vec<u8>> {
        if let Held::Memory(bytes) = self.held { Ok(bytes) } else { self.to_vec() }
    }

    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size() as usize];
        self.read_into(&mut bytes).map(|()| bytes)
    }
}

fn cipher(key: &[u8; 32]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("the key has the cipher's length"))
}

fn nonce_of(id: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&id.to_le_bytes());
    Nonce::assume_unique_for_key(nonce)
}

/// Spills a frame, lets `data` overwrite or cut the file, and checks that no wrong byte comes back.
#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz(data: &[u8]) {
    use std::io::{Seek, Write};
    let Some((&[place, cut], damage)) = data.split_first_chunk() else { return };
    let spill = Spill::open(&BufferConfig::default(), "fuzzing", Arc::default()).expect("a folder to spill to");
    let mut chunk = SpillChunk::new(0, data.to_vec());
    chunk.spill(&spill).expect("room to spill");
    let harm = || {
        let mut file = std::fs::File::options().write(true).open(spill.disk().file.path())?;
        file.seek(io::SeekFrom::Start(place.into()))?;
        file.write_all(damage)?;
        if cut % 2 == 1 { file.set_len(cut.into()) } else { Ok(()) }
    };
    harm().expect("the spill file can be written");
    match chunk.to_vec() {
        Ok(bytes) => assert_eq!(bytes, data),
        Err(error) => assert_eq!(error.code(), Some(Code::CORRUPTION)),
    }
}

#[cfg(test)]
mod tests;
