//! The codes that the commands themselves stop with. Each has a runbook.

use orefine_model::Code;

/// A file, port or stream that a command needs cannot be used.
pub const ENVIRONMENT: Code = Code::new(5050);
/// `verify` found a topic that differs from its table, or could not compare them.
pub const COPY_DIFFERS: Code = Code::new(3050);
/// A repair could not be finished, since the pipeline is not running or did not do its part.
pub const REPAIR_UNFINISHED: Code = Code::new(3135);
/// A repair did all that it can, and that may not be enough.
pub const REPAIR_PARTIAL: Code = Code::new(3136);
/// `reload` got no result from a running pipeline.
pub const NO_ANSWER: Code = Code::new(5190);
pub const RELOAD_REFUSED: Code = Code::new(7190);
/// Some dead letters' rows could not be sent again or deleted.
pub const RETRY_PARTIAL: Code = Code::new(3170);
