//! Settings that shape records.

use orefine_model::settings::{Pattern, Span};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Debezium,
    Flat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Inexact {
    /// Stop, and name the override that would hold the value.
    #[default]
    Stop,
    /// Drop digits that do not fit, and stop at a value out of range.
    Round,
    /// Also replace a value out of range by the nearest one in range.
    Clamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Keyless {
    /// Records have a null key.
    Null,
    /// The first unique key whose columns are NOT NULL, or else a null key.
    Unique,
    /// The ROWID, as `ORA_ROW_ID`.
    Rowid,
    /// The first unique key whose columns are NOT NULL, or else the ROWID.
    UniqueOrRowid,
}

/// The key of some tables.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyOverride {
    /// Globs over `[PDB.]OWNER.TABLE`. Required.
    pub tables: Vec<Pattern>,
    /// The key's columns in order, as named after all plugins. Required.
    pub columns: Vec<String>,
}

/// The Avro type of the columns that match all of `tables`, `columns` and `source`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TypeOverride {
    /// Globs over `[PDB.]OWNER.TABLE`. Default all.
    #[serde(default)]
    pub tables: Vec<Pattern>,
    /// Globs over column names, such as `"*_ID"`. Default all.
    #[serde(default)]
    pub columns: Vec<Pattern>,
    /// A glob over the Oracle type, such as `"NUMBER"` (bare), `"NUMBER(*,0)"` or `"TIMESTAMP(9)"`. Default all.
    pub source: Option<Pattern>,
    /// `boolean`, `int8`, `int16`, `int32`, `int64`, `float`, `double`, `decimal(P,S)`, `string`, `timestamp-millis`,
    /// `timestamp-micros` or `timestamp-nanos`. Required.
    #[serde(rename = "type")]
    pub target: TargetType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum TargetType {
    Boolean,
    Integer { bits: u8 },
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    String,
    Timestamp { digits: u8 },
}

impl TryFrom<String> for TargetType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(match text.to_lowercase().replace(' ', "").as_str() {
            "boolean" => Self::Boolean,
            "int8" => Self::Integer { bits: 8 },
            "int16" => Self::Integer { bits: 16 },
            "int32" => Self::Integer { bits: 32 },
            "int64" => Self::Integer { bits: 64 },
            "float" => Self::Float,
            "double" => Self::Double,
            "string" => Self::String,
            "timestamp-millis" => Self::Timestamp { digits: 3 },
            "timestamp-micros" => Self::Timestamp { digits: 6 },
            "timestamp-nanos" => Self::Timestamp { digits: 9 },
            other => decimal(other).ok_or_else(|| {
                format!(
                    "`{text}` is not a type; use boolean, int8, int16, int32, int64, float, double, string, \
                     timestamp-millis, timestamp-micros, timestamp-nanos, or decimal(P,S) with S at most P"
                )
            })?,
        })
    }
}

fn decimal(text: &str) -> Option<TargetType> {
    let (precision, scale) = text.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
    let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
    (precision > 0 && scale <= precision).then_some(TargetType::Decimal { precision, scale })
}

/// A topic name with placeholders.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct TopicTemplate(String);

impl TopicTemplate {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for TopicTemplate {
    fn default() -> Self {
        Self("{name}.{schema}.{table}".into())
    }
}

impl TryFrom<String> for TopicTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let placeholders = ["{name}", "{database}", "{schema}", "{table}"];
        let fixed = placeholders.iter().fold(text.clone(), |text, placeholder| text.replace(placeholder, "x"));
        if !text.contains("{table}") || !fixed.chars().all(is_topic_character) {
            return Err(format!(
                "`{text}` is not a topic template; it needs {{table}}, and may have {{name}}, {{database}}, {{schema}}, \
                 letters, digits, `.`, `_` and `-`"
            ));
        }
        Ok(Self(text))
    }
}

/// Whether Kafka allows the character in a topic's name.
pub(crate) fn is_topic_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '_' | '-')
}

/// The counterparts of the Debezium connector's settings.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DebeziumConfig {
    /// As `decimal.handling.mode`: `precise` (the default), `double` or `string`.
    pub decimal_handling: DecimalHandling,
    /// As `time.precision.mode`: `adaptive` (the default), `connect`, `isostring`, `microseconds` or `nanoseconds`.
    pub time_precision: TimePrecision,
    /// As `binary.handling.mode`: `bytes` (the default), `base64`, `base64-url-safe` or `hex`.
    pub binary_handling: BinaryHandling,
    /// As `interval.handling.mode`: `numeric` (the default) or `string`.
    pub interval_handling: IntervalHandling,
    /// As `schema.name.adjustment.mode` and `field.name.adjustment.mode`: `avro` (the default) or `avro_unicode`.
    pub name_adjustment: NameAdjustment,
    /// Sends a record for each TRUNCATE. It has a null key, so topics are then never compacted. Default false.
    pub truncates: bool,
    /// Follows each delete with a tombstone. Default true.
    pub tombstones: bool,
    /// Sends BEGIN and END records to `NAME.transaction`, and fills each record's `transaction`. Default false.
    pub transactions: bool,
    /// Sends a record to `__debezium-heartbeat.NAME` at most this often while mining advances. Default never.
    pub heartbeat: Option<Span>,
}

impl Default for DebeziumConfig {
    fn default() -> Self {
        Self {
            decimal_handling: DecimalHandling::Precise,
            time_precision: TimePrecision::Adaptive,
            binary_handling: BinaryHandling::Bytes,
            interval_handling: IntervalHandling::Numeric,
            name_adjustment: NameAdjustment::Avro,
            truncates: false,
            tombstones: true,
            transactions: false,
            heartbeat: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DecimalHandling {
    Precise,
    Double,
    String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TimePrecision {
    Adaptive,
    Connect,
    IsoString,
    Microseconds,
    Nanoseconds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BinaryHandling {
    Bytes,
    Base64,
    Base64UrlSafe,
    Hex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IntervalHandling {
    Numeric,
    String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NameAdjustment {
    Avro,
    AvroUnicode,
}

/// Settings of the `flat` format.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FlatConfig {
    /// `default`, or `lossless` to keep every digit, nanosecond and zone.
    pub types: FlatTypes,
    /// Puts the key, `__op` and `__position` in the value, and sends deleted rows instead of null values.
    /// Default false; files always have full rows.
    pub full_rows: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FlatTypes {
    #[default]
    Default,
    Lossless,
}
