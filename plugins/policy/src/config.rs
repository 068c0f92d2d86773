//! The settings, and the rules that they add up to.

use std::cell::OnceCell;
use std::rc::Rc;

use masking::{Hasher, Partial};
use orefine_sdk::{Result, bail};
use serde::Deserialize;

use crate::method::{Method, Normalization};
use crate::rules::{Rule, Rules};
use crate::scrub::Scrubber;
use crate::token::Tokenizer;
use crate::truncate::Cut;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default)]
    pub unlisted: Unlisted,
    pub key: Option<String>,
    #[expect(dead_code, reason = "the engine withholds the user's name, which is in no column")]
    user: Option<User>,
    rules: Vec<RuleConfig>,
    #[serde(skip)]
    checked: OnceCell<Rules>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unlisted {
    #[default]
    Drop,
    Stop,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum User {
    Drop,
    Clear,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleConfig {
    columns: Vec<String>,
    method: MethodName,
    #[expect(dead_code, reason = "the engine checks that names match, since only it sees all tables")]
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    paths: Vec<String>,
    #[serde(default)]
    normalize: Vec<Normalization>,
    replacement: Option<String>,
    keep_first: Option<usize>,
    keep_last: Option<usize>,
    to: Option<serde_json::Value>,
    #[serde(default)]
    find: Vec<String>,
    otherwise: Option<Otherwise>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MethodName {
    Clear,
    Drop,
    Null,
    Redact,
    Partial,
    Hash,
    Token,
    Truncate,
    Scrub,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Otherwise {
    Fail,
    Redact,
}

impl Config {
    pub fn rules(&self) -> Result<&Rules> {
        if let Some(rules) = self.checked.get() {
            return Ok(rules);
        }
        if self.rules.is_empty() {
            bail!("`rules` is empty, so nothing would leave");
        }
        let key = self.key.as_deref().filter(|key| !key.is_empty());
        let tokenizer = key.map(Tokenizer::new).transpose()?.map(Rc::new);
        let check = |(rule, number): (&RuleConfig, usize)| {
            rule.check(number, key, tokenizer.as_ref()).map_err(|error| error.context(format_args!("rule {number}")))
        };
        let rules = self.rules.iter().zip(1..).map(check).collect::<Result<_>>()?;
        Ok(self.checked.get_or_init(|| Rules::new(rules)))
    }
}

impl RuleConfig {
    fn check(&self, number: usize, key: Option<&str>, tokenizer: Option<&Rc<Tokenizer>>) -> Result<Rule> {
        const NO_KEY: &str = "it needs a secret: add key = \"${POLICY_KEY}\" beside `rules`, and set that variable";
        self.check_settings()?;
        let normalize = self.normalize.clone();
        let method = match self.method {
            MethodName::Clear => Method::Clear,
            MethodName::Drop => Method::Drop,
            MethodName::Null => Method::Null,
            MethodName::Redact => Method::Redact(self.replacement.clone()),
            MethodName::Partial => Method::Partial(Partial::new(self.keep_first, self.keep_last)),
            MethodName::Hash => Method::Hash(Box::new(Hasher::new(key.ok_or(NO_KEY)?)), normalize),
            MethodName::Token => Method::Token(tokenizer.ok_or(NO_KEY)?.clone(), normalize),
            MethodName::Truncate => Method::Truncate(Cut::new(self.to.as_ref())?),
            MethodName::Scrub => Method::Scrub(Scrubber::new(&self.find)?),
        };
        Ok(Rule {
            number,
            patterns: self.columns.clone(),
            paths: self.paths.iter().map(|path| path.parse()).collect::<Result<_>>()?,
            method: Rc::new(method),
            redacts_otherwise: self.otherwise == Some(Otherwise::Redact),
        })
    }

    /// Refuses a setting that belongs to another method, since the operator expects an effect that it would not have.
    fn check_settings(&self) -> Result<()> {
        use MethodName as M;
        if self.columns.is_empty() {
            bail!("`columns` is empty");
        }
        if let Some(pattern) = self.columns.iter().find(|pattern| !pattern.contains('.')) {
            bail!("`{pattern}` names no table; write TABLE.{pattern}, or *.{pattern} for every table");
        }
        let is = |methods: &[M]| methods.contains(&self.method);
        for (setting, is_set, is_of_use, purpose) in [
            ("normalize", !self.normalize.is_empty(), is(&[M::Hash, M::Token]), "hash and token"),
            ("replacement", self.replacement.is_some(), is(&[M::Redact]), "redact"),
            ("keep_first", self.keep_first.is_some(), is(&[M::Partial]), "partial"),
            ("keep_last", self.keep_last.is_some(), is(&[M::Partial]), "partial"),
            ("to", self.to.is_some(), is(&[M::Truncate]), "truncate"),
            ("find", !self.find.is_empty(), is(&[M::Scrub]), "scrub"),
            ("otherwise", self.otherwise.is_some(), is(&[M::Token]) || !self.paths.is_empty(), "token and `paths`"),
        ] {
            if is_set && !is_of_use {
                bail!("`{setting}` is only for {purpose}; remove it or change the method");
            }
        }
        Ok(())
    }
}
