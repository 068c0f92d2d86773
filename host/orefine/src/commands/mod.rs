//! One module for each command.

mod completions;
mod explain;

use orefine_model::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the runbook of an error code
    Explain(explain::Args),
    /// Print completions for a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Explain(args) => explain::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
