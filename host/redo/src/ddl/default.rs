//! A column's `DEFAULT`, as far as a schema can carry it.

use orefine_model::time::Civil;
use orefine_model::{ColumnDefault, DataType, Moment, number};

use super::cursor::Cursor;
use super::lexer::Kind;

const CLOCKS: [&str; 5] = ["SYSDATE", "SYSTIMESTAMP", "CURRENT_DATE", "CURRENT_TIMESTAMP", "LOCALTIMESTAMP"];

/// A default before the column's type is known: `MODIFY` can give one without the other.
#[derive(Clone, Debug, PartialEq)]
pub enum DefaultValue {
    Number(String),
    Text(String),
    Hex(String),
    Time(Moment),
    CurrentTime,
    /// NULL, or an expression that only the database can evaluate.
    Other,
}

impl DefaultValue {
    pub(super) fn parse(mut expression: Cursor<'_>) -> Self {
        // Tools wrap a default in one or two pairs of parentheses.
        for _ in 0..3 {
            let mut after = expression;
            if let Some(inside) = after.group().ok().filter(|_| after.is_done()) {
                expression = inside;
            }
        }
        Self::operand(&mut expression).filter(|_| expression.is_done()).unwrap_or(Self::Other)
    }

    fn operand(cursor: &mut Cursor<'_>) -> Option<Self> {
        let sign = if cursor.take_symbol('-') { "-" } else { "" };
        cursor.take_symbol('+');
        match cursor.advance()? {
            Kind::Number(digits) => {
                cursor.take_any(&["F", "D"]);
                number::to_plain(&format!("{sign}{digits}")).map(Self::Number)
            }
            _ if !sign.is_empty() => None,
            Kind::Text(text) => Some(Self::Text(text.clone())),
            Kind::Word(word) if CLOCKS.contains(&word.as_str()) => {
                (!cursor.is_at("(") || cursor.skip().is_ok()).then_some(Self::CurrentTime)
            }
            Kind::Word(word) => match word.as_str() {
                "TRUE" | "FALSE" => Some(Self::Number(u8::from(word == "TRUE").to_string())),
                "DATE" | "TIMESTAMP" => iso_time(text(cursor)?).map(Self::Time),
                "HEXTORAW" => match cursor.list().ok()?.as_mut_slice() {
                    [digits] => Some(Self::Hex(only_text(digits)?.to_owned())),
                    _ => None,
                },
                "TO_DATE" | "TO_TIMESTAMP" => match cursor.list().ok()?.as_mut_slice() {
                    [time, mask] => {
                        let mask = only_text(mask)?.to_ascii_uppercase();
                        let is_iso = "YYYY-MM-DD HH24:MI:SS".starts_with(mask.split(".FF").next()?);
                        iso_time(only_text(time)?).filter(|_| is_iso).map(Self::Time)
                    }
                    _ => None,
                },
                _ => None,
            },
            _ => None,
        }
    }

    /// The default of a column of this type, if it is a value of that type.
    pub fn of_type(&self, data_type: &DataType) -> Option<ColumnDefault> {
        use DataType as T;
        let is_clock = matches!(data_type, T::Date | T::Timestamp { .. });
        match (self, data_type) {
            (Self::Number(text) | Self::Text(text), T::Number { .. } | T::Float { .. })
            | (Self::Number(text) | Self::Text(text), T::BinaryFloat | T::BinaryDouble | T::Boolean) => {
                number::to_plain(text.trim()).map(ColumnDefault::Literal)
            }
            (Self::Number(text) | Self::Text(text), T::Text { .. }) if !text.is_empty() => {
                Some(ColumnDefault::Literal(text.clone()))
            }
            (Self::Hex(digits) | Self::Text(digits), T::Raw { .. }) if !digits.is_empty() => {
                const_hex::decode(digits).ok().map(ColumnDefault::Bytes)
            }
            (Self::Time(time), _) if is_clock => Some(ColumnDefault::Time(*time)),
            (Self::CurrentTime, _) if is_clock => Some(ColumnDefault::CurrentTime),
            (Self::CurrentTime, T::TimestampTz { .. } | T::TimestampLtz { .. }) => Some(ColumnDefault::CurrentTime),
            _ => None,
        }
    }
}

/// The expression that gave a default, for a column whose type changes under it.
impl From<ColumnDefault> for DefaultValue {
    fn from(default: ColumnDefault) -> Self {
        match default {
            ColumnDefault::Literal(text) => Self::Text(text),
            ColumnDefault::Bytes(bytes) => Self::Hex(const_hex::encode(bytes)),
            ColumnDefault::Time(time) => Self::Time(time),
            ColumnDefault::CurrentTime => Self::CurrentTime,
        }
    }
}

fn text<'a>(cursor: &mut Cursor<'a>) -> Option<&'a str> {
    if let Kind::Text(text) = cursor.advance()? { Some(text) } else { None }
}

fn only_text<'a>(cursor: &mut Cursor<'a>) -> Option<&'a str> {
    text(cursor).filter(|_| cursor.is_done())
}

fn iso_time(text: &str) -> Option<Moment> {
    let time: jiff::civil::DateTime = text.trim().parse().ok()?;
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|field| field as u8);
    let civil = Civil { year: time.year().into(), month, day, hour, minute, second };
    Moment::from_civil(civil, time.subsec_nanosecond() as u32, 0)
}
