//! Values from the bytes that Oracle stores, as LogMiner shows them when it has no usable dictionary.
//!
//! Every decoder is strict. Bytes that no value of the type can have are the only sign that a row is
//! being read with the wrong layout.

mod charset;
mod lob;
mod number;
#[cfg(test)]
mod tests;
mod time;

use jiff::tz::TimeZone;
use orefine_model::{CharacterSets, DataType, LobKind, TextKind, Value};

use charset::Charset;
pub use time::zone_named;

/// What is wrong with the bytes. It never quotes them.
pub type RawError = &'static str;

/// Decodes the bytes of one container.
#[derive(Clone, Debug)]
pub struct RawDecoder {
    database: Charset,
    national: Charset,
    /// `DBTIMEZONE`, if it is one that we know.
    zone: Option<TimeZone>,
}

impl Default for RawDecoder {
    fn default() -> Self {
        Self::new(&CharacterSets::default())
    }
}

impl RawDecoder {
    /// An unknown set or zone fails only the values that need it: rows with a dictionary never do.
    pub fn new(sets: &CharacterSets) -> Self {
        let (database, national) = (Charset::named(&sets.database), Charset::named(&sets.national));
        for (charset, name) in [(database, &sets.database), (national, &sets.national)] {
            if charset == Charset::Unknown {
                tracing::warn!("the character set {name} is not supported: text that comes as bytes will stop capture");
            }
        }
        Self { database, national, zone: zone_named(&sets.time_zone) }
    }

    /// A value of any type but a LOB. `scratch` is overwritten.
    pub fn value<'a>(
        &self,
        data_type: &DataType,
        bytes: &'a [u8],
        scratch: &'a mut String,
    ) -> Result<Value<'a>, RawError> {
        use DataType as T;
        scratch.clear();
        Ok(match data_type {
            T::Number { .. } | T::Float { .. } => {
                number::push_decimal(bytes, scratch)?;
                Value::Number(scratch)
            }
            T::Text { kind: TextKind::RowId, .. } => {
                number::push_row_id(bytes, scratch)?;
                Value::Text(scratch)
            }
            T::Text { kind, .. } => {
                self.text(matches!(kind, TextKind::NChar | TextKind::NVarchar), bytes, scratch)?;
                Value::Text(scratch)
            }
            T::Raw { .. } => Value::Bytes(bytes),
            T::BinaryFloat => Value::Float(f32::from_be_bytes(number::ieee(bytes)?).into()),
            T::BinaryDouble => Value::Float(f64::from_be_bytes(number::ieee(bytes)?)),
            T::Date => Value::Time(time::date(bytes)?),
            T::Timestamp { .. } => Value::Time(time::timestamp(bytes)?),
            T::TimestampTz { .. } => Value::Time(time::zoned(bytes)?),
            T::TimestampLtz { .. } => {
                Value::Time(time::local(bytes, self.zone.as_ref().ok_or("DBTIMEZONE is not a known time zone")?)?)
            }
            T::IntervalYearMonth => Value::Int(time::months(bytes)?),
            T::IntervalDaySecond { .. } => Value::Time(time::interval(bytes)?),
            T::Boolean => match bytes {
                [truth @ (0 | 1)] => Value::Int((*truth).into()),
                _ => return Err("the bytes are not a BOOLEAN"),
            },
            T::Lob(_) | T::Int32 | T::Int64 | T::Record(_) | T::Unsupported(_) => {
                return Err("the column's type cannot be read from bytes");
            }
        })
    }

    /// Appends text that is stored in the database's or the national character set.
    pub fn text(&self, national: bool, bytes: &[u8], out: &mut String) -> Result<(), RawError> {
        if national { self.national } else { self.database }.decode(bytes, out)
    }

    /// Appends a text LOB's content. A CLOB is UTF-16 unless the database has one byte a character.
    pub fn lob_text(&self, kind: LobKind, bytes: &[u8], out: &mut String) -> Result<(), RawError> {
        match kind {
            LobKind::NClob => Charset::Utf16.decode(bytes, out),
            LobKind::Clob if self.database.is_multibyte() => Charset::Utf16.decode(bytes, out),
            _ => self.database.decode(bytes, out),
        }
    }

    /// The value of an extended string in a `"COL n"` row. `None` if the cell only locates it.
    pub fn extended<'a>(
        &self,
        data_type: &DataType,
        bytes: &'a [u8],
        scratch: &'a mut String,
    ) -> Result<Option<Value<'a>>, RawError> {
        lob::extended_string(bytes).map(|content| self.value(data_type, content, scratch)).transpose()
    }

    /// The content of a LOB cell in a `"COL n"` row, text as UTF-8. `None` if the cell does not hold it.
    pub fn inline_lob(&self, kind: LobKind, bytes: &[u8]) -> Result<Option<Vec<u8>>, RawError> {
        let content = match kind {
            LobKind::Long | LobKind::LongRaw => Some(bytes),
            _ if bytes.is_empty() => Some(bytes),
            // Stored XML may be in Oracle's binary form, which cannot be read without its token tables.
            LobKind::Xml => None,
            LobKind::Blob | LobKind::Clob | LobKind::NClob => lob::content(bytes),
        };
        match content {
            Some(content) if kind.is_text() => {
                let mut text = String::new();
                self.lob_text(kind, content, &mut text)?;
                Ok(Some(text.into_bytes()))
            }
            content => Ok(content.map(<[u8]>::to_vec)),
        }
    }
}

/// Reads arbitrary bytes as every type. The first byte chooses the character set.
#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let names = ["AL32UTF8", "UTF8", "US7ASCII", "WE8ISO8859P9", "WE8MSWIN1252", "JA16SJIS", "ZHS32GB18030"];
    let (database, time_zone) = (names[usize::from(choice) % names.len()].into(), "Europe/Oslo".into());
    let decoder = RawDecoder::new(&CharacterSets { database, time_zone, ..CharacterSets::default() });
    let types = [
        DataType::NUMBER,
        DataType::TEXT,
        DataType::text(TextKind::NChar, None),
        DataType::text(TextKind::RowId, None),
        DataType::BinaryFloat,
        DataType::BinaryDouble,
        DataType::Date,
        DataType::Timestamp { precision: 9 },
        DataType::TimestampTz { precision: 9 },
        DataType::TimestampLtz { precision: 9 },
        DataType::IntervalYearMonth,
        DataType::IntervalDaySecond { precision: 9 },
        DataType::Boolean,
    ];
    for data_type in &types {
        if let Ok(Value::Number(text)) = decoder.value(data_type, bytes, &mut String::new()) {
            assert!(orefine_model::number::is_plain(text), "a decoded number is not plain");
        }
    }
    for kind in [LobKind::Blob, LobKind::Clob, LobKind::NClob, LobKind::Long] {
        let _ = decoder.inline_lob(kind, bytes);
    }
}
