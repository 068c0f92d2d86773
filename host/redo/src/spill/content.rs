//! A LOB while it is written. Only its end is in memory.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use orefine_model::{Lob, LobStorage, Result, SpoolWriter};

use super::{CHUNK_SIZE, Spill, SpillChunk};

/// Places count *units* from 0: characters in text, which is UTF-8, and bytes otherwise.
#[derive(Clone)]
pub struct LobContent {
    spill: Spill,
    is_text: bool,
    pieces: Vec<LobPiece>,
    tail: Vec<u8>,
    units: u64,
}

#[derive(Clone)]
struct LobPiece {
    chunk: Arc<SpillChunk>,
    /// The units up to this piece's end.
    end: u64,
}

impl LobContent {
    pub fn new(spill: Spill, is_text: bool) -> Self {
        Self { spill, is_text, pieces: Vec::new(), tail: Vec::new(), units: 0 }
    }

    pub fn units(&self) -> u64 {
        self.units
    }

    pub fn memory(&self) -> usize {
        self.tail.capacity()
    }

    pub fn count(&self, bytes: &[u8]) -> u64 {
        (if self.is_text { bytes.iter().filter(|&&byte| starts_character(byte)).count() } else { bytes.len() }) as u64
    }

    /// Where `unit` starts in `bytes`, or their end.
    pub fn place_of(&self, unit: u64, bytes: &[u8]) -> usize {
        let unit = usize::try_from(unit).unwrap_or(usize::MAX);
        if !self.is_text {
            return unit.min(bytes.len());
        }
        (0..bytes.len()).filter(|&at| starts_character(bytes[at])).nth(unit).unwrap_or(bytes.len())
    }

    fn start_of(&self, piece: usize) -> u64 {
        piece.checked_sub(1).map_or(0, |before| self.pieces[before].end)
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let mut length = bytes.len().min(CHUNK_SIZE.saturating_sub(self.tail.len()));
            while self.is_text && length > 0 && bytes.get(length).is_some_and(|&byte| !starts_character(byte)) {
                length -= 1;
            }
            self.tail.extend_from_slice(&bytes[..length]);
            self.units += self.count(&bytes[..length]);
            bytes = &bytes[length..];
            if !bytes.is_empty() {
                self.spill_tail()?;
                self.tail.reserve_exact(CHUNK_SIZE);
            }
        }
        Ok(())
    }

    pub fn spill_tail(&mut self) -> Result<()> {
        if !self.tail.is_empty() {
            let tail = std::mem::take(&mut self.tail);
            self.pieces.push(LobPiece { chunk: self.spilled(tail)?, end: self.units });
        }
        Ok(())
    }

    fn spilled(&self, bytes: Vec<u8>) -> Result<Arc<SpillChunk>> {
        let mut chunk = SpillChunk::new(self.spill.new_id(), bytes);
        chunk.spill(&self.spill).map(|()| Arc::new(chunk))
    }

    /// Overwrites from `unit`, which is at most the length, and appends what is left over.
    pub fn write(&mut self, mut unit: u64, mut bytes: &[u8]) -> Result<()> {
        while unit < self.units && !bytes.is_empty() {
            let index = self.pieces.partition_point(|piece| piece.end <= unit);
            let (start, end) = (self.start_of(index), self.pieces.get(index).map_or(self.units, |piece| piece.end));
            let (here, rest) = bytes.split_at(self.place_of(end - unit, bytes));
            let after = unit + self.count(here);
            self.replace(index, unit - start..after - start, here)?;
            (unit, bytes) = (after, rest);
        }
        self.push(bytes)
    }

    /// Replaces units of one piece, or of the tail if there is no such piece.
    fn replace(&mut self, index: usize, units: Range<u64>, with: &[u8]) -> Result<()> {
        let mut bytes = match self.pieces.get(index) {
            Some(piece) => piece.chunk.to_vec()?,
            None => std::mem::take(&mut self.tail),
        };
        bytes.splice(self.place_of(units.start, &bytes)..self.place_of(units.end, &bytes), with.iter().copied());
        if index < self.pieces.len() {
            self.pieces[index].chunk = self.spilled(bytes)?;
        } else {
            self.tail = bytes;
        }
        Ok(())
    }

    /// Fills `units`, which start at most at the length, with blanks in text and zeros otherwise.
    pub fn blank(&mut self, units: Range<u64>) -> Result<()> {
        let length = |start: u64| units.end.saturating_sub(start).min(CHUNK_SIZE as u64) as usize;
        let blanks = vec![if self.is_text { b' ' } else { 0 }; length(units.start)];
        units.clone().step_by(CHUNK_SIZE).try_for_each(|start| self.write(start, &blanks[..length(start)]))
    }

    pub fn truncate(&mut self, units: u64) -> Result<()> {
        if units >= self.units {
            return Ok(());
        }
        let index = self.pieces.partition_point(|piece| piece.end <= units);
        if let Some(piece) = self.pieces.get(index) {
            self.tail = piece.chunk.to_vec()?;
            self.pieces.truncate(index);
        }
        self.tail.truncate(self.place_of(units - self.start_of(index), &self.tail));
        self.units = units;
        Ok(())
    }

    /// The whole content, if none of it is spilled.
    pub fn as_inline(&self) -> Option<&[u8]> {
        self.pieces.is_empty().then_some(&self.tail)
    }

    pub fn into_stored(mut self) -> Result<Stored> {
        self.spill_tail()?;
        Ok(Stored::new(self.pieces.into_iter().map(|piece| piece.chunk).collect()))
    }
}

fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

impl SpoolWriter for LobContent {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.push(bytes)
    }

    fn finish(self: Box<Self>) -> Result<Lob> {
        match self.as_inline() {
            Some(bytes) => Ok(Lob::inline(bytes)),
            None => Ok(Lob::Stored(Arc::new(self.into_stored()?))),
        }
    }
}

/// A finished LOB in the spill file.
pub struct Stored {
    chunks: Vec<Arc<SpillChunk>>,
    /// The bytes up to each chunk's end.
    ends: Vec<u64>,
    /// The chunk that the last read ended in, since reads are mostly small and in order.
    current: Mutex<Option<(usize, Vec<u8>)>>,
}

impl Stored {
    pub fn new(chunks: Vec<Arc<SpillChunk>>) -> Self {
        let mut end = 0;
        let ends = chunks.iter().map(|chunk| {
            end += chunk.size();
            end
        });
        Self { ends: ends.collect(), chunks, current: Mutex::default() }
    }

    pub fn chunks(&self) -> &[Arc<SpillChunk>] {
        &self.chunks
    }
}

impl LobStorage for Stored {
    fn size(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn read_exact_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            let index = self.ends.partition_point(|&end| end <= offset);
            let size = self.chunks[index].size();
            // A chunk that is wanted whole is decrypted where it is wanted.
            if self.ends[index] - offset == size && size <= buffer.len() as u64 {
                let (here, later) = buffer.split_at_mut(size as usize);
                self.chunks[index].read_into(here)?;
                (offset, buffer) = (offset + size, later);
                continue;
            }
            let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
            let bytes = match current.take() {
                Some((held, bytes)) if held == index => bytes,
                _ => self.chunks[index].to_vec()?,
            };
            let rest = &bytes[bytes.len() - (self.ends[index] - offset) as usize..];
            let (here, later) = buffer.split_at_mut(rest.len().min(buffer.len()));
            here.copy_from_slice(&rest[..here.len()]);
            (offset, buffer) = (offset + here.len() as u64, later);
            *current = (offset < self.ends[index]).then_some((index, bytes));
        }
        Ok(())
    }
}
