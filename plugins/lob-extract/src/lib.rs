//! `lob-extract`: replaces a JSON or XML document by a record of typed fields, in one streaming pass.

use std::collections::BTreeMap;

use documents::{json, xml};
use orefine_sdk::{
    Any, ColumnInfo, DataType, Field, Lob, LobPlan, LobTransform, LobValue, Manifest, Outcome, Record, Result, Setup,
    Table, bail,
};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    column: String,
    format: Option<Format>,
    fields: BTreeMap<String, String>,
    #[serde(default)]
    types: BTreeMap<String, DataType>,
    #[serde(default)]
    keep: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Json,
    Xml,
}

enum Paths {
    Json(json::Paths),
    Xml(Vec<xml::Path>),
}

struct Extract {
    paths: Paths,
    /// Parallel to the paths.
    fields: Vec<(String, DataType, Field<Any>)>,
    content: Option<Field<Lob>>,
}

impl LobTransform for Extract {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .required("column", "The LOB, text or RAW column that holds the documents")
            .required("fields", "Each field's path: { city = \"/address/city\" }, or for XML \"/order/line[2]/@sku\"")
            .optional("types", "The types of the fields that are not text: { total = \"number\" }")
            .optional("format", "json or xml; by default xml for XMLTYPE, and json for the rest")
            .optional("keep", "true keeps the whole document too, in the field `content`")
            .deterministic();
    }

    fn start(config: &Config, _: &mut Setup) -> Result<()> {
        if config.fields.is_empty() {
            bail!("`fields` is empty, so there is nothing to extract");
        }
        if let Some(name) = config.types.keys().find(|name| !config.fields.contains_key(*name)) {
            bail!("`types` names {name}, which is not in `fields`");
        }
        if let Some((name, _)) = config.fields.iter().find(|(_, path)| !path.starts_with('/')) {
            bail!("the path of the field {name} must start with `/`, as in /address/city");
        }
        Ok(())
    }

    fn columns(config: &Config, table: &Table) -> Result<Vec<ColumnInfo>> {
        Ok(table.select_lobs(&[&config.column]))
    }

    fn plan(config: &Config, column: &mut LobPlan<'_>) -> Result<Self> {
        let data_type = &column.info().data_type;
        let paths = config.fields.values().map(String::as_str);
        let paths = match (config.format, data_type) {
            (Some(Format::Xml), _) | (None, DataType::Xml) => Paths::Xml(paths.map(str::parse).collect::<Result<_>>()?),
            _ => Paths::Json(json::Paths::new(paths)),
        };
        let mut fields = Vec::new();
        for name in config.fields.keys() {
            let data_type = config.types.get(name).cloned().unwrap_or(DataType::Text);
            fields.push((name.clone(), data_type.clone(), column.field(name, data_type, true)?));
        }
        let whole = if data_type.is_text() { DataType::Clob } else { DataType::Blob };
        let content = config.keep.then(|| column.field("content", whole, false)).transpose()?;
        Ok(Self { paths, fields, content })
    }

    fn lob(&mut self, lob: &LobValue) -> Result<Outcome> {
        let mut record = Record::new();
        for ((name, data_type, field), text) in self.fields.iter().zip(self.find(lob.content())?) {
            let value = text.as_deref().map_or(Ok(None), |text| documents::field(text, data_type));
            record.set(*field, value.map_err(|error| error.context(format_args!("field {name}")))?);
        }
        if let Some(field) = self.content {
            record.set(field, lob.content());
        }
        Ok(Outcome::Record(record))
    }
}

impl Extract {
    /// The text at each path. An empty LOB has nothing at any.
    fn find(&self, document: &Lob) -> Result<Vec<Option<String>>> {
        let (reader, mut found) = (documents::open(document)?, vec![None; self.fields.len()]);
        match &self.paths {
            _ if document.size() == 0 => {}
            Paths::Json(paths) => {
                paths.find(reader, &mut found).map_err(|error| error.context("the LOB is not JSON"))?
            }
            Paths::Xml(paths) => {
                xml::find(paths, reader, &mut found).map_err(|error| error.context("the LOB is not XML"))?
            }
        }
        Ok(found)
    }
}

orefine_sdk::export!(lobs = Extract);

#[cfg(test)]
mod tests;
