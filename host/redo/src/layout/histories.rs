//! Every table that we know, to be found by name and time.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::{TableId, TableName};

use super::history::{History, Position, Version};
use super::named::Named;
use super::{Layout, LayoutId};

/// A table's id is its index here, plus one.
#[derive(Default)]
pub struct Histories {
    all: Vec<History>,
    layouts: Vec<Arc<Layout>>,
    /// By the last part of each name that a table has had.
    by_name: HashMap<String, Vec<usize>>,
}

impl Histories {
    /// Returns the new history's index.
    pub fn push(&mut self, history: History) -> usize {
        self.all.push(history);
        self.all.len() - 1
    }

    pub fn iter(&self) -> impl Iterator<Item = &History> {
        self.all.iter()
    }

    pub fn layout(&self, id: LayoutId) -> &Arc<Layout> {
        &self.layouts[id.0 as usize]
    }

    #[inline]
    pub fn layout_of(&self, version: &Version) -> &Arc<Layout> {
        &self.layouts[version.layout]
    }

    /// The table that had this name at `position`.
    #[inline]
    pub fn resolve(&self, named: Named<'_>, position: Position) -> Option<usize> {
        let version_of = |index: usize| {
            let history = &self.all[index];
            history.at(position).filter(|version| !version.is_dropped && named.fits(history, &version.shape.name))
        };
        // A table that has the very owner comes before one that was defined without any.
        let holders = self.candidates(named.table).filter_map(|index| Some((version_of(index)?, index)));
        holders.min_by_key(|(version, _)| version.shape.name.owner != named.owner).map(|(_, index)| index)
    }

    pub fn candidates(&self, table: &str) -> impl DoubleEndedIterator<Item = usize> {
        self.by_name.get(table).into_iter().flatten().copied()
    }

    /// The table whose newest version exists under exactly this name.
    pub fn holder_of(&self, name: &TableName) -> Option<usize> {
        self.candidates(&name.table).find(|&index| {
            let newest = self.all[index].newest();
            !newest.is_dropped && newest.shape.name == *name
        })
    }

    /// Makes a numbered version the newest, with its layout.
    pub fn install(&mut self, index: usize, mut version: Version) {
        let history = &mut self.all[index];
        let table = match history.versions.last().filter(|before| before.number == version.number) {
            Some(before) => self.layouts[before.layout].table.clone(),
            None => Arc::new(version.shape.to_table(TableId(index as u32 + 1), version.number)),
        };
        version.layout = self.layouts.len();
        let holders = self.by_name.entry(table.name.table.clone()).or_default();
        if !holders.contains(&index) {
            holders.push(index);
        }
        let id = LayoutId(version.layout as u32);
        self.layouts.push(Arc::new(Layout::new(id, table, &version.shape, version.observed)));
        history.versions.push(version);
    }
}

impl Index<usize> for Histories {
    type Output = History;

    #[inline]
    fn index(&self, index: usize) -> &History {
        &self.all[index]
    }
}

impl IndexMut<usize> for Histories {
    fn index_mut(&mut self, index: usize) -> &mut History {
        &mut self.all[index]
    }
}
