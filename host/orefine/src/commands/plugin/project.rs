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

/// Fails if `folder` is a project that was never built, and warns if its source has changed since.
pub fn check_built(folder: &Path) -> Result<()> {
    if Project::open(folder).is_err() {
        return Ok(());
    }
    let Ok(built) = fs::metadata(folder.join(COMPONENT)).and_then(|metadata| metadata.modified()) else {
        return Err(Error::usage(format!("there is no {COMPONENT} yet")).with_remedy("run `orefine plugin build`"));
    };
    if let Some(source) = source_changed_after(folder, built) {
        tracing::warn!("{} is newer than {COMPONENT}; run `orefine plugin build`", source.display());
    }
    Ok(())
}

fn source_changed_after(folder: &Path, time: SystemTime) -> Option<PathBuf> {
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| {
        let (path, name, metadata) = (entry.path(), entry.file_name().into_string().ok()?, entry.metadata().ok()?);
        if metadata.is_dir() {
            let holds_source = !name.starts_with('.') && !["target", "node_modules", "tests"].contains(&name.as_str());
            return holds_source.then(|| source_changed_after(&path, time))?;
        }
        let is_source = ["rs", "py", "js", "ts"].contains(&path.extension()?.to_str()?);
        (is_source && metadata.modified().ok()? > time).then_some(path)
    })
}
