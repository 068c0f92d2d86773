//! Ranges of ROWIDs: how a table's extents cut them, and which of them are still unread.

use orefine_model::RowId;
use serde::{Deserialize, Serialize};

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
/// `RELATIVE_FNO` of a bigfile tablespace, whose block numbers also take the bits of the file number.
const BIGFILE: u64 = 1024;
/// The bits of a block number within a smallfile tablespace's file.
const BLOCK_BITS: u32 = 22;
const LAST_ROW_OF_BLOCK: u128 = 32_767;

/// A ROWID as a number. It sorts as Oracle sorts ROWIDs, which their text does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RowAddress(u128);

impl RowAddress {
    /// The two ends that lie outside every table.
    pub const LOWEST: Self = Self(0);
    pub const HIGHEST: Self = Self(u128::MAX);

    /// The text has 6 digits of data object, 3 of file, 6 of block and 3 of row, each of 6 bits.
    fn end_of_block(data_object: u64, file: u64, block: u64) -> Self {
        let (file, block) = match file {
            BIGFILE => (block >> BLOCK_BITS, block & ((1 << BLOCK_BITS) - 1)),
            _ => (file, block),
        };
        Self(u128::from(data_object) << 72 | u128::from(file) << 54 | u128::from(block) << 18 | LAST_ROW_OF_BLOCK)
    }

    pub fn to_text(self) -> String {
        (0..18).rev().map(|digit| char::from(DIGITS[(self.0 >> (6 * digit)) as usize % 64])).collect()
    }
}

impl From<RowId> for RowAddress {
    fn from(row_id: RowId) -> Self {
        let value = |character| DIGITS.iter().position(|digit| digit == character).expect("a ROWID is in base 64");
        Self(row_id.as_bytes().iter().fold(0, |number, character| number << 6 | value(character) as u128))
    }
}

/// The ROWIDs above `after` and up to `through`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowIdRange {
    pub after: RowAddress,
    pub through: RowAddress,
}

impl RowIdRange {
    pub const ALL: Self = Self { after: RowAddress::LOWEST, through: RowAddress::HIGHEST };

    pub fn contains(&self, row: RowAddress) -> bool {
        self.after < row && row <= self.through
    }

    fn intersection(&self, other: &Self) -> Option<Self> {
        let shared = Self { after: self.after.max(other.after), through: self.through.min(other.through) };
        (shared.after < shared.through).then_some(shared)
    }
}

/// One row of `DBA_EXTENTS`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    pub data_object: u64,
    pub file: u64,
    pub first_block: u64,
    pub blocks: u64,
    pub bytes: u64,
}

/// The ROWIDs at which chunks end. They divide all ROWIDs there are, so that extents which are missing or
/// out of date can make a chunk the wrong size, and can never lose a row.
#[derive(Default)]
pub struct ChunkBoundaries(Vec<RowAddress>);

impl ChunkBoundaries {
    /// Puts about `chunk_size` bytes of blocks between two boundaries.
    pub fn new(mut extents: Vec<Extent>, chunk_size: u64) -> Self {
        extents.sort();
        let (mut boundaries, mut gathered) = (Vec::new(), 0);
        for extent in extents {
            let blocks_a_chunk = (chunk_size * extent.blocks / extent.bytes.max(1)).max(1);
            let mut taken = blocks_a_chunk.saturating_sub(gathered).max(1);
            gathered += extent.blocks;
            while taken <= extent.blocks {
                let last_block = extent.first_block + taken - 1;
                boundaries.push(RowAddress::end_of_block(extent.data_object, extent.file, last_block));
                gathered = extent.blocks - taken;
                taken += blocks_a_chunk;
            }
        }
        boundaries.sort();
        boundaries.dedup();
        Self(boundaries)
    }

    /// The chunk that holds the row.
    pub fn around(&self, row: RowAddress) -> RowIdRange {
        let index = self.0.partition_point(|&boundary| boundary < row);
        RowIdRange {
            after: index.checked_sub(1).map_or(RowAddress::LOWEST, |before| self.0[before]),
            through: self.0.get(index).copied().unwrap_or(RowAddress::HIGHEST),
        }
    }

    /// The range's chunks, in order.
    pub fn cut(&self, range: RowIdRange) -> impl Iterator<Item = RowIdRange> {
        let first = self.0.partition_point(|&boundary| boundary <= range.after);
        let inside = self.0[first..].iter().copied().take_while(move |&boundary| boundary < range.through);
        let starts = std::iter::once(range.after).chain(inside.clone());
        starts.zip(inside.chain([range.through])).map(|(after, through)| RowIdRange { after, through })
    }
}

/// The ranges that are still to be read, in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unread(Vec<RowIdRange>);

impl Unread {
    pub fn above(after: RowAddress) -> Self {
        Self(vec![RowIdRange { after, ..RowIdRange::ALL }])
    }

    pub fn ranges(&self) -> &[RowIdRange] {
        &self.0
    }

    pub fn contains(&self, row: RowAddress) -> bool {
        self.0.iter().any(|range| range.contains(row))
    }

    /// The unread parts of a range.
    pub fn within(&self, range: RowIdRange) -> impl Iterator<Item = RowIdRange> {
        self.0.iter().filter_map(move |unread| unread.intersection(&range))
    }

    pub fn remove(&mut self, read: RowIdRange) {
        let below = RowIdRange { through: read.after, ..RowIdRange::ALL };
        let above = RowIdRange { after: read.through, ..RowIdRange::ALL };
        self.0 = self.within(below).chain(self.within(above)).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> RowAddress {
        RowId::parse(text.as_bytes()).unwrap().into()
    }

    fn extent(data_object: u64, file: u64, first_block: u64, blocks: u64) -> Extent {
        Extent { data_object, file, first_block, blocks, bytes: blocks * 8192 }
    }

    #[test]
    fn addresses_sort_by_the_value_of_their_digits() {
        let texts = ["AAAT1SAAMAAAAXcAAZ", "AAAT1SAAMAAAAXcAAa", "AAAT1SAAMAAAAXcAA0", "AAAT1SAAMAAAAXcAA/"];
        assert!(texts.map(address).is_sorted() && !texts.is_sorted());
        assert_eq!(texts.map(|text| address(text).to_text()), texts);
    }

    #[test]
    fn chunks_span_small_extents_and_split_large_ones() {
        let extents = vec![extent(2, 4, 0, 10), extent(1, 4, 64, 3), extent(1, 4, 8, 3)];
        let ends: Vec<_> = ChunkBoundaries::new(extents, 4 * 8192).0.into_iter().map(RowAddress::to_text).collect();
        assert_eq!(ends, ["AAAAABAAEAAAABAH//", "AAAAACAAEAAAAABH//", "AAAAACAAEAAAAAFH//", "AAAAACAAEAAAAAJH//"]);
    }

    #[test]
    fn a_bigfile_block_number_runs_into_the_file_number() {
        let boundaries = ChunkBoundaries::new(vec![extent(1, BIGFILE, (3 << BLOCK_BITS) + 1, 1)], 1);
        assert_eq!(boundaries.0[0].to_text(), "AAAAABAADAAAAABH//");
    }

    #[test]
    fn chunks_that_are_read_in_any_order_leave_nothing_unread() {
        let boundaries = ChunkBoundaries::new(vec![extent(1, 4, 8, 4)], 8192);
        let (mut unread, row) = (Unread::above(RowAddress::LOWEST), address("AAAAABAAEAAAAAKAAB"));
        unread.remove(boundaries.around(row));
        assert!(!unread.contains(row) && unread.contains(address("AAAAABAAEAAAAALAAA")));

        let rest: Vec<_> = unread.ranges().iter().flat_map(|&range| boundaries.cut(range)).collect();
        assert_eq!(rest.len(), 4);
        rest.into_iter().rev().for_each(|chunk| unread.remove(chunk));
        assert_eq!(unread.ranges(), []);
    }
}
