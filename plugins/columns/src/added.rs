//! What added columns hold.

use orefine_sdk::{DataType, Error, Result, Row, Value};
use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Clone, Deserialize)]
#[serde(try_from = "Json")]
pub struct Constant(DataType, Value<'static>);

impl TryFrom<Json> for Constant {
    type Error = Error;

    fn try_from(json: Json) -> Result<Self> {
        let (data_type, text) = match json {
            Json::String(text) => (DataType::Text, text),
            Json::Bool(_) => (DataType::Boolean, json.to_string()),
            Json::Number(number) if number.is_i64() => (DataType::Int64, number.to_string()),
            Json::Number(number) => (DataType::NUMBER, number.to_string()),
            _ => return Err("a constant is text, a number or a boolean".into()),
        };
        let value = Value::parse(&text, &data_type)?.into_owned();
        Ok(Self(data_type, value))
    }
}

impl Constant {
    pub fn data_type(&self) -> DataType {
        self.0.clone()
    }

    pub fn value(&self) -> &Value<'static> {
        &self.1
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metadata {
    Scn,
    CommitScn,
    Time,
    CommitTime,
    Transaction,
    User,
    Operation,
    Table,
}

impl Metadata {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Scn | Self::CommitScn => DataType::Int64,
            Self::Time | Self::CommitTime => DataType::TimestampLtz(3),
            Self::Transaction | Self::User | Self::Operation | Self::Table => DataType::Text,
        }
    }

    pub fn is_nullable(self) -> bool {
        matches!(self, Self::Transaction | Self::User)
    }

    pub fn of<'a, 'row: 'a>(self, row: &Row<'row>, table: &'a str) -> Option<Value<'a>> {
        let text = |text: &'a str| Value::Text(text.into());
        match self {
            // Oracle keeps SCNs below 2^63.
            Self::Scn => Some(Value::Int(row.scn().cast_signed())),
            Self::CommitScn => Some(Value::Int(row.commit_scn().cast_signed())),
            Self::Time => Some(Value::Time(row.time())),
            Self::CommitTime => Some(Value::Time(row.commit_time())),
            Self::Transaction => row.transaction().map(text),
            Self::User => row.user().map(text),
            Self::Operation => Some(text(row.operation().name())),
            Self::Table => Some(text(table)),
        }
    }
}
