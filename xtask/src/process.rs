//! Running other programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the checkout")
}

/// A command that runs in the checkout.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    // Build scripts watch these, so what `cargo run` set for this program would make them all run again.
    for (name, _) in env::vars_os() {
        let set_by_cargo = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        if name.to_str().is_some_and(set_by_cargo) {
            command.env_remove(name);
        }
    }
    command
}

pub fn cargo() -> Command {
    command("cargo")
}

/// Runs to the end, showing the output, and fails unless the program succeeds.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", describe(command)))?;
    ensure!(status.success(), "{} failed: {status}", describe(command));
    Ok(())
}

/// Runs to the end and returns standard output. A failure shows all that the program printed.
pub fn read(command: &mut Command) -> Result<String> {
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot start {}", describe(command)))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{} failed: {}\n{stdout}{stderr}", describe(command), output.status);
    Ok(stdout.into_owned())
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    format!("`{}`", words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
}

/// The folder in which cargo puts what it builds with `profile`.
pub fn built_with(profile: &str) -> Result<PathBuf> {
    let metadata: serde_json::Value =
        serde_json::from_str(&read(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?)?;
    let target = metadata["target_directory"].as_str().context("cargo names no target folder")?;
    Ok(Path::new(target).join(if profile == "dev" { "debug" } else { profile }))
}

/// Builds `orefine` with `profile` and returns its path.
pub fn build_binary(profile: &str) -> Result<PathBuf> {
    // Naming the whole workspace gives dependencies the features that the tests built them with.
    run(cargo().args(["build", "--quiet", "--workspace", "--bin", "orefine", "--profile", profile]))?;
    Ok(built_with(profile)?.join("orefine"))
}
