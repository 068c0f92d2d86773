//! What a row plan says about state, output tables and flows.

use std::collections::BTreeMap;
use std::sync::Arc;

use orefine_model::{Column, ColumnId, DataType, Result, Table, TableId, TableName};
use ring::digest::{SHA256, digest};

use super::draft::{checked_name, room};
use super::{PlanDraft, refused};
use crate::plugin::broken;

const MOST_OUTPUTS: usize = 64;

/// Why a plugin is shown a table.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TableRole {
    pub keeps_state: bool,
    pub is_listed: bool,
    pub is_watched: bool,
    /// The tables that it watches, as they reach it.
    pub watched: Vec<Arc<Table>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Declared {
    pub remembers: bool,
    pub outputs: Vec<Table>,
    pub flows: BTreeMap<DeclaredTarget, Vec<(Vec<usize>, DeclaredForm)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DeclaredTarget {
    Column(usize),
    /// An output, and one of its columns.
    OutputColumn(usize, usize),
    Header(usize),
    Topic,
    Verdict,
    OtherRows,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DeclaredForm {
    Same,
    Part(String),
    Pseudonym,
    Other,
}

impl PlanDraft {
    /// Whether the plugin's state is made from the table.
    pub fn feeds_state(&self) -> bool {
        self.interface == super::Interface::Rows && !self.skips && (self.declared.remembers || self.role.is_watched)
    }

    pub fn never_drops(&self) -> bool {
        let flows = self.declared.flows.get(&DeclaredTarget::Verdict);
        !self.role.is_listed || flows.is_some_and(|flows| flows.iter().all(|(sources, _)| sources.is_empty()))
    }

    /// A stable number for a column. An added column's id depends on what else was added, so a hash of its name is used
    /// instead.
    pub fn column_identity(&self, node: usize) -> u32 {
        let id = self.input_column(node).id;
        if id < ColumnId::FIRST_ADDED { id.0 } else { ColumnId::FIRST_ADDED.0 | number_of(&self.name(node)) }
    }

    pub fn remember(&mut self) -> Result<()> {
        if !self.role.keeps_state {
            return Err(broken("its plan remembers a table, and it has not asked to keep state"));
        }
        self.declared.remembers = true;
        Ok(())
    }

    pub fn add_output(&mut self, name: String) -> Result<u32> {
        let (name, outputs) = (checked_name(name)?, &mut self.declared.outputs);
        if outputs.len() == MOST_OUTPUTS {
            return Err(broken(format_args!("its plan has over {MOST_OUTPUTS} output tables")));
        }
        if name == self.input.name.table || outputs.iter().any(|output| output.name.table == name) {
            return Err(refused(format!("two tables would have the name {name}"), "give the output another name"));
        }
        outputs.push(Table {
            id: TableId(TableId::FIRST_OUTPUT.0 | number_of(&format!("{} {name}", self.input.id.0))),
            version: self.input.version,
            name: TableName { table: name, ..self.input.name.clone() },
            columns: Vec::new(),
            key: Vec::new(),
            unique_keys: Vec::new(),
        });
        Ok(outputs.len() as u32 - 1)
    }

    fn output(&mut self, number: u32) -> Result<&mut Table> {
        self.declared.outputs.get_mut(number as usize).ok_or_else(no_such_output)
    }

    pub fn add_output_column(&mut self, output: u32, name: String, data_type: DataType, nullable: bool) -> Result<u32> {
        let (name, output) = (checked_name(name)?, self.output(output)?);
        room(output.columns.len())?;
        if matches!(data_type, DataType::Record(_)) {
            return Err(broken("a column of an output table cannot be a record"));
        }
        let id = ColumnId(number_of(&name));
        if output.columns.iter().any(|column| column.id == id) {
            return Err(refused(format!("two columns of {} would have the name {name}", output.name), "rename one"));
        }
        output.columns.push(Column { id, name, data_type, nullable, default: None, was_added_with_default: false });
        Ok(output.columns.len() as u32 - 1)
    }

    pub fn set_output_key(&mut self, output: u32, columns: &[u32]) -> Result<()> {
        let output = self.output(output)?;
        output.key.clear();
        for index in columns.iter().map(|&number| number as usize) {
            let column = output.columns.get(index).filter(|_| !output.key.contains(&index));
            let column = column.ok_or_else(|| broken("an output's key names a column twice, or one that it lacks"))?;
            if matches!(column.data_type, DataType::Lob(_)) {
                return Err(refused(format!("the key column {} would be a LOB", column.name), "choose another key"));
            }
            output.key.push(index);
        }
        Ok(())
    }

    pub fn add_flow(&mut self, target: DeclaredTarget, sources: &[u32], form: DeclaredForm) -> Result<()> {
        let exists = match target {
            DeclaredTarget::Column(node) => self.nodes.get(node).is_some_and(|node| node.slot.is_some()),
            DeclaredTarget::OutputColumn(output, column) => {
                self.declared.outputs.get(output).is_some_and(|output| column < output.columns.len())
            }
            DeclaredTarget::Header(header) => header < self.headers.len(),
            DeclaredTarget::Topic => self.routes,
            DeclaredTarget::Verdict | DeclaredTarget::OtherRows => true,
        };
        if !exists {
            return Err(broken("it declared a flow to something that its plan does not put out"));
        }
        room(sources.len())?;
        let form = if let DeclaredForm::Part(part) = form { DeclaredForm::Part(checked_name(part)?) } else { form };
        let sources = sources.iter().map(|&number| self.read_node(number)).collect::<Result<_>>()?;
        let flows = self.declared.flows.entry(target).or_default();
        room(flows.len())?;
        flows.push((sources, form));
        Ok(())
    }

    /// For a plan that is finished. `changes_table` says whether its table differs from the one that came in.
    pub(super) fn check_declared(&self, changes_table: bool) -> Result<()> {
        let outputs = &self.declared.outputs;
        let changes_rows =
            self.routes || self.new_key.is_some() || !self.written.is_empty() || !self.headers.is_empty();
        if !self.role.is_listed && (changes_table || changes_rows || !outputs.is_empty()) {
            return Err(broken("its plan does more than read a table that it only watches"));
        }
        if outputs.iter().any(|output| output.key.is_empty()) || (self.skips && !outputs.is_empty()) {
            return Err(broken("an output table needs a key, and a plan that does not skip the data call"));
        }
        if self.feeds_state() && self.input.key.is_empty() {
            let cause = "the plugin remembers this table's rows, and the table has no key to tell them apart".into();
            return Err(refused(cause, "give it a primary key, or leave it out of the plugin's `tables`"));
        }
        Ok(())
    }
}

pub(crate) fn no_such_output() -> orefine_model::Error {
    broken("it named an output table that does not exist")
}

/// An id of 31 bits that depends only on the name, so that it outlasts changes to the config.
fn number_of(name: &str) -> u32 {
    let hash = digest(&SHA256, name.as_bytes());
    u32::from_be_bytes([0, 1, 2, 3].map(|byte| hash.as_ref()[byte])) >> 1
}
