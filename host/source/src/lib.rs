//! Where LogMiner rows come from: Oracle and captures.

mod capture;
pub mod oracle;

#[doc(hidden)]
pub use capture::fuzz as fuzz_capture;
pub use capture::{CaptureSource, CaptureWriter};
