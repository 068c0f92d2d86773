//! What a plugin says of itself, and how it gets its config.

use serde::de::DeserializeOwned;

use crate::{Error, Result, host};

/// What `orefine plugin inspect` shows. The name, version and description come from `Cargo.toml`.
pub struct Manifest(pub(crate) host::Manifest);

impl Manifest {
    /// Lists a key that the config must have. Once any is listed, the engine refuses those that are not.
    pub fn required(&mut self, key: &str, description: &str) -> &mut Self {
        self.0.add_setting(key, description, true);
        self
    }

    /// Lists a key that the config may have.
    pub fn optional(&mut self, key: &str, description: &str) -> &mut Self {
        self.0.add_setting(key, description, false);
        self
    }

    /// Tells the operator that the plugin may want `grants.store`, and why.
    pub fn request_store(&mut self, reason: &str) -> &mut Self {
        self.0.request_store(reason);
        self
    }

    /// Tells the operator that the plugin may want `grants.http`, and why.
    pub fn request_http(&mut self, reason: &str) -> &mut Self {
        self.0.request_http(reason);
        self
    }

    /// Promises that the same config and row always give the same output.
    pub fn deterministic(&mut self) -> &mut Self {
        self.0.set_deterministic();
        self
    }
}

/// What a plugin may ask of the engine once it has its config, before any table.
pub struct Setup(host::Setup);

impl Setup {
    pub(crate) fn new(setup: host::Setup) -> Self {
        crate::system::forward_logs();
        Self(setup)
    }

    /// Fails the start unless a store is granted, rather than the first row that needs it.
    pub fn require_store(&mut self) {
        self.0.require_store();
    }

    /// Fails the start unless requests to this URL are granted.
    pub fn require_http(&mut self, url: &str) {
        self.0.require_http(url);
    }

    /// Overrides [`Manifest::deterministic`] for this config.
    pub fn set_deterministic(&mut self, deterministic: bool) {
        self.0.set_deterministic(deterministic);
    }

    /// Gives text that changes exactly when the plugin would make other keys of the same rows.
    ///
    /// New keys would duplicate rows downstream, so the engine refuses a change until the operator
    /// acknowledges it. Without a recipe, any change to the plugin's file or config counts as one.
    pub fn set_key_recipe(&mut self, recipe: &str) {
        self.0.set_key_recipe(recipe);
    }

    /// Gives the plugin [state](crate::state). That is kept for as long as `version` and the config stay the same, and
    /// is otherwise built anew from the tables. So change `version` when a new build stores other entries.
    pub fn keep_state(&mut self, version: &str) {
        self.0.keep_state(version);
    }

    /// Also shows the plugin the tables that match a glob over `[PDB.]OWNER.TABLE`, whether or not the operator lists
    /// them. All their rows reach the state before any other row reaches the plugin.
    pub fn watch(&mut self, pattern: &str) {
        self.0.watch(pattern);
    }

    /// Reads the config and has the transform's `start` check it.
    pub(crate) fn start<C: DeserializeOwned>(&mut self, start: fn(&C, &mut Self) -> Result<()>) -> Result<C> {
        let config = self.config()?;
        start(&config, self)?;
        Ok(config)
    }

    fn config<C: DeserializeOwned>(&self) -> Result<C> {
        let json = self.0.config();
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&json)).map_err(|error| {
            let message = explain(error.inner());
            match error.path().iter().next() {
                Some(_) => Error::new(format_args!("config key `{}`: {message}", error.path())),
                None => Error::new(format_args!("config: {message}")),
            }
        })
    }
}

/// serde's message without the place, which is in JSON that the operator never wrote, and without
/// a value of the wrong type, which may be a secret.
fn explain(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid type") || found.starts_with("invalid value") => {
            // These are TOML's words.
            format!("expected {}", expected.replace("a sequence", "an array in [brackets]").replace("a map", "a table"))
        }
        _ => message.to_owned(),
    }
}

/// The config of a plugin that has no settings.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoConfig;

impl<'de> serde::Deserialize<'de> for NoConfig {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let keys = std::collections::BTreeMap::<String, serde::de::IgnoredAny>::deserialize(deserializer)?;
        keys.keys().next().map_or(Ok(Self), |key| Err(serde::de::Error::unknown_field(key, &[])))
    }
}
