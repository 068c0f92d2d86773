//! What each alteration does to a table's shape.

use orefine_model::{ColumnId, ConstraintKind, DataType};

use super::added_default::AddedDefault;
use super::constraints::{Constraint, Index, ObjectName};
use super::shape::{ARCHIVE_STATE, ColumnRole, MOST_COLUMNS, Shape, ShapeColumn, is_generated_name};
use crate::ddl::{
    Alteration, ColumnSpec, ConstraintRef, ConstraintSpec, DefaultValue, Elements, IndexSpec, StateSpec, UsingIndex,
    XML_TABLE_COLUMN,
};

/// Why an alteration does not fit the table.
pub type Conflict = String;

impl Shape {
    pub fn alter(&mut self, alteration: &Alteration) -> Result<(), Conflict> {
        match alteration {
            Alteration::Add(elements) => self.add(elements)?,
            Alteration::Modify(elements) => {
                elements.columns.iter().try_for_each(|spec| self.modify(spec))?;
                elements.constraints.iter().try_for_each(|spec| self.add_constraint(spec))?;
            }
            Alteration::DropColumns(names) => {
                names.iter().try_for_each(|name| self.set_unused(name))?;
                self.remove(|column| column.role == ColumnRole::Unused);
            }
            Alteration::SetUnused(names) => names.iter().try_for_each(|name| self.set_unused(name))?,
            Alteration::RenameColumn { from, to } => {
                self.check_is_free(to)?;
                self.column(from)?.name.clone_from(to);
            }
            Alteration::SetConstraintState(constraint, state) => self.set_constraint_state(constraint, state)?,
            Alteration::DropConstraint { constraint, keeps_index } => match (self.find(constraint)?, constraint) {
                (Some(at), _) => self.constraints.remove(at, *keeps_index),
                (None, ConstraintRef::Named(name)) => self.constraints.drop_unknown(name, *keeps_index),
                (None, _) => {}
            },
            Alteration::RenameConstraint { from, to } => self.constraints.rename(from, to),
            Alteration::AddIndex(index) => self.add_index(index, false),
            Alteration::DropIndex(name) => self.constraints.drop_index(name),
            Alteration::RenameIndex { from, to } => {
                let names = self.constraints.indexes.iter_mut().filter_map(|index| index.name.as_mut());
                names.filter(|index| index.name == *from).for_each(|index| index.name.clone_from(to));
            }
            Alteration::RenameTable(name) => self.name.table.clone_from(name),
            Alteration::RowArchival(true) => self.add_archive_state()?,
            Alteration::RowArchival(false) => {
                self.set_unused(ARCHIVE_STATE)?;
                self.remove(|column| column.name == ARCHIVE_STATE);
            }
            Alteration::Reorganize(_) => {}
        }
        self.pin_first_unique_key();
        if self.published().next().is_none() { Err("it would leave the table with no column".into()) } else { Ok(()) }
    }

    fn add(&mut self, elements: &Elements) -> Result<(), Conflict> {
        for spec in &elements.columns {
            let is_required = |constraint: &ConstraintSpec| {
                constraint.kind == ConstraintKind::NotNull && constraint.columns.contains(&spec.name)
            };
            let fills_old_rows = spec.default.as_ref().is_some_and(DefaultValue::is_same_for_all_rows);
            let is_guarded = fills_old_rows && !elements.constraints.iter().any(is_required);
            let guard_bit = if is_guarded { self.take_guard_bit() } else { None };
            let column = self.add_column(spec)?;
            column.added_default = fills_old_rows.then(|| AddedDefault::seen(column, is_guarded, guard_bit));
        }
        elements.constraints.iter().try_for_each(|spec| self.add_constraint(spec))
    }

    /// Oracle can add a nullable column with a default without touching the rows. It then keeps a hidden
    /// column, once for each table, with a bit that tells the old rows from those that hold NULL.
    fn take_guard_bit(&mut self) -> Option<u32> {
        if self.guard_position().is_none() && !self.is_index_organized && self.cluster.is_none() {
            self.possible_guard = Some(self.stored_count() + 1);
        }
        let bit = self.next_guard_bit;
        self.next_guard_bit = bit.and_then(|bit| bit.checked_add(1));
        bit
    }

    pub fn add_archive_state(&mut self) -> Result<(), Conflict> {
        if !self.columns.is_empty() {
            self.take_guard_bit();
        }
        let (name, data_type) = (ARCHIVE_STATE.to_owned(), Some(DataType::TEXT));
        self.add_column(&ColumnSpec { name, data_type, is_system: true, ..ColumnSpec::default() }).map(drop)
    }

    /// Adds a column after all others, in the order published and in the order stored.
    pub fn add_column(&mut self, spec: &ColumnSpec) -> Result<&mut ShapeColumn, Conflict> {
        self.check_is_free(&spec.name)?;
        let (count, stored_count) = (self.columns.len(), self.stored_count());
        if count.max(stored_count as usize) >= MOST_COLUMNS {
            return Err(format!("a table has at most {MOST_COLUMNS} columns"));
        }
        let data_type = spec.data_type.clone().or(spec.is_virtual.then_some(DataType::TEXT));
        let data_type = data_type.ok_or_else(|| format!("the statement gives no type for the column {}", spec.name))?;
        let role = match spec.name.as_bytes() {
            name if name.starts_with(b"SYS_C0") && is_generated_name(name) => ColumnRole::Unused,
            name if name == XML_TABLE_COLUMN.as_bytes() && !spec.is_virtual => ColumnRole::Published,
            name if spec.is_system || is_generated_name(name) => ColumnRole::System,
            _ if spec.is_virtual => ColumnRole::Virtual,
            _ => ColumnRole::Published,
        };
        self.columns.push(ShapeColumn {
            id: ColumnId(self.next_column),
            name: spec.name.clone(),
            role,
            stored_as: (!spec.is_virtual).then_some(stored_count + 1),
            default: spec.default.as_ref().and_then(|default| default.of_type(&data_type)),
            defaults_on_null: spec.defaults_on_null,
            added_default: None,
            data_type,
            is_type_assumed: spec.is_type_assumed,
        });
        self.next_column += 1;
        Ok(&mut self.columns[count])
    }

    pub fn add_constraint(&mut self, spec: &ConstraintSpec) -> Result<(), Conflict> {
        let mut constraint = Constraint::new(spec.name.clone(), spec.kind, self.ids(&spec.columns)?);
        constraint.parent = spec.parent.as_ref().map(|parent| ObjectName::from(&parent.table));
        self.add_index_of(&spec.state);
        self.constraints.add(constraint, &spec.state);
        Ok(())
    }

    fn set_constraint_state(&mut self, constraint: &ConstraintRef, state: &StateSpec) -> Result<(), Conflict> {
        self.add_index_of(state);
        match (self.find(constraint)?, constraint) {
            (Some(at), _) => self.constraints.set_state(at, state),
            (None, ConstraintRef::Named(name)) => self.constraints.set_state_of_unknown(name, state),
            (None, _) => {}
        }
        Ok(())
    }

    fn find(&self, constraint: &ConstraintRef) -> Result<Option<usize>, Conflict> {
        let mut all = self.constraints.all.iter();
        Ok(match constraint {
            ConstraintRef::Named(name) => self.constraints.named(name),
            ConstraintRef::PrimaryKey => all.position(|key| key.kind == ConstraintKind::PrimaryKey),
            ConstraintRef::Unique(names) => {
                let columns = self.ids(names)?;
                let is_same =
                    |ids: &[ColumnId]| ids.len() == columns.len() && ids.iter().all(|id| columns.contains(id));
                all.position(|key| key.kind == ConstraintKind::Unique && is_same(&key.columns))
            }
        })
    }

    fn add_index_of(&mut self, state: &StateSpec) {
        if let Some(UsingIndex::Created(index)) = &state.using_index {
            self.add_index(index, true);
        }
    }

    /// Ignores an index on a name that is not a known column. That is a function without arguments or a hidden column,
    /// so the index cannot be a key.
    pub fn add_index(&mut self, spec: &IndexSpec, is_implicit: bool) {
        if let Ok(columns) = self.ids(&spec.columns) {
            let name = Some(ObjectName::from(&spec.name));
            self.constraints.add_index(Index { name, columns, is_unique: spec.is_unique, is_implicit });
        }
    }

    fn modify(&mut self, spec: &ColumnSpec) -> Result<(), Conflict> {
        let column = self.column(&spec.name)?;
        let old_default = column.default.take().map(|default| DefaultValue::from_typed(default, &column.data_type));
        if let Some(data_type) = &spec.data_type {
            let old_type = std::mem::replace(&mut column.data_type, data_type.clone());
            if let Some(added) = &mut column.added_default {
                added.retype(&old_type, data_type);
            }
            column.is_type_assumed = false;
        }
        column.default = spec.default.clone().or(old_default).and_then(|default| default.of_type(&column.data_type));
        let mut allows_null = spec.allows_null;
        if spec.default.is_some() {
            allows_null |= std::mem::replace(&mut column.defaults_on_null, spec.defaults_on_null);
            if let Some(added) = &mut column.added_default {
                added.outlives_default = !added.is_inferred && column.default.is_none();
            }
        }
        let id = column.id;
        if allows_null {
            self.constraints.allow_null(id);
        }
        Ok(())
    }

    fn set_unused(&mut self, name: &str) -> Result<(), Conflict> {
        // `GET_DDL` does not show the columns that Oracle keeps for itself.
        if self.column_named(name).is_none() && (is_generated_name(name.as_bytes()) || name == ARCHIVE_STATE) {
            return Ok(());
        }
        let column = self.column(name)?;
        (column.role, column.default, column.added_default) = (ColumnRole::Unused, None, None);
        let id = column.id;
        self.constraints.forget_column(id);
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

    fn column(&mut self, name: &str) -> Result<&mut ShapeColumn, Conflict> {
        let found = self.columns.iter_mut().find(|column| column.name == name && column.role != ColumnRole::Unused);
        found.ok_or_else(|| no_column(name))
    }

    pub fn ids(&self, names: &[String]) -> Result<Vec<ColumnId>, Conflict> {
        names
            .iter()
            .map(|name| self.column_named(name).map(|column| column.id).ok_or_else(|| no_column(name)))
            .collect()
    }

    fn check_is_free(&self, name: &str) -> Result<(), Conflict> {
        if self.column_named(name).is_some() { Err(format!("the table already has a column {name}")) } else { Ok(()) }
    }
}

fn no_column(name: &str) -> Conflict {
    format!("the table has no column {name}")
}
