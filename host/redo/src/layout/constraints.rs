//! A table's constraints and indexes, and what they guarantee of its rows.

use orefine_model::{ColumnId, ConstraintKind};
use serde::{Deserialize, Serialize};

use crate::ddl::{StateSpec, UsingIndex};
use crate::transaction::KeyConstraint;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Constraints {
    /// Stored in pages, as the indexes are.
    #[serde(skip)]
    pub all: Vec<Constraint>,
    #[serde(skip)]
    pub indexes: Vec<Index>,
    /// Generated names, such as `SYS_C008123`, that DDL has used and that we could not match to a constraint. Each may
    /// belong to any constraint whose name we do not know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unplaced: Vec<UnplacedName>,
    /// The unique key that is listed first. It stays first for as long as it is valid, because records may be keyed by
    /// the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_unique_key: Vec<ColumnId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Constraint {
    /// `None` if Oracle generated a name that we have not seen.
    pub name: Option<String>,
    pub kind: ConstraintKind,
    pub columns: Vec<ColumnId>,
    /// The table that a foreign key refers to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<ObjectName>,
    pub is_enabled: bool,
    pub is_validated: bool,
    pub is_deferrable: bool,
    /// Whether DDL may have disabled it, under one of the unplaced names.
    pub is_in_doubt: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Index {
    pub name: Option<ObjectName>,
    pub columns: Vec<ColumnId>,
    pub is_unique: bool,
    /// Whether Oracle may have created it for a constraint, in which case it is dropped with that constraint.
    pub is_implicit: bool,
}

/// The name of an index, a cluster or another table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ObjectName {
    /// `None` for the table's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnplacedName {
    name: String,
    is_disabled: bool,
}

/// `SYS_C008123`, or the name that a constraint or index keeps from the recycle bin.
pub fn is_made_up(name: &str) -> bool {
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    name.strip_prefix("SYS_C").is_some_and(is_number) || name.starts_with("BIN$")
}

impl From<&crate::ddl::DdlName> for ObjectName {
    fn from(name: &crate::ddl::DdlName) -> Self {
        Self { owner: name.owner.clone(), name: name.object.clone() }
    }
}

impl Constraint {
    /// Enabled and validated.
    pub fn new(name: Option<String>, kind: ConstraintKind, columns: Vec<ColumnId>) -> Self {
        let (is_deferrable, is_in_doubt) = (false, false);
        Self { name, kind, columns, parent: None, is_enabled: true, is_validated: true, is_deferrable, is_in_doubt }
    }

    fn is_key(&self) -> bool {
        matches!(self.kind, ConstraintKind::PrimaryKey | ConstraintKind::Unique)
    }

    /// Whether DDL on an unknown name could mean this constraint, and we rely on what it guarantees.
    fn is_suspect(&self) -> bool {
        self.name.is_none() && (self.is_key() || self.kind == ConstraintKind::NotNull)
    }
}

impl Index {
    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_ref().is_some_and(|own| own.name == name)
    }

    /// Whether Oracle can enforce a key with it.
    fn serves(&self, key: &[ColumnId]) -> bool {
        self.columns.get(..key.len()).is_some_and(|leading| leading.iter().all(|column| key.contains(column)))
    }
}

impl Constraints {
    pub fn add(&mut self, constraint: Constraint, state: &StateSpec) {
        // Oracle allows only one such constraint. If we still have an older one, it was dropped under a name that we
        // did not know.
        let is_replaced = |old: &Constraint| match constraint.kind {
            ConstraintKind::PrimaryKey => old.kind == constraint.kind,
            ConstraintKind::Check => false,
            _ => (old.kind, &old.columns, &old.parent) == (constraint.kind, &constraint.columns, &constraint.parent),
        };
        let mut name = constraint.name.clone();
        if let Some(at) = self.all.iter().position(is_replaced) {
            if constraint.kind == ConstraintKind::NotNull {
                name = name.or(self.all[at].name.take());
            }
            self.remove(at, None);
        }
        // We rely on no check constraint. Keep one only if its name is generated, so that DDL on that name is not taken
        // to mean a key.
        if constraint.kind == ConstraintKind::Check && !name.as_deref().is_some_and(is_made_up) {
            return;
        }
        self.all.push(Constraint { name, ..constraint });
        self.set_state(self.all.len() - 1, state);
    }

    pub fn set_state(&mut self, at: usize, state: &StateSpec) {
        let constraint = &mut self.all[at];
        constraint.is_deferrable |= state.is_deferrable;
        constraint.is_enabled = state.is_enabled.unwrap_or(constraint.is_enabled);
        constraint.is_validated = state.is_validated.or(state.is_enabled).unwrap_or(constraint.is_validated);
        constraint.is_in_doubt &= state.is_enabled.is_none();
        match (constraint.is_key(), constraint.is_enabled) {
            (true, true) => self.provide_index(at, state.using_index.as_ref()),
            (true, false) if state.is_enabled.is_some() => self.release_index(at, state.keeps_index),
            _ => {}
        }
    }

    pub fn remove(&mut self, at: usize, keeps_index: Option<bool>) {
        if self.all[at].is_key() {
            self.release_index(at, keeps_index);
        }
        self.all.remove(at);
    }

    fn index_of(&self, key: &Constraint) -> Option<usize> {
        let serving = self.indexes.iter().enumerate().filter(|(_, index)| index.serves(&key.columns));
        serving.min_by_key(|(_, index)| (index.columns.len(), !index.is_unique)).map(|(at, _)| at)
    }

    /// An enabled key uses an index that exists, or else Oracle makes one.
    fn provide_index(&mut self, at: usize, using: Option<&UsingIndex>) {
        let key = &self.all[at];
        match (self.index_of(key), using) {
            // Exports list an implicit index as a separate CREATE INDEX, followed by a key with `USING INDEX` and no
            // index name.
            (Some(index), Some(UsingIndex::Properties)) => self.indexes[index].is_implicit = true,
            (Some(_), _) => {}
            (None, _) => {
                let named = if let Some(UsingIndex::Named(name)) = using { Some(name) } else { None };
                self.indexes.push(Index {
                    name: named.or(key.name.as_ref()).map(|name| ObjectName { owner: None, name: name.clone() }),
                    columns: key.columns.clone(),
                    is_unique: !key.is_deferrable && (named.is_none() || key.is_validated),
                    is_implicit: true,
                });
            }
        }
    }

    /// An index that was there before the key outlasts it, unless the statement says otherwise.
    fn release_index(&mut self, at: usize, keeps_index: Option<bool>) {
        let Some(found) = self.index_of(&self.all[at]) else { return };
        let index = &self.indexes[found];
        let is_own = index.is_implicit && index.columns.len() == self.all[at].columns.len();
        if !keeps_index.unwrap_or(!is_own) {
            self.indexes.remove(found);
        }
    }

    pub fn add_index(&mut self, index: Index) {
        // An export lists a key's own index again, which gives us its name.
        let is_same = |old: &&mut Index| old.columns == index.columns && old.is_unique == index.is_unique;
        match self.indexes.iter_mut().find(is_same) {
            Some(old) => old.name = index.name,
            None => self.indexes.push(index),
        }
    }

    /// The index that DROP INDEX removes. Oracle refuses to drop one that enforces a key.
    pub fn droppable_index(&self, name: &str) -> Option<usize> {
        let is_in_use =
            |at| self.all.iter().any(|key| key.is_key() && key.is_enabled && self.index_of(key) == Some(at));
        self.indexes.iter().position(|index| index.is_named(name)).or_else(|| {
            (0..self.indexes.len()).find(|&at| is_made_up(name) && self.indexes[at].name.is_none() && !is_in_use(at))
        })
    }

    /// Also drops the unique key on an implicit index. Format 1 stored a plain unique index as such a key; Oracle would
    /// refuse the drop for a real one.
    pub fn drop_index(&mut self, name: &str) {
        if let Some(at) = self.droppable_index(name) {
            let index = self.indexes.remove(at);
            self.all.retain(|key| {
                !(key.kind == ConstraintKind::Unique
                    && key.is_enabled
                    && index.is_implicit
                    && key.columns == index.columns)
            });
        }
    }

    pub fn named(&self, name: &str) -> Option<usize> {
        self.all.iter().position(|constraint| constraint.name.as_deref() == Some(name))
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        if let Some(at) = self.named(from) {
            self.all[at].name = Some(to.to_owned());
        } else if let Some(at) = self.unplaced_name(from) {
            to.clone_into(&mut self.unplaced[at].name);
        }
    }

    /// The index of `name` in `unplaced`. It is added there if it is a generated name and some constraint's name is
    /// unknown.
    fn unplaced_name(&mut self, name: &str) -> Option<usize> {
        if let Some(at) = self.unplaced.iter().position(|unplaced| unplaced.name == name) {
            return Some(at);
        }
        if !is_made_up(name) || !self.all.iter().any(Constraint::is_suspect) {
            return None;
        }
        self.unplaced.push(UnplacedName { name: name.to_owned(), is_disabled: false });
        Some(self.unplaced.len() - 1)
    }

    /// Handles dropping a constraint by a name that we do not know. It could be any constraint without a known name, so
    /// none of those is relied on any more.
    pub fn drop_unknown(&mut self, name: &str, keeps_index: Option<bool>) {
        let Some(at) = self.unplaced_name(name) else { return };
        self.unplaced.remove(at);
        let disabled = StateSpec { is_enabled: Some(false), keeps_index, ..StateSpec::default() };
        for at in 0..self.all.len() {
            if self.all[at].is_suspect() {
                self.set_state(at, &disabled);
            }
        }
    }

    /// Handles enabling or disabling a constraint by a name that we do not know. All constraints without a known name
    /// are in doubt until every such name is enabled and validated again.
    pub fn set_state_of_unknown(&mut self, name: &str, state: &StateSpec) {
        if state.keeps_index == Some(false) {
            return self.drop_unknown(name, state.keeps_index);
        }
        let Some(at) = self.unplaced_name(name) else { return };
        if state.is_enabled == Some(false) {
            self.unplaced[at].is_disabled = true;
            self.all.iter_mut().for_each(|constraint| constraint.is_in_doubt |= constraint.is_suspect());
        } else if state.is_validated.or(state.is_enabled) == Some(true) {
            self.unplaced[at].is_disabled = false;
        }
        self.unplaced.retain(|unplaced| unplaced.is_disabled || !is_made_up(&unplaced.name));
        if !self.unplaced.iter().any(|unplaced| unplaced.is_disabled) {
            self.all.iter_mut().for_each(|constraint| constraint.is_in_doubt = false);
        }
    }

    pub fn allow_null(&mut self, column: ColumnId) {
        self.all.retain(|constraint| constraint.kind != ConstraintKind::NotNull || constraint.columns != [column]);
    }

    pub fn forget_column(&mut self, column: ColumnId) {
        self.all.retain(|constraint| !constraint.columns.contains(&column));
        self.indexes.retain(|index| !index.columns.contains(&column));
    }

    /// A table comes back from the recycle bin without its foreign keys, and with generated names for its other
    /// constraints and indexes.
    pub fn restore_from_recycle_bin(&mut self) {
        self.all.retain(|constraint| constraint.kind != ConstraintKind::ForeignKey);
        self.all.iter_mut().for_each(|constraint| constraint.name = None);
        self.indexes.iter_mut().for_each(|index| index.name = None);
    }

    pub fn column_lists(&mut self) -> impl Iterator<Item = &mut Vec<ColumnId>> {
        let of_constraints = self.all.iter_mut().map(|constraint| &mut constraint.columns);
        of_constraints.chain(self.indexes.iter_mut().map(|index| &mut index.columns))
    }

    /// Whether the key really is unique. If it is not validated, older rows may have duplicates, unless its index is
    /// unique too.
    fn holds(&self, key: &Constraint) -> bool {
        let is_exact = |at: usize| self.indexes[at].is_unique && self.indexes[at].columns.len() == key.columns.len();
        !key.is_in_doubt && (key.is_validated || (key.is_enabled && self.index_of(key).is_some_and(is_exact)))
    }

    pub fn primary_key(&self) -> Option<&[ColumnId]> {
        let primary = self.all.iter().find(|constraint| constraint.kind == ConstraintKind::PrimaryKey);
        primary.filter(|key| self.holds(key)).map(|key| key.columns.as_slice())
    }

    /// Every list of columns that no two rows share, some of them more than once.
    pub fn unique_column_lists(&self) -> Vec<&[ColumnId]> {
        let keys = || self.all.iter().filter(|constraint| constraint.is_key());
        let is_spoken_for = |at: usize| {
            let is_implicit = self.indexes[at].is_implicit;
            keys().any(|key| self.index_of(key) == Some(at) && is_implicit && (key.is_in_doubt || self.holds(key)))
        };
        let indexes = self.indexes.iter().enumerate().filter(|&(at, index)| index.is_unique && !is_spoken_for(at));
        let of_keys = keys().filter(|key| self.holds(key)).map(|key| key.columns.as_slice());
        let mut lists: Vec<_> = of_keys.chain(indexes.map(|(_, index)| index.columns.as_slice())).collect();
        lists.sort_by_key(|&list| list != self.first_unique_key);
        lists
    }

    pub fn not_null_columns(&self) -> foldhash::HashSet<ColumnId> {
        let holds = |constraint: &&Constraint| {
            constraint.kind == ConstraintKind::NotNull
                && constraint.is_validated
                && !constraint.is_deferrable
                && !constraint.is_in_doubt
        };
        let declared = self.all.iter().filter(holds).flat_map(|constraint| &constraint.columns);
        declared.chain(self.primary_key().unwrap_or_default()).copied().collect()
    }

    /// What keeps two rows from having the same values in all of these columns.
    pub fn constraint_on(&self, columns: &[ColumnId]) -> KeyConstraint {
        let is_within = |key: &[ColumnId]| key.iter().all(|column| columns.contains(column));
        let keys = self.all.iter().filter(|key| key.is_key() && key.is_enabled && is_within(&key.columns));
        let (deferrable, immediate): (Vec<_>, Vec<_>) = keys.partition(|key| key.is_deferrable);
        let has_unique_index = self.indexes.iter().any(|index| index.is_unique && is_within(&index.columns));
        if has_unique_index || !immediate.is_empty() {
            KeyConstraint::Immediate
        } else if deferrable.is_empty() {
            KeyConstraint::None
        } else {
            KeyConstraint::Deferrable
        }
    }

    /// The tables that enabled foreign keys refer to.
    pub fn parents(&self) -> impl Iterator<Item = &ObjectName> {
        self.all.iter().filter(|constraint| constraint.is_enabled).filter_map(|constraint| constraint.parent.as_ref())
    }
}
