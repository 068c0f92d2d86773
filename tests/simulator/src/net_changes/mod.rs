//! What capture by trigger ought to publish: for each commit, one net change for each key.

#[cfg(test)]
mod designs;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{Database, Op, Row, TableId, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct NetChange {
    pub scn: u64,
    pub key: Vec<String>,
    pub before: Option<Arc<Row>>,
    pub after: Option<Arc<Row>>,
}

impl NetChange {
    pub fn op(&self) -> Op {
        match (&self.before, &self.after) {
            (None, _) => Op::Insert,
            (_, None) => Op::Delete,
            _ => Op::Update,
        }
    }
}

impl Database {
    /// The values of the table's key as text, or without a key the ROWID.
    fn key_of(&self, table: TableId, slot: usize, row: &Row) -> Vec<String> {
        let table = self.table(table);
        let part = |&id: &usize| match row.get(id) {
            Value::Number(text) | Value::Text(text) => text.clone(),
            other => format!("{other:?}"),
        };
        if table.layout.key.is_empty() { vec![table.rowid(slot)] } else { table.layout.key.iter().map(part).collect() }
    }

    pub fn rows_by_key(&self, table: TableId, scn: u64) -> BTreeMap<Vec<String>, Arc<Row>> {
        self.table(table).rows_as_of(scn).map(|(slot, row)| (self.key_of(table, slot, row), row.clone())).collect()
    }

    /// The table's changes that committed after `scn`, by commit SCN and key. They come from the history of its
    /// rows, and owe nothing to a trigger.
    pub fn net_changes(&self, table: TableId, scn: u64) -> Vec<NetChange> {
        let histories = self.table(table).slots.iter().flat_map(|slot| &slot.history);
        let commits: BTreeSet<u64> = histories.map(|(at, _)| *at).filter(|&at| at > scn).collect();
        let (mut old, mut changes) = (self.rows_by_key(table, scn), vec![]);
        for scn in commits {
            let new = self.rows_by_key(table, scn);
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                let (before, after) = (old.get(key).cloned(), new.get(key).cloned());
                // A row that was written is another allocation, even where its values are the same.
                if before.as_ref().map(Arc::as_ptr) != after.as_ref().map(Arc::as_ptr) {
                    changes.push(NetChange { scn, key: key.clone(), before, after });
                }
            }
            old = new;
        }
        changes
    }
}
