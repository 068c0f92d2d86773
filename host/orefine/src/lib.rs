//! The config, the pipeline that joins the stages, and the commands.

mod cli;
mod codes;
mod commands;
mod config;
mod logging;
mod output;
mod pipeline;
mod signals;
mod state;
mod status;
mod worker;

pub use cli::main;
