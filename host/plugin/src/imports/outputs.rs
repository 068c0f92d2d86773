//! The changes that a call puts out for an output table, and the checks on them.

use orefine_model::{ColumnData, Op, Result, State, Table};

use super::{cells, types};
use crate::plugin::broken;
use crate::sandbox::wit::types::{Cells, Operation};
use crate::step::{Slice, StepRow, sides};

/// Each change is the place in the slice of the one that it follows, and its operation.
#[derive(Clone)]
pub(super) struct OutputCall {
    changes: Vec<(usize, Op)>,
    columns: Vec<ColumnData>,
}

impl OutputCall {
    pub fn empty(table: &Table) -> Self {
        let columns = table.columns.iter().map(|column| ColumnData::new(&column.data_type)).collect();
        Self { changes: Vec::new(), columns }
    }

    pub fn new(
        slice: &Slice,
        table: &Table,
        sources: &[u32],
        operations: Vec<Operation>,
        cells: Vec<Cells>,
    ) -> Result<Self> {
        let wrong = |what: &str| broken(format_args!("{}: {what}", table.name.table));
        let operations = operations.into_iter().map(types::operation_from_wit).collect::<Result<Vec<_>>>()?;
        if operations.len() != sources.len() || cells.len() != table.columns.len() {
            return Err(wrong("it needs an operation for each source, and cells for each column"));
        }
        if !sources.is_sorted() || sources.last().is_some_and(|&last| last as usize >= slice.range.len()) {
            return Err(wrong("its changes must follow those that came in, in their order"));
        }
        if operations.contains(&Op::Truncate) {
            return Err(wrong("only the host truncates an output table"));
        }
        let images: usize =
            operations.iter().map(|&op| sides(op)).map(|it| usize::from(it.0) + usize::from(it.1)).sum();
        let mut columns = Vec::new();
        for (index, (column, cells)) in table.columns.iter().zip(cells).enumerate() {
            let wrong = |what: &str| broken(format_args!("{}.{}: {what}", table.name.table, column.name));
            let data = cells::from_wit(&column.data_type, cells).map_err(wrong)?;
            let has = |state: State| data.states().contains(&(state as u8));
            if data.len() != images {
                return Err(wrong(&format!("it wrote {} cells for {images} images", data.len())));
            } else if !column.nullable && has(State::Null) {
                return Err(wrong("it put NULL there, and declared it required"));
            } else if table.key.contains(&index) && has(State::NotInRedo) {
                return Err(wrong("it is in the key, and has a cell that is not in redo"));
            }
            columns.push(data);
        }
        Ok(Self { changes: sources.iter().map(|&source| source as usize).zip(operations).collect(), columns })
    }

    /// Its rows, with a truncate for each one of the slice, and their cells.
    pub fn finish(mut self, slice: &Slice) -> (Vec<StepRow>, Vec<ColumnData>) {
        let truncates = slice.rows().iter().enumerate().filter(|(_, row)| row.op == Op::Truncate);
        self.changes.splice(..0, truncates.map(|(place, row)| (place, row.op)));
        self.changes.sort_by_key(|(place, _)| *place);
        let row = |(place, op): (usize, Op)| StepRow::new(slice.rows()[place].source, op, None);
        (self.changes.into_iter().map(row).collect(), self.columns)
    }
}
