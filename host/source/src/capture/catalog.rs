//! `catalog.json`: what the dictionary knows and `schema.sql` cannot say.

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use orefine_model::{CharacterSets, Error, ObjectId, Result, Table, TableName};
use serde_json::{Map, Value, json};

use super::codes::bad;
use super::lines;

const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct CaptureCatalog {
    pub database: String,
    pub character_sets: CharacterSets,
    pub objects: Vec<(ObjectId, TableName)>,
}

impl Default for CaptureCatalog {
    fn default() -> Self {
        Self { database: "ORCL".into(), character_sets: CharacterSets::default(), objects: Vec::new() }
    }
}

impl CaptureCatalog {
    pub fn read(path: &Path) -> Result<Self> {
        let text = lines::read_text(path)?;
        let catalog = if text.has_replacements { Err(lines::not_utf8()) } else { Self::parse(&text.content) };
        catalog.map_err(|error| error.at(path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let entries: Map<String, Value> = serde_json::from_str(text).map_err(|error| {
            bad(format!("the file is not a JSON object: {error}"))
                .with_remedy("fix it, or remove it if every row has its table's name")
        })?;
        let version = entries.iter().find(|(key, _)| key.eq_ignore_ascii_case("version"));
        if let Some((_, version)) = version.filter(|(_, version)| !is_this_format(version)) {
            return Err(bad(format!("the capture has version {version}, and this release reads version {FORMAT}"))
                .with_remedy("use the release that wrote it, or a later one"));
        }
        let mut catalog = Self::default();
        for (key, value) in entries.iter().filter(|(_, value)| !value.is_null()) {
            let text = || value.as_str().map(str::to_owned).ok_or_else(|| bad(format!("`{key}` is not text")));
            match key.trim().to_ascii_uppercase().as_str() {
                "VERSION" => {}
                "DATABASE" => catalog.database = text()?,
                "NLS_CHARACTERSET" => catalog.character_sets.database = text()?,
                "NLS_NCHAR_CHARACTERSET" => catalog.character_sets.national = text()?,
                "DBTIMEZONE" => catalog.character_sets.time_zone = text()?,
                "OBJECTS" => catalog.objects = objects(value)?,
                _ => tracing::warn!("catalog.json has `{key}`, which orefine does not know and passes over"),
            }
        }
        Ok(catalog)
    }

    /// Takes each table's name as the script has it, where the catalog has another case or a dot inside a name.
    pub fn adopt_spellings(&mut self, tables: &[Arc<Table>]) {
        let exact: HashSet<&TableName> = tables.iter().map(|table| &table.name).collect();
        let folded = |name: &TableName| name.to_string().to_uppercase();
        let alike: HashMap<String, &TableName> =
            tables.iter().map(|table| (folded(&table.name), &table.name)).collect();
        for (_, name) in self.objects.iter_mut().filter(|(_, name)| !exact.contains(name)) {
            if let Some(&known) = alike.get(&folded(name)) {
                name.clone_from(known);
            }
        }
    }

    pub fn to_json(&self) -> Value {
        let key = |id: &ObjectId| {
            id.container.map_or(id.object.to_string(), |container| format!("{container}:{}", id.object))
        };
        let objects: Map<_, _> = self.objects.iter().map(|(id, name)| (key(id), written(name).into())).collect();
        json!({
            "version": FORMAT,
            "database": self.database,
            "NLS_CHARACTERSET": self.character_sets.database,
            "NLS_NCHAR_CHARACTERSET": self.character_sets.national,
            "DBTIMEZONE": self.character_sets.time_zone,
            "objects": objects,
        })
    }
}

fn is_this_format(version: &Value) -> bool {
    version.as_f64().or_else(|| version.as_str()?.trim().parse().ok()) == Some(FORMAT as f64)
}

fn objects(value: &Value) -> Result<Vec<(ObjectId, TableName)>> {
    let invalid = |cause: String| -> Error {
        bad(cause).with_remedy(r#"write `objects` like {"73001": "SHOP.ORDERS", "3:73002": "SHOP.ITEMS"}"#)
    };
    let entry = |(key, name): (&String, &Value)| {
        let parsed = object_id(key).zip(name.as_str().and_then(table_name));
        parsed.ok_or_else(|| invalid(format!("the entry `{key}` of `objects` is not an object id and a table's name")))
    };
    value.as_object().ok_or_else(|| invalid("`objects` is not a JSON object".into()))?.iter().map(entry).collect()
}

fn object_id(key: &str) -> Option<ObjectId> {
    Some(match key.split_once(':') {
        Some((container, object)) => {
            ObjectId { container: Some(container.trim().parse().ok()?), object: object.trim().parse().ok()? }
        }
        None => ObjectId { container: None, object: key.trim().parse().ok()? },
    })
}

/// `[[PDB.]OWNER.]TABLE`, where a part may be in double quotes.
fn table_name(text: &str) -> Option<TableName> {
    let mut is_quoted = false;
    let is_separator = |character: char| {
        is_quoted ^= character == '"';
        character == '.' && !is_quoted
    };
    let mut parts: Vec<String> =
        text.split(is_separator).map(|part| part.trim().trim_matches('"').to_owned()).collect();
    let name = TableName { table: parts.pop()?, owner: parts.pop().unwrap_or_default(), container: parts.pop() };
    (parts.is_empty() && !name.table.is_empty()).then_some(name)
}

fn written(name: &TableName) -> String {
    let part =
        |part: &String| if part.contains('.') || part.trim() != part { format!("\"{part}\"") } else { part.clone() };
    name.container.iter().chain([&name.owner, &name.table]).map(part).collect::<Vec<_>>().join(".")
}
