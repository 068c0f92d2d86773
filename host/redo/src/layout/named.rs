//! A table's name as redo gives it, which may lack the container or the owner.

use orefine_model::{RedoRow, TableName};

use super::history::History;

/// A table as a row or a statement names it. What is not known is empty or 0.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub container: u32,
    pub container_name: &'a str,
    pub owner: &'a str,
    pub table: &'a str,
}

impl<'a> Named<'a> {
    pub fn of(row: &RedoRow<'a>) -> Self {
        Self {
            container: row.transaction.container,
            container_name: row.container_name,
            owner: row.owner,
            table: row.table,
        }
    }

    pub fn is_in_container_of(&self, history: &History, name: &TableName) -> bool {
        match (history.container, &name.container) {
            (Some(container @ 1..), _) if self.container != 0 => container == self.container,
            (_, Some(container)) if !self.container_name.is_empty() => container == self.container_name,
            _ => true,
        }
    }

    pub fn fits(&self, history: &History, name: &TableName) -> bool {
        name.table == self.table
            && (name.owner == self.owner || name.owner.is_empty() || self.owner.is_empty())
            && self.is_in_container_of(history, name)
    }

    /// Whether the dictionary had no name, or none of the table's own, for the row's object.
    pub fn is_anonymous(&self) -> bool {
        self.table.is_empty() || self.table.starts_with("OBJ# ") || self.table.starts_with("BIN$")
    }
}
