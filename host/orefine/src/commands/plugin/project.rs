//! A plugin project's folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use orefine_model::{Error, Result};

use super::embedded;
use crate::codes;

/// What `build` makes.
pub const COMPONENT: &str = "plugin.wasm";
/// What `build` keeps for itself, and can make again.
pub const WORK_FOLDER: &str = ".orefine";
/// Code, lock files, and the data that code may include.
const SOURCE_EXTENSIONS: [&str; 13] =
    ["rs", "py", "js", "mjs", "cjs", "ts", "lock", "json", "csv", "txt", "dat", "yaml", "yml"];
const NOT_SOURCES: [&str; 5] = ["target", "node_modules", "venv", "__pycache__", "tests"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    Js,
}

impl Language {
    /// Its folder among the SDKs and the templates.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
        }
    }

    pub fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::Js => "package.json",
        }
    }
}

pub struct Project {
    pub root: PathBuf,
    pub language: Language,
}

impl Project {
    pub fn open(root: &Path) -> Result<Self> {
        let languages = [Language::Rust, Language::Python, Language::Js];
        let language = languages.into_iter().find(|language| root.join(language.manifest()).is_file());
        let language = language.ok_or_else(|| {
            Error::usage("this is not a plugin project: it has no Cargo.toml, pyproject.toml or package.json")
                .at(root.display())
                .with_remedy("name the project's folder, or make one with `orefine plugin new`")
        })?;
        Ok(Self { root: std::path::absolute(root).map_err(|error| file_failed("find", root, error))?, language })
    }

    pub fn sdk(&self) -> PathBuf {
        self.root.join(WORK_FOLDER).join("sdk")
    }

    /// The source file that was changed last, and when.
    pub fn newest_source(&self) -> Option<(SystemTime, PathBuf)> {
        newest_source_in(&self.root)
    }

    /// Gives the project this release's SDK. A file that is already right keeps its time, so that
    /// nothing is compiled again.
    pub fn refresh_sdk(&self) -> Result<()> {
        for (path, text) in embedded::files(&format!("sdk/{}", self.language.folder())) {
            let path = self.sdk().join(path);
            if fs::read_to_string(&path).ok().as_deref() != Some(text) {
                write(&path, text)?;
            }
        }
        Ok(())
    }
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(path, content))
        .map_err(|error| file_failed("write", path, error))
}

pub fn file_failed(doing: &str, path: &Path, error: std::io::Error) -> Error {
    Error::new(codes::ENVIRONMENT, format!("cannot {doing} {}: {error}", path.display()))
        .with_remedy("check the path, its permissions and the free space")
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}

fn newest_source_in(folder: &Path) -> Option<(SystemTime, PathBuf)> {
    let newest = |entry: fs::DirEntry| {
        let (path, name) = (entry.path(), entry.file_name().into_string().ok()?);
        let is_test = name.starts_with("test_") || name.contains(".test.");
        if name.starts_with('.') || is_test || NOT_SOURCES.contains(&name.as_str()) {
            return None;
        }
        if entry.file_type().ok()?.is_dir() {
            return newest_source_in(&path);
        }
        let is_manifest = ["Cargo.toml", "pyproject.toml"].contains(&name.as_str());
        let is_source = is_manifest || SOURCE_EXTENSIONS.contains(&path.extension()?.to_str()?);
        modified(&path).filter(|_| is_source).map(|time| (time, path))
    };
    fs::read_dir(folder).ok()?.flatten().filter_map(newest).max()
}
