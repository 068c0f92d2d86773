//! `lob-offload`: moves each LOB to the granted store, under its hash, and leaves a record that names it.

use std::io::BufRead;

use bytesize::ByteSize;
use orefine_sdk::{
    ColumnInfo, DataType, Field, Int, Lob, LobPlan, LobTransform, LobValue, Manifest, Outcome, Record, Result, Setup,
    Table, Text, bail, store,
};
use serde::{Deserialize, Deserializer, de};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(default = "every_lob")]
    columns: Vec<String>,
    #[serde(default, deserialize_with = "size")]
    inline_below: Option<ByteSize>,
}

fn every_lob() -> Vec<String> {
    vec!["*".to_owned()]
}

fn size<'de, D: Deserializer<'de>>(config: D) -> Result<Option<ByteSize>, D::Error> {
    ByteSize::deserialize(config).map(Some).map_err(|_| de::Error::custom("expected a size such as \"64KiB\""))
}

struct Offload {
    url: Field<Text>,
    size: Field<Int>,
    sha256: Field<Text>,
    content_type: Field<Text>,
    /// The field for content that stays in the record, and the size from which it no longer does.
    inline: Option<(Field<Lob>, u64)>,
    /// The content type of a text column. That of a binary one is sniffed.
    text_type: Option<&'static str>,
}

impl LobTransform for Offload {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .optional("columns", "Names or globs of the columns to move; every LOB by default")
            .optional("inline_below", "A size such as \"64KiB\": smaller values stay in the record's `content` field")
            .request_store("to hold the LOBs")
            .deterministic();
    }

    fn start(config: &Config, setup: &mut Setup) -> Result<()> {
        if config.columns.is_empty() {
            bail!("`columns` is empty; leave it out to move every LOB");
        }
        setup.require_store();
        Ok(())
    }

    fn columns(config: &Config, table: &Table) -> Result<Vec<ColumnInfo>> {
        Ok(table.select_lobs(&config.columns))
    }

    fn plan(config: &Config, column: &mut LobPlan<'_>) -> Result<Self> {
        let (text_type, inline_type) = match column.info().data_type {
            DataType::Xml => (Some("application/xml"), DataType::Clob),
            DataType::Clob | DataType::Text => (Some("text/plain; charset=utf-8"), DataType::Clob),
            _ => (None, DataType::Blob),
        };
        Ok(Self {
            url: column.field("url", DataType::Text, config.inline_below.is_some())?,
            size: column.field("size", DataType::Int64, false)?,
            sha256: column.field("sha256", DataType::Text, false)?,
            content_type: column.field("content_type", DataType::Text, false)?,
            inline: match config.inline_below {
                Some(size) => Some((column.field("content", inline_type, true)?, size.as_u64())),
                None => None,
            },
            text_type,
        })
    }

    fn lob(&mut self, lob: &LobValue) -> Result<Outcome> {
        let content = lob.content();
        let sha256 = const_hex::encode(content.sha256());
        let content_type = self.text_type.map_or_else(|| sniff(content), Ok)?;
        let record = Record::new()
            .with(self.size, i64::try_from(content.size())?)
            .with(self.sha256, &sha256)
            .with(self.content_type, content_type);
        Ok(Outcome::Record(match self.inline {
            Some((field, limit)) if content.size() < limit => record.with(field, content),
            // The name depends only on the content, so a repeated call writes the same object.
            _ => record.with(self.url, store::put(&format!("{}/{sha256}", &sha256[..2]), content, Some(content_type))),
        }))
    }
}

fn sniff(content: &Lob) -> Result<&'static str> {
    Ok(infer::get(content.reader().fill_buf()?).map_or("application/octet-stream", |found| found.mime_type()))
}

orefine_sdk::export!(lobs = Offload);

#[cfg(test)]
mod tests;
