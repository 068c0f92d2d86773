//! A column's `DEFAULT`, and its value in the column's type.

use orefine_model::time::NANOS_PER_SECOND;
use orefine_model::{ColumnDefault, DataType, LobKind, Moment, number};

use super::cursor::TokenCursor;
use super::lexer::TokenKind;
use crate::sql::{interval, time};

const CLOCKS: [&str; 5] = ["SYSDATE", "SYSTIMESTAMP", "CURRENT_DATE", "CURRENT_TIMESTAMP", "LOCALTIMESTAMP"];

/// A default that is not yet converted to its column's type. `MODIFY` can change the default without naming the type.
#[derive(Clone, Debug, PartialEq)]
pub enum DefaultValue {
    Null,
    Number(String),
    Text(String),
    Hex(String),
    Time {
        moment: Moment,
        has_zone: bool,
    },
    Months(i64),
    Duration(Moment),
    CurrentTime,
    /// A sequence's next value, which differs for each row.
    Sequence,
    /// Any other expression, which only the database can evaluate.
    Expression,
}

impl DefaultValue {
    pub(super) fn parse(mut expression: TokenCursor<'_>) -> Self {
        // Tools wrap a default in one or two pairs of parentheses.
        for _ in 0..3 {
            let mut after = expression;
            if let Some(inside) = after.group().ok().filter(|_| after.is_done()) {
                expression = inside;
            }
        }
        if expression.holds("NEXTVAL") == Ok(true) {
            return Self::Sequence;
        }
        Self::operand(&mut expression).filter(|_| expression.is_done()).unwrap_or(Self::Expression)
    }

    fn operand(cursor: &mut TokenCursor<'_>) -> Option<Self> {
        let sign = if cursor.take_symbol('-') { "-" } else { "" };
        cursor.take_symbol('+');
        match cursor.advance()? {
            TokenKind::Number(digits) => {
                cursor.take_any(&["F", "D"]);
                number::to_plain(&format!("{sign}{digits}")).map(Self::Number)
            }
            _ if !sign.is_empty() => None,
            // Oracle has no empty string.
            TokenKind::Text(text) if text.is_empty() => Some(Self::Null),
            TokenKind::Text(text) => Some(Self::Text(text.clone())),
            TokenKind::Word(word) if CLOCKS.contains(&word.as_str()) => {
                (!cursor.is_at("(") || cursor.skip().is_ok()).then_some(Self::CurrentTime)
            }
            TokenKind::Word(word) => match word.as_str() {
                "NULL" => Some(Self::Null),
                "TRUE" | "FALSE" => Some(Self::Number(u8::from(word == "TRUE").to_string())),
                "DATE" => Self::time(text(cursor)?, "YYYY-MM-DD"),
                "TIMESTAMP" => Self::time(text(cursor)?, "SYYYY-MM-DD HH24:MI:SS"),
                "INTERVAL" => Self::interval(cursor),
                function => {
                    let arguments = cursor.list().ok()?.iter_mut().map(only_text).collect::<Option<Vec<_>>>()?;
                    Self::call(function, &arguments)
                }
            },
            _ => None,
        }
    }

    fn call(function: &str, arguments: &[&str]) -> Option<Self> {
        match (function, arguments) {
            ("HEXTORAW", [digits]) => Some(Self::Hex((*digits).to_owned())),
            ("TO_NUMBER", [digits]) => number::to_plain(digits.trim()).map(Self::Number),
            ("TO_DATE" | "TO_TIMESTAMP" | "TO_TIMESTAMP_TZ", [text, mask, ..]) => Self::time(text, mask),
            ("TO_YMINTERVAL", [text]) => interval::year_to_month(text).map(Self::Months),
            ("TO_DSINTERVAL", [text]) => interval::day_to_second(text).map(Self::Duration),
            _ => None,
        }
    }

    /// The text, or both the text and its format mask, may stop short of the full time of day. The missing fields are
    /// zero.
    fn time(text: &str, mask: &str) -> Option<Self> {
        let mut mask = mask.to_ascii_uppercase();
        for element in ["HH24", "MI", "SS"] {
            if !mask.contains(&element[..2]) {
                mask = format!("{mask} {element}");
            }
        }
        let parse = |zeros| time::parse(&format!("{}{}", text.trim(), " 00".repeat(zeros)), Some(&mask)).ok();
        (0..=3).find_map(parse).map(|(moment, has_zone)| Self::Time { moment, has_zone })
    }

    /// `'1-6' YEAR TO MONTH`, `'90' MINUTE` and the like. Only the first field may exceed its usual range.
    fn interval(cursor: &mut TokenCursor<'_>) -> Option<Self> {
        const UNITS: [(&str, i128); 6] =
            [("YEAR", 12), ("MONTH", 1), ("DAY", 86_400), ("HOUR", 3600), ("MINUTE", 60), ("SECOND", 1)];
        let literal = text(cursor)?.trim();
        let first = UNITS.iter().position(|(unit, _)| cursor.take(unit))?;
        while cursor.take("TO") || UNITS.iter().any(|(unit, _)| cursor.take(unit)) || cursor.group().is_ok() {}
        let (sign, literal) = literal.strip_prefix('-').map_or((1, literal), |unsigned| (-1, unsigned));
        let (whole, fraction) = literal.split_once('.').unwrap_or((literal, ""));
        let mut total = 0;
        for (at, field) in whole.split([' ', ':', '-']).enumerate() {
            total += i128::from(field.parse::<u32>().ok()?) * UNITS.get(first + at)?.1;
        }
        if first < 2 {
            return i64::try_from(sign * total).ok().map(Self::Months);
        }
        let nanos = i128::from(format!("{fraction:0<9.9}").parse::<u32>().ok()?);
        Moment::from_nanos(sign * (total * i128::from(NANOS_PER_SECOND) + nanos)).map(Self::Duration)
    }

    /// Whether the default is one value for all rows. If so, `ADD` need not write it into existing rows: Oracle
    /// supplies it on reading.
    pub fn is_same_for_all_rows(&self) -> bool {
        !matches!(self, Self::Null | Self::Sequence)
    }

    /// The value that a column of this type gets, where that does not depend on the session.
    pub fn of_type(&self, data_type: &DataType) -> Option<ColumnDefault> {
        use ColumnDefault::{Bytes, CurrentTime, Literal, Time};
        use DataType as T;
        let plain = |text: &str| number::to_plain(text.trim());
        match (self, data_type) {
            (Self::Number(text) | Self::Text(text), T::Number { scale: Some(scale), .. }) => {
                round_number(&plain(text)?, (*scale).into()).map(Literal)
            }
            (Self::Text(text), T::Boolean) => match text.trim().to_ascii_uppercase().as_str() {
                "TRUE" | "T" | "YES" | "Y" | "ON" | "1" => Some(Literal("1".into())),
                "FALSE" | "F" | "NO" | "N" | "OFF" | "0" => Some(Literal("0".into())),
                _ => None,
            },
            (Self::Number(text), T::Boolean) => Some(Literal(u8::from(text != "0").to_string())),
            (Self::Number(text) | Self::Text(text), T::Number { .. } | T::Float { .. })
            | (Self::Number(text) | Self::Text(text), T::BinaryFloat | T::BinaryDouble) => plain(text).map(Literal),
            // Oracle writes a fraction without its leading zero.
            (Self::Number(text), T::Text { .. }) if text.trim_start_matches('-').starts_with("0.") => {
                Some(Literal(text.replacen('0', "", 1)))
            }
            (Self::Number(text) | Self::Text(text), T::Text { .. }) => Some(Literal(text.clone())),
            (Self::Text(text), T::Lob(kind)) if kind.is_text() => Some(Literal(text.clone())),
            (Self::Hex(digits) | Self::Text(digits), T::Raw { .. } | T::Lob(LobKind::Blob)) if !digits.is_empty() => {
                const_hex::decode(format!("{}{digits}", "0".repeat(digits.len() % 2))).ok().map(Bytes)
            }
            (Self::Time { moment, has_zone: false }, T::Date) => Some(Time(Moment { nanos: 0, ..*moment })),
            (Self::Time { moment, has_zone: false }, T::Timestamp { precision })
            | (Self::Time { moment, has_zone: true }, T::TimestampTz { precision })
            | (Self::Duration(moment), T::IntervalDaySecond { precision }) => round_time(*moment, *precision).map(Time),
            (Self::Time { moment, has_zone: true }, T::TimestampLtz { precision }) => {
                round_time(Moment { offset: 0, ..*moment }, *precision).map(Time)
            }
            (Self::Months(months), T::IntervalYearMonth) => Some(Literal(months.to_string())),
            (Self::Text(text), T::IntervalYearMonth) => Self::Months(interval::year_to_month(text)?).of_type(data_type),
            (Self::Text(text), T::IntervalDaySecond { .. }) => {
                Self::Duration(interval::day_to_second(text)?).of_type(data_type)
            }
            (Self::CurrentTime, T::Date | T::Timestamp { .. } | T::TimestampTz { .. } | T::TimestampLtz { .. }) => {
                Some(CurrentTime)
            }
            _ => None,
        }
    }

    /// The expression that gave a column of this type its default, for when the type changes.
    pub fn from_typed(default: ColumnDefault, data_type: &DataType) -> Self {
        match (default, data_type) {
            (ColumnDefault::Literal(months), DataType::IntervalYearMonth) => {
                months.parse().map_or(Self::Expression, Self::Months)
            }
            (ColumnDefault::Literal(text), _) => Self::Text(text),
            (ColumnDefault::Bytes(bytes), _) => Self::Hex(const_hex::encode(bytes)),
            (ColumnDefault::Time(moment), DataType::IntervalDaySecond { .. }) => Self::Duration(moment),
            (ColumnDefault::Time(moment), _) => {
                let has_zone = matches!(data_type, DataType::TimestampTz { .. } | DataType::TimestampLtz { .. });
                Self::Time { moment, has_zone }
            }
            (ColumnDefault::CurrentTime, _) => Self::CurrentTime,
        }
    }
}

fn text<'a>(cursor: &mut TokenCursor<'a>) -> Option<&'a str> {
    if let TokenKind::Text(text) = cursor.advance()? { Some(text) } else { None }
}

fn only_text<'a>(cursor: &mut TokenCursor<'a>) -> Option<&'a str> {
    text(cursor).filter(|_| cursor.is_done())
}

/// Rounds a plain number to `scale` places as Oracle does: a half goes away from zero.
fn round_number(plain: &str, scale: i32) -> Option<String> {
    let shifted = number::to_plain(&format!("{plain}e{scale}"))?;
    let Some((whole, fraction)) = shifted.split_once('.') else { return Some(plain.to_owned()) };
    let step = if plain.starts_with('-') { -1 } else { 1 };
    let rounded = whole.parse::<i128>().ok()?.checked_add(if fraction >= "5" { step } else { 0 })?;
    number::to_plain(&format!("{rounded}e{}", -scale))
}

/// Rounds to so many digits of a second.
fn round_time(moment: Moment, precision: u8) -> Option<Moment> {
    let unit = 10i128.pow(9u32.saturating_sub(precision.into()));
    let nanos = moment.total_nanos();
    let rounded = Moment::from_nanos((nanos + nanos.signum() * (unit / 2)) / unit * unit)?;
    Some(Moment { offset: moment.offset, ..rounded })
}
