//! Splits Oracle SQL into tokens.

use crate::server::{Outcome, fail};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token {
    /// In upper case.
    Word(String),
    Quoted(String),
    Text(String),
    Number(String),
    /// Placeholders are counted from 0, in the order of the text.
    Bind(usize),
    Symbol(&'static str),
}

impl Token {
    pub fn is(&self, word: &str) -> bool {
        matches!(self, Self::Word(own) if own == word)
    }
}

const SYMBOLS: [&str; 18] =
    ["=>", "<=", ">=", "<>", "!=", "||", "(", ")", ",", ".", ";", "=", "<", ">", "+", "-", "*", "/"];

pub(crate) fn tokenize(sql: &str) -> Outcome<Vec<Token>> {
    let (mut tokens, mut binds) = (vec![], 0);
    let mut rest = sql.trim_start();
    while let Some(first) = rest.chars().next() {
        let word_end = |from: usize| {
            rest[from..].find(|c: char| !c.is_alphanumeric() && !"_$#".contains(c)).map_or(rest.len(), |at| from + at)
        };
        let (token, length) = match first {
            '/' if rest.starts_with("/*") => (None, rest.find("*/").map_or(rest.len(), |at| at + 2)),
            '\'' => enclosed(rest, '\'').map(|(text, length)| (Some(Token::Text(text)), length))?,
            '"' => enclosed(rest, '"').map(|(name, length)| (Some(Token::Quoted(name)), length))?,
            ':' if rest.starts_with(":NEW.") || rest.starts_with(":OLD.") => (Some(Token::Word(rest[..4].into())), 4),
            ':' => {
                binds += 1;
                (Some(Token::Bind(binds - 1)), word_end(1))
            }
            '0'..='9' => (Some(Token::Number(rest[..word_end(0)].into())), word_end(0)),
            _ if first.is_alphabetic() => (Some(Token::Word(rest[..word_end(0)].to_uppercase())), word_end(0)),
            _ => match SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
                Some(symbol) => (Some(Token::Symbol(symbol)), symbol.len()),
                None => return fail(911, "invalid character"),
            },
        };
        tokens.extend(token);
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

/// The text between quotes, and the length with them. Only a single quote can be escaped, by doubling it.
fn enclosed(text: &str, quote: char) -> Outcome<(String, usize)> {
    let mut end = 1;
    loop {
        let Some(at) = text[end..].find(quote) else { return fail(1756, "quoted string not properly terminated") };
        end += at + 1;
        if quote == '"' {
            return Ok((text[1..end - 1].into(), end));
        } else if !text[end..].starts_with(quote) {
            return Ok((text[1..end - 1].replace("''", "'"), end));
        }
        end += 1;
    }
}
