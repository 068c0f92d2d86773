//! The config, the pipeline that joins the stages, and the commands.

mod cli;
mod codes;
mod commands;
mod logging;
mod output;

pub use cli::main;
