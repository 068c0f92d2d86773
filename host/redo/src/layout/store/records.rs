//! Writes and reads each kind of record.

use std::borrow::Cow;
use std::ops::Range;

use orefine_model::{
    COLUMN_DEFAULTS, Code, ColumnDefault, ColumnId, Error, ObjectId, Result, StateRecord, StoredState, TableId,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{STATE, format_1};
use crate::layout::constraints::{Constraint, Index};
use crate::layout::history::{History, LayoutVersion};
use crate::layout::shape::{MOST_COLUMNS, ShapeColumn};

const FORMAT: u32 = STATE.format();

/// With the longest names and keys that Oracle allows, a page of each stays below 200 kB.
const ENTRIES_PER_PAGE: usize = 64;
const OBJECTS_PER_PAGE: usize = 512;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct HistoryRecord<'a> {
    history: Cow<'a, History>,
    versions: usize,
    object_pages: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct VersionRecord<'a> {
    version: Cow<'a, LayoutVersion>,
    pages: usize,
    first_page: LayoutPage<'a>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LayoutPage<'a> {
    columns: Cow<'a, [ShapeColumn]>,
    constraints: Cow<'a, [Constraint]>,
    indexes: Cow<'a, [Index]>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct DefaultRecord {
    default: Option<ColumnDefault>,
    /// What the rows have that are older than the column.
    added_with: Option<ColumnDefault>,
}

/// A history's objects as they are stored, so that only the pages that change are written.
#[derive(Default)]
pub struct StoredObjects(Vec<ObjectId>);

impl StoredObjects {
    pub fn of(history: &History) -> Self {
        Self(history.objects.clone())
    }
}

fn history_key(index: usize) -> String {
    STATE.key(index + 1)
}

fn version_key(index: usize, place: usize, page: usize) -> String {
    let key = format!("{}/version/{}", history_key(index), place + 1);
    if page == 0 { key } else { format!("{key}/{}", page + 1) }
}

fn objects_key(index: usize, page: usize) -> String {
    format!("{}/objects/{}", history_key(index), page + 1)
}

fn default_key(index: usize, version: u32, column: ColumnId) -> String {
    StateRecord::default_key(TableId(index as u32 + 1), version, column)
}

fn page_of<T>(all: &[T], size: usize, page: usize) -> &[T] {
    all.chunks(size).nth(page).unwrap_or_default()
}

pub fn write_history(index: usize, history: &History, stored: &mut StoredObjects, out: &mut Vec<StateRecord>) {
    let object_pages = history.objects.len().div_ceil(OBJECTS_PER_PAGE);
    for page in 0..object_pages.max(stored.0.len().div_ceil(OBJECTS_PER_PAGE)) {
        match page_of(&history.objects, OBJECTS_PER_PAGE, page) {
            [] => out.push(StateRecord::deletion(objects_key(index, page))),
            objects if objects == page_of(&stored.0, OBJECTS_PER_PAGE, page) => {}
            objects => out.push(StateRecord::json(objects_key(index, page), FORMAT, &objects)),
        }
    }
    stored.0.clone_from(&history.objects);
    let record = HistoryRecord { history: Cow::Borrowed(history), versions: history.versions.len(), object_pages };
    out.push(StateRecord::json(history_key(index), FORMAT, &record));
}

pub fn write_version(index: usize, place: usize, version: &mut LayoutVersion, out: &mut Vec<StateRecord>) {
    let (columns, constraints) = (&version.shape.columns, &version.shape.constraints);
    let pages =
        columns.len().max(constraints.all.len()).max(constraints.indexes.len()).div_ceil(ENTRIES_PER_PAGE).max(1);
    let page = |page| LayoutPage {
        columns: page_of(columns, ENTRIES_PER_PAGE, page).into(),
        constraints: page_of(&constraints.all, ENTRIES_PER_PAGE, page).into(),
        indexes: page_of(&constraints.indexes, ENTRIES_PER_PAGE, page).into(),
    };
    let record = VersionRecord { version: Cow::Borrowed(version), pages, first_page: page(0) };
    out.push(StateRecord::json(version_key(index, place, 0), FORMAT, &record));
    out.extend((1..pages).map(|at| StateRecord::json(version_key(index, place, at), FORMAT, &page(at))));
    out.extend(version_deletions(index, place, pages..version.stored_pages));
    version.stored_pages = pages;
}

pub fn version_deletions(index: usize, place: usize, pages: Range<usize>) -> impl Iterator<Item = StateRecord> {
    pages.map(move |page| StateRecord::deletion(version_key(index, place, page)))
}

pub fn defaults(index: usize, version: &LayoutVersion) -> impl Iterator<Item = StateRecord> {
    version.shape.published().filter_map(move |column| {
        let added_with = column.added_default.as_ref().and_then(|added| added.value.clone());
        let record = DefaultRecord { default: column.default.clone(), added_with };
        (record.default.is_some() || record.added_with.is_some())
            .then(|| COLUMN_DEFAULTS.record_at(default_key(index, version.number, column.id), &record))
    })
}

/// Their ids run from 1 without a gap, so any record of a table shows that those before it must exist.
pub fn count_histories(state: &StoredState) -> usize {
    STATE.keys(state).map(|key| key.split('/').nth(1)).collect::<foldhash::HashSet<_>>().len()
}

/// A history with its versions and objects, and whether it is stored in the current format.
pub fn read_history(state: &StoredState, index: usize) -> Result<(History, bool)> {
    let key = history_key(index);
    let is_current_format = !is_format_1(state, &key);
    let mut history = match is_current_format {
        true => read_current_history(state, index)?,
        false => format_1::upgrade(state.read(&key, format_1::FORMAT)?.ok_or_else(|| damaged(&key))?),
    };
    if !is_sound(&history) {
        return Err(damaged(&key));
    }
    for version in &mut history.versions {
        for column in &mut version.shape.columns {
            read_defaults(state, &default_key(index, version.number, column.id), column)?;
        }
        if !is_current_format {
            version.shape.infer_added_defaults(|column| column.default.is_some());
        }
    }
    Ok((history, is_current_format))
}

fn read_current_history(state: &StoredState, index: usize) -> Result<History> {
    let record: HistoryRecord<'_> = read(state, &history_key(index))?;
    let mut history = record.history.into_owned();
    for place in (history.pruned..usize::MAX).take(record.versions) {
        history.versions.push(read_version(state, index, place)?);
    }
    // The oldest version that was kept serves all earlier rows too.
    if let Some(oldest) = history.versions.first_mut().filter(|_| history.pruned > 0) {
        oldest.since = None;
    }
    for page in 0..record.object_pages {
        history.objects.extend(read::<Vec<ObjectId>>(state, &objects_key(index, page))?);
    }
    Ok(history)
}

fn read_version(state: &StoredState, index: usize, place: usize) -> Result<LayoutVersion> {
    let record: VersionRecord<'_> = read(state, &version_key(index, place, 0))?;
    let mut version = LayoutVersion { stored_pages: record.pages, ..record.version.into_owned() };
    let further = (1..record.pages).map(|page| read::<LayoutPage<'_>>(state, &version_key(index, place, page)));
    for page in std::iter::once(Ok(record.first_page)).chain(further) {
        let (page, shape) = (page?, &mut version.shape);
        shape.columns.extend(page.columns.into_owned());
        shape.constraints.all.extend(page.constraints.into_owned());
        shape.constraints.indexes.extend(page.indexes.into_owned());
    }
    Ok(version)
}

fn read_defaults(state: &StoredState, key: &str, column: &mut ShapeColumn) -> Result<()> {
    let record = match is_format_1(state, key) {
        true => state.read(key, format_1::FORMAT)?.map(|default| DefaultRecord { default, added_with: None }),
        false => state.read(key, COLUMN_DEFAULTS.format())?,
    };
    if let Some(DefaultRecord { default, added_with }) = record {
        column.restore_defaults(default, added_with);
    }
    Ok(())
}

fn is_format_1(state: &StoredState, key: &str) -> bool {
    state.format_of(key) == Some(format_1::FORMAT)
}

fn read<T: DeserializeOwned>(state: &StoredState, key: &str) -> Result<T> {
    state.read(key, FORMAT)?.ok_or_else(|| damaged(key))
}

fn damaged(key: &str) -> Error {
    Error::new(Code::CORRUPTION, format!("the stored state `{key}` is missing or damaged"))
        .with_remedy("restore the state, or start afresh with `orefine offsets reset`")
}

fn is_sound(history: &History) -> bool {
    let columns = history.versions.iter().flat_map(|version| &version.shape.columns);
    let mut positions = columns.filter_map(|column| column.stored_as);
    let can_count_on =
        |version: &LayoutVersion| version.number.max(version.shape.next_column) < ColumnId::FIRST_ADDED.0;
    !history.versions.is_empty()
        && positions.all(|position| (1..=MOST_COLUMNS).contains(&(position as usize)))
        && history
            .versions
            .iter()
            .all(|version| version.shape.possible_guard.is_none_or(|at| at as usize <= MOST_COLUMNS + 1))
        && history.versions.iter().all(can_count_on)
        && history.versions.is_sorted_by(may_follow)
}

/// Numbers rise, and the versions that share one share their published columns.
fn may_follow(earlier: &LayoutVersion, later: &LayoutVersion) -> bool {
    let types =
        |version: &LayoutVersion| version.shape.published().map(|column| column.data_type.clone()).collect::<Vec<_>>();
    earlier.number < later.number || (earlier.number == later.number && types(earlier) == types(later))
}
