//! Gives a document as UTF-8. Oracle also takes JSON and XML in a BLOB as UTF-16.

use std::io::{self, BufRead, BufReader, Read};

use orefine_sdk::{Lob, Result};

/// The document as UTF-8, without a byte order mark.
pub fn open(document: &Lob) -> Result<Box<dyn BufRead>> {
    let mut input = document.reader();
    // A document starts with a byte order mark or an ASCII character, and either shows the encoding.
    let (mark, to_unit): (usize, Option<ToUnit>) = match input.fill_buf()? {
        [0xef, 0xbb, 0xbf, ..] => (3, None),
        [0xfe, 0xff, ..] => (2, Some(u16::from_be_bytes)),
        [0xff, 0xfe, ..] => (2, Some(u16::from_le_bytes)),
        [0, 1..=0x7f, ..] => (0, Some(u16::from_be_bytes)),
        [1..=0x7f, 0, _, 0, ..] => (0, Some(u16::from_le_bytes)),
        _ => (0, None),
    };
    input.consume(mark);
    Ok(match to_unit {
        Some(to_unit) => Box::new(BufReader::new(Utf16 { input, to_unit })),
        None => Box::new(input),
    })
}

type ToUnit = fn([u8; 2]) -> u16;

struct Utf16<R> {
    input: R,
    to_unit: ToUnit,
}

impl<R: BufRead> Utf16<R> {
    fn unit(&mut self) -> io::Result<u16> {
        let mut bytes = [0; 2];
        self.input.read_exact(&mut bytes).map(|()| (self.to_unit)(bytes))
    }
}

/// Only a `BufReader` reads this, so the buffer always has room for a character.
impl<R: BufRead> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while buffer.len() - filled >= 4 && !self.input.fill_buf()?.is_empty() {
            let first = self.unit()?;
            let second = (0xd800..0xdc00).contains(&first).then(|| self.unit()).transpose()?;
            let character = char::decode_utf16([first].into_iter().chain(second)).next().and_then(|it| it.ok());
            let character = character.ok_or_else(|| io::Error::other("it is not valid UTF-16"))?;
            filled += character.encode_utf8(&mut buffer[filled..]).len();
        }
        Ok(filled)
    }
}
