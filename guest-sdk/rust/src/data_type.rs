//! The types of columns, and their names in a config.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, bail, host};

/// A column's type. Each case names the [`Kind`](crate::Kind) through which a plugin reads and writes it.
///
/// It parses and deserializes from the names that it displays: `text`, `number(12,2)`, `timestamp-tz(3)`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DataType {
    /// [`Number`](crate::Number). What a plugin writes must fit the precision and scale, where there are any.
    Number {
        /// The most digits.
        precision: Option<u8>,
        /// The most digits after the point.
        scale: Option<i16>,
    },
    /// [`Float`](crate::Float), rounded to 32 bits.
    BinaryFloat,
    /// [`Float`](crate::Float).
    BinaryDouble,
    /// [`Text`](crate::Text).
    Text,
    /// [`Raw`](crate::Raw).
    Raw,
    /// [`Time`](crate::Time) in whole seconds, with no zone.
    Date,
    /// [`Time`](crate::Time) with no zone and this many digits of a second.
    Timestamp(u8),
    /// [`Time`](crate::Time) with an offset.
    TimestampTz(u8),
    /// [`Time`](crate::Time) in UTC.
    TimestampLtz(u8),
    /// [`Int`](crate::Int): months.
    IntervalYearMonth,
    /// [`Interval`](crate::Interval).
    IntervalDaySecond(u8),
    /// [`Lob`](crate::Lob): BLOB and LONG RAW.
    Blob,
    /// [`Lob`](crate::Lob): CLOB, NCLOB and LONG, as UTF-8.
    Clob,
    /// [`Lob`](crate::Lob): XMLTYPE, as UTF-8.
    Xml,
    /// [`Boolean`](crate::Boolean).
    Boolean,
    /// [`Int`](crate::Int).
    Int32,
    /// [`Int`](crate::Int).
    Int64,
    /// A record. Its fields are the columns that have it as their [`parent`](crate::ColumnInfo::parent).
    Record,
    /// A type that has no case here, by name. A plugin cannot declare one.
    Other(String),
}

impl DataType {
    /// A number of any precision and scale.
    pub const NUMBER: Self = Self::Number { precision: None, scale: None };

    /// Whether values are streams.
    pub fn is_lob(&self) -> bool {
        matches!(self, Self::Blob | Self::Clob | Self::Xml)
    }

    /// Whether values are UTF-8, in a stream or not.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text | Self::Clob | Self::Xml)
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase().replace(' ', "");
        let (name, figures) = match text.split_once('(') {
            Some((name, rest)) => (name, rest.strip_suffix(')')?.split(',').collect()),
            None => (text.as_str(), Vec::new()),
        };
        let digits = || match figures[..] {
            [] => Some(6),
            [digits] => digits.parse().ok().filter(|&digits| digits <= 9),
            _ => None,
        };
        let number = |precision: &str, scale: &str| {
            let precision = precision.parse().ok().filter(|precision| (1..=38).contains(precision))?;
            let scale = scale.parse().ok().filter(|scale| (-84..=127).contains(scale))?;
            Some(Self::Number { precision: Some(precision), scale: Some(scale) })
        };
        match (name, &figures[..]) {
            ("number", [precision]) => number(precision, "0"),
            ("number", [precision, scale]) => number(precision, scale),
            ("timestamp", _) => digits().map(Self::Timestamp),
            ("timestamp-tz", _) => digits().map(Self::TimestampTz),
            ("timestamp-ltz", _) => digits().map(Self::TimestampLtz),
            ("interval-day-second", _) => digits().map(Self::IntervalDaySecond),
            (_, []) => WITHOUT_FIGURES.into_iter().find(|data_type| data_type.name() == name),
            _ => None,
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Number { .. } => "number",
            Self::BinaryFloat => "binary-float",
            Self::BinaryDouble => "binary-double",
            Self::Text => "text",
            Self::Raw => "raw",
            Self::Date => "date",
            Self::Timestamp(_) => "timestamp",
            Self::TimestampTz(_) => "timestamp-tz",
            Self::TimestampLtz(_) => "timestamp-ltz",
            Self::IntervalYearMonth => "interval-year-month",
            Self::IntervalDaySecond(_) => "interval-day-second",
            Self::Blob => "blob",
            Self::Clob => "clob",
            Self::Xml => "xml",
            Self::Boolean => "boolean",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Record => "record",
            Self::Other(name) => name,
        }
    }
}

const WITHOUT_FIGURES: [DataType; 13] = {
    use DataType::*;
    [
        DataType::NUMBER,
        BinaryFloat,
        BinaryDouble,
        Text,
        Raw,
        Date,
        IntervalYearMonth,
        Blob,
        Clob,
        Xml,
        Boolean,
        Int32,
        Int64,
    ]
};

impl FromStr for DataType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match Self::parse(text) {
            Some(data_type) => Ok(data_type),
            None => bail!(
                "`{text}` is not a type; some are text, number, number(12,2), int32, int64, binary-double, boolean, \
                 date, timestamp(6), timestamp-tz(6) and raw"
            ),
        }
    }
}

impl<'de> serde::Deserialize<'de> for DataType {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::Number { precision: None, scale: None } => Ok(()),
            Self::Number { precision, scale } => write!(f, "({},{})", precision.unwrap_or(38), scale.unwrap_or(0)),
            Self::Timestamp(digits)
            | Self::TimestampTz(digits)
            | Self::TimestampLtz(digits)
            | Self::IntervalDaySecond(digits) => write!(f, "({digits})"),
            _ => Ok(()),
        }
    }
}

/// Converts both ways, given the cases that the WIT spells as the SDK does.
macro_rules! wit_conversions {
    ($($case:ident $(($inner:ident))?),*) => {
        impl DataType {
            pub(crate) fn from_wit(data_type: host::DataType) -> Self {
                match data_type {
                    host::DataType::Number(host::NumberType { precision, scale }) => Self::Number { precision, scale },
                    host::DataType::Nested => Self::Record,
                    $(host::DataType::$case $(($inner))? => Self::$case $(($inner))?,)*
                }
            }

            pub(crate) fn to_wit(&self) -> host::DataType {
                match self.clone() {
                    Self::Number { precision, scale } => host::DataType::Number(host::NumberType { precision, scale }),
                    Self::Record => host::DataType::Nested,
                    $(Self::$case $(($inner))? => host::DataType::$case $(($inner))?,)*
                }
            }
        }
    };
}

wit_conversions! {
    BinaryFloat, BinaryDouble, Text, Raw, Date, Timestamp(digits), TimestampTz(digits), TimestampLtz(digits),
    IntervalYearMonth, IntervalDaySecond(digits), Blob, Clob, Xml, Boolean, Int32, Int64, Other(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_people_type_them() {
        for (text, name) in
            [("NUMBER(12, 2)", "number(12,2)"), ("number(9)", "number(9,0)"), ("Timestamp", "timestamp(6)")]
        {
            assert_eq!(text.parse::<DataType>().unwrap().to_string(), name);
        }
        for text in ["", "string", "text(4)", "number(39)", "number(", "timestamp(10)", "record"] {
            assert!(text.parse::<DataType>().is_err(), "{text}");
        }
    }
}
