//! `orefine plugin wit`.

use orefine_model::Result;

use super::embedded;
use crate::output::print;

pub fn run() -> Result<()> {
    let mut files: Vec<_> = embedded::files("sdk/rust/wit").map(|(_, text)| text).collect();
    // A WIT file must name its package before anything else.
    files.sort_by_key(|text| !text.lines().any(|line| line.starts_with("package ")));
    print(files.join("\n").trim_end())
}
