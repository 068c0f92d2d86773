//! Layouts as the first release stored them: one record for each table, with all its versions.

use orefine_model::{ColumnId, ConstraintKind, DataType, ObjectId, TableName};
use serde::Deserialize;

use crate::ddl::StateSpec;
use crate::layout::constraints::Constraint;
use crate::layout::history::{History, LayoutVersion, Observed, RedoPosition};
use crate::layout::shape::{ColumnRole, Shape, ShapeColumn};

pub const FORMAT: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OldHistory {
    container: Option<u32>,
    first_name: TableName,
    versions: Vec<OldVersion>,
    altered_at: Option<RedoPosition>,
    is_distrusted: bool,
    objects: Vec<ObjectId>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OldVersion {
    since: Option<RedoPosition>,
    observed: Option<Observed>,
    number: u32,
    is_dropped: bool,
    shape: OldShape,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OldShape {
    name: TableName,
    columns: Vec<OldColumn>,
    keys: Vec<OldKey>,
    is_index_organized: bool,
    next_column: u32,
    possible_guard: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OldColumn {
    id: ColumnId,
    name: String,
    data_type: DataType,
    role: ColumnRole,
    stored_as: Option<u32>,
    not_null: bool,
    #[serde(default)]
    not_null_name: Option<String>,
}

/// A constraint or a unique index, which this format does not tell apart.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OldKey {
    name: Option<String>,
    is_primary: bool,
    columns: Vec<ColumnId>,
}

pub fn upgrade(old: OldHistory) -> History {
    let mut history = History::new(old.container, old.first_name);
    (history.altered_at, history.is_distrusted, history.objects) = (old.altered_at, old.is_distrusted, old.objects);
    let mut held = Some(history.first_name.table.clone());
    for OldVersion { since, observed, number, is_dropped, shape } in old.versions {
        let name = (!is_dropped).then(|| shape.name.table.clone());
        let left = [held.take(), Some(shape.name.table.clone())].into_iter().flatten();
        for table in left.filter(|table| Some(table) != name.as_ref()) {
            history.leave_name(&table, since.or(old.altered_at));
        }
        held = name;
        history.versions.push(LayoutVersion {
            number,
            is_dropped,
            ..LayoutVersion::new(upgrade_shape(shape), since, observed)
        });
    }
    history
}

fn upgrade_shape(old: OldShape) -> Shape {
    let empty = Shape::empty(old.name, old.is_index_organized);
    let mut shape = Shape { next_column: old.next_column, possible_guard: old.possible_guard, ..empty };
    for OldColumn { id, name, data_type, role, stored_as, not_null, not_null_name } in old.columns {
        if not_null && role != ColumnRole::Unused {
            shape.constraints.all.push(Constraint::new(not_null_name, ConstraintKind::NotNull, vec![id]));
        }
        let (is_type_assumed, default, defaults_on_null, added_default) = Default::default();
        let column = ShapeColumn {
            id,
            name,
            data_type,
            is_type_assumed,
            role,
            stored_as,
            default,
            defaults_on_null,
            added_default,
        };
        shape.columns.push(column);
    }
    // Each key gets an index of its name, so that DROP CONSTRAINT and DROP INDEX both find it.
    for OldKey { name, is_primary, columns } in old.keys {
        let kind = if is_primary { ConstraintKind::PrimaryKey } else { ConstraintKind::Unique };
        shape.constraints.add(Constraint::new(name, kind, columns), &StateSpec::default());
    }
    shape.pin_first_unique_key();
    shape
}
