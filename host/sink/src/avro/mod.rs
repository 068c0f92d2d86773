//! Avro itself: the binary encoding, schemas, container files and reading. It knows no tables.

pub mod binary;
pub mod container;
pub mod decimal;
pub mod names;
mod read;
mod schema;
mod shape;
mod sparse;

pub use read::AvroDecoder;
pub use schema::{Schema, field, optional_field, record};
pub use shape::AvroShape;
