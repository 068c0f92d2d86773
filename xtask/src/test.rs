//! `cargo xtask test`.

use anyhow::Result;
use xtask::process::{self, cargo};
use xtask::tools;

#[derive(clap::Args)]
pub struct Args {
    /// Run only the host's tests whose names hold this text
    filter: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    // Fetching mostly waits for the network, so it goes on while the compiler works.
    let fetching = std::thread::spawn(|| -> Result<()> {
        tools::python_program("python")?;
        tools::kafka_jars()?;
        tools::apicurio_jar()?;
        tools::promtool()?;
        tools::debezium_jars()?;
        tools::jdbc_sink_jars()?;
        tools::s3_server().map(drop)
    });
    process::run(cargo().args(["build", "--locked", "--workspace", "--all-targets"]))?;
    fetching.join().expect("fetching does not panic")?;
    if args.filter.is_none() {
        crate::plugins::test()?;
    }
    let mut tests = cargo();
    // End-to-end tests spend much of their time waiting for a server.
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        tests.env("RUST_TEST_THREADS", (2 * std::thread::available_parallelism()?.get()).min(16).to_string());
    }
    tests.env("OREFINE_BIN", process::built_with("dev")?.join("orefine"));
    process::run(tests.args(["test", "--locked", "--workspace", "--no-fail-fast"]).args(&args.filter))
}
