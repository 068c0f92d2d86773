//! `cargo xtask lint`.

use anyhow::Result;
use xtask::process::{self, cargo, command, root};
use xtask::tools::{conda, python_program};

pub fn run() -> Result<()> {
    process::run(cargo().args(["fmt", "--all", "--check"]))?;
    let opt_in = "--features=orefine-fuzz/driver";
    process::run(cargo().args(["clippy", "--locked", "--workspace", "--all-targets", opt_in, "--", "-D", "warnings"]))?;
    // A path dependency can be packaged only if it has a version, and its crate is not `publish = false`.
    process::read(cargo().args(["package", "--locked", "--workspace", "--no-verify", "--allow-dirty"]))?;
    check_dependencies()?;
    crate::plugins::lint()?;
    xtask::guest::lint_puppet()?;
    process::run(command(python_program("ruff")?).args(["check", "."]))?;
    process::run(command(python_program("ruff")?).args(["format", "--check", "."]))?;
    process::run(command(python_program("mypy")?).args(["--strict", "tests/tools/python", "tests/bench"]))?;
    crate::lint_sdks::run()
}

/// Holds the host's and the guests' dependencies to `deny.toml`. Security advisories are not checked here: they need
/// the internet, and a new one would fail a commit that has not changed.
fn check_dependencies() -> Result<()> {
    let cargo_deny = conda("cargo-deny", &["cargo-deny=0.19.0"])?.join("bin/cargo-deny");
    for manifest in ["Cargo.toml", "plugins/Cargo.toml"] {
        let mut deny = command(&cargo_deny);
        deny.args(["--locked", "--workspace", "--manifest-path", manifest, "check", "--config"])
            .arg(root().join("deny.toml"));
        // The two workspaces share the file, so each leaves some of its entries unused.
        deny.args([
            "--allow=license-not-encountered",
            "--allow=unmatched-skip",
            "--allow=unnecessary-skip",
            "--allow=unused-wrapper",
        ]);
        process::run(deny.args(["bans", "licenses", "sources"]))?;
    }
    Ok(())
}
