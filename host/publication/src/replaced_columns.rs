//! Checks new columns that may be hidden columns under another name.
//!
//! A change topic shows no DDL. If one version of a table has `EMAIL` and the next has `CONTACT` instead, nothing says
//! whether that was a rename, so `CONTACT` may show no more than `EMAIL` did until the operator accepts it.

use std::sync::Arc;

use orefine_model::{Column, Result, Table};

use crate::{ColumnFlows, Outline, Publication};

impl Publication {
    /// Compares a newly introduced table version with `neighbours`, the versions just before and after it.
    pub fn admit_replaced_columns(&mut self, outline: &Outline, neighbours: &[Arc<Table>]) -> Result<()> {
        let (table, Some(record)) = (&outline.table, self.records.get(&outline.table.id)) else { return Ok(()) };
        let known = record.columns_by_id();
        let lacks = |table: &Table, column: &Column| table.columns.iter().all(|other| other.id != column.id);
        let mut disclosures = Vec::new();
        for (column, flows) in table.columns.iter().zip(&outline.columns) {
            let without_it = neighbours.iter().filter(|neighbour| lacks(neighbour, column));
            let vanished = without_it.flat_map(|neighbour| &neighbour.columns).filter(|other| lacks(table, other));
            let shows_less = |old: &&&ColumnFlows| old.is_hidden() && flows.flows.iter().any(|flow| !old.covers(flow));
            let hidden = vanished.filter_map(|other| known.get(other.id.0.to_string().as_str())).find(shows_less);
            if let Some(hidden) = hidden.filter(|_| !record.disclosures.contains_key(&flows.id)) {
                let cause = format!(
                    "{}.{} takes the place of {}, which is hidden, and may be that column under another name",
                    table.name, column.name, hidden.name
                );
                let fix = "have the plugin's config match both names, with a pattern such as \"{OLD,NEW}\"";
                disclosures.push(record.disclosure(&table.name, Some(flows), cause, fix));
            }
        }
        self.consent.allow_disclosures(&disclosures)?;
        self.widen(outline, &disclosures);
        Ok(())
    }
}
