//! `cargo xtask package`: installs as a user would, and uses the binary far from the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use xtask::guest::Toolchain;
use xtask::process::{self, built_with, cargo, command, root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// Install unoptimised binaries, which is quicker
    #[arg(long)]
    debug: bool,
}

pub fn run(args: Args) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let target = built_with("dev")?.with_file_name("install");
    // The two installs share a folder, so that the dependencies are compiled once.
    let install = |into: &Path| {
        let mut install = cargo();
        install.args(["install", "--locked", "--root"]).arg(into).arg("--target-dir").arg(&target);
        install.args(args.debug.then_some("--debug"));
        install
    };

    let from_git = scratch.path().join("from-git");
    let commit = process::read(command("git").args(["rev-parse", "HEAD"]))?;
    let url = format!("file://{}", root().display());
    process::run(install(&from_git).args(["--git", &url, "--rev", commit.trim(), "orefine"]))?;
    exercise(&from_git)?;

    let from_packages = scratch.path().join("from-packages");
    let package = unpack_packages(&scratch.path().join("packages"))?;
    process::run(install(&from_packages).arg("--path").arg(package))?;
    exercise(&from_packages)?;
    println!("Both installs ran the demo, and built and tested a new plugin.");
    Ok(())
}

/// Returns the binary's package, set up to take the libraries from their packages rather than from a registry.
fn unpack_packages(folder: &Path) -> Result<PathBuf> {
    // The install compiles them, which is what verifying would do.
    process::run(cargo().args(["package", "--workspace", "--locked", "--no-verify", "--quiet"]))?;
    let packages = built_with("dev")?.with_file_name("package");
    fs::create_dir_all(folder)?;
    let libraries = libraries()?;
    for name in libraries.iter().map(String::as_str).chain(["orefine"]) {
        let archive = packages.join(format!("{name}-{VERSION}.crate"));
        process::run(command("tar").arg("-xmzf").arg(archive).arg("-C").arg(folder))?;
    }
    let package = folder.join(format!("orefine-{VERSION}"));
    let patches: String =
        libraries.iter().map(|name| format!("{name} = {{ path = \"../{name}-{VERSION}\" }}\n")).collect();
    let manifest = package.join("Cargo.toml");
    // A package has no profiles. With the workspace's, `--debug` reuses what the first install compiled.
    let workspace = fs::read_to_string(root().join("Cargo.toml"))?;
    let profiles = &workspace[workspace.find("[profile.dev]").context("the workspace has no dev profile")?..];
    fs::write(&manifest, format!("{}\n[patch.crates-io]\n{patches}\n{profiles}", fs::read_to_string(&manifest)?))?;
    // This moves only the patched entries of the lock file.
    process::read(cargo().args(["metadata", "--format-version=1", "--manifest-path"]).arg(&manifest))?;
    Ok(package)
}

/// The names of the library crates that the binary is made of: `host/NAME` holds `orefine-NAME`.
fn libraries() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(root().join("host"))? {
        let entry = entry?;
        if entry.file_name() != "orefine" && entry.path().join("Cargo.toml").exists() {
            names.push(format!("orefine-{}", entry.file_name().display()));
        }
    }
    Ok(names)
}

fn exercise(installation: &Path) -> Result<()> {
    let rustc = Toolchain::find()?.rustc();
    let orefine = |arguments: &[&str]| -> Command {
        let mut orefine = command(installation.join("bin/orefine"));
        orefine.current_dir(installation).env("RUSTC", &rustc).args(arguments);
        orefine
    };
    let steps: [&[&str]; 5] = [
        &["demo"],
        &["explain", "CDC-2002"],
        &["plugin", "new", "fresh"],
        &["plugin", "build", "fresh"],
        &["plugin", "test", "fresh"],
    ];
    let outcome = steps.iter().try_for_each(|step| process::read(&mut orefine(step)).map(drop));
    outcome.with_context(|| format!("the binary in {} does not work", installation.display()))
}
