//! The codes of faults in captures.

use orefine_model::{Code, Error};

pub const BAD_CAPTURE: Code = Code::new(3020);
pub const OTHER_CAPTURE: Code = Code::new(3021);
pub const OVERLAP_TOO_LONG: Code = Code::new(3151);
pub const LINE_TOO_LONG: Code = Code::new(4020);
pub const CANNOT_WRITE: Code = Code::new(4021);

pub fn bad(cause: impl Into<String>) -> Error {
    Error::new(BAD_CAPTURE, cause)
}
