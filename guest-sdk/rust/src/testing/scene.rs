//! The stand-in's state in one test: the table and the changes, as they came in and as they will go out.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Map;

use super::{Json, Table, hex, json};
use crate::{Cell, DataType, Error, Lob, Operation, Result, Value, bail};

const OPERATIONS: [(&str, Operation); 5] = [
    ("c", Operation::Insert),
    ("u", Operation::Update),
    ("d", Operation::Delete),
    ("t", Operation::Truncate),
    ("r", Operation::Read),
];

pub type Shared = Rc<RefCell<Scene>>;

/// By the map's name, the parent and the child.
pub type State = BTreeMap<(String, Vec<u8>, Vec<u8>), Vec<u8>>;

#[derive(Default)]
pub struct Scene {
    /// Columns and fields, by their numbers in the contract.
    pub nodes: Vec<Node>,
    pub changes: Vec<Change>,
    /// The changes as the test gave them.
    pub given: Vec<Json>,
    pub headers: Vec<String>,
    pub skips: bool,
    /// Each output table's name, and its columns and changes.
    pub outputs: Vec<(String, Scene)>,
    pub state: State,
    pub remembers: bool,
    /// The last change for which the state was written.
    pub last_writer: u32,
}

pub struct Node {
    pub name: String,
    pub parent: Option<usize>,
    pub nullable: bool,
    pub is_removed: bool,
    pub is_written: bool,
    pub old: Cells,
    pub new: Cells,
}

/// A cell for each image.
#[derive(Clone)]
pub struct Cells {
    pub data_type: DataType,
    pub cells: Vec<Cell<Value<'static>>>,
}

#[derive(Clone)]
pub struct Change {
    pub operation: Operation,
    pub before: Option<usize>,
    pub after: Option<usize>,
    /// The change that came in: this one, or the one that it was added after.
    pub source: usize,
    pub is_dropped: bool,
    pub needs_values: bool,
    pub topics: [Option<String>; 2],
    pub headers: Map<String, Json>,
}

impl Change {
    pub fn new(source: usize, operation: Operation, before: Option<usize>, after: Option<usize>) -> Self {
        Self {
            operation,
            before,
            after,
            source,
            is_dropped: false,
            needs_values: false,
            topics: [None, None],
            headers: Map::new(),
        }
    }
}

impl Scene {
    pub fn shared(table: &Table, changes: &Json) -> Result<Shared> {
        let given = changes.as_array().ok_or("the test's changes must be an array")?.clone();
        let mut scene = Self::default();
        for column in &table.columns {
            let data_type = DataType::from_wit(column.data_type.clone());
            scene.add_node(&column.name, data_type, column.nullable, column.parent);
        }
        given.iter().try_for_each(|change| scene.read_change(change))?;
        scene.nodes.iter_mut().for_each(|node| node.new = node.old.clone());
        Ok(Rc::new(RefCell::new(Self { given, ..scene })))
    }

    pub fn images(&self) -> usize {
        self.nodes.first().map_or(0, |node| node.old.cells.len())
    }

    pub fn add_node(&mut self, name: &str, data_type: DataType, nullable: bool, parent: Option<u32>) -> u32 {
        let new = Cells { data_type, cells: vec![Cell::Null; self.images()] };
        let (name, parent, old) = (name.to_owned(), parent.map(|parent| parent as usize), new.clone());
        self.nodes.push(Node { name, parent, nullable, is_removed: false, is_written: false, old, new });
        self.nodes.len() as u32 - 1
    }

    pub fn children(&self, parent: Option<usize>) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].parent == parent).collect()
    }

    fn read_change(&mut self, change: &Json) -> Result<()> {
        let Some(&(_, operation)) = OPERATIONS.iter().find(|(letter, _)| change["op"] == *letter) else {
            bail!("the `op` of a test's change must be c, u, d, t or r");
        };
        let mut read_image = |side: &str| {
            if !change[side].is_object() {
                bail!("a test's {} needs an object as `{side}`", operation.name());
            }
            self.read_fields(None, Some(&change[side])).map(|()| self.images() - 1)
        };
        let before = operation.has_before().then(|| read_image("before")).transpose()?;
        let after = operation.has_after().then(|| read_image("after")).transpose()?;
        self.changes.push(Change::new(self.changes.len(), operation, before, after));
        Ok(())
    }

    /// The fields of a record that is NULL or not in redo are so too.
    fn read_fields(&mut self, parent: Option<usize>, record: Option<&Json>) -> Result<()> {
        let (children, fields) = (self.children(parent), record.and_then(Json::as_object));
        let is_unknown = |name: &&String| !children.iter().any(|&child| self.nodes[child].name == **name);
        if let Some(name) = fields.and_then(|fields| fields.keys().find(is_unknown)) {
            bail!("the test's table has no column {name}");
        }
        for child in children {
            let node = &mut self.nodes[child];
            let json = fields.map_or(record, |fields| fields.get(&node.name));
            node.old.cells.push(read_cell(json, &node.old.data_type).map_err(|error| error.context(&node.name))?);
            if node.old.data_type == DataType::Record {
                self.read_fields(Some(child), json)?;
            }
        }
        Ok(())
    }

    /// Each change is followed by those that output tables have of it.
    pub fn to_json(&self) -> Result<Json> {
        let mut changes = self.write_changes()?;
        for (name, output) in &self.outputs {
            let truncates = self.given.iter().enumerate().filter(|(_, change)| change["op"] == "t");
            for (source, mut change) in
                truncates.map(|(source, _)| (source, json!({"op": "t"}))).chain(output.write_changes()?)
            {
                change["table"] = name.as_str().into();
                changes.push((source, change));
            }
        }
        changes.sort_by_key(|(source, _)| *source);
        Ok(changes.into_iter().map(|(_, change)| change).collect())
    }

    /// Each with the number of the change that it stems from.
    fn write_changes(&self) -> Result<Vec<(usize, Json)>> {
        let mut kept: Vec<_> = self.changes.iter().filter(|change| !change.is_dropped).collect();
        kept.sort_by_key(|change| change.source);
        let split = kept.into_iter().flat_map(|change| match change.operation {
            Operation::Update if change.topics[0] != change.topics[1] => vec![
                Change { operation: Operation::Delete, after: None, ..change.clone() },
                Change { operation: Operation::Insert, before: None, ..change.clone() },
            ],
            _ => vec![change.clone()],
        });
        split.map(|change| Ok((change.source, self.write_change(change)?))).collect()
    }

    fn write_change(&self, change: Change) -> Result<Json> {
        let letter = OPERATIONS.iter().find(|(_, operation)| *operation == change.operation).map(|(letter, _)| letter);
        let mut json = json!({ "op": letter });
        for (side, image) in [("before", change.before), ("after", change.after)] {
            if let Some(image) = image {
                json[side] = self.write_fields(None, image)?;
            }
        }
        if let Some(topic) = &change.topics[usize::from(change.operation != Operation::Delete)] {
            json["topic"] = topic.as_str().into();
        }
        if change.needs_values {
            json["need_values"] = true.into();
        }
        if !change.headers.is_empty() {
            json["headers"] = change.headers.into();
        }
        Ok(json)
    }

    fn write_fields(&self, parent: Option<usize>, image: usize) -> Result<Json> {
        let mut fields = Map::new();
        for child in self.children(parent) {
            let Node { name, nullable, is_removed, new, .. } = &self.nodes[child];
            let json = match &new.cells[image] {
                _ if *is_removed => continue,
                Cell::NotInRedo => continue,
                Cell::Null if *nullable => Json::Null,
                Cell::Null => bail!("{name} is NULL, but is not nullable"),
                Cell::Value(Value::Record) => self.write_fields(Some(child), image)?,
                Cell::Value(value) => write_value(value, &new.data_type)?,
            };
            fields.insert(name.clone(), json);
        }
        Ok(fields.into())
    }
}

fn read_cell(json: Option<&Json>, data_type: &DataType) -> Result<Cell<Value<'static>>, Error> {
    let text = match json {
        None => return Ok(Cell::NotInRedo),
        Some(Json::Null) => return Ok(Cell::Null),
        Some(Json::Object(_)) if *data_type == DataType::Record => return Ok(Cell::Value(Value::Record)),
        Some(Json::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    };
    Ok(Cell::Value(Value::parse(&text, data_type)?.into_owned()))
}

fn write_value(value: &Value<'_>, data_type: &DataType) -> Result<Json> {
    Ok(match value {
        Value::Int(int) => json!(int),
        Value::Float(float) if float.is_finite() => json!(float),
        Value::Boolean(boolean) => json!(boolean),
        Value::Lob(lob) if data_type.is_text() => lob.to_text()?.into(),
        Value::Lob(lob) => hex(lob.to_vec()?),
        other => other.to_text()?.into(),
    })
}

/// The content of a cell that came in.
pub fn as_lob(cell: &Cell<Value<'_>>) -> Option<Lob> {
    match cell.as_ref().value()? {
        Value::Text(text) => Some(Lob::from_bytes(text.as_bytes())),
        Value::Bytes(bytes) => Some(Lob::from_bytes(bytes)),
        _ => None,
    }
}
