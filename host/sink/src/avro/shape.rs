//! As much of a schema as it takes to find where each value in a datum ends, without decoding any.

use serde_json::Value;

use super::binary::{AvroRead, AvroWrite};

#[derive(Clone, Debug, PartialEq)]
pub enum AvroShape {
    /// Null, a boolean, a float, a double or a fixed, with its size.
    Fixed(usize),
    /// An int, a long or an enum.
    Varint,
    /// Bytes or a string.
    Bytes,
    Array(Box<Self>),
    Map(Box<Self>),
    Union(Vec<Self>),
    Record(Vec<Self>),
}

impl AvroShape {
    pub const NULL: Self = Self::Fixed(0);

    /// The schema must have been through [`inline_references`](super::names::inline_references).
    pub fn of(schema: &Value) -> Option<Self> {
        if let Value::Array(branches) = schema {
            return branches.iter().map(Self::of).collect::<Option<_>>().map(Self::Union);
        }
        Some(match schema.as_str().or(schema["type"].as_str())? {
            "null" => Self::NULL,
            "boolean" => Self::Fixed(1),
            "float" => Self::Fixed(4),
            "double" => Self::Fixed(8),
            "fixed" => Self::Fixed(schema["size"].as_u64()?.try_into().ok().filter(|&size| size > 0)?),
            "int" | "long" | "enum" => Self::Varint,
            "bytes" | "string" => Self::Bytes,
            // A few bytes could claim any number of items that take none.
            "array" => Self::Array(Box::new(Self::of(&schema["items"]).filter(|items| !items.is_empty())?)),
            "map" => Self::Map(Box::new(Self::of(&schema["values"])?)),
            "record" => {
                let fields = schema["fields"].as_array()?.iter().map(|field| Self::of(&field["type"]));
                Self::Record(fields.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Record(fields) => fields.iter().all(Self::is_empty),
            other => *other == Self::NULL,
        }
    }

    /// Moves past one value. `None` if the bytes are not one.
    #[inline]
    pub fn skip(&self, bytes: &mut &[u8]) -> Option<()> {
        let shape = match self {
            Self::Union(branches) => branches.get(usize::try_from(bytes.long()?).ok()?)?,
            other => other,
        };
        match shape {
            Self::Fixed(size) => bytes.split_off(..*size).map(drop),
            Self::Varint => bytes.long().map(drop),
            Self::Bytes => bytes.bytes().map(drop),
            nested => nested.skip_nested(bytes),
        }
    }

    fn skip_nested(&self, bytes: &mut &[u8]) -> Option<()> {
        let item = match self {
            Self::Record(fields) => return fields.iter().try_for_each(|field| field.skip(bytes)),
            Self::Array(item) | Self::Map(item) => item,
            other => return other.skip(bytes),
        };
        loop {
            let count = bytes.long()?;
            if count == 0 {
                return Some(());
            }
            // A negative count is followed by the size of its block.
            if count < 0 {
                bytes.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                if matches!(self, Self::Map(_)) {
                    bytes.bytes()?;
                }
                item.skip(bytes)?;
            }
        }
    }

    /// Writes the default that a schema gives a field, if it is a number, a text or bytes.
    pub fn encode_default(schema: &Value, default: &Value) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        match (schema.as_str().or(schema["type"].as_str())?, default) {
            ("boolean", Value::Bool(flag)) => out.push(u8::from(*flag)),
            ("int" | "long", _) => out.long(default.as_i64()?),
            ("float", _) => out.extend((default.as_f64()? as f32).to_le_bytes()),
            ("double", _) => out.extend(default.as_f64()?.to_le_bytes()),
            ("string", Value::String(text)) => out.bytes(text.as_bytes()),
            ("bytes", Value::String(text)) => out.bytes(&Vec::from_iter(text.chars().map(|byte| byte as u8))),
            _ => return None,
        }
        Some(out)
    }
}
