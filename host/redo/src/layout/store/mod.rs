//! Layouts as state records. No record grows with a table's width, its partitions or its history.
//!
//! | Key | Holds |
//! |---|---|
//! | `layout/ID` | What outlasts the table's versions, and which other records it has |
//! | `layout/ID/version/N` | A version, with the first page of its columns, constraints and indexes |
//! | `layout/ID/version/N/PAGE` | A further page |
//! | `layout/ID/objects/PAGE` | A page of object ids |
//! | `default/ID/NUMBER/COLUMN` | A column's defaults, which are left out if a plugin hides the column |

mod format_1;
mod records;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::settings::TableFilter;
use orefine_model::{ColumnId, Namespace, OnOffsets, Result, Scn, StateRecord, StoredState, Table};

use super::Catalog;
use super::added_default::Latch;
use super::history::History;
use records::StoredObjects;

/// What the next batch has to carry.
#[derive(Default)]
pub struct Pending {
    pub new_tables: Vec<Arc<Table>>,
    /// The histories whose own record, or whose objects, differ from what is stored.
    pub unsaved: BTreeSet<usize>,
    /// Each as its history's index, and its place among all the versions that the history has had.
    unsaved_versions: BTreeSet<(usize, usize)>,
    unsaved_defaults: Vec<StateRecord>,
    stored_objects: HashMap<usize, StoredObjects>,
    /// The histories that have versions to forget once the resume position has passed them.
    prunable: BTreeSet<usize>,
    /// The latches of the newest versions that were unset when last stored. Once one is set, its version must be stored
    /// again.
    latches: BTreeMap<(usize, ColumnId), Latch>,
}

impl Pending {
    /// Starts looking out for what will make a history's records out of date.
    pub fn watch(&mut self, index: usize, history: &History) {
        let newest = history.newest();
        if history.versions.len() > 1 && newest.since.is_none_or(|since| since.place.line().is_none()) {
            self.prunable.insert(index);
        }
        for column in &newest.shape.columns {
            if let Some(added) = column.added_default.as_ref().filter(|added| added.awaits_first_null()) {
                self.latches.insert((index, column.id), added.was_set_to_null.clone());
            }
        }
    }
}

impl Catalog {
    pub fn new(filter: TableFilter, state: &StoredState) -> Result<Self> {
        let start_scn = crate::Checkpoint::read(state)?.map(|checkpoint| checkpoint.start_scn).unwrap_or_default();
        let mut catalog = Self::restore(filter, state)?;
        catalog.scope.start_scn = start_scn;
        Ok(catalog)
    }

    fn restore(filter: TableFilter, state: &StoredState) -> Result<Self> {
        let mut catalog = Self::default();
        catalog.scope.filter = filter;
        for index in 0..records::count_histories(state) {
            let (mut history, is_current_format) = records::read_history(state, index)?;
            let versions = std::mem::take(&mut history.versions);
            catalog.objects.restore(index, &history);
            if is_current_format {
                catalog.pending.stored_objects.insert(index, StoredObjects::of(&history));
            }
            catalog.histories.push(history);
            for version in versions {
                catalog.install(index, version);
                if !is_current_format {
                    catalog.save_newest(index);
                }
            }
            // The source may skip the DDL of a table that is not captured, so its layout can no longer be trusted.
            let history = &mut catalog.histories[index];
            if !history.newest().is_selected && !history.is_distrusted {
                history.is_distrusted = true;
                catalog.pending.unsaved.insert(index);
            }
        }
        Ok(catalog)
    }

    /// The records that changed since the last call. No row below `resume_scn` will be read again.
    pub fn take_state(&mut self, resume_scn: Scn) -> Vec<StateRecord> {
        let raised: Vec<_> = self.pending.latches.extract_if(.., |_, latch| latch.is_raised()).collect();
        raised.into_iter().for_each(|((index, _), _)| self.save_newest(index));
        let mut out = std::mem::take(&mut self.pending.unsaved_defaults);
        self.pending.prunable.retain(|&index| {
            let history = &mut self.histories[index];
            for (place, gone) in (history.pruned..).zip(history.prune(resume_scn)) {
                self.pending.unsaved.insert(index);
                self.pending.unsaved_versions.remove(&(index, place));
                out.extend(records::version_deletions(index, place, 0..gone.stored_pages));
                if gone.number != history.versions[0].number {
                    out.extend(records::defaults(index, &gone).map(|record| StateRecord::deletion(record.key)));
                }
            }
            history.versions.len() > 1
        });
        for (index, place) in std::mem::take(&mut self.pending.unsaved_versions) {
            let history = &mut self.histories[index];
            records::write_version(index, place, &mut history.versions[place - history.pruned], &mut out);
        }
        for index in std::mem::take(&mut self.pending.unsaved) {
            let stored_objects = self.pending.stored_objects.entry(index).or_default();
            records::write_history(index, &self.histories[index], stored_objects, &mut out);
        }
        out
    }

    pub(super) fn save_newest(&mut self, index: usize) {
        let history = &self.histories[index];
        self.pending.unsaved_versions.insert((index, history.pruned + history.versions.len() - 1));
        self.pending.unsaved.insert(index);
    }

    /// Tells the later stages of a history's newest table.
    pub(super) fn announce(&mut self, index: usize) {
        let version = self.histories[index].newest();
        if version.is_selected {
            self.pending.new_tables.push(self.histories.layout_of(version).table.clone());
            self.pending.unsaved_defaults.extend(records::defaults(index, version));
        }
    }
}

pub(crate) const STATE: Namespace =
    Namespace { formats: 1..=2, on_offsets_set: OnOffsets::Rewrite(distrust_layouts), ..Namespace::small("layout") };

/// The records that make the next start take each layout from the dictionary, and keep its ids.
/// A new position needs them, since the redo that it passes over may hold DDL.
pub(super) fn distrust_layouts(state: &StoredState) -> Result<Vec<StateRecord>> {
    let mut catalog = Catalog::restore(TableFilter::default(), state)?;
    for index in 0..records::count_histories(state) {
        catalog.histories[index].is_distrusted = true;
        catalog.pending.unsaved.insert(index);
    }
    Ok(catalog.take_state(Scn(0)))
}
