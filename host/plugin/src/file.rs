//! Where a plugin's code comes from.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;

use include_dir::{Dir, include_dir};
use orefine_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

static BUNDLED: Dir = include_dir!("$CARGO_MANIFEST_DIR/bundled");

/// The plugins inside the binary, sorted.
pub fn bundled_names() -> impl Iterator<Item = &'static str> {
    BUNDLED.files().filter_map(|file| file.path().to_str()?.strip_suffix(".wasm"))
}

/// A bundled plugin's name, or a path to a `.wasm` file.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(with = "String")]
pub enum PluginFile {
    Bundled(String),
    Path(PathBuf),
}

impl From<String> for PluginFile {
    fn from(text: String) -> Self {
        if text.contains(['/', '\\', '.']) { Self::Path(text.into()) } else { Self::Bundled(text) }
    }
}

impl fmt::Display for PluginFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bundled(name) => f.write_str(name),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

impl PluginFile {
    pub fn stem(&self) -> String {
        match self {
            Self::Bundled(name) => name.clone(),
            Self::Path(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    pub(crate) fn read(&self) -> Result<Cow<'static, [u8]>> {
        match self {
            Self::Bundled(name) => match BUNDLED.get_file(format!("{name}.wasm")) {
                Some(file) => Ok(Cow::Borrowed(file.contents())),
                None => Err(Error::usage(format!("no bundled plugin is called `{name}`")).with_remedy(format!(
                    "{}; a plugin of your own is named by its path, which ends in .wasm",
                    crate::config::suggest(name, bundled_names())
                ))),
            },
            Self::Path(path) => std::fs::read(path).map(Cow::Owned).map_err(|error| {
                Error::usage(format!("cannot read the plugin {}: {error}", path.display()))
                    .with_remedy("a relative path starts at the config file; `orefine plugin build` makes the file")
            }),
        }
    }
}
