//! The values that a statement can hold.

use super::cursor::{Quoted, SqlCursor};
use super::{SqlError, SqlResult};

/// A value as written. What it means depends on its column's type.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub enum Literal<'a> {
    Null,
    /// `Unsupported Type`: LogMiner does not render this value.
    Unknown,
    /// `EMPTY_CLOB()` or `EMPTY_BLOB()`.
    EmptyLob,
    /// `:NAME` or `XMLType(:1)`: the value follows in other rows.
    Bind,
    /// A string with its escapes resolved, or a bare number.
    Text(&'a str),
    /// The digits of `HEXTORAW`.
    Hex(&'a str),
    /// `TO_DATE`, `TO_TIMESTAMP`, `TO_TIMESTAMP_TZ`, `DATE '…'` or `TIMESTAMP '…'`.
    Time {
        text: &'a str,
        mask: Option<&'a str>,
    },
    /// `TO_YMINTERVAL`, `TO_DSINTERVAL` or `INTERVAL '…'`.
    Interval(&'a str),
}

impl<'a> SqlCursor<'a> {
    /// Text with escapes is built in `scratch`; all else borrows from the statement.
    #[inline(never)]
    pub fn literal<'s>(&mut self, scratch: &'s mut String) -> SqlResult<Literal<'s>>
    where
        'a: 's,
    {
        if let Some(text) = self.plain_string() {
            return Ok(Literal::Text(text));
        }
        if self.peek() == Some(b'\'') {
            return self.joined_text(scratch);
        }
        if self.eat_word("null") {
            return Ok(Literal::Null);
        }
        if matches!(self.peek(), Some(b'0'..=b'9' | b'-' | b'+' | b'.')) {
            return Ok(Literal::Text(self.run_of(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte))));
        }
        if self.eat(b':') {
            return self.bind_name();
        }
        let start = *self;
        if self.eat_word("unistr") {
            *self = start;
            return self.joined_text(scratch);
        }
        if self.eat_word("unsupported") {
            self.eat_word("type");
            return Ok(Literal::Unknown);
        }
        // LogMiner writes these three under STRING_LITERALS_IN_STMT.
        if self.eat_word("timestamp") {
            return Ok(Literal::Time { text: self.string()?.text, mask: None });
        }
        if self.eat_word("date") {
            scratch.clear();
            scratch.extend([self.string()?.text, " 00:00:00"]);
            return Ok(Literal::Time { text: scratch, mask: None });
        }
        if self.eat_word("interval") {
            return self.interval();
        }
        self.call(scratch)
    }

    /// Takes the next value if it is one string with no quote in it, as most are.
    #[inline(always)]
    pub fn plain_string(&mut self) -> Option<&'a str> {
        let mut ahead = *self;
        let text = ahead.up_to_next_quote()?;
        let mut beyond = ahead;
        if matches!(beyond.peek(), Some(b'\'' | b'|')) {
            return None;
        }
        *self = ahead;
        Some(text)
    }

    /// Takes the next value if it is a date or timestamp in LogMiner's usual spelling, and returns its text and mask.
    #[inline(always)]
    pub fn plain_time(&mut self) -> Option<(&'a str, Option<&'a str>)> {
        let mut ahead = *self;
        if !ahead.eat_exactly("TO_DATE(") && !ahead.eat_exactly("TO_TIMESTAMP(") {
            return None;
        }
        let text = ahead.up_to_next_quote()?;
        let mask = if ahead.eat(b',') { Some(ahead.up_to_next_quote()?) } else { None };
        ahead.eat(b')').then(|| {
            *self = ahead;
            (text, mask)
        })
    }

    #[inline]
    fn is_at_concatenation(&self) -> bool {
        let mut ahead = *self;
        ahead.peek() == Some(b'|')
    }

    /// What follows `INTERVAL`. A column has one of two ranges of fields, so no other is read.
    fn interval(&mut self) -> SqlResult<Literal<'a>> {
        let text = self.string()?.text;
        let last_field = if self.eat_word("year") { "month" } else { self.expect_word("day").map(|()| "second")? };
        self.skip_precision()?;
        self.expect_word("to")?;
        self.expect_word(last_field)?;
        self.skip_precision()?;
        Ok(Literal::Interval(text))
    }

    fn skip_precision(&mut self) -> SqlResult<()> {
        if self.eat(b'(') {
            self.run_of(|byte| byte.is_ascii_digit());
            self.expect(b')')?;
        }
        Ok(())
    }

    fn call<'s>(&mut self, scratch: &'s mut String) -> SqlResult<Literal<'s>>
    where
        'a: 's,
    {
        let start = *self;
        let name = self.word();
        let is_any = |names: &[&str]| names.iter().any(|known| name.eq_ignore_ascii_case(known));
        if !self.eat(b'(') {
            return Err(start.expected("a value"));
        }
        let literal = if is_any(&["hextoraw"]) {
            Literal::Hex(self.string()?.text)
        } else if is_any(&["to_timestamp_tz", "to_timestamp", "to_date"]) {
            return self.time_arguments();
        } else if is_any(&["empty_clob", "empty_blob"]) {
            Literal::EmptyLob
        } else if is_any(&["to_yminterval", "to_dsinterval"]) {
            Literal::Interval(self.string()?.text)
        } else if is_any(&["xmltype"]) && self.eat(b':') {
            self.bind_name()?
        } else if is_any(&["xmltype", "chartorowid"]) {
            self.joined_text(scratch)?
        } else {
            return Err(start.expected("a function that LogMiner writes"));
        };
        self.expect(b')')?;
        Ok(literal)
    }

    fn bind_name(&mut self) -> SqlResult<Literal<'a>> {
        if self.word().is_empty() {
            self.quoted_name()?;
        }
        Ok(Literal::Bind)
    }

    fn time_arguments(&mut self) -> SqlResult<Literal<'a>> {
        let text = self.string()?.text;
        let mask = if self.eat(b',') { Some(self.string()?.text) } else { None };
        self.expect(b')')?;
        Ok(Literal::Time { text, mask })
    }

    /// Strings and `UNISTR`s joined by `||`, which can fall between the halves of a surrogate pair.
    pub(super) fn joined_text<'s>(&mut self, out: &'s mut String) -> SqlResult<Literal<'s>> {
        out.clear();
        let mut text = Utf16Text { out, high: None };
        loop {
            if self.eat_word("unistr") {
                self.expect(b'(')?;
                text.push_escaped(self.string()?)?;
                self.expect(b')')?;
            } else {
                text.push_plain(self.string()?)?;
            }
            if !self.is_at_concatenation() {
                return if text.high.is_none() { Ok(Literal::Text(text.out)) } else { Err(lone_surrogate()) };
            }
            self.expect(b'|')?;
            self.expect(b'|')?;
        }
    }
}

struct Utf16Text<'s> {
    out: &'s mut String,
    /// The first half of a surrogate pair.
    high: Option<u16>,
}

impl Utf16Text<'_> {
    fn push_plain(&mut self, quoted: Quoted<'_>) -> SqlResult<()> {
        if self.high.is_some() && !quoted.text.is_empty() {
            return Err(lone_surrogate());
        }
        quoted.push_to(self.out);
        Ok(())
    }

    fn push_escaped(&mut self, quoted: Quoted<'_>) -> SqlResult<()> {
        let mut rest = quoted.text;
        while let Some((plain, escape)) = rest.split_once('\\') {
            self.push_plain(Quoted { text: plain })?;
            let (unit, length) = if escape.starts_with('\\') { (u16::from(b'\\'), 1) } else { (hex_unit(escape)?, 4) };
            self.push_unit(unit)?;
            rest = &escape[length..];
        }
        self.push_plain(Quoted { text: rest })
    }

    fn push_unit(&mut self, unit: u16) -> SqlResult<()> {
        let high = self.high.take();
        if high.is_none() && (0xd800..0xdc00).contains(&unit) {
            self.high = Some(unit);
            return Ok(());
        }
        for character in char::decode_utf16(high.into_iter().chain([unit])) {
            self.out.push(character.map_err(|_| lone_surrogate())?);
        }
        Ok(())
    }
}

fn hex_unit(escape: &str) -> SqlResult<u16> {
    let digits = escape.get(..4).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
    unit.ok_or_else(|| SqlError::new("a backslash in UNISTR is not followed by four hex digits"))
}

fn lone_surrogate() -> SqlError {
    SqlError::new("UNISTR holds half of a surrogate pair, which is no character")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str, expected: Literal<'_>) {
        let (mut cursor, mut scratch) = (SqlCursor::new(text), String::new());
        assert_eq!(cursor.literal(&mut scratch), Ok(expected), "{text}");
        assert_eq!(cursor.expect_end(), Ok(()), "{text}");
    }

    #[test]
    fn text_is_never_read_as_sql() {
        check("'NULL'", Literal::Text("NULL"));
        check("''''", Literal::Text("'"));
        check(r"'a'' || ''b /* c */ \'", Literal::Text(r"a' || 'b /* c */ \"));
        check("'1234567''8'", Literal::Text("1234567'8"));
    }

    #[test]
    fn unistr_joins_its_units_before_it_decodes_them() {
        check(r"UNISTR('x\D83E')||UNISTR('\DD80''\\') || '\0041'", Literal::Text(r"x🦀'\\0041"));
        for bad in [r"UNISTR('\D83E')", r"UNISTR('\DD80')", r"UNISTR('\D83Ex')", r"UNISTR('\+041')", r"UNISTR('\00é')"]
        {
            assert!(SqlCursor::new(bad).literal(&mut String::new()).is_err(), "{bad}");
        }
    }

    #[test]
    fn bare_words_and_functions_are_known() {
        check("null", Literal::Null);
        check("-1.5E+3", Literal::Text("-1.5E+3"));
        check("Unsupported Type", Literal::Unknown);
        check("/* JSON */ EMPTY_BLOB()", Literal::EmptyLob);
        check("XMLType(:1)", Literal::Bind);
        check("to_date ( 'x' , 'y' )", Literal::Time { text: "x", mask: Some("y") });
        check("TO_DSINTERVAL('x')", Literal::Interval("x"));
    }

    #[test]
    fn an_xml_argument_is_a_string_like_any_other() {
        check("XMLTYPE('<a b=''c''/>' || '<!-- ) -->')", Literal::Text("<a b='c'/><!-- ) -->"));
    }

    #[test]
    fn ansi_literals_are_known() {
        check("TIMESTAMP ' 2030-01-02 03:04:05'", Literal::Time { text: " 2030-01-02 03:04:05", mask: None });
        check("DATE '2030-01-02'", Literal::Time { text: "2030-01-02 00:00:00", mask: None });
        check("INTERVAL '+12-03' YEAR(4) TO MONTH", Literal::Interval("+12-03"));
        check("interval'-1 02:03:04.5'day to second (6)", Literal::Interval("-1 02:03:04.5"));
        assert!(SqlCursor::new("INTERVAL '1 02:03' DAY TO MINUTE").literal(&mut String::new()).is_err());
    }

    #[test]
    fn nothing_nests() {
        assert!(SqlCursor::new(&"HEXTORAW(".repeat(100_000)).literal(&mut String::new()).is_err());
    }
}
