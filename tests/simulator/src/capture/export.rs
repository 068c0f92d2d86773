//! The file of rows, in the forms that tools save it in.

use std::io::{self, Write};

use fastrand::Rng;
use serde_json::Value as Json;

#[derive(Clone, Copy, Debug, Default)]
pub struct Export {
    /// `None` for JSON lines.
    csv: Option<Csv>,
    compression: Compression,
}

#[derive(Clone, Copy, Debug)]
struct Csv {
    separator: &'static str,
    line_end: &'static str,
    encoding: Encoding,
    /// Lower-case headers in reverse order.
    is_rearranged: bool,
    /// A title, blank lines and a count of rows, as SQL*Plus spools them.
    is_spooled: bool,
}

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16,
}

#[derive(Clone, Copy, Debug, Default)]
enum Compression {
    #[default]
    None,
    Gzip,
    Zstd,
}

impl Export {
    pub fn random(random: &mut Rng) -> Self {
        let csv = (random.u8(..3) == 0).then(|| Csv {
            separator: [",", ";", "\t"][random.usize(..3)],
            line_end: ["\n", "\r\n"][random.usize(..2)],
            encoding: [Encoding::Utf8, Encoding::Utf8WithMark, Encoding::Utf16][random.usize(..3)],
            is_rearranged: random.bool(),
            is_spooled: random.bool(),
        });
        let compression = match random.u8(..10) {
            0 => Compression::Gzip,
            1 => Compression::Zstd,
            _ => Compression::None,
        };
        Self { csv, compression }
    }

    /// The file's name and content. Each row is an object with the same members.
    pub(super) fn file(self, rows: &[Json]) -> io::Result<(String, Vec<u8>)> {
        let (name, content) = match self.csv.filter(|_| !rows.is_empty()) {
            Some(csv) => ("redo.csv", csv.content(rows)),
            None => ("redo.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>().into_bytes()),
        };
        Ok(match self.compression {
            Compression::None => (name.into(), content),
            Compression::Zstd => (format!("{name}.zst"), zstd::encode_all(content.as_slice(), 1)?),
            Compression::Gzip => {
                let mut gzip = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
                gzip.write_all(&content)?;
                (format!("{name}.gz"), gzip.finish()?)
            }
        })
    }
}

impl Csv {
    fn content(self, rows: &[Json]) -> Vec<u8> {
        let mut names: Vec<&String> = rows[0].as_object().into_iter().flat_map(|row| row.keys()).collect();
        let mut header: Vec<String> = names.iter().map(|name| format!("\"{name}\"")).collect();
        if self.is_rearranged {
            names.reverse();
            header = names.iter().map(|name| name.to_lowercase()).collect();
        }
        let line = |row: &Json| names.iter().map(|name| field(&row[name])).collect::<Vec<_>>().join(self.separator);
        let mut lines: Vec<String> = [header.join(self.separator)].into_iter().chain(rows.iter().map(line)).collect();
        if self.is_spooled {
            lines.splice(0..0, ["Redo of the night run".into(), String::new()]);
            lines.extend([String::new(), format!("{} rows selected.", rows.len())]);
        }
        let text = lines.join(self.line_end) + self.line_end;
        match self.encoding {
            Encoding::Utf8 => text.into_bytes(),
            Encoding::Utf8WithMark => format!("\u{feff}{text}").into_bytes(),
            Encoding::Utf16 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        }
    }
}

fn field(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => format!("\"{}\"", text.replace('"', "\"\"")),
        number => number.to_string(),
    }
}
