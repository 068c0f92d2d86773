//! A table's first shape, from a CREATE TABLE or from the dictionary.

use orefine_model::{CatalogColumn, CatalogConstraint, DataType, LobKind, TableDefinition, TableName};

use super::alter::Conflict;
use super::constraints::ObjectName;
use super::shape::{MOST_COLUMNS, Shape};
use crate::ddl::{
    self, ColumnSpec, ConstraintSpec, DdlName, DefaultValue, IndexSpec, ParentKey, StateSpec, TableSpec, UsingIndex,
};

pub const NO_COLUMNS: &str = "the statement does not list the table's columns with their types";

pub fn from_statement(name: TableName, spec: &TableSpec) -> Result<Shape, Conflict> {
    let elements = spec.elements.as_ref().ok_or(NO_COLUMNS)?;
    let mut shape = Shape::empty(name, spec.is_index_organized);
    shape.cluster = spec.cluster.as_ref().map(|(cluster, _)| ObjectName::from(cluster));
    if spec.has_row_archival {
        shape.add_archive_state()?;
    }
    elements.columns.iter().try_for_each(|column| shape.add_column(column).map(drop))?;
    elements.constraints.iter().try_for_each(|constraint| shape.add_constraint(constraint))?;
    spec.state_changes.iter().try_for_each(|change| shape.alter(change))?;
    if elements.columns.iter().any(|column| column.stored_as.is_some()) {
        let given = elements.columns.iter().map(|column| column.stored_as);
        shape.columns.iter_mut().rev().zip(given.rev()).for_each(|(column, position)| column.stored_as = position);
    } else {
        arrange_storage(&mut shape, spec)?;
    }
    check(shape)
}

/// For a table whose earlier DDL we have not seen: any of its columns with a default may have been added later.
pub fn infer_added_defaults(shape: &mut Shape, columns: &[ColumnSpec]) {
    let with_default =
        columns.iter().filter(|spec| spec.default.as_ref().is_some_and(DefaultValue::is_same_for_all_rows));
    let names: foldhash::HashSet<&str> = with_default.map(|spec| spec.name.as_str()).collect();
    shape.infer_added_defaults(|column| names.contains(column.name.as_str()));
}

/// CREATE TABLE stores the key of an index-organized table or of a cluster first, and a LONG last.
fn arrange_storage(shape: &mut Shape, spec: &TableSpec) -> Result<(), Conflict> {
    let key = match &spec.cluster {
        Some((_, columns)) => shape.ids(columns)?,
        None => shape.constraints.primary_key().filter(|_| shape.is_index_organized).unwrap_or_default().to_vec(),
    };
    let mut stored: Vec<_> = shape.columns.iter_mut().filter(|column| column.stored_as.is_some()).collect();
    stored.sort_by_key(|column| {
        let is_long = matches!(column.data_type, DataType::Lob(LobKind::Long | LobKind::LongRaw));
        (key.iter().position(|&id| id == column.id).unwrap_or(key.len()), is_long)
    });
    stored.into_iter().zip(1..).for_each(|(column, position)| column.stored_as = Some(position));
    Ok(())
}

fn check(mut shape: Shape) -> Result<Shape, Conflict> {
    let mut positions: Vec<u32> = shape.columns.iter().filter_map(|column| column.stored_as).collect();
    positions.sort_unstable();
    let is_in_range = |&position: &u32| (1..=MOST_COLUMNS).contains(&(position as usize));
    if !positions.iter().all(is_in_range) || positions.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err("its columns' stored positions are out of range or repeat".into());
    }
    shape.pin_first_unique_key();
    if shape.published().next().is_none() { Err("it has no stored column".into()) } else { Ok(shape) }
}

pub fn from_dictionary(definition: &TableDefinition) -> Result<Shape, Conflict> {
    let mut shape = Shape::empty(definition.name.clone(), definition.is_index_organized);
    let columns: Vec<_> = definition.columns.iter().map(column_spec).collect();
    for (spec, column) in columns.iter().zip(&definition.columns) {
        shape.add_column(spec)?.stored_as = column.stored_as;
    }
    shape.cluster = definition.cluster.clone().map(|name| ObjectName { owner: None, name });
    for index in &definition.indexes {
        let name = DdlName { container: None, owner: Some(index.owner.clone()), object: index.name.clone() };
        shape.add_index(&IndexSpec { name, is_unique: index.is_unique, columns: index.columns.clone() }, false);
    }
    definition.constraints.iter().try_for_each(|constraint| shape.add_constraint(&constraint_spec(constraint)))?;
    // A column can be required without a constraint of its own in the dictionary.
    let required = shape.constraints.not_null_columns();
    for column in definition.columns.iter().filter(|column| !column.nullable && !column.is_system) {
        if shape.column_named(&column.name).is_some_and(|column| !required.contains(&column.id)) {
            shape.add_constraint(&ConstraintSpec::not_null(&column.name))?;
        }
    }
    infer_added_defaults(&mut shape, &columns);
    check(shape)
}

/// The dictionary does not show which indexes were created for their keys, so assume that any of them is dropped with
/// its key.
fn constraint_spec(constraint: &CatalogConstraint) -> ConstraintSpec {
    let parent = constraint.parent.clone().map(|(owner, object)| ParentKey {
        table: DdlName { container: None, owner: Some(owner), object },
        columns: Vec::new(),
    });
    let state = StateSpec {
        is_enabled: Some(constraint.is_enabled),
        is_validated: Some(constraint.is_validated),
        is_deferrable: constraint.is_deferrable,
        using_index: Some(UsingIndex::Properties),
        keeps_index: None,
    };
    let (name, kind, columns) = (Some(constraint.name.clone()), constraint.kind, constraint.columns.clone());
    ConstraintSpec { name, kind, columns, parent, state }
}

fn column_spec(column: &CatalogColumn) -> ColumnSpec {
    let data_type = ddl::parse_type(&column.type_text);
    ColumnSpec {
        name: column.name.clone(),
        // An XMLTYPE has no stored position, since a system column holds its content.
        is_virtual: column.stored_as.is_none() && data_type != DataType::Lob(LobKind::Xml),
        data_type: Some(data_type),
        default: column.default_text.as_deref().map(ddl::parse_default),
        is_system: column.is_system,
        ..ColumnSpec::default()
    }
}
