//! One table's layouts in the order of redo.

use orefine_model::{ObjectId, RedoId, RedoRow, Scn, TableName};
use serde::{Deserialize, Serialize};

use super::shape::Shape;
use crate::ddl::Disposal;

/// How many of a table's former names are remembered.
const MOST_LEFT_NAMES: usize = 64;

/// A place in redo, for ordering one table's rows against its DDL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RedoPosition {
    pub scn: Scn,
    pub place: RedoId,
}

impl RedoPosition {
    pub fn of(row: &RedoRow<'_>) -> Self {
        Self { scn: row.scn, place: row.place }
    }

    #[inline]
    pub fn is_before(self, other: Self) -> bool {
        self.sort_key() < other.sort_key()
    }

    /// A capture's lines are in order whatever SCNs it has or lacks. Addresses do not compare across
    /// threads, but a DDL's lock keeps the SCNs of its own table in order.
    #[inline]
    pub fn sort_key(self) -> (Scn, RedoId) {
        (if self.place.line().is_some() { Scn(0) } else { self.scn }, self.place)
    }
}

/// When the dictionary showed a layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Observed {
    pub as_of: Scn,
    pub last_ddl_time: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LayoutVersion {
    /// The DDL that made it. `None` if it holds from the start.
    pub since: Option<RedoPosition>,
    pub observed: Option<Observed>,
    /// [`orefine_model::Table::version`], which stays as it is when only storage changes.
    pub number: u32,
    pub is_dropped: bool,
    /// Where the table went, if it is dropped.
    pub disposal: Disposal,
    /// Whether its DDL gave the table a name under which other rows were published.
    pub took_over_name: bool,
    pub shape: Shape,
    /// An index into the catalog's layouts.
    #[serde(skip)]
    pub layout: usize,
    /// Whether the configured patterns select the table under this version's name.
    #[serde(skip)]
    pub is_selected: bool,
    /// How many state records hold it.
    #[serde(skip)]
    pub stored_pages: usize,
}

impl LayoutVersion {
    pub fn new(shape: Shape, since: Option<RedoPosition>, observed: Option<Observed>) -> Self {
        Self {
            since,
            observed,
            number: 0,
            is_dropped: false,
            disposal: Disposal::Unknown,
            took_over_name: false,
            shape,
            layout: 0,
            is_selected: false,
            stored_pages: 0,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// `SRC_CON_ID`, for a table from the dictionary.
    pub container: Option<u32>,
    /// Tells a script's tables from those that redo has renamed since.
    pub first_name: TableName,
    /// Oldest first, and never empty. Each is stored in records of its own, as are the objects.
    #[serde(skip)]
    pub versions: Vec<LayoutVersion>,
    /// How many versions before these were forgotten.
    pub pruned: usize,
    /// The table's former names, which it gave up by a rename or a drop, oldest first.
    pub left_names: Vec<LeftName>,
    /// The last DDL applied. It outlasts the versions that are no longer needed.
    pub altered_at: Option<RedoPosition>,
    /// Whether DDL may have been missed, so that the next definition from the dictionary replaces ours.
    pub is_distrusted: bool,
    #[serde(skip)]
    pub objects: Vec<ObjectId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LeftName {
    pub table: String,
    /// `None` if an earlier release saw it.
    pub at: Option<RedoPosition>,
}

impl History {
    /// It has no version yet.
    pub fn new(container: Option<u32>, first_name: TableName) -> Self {
        let (versions, left_names, objects) = Default::default();
        Self { container, first_name, versions, pruned: 0, left_names, altered_at: None, is_distrusted: false, objects }
    }

    pub fn newest(&self) -> &LayoutVersion {
        self.versions.last().expect("a history has a version")
    }

    /// The version for a row, or the one that a DDL finds. `None` before the table was created.
    #[inline]
    pub fn at(&self, position: RedoPosition) -> Option<&LayoutVersion> {
        // Compare SCNs too. Oracle buffers some redo in private strands, so in a capture a row can come after a DDL
        // although it is older.
        let earlier = &self.versions[..self.count_before(position)];
        earlier.iter().rev().find(|version| version.since.is_none_or(|since| since.scn <= position.scn))
    }

    /// The version that the DDL at `position` made.
    pub fn made_by(&self, position: RedoPosition) -> Option<&LayoutVersion> {
        let later = &self.versions[self.count_before(position)..];
        later.iter().take_while(|version| version.since == Some(position)).last()
    }

    #[inline]
    fn count_before(&self, position: RedoPosition) -> usize {
        self.versions.partition_point(|version| version.since.is_none_or(|since| since.is_before(position)))
    }

    pub fn left_name(&self, table: &str) -> Option<&LeftName> {
        self.left_names.iter().find(|left| left.table == table)
    }

    pub fn leave_name(&mut self, table: &str, at: Option<RedoPosition>) {
        self.left_names.retain(|left| left.table != table);
        self.left_names.drain(..self.left_names.len().saturating_sub(MOST_LEFT_NAMES - 1));
        self.left_names.push(LeftName { table: table.to_owned(), at });
    }

    /// Whether a DDL's effect is already here, since redo is being read again or the dictionary showed it.
    pub fn covers(&self, ddl: RedoPosition) -> bool {
        self.altered_at.is_some_and(|last| !last.is_before(ddl)) || self.was_observed_after(ddl)
    }

    pub fn was_observed_after(&self, ddl: RedoPosition) -> bool {
        self.newest().observed.is_some_and(|observed| ddl.scn <= observed.as_of)
    }

    /// Removes and returns the versions that no row from `resume` on can have. A capture is read
    /// from its top each time, so it needs them all.
    pub fn prune(&mut self, resume: Scn) -> Vec<LayoutVersion> {
        let is_past = |since: RedoPosition| since.place.line().is_none() && since.scn < resume;
        let past = self.versions.partition_point(|version| version.since.is_none_or(is_past));
        let oldest_needed = past.saturating_sub(1);
        self.pruned += oldest_needed;
        if oldest_needed > 0 {
            self.versions[oldest_needed].since = None;
        }
        self.versions.drain(..oldest_needed).collect()
    }
}
