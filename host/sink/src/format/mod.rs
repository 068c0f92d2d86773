//! Changes as Avro records. A table version is compiled once to fields that write their bytes directly.

mod address;
mod debezium;
mod defaults;
mod deletion;
mod encoder;
mod envelope;
pub(crate) mod field;
mod flat;
pub(crate) mod layout;
pub(crate) mod names;
#[cfg(test)]
mod properties;
mod row;
mod settings;
mod stream;
#[cfg(test)]
mod tests;
mod transactions;
mod types;
pub(crate) mod value;
pub(crate) mod wire;

pub(crate) use address::address;
pub(crate) use deletion::{Deletion, ValueShape};
pub use encoder::Encoder;
pub(crate) use layout::{OP_FIELD, POSITION_FIELD, key_columns};
pub(crate) use names::flat_namespace;
pub(crate) use settings::FormatSettings;
pub use stream::{Headers, Output, Record};
pub(crate) use stream::{Stream, StreamContent, confluent_frame};
