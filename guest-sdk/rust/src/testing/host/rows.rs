//! The stand-ins for a row plan and its changes.

use std::cell::RefMut;

use super::{Lob, decode, encode, lob_cell};
use crate::testing::Json;
use crate::testing::scene::{Change, Scene, Shared, as_lob};
use crate::{DataType, Moment, Operation, host};

pub struct RowPlan(pub Shared);

impl RowPlan {
    pub fn skip(&self) {
        self.0.borrow_mut().skips = true;
    }

    pub fn replace(&self, column: u32, data_type: Option<&host::DataType>, nullable: bool) {
        let node = &mut self.0.borrow_mut().nodes[column as usize];
        node.nullable = nullable;
        if let Some(data_type) = data_type {
            node.new.data_type = DataType::from_wit(data_type.clone());
        }
    }

    pub fn add(&self, name: &str, data_type: &host::DataType, nullable: bool, parent: Option<u32>) -> u32 {
        self.0.borrow_mut().add_node(name, DataType::from_wit(data_type.clone()), nullable, parent)
    }

    pub fn rename(&self, column: u32, name: &str) {
        self.0.borrow_mut().nodes[column as usize].name = name.to_owned();
    }

    pub fn remove(&self, column: u32) {
        self.0.borrow_mut().nodes[column as usize].is_removed = true;
    }

    pub fn add_header(&self, name: &str) -> u32 {
        let headers = &mut self.0.borrow_mut().headers;
        headers.push(name.to_owned());
        headers.len() as u32 - 1
    }

    pub fn remember(&self) {
        self.0.borrow_mut().remembers = true;
    }

    pub fn add_output(&self, name: &str) -> u32 {
        let outputs = &mut self.0.borrow_mut().outputs;
        outputs.push((name.to_owned(), Scene::default()));
        outputs.len() as u32 - 1
    }

    pub fn add_output_column(&self, output: u32, name: &str, data_type: &host::DataType, nullable: bool) -> u32 {
        self.0.borrow_mut().outputs[output as usize].1.add_node(
            name,
            DataType::from_wit(data_type.clone()),
            nullable,
            None,
        )
    }

    // These only tell the engine what to check, and do not show in the changes.

    pub fn read(&self, _column: u32) {}

    pub fn converts(&self, _column: u32) {}

    pub fn keeps_distinct(&self, _column: u32) {}

    pub fn set_key(&self, _columns: &[u32]) {}

    pub fn routes(&self) {}

    pub fn set_output_key(&self, _output: u32, _columns: &[u32]) {}

    pub fn flow(&self, _target: host::FlowTarget, _sources: &[u32], _form: &host::FlowForm) {}
}

pub struct Changes(pub Shared);

impl Changes {
    pub fn operations(&self) -> Vec<host::Operation> {
        self.0.borrow().changes.iter().map(|change| change.operation.to_wit()).collect()
    }

    pub fn scns(&self) -> Vec<u64> {
        self.given("scn", |scn| scn.as_u64().unwrap_or(0))
    }

    pub fn commit_scns(&self) -> Vec<u64> {
        self.given("commit_scn", |scn| scn.as_u64().unwrap_or(0))
    }

    pub fn times(&self) -> Vec<i64> {
        self.given("time", millis)
    }

    pub fn commit_times(&self) -> Vec<i64> {
        self.given("commit_time", millis)
    }

    pub fn transactions(&self) -> Vec<Option<String>> {
        self.given("xid", |xid| xid.as_str().map(str::to_owned))
    }

    pub fn users(&self) -> Vec<Option<String>> {
        self.given("user", |user| user.as_str().map(str::to_owned))
    }

    fn given<T>(&self, key: &str, read: impl Fn(&Json) -> T) -> Vec<T> {
        self.0.borrow().given.iter().map(|change| read(&change[key])).collect()
    }

    pub fn cells(&self, column: u32) -> host::Cells {
        let old = &self.0.borrow().nodes[column as usize].old;
        let mut cells = encode(&old.cells, &old.data_type);
        if old.data_type.is_lob() {
            let sizes = old.cells.iter().map(|cell| as_lob(cell).map_or(0, |lob| lob.size()));
            cells.values = host::Values::Lobs(sizes.collect());
        }
        cells
    }

    pub fn lob(&self, column: u32, image: u32) -> Option<Lob> {
        as_lob(&self.0.borrow().nodes[column as usize].old.cells[image as usize]).map(|lob| lob.handle().clone())
    }

    pub fn set_cells(&self, column: u32, cells: &host::Cells) {
        let new = &mut self.0.borrow_mut().nodes[column as usize].new;
        new.cells = decode(cells, &new.data_type);
    }

    pub fn set_lob(&self, column: u32, image: u32, lob: &Lob) {
        self.0.borrow_mut().nodes[column as usize].new.cells[image as usize] = lob_cell(lob);
    }

    pub fn discard(&self, changes: &[u32]) {
        changes.iter().for_each(|&change| self.0.borrow_mut().changes[change as usize].is_dropped = true);
    }

    pub fn set_operation(&self, change: u32, operation: host::Operation) {
        let (change, operation) = (&mut self.0.borrow_mut().changes[change as usize], Operation::from_wit(operation));
        let (before, after) = (change.before.or(change.after), change.after.or(change.before));
        change.before = before.filter(|_| operation.has_before());
        change.after = after.filter(|_| operation.has_after());
        change.operation = operation;
    }

    pub fn add_change(&self, source: u32, operation: host::Operation, before: Option<u32>, after: Option<u32>) -> u32 {
        let mut scene = self.0.borrow_mut();
        let mut copy = |image: u32| {
            scene.nodes.iter_mut().for_each(|node| node.new.cells.push(node.new.cells[image as usize].clone()));
            scene.nodes[0].new.cells.len() - 1
        };
        let (before, after) = (before.map(&mut copy), after.map(&mut copy));
        scene.changes.push(Change::new(source as usize, Operation::from_wit(operation), before, after));
        scene.changes.len() as u32 - 1
    }

    pub fn route(&self, change: u32, before: Option<&str>, after: Option<&str>) {
        self.0.borrow_mut().changes[change as usize].topics = [before, after].map(|topic| topic.map(str::to_owned));
    }

    pub fn set_header(&self, change: u32, header: u32, value: &[u8]) {
        let mut scene = self.0.borrow_mut();
        let name = scene.headers[header as usize].clone();
        scene.changes[change as usize].headers.insert(name, String::from_utf8_lossy(value).into());
    }
}

impl Changes {
    pub fn unknown_writes(&self) -> Vec<bool> {
        self.given("unknown_write", |flag| *flag == true)
    }

    pub fn need_values(&self, change: u32) {
        self.0.borrow_mut().changes[change as usize].needs_values = true;
    }

    pub fn set_output(&self, output: u32, sources: &[u32], operations: &[host::Operation], columns: &[host::Cells]) {
        assert!(sources.is_sorted(), "an output's changes must be in the order of those that they follow");
        let (output, mut images) = (&mut self.0.borrow_mut().outputs[output as usize].1, 0..);
        for (&source, &operation) in sources.iter().zip(operations) {
            let operation = Operation::from_wit(operation);
            let [before, after] =
                [operation.has_before(), operation.has_after()].map(|has| if has { images.next() } else { None });
            output.changes.push(Change::new(source as usize, operation, before, after));
        }
        output
            .nodes
            .iter_mut()
            .zip(columns)
            .for_each(|(node, cells)| node.new.cells = decode(cells, &node.new.data_type));
    }

    pub fn state_get(&self, map: &str, keys: &[host::StateKey]) -> Vec<Option<Vec<u8>>> {
        keys.iter().map(|key| self.0.borrow().state.get(&place(map, key)).cloned()).collect()
    }

    pub fn state_list(&self, map: &str, parent: &[u8]) -> Vec<host::StateEntry> {
        let scene = self.0.borrow();
        let children = scene.state.iter().filter(|((name, of, _), _)| name == map && of == parent);
        children.map(|((.., child), value)| host::StateEntry { child: child.clone(), value: value.clone() }).collect()
    }

    pub fn state_put(&self, change: u32, map: &str, key: &host::StateKey, value: &[u8]) {
        assert!(key.parent.len() + key.child.len() + value.len() <= 512 << 10, "an entry may have 512 KiB");
        self.writing_for(change).state.insert(place(map, key), value.to_vec());
    }

    pub fn state_delete(&self, change: u32, map: &str, key: &host::StateKey) {
        self.writing_for(change).state.remove(&place(map, key));
    }

    pub fn state_clear(&self, change: u32, map: &str) {
        self.writing_for(change).state.retain(|(name, ..), _| name != map);
    }

    fn writing_for(&self, change: u32) -> RefMut<'_, Scene> {
        let mut scene = self.0.borrow_mut();
        assert!(scene.remembers, "to write to the state, the plan must `remember` the table");
        assert!(
            std::mem::replace(&mut scene.last_writer, change) <= change,
            "writes must be in the order of the changes"
        );
        scene
    }
}

fn place(map: &str, key: &host::StateKey) -> (String, Vec<u8>, Vec<u8>) {
    (map.to_owned(), key.parent.clone(), key.child.clone())
}

fn millis(time: &Json) -> i64 {
    let parse = |text: &str| text.parse::<Moment>().expect("a change's time is ISO 8601");
    time.as_str().map_or(0, |text| parse(text).since_epoch().as_millis() as i64)
}
