//! Where LogMiner rows come from: Oracle and captures.

mod capture;
pub mod oracle;
mod position;

#[doc(hidden)]
pub use capture::fuzz as fuzz_capture;
pub use capture::{CaptureSource, CaptureWriter};
pub use position::{PositionReport, report_position, stored_mark};
