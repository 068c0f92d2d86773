//! `orefine plugin test`: the production pipeline on a capture, with a file for a sink.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use console::style;
use orefine_model::{Error, Result};
use orefine_plugin::{CannedReply, ChainOptions, PluginFile};

use super::project::{self, file_failed};
use super::{TEST_FAILED, build, difference};
use crate::commands::replay::JsonLines;
use crate::config::Config;
use crate::output::print;
use crate::pipeline::{Controls, Pipeline};

const CONFIG: &str = "orefine.toml";
const EXPECTED: &str = "expected.jsonl";
const REPLIES: &str = "replies.toml";

#[derive(clap::Args)]
pub struct Args {
    /// A capture, or a project, which stands for each capture in its `tests` folder
    #[arg(value_name = "FOLDER", default_value = ".")]
    folders: Vec<PathBuf>,
    /// The config whose plugins run [default: the orefine.toml in the capture, or the nearest above it]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Accept the output, and write it to each capture's expected.jsonl
    #[arg(long)]
    bless: bool,
}

pub fn run(args: Args) -> Result<()> {
    let captures = args.folders.iter().map(|folder| captures_in(folder)).collect::<Result<Vec<_>>>()?.concat();
    let mut failures = 0;
    for capture in &captures {
        let config = load_config(args.config.as_deref(), capture)?;
        let fault = match transform(&config, canned_replies(capture)?) {
            Err(error) if error.code().is_none() => return Err(error),
            Err(error) => Some(error.to_string()),
            Ok(output) if args.bless => project::write(&capture.join(EXPECTED), output).map(|()| None)?,
            Ok(output) => compare(capture, &output)?,
        };
        let verdict = match fault {
            Some(_) => style("FAILED").red(),
            None => style(if args.bless { "blessed" } else { "ok" }).green(),
        };
        print(format_args!("{} ... {verdict}", capture.strip_prefix(".").unwrap_or(capture).display()))?;
        if let Some(fault) = fault {
            print(fault)?;
            failures += 1;
        }
    }
    if failures > 0 {
        return Err(Error::new(TEST_FAILED, format!("{failures} of {} captures failed", captures.len()))
            .with_remedy("fix the plugin, or accept new output with `orefine plugin test --bless`"));
    }
    Ok(())
}

pub fn captures_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_capture = |folder: &Path| ["schema.sql", EXPECTED].iter().any(|file| folder.join(file).is_file());
    if is_capture(folder) {
        return Ok(vec![folder.to_owned()]);
    }
    let entries = fs::read_dir(folder.join("tests")).into_iter().flatten().flatten();
    let mut captures: Vec<_> = entries.map(|entry| entry.path()).filter(|path| is_capture(path)).collect();
    captures.sort();
    if captures.is_empty() {
        return Err(Error::usage("this is neither a capture nor a project with captures in `tests`")
            .at(folder.display())
            .with_remedy("run this in a folder that `orefine plugin new` made, or name a capture"));
    }
    Ok(captures)
}

/// The config for a capture, once each of its plugins that is a stale project's has been built.
pub fn load_config(named: Option<&Path>, capture: &Path) -> Result<Config> {
    let config = match named {
        Some(path) => Config::load(path)?,
        None => Config::load(&nearest_config(capture)?)?,
    };
    if config.plugins.is_empty() {
        return Err(config.error("there is no plugin to test", "add [[plugin]] with `use = \"./plugin.wasm\"`"));
    }
    for plugin in &config.plugins {
        if let PluginFile::Path(file) = &plugin.file {
            build::if_stale(file)?;
        }
    }
    Ok(config.with_capture(capture))
}

fn nearest_config(capture: &Path) -> Result<PathBuf> {
    let capture = fs::canonicalize(capture).map_err(|error| file_failed("find", capture, error))?;
    capture.ancestors().map(|folder| folder.join(CONFIG)).find(|path| path.is_file()).ok_or_else(|| {
        Error::usage(format!("there is no {CONFIG} in or above {}", capture.display()))
            .with_remedy("name the config with -c")
    })
}

pub fn canned_replies(capture: &Path) -> Result<Vec<CannedReply>> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Replies {
        #[serde(default)]
        reply: Vec<CannedReply>,
    }
    let path = capture.join(REPLIES);
    let replies = toml::from_str::<Replies>(&read_if_present(&path)?.unwrap_or_default());
    replies
        .map(|replies| replies.reply)
        .map_err(|error| Error::usage(error.to_string().trim_end().replace('\n', "\n  ")).at(path.display()))
}

/// Keeps plugins from touching the network or a store, and shows what they have to say.
pub fn offline(options: &mut ChainOptions, replies: Vec<CannedReply>) {
    options.show_guest_messages = true;
    options.discard_store_writes = true;
    options.canned_http = Some(replies);
}

fn transform(config: &Config, replies: Vec<CannedReply>) -> Result<String> {
    let (controls, mut lines) = (Controls { is_preview: true, ..Controls::default() }, Vec::new());
    // Do not retry transient faults. A canned reply never changes, so the retries would never end.
    controls.abort.request();
    Pipeline::open_with(config, &controls, |options| offline(options, replies))?
        .run(&mut JsonLines::new(&mut lines))?;
    Ok(with_relative_urls(&String::from_utf8_lossy(&lines), &config.path))
}

/// A folder store's URLs hold the project's path, which differs from machine to machine.
fn with_relative_urls(output: &str, config: &Path) -> String {
    let config = fs::canonicalize(config).ok();
    match config.as_deref().and_then(Path::parent).and_then(|folder| url::Url::from_directory_path(folder).ok()) {
        Some(url) => output.replace(url.as_str(), "file:./"),
        None => output.to_owned(),
    }
}

/// What is wrong with `output`, if anything.
fn compare(capture: &Path, output: &str) -> Result<Option<String>> {
    Ok(match read_if_present(&capture.join(EXPECTED))? {
        Some(expected) => difference::describe(&expected, output),
        None => Some(format!("There is no {EXPECTED} yet. The output is:\n{}", output.trim_end())),
    })
}

fn read_if_present(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(|error| file_failed("read", path, error)),
    }
}
