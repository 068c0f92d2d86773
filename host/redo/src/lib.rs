//! Turns LogMiner's rows into committed changes. Nothing here uses the network or a clock, so a live database, a
//! capture and a test all drive the same code.
//!
//! LogMiner returns the rows of all transactions interleaved, with their values inside SQL text. That includes
//! transactions and statements that are later rolled back.
//!
//! - The [`Assembler`] takes those rows in order. It parses each (`sql`), decodes its values (`change`, [`raw`]) and
//!   holds the change in its open `transaction`. At the commit, it writes the changes that were not undone to the outlet.
//! - A [`layout::Catalog`] knows the columns that each table had at each point in redo, by following DDL (`ddl`). The
//!   database's own dictionary knows only today's.
//! - The [`Spill`] is encrypted scratch space on disk, for the transactions and LOBs that do not fit in memory.
//! - A [`Checkpoint`] says where a restart mines from, and which commits it must not send again. The `journal` can store
//!   long transactions with it, so that they need not be mined again.

mod assembler;
mod change;
mod checkpoint;
mod codes;
mod config;
mod ddl;
#[cfg(any(test, feature = "fuzzing"))]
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
