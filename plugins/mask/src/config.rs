//! The settings, and the method that they add up to.

use masking::{Hasher, Partial, REDACTED};
use orefine_sdk::{Manifest, Result, bail};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub columns: Vec<String>,
    #[serde(default)]
    method: MethodName,
    key: Option<String>,
    replacement: Option<String>,
    keep_first: Option<usize>,
    keep_last: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MethodName {
    #[default]
    Redact,
    Partial,
    Null,
    Hash,
}

pub enum Method {
    Redact(String),
    Partial(Partial),
    Null,
    Hash(Hasher),
}

pub fn describe(manifest: &mut Manifest) {
    manifest
        .required("columns", "Names or globs of the columns to hide")
        .optional("method", "redact (the default), partial, null or hash; a key column takes only hash")
        .optional("key", "For hash: the secret of the HMAC-SHA-256")
        .optional("replacement", "For redact: the text that stands for every value; *** by default")
        .optional("keep_first", "For partial: how many characters to show at the start; 0 by default")
        .optional("keep_last", "For partial: how many characters to show at the end; 4 by default, 0 with keep_first");
}

impl Config {
    pub fn method(&self) -> Result<Method> {
        self.check()?;
        Ok(match self.method {
            MethodName::Redact => Method::Redact(self.replacement.clone().unwrap_or_else(|| REDACTED.to_owned())),
            MethodName::Null => Method::Null,
            MethodName::Partial => Method::Partial(Partial::new(self.keep_first, self.keep_last)),
            MethodName::Hash => match self.key.as_deref() {
                None | Some("") => {
                    bail!("method = \"hash\" needs a secret: add key = \"${{MASK_KEY}}\" and set that variable")
                }
                Some(key) => Method::Hash(Hasher::new(key)),
            },
        })
    }

    /// Refuses a setting that belongs to another method, since the operator expects an effect that it would not have.
    fn check(&self) -> Result<()> {
        if self.columns.is_empty() {
            bail!("`columns` is empty, so nothing would be masked");
        }
        for (setting, is_set, method, name) in [
            ("key", self.key.is_some(), MethodName::Hash, "hash"),
            ("replacement", self.replacement.is_some(), MethodName::Redact, "redact"),
            ("keep_first", self.keep_first.is_some(), MethodName::Partial, "partial"),
            ("keep_last", self.keep_last.is_some(), MethodName::Partial, "partial"),
        ] {
            if is_set && self.method != method {
                bail!("`{setting}` is only for method = \"{name}\"; remove it or set that method");
            }
        }
        Ok(())
    }
}
