//! Many changes at once.

use super::call::{Input, Output};
use crate::{Column, Kind, Result, Row, ToCell, Verdict, host};

/// Some changes of one table version, in commit order.
///
/// Go over it as often as needed: once to gather values for a request, say, and once to write the answers.
pub struct Batch<'a> {
    input: &'a Input,
    output: &'a mut Output,
}

impl<'a> Batch<'a> {
    pub(super) fn new(input: &'a Input, output: &'a mut Output) -> Self {
        Self { input, output }
    }

    pub(crate) fn host(&self) -> &host::Changes {
        &self.input.host
    }

    /// The number of changes.
    pub fn len(&self) -> usize {
        self.input.operations.len()
    }

    /// Whether there is no change.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Visits each change as it came in. One that any visit drops stays dropped.
    #[inline]
    pub fn each(&mut self, mut visit: impl FnMut(&mut Row<'_>) -> Result<Verdict>) -> Result<()> {
        let mut next_image = 0;
        for change in 0..self.len() as u32 {
            let mut row = Row::incoming(self.input, self.output, change, &mut next_image);
            if visit(&mut row)? == Verdict::Drop {
                row.discard();
            }
        }
        Ok(())
    }

    /// Every value of a column, from before images and after images alike.
    #[track_caller]
    pub fn values<K: Kind>(&self, column: Column<K>) -> impl Iterator<Item = K::Value<'a>> + use<'a, K> {
        let cells = &self.input.columns[column.input()];
        (0..self.input.images).filter_map(|image| cells.cell(image).value()).map(K::narrow)
    }

    /// [`Row::map`] for every change.
    #[track_caller]
    pub fn map<K: Kind, T: ToCell<K>>(&mut self, column: Column<K>, mut change: impl FnMut(K::Value<'a>) -> T) {
        let (old, new) = (&self.input.columns[column.input()], &mut self.output.columns[column.output()]);
        for image in 0..self.input.images {
            new.set(image, old.cell(image).map(|value| change(K::narrow(value))).to_cell());
        }
    }

    /// [`Row::try_derive`] for every change.
    #[track_caller]
    pub fn try_derive<K: Kind, L: Kind, T: ToCell<L>>(
        &mut self,
        from: Column<K>,
        to: Column<L>,
        mut derive: impl FnMut(K::Value<'a>) -> Result<T>,
    ) -> Result<()> {
        let (old, new) = (&self.input.columns[from.input()], &mut self.output.columns[to.output()]);
        for image in 0..self.input.images {
            new.set(image, old.cell(image).try_map(|value| derive(K::narrow(value)))?.to_cell());
        }
        Ok(())
    }
}
