//! The codes of faults in layouts and DDL.

use orefine_model::Code;

pub const DDL_NOT_UNDERSTOOD: Code = Code::new(6050);
pub const LAYOUT_UNKNOWN: Code = Code::new(6051);
pub const BAD_SCRIPT: Code = Code::new(6052);
pub const LAYOUT_DIFFERS: Code = Code::new(6140);
