//! What each captured table looked like at each place in redo.
//!
//! The database's dictionary knows only today's layout, so we keep our own: a table's first one comes
//! from the dictionary or a script, and each later one from the text of a DDL.

mod catalog;
mod codes;
mod decoders;
mod define;
mod dictionary;
mod evolve;
mod histories;
mod history;
mod lifetime;
mod named;
mod numbering;
mod objects;
mod scope;
mod shape;
mod store;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::{Event, Table};

pub use catalog::Catalog;
pub use evolve::fuzz;
pub use numbering::Numbering;
pub use store::distrust_layouts;

use history::Observed;
use numbering::Storage;
use shape::{Role, Shape};

/// A layout's place in its [`Catalog`]. It holds for one run, and is never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LayoutId(pub u32);

/// Where a value from redo goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// An index into the table's columns.
    Column(usize),
    /// A virtual, unused or system column, which is never published.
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
}

/// What a DDL row means for the stream.
#[derive(Debug, Default)]
pub struct DdlOutcome {
    /// The table that the statement emptied.
    pub truncated: Option<Arc<Layout>>,
    pub event: Option<Event>,
}

impl Layout {
    fn new(id: LayoutId, table: Arc<Table>, shape: &Shape, observed: Option<Observed>) -> Self {
        let mut published = 0..;
        let slots: Vec<Slot> = (shape.columns.iter())
            .map(|column| match column.role {
                Role::Published => published.next().map_or(Slot::Ignored, Slot::Column),
                Role::Virtual | Role::Unused | Role::System => Slot::Ignored,
            })
            .collect();
        let named = shape.columns.iter().zip(&slots).filter(|(column, _)| column.role != Role::Unused);
        Self {
            id,
            is_index_organized: shape.is_index_organized,
            has_lobs: table.columns.iter().any(|column| column.data_type.is_logged_only_when_written()),
            by_name: named.map(|(column, &slot)| (column.name.as_bytes().into(), slot)).collect(),
            storage: Storage::new(shape, &slots, observed),
            table,
        }
    }

    /// The column that redo calls `name`.
    pub fn named(&self, name: &[u8]) -> Option<Slot> {
        let is_oracles_own = || name == shape::ARCHIVE_STATE.as_bytes() || shape::is_generated_name(name);
        self.by_name.get(name).copied().or_else(|| is_oracles_own().then_some(Slot::Ignored))
    }
}
