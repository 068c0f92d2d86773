//! The two sides of one data call. They are apart so that a plugin can hold what it read while it writes.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::output_table::Emitted;
use super::plan::PlannedColumns;
use crate::cells::{InputColumn, OutputColumn, VALUE};
use crate::{Operation, Result, bail, host};

pub(super) struct Input {
    pub host: Rc<host::Changes>,
    pub operations: Vec<host::Operation>,
    pub images: usize,
    pub columns: Vec<InputColumn>,
    pub origin: Origin,
}

/// Where the changes came from. Each list is fetched when a plugin first asks for it.
#[derive(Default)]
pub(super) struct Origin {
    pub scns: OnceCell<Vec<u64>>,
    pub commit_scns: OnceCell<Vec<u64>>,
    pub times: OnceCell<Vec<i64>>,
    pub commit_times: OnceCell<Vec<i64>>,
    pub transactions: OnceCell<Vec<Option<String>>>,
    pub users: OnceCell<Vec<Option<String>>>,
    pub unknown_writes: OnceCell<Vec<bool>>,
}

impl Input {
    pub fn fetch(changes: host::Changes, planned: &PlannedColumns) -> Self {
        let host = Rc::new(changes);
        let operations = host.operations();
        let images = operations.iter().map(|&operation| Operation::from_wit(operation));
        let images = images.map(|operation| usize::from(operation.has_before()) + usize::from(operation.has_after()));
        let columns = planned.read.iter().map(|(id, data_type)| InputColumn::fetch(&host, *id, data_type)).collect();
        Self { images: images.sum(), host, operations, columns, origin: Origin::default() }
    }
}

pub(super) struct Output {
    pub columns: Vec<OutputColumn>,
    pub dropped_changes: Vec<u32>,
    /// Images that go nowhere, so that their cells need not be written.
    pub unused_images: Vec<u32>,
    /// For each image that the plugin has added, the one that it copies.
    copied_images: Vec<u32>,
    /// For each of the plan's output tables.
    pub emitted: Vec<Emitted>,
}

impl Output {
    pub fn new(input: &Input, planned: &PlannedColumns) -> Self {
        let columns = planned.written.iter().map(|column| OutputColumn::new(&column.data_type, input.images)).collect();
        let emitted = planned.outputs.iter().map(Emitted::new).collect();
        Self { columns, emitted, dropped_changes: Vec::new(), unused_images: Vec::new(), copied_images: Vec::new() }
    }

    /// Makes room for a copy of an image that came in, and returns the copy's number.
    pub fn copy_image(&mut self, input: &Input, image: u32) -> u32 {
        self.copied_images.push(image);
        let images = input.images + self.copied_images.len();
        self.columns.iter_mut().for_each(|column| column.grow_to(images));
        images as u32 - 1
    }

    pub fn send(mut self, input: &Input, planned: &PlannedColumns) -> Result<()> {
        let unused = BTreeSet::from_iter(self.unused_images);
        for (mut column, written) in self.columns.into_iter().zip(&planned.written) {
            let old = planned.place_of_read(written.id).map(|place| &input.columns[place]);
            let is_complete = column.fill_unwritten(|image| {
                let source = image.checked_sub(input.images).map_or(image, |copy| self.copied_images[copy] as usize);
                let is_needed = !written.is_added && !unused.contains(&(image as u32));
                is_needed.then(|| old.map_or(VALUE, |old| old.state(source)))
            });
            if !is_complete {
                bail!("column {}: a cell was not written; write it in every image, as `Row::map` does", written.name);
            }
            let (cells, lobs) =
                column.finish().map_err(|error| error.context(format_args!("column {}", written.name)))?;
            input.host.set_cells(written.id.0, &cells);
            lobs.iter().for_each(|(&image, lob)| input.host.set_lob(written.id.0, image as u32, lob.handle()));
        }
        for ((emitted, planned), number) in self.emitted.into_iter().zip(&planned.outputs).zip(0..) {
            emitted.send(number, planned, &input.host)?;
        }
        if !self.dropped_changes.is_empty() {
            self.dropped_changes.sort_unstable();
            self.dropped_changes.dedup();
            input.host.discard(&self.dropped_changes);
        }
        Ok(())
    }
}
