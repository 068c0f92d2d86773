//! `orefine completions`.

use clap::CommandFactory;
use orefine_model::Result;

use crate::cli::Cli;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "orefine", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end())
}
