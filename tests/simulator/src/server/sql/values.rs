//! Oracle's values inside SQLite.
//!
//! Text and the numbers that SQLite holds exactly are its own. Any other value is a BLOB: a byte for its type, then
//! bytes that sort as the values do. So a comparison needs no more than SQLite has, and a result knows its types.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use orefine_oci::wire::{Bind, Cell, Column, sqlt};
use rusqlite::types::Value as Sql;

use crate::logminer::Formats;
use crate::logminer::literal::quoted;
use crate::model::{Type, Value, shift};

const ROWID_DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
/// Stands in for the object type that a client is told of, which the stand-in cannot fetch.
const XMLTYPE: u8 = 108;
const EPOCH: DateTime = DateTime::constant(0, 1, 1, 0, 0, 0, 0);

/// The tag is OCI's code for the type.
fn tagged(tag: u16, bytes: &[u8]) -> Sql {
    Sql::Blob([&[tag as u8], bytes].concat())
}

fn sortable(number: i128) -> [u8; 16] {
    (number ^ i128::MIN).to_be_bytes()
}

fn unsortable(bytes: &[u8]) -> i128 {
    i128::from_be_bytes(bytes.first_chunk().copied().unwrap_or_default()) ^ i128::MIN
}

pub(crate) fn encode(kind: Type, value: &Value) -> Sql {
    let instant = |time: DateTime| sortable(time.duration_since(EPOCH).as_nanos());
    match (kind, value) {
        (_, Value::Null) => Sql::Null,
        (_, Value::Number(decimal)) => number(decimal),
        (_, Value::Float(float)) => tagged(sqlt::BINARY_FLOAT, float.to_string().as_bytes()),
        (_, Value::Double(double)) => tagged(sqlt::BINARY_DOUBLE, double.to_string().as_bytes()),
        (Type::Clob | Type::NClob, Value::Text(text)) => tagged(sqlt::CLOB, text.as_bytes()),
        (Type::Long, Value::Text(text)) => tagged(sqlt::LONG, text.as_bytes()),
        (Type::Xml, Value::Text(text)) => tagged(XMLTYPE.into(), text.as_bytes()),
        (_, Value::Text(text)) => Sql::Text(text.clone()),
        (Type::Blob, Value::Bytes(bytes)) => tagged(sqlt::BLOB, bytes),
        (Type::LongRaw, Value::Bytes(bytes)) => tagged(sqlt::LONG_RAW, bytes),
        (_, Value::Bytes(bytes)) => tagged(sqlt::RAW, bytes),
        (Type::Date, Value::Time(time)) => tagged(sqlt::DATE, &instant(*time)),
        (Type::TimestampLtz(_), Value::Time(time)) => tagged(sqlt::TIMESTAMP_LTZ, &instant(*time)),
        (_, Value::Time(time)) => tagged(sqlt::TIMESTAMP, &instant(*time)),
        (_, Value::Zoned(time, zone)) => {
            tagged(sqlt::TIMESTAMP_TZ, &[instant(shift(*time, -zone)), sortable((*zone).into())].concat())
        }
        (_, Value::Months(months)) => tagged(sqlt::INTERVAL_YM, &sortable((*months).into())),
        (_, Value::Span(span)) => tagged(sqlt::INTERVAL_DS, &sortable(span.as_nanos())),
    }
}

/// One with more digits than SQLite holds sorts after all others, so it must not be a key.
pub(super) fn number(decimal: &str) -> Sql {
    let exact = decimal.parse::<f64>().ok().filter(|real| real.to_string() == decimal);
    (decimal.parse().ok().map(Sql::Integer).or(exact.map(Sql::Real)))
        .unwrap_or_else(|| tagged(sqlt::NUMBER, decimal.as_bytes()))
}

/// A VARCHAR2 that may end inside a character.
pub(crate) fn text_bytes(bytes: &[u8]) -> Sql {
    std::str::from_utf8(bytes).map_or_else(|_| tagged(sqlt::VARCHAR, bytes), |text| Sql::Text(text.into()))
}

/// `NULL` if it is no ROWID.
pub(crate) fn rowid(text: &str) -> Sql {
    let digits = text.bytes().map(|digit| ROWID_DIGITS.iter().position(|&known| known == digit).map(|at| at as u8));
    digits
        .collect::<Option<Vec<u8>>>()
        .filter(|digits| digits.len() == 18)
        .map_or(Sql::Null, |digits| tagged(sqlt::ROWID, &digits))
}

pub(super) fn xml_to_clob(value: &Sql) -> Sql {
    match value {
        Sql::Blob(bytes) if bytes[0] == XMLTYPE => tagged(sqlt::CLOB, &bytes[1..]),
        _ => Sql::Null,
    }
}

/// A time with a local zone comes out in the session's, and a ROWID as its text.
pub(super) fn decode(value: &Sql, formats: &Formats) -> Value {
    let (tag, bytes) = match value {
        Sql::Null => return Value::Null,
        Sql::Integer(integer) => return Value::from(*integer),
        Sql::Real(real) => return Value::Number(real.to_string()),
        Sql::Text(text) => return Value::Text(text.clone()),
        Sql::Blob(bytes) => (u16::from(bytes[0]), &bytes[1..]),
    };
    let text = || String::from_utf8_lossy(bytes).into_owned();
    let time = || EPOCH + SignedDuration::from_nanos_i128(unsortable(bytes));
    let zoned = |zone| Value::Zoned(shift(time(), zone), zone);
    match tag {
        sqlt::NUMBER | sqlt::BINARY_FLOAT | sqlt::BINARY_DOUBLE => Value::Number(text()),
        sqlt::DATE | sqlt::TIMESTAMP => Value::Time(time()),
        sqlt::TIMESTAMP_LTZ => zoned(formats.zone),
        sqlt::TIMESTAMP_TZ => zoned(unsortable(&bytes[16..]) as i32),
        sqlt::INTERVAL_YM => Value::Months(unsortable(bytes) as i32),
        sqlt::INTERVAL_DS => Value::Span(SignedDuration::from_nanos_i128(unsortable(bytes))),
        sqlt::ROWID => Value::Text(bytes.iter().map(|&digit| char::from(ROWID_DIGITS[usize::from(digit)])).collect()),
        _ => Value::Bytes(bytes.into()),
    }
}

pub(super) fn to_cell(value: Sql, formats: &Formats) -> Cell {
    let fields =
        |time: DateTime, zone| format!("{} {} {zone}", time.strftime("%Y %m %d %H %M %S"), time.subsec_nanosecond());
    let text = match decode(&value, formats) {
        Value::Null | Value::Float(_) | Value::Double(_) => return None,
        Value::Bytes(bytes) => return Some(bytes),
        Value::Number(text) | Value::Text(text) => text,
        Value::Time(time) => fields(time, 0),
        Value::Zoned(time, zone) => fields(time, zone),
        Value::Months(months) => format!("{} {}", months / 12, months % 12),
        Value::Span(span) => {
            let seconds = span.as_secs();
            format!(
                "{} {} {} {} {}",
                seconds / 86_400,
                seconds / 3600 % 24,
                seconds / 60 % 60,
                seconds % 60,
                span.subsec_nanos()
            )
        }
    };
    Some(text.into_bytes()).filter(|text| !text.is_empty())
}

/// A column has the type of its values; one that has none is text.
pub(super) fn describe<'a>(name: &str, values: impl Iterator<Item = &'a Sql>) -> Column {
    let mut column = Column { name: name.into(), sqlt: sqlt::VARCHAR, size: 4000, ..Column::default() };
    for value in values {
        match value {
            Sql::Null => {}
            Sql::Integer(_) | Sql::Real(_) => column.sqlt = sqlt::NUMBER,
            Sql::Text(text) => column.size = column.size.max(text.len() as u16),
            Sql::Blob(bytes) => column.sqlt = bytes[0].into(),
        }
    }
    let cast =
        name.strip_prefix("CAST").and_then(|name| name.split_once("NUMBER (")?.1.split(' ').nth(1)?.parse().ok());
    (column.precision, column.scale) = match (column.sqlt, cast) {
        (sqlt::NUMBER, Some(precision)) => (precision, 0),
        (sqlt::NUMBER, None) => (0, -127),
        _ => (9, 9),
    };
    column
}

pub(super) fn from_bind(bind: &Bind) -> Sql {
    let Some(bytes) = &bind.value else { return Sql::Null };
    let text = String::from_utf8_lossy(bytes);
    match bind.sqlt {
        sqlt::VARNUM | sqlt::INT | sqlt::UNSIGNED | sqlt::NATIVE_FLOAT | sqlt::NATIVE_DOUBLE => number(&text),
        sqlt::RAW => tagged(sqlt::RAW, bytes),
        sqlt::OCI_DATE => parse_time(&text).map_or(Sql::Null, |(time, _)| encode(Type::Date, &Value::Time(time))),
        _ => Sql::Text(text.into()),
    }
}

pub(super) fn literal(value: &Sql) -> String {
    match value {
        Sql::Blob(bytes) => format!("x'{}'", const_hex::encode(bytes)),
        Sql::Text(text) => quoted(text),
        _ => "NULL".into(),
    }
}

/// `+05:30`, in minutes.
pub(crate) fn parse_offset(text: &str) -> Option<i32> {
    if text == "UTC" {
        return Some(0);
    }
    let (hours, minutes) = text.split_once(':')?;
    let size = hours.parse::<i32>().ok()?.abs() * 60 + minutes.parse::<i32>().ok()?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// Fields from the year down, with any separators, and perhaps an offset.
pub(super) fn parse_time(text: &str) -> Option<(DateTime, Option<i32>)> {
    let zoned = text.rsplit_once(' ').filter(|(_, zone)| zone.starts_with(['+', '-']));
    let (text, zone) = zoned.map_or((text, None), |(text, zone)| (text, parse_offset(zone)));
    let (text, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut fields = text.split(|c: char| !c.is_ascii_digit()).filter_map(|field| field.parse::<i16>().ok());
    let year = fields.next()?;
    let [month, day, hour, minute, second] = std::array::from_fn(|_| fields.next().unwrap_or(0) as i8);
    Some((DateTime::new(year, month, day, hour, minute, second, format!("{fraction:0<9}").parse().ok()?).ok()?, zone))
}
