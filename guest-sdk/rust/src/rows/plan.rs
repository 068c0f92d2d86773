//! What a row plugin declares for a table.

use std::marker::PhantomData;
use std::ops::Deref;

use super::output_table::{Output, PlannedOutput};
use crate::{Column, ColumnId, ColumnInfo, ColumnRef, DataType, Form, Kind, OutputField, Result, Table, Target, host};

/// What a plugin does to one version of a table. Columns that it does not name pass untouched, and
/// never enter the plugin's memory.
///
/// It dereferences to the [`Table`] as it came in.
pub struct Plan {
    table: Table,
    host: host::RowPlan,
    columns: PlannedColumns,
}

/// A Kafka header that a plan has declared.
#[derive(Clone, Copy, Debug)]
pub struct Header(pub(super) u32);

/// The columns that cross the boundary in each data call. A [`Column`] holds places in these lists.
#[derive(Default)]
pub(super) struct PlannedColumns {
    pub read: Vec<(ColumnId, DataType)>,
    pub written: Vec<Written>,
    pub outputs: Vec<PlannedOutput>,
}

pub(super) struct Written {
    pub id: ColumnId,
    pub name: String,
    pub data_type: DataType,
    pub is_added: bool,
}

impl PlannedColumns {
    pub fn place_of_read(&self, id: ColumnId) -> Option<usize> {
        self.read.iter().position(|(read, _)| *read == id)
    }
}

impl Plan {
    pub(super) fn new(table: Table, host: host::RowPlan) -> Self {
        Self { table, host, columns: PlannedColumns::default() }
    }

    pub(super) fn finish(self) -> PlannedColumns {
        self.columns
    }

    /// Asks for no data call for this table. Renames, removals and a new key still apply.
    pub fn skip(&mut self) {
        self.host.skip();
    }

    /// The plugin reads this column.
    pub fn read<K: Kind>(&mut self, column: impl ColumnRef) -> Result<Column<K>> {
        let column = column.resolve(&self.table)?;
        self.table.check_kind::<K>(&column.name, &column.data_type)?;
        Ok(Column::new(column.id, Some(self.input(&column)), None))
    }

    /// The plugin reads this column and writes it anew, with the same type.
    ///
    /// Each cell that holds a value must be written, in the before image too, or the call fails: a
    /// value that was forgotten neither leaks nor vanishes. [`Row::map`](crate::Row::map) does that.
    pub fn rewrite<K: Kind>(&mut self, column: impl ColumnRef) -> Result<Column<K>> {
        let column = column.resolve(&self.table)?;
        let written = self.replace::<K>(&column, column.data_type.clone(), column.nullable)?;
        Ok(Column::new(column.id, Some(self.input(&column)), Some(written.output())))
    }

    /// The plugin writes this column anew with another type, or with NULL where there was none.
    /// To see the old values, [`read`](Self::read) it too. As with [`rewrite`](Self::rewrite), each must be written.
    pub fn replace<K: Kind>(
        &mut self,
        column: impl ColumnRef,
        data_type: DataType,
        nullable: bool,
    ) -> Result<Column<K>> {
        let ColumnInfo { id, name, data_type: old_type, .. } = column.resolve(&self.table)?;
        self.table.check_kind::<K>(&name, &data_type)?;
        self.host.replace(id.0, (data_type != old_type).then(|| data_type.to_wit()).as_ref(), nullable);
        Ok(self.output(Written { id, name, data_type, is_added: false }))
    }

    /// Adds a column at the end of the table. A cell that is not written is NULL.
    pub fn add<K: Kind>(&mut self, name: &str, data_type: DataType, nullable: bool) -> Result<Column<K>> {
        self.add_to(None, name, data_type, nullable)
    }

    /// Adds a field at the end of a record, which is one of the table's or one that the plan has added.
    pub fn add_field<K: Kind>(
        &mut self,
        record: ColumnId,
        name: &str,
        data_type: DataType,
        nullable: bool,
    ) -> Result<Column<K>> {
        self.add_to(Some(record.0), name, data_type, nullable)
    }

    /// Gives a column another name.
    pub fn rename(&mut self, column: impl ColumnRef, name: &str) -> Result<()> {
        self.host.rename(column.resolve(&self.table)?.id.0, name);
        Ok(())
    }

    /// Drops a column. One of the key needs [`set_key`](Self::set_key).
    pub fn remove(&mut self, column: impl ColumnRef) -> Result<()> {
        self.host.remove(column.resolve(&self.table)?.id.0);
        Ok(())
    }

    /// Says that a written column holds the same values in another form. Otherwise the engine takes
    /// the old values to be secret, and stops if a DDL would bring them out.
    pub fn converts<K>(&mut self, column: Column<K>) {
        self.host.converts(column.id().0);
    }

    /// Says that a written column's distinct values stay distinct, as under a keyed hash.
    /// Without this it cannot be part of the key.
    pub fn keeps_distinct<K>(&mut self, column: Column<K>) {
        self.host.keeps_distinct(column.id().0);
    }

    /// Gives the table a new key of old or added columns. An empty one makes it keyless.
    pub fn set_key(&mut self, columns: &[ColumnId]) {
        self.host.set_key(&columns.iter().map(|column| column.0).collect::<Vec<_>>());
    }

    /// Declares a Kafka header for [`Row::set_header`](crate::Row::set_header).
    pub fn add_header(&mut self, name: &str) -> Header {
        Header(self.host.add_header(name))
    }

    /// Allows [`Row::route`](crate::Row::route).
    pub fn routes(&mut self) {
        self.host.routes();
    }

    /// Says that the plugin's [state](crate::state) is made from this table's changes, and allows writes to it.
    /// A watched table needs no such call. The table must have a key.
    pub fn remember(&mut self) {
        self.host.remember();
    }

    /// Declares a further table with this one's owner, for [`Row::emit`](crate::Row::emit). It needs a key.
    ///
    /// Later plugins and the sink treat it as any other. A truncate of this table is one of the output too.
    pub fn add_output(&mut self, name: &str) -> Output {
        self.columns.outputs.push(PlannedOutput::default());
        Output(self.host.add_output(name))
    }

    /// Adds a column to an output, and to the end of its key.
    pub fn add_output_key<K: Kind>(
        &mut self,
        output: Output,
        name: &str,
        data_type: DataType,
    ) -> Result<OutputField<K>> {
        let field = self.add_output_field(output, name, data_type, false)?;
        let key = &mut self.columns.outputs[output.0 as usize].key;
        key.push(field.number);
        self.host.set_output_key(output.0, key);
        Ok(field)
    }

    /// Adds a column to an output.
    pub fn add_output_field<K: Kind>(
        &mut self,
        output: Output,
        name: &str,
        data_type: DataType,
        nullable: bool,
    ) -> Result<OutputField<K>> {
        self.table.check_kind::<K>(name, &data_type)?;
        let number = self.host.add_output_column(output.0, name, &data_type.to_wit(), nullable);
        self.columns.outputs[output.0 as usize].columns.push((name.to_owned(), data_type));
        Ok(OutputField { output, number, kind: PhantomData })
    }

    /// Says that `target` is made from these columns, which the plan reads. Calls for one target add up.
    ///
    /// A target with no such call counts as made from all that the plan reads, so the engine refuses a later plugin
    /// that hides one of those columns.
    pub fn flow(&mut self, target: impl Into<Target>, sources: &[ColumnId], form: Form<'_>) {
        let sources: Vec<_> = sources.iter().map(|column| column.0).collect();
        self.host.flow(target.into().0, &sources, &form.to_wit());
    }

    fn add_to<K: Kind>(
        &mut self,
        parent: Option<u32>,
        name: &str,
        data_type: DataType,
        nullable: bool,
    ) -> Result<Column<K>> {
        self.table.check_kind::<K>(name, &data_type)?;
        let id = ColumnId(self.host.add(name, &data_type.to_wit(), nullable, parent));
        Ok(self.output(Written { id, name: name.to_owned(), data_type, is_added: true }))
    }

    fn input(&mut self, column: &ColumnInfo) -> usize {
        self.columns.place_of_read(column.id).unwrap_or_else(|| {
            self.host.read(column.id.0);
            self.columns.read.push((column.id, column.data_type.clone()));
            self.columns.read.len() - 1
        })
    }

    fn output<K>(&mut self, written: Written) -> Column<K> {
        let column = Column::new(written.id, None, Some(self.columns.written.len()));
        self.columns.written.push(written);
        column
    }
}

impl Deref for Plan {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}
