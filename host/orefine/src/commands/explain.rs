//! `orefine explain`: the runbooks of `docs/runbooks`, embedded by the build script.

use orefine_model::{Error, Result};

use crate::output;

const RUNBOOKS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/runbooks.rs"));

#[derive(clap::Args)]
pub struct Args {
    /// A code such as CDC-2002 or 2002. Without one, all are listed
    code: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    let Some(code) = args.code else {
        let titles = RUNBOOKS.iter().filter_map(|(_, text)| text.lines().next());
        return output::print(titles.map(|title| title.trim_start_matches("# ")).collect::<Vec<_>>().join("\n"));
    };
    let name = format!("CDC-{}", code.trim().trim_end_matches(':').to_uppercase().trim_start_matches("CDC-"));
    match RUNBOOKS.iter().find(|(known, _)| *known == name) {
        Some((_, text)) => output::print(text.trim_end()),
        None => Err(Error::usage(format!("there is no code {name}")).with_remedy("`orefine explain` lists them all")),
    }
}
