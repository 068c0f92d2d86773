//! The project's chores: `cargo xtask --help`.

mod lint;
mod plugins;
mod test;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Chore {
    /// Run every test, fetching what they need
    Test(test::Args),
    /// Check formatting, lints and types in every language
    Lint,
    /// Build the bundled plugins into host/plugin/bundled
    Plugins(plugins::Args),
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Test(args) => test::run(args),
        Chore::Lint => lint::run(),
        Chore::Plugins(args) => plugins::run(args),
    }
}
