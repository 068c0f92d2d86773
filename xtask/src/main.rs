//! The project's chores: `cargo xtask --help`.

mod lint;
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
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Test(args) => test::run(args),
        Chore::Lint => lint::run(),
    }
}
