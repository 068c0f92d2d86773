//! Which parts of the spill file are free.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

/// The places of one frame. A frame fills whatever holes there are, so no space is stranded.
pub type Runs = SmallVec<[Range<u64>; 1]>;

#[derive(Default)]
pub struct Extents {
    /// Starts and ends. No two holes touch, and none touches `end`.
    holes: BTreeMap<u64, u64>,
    end: u64,
    used: u64,
}

impl Extents {
    /// The length that the file needs.
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn take(&mut self, mut length: u64) -> Runs {
        self.used += length;
        let mut runs = Runs::new();
        while length > 0 {
            let (start, hole_end) = self.holes.pop_first().unwrap_or((self.end, self.end + length));
            let end = hole_end.min(start + length);
            if end < hole_end {
                self.holes.insert(end, hole_end);
            }
            self.end = self.end.max(end);
            length -= end - start;
            runs.push(start..end);
        }
        runs
    }

    pub fn give_back(&mut self, run: &Range<u64>) {
        self.used -= run.end - run.start;
        let end = self.holes.remove(&run.end).unwrap_or(run.end);
        let before = self.holes.range(..run.start).next_back().filter(|&(_, &end)| end == run.start);
        let start = before.map_or(run.start, |(&start, _)| start);
        if end == self.end {
            self.holes.remove(&start);
            self.end = start;
        } else {
            self.holes.insert(start, end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_never_overlap_and_the_file_is_no_longer_than_its_peak_content() {
        let (mut random, mut extents) = (fastrand::Rng::with_seed(1), Extents::default());
        let (mut frames, mut peak) = (Vec::<Runs>::new(), 0);
        for _ in 0..2000 {
            if frames.is_empty() || random.bool() {
                frames.push(extents.take(random.u64(1..50)));
            } else {
                frames.swap_remove(random.usize(..frames.len())).iter().for_each(|run| extents.give_back(run));
            }
            let mut runs: Vec<_> = frames.iter().flatten().collect();
            runs.sort_by_key(|run| run.start);
            assert!(runs.windows(2).all(|pair| pair[0].end <= pair[1].start));
            assert_eq!(extents.end(), runs.last().map_or(0, |run| run.end));
            peak = extents.used().max(peak);
            assert!(extents.end() <= peak);
        }
    }
}
