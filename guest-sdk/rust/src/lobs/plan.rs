//! What a LOB plugin declares for a column.

use std::marker::PhantomData;

use crate::{Column, ColumnId, ColumnInfo, ColumnRef, DataType, Kind, Result, Table, bail, host};

/// What a plugin does to one LOB column: drop it, rewrite it as a LOB, or replace it by a record of
/// fields. If the plan says none of these, the column is left as it is.
pub struct LobPlan<'a> {
    table: &'a Table,
    column: &'a ColumnInfo,
    host: &'a host::LobPlan,
    planned: PlannedColumn,
}

#[derive(Default)]
pub(super) struct PlannedColumn {
    /// The other columns that it reads. A [`Column`] holds a place in this list.
    pub read: Vec<(ColumnId, DataType)>,
    /// The name and type of each field, by number.
    pub fields: Vec<(String, DataType)>,
}

/// A field of the record that replaces a LOB. `K` is its [`Kind`].
pub struct Field<K>(pub(super) u32, PhantomData<K>);

impl<K> Clone for Field<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Field<K> {}

impl<'a> LobPlan<'a> {
    pub(super) fn new(table: &'a Table, column: &'a ColumnInfo, host: &'a host::LobPlan) -> Self {
        Self { table, column, host, planned: PlannedColumn::default() }
    }

    pub(super) fn finish(self) -> PlannedColumn {
        self.planned
    }

    /// The table that the column belongs to.
    pub fn table(&self) -> &'a Table {
        self.table
    }

    /// The column.
    pub fn info(&self) -> &'a ColumnInfo {
        self.column
    }

    /// Drops the column.
    pub fn remove(&mut self) {
        self.host.remove(self.column.id.0);
    }

    /// Each value is rewritten as a LOB of this type: `Blob`, `Clob` or `Xml`.
    pub fn rewrite(&mut self, data_type: DataType) {
        self.host.rewrite(self.column.id.0, &data_type.to_wit());
    }

    /// Each value is replaced by a [`Record`](crate::Record), and this adds a field to it.
    pub fn field<K: Kind>(&mut self, name: &str, data_type: DataType, nullable: bool) -> Result<Field<K>> {
        self.table.check_kind::<K>(name, &data_type)?;
        let number = self.host.add_field(self.column.id.0, name, &data_type.to_wit(), nullable);
        self.planned.fields.push((name.to_owned(), data_type));
        Ok(Field(number, PhantomData))
    }

    /// Says that the column holds the same values in another form. Otherwise the engine takes the old
    /// values to be secret, and stops if a DDL would bring them out.
    pub fn converts(&mut self) {
        self.host.converts(self.column.id.0);
    }

    /// The plugin reads another column of the same row, such as a MIME type or one of the key.
    pub fn read<K: Kind>(&mut self, column: impl ColumnRef) -> Result<Column<K>> {
        let ColumnInfo { id, name, data_type, .. } = column.resolve(self.table)?;
        self.table.check_kind::<K>(&name, &data_type)?;
        if data_type.is_lob() {
            bail!(
                "column {name} of {} is a LOB, which only a row transform can read beside another",
                self.table.name()
            );
        }
        self.host.read(id.0);
        self.planned.read.push((id, data_type));
        Ok(Column::new(id, Some(self.planned.read.len() - 1), None))
    }
}
