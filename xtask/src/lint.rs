//! `cargo xtask lint`.

use anyhow::Result;
use xtask::process::{self, cargo, command};
use xtask::tools::python_program;

pub fn run() -> Result<()> {
    process::run(cargo().args(["fmt", "--all", "--check"]))?;
    let opt_in = "--features=orefine-fuzz/driver";
    process::run(cargo().args(["clippy", "--locked", "--workspace", "--all-targets", opt_in, "--", "-D", "warnings"]))?;
    // A path dependency can be packaged only if it has a version, and its crate is not `publish = false`.
    process::read(cargo().args(["package", "--locked", "--workspace", "--no-verify", "--allow-dirty"]))?;
    crate::plugins::lint()?;
    xtask::guest::lint_puppet()?;
    process::run(command(python_program("ruff")?).args(["check", "."]))?;
    process::run(command(python_program("ruff")?).args(["format", "--check", "."]))?;
    process::run(command(python_program("mypy")?).args(["--strict", "tests/python", "tests/bench"]))?;
    crate::lint_sdks::run()
}
