//! The command line, and the exit status.

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::logging::LoggingArgs;

/// Oracle change data capture, through WebAssembly plugins, to Avro on Kafka, exactly once.
#[derive(Parser)]
#[command(name = "orefine", version, after_help = "New here? Run `orefine demo`.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: LoggingArgs,
}

/// Exits with 0 when done, 1 when stopped with a code, and 2 on wrong usage or config.
pub fn main() -> ExitCode {
    let Cli { command, logging } = Cli::parse();
    logging.start(command.usual_log_level());
    match command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging.report(&error);
            ExitCode::from(if error.code().is_some() { 1 } else { 2 })
        }
    }
}
