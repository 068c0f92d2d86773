//! The captured tables, and which of them a row belongs to.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use orefine_model::settings::TableFilter;
use orefine_model::{
    CharacterSets, Error, ObjectId, RedoRow, Result, Scn, StateRecord, Table, TableDefinition, TableId, TableName,
    operation,
};

use super::codes::LAYOUT_UNKNOWN;
use super::history::{History, Observed, Position, Version};
use super::shape::Shape;
use super::{Layout, LayoutId, define};
use crate::raw::Decoder;

/// How many of the tables that are passed over the log names.
const MOST_NAMED: usize = 20;

/// A table's id is its index in `histories`, plus one.
#[derive(Default)]
pub struct Catalog {
    pub(super) filter: TableFilter,
    pub(super) histories: Vec<History>,
    pub(super) layouts: Vec<Arc<Layout>>,
    /// By the last part of each name that a table has had.
    pub(super) by_name: HashMap<String, Vec<usize>>,
    pub(super) by_object: HashMap<ObjectId, usize>,
    /// Objects of tables that no DDL has created yet.
    pub(super) awaited: HashMap<TableName, Vec<ObjectId>>,
    /// What the dictionary shows for tables that we knew, in case redo makes them anew without saying how.
    pub(super) offered: HashMap<TableName, TableDefinition>,
    /// Rows that had a captured table's object id under another name, in a container that the id may not hold for.
    pub(super) strangers: HashSet<(u32, u64)>,
    /// Whether a script lists the captured tables. If not, the patterns select new ones too.
    pub(super) is_scripted: bool,
    pub(super) start_scn: Scn,
    pub(super) new_tables: Vec<Arc<Table>>,
    pub(super) unsaved: BTreeSet<usize>,
    pub(super) unsaved_defaults: Vec<StateRecord>,
    /// The histories that have more than one version.
    pub(super) prunable: BTreeSet<usize>,
    /// The tables outside a script that the log has named.
    passed_over: HashSet<String>,
    decoder: Arc<Decoder>,
    own_decoders: HashMap<u32, Arc<Decoder>>,
}

/// A table as a row or a statement names it. What is not known is empty or 0.
#[derive(Clone, Copy)]
pub(super) struct Named<'a> {
    pub container: u32,
    pub container_name: &'a str,
    pub owner: &'a str,
    pub table: &'a str,
}

impl<'a> Named<'a> {
    pub fn of(row: &RedoRow<'a>) -> Self {
        Self {
            container: row.transaction.container,
            container_name: row.container_name,
            owner: row.owner,
            table: row.table,
        }
    }

    fn is_in_container_of(&self, history: &History, name: &TableName) -> bool {
        match (history.container, &name.container) {
            (Some(container @ 1..), _) if self.container != 0 => container == self.container,
            (_, Some(container)) if !self.container_name.is_empty() => container == self.container_name,
            _ => true,
        }
    }

    pub fn fits(&self, history: &History, name: &TableName) -> bool {
        name.table == self.table
            && (name.owner == self.owner || name.owner.is_empty() || self.owner.is_empty())
            && self.is_in_container_of(history, name)
    }

    /// Whether the dictionary had no name, or none of the table's own, for the row's object.
    fn is_anonymous(&self) -> bool {
        self.table.is_empty() || self.table.starts_with("OBJ# ") || self.table.starts_with("BIN$")
    }
}

impl Catalog {
    pub fn set_character_sets(&mut self, container: Option<u32>, sets: &CharacterSets) -> Result<()> {
        let decoder = Arc::new(Decoder::new(sets));
        match container {
            Some(container) => drop(self.own_decoders.insert(container, decoder)),
            None => self.decoder = decoder,
        }
        Ok(())
    }

    pub fn decoder(&self, container: u32) -> &Arc<Decoder> {
        self.own_decoders.get(&container).unwrap_or(&self.decoder)
    }

    /// Commits up to `scn` are left out, so the layouts of their time do not matter.
    pub fn start_after(&mut self, scn: Scn) {
        self.start_scn = scn;
    }

    pub fn define_by_script(&mut self, script: &str, origin: &str) -> Result<()> {
        self.is_scripted = true;
        let known: HashSet<TableName> = self.histories.iter().map(|history| history.first_name.clone()).collect();
        for version in define::from_script(script, origin)? {
            if !known.contains(&version.shape.name) {
                self.add_history(None, version);
            }
        }
        Ok(())
    }

    pub fn define(&mut self, definition: TableDefinition) -> Result<()> {
        let known = self.holder_of(&definition.name);
        if known.is_some_and(|index| !self.histories[index].is_distrusted) {
            self.offered.insert(definition.name.clone(), definition);
            return Ok(());
        }
        let mut version = Version::from_dictionary(&definition, None)?;
        let Some(index) = known else {
            self.add_history(Some(definition.container), version);
            return Ok(());
        };
        version.shape.inherit_ids(&self.histories[index].newest().shape);
        self.add_version(index, version);
        self.histories[index].is_distrusted = false;
        Ok(())
    }

    /// Lets the next [`Self::define`] replace a table's layout. Its id, and those of columns that keep their names, stay.
    pub fn distrust(&mut self, table: &TableName) {
        if let Some(index) = self.holder_of(table) {
            self.histories[index].is_distrusted = true;
            self.unsaved.insert(index);
        }
    }

    pub fn map_object(&mut self, object: ObjectId, table: &TableName) -> Result<()> {
        let named = Named {
            container: 0,
            container_name: table.container.as_deref().unwrap_or_default(),
            owner: &table.owner,
            table: &table.table,
        };
        let ever_held = || {
            let held =
                |history: &History| history.versions.iter().any(|version| named.fits(history, &version.shape.name));
            self.candidates(&table.table).find(|&index| held(&self.histories[index]))
        };
        match self.holder_of(table).or_else(ever_held) {
            Some(index) => self.attach(object, index),
            None => self.awaited.entry(table.clone()).or_default().push(object),
        }
        Ok(())
    }

    pub fn tables(&self) -> Vec<Arc<Table>> {
        let captured =
            self.histories.iter().map(History::newest).filter(|version| version.is_selected && !version.is_dropped);
        captured.map(|version| self.layouts[version.layout].table.clone()).collect()
    }

    pub fn objects(&self) -> Vec<ObjectId> {
        let selected =
            self.histories.iter().filter(|history| history.versions.iter().any(|version| version.is_selected));
        selected.flat_map(|history| history.objects.iter().copied()).collect()
    }

    pub fn layout(&self, id: LayoutId) -> &Arc<Layout> {
        &self.layouts[id.0 as usize]
    }

    /// The versions made since the last call. They go in the same batch as [`Self::take_state`].
    pub fn take_new_tables(&mut self) -> Vec<Arc<Table>> {
        std::mem::take(&mut self.new_tables)
    }

    /// The layout that a row was written with, or `None` if its table is not captured.
    #[inline]
    pub fn find(&mut self, row: &RedoRow<'_>) -> Result<Option<&Arc<Layout>>> {
        let position = Position::of(row);
        let Some(index) = self.owner_of_object(row).or_else(|| self.resolve(Named::of(row), position)) else {
            return self.check_is_foreign(row).map(|()| None);
        };
        match self.histories[index].at(position) {
            Some(version) if !version.is_selected => Ok(None),
            Some(version) if !version.is_dropped => Ok(Some(&self.layouts[version.layout])),
            _ => Err(no_layout(&self.histories[index].newest().shape.name)),
        }
    }

    /// A row under the name of a captured table that did not exist at the time belongs to one that
    /// took the name without a CREATE TABLE that we saw.
    fn check_is_foreign(&mut self, row: &RedoRow<'_>) -> Result<()> {
        let named = Named::of(row);
        for history in self.candidates(row.table).map(|index| &self.histories[index]) {
            let had_name = |version: &&Version| version.is_selected && named.fits(history, &version.shape.name);
            if let Some(version) = history.versions.iter().find(had_name) {
                return Err(no_layout(&version.shape.name));
            }
        }
        // A name that the script has slightly wrong looks just the same.
        let is_change = matches!(row.operation, operation::INSERT | operation::UPDATE | operation::DELETE);
        if self.is_scripted && is_change && self.passed_over.len() < MOST_NAMED && !self.passed_over.contains(row.table)
        {
            self.passed_over.insert(row.table.to_owned());
            tracing::info!(
                "passing over the rows of {:?}.{:?}, which the capture does not define",
                row.owner,
                row.table
            );
        }
        Ok(())
    }

    /// Names in rows are those of the day they were mined, so the object id counts for more.
    pub(super) fn owner_of_object(&mut self, row: &RedoRow<'_>) -> Option<usize> {
        if row.object == 0 {
            return None;
        }
        let (container, object) = (row.transaction.container, row.object);
        if let Some(&index) = self.by_object.get(&ObjectId { container: Some(container), object }) {
            return Some(index);
        }
        let index = *self.by_object.get(&ObjectId { container: None, object })?;
        let (history, named) = (&self.histories[index], Named::of(row));
        let name = &history.at(Position::of(row)).unwrap_or(history.newest()).shape.name;
        if !named.is_in_container_of(history, name) {
            return None;
        }
        // Ids repeat across containers, but a table keeps its owner through every rename.
        let is_same_owner = name.owner == row.owner || name.owner.is_empty();
        if named.fits(history, name) || named.is_anonymous() || (container == 0 && is_same_owner) {
            return Some(index);
        }
        self.strangers.insert((container, object));
        None
    }

    /// The table that had this name at `position`.
    #[inline]
    pub(super) fn resolve(&self, named: Named<'_>, position: Position) -> Option<usize> {
        let version_of = |index: usize| {
            let history = &self.histories[index];
            history.at(position).filter(|version| !version.is_dropped && named.fits(history, &version.shape.name))
        };
        // A table that has the very owner comes before one that was defined without any.
        let holders = self.candidates(named.table).filter_map(|index| Some((version_of(index)?, index)));
        holders.min_by_key(|(version, _)| version.shape.name.owner != named.owner).map(|(_, index)| index)
    }

    pub(super) fn candidates(&self, table: &str) -> impl DoubleEndedIterator<Item = usize> {
        self.by_name.get(table).into_iter().flatten().copied()
    }

    /// The table whose newest version exists under exactly this name.
    pub(super) fn holder_of(&self, name: &TableName) -> Option<usize> {
        self.candidates(&name.table).find(|&index| {
            let newest = self.histories[index].newest();
            !newest.is_dropped && newest.shape.name == *name
        })
    }

    pub(super) fn attach(&mut self, object: ObjectId, index: usize) {
        if let std::collections::hash_map::Entry::Vacant(unmapped) = self.by_object.entry(object) {
            unmapped.insert(index);
            self.histories[index].objects.push(object);
            self.unsaved.insert(index);
        }
    }

    pub(super) fn add_history(&mut self, container: Option<u32>, first: Version) -> usize {
        let first_name = first.shape.name.clone();
        let (versions, objects) = (Vec::new(), Vec::new());
        self.histories.push(History {
            container,
            first_name,
            versions,
            altered_at: None,
            is_distrusted: false,
            objects,
        });
        self.add_version(self.histories.len() - 1, first);
        self.histories.len() - 1
    }

    /// Numbers a new version, and announces its table if that differs from the one before.
    pub(super) fn add_version(&mut self, index: usize, mut version: Version) {
        let before = self.histories[index].versions.last();
        let table_before = before.map(|before| self.layouts[before.layout].table.clone());
        version.number = before.map_or(0, |before| before.number);
        let is_new = table_before.is_none_or(|table| *table != version.shape.to_table(table.id, version.number));
        version.number += u32::from(is_new);
        let (name, since) = (version.shape.name.clone(), version.since);
        self.install(index, version);

        let history = &mut self.histories[index];
        history.altered_at = since.or(history.altered_at);
        self.unsaved.insert(index);
        if is_new {
            self.announce(index);
        }
        self.awaited.remove(&name).into_iter().flatten().for_each(|object| self.attach(object, index));
    }

    /// Makes a numbered version the newest, with its layout.
    pub(super) fn install(&mut self, index: usize, mut version: Version) {
        let history = &mut self.histories[index];
        let table = match history.versions.last().filter(|before| before.number == version.number) {
            Some(before) => self.layouts[before.layout].table.clone(),
            None => Arc::new(version.shape.to_table(TableId(index as u32 + 1), version.number)),
        };
        (version.layout, version.is_selected) = (self.layouts.len(), self.filter.matches(&table.name));
        let holders = self.by_name.entry(table.name.table.clone()).or_default();
        if !holders.contains(&index) {
            holders.push(index);
        }
        let id = LayoutId(version.layout as u32);
        self.layouts.push(Arc::new(Layout::new(id, table, &version.shape, version.observed)));
        history.versions.push(version);
        if history.versions.len() > 1 {
            self.prunable.insert(index);
        }
    }
}

impl Version {
    pub(super) fn new(shape: Shape, since: Option<Position>, observed: Option<Observed>) -> Self {
        Self { since, observed, number: 0, is_dropped: false, shape, layout: 0, is_selected: false }
    }

    pub(super) fn from_dictionary(definition: &TableDefinition, since: Option<Position>) -> Result<Self> {
        let shape = define::from_dictionary(definition).map_err(|conflict| {
            Error::new(LAYOUT_UNKNOWN, format!("the dictionary's description of the table cannot be used: {conflict}"))
                .in_table(&definition.name)
                .with_remedy("start again if DDL was running on the table, or else exclude it")
        })?;
        Ok(Self::new(shape, since, Some(Observed { as_of: definition.as_of, last_ddl_time: definition.last_ddl_time })))
    }
}

fn no_layout(table: &TableName) -> Error {
    Error::new(LAYOUT_UNKNOWN, "a row belongs to a table of this name, but none that we know existed at its time")
        .in_table(table)
        .with_remedy("take a new snapshot of the table; in a capture, start after the DDL that gave it this name")
}
