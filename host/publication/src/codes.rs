//! This crate's error codes. Each has a runbook in `docs/runbooks`.

use orefine_model::Code;

pub const WOULD_REVEAL: Code = Code::new(7008);
pub const WOULD_STRAND: Code = Code::new(7009);
pub const BULK_CHANGE: Code = Code::new(7130);
