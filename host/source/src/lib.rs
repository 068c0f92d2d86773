//! Where LogMiner rows come from: Oracle and captures.

mod capture;
pub mod oracle;
mod position;

#[doc(hidden)]
pub use capture::fuzz as fuzz_capture;
pub use capture::{CaptureSource, CaptureWriter};
pub use position::{PositionReport, report_position, stored_mark};

/// The state that this crate owns.
pub const NAMESPACES: &[&orefine_model::Namespace] = &[
    &capture::extent::STATE,
    &oracle::mine::Memory::STATE,
    &oracle::mine::Resumptions::STATE,
    &oracle::pdbs::Pdbs::STATE,
    &oracle::poll::TABLE_STATE,
    &oracle::Exclusions::STATE,
    &oracle::PROGRESS_STATE,
    &oracle::PAUSE_STATE,
    &oracle::REPAIR_STATE,
];
