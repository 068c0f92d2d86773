//! `cargo xtask seeds`, `campaign` and `oracle`, which hand their arguments to a program in `tests/`.

use anyhow::Result;
use xtask::process::{self, cargo};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(program: &str, subcommand: &[&str], args: Args) -> Result<()> {
    // Naming the whole workspace gives dependencies the features that the tests built them with.
    process::run(cargo().args(["build", "--quiet", "--workspace", "--bin", program]))?;
    let mut command = process::command(process::built_with("dev")?.join(program));
    // No message of our own follows a failure, so that the count stays the last line.
    std::process::exit(command.args(subcommand).args(args.arguments).status()?.code().unwrap_or(1))
}
