//! The project's chores: `cargo xtask --help`.

mod bench;
mod delegate;
mod fuzz;
mod lint;
mod lint_sdks;
mod package;
mod plugins;
mod test;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Chore {
    /// Run every test, fetching what they need; --core runs only those that need no service
    Test(test::Args),
    /// Replay seeded workloads, and compare the output with the simulator's model
    Seeds(delegate::Args),
    /// Run the binary against the simulator and Kafka under faults, and compare the topics with the model
    Campaign(delegate::Args),
    /// Run random plugins, DDL and config edits, and look for every value where the audit does not put it
    Leaks(delegate::Args),
    /// Run the binary against a real Oracle database, in Docker or one of yours, and probe the unconfirmed readings
    Oracle(delegate::Args),
    /// Measure speed and memory, each beside what it is compared with
    Bench(bench::Args),
    /// Fuzz the parsers with libFuzzer, which needs a C++ compiler
    Fuzz(fuzz::Args),
    /// Check formatting, lints and types in every language, and the dependencies' licences
    Lint,
    /// Prove that installs from git and from packages each give a binary that works outside the checkout
    Package(package::Args),
    /// Build the bundled plugins into host/plugin/bundled
    Plugins(plugins::Args),
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Test(args) => test::run(args),
        Chore::Seeds(args) => delegate::run("simulate", &["seeds"], args),
        Chore::Campaign(args) => delegate::run("simulate", &["campaign"], args),
        Chore::Leaks(args) => delegate::run("simulate", &["leaks"], args),
        Chore::Oracle(args) => delegate::run("real-oracle", &[], args),
        Chore::Bench(args) => bench::run(args),
        Chore::Fuzz(args) => fuzz::run(args),
        Chore::Lint => lint::run(),
        Chore::Package(args) => package::run(args),
        Chore::Plugins(args) => plugins::run(args),
    }
}
