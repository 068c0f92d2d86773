//! The handles by which a plugin reads and writes columns.

use std::marker::PhantomData;

use crate::ColumnId;

/// A column that a plan reads, writes or both. `K` is its [`Kind`](crate::Kind).
///
/// It belongs to the plan that made it: keep it in the value that `plan` returns.
pub struct Column<K> {
    id: ColumnId,
    input: Option<u32>,
    output: Option<u32>,
    kind: PhantomData<K>,
}

impl<K> Column<K> {
    /// `input` and `output` are places in the plan's lists of what it reads and writes.
    pub(crate) fn new(id: ColumnId, input: Option<usize>, output: Option<usize>) -> Self {
        let narrow = |place: Option<usize>| place.map(|place| place as u32);
        Self { id, input: narrow(input), output: narrow(output), kind: PhantomData }
    }

    /// For the calls of a plan that take a column of any kind.
    pub fn id(self) -> ColumnId {
        self.id
    }

    #[inline]
    #[track_caller]
    pub(crate) fn input(self) -> usize {
        self.input.expect("to read a column, plan it with `read` or `rewrite`") as usize
    }

    #[inline]
    #[track_caller]
    pub(crate) fn output(self) -> usize {
        self.output.expect("to write a column, plan it with `rewrite`, `replace` or `add`") as usize
    }
}

impl<K> Clone for Column<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Column<K> {}
