//! What each captured table looked like at each place in redo.
//!
//! The database's dictionary knows only today's layout, so we keep our own: a table's first one comes
//! from the dictionary or a script, and each later one from the text of a DDL.

mod added_default;
mod alter;
mod bulk;
mod catalog;
mod check;
mod codes;
mod constraints;
mod decoders;
mod define;
mod dictionary;
mod evolve;
mod histories;
mod history;
mod lifetime;
mod named;
mod new_name;
mod numbering;
mod objects;
mod scope;
mod script;
mod shape;
mod store;
#[cfg(test)]
mod tests;
mod untyped;

use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::{BulkChange, Event, Table};

pub use added_default::NullMeaning;
pub use catalog::Catalog;
#[cfg(any(test, feature = "fuzzing"))]
pub use evolve::fuzz;
pub use new_name::{NewName, new_name};
pub use numbering::Numbering;
pub(crate) use store::STATE;

use added_default::AddedDefault;
use history::{History, LayoutVersion};
use numbering::Storage;
use shape::ColumnRole;

/// A layout's place in its [`Catalog`]. It holds for one run, and is never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LayoutId(pub u32);

/// Where a value from redo goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// An index into the table's columns.
    Column(usize),
    /// The hidden column that tells which added columns a row is older than.
    Guard,
    /// Any other virtual, unused or system column, which is never published.
    Ignored,
}

/// One version of a table, and how redo names its columns.
#[derive(Debug)]
pub struct Layout {
    pub id: LayoutId,
    pub table: Arc<Table>,
    pub is_index_organized: bool,
    /// Whether any column is logged only when it is written.
    pub has_lobs: bool,
    by_name: HashMap<Box<[u8]>, Slot>,
    storage: Storage,
    /// Parallel to the table's columns, or empty.
    added_defaults: Vec<Option<AddedDefault>>,
    is_from_database: bool,
}

/// What a DDL row means for the stream.
#[derive(Debug, Default)]
pub struct DdlOutcome {
    pub bulk_changes: Vec<BulkChange>,
    pub event: Option<Event>,
}

impl Layout {
    fn new(id: LayoutId, table: Arc<Table>, history: &History, version: &LayoutVersion) -> Self {
        let shape = &version.shape;
        let mut published = 0..;
        let slots: Vec<Slot> = (shape.columns.iter())
            .map(|column| match column.role {
                ColumnRole::Published => published.next().map_or(Slot::Ignored, Slot::Column),
                ColumnRole::System if column.is_guard() => Slot::Guard,
                ColumnRole::Virtual | ColumnRole::Unused | ColumnRole::System => Slot::Ignored,
            })
            .collect();
        let named = shape.columns.iter().zip(&slots).filter(|(column, _)| column.role != ColumnRole::Unused);
        Self {
            id,
            is_index_organized: shape.is_index_organized,
            has_lobs: table.columns.iter().any(|column| column.data_type.is_logged_only_when_written()),
            by_name: named.map(|(column, &slot)| (column.name.as_bytes().into(), slot)).collect(),
            storage: Storage::new(shape, &slots, version.observed),
            added_defaults: shape.added_defaults(&table),
            is_from_database: history.container.is_some(),
            table,
        }
    }

    /// The column that redo calls `name`.
    pub fn named(&self, name: &[u8]) -> Option<Slot> {
        let is_oracles_own = || name == shape::ARCHIVE_STATE.as_bytes() || shape::is_generated_name(name);
        let own_slot =
            || if shape::is_guard_name(name) && self.may_have_unlisted_guard() { Slot::Guard } else { Slot::Ignored };
        self.by_name.get(name).copied().or_else(|| is_oracles_own().then(own_slot))
    }
}
