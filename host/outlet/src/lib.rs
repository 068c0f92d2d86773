//! What lies below every source: its tables, quarantine, commit order and batching.
//!
//! A [`Source`] has one or more producers of committed changes, such as LogMiner's assembler and the snapshot
//! reader. All write to one [`Outlet`], which knows nothing of where the changes come from. It gives each
//! transaction its place in the order, leaves out the tables that are set aside, and sends on batches, each with
//! the mark that holds once it is delivered. Through its [`Link`] a source hears back from the pipeline.

mod batcher;
mod gates;
mod outlet;
mod source;
#[cfg(test)]
mod tests;

pub use batcher::{ChangeHeader, TransactionSize};
pub use gates::{LateGate, is_quarantined, stored_quarantine};
pub use outlet::{BulkGate, Exposure, ExposureQuery, KeyColumns, Outlet, OutletOptions, Output};
pub use source::{Durable, Link, Run, Source};

/// The state that this crate owns.
pub const NAMESPACES: &[&orefine_model::Namespace] = &[&gates::STATE];
