//! From a document to its children, as packed cells.

use std::collections::BTreeMap;

use documents::{json, xml};
use orefine_sdk::state::pack;
use orefine_sdk::{Cell, ColumnInfo, DataType, Lob, Result, Value, bail};
use serde::Deserialize;

use crate::Config;

/// Each child's own key, and its other fields.
pub type Children = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Xml,
}

pub struct Field {
    pub name: String,
    pub data_type: DataType,
    /// `None` for the element's position.
    pub path: Option<String>,
}

enum Finder {
    Json(json::Elements),
    Xml(xml::Elements),
}

pub struct Elements {
    finder: Finder,
    /// Those of the key come first.
    fields: Vec<Field>,
    key_length: usize,
}

impl Elements {
    pub fn new(config: &Config, column: &ColumnInfo) -> Result<Self> {
        if !column.data_type.is_lob() && !matches!(column.data_type, DataType::Text | DataType::Raw) {
            bail!("{} is {}, and cannot hold a document", column.name, column.data_type);
        }
        let field = |name: &String| Field {
            name: name.clone(),
            data_type: config.types.get(name).cloned().unwrap_or(DataType::Text),
            path: Some(config.fields[name].clone()),
        };
        let position = config.position.clone().or_else(|| config.key.is_empty().then(|| "POSITION".into()));
        let mut fields: Vec<_> = config.key.iter().map(field).collect();
        fields.extend(position.map(|name| Field { name, data_type: DataType::Int32, path: None }));
        fields.extend(config.fields.keys().filter(|name| !config.key.contains(name)).map(field));

        let paths = fields.iter().filter_map(|field| field.path.as_deref());
        let finder = match (config.format, &column.data_type) {
            (Some(Format::Xml), _) | (None, DataType::Xml) => Finder::Xml(xml::Elements::new(&config.path, paths)?),
            _ => Finder::Json(json::Elements::new(&config.path, paths)),
        };
        Ok(Self { finder, fields, key_length: config.key.len().max(1) })
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn key_length(&self) -> usize {
        self.key_length
    }

    /// An empty document has no children.
    pub fn of(&self, document: &Value<'_>) -> Result<Children> {
        let document = match document {
            Value::Lob(lob) => lob.clone(),
            Value::Text(text) => Lob::from_bytes(text.as_bytes()),
            Value::Bytes(bytes) => Lob::from_bytes(bytes),
            _ => bail!("the column holds no document"),
        };
        let elements = match &self.finder {
            _ if document.size() == 0 => Ok(Vec::new()),
            Finder::Json(finder) => finder.find(documents::open(&document)?).map_err(|it| it.context("it is not JSON")),
            Finder::Xml(finder) => finder.find(documents::open(&document)?).map_err(|it| it.context("it is not XML")),
        };
        let mut children = Children::new();
        for (texts, position) in elements.map_err(|error| error.context("the document"))?.iter().zip(1..) {
            let (key, fields) =
                self.child(texts, position).map_err(|it| it.context(format_args!("element {position}")))?;
            if children.insert(key, fields).is_some() {
                bail!(
                    "element {position} has the key of an earlier one; leave `key` out to tell them apart by position"
                );
            }
        }
        Ok(children)
    }

    fn child(&self, texts: &[Option<String>], position: i64) -> Result<(Vec<u8>, Vec<u8>)> {
        let (mut texts, mut cells) = (texts.iter(), Vec::new());
        for Field { name, data_type, path } in &self.fields {
            let value = match path.as_ref().map(|_| texts.next().and_then(Option::as_deref)) {
                Some(Some(text)) => {
                    documents::field(text, data_type).map_err(|it| it.context(format_args!("field {name}")))?
                }
                Some(None) => None,
                None => Some(Value::Int(position)),
            };
            if value.is_none() && cells.len() < self.key_length {
                bail!("it has no {name}, which is in the key");
            }
            cells.push(value.map_or(Cell::Null, Cell::Value));
        }
        let others = cells.split_off(self.key_length);
        Ok((pack(cells)?, pack(others)?))
    }
}
