//! Runs Oracle queries on SQLite, so that a wrong column, view or predicate fails as it would for real.
//!
//! For each query, the views and tables that it names are filled from the model, and its text is changed only where
//! the two dialects differ.

mod functions;
mod tokens;
mod values;

use std::borrow::Borrow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use orefine_oci::wire::{Bind, Cell, Column, OraError, sqlt};
use rusqlite::types::Value as Sql;
use rusqlite::{Connection, params_from_iter};

use super::views::{View, Viewer};
use super::{Outcome, fail};
use crate::logminer::Formats;
use crate::logminer::literal::quoted;
use Token::{Quoted, Symbol, Word};
pub(super) use tokens::{Token, tokenize};
pub(super) use values::{encode, parse_offset, rowid, text_bytes};

pub(super) struct Evaluator {
    connection: Connection,
    formats: Arc<Mutex<Formats>>,
    /// What SQLite holds in each table. Most views stay the same from one query to the next.
    tables: HashMap<String, View>,
}

impl Evaluator {
    pub fn new() -> Self {
        let connection = Connection::open_in_memory().expect("SQLite opens in memory");
        connection.set_prepared_statement_cache_capacity(64);
        let formats = Arc::<Mutex<Formats>>::default();
        functions::register(&connection, &formats).expect("the functions are valid");
        Self { connection, formats, tables: HashMap::new() }
    }

    pub fn query(
        &mut self,
        viewer: &mut Viewer,
        tokens: &[Token],
        binds: &[Bind],
    ) -> Outcome<(Vec<Column>, Vec<Vec<Cell>>)> {
        *self.formats.lock().expect("no function panics") = viewer.formats.clone();
        let mut translation = Translation { viewer, binds, views: HashMap::new(), pieces: vec![] };
        let mut rest = tokens;
        while !rest.is_empty() {
            rest = translation.step(rest)?;
        }
        let text = translation.text()?;
        let views = translation.views;
        self.run(views, &text, binds, viewer.formats).map_err(to_oracle)
    }

    fn run(
        &mut self,
        views: HashMap<String, View>,
        text: &str,
        binds: &[Bind],
        formats: &Formats,
    ) -> rusqlite::Result<(Vec<Column>, Vec<Vec<Cell>>)> {
        views.into_iter().try_for_each(|(name, view)| self.fill(name, view))?;
        let mut statement = self.connection.prepare_cached(text)?;
        let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
        let binds = binds.iter().take(statement.parameter_count()).map(values::from_bind);
        let rows = statement
            .query_map(params_from_iter(binds), |row| (0..names.len()).map(|index| row.get(index)).collect())?;
        let rows: Vec<Vec<Sql>> = rows.collect::<Result<_, _>>()?;
        let describe = |(index, name): (usize, &String)| values::describe(name, rows.iter().map(|row| &row[index]));
        let columns = names.iter().enumerate().map(describe).collect();
        Ok((
            columns,
            rows.into_iter()
                .map(|row| row.into_iter().map(|value| values::to_cell(value, formats)).collect())
                .collect(),
        ))
    }

    fn fill(&mut self, name: String, view: View) -> rusqlite::Result<()> {
        let held = self.tables.remove(&name).filter(|held| held.columns == view.columns);
        if held.is_none() {
            let columns: Vec<String> = view.columns.iter().map(|column| identifier(column)).collect();
            self.connection
                .execute_batch(&format!("DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({})", columns.join(", ")))?;
        }
        if held.is_none_or(|held| held.rows != view.rows) {
            let transaction = self.connection.unchecked_transaction()?;
            transaction.prepare_cached(&format!("DELETE FROM {name}"))?.execute([])?;
            let mut insert = transaction
                .prepare_cached(&format!("INSERT INTO {name} VALUES (?{})", ", ?".repeat(view.columns.len() - 1)))?;
            for row in &view.rows {
                insert.execute(params_from_iter(row))?;
            }
            drop(insert);
            transaction.commit()?;
        }
        self.tables.insert(name, view);
        Ok(())
    }
}

fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn to_oracle(error: rusqlite::Error) -> OraError {
    let text = error.to_string();
    let known = [
        ("no such column", 904),
        ("no such function", 904),
        ("no such table", 942),
        ("ambiguous", 918),
        ("invalid number", 1722),
    ];
    OraError::new(known.into_iter().find(|(sign, _)| text.contains(sign)).map_or(900, |(_, code)| code), text)
}

enum Piece<'a> {
    Token(&'a Token),
    Sqlite(String),
}

struct Translation<'a, 'v> {
    viewer: &'a mut Viewer<'v>,
    binds: &'a [Bind],
    /// By the name of the SQLite table that is to hold each.
    views: HashMap<String, View>,
    pieces: Vec<Piece<'a>>,
}

impl<'a> Translation<'a, '_> {
    /// Translates what `tokens` begins with, and returns the rest.
    fn step(&mut self, tokens: &'a [Token]) -> Outcome<&'a [Token]> {
        let (piece, rest) = match tokens {
            [Quoted(owner), Symbol("."), Quoted(table), as_, of, scn, Token::Bind(index), rest @ ..]
                if are(&[as_, of, scn], "AS OF SCN") =>
            {
                let view = self.viewer.user_table(owner, table, Some(self.scn(*index)?))?;
                (self.hold(view), rest)
            }
            [
                Quoted(owner),
                Symbol("."),
                Quoted(table),
                versions,
                between,
                scn,
                Token::Bind(from),
                and,
                Token::Bind(to),
                rest @ ..,
            ] if are(&[versions, between, scn, and], "VERSIONS BETWEEN SCN AND") => {
                let view = self.viewer.user_table_versions(owner, table, self.scn(*from)?, self.scn(*to)?)?;
                (self.hold(view), rest)
            }
            [Quoted(owner), Symbol("."), Quoted(table), rest @ ..] => {
                let view = self.viewer.user_table(owner, table, None)?;
                (self.hold(view), rest)
            }
            [word, rest @ ..] if word.is("MINUS") => ("EXCEPT".into(), rest),
            [word, rest @ ..] if word.is("GREATEST") => ("MAX".into(), rest),
            [offset, skip, rows, fetch, next, count, rows_again, only, rest @ ..]
                if are(&[offset, rows, fetch, next, rows_again, only], "OFFSET ROWS FETCH NEXT ROWS ONLY") =>
            {
                (format!("LIMIT {} OFFSET {}", spell(count), spell(skip)), rest)
            }
            [fetch, first, count, rows, only, rest @ ..]
                if are(&[fetch, first, rows, only], "FETCH FIRST ROWS ONLY") =>
            {
                (format!("LIMIT {}", spell(count)), rest)
            }
            [function, Symbol("("), content, column, as_, clob, Symbol(")"), rest @ ..]
                if are(&[function, content, as_, clob], "XMLSERIALIZE CONTENT AS CLOB") =>
            {
                (format!("XMLSERIALIZE({})", spell(column)), rest)
            }
            [function, Symbol("("), Token::Text(space), Symbol(","), Token::Text(name), Symbol(")"), rest @ ..]
                if function.is("SYS_CONTEXT") && space == "USERENV" =>
            {
                (quoted(&self.viewer.context(name)?), rest)
            }
            // Trailing blanks are ignored beside a CHAR bind, and count beside a VARCHAR2.
            [bind @ Token::Bind(index), rest @ ..]
                if self.binds.get(*index).is_some_and(|it| it.sqlt == sqlt::CHAR) =>
            {
                (format!("{} COLLATE RTRIM", spell(bind)), rest)
            }
            [Word(word), rest @ ..] if let Some(value) = self.viewer.pseudo_column(word) => {
                (values::literal(&value), rest)
            }
            [Word(word), rest @ ..] if let Some(view) = self.viewer.view(word)? => {
                self.views.insert(word.clone(), view);
                (word.clone(), rest)
            }
            _ => {
                self.pieces.push(Piece::Token(&tokens[0]));
                return Ok(&tokens[1..]);
            }
        };
        self.pieces.push(Piece::Sqlite(piece));
        Ok(rest)
    }

    fn scn(&self, bind: usize) -> Outcome<u64> {
        match values::from_bind(&self.binds[bind]) {
            Sql::Integer(scn) => Ok(scn as u64),
            _ => fail(8181, "not a valid SCN"),
        }
    }

    /// Returns the name of the SQLite table that is to hold the rows.
    fn hold(&mut self, view: View) -> String {
        let name = format!("user_table_{}", self.views.len());
        self.views.insert(name.clone(), view);
        name
    }

    /// Columns are quoted, since some are keywords in SQLite. SQLite ignores case, so case is checked here.
    fn text(&self) -> Outcome<String> {
        let is_column = |name: &String| self.views.values().any(|view| view.columns.contains(name));
        let spelled = self.pieces.iter().map(|piece| match piece {
            Piece::Token(Word(name)) if is_column(name) || name.contains('#') => Ok(identifier(name)),
            Piece::Token(Quoted(name)) if !is_column(name) => fail(904, format!("\"{name}\": invalid identifier")),
            Piece::Token(token) => Ok(spell(token)),
            Piece::Sqlite(text) => Ok(text.clone()),
        });
        Ok(spelled.collect::<Outcome<Vec<_>>>()?.join(" "))
    }
}

pub(super) fn are(tokens: &[impl Borrow<Token>], words: &str) -> bool {
    tokens.iter().zip(words.split(' ')).all(|(token, word)| token.borrow().is(word))
        && tokens.len() == words.split(' ').count()
}

fn spell(token: &Token) -> String {
    match token {
        Word(text) | Token::Number(text) => text.clone(),
        Quoted(name) => identifier(name),
        Token::Text(text) if text.is_empty() => "NULL".into(),
        Token::Text(text) => quoted(text),
        Token::Bind(index) => format!("?{}", index + 1),
        Symbol(symbol) => (*symbol).into(),
    }
}
