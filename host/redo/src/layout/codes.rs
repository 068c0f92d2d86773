//! The codes of faults in layouts and DDL.

use orefine_model::Code;

pub const DDL_NOT_UNDERSTOOD: Code = Code::new(6050);
pub const LAYOUT_UNKNOWN: Code = Code::new(6051);
/// The way on from a layout that is not known, which costs no other table a change.
pub const READ_THE_TABLE_AGAIN: &str =
    "set `on_table_fault = \"quarantine\"` in [source], start again, and run `orefine verify --repair` for the table";
pub const BAD_SCRIPT: Code = Code::new(6052);
pub const LAYOUT_DIFFERS: Code = Code::new(6140);
