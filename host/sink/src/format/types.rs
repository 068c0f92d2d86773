//! Which Avro type a column gets.

use orefine_model::{Column, DataType, LobKind, TableName};

use super::settings::{Dialect, FormatSettings};
use super::wire::{TextOf, TimeNaming, Wire};
use crate::config::{
    BinaryHandling, DebeziumConfig, DecimalHandling, FlatTypes, Inexact, IntervalHandling, TargetType, TimePrecision,
};

/// The type of a column that is not a record, and how far its values may be altered to fit.
/// The error is the override's type, which the column cannot take.
pub fn choose(settings: &FormatSettings, table: &TableName, column: &Column) -> Result<(Wire, Inexact), Wire> {
    let inexact = settings.config.inexact;
    let source = &column.data_type;
    let wanted = settings.config.overrides.iter().find(|entry| {
        (entry.tables.is_empty() || entry.tables.iter().any(|pattern| pattern.matches_table(table)))
            && (entry.columns.is_empty() || entry.columns.iter().any(|pattern| pattern.matches(&column.name)))
            && entry.source.as_ref().is_none_or(|pattern| pattern.matches(&source.to_string()))
    });
    match (wanted, &settings.dialect) {
        (Some(entry), dialect) => overridden(entry.target, source, dialect).map(|wire| (wire, inexact)),
        (None, Dialect::Flat(config)) => Ok((flat(source, config.types == FlatTypes::Lossless), inexact)),
        (None, Dialect::Debezium(config)) => {
            let wire = debezium(source, config);
            // To ask for one of these modes is to ask for its rounding.
            let is_rounding_mode = match wire {
                Wire::Double => true,
                Wire::Timestamp { .. } => config.time_precision != TimePrecision::Adaptive,
                _ => false,
            };
            Ok((wire, if is_rounding_mode { inexact.max(Inexact::Round) } else { inexact }))
        }
    }
}

fn debezium(source: &DataType, config: &DebeziumConfig) -> Wire {
    let counted = |digits| Wire::Timestamp { digits, naming: TimeNaming::Debezium };
    let timestamp = |precision: u8| match config.time_precision {
        TimePrecision::Adaptive => counted(precision.clamp(1, 9).next_multiple_of(3)),
        TimePrecision::Connect => Wire::Timestamp { digits: 3, naming: TimeNaming::Avro },
        TimePrecision::IsoString => Wire::IsoTimestamp,
        TimePrecision::Microseconds => counted(6),
        TimePrecision::Nanoseconds => counted(9),
    };
    match *source {
        DataType::Number { .. } | DataType::Float { .. } => match (figures(source), config.decimal_handling) {
            (_, DecimalHandling::Double) => Wire::Double,
            (figures, DecimalHandling::String) => {
                Wire::DecimalText { scale: figures.map_or(0, |(_, scale)| scale.max(0) as usize) }
            }
            (Some((precision, scale)), _) if scale <= 0 && precision - scale < 19 => integer(precision - scale, 9),
            (Some((precision, scale)), _) => decimal(precision, scale),
            (None, _) => Wire::VariableDecimal,
        },
        DataType::Date => timestamp(0),
        DataType::Timestamp { precision } => timestamp(precision),
        DataType::TimestampTz { precision } | DataType::TimestampLtz { precision } => {
            Wire::ZonedTimestamp { digits: precision }
        }
        DataType::IntervalYearMonth | DataType::IntervalDaySecond { .. } => match config.interval_handling {
            IntervalHandling::Numeric => Wire::MicroDuration,
            IntervalHandling::String => Wire::IntervalText,
        },
        DataType::Lob(LobKind::Xml) => Wire::Text(TextOf::Xml),
        _ => natural(source, config.binary_handling),
    }
}

fn flat(source: &DataType, is_lossless: bool) -> Wire {
    let timestamp =
        |precision| Wire::Timestamp { digits: if precision <= 3 { 3 } else { 6 }, naming: TimeNaming::Avro };
    match *source {
        DataType::Number { .. } | DataType::Float { .. } => match figures(source) {
            Some((precision, scale)) if scale <= 0 && precision - scale < 19 => integer(precision - scale, 8),
            Some((precision, scale)) => decimal(precision, scale),
            None if is_lossless => text(source),
            None => Wire::Double,
        },
        DataType::Timestamp { precision: 7.. }
        | DataType::TimestampLtz { precision: 7.. }
        | DataType::TimestampTz { .. }
            if is_lossless =>
        {
            text(source)
        }
        DataType::Date => timestamp(0),
        DataType::Timestamp { precision }
        | DataType::TimestampTz { precision }
        | DataType::TimestampLtz { precision } => timestamp(precision),
        _ => natural(source, BinaryHandling::Bytes),
    }
}

/// The types on which the formats agree.
fn natural(source: &DataType, binary: BinaryHandling) -> Wire {
    match source {
        DataType::BinaryFloat => Wire::Float,
        DataType::BinaryDouble => Wire::Double,
        DataType::Boolean => Wire::Boolean,
        DataType::Int32 => Wire::Integer { bits: 32 },
        DataType::Int64 => Wire::Integer { bits: 64 },
        _ if is_binary(source) => Wire::Bytes(binary),
        _ => text(source),
    }
}

fn overridden(target: TargetType, source: &DataType, dialect: &Dialect) -> Result<Wire, Wire> {
    use DataType as T;
    let is_exact = matches!(source, T::Number { .. } | T::Float { .. } | T::Int32 | T::Int64 | T::Boolean);
    let is_number = is_exact || matches!(source, T::BinaryFloat | T::BinaryDouble);
    let is_time = matches!(source, T::Date | T::Timestamp { .. } | T::TimestampTz { .. } | T::TimestampLtz { .. });
    let naming = if matches!(dialect, Dialect::Flat(_)) { TimeNaming::Avro } else { TimeNaming::Debezium };
    let (wire, is_possible) = match target {
        TargetType::Boolean => (Wire::Boolean, is_exact),
        TargetType::Integer { bits } => (Wire::Integer { bits }, is_exact),
        TargetType::Float => (Wire::Float, is_number),
        TargetType::Double => (Wire::Double, is_number),
        TargetType::Decimal { precision, scale } => {
            (Wire::Decimal { precision: precision.into(), scale: scale.into() }, is_exact)
        }
        TargetType::Timestamp { digits } => (Wire::Timestamp { digits, naming }, is_time),
        TargetType::String if is_binary(source) => (Wire::Bytes(BinaryHandling::Hex), true),
        TargetType::String => (text(source), true),
    };
    if is_possible { Ok(wire) } else { Err(wire) }
}

/// The precision and scale of a number that has them.
fn figures(source: &DataType) -> Option<(i32, i32)> {
    match *source {
        DataType::Number { precision, scale } if precision.is_some() || scale.is_some() => {
            Some((precision.unwrap_or(38).into(), scale.unwrap_or(0).into()))
        }
        _ => None,
    }
}

/// The narrowest decimal that holds the column. Avro wants a scale from zero to the precision, which Oracle does not.
fn decimal(precision: i32, scale: i32) -> Wire {
    Wire::Decimal { precision: (precision - scale.min(0)).max(scale) as u32, scale: scale.max(0) }
}

fn integer(digits: i32, most_in_32_bits: i32) -> Wire {
    let bits = match digits {
        ..=2 => 8,
        3..=4 => 16,
        _ if digits <= most_in_32_bits => 32,
        _ => 64,
    };
    Wire::Integer { bits }
}

fn text(source: &DataType) -> Wire {
    Wire::Text(match source {
        DataType::TimestampTz { .. } | DataType::TimestampLtz { .. } => TextOf::Zoned,
        DataType::IntervalYearMonth | DataType::IntervalDaySecond { .. } => TextOf::Interval,
        DataType::BinaryFloat => TextOf::BinaryFloat,
        _ => TextOf::Plain,
    })
}

fn is_binary(source: &DataType) -> bool {
    matches!(source, DataType::Raw { .. }) || matches!(source, DataType::Lob(kind) if !kind.is_text())
}
