//! One table's layouts in the order of redo.

use orefine_model::{ObjectId, RedoId, RedoRow, Scn, TableName};
use serde::{Deserialize, Serialize};

use super::shape::Shape;

/// A place in redo, for ordering one table's rows against its DDL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Position {
    pub scn: Scn,
    pub place: RedoId,
}

impl Position {
    pub fn of(row: &RedoRow<'_>) -> Self {
        Self { scn: row.scn, place: row.place }
    }

    /// A capture's lines are in order whatever SCNs it has or lacks. Addresses do not compare across
    /// threads, but a DDL's lock keeps the SCNs of its own table in order.
    pub fn is_before(self, other: Self) -> bool {
        if self.place.line().is_some() {
            self.place < other.place
        } else {
            (self.scn, self.place) < (other.scn, other.place)
        }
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
pub struct Version {
    /// The DDL that made it. `None` if it holds from the start.
    pub since: Option<Position>,
    pub observed: Option<Observed>,
    /// [`orefine_model::Table::version`], which stays as it is when only storage changes.
    pub number: u32,
    pub is_dropped: bool,
    pub shape: Shape,
    /// An index into the catalog's layouts.
    #[serde(skip)]
    pub layout: usize,
    /// Whether the configured patterns select the table under this version's name.
    #[serde(skip)]
    pub is_selected: bool,
}

impl Version {
    pub fn new(shape: Shape, since: Option<Position>, observed: Option<Observed>) -> Self {
        Self { since, observed, number: 0, is_dropped: false, shape, layout: 0, is_selected: false }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// `SRC_CON_ID`, for a table from the dictionary.
    pub container: Option<u32>,
    /// Tells a script's tables from those that redo has renamed since.
    pub first_name: TableName,
    /// Oldest first, and never empty.
    pub versions: Vec<Version>,
    /// The last DDL applied. It outlasts the versions that are no longer needed.
    pub altered_at: Option<Position>,
    /// Whether DDL may have been missed, so that the dictionary's word replaces ours.
    pub is_distrusted: bool,
    pub objects: Vec<ObjectId>,
}

impl History {
    pub fn newest(&self) -> &Version {
        self.versions.last().expect("a history has a version")
    }

    /// The version for a row, or the one that a DDL finds. `None` before the table was created.
    #[inline]
    pub fn at(&self, position: Position) -> Option<&Version> {
        // In a capture, a row from a private strand can follow a DDL that it is older than.
        let applies = |since: Position| since.is_before(position) && since.scn <= position.scn;
        self.versions.iter().rev().find(|version| version.since.is_none_or(applies))
    }

    /// Whether a DDL's effect is already here, since redo is being read again or the dictionary showed it.
    pub fn covers(&self, ddl: Position) -> bool {
        self.altered_at.is_some_and(|last| !last.is_before(ddl)) || self.was_observed_after(ddl)
    }

    pub fn was_observed_after(&self, ddl: Position) -> bool {
        self.newest().observed.is_some_and(|observed| ddl.scn <= observed.as_of)
    }

    /// Removes and returns the versions that no row from `resume` on can have. A capture is read
    /// from its top each time, so it needs them all.
    pub fn prune(&mut self, resume: Scn) -> Vec<Version> {
        let is_past = |since: Position| since.place.line().is_none() && since.scn < resume;
        let oldest_needed = self.versions.iter().rposition(|version| version.since.is_none_or(is_past)).unwrap_or(0);
        if oldest_needed > 0 {
            self.versions[oldest_needed].since = None;
        }
        self.versions.drain(..oldest_needed).collect()
    }
}
