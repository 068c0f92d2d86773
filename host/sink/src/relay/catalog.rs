//! The tables that the workers have seen in the input, and their versions.
//!
//! Each pair of key and value schemas is a version. Workers meet versions in any order, since each reads other
//! partitions. So a version keeps the time of a change that had it, and the versions are numbered in the order of those
//! times, with gaps for the ones that are met later.

use std::collections::BTreeMap;
use std::sync::Arc;

use orefine_model::{Column, ColumnId, Error, Namespace, Result, StateRecord, StoredState, Table, TableId, TableName};
use serde::{Deserialize, Serialize};

use super::KafkaSourceConfig;
use crate::codes;

pub const TABLES: Namespace = Namespace::small("relay/table");

const FIRST_VERSION: u32 = 1_000_000;
const VERSION_GAP: u32 = 1000;

/// A table version as one record shows it.
#[derive(Clone)]
pub struct ObservedVersion {
    pub topic: String,
    pub name: TableName,
    /// Their ids mean nothing yet.
    pub(super) columns: Vec<Column>,
    pub(super) key: Vec<usize>,
    pub(super) frames: Frames,
    /// Of the topic, the schemas and the columns' types.
    pub(super) digest: String,
    /// The time of the change, in milliseconds since 1970.
    pub time: i64,
}

/// The bytes by which records name their key's and their value's schema.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Frames {
    pub(super) key: Option<Vec<u8>>,
    pub(super) value: Vec<u8>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CatalogVersion {
    table: Arc<Table>,
    topic: String,
    frames: Frames,
    digest: String,
    time: i64,
}

/// Each table's versions, oldest first.
#[derive(Default)]
pub struct InputCatalog(BTreeMap<TableName, Vec<CatalogVersion>>);

impl InputCatalog {
    pub fn read(state: &StoredState) -> Result<Self> {
        let mut catalog = Self::default();
        for version in TABLES.read_all::<CatalogVersion>(state)? {
            catalog.0.entry(version.table.name.clone()).or_default().push(version);
        }
        catalog.0.values_mut().for_each(|versions| versions.sort_by_key(|version| version.table.version));
        Ok(catalog)
    }

    /// The newest version of each table, with its topic.
    pub fn newest(&self) -> impl Iterator<Item = (&Arc<Table>, &str)> {
        self.0.values().filter_map(|versions| versions.last()).map(|version| (&version.table, version.topic.as_str()))
    }

    pub fn find(&self, sighting: &ObservedVersion) -> Option<&Arc<Table>> {
        let versions = self.0.get(&sighting.name)?;
        versions.iter().rfind(|version| version.digest == sighting.digest).map(|version| &version.table)
    }

    /// Whether the record shows an unknown table version, or an older one that DDL has made current again.
    pub fn is_new_version(&self, sighting: &ObservedVersion) -> bool {
        let newest = self.0.get(&sighting.name).and_then(|versions| versions.last());
        self.find(sighting).is_none()
            || newest.is_some_and(|it| it.digest != sighting.digest && it.time < sighting.time)
    }

    /// The schemas that a topic is known to have, newest first for each table.
    pub fn frames_in(&self, topic: &str) -> Vec<(TableName, Frames)> {
        let versions = self.0.values().flat_map(|versions| versions.iter().rev()).filter(|it| it.topic == topic);
        versions.map(|version| (version.table.name.clone(), version.frames.clone())).collect()
    }

    /// The versions just before and just after one of the catalog's, and any that tie with those in time.
    pub fn neighbours(&self, table: &Table) -> Vec<Arc<Table>> {
        let versions = self.0.get(&table.name).map_or(&[][..], Vec::as_slice);
        let place = versions.partition_point(|version| version.table.version < table.version);
        let times = [place.checked_sub(1), Some(place + 1)].map(|index| Some(versions.get(index?)?.time));
        let others = versions.iter().filter(|it| it.table.version != table.version && times.contains(&Some(it.time)));
        others.map(|version| version.table.clone()).collect()
    }

    /// Makes a new version, and the record that stores it.
    pub fn add(&mut self, sighting: &ObservedVersion, source: &KafkaSourceConfig) -> Result<(Arc<Table>, StateRecord)> {
        let unused_id = self.newest().map(|(table, _)| table.id.0 + 1).max().unwrap_or(1);
        let versions = self.0.entry(sighting.name.clone()).or_default();
        if let Some(other) = versions.iter().find(|it| it.topic != sighting.topic && source.reads(&it.topic)) {
            let cause = format!(
                "its changes are in both `{}` and `{}`, so those of one row could pass each other",
                other.topic, sighting.topic
            );
            return Err(Error::new(codes::ORDER_AT_RISK, cause)
                .in_table(&sighting.name)
                .with_remedy("leave one of them out with `exclude_topics`, and give it a pipeline of its own"));
        }
        let (place, number) = place_by_time(versions, sighting.time);
        let table = Arc::new(Table {
            id: versions.first().map_or(TableId(unused_id), |version| version.table.id),
            version: number,
            name: sighting.name.clone(),
            columns: with_ids(&sighting.columns, versions),
            key: sighting.key.clone(),
            unique_keys: Vec::new(),
        });
        let ObservedVersion { topic, frames, digest, time, .. } = sighting.clone();
        let version = CatalogVersion { table: table.clone(), topic, frames, digest, time };
        let record = TABLES.record_at(TABLES.key(format_args!("{}/{number}", table.id.0)), &version);
        versions.insert(place, version);
        Ok((table, record))
    }
}

/// The index and the number for a version that a change had at `time`. With no number free there, it goes last.
fn place_by_time(versions: &[CatalogVersion], time: i64) -> (usize, u32) {
    let number = |index: usize| versions.get(index).map(|version| version.table.version);
    let place = versions.iter().position(|version| version.time > time).unwrap_or(versions.len());
    let between = number(place).and_then(|later| match place.checked_sub(1).and_then(number) {
        Some(earlier) => Some(earlier.midpoint(later)).filter(|&middle| middle > earlier),
        None => later.checked_sub(VERSION_GAP),
    });
    let last = || versions.last().map_or(FIRST_VERSION, |version| version.table.version + VERSION_GAP);
    between.map_or_else(|| (versions.len(), last()), |number| (place, number))
}

/// A column keeps the id that its name has had in any version.
fn with_ids(columns: &[Column], versions: &[CatalogVersion]) -> Vec<Column> {
    let known = versions.iter().flat_map(|version| &version.table.columns);
    let ids: BTreeMap<_, _> = known.map(|column| (column.name.as_str(), column.id)).collect();
    let mut last_id = ids.values().max().map_or(0, |id| id.0);
    let mut next_id = || {
        last_id += 1;
        ColumnId(last_id)
    };
    let with_id =
        |column: &Column| Column { id: ids.get(&*column.name).copied().unwrap_or_else(&mut next_id), ..column.clone() };
    columns.iter().map(with_id).collect()
}
