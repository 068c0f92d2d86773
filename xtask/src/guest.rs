//! Cargo for the guest workspace in `plugins/`, which builds for WebAssembly.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::process::{built_with, command, on_path, read, root, run};
use crate::tools;

const TARGET: &str = "wasm32-unknown-unknown";
const PUPPET: &str = "tests/guests/puppet";

/// Cargo in the guest workspace, for this machine's own target.
pub fn native_cargo() -> Result<Command> {
    in_workspace(Path::new("cargo"))
}

fn in_workspace(program: &Path) -> Result<Command> {
    let mut cargo = command(program);
    cargo.current_dir(root().join("plugins")).env("CARGO_TARGET_DIR", target_folder()?);
    Ok(cargo)
}

fn target_folder() -> Result<PathBuf> {
    Ok(built_with("dev")?.with_file_name("guest"))
}

/// Builds `tests/guests/puppet`, the plugin that tests the host, and returns its module.
pub fn puppet() -> Result<PathBuf> {
    run(Toolchain::find()?.cargo(Path::new("cargo"), "build")?.arg("--quiet").current_dir(root().join(PUPPET)))?;
    Ok(target_folder()?.join(TARGET).join("release/puppet.wasm"))
}

pub fn lint_puppet() -> Result<()> {
    run(native_cargo()?.current_dir(root().join(PUPPET)).args(["fmt", "--check"]))?;
    let toolchain = Toolchain::find()?;
    let mut clippy = toolchain.cargo(&toolchain.folder.join("cargo-clippy"), "clippy")?;
    run(clippy.current_dir(root().join(PUPPET)).args(["--", "-D", "warnings"]))
}

/// A compiler that has the standard library for WebAssembly.
pub struct Toolchain {
    /// Where its programs are; empty for those on the `PATH`.
    folder: PathBuf,
}

impl Toolchain {
    /// The usual compiler if it has the target, else conda-forge's, else the usual one after rustup has added it.
    pub fn find() -> Result<Self> {
        let usual = Self { folder: PathBuf::new() };
        if Path::new(usual.ask(&["--print", "target-libdir", "--target", TARGET])?.trim()).exists() {
            return Ok(usual);
        }
        if on_path("micromamba").is_some() || on_path("rustup").is_none() {
            let packages = ["rust=1.96.0", "rust-std-wasm32-unknown-unknown=1.96.0"];
            return Ok(Self { folder: tools::conda("rust-wasm-1.96.0", &packages)?.join("bin") });
        }
        run(command("rustup").args(["target", "add", TARGET]))?;
        Ok(usual)
    }

    pub fn rustc(&self) -> PathBuf {
        self.folder.join("rustc")
    }

    /// Two builds of the same sources give the same bytes if this is the same.
    pub fn identity(&self) -> Result<String> {
        let parts = [
            self.ask(&["--version"])?,
            self.ask(&["--print", "host-tuple"])?,
            read(command("cargo").arg("--version"))?,
        ];
        Ok(parts.map(|part| part.trim().to_owned()).join(", "))
    }

    /// Builds packages of the guest workspace, and returns their modules in the same order.
    pub fn build(&self, packages: &[&str]) -> Result<Vec<PathBuf>> {
        let mut cargo = self.cargo(Path::new("cargo"), "build")?;
        run(cargo.args(packages.iter().flat_map(|package| ["--package", package])))?;
        let folder = target_folder()?.join(TARGET).join("release");
        Ok(packages.iter().map(|package| folder.join(package.replace('-', "_")).with_extension("wasm")).collect())
    }

    pub fn clippy(&self) -> Result<()> {
        run(self.cargo(&self.folder.join("cargo-clippy"), "clippy")?.args(["--workspace", "--", "-D", "warnings"]))
    }

    fn cargo(&self, program: &Path, subcommand: &str) -> Result<Command> {
        let mut cargo = in_workspace(program)?;
        cargo.env("RUSTC", self.rustc()).env("CARGO_ENCODED_RUSTFLAGS", self.path_remappings()?.join("\x1f"));
        cargo.env_remove("CARGO").args([subcommand, "--locked", "--release", "--target", TARGET]);
        Ok(cargo)
    }

    /// Panic messages hold source paths, which would otherwise name this machine's folders and registry.
    fn path_remappings(&self) -> Result<Vec<String>> {
        read(native_cargo()?.args(["fetch", "--locked", "--target", TARGET]))?;
        let home = || env::home_dir().map(|home| home.join(".cargo"));
        let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(home).context("set CARGO_HOME")?;
        let mut flags = Vec::new();
        for registry in fs::read_dir(cargo_home.join("registry/src")).into_iter().flatten() {
            flags.push(format!("--remap-path-prefix={}=crates", registry?.path().display()));
        }
        flags.sort();
        // Where the standard library's source is installed, the compiler names that instead of this.
        let version = self.ask(&["--version", "--verbose"])?;
        let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: ")).unwrap_or("unknown");
        let sysroot = self.ask(&["--print", "sysroot"])?;
        flags.push(format!("--remap-path-prefix={}/lib/rustlib/src/rust=/rustc/{commit}", sysroot.trim()));
        Ok(flags)
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        read(command(self.rustc()).args(arguments))
    }
}
