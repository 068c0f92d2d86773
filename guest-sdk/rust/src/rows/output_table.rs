//! The further tables that a plan declares, and their changes.

use std::marker::PhantomData;

use crate::cells::OutputColumn;
use crate::{DataType, Kind, Operation, Result, ToCell, bail, host};

/// A table that a plan has [added](crate::Plan::add_output).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Output(pub(super) u32);

/// A column of an [`Output`]. `K` is its [`Kind`].
pub struct OutputField<K> {
    pub(super) output: Output,
    pub(super) number: u32,
    pub(super) kind: PhantomData<K>,
}

impl<K> Clone for OutputField<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for OutputField<K> {}

/// The before or the after image of an [`OutputRow`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputImage(usize);

/// One change of an [`Output`]. A cell that is not written is NULL.
pub struct OutputRow<'a> {
    output: Output,
    columns: &'a mut [OutputColumn],
    before: Option<OutputImage>,
    after: Option<OutputImage>,
}

impl OutputRow<'_> {
    /// The before image of an update or a delete.
    pub fn before(&self) -> Option<OutputImage> {
        self.before
    }

    /// The after image of an insert, an update or a snapshot row.
    pub fn after(&self) -> Option<OutputImage> {
        self.after
    }

    /// Writes a cell of one image.
    #[track_caller]
    pub fn set<K: Kind>(&mut self, image: OutputImage, field: OutputField<K>, value: impl ToCell<K>) {
        assert_eq!(field.output, self.output, "the field is of another output");
        self.columns[field.number as usize].set(image.0, value.to_cell());
    }

    /// Writes the same cell to every image.
    #[track_caller]
    pub fn fill<K: Kind>(&mut self, field: OutputField<K>, value: impl ToCell<K>) {
        for image in self.before.into_iter().chain(self.after) {
            self.set(image, field, &value);
        }
    }
}

#[derive(Default)]
pub(super) struct PlannedOutput {
    pub columns: Vec<(String, DataType)>,
    pub key: Vec<u32>,
}

/// The changes that one call has made for an output.
pub(super) struct Emitted {
    sources: Vec<u32>,
    operations: Vec<host::Operation>,
    images: usize,
    columns: Vec<OutputColumn>,
}

impl Emitted {
    pub fn new(planned: &PlannedOutput) -> Self {
        let columns = planned.columns.iter().map(|(_, data_type)| OutputColumn::new(data_type, 0)).collect();
        Self { sources: Vec::new(), operations: Vec::new(), images: 0, columns }
    }

    pub fn add(&mut self, output: Output, source: u32, operation: Operation) -> OutputRow<'_> {
        self.sources.push(source);
        self.operations.push(operation.to_wit());
        let mut add_image = || {
            self.images += 1;
            OutputImage(self.images - 1)
        };
        let (before, after) = (operation.has_before().then(&mut add_image), operation.has_after().then(&mut add_image));
        self.columns.iter_mut().for_each(|column| column.grow_to(self.images));
        OutputRow { output, columns: &mut self.columns, before, after }
    }

    pub fn send(self, number: u32, planned: &PlannedOutput, changes: &host::Changes) -> Result<()> {
        if self.sources.is_empty() {
            return Ok(());
        }
        let mut columns = Vec::new();
        for (mut column, (name, _)) in self.columns.into_iter().zip(&planned.columns) {
            column.fill_unwritten(|_| None);
            let (cells, lobs) = column.finish().map_err(|error| error.context(format_args!("column {name}")))?;
            if !lobs.is_empty() {
                bail!("column {name}: an output table takes a LOB's content as text or bytes, and no stream");
            }
            columns.push(cells);
        }
        changes.set_output(number, &self.sources, &self.operations, &columns);
        Ok(())
    }
}
