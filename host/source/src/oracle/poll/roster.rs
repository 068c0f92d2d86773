//! The captured tables, which keep their ids and those of their columns from one reading of the dictionary to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orefine_model::{
    ColumnId, Error, Event, Namespace, OnOffsets, Result, Scn, StateRecord, Stop, StoredState, Table, TableDefinition,
    TableId, TableName,
};
use orefine_outlet::Outlet;
use orefine_redo::layout::Catalog;
use serde::{Deserialize, Serialize};

use super::columns::find_renames;
use super::installation::{Gap, Witness};
use crate::oracle::codes;
use crate::oracle::config::PollConfig;
use crate::oracle::fault::{Class, OracleFault};
use crate::oracle::sql::trigger::TriggerObjects;
use crate::oracle::tables::Tables;

pub const TABLE_STATE: Namespace =
    Namespace { on_offsets_set: OnOffsets::Rewrite(forget_gaps), ..Namespace::small("polled") };

/// What is stored of each table that was ever captured.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolledTableRecord {
    /// Without the columns' defaults, which a plugin may hide.
    table: Table,
    /// The columns' names in the order of storage, and apart from them those that have no place in it.
    storage: [Vec<String>; 2],
    next_column: u32,
    pub container: u32,
    pub object: u64,
    is_captured: bool,
    /// Its commits after this SCN are sent. `None` while it waits for its trigger.
    pub since: Option<Scn>,
    pub witness: Option<Witness>,
    /// One that the pipeline has not yet been allowed to pass.
    pub gap: Option<Gap>,
}

impl PolledTableRecord {
    fn to_record(&self) -> StateRecord {
        TABLE_STATE.record_at(TABLE_STATE.key(self.table.id.0), self)
    }
}

/// An operator who chooses a position has been told to repair the topics, whatever happened before it.
fn forget_gaps(state: &StoredState) -> Result<Vec<StateRecord>> {
    Ok(TABLE_STATE
        .read_all(state)?
        .map(|record| PolledTableRecord { witness: None, gap: None, ..record }.to_record())
        .collect())
}

/// A table that is captured now.
#[derive(Clone)]
pub struct Watch {
    pub record: PolledTableRecord,
    pub table: Arc<Table>,
    pub objects: TriggerObjects,
    pub has_row_ids: bool,
    /// Why its changes are not logged.
    pub fault: Option<Error>,
}

impl Watch {
    pub fn shares_schema_with(&self, other: &Self) -> bool {
        (self.record.container, &self.table.name.owner) == (other.record.container, &other.table.name.owner)
    }

    /// The error for a failed statement on the table, its log or its control table.
    pub fn explain(&self, fault: OracleFault) -> Error {
        match fault.class {
            Class::Refused | Class::TableChanged => Error::new(codes::NO_TRIGGER, fault.error.cause())
                .with_remedy("run `orefine check`, which prints the missing objects and grants"),
            _ => fault.error,
        }
        .at(format!("polling {}", self.table.name))
    }
}

#[derive(Default)]
pub struct Roster {
    records: BTreeMap<TableId, PolledTableRecord>,
    watches: BTreeMap<TableId, Arc<Watch>>,
}

impl Roster {
    pub fn read(state: &StoredState) -> Result<Self> {
        let records = TABLE_STATE.read_all(state)?.map(|record: PolledTableRecord| (record.table.id, record)).collect();
        Ok(Self { records, watches: BTreeMap::new() })
    }

    pub fn get(&self, table: TableId) -> Option<Arc<Watch>> {
        self.watches.get(&table).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Watch>> {
        self.watches.values().cloned().collect()
    }

    /// The tables whose logs have all of their changes since before `scn`.
    pub fn polled(&self, scn: Scn) -> Vec<Arc<Watch>> {
        let is_polled = |watch: &&Arc<Watch>| watch.fault.is_none() && watch.record.since.is_some_and(|it| it < scn);
        self.watches.values().filter(is_polled).cloned().collect()
    }

    /// The tables that were being polled, and that the listing no longer has under any name.
    pub fn dropped(&self, config: &PollConfig, tables: &Tables, matches: impl Fn(&TableName) -> bool) -> Vec<Watch> {
        let exists = |watch: &Watch| tables.listing.existing.contains(&(watch.record.container, watch.record.object));
        self.as_stored(config).into_iter().filter(|watch| matches(&watch.table.name) && !exists(watch)).collect()
    }

    /// The tables that are being polled, as their records have them.
    pub fn as_stored(&self, config: &PollConfig) -> Vec<Watch> {
        let watch = |record: &PolledTableRecord| Watch {
            record: record.clone(),
            table: Arc::new(record.table.clone()),
            objects: TriggerObjects::new(&config.pipeline, &record.table, record.object),
            has_row_ids: false,
            fault: None,
        };
        self.records.values().filter(|record| record.since.is_some()).map(watch).collect()
    }

    /// Changes a table's entry, and stores its record if that has changed.
    pub fn edit(&mut self, table: TableId, outlet: &mut Outlet, edit: impl FnOnce(&mut Watch)) {
        if let Some(watch) = self.watches.get_mut(&table) {
            edit(Arc::make_mut(watch));
            let record = watch.record.clone();
            self.store(record, outlet);
        }
    }

    fn store(&mut self, record: PolledTableRecord, outlet: &mut Outlet) {
        if self.records.get(&record.table.id) != Some(&record) {
            outlet.store(record.to_record());
            self.records.insert(record.table.id, record);
        }
    }

    /// Takes the listed tables' layouts from the dictionary, and tells the outlet. Returns whether any has changed.
    pub fn describe(
        &mut self,
        config: &PollConfig,
        tables: &mut Tables,
        outlet: &mut Outlet,
        stop: &Stop,
    ) -> Result<bool> {
        let listed: BTreeSet<_> = tables.listing.tables.values().map(|table| (table.container, table.id)).collect();
        let (mut watches, mut new_versions) = (BTreeMap::new(), Vec::new());
        let mut next_id = self.records.keys().last().map_or(1, |id| id.0 + 1);
        for (name, entry) in tables.listing.tables.clone() {
            let Some(definition) = tables.definition(&name, stop)? else { continue };
            let object = (entry.container, entry.id);
            let known = || self.records.values();
            // A table that succeeds another goes on with its ids, so that what plugins hid stays hidden.
            let predecessor =
                || known().find(|it| it.table.name == name && !listed.contains(&(it.container, it.object)));
            let earlier = known().find(|it| (it.container, it.object) == object).or_else(predecessor);
            let id = earlier.map_or(TableId(next_id), |earlier| earlier.table.id);
            next_id = next_id.max(id.0 + 1);
            let (mut table, mut record) = follow(config, id, earlier, &definition, entry.id)?;

            let had_name = earlier.is_some_and(|it| it.table.name == name && it.object == entry.id);
            if !had_name && known().any(|other| other.table.name == name) {
                record.gap = Some(Gap::NameTakenOver);
            }
            if let Some(earlier) = earlier.filter(|earlier| earlier.table.name != name) {
                outlet.names().note_former_name(&name, earlier.table.name.clone());
            }
            let current = self.watches.get(&id);
            let is_new = earlier.is_none_or(|it| !it.is_captured || it.table != record.table)
                || current.is_some_and(|current| *current.table != table);
            table.version += u32::from(is_new);
            record.table.version = table.version;
            let table = current.filter(|_| !is_new).map_or_else(|| Arc::new(table), |current| current.table.clone());
            new_versions.extend(is_new.then(|| (table.clone(), earlier.is_some())));
            let objects = TriggerObjects::new(&config.pipeline, &table, entry.id);
            let (has_row_ids, fault) = (!entry.is_index_organized, current.and_then(|it| it.fault.clone()));
            watches.insert(id, Arc::new(Watch { record, table, objects, has_row_ids, fault }));
        }
        let has_changed = !new_versions.is_empty() || !watches.keys().eq(self.watches.keys());
        let captured = watches.values().map(|watch| watch.table.clone()).collect();
        outlet.define(captured, new_versions.iter().map(|(table, _)| table.clone()).collect())?;
        for (table, _) in new_versions.iter().filter(|(_, was_known)| *was_known) {
            let detail = format!("changed in the dictionary; layout version {}", table.version);
            outlet.announce(Event::new("ddl", Some(&table.name), detail));
        }
        let gone = self.records.values().filter(|record| !watches.contains_key(&record.table.id));
        let gone = gone.map(|it| PolledTableRecord {
            is_captured: false,
            since: None,
            witness: None,
            gap: None,
            ..it.clone()
        });
        let records: Vec<_> = gone.chain(watches.values().map(|watch| watch.record.clone())).collect();
        records.into_iter().for_each(|record| self.store(record, outlet));
        self.watches = watches;
        Ok(has_changed)
    }
}

/// The table as it is defined now, under the ids and the version that it had.
fn follow(
    config: &PollConfig,
    id: TableId,
    earlier: Option<&PolledTableRecord>,
    definition: &TableDefinition,
    object: u64,
) -> Result<(Table, PolledTableRecord)> {
    let mut catalog = Catalog::default();
    catalog.define(definition.clone())?;
    let found = catalog.tables().pop().ok_or_else(|| {
        Error::usage(format!("{} is one of Oracle's own tables, which cannot have a trigger", definition.name))
    })?;
    let mut stored: Vec<_> = definition.columns.iter().filter(|it| found.column_named(&it.name).is_some()).collect();
    stored.sort_by_key(|column| column.stored_as);
    let storage = [true, false].map(|has_place| {
        stored.iter().filter(|it| it.stored_as.is_some() == has_place).map(|it| it.name.clone()).collect::<Vec<_>>()
    });
    let same = earlier.filter(|earlier| earlier.object == object);
    let renames = same.map(|earlier| renames(config, earlier, &storage)).transpose()?.unwrap_or_default();

    let (mut columns, mut next_column) = (found.columns.clone(), earlier.map_or(1, |earlier| earlier.next_column));
    for (index, column) in columns.iter_mut().enumerate() {
        let own_name = Some(&column.name).filter(|name| !renames.values().any(|former| former == *name));
        let former = renames.get(&column.name).or(own_name);
        let former = earlier.zip(former).and_then(|(it, name)| Some(&it.table.columns[it.table.column_named(name)?]));
        column.id = former.map_or(ColumnId(next_column), |former| former.id);
        next_column += u32::from(former.is_none());
        let is_new_with_default = same.is_some() && column.default.is_some();
        column.was_added_with_default = former.map_or(is_new_with_default, |former| former.was_added_with_default);
        // A field that consumers know as optional stays so, since a registry can refuse to make it required.
        let is_in_a_key = found.unique_keys.iter().chain([&found.key]).any(|key| key.contains(&index));
        column.nullable |= !is_in_a_key && former.is_some_and(|former| former.nullable);
    }
    let ids = |key: &Vec<usize>| key.iter().map(|&index| columns[index].id).collect::<Vec<_>>();
    let (key, unique_keys) = (ids(&found.key), found.unique_keys.iter().map(ids).collect::<Vec<_>>());
    columns.sort_by_key(|column| column.id);
    let indexes = |key: &Vec<ColumnId>| key.iter().map(|id| columns.partition_point(|it| it.id < *id)).collect();
    let (key, unique_keys) = (indexes(&key), unique_keys.iter().map(indexes).collect());
    let version = earlier.map_or(0, |earlier| earlier.table.version);
    let table = Table { id, version, name: definition.name.clone(), columns, key, unique_keys };

    let mut without_defaults = table.clone();
    without_defaults.columns.iter_mut().for_each(|column| column.default = None);
    let record = PolledTableRecord {
        table: without_defaults,
        storage,
        next_column,
        container: definition.container,
        object,
        is_captured: true,
        since: same.and_then(|same| same.since),
        witness: same.and_then(|same| same.witness),
        gap: earlier.and_then(|earlier| earlier.gap),
    };
    Ok((table, record))
}

/// The earlier name of each renamed column.
fn renames(
    config: &PollConfig,
    earlier: &PolledTableRecord,
    storage: &[Vec<String>; 2],
) -> Result<BTreeMap<String, String>> {
    let key = format!("{}:{}", earlier.table.name, earlier.table.version);
    if let Some(told) = config.renamed_columns.get(&key) {
        return Ok(told.clone());
    }
    match [0, 1].map(|group| find_renames(&earlier.storage[group], &storage[group])) {
        [Some(stored), Some(others)] => Ok(stored.into_iter().chain(others).collect()),
        _ if !config.has_plugins => Ok(BTreeMap::new()),
        _ => {
            let (old, new) = (earlier.storage.concat().join(", "), storage.concat().join(", "));
            let cause = format!("the dictionary does not show which columns were renamed: ({old}) has become ({new})");
            let remedy = format!(
                "list them in [source.oracle.poll], as `renamed_columns = {{ {key:?} = {{ NEW_NAME = \"OLD_NAME\" }} }}`, \
                 or with `{{}}` if there are none"
            );
            Err(Error::new(codes::RENAME_UNCLEAR, cause).in_table(&earlier.table.name).with_remedy(remedy))
        }
    }
}
