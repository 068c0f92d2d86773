//! Cells and the values in them.

use std::borrow::Cow;

use jiff::SignedDuration;

use crate::{DataType, Decimal, Error, Lob, Moment, Result, bail, iso};

/// What one column holds in one image of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<T> {
    /// A value. An empty LOB is one.
    Value(T),
    /// SQL's NULL.
    Null,
    /// Redo does not say what the cell holds: a LOB that the statement left alone, or a column that is not logged.
    NotInRedo,
}

impl<T> Cell<T> {
    /// The value, for code that may treat NULL and not-in-redo alike.
    #[inline]
    pub fn value(self) -> Option<T> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }

    /// Changes a value, and keeps NULL and not-in-redo as they are.
    #[inline]
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Cell<U> {
        match self {
            Self::Value(value) => Cell::Value(change(value)),
            Self::Null => Cell::Null,
            Self::NotInRedo => Cell::NotInRedo,
        }
    }

    /// As [`map`](Self::map), for a change that can fail.
    #[inline]
    pub fn try_map<U>(self, change: impl FnOnce(T) -> Result<U>) -> Result<Cell<U>> {
        Ok(match self {
            Self::Value(value) => Cell::Value(change(value)?),
            Self::Null => Cell::Null,
            Self::NotInRedo => Cell::NotInRedo,
        })
    }

    /// Borrows the value.
    #[inline]
    pub fn as_ref(&self) -> Cell<&T> {
        match self {
            Self::Value(value) => Cell::Value(value),
            Self::Null => Cell::Null,
            Self::NotInRedo => Cell::NotInRedo,
        }
    }
}

/// A value of any type, for plugins that learn types from the table. See [`Any`](crate::Any).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// See [`Number`](crate::Number).
    Number(Decimal<'a>),
    /// See [`Text`](crate::Text).
    Text(Cow<'a, str>),
    /// See [`Raw`](crate::Raw).
    Bytes(Cow<'a, [u8]>),
    /// See [`Int`](crate::Int).
    Int(i64),
    /// See [`Float`](crate::Float).
    Float(f64),
    /// See [`Boolean`](crate::Boolean).
    Boolean(bool),
    /// See [`Time`](crate::Time).
    Time(Moment),
    /// See [`Interval`](crate::Interval).
    Interval(SignedDuration),
    /// See [`Lob`].
    Lob(Lob),
    /// A record that is there. Its fields are columns of their own.
    Record,
}

impl<'a> Value<'a> {
    /// The reverse of [`to_text`](Self::to_text). It rounds nothing but binary floats, and those never to zero
    /// or infinity. An error never quotes the text.
    pub fn parse(text: &'a str, data_type: &DataType) -> Result<Self> {
        use DataType as T;
        let refusal = || Error::new(format_args!("the value cannot be read as {data_type}"));
        let fits =
            |time: SignedDuration, digits: u8| time.subsec_nanos() % 10i32.pow(9 - u32::from(digits.min(9))) == 0;
        let float = |float: Option<f64>| float.filter(|&float| is_in_range(float, text)).ok_or_else(refusal);
        let moment = |digits| {
            // In a type with no zone, a date with an offset stays on its day.
            let date = iso::split_zoned_date(text).filter(|_| matches!(data_type, T::Date | T::Timestamp(_)));
            let moment: Moment = text.parse().and_then(|whole| date.map_or(Ok(whole), |(date, _)| date.parse()))?;
            if fits(moment.since_epoch(), digits) { Ok(moment) } else { Err(refusal()) }
        };
        Ok(match data_type {
            T::Text | T::Clob | T::Xml => Self::Text(text.into()),
            T::Raw | T::Blob => Self::Bytes(const_hex::decode(text).map_err(|_| refusal())?.into()),
            &T::Number { precision, scale } => Self::Number(
                Some(text.parse::<Decimal>()?).filter(|number| number.fits(precision, scale)).ok_or_else(refusal)?,
            ),
            T::IntervalYearMonth if text.contains('P') => Self::Int(iso::parse_months(text).ok_or_else(refusal)?),
            T::Int32 | T::Int64 | T::IntervalYearMonth => {
                let is_held = |&int: &i64| *data_type != T::Int32 || i32::try_from(int).is_ok();
                Self::Int(text.parse::<Decimal>()?.to_i64().filter(is_held).ok_or_else(refusal)?)
            }
            T::BinaryFloat => Self::Float(float(text.parse::<f32>().ok().map(f64::from))?),
            T::BinaryDouble => Self::Float(float(text.parse().ok())?),
            T::Boolean => Self::Boolean(parse_boolean(text).ok_or_else(refusal)?),
            T::Date => Self::Time(moment(0)?),
            T::Timestamp(digits) | T::TimestampTz(digits) | T::TimestampLtz(digits) => Self::Time(moment(*digits)?),
            T::IntervalDaySecond(digits) => {
                Self::Interval(iso::parse_interval(text).filter(|&length| fits(length, *digits)).ok_or_else(refusal)?)
            }
            T::Record | T::Other(_) => bail!("{data_type} has no text form"),
        })
    }

    /// A value that borrows from this one.
    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Number(number) => Value::Number(Decimal::from_canonical(number.as_str())),
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }

    /// A copy that outlives the row that it was read from. A LOB is still good only during the call.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Number(number) => Value::Number(number.into_owned()),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Int(int) => Value::Int(int),
            Self::Float(float) => Value::Float(float),
            Self::Boolean(boolean) => Value::Boolean(boolean),
            Self::Time(moment) => Value::Time(moment),
            Self::Interval(length) => Value::Interval(length),
            Self::Lob(lob) => Value::Lob(lob),
            Self::Record => Value::Record,
        }
    }

    /// The value as text, which is borrowed for text and numbers. Numbers are canonical, bytes are
    /// lower-case hex, and times and day-to-second intervals ISO 8601. LOBs and records have none.
    pub fn to_text(&self) -> Result<Cow<'_, str>> {
        Ok(match self {
            Self::Number(number) => number.as_str().into(),
            Self::Text(text) => text.as_ref().into(),
            Self::Bytes(bytes) => const_hex::encode(bytes).into(),
            Self::Int(int) => int.to_string().into(),
            Self::Float(float) => float.to_string().into(),
            Self::Boolean(boolean) => boolean.to_string().into(),
            Self::Time(moment) => moment.to_string().into(),
            Self::Interval(length) => iso::interval_text(*length).into(),
            Self::Lob(_) | Self::Record => bail!("a LOB or a record has no text form"),
        })
    }

    /// As [`to_text`](Self::to_text), for a value of a column of this type. A BINARY_FLOAT then has only its own
    /// digits: `5.61`, where its 64-bit [`Float`](Self::Float) would give `5.610000133514404`.
    pub fn to_text_as(&self, data_type: &DataType) -> Result<Cow<'_, str>> {
        match (self, data_type) {
            (Self::Float(float), DataType::BinaryFloat) => Ok((*float as f32).to_string().into()),
            _ => self.to_text(),
        }
    }
}

/// Whether the text that was read as `float` is neither too large nor too small for its type.
fn is_in_range(float: f64, text: &str) -> bool {
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    (float != 0.0 && !float.is_infinite()) || !mantissa.contains(|digit| ('1'..='9').contains(&digit))
}

/// The spellings that stand for truth in tables made before Oracle had a BOOLEAN.
fn parse_boolean(text: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_one_of(["true", "t", "yes", "y", "1"]);
    (is_true || is_one_of(["false", "f", "no", "n", "0"])).then_some(is_true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, data_type: &str) -> Option<String> {
        let data_type = data_type.parse().unwrap();
        Some(Value::parse(text, &data_type).ok()?.to_text_as(&data_type).unwrap().into_owned())
    }

    #[test]
    fn a_float_neither_gains_digits_nor_leaves_its_range() {
        for (text, expected) in [("5.61", "5.61"), ("-INF", "-inf"), ("NaN", "NaN"), ("0.0e9", "0")] {
            assert_eq!(read(text, "binary-float").as_deref(), Some(expected));
        }
        for (text, data_type) in [("1E+39", "binary-float"), ("1e-46", "binary-float"), ("-2e308", "binary-double")] {
            assert_eq!(read(text, data_type), None, "{text}");
        }
    }

    #[test]
    fn the_times_of_xml_schema_are_read() {
        for (text, data_type, expected) in [
            ("2031-04-07+02:00", "timestamp-tz(0)", Some("2031-04-07T00:00:00+02:00")),
            ("2031-04-07-05:00", "timestamp-tz(0)", Some("2031-04-07T00:00:00-05:00")),
            ("2031-04-07Z", "timestamp-tz(0)", Some("2031-04-07T00:00:00Z")),
            ("2031-04-07+02:00", "date", Some("2031-04-07T00:00:00")),
            ("2031-04-07+later", "date", None),
            ("2031-12-31T24:00:00.0Z", "timestamp-tz(0)", Some("2032-01-01T00:00:00Z")),
            ("2031-12-31T24:00:00.5", "timestamp(6)", None),
            ("9999-12-31T24:00:00", "date", None),
            ("-P1Y2M", "interval-year-month", Some("-14")),
            ("P1Y2D", "interval-year-month", None),
            ("P0Y0M2DT3H", "interval-day-second(0)", Some("P2DT3H0M0S")),
        ] {
            assert_eq!(read(text, data_type).as_deref(), expected, "{text}");
        }
    }
}
