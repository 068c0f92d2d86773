//! The codes of faults in the process itself. Each has a runbook.

use orefine_model::Code;

/// A file, port or stream that a command needs cannot be used.
pub const ENVIRONMENT: Code = Code::new(5050);
