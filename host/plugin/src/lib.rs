//! The sandbox for orefine's plugins, and the only user of wasmtime.
//!
//! A [`Chain`] plans each table version through every plugin, then rewrites batches by those plans.
//!
//! | Module | Job |
//! |---|---|
//! | `chain` | the plugins in order, reloading, and where each column ends up |
//! | `plan` | what one plugin declares about one table |
//! | `step` | runs one plan over a table's rows: slicing, narrowing, `on_error` |
//! | `memory` | the state that plugins keep: sealing, the local cache, and when it is stale |
//! | `sandbox` | compiles, instantiates and limits guests |
//! | `imports` | the host's side of each interface in `wit/` |
//! | `grants` | the object store and HTTP |

mod chain;
pub mod codes;
mod config;
mod file;
mod grants;
mod imports;
mod manifest;
mod memory;
mod plan;
mod plugin;
mod sandbox;
mod step;

pub use chain::{Candidate, Chain, ChainOptions, ColumnUse, Loader, MessageKey, PluginSummary, SetAside, Steering};
pub use config::{Grants, HttpGrant, Limits, OnError, PluginConfig, S3Config, Settings};
pub use file::{PluginFile, bundled_names};
pub use grants::{CannedReply, check_store};
#[cfg(feature = "fuzzing")]
pub use imports::fuzz_cells;
pub use manifest::{Manifest, Setting};
pub use memory::{MapReport, StateReport, StoredPluginState, rebuild_record};
pub use plugin::inspect;

/// The state that this crate owns.
pub const NAMESPACES: &[&orefine_model::Namespace] =
    &[&chain::CHAIN_STATE, &chain::NAMES_STATE, &chain::DROPPED_STATE, &memory::STATE];
