//! An external merge sort of byte strings, whose runs go to the spill file.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use orefine_model::Result;

use super::{Spill, SpillChunk};

/// Merging holds one chunk of each run in memory, which is this part of all that is sorted.
const CHUNKS_PER_RUN: usize = 256;

pub struct Sorter {
    spill: Spill,
    run_size: usize,
    bytes: Vec<u8>,
    items: Vec<Range<usize>>,
    runs: Vec<SortedRun>,
}

impl Sorter {
    /// Sorts up to `run_size` bytes without the disk.
    pub fn new(spill: &Spill, run_size: usize) -> Self {
        Self { spill: spill.clone(), run_size, bytes: Vec::new(), items: Vec::new(), runs: Vec::new() }
    }

    pub fn push(&mut self, item: &[u8]) -> Result<()> {
        self.items.push(self.bytes.len()..self.bytes.len() + item.len());
        self.bytes.extend_from_slice(item);
        if self.bytes.len() + size_of_val(self.items.as_slice()) > self.run_size {
            let mut run = self.take_run();
            run.chunks.iter_mut().try_for_each(|chunk| chunk.spill(&self.spill))?;
            self.runs.push(run);
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.items.clear();
        self.runs.clear();
    }

    /// The items in ascending order. The sorter is left empty.
    pub fn sort(&mut self) -> Result<Sorted> {
        let last = self.take_run();
        let mut sorted = Sorted { runs: std::mem::take(&mut self.runs), heads: BinaryHeap::new() };
        sorted.runs.push(last);
        for (index, run) in sorted.runs.iter_mut().enumerate() {
            let mut head = Vec::new();
            if run.read(&mut head)? {
                sorted.heads.push(Reverse((head, index)));
            }
        }
        Ok(sorted)
    }

    fn take_run(&mut self) -> SortedRun {
        self.items.sort_unstable_by(|a, b| self.bytes[a.clone()].cmp(&self.bytes[b.clone()]));
        let (mut run, mut chunk) = (SortedRun::default(), Vec::new());
        for item in self.items.drain(..) {
            if chunk.len() > self.run_size / CHUNKS_PER_RUN {
                run.chunks.push_back(SpillChunk::new(0, std::mem::take(&mut chunk)));
            }
            chunk.extend_from_slice(&(item.len() as u32).to_le_bytes());
            chunk.extend_from_slice(&self.bytes[item]);
        }
        if !chunk.is_empty() {
            run.chunks.push_back(SpillChunk::new(0, chunk));
        }
        self.bytes.clear();
        run
    }
}

/// Sorted items, each after its length.
#[derive(Default)]
struct SortedRun {
    chunks: VecDeque<SpillChunk>,
    current: Vec<u8>,
    at: usize,
}

impl SortedRun {
    /// Returns whether there was another item.
    fn read(&mut self, item: &mut Vec<u8>) -> Result<bool> {
        if self.at == self.current.len() {
            let Some(chunk) = self.chunks.pop_front() else { return Ok(false) };
            (self.current, self.at) = (chunk.into_vec()?, 0);
        }
        let (length, rest) = self.current[self.at..].split_first_chunk().expect("a chunk holds whole items");
        item.clear();
        item.extend_from_slice(&rest[..u32::from_le_bytes(*length) as usize]);
        self.at += length.len() + item.len();
        Ok(true)
    }
}

pub struct Sorted {
    runs: Vec<SortedRun>,
    /// The next item of each run that has one.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
}

impl Sorted {
    pub fn peek(&self) -> Option<&[u8]> {
        self.heads.peek().map(|Reverse((item, _))| item.as_slice())
    }

    pub fn advance(&mut self) -> Result<()> {
        if let Some(mut least) = self.heads.peek_mut() {
            let Reverse((item, run)) = &mut *least;
            if !self.runs[*run].read(item)? {
                PeekMut::pop(least);
            }
        }
        Ok(())
    }

    /// Passes over the next item if it is this one.
    pub fn advance_if(&mut self, item: &[u8]) -> Result<bool> {
        let is_next = self.peek() == Some(item);
        if is_next {
            self.advance()?;
        }
        Ok(is_next)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use orefine_model::metrics::Metrics;

    use super::*;
    use crate::BufferConfig;

    #[test]
    fn what_does_not_fit_in_memory_is_sorted_through_the_spill_file() {
        let metrics = Arc::<Metrics>::default();
        let spill = Spill::open(&BufferConfig::default(), "tests", metrics.clone()).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut items: Vec<Vec<u8>> =
            (0..20_000).map(|_| (0..random.usize(..20)).map(|_| random.u8(..4)).collect()).collect();
        let mut sorter = Sorter::new(&spill, 30_000);
        items.iter().try_for_each(|item| sorter.push(item)).unwrap();
        assert!(sorter.bytes.len() <= 30_000 && metrics.buffer.spill_bytes.get() > 200_000);

        let mut sorted = sorter.sort().unwrap();
        items.sort();
        assert!(items.iter().all(|item| sorted.advance_if(item).unwrap()));
        assert_eq!((sorted.peek(), metrics.buffer.spill_bytes.get()), (None, 0));
    }
}
