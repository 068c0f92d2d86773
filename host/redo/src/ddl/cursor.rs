//! A position in a statement's tokens. Parentheses are matched by counting, not by recursion, so deep nesting cannot
//! overflow the stack.

use super::lexer::{Token, TokenKind};
use super::{DdlError, DdlName, DdlResult};

#[derive(Clone, Copy)]
pub struct TokenCursor<'a> {
    rest: &'a [Token],
    /// The line to report for an error at the end of the statement.
    last_line: u32,
}

impl<'a> TokenCursor<'a> {
    pub fn new(tokens: &'a [Token]) -> Self {
        Self { rest: tokens, last_line: tokens.last().map_or(1, |token| token.line) }
    }

    fn over(&self, tokens: &'a [Token]) -> Self {
        Self { rest: tokens, last_line: tokens.last().map_or(self.line(), |token| token.line) }
    }

    pub fn line(&self) -> u32 {
        self.rest.first().map_or(self.last_line, |token| token.line)
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn peek(&self) -> Option<&'a TokenKind> {
        self.rest.first().map(|token| &token.kind)
    }

    /// The unquoted word that many tokens ahead, or else nothing.
    pub fn word(&self, ahead: usize) -> &'a str {
        self.rest.get(ahead).map_or("", Token::word)
    }

    pub fn advance(&mut self) -> Option<&'a TokenKind> {
        self.rest.split_off_first().map(|token| &token.kind)
    }

    pub fn finish(&mut self) {
        self.rest = &[];
    }

    /// Whether these blank-separated keywords come next. `(` stands for itself.
    pub fn is_at(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, word)| match word {
            "(" => self.rest.get(ahead).is_some_and(|token| token.kind == TokenKind::Symbol('(')),
            word => self.word(ahead) == word,
        })
    }

    pub fn is_at_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.is_at(phrase))
    }

    pub fn take(&mut self, phrase: &str) -> bool {
        let found = self.is_at(phrase);
        if found {
            self.rest = &self.rest[phrase.split(' ').count()..];
        }
        found
    }

    pub fn take_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.take(phrase))
    }

    pub fn take_symbol(&mut self, symbol: char) -> bool {
        let found = self.peek() == Some(&TokenKind::Symbol(symbol));
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, phrase: &str) -> DdlResult<()> {
        if self.take(phrase) { Ok(()) } else { Err(self.expected(phrase)) }
    }

    /// An "expected X, found Y" error. A literal is never quoted in it, because a default is a column's value and may
    /// be secret.
    pub fn expected(&self, what: &str) -> DdlError {
        let found = match self.peek() {
            Some(TokenKind::Word(name) | TokenKind::Quoted(name)) => {
                format!("`{}`", name.chars().take(128).collect::<String>())
            }
            Some(TokenKind::Symbol(symbol)) => format!("`{}`", symbol.escape_debug()),
            Some(TokenKind::Text(_) | TokenKind::Number(_)) => "a literal".to_owned(),
            Some(TokenKind::Note(_)) => "a comment".to_owned(),
            Some(TokenKind::Omitted) => "more text than orefine reads of one statement".to_owned(),
            Some(TokenKind::End) | None => "the end".to_owned(),
        };
        DdlError::new(self.line(), format!("expected {what}, found {found}"))
    }

    pub fn identifier(&mut self) -> DdlResult<String> {
        match self.peek() {
            Some(TokenKind::Word(name) | TokenKind::Quoted(name)) if !name.is_empty() => {
                self.advance();
                Ok(name.clone())
            }
            _ => Err(self.expected("a name")),
        }
    }

    /// `[[CONTAINER.]OWNER.]NAME`. An owner that SQL*Plus would substitute, as in `&owner..NAME`, counts as none.
    pub fn name(&mut self) -> DdlResult<DdlName> {
        let mut after_variable = *self;
        while after_variable.take_symbol('&') {
            let mut after = after_variable;
            if after.identifier().is_ok() && after.take_symbol('.') && after.take_symbol('.') {
                *self = after;
            }
        }
        let mut name = DdlName { container: None, owner: None, object: self.identifier()? };
        while name.container.is_none() && self.take_symbol('.') {
            name = DdlName { container: name.owner, owner: Some(name.object), object: self.identifier()? };
        }
        Ok(name)
    }

    /// The inside of the parentheses that open here.
    pub fn group(&mut self) -> DdlResult<Self> {
        if !self.is_at("(") {
            return Err(self.expected("`(`"));
        }
        let mut depth = 0usize;
        let end = self.rest.iter().position(|token| {
            depth += usize::from(token.kind == TokenKind::Symbol('('));
            depth -= usize::from(token.kind == TokenKind::Symbol(')'));
            depth == 0
        });
        let end = end.ok_or_else(|| DdlError::new(self.line(), "a parenthesis is never closed"))?;
        let inside = self.over(&self.rest[1..end]);
        self.rest = &self.rest[end + 1..];
        Ok(inside)
    }

    /// Skips one token, or one pair of parentheses with all that is inside it.
    pub fn skip(&mut self) -> DdlResult<()> {
        if self.is_at("(") {
            self.group()?;
        } else {
            self.advance();
        }
        Ok(())
    }

    /// Consumes and returns the tokens up to where `ends` is true outside parentheses, or up to the end.
    pub fn until(&mut self, mut ends: impl FnMut(&Self) -> bool) -> DdlResult<Self> {
        let start = *self;
        while !self.is_done() && !ends(self) {
            self.skip()?;
        }
        Ok(start.over(&start.rest[..start.rest.len() - self.rest.len()]))
    }

    /// The comma-separated items in the parentheses that open here.
    pub fn list(&mut self) -> DdlResult<Vec<Self>> {
        let mut inside = self.group()?;
        let mut items = Vec::new();
        loop {
            items.push(inside.until(|at| at.peek() == Some(&TokenKind::Symbol(',')))?);
            if inside.advance().is_none() {
                return Ok(items);
            }
        }
    }

    /// `(A, B)`. What follows a name, such as `DESC`, is passed over.
    pub fn identifiers(&mut self) -> DdlResult<Vec<String>> {
        self.list()?.iter_mut().map(Self::identifier).collect()
    }

    /// Whether these keywords come anywhere outside parentheses.
    pub fn holds(mut self, phrase: &str) -> DdlResult<bool> {
        self.until(|at| at.is_at(phrase))?;
        Ok(!self.is_done())
    }
}
