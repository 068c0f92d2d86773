//! Keeps the database's filter in step with tables and partitions that come and go.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use orefine_model::settings::TableFilter;
use orefine_model::{ObjectId, RedoRow, Scn, TableName, TransactionId, operation};

use crate::oracle::catalog::{Container, Listing};
use crate::oracle::sql::{ContainerObjects, ObjectFilter};

/// Each RAC instance draws object ids from a cache of its own, so a new one can lie a little below the highest.
const RAC_MARGIN: u64 = 100;
const LISTING_LIFE: Duration = Duration::from_secs(300);
const NO_OBJECT_PASSES: u64 = u32::MAX as u64;

pub struct Objects {
    pub filter: ObjectFilter,
    pub tables: TableFilter,
    containers: Vec<Container>,
    /// Of the newest listing.
    listed: (Scn, Scn, Instant),
    /// New objects that a listing has shown not to be captured.
    strangers: HashSet<(u32, u64)>,
    /// Transactions whose DDL shows in the dictionary once they commit.
    running_ddl: HashSet<TransactionId>,
}

/// What one step's rows say about objects.
#[derive(Default)]
pub struct Sightings {
    unknown: HashSet<(u32, u64)>,
    /// The transactions with DDL, and whether they began or ended.
    ddl: Vec<(TransactionId, bool)>,
    /// Tables whose CREATE TABLE has no query, so that redo holds all their rows.
    pub created_empty: HashSet<(u32, u64)>,
}

impl Objects {
    /// `known_through` is as far as an earlier run had mined: later objects may be gone from the listing.
    pub fn new(
        tables: TableFilter,
        by_container: bool,
        listing: &Listing,
        mapped: &[ObjectId],
        known_through: &BTreeMap<u32, u64>,
    ) -> Self {
        let mut objects = Self {
            filter: ObjectFilter { by_container, containers: BTreeMap::new() },
            tables,
            containers: Vec::new(),
            listed: (listing.begun, listing.ended, Instant::now()),
            strangers: HashSet::default(),
            running_ddl: HashSet::default(),
        };
        objects.take(listing, &Sightings::default());
        for container in listing.containers.iter().filter(|container| container.may_match(&objects.tables)) {
            let of = objects.filter.containers.entry(container.id).or_default();
            let highest = container.contents.as_ref().map(|contents| contents.highest_object);
            of.known_through = known_through.get(&container.id).copied().or(highest).unwrap_or(0);
        }
        for id in mapped {
            let container = objects.filter.containers.get_mut(&id.container.unwrap_or(0));
            container.into_iter().for_each(|of| of.captured.extend([id.object]));
        }
        objects
    }

    /// The container of a row, which a database with no dictionary gives only by its UID.
    #[inline]
    pub fn container(&self, reported: u32, uid: u64) -> (u32, &str) {
        let found = match &self.containers[..] {
            [only] if !self.filter.by_container => Some(only),
            all => {
                all.iter().find(|known| uid != 0 && known.uid == uid).or(all.iter().find(|known| known.id == reported))
            }
        };
        found.map_or((reported, ""), |known| (known.id, known.name.as_deref().unwrap_or("")))
    }

    #[inline]
    pub fn is_captured(&self, row: &RedoRow<'_>) -> bool {
        self.filter.containers.get(&row.transaction.container).is_some_and(|of| of.captured.contains(&row.object))
    }

    #[inline]
    pub fn notice(&self, row: &RedoRow<'_>, sightings: &mut Sightings) {
        let id = (row.transaction.container, row.object);
        match row.operation {
            operation::START => {}
            operation::COMMIT | operation::ROLLBACK => {
                if self.running_ddl.contains(&row.transaction) || sightings.ddl.contains(&(row.transaction, true)) {
                    sightings.ddl.push((row.transaction, false));
                }
            }
            operation::DDL => {
                let text = String::from_utf8_lossy(row.sql).to_lowercase();
                if !(self.is_captured(row) || text.contains("rename") || self.may_name_a_captured_table(row)) {
                    return;
                }
                if text.trim_start().starts_with("create") && !text.contains("select") && !row.continues {
                    sightings.created_empty.insert(id);
                }
                sightings.ddl.push((row.transaction, true));
            }
            _ if self.is_captured(row) => {}
            _ => {
                if self.filter.passes(id.0, id.1) && !self.strangers.contains(&id) {
                    sightings.unknown.insert(id);
                }
            }
        }
    }

    pub fn may_name_a_captured_table(&self, row: &RedoRow<'_>) -> bool {
        let container = Some(row.container_name).filter(|name| !name.is_empty()).map(str::to_owned);
        matches!(row.owner, "" | "UNKNOWN")
            || self.tables.matches(&TableName { container, ..TableName::new(row.owner, row.table) })
    }

    /// Whether the dictionary must be read before a step up to `bound` can count.
    pub fn needs_listing(&self, sightings: &Sightings, bound: Scn) -> bool {
        let (begun, _, read_at) = self.listed;
        let is_news = !sightings.ddl.is_empty() || !sightings.unknown.is_empty();
        begun < bound && (is_news || read_at.elapsed() > LISTING_LIFE)
    }

    /// Takes in a listing. Returns whether the filter had been hiding rows that it must not.
    pub fn take(&mut self, listing: &Listing, sightings: &Sightings) -> bool {
        let was_hiding = listing
            .tables
            .values()
            .any(|table| table.objects.iter().any(|&object| !self.filter.passes(table.container, object)));
        let lacked_container = listing.containers.iter().any(|new| self.containers.iter().all(|old| old.id != new.id));
        for container in &listing.containers {
            let known_through = if container.may_match(&self.tables) { 0 } else { NO_OBJECT_PASSES };
            let unseen = ContainerObjects { known_through, ..ContainerObjects::default() };
            self.filter.containers.entry(container.id).or_insert(unseen).uid = container.uid;
        }
        for table in listing.tables.values() {
            self.filter.containers.entry(table.container).or_default().captured.extend(&table.objects);
        }
        self.strangers.extend(&sightings.unknown);
        self.containers.clone_from(&listing.containers);
        self.listed = (listing.begun, listing.ended, Instant::now());
        was_hiding || lacked_container
    }

    /// Ends a step that counts. Once mining has passed a listing, no object that it lacks can have rows to come.
    pub fn commit(&mut self, bound: Scn, threads: usize, sightings: &Sightings) {
        for &(transaction, is_running) in &sightings.ddl {
            if is_running {
                self.running_ddl.insert(transaction);
            } else {
                self.running_ddl.remove(&transaction);
            }
        }
        if bound < self.listed.1 {
            return;
        }
        let margin = if threads > 1 { RAC_MARGIN } else { 0 };
        for container in &self.containers {
            if let (Some(of), Some(contents)) = (self.filter.containers.get_mut(&container.id), &container.contents) {
                of.known_through = contents.highest_object.saturating_sub(margin);
            }
        }
        self.strangers.retain(|&(container, object)| self.filter.passes(container, object));
    }

    pub fn known_through(&self) -> BTreeMap<u32, u64> {
        let limits = self.filter.containers.iter().map(|(&id, of)| (id, of.known_through));
        limits.filter(|&(_, limit)| limit != NO_OBJECT_PASSES).collect()
    }
}
