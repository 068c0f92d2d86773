//! The text of `SQL_REDO`. Nothing here knows tables or transactions.
//!
//! No grammar here recurses, so no input can nest: a function's arguments are plain strings.

mod cursor;
pub mod dml;
pub mod interval;
mod literal;
pub mod lob;
pub mod time;

pub use literal::Literal;

/// What is wrong with a statement. It never quotes the statement, which holds row values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    cause: String,
    column: Option<String>,
    remedy: Option<&'static str>,
}

pub type Parsed<T> = Result<T, Flaw>;

impl Flaw {
    #[cold]
    pub fn new(cause: impl Into<String>) -> Self {
        Self(Box::new(Details { cause: cause.into(), column: None, remedy: None }))
    }

    #[must_use]
    pub fn in_column(mut self, name: &str) -> Self {
        self.0.column = Some(name.to_owned());
        self
    }

    #[must_use]
    pub fn with_remedy(mut self, remedy: &'static str) -> Self {
        self.0.remedy = Some(remedy);
        self
    }
}

impl From<&'static str> for Flaw {
    fn from(cause: &'static str) -> Self {
        Self::new(cause)
    }
}

impl From<Flaw> for orefine_model::Error {
    fn from(flaw: Flaw) -> Self {
        let Details { cause, column, remedy } = *flaw.0;
        let error = Self::new(orefine_model::Code::UNDECODABLE, format!("a committed row cannot be decoded: {cause}"))
            .with_remedy(remedy.unwrap_or("look at this row in V$LOGMNR_CONTENTS, and see `orefine explain CDC-3001`"));
        match column {
            Some(name) => error.at(format_args!("column {name}")),
            None => error,
        }
    }
}

/// A statement's bytes as text, once its pieces are joined.
pub fn as_text(sql: &[u8]) -> Parsed<&str> {
    std::str::from_utf8(sql).map_err(|error| Flaw::new(format!("SQL_REDO is not UTF-8 at byte {}", error.valid_up_to())))
}

pub fn decode_hex(digits: &str, out: &mut Vec<u8>) -> Parsed<()> {
    out.clear();
    out.resize(digits.len() / 2, 0);
    // The library would pass over a leading `0x`, and then find the length wrong.
    const_hex::decode_to_slice(digits, out).map_err(|_| Flaw::new("HEXTORAW holds something other than pairs of hex digits"))
}
