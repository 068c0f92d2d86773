//! `cargo xtask bench`, which builds for release and runs `tests/bench`.

use anyhow::Result;
use xtask::process::{self, cargo, command};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    process::run(cargo().args(["build", "--release", "--workspace"]))?;
    let built = process::built_with("release")?;
    process::run(command(built.join("orefine-bench")).env("OREFINE_BIN", built.join("orefine")).args(args.arguments))
}
