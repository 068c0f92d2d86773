//! Maps `"COL n"` to a column. LogMiner names columns so when its dictionary does not match a row: n is the column's
//! storage position at the time of the row.
//!
//! A hidden *guard* column (see `added_default`) shifts the numbers after it. DDL text does not say whether Oracle
//! added one, so that is inferred from rows.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use memchr::memmem;
use orefine_model::{DataType, Error, Result, Scn};

use super::codes::{LAYOUT_UNKNOWN, READ_THE_TABLE_AGAIN};
use super::history::Observed;
use super::shape::{Shape, ShapeColumn};
use super::{Layout, Slot};

#[derive(Debug)]
pub struct Storage {
    slots: Vec<Slot>,
    /// The first position whose values cannot be read, because an object type takes an unknown number of positions or a
    /// column's type is unknown.
    unknown_from: Option<u32>,
    /// Whether the table ends in an object type, whose numbers can all be passed over.
    has_open_end: bool,
    possible_guard: Option<u32>,
    /// Whether the column that is at the guard's position if there is no guard can hold the same bytes as a guard.
    could_pass_for_guard: bool,
    /// The guard's greatest length in hex digits, if it can have more than four bits. Otherwise 0.
    longest_guard: usize,
    ends_in_lob: bool,
    /// What the shape, or else earlier rows, have shown about a guard.
    has_guard: OnceLock<bool>,
    observed: Option<Observed>,
    was_used: AtomicBool,
    was_used_before_observed: AtomicBool,
}

/// The columns of one row, by number.
#[derive(Clone, Copy, Debug)]
pub struct Numbering<'a> {
    slots: &'a [Slot],
    guard: Option<u32>,
    has_open_end: bool,
}

impl Numbering<'_> {
    /// `None` if the table had no such column.
    pub fn slot(&self, number: u32) -> Option<Slot> {
        if self.guard == Some(number) {
            return Some(Slot::Guard);
        }
        let skipped = u32::from(self.guard.is_some_and(|guard| guard < number));
        self.slots
            .get((number - skipped).checked_sub(1)? as usize)
            .copied()
            .or(self.has_open_end.then_some(Slot::Ignored))
    }
}

impl Storage {
    /// `slots` is parallel to the shape's columns.
    pub fn new(shape: &Shape, slots: &[Slot], observed: Option<Observed>) -> Self {
        let mut stored = vec![Slot::Ignored; shape.stored_count() as usize];
        for (column, &slot) in shape.columns.iter().zip(slots) {
            if let Some(position) = column.stored_as {
                stored[position as usize - 1] = slot;
            }
        }
        let first = |wanted: &dyn Fn(&ShapeColumn) -> bool| {
            shape.columns.iter().filter(|column| wanted(column)).filter_map(|column| column.stored_as).min()
        };
        let object = first(&|column| matches!(&column.data_type, DataType::Unsupported(name) if name != "UROWID"));
        let has_open_end =
            object.is_some() && first(&|column| column.has_values() && column.stored_as > object).is_none();
        let after_object = object.filter(|_| !has_open_end).map(|position| position + 1);
        Self {
            slots: stored,
            unknown_from: after_object.into_iter().chain(first(&|column| column.is_type_assumed)).min(),
            has_open_end,
            possible_guard: shape.possible_guard,
            could_pass_for_guard: shape.columns.iter().any(|column| {
                column.stored_as == shape.possible_guard
                    && matches!(column.data_type, DataType::Raw { .. } | DataType::Boolean)
            }),
            longest_guard: shape
                .next_guard_bit
                .filter(|&bits| bits > 4)
                .map_or(0, |bits| bits.div_ceil(8) as usize * 2),
            ends_in_lob: (shape.columns.iter().max_by_key(|column| column.stored_as))
                .is_some_and(|last| last.data_type.is_logged_only_when_written()),
            has_guard: match shape.possible_guard {
                Some(_) => OnceLock::new(),
                None => OnceLock::from(shape.guard_position().is_some()),
            },
            observed,
            was_used: AtomicBool::new(false),
            was_used_before_observed: AtomicBool::new(false),
        }
    }

    /// Whether any row with numbered columns was read with it.
    pub fn was_used(&self) -> bool {
        self.was_used.load(Ordering::Relaxed)
    }

    pub fn was_used_before_observed(&self) -> bool {
        self.was_used_before_observed.load(Ordering::Relaxed)
    }

    /// Whether a row shows the guard column at `guard`. `None` if its columns could be read either way.
    fn shows_guard(&self, guard: u32, sql: &[u8]) -> Option<bool> {
        let (highest, count) = (column_numbers(sql).max().unwrap_or(0), self.slots.len() as u32);
        let shown = match value_of(guard, sql) {
            _ if highest > count && !self.has_open_end => Some(true),
            // A tab or a line break is probably text. As a guard, it would have the bit of a fourth added column, so it
            // is text if there are fewer.
            Some(b"09" | b"0a" | b"0d") => (count < guard + 3).then_some(false),
            // A byte below 0x10 looks like a guard, which has one bit for each added column. No number, date or other
            // text looks like that.
            Some([b'0', _]) => (!self.could_pass_for_guard).then_some(true),
            // Any other value is not a guard, unless the guard can have enough bits to be that long.
            Some(value) if !value.is_empty() => (value.len() > self.longest_guard).then_some(false),
            // NULL there, and no number beyond our columns, means no guard. But an older row has no guard and a WHERE
            // clause leaves out a LOB, so a row with both can also end at `count`.
            Some(_) if highest == count && (sql.starts_with(b"insert") || !self.ends_in_lob) => Some(false),
            _ => None,
        };
        if let Some(shown) = shown {
            let _ = self.has_guard.set(shown);
        }
        let is_irrelevant = highest < guard || (highest == guard && value_of(guard, sql).is_some_and(<[u8]>::is_empty));
        shown.or(self.has_guard.get().copied()).or(is_irrelevant.then_some(false))
    }
}

impl Layout {
    /// Whether the table has a guard column. `None` while no row has shown it.
    pub fn has_guard(&self) -> Option<bool> {
        self.storage.has_guard.get().copied()
    }

    pub(super) fn may_have_unlisted_guard(&self) -> bool {
        self.storage.possible_guard.is_some()
    }

    /// How to read a row whose columns are numbered. `time` is the row's, in milliseconds.
    pub fn numbering(&self, scn: Scn, time: i64, sql: &[u8]) -> Result<Numbering<'_>> {
        let storage = &self.storage;
        let unknown = |cause: &str| {
            Error::new(LAYOUT_UNKNOWN, format!("a row came as numbered columns, {cause}"))
                .in_table(&self.table.name)
                .with_remedy(format!("{READ_THE_TABLE_AGAIN}; or start from a position after its last DDL"))
        };
        if let Some(observed) = storage.observed.filter(|observed| scn < observed.as_of) {
            if time < observed.last_ddl_time {
                return Err(unknown("and it is older than both the table's last DDL and the oldest layout known"));
            }
            storage.was_used_before_observed.store(true, Ordering::Relaxed);
        }
        if storage.unknown_from.is_some_and(|from| column_numbers(sql).any(|number| number >= from)) {
            return Err(unknown("and the table has a column of a type whose storage is not known"));
        }
        let guard = match storage.possible_guard {
            None => None,
            Some(guard) => (storage.shows_guard(guard, sql))
                .ok_or_else(|| unknown("and it does not show whether ADD … DEFAULT made a guard column before them"))?
                .then_some(guard),
        };
        storage.was_used.store(true, Ordering::Relaxed);
        Ok(Numbering { slots: &storage.slots, guard, has_open_end: storage.has_open_end })
    }
}

/// Every value in such a row is hex or NULL, so its text can be searched without parsing it.
fn column_numbers(sql: &[u8]) -> impl Iterator<Item = u32> {
    memmem::find_iter(sql, b"\"COL ").filter_map(|at| {
        let digits = sql[at + 5..].split(|&byte| byte == b'"').next()?;
        str::from_utf8(digits).ok()?.parse().ok()
    })
}

/// The hex digits first given for a column: none for NULL, and `None` if the row leaves it out.
fn value_of(number: u32, sql: &[u8]) -> Option<&[u8]> {
    let value = match memmem::find(sql, b"values (") {
        Some(values) => {
            let place = column_numbers(&sql[..values]).position(|found| found == number)?;
            sql[values..].split(|&byte| byte == b',').nth(place)?
        }
        None => {
            let after_name = &sql[memmem::find(sql, format!("\"COL {number}\"").as_bytes())?..];
            after_name.split(|&byte| byte == b'"').nth(2)?
        }
    };
    let is_null = memmem::find(value, b"HEXTORAW").is_none();
    Some(if is_null { &[] } else { value.split(|&byte| byte == b'\'').nth(1).unwrap_or_default() })
}
