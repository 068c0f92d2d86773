//! All that decides a table's topic and key bytes, as the publication compares it.

use std::sync::Arc;

use orefine_model::{Result, Table};
use orefine_publication::{Address, digest};

use super::layout::{Key, RecordLayout};
use super::settings::FormatSettings;
use super::wire::{Field, Wire};
use crate::config::BinaryHandling;
use crate::{SinkConfig, SinkContext};

/// The texts are stored, so to reword one is to tell every pipeline that its keys have changed.
pub(crate) fn address(config: &SinkConfig, context: &SinkContext, table: &Arc<Table>) -> Result<Address> {
    let settings = FormatSettings::new(config, context);
    let layout = RecordLayout::new(&settings, table)?;
    let dialect = if settings.debezium().is_some() { "debezium" } else { "flat" };
    let framing = match &config.kafka {
        Some(kafka) if kafka.registry.is_some() => " with a registry",
        Some(_) => " without a registry",
        None => "",
    };
    Ok(Address {
        format: format!("{dialect}{framing}"),
        key: match &layout.key {
            Key::Null => Vec::new(),
            Key::Columns(fields) => fields.iter().map(encoding).collect(),
            Key::RowId => vec![Address::ROW_ID.into()],
        },
        key_schema: layout.key_schema.as_ref().map(|schema| digest(&[&schema.text])).unwrap_or_default(),
        topic: layout.topic,
    })
}

/// Several encodings share the schema `string`, so the key's schema does not tell them apart.
fn encoding(Field { name, wire, .. }: &Field) -> String {
    match wire {
        Wire::Bytes(BinaryHandling::Base64) => format!("{name} base64"),
        Wire::Bytes(BinaryHandling::Base64UrlSafe) => format!("{name} base64-url-safe"),
        Wire::Bytes(BinaryHandling::Hex) => format!("{name} hex"),
        Wire::DecimalText { scale: scale @ 1.. } => format!("{name} string with {scale} decimal places"),
        _ => format!("{name} {wire}"),
    }
}
