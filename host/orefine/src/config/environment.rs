//! `${NAME}` in the config's strings. It is expanded after parsing, so a variable's text stays text.

use std::ops::Range;

use orefine_model::Result;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::diagnosis::File;

type Variable<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Returns the places of the strings that now hold a variable's value, which messages must not quote.
pub fn expand(table: &mut DeTable<'_>, variable: Variable<'_>, file: &File<'_>) -> Result<Vec<Range<usize>>> {
    let mut expanded = Vec::new();
    let mut values: Vec<&mut Spanned<DeValue<'_>>> = table.iter_mut().map(|(_, value)| value).collect();
    while let Some(value) = values.pop() {
        let span = value.span();
        match value.get_mut() {
            DeValue::Table(table) => values.extend(table.iter_mut().map(|(_, value)| value)),
            DeValue::Array(array) => values.extend(array.iter_mut()),
            DeValue::String(text) if text.contains("${") => {
                let fail = |(cause, remedy)| file.error(span.clone(), cause).with_remedy(remedy);
                *text = expand_text(text, variable).map_err(fail)?.into();
                expanded.push(span);
            }
            _ => {}
        }
    }
    Ok(expanded)
}

/// The error is a cause and a remedy.
fn expand_text(mut text: &str, variable: Variable<'_>) -> Result<String, (String, &'static str)> {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            text = after;
            continue;
        }
        let malformed = || ("`${` starts no variable".to_owned(), "write `${NAME}`, or `$${` for the characters `${`");
        let (inside, rest) = after.split_once('}').ok_or_else(malformed)?;
        let (name, fallback) = inside.split_once(":-").map_or((inside, None), |(name, text)| (name, Some(text)));
        if name.is_empty() || !name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_') {
            return Err(malformed());
        }
        let unset = || {
            let cause = format!("the environment variable {name} is not set, or is empty");
            (cause, "set it, or give a fallback as `${NAME:-text}`")
        };
        let value =
            variable(name).filter(|value| !value.is_empty()).or(fallback.map(str::to_owned)).ok_or_else(unset)?;
        out.extend([before, &value]);
        text = rest;
    }
    Ok(out + text)
}
