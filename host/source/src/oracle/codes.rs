//! The codes of the Oracle source. Each has a runbook.

use orefine_model::Code;

pub const UNREACHABLE: Code = Code::new(1001);
pub const STEP_REPEATED: Code = Code::new(1002);
pub const START_IS_GONE: Code = Code::new(2110);
pub const UNDO_LOST: Code = Code::new(2200);
pub const LOG_PURGED: Code = Code::new(2201);
pub const SNAPSHOT_AGED_OUT: Code = Code::new(4030);
pub const OUT_OF_REACH: Code = Code::new(4135);
pub const NO_CLIENT: Code = Code::new(5001);
pub const SET_UP: Code = Code::new(5002);
pub const OTHER_DATABASE: Code = Code::new(5003);
pub const UNEXPECTED: Code = Code::new(5004);
pub const LOGGING_OFF: Code = Code::new(5120);
pub const TABLE_IGNORED: Code = Code::new(5121);
pub const READ_RESTRICTED: Code = Code::new(5130);
pub const NO_TRIGGER: Code = Code::new(5200);
pub const SNAPSHOT_REFUSED: Code = Code::new(6020);
pub const IDS_SWAPPED: Code = Code::new(6120);
pub const RENAME_UNCLEAR: Code = Code::new(6200);
