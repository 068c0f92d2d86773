//! Constants and binds, as values of a column's type.

use jiff::civil::DateTime;
use orefine_oci::wire::Bind;

use super::unknown;
use crate::model::{Type, Value, shift};
use crate::server::Outcome;
use crate::server::sql::Token::{self, Number, Symbol, Text};
use crate::server::sql::parse_offset;

pub(super) fn integer(value: &Value) -> Option<i64> {
    if let Value::Number(digits) = value { digits.parse().ok() } else { None }
}

pub(super) fn of(kind: Type, tokens: &[Token], binds: &[Bind]) -> Outcome<Value> {
    let value = match tokens {
        [null] if null.is("NULL") => Some(Value::Null),
        [Token::Bind(index)] => Some(match binds[*index].value.clone() {
            None => Value::Null,
            Some(bytes) if matches!(kind, Type::Blob | Type::Raw(_)) => Value::Bytes(bytes),
            Some(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        }),
        // The type of the column says what `DATE '…'`, `HEXTORAW('…')` and the like stand for.
        [Number(text) | Text(text)] | [_, Text(text), ..] | [_, Symbol("("), Text(text), Symbol(")")] => {
            parse(kind, text)
        }
        _ => None,
    };
    value.map_or_else(unknown, Ok)
}

fn parse(kind: Type, text: &str) -> Option<Value> {
    let zoned = || {
        let (time, zone) = text.rsplit_once(' ')?;
        Some((time.parse::<DateTime>().ok()?, parse_offset(zone)?))
    };
    let (sign, size) = text.strip_prefix('-').map_or((1, text), |size| (-1, size));
    Some(match kind {
        Type::Number(..) | Type::AnyNumber => Value::Number(text.into()),
        Type::BinaryDouble => Value::Double(text.parse().ok()?),
        Type::Raw(_) | Type::Blob => Value::Bytes(const_hex::decode(text).ok()?),
        Type::Char(length) => format!("{text:0$}", usize::from(length)).into(),
        // ISO 8601 gives a year with a sign six digits.
        Type::Date if sign < 0 => Value::Time(format!("-00{size}").parse().ok()?),
        Type::Date | Type::Timestamp(_) => Value::Time(text.parse().ok()?),
        Type::TimestampTz(_) => zoned().map(|(time, zone)| Value::Zoned(time, zone))?,
        Type::TimestampLtz(_) => zoned().map(|(time, zone)| Value::Time(shift(time, -zone)))?,
        Type::IntervalYm => {
            let (years, months) = size.split_once('-')?;
            Value::Months(sign * (years.parse::<i32>().ok()? * 12 + months.parse::<i32>().ok()?))
        }
        Type::IntervalDs => {
            let (days, rest) = size.split_once(' ')?;
            let days = jiff::SignedDuration::from_hours(24 * days.parse::<i64>().ok()?);
            Value::Span((days + rest.parse().ok()?) * sign)
        }
        _ => text.into(),
    })
}
