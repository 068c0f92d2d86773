//! A field of an input record as a column: the type that plugins see, and its bytes as cells.

use orefine_model::{Cell, ColumnData, DataType, Lob, LobKind, Moment, Value, number};
use serde_json::Value as Json;

use crate::avro::binary::{AvroRead, AvroWrite};
use crate::avro::{AvroDecoder, AvroShape, decimal, names};
use crate::config::BinaryHandling;
use crate::format::value::SECONDS_PER_DAY;
use crate::format::wire::{TextOf, TimeNaming, Wire};

/// Debezium's texts for a NOT NULL column of which it has no value, beside zeros and the start of 1970.
const BLANK_TEXTS: [&[u8]; 3] = [b"{}", b"00:00:00Z", b"P0Y0M0DT0H0M0S"];

/// A field of a record, in a schema whose references are inlined.
#[derive(Clone)]
pub struct InputField {
    pub name: String,
    /// The field's whole definition.
    pub schema: Json,
    pub shape: AvroShape,
    /// The encoded branch for NULL, if its type is a union that has one.
    pub null: Option<u8>,
    /// The encoded branch for a value, if its type is a union of NULL and one other.
    pub value_branch: Option<u8>,
    holds_text: bool,
    holds_integer: bool,
}

/// How the bytes of a field become cells.
pub struct InputColumn {
    pub field: InputField,
    pub data_type: DataType,
    /// The Avro type to write if a plugin rewrites the column and keeps its type.
    pub wire: Wire,
    /// For an array, a map or another nested type, which plugins see as JSON text.
    nested: Option<AvroDecoder>,
    /// The field's default, encoded.
    default: Option<Vec<u8>>,
}

impl InputField {
    pub fn all_of(record: &Json) -> Option<Vec<Self>> {
        record["fields"].as_array().filter(|_| record["type"] == "record")?.iter().map(Self::new).collect()
    }

    fn new(schema: &Json) -> Option<Self> {
        let branches = schema["type"].as_array().map_or(&[][..], Vec::as_slice);
        let null = branches.iter().take(64).position(|branch| branch == "null").map(|index| 2 * index as u8);
        let mut field = Self {
            name: schema["name"].as_str()?.to_owned(),
            shape: AvroShape::of(&schema["type"])?,
            value_branch: null.filter(|_| branches.len() == 2).map(|null| 2 - null),
            schema: schema.clone(),
            null,
            holds_text: false,
            holds_integer: false,
        };
        field.holds_text = field.primitive() == "string";
        field.holds_integer = matches!(field.primitive(), "int" | "long");
        Some(field)
    }

    /// The type of its values, without the union that allows NULL.
    pub fn value_type(&self) -> &Json {
        self.value_branch.map_or(&self.schema["type"], |branch| &self.schema["type"][usize::from(branch / 2)])
    }

    pub fn primitive(&self) -> &str {
        self.value_type().as_str().or(self.value_type()["type"].as_str()).unwrap_or_default()
    }

    /// The text of an encoded field that is a string.
    pub fn text<'a>(&self, encoded: &'a [u8]) -> Option<&'a str> {
        str::from_utf8(self.value(encoded).filter(|_| self.holds_text)?.bytes()?).ok()
    }

    /// The number in an encoded field that is an integer, or a string of digits.
    pub fn number(&self, encoded: &[u8]) -> Option<i64> {
        match self.holds_text {
            true => self.text(encoded)?.parse().ok(),
            false => self.value(encoded).filter(|_| self.holds_integer)?.long(),
        }
    }

    /// The field with this text, encoded, if it is a string.
    pub fn encode_text(&self, text: &str) -> Option<Vec<u8>> {
        let mut out = Vec::from_iter(self.value_branch);
        out.bytes(text.as_bytes());
        self.holds_text.then_some(out)
    }

    /// The encoded value within the encoded field, or `None` for NULL.
    #[inline]
    pub fn value<'a>(&self, encoded: &'a [u8]) -> Option<&'a [u8]> {
        match (self.null, self.value_branch) {
            (Some(null), _) if encoded == [null] => None,
            (_, Some(_)) => encoded.get(1..),
            _ => Some(encoded),
        }
    }
}

impl InputColumn {
    /// `is_lob` asks for text or bytes to be a LOB. `is_key` forbids it.
    pub fn new(field: InputField, is_lob: bool, is_key: bool, marker: &str) -> Result<Self, String> {
        let schema = field.value_type();
        let (mut nested, scalar) = (None, scalar_type(field.primitive(), schema));
        if scalar.is_none() {
            let mut standalone = schema.clone();
            names::refer_to_repeats(&mut standalone);
            nested = Some(AvroDecoder::new(&standalone.to_string(), marker)?);
        }
        let (data_type, wire) = scalar.unwrap_or((DataType::TEXT, Wire::Text(TextOf::Plain)));
        let data_type = match (data_type, schema["connect.name"].as_str()) {
            (other, _) if is_key => other,
            (DataType::TEXT, Some("io.debezium.data.Xml")) => DataType::Lob(LobKind::Xml),
            (DataType::TEXT, name) if is_lob || name == Some("io.debezium.data.Json") => DataType::Lob(LobKind::Clob),
            (DataType::Raw { .. }, _) if is_lob => DataType::Lob(LobKind::Blob),
            (other, _) => other,
        };
        let default = AvroShape::encode_default(schema, &field.schema["default"]);
        Ok(Self { field, data_type, wire, nested, default })
    }

    /// Whether the field holds the text that stands for a value which the database did not log.
    #[inline]
    pub fn is_marker(&self, encoded: &[u8], marker: &str) -> bool {
        match &self.nested {
            // Debezium puts the marker inside an array or a map, in an array of numbers as its bytes.
            Some(_) => {
                let mut as_numbers = Vec::new();
                if encoded.len() >= marker.len() {
                    marker.bytes().for_each(|byte| as_numbers.long(byte.into()));
                }
                contains(encoded, marker.as_bytes()) || (!as_numbers.is_empty() && contains(encoded, &as_numbers))
            }
            None => {
                encoded.ends_with(marker.as_bytes())
                    && matches!(self.wire, Wire::Text(_) | Wire::Bytes(_))
                    && self.field.value(encoded).and_then(|mut value| value.bytes()) == Some(marker.as_bytes())
            }
        }
    }

    /// Whether this could be what Debezium writes when it has no value: NULL, the default, or the type's zero.
    pub fn may_be_filler(&self, encoded: &[u8]) -> bool {
        let Some(value) = self.field.value(encoded).filter(|_| self.nested.is_none()) else { return true };
        let text = || (&mut &*value).bytes().unwrap_or_default();
        Some(value) == self.default.as_deref()
            || match self.wire {
                Wire::Text(_) => BLANK_TEXTS.contains(&text()) || text().iter().all(|byte| b"0.".contains(byte)),
                Wire::ZonedTimestamp { .. } => text().starts_with(b"1970-01-01T00:00:00"),
                Wire::Decimal { .. } | Wire::VariableDecimal => self.number(value).as_deref() == Some("0"),
                _ => value.iter().all(|&byte| byte == 0),
            }
    }

    /// Appends the field's cell. `None` if its value is not one of its type, or is beyond what a cell holds.
    #[inline]
    pub fn push(&self, encoded: &[u8], column: &mut ColumnData) -> Option<()> {
        let Some(mut value) = self.field.value(encoded) else {
            column.push(Cell::Null);
            return Some(());
        };
        if let Some(decoder) = &self.nested {
            return self.push_text(&decoder.decode(value).ok()?.to_string(), column);
        }
        let cell = match self.wire {
            Wire::Text(_) => return self.push_text(str::from_utf8(value.bytes()?).ok()?, column),
            Wire::Bytes(_) if self.is_lob() => Value::Lob(&Lob::Inline(value.bytes()?.into())),
            Wire::Bytes(_) => Value::Bytes(value.bytes()?),
            Wire::Boolean => Value::Int(i64::from(*value.first()? != 0)),
            Wire::Integer { .. } if self.is_number() => Value::Number(&value.long()?.to_string()),
            Wire::Integer { .. } => Value::Int(value.long()?),
            Wire::Float => Value::Float(f32::from_le_bytes(value.try_into().ok()?).into()),
            Wire::Double => Value::Float(f64::from_le_bytes(value.try_into().ok()?)),
            Wire::Decimal { .. } | Wire::VariableDecimal => Value::Number(&self.number(value)?),
            Wire::Timestamp { digits, .. } => Value::Time(counted(value.long()?, digits)?),
            Wire::MicroDuration => Value::Time(counted(value.long()?, 6)?),
            Wire::Days { .. } => Value::Time(counted(value.long()?.checked_mul(SECONDS_PER_DAY)?, 0)?),
            Wire::ZonedTimestamp { .. } => Value::Time(zoned(str::from_utf8(value.bytes()?).ok()?)?),
            _ => return None,
        };
        column.push_value(cell);
        Some(())
    }

    fn push_text(&self, text: &str, column: &mut ColumnData) -> Option<()> {
        match self.is_lob() {
            true => column.push_value(Value::Lob(&Lob::Inline(text.as_bytes().into()))),
            false => column.push_value(Value::Text(text)),
        }
        Some(())
    }

    fn is_lob(&self) -> bool {
        matches!(self.data_type, DataType::Lob(_))
    }

    fn is_number(&self) -> bool {
        matches!(self.data_type, DataType::Number { .. })
    }

    fn number(&self, mut value: &[u8]) -> Option<String> {
        let scale = if let Wire::Decimal { scale, .. } = self.wire { scale.into() } else { value.long()? };
        // The cost of making digits grows with the square of the length, and no cell holds that many.
        decimal::to_text(value.bytes().filter(|unscaled| unscaled.len() <= 256)?, scale)
    }

    /// The value as a header would most likely spell it. `None` for NULL, and for a boolean or a float.
    pub fn text(&self, encoded: &[u8]) -> Option<Vec<u8>> {
        let mut value = self.field.value(encoded)?;
        Some(match (&self.nested, &self.wire) {
            (Some(decoder), _) => decoder.decode(value).ok()?.to_string().into(),
            (_, Wire::Text(_) | Wire::Bytes(_) | Wire::ZonedTimestamp { .. }) => value.bytes()?.into(),
            (_, Wire::Decimal { .. } | Wire::VariableDecimal) => self.number(value)?.into(),
            (_, Wire::Boolean | Wire::Float | Wire::Double) => return None,
            _ => value.long()?.to_string().into(),
        })
    }

    /// Encodes the field from the JSON that Kafka Connect makes of it in a header.
    pub fn encode_header_value(&self, json: &str) -> Option<Vec<u8>> {
        let parsed: Json = serde_json::from_str(json).ok()?;
        if parsed.is_null() {
            return self.field.null.map(|null| vec![null]);
        }
        let mut out = Vec::from_iter(self.field.value_branch);
        let mut write = |value: Value<'_>| self.wire.write(value, Default::default(), usize::MAX, &mut out).ok();
        match (&self.wire, &parsed) {
            _ if self.nested.is_some() => return None,
            (Wire::Decimal { .. }, Json::Number(_)) => write(Value::Number(&number::to_plain(json)?))?,
            (Wire::Bytes(_), Json::String(text)) => write(Value::Bytes(&from_base64(text)?))?,
            (Wire::Decimal { .. }, _) => return None,
            (Wire::VariableDecimal, _) => {
                let unscaled = from_base64(parsed["value"].as_str()?)?;
                write(Value::Number(&decimal::to_text(&unscaled, parsed["scale"].as_i64()?)?))?;
            }
            _ => out.extend(AvroShape::encode_default(self.field.value_type(), &parsed)?),
        }
        Some(out)
    }
}

/// `None` for a nested type.
fn scalar_type(primitive: &str, schema: &Json) -> Option<(DataType, Wire)> {
    use TimeNaming::{Avro, Debezium};
    let timestamp = |digits, naming| (DataType::Timestamp { precision: digits }, Wire::Timestamp { digits, naming });
    let integer = |digits, bits| (DataType::Number { precision: Some(digits), scale: Some(0) }, Wire::Integer { bits });
    let meaning = schema["logicalType"].as_str().or(schema["connect.name"].as_str()).unwrap_or_default();
    Some(match (primitive, meaning.strip_prefix("io.debezium.").unwrap_or(meaning)) {
        ("boolean", _) => (DataType::Boolean, Wire::Boolean),
        ("float", _) => (DataType::BinaryFloat, Wire::Float),
        ("double", _) => (DataType::BinaryDouble, Wire::Double),
        ("int", "date") => (DataType::Date, Wire::Days { naming: Avro }),
        ("int", "time.Date") => (DataType::Date, Wire::Days { naming: Debezium }),
        ("int", _) if schema["connect.type"] == "int8" => integer(3, 8),
        ("int", _) if schema["connect.type"] == "int16" => integer(5, 16),
        ("int", _) => (DataType::Int32, Wire::Integer { bits: 32 }),
        ("long", "timestamp-millis") => timestamp(3, Avro),
        ("long", "timestamp-micros") => timestamp(6, Avro),
        ("long", "timestamp-nanos") => timestamp(9, Avro),
        ("long", "time.Timestamp") => timestamp(3, Debezium),
        ("long", "time.MicroTimestamp") => timestamp(6, Debezium),
        ("long", "time.NanoTimestamp") => timestamp(9, Debezium),
        ("long", "time.MicroDuration") => (DataType::IntervalDaySecond { precision: 6 }, Wire::MicroDuration),
        ("long", _) => (DataType::Int64, Wire::Integer { bits: 64 }),
        ("bytes", "decimal") => {
            let (precision, scale) = (schema["precision"].as_u64()?, schema["scale"].as_i64().unwrap_or(0));
            let data_type = match u8::try_from(precision).ok().filter(|&digits| digits <= 38) {
                Some(digits) => DataType::Number { precision: Some(digits), scale: Some(scale.try_into().ok()?) },
                None => DataType::NUMBER,
            };
            let scale = i16::try_from(scale).ok()?.into();
            (data_type, Wire::Decimal { precision: precision.min(1000) as u32, scale })
        }
        ("bytes", _) => (DataType::Raw { length: None }, Wire::Bytes(BinaryHandling::Bytes)),
        ("string", "time.ZonedTimestamp") => {
            (DataType::TimestampTz { precision: 6 }, Wire::ZonedTimestamp { digits: 6 })
        }
        ("string", _) => (DataType::TEXT, Wire::Text(TextOf::Plain)),
        ("record", "data.VariableScaleDecimal") if is_variable_decimal(schema) => {
            (DataType::NUMBER, Wire::VariableDecimal)
        }
        _ => return None,
    })
}

fn is_variable_decimal(schema: &Json) -> bool {
    AvroShape::of(schema) == Some(AvroShape::Record(vec![AvroShape::Varint, AvroShape::Bytes]))
}

/// A count since 1970, in units of `digits` after the second.
fn counted(count: i64, digits: u8) -> Option<Moment> {
    Moment::from_nanos(i128::from(count) * 10_i128.pow(9 - u32::from(digits)))
}

fn zoned(text: &str) -> Option<Moment> {
    let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset()?;
    let instant = offset.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()?;
    Some(Moment { offset: offset.seconds(), ..Moment::from_nanos(instant.as_nanosecond())? })
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    base64::Engine::decode(&base64::engine::general_purpose::STANDARD, text).ok()
}

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}
