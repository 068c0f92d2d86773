//! Kinds tie a column's type to the Rust types that a plugin reads from it and writes to it.

use std::borrow::Cow;

use jiff::SignedDuration;

use crate::{Cell, DataType, Decimal, Lob, Moment, Value};

/// A family of column types. Naming one in a plan checks the column's type once, before any row.
pub trait Kind: sealed::Sealed + 'static {
    /// What a plugin reads.
    type Value<'a>;

    #[doc(hidden)]
    const NAME: &'static str;

    #[doc(hidden)]
    fn covers(data_type: &DataType) -> bool;

    #[doc(hidden)]
    fn narrow(value: Value<'_>) -> Self::Value<'_>;
}

mod sealed {
    pub trait Sealed {}
}

/// VARCHAR2, CHAR, their national forms and ROWID. Reads `&str`; takes `&str` and `String`.
pub enum Text {}

/// NUMBER and FLOAT. Reads [`Decimal`]; takes that and `i64`.
pub enum Number {}

/// RAW. Reads `&[u8]`; takes that and `Vec<u8>`.
pub enum Raw {}

/// The integers that plugins make, and INTERVAL YEAR TO MONTH as months. Reads and takes `i64`.
pub enum Int {}

/// BINARY_FLOAT and BINARY_DOUBLE. Reads and takes `f64`.
pub enum Float {}

/// BOOLEAN. Reads and takes `bool`.
pub enum Boolean {}

/// DATE and every TIMESTAMP. Reads and takes [`Moment`]. A column with no zone stores a zoned moment as UTC.
pub enum Time {}

/// INTERVAL DAY TO SECOND. Reads and takes [`SignedDuration`].
pub enum Interval {}

/// Every type. Reads [`Value`]; takes that or text. Writing one of the wrong type fails the call.
pub enum Any {}

macro_rules! kinds {
    ($($kind:ident, $name:literal: $types:pat, $case:pat => $read:ident as $value:ty;)*) => {$(
        impl sealed::Sealed for $kind {}

        impl Kind for $kind {
            type Value<'a> = $value;

            const NAME: &'static str = $name;

            fn covers(data_type: &DataType) -> bool {
                use DataType::*;
                matches!(data_type, $types)
            }

            #[inline]
            fn narrow(value: Value<'_>) -> Self::Value<'_> {
                let $case = value else { unreachable!("the plan has checked the column's type") };
                $read
            }
        }
    )*};
}

kinds! {
    Text, "text": Text, Value::Text(Cow::Borrowed(text)) => text as &'a str;
    Number, "a number": Number { .. }, Value::Number(number) => number as Decimal<'a>;
    Raw, "RAW": Raw, Value::Bytes(Cow::Borrowed(bytes)) => bytes as &'a [u8];
    Int, "an integer": Int32 | Int64 | IntervalYearMonth, Value::Int(int) => int as i64;
    Float, "a binary float": BinaryFloat | BinaryDouble, Value::Float(float) => float as f64;
    Boolean, "a boolean": Boolean, Value::Boolean(boolean) => boolean as bool;
    Time, "a date or time": Date | Timestamp(_) | TimestampTz(_) | TimestampLtz(_), Value::Time(time) => time as Moment;
    Interval, "a day-to-second interval": IntervalDaySecond(_), Value::Interval(length) => length as SignedDuration;
    Lob, "a LOB": Blob | Clob | Xml, Value::Lob(lob) => lob as Lob;
}

impl sealed::Sealed for Any {}

impl Kind for Any {
    type Value<'a> = Value<'a>;

    const NAME: &'static str = "a value";

    fn covers(_: &DataType) -> bool {
        true
    }

    #[inline]
    fn narrow(value: Value<'_>) -> Value<'_> {
        value
    }
}

/// What can be written to a column of kind `K`: its values, an `Option` of one (`None` is NULL), or a [`Cell`].
pub trait ToCell<K> {
    /// The cell, which may borrow from `self`.
    fn to_cell(&self) -> Cell<Value<'_>>;
}

macro_rules! writable {
    ($($type:ty as $($kind:ident)|+: $this:ident => $value:expr;)*) => {$($(
        impl ToCell<$kind> for $type {
            #[inline]
            fn to_cell(&self) -> Cell<Value<'_>> {
                let $this = self;
                Cell::Value($value)
            }
        }
    )+)*};
}

writable! {
    str as Text | Lob | Any: text => Value::Text(Cow::Borrowed(text));
    String as Text | Lob | Any: text => Value::Text(Cow::Borrowed(text));
    Cow<'_, str> as Text | Lob | Any: text => Value::Text(Cow::Borrowed(text));
    [u8] as Raw | Lob: bytes => Value::Bytes(Cow::Borrowed(bytes));
    Vec<u8> as Raw | Lob: bytes => Value::Bytes(Cow::Borrowed(bytes));
    Decimal<'_> as Number: number => Value::Number(Decimal::from_canonical(number.as_str()));
    i64 as Int | Number: int => Value::Int(*int);
    f64 as Float: float => Value::Float(*float);
    bool as Boolean: boolean => Value::Boolean(*boolean);
    Moment as Time: moment => Value::Time(*moment);
    SignedDuration as Interval: length => Value::Interval(*length);
    Lob as Lob: lob => Value::Lob(lob.clone());
    Value<'_> as Any: value => value.borrowed();
}

impl<K, T: ToCell<K> + ?Sized> ToCell<K> for &T {
    #[inline]
    fn to_cell(&self) -> Cell<Value<'_>> {
        T::to_cell(self)
    }
}

impl<K, T: ToCell<K>> ToCell<K> for Option<T> {
    #[inline]
    fn to_cell(&self) -> Cell<Value<'_>> {
        self.as_ref().map_or(Cell::Null, T::to_cell)
    }
}

impl<K, T: ToCell<K>> ToCell<K> for Cell<T> {
    #[inline]
    fn to_cell(&self) -> Cell<Value<'_>> {
        match self {
            Self::Value(value) => value.to_cell(),
            Self::Null => Cell::Null,
            Self::NotInRedo => Cell::NotInRedo,
        }
    }
}
