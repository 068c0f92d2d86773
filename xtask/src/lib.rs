//! What `cargo xtask` and the tests share.
//!
//! - [`process`] runs other programs from the root of the checkout, and finds what Cargo has built.
//! - [`tools`] fetches outside programs, such as Kafka and Python, into a cache folder when they are first used.
//! - [`guest`] builds plugins for WebAssembly, with a [`guest::Toolchain`] that has that target.

pub mod guest;
pub mod process;
pub mod tools;
