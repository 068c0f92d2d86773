//! The faults of one batch, and which of its changes they leave unsent.

use std::collections::BTreeMap;
use std::sync::Arc;

use orefine_model::{Change, Code, DeadLetter, Error, Protected, Result, Table, TableId};

use crate::codes;

/// The faults that one table's rows or layout can cause. An outage or a missing right would spread to every table,
/// and a question of the publication is for the operator to answer.
const OF_ONE_TABLE: [Code; 5] =
    [codes::NO_PLAN, codes::FAILED, codes::OVER_LIMIT, codes::BROKEN_CONTRACT, codes::UNFIT_TOPIC];

/// A change that `on_error` drops, unless a fault keeps its transaction from being sent.
#[derive(Clone)]
pub(crate) struct Dropped {
    /// As it came from the source.
    pub change: Change,
    pub letter: DeadLetter,
    /// The cause for the log. Unlike the letter's, it has the plugin's message if the operator has asked for that.
    pub cause: String,
}

/// Transactions are given by their indexes in the batch.
#[derive(Clone, Default)]
pub(crate) struct Faults {
    pub may_quarantine: bool,
    pub dropped: Vec<Dropped>,
    pub protected: Protected,
    /// The changes whose missing values a plugin needs.
    pub needs: Vec<(Change, Arc<Table>)>,
    /// The earliest transaction that stops the pipeline, and why.
    pub stop: Option<(u32, Error)>,
    /// For each table that is to be quarantined, its earliest transaction with a fault.
    pub of_tables: BTreeMap<TableId, (u32, Arc<Table>, Error)>,
}

impl Faults {
    /// The first transaction whose changes of the table are not sent, and need not be worked on.
    pub fn limit(&self, table: TableId) -> u32 {
        let stop = self.stop.as_ref().map_or(u32::MAX, |(transaction, _)| *transaction);
        self.of_tables.get(&table).map_or(stop, |(transaction, ..)| stop.min(*transaction))
    }

    pub fn quarantines(&self, table: &Table, error: &Error) -> bool {
        self.may_quarantine
            && !self.protected.forbids_quarantine(table.id)
            && error.code().is_some_and(|code| OF_ONE_TABLE.contains(&code))
    }

    pub fn add(&mut self, table: &Arc<Table>, transaction: u32, error: Error) {
        if transaction >= self.limit(table.id) {
            return;
        }
        if self.quarantines(table, &error) {
            self.of_tables.insert(table.id, (transaction, table.clone(), error));
        } else {
            self.stop = Some((transaction, error));
        }
    }

    /// For a fault that is no table's.
    pub fn stop_at(&mut self, transaction: u32, error: Error) {
        if self.stop.as_ref().is_none_or(|(earlier, _)| transaction < *earlier) {
            self.stop = Some((transaction, error));
        }
    }

    /// Does `work` unless an earlier fault has made it needless.
    pub fn attempt(&mut self, table: &Arc<Table>, transaction: u32, work: impl FnOnce() -> Result<()>) {
        if transaction < self.limit(table.id)
            && let Err(error) = work()
        {
            self.add(table, transaction, error);
        }
    }
}
