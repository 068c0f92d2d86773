//! One change.

use std::cell::OnceCell;

use super::call::{Input, Output};
use crate::{Cell, Column, Header, Kind, Moment, Operation, OutputRow, Result, ToCell, host};

/// One change to one row: its operation, its images, and where it came from.
///
/// Reading always gives what came in, whatever has been written since. The record's key is made from
/// the images, so what is written to a key column changes the key too.
pub struct Row<'a> {
    input: &'a Input,
    output: &'a mut Output,
    change: u32,
    /// The change that came in: this one, or the one that it was added after.
    source: u32,
    operation: Operation,
    before: Option<Image>,
    after: Option<Image>,
}

/// The row as it was before a change, or as it is after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    read_from: u32,
    written_to: u32,
}

impl<'a> Row<'a> {
    #[inline]
    pub(super) fn incoming(input: &'a Input, output: &'a mut Output, change: u32, next_image: &mut u32) -> Self {
        let operation = Operation::from_wit(input.operations[change as usize]);
        let mut take_image = || {
            let number = std::mem::replace(next_image, *next_image + 1);
            Image { read_from: number, written_to: number }
        };
        let before = operation.has_before().then(&mut take_image);
        let after = operation.has_after().then(&mut take_image);
        Self { input, output, change, source: change, operation, before, after }
    }

    pub(super) fn discard(self) {
        self.output.dropped_changes.push(self.change);
        self.output.unused_images.extend(self.images().map(|image| image.written_to));
    }

    /// The call, and the number in it of the change that came in.
    pub(crate) fn host(&self) -> (&host::Changes, u32) {
        (&self.input.host, self.source)
    }

    /// What happened to the row.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// The before image of an update or a delete.
    pub fn before(&self) -> Option<Image> {
        self.before
    }

    /// The after image of an insert, an update or a snapshot row.
    pub fn after(&self) -> Option<Image> {
        self.after
    }

    /// The images that the change has, the before image first.
    #[inline]
    pub fn images(&self) -> impl Iterator<Item = Image> + use<> {
        self.before.into_iter().chain(self.after)
    }

    /// A cell of the after image or, for a delete, of the before image. A truncate's cells are not in redo.
    #[inline]
    #[track_caller]
    pub fn get<K: Kind>(&self, column: Column<K>) -> Cell<K::Value<'a>> {
        match self.after.or(self.before) {
            Some(image) => self.cell(image, column),
            None => Cell::NotInRedo,
        }
    }

    /// A cell of one image.
    #[inline]
    #[track_caller]
    pub fn cell<K: Kind>(&self, image: Image, column: Column<K>) -> Cell<K::Value<'a>> {
        self.input.columns[column.input()].cell(image.read_from as usize).map(K::narrow)
    }

    /// Writes a cell of one image.
    #[inline]
    #[track_caller]
    pub fn set<K: Kind>(&mut self, image: Image, column: Column<K>, value: impl ToCell<K>) {
        self.output.columns[column.output()].set(image.written_to as usize, value.to_cell());
    }

    /// Writes the same cell to every image.
    #[inline]
    #[track_caller]
    pub fn fill<K: Kind>(&mut self, column: Column<K>, value: impl ToCell<K>) {
        for image in self.images() {
            self.set(image, column, &value);
        }
    }

    /// Rewrites a column's value in every image, and so in the key. NULL and not-in-redo stay as they are.
    #[inline]
    #[track_caller]
    pub fn map<K: Kind, T: ToCell<K>>(&mut self, column: Column<K>, change: impl FnMut(K::Value<'a>) -> T) {
        self.derive(column, column, change);
    }

    /// As [`map`](Self::map), from one column to another.
    #[inline]
    #[track_caller]
    pub fn derive<K: Kind, L: Kind, T: ToCell<L>>(
        &mut self,
        from: Column<K>,
        to: Column<L>,
        mut derive: impl FnMut(K::Value<'a>) -> T,
    ) {
        for image in self.images() {
            self.set(image, to, self.cell(image, from).map(&mut derive));
        }
    }

    /// As [`derive`](Self::derive), where that can fail. `from` and `to` may be the same column.
    #[inline]
    #[track_caller]
    pub fn try_derive<K: Kind, L: Kind, T: ToCell<L>>(
        &mut self,
        from: Column<K>,
        to: Column<L>,
        mut derive: impl FnMut(K::Value<'a>) -> Result<T>,
    ) -> Result<()> {
        for image in self.images() {
            self.set(image, to, self.cell(image, from).try_map(&mut derive)?);
        }
        Ok(())
    }

    /// Makes the change an insert or a snapshot row of its after image, or a delete of its before
    /// image. Where it lacks that image, it takes the other.
    pub fn set_operation(&mut self, operation: Operation) {
        self.input.host.set_operation(self.change, operation.to_wit());
        let (before, after) = self.images_for(operation);
        let left_out = self.images().filter(|&image| ![before, after].contains(&Some(image)));
        self.output.unused_images.extend(left_out.map(|image| image.written_to));
        (self.operation, self.before, self.after) = (operation, before, after);
    }

    /// Adds a change after this one, and returns it to be written. It reads as this one does, and has
    /// the images that [`set_operation`](Self::set_operation) would leave.
    ///
    /// The plan must [`set_key`](crate::Plan::set_key), since the rows need keys that tell them apart.
    pub fn add_change(&mut self, operation: Operation) -> Row<'_> {
        let (before, after) = self.images_for(operation);
        let (before, after) = (before.map(|image| image.read_from), after.map(|image| image.read_from));
        let change = self.input.host.add_change(self.source, operation.to_wit(), before, after);
        let mut copy = |read_from| Image { read_from, written_to: self.output.copy_image(self.input, read_from) };
        let (before, after) = (before.map(&mut copy), after.map(&mut copy));
        Row { input: self.input, output: self.output, change, source: self.source, operation, before, after }
    }

    fn images_for(&self, operation: Operation) -> (Option<Image>, Option<Image>) {
        let before = self.before.or(self.after).filter(|_| operation.has_before());
        (before, self.after.or(self.before).filter(|_| operation.has_after()))
    }

    /// Sends the change to another topic. The plan must say that it [`routes`](crate::Plan::routes).
    ///
    /// If the topic depends on a column that an update can change, use [`route_between`](Self::route_between).
    pub fn route(&mut self, topic: &str) {
        self.route_between(Some(topic), Some(topic));
    }

    /// Names the topics to which the row belonged before the change and belongs after it; `None` leaves
    /// it where it was going. An update between two becomes a delete on the old and an insert on the new.
    pub fn route_between(&mut self, before: Option<&str>, after: Option<&str>) {
        self.input.host.route(self.change, before, after);
    }

    /// Adds a change to an output table after this one, and returns it to be written. Make them in the order of the
    /// changes that they follow.
    pub fn emit(&mut self, output: crate::Output, operation: Operation) -> OutputRow<'_> {
        self.output.emitted[output.0 as usize].add(output, self.source, operation)
    }

    /// Says that the plugin's output is wrong without the cells that the after image lacks.
    ///
    /// The engine then reads them from the database, undoes the call and repeats it. If it cannot, the pipeline stops,
    /// unless the row is gone by its commit or the operator accepts that.
    pub fn need_values(&mut self) {
        self.input.host.need_values(self.source);
    }

    /// Sets a Kafka header on the change's records.
    pub fn set_header(&mut self, header: Header, value: impl AsRef<[u8]>) {
        self.input.host.set_header(self.change, header.0, value.as_ref());
    }
}

/// Where the change came from. These are the same each time that a call is repeated.
impl<'a> Row<'a> {
    /// The change's own SCN.
    pub fn scn(&self) -> u64 {
        *self.entry(&self.input.origin.scns, host::Changes::scns)
    }

    /// The SCN at which its transaction committed.
    pub fn commit_scn(&self) -> u64 {
        *self.entry(&self.input.origin.commit_scns, host::Changes::commit_scns)
    }

    /// When the change was made, in UTC.
    pub fn time(&self) -> Moment {
        Moment::from_millis(*self.entry(&self.input.origin.times, host::Changes::times))
    }

    /// When its transaction committed, in UTC.
    pub fn commit_time(&self) -> Moment {
        Moment::from_millis(*self.entry(&self.input.origin.commit_times, host::Changes::commit_times))
    }

    /// Its transaction as `UNDO.SLOT.SEQUENCE`. A snapshot row has none.
    pub fn transaction(&self) -> Option<&'a str> {
        self.entry(&self.input.origin.transactions, host::Changes::transactions).as_deref()
    }

    /// The database user, if redo names one.
    pub fn user(&self) -> Option<&'a str> {
        self.entry(&self.input.origin.users, host::Changes::users).as_deref()
    }

    /// Whether it wrote a value that redo does not give, as a partial write of a LOB does. The after image's cells that
    /// are not in redo may then differ from what they were.
    pub fn has_unknown_write(&self) -> bool {
        *self.entry(&self.input.origin.unknown_writes, host::Changes::unknown_writes)
    }

    fn entry<T>(&self, list: &'a OnceCell<Vec<T>>, fetch: impl FnOnce(&host::Changes) -> Vec<T>) -> &'a T {
        &list.get_or_init(|| fetch(&self.input.host))[self.source as usize]
    }
}
