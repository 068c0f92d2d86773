//! LogMiner rows in, committed changes out. Nothing here uses the network or a clock.
//!
//! A row's text is parsed (`sql`) and decoded (`change`, `raw`) with the [`layout`] of its time. The
//! change then waits in its `transaction`, in memory or in the [`Spill`], until the [`Assembler`] sees
//! the commit and writes it to the outlet, together with the [`Checkpoint`] that a restart would go on from.

mod assembler;
mod change;
mod checkpoint;
mod codes;
mod config;
mod ddl;
#[doc(hidden)]
pub mod fuzzing;
mod journal;
pub mod layout;
pub mod raw;
mod spill;
mod sql;
mod transaction;

pub use assembler::{Assembler, Options, Withheld};
pub use checkpoint::{Checkpoint, SentCommit, ThreadPosition};
pub use config::{BufferConfig, JournalConfig};
pub use layout::{NewName, new_name};
pub use spill::{Sorted, Sorter, Spill};

/// The state that this crate owns.
pub const NAMESPACES: &[&orefine_model::Namespace] =
    &[&Checkpoint::STATE, &layout::STATE, &orefine_model::COLUMN_DEFAULTS, &journal::STATE];
