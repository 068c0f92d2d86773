//! LogMiner rows in, committed changes out.

mod ddl;
pub mod layout;
pub mod raw;

pub use layout::distrust_layouts;
