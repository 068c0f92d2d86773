//! Values as LogMiner prints them when it has a dictionary.

use std::fmt::Write;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use crate::model::{Options, Type, Value, shift};

/// The session's NLS settings, which shape the text.
#[derive(Clone, Debug)]
pub(crate) struct Formats {
    pub date: String,
    pub timestamp: String,
    pub timestamp_tz: String,
    pub decimal_point: char,
    /// Minutes east of UTC.
    pub zone: i32,
}

impl Default for Formats {
    fn default() -> Self {
        Self {
            date: "YYYY-MM-DD HH24:MI:SS".into(),
            timestamp: "YYYY-MM-DD HH24:MI:SS.FF9".into(),
            timestamp_tz: "YYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM".into(),
            decimal_point: '.',
            zone: 0,
        }
    }
}

impl Formats {
    /// What a session gets that sets nothing: each of these loses or alters data.
    pub fn unset() -> Self {
        Self {
            date: "DD-MON-RR".into(),
            timestamp: "DD-MON-RR HH24.MI.SS.FF".into(),
            timestamp_tz: "DD-MON-RR HH24.MI.SS.FF TZR".into(),
            decimal_point: ',',
            zone: 120,
        }
    }
}

pub(crate) fn of(options: &Options, formats: &Formats, kind: Type, value: &Value) -> String {
    match (kind, value) {
        (_, Value::Null) => "NULL".into(),
        (Type::Blob, Value::Bytes(bytes)) if bytes.is_empty() => "EMPTY_BLOB()".into(),
        (_, Value::Bytes(bytes)) => hex(bytes),
        (Type::Clob | Type::NClob, Value::Text(text)) if text.is_empty() => "EMPTY_CLOB()".into(),
        (Type::NClob, Value::Text(text)) if !options.dialect.unistr_pieces => quoted(text),
        (_, Value::Text(text)) if kind.is_national() => unistr(text, options.dialect.unistr_pieces && !kind.is_lob()),
        (_, Value::Text(text)) => quoted(text),
        (Type::Date, Value::Time(time)) => {
            format!("TO_DATE('{}', '{}')", picture(&formats.date, *time, 0), formats.date)
        }
        (Type::TimestampLtz(_), Value::Time(time)) => {
            format!("TO_TIMESTAMP_TZ('{}')", picture(&formats.timestamp, shift(*time, formats.zone), 0))
        }
        (_, Value::Time(time)) => format!("TO_TIMESTAMP('{}')", picture(&formats.timestamp, *time, 0)),
        (_, Value::Zoned(time, zone)) => format!("TO_TIMESTAMP_TZ('{}')", picture(&formats.timestamp_tz, *time, *zone)),
        (_, Value::Months(_)) => format!("TO_YMINTERVAL('{}')", to_char(formats, value)),
        (_, Value::Span(_)) => format!("TO_DSINTERVAL('{}')", to_char(formats, value)),
        (_, Value::Number(_) | Value::Float(_) | Value::Double(_)) => quoted(&to_char(formats, value)),
    }
}

/// `TO_CHAR` with no format, for all but times.
pub(crate) fn to_char(formats: &Formats, value: &Value) -> String {
    let text = match value {
        Value::Number(decimal) => number(decimal),
        Value::Float(float) => binary_float((*float).into(), 8),
        Value::Double(double) => binary_float(*double, 16),
        Value::Months(months) => {
            return format!("{}{:04}-{:02}", sign(*months < 0), months.abs() / 12, months.abs() % 12);
        }
        Value::Span(span) => return interval(*span),
        Value::Text(text) => return text.clone(),
        Value::Bytes(bytes) => return const_hex::encode_upper(bytes),
        Value::Null | Value::Time(_) | Value::Zoned(..) => String::new(),
    };
    text.replace('.', formats.decimal_point.encode_utf8(&mut [0; 4]))
}

pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    format!("HEXTORAW('{}')", const_hex::encode(bytes))
}

/// In parts, the split may fall inside a surrogate pair.
fn unistr(text: &str, in_parts: bool) -> String {
    let units: Vec<u16> = text.encode_utf16().collect();
    let part = |units: &[u16]| {
        let mut part = String::from("UNISTR('");
        for &unit in units {
            match unit {
                0x27 => part += "''",
                0x5c => part += "\\\\",
                0x20..0x7f => part.push(char::from(unit as u8)),
                _ => drop(write!(part, "\\{unit:04X}")),
            }
        }
        part + "')"
    };
    units.chunks(if in_parts { 7 } else { units.len().max(1) }).map(part).collect::<Vec<_>>().join(" || ")
}

/// No zero before the point, and an exponent for what would be too long.
fn number(decimal: &str) -> String {
    let (sign, unsigned) = decimal.split_at(usize::from(decimal.starts_with('-')));
    if unsigned.len() <= 64 {
        return format!("{sign}{}", unsigned.strip_prefix('0').filter(|rest| !rest.is_empty()).unwrap_or(unsigned));
    }
    let digits = unsigned.replace('.', "");
    let zeros = digits.len() - digits.trim_start_matches('0').len();
    let exponent = unsigned.find('.').unwrap_or(unsigned.len()) as i32 - 1 - zeros as i32;
    let (first, rest) = digits.trim_matches('0').split_at(1);
    format!("{sign}{first}.{rest:0<1}E{exponent:+03}")
}

fn binary_float(float: f64, decimals: usize) -> String {
    let text = format!("{float:.decimals$E}");
    match text.split_once('E') {
        _ if float == 0.0 => "0".into(),
        Some((mantissa, exponent)) => format!("{mantissa}E{:+04}", exponent.parse::<i32>().unwrap_or_default()),
        None if float.is_nan() => "Nan".into(),
        None => if float > 0.0 { "Inf" } else { "-Inf" }.into(),
    }
}

fn interval(span: SignedDuration) -> String {
    let (seconds, micros) = (span.as_secs().abs(), span.subsec_micros().abs());
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{}{:05} {clock}.{micros:06}", sign(span.is_negative()), seconds / 86_400)
}

fn sign(negative: bool) -> char {
    if negative { '-' } else { '+' }
}

pub(crate) fn offset(minutes: i32) -> String {
    format!("{}{:02}:{:02}", sign(minutes < 0), minutes.abs() / 60, minutes.abs() % 60)
}

/// Fills in one of Oracle's datetime format models.
pub(crate) fn picture(mut model: &str, time: DateTime, zone: i32) -> String {
    const ELEMENTS: [&str; 16] = [
        "SYYYY", "YYYY", "RR", "MON", "MM", "DD", "HH24", "MI", "SS", "FF9", "FF6", "FF3", "FF", "TZH:TZM", "TZR", "\"",
    ];
    let mut text = String::new();
    while let Some(first) = model.chars().next() {
        let element = ELEMENTS.into_iter().find(|element| model.starts_with(element));
        let _ = match element {
            Some("SYYYY") => write!(text, "{}{:04}", if time.year() < 0 { "-" } else { " " }, time.year().abs()),
            Some("YYYY") => write!(text, "{:04}", time.year()),
            Some("RR") => write!(text, "{:02}", time.year() % 100),
            Some("MON") => write!(text, "{}", time.strftime("%^b")),
            Some("MM") => write!(text, "{:02}", time.month()),
            Some("DD") => write!(text, "{:02}", time.day()),
            Some("HH24") => write!(text, "{:02}", time.hour()),
            Some("MI") => write!(text, "{:02}", time.minute()),
            Some("SS") => write!(text, "{:02}", time.second()),
            Some("FF9" | "FF") => write!(text, "{:09}", time.subsec_nanosecond()),
            Some("FF6") => write!(text, "{:06}", time.subsec_nanosecond() / 1000),
            Some("FF3") => write!(text, "{:03}", time.millisecond()),
            Some("TZH:TZM" | "TZR") => write!(text, "{}", offset(zone)),
            Some(_) => Ok(()),
            None => write!(text, "{first}"),
        };
        model = &model[element.map_or(first.len_utf8(), str::len)..];
    }
    text
}
