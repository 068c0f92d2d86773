//! SQL text as tokens.

use super::{Fault, Parsed};

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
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
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub line: u32,
}

impl Token {
    /// Empty unless the token is an unquoted word.
    pub fn word(&self) -> &str {
        if let Kind::Word(word) = &self.kind { word } else { "" }
    }
}

struct Lexer<'a> {
    rest: &'a str,
    line: u32,
    starts_line: bool,
    tokens: Vec<Token>,
}

/// The tokens up to the first fault, so that a caller can still see which table a statement is about.
pub fn tokenize(text: &str) -> (Vec<Token>, Option<Fault>) {
    let mut lexer = Lexer { rest: text, line: 1, starts_line: true, tokens: Vec::new() };
    let fault = lexer.run().err();
    (lexer.tokens, fault)
}

impl Lexer<'_> {
    fn run(&mut self) -> Parsed<()> {
        while let Some(first) = self.rest.chars().next() {
            let (length, kind) = self.scan(first)?;
            let (text, rest) = self.rest.split_at(length);
            if let Some(kind) = kind {
                self.tokens.push(Token { kind, line: self.line });
                self.starts_line = false;
            }
            self.line += text.bytes().filter(|&byte| byte == b'\n').count() as u32;
            self.starts_line |= first == '\n';
            self.rest = rest;
        }
        Ok(())
    }

    /// The length of what comes next, and its token unless it is blank or a comment.
    fn scan(&self, first: char) -> Parsed<(usize, Option<Kind>)> {
        let rest = self.rest;
        let line_end = || rest.find('\n').unwrap_or(rest.len());
        let unclosed = |what: &str| Fault::new(self.line, format!("{what} is never closed"));
        let (length, kind) = match first {
            _ if first.is_whitespace() || matches!(first, '\0' | '\u{1a}' | '\u{feff}') => {
                return Ok((first.len_utf8(), None));
            }
            _ if rest.starts_with("--") || self.is_at_client_line() => return Ok((line_end(), None)),
            _ if rest.starts_with("/*") => {
                let inside = &rest[2..][..rest[2..].find("*/").ok_or_else(|| unclosed("a comment"))?];
                let note = inside.trim().strip_prefix("orefine:").map(|note| Kind::Note(note.trim().to_owned()));
                return Ok((inside.len() + 4, note));
            }
            ';' => (1, Kind::End),
            '/' if self.starts_line
                && rest[1..].trim_start_matches([' ', '\t', '\r']).chars().next().is_none_or(|c| c == '\n') =>
            {
                (1, Kind::End)
            }
            '"' => {
                let name = &rest[1..][..rest[1..].find('"').ok_or_else(|| unclosed("a quoted name"))?];
                (name.len() + 2, Kind::Quoted(name.to_owned()))
            }
            _ if let Some((prefix, custom)) = text_opening(rest) => {
                let inside = &rest[prefix..];
                let found = if custom { custom_quoted_text(inside) } else { plain_text(inside) };
                let (length, text) = found.ok_or_else(|| unclosed("a text literal"))?;
                (prefix + length, Kind::Text(text))
            }
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) => {
                let length = number_length(rest.as_bytes());
                (length, Kind::Number(rest[..length].to_owned()))
            }
            _ if first.is_alphabetic() => {
                let length = rest.find(|c| !is_name_part(c)).unwrap_or(rest.len());
                (length, Kind::Word(upper_case(&rest[..length])))
            }
            _ => (first.len_utf8(), Kind::Symbol(first)),
        };
        Ok((length, Some(kind)))
    }

    /// Whether a line of SQL*Plus prose starts here. Its apostrophes open no literal.
    fn is_at_client_line(&self) -> bool {
        if !self.starts_line || self.tokens.last().is_some_and(|token| token.kind != Kind::End) {
            return false;
        }
        let word = &self.rest[..self.rest.find(|c| !is_name_part(c)).unwrap_or(self.rest.len())];
        ["REM", "REMARK", "PROMPT", "SPOOL"].iter().any(|command| word.eq_ignore_ascii_case(command))
    }
}

fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$' | '#')
}

/// As Oracle does it: one character for one, so `ß` stays.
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
