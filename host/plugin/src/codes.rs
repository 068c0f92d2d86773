//! This crate's error codes. Each has a runbook in `docs/runbooks`.

use orefine_model::Code;

pub const STORE_UNAVAILABLE: Code = Code::new(1020);
pub const TRY_LATER: Code = Code::new(1021);

pub const VALUE_UNAVAILABLE: Code = Code::new(4131);
pub const STREAMED_TOO_LATE: Code = Code::new(4170);

pub const UNLOADABLE: Code = Code::new(7001);
pub const NOT_THE_PINNED_FILE: Code = Code::new(7002);
pub const NO_PLAN: Code = Code::new(7003);
pub const FAILED: Code = Code::new(7004);
pub const OVER_LIMIT: Code = Code::new(7005);
pub const BROKEN_CONTRACT: Code = Code::new(7006);
pub const DENIED: Code = Code::new(7007);
pub const OTHER_CHAIN: Code = Code::new(7010);
pub const STORE_REFUSED: Code = Code::new(7011);
pub const STATE_UNREADABLE: Code = Code::new(7150);
pub const STATE_NOT_BUILT: Code = Code::new(7151);
pub const STATE_TOO_LARGE: Code = Code::new(7152);
pub const UNFIT_TOPIC: Code = Code::new(7170);
pub const TOO_MANY_DROPPED: Code = Code::new(7171);
pub const CREDENTIALS_REFUSED: Code = Code::new(7172);
pub const SANDBOX_UNAVAILABLE: Code = Code::new(7173);
