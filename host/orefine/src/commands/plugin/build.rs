//! `orefine plugin build`. Each language's own tools do the work, and their messages pass through.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use orefine_model::settings::Size;
use orefine_model::{Error, Result};

use super::BUILD_FAILED;
use super::project::{self, COMPONENT, Language, Project, WORK_FOLDER, file_failed};
use crate::output;

const RUST_TARGET: &str = "wasm32-unknown-unknown";
const LOCK_FILES: [&str; 2] = ["Cargo.lock", "package-lock.json"];
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    project: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let size = build(&Project::open(&args.project)?)?;
    output::print(format_args!("Built {} ({size})", args.project.join(COMPONENT).display()))
}

/// Builds `file` if it is what a project makes, and is missing or older than the project's sources.
pub fn if_stale(file: &Path) -> Result<()> {
    let folder = file.parent().filter(|_| file.ends_with(COMPONENT));
    let Some(project) = folder.and_then(|folder| Project::open(&Path::new(".").join(folder)).ok()) else {
        return Ok(());
    };
    let built = project::modified(file);
    match project.newest_source() {
        _ if built.is_none() => tracing::info!("building {COMPONENT}"),
        Some((time, source)) if Some(time) > built => {
            tracing::info!("building, since {} has changed", source.display())
        }
        _ => return Ok(()),
    }
    build(&project).map(drop)
}

fn build(project: &Project) -> Result<Size> {
    let started = SystemTime::now();
    project.refresh_sdk()?;
    let built = match project.language {
        Language::Rust => build_rust(project)?,
        Language::Python => build_python(project)?,
        Language::Js => build_js(project)?,
    };
    // A pipeline that reloads must never see half a file.
    let (staged, component) = (project.root.join(WORK_FOLDER).join("staged.wasm"), project.root.join(COMPONENT));
    let size = fs::copy(&built, &staged).map_err(|error| file_failed("copy", &built, error))?;
    // A source that was edited during the build must count as newer, but not a lock file that the build wrote.
    let locks = LOCK_FILES.iter().filter_map(|name| project::modified(&project.root.join(name)));
    let time = locks.fold(started, SystemTime::max);
    let dated = fs::File::options().write(true).open(&staged).and_then(|file| file.set_modified(time));
    dated.and_then(|()| fs::rename(&staged, &component)).map_err(|error| file_failed("write", &component, error))?;
    Ok(Size(size))
}

fn build_rust(project: &Project) -> Result<PathBuf> {
    let rustc = std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let libraries = probe(project, &rustc, &["--print", "target-libdir", "--target", RUST_TARGET])
        .filter(|_| probe(project, "cargo", &["--version"]).is_some())
        .ok_or_else(|| {
            missing("Rust", format!("install it from https://rustup.rs, then run `rustup target add {RUST_TARGET}`"))
        })?;
    if !Path::new(&libraries).is_dir() {
        return Err(missing(
            &format!("Rust's {RUST_TARGET} target"),
            format!("run `rustup target add {RUST_TARGET}`, or set RUSTC to a compiler that has it"),
        ));
    }
    let options = ["build", "--release", "--lib", "--target", RUST_TARGET, "--message-format=json-render-diagnostics"];
    let messages = finish(command(project, "cargo").args(options).stdout(Stdio::piped()), "cargo")?;
    // Cargo reports the project's own library last.
    messages.lines().rev().find_map(wasm_artifact).ok_or_else(|| {
        Error::new(BUILD_FAILED, "cargo made no .wasm file")
            .with_remedy("put `crate-type = [\"cdylib\"]` under `[lib]` in Cargo.toml")
    })
}

fn wasm_artifact(message: &str) -> Option<PathBuf> {
    let message: serde_json::Value = serde_json::from_str(message).ok()?;
    let mut files = message["filenames"].as_array()?.iter().filter_map(|file| file.as_str());
    files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
}

fn build_python(project: &Project) -> Result<PathBuf> {
    // Debian ships `ensurepip` apart from Python, and `tomllib` came with 3.11.
    let is_usable = |python: &&str| probe(project, python, &["-c", "import ensurepip, tomllib"]).is_some();
    let python = ["python3", "python"].into_iter().find(is_usable).ok_or_else(|| {
        missing(
            "Python 3.11 or later, with venv,",
            "install it from https://www.python.org/downloads, or run `apt install python3 python3-venv`",
        )
    })?;
    run_sdk_script(project, python, "build.py")
}

fn build_js(project: &Project) -> Result<PathBuf> {
    let major = |version: String| version.strip_prefix('v')?.split('.').next()?.parse::<u32>().ok();
    if probe(project, "node", &["--version"]).and_then(major) < Some(20)
        || probe(project, NPM, &["--version"]).is_none()
    {
        return Err(missing("Node.js 20 or later, with npm,", "install it from https://nodejs.org"));
    }
    let stamp = project.root.join("node_modules/.orefine-installed");
    let wanted = || {
        let manifests = [
            project.root.join("package.json"),
            project.root.join("package-lock.json"),
            project.sdk().join("package.json"),
        ];
        manifests.map(|path| fs::read(path).unwrap_or_default()).concat()
    };
    if fs::read(&stamp).ok() != Some(wanted()) {
        finish(command(project, NPM).args(["install", "--no-audit", "--no-fund", "--loglevel=error"]), "npm")?;
        project::write(&stamp, wanted())?;
    }
    run_sdk_script(project, "node", "build.js")
}

fn run_sdk_script(project: &Project, interpreter: &str, script: &str) -> Result<PathBuf> {
    let built = project.root.join(WORK_FOLDER).join("built.wasm");
    tracing::info!("making a component, which takes some seconds");
    finish(command(project, interpreter).arg(project.sdk().join(script)).arg(&built), "the build")?;
    Ok(built)
}

/// A tool's output is progress, so all of it goes to standard error.
fn command(project: &Project, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(&project.root).stdin(Stdio::null()).stdout(std::io::stderr()).stderr(Stdio::inherit());
    command
}

/// What the program prints, if it exists and succeeds.
fn probe(project: &Project, program: impl AsRef<OsStr>, arguments: &[&str]) -> Option<String> {
    let output =
        command(project, program).args(arguments).stdout(Stdio::piped()).stderr(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn finish(command: &mut Command, name: &str) -> Result<String> {
    let output = command.output().map_err(|error| Error::new(BUILD_FAILED, format!("cannot start {name}: {error}")))?;
    if !output.status.success() {
        return Err(Error::new(BUILD_FAILED, format!("{name} failed ({})", output.status))
            .with_remedy("fix what the messages above name, and build again"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn missing(tool: &str, remedy: impl Into<String>) -> Error {
    Error::new(BUILD_FAILED, format!("{tool} is not installed")).with_remedy(remedy)
}
