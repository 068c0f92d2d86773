//! Gives a column another type. A value that the new type cannot hold fails its change.

use orefine_sdk::{Any, Column, ColumnInfo, DataType, Plan, Result, Row, Value, bail};

pub struct Cast {
    name: String,
    old: Column<Any>,
    new: Column<Any>,
    from: DataType,
    to: DataType,
}

/// Types cast within a family, and to and from text.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    Text,
    Exact,
    Float,
    Boolean,
    Bytes,
    Time,
    Interval,
    None,
}

impl Family {
    fn of(data_type: &DataType) -> Self {
        use DataType as T;
        match data_type {
            T::Text | T::Clob | T::Xml => Self::Text,
            T::Number { .. } | T::Int32 | T::Int64 | T::IntervalYearMonth => Self::Exact,
            T::BinaryFloat | T::BinaryDouble => Self::Float,
            T::Boolean => Self::Boolean,
            T::Raw | T::Blob => Self::Bytes,
            T::Date | T::Timestamp(_) | T::TimestampTz(_) | T::TimestampLtz(_) => Self::Time,
            T::IntervalDaySecond(_) => Self::Interval,
            _ => Self::None,
        }
    }

    fn is_numeric(self) -> bool {
        matches!(self, Self::Exact | Self::Float | Self::Boolean)
    }

    fn casts_to(self, to: Self) -> bool {
        let by_text = self == Self::Text || to == Self::Text;
        self != Self::None && (by_text || self == to || (self.is_numeric() && to.is_numeric()))
    }
}

impl Cast {
    pub fn plan(column: ColumnInfo, data_type: &DataType, table: &mut Plan) -> Result<Self> {
        let (from, to) = (Family::of(&column.data_type), Family::of(data_type));
        if !from.casts_to(to) {
            bail!("{} of {} is {}, which cannot be cast to {data_type}", column.name, table.name(), column.data_type);
        }
        let new = table.replace(&column, data_type.clone(), column.nullable)?;
        table.converts(new);
        // Only these casts keep distinct values distinct. Others can merge them: the texts `1` and `01` are the same
        // number.
        if to == Family::Text || (from, to) == (Family::Exact, Family::Exact) {
            table.keeps_distinct(new);
        }
        Ok(Self { old: table.read(&column)?, new, from: column.data_type, to: data_type.clone(), name: column.name })
    }

    pub fn apply(&self, row: &mut Row<'_>) -> Result<()> {
        let cast = row.try_derive(self.old, self.new, |value| self.convert(value));
        cast.map_err(|error| error.context(format_args!("casting {}", self.name)))
    }

    fn convert<'a>(&self, value: Value<'a>) -> Result<Value<'a>> {
        let (from, to) = (Family::of(&self.from), Family::of(&self.to));
        let value = match value {
            Value::Lob(_) if self.to.is_lob() && from == to => return Ok(value),
            Value::Lob(lob) if from == Family::Text => Value::Text(lob.to_text()?.into()),
            Value::Lob(lob) => Value::Bytes(lob.to_vec()?.into()),
            Value::Boolean(boolean) if to.is_numeric() => Value::Int(boolean.into()),
            value => value,
        };
        let text = value.to_text_as(&self.from)?;
        // CHAR pads with blanks, which mean nothing in a number or a date.
        let text = if to == Family::Text { &text } else { text.trim() };
        Ok(Value::parse(text, &self.to)?.into_owned())
    }
}
