//! The text of `SQL_REDO`. Nothing here knows tables or transactions.
//!
//! No grammar here recurses, so no input can nest: a function's arguments are plain strings.

mod cursor;
pub mod dml;
pub mod interval;
mod literal;
pub mod lob;
pub mod time;

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use orefine_model::{Code, Error};

pub use literal::Literal;

/// What is wrong with a statement. It never quotes the statement, which holds row values.
#[derive(Clone, Debug)]
pub struct SqlError(pub Error);

pub type SqlResult<T> = Result<T, SqlError>;

impl SqlError {
    #[cold]
    pub fn new(cause: impl std::fmt::Display) -> Self {
        Self(Error::new(Code::UNDECODABLE, format!("a committed row cannot be decoded: {cause}")))
            .with_remedy("look at this row in V$LOGMNR_CONTENTS or in the capture")
    }

    #[cold]
    pub fn unexpected_pieces() -> Self {
        Self::new("a value comes in pieces, and its column is not known to be a LOB or an extended string").with_remedy(
            "in a capture's schema.sql, write a length that counts characters as in VARCHAR2(4000 CHAR); \
             on a database, quarantine the table and take a new snapshot of it",
        )
    }

    #[must_use]
    pub fn in_column(self, name: &str) -> Self {
        Self(self.0.at(format_args!("column {name}")))
    }

    #[must_use]
    pub fn with_remedy(self, remedy: &str) -> Self {
        Self(self.0.with_remedy(remedy))
    }
}

impl From<&'static str> for SqlError {
    fn from(cause: &'static str) -> Self {
        Self::new(cause)
    }
}

impl From<SqlError> for Error {
    fn from(flaw: SqlError) -> Self {
        flaw.0
    }
}

#[cfg(test)]
impl PartialEq for SqlError {
    fn eq(&self, other: &Self) -> bool {
        self.0.cause() == other.0.cause()
    }
}

/// A statement's bytes as text, once its pieces are joined.
pub fn as_text(sql: &[u8]) -> SqlResult<&str> {
    from_utf8(sql)
        .ok_or_else(|| SqlError::new(format!("SQL_REDO is not UTF-8 at byte {}", Encoding::utf8_valid_up_to(sql))))
}

/// As `str::from_utf8`, but with vector instructions, which check a row's text several times as fast.
#[inline]
pub fn from_utf8(bytes: &[u8]) -> Option<&str> {
    match UTF_8.decode_without_bom_handling_and_without_replacement(bytes)? {
        Cow::Borrowed(text) => Some(text),
        Cow::Owned(_) => str::from_utf8(bytes).ok(),
    }
}

pub fn decode_hex(digits: &str, out: &mut Vec<u8>) -> SqlResult<()> {
    out.clear();
    out.resize(digits.len() / 2, 0);
    const_hex::decode_to_slice(digits, out)
        .map_err(|_| SqlError::new("HEXTORAW holds something other than pairs of hex digits"))
}
