//! Values as Oracle stores them, which is how LogMiner shows them without a dictionary.

use jiff::SignedDuration;
use jiff::civil::DateTime;

use crate::model::{Charset, Layout, LobStorage, Options, Type, Value, shift};

const SIGN_BIT: u32 = 1 << 31;

pub(crate) fn bytes(options: &Options, layout: &Layout, kind: Type, value: &Value) -> Vec<u8> {
    match (kind, value) {
        _ if kind.is_lob() || kind.is_extended() => {
            in_row(layout.lob_storage, lob_content(options.charset, kind, value))
        }
        (_, Value::Null) => vec![],
        (_, Value::Number(decimal)) => orefine_oci::number::encode(decimal),
        (_, Value::Float(float)) => sortable(float.to_be_bytes().into()),
        (_, Value::Double(double)) => sortable(double.to_be_bytes().into()),
        (_, Value::Text(value)) if kind.is_national() => utf16(value),
        (_, Value::Text(value)) => text(options.charset, value),
        (_, Value::Bytes(bytes)) => bytes.clone(),
        (Type::TimestampLtz(_), Value::Time(time)) => timestamp(shift(*time, options.database_zone), false),
        (_, Value::Time(time)) => timestamp(*time, false),
        (_, Value::Zoned(time, zone)) => {
            [timestamp(shift(*time, -zone), true), vec![(zone / 60 + 20) as u8, (zone % 60 + 60) as u8]].concat()
        }
        (_, Value::Months(months)) => [&biased(months / 12)[..], &[(months % 12 + 60) as u8]].concat(),
        (_, Value::Span(span)) => interval(*span),
    }
}

pub(crate) fn text(charset: Charset, text: &str) -> Vec<u8> {
    let single_byte = |character| match character {
        '€' => 0x80,
        '™' => 0x99,
        other => u8::try_from(other).expect("the character is in the database's set"),
    };
    match charset {
        Charset::Al32Utf8 => text.into(),
        Charset::Cesu8 => text.encode_utf16().flat_map(cesu8).collect(),
        Charset::Windows1252 | Charset::Latin1 | Charset::Ascii => text.chars().map(single_byte).collect(),
    }
}

/// Each UTF-16 unit is encoded by itself, surrogates too.
fn cesu8(unit: u16) -> Vec<u8> {
    match char::from_u32(unit.into()) {
        Some(character) => character.to_string().into_bytes(),
        None => vec![0xed, 0x80 | (unit >> 6 & 0x3f) as u8, 0x80 | (unit & 0x3f) as u8],
    }
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

pub(crate) fn lob_content(charset: Charset, kind: Type, value: &Value) -> Vec<u8> {
    match value {
        Value::Text(value) if kind == Type::NClob || (kind == Type::Clob && charset.is_multibyte()) => utf16(value),
        Value::Text(value) => text(charset, value),
        Value::Bytes(bytes) => bytes.clone(),
        _ => vec![],
    }
}

/// A LOB stored in the row: a locator of 20 bytes, a header, and the content.
fn in_row(storage: LobStorage, content: Vec<u8>) -> Vec<u8> {
    let [high, low] = (content.len() as u16).to_be_bytes();
    let [rest_high, rest_low] = (content.len() as u16 + if high == 0 { 4 } else { 5 }).to_be_bytes();
    let header = match storage {
        _ if content.is_empty() => return vec![],
        LobStorage::BasicFile | LobStorage::BasicFileOutOfRow => vec![0x09, 0, 0, 0, 0, 0, high, low, 0, 0, 0, 0, 0, 1],
        LobStorage::SecureFile if high == 0 => vec![0x48, 0x90, rest_high, rest_low, 0, 0, low, 1],
        LobStorage::SecureFile => vec![0x48, 0x90, rest_high, rest_low, 1, 0, high, low, 1],
    };
    let locator = [0, 0x54, 0, 1, 2, 0x0c, 0x80, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 0x2a, 0x17, 0x05];
    let length = ((2 + header.len() + content.len()) as u16).to_be_bytes();
    [&locator[..], &length, &header, &content].concat()
}

/// IEEE 754, changed so that the bytes sort as the numbers do.
fn sortable(mut bytes: Vec<u8>) -> Vec<u8> {
    if bytes[0] < 0x80 {
        bytes[0] |= 0x80;
    } else {
        bytes.iter_mut().for_each(|byte| *byte = !*byte);
    }
    bytes
}

fn timestamp(time: DateTime, always_with_fraction: bool) -> Vec<u8> {
    let mut bytes = vec![(time.year() / 100 + 100) as u8, (time.year() % 100 + 100) as u8];
    bytes.extend(
        [time.month(), time.day(), time.hour() + 1, time.minute() + 1, time.second() + 1].map(|field| field as u8),
    );
    if always_with_fraction || time.subsec_nanosecond() != 0 {
        bytes.extend(time.subsec_nanosecond().to_be_bytes());
    }
    bytes
}

fn biased(number: i32) -> [u8; 4] {
    (number as u32 ^ SIGN_BIT).to_be_bytes()
}

fn interval(span: SignedDuration) -> Vec<u8> {
    let seconds = span.as_secs();
    let clock = [seconds / 3600 % 24, seconds / 60 % 60, seconds % 60].map(|field| (field + 60) as u8);
    [&biased((seconds / 86_400) as i32)[..], &clock, &biased(span.subsec_nanos())].concat()
}
