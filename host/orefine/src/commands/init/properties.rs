//! A properties file, as `java.util.Properties` reads it.

use orefine_model::{Error, Result};

use super::connector::ConnectorSettings;

const BLANKS: [char; 3] = [' ', '\t', '\u{c}'];

pub fn parse(text: &str) -> Result<ConnectorSettings> {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let mut settings = ConnectorSettings::new();
    while let Some((first, number)) = lines.find(|(line, _)| !line.is_empty() && !line.starts_with(['#', '!'])) {
        let mut entry = first.to_owned();
        while (entry.len() - entry.trim_end_matches('\\').len()) % 2 == 1 {
            entry.pop();
            entry += lines.next().map_or("", |(line, _)| line);
        }
        let (key, rest) = entry.split_at(key_length(&entry));
        let rest = rest.trim_start_matches(BLANKS);
        let (key, value) = unescaped(key)
            .zip(unescaped(rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS)))
            .ok_or_else(|| Error::usage(format!("the entry at line {number} has a `\\u` that is no character")))?;
        settings.insert(key, value);
    }
    Ok(settings)
}

fn key_length(entry: &str) -> usize {
    let mut characters = entry.char_indices();
    while let Some((index, character)) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '=' | ':' | ' ' | '\t' | '\u{c}' => return index,
            _ => {}
        }
    }
    entry.len()
}

fn unescaped(text: &str) -> Option<String> {
    let (mut characters, mut units) = (text.chars(), Vec::new());
    while let Some(character) = characters.next() {
        let plain = match (character == '\\').then(|| characters.next()).flatten() {
            None => character,
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('f') => '\u{c}',
            Some('u') => {
                units.push(u16::from_str_radix(&characters.by_ref().take(4).collect::<String>(), 16).ok()?);
                continue;
            }
            Some(other) => other,
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_read_as_java_reads_them() {
        let text = "# a\\\r\n! b\r\n  one = A\\\\.B,\\\r\n    C\\u00e9\r\ntwo:x=y\nthree z\\\\\nfour\nf\\=ve=5,\\";
        let settings = parse(text).unwrap();
        let entries: Vec<_> = settings.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        assert_eq!(entries, [("one", "A\\.B,Cé"), ("two", "x=y"), ("three", "z\\"), ("four", ""), ("f=ve", "5,")]);
    }
}
