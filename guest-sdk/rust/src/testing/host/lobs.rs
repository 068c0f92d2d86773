//! The stand-ins for a LOB plan and its values.

use super::{Lob, decode, encode, lob_cell};
use crate::testing::scene::{Shared, as_lob};
use crate::{Cell, DataType, Value, host};

pub struct LobPlan(pub Shared);

impl LobPlan {
    pub fn remove(&self, column: u32) {
        self.0.borrow_mut().nodes[column as usize].is_removed = true;
    }

    pub fn rewrite(&self, column: u32, data_type: &host::DataType) {
        let node = &mut self.0.borrow_mut().nodes[column as usize];
        (node.new.data_type, node.nullable, node.is_written) = (DataType::from_wit(data_type.clone()), true, true);
    }

    pub fn add_field(&self, column: u32, name: &str, data_type: &host::DataType, nullable: bool) -> u32 {
        self.rewrite(column, &host::DataType::Nested);
        let mut scene = self.0.borrow_mut();
        scene.add_node(name, DataType::from_wit(data_type.clone()), nullable, Some(column));
        scene.children(Some(column as usize)).len() as u32 - 1
    }

    // These only tell the engine what to check, and do not show in the changes.

    pub fn converts(&self, _column: u32) {}

    pub fn read(&self, _column: u32) {}
}

pub struct LobValue {
    scene: Shared,
    pub column: usize,
    change: usize,
    image: usize,
    content: Lob,
}

impl LobValue {
    /// Each value of each column that the plan rewrites or makes a record.
    pub fn all(shared: &Shared) -> Vec<Self> {
        let (scene, mut values) = (shared.borrow(), Vec::new());
        for (change, entry) in scene.changes.iter().enumerate() {
            for image in entry.before.into_iter().chain(entry.after) {
                for (column, node) in scene.nodes.iter().enumerate().filter(|(_, node)| node.is_written) {
                    let content = as_lob(&node.old.cells[image]).map(|lob| lob.handle().clone());
                    values.extend(content.map(|content| Self {
                        scene: shared.clone(),
                        column,
                        change,
                        image,
                        content,
                    }));
                }
            }
        }
        values
    }

    pub fn content(&self) -> Lob {
        self.content.clone()
    }

    pub fn operation(&self) -> host::Operation {
        self.scene.borrow().changes[self.change].operation.to_wit()
    }

    pub fn is_before(&self) -> bool {
        self.scene.borrow().changes[self.change].before == Some(self.image)
    }

    pub fn scn(&self) -> u64 {
        self.scene.borrow().given[self.change]["scn"].as_u64().unwrap_or(0)
    }

    pub fn commit_scn(&self) -> u64 {
        self.scene.borrow().given[self.change]["commit_scn"].as_u64().unwrap_or(0)
    }

    pub fn cell(&self, column: u32) -> host::Cells {
        let old = &self.scene.borrow().nodes[column as usize].old;
        encode(&old.cells[self.image..=self.image], &old.data_type)
    }

    pub fn keep(&self) {
        self.set_lob(&self.content);
    }

    pub fn set_null(&self) {
        self.set(self.column, Cell::Null);
    }

    pub fn set_lob(&self, lob: &Lob) {
        assert!(self.scene.borrow().nodes[self.column].new.data_type.is_lob(), "the plan asks for a record");
        self.set(self.column, lob_cell(lob));
    }

    pub fn set_field(&self, field: u32, cell: &host::Cells) {
        let node = self.open_field(field);
        let cell = decode(cell, &self.scene.borrow().nodes[node].new.data_type).remove(0);
        self.set(node, cell);
    }

    pub fn set_field_lob(&self, field: u32, lob: &Lob) {
        self.set(self.open_field(field), lob_cell(lob));
    }

    /// Makes the cell a record, and returns the field's node.
    fn open_field(&self, field: u32) -> usize {
        self.set(self.column, Cell::Value(Value::Record));
        self.scene.borrow().children(Some(self.column))[field as usize]
    }

    fn set(&self, node: usize, cell: Cell<Value<'static>>) {
        self.scene.borrow_mut().nodes[node].new.cells[self.image] = cell;
    }
}
