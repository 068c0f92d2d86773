//! Columns as they cross the boundary: a state for each image, and flat lists of values.

mod input;
mod output;

pub(crate) use input::InputColumn;
pub(crate) use output::OutputColumn;

pub(crate) const VALUE: u8 = 0;
const NULL: u8 = 1;
const NOT_IN_REDO: u8 = 2;
