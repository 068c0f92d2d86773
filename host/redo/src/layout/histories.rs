//! Every table that we know, to be found by name and time.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::{TableId, TableName};

use super::history::{History, LayoutVersion, LeftName, RedoPosition};
use super::named::Named;
use super::shape::Shape;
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
        history.left_names.iter().for_each(|left| self.index_name(&left.table, self.all.len()));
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
    pub fn layout_of(&self, version: &LayoutVersion) -> &Arc<Layout> {
        &self.layouts[version.layout]
    }

    /// The table that had this name at `position`.
    #[inline]
    pub fn resolve(&self, named: Named<'_>, position: RedoPosition) -> Option<usize> {
        let version_of = |index: usize| {
            let history = &self.all[index];
            history.at(position).filter(|version| !version.is_dropped && named.fits(history, &version.shape.name))
        };
        // Prefer a table with exactly this owner to one that a script defined without an owner.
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

    /// The histories that have left exactly this name, and when.
    pub fn former_holders(&self, name: &TableName) -> impl Iterator<Item = (usize, &LeftName)> {
        self.candidates(&name.table).filter_map(|index| {
            let (history, first) = (&self.all[index], &self.all[index].first_name);
            let is_neighbour = first.owner == name.owner && first.container == name.container;
            Some((index, history.left_name(&name.table).filter(|_| is_neighbour)?))
        })
    }

    /// Makes a numbered version the newest, with its layout.
    pub fn install(&mut self, index: usize, mut version: LayoutVersion) {
        self.index_name(&version.shape.name.table, index);
        let history = &mut self.all[index];
        // A version that is valid from the start replaces all earlier ones.
        if version.since.is_none() {
            history.versions.iter_mut().for_each(|hidden| hidden.since = None);
        }
        let before = history.versions.last().filter(|before| before.number == version.number);
        version.layout = match before {
            // DDL on an index can run at the same time as DML, so rows on both sides of it must share one layout.
            Some(before) if version.observed.is_none() && before.shape.has_same_rows(&version.shape) => before.layout,
            _ => {
                let table = match before {
                    Some(before) => self.layouts[before.layout].table.clone(),
                    None => Arc::new(version.shape.to_table(TableId(index as u32 + 1), version.number)),
                };
                let id = LayoutId(self.layouts.len() as u32);
                self.layouts.push(Arc::new(Layout::new(id, table, history, &version)));
                id.0 as usize
            }
        };
        history.versions.push(version);
    }

    /// Replaces the newest version's shape by one that publishes the same table.
    pub fn refine(&mut self, index: usize, shape: Shape) {
        let history = &mut self.all[index];
        history.versions.last_mut().expect("a history has a version").shape = shape;
        let layout = &mut self.layouts[history.newest().layout];
        *layout = Arc::new(Layout::new(layout.id, layout.table.clone(), history, history.newest()));
    }

    fn index_name(&mut self, table: &str, index: usize) {
        let holders = self.by_name.entry(table.to_owned()).or_default();
        if !holders.contains(&index) {
            holders.push(index);
        }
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
