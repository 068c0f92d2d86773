//! `mask`: hides the values of columns, in the before image, the after image and the key.

mod config;

use std::io::BufRead;

use hmac::{Hmac, Mac};
use orefine_sdk::{Any, Batch, Column, ColumnInfo, DataType, Manifest, Plan, Result, RowTransform, Setup, Value, bail};
use sha2::Sha256;

use crate::config::{Config, Method};

struct Mask {
    method: Method,
    /// Each column as it comes in and as it goes out.
    columns: Vec<(Column<Any>, Column<Any>)>,
}

impl RowTransform for Mask {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        config::describe(manifest);
        manifest.deterministic();
    }

    fn start(config: &Config, setup: &mut Setup) -> Result<()> {
        // Only a hash can make keys, and what it makes depends on nothing but its key.
        let recipe = match config.method()? {
            Method::Hash(key) => const_hex::encode(hash(&key, &Value::Text("orefine mask key recipe".into()))?),
            _ => String::new(),
        };
        setup.set_key_recipe(&recipe);
        Ok(())
    }

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let method = config.method()?;
        let chosen = with_fields(table.select_all(&config.columns), table.columns());
        if chosen.is_empty() {
            table.skip();
        }
        let columns = chosen.iter().map(|column| plan_column(&method, column, table)).collect::<Result<_>>()?;
        Ok(Self { method, columns })
    }

    fn batch(&mut self, batch: &mut Batch<'_>) -> Result<()> {
        self.columns.iter().try_for_each(|&(old, new)| match &self.method {
            Method::Redact(replacement) => batch.try_derive(old, new, |_| Ok(replacement)),
            Method::Null => batch.try_derive(old, new, |_| Ok(None::<&str>)),
            Method::Hash(key) => batch.try_derive(old, new, |value| hash(key, &value).map(const_hex::encode)),
            &Method::Partial { first, last } => {
                batch.try_derive(old, new, |value| Ok(partial(&value.to_text()?, first, last)))
            }
        })
    }
}

/// To mask a record is to mask its fields.
fn with_fields(chosen: Vec<ColumnInfo>, all: &[ColumnInfo]) -> Vec<ColumnInfo> {
    let mut ids: Vec<_> = chosen.iter().map(|column| column.id).collect();
    let mut columns = Vec::new();
    for column in all {
        if ids.contains(&column.id) || column.parent.is_some_and(|parent| ids.contains(&parent)) {
            match column.data_type {
                DataType::Record => ids.push(column.id),
                _ => columns.push(column.clone()),
            }
        }
    }
    columns
}

fn plan_column(method: &Method, column: &ColumnInfo, table: &mut Plan) -> Result<(Column<Any>, Column<Any>)> {
    let (name, is_hash) = (&column.name, matches!(method, Method::Hash(_)));
    if column.is_key && !is_hash {
        bail!(
            "{name} is in the key of {}, so it needs method = \"hash\": any other would give different rows one key",
            table.name()
        );
    }
    let new = match method {
        Method::Null => table.replace(column, column.data_type.clone(), true)?,
        Method::Partial { .. } if column.data_type.is_lob() => {
            bail!("{name} of {} is a LOB, so it needs method = \"redact\", \"null\" or \"hash\"", table.name());
        }
        _ => table.replace(column, DataType::Text, column.nullable)?,
    };
    if is_hash {
        table.keeps_distinct(new);
    }
    Ok((table.read(column)?, new))
}

/// HMAC-SHA-256 of the bytes of a RAW or a LOB, and of the text of anything else.
fn hash(key: &Hmac<Sha256>, value: &Value<'_>) -> Result<[u8; 32]> {
    let mut mac = key.clone();
    match value {
        Value::Bytes(bytes) => mac.update(bytes),
        Value::Lob(lob) => {
            let mut reader = lob.reader();
            while let chunk @ [_, ..] = reader.fill_buf()? {
                let size = chunk.len();
                mac.update(chunk);
                reader.consume(size);
            }
        }
        value => mac.update(value.to_text()?.as_bytes()),
    }
    Ok(mac.finalize().into_bytes().into())
}

/// Stars all but the ends. A value so short that they would be over half of it is starred whole.
/// Blanks around it, such as a CHAR's padding, are not part of it, and stay.
fn partial(padded: &str, first: usize, last: usize) -> String {
    let (indent, text) = (padded.len() - padded.trim_start().len(), padded.trim());
    let length = text.chars().count();
    let (first, last) = if first.saturating_add(last) <= length / 2 { (first, last) } else { (0, 0) };
    let start: usize = text.chars().take(first).map(char::len_utf8).sum();
    let end = text.len() - text.chars().rev().take(last).map(char::len_utf8).sum::<usize>();
    let mut masked = Vec::with_capacity(padded.len());
    masked.extend_from_slice(&padded.as_bytes()[..indent + start]);
    masked.resize(indent + start + length - first - last, b'*');
    masked.extend_from_slice(&padded.as_bytes()[indent + end..]);
    String::from_utf8(masked).expect("the text is cut between characters")
}

orefine_sdk::export!(rows = Mask);

#[cfg(test)]
mod tests;
