//! What a column holds.

use jiff::SignedDuration;
use jiff::civil::DateTime;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    /// A plain decimal: no exponent, a digit before the point and no zeros at the end of a fraction.
    Number(String),
    Float(f32),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    /// A DATE or a TIMESTAMP; in UTC for one WITH LOCAL TIME ZONE.
    Time(DateTime),
    /// A wall clock, and its minutes east of UTC.
    Zoned(DateTime, i32),
    Months(i32),
    Span(SignedDuration),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// In the units of LOB offsets: bytes, or code points.
    pub fn length(&self) -> usize {
        match self {
            Self::Text(text) => text.chars().count(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }

    /// Pieces of `size` units, each with the number of units before it.
    pub(crate) fn pieces(&self, size: usize) -> Vec<(usize, Self)> {
        let pieces: Vec<Self> = match self {
            Self::Text(text) => {
                text.chars().collect::<Vec<_>>().chunks(size).map(|piece| Self::Text(piece.iter().collect())).collect()
            }
            Self::Bytes(bytes) => bytes.chunks(size).map(|piece| Self::Bytes(piece.into())).collect(),
            _ => vec![],
        };
        (0..).step_by(size).zip(pieces).collect()
    }

    /// Equality under which NaN equals itself.
    pub fn same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Double(a), Self::Double(b)) => a.to_bits() == b.to_bits(),
            _ => self == other,
        }
    }
}

pub(crate) fn shift(time: DateTime, minutes: i32) -> DateTime {
    time + SignedDuration::from_mins(minutes.into())
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(number.to_string())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}
