//! Reads the tokens of a statement from left to right.

use orefine_model::scan;

use super::{SqlError, SqlResult};

#[derive(Clone, Copy)]
pub struct SqlCursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> SqlCursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    #[inline(always)]
    fn bytes(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.text[self.at..self.at + length];
        self.at += length;
        taken
    }

    /// The first byte of the next token. Blanks and comments before it are passed over.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                b'/' => match comment_length(self.bytes()) {
                    Some(length) => self.at += length,
                    None => return Some(b'/'),
                },
                byte => return Some(byte),
            }
        }
    }

    /// Takes exactly this text, if it comes next: a short cut past tokens whose spelling is known.
    #[inline(always)]
    pub fn eat_exactly(&mut self, text: &str) -> bool {
        let found = self.bytes().starts_with(text.as_bytes());
        if found {
            self.at += text.len();
        }
        found
    }

    #[inline(always)]
    pub fn eat(&mut self, mark: u8) -> bool {
        let found = self.text.as_bytes().get(self.at) == Some(&mark) || self.peek() == Some(mark);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, mark: u8) -> SqlResult<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(format_args!("`{}`", char::from(mark)))) }
    }

    /// Takes a keyword, given in lower case, in any case.
    #[inline(always)]
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.peek();
        let rest = self.bytes();
        let found = rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
            && !rest.get(word.len()).copied().is_some_and(is_word_byte);
        if found {
            self.at += word.len();
        }
        found
    }

    #[inline(always)]
    pub fn expect_word(&mut self, word: &str) -> SqlResult<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(format_args!("`{word}`"))) }
    }

    /// An unquoted name or keyword, which is empty if none comes next.
    pub fn word(&mut self) -> &'a str {
        self.run_of(is_word_byte)
    }

    pub fn run_of(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        self.peek();
        self.take(self.bytes().iter().take_while(|&&byte| byte.is_ascii() && belongs(byte)).count())
    }

    /// A name in double quotes, which cannot hold one.
    #[inline(always)]
    pub fn quoted_name(&mut self) -> SqlResult<&'a str> {
        self.expect(b'"')?;
        let length = find(b'"', self.bytes());
        let name = self.take(length.ok_or_else(|| self.expected("the end of a quoted name"))?);
        self.at += 1;
        Ok(name)
    }

    /// Takes a quote and the text up to and with the next one, which may be only the first of a doubled quote.
    #[inline(always)]
    pub fn up_to_next_quote(&mut self) -> Option<&'a str> {
        if !self.eat(b'\'') {
            return None;
        }
        let length = find(b'\'', self.bytes())?;
        let text = self.take(length);
        self.at += 1;
        Some(text)
    }

    #[inline]
    pub fn string(&mut self) -> SqlResult<Quoted<'a>> {
        self.expect(b'\'')?;
        let rest = self.bytes();
        let mut length = 0;
        loop {
            length += find(b'\'', &rest[length..]).ok_or_else(|| self.expected("the end of a string"))?;
            if rest.get(length + 1) != Some(&b'\'') {
                let text = self.take(length);
                self.at += 1;
                return Ok(Quoted { text });
            }
            length += 2;
        }
    }

    pub fn expect_end(mut self) -> SqlResult<()> {
        self.eat(b';');
        if self.peek().is_none() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    /// The text from `earlier` up to here.
    pub fn since(&self, earlier: &Self) -> &'a str {
        &self.text[earlier.at..self.at]
    }

    pub fn rest(&mut self) -> &'a str {
        self.peek();
        &self.text[self.at..]
    }

    #[cold]
    pub fn expected(self, what: impl std::fmt::Display) -> SqlError {
        SqlError::new(format!("expected {what} at byte {} of SQL_REDO", self.at))
    }
}

/// `None` unless the bytes start with a whole comment.
#[cold]
fn comment_length(bytes: &[u8]) -> Option<usize> {
    Some(memchr::memmem::find(bytes.strip_prefix(b"/*")?, b"*/")? + 4)
}

#[inline]
fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'#')
}

/// Most names and values end within the first block, which is searched without a call.
#[inline(always)]
fn find(byte: u8, bytes: &[u8]) -> Option<usize> {
    match bytes.first_chunk().map(|block| scan::positions_of(byte, block)) {
        None | Some(0) => memchr::memchr(byte, bytes),
        Some(positions) => Some(positions.trailing_zeros() as usize),
    }
}

/// What stands between a string's quotes, with its own quotes still doubled.
#[derive(Clone, Copy)]
pub struct Quoted<'a> {
    pub text: &'a str,
}

impl Quoted<'_> {
    pub fn push_to(self, out: &mut String) {
        let mut rest = self.text;
        while let Some(quote) = memchr::memchr(b'\'', rest.as_bytes()) {
            out.push_str(&rest[..=quote]);
            rest = &rest[quote + 2..];
        }
        out.push_str(rest);
    }
}
