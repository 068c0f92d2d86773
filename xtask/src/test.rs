//! `cargo xtask test`.

use anyhow::Result;
use xtask::process::{self, cargo};
use xtask::tools;

/// A unit test that needs Java has this in its name.
const NEEDS_JAVA: &str = "_in_java_";

#[derive(clap::Args)]
pub struct Args {
    /// Run only the host's tests whose names hold this text, and fetch only the tools that they use
    filter: Option<String>,
    /// Run only the host's unit tests, which start no service and need no tool but Cargo
    #[arg(long)]
    core: bool,
}

pub fn run(args: Args) -> Result<()> {
    let mut tests = cargo();
    tests.args(["test", "--locked", "--workspace", "--no-fail-fast"]);
    if args.core {
        return process::run(tests.args(["--lib", "--", "--skip", NEEDS_JAVA]).args(&args.filter));
    }

    // A test fetches a tool when it first uses it. A full run uses them all, so it fetches while the compiler works.
    let fetching = args.filter.is_none().then(|| std::thread::spawn(fetch_all_tools));
    process::run(cargo().args(["build", "--locked", "--workspace", "--all-targets"]))?;
    if let Some(fetching) = fetching {
        fetching.join().expect("fetching does not panic")?;
        crate::plugins::test()?;
    }
    // End-to-end tests spend much of their time waiting for a server.
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        tests.env("RUST_TEST_THREADS", (2 * std::thread::available_parallelism()?.get()).min(16).to_string());
    }
    process::run(tests.env("OREFINE_BIN", process::built_with("dev")?.join("orefine")).args(&args.filter))
}

fn fetch_all_tools() -> Result<()> {
    tools::python_program("python")?;
    tools::kafka_jars()?;
    tools::apicurio_jar()?;
    tools::promtool()?;
    tools::debezium_jars()?;
    tools::jdbc_sink_jars()?;
    tools::s3_server().map(drop)
}
