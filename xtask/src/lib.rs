//! What the chores and the tests share: running programs, and fetching them into a cache folder.

pub mod guest;
pub mod process;
pub mod tools;
