//! A transaction's changes as a stack, whose older part can spill.

use std::collections::BTreeMap;
use std::sync::Arc;

use orefine_model::{Error, LobStorage, Result};

use crate::Spill;
use crate::change::{Cells, CellsRef, ChangeRecord, RecordHeader, flags};
use crate::spill::{CHUNK_SIZE, SpillChunk, Stored};

/// Large LOBs, by their change's serial and their column.
type Lobs = BTreeMap<(u64, usize), Arc<Stored>>;

fn lob_bytes(lobs: &Lobs) -> u64 {
    lobs.values().map(|lob| lob.size()).sum()
}

pub struct ChangeStack {
    spill: Spill,
    /// Whole records, oldest first. Those before `spilled` are on disk.
    chunks: Vec<SpillChunk>,
    spilled: usize,
    chunk_memory: usize,
    tail: Vec<u8>,
    lobs: Lobs,
    next_serial: u64,
    count: u64,
    faults: u64,
    size: u64,
}

/// A change taken off the stack.
pub struct Popped {
    pub header: RecordHeader,
    pub cells: Cells,
    lobs: Lobs,
}

impl ChangeStack {
    /// `buffer` is an empty one to use again.
    pub fn new(spill: Spill, buffer: Vec<u8>) -> Self {
        let (chunks, lobs) = Default::default();
        Self {
            spill,
            chunks,
            spilled: 0,
            chunk_memory: 0,
            tail: buffer,
            lobs,
            next_serial: 0,
            count: 0,
            faults: 0,
            size: 0,
        }
    }

    /// A log of chunks that are all spilled.
    pub fn restore(spill: Spill, chunks: Vec<SpillChunk>, lobs: Lobs, next_serial: u64) -> Result<Self> {
        let size = chunks.iter().map(SpillChunk::size).sum::<u64>() + lob_bytes(&lobs);
        let log = Self { spilled: chunks.len(), chunks, lobs, next_serial, size, ..Self::new(spill, Vec::new()) };
        let (mut count, mut faults) = (0, 0);
        log.backwards(|header| (count, faults) = (count + 1, faults + u64::from(header.has(flags::FAULT))))?;
        Ok(Self { count, faults, ..log })
    }

    /// Every change, once the log is sealed.
    pub fn chunks(&self) -> &[SpillChunk] {
        &self.chunks
    }

    pub fn spill_file(&self) -> &Spill {
        &self.spill
    }

    pub fn lobs(&self) -> &Lobs {
        &self.lobs
    }

    pub fn into_buffer(mut self) -> Vec<u8> {
        self.tail.clear();
        self.tail
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn has_faults(&self) -> bool {
        self.faults > 0
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.chunk_memory + self.tail.capacity()
    }

    pub fn next_serial(&self) -> u64 {
        self.next_serial
    }

    #[inline]
    pub fn push(&mut self, header: RecordHeader, cells: CellsRef<'_>) {
        self.next_serial += 1;
        self.append(&RecordHeader { serial: self.next_serial - 1, ..header }, cells);
    }

    #[cold]
    pub fn push_fault(&mut self, header: RecordHeader, error: &Error) {
        self.push(RecordHeader { flags: flags::FAULT, calls: 0, ..header }, Cells::of_fault(error).as_ref());
    }

    /// Holds a large LOB for the change that is pushed next.
    pub fn attach(&mut self, column: usize, lob: Stored) {
        self.size += lob.size();
        self.lobs.insert((self.next_serial, column), Arc::new(lob));
    }

    pub fn lob(&self, serial: u64, column: usize) -> Arc<Stored> {
        self.lobs[&(serial, column)].clone()
    }

    #[inline]
    fn append(&mut self, header: &RecordHeader, cells: CellsRef<'_>) {
        let size = ChangeRecord::size_for(cells);
        if self.tail.len() + size > CHUNK_SIZE && !self.tail.is_empty() {
            self.seal();
            self.tail.reserve_exact(CHUNK_SIZE);
        }
        ChangeRecord::write(header, cells, &mut self.tail);
        self.count += 1;
        self.faults += u64::from(header.has(flags::FAULT));
        self.size += size as u64;
    }

    /// Makes the tail a chunk.
    pub fn seal(&mut self) {
        let mut tail = std::mem::take(&mut self.tail);
        if !tail.is_empty() {
            tail.shrink_to_fit();
            self.chunk_memory += tail.capacity();
            self.chunks.push(SpillChunk::new(self.spill.new_id(), tail));
        }
    }

    pub fn spill(&mut self) -> Result<()> {
        self.seal();
        while let Some(chunk) = self.chunks.get_mut(self.spilled) {
            let memory = chunk.memory();
            chunk.spill(&self.spill)?;
            self.chunk_memory -= memory;
            self.spilled += 1;
        }
        Ok(())
    }

    /// The newest change. Each chunk comes back from disk once, so undoing everything is linear.
    pub fn last(&mut self) -> Result<Option<ChangeRecord<'_>>> {
        if self.tail.is_empty()
            && let Some(chunk) = self.chunks.pop()
        {
            self.chunk_memory -= chunk.memory();
            self.spilled = self.spilled.min(self.chunks.len());
            self.tail = chunk.into_vec()?;
        }
        Ok(ChangeRecord::split_last(&self.tail).map(|(record, _)| record))
    }

    /// Drops the newest change, and returns its large LOBs.
    fn remove_last(&mut self) -> Result<Lobs> {
        let Some((header, size)) = self.last()?.map(|record| (record.header, record.size())) else {
            return Ok(BTreeMap::new());
        };
        self.tail.truncate(self.tail.len() - size);
        let lobs = self.lobs.split_off(&(header.serial, 0));
        self.count -= 1;
        self.faults -= u64::from(header.has(flags::FAULT));
        self.size -= size as u64 + lob_bytes(&lobs);
        Ok(lobs)
    }

    pub fn discard(&mut self) -> Result<()> {
        self.remove_last().map(drop)
    }

    pub fn pop(&mut self) -> Result<Option<Popped>> {
        let Some((header, cells)) = self.last()?.map(|record| (record.header, record.cells().collect())) else {
            return Ok(None);
        };
        Ok(Some(Popped { header, cells, lobs: self.remove_last()? }))
    }

    pub fn push_back(&mut self, popped: Popped) {
        self.size += lob_bytes(&popped.lobs);
        self.lobs.extend(popped.lobs);
        self.append(&popped.header, popped.cells.as_ref());
    }

    #[inline]
    pub fn forwards(&self, mut visit: impl FnMut(&ChangeRecord<'_>) -> Result<()>) -> Result<()> {
        let mut buffer = Vec::new();
        for chunk in self.chunks.iter().map(Some).chain([None]) {
            for record in ChangeRecord::all(chunk.map_or(Ok(&self.tail[..]), |chunk| chunk.bytes(&mut buffer))?) {
                visit(&record)?;
            }
        }
        Ok(())
    }

    pub fn backwards(&self, mut visit: impl FnMut(&RecordHeader)) -> Result<()> {
        let mut buffer = Vec::new();
        for chunk in [None].into_iter().chain(self.chunks.iter().rev().map(Some)) {
            let mut bytes = chunk.map_or(Ok(&self.tail[..]), |chunk| chunk.bytes(&mut buffer))?;
            while let Some((record, rest)) = ChangeRecord::split_last(bytes) {
                visit(&record.header);
                bytes = rest;
            }
        }
        Ok(())
    }
}
