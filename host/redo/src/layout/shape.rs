//! All that we know of one version of a table, and what each alteration does to it.

use orefine_model::{Column, ColumnDefault, ColumnId, DataType, Table, TableId, TableName};
use serde::{Deserialize, Serialize};

use crate::ddl::{Alteration, ColumnSpec, DefaultValue, Elements, KeySpec};

pub const ARCHIVE_STATE: &str = "ORA_ARCHIVE_STATE";
/// Oracle's own limit.
pub const MOST_COLUMNS: usize = 4096;

/// Why an alteration does not fit the table.
pub type Conflict = String;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    pub name: TableName,
    /// Published columns come out in this order.
    pub columns: Vec<ShapeColumn>,
    pub keys: Vec<Key>,
    pub is_index_organized: bool,
    pub next_column: u32,
    /// The stored position before which Oracle may have put a guard column. No column counts it.
    pub possible_guard: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShapeColumn {
    pub id: ColumnId,
    pub name: String,
    pub data_type: DataType,
    pub role: Role,
    /// The n of `"COL n"`.
    pub stored_as: Option<u32>,
    pub not_null: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_null_name: Option<String>,
    /// Stored in a record of its own, which is left out if a plugin hides the column.
    #[serde(skip)]
    pub default: Option<ColumnDefault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Published,
    Virtual,
    /// Keeps its stored position until some column is dropped.
    Unused,
    System,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub name: Option<String>,
    pub is_primary: bool,
    pub columns: Vec<ColumnId>,
}

/// `SYS_NC00004$` for a guard or other system column, `SYS_C00003_…$` for an unused one.
pub fn is_generated_name(name: &[u8]) -> bool {
    (name.starts_with(b"SYS_NC") || name.starts_with(b"SYS_C0")) && name.ends_with(b"$")
}

impl Shape {
    pub fn empty(name: TableName, is_index_organized: bool) -> Self {
        Self { name, columns: Vec::new(), keys: Vec::new(), is_index_organized, next_column: 1, possible_guard: None }
    }

    pub fn published(&self) -> impl Iterator<Item = &ShapeColumn> {
        self.columns.iter().filter(|column| column.role == Role::Published)
    }

    pub fn to_table(&self, id: TableId, version: u32) -> Table {
        let primary = self.keys.iter().find(|key| key.is_primary);
        let columns: Vec<Column> = (self.published())
            .map(|column| Column {
                id: column.id,
                name: column.name.clone(),
                data_type: column.data_type.clone(),
                nullable: !column.not_null && !primary.is_some_and(|key| key.columns.contains(&column.id)),
                default: column.default.clone(),
            })
            .collect();
        // A key on a virtual column is no key of the rows that we publish.
        let indexes = |key: &Key| -> Option<Vec<usize>> {
            key.columns.iter().map(|&id| columns.iter().position(|column| column.id == id)).collect()
        };
        let key = primary.and_then(indexes).unwrap_or_default();
        let mut unique_keys = Vec::new();
        for unique in self.keys.iter().filter_map(indexes) {
            if unique != key && !unique_keys.contains(&unique) && unique.iter().all(|&at| !columns[at].nullable) {
                unique_keys.push(unique);
            }
        }
        Table { id, version, name: self.name.clone(), columns, key, unique_keys }
    }

    pub fn alter(&mut self, alteration: &Alteration) -> Result<(), Conflict> {
        match alteration {
            Alteration::Add(elements) => self.add(elements)?,
            Alteration::Modify(elements) => {
                elements.columns.iter().try_for_each(|spec| self.modify(spec))?;
                elements.keys.iter().try_for_each(|key| self.add_key(key))?;
            }
            Alteration::DropColumns(names) => {
                names.iter().try_for_each(|name| self.set_unused(name))?;
                self.remove(|column| column.role == Role::Unused);
            }
            Alteration::SetUnused(names) => names.iter().try_for_each(|name| self.set_unused(name))?,
            Alteration::RenameColumn { from, to } => {
                self.check_is_free(to)?;
                self.column(from)?.name.clone_from(to);
            }
            Alteration::DropPrimaryKey => self.keys.retain(|key| !key.is_primary),
            Alteration::DropUniqueKey(names) => {
                let columns = self.ids(names)?;
                self.keys.retain(|key| key.is_primary || key.columns != columns);
            }
            Alteration::DropConstraint(name) => {
                self.keys.retain(|key| key.name.as_ref() != Some(name));
                self.allow_null(name);
            }
            Alteration::DisableConstraint(name) => self.allow_null(name),
            Alteration::RenameConstraint { from, to } => self.rename_constraint(from, to),
            Alteration::RenameTable(name) => self.name.table.clone_from(name),
            Alteration::RowArchival(true) => self.add_archive_state()?,
            Alteration::RowArchival(false) => self.remove(|column| column.name == ARCHIVE_STATE),
            Alteration::ChangeContent(_) => {}
        }
        if self.published().next().is_none() { Err("it would leave the table with no column".into()) } else { Ok(()) }
    }

    fn add(&mut self, elements: &Elements) -> Result<(), Conflict> {
        // Oracle can add a nullable column with a default without touching the rows. It then keeps a
        // hidden column, once for each table, that tells the old rows from those that hold NULL.
        let is_guarded = |spec: &ColumnSpec| spec.fills_old_rows && spec.not_null != Some(true);
        for spec in &elements.columns {
            if is_guarded(spec) {
                self.expect_guard();
            }
            self.add_column(spec)?;
        }
        elements.keys.iter().try_for_each(|key| self.add_key(key))
    }

    fn expect_guard(&mut self) {
        let is_guard = |column: &ShapeColumn| {
            column.role == Role::System
                && column.stored_as.is_some()
                && matches!(column.data_type, DataType::Raw { .. })
        };
        if self.possible_guard.is_none() && !self.is_index_organized && !self.columns.iter().any(is_guard) {
            self.possible_guard = Some(self.stored_count() + 1);
        }
    }

    pub fn add_archive_state(&mut self) -> Result<(), Conflict> {
        if !self.columns.is_empty() {
            self.expect_guard();
        }
        let name = ARCHIVE_STATE.to_owned();
        self.add_column(&ColumnSpec { name, data_type: Some(DataType::TEXT), is_system: true, ..ColumnSpec::default() })
    }

    pub fn stored_count(&self) -> u32 {
        self.columns.iter().filter_map(|column| column.stored_as).max().unwrap_or(0)
    }

    /// Adds a column after all others, in the order published and in the order stored.
    pub fn add_column(&mut self, spec: &ColumnSpec) -> Result<(), Conflict> {
        self.check_is_free(&spec.name)?;
        if self.columns.len() >= MOST_COLUMNS || self.stored_count() as usize >= MOST_COLUMNS {
            return Err(format!("a table has at most {MOST_COLUMNS} columns"));
        }
        let data_type = spec.data_type.clone().or(spec.is_virtual.then_some(DataType::TEXT));
        let data_type = data_type.ok_or_else(|| format!("the column {} has no type", spec.name))?;
        let role = match spec.name.as_bytes() {
            name if name.starts_with(b"SYS_C0") && is_generated_name(name) => Role::Unused,
            name if spec.is_system || is_generated_name(name) => Role::System,
            _ if spec.is_virtual => Role::Virtual,
            _ => Role::Published,
        };
        self.columns.push(ShapeColumn {
            id: ColumnId(self.next_column),
            name: spec.name.clone(),
            role,
            stored_as: (!spec.is_virtual).then(|| self.stored_count() + 1),
            not_null: spec.not_null.unwrap_or(false),
            not_null_name: spec.not_null_name.clone(),
            default: spec.default.as_ref().and_then(|default| default.of_type(&data_type)),
            data_type,
        });
        self.next_column += 1;
        Ok(())
    }

    pub fn add_key(&mut self, spec: &KeySpec) -> Result<(), Conflict> {
        let columns = self.ids(&spec.columns)?;
        // Oracle allows one primary key, so an older one has gone under a name that we never saw.
        self.keys.retain(|key| !(key.is_primary && spec.is_primary));
        self.keys.push(Key { name: spec.name.clone(), is_primary: spec.is_primary, columns });
        Ok(())
    }

    fn modify(&mut self, spec: &ColumnSpec) -> Result<(), Conflict> {
        let column = self.column(&spec.name)?;
        if let Some(data_type) = &spec.data_type {
            column.data_type = data_type.clone();
        }
        let default = spec.default.clone().or_else(|| column.default.take().map(DefaultValue::from));
        column.default = default.and_then(|default| default.of_type(&column.data_type));
        if let Some(not_null) = spec.not_null {
            (column.not_null, column.not_null_name) = (not_null, spec.not_null_name.clone());
        }
        Ok(())
    }

    fn set_unused(&mut self, name: &str) -> Result<(), Conflict> {
        let column = self.column(name)?;
        (column.role, column.default) = (Role::Unused, None);
        let id = column.id;
        self.keys.retain(|key| !key.columns.contains(&id));
        Ok(())
    }

    /// Takes columns out of storage, which renumbers the ones after them.
    fn remove(&mut self, goes: impl Fn(&ShapeColumn) -> bool) {
        let freed: Vec<u32> =
            self.columns.extract_if(.., |column| goes(column)).filter_map(|gone| gone.stored_as).collect();
        let stored = self.columns.iter_mut().map(|column| &mut column.stored_as);
        for position in stored.chain([&mut self.possible_guard]).flatten() {
            *position -= freed.iter().filter(|&&gone| gone < *position).count() as u32;
        }
    }

    fn allow_null(&mut self, constraint: &str) {
        for column in self.columns.iter_mut().filter(|column| column.not_null_name.as_deref() == Some(constraint)) {
            column.not_null = false;
        }
    }

    fn rename_constraint(&mut self, from: &str, to: &str) {
        let not_nulls = self.columns.iter_mut().map(|column| &mut column.not_null_name);
        for name in self.keys.iter_mut().map(|key| &mut key.name).chain(not_nulls).flatten() {
            if name == from {
                to.clone_into(name);
            }
        }
    }

    fn column(&mut self, name: &str) -> Result<&mut ShapeColumn, Conflict> {
        let found = self.columns.iter_mut().find(|column| column.name == name && column.role != Role::Unused);
        found.ok_or_else(|| format!("the table has no column {name}"))
    }

    fn ids(&mut self, names: &[String]) -> Result<Vec<ColumnId>, Conflict> {
        names.iter().map(|name| Ok(self.column(name)?.id)).collect()
    }

    fn check_is_free(&self, name: &str) -> Result<(), Conflict> {
        let is_taken = self.columns.iter().any(|column| column.name == name && column.role != Role::Unused);
        if is_taken { Err(format!("the table already has a column {name}")) } else { Ok(()) }
    }

    /// Gives each column the id of its namesake in an earlier shape, and the others ids never used.
    pub fn inherit_ids(&mut self, earlier: &Self) {
        self.next_column = earlier.next_column;
        let mut renumbered = foldhash::HashMap::default();
        for column in &mut self.columns {
            let namesake = earlier.published().find(|old| old.name == column.name && column.role == Role::Published);
            let id = namesake.map_or(ColumnId(self.next_column), |old| old.id);
            self.next_column += u32::from(namesake.is_none());
            renumbered.insert(std::mem::replace(&mut column.id, id), id);
        }
        self.keys.iter_mut().flat_map(|key| &mut key.columns).for_each(|id| *id = renumbered[id]);
    }
}
