//! `orefine explain`: the runbooks of `docs/runbooks`, which the binary embeds.

use include_dir::{Dir, File, include_dir};
use orefine_model::{Error, Result};

use crate::output;

/// `runbooks` is a symbolic link to `docs/runbooks`, since `cargo package` takes only what lies inside the crate.
static RUNBOOKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/runbooks");

#[derive(clap::Args)]
pub struct Args {
    /// A code such as CDC-2002 or 2002. Without one, all are listed
    code: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    let Some(code) = args.code else {
        let lines = RUNBOOKS.files().filter_map(|file| file.contents_utf8()?.lines().next());
        let titles = lines.filter_map(|line| line.strip_prefix("# ")).filter(|title| title.starts_with("CDC-"));
        return output::print(titles.collect::<Vec<_>>().join("\n"));
    };
    let name = format!("CDC-{}", code.trim().trim_end_matches(':').to_uppercase().trim_start_matches("CDC-"));
    match RUNBOOKS.get_file(format!("{name}.md")).and_then(File::contents_utf8) {
        Some(text) => output::print(text.trim_end()),
        None => Err(Error::usage(format!("there is no code {name}")).with_remedy("`orefine explain` lists them all")),
    }
}
