//! Writes a buffered change into the outlet's columns.

use std::sync::Arc;

use orefine_model::{Cell, ColumnData, DataType, Lob, LobStorage, Op, RedoId, Result, Table, Value};
use orefine_outlet::{ChangeHeader, Outlet};
use smallvec::SmallVec;

use crate::change::{CellEntry, ChangeKind, ChangeRecord, Item, flags};
use crate::sql::dml::ImageSide;
use crate::transaction::ChangeStack;

/// A change as its transaction holds it.
pub struct Buffered<'a> {
    pub record: &'a ChangeRecord<'a>,
    /// What it is sent as, and its place in marks. They differ from the record's for a key change that is split.
    pub kind: ChangeKind,
    pub place: RedoId,
    pub log: &'a ChangeStack,
    pub table: &'a Arc<Table>,
    /// Whether its LOBs are published as not in redo: they are not wanted, or an undo has put them in doubt.
    pub hides_lobs: bool,
    pub sequence: u64,
}

impl Buffered<'_> {
    #[inline]
    pub fn send(&self, outlet: &mut Outlet) -> Result<()> {
        let header = &self.record.header;
        let (op, sides): (_, &[ImageSide]) = match self.kind {
            ChangeKind::Insert => (Op::Insert, &[ImageSide::After]),
            ChangeKind::Update | ChangeKind::Unsupported => (Op::Update, &[ImageSide::Before, ImageSide::After]),
            ChangeKind::Delete => (Op::Delete, &[ImageSide::Before]),
            ChangeKind::Truncate => (Op::Truncate, &[]),
        };
        let header = ChangeHeader {
            op,
            sequence: self.sequence,
            scn: header.scn,
            time: header.time,
            place: self.place,
            thread: header.thread,
            rs_id: header.rs_id,
            row_id: header.row_id,
            row_id_came_late: header.has(flags::BEGAN_WITH_PLACEHOLDER) && header.real_row_id().is_some(),
            has_unknown_write: op == Op::Update && self.has_unknown_write(),
        };
        outlet.change(self.table, header, |columns| {
            // An update's after image is its before image, overlaid with the cells that it sets.
            let mut image: SmallVec<[Item<'_>; 24]> = SmallVec::new();
            image.extend(std::iter::repeat_n(Item::NotInRedo, columns.len()));
            let mut overlay: SmallVec<[CellEntry<'_>; 8]> = SmallVec::new();
            let (image, mut size) = (image.as_mut_slice(), self.record.size() as u64);
            let base = if self.record.header.kind == ChangeKind::Insert { ImageSide::After } else { ImageSide::Before };
            for entry in self.record.cells() {
                if entry.side == base {
                    image[entry.column] = entry.item;
                } else if entry.side == ImageSide::After {
                    overlay.push(entry);
                }
            }
            for &side in sides {
                if side == ImageSide::After {
                    overlay.iter().for_each(|entry| image[entry.column] = entry.item);
                }
                size += self.push_image(image, columns);
            }
            size
        })
    }

    fn has_unknown_write(&self) -> bool {
        let is_unknown = |column: usize, item| match self.table.columns[column].data_type {
            DataType::Lob(_) if self.hides_lobs => true,
            _ => item == Item::NotInRedo,
        };
        // Most tables have no such column, and are spared a second pass over the cells.
        self.table.columns.iter().any(|column| column.data_type.is_logged_only_when_written())
            && self.record.cells().on(ImageSide::After).any(|entry| is_unknown(entry.column, entry.item))
    }

    /// Returns the size of the LOBs that the record does not hold itself.
    #[inline]
    fn push_image(&self, image: &[Item<'_>], columns: &mut [ColumnData]) -> u64 {
        let mut stored_size = 0;
        for (index, (column, &item)) in columns.iter_mut().zip(image).enumerate() {
            match item {
                _ if self.hides_lobs && matches!(self.table.columns[index].data_type, DataType::Lob(_)) => {
                    column.push(Cell::NotInRedo);
                }
                Item::NotInRedo => column.push(Cell::NotInRedo),
                Item::Null => column.push(Cell::Null),
                Item::Number(number) => column.push_value(Value::Number(number)),
                Item::Text(text) => column.push_value(Value::Text(text)),
                Item::Bytes(bytes) => column.push_value(Value::Bytes(bytes)),
                Item::Int(number) => column.push_value(Value::Int(number)),
                Item::Float(bits) => column.push_value(Value::Float(f64::from_bits(bits))),
                Item::Time(moment) => column.push_value(Value::Time(moment)),
                Item::Lob(content) => column.push_value(Value::Lob(&Lob::inline(content))),
                Item::StoredLob => {
                    let stored = self.log.lob(self.record.header.serial, index);
                    stored_size += stored.size();
                    column.push_value(Value::Lob(&Lob::Stored(stored)));
                }
            }
        }
        stored_size
    }
}
