//! Users' columns, from the fetch buffer into the cells that mined rows have too.

use std::io::Read;

use oracle::SqlValue;
use oracle::sql_type::{Blob, Clob, InnerValue, Nclob, OracleType};
use orefine_model::{Cell, Code, Column, ColumnData, DataType, Error, Lob, Spool, Table, Value, number};

use super::fault::{Attempt, OracleFault};
use super::session::Fields;
use super::time_text::{self, Detail};

const LOB_PIECE: usize = 256 << 10;

pub struct ValueReader<'a> {
    spool: &'a dyn Spool,
    text: String,
    piece: Vec<u8>,
    pub reads_lobs: bool,
    /// About how many bytes were read.
    pub size: u64,
}

impl<'a> ValueReader<'a> {
    pub fn new(spool: &'a dyn Spool) -> Self {
        Self { spool, text: String::new(), piece: Vec::new(), reads_lobs: true, size: 0 }
    }

    /// Appends one image to `data`, from a row that starts with `columns`.
    pub fn read_row<'c>(
        &mut self,
        fields: Fields<'_>,
        columns: impl Iterator<Item = &'c Column>,
        data: &mut [ColumnData],
    ) -> Attempt<()> {
        for (index, (column, data)) in columns.zip(data).enumerate() {
            self.size += 8;
            match (fields.value(index)?, &column.data_type) {
                (_, DataType::Unsupported(_)) => data.push(Cell::NotInRedo),
                (_, DataType::Lob(_)) if !self.reads_lobs => data.push(Cell::NotInRedo),
                (None, _) => data.push(Cell::Null),
                (Some(value), DataType::Lob(_)) => data.push_value(Value::Lob(&self.lob(&fields.0[index], value)?)),
                (Some(value), data_type) => {
                    data.push_value(self.scalar(value, data_type).ok_or_else(|| invalid(column))?)
                }
            }
        }
        Ok(())
    }

    fn scalar<'v>(&'v mut self, value: InnerValue<'v>, data_type: &DataType) -> Option<Value<'v>> {
        use {DataType as T, InnerValue as V};
        self.text.clear();
        if let V::Char(bytes) | V::Raw(bytes) = value {
            self.size += bytes.len() as u64;
        }
        Some(match (data_type, value) {
            (T::Number { .. } | T::Float { .. }, V::Int64(number)) => {
                self.text.push_str(itoa::Buffer::new().format(number));
                Value::Number(&self.text)
            }
            (T::Number { .. } | T::Float { .. }, V::Number(text)) => {
                number::push_plain(text, &mut self.text)?;
                Value::Number(&self.text)
            }
            (T::BinaryFloat, V::Float(number)) => Value::Float(number.into()),
            (T::BinaryDouble, V::Double(number)) => Value::Float(number),
            (T::Boolean, V::Int64(flag)) => Value::Int(flag),
            (T::Boolean, V::Number(flag)) => Value::Int(flag.parse().ok()?),
            (T::Raw { .. }, V::Raw(bytes)) => Value::Bytes(bytes),
            (_, V::Char(bytes)) => {
                let text = str::from_utf8(bytes).ok()?;
                match data_type {
                    T::Text { .. } => Value::Text(text),
                    T::IntervalYearMonth => Value::Int(time_text::parse_months(text)?),
                    T::IntervalDaySecond { .. } => Value::Time(time_text::parse_days(text)?),
                    _ => Value::Time(time_detail(data_type).and_then(|_| time_text::parse_time(text))?),
                }
            }
            _ => return None,
        })
    }

    fn lob(&mut self, source: &SqlValue<'_>, value: InnerValue<'_>) -> Attempt<Lob> {
        let mut content: Box<dyn Read + '_> = match (value, source.oracle_type()?) {
            (InnerValue::Char(bytes) | InnerValue::Raw(bytes), _) => Box::new(bytes),
            (_, OracleType::CLOB) => Box::new(source.get::<Clob>()?),
            (_, OracleType::NCLOB) => Box::new(source.get::<Nclob>()?),
            _ => Box::new(source.get::<Blob>()?),
        };
        let mut writer = self.spool.create()?;
        self.piece.resize(LOB_PIECE, 0);
        loop {
            match content.read(&mut self.piece).map_err(unreadable_lob)? {
                0 => return Ok(writer.finish()?),
                count => {
                    writer.append(&self.piece[..count])?;
                    self.size += count as u64;
                }
            }
        }
    }
}

/// Whether the column's values are read from the database.
pub fn is_selected(column: &Column, lobs: bool) -> bool {
    match column.data_type {
        DataType::Unsupported(_) => false,
        DataType::Lob(_) => lobs,
        _ => true,
    }
}

pub fn selected_columns(table: &Table, lobs: bool) -> Vec<usize> {
    (0..table.columns.len()).filter(|&index| is_selected(&table.columns[index], lobs)).collect()
}

fn unreadable_lob(error: std::io::Error) -> OracleFault {
    let not_text = |_| Error::new(Code::UNDECODABLE, "a LOB's text is not valid Unicode").into();
    error.downcast::<oracle::Error>().map_or_else(not_text, OracleFault::from)
}

fn invalid(column: &Column) -> Error {
    Error::new(Code::UNDECODABLE, format!("the table holds a value that is not a valid {}", column.data_type))
        .at(format!("column {}", column.name))
        .with_remedy("correct the value in the table, or leave the row out with a `where`")
}

/// How a time of this type is bound. `None` if the type is no time.
pub fn time_detail(data_type: &DataType) -> Option<Detail> {
    match data_type {
        DataType::Date => Some(Detail::Seconds),
        DataType::Timestamp { .. } => Some(Detail::Fraction),
        DataType::TimestampTz { .. } | DataType::TimestampLtz { .. } => Some(Detail::Zone),
        _ => None,
    }
}

/// A key's cell as the text that binds it. `None` if it is no value.
pub fn bind_text(cell: Cell<'_>, data_type: &DataType) -> Option<String> {
    let Cell::Value(value) = cell else { return None };
    match value {
        Value::Number(text) | Value::Text(text) => Some(text.to_owned()),
        Value::Bytes(bytes) => Some(const_hex::encode(bytes)),
        Value::Float(number) => Some(format!("{number:E}")),
        Value::Int(months) if *data_type == DataType::IntervalYearMonth => Some(time_text::months_text(months)),
        Value::Int(flag) => Some(flag.to_string()),
        Value::Time(moment) => match time_detail(data_type) {
            Some(detail) => time_text::time_text(moment, detail),
            None => Some(time_text::days_text(moment)),
        },
        Value::Lob(_) | Value::Record(..) => None,
    }
}
