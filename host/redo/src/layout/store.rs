//! Layouts as state records: one for each table, and one for each default of each version.

use std::collections::BTreeSet;
use std::sync::Arc;

use orefine_model::settings::TableFilter;
use orefine_model::{Code, ColumnId, Error, Result, Scn, StateRecord, StoredState, Table, TableId};

use super::Catalog;
use super::history::{History, Version};
use super::shape::MOST_COLUMNS;

const PREFIX: &str = "layout/";
const FORMAT: u32 = 1;

/// What the next batch has to carry.
#[derive(Default)]
pub struct Pending {
    pub new_tables: Vec<Arc<Table>>,
    /// The histories that differ from their records.
    pub unsaved: BTreeSet<usize>,
    pub unsaved_defaults: Vec<StateRecord>,
    /// The histories that have more than one version.
    pub prunable: BTreeSet<usize>,
}

impl Catalog {
    pub fn new(filter: TableFilter, state: &StoredState) -> Result<Self> {
        let mut catalog = Self::default();
        catalog.scope.filter = filter;
        catalog.scope.start_scn =
            crate::Checkpoint::read(state)?.map(|checkpoint| checkpoint.start_scn).unwrap_or_default();
        for (index, mut history) in read_histories(state)?.into_iter().enumerate() {
            let versions = std::mem::take(&mut history.versions);
            catalog.objects.restore(index, &history);
            catalog.histories.push(history);
            for mut version in versions {
                for column in &mut version.shape.columns {
                    column.default = state.read(&default_key(index, version.number, column.id), FORMAT)?;
                }
                catalog.install(index, version);
            }
            // While a table is left out, the source need not show us its DDL.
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
        let mut records = std::mem::take(&mut self.pending.unsaved_defaults);
        self.pending.prunable.retain(|&index| {
            let history = &mut self.histories[index];
            for gone in history.prune(resume_scn) {
                self.pending.unsaved.insert(index);
                if gone.number != history.versions[0].number {
                    records.extend(defaults(index, &gone).map(|record| StateRecord::deletion(record.key)));
                }
            }
            history.versions.len() > 1
        });
        records.extend(
            std::mem::take(&mut self.pending.unsaved).into_iter().map(|index| record(index, &self.histories[index])),
        );
        records
    }

    /// Tells the later stages of a history's newest table.
    pub(super) fn announce(&mut self, index: usize) {
        let version = self.histories[index].newest();
        if version.is_selected {
            self.pending.new_tables.push(self.histories.layout_of(version).table.clone());
            self.pending.unsaved_defaults.extend(defaults(index, version));
        }
    }
}

/// The records that make the next start take each layout from the dictionary, and keep its ids.
/// Whoever moves the position past unread redo stores them, since that redo may hold DDL.
pub fn distrust_layouts(state: &StoredState) -> Result<Vec<StateRecord>> {
    let distrusted = |(index, history)| record(index, &History { is_distrusted: true, ..history });
    Ok(read_histories(state)?.into_iter().enumerate().map(distrusted).collect())
}

fn record(index: usize, history: &History) -> StateRecord {
    StateRecord::json(format!("{PREFIX}{}", index + 1), FORMAT, history)
}

fn default_key(index: usize, version: u32, column: ColumnId) -> String {
    StateRecord::default_key(TableId(index as u32 + 1), version, column)
}

fn defaults(index: usize, version: &Version) -> impl Iterator<Item = StateRecord> {
    version.shape.published().filter_map(move |column| {
        Some(StateRecord::json(default_key(index, version.number, column.id), FORMAT, column.default.as_ref()?))
    })
}

/// In the order of their ids, which run from 1 without a gap.
fn read_histories(state: &StoredState) -> Result<Vec<History>> {
    let count = state.records.keys().filter(|key| key.starts_with(PREFIX)).count();
    let read = |id: usize| {
        state.read::<History>(&format!("{PREFIX}{id}"), FORMAT)?.filter(is_sound).ok_or_else(|| {
            Error::new(Code::CORRUPTION, format!("the stored state `{PREFIX}{id}` is missing or damaged"))
                .with_remedy("restore the state, or start afresh with `orefine offsets reset`")
        })
    };
    (1..=count).map(read).collect()
}

fn is_sound(history: &History) -> bool {
    let columns = history.versions.iter().flat_map(|version| &version.shape.columns);
    let mut positions = columns.filter_map(|column| column.stored_as);
    let can_count_on = |version: &Version| version.number.max(version.shape.next_column) < ColumnId::FIRST_ADDED.0;
    !history.versions.is_empty()
        && positions.all(|position| (1..=MOST_COLUMNS).contains(&(position as usize)))
        && history.versions.iter().all(can_count_on)
        && history.versions.is_sorted_by(may_follow)
}

/// Numbers rise, and the versions that share one share their published columns.
fn may_follow(earlier: &Version, later: &Version) -> bool {
    let types =
        |version: &Version| version.shape.published().map(|column| column.data_type.clone()).collect::<Vec<_>>();
    earlier.number < later.number || (earlier.number == later.number && types(earlier) == types(later))
}
