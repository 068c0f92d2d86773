//! All that we know of one version of a table.

use foldhash::HashMap;
use orefine_model::{Column, ColumnDefault, ColumnId, DataType, Table, TableId, TableName};
use serde::{Deserialize, Serialize};

use super::added_default::AddedDefault;
use super::constraints::{Constraints, ObjectName};
use crate::ddl::{DdlName, XML_TABLE_COLUMN};

pub const ARCHIVE_STATE: &str = "ORA_ARCHIVE_STATE";
/// Oracle's own limit.
pub const MOST_COLUMNS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    pub name: TableName,
    /// Published columns come out in this order. They are stored in pages.
    #[serde(skip)]
    pub columns: Vec<ShapeColumn>,
    pub constraints: Constraints,
    pub is_index_organized: bool,
    pub cluster: Option<ObjectName>,
    pub next_column: u32,
    /// The storage position at which Oracle may have put a guard column. The columns' `stored_as` numbers do not count
    /// that guard.
    pub possible_guard: Option<u32>,
    /// The guard's bit for the next column that needs one. `None` if we did not see every bit given out.
    pub next_guard_bit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShapeColumn {
    pub id: ColumnId,
    pub name: String,
    pub data_type: DataType,
    /// Whether the type is text only because nothing told us the real one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_type_assumed: bool,
    pub role: ColumnRole,
    /// The n of `"COL n"`.
    pub stored_as: Option<u32>,
    /// Stored in a record of its own, which is left out if a plugin hides the column.
    #[serde(skip)]
    pub default: Option<ColumnDefault>,
    /// `DEFAULT ON NULL`, whose NOT NULL constraint goes when the default is replaced.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub defaults_on_null: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_default: Option<AddedDefault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnRole {
    Published,
    Virtual,
    /// Keeps its stored position until some column is dropped.
    Unused,
    System,
}

/// `SYS_NC00004$` for a guard or other system column, `SYS_C00003_…$` for an unused one, and
/// `SYS_STU…` or `SYS_STS…` for one of extended statistics.
pub fn is_generated_name(name: &[u8]) -> bool {
    let is_for_statistics = name.len() == 30 && (name.starts_with(b"SYS_STU") || name.starts_with(b"SYS_STS"));
    let is_system = (name.starts_with(b"SYS_NC") || name.starts_with(b"SYS_C0")) && name.ends_with(b"$");
    is_for_statistics || (is_system && name != XML_TABLE_COLUMN.as_bytes())
}

pub fn is_guard_name(name: &[u8]) -> bool {
    let number = name.strip_prefix(b"SYS_NC").and_then(|rest| rest.strip_suffix(b"$"));
    number.is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
}

impl ShapeColumn {
    pub fn is_guard(&self) -> bool {
        self.role == ColumnRole::System
            && self.stored_as.is_some()
            && matches!(self.data_type, DataType::Raw { length: None | Some(126) })
    }

    /// Whether records can have its values.
    pub fn has_values(&self) -> bool {
        self.role == ColumnRole::Published && !matches!(self.data_type, DataType::Unsupported(_))
    }
}

impl Shape {
    pub fn empty(name: TableName, is_index_organized: bool) -> Self {
        Self {
            name,
            columns: Vec::new(),
            constraints: Constraints::default(),
            is_index_organized,
            cluster: None,
            next_column: 1,
            possible_guard: None,
            next_guard_bit: Some(0),
        }
    }

    pub fn published(&self) -> impl Iterator<Item = &ShapeColumn> {
        self.columns.iter().filter(|column| column.role == ColumnRole::Published)
    }

    pub fn column_named(&self, name: &str) -> Option<&ShapeColumn> {
        self.columns.iter().find(|column| column.name == name && column.role != ColumnRole::Unused)
    }

    /// Whether a statement can mean one of this table's indexes. `session_owner` is empty if it is not known.
    pub fn has_index(&self, index: &DdlName, session_owner: &str) -> bool {
        let Some(at) = self.constraints.droppable_index(&index.object) else { return false };
        let owner = self.constraints.indexes[at].name.as_ref().and_then(|name| name.owner.as_deref());
        self.is_same_owner(owner, index.owner.as_deref().unwrap_or(session_owner))
    }

    /// Whether an object that this table refers to, with or without an owner, can belong to `owner`.
    pub fn is_same_owner(&self, given: Option<&str>, owner: &str) -> bool {
        let given = given.unwrap_or(&self.name.owner);
        given == owner || given.is_empty() || owner.is_empty()
    }

    pub fn stored_count(&self) -> u32 {
        self.columns.iter().filter_map(|column| column.stored_as).max().unwrap_or(0)
    }

    /// The stored position of the guard column, if the table has one or may have.
    pub fn guard_position(&self) -> Option<u32> {
        self.possible_guard.or_else(|| self.columns.iter().find(|column| column.is_guard())?.stored_as)
    }

    /// Whether a row reads the same under both.
    pub fn has_same_rows(&self, other: &Self) -> bool {
        self.columns == other.columns && self.possible_guard == other.possible_guard
    }

    pub fn to_table(&self, id: TableId, version: u32) -> Table {
        let not_null = self.constraints.not_null_columns();
        let to_column = |column: &ShapeColumn| {
            let nullable = !not_null.contains(&column.id);
            // If a NOT NULL column was added with a default and has lost it since, keep that default in the schema:
            // readers need it for older records.
            let added = column.added_default.as_ref().filter(|added| !nullable && added.outlives_default);
            let default = column.default.clone().or_else(|| added?.value.clone());
            let was_added_with_default = column.added_default.as_ref().is_some_and(|added| !added.is_inferred);
            let (name, data_type) = (column.name.clone(), column.data_type.clone());
            Column { id: column.id, name, data_type, nullable, default, was_added_with_default }
        };
        let positions: HashMap<ColumnId, usize> = self.published().map(|column| column.id).zip(0..).collect();
        let (key, unique_keys) = self.keys();
        let indexes = |key: &[ColumnId]| key.iter().map(|id| positions[id]).collect();
        Table {
            id,
            version,
            name: self.name.clone(),
            columns: self.published().map(to_column).collect(),
            key: indexes(key),
            unique_keys: unique_keys.into_iter().map(indexes).collect(),
        }
    }

    /// The primary key and the other keys that tell published rows apart. A key does so only if none of
    /// its columns is nullable, virtual or of a type that redo does not show.
    fn keys(&self) -> (&[ColumnId], Vec<&[ColumnId]>) {
        let mut usable = self.constraints.not_null_columns();
        let with_values: foldhash::HashSet<_> =
            self.columns.iter().filter(|column| column.has_values()).map(|column| column.id).collect();
        usable.retain(|id| with_values.contains(id));
        let is_usable = |key: &&[ColumnId]| !key.is_empty() && key.iter().all(|id| usable.contains(id));
        let primary = self.constraints.primary_key().filter(is_usable).unwrap_or_default();
        let mut others = Vec::new();
        for unique in self.constraints.unique_column_lists().into_iter().filter(is_usable) {
            if unique != primary && !others.contains(&unique) {
                others.push(unique);
            }
        }
        (primary, others)
    }

    /// Keeps the unique key that is first now ahead of those that later DDL makes usable.
    pub fn pin_first_unique_key(&mut self) {
        self.constraints.first_unique_key = self.keys().1.first().map(|key| key.to_vec()).unwrap_or_default();
    }

    /// Gives each column the id of its namesake in an earlier shape, and the others ids never used.
    pub fn inherit_ids(&mut self, earlier: &Self) {
        self.next_column = earlier.next_column;
        let mut renumbered = HashMap::default();
        for column in &mut self.columns {
            let namesake = earlier.columns.iter().find(|old| old.name == column.name && old.role == column.role);
            let id = namesake.map_or(ColumnId(self.next_column), |old| old.id);
            self.next_column += u32::from(namesake.is_none());
            renumbered.insert(std::mem::replace(&mut column.id, id), id);
        }
        self.constraints.column_lists().flatten().for_each(|id| *id = renumbered[id]);
        self.constraints.first_unique_key.clone_from(&earlier.constraints.first_unique_key);
        self.pin_first_unique_key();
    }
}
