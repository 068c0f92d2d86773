//! SQL text as tokens.

use super::{DdlError, DdlResult};

#[derive(Clone, Debug, PartialEq)]
pub enum TokenKind {
    /// A keyword or an unquoted name, in upper case.
    Word(String),
    Quoted(String),
    Text(String),
    Number(String),
    Symbol(char),
    /// The inside of a `/* orefine: … */` comment, which says what DDL cannot.
    Note(String),
    /// A semicolon, or a slash on a line of its own.
    End,
    /// Stands for the tokens that [`Tokens`] left out to bound its memory.
    Omitted,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: TokenKind,
    pub line: u32,
    pub starts_line: bool,
}

impl Token {
    /// Empty unless the token is an unquoted word.
    pub fn word(&self) -> &str {
        if let TokenKind::Word(word) = &self.kind { word } else { "" }
    }
}

/// A place in the text. Copy it to look ahead.
#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    rest: &'a str,
    line: u32,
    starts_line: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1, starts_line: true }
    }

    pub fn rest(&self) -> &'a str {
        self.rest
    }

    /// Passes over so many bytes, whatever they hold.
    pub fn skip(&mut self, length: usize) {
        let (text, rest) = self.rest.split_at(length);
        self.line += text.bytes().filter(|&byte| byte == b'\n').count() as u32;
        self.starts_line |= text.ends_with('\n');
        self.rest = rest;
    }

    /// Passes over blanks and comments, up to the next token.
    pub fn skip_blanks(&mut self) -> DdlResult<()> {
        while let Some(first) = self.rest.chars().next() {
            if first.is_whitespace() || matches!(first, '\0' | '\u{1a}' | '\u{feff}') {
                self.skip(first.len_utf8());
            } else if self.rest.starts_with("--") {
                self.skip(self.rest.find('\n').unwrap_or(self.rest.len()));
            } else if let Some(comment) = self.comment()?.filter(|comment| note(comment).is_none()) {
                self.skip(comment.len() + 4);
            } else {
                break;
            }
        }
        Ok(())
    }

    /// `None` at the end of the text.
    pub fn next_token(&mut self) -> DdlResult<Option<Token>> {
        self.skip_blanks()?;
        let Some(first) = self.rest.chars().next() else { return Ok(None) };
        let (length, kind) = self.scan(first)?;
        let token = Token { kind, line: self.line, starts_line: self.starts_line };
        self.skip(length);
        self.starts_line = false;
        Ok(Some(token))
    }

    /// The next tokens, up to `count` of them or to the first fault.
    pub fn preview(mut self, count: usize) -> Vec<Token> {
        std::iter::from_fn(|| self.next_token().ok().flatten()).take(count).collect()
    }

    /// The inside of the comment that opens here.
    fn comment(&self) -> DdlResult<Option<&'a str>> {
        let Some(inside) = self.rest.strip_prefix("/*") else { return Ok(None) };
        Ok(Some(&inside[..inside.find("*/").ok_or_else(|| self.unclosed("a comment"))?]))
    }

    fn unclosed(&self, what: &str) -> DdlError {
        DdlError::new(self.line, format!("{what} is never closed"))
    }

    /// The token that starts here, and its length.
    fn scan(&self, first: char) -> DdlResult<(usize, TokenKind)> {
        let rest = self.rest;
        Ok(match first {
            _ if let Some(comment) = self.comment()? => {
                (comment.len() + 4, TokenKind::Note(note(comment).unwrap_or_default().to_owned()))
            }
            ';' => (1, TokenKind::End),
            '/' if self.starts_line
                && rest[1..].trim_start_matches([' ', '\t', '\r']).chars().next().is_none_or(|c| c == '\n') =>
            {
                (1, TokenKind::End)
            }
            '"' => {
                let name = &rest[1..][..rest[1..].find('"').ok_or_else(|| self.unclosed("a quoted name"))?];
                (name.len() + 2, TokenKind::Quoted(name.to_owned()))
            }
            _ if let Some((prefix, custom)) = text_opening(rest) => {
                let inside = &rest[prefix..];
                let found = if custom { custom_quoted_text(inside) } else { plain_text(inside) };
                let (length, text) = found.ok_or_else(|| self.unclosed("a text literal"))?;
                (prefix + length, TokenKind::Text(text))
            }
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) => {
                let length = number_length(rest.as_bytes());
                (length, TokenKind::Number(rest[..length].to_owned()))
            }
            _ if first.is_alphabetic() => {
                let word = leading_word(rest);
                (word.len(), TokenKind::Word(upper_case(word)))
            }
            _ => (first.len_utf8(), TokenKind::Symbol(half_width(first))),
        })
    }
}

/// Enough for a table of 4,096 columns with long definitions, in about 15 MB.
const MOST_TOKENS: usize = 250_000;

/// One statement's tokens, in bounded memory.
///
/// What makes a statement huge is a list, such as that of its partitions, which has no bearing on the
/// layout. [`TokenKind::Omitted`] replaces the inside of such a list, or else the end of the statement.
#[derive(Default)]
pub struct Tokens {
    kept: Vec<Token>,
    /// Where the inside of each open parenthesis starts in `kept`.
    open: Vec<usize>,
    /// While tokens are left out, the depth of parentheses among them.
    omitted_depth: Option<usize>,
}

impl Tokens {
    pub fn as_slice(&self) -> &[Token] {
        &self.kept
    }

    pub fn is_in_parentheses(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn push(&mut self, token: Token) {
        match (&token.kind, &mut self.omitted_depth) {
            (TokenKind::Symbol(')'), None | Some(0)) if !self.open.is_empty() => {
                self.open.pop();
                self.omitted_depth = None;
            }
            (kind, Some(depth)) => {
                *depth = (*depth + usize::from(*kind == TokenKind::Symbol('(')))
                    .saturating_sub(usize::from(*kind == TokenKind::Symbol(')')));
                return;
            }
            (TokenKind::Symbol('('), None) => self.open.push(self.kept.len() + 1),
            _ => {}
        }
        let line = token.line;
        self.kept.push(token);
        if self.kept.len() >= MOST_TOKENS {
            self.make_room(line);
        }
    }

    fn make_room(&mut self, line: u32) {
        let long_lists = self.open.partition_point(|&start| start <= MOST_TOKENS / 2);
        self.omitted_depth = Some(self.open.len() - long_lists);
        self.open.truncate(long_lists);
        if let Some(&start) = self.open.last() {
            self.kept.truncate(start);
        }
        self.kept.push(Token { kind: TokenKind::Omitted, line, starts_line: false });
    }
}

/// The tokens up to the first fault, so that a caller can still see which table a statement is about.
/// A slash on a line of its own is a division here, and the notes are for scripts alone.
pub fn tokenize(text: &str) -> (Tokens, Option<DdlError>) {
    let (mut lexer, mut tokens) = (Lexer::new(text), Tokens::default());
    loop {
        match lexer.next_token() {
            Ok(Some(Token { kind: TokenKind::End | TokenKind::Note(_), .. })) => {}
            Ok(Some(token)) => tokens.push(token),
            Ok(None) => return (tokens, None),
            Err(fault) => return (tokens, Some(fault)),
        }
    }
}

pub fn leading_word(text: &str) -> &str {
    &text[..text.find(|c| !is_name_part(c)).unwrap_or(text.len())]
}

fn note(comment: &str) -> Option<&str> {
    comment.trim_start().strip_prefix("orefine:").map(str::trim)
}

/// Oracle reads the full-width punctuation of East Asian keyboards as its ASCII counterpart.
fn half_width(symbol: char) -> char {
    match symbol {
        '！'..='～' => char::from((u32::from(symbol) - u32::from('！')) as u8 + b'!'),
        _ => symbol,
    }
}

fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$' | '#')
}

/// Upper-cases as Oracle does, one character for one, so `ß` does not become `SS`.
fn upper_case(word: &str) -> String {
    let upper = |character: char| {
        let mut all = character.to_uppercase();
        if all.len() == 1 { all.next().unwrap_or(character) } else { character }
    };
    word.chars().map(upper).collect()
}

/// The length of `'`, `N'`, `Q'` or `NQ'`, and whether the literal chooses its own delimiter.
fn text_opening(text: &str) -> Option<(usize, bool)> {
    let after_national = text.strip_prefix(['n', 'N']).unwrap_or(text);
    let after_custom = after_national.strip_prefix(['q', 'Q']).unwrap_or(after_national);
    let inside = after_custom.strip_prefix('\'')?;
    Some((text.len() - inside.len(), after_custom.len() != after_national.len()))
}

fn plain_text(inside: &str) -> Option<(usize, String)> {
    let mut end = 0;
    loop {
        end += inside[end..].find('\'')?;
        if !inside[end..].starts_with("''") {
            return Some((end + 1, inside[..end].replace("''", "'")));
        }
        end += 2;
    }
}

fn custom_quoted_text(inside: &str) -> Option<(usize, String)> {
    let opening = inside.chars().next()?;
    let closing = "([{<".find(opening).and_then(|at| ")]}>".chars().nth(at)).unwrap_or(opening);
    let body = &inside[opening.len_utf8()..];
    let end = body.find(&format!("{closing}'"))?;
    Some((2 * opening.len_utf8() + end + 1, body[..end].to_owned()))
}

fn number_length(text: &[u8]) -> usize {
    let digits = |from: usize| from + text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let whole = digits(0);
    let mantissa = if text.get(whole) == Some(&b'.') { digits(whole + 1) } else { whole };
    match text[mantissa..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits(mantissa + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits(mantissa + 2),
        _ => mantissa,
    }
}
