//! A connector's settings, from the JSON of Kafka Connect's REST API or from a Java properties file.

use std::path::Path;

use indexmap::IndexMap;
use orefine_model::{Error, Result};
use serde_json::Value;

pub type Settings = IndexMap<String, String>;

pub fn read(path: &Path) -> Result<Settings> {
    let bytes =
        std::fs::read(path).map_err(|error| Error::usage(format!("cannot read the connector's config: {error}")))?;
    // Java reads properties as Latin-1, though people save them as UTF-8 too.
    let text = match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => text,
        _ => encoding_rs::mem::decode_latin1(&bytes),
    };
    let settings = if text.trim_start().starts_with('{') { json(&text)? } else { properties(&text) };
    // Debezium Server puts a prefix before the connector's keys.
    let plain = |(key, value): (String, String)| {
        (key.trim().trim_start_matches("debezium.source.").to_owned(), value.trim().to_owned())
    };
    Ok(settings.into_iter().map(plain).filter(|(_, value)| !value.is_empty()).collect())
}

fn json(text: &str) -> Result<Settings> {
    let mut outer: serde_json::Map<String, Value> =
        serde_json::from_str(text).map_err(|error| Error::usage(format!("the file is not valid JSON: {error}")))?;
    if let Some(Value::Object(mut config)) = outer.shift_remove("config") {
        config.extend(outer.shift_remove_entry("name"));
        outer = config;
    }
    Ok(outer.into_iter().map(|(key, value)| (key, setting_text(value))).collect())
}

fn setting_text(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        Value::Array(items) => items.into_iter().map(setting_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

fn properties(text: &str) -> Settings {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(str::trim_start);
    let mut settings = Settings::new();
    while let Some(first) = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '!'])) {
        let mut entry = first.to_owned();
        while (entry.len() - entry.trim_end_matches('\\').len()) % 2 == 1 {
            entry.pop();
            entry += lines.next().unwrap_or_default();
        }
        let (key, rest) = entry.split_at(entry.find(['=', ':', ' ', '\t']).unwrap_or(entry.len()));
        let rest = rest.trim_start();
        settings.insert(unescaped(key), unescaped(rest.strip_prefix(['=', ':']).unwrap_or(rest)));
    }
    settings
}

fn unescaped(text: &str) -> String {
    let (mut characters, mut plain) = (text.chars(), String::new());
    while let Some(character) = characters.next() {
        plain.extend(match (character == '\\').then(|| characters.next()) {
            None => Some(character),
            Some(Some('n')) => Some('\n'),
            Some(Some('r')) => Some('\r'),
            Some(Some('t')) => Some('\t'),
            Some(Some('u')) => {
                let digits: String = characters.by_ref().take(4).collect();
                u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32)
            }
            Some(other) => other,
        });
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_read_as_java_reads_them() {
        let settings = properties("# a\\\r\n! b\r\n  one = A\\\\.B,\\\r\n    C\\u00e9\r\ntwo:x=y\nthree z\\\\\nfour");
        let entries: Vec<_> = settings.iter().map(|(key, value)| (key.as_str(), value.trim())).collect();
        assert_eq!(entries, [("one", "A\\.B,Cé"), ("two", "x=y"), ("three", "z\\"), ("four", "")]);
    }
}
