//! A change's values, packed. Only the columns that redo names have an entry.

use orefine_model::Moment;

use super::ByteReader;
use crate::sql::dml::ImageSide;

/// A decoded value that is not yet in a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Item<'a> {
    NotInRedo,
    Null,
    Number(&'a str),
    Text(&'a str),
    Bytes(&'a [u8]),
    Int(i64),
    /// The bits, so that a NaN equals itself.
    Float(u64),
    Time(Moment),
    /// A small LOB's content.
    Lob(&'a [u8]),
    /// A large LOB, which its transaction holds under the change's serial and the column.
    StoredLob,
}

#[derive(Clone, Copy)]
pub struct CellEntry<'a> {
    pub side: ImageSide,
    pub column: usize,
    pub item: Item<'a>,
}

/// A later entry for the same side and column replaces an earlier one.
#[derive(Clone, Default, PartialEq)]
pub struct Cells {
    pub(super) entries: Vec<u8>,
    /// All text, apart from the entries, so that it is checked as UTF-8 in one pass.
    pub(super) text: String,
}

const AFTER: u8 = 0x80;

impl Cells {
    pub fn clear(&mut self) {
        self.entries.clear();
        self.text.clear();
    }

    pub fn as_ref(&self) -> CellsRef<'_> {
        CellsRef { entries: &self.entries, text: &self.text }
    }

    #[inline(always)]
    pub fn push(&mut self, side: ImageSide, column: usize, item: Item<'_>) {
        let (tag, length) = match item {
            Item::NotInRedo => (0, 0),
            Item::Null => (1, 0),
            Item::StoredLob => (2, 0),
            Item::Number(text) => (3, text.len()),
            Item::Text(text) => (4, text.len()),
            Item::Bytes(bytes) => (5, bytes.len()),
            Item::Lob(bytes) => (6, bytes.len()),
            Item::Int(_) => (7, 0),
            Item::Float(_) => (8, 0),
            Item::Time(moment) => (9, moment.nanos as usize),
        };
        let tag: u8 = if side == ImageSide::After { tag | AFTER } else { tag };
        let head = u64::from(tag) | (column as u64) << 8 | (length as u64) << 32;
        self.entries.extend_from_slice(&head.to_le_bytes());
        match item {
            Item::NotInRedo | Item::Null | Item::StoredLob => {}
            Item::Number(text) | Item::Text(text) => self.text.push_str(text),
            Item::Bytes(bytes) | Item::Lob(bytes) => self.entries.extend_from_slice(bytes),
            Item::Int(number) => self.entries.extend_from_slice(&number.to_le_bytes()),
            Item::Float(bits) => self.entries.extend_from_slice(&bits.to_le_bytes()),
            Item::Time(moment) => {
                self.entries.extend_from_slice(&moment.seconds.to_le_bytes());
                self.entries.extend_from_slice(&moment.offset.to_le_bytes());
            }
        }
    }
}

impl<'a> Extend<CellEntry<'a>> for Cells {
    fn extend<I: IntoIterator<Item = CellEntry<'a>>>(&mut self, entries: I) {
        entries.into_iter().for_each(|entry| self.push(entry.side, entry.column, entry.item));
    }
}

impl<'a> FromIterator<CellEntry<'a>> for Cells {
    fn from_iter<I: IntoIterator<Item = CellEntry<'a>>>(entries: I) -> Self {
        let mut cells = Self::default();
        cells.extend(entries);
        cells
    }
}

/// Iterates over entries in the order pushed.
#[derive(Clone, Copy, Default)]
pub struct CellsRef<'a> {
    pub(super) entries: &'a [u8],
    pub(super) text: &'a str,
}

impl<'a> CellsRef<'a> {
    pub fn on(self, side: ImageSide) -> impl Iterator<Item = CellEntry<'a>> + Clone {
        self.filter(move |entry| entry.side == side)
    }

    pub fn get(self, side: ImageSide, column: usize) -> Option<Item<'a>> {
        self.on(side).filter(|entry| entry.column == column).last().map(|entry| entry.item)
    }

    #[inline(always)]
    fn take_text(&mut self, length: usize) -> &'a str {
        let (start, rest) = self.text.split_at(length);
        self.text = rest;
        start
    }
}

impl<'a> Iterator for CellsRef<'a> {
    type Item = CellEntry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<CellEntry<'a>> {
        let (head, rest) = self.entries.split_first_chunk()?;
        let (head, mut reader) = (u64::from_le_bytes(*head), ByteReader(rest));
        let length = (head >> 32) as usize;
        let item = match head as u8 & !AFTER {
            0 => Item::NotInRedo,
            1 => Item::Null,
            2 => Item::StoredLob,
            3 => Item::Number(self.take_text(length)),
            4 => Item::Text(self.take_text(length)),
            5 => Item::Bytes(reader.bytes(length)),
            6 => Item::Lob(reader.bytes(length)),
            7 => Item::Int(reader.u64() as i64),
            8 => Item::Float(reader.u64()),
            _ => Item::Time(Moment { seconds: reader.u64() as i64, nanos: length as u32, offset: reader.u32() as i32 }),
        };
        self.entries = reader.0;
        let side = if head as u8 & AFTER == 0 { ImageSide::Before } else { ImageSide::After };
        Some(CellEntry { side, column: (head as u32 >> 8) as usize, item })
    }
}
