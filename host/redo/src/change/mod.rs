//! One decoded change, as it waits for its commit.

mod cells;
mod decode;
mod old_row;
mod record;

pub use cells::{CellEntry, Cells, CellsRef, Item};
pub use decode::{Scratch, StatementDecoder, TargetColumn};
pub use record::{ChangeKind, ChangeRecord, RecordHeader, TableVersion, flags};

/// Reads bytes that this crate wrote itself. They are authenticated whenever they leave memory.
pub struct ByteReader<'a>(pub &'a [u8]);

impl<'a> ByteReader<'a> {
    #[inline]
    pub fn array<const N: usize>(&mut self) -> [u8; N] {
        let (start, rest) = self.0.split_first_chunk().expect("a whole record");
        self.0 = rest;
        *start
    }

    #[inline]
    pub fn bytes(&mut self, length: usize) -> &'a [u8] {
        let (start, rest) = self.0.split_at(length);
        self.0 = rest;
        start
    }

    #[inline]
    pub fn u16(&mut self) -> u16 {
        u16::from_le_bytes(self.array())
    }

    #[inline]
    pub fn u32(&mut self) -> u32 {
        u32::from_le_bytes(self.array())
    }

    #[inline]
    pub fn u64(&mut self) -> u64 {
        u64::from_le_bytes(self.array())
    }
}
