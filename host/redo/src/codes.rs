//! The codes of assembly. Each has a runbook in `docs/runbooks`.

use orefine_model::Code;

pub const JOURNAL_UNREADABLE: Code = Code::new(3004);
pub const UNDO_UNMATCHED: Code = Code::new(3150);
/// Also raised by the Oracle source, which sees a change of identity while it runs.
pub const OTHER_DATABASE: Code = Code::new(5003);
pub const SPILL_FULL: Code = Code::new(4001);
pub const TOO_LARGE: Code = Code::new(4002);
