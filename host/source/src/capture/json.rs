//! One flat JSON object a line.
//!
//! This is a hot path, and the rows are nearly all alike: each key is first compared with the one
//! that stood there in the row before, and text is unescaped a block at a time.

use orefine_model::scan::{BLOCK, positions_of};
use orefine_model::{Error, Result};

use super::codes::bad;
use super::fields::{CaptureField, CaptureFields};
use super::lines::{self, Lines};

/// Text is copied in whole blocks, also from behind an escape that begins at the last byte of a block.
const WINDOW: usize = 2 * BLOCK + 1;

/// The text from the end of one value to the start of the next, such as `,"SCN":`, and the column that it names.
struct KeyText {
    text: Vec<u8>,
    field: Option<CaptureField>,
    /// The text's first 16 bytes as a number, and the bits of it that they fill. That is all of most keys.
    start: u128,
    mask: u128,
}

impl KeyText {
    fn new(text: &[u8], field: Option<CaptureField>) -> Self {
        let (mut start, mut mask, length) = ([0; 16], [0; 16], text.len().min(16));
        start[..length].copy_from_slice(&text[..length]);
        mask[..length].fill(u8::MAX);
        Self { text: text.to_vec(), field, start: u128::from_le_bytes(start), mask: u128::from_le_bytes(mask) }
    }

    #[inline(always)]
    fn begins(&self, padded: &[u8]) -> bool {
        padded.first_chunk().is_some_and(|start| u128::from_le_bytes(*start) & self.mask == self.start)
            && (self.text.len() <= 16 || padded.starts_with(&self.text))
    }
}

#[derive(Default)]
pub struct JsonRows {
    keys: Vec<KeyText>,
    /// The line and then zeros, so that a window can begin at any of its bytes.
    padded: Vec<u8>,
}

impl JsonRows {
    /// Returns whether there was another row.
    pub fn read(&mut self, lines: &mut Lines, fields: &mut CaptureFields) -> Result<bool> {
        loop {
            fields.clear(lines.number() + 1);
            let Some(line) = lines.next()? else { return Ok(false) };
            // Files that were joined keep the byte order mark of each.
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
            if !matches!(line, [] | [0x1a]) {
                return self.parse(line, fields).map(|()| true);
            }
        }
    }

    fn parse(&mut self, line: &[u8], fields: &mut CaptureFields) -> Result<()> {
        if fields.bytes.len() < line.len() + WINDOW {
            fields.bytes.resize(line.len() + WINDOW, 0);
        }
        let Self { keys, padded } = self;
        line.clone_into(padded);
        padded.extend_from_slice(&[0; WINDOW]);
        let mut scanner = JsonScanner { line, padded, at: 0, written: 0 };
        for index in 0.. {
            let field = match keys.get(index) {
                Some(key) if key.begins(&padded[scanner.at..]) => {
                    scanner.at += key.text.len();
                    key.field
                }
                _ if index > 0 && line[scanner.at..].trim_ascii_start() == b"}" => break,
                _ => {
                    lines::check_width(index + 1)?;
                    learn_key(keys, index, &mut scanner, fields).ok_or_else(|| invalid(&scanner))?
                }
            };
            let start = scanner.written;
            scanner.value(&mut fields.bytes, field.is_some()).ok_or_else(|| invalid(&scanner))?;
            match field {
                Some(field) if fields.has(field) => return Err(bad(format!("the row has {} twice", field.name()))),
                Some(field) => fields.set(field, start..scanner.written),
                None => scanner.written = start,
            }
        }
        Ok(())
    }
}

#[cold]
fn learn_key(
    keys: &mut Vec<KeyText>,
    index: usize,
    scanner: &mut JsonScanner<'_>,
    fields: &mut CaptureFields,
) -> Option<Option<CaptureField>> {
    let (start, written) = (scanner.at, scanner.written);
    scanner.expect(if index == 0 { b'{' } else { b',' })?;
    scanner.expect(b'"')?;
    scanner.text(&mut fields.bytes)?;
    let field = CaptureField::named(&fields.bytes[written..scanner.written]);
    scanner.written = written;
    scanner.expect(b':')?;
    let key = KeyText::new(&scanner.line[start..scanner.at], field);
    match keys.get_mut(index) {
        Some(known) => *known = key,
        None => keys.push(key),
    }
    Some(field)
}

#[cold]
fn invalid(scanner: &JsonScanner<'_>) -> Error {
    let cause = match scanner.line.first() {
        Some(b'{') if scanner.at >= scanner.line.len() => "the line ends before its JSON object does".to_owned(),
        Some(b'{') => format!("the line is not valid JSON at byte {}", scanner.at + 1),
        _ => "the line is not a JSON object".to_owned(),
    };
    bad(cause).with_remedy(
        "write each row as one JSON object of plain values, on a line of its own, in UTF-8; or export redo.csv",
    )
}

/// Reads from `line` and writes values to a buffer that is a window longer. No value grows.
struct JsonScanner<'a> {
    line: &'a [u8],
    padded: &'a [u8],
    at: usize,
    written: usize,
}

impl JsonScanner<'_> {
    #[inline]
    fn peek_after_blanks(&mut self) -> Option<u8> {
        while self.line.get(self.at)?.is_ascii_whitespace() {
            self.at += 1;
        }
        Some(self.line[self.at])
    }

    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek_after_blanks()? == byte).then(|| self.at += 1)
    }

    #[inline(always)]
    fn value(&mut self, out: &mut [u8], is_wanted: bool) -> Option<()> {
        match self.peek_after_blanks()? {
            b'"' => {
                self.at += 1;
                self.text(out)
            }
            b'{' | b'[' if !is_wanted => self.skip_nested(out),
            b'n' => self.line[self.at..].starts_with(b"null").then(|| self.at += 4),
            b'0'..=b'9' | b'-' | b't' | b'f' => {
                while let Some(&byte @ (b'0'..=b'9' | b'a'..=b'z' | b'E' | b'.' | b'+' | b'-')) = self.line.get(self.at)
                {
                    out[self.written] = byte;
                    (self.at, self.written) = (self.at + 1, self.written + 1);
                }
                Some(())
            }
            _ => None,
        }
    }

    fn skip_nested(&mut self, out: &mut [u8]) -> Option<()> {
        let mut depth = 0usize;
        loop {
            let byte = *self.line.get(self.at)?;
            self.at += 1;
            match byte {
                b'"' => self.text(out)?,
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return Some(()),
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
    }

    /// From after the opening quote to after the closing one.
    #[inline(always)]
    fn text(&mut self, out: &mut [u8]) -> Option<()> {
        loop {
            self.copy_simple_text(out)?;
            self.at += 1;
            match self.line[self.at - 1] {
                b'"' => return Some(()),
                _ => self.escape(out)?,
            }
        }
    }

    /// Copies up to the closing quote, or to an escape other than `\"`. Most escapes in SQL are quotes around names.
    #[inline(always)]
    fn copy_simple_text(&mut self, out: &mut [u8]) -> Option<()> {
        let (mut at, mut written) = (self.at, self.written);
        while at < self.line.len() {
            let window: &[u8; WINDOW] = self.padded[at..].first_chunk()?;
            let block = window.first_chunk()?;
            let (mut marks, mut from) = (positions_of(b'"', block) | positions_of(b'\\', block), 0);
            loop {
                out[written..][..BLOCK].copy_from_slice(&window[from..][..BLOCK]);
                if marks == 0 {
                    break;
                }
                let mark = marks.trailing_zeros() as usize;
                written += mark - from;
                if window[mark..][..2] != *b"\\\"" {
                    (self.at, self.written) = (at + mark, written);
                    return Some(());
                }
                out[written] = b'"';
                (from, written) = (mark + 2, written + 1);
                marks &= !(0b11 << mark);
            }
            let end = from.max(BLOCK);
            (at, written) = (at + end, written + end - from);
        }
        self.at = self.line.len();
        None
    }

    fn escape(&mut self, out: &mut [u8]) -> Option<()> {
        let letter = *self.line.get(self.at)?;
        self.at += 1;
        let byte = match letter {
            b'"' | b'\\' | b'/' => letter,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'b' => 8,
            b'f' => 12,
            b'u' => return self.unicode(out),
            _ => return None,
        };
        self.put(&[byte], out);
        Some(())
    }

    fn unicode(&mut self, out: &mut [u8]) -> Option<()> {
        let character = match self.unit()? {
            // A lone one of these stands for a byte: a continued piece can end inside a character.
            unit @ 0xdc80..=0xdcff => {
                self.put(&[unit as u8], out);
                return Some(());
            }
            high @ 0xd800..=0xdbff => {
                self.line[self.at..].starts_with(b"\\u").then(|| self.at += 2)?;
                char::decode_utf16([high, self.unit()?]).next()?.ok()?
            }
            unit => char::from_u32(unit.into())?,
        };
        self.put(character.encode_utf8(&mut [0; 4]).as_bytes(), out);
        Some(())
    }

    fn unit(&mut self) -> Option<u16> {
        let digits = self.line.get(self.at..self.at + 4)?;
        self.at += 4;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    }

    #[inline]
    fn put(&mut self, bytes: &[u8], out: &mut [u8]) {
        out[self.written..][..bytes.len()].copy_from_slice(bytes);
        self.written += bytes.len();
    }
}
