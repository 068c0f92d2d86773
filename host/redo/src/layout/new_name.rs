//! The statements that give a table its name, for sources that look ahead in redo.

use crate::ddl::{self, Alteration, Statement};

pub struct NewName {
    /// Without its owner.
    pub table: String,
    /// Whether the table is new too, rather than renamed or restored.
    pub is_created: bool,
}

/// The name that a CREATE TABLE, a RENAME or a FLASHBACK TABLE gives.
pub fn new_name(statement: &[u8]) -> Option<NewName> {
    let (table, is_created) = match ddl::parse_statement(&String::from_utf8_lossy(statement)).ok()? {
        Statement::Create { table, .. } => (table.object, true),
        Statement::Undrop(table, renamed) => (renamed.unwrap_or(table.object), false),
        Statement::Alter(_, alterations) => match alterations.ok()?.pop()? {
            Alteration::RenameTable(name) => (name, false),
            _ => return None,
        },
        _ => return None,
    };
    Some(NewName { table, is_created })
}
