//! A file as lines of UTF-8, whatever its compression, byte order mark and line ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use orefine_model::settings::Size;
use orefine_model::{Error, Result};

use super::codes::{LINE_TOO_LONG, bad};

/// LogMiner's rows hold 4000 bytes of text each; this leaves room for exports that join them.
pub const LONGEST_LINE: Size = Size::mib(64);
/// Small enough to stay in the processor's cache while its rows are parsed.
const CHUNK: usize = 128 << 10;

pub struct Lines {
    input: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    /// The bytes of `buffer` that are read and not yet handed out.
    unread: std::ops::Range<usize>,
    is_at_end: bool,
    /// `\n`, unless the file's first chunk has only `\r`.
    terminator: Option<u8>,
    number: u64,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(File::open(path).map_err(unreadable)?)
    }

    pub fn new(input: impl Read + Send + 'static) -> Result<Self> {
        let input = decompressed(input).and_then(transcoded).map_err(unreadable)?;
        Ok(Self { input, buffer: vec![0; CHUNK], unread: 0..0, is_at_end: false, terminator: None, number: 0 })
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
                None if self.is_at_end => break self.unread.len(),
                None => searched = self.unread.len(),
            }
            self.fill()?;
        };
        self.unread.start += length;
        Ok((length > 0).then(|| &self.buffer[self.unread.start - length..self.unread.start]))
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

pub fn check_length(length: usize) -> Result<()> {
    if length as u64 <= LONGEST_LINE.0 {
        return Ok(());
    }
    Err(Error::new(LINE_TOO_LONG, format!("a row or file is longer than {LONGEST_LINE}"))
        .with_remedy("export one LogMiner row a line, with the CSF column, and check that every quote is closed"))
}

/// A whole small file, with `\n` ending each line.
pub fn read_text(path: &Path) -> Result<String> {
    let mut lines = Lines::open(path).map_err(|error| error.at(path.display()))?;
    let mut text = String::new();
    let mut read = || {
        while let Some(line) = lines.next()? {
            text.extend([str::from_utf8(line).map_err(|_| not_utf8())?.trim_end_matches(['\r', '\n']), "\n"]);
            check_length(text.len())?;
        }
        Ok(())
    };
    read().map_err(|error: Error| error.at(format!("{}, line {}", path.display(), lines.number())))?;
    Ok(text)
}

pub fn not_utf8() -> Error {
    bad("the text is neither UTF-8 nor UTF-16, and does not say which code page it has")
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

fn transcoded(mut input: Box<dyn Read + Send>) -> io::Result<Box<dyn Read + Send>> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    let (encoding, mark) = Encoding::for_bom(&start).unwrap_or(match start[..] {
        [1..=0xff, 0, _, 0] => (UTF_16LE, 0),
        [0, 1..=0xff, 0, _] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let input = io::Cursor::new(start.split_off(mark)).chain(input);
    if encoding == UTF_8 {
        return Ok(Box::new(input));
    }
    let (input, decoder) = (BufReader::new(input), Some(encoding.new_decoder_without_bom_handling()));
    Ok(Box::new(Utf16 { input, decoder, decoded: io::Cursor::default() }))
}

/// Unlike the usual adapters, this replaces nothing: a damaged character is an error.
struct Utf16<R> {
    input: R,
    /// `None` once the input has ended.
    decoder: Option<Decoder>,
    decoded: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Utf16<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let units = self.input.fill_buf()?;
            let (is_last, mut text) = (units.is_empty(), String::with_capacity(2 * units.len() + 8));
            let (result, read) = decoder.decode_to_string_without_replacement(units, &mut text, is_last);
            if matches!(result, DecoderResult::Malformed(..)) {
                return Err(io::Error::other("it starts as UTF-16 and then holds a broken character"));
            }
            self.input.consume(read);
            self.decoded = io::Cursor::new(text.into_bytes());
            self.decoder.take_if(|_| is_last);
        }
        self.decoded.read(out)
    }
}
