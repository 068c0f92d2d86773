//! What a plugin has declared so far in a planning call.

use std::collections::BTreeMap;
use std::sync::Arc;

use orefine_model::settings::Pattern;
use orefine_model::{Column, ColumnId, DataType, Error, QualifiedPattern, Result, Table};

use super::{Declared, Interface, TableRole};
use crate::codes;
use crate::plugin::broken;

/// The limit on the columns, headers and patterns in one plan. Oracle's widest table has this many columns.
const MOST_DECLARATIONS: usize = 4096;
const DEEPEST_FIELD: usize = 8;
/// Begins a pattern over `[[PDB.]OWNER.]TABLE.COLUMN`.
pub(crate) const QUALIFIED: &str = "table:";

/// A column, or a field of a record. Its index in [`PlanDraft::nodes`] is its number in the WIT.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    /// The column as it is put out, except for a record's fields, which are in `children`.
    pub column: Column,
    /// Where it is in the input: a column's index, then a field's in each record. Empty if it is added.
    pub path: Vec<usize>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub is_read: bool,
    /// Its place in [`PlanDraft::written`].
    pub slot: Option<usize>,
    pub is_removed: bool,
    pub converts: bool,
    pub keeps_distinct: bool,
}

impl Node {
    fn new(column: Column, path: Vec<usize>, parent: Option<usize>) -> Self {
        Self {
            column,
            path,
            parent,
            children: Vec::new(),
            is_read: false,
            slot: None,
            is_removed: false,
            converts: false,
            keeps_distinct: false,
        }
    }

    pub fn is_added(&self) -> bool {
        self.path.is_empty()
    }

    pub fn is_record(&self) -> bool {
        matches!(self.column.data_type, DataType::Record(_))
    }

    pub fn is_hidden(&self) -> bool {
        !self.is_added() && (self.is_removed || (self.slot.is_some() && !self.converts))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PlanDraft {
    pub interface: Interface,
    pub input: Arc<Table>,
    pub first_id: u32,
    pub next_id: u32,
    pub nodes: Vec<Node>,
    /// The nodes whose cells the plugin writes.
    pub written: Vec<usize>,
    pub new_key: Option<Vec<usize>>,
    pub headers: Vec<String>,
    pub routes: bool,
    pub skips: bool,
    /// The patterns looked up, and the nodes that each matched.
    pub selected: BTreeMap<String, Vec<u32>>,
    pub role: TableRole,
    pub declared: Declared,
}

impl PlanDraft {
    pub fn new(interface: Interface, input: Arc<Table>, first_id: u32, role: TableRole) -> Self {
        let top = |(index, column): (usize, &Column)| Node::new(column.clone(), vec![index], None);
        let mut nodes: Vec<_> = input.columns.iter().enumerate().map(top).collect();
        let mut parent = 0;
        while parent < nodes.len() {
            if let DataType::Record(fields) = &mut nodes[parent].column.data_type {
                for (index, field) in std::mem::take(fields).into_iter().enumerate() {
                    let (number, path) = (nodes.len(), [&nodes[parent].path[..], &[index]].concat());
                    nodes[parent].children.push(number);
                    nodes.push(Node::new(field, path, Some(parent)));
                }
            }
            parent += 1;
        }
        Self {
            interface,
            input,
            first_id,
            next_id: first_id,
            nodes,
            written: Vec::new(),
            new_key: None,
            headers: Vec::new(),
            routes: false,
            skips: false,
            selected: BTreeMap::new(),
            role,
            declared: Declared::default(),
        }
    }

    /// The draft as it was before the plugin declared anything.
    pub fn blank(&self) -> Self {
        Self::new(self.interface, self.input.clone(), self.first_id, self.role.clone())
    }

    /// A node that is not added, as it came in.
    pub fn input_column(&self, node: usize) -> &Column {
        let path = &self.nodes[node].path;
        path[1..].iter().fold(&self.input.columns[path[0]], |column, &field| match &column.data_type {
            DataType::Record(fields) => &fields[field],
            _ => column,
        })
    }

    /// `COLUMN` or `RECORD.FIELD`, by the names that came in.
    pub fn name(&self, node: usize) -> String {
        let own = if self.nodes[node].is_added() { &self.nodes[node].column } else { self.input_column(node) };
        match self.nodes[node].parent {
            Some(parent) => format!("{}.{}", self.name(parent), own.name),
            None => own.name.clone(),
        }
    }

    pub fn node(&self, number: u32) -> Result<usize> {
        let node = number as usize;
        if node < self.nodes.len() { Ok(node) } else { Err(broken("it named a column number that does not exist")) }
    }

    fn input_node(&self, number: u32) -> Result<usize> {
        let node = self.node(number)?;
        if self.nodes[node].is_added() {
            return Err(broken(format_args!("it used the added column {} as one that came in", self.name(node))));
        }
        Ok(node)
    }

    /// A node that the plan reads.
    pub fn read_node(&self, number: u32) -> Result<usize> {
        let node = self.node(number)?;
        if !self.nodes[node].is_read {
            return Err(broken(format_args!("it read {}, which its plan does not read", self.name(node))));
        }
        Ok(node)
    }

    pub fn select(&mut self, pattern: String) -> Result<Vec<u32>> {
        room(self.selected.len())?;
        let found = match pattern.strip_prefix(QUALIFIED) {
            Some(qualified) => self.matching_with_table(qualified),
            None => self.matching(&pattern),
        };
        let found = found.map_err(|cause| Error::new(codes::NO_PLAN, cause))?;
        self.selected.insert(pattern, found.clone());
        Ok(found)
    }

    fn matching_with_table(&self, text: &str) -> Result<Vec<u32>, String> {
        let pattern = QualifiedPattern::new(text).map_err(|cause| format!("in `{text}`, {cause}"))?;
        let is_match = |&node: &usize| {
            let mut path: Vec<_> = self.ancestry(node).map(|node| &self.input_column(node).name).collect();
            path.reverse();
            pattern.matches_column(&self.input.name, &path)
        };
        let incoming = (0..self.nodes.len()).filter(|&node| !self.nodes[node].is_added());
        Ok(incoming.filter(is_match).map(|node| node as u32).collect())
    }

    fn matching(&self, pattern: &str) -> Result<Vec<u32>, String> {
        let candidates = self.nodes.iter().enumerate().filter(|(_, node)| !node.is_added());
        let candidates = candidates.filter(|(_, node)| node.parent.is_none() || pattern.contains('.'));
        let names: Vec<_> = candidates.map(|(node, _)| (node as u32, self.name(node))).collect();
        let matching = |test: &dyn Fn(&str) -> bool| -> Vec<u32> {
            names.iter().filter(|(_, name)| test(name)).map(|(node, _)| *node).collect()
        };
        // Try the pattern as a literal name first, since a quoted name may contain `*` or `?`.
        let literal = pattern.trim().to_uppercase();
        let mut found = matching(&|name| name == pattern || name.to_uppercase() == literal);
        if found.is_empty() && pattern.contains(['*', '?', '[', '{', '\\']) {
            let glob = Pattern::new(pattern)?;
            found = matching(&|name| glob.matches(name));
        }
        Ok(found)
    }

    /// Whether the plan removes every column and the key, which is how a plugin drops a whole table.
    pub fn withholds(&self) -> bool {
        let mut top_level = self.nodes.iter().filter(|node| node.parent.is_none());
        self.new_key.as_ref().is_some_and(Vec::is_empty) && top_level.all(|node| node.is_removed)
    }

    /// The node that the plan looked up by this name and reads. If several matched, it is the one with exactly this
    /// spelling.
    pub fn read_by_name(&self, name: &str) -> Option<usize> {
        let found = self.selected.get(name)?.iter().map(|&node| node as usize).filter(|&node| self.nodes[node].is_read);
        found.min_by_key(|&node| self.name(node) != name)
    }

    /// `granted` is the operator's `columns`.
    pub fn read(&mut self, number: u32, granted: Option<&[Pattern]>) -> Result<()> {
        let node = self.input_node(number)?;
        self.check_granted(node, granted)?;
        let mut pending = vec![node];
        while let Some(node) = pending.pop().map(|node| &mut self.nodes[node]) {
            node.is_read = !node.is_added();
            pending.extend(&node.children);
        }
        Ok(())
    }

    pub fn check_granted(&self, node: usize, granted: Option<&[Pattern]>) -> Result<()> {
        let Some(granted) = granted else { return Ok(()) };
        let mut names = self.ancestry(node).map(|node| self.name(node));
        if names.any(|name| granted.iter().any(|pattern| pattern.matches(&name))) {
            return Ok(());
        }
        let name = self.name(node);
        let line: Vec<_> = granted.iter().map(Pattern::as_str).chain([name.as_str()]).collect();
        Err(Error::new(codes::DENIED, format!("the plugin may not read the column {name}"))
            .with_remedy(format!("to allow it, set in its [[plugin]]: columns = {line:?}")))
    }

    /// The node, its record, and so on up.
    pub fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent)
    }

    pub fn replace(&mut self, number: u32, data_type: Option<DataType>, nullable: bool) -> Result<()> {
        let node = self.input_node(number)?;
        if data_type.as_ref().is_some_and(|new| self.nodes[node].is_record() || matches!(new, DataType::Record(_))) {
            return Err(broken(format_args!(
                "it replaced {} by a record, or a record by another type",
                self.name(node)
            )));
        }
        // Drop the declared length, since the plugin may write longer values.
        let data_type = data_type.unwrap_or_else(|| match &self.input_column(node).data_type {
            DataType::Text { .. } | DataType::Unsupported(_) => DataType::TEXT,
            DataType::Raw { .. } => DataType::Raw { length: None },
            DataType::Record(_) => DataType::Record(Vec::new()),
            other => other.clone(),
        });
        self.write(node, data_type, nullable);
        Ok(())
    }

    fn write(&mut self, node: usize, data_type: DataType, nullable: bool) {
        let entry = &mut self.nodes[node];
        (entry.column.data_type, entry.column.nullable, entry.column.default) = (data_type, nullable, None);
        if entry.slot.is_none() {
            entry.slot = Some(self.written.len());
            self.written.push(node);
        }
    }

    pub fn add(&mut self, name: String, data_type: DataType, nullable: bool, parent: Option<u32>) -> Result<u32> {
        room(self.written.len())?;
        let parent = parent.map(|parent| self.node(parent)).transpose()?;
        let node = self.nodes.len();
        let column = Column { id: ColumnId(self.next_id), ..Column::new(0, checked_name(name)?, data_type.clone()) };
        if let Some(parent) = parent {
            if !self.nodes[parent].is_record() {
                return Err(broken(format_args!("it added a field to {}, which is no record", self.name(parent))));
            }
            if self.ancestry(parent).count() > DEEPEST_FIELD {
                return Err(broken(format_args!("it nested records more than {DEEPEST_FIELD} deep")));
            }
            self.nodes[parent].children.push(node);
        }
        self.next_id += 1;
        self.nodes.push(Node::new(column, Vec::new(), parent));
        self.write(node, data_type, nullable);
        Ok(node as u32)
    }

    pub fn edit(&mut self, number: u32) -> Result<&mut Node> {
        self.node(number).map(|node| &mut self.nodes[node])
    }

    pub fn remove(&mut self, number: u32) -> Result<()> {
        self.input_node(number).map(|node| self.nodes[node].is_removed = true)
    }

    pub fn rename(&mut self, number: u32, name: String) -> Result<()> {
        self.edit(number)?.column.name = checked_name(name)?;
        Ok(())
    }

    pub fn set_key(&mut self, columns: &[u32]) -> Result<()> {
        let mut key = Vec::new();
        for &number in columns {
            let node = self.node(number)?;
            if self.nodes[node].parent.is_some() || key.contains(&node) {
                return Err(broken(format_args!("its key names {} twice, or as a field", self.name(node))));
            }
            key.push(node);
        }
        self.new_key = Some(key);
        Ok(())
    }

    pub fn add_header(&mut self, name: String) -> Result<u32> {
        room(self.headers.len())?;
        if name.starts_with("orefine.") {
            return Err(broken("header names that start with `orefine.` are the host's"));
        }
        self.headers.push(checked_name(name)?);
        Ok(self.headers.len() as u32 - 1)
    }

    /// Has the LOB calls replace a column by a LOB or, given an empty record, by fields still to be added.
    pub fn replace_lob(&mut self, number: u32, data_type: DataType, granted: Option<&[Pattern]>) -> Result<usize> {
        let node = self.lob_node(number)?;
        self.check_granted(node, granted)?;
        let entry = &self.nodes[node];
        if entry.slot.is_some() && entry.column.data_type != data_type {
            return Err(broken(format_args!("it planned two fates for {}", self.name(node))));
        }
        self.write(node, data_type, true);
        Ok(node)
    }

    pub fn lob_node(&self, number: u32) -> Result<usize> {
        let node = self.input_node(number)?;
        let data_type = &self.input_column(node).data_type;
        let holds_bytes = matches!(data_type, DataType::Lob(_) | DataType::Text { .. } | DataType::Raw { .. });
        if !holds_bytes || self.nodes[node].parent.is_some() {
            let cause = format!("{} is {data_type}, not a top-level LOB, text or RAW column", self.name(node));
            return Err(Error::new(codes::NO_PLAN, cause).with_remedy("leave it out of the plugin's config"));
        }
        Ok(node)
    }
}

pub(super) fn room(declared: usize) -> Result<()> {
    if declared < MOST_DECLARATIONS {
        return Ok(());
    }
    Err(broken(format_args!("its plan has over {MOST_DECLARATIONS} columns, headers or patterns")))
}

pub(super) fn checked_name(name: String) -> Result<String> {
    if name.is_empty() || name.len() > 255 || name.contains(char::is_control) {
        return Err(broken("a name must have 1 to 255 bytes and no control character"));
    }
    Ok(name)
}
