//! Which files make up a capture.

use std::path::{Path, PathBuf};

use orefine_model::{Error, Result};

pub const SCHEMA: &str = "schema.sql";
pub const REDO: &str = "redo.jsonl";
pub const CATALOG: &str = "catalog.json";

pub struct Files {
    pub schema: PathBuf,
    pub redo: PathBuf,
    pub catalog: Option<PathBuf>,
}

impl Files {
    pub fn find(folder: &Path) -> Result<Self> {
        let wrong = |cause: String| {
            Error::usage(cause)
                .at(folder.display())
                .with_remedy("a capture is a folder that holds schema.sql, and redo.jsonl or redo.csv")
        };
        let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let entries = entries.map_err(|error| wrong(format!("the capture cannot be opened: {error}")))?;
        let one_of = |names: &[&str]| {
            let paths = entries.iter().map(|entry| entry.path());
            let mut found: Vec<_> = paths.filter(|path| names.contains(&plain_name(path).as_str())).collect();
            found.sort();
            match &found[..] {
                [first, second, ..] => {
                    Err(wrong(format!("both {} and {} exist; remove one", first.display(), second.display())))
                }
                _ => Ok(found.pop()),
            }
        };
        let required =
            |names: &[&str]| one_of(names)?.ok_or_else(|| wrong(format!("the capture has no {}", names.join(" or "))));
        Ok(Self {
            schema: required(&[SCHEMA])?,
            redo: required(&[REDO, "redo.csv", "redo.tsv"])?,
            catalog: one_of(&[CATALOG])?,
        })
    }
}

/// A file's name in lower case, without the ending of its compression.
pub fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    [".gz", ".zst", ".zstd"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name).to_owned()
}
