//! Asks the outlet and the catalog what it takes to put a transaction's changes in an order that is right by key.

use std::sync::Arc;

use orefine_model::Result;
use orefine_outlet::Outlet;

use super::Assembler;
use crate::change::TableVersion;
use crate::transaction::{ChangeStack, KeyConstraint, KeyOrder, MessageKeys, UndoOutcome};

struct KeyLookup<'a> {
    assembler: &'a Assembler,
    outlet: &'a mut Outlet,
}

impl MessageKeys for KeyLookup<'_> {
    fn columns(&mut self, table: TableVersion) -> Arc<[usize]> {
        self.outlet.message_key(&self.assembler.versions[&table])
    }

    fn constraint(&self, table: TableVersion, columns: &[usize]) -> KeyConstraint {
        let table = &self.assembler.versions[&table];
        let ids: Vec<_> = columns.iter().map(|&column| table.columns[column].id).collect();
        self.assembler.catalog.constraint_on(table.id, &ids)
    }
}

impl Assembler {
    pub(super) fn plan_key_order(
        &self,
        log: &ChangeStack,
        fates: &UndoOutcome,
        outlet: &mut Outlet,
    ) -> Result<Option<KeyOrder>> {
        if !outlet.has_message_keys() {
            return Ok(None);
        }
        KeyOrder::plan(log, fates, &mut KeyLookup { assembler: self, outlet })
    }
}
