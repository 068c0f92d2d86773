//! `cargo xtask seeds` and `cargo xtask campaign`, which hand their arguments to a program in `tests/`.

use anyhow::Result;
use xtask::process::{self, cargo};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(simulation: &str, args: Args) -> Result<()> {
    // Naming the whole workspace gives dependencies the features that the tests built them with.
    process::run(cargo().args(["build", "--quiet", "--workspace", "--bin", "simulate"]))?;
    let mut simulate = process::command(process::built_with("dev")?.join("simulate"));
    // No message of our own follows a failure, so that the count stays the last line.
    std::process::exit(simulate.arg(simulation).args(args.arguments).status()?.code().unwrap_or(1))
}
