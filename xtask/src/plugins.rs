//! `cargo xtask plugins`, and the guest workspace's part of `lint` and `test`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ring::digest;
use xtask::guest::{Toolchain, native_cargo};
use xtask::process::{self, root};

const BUNDLED: [&str; 11] = [
    "carry",
    "columns",
    "explode",
    "filter",
    "lob-compress",
    "lob-extract",
    "lob-offload",
    "lookup",
    "mask",
    "policy",
    "route",
];

#[derive(clap::Args)]
pub struct Args {
    /// Change nothing, and fail if the committed files are stale
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> Result<()> {
    let toolchain = Toolchain::find()?;
    let folder = root().join("host/plugin/bundled");
    let mut modules = Vec::new();
    for (name, built) in BUNDLED.iter().zip(toolchain.build(&BUNDLED)?) {
        modules.push((folder.join(name).with_extension("wasm"), fs::read(built)?));
    }
    let stamp = Stamp { sources: hash_sources()?, toolchain: toolchain.identity()? };
    let stamp_path = folder.join("sources.txt");
    if args.check {
        return check(&modules, &stamp, &stamp_path)
            .context("the bundled plugins are stale: run `cargo xtask plugins`");
    }
    for (path, module) in modules.iter().filter(|(path, module)| fs::read(path).ok().as_ref() != Some(module)) {
        println!("{}: {} KiB", path.display(), module.len() / 1024);
        fs::write(path, module)?;
    }
    Ok(fs::write(stamp_path, format!("{}\n{}\n", stamp.sources, stamp.toolchain))?)
}

/// What the committed files were built from, and with.
struct Stamp {
    sources: String,
    toolchain: String,
}

fn check(modules: &[(PathBuf, Vec<u8>)], stamp: &Stamp, stamp_path: &Path) -> Result<()> {
    let committed = fs::read_to_string(stamp_path).with_context(|| stamp_path.display().to_string())?;
    let mut lines = committed.lines();
    ensure!(lines.next() == Some(&stamp.sources), "their sources have changed");
    if lines.next() != Some(&stamp.toolchain) {
        println!("The sources match. The bytes are not compared, since another toolchain built the committed files.");
        return Ok(());
    }
    for (path, module) in modules {
        ensure!(fs::read(path).ok().as_ref() == Some(module), "{} is not what its sources build", path.display());
    }
    Ok(())
}

fn hash_sources() -> Result<String> {
    let workspace = root().join("plugins");
    let mut files = Vec::new();
    for part in ["Cargo.lock", "Cargo.toml", "documents", "masking", "sdk"].iter().chain(&BUNDLED) {
        find_sources(&workspace.join(part), &mut files)?;
    }
    files.sort();
    let mut hash = digest::Context::new(&digest::SHA256);
    for file in files {
        let content = fs::read_to_string(&file)?.replace("\r\n", "\n");
        hash.update(format!("{}\0{content}\0", file.strip_prefix(&workspace)?.display()).as_bytes());
    }
    Ok(format!("sha256:{}", const_hex::encode(hash.finish())))
}

/// Leaves out documents, and code that is only for tests.
fn find_sources(path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    if ["target", "testing", "tests", "tests.rs", "sdk/Cargo.lock"].iter().any(|name| path.ends_with(name)) {
        return Ok(());
    }
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| find_sources(&entry?.path(), files));
    }
    if path.extension().is_some_and(|extension| ["lock", "rs", "toml", "wit"].iter().any(|kind| extension == *kind)) {
        files.push(path.to_owned());
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    process::run(native_cargo()?.args(["fmt", "--all", "--check"]))?;
    process::run(native_cargo()?.args(["clippy", "--locked", "--workspace", "--all-targets", "--", "-D", "warnings"]))?;
    // Some of the SDK is compiled only for WebAssembly.
    Toolchain::find()?.clippy()
}

pub fn test() -> Result<()> {
    process::run(native_cargo()?.args(["test", "--locked", "--workspace", "--no-fail-fast"]))?;
    run(Args { check: true })
}
