//! Cuts a script into statements, as people write them for SQL*Plus and as it spools them.

use super::cursor::TokenCursor;
use super::lexer::{Lexer, Token, TokenKind, Tokens, leading_word};
use super::{DdlResult, Statement, statement};

/// A line that starts with any other word, between statements, is a command or output of the client.
const SQL_VERBS: &str = "ALTER ANALYZE AUDIT BEGIN CALL COMMENT CREATE DECLARE DELETE DROP FLASHBACK GRANT INSERT MERGE \
    NOAUDIT RENAME REVOKE SELECT TRUNCATE UPDATE WITH";

/// The commands whose text is prose, in which a semicolon ends nothing.
const PROSE_COMMANDS: [&str; 8] = ["REM", "REMARK", "PRO", "PROM", "PROMP", "PROMPT", "PAUSE", "ACCEPT"];

/// At the start of a line these end the statement before, as `GET_DDL` prints no terminator unless asked.
const OPENINGS: [&str; 10] =
    ["DROP TABLE", "COMMENT ON", "INSERT INTO", "BEGIN", "DECLARE", "PROMPT", "REM", "REMARK", "SPOOL", "SQL"];

/// Each item is a statement with its first line.
pub struct Script<'a> {
    lexer: Lexer<'a>,
}

impl Iterator for Script<'_> {
    type Item = DdlResult<(u32, Statement)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_statement().transpose()
    }
}

impl<'a> Script<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { lexer: Lexer::new(text) }
    }

    fn next_statement(&mut self) -> DdlResult<Option<(u32, Statement)>> {
        loop {
            self.lexer.skip_blanks()?;
            let rest = self.lexer.rest();
            if rest.is_empty() {
                return Ok(None);
            } else if rest.starts_with("SQL>") {
                self.lexer.skip(4);
            } else if rest.starts_with("/*") {
                self.lexer.next_token()?;
            } else if !SQL_VERBS.split(' ').any(|verb| leading_word(rest).eq_ignore_ascii_case(verb)) {
                self.skip_client_line()?;
            } else if let Some(found) = self.read_statement()? {
                return Ok(Some(found));
            }
        }
    }

    fn skip_client_line(&mut self) -> DdlResult<()> {
        let rest = self.lexer.rest();
        let is_prose = PROSE_COMMANDS.iter().any(|command| leading_word(rest).eq_ignore_ascii_case(command));
        let length = rest.find(|c| c == '\n' || (c == ';' && !is_prose)).map_or(rest.len(), |end| end + 1);
        // Do not skip a mistyped CREATE TABLE as client output: the table's rows would then be skipped silently too.
        if !is_prose && rest[..length].split_whitespace().nth(1).is_some_and(|word| word.eq_ignore_ascii_case("TABLE"))
        {
            let head = self.lexer.preview(8);
            let (start, mut after) = (TokenCursor::new(&head), TokenCursor::new(&head));
            after.advance();
            if after.take("TABLE") && after.name().is_ok() && after.is_at("(") {
                return Err(start.expected("CREATE"));
            }
        }
        self.lexer.skip(length);
        Ok(())
    }

    /// `None` for a statement that has no bearing on tables.
    fn read_statement(&mut self) -> DdlResult<Option<(u32, Statement)>> {
        let head = self.lexer.preview(8);
        let program = program_kind(TokenCursor::new(&head));
        if program == Some("JAVA") {
            self.skip_to_slash();
            return Ok(None);
        }
        let mut tokens = Tokens::default();
        loop {
            let before = self.lexer;
            let Some(token) = self.lexer.next_token()? else { break };
            if token.kind == TokenKind::End && (program.is_none() || token.starts_line) {
                break;
            }
            if starts_another(&tokens, &token, before, program.is_some()) {
                self.lexer = before;
                break;
            }
            tokens.push(token);
        }
        let cursor = TokenCursor::new(tokens.as_slice());
        match statement(cursor) {
            Ok(Statement::Other) => Ok(None),
            Ok(statement) => Ok(Some((cursor.line(), statement))),
            Err(fault) if cursor.is_at_any(&["CREATE TABLE", "ALTER TABLE"]) => Err(fault),
            Err(fault) => {
                tracing::warn!("line {} of the script is passed over: {}", fault.line, fault.cause);
                Ok(None)
            }
        }
    }

    /// Java has quotes and comments of its own, so it is not read as tokens.
    fn skip_to_slash(&mut self) {
        let lines = self.lexer.rest().split_inclusive('\n');
        self.lexer.skip(lines.take_while(|line| line.trim() != "/").map(str::len).sum());
    }
}

/// The keyword of a statement that holds semicolons of its own.
pub fn program_kind(mut head: TokenCursor<'_>) -> Option<&'static str> {
    let kinds: &[&str] = if head.take("CREATE") {
        while head.take_any(&["OR REPLACE", "EDITIONABLE", "NONEDITIONABLE", "AND RESOLVE", "AND COMPILE", "NOFORCE"]) {
        }
        &["TRIGGER", "PROCEDURE", "FUNCTION", "PACKAGE", "TYPE", "JAVA"]
    } else {
        &["BEGIN", "DECLARE"]
    };
    kinds.iter().copied().find(|kind| head.is_at(kind))
}

/// Whether `token`, which `at` is about to read, starts a statement though the one so far has no terminator.
fn starts_another(so_far: &Tokens, token: &Token, at: Lexer<'_>, is_program: bool) -> bool {
    let (Some(first), Some(last)) = (so_far.as_slice().first(), so_far.as_slice().last()) else { return false };
    let is_followed_by = |phrases: &[&str]| TokenCursor::new(&at.preview(3)).is_at_any(phrases);
    let awaits_name = matches!(last.kind, TokenKind::Symbol(',' | '(' | '.'))
        || matches!(last.word(), "ADD" | "MODIFY" | "COLUMN" | "TO" | "TABLE" | "ON" | "CONSTRAINT");
    match token.word() {
        // `GET_DDL` never closes the parenthesis of a LOB's index. A key's `USING INDEX (…)` holds a CREATE too.
        "CREATE" | "ALTER" if so_far.is_in_parentheses() => token.starts_line && last.kind != TokenKind::Symbol('('),
        "CREATE" | "ALTER" | "GRANT" => {
            let lists_privileges = matches!(first.word(), "GRANT" | "REVOKE" | "AUDIT" | "NOAUDIT");
            !(lists_privileges && (so_far.as_slice().len() == 1 || last.kind == TokenKind::Symbol(',')))
        }
        "DROP" | "PROMPT" if is_program => last.kind == TokenKind::End && token.starts_line,
        word => {
            !is_program
                && token.starts_line
                && !so_far.is_in_parentheses()
                && !awaits_name
                && OPENINGS.iter().any(|opening| opening.split(' ').next() == Some(word))
                && is_followed_by(&OPENINGS)
        }
    }
}
