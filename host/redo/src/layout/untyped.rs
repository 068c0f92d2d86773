//! Columns that take their type from elsewhere: a foreign key from its parent, and a column from its domain.

use foldhash::HashMap;
use orefine_model::{ConstraintKind, DataType};

use super::shape::Shape;
use crate::ddl::{ColumnSpec, DdlName, Elements, ParentKey};

/// The types of the domains that a capture has created, by their names.
pub type Domains = HashMap<String, DataType>;

/// Gives new columns the types that the statement leaves out. `fallback` sees each one that is still without.
pub fn complete_types<'a>(
    elements: &mut Elements,
    domains: &Domains,
    table_named: impl Fn(&DdlName) -> Option<&'a Shape>,
    fallback: impl Fn(&mut ColumnSpec),
) {
    for column in &mut elements.columns {
        // The word DOMAIN is optional, and without it a domain looks like an object type.
        if let Some(DataType::Unsupported(name)) = &column.data_type
            && let Some(data_type) = name.rsplit('.').next().and_then(|name| domains.get(name))
        {
            column.data_type = Some(data_type.clone());
        }
        if column.data_type.is_some() || column.is_virtual {
            continue;
        }
        let reference = elements.constraints.iter().find_map(|constraint| {
            Some((constraint.parent.as_ref()?, constraint.columns.iter().position(|name| *name == column.name)?))
        });
        column.data_type = match (&column.domain, reference) {
            (Some(domain), _) => domains.get(domain).cloned(),
            (None, Some((parent, at))) => table_named(&parent.table).and_then(|shape| key_type(shape, parent, at)),
            (None, None) => continue,
        };
        if column.data_type.is_none() {
            fallback(column);
        }
    }
}

fn key_type(shape: &Shape, parent: &ParentKey, at: usize) -> Option<DataType> {
    let column = if parent.columns.is_empty() {
        let primary = shape.constraints.all.iter().find(|key| key.kind == ConstraintKind::PrimaryKey)?;
        shape.columns.iter().find(|column| primary.columns.get(at) == Some(&column.id))?
    } else {
        shape.column_named(parent.columns.get(at)?)?
    };
    (!column.is_type_assumed).then(|| column.data_type.clone())
}

/// For a capture, which has no dictionary to ask. Text works for numbers too, since redo quotes both. A value of any
/// other type stops the pipeline.
pub fn assume_text(column: &mut ColumnSpec) {
    tracing::warn!("nothing in the capture gives the type of the column {:?}, so it is read as text", column.name);
    (column.data_type, column.is_type_assumed) = (Some(DataType::TEXT), true);
}
