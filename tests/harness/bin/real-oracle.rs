//! The program behind `cargo xtask oracle`.

use clap::Parser;
use orefine_tests::real_oracle::{Args, run};

fn main() -> anyhow::Result<()> {
    run(&Args::parse())
}
