//! `orefine plugin new`.

use std::path::PathBuf;

use orefine_model::{Error, Result};

use super::embedded;
use super::project::{self, Language, Project};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make; its last part names the plugin
    name: PathBuf,
    /// The language to write the plugin in
    #[arg(long, default_value = "rust")]
    lang: Language,
    /// Start from a plugin that transforms LOBs, rather than rows
    #[arg(long)]
    lob: bool,
}

pub fn run(args: Args) -> Result<()> {
    let root = &args.name;
    let name =
        root.file_name().and_then(|name| name.to_str()).filter(|name| is_package_name(name)).ok_or_else(|| {
            Error::usage(format!("`{}` cannot name a plugin", root.display()))
                .with_remedy("use lower-case letters, digits, `-` and `_`, from a letter to a letter or digit")
        })?;
    if root.exists() && !root.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::usage(format!("{} already exists", root.display())).with_remedy("choose another name"));
    }
    let kind = if args.lob { "lobs" } else { "rows" };
    for language in ["common", args.lang.folder()] {
        for part in ["project", kind] {
            for (path, text) in embedded::files(&format!("templates/{language}/{part}")) {
                project::write(&root.join(path), text.replace("{{name}}", name))?;
            }
        }
    }
    Project::open(root)?.refresh_sdk()?;
    output::print(format_args!(
        "Made {0}. Next:\n\n  cd {0}\n  orefine plugin build\n  orefine plugin test",
        root.display()
    ))
}

/// Whether Cargo, pip and npm all take it.
fn is_package_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && !name.ends_with(['-', '_'])
        && name.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '-' | '_'))
}
