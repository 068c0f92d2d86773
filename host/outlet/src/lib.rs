//! Turns the committed changes of any source into batches. It knows nothing of where the changes come from.
//!
//! - A [`Source`] defines the captured tables and then writes changes. It may have several producers of them, such as
//!   LogMiner's assembler and the snapshot reader.
//! - All producers write to one [`Outlet`]. It numbers the transactions in commit order and packs their changes into
//!   batches. It leaves out the tables that are in quarantine, and the changes that a snapshot already covers. Each
//!   batch gets the mark from which a restart resumes once that batch is delivered.
//! - A [`Link`] is how a running source hears back from the pipeline: of a request to stop, of an operator's signal, and
//!   of the newest mark that is [`Durable`].
//! - A [`LateGate`] lets a later stage, such as the plugins or the sink, put a table in quarantine.
//!
//! To write a new source, implement [`Source`] and read [`Outlet`].

mod batcher;
mod gates;
mod outlet;
mod source;
#[cfg(test)]
mod tests;

pub use batcher::{ChangeHeader, TransactionSize};
pub use gates::{LateGate, is_quarantined, stored_quarantine};
pub use outlet::{BatchOutput, BulkGate, Exposure, ExposureQuery, KeyColumns, Outlet, OutletOptions};
pub use source::{Durable, Link, Run, Source};

/// The state that this crate owns.
pub const NAMESPACES: &[&orefine_model::Namespace] = &[&gates::STATE];
