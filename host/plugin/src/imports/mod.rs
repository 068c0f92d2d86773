//! The host's side of each interface in `wit/`. Nothing that a guest passes here is trusted.

mod cells;
mod changes;
mod content;
mod lob_value;
mod outputs;
mod plans;
mod remembering;
mod services;
mod startup;
mod types;

#[cfg(feature = "fuzzing")]
pub use cells::fuzzing::fuzz_cells;
pub(crate) use changes::ChangesCall;
pub(crate) use content::LobResource;
pub(crate) use lob_value::LobCall;
pub(crate) use startup::Setup;

use crate::sandbox::{InstanceState, wit};

/// An error ends the guest's call.
type HostResult<T = ()> = wasmtime::Result<T>;

/// What a handle or a small entry costs the host, charged to `limits.output`.
const ENTRY_SIZE: usize = 128;

impl wit::types::Host for InstanceState {}
impl wit::schema::Host for InstanceState {}
impl wit::startup::Host for InstanceState {}
impl wit::content::Host for InstanceState {}
impl wit::row_host::Host for InstanceState {}
impl wit::lob_host::Host for InstanceState {}
