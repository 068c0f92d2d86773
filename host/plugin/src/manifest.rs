//! What a plugin says of itself.

use orefine_model::{Error, Result};

use crate::Settings;
use crate::config::suggest;

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    pub settings: Vec<Setting>,
    /// Why it may want `grants.store`.
    pub store_request: Option<String>,
    /// Why it may want `grants.http`.
    pub http_request: Option<String>,
    pub deterministic: bool,
    pub has_rows: bool,
    pub has_lobs: bool,
    /// The version of the WIT package that it was built against.
    pub contract: String,
    /// Of the file, in hex.
    pub sha256: String,
    pub uses_wasi: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Setting {
    pub name: String,
    pub description: String,
    pub required: bool,
}

impl Manifest {
    /// The version, and the start of the file's hash.
    pub fn build(&self) -> String {
        format!("{} sha256:{}", self.version, &self.sha256[..12]).trim().to_owned()
    }

    /// Refuses unknown and missing keys, if the plugin lists its settings.
    pub(crate) fn check(&self, given: &Settings) -> Result<()> {
        if self.settings.is_empty() {
            return Ok(());
        }
        let names = || self.settings.iter().map(|setting| setting.name.as_str());
        if let Some(unknown) = given.0.keys().find(|key| !names().any(|name| name == *key)) {
            let error = Error::usage(format!("the plugin has no setting `{unknown}`"));
            return Err(error.with_remedy(suggest(unknown, names())));
        }
        match self.settings.iter().find(|setting| setting.required && !given.0.contains_key(&setting.name)) {
            Some(Setting { name, description, .. }) => {
                Err(Error::usage(format!("the plugin's `config` lacks `{name}`"))
                    .with_remedy(format!("{name}: {description}")))
            }
            None => Ok(()),
        }
    }
}
