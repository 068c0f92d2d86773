//! The codes of faults in layouts and DDL.

use orefine_model::Code;

pub const DDL_NOT_UNDERSTOOD: Code = Code::new(6050);
pub const LAYOUT_UNKNOWN: Code = Code::new(6051);
/// The remedy for an unknown layout. Following it loses no change of any other table.
pub const READ_THE_TABLE_AGAIN: &str =
    "set `on_table_fault = \"quarantine\"` in [source], start again, and run `orefine verify --repair` for the table";
pub const BAD_SCRIPT: Code = Code::new(6052);
pub const LAYOUT_DIFFERS: Code = Code::new(6140);
