//! A file as lines of UTF-8, whatever its compression, byte order mark and line ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use orefine_model::settings::Size;
use orefine_model::{Error, Result};

use super::codes::{LINE_TOO_LONG, bad};

/// LogMiner's rows hold 4000 bytes of text each; this leaves room for exports that join them.
pub const LONGEST_LINE: Size = Size::mib(64);
/// As many as a spreadsheet has. The view itself has under a hundred.
const MOST_COLUMNS: usize = 16_384;
/// Small enough to stay in the processor's cache while its rows are parsed.
const CHUNK: usize = 128 << 10;

pub struct Lines {
    input: Box<dyn Read + Send>,
    is_utf16: bool,
    buffer: Vec<u8>,
    /// The bytes of `buffer` that are read and not yet handed out.
    unread: std::ops::Range<usize>,
    is_at_end: bool,
    /// `\n`, unless the file's first chunk has only `\r`.
    terminator: Option<u8>,
    number: u64,
    /// Whether the file is still being written, so that a last line without an end is not whole yet.
    pub is_growing: bool,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(File::open(path).map_err(unreadable)?)
    }

    pub fn new(input: impl Read + Send + 'static) -> Result<Self> {
        let mut input = BufReader::new(decompressed(input).map_err(unreadable)?);
        let is_utf16 =
            Encoding::for_bom(input.fill_buf().map_err(unreadable)?).is_some_and(|(named, _)| named != UTF_8);
        // UTF-8 is checked only once a statement is whole, since one of its pieces can end inside a character.
        let input = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input));
        let buffer = vec![0; CHUNK];
        Ok(Self {
            input,
            is_utf16,
            buffer,
            unread: 0..0,
            is_at_end: false,
            terminator: None,
            number: 0,
            is_growing: false,
        })
    }

    /// The number of the line last handed out, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The next line with its end.
    #[inline]
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        self.number += 1;
        let mut searched = 0;
        let length = loop {
            let unsearched = &self.buffer[self.unread.clone()][searched..];
            match memchr::memchr(self.terminator.unwrap_or(b'\n'), unsearched) {
                Some(end) => break searched + end + 1,
                None if self.is_at_end && self.is_growing => {
                    (self.number, self.is_at_end) = (self.number - 1, false);
                    return Ok(None);
                }
                None if self.is_at_end => break self.unread.len(),
                None => searched = self.unread.len(),
            }
            self.fill()?;
        };
        self.unread.start += length;
        let line = &self.buffer[self.unread.start - length..self.unread.start];
        // The decoder puts U+FFFD in place of a broken character, which would alter a value.
        if self.is_utf16 && memchr::memmem::find(line, "\u{fffd}".as_bytes()).is_some() {
            return Err(bad("the UTF-16 text holds a broken character, or U+FFFD, which stands for one")
                .with_remedy("save or export it as UTF-8"));
        }
        Ok((length > 0).then_some(line))
    }

    fn fill(&mut self) -> Result<()> {
        check_length(self.unread.len())?;
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        if self.unread.end == self.buffer.len() {
            self.buffer.resize((2 * self.unread.end).min(LONGEST_LINE.0 as usize + 1), 0);
        }
        while !self.is_at_end && self.unread.end < self.buffer.len() {
            let start = self.unread.end;
            match self.input.read(&mut self.buffer[self.unread.end..]) {
                Ok(0) => self.is_at_end = true,
                Ok(count) => self.unread.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(unreadable(error)),
            }
            // Whole lines go out before more is read, so that a fault further on does not hold them back.
            if memchr::memchr(b'\n', &self.buffer[start..self.unread.end]).is_some() {
                break;
            }
        }
        let first = &self.buffer[self.unread.clone()];
        self.terminator
            .get_or_insert_with(|| if !first.contains(&b'\n') && first.contains(&b'\r') { b'\r' } else { b'\n' });
        Ok(())
    }
}

#[inline]
pub fn check_width(columns: usize) -> Result<()> {
    if columns <= MOST_COLUMNS {
        return Ok(());
    }
    Err(Error::new(LINE_TOO_LONG, format!("a row has more than {MOST_COLUMNS} columns"))
        .with_remedy("export one LogMiner row a line"))
}

pub fn check_length(length: usize) -> Result<()> {
    if length as u64 <= LONGEST_LINE.0 {
        return Ok(());
    }
    Err(Error::new(LINE_TOO_LONG, format!("a row or file is longer than {LONGEST_LINE}"))
        .with_remedy("export one LogMiner row a line, with the CSF column, and check that every quote is closed"))
}

/// A whole small file as text, with `\n` ending each line.
pub struct TextFile {
    pub content: String,
    /// Whether U+FFFD has replaced bytes that are not UTF-8, or the UTF-16 that a byte order mark names.
    pub has_replacements: bool,
}

pub fn read_text(path: &Path) -> Result<TextFile> {
    let read = || {
        let mut bytes = Vec::new();
        let input = File::open(path).and_then(decompressed);
        input.and_then(|input| input.take(LONGEST_LINE.0 + 1).read_to_end(&mut bytes)).map_err(unreadable)?;
        check_length(bytes.len())?;
        let (text, _, has_replacements) = UTF_8.decode(&bytes);
        if text.contains('\0') {
            return Err(not_utf8());
        }
        Ok(TextFile { content: text.replace("\r\n", "\n").replace('\r', "\n"), has_replacements })
    };
    read().map_err(|error: Error| error.at(path.display()))
}

pub fn not_utf8() -> Error {
    bad("the text is neither UTF-8 nor UTF-16 with a byte order mark")
        .with_remedy("save it as UTF-8: \"CSV UTF-8\" in a spreadsheet, NLS_LANG=.AL32UTF8 for SQL*Plus")
}

fn unreadable(error: io::Error) -> Error {
    bad(format!("the file cannot be read: {error}")).with_remedy("check its permissions, or copy or export it again")
}

fn decompressed(input: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    let mut input = BufReader::new(input);
    Ok(match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(input)?)
        }
        [b'P', b'K', 3, 4, ..] => return Err(io::Error::other("it is a zip archive or a workbook, not text")),
        _ => Box::new(input),
    })
}
