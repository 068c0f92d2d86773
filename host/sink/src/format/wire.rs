//! The Avro types that columns take, and their schemas.

use std::fmt;

use serde_json::{Map, Value, json};

use crate::avro;
use crate::config::{BinaryHandling, Inexact};

#[derive(Clone, Debug)]
pub enum Wire {
    Boolean,
    Integer {
        bits: u8,
    },
    Float,
    Double,
    Decimal {
        precision: u32,
        scale: i32,
    },
    /// A decimal of at most 38 digits as `fixed`, the only form that DuckDB reads as a number.
    FixedDecimal {
        field: String,
        precision: u32,
        scale: i32,
    },
    /// Debezium's record of a scale and an unscaled value.
    VariableDecimal,
    /// Plain text, padded to at least this many digits after the point.
    DecimalText {
        scale: usize,
    },
    /// Text as it is, and any other value in the form that `replay` prints.
    Text(TextOf),
    Bytes(BinaryHandling),
    /// A count since 1970, in units of this many digits after the second.
    Timestamp {
        digits: u8,
        naming: TimeNaming,
    },
    /// A count of days since 1970. Only a column of an input topic has this type.
    Days {
        naming: TimeNaming,
    },
    /// ISO 8601 with an offset, and exactly this many digits after the second.
    ZonedTimestamp {
        digits: u8,
    },
    /// ISO 8601 with `Z`.
    IsoTimestamp,
    MicroDuration,
    /// Debezium's `P1Y2M3DT4H5M6.78S`.
    IntervalText,
    Record {
        name: String,
        fields: Vec<Field>,
    },
}

/// A column as a field of a record.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    /// Index among the table's columns, or among the fields of the enclosing record.
    pub column: usize,
    pub wire: Wire,
    pub nullable: bool,
    pub default: Option<Value>,
    pub inexact: Inexact,
    /// The encoded field, for a cell that is not in redo.
    pub stand_in: Vec<u8>,
    /// Whether a consumer can tell the stand-in from a value, and should expect it in an after image.
    pub may_be_missing: bool,
}

/// What a value means, where its text or its schema depends on that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextOf {
    Plain,
    Zoned,
    Interval,
    Xml,
    BinaryFloat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeNaming {
    Debezium,
    /// Avro's logical types, with Kafka Connect's name for milliseconds.
    Avro,
}

/// Avro defines a named type once in a schema, and refers to it after that.
#[derive(Default)]
pub struct Defined {
    variable_decimal: bool,
}

impl Wire {
    /// The order of the members is that of Confluent's converter.
    pub fn schema(&self, default: Option<&Value>, namespace: &str, defined: &mut Defined) -> Value {
        let primitive = match self {
            Self::VariableDecimal => return variable_decimal(defined),
            Self::Record { name, fields } => return record(namespace, name, fields, defined),
            Self::FixedDecimal { field, precision, scale } => {
                return fixed_decimal(&format!("{namespace}.{field}"), *precision, *scale);
            }
            Self::Boolean => "boolean",
            Self::Integer { bits: ..=32 } | Self::Days { .. } => "int",
            Self::Integer { .. } | Self::Timestamp { .. } | Self::MicroDuration => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Decimal { .. } | Self::Bytes(BinaryHandling::Bytes) => "bytes",
            _ => "string",
        };
        let decimal = if let Self::Decimal { precision, scale } = *self { Some((precision, scale)) } else { None };
        let parameters = |(precision, scale): (u32, i32)| json!({ "scale": scale.to_string(), "connect.decimal.precision": precision.to_string() });
        let members = [
            ("type", Some(primitive.into())),
            ("scale", decimal.map(|(_, scale)| scale.into())),
            ("precision", decimal.map(|(precision, _)| precision.into())),
            ("connect.version", self.connect_name().map(|_| 1.into())),
            ("connect.parameters", decimal.map(parameters)),
            ("connect.default", default.cloned()),
            ("connect.type", matches!(self, Self::Integer { bits: ..=16 }).then(|| self.to_string().into())),
            ("connect.name", self.connect_name().map(Value::from)),
            ("logicalType", self.logical_type().map(Value::from)),
        ];
        let members: Map<_, _> = members.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        if members.len() == 1 { primitive.into() } else { members.into() }
    }

    fn connect_name(&self) -> Option<&'static str> {
        Some(match self {
            Self::Decimal { .. } => "org.apache.kafka.connect.data.Decimal",
            Self::Timestamp { digits: 3, naming: TimeNaming::Avro } => "org.apache.kafka.connect.data.Timestamp",
            Self::Timestamp { digits: 3, naming: TimeNaming::Debezium } => "io.debezium.time.Timestamp",
            Self::Timestamp { digits: 6, naming: TimeNaming::Debezium } => "io.debezium.time.MicroTimestamp",
            Self::Timestamp { naming: TimeNaming::Debezium, .. } => "io.debezium.time.NanoTimestamp",
            Self::Days { naming: TimeNaming::Avro } => "org.apache.kafka.connect.data.Date",
            Self::Days { naming: TimeNaming::Debezium } => "io.debezium.time.Date",
            Self::ZonedTimestamp { .. } => "io.debezium.time.ZonedTimestamp",
            Self::Text(TextOf::Xml) => "io.debezium.data.Xml",
            Self::IsoTimestamp => "io.debezium.time.IsoTimestamp",
            Self::MicroDuration => "io.debezium.time.MicroDuration",
            Self::IntervalText => "io.debezium.time.Interval",
            _ => return None,
        })
    }

    fn logical_type(&self) -> Option<&'static str> {
        match self {
            Self::Decimal { .. } => Some("decimal"),
            Self::Days { naming: TimeNaming::Avro } => Some("date"),
            Self::Timestamp { digits, naming: TimeNaming::Avro } => Some(timestamp_name(*digits)),
            _ => None,
        }
    }
}

impl Field {
    pub fn schema(&self, namespace: &str, defined: &mut Defined) -> Value {
        let schema = self.wire.schema(self.default.as_ref(), namespace, defined);
        match (&self.default, self.nullable) {
            (None, false) => avro::field(&self.name, schema),
            (None, true) => avro::optional_field(&self.name, schema),
            (Some(default), false) => json!({ "name": self.name, "type": schema, "default": default }),
            (Some(default), true) => json!({ "name": self.name, "type": [schema, "null"], "default": default }),
        }
    }
}

fn timestamp_name(digits: u8) -> &'static str {
    match digits {
        3 => "timestamp-millis",
        6 => "timestamp-micros",
        _ => "timestamp-nanos",
    }
}

pub fn fixed_size(precision: u32) -> usize {
    match precision {
        ..=9 => 4,
        10..=18 => 8,
        _ => 16,
    }
}

fn fixed_decimal(namespace: &str, precision: u32, scale: i32) -> Value {
    json!({
        "type": "fixed",
        "name": "Decimal",
        "namespace": namespace,
        "size": fixed_size(precision),
        "logicalType": "decimal",
        "precision": precision,
        "scale": scale,
    })
}

fn variable_decimal(defined: &mut Defined) -> Value {
    const FULL_NAME: &str = "io.debezium.data.VariableScaleDecimal";
    if std::mem::replace(&mut defined.variable_decimal, true) {
        return FULL_NAME.into();
    }
    json!({
        "type": "record",
        "name": "VariableScaleDecimal",
        "namespace": "io.debezium.data",
        "fields": [avro::field("scale", "int"), avro::field("value", "bytes")],
        "connect.doc": "Variable scaled decimal",
        "connect.version": 1,
        "connect.name": FULL_NAME,
    })
}

/// A record whose own records are named within it, so that no column's name can collide with another type's.
pub fn record(namespace: &str, name: &str, fields: &[Field], defined: &mut Defined) -> Value {
    let within = format!("{namespace}.{name}");
    avro::record(namespace, name, fields.iter().map(|field| field.schema(&within, defined)).collect(), None)
}

/// As `[[sink.override]]` spells it, where it can.
impl fmt::Display for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Integer { bits } => return write!(f, "int{bits}"),
            Self::Decimal { precision, scale } | Self::FixedDecimal { precision, scale, .. } => {
                return write!(f, "decimal({precision},{scale})");
            }
            Self::ZonedTimestamp { digits } => return write!(f, "a time with {digits} digits after the second"),
            Self::Boolean => "boolean",
            Self::Float => "float",
            Self::Double => "double",
            Self::VariableDecimal => "decimal",
            Self::Bytes(BinaryHandling::Bytes) => "bytes",
            Self::Timestamp { digits, .. } => timestamp_name(*digits),
            Self::Days { .. } => "a count of days",
            Self::MicroDuration => "a count of microseconds",
            Self::Record { .. } => "record",
            _ => "string",
        })
    }
}
