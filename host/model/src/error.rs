//! Errors as an operator reads them: a code, the cause, the place and the remedy.

use std::fmt;

use crate::{CommitOrder, TableName};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The number of a runbook, printed as `CDC-3001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Code(u16);

impl Code {
    pub const LOG_GAP: Code = Code(2001);
    pub const LOG_UNAVAILABLE: Code = Code(2002);
    pub const UNDECODABLE: Code = Code(3001);
    pub const CORRUPTION: Code = Code(3002);

    pub const fn new(number: u16) -> Self {
        Self(number)
    }

    pub const fn number(self) -> u16 {
        self.0
    }

    /// Whether the fault is transient (CDC-1xxx), such as a lost connection, so that the same work is retried.
    pub const fn is_transient(self) -> bool {
        self.0 / 1000 == 1
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CDC-{:04}", self.0)
    }
}

/// Why the engine stops. No part of it may hold a row value or a secret.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: Option<Code>,
    cause: String,
    place: Option<String>,
    remedy: Option<String>,
    table: Option<TableName>,
    transaction: Option<CommitOrder>,
}

impl Error {
    pub fn new(code: Code, cause: impl Into<String>) -> Self {
        Self::build(Some(code), cause.into())
    }

    /// A wrong command line or config. It has no code, and the process exits with 2.
    pub fn usage(cause: impl Into<String>) -> Self {
        Self::build(None, cause.into())
    }

    fn build(code: Option<Code>, cause: String) -> Self {
        Self(Box::new(Details { code, cause, place: None, remedy: None, table: None, transaction: None }))
    }

    /// The same error with a fuller cause. Its code, place and remedy stay.
    #[must_use]
    pub fn with_cause(mut self, cause: impl Into<String>) -> Self {
        self.0.cause = cause.into();
        self
    }

    /// The same error, reported as a mistake in the config: see [`Self::usage`].
    #[must_use]
    pub fn into_usage(mut self) -> Self {
        self.0.code = None;
        self
    }

    /// Adds a place. Callers further out add theirs in front.
    #[must_use]
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.place = Some(match self.0.place.take() {
            Some(inner) => format!("{place}, {inner}"),
            None => place.to_string(),
        });
        self
    }

    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = Some(remedy.into());
        self
    }

    /// Marks the fault as affecting only this table, so that the table can be quarantined while the others go on.
    #[must_use]
    pub fn in_table(mut self, table: &TableName) -> Self {
        self.0.table = Some(table.clone());
        self
    }

    /// Records which transaction caused the fault, so that the transactions before it can still be sent.
    #[must_use]
    pub fn in_transaction(mut self, order: CommitOrder) -> Self {
        self.0.transaction = Some(order);
        self
    }

    pub fn transaction(&self) -> Option<CommitOrder> {
        self.0.transaction
    }

    pub fn code(&self) -> Option<Code> {
        self.0.code
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn place(&self) -> Option<&str> {
        self.0.place.as_deref()
    }

    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }

    pub fn table(&self) -> Option<&TableName> {
        self.0.table.as_ref()
    }

    pub fn is_transient(&self) -> bool {
        self.0.code.is_some_and(Code::is_transient)
    }

    /// Recovers an error that travelled through `Read` or `Write`, or else builds one with `other`.
    pub fn from_io(error: std::io::Error, other: impl FnOnce(std::io::Error) -> Error) -> Self {
        error.downcast::<Error>().unwrap_or_else(other)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(code) = self.code() {
            write!(f, "{code}: ")?;
        }
        f.write_str(self.cause())?;
        if let Some(table) = self.table() {
            write!(f, "\n  table: {table}")?;
        }
        if let Some(place) = self.place() {
            write!(f, "\n  at: {place}")?;
        }
        if let Some(remedy) = self.remedy() {
            write!(f, "\n  help: {remedy}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        std::io::Error::other(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outer_places_come_first() {
        let error = Error::new(Code::UNDECODABLE, "bad").at("column A").at("line 3").with_remedy("fix it");
        assert_eq!(error.to_string(), "CDC-3001: bad\n  at: line 3, column A\n  help: fix it");
    }

    #[test]
    fn an_error_keeps_its_code_through_io() {
        let travelled = std::io::Error::from(Error::new(Code::CORRUPTION, "short file"));
        assert_eq!(Error::from_io(travelled, |_| Error::usage("lost")).code(), Some(Code::CORRUPTION));
    }
}
