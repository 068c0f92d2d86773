//! Types and operations, between the model and the WIT.

use orefine_model::{DataType, LobKind, Op, Result};

use crate::plugin::broken;
use crate::sandbox::wit::types::{DataType as Wit, NumberType, Operation};

pub(super) fn to_wit(data_type: &DataType) -> Wit {
    match *data_type {
        DataType::Number { precision, scale } => Wit::Number(NumberType { precision, scale }),
        DataType::Float { .. } => Wit::Number(NumberType { precision: None, scale: None }),
        DataType::BinaryFloat => Wit::BinaryFloat,
        DataType::BinaryDouble => Wit::BinaryDouble,
        DataType::Text { .. } => Wit::Text,
        DataType::Raw { .. } => Wit::Raw,
        DataType::Date => Wit::Date,
        DataType::Timestamp { precision } => Wit::Timestamp(precision),
        DataType::TimestampTz { precision } => Wit::TimestampTz(precision),
        DataType::TimestampLtz { precision } => Wit::TimestampLtz(precision),
        DataType::IntervalYearMonth => Wit::IntervalYearMonth,
        DataType::IntervalDaySecond { precision } => Wit::IntervalDaySecond(precision),
        DataType::Lob(LobKind::Blob | LobKind::LongRaw) => Wit::Blob,
        DataType::Lob(LobKind::Clob | LobKind::NClob | LobKind::Long) => Wit::Clob,
        DataType::Lob(LobKind::Xml) => Wit::Xml,
        DataType::Boolean => Wit::Boolean,
        DataType::Int32 => Wit::Int32,
        DataType::Int64 => Wit::Int64,
        DataType::Record(_) => Wit::Nested,
        DataType::Unsupported(ref name) => Wit::Other(name.clone()),
    }
}

pub(super) fn from_wit(data_type: Wit) -> Result<DataType> {
    let digits = |count: u8| if count <= 9 { Ok(count) } else { Err(broken("a second has at most 9 digits")) };
    Ok(match data_type {
        Wit::Number(NumberType { precision: None, scale: None }) => DataType::NUMBER,
        Wit::Number(NumberType { precision, scale }) => {
            let (precision, scale) = (precision.unwrap_or(38), scale.unwrap_or(0));
            if !(1..=38).contains(&precision) || !(-84..=127).contains(&scale) {
                return Err(broken("a number's precision must be 1 to 38, and its scale -84 to 127"));
            }
            DataType::Number { precision: Some(precision), scale: Some(scale) }
        }
        Wit::BinaryFloat => DataType::BinaryFloat,
        Wit::BinaryDouble => DataType::BinaryDouble,
        Wit::Text => DataType::TEXT,
        Wit::Raw => DataType::Raw { length: None },
        Wit::Date => DataType::Date,
        Wit::Timestamp(precision) => DataType::Timestamp { precision: digits(precision)? },
        Wit::TimestampTz(precision) => DataType::TimestampTz { precision: digits(precision)? },
        Wit::TimestampLtz(precision) => DataType::TimestampLtz { precision: digits(precision)? },
        Wit::IntervalYearMonth => DataType::IntervalYearMonth,
        Wit::IntervalDaySecond(precision) => DataType::IntervalDaySecond { precision: digits(precision)? },
        Wit::Blob => DataType::Lob(LobKind::Blob),
        Wit::Clob => DataType::Lob(LobKind::Clob),
        Wit::Xml => DataType::Lob(LobKind::Xml),
        Wit::Boolean => DataType::Boolean,
        Wit::Int32 => DataType::Int32,
        Wit::Int64 => DataType::Int64,
        Wit::Nested => DataType::Record(Vec::new()),
        Wit::Other(_) => return Err(broken("it declared a column of type `other`")),
    })
}

pub(super) fn operation_to_wit(op: Op) -> Operation {
    match op {
        Op::Insert => Operation::Insert,
        Op::Update => Operation::Update,
        Op::Delete => Operation::Delete,
        Op::Truncate => Operation::Truncate,
        Op::Read => Operation::Read,
    }
}

pub(super) fn operation_from_wit(operation: Operation) -> Result<Op> {
    Ok(match operation {
        Operation::Insert => Op::Insert,
        Operation::Update => Op::Update,
        Operation::Delete => Op::Delete,
        Operation::Truncate => Op::Truncate,
        Operation::Read => Op::Read,
        Operation::Other => return Err(broken("it made a change with the operation `other`")),
    })
}
