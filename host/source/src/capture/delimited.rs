//! CSV, as SQL Developer, SQLcl, SQL*Plus and spreadsheets write it.
//!
//! CSV libraries make the best of a stray quote. Here that would alter a statement, so it is refused.

use std::ops::Range;

use orefine_model::{Error, Result};

use super::codes::bad;
use super::fields::{CaptureField, CaptureFields};
use super::lines::{self, Lines};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// Room for a title, or for the query that SQL*Plus echoes.
const MOST_LINES_BEFORE_HEADER: u64 = 200;
const HOW_TO_EXPORT: &str = "export with SET MARKUP CSV ON in SQL*Plus, or SET SQLFORMAT CSV in SQLcl";

pub struct DelimitedRows {
    delimiter: u8,
    header: Vec<u8>,
    columns: Vec<Option<CaptureField>>,
    /// Whether the columns are filled with blanks to one width, as SQL*Plus does without CSV markup.
    is_padded: bool,
    cells: Vec<DelimitedCell>,
    /// Whether the row before said that this one goes on with its text.
    is_continued: bool,
}

struct DelimitedCell {
    span: Range<usize>,
    is_quoted: bool,
}

impl DelimitedRows {
    /// Reads up to and including the header.
    pub fn new(lines: &mut Lines) -> Result<Self> {
        while lines.number() < MOST_LINES_BEFORE_HEADER
            && let Some(line) = lines.next()?
        {
            if let Some(rows) = DELIMITERS.into_iter().find_map(|delimiter| Self::with_header(line, delimiter)) {
                return rows.check_header();
            }
        }
        Err(bad("no line is a header that names SQL_REDO, and OPERATION or OPERATION_CODE")
            .with_remedy(format!("{HOW_TO_EXPORT}, and save it as UTF-8")))
    }

    fn with_header(line: &[u8], delimiter: u8) -> Option<Self> {
        let header = line.trim_ascii();
        let is_query =
            |heading: &[u8]| heading.split(u8::is_ascii_whitespace).any(|word| word.eq_ignore_ascii_case(b"select"));
        let headings = || without_end(line).split(|&byte| byte == delimiter);
        lines::check_width(memchr::memchr_iter(delimiter, line).count()).ok()?;
        let columns: Vec<_> = headings().map(CaptureField::named).collect();
        let has = |field| columns.contains(&Some(field));
        let is_header = has(CaptureField::Sql)
            && (has(CaptureField::Operation) || has(CaptureField::OperationCode))
            && !headings().any(is_query);
        let is_padded = headings().any(|heading| heading.ends_with(b"  "));
        is_header.then(|| Self {
            delimiter,
            header: header.to_vec(),
            columns,
            is_padded,
            cells: Vec::new(),
            is_continued: false,
        })
    }

    fn check_header(self) -> Result<Self> {
        if self.header.contains(&0) {
            return Err(lines::not_utf8());
        }
        let repeats = |&field: &CaptureField| self.columns.iter().filter(|&&column| column == Some(field)).count() > 1;
        match self.columns.iter().flatten().copied().find(repeats) {
            Some(field) => {
                Err(bad(format!("the header has {} twice", field.name())).with_remedy("remove one of the columns"))
            }
            None => Ok(self),
        }
    }

    /// Returns whether there was another row.
    pub fn read(&mut self, lines: &mut Lines, fields: &mut CaptureFields) -> Result<bool> {
        loop {
            fields.clear(lines.number() + 1);
            let Some(line) = lines.next()? else { return Ok(false) };
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            if !self.is_decoration(line.trim_ascii()) {
                fields.bytes.clear();
                fields.bytes.extend_from_slice(line);
                self.split(lines, &mut fields.bytes)?;
                return self.assign(fields).map(|()| true);
            }
        }
    }

    /// Blank rows, underlines, the header of another page, and what a client prints around its result.
    fn is_decoration(&self, line: &[u8]) -> bool {
        let is_filler = |byte: &u8| *byte == self.delimiter || b"-=\" \x1a".contains(byte);
        let has_closed_quotes = || memchr::memchr_iter(b'"', line).count().is_multiple_of(2);
        if (line.iter().all(is_filler) && has_closed_quotes()) || line == self.header {
            return true;
        }
        // The next piece of a statement can start with any text.
        if self.is_continued {
            return false;
        }
        let start = line.iter().position(|byte| !is_filler(byte)).unwrap_or(0);
        let text = &line[start..line.iter().rposition(|byte| !is_filler(byte)).map_or(start, |last| last + 1)];
        let ends_with = |ending: &[u8]| {
            let text = text.strip_suffix(b".").unwrap_or(text);
            text.len() < 40
                && text.len().checked_sub(ending.len()).is_some_and(|at| text[at..].eq_ignore_ascii_case(ending))
        };
        ends_with(b" rows selected")
            || ends_with(b" row selected")
            || text.starts_with(b"SQL>")
            || text.starts_with(b"Elapsed: ")
    }

    /// Finds the cells of a record, reading more lines into `bytes` while a quote is open.
    fn split(&mut self, lines: &mut Lines, bytes: &mut Vec<u8>) -> Result<()> {
        self.cells.clear();
        let mut at = 0;
        loop {
            lines::check_width(self.cells.len() + 1)?;
            let blanks =
                |bytes: &[u8], from: usize| from + bytes[from..].iter().take_while(|&&byte| byte == b' ').count();
            let (first, end) = (blanks(bytes, at), without_end(bytes).len());
            if bytes.get(first) == Some(&b'"') {
                let (span, after) = unquote(first + 1, lines, bytes)?;
                self.cells.push(DelimitedCell { span, is_quoted: true });
                at = blanks(bytes, after);
            } else {
                // Without quotes, only the last column can hold the delimiter.
                let is_last_sql =
                    self.cells.len() + 1 == self.columns.len() && self.columns.last() == Some(&Some(CaptureField::Sql));
                let length = memchr::memchr(self.delimiter, &bytes[at..end])
                    .filter(|_| !is_last_sql || bytes[at..end].iter().all(|&byte| byte == self.delimiter));
                let span = at..length.map_or(end, |length| at + length);
                at = span.end;
                self.cells.push(DelimitedCell { span, is_quoted: false });
            }
            match bytes[at..] {
                [] | [b'\n' | b'\r'] | [b'\r', .., b'\n'] => return Ok(()),
                [delimiter, ..] if delimiter == self.delimiter => at += 1,
                _ => return Err(misshapen("text follows a closing quote; a quote inside a cell must be doubled")),
            }
        }
    }

    fn assign(&mut self, fields: &mut CaptureFields) -> Result<()> {
        let has_surplus = self.cells.iter().skip(self.columns.len()).any(|cell| !cell.span.is_empty());
        // Exports leave out the NULLs that end a row, but a row that stops short of its operation is cut off.
        let is_operation = |column: &Option<CaptureField>| {
            matches!(column, Some(CaptureField::Operation | CaptureField::OperationCode))
        };
        if has_surplus || self.columns.iter().position(is_operation).is_some_and(|at| at >= self.cells.len()) {
            return Err(misshapen(&format!(
                "the row has {} cells, and the header {}",
                self.cells.len(),
                self.columns.len()
            )));
        }
        let mut is_sql_quoted = true;
        for (index, field) in self.columns.iter().enumerate().filter_map(|(index, field)| Some((index, (*field)?))) {
            let cell = self.cells.get(index).unwrap_or(&DelimitedCell { span: 0..0, is_quoted: true });
            is_sql_quoted &= field != CaptureField::Sql || cell.is_quoted;
            let span = content(field, cell.span.clone(), &fields.bytes);
            fields.set(field, span);
        }
        let continues = super::cell::flag(fields, CaptureField::Continues)?;
        let is_piece = std::mem::replace(&mut self.is_continued, continues) || continues;
        if is_piece && self.is_padded && !is_sql_quoted {
            return Err(misshapen(
                "a statement goes on over several rows, and its own blanks cannot be told from the padding",
            ));
        }
        if !is_piece && str::from_utf8(fields.get(CaptureField::Sql)).is_err() {
            Err(lines::not_utf8())
        } else {
            Ok(())
        }
    }
}

/// A cell without its padding, or nothing if it spells NULL. A statement's blanks are its own.
fn content(field: CaptureField, span: Range<usize>, bytes: &[u8]) -> Range<usize> {
    let text = &bytes[span.clone()];
    match (field, text.trim_ascii()) {
        (_, b"(null)") => 0..0,
        (CaptureField::Sql, _) => span,
        (_, b"NULL" | b"null" | b"\\N") => 0..0,
        (_, trimmed) => {
            let start = span.end - text.trim_ascii_start().len();
            start..start + trimmed.len()
        }
    }
}

/// Undoubles the quotes of the cell that starts at `start`, in place. Returns it, and where its closing quote ends.
fn unquote(start: usize, lines: &mut Lines, bytes: &mut Vec<u8>) -> Result<(Range<usize>, usize)> {
    let (mut read, mut written) = (start, start);
    loop {
        let quote = memchr::memchr(b'"', &bytes[read..]).map(|distance| read + distance);
        let end = quote.unwrap_or(bytes.len());
        bytes.copy_within(read..end, written);
        (read, written) = (end, written + end - read);
        match quote {
            None => {
                bytes.extend_from_slice(lines.next()?.ok_or_else(|| misshapen("a quote is never closed"))?);
                lines::check_length(bytes.len())?;
            }
            Some(_) if bytes.get(read + 1) == Some(&b'"') => {
                bytes[written] = b'"';
                (read, written) = (read + 2, written + 1);
            }
            Some(_) => return Ok((start..written, read + 1)),
        }
    }
}

fn without_end(line: &[u8]) -> &[u8] {
    &line[..line.len() - line.iter().rev().take_while(|&&byte| byte == b'\r' || byte == b'\n').count()]
}

fn misshapen(cause: &str) -> Error {
    bad(cause).with_remedy(HOW_TO_EXPORT)
}
