//! A table for a test.

use crate::{DataType, host};

/// A table for a test, built a column at a time. Types go by the names that [`DataType`] parses.
///
/// Its methods panic on a type or record that does not exist.
#[derive(Clone)]
#[must_use]
pub struct Table {
    pub(super) name: host::TableName,
    pub(super) columns: Vec<host::Column>,
    pub(super) key: Vec<u32>,
    pub(super) is_listed: bool,
}

impl Table {
    /// A table called `OWNER.TABLE`, with no column.
    pub fn new(name: &str) -> Self {
        let mut parts = name.rsplit('.').map(str::to_owned);
        let (name, owner) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        Self {
            name: host::TableName { name, owner, container: parts.next() },
            columns: Vec::new(),
            key: Vec::new(),
            is_listed: true,
        }
    }

    /// Leaves the table out of the operator's `tables`, so that the plugin gets it only by watching it.
    pub fn unlisted(self) -> Self {
        Self { is_listed: false, ..self }
    }

    pub(super) fn full_name(&self) -> String {
        format!("{}.{}", self.name.owner, self.name.name)
    }

    /// Adds a column to the key.
    #[track_caller]
    pub fn key(mut self, name: &str, data_type: &str) -> Self {
        self.key.push(self.columns.len() as u32);
        self.required(name, data_type)
    }

    /// Adds a NOT NULL column.
    #[track_caller]
    pub fn required(self, name: &str, data_type: &str) -> Self {
        self.push(name, data_type.parse().unwrap(), false)
    }

    /// Adds a nullable column or, given `RECORD.FIELD`, a field. Add fields after all columns.
    #[track_caller]
    pub fn column(self, name: &str, data_type: &str) -> Self {
        self.push(name, data_type.parse().unwrap(), true)
    }

    /// Adds a record, as an earlier plugin might have made one.
    #[track_caller]
    pub fn record(self, name: &str) -> Self {
        self.push(name, DataType::Record, true)
    }

    #[track_caller]
    fn push(mut self, path: &str, data_type: DataType, nullable: bool) -> Self {
        let (parent, name) = path.rsplit_once('.').map_or((None, path), |(parent, name)| (Some(parent), name));
        let find = |parent| self.paths().iter().position(|path| path == parent).expect("the record comes first") as u32;
        let parent = parent.map(find);
        let (name, declared_type) = (name.to_owned(), data_type.to_string().to_uppercase());
        self.columns.push(host::Column { name, data_type: data_type.to_wit(), declared_type, nullable, parent });
        self
    }

    /// `COLUMN` or `RECORD.FIELD` for each column.
    pub(super) fn paths(&self) -> Vec<String> {
        self.columns.iter().fold(Vec::new(), |mut paths, column| {
            let prefix = column.parent.map(|parent| format!("{}.", paths[parent as usize]));
            paths.push(prefix.unwrap_or_default() + &column.name);
            paths
        })
    }
}
