//! What a rule does, and how it does that to a value in a document.

use std::borrow::Cow;
use std::rc::Rc;

use masking::{Hasher, Partial, REDACTED};
use orefine_sdk::{Decimal, Result, Value};
use serde::Deserialize;

use crate::scrub::Scrubber;
use crate::token::Tokenizer;
use crate::truncate::Cut;

pub enum Method {
    Clear,
    Drop,
    Null,
    Redact(Option<String>),
    Partial(Partial),
    Hash(Box<Hasher>, Vec<Normalization>),
    Token(Rc<Tokenizer>, Vec<Normalization>),
    Truncate(Cut),
    Scrub(Scrubber),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Normalization {
    Trim,
    Lower,
    Upper,
}

pub fn normalized<'a>(text: &'a str, steps: &[Normalization]) -> Cow<'a, str> {
    steps.iter().fold(text.into(), |text, step| match step {
        Normalization::Trim => text.trim().to_owned().into(),
        Normalization::Lower => text.to_lowercase().into(),
        Normalization::Upper => text.to_uppercase().into(),
    })
}

impl Method {
    /// What becomes of text, in a column or in a document. `Drop` and `Null` leave none.
    pub fn of_text<'a>(&'a self, text: &'a str) -> Result<Cow<'a, str>> {
        Ok(match self {
            Self::Clear => text.into(),
            Self::Drop | Self::Null => "".into(),
            Self::Redact(replacement) => replacement.as_deref().unwrap_or(REDACTED).into(),
            Self::Partial(partial) => partial.apply(text).into(),
            Self::Hash(hasher, steps) => const_hex::encode(hasher.hash(&Value::Text(normalized(text, steps)))?).into(),
            Self::Token(tokenizer, steps) => tokenizer.text(&normalized(text, steps))?.into(),
            Self::Truncate(cut) => cut.text(text)?,
            Self::Scrub(scrubber) => scrubber.text(text),
        })
    }

    /// What becomes of a JSON number: a number if the method allows, or else text.
    pub fn of_number(&self, literal: &str) -> Result<Value<'static>> {
        let number = || literal.parse::<Decimal>();
        Ok(match self {
            Self::Token(tokenizer, _) => Value::Number(tokenizer.number(&number()?)?),
            Self::Truncate(cut) => Value::Number(cut.number(&number()?)?),
            // Hash the canonical spelling, as for a NUMBER column, so that `1.50` in a document joins 1.5 in a column.
            Self::Hash(..) => Value::Text(self.of_text(number()?.as_str())?.into_owned().into()),
            _ => match self.of_text(literal)? {
                same if same == literal => Value::Number(number()?),
                other => Value::Text(other.into_owned().into()),
            },
        })
    }
}
