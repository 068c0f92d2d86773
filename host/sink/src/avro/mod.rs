//! Avro itself: the binary encoding, schemas, container files and reading. It knows no tables.

pub mod binary;
pub mod container;
pub mod decimal;
mod read;
mod schema;
mod sparse;

pub use read::Decoder;
pub use schema::{Schema, field, optional_field, record};
