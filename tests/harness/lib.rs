//! Test services and helpers for the end-to-end tests.
//!
//! Helpers panic when something is amiss, so a missing service fails a test and never skips it.

mod apicurio;
pub mod campaign;
mod kafka;
pub mod leaks;
pub mod polling;
mod postgres;
pub mod real_oracle;
mod registry;
mod s3;
pub mod seeds;
mod server;
mod topics;
pub mod workers;
mod workspace;

pub use apicurio::Apicurio;
pub use kafka::Kafka;
pub use postgres::Postgres;
pub use registry::Registry;
pub use s3::S3;
pub use server::{Server, free_port, unique_name, wait_until};
pub use topics::{Record, python};
pub use workspace::{Outcome, Running, Workspace, binary, files_under};
