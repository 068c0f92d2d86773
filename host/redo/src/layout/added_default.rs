//! Rows that are older than a column which was added with a default.
//!
//! Oracle does not rewrite such rows. They store nothing for the column, so redo shows NULL where a
//! query shows the default. In a NOT NULL column every NULL means the default. A nullable column has a
//! bit in the table's guard column, which is set once a row holds a value or a NULL of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use orefine_model::{ColumnDefault, DataType, TextKind};
use serde::{Deserialize, Serialize};

use super::Layout;
use super::shape::{Shape, ShapeColumn};
use crate::ddl::DefaultValue;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddedDefault {
    /// The value that the older rows have, if we know it. It is stored with the column's default.
    #[serde(skip)]
    pub value: Option<ColumnDefault>,
    /// Whether we did not see the ADD, and go by the default that the column had when we first read it.
    pub is_inferred: bool,
    /// Whether the column's default has since been removed. That does not change the value that older rows have.
    pub outlives_default: bool,
    is_guarded: bool,
    guard_bit: Option<u32>,
    /// Whether any row may have been set to NULL explicitly. From then on, a NULL in redo need not mean the default.
    pub was_set_to_null: Latch,
}

/// A flag that can be set and never cleared. All versions of a table share it, so a row of any version sets it for all.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "bool", into = "bool")]
pub struct Latch(Arc<AtomicBool>);

/// What a NULL in redo stands for.
#[derive(Debug, PartialEq)]
pub enum NullMeaning<'a> {
    Null,
    Default(&'a ColumnDefault),
    Unknown,
}

impl AddedDefault {
    /// For a column that a DDL has just added.
    pub fn seen(column: &ShapeColumn, is_guarded: bool, guard_bit: Option<u32>) -> Self {
        let value = column.default.clone().and_then(|default| as_stored(default, &column.data_type));
        Self {
            value,
            is_inferred: false,
            outlives_default: false,
            is_guarded,
            guard_bit,
            was_set_to_null: false.into(),
        }
    }

    /// Whether a NULL in redo means the default only for as long as no row has been set to NULL explicitly.
    pub fn awaits_first_null(&self) -> bool {
        self.is_guarded && !self.was_set_to_null.is_raised()
    }

    pub fn retype(&mut self, from: &DataType, to: &DataType) {
        let value = self.value.take().and_then(|value| DefaultValue::from_typed(value, from).of_type(to));
        self.value = value.and_then(|value| as_stored(value, to));
    }
}

/// The value that a row has, unless only the database knows it.
fn as_stored(default: ColumnDefault, data_type: &DataType) -> Option<ColumnDefault> {
    match (default, data_type) {
        (ColumnDefault::CurrentTime, _) => None,
        (
            ColumnDefault::Literal(text),
            DataType::Text { kind: kind @ (TextKind::Char | TextKind::NChar), length, .. },
        ) => {
            // We do not know whether the length of a CHAR counts bytes or characters.
            let width = length.unwrap_or(1).min(2000) as usize;
            (text.is_ascii() || *kind == TextKind::NChar).then(|| ColumnDefault::Literal(format!("{text:width$}")))
        }
        // A FLOAT rounds to the decimal digits that its bits can hold.
        (ColumnDefault::Literal(text), DataType::Float { precision }) => {
            let digits = text.replace(['-', '.'], "").trim_matches('0').len();
            (digits <= (usize::from(*precision) * 30_103).div_ceil(100_000)).then_some(ColumnDefault::Literal(text))
        }
        (default, _) => Some(default),
    }
}

impl ShapeColumn {
    /// Puts back the values that are stored apart from the column.
    pub fn restore_defaults(&mut self, default: Option<ColumnDefault>, added_with: Option<ColumnDefault>) {
        self.default = default;
        if let Some(added) = &mut self.added_default {
            let inferred = || as_stored(self.default.clone().filter(|_| added.is_inferred)?, &self.data_type);
            added.value = added_with.or_else(inferred);
            self.default.take_if(|_| added.outlives_default);
        }
    }
}

impl Shape {
    /// For a table whose past we have not seen: any column that `has_default` may have been added with it.
    pub fn infer_added_defaults(&mut self, has_default: impl Fn(&ShapeColumn) -> bool) {
        let guard = self.guard_position();
        let first_guarded = self.possible_guard.or(guard.map(|guard| guard + 1));
        if guard.is_some() {
            self.next_guard_bit = None;
        }
        for column in self.columns.iter_mut().filter(|column| column.has_values() && has_default(column)) {
            let is_guarded = first_guarded.is_some() && column.stored_as >= first_guarded;
            let guard_bit = (is_guarded && column.stored_as == first_guarded).then_some(0);
            let seen = AddedDefault::seen(column, is_guarded, guard_bit);
            column.added_default = Some(AddedDefault { is_inferred: true, was_set_to_null: true.into(), ..seen });
        }
    }

    /// Notes that rows have been added or changed outside the redo that we saw, so that any of them may hold an
    /// explicit NULL.
    pub fn expect_unseen_rows(&self) {
        let added = self.columns.iter().filter_map(|column| column.added_default.as_ref());
        added.for_each(|added| added.was_set_to_null.raise());
    }

    /// Parallel to the published columns, or empty if none of them can lack its value.
    pub fn added_defaults(&self, table: &orefine_model::Table) -> Vec<Option<AddedDefault>> {
        let has_guard = self.guard_position().is_some();
        let of_column = |(column, published): (&ShapeColumn, &orefine_model::Column)| {
            let added = column.added_default.as_ref().filter(|_| !column.data_type.is_logged_only_when_written())?;
            (!published.nullable || (added.is_guarded && has_guard)).then(|| added.clone())
        };
        let all: Vec<_> = self.published().zip(&table.columns).map(of_column).collect();
        if all.iter().any(Option::is_some) { all } else { Vec::new() }
    }
}

impl Layout {
    #[inline]
    pub fn has_added_default(&self, column: usize) -> bool {
        self.added_defaults.get(column).is_some_and(Option::is_some)
    }

    /// Notes that a statement gave a nullable column NULL.
    pub fn note_null(&self, column: usize) {
        self.added_defaults.get(column).into_iter().flatten().for_each(|added| added.was_set_to_null.raise());
    }

    /// What a row has in a column that redo shows as NULL. `guard` is the row's guard column if redo shows
    /// that, with no bytes for NULL.
    pub fn meaning_of_null(&self, column: usize, guard: Option<&[u8]>) -> NullMeaning<'_> {
        let Some(Some(added)) = self.added_defaults.get(column) else { return NullMeaning::Null };
        // With a database, say "unknown" when unsure, and the value is reselected. A capture has no database to ask, so
        // use the likely meaning.
        let unless_checked = |likely| if self.is_from_database { NullMeaning::Unknown } else { likely };
        let default = added.value.as_ref().map_or(NullMeaning::Unknown, NullMeaning::Default);
        let default = if added.is_inferred { unless_checked(default) } else { default };
        if !self.table.columns[column].nullable {
            return default;
        }
        let is_set =
            |guard: &[u8], bit: u32| guard.get(bit as usize / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1);
        match (guard, added.guard_bit) {
            _ if self.has_guard() == Some(false) => NullMeaning::Null,
            (Some(guard), Some(bit)) if is_set(guard, bit) => NullMeaning::Null,
            (Some(_), Some(_)) | (Some([]), None) => default,
            _ if !added.was_set_to_null.is_raised() => default,
            _ => unless_checked(NullMeaning::Null),
        }
    }
}

impl Latch {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl PartialEq for Latch {
    fn eq(&self, other: &Self) -> bool {
        self.is_raised() == other.is_raised()
    }
}

impl From<bool> for Latch {
    fn from(is_raised: bool) -> Self {
        Self(Arc::new(is_raised.into()))
    }
}

impl From<Latch> for bool {
    fn from(latch: Latch) -> Self {
        latch.is_raised()
    }
}
