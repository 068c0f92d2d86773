//! Gives a row that is older than a column the default that the column was added with.

use orefine_model::{ColumnDefault, DataType};
use smallvec::SmallVec;

use super::{Cells, ChangeKind, Item};
use crate::layout::{Layout, NullMeaning};
use crate::sql::dml::ImageSide;
use crate::sql::{self, Literal};

/// One statement's NULLs in such columns. What they mean is known only once all of it is read.
#[derive(Default)]
pub struct OldRow {
    nulls: SmallVec<[(ImageSide, usize); 4]>,
    /// The guard column before the change, with no bytes for NULL.
    guard: Option<Vec<u8>>,
}

impl OldRow {
    pub fn take_guard(&mut self, side: ImageSide, literal: Literal<'_>) {
        let mut bytes = Vec::new();
        match (side, literal) {
            (ImageSide::Before, Literal::Null) => self.guard = Some(bytes),
            (ImageSide::Before, Literal::Hex(digits)) => {
                self.guard = sql::decode_hex(digits, &mut bytes).ok().map(|()| bytes)
            }
            _ => {}
        }
    }

    pub fn take_null(&mut self, side: ImageSide, column: usize) {
        self.nulls.push((side, column));
    }

    /// An INSERT or DELETE with numbered columns lists all that the row stores, so the others are NULL.
    pub fn take_unlisted(&mut self, kind: ChangeKind, layout: &Layout, cells: &Cells) {
        let side = match kind {
            ChangeKind::Insert => ImageSide::After,
            ChangeKind::Delete => ImageSide::Before,
            _ => return,
        };
        let count = layout.table.columns.len();
        if !(0..count).any(|column| layout.has_added_default(column)) {
            return;
        }
        let mut is_listed = vec![false; count];
        let listed = cells.as_ref().map(|entry| entry.column).chain(self.nulls.iter().map(|&(_, column)| column));
        listed.for_each(|column| is_listed[column] = true);
        let unlisted = (0..count).filter(|&column| !is_listed[column] && layout.has_added_default(column));
        self.nulls.extend(unlisted.map(|column| (side, column)));
        if layout.has_guard() == Some(true) {
            self.guard.get_or_insert_default();
        }
    }

    #[inline]
    pub fn fill(&mut self, layout: &Layout, is_undo: bool, cells: &mut Cells) {
        // The old image comes first: a NULL that this statement sets says nothing of what the row had.
        self.nulls.sort_by_key(|&(side, _)| side == ImageSide::After);
        for &(side, index) in &self.nulls {
            let column = &layout.table.columns[index];
            let meaning = if side == ImageSide::After && column.nullable {
                if !is_undo {
                    layout.note_null(index);
                }
                NullMeaning::Null
            } else {
                layout.meaning_of_null(index, self.guard.as_deref())
            };
            let item = match meaning {
                NullMeaning::Null => Item::Null,
                NullMeaning::Default(value) => item(value, &column.data_type).unwrap_or(Item::NotInRedo),
                NullMeaning::Unknown => Item::NotInRedo,
            };
            cells.push(side, index, item);
        }
    }
}

fn item<'a>(value: &'a ColumnDefault, data_type: &DataType) -> Option<Item<'a>> {
    use {ColumnDefault as D, DataType as T};
    Some(match (value, data_type) {
        (D::Literal(text), T::Text { .. }) => Item::Text(text),
        (D::Literal(text), T::Number { .. } | T::Float { .. }) if orefine_model::number::is_plain(text) => {
            Item::Number(text)
        }
        (D::Literal(text), T::BinaryFloat) => Item::Float(f64::from(text.parse::<f32>().ok()?).to_bits()),
        (D::Literal(text), T::BinaryDouble) => Item::Float(text.parse::<f64>().ok()?.to_bits()),
        (D::Literal(text), T::Boolean | T::IntervalYearMonth) => Item::Int(text.parse().ok()?),
        (D::Bytes(bytes), T::Raw { .. }) => Item::Bytes(bytes),
        (D::Time(moment), T::Date | T::Timestamp { .. } | T::IntervalDaySecond { .. })
        | (D::Time(moment), T::TimestampTz { .. } | T::TimestampLtz { .. }) => Item::Time(*moment),
        _ => return None,
    })
}
