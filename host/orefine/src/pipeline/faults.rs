//! What is still delivered when the sink refuses a table's change, or the stages before it stop inside a transaction.

use std::sync::Arc;

use orefine_model::{Batch, Code, CommitOrder, Error, Table};
use orefine_outlet::LateGate;
use orefine_sink::codes;

/// The faults that one table's rows or layout can cause. An outage or a missing right would spread to every table.
const OF_ONE_TABLE: [Code; 7] = [
    codes::VALUE_DOES_NOT_FIT,
    codes::NOT_IN_REDO,
    codes::RECORD_TOO_LARGE,
    codes::SETTING_DOES_NOT_FIT,
    codes::NAME_COLLISION,
    codes::SCHEMA_REFUSED,
    codes::TOPIC_UNFIT,
];

/// Where a fault lies among the batches that wait for the sink.
struct FaultLocation {
    table: Arc<Table>,
    batch: usize,
    /// `None` if it is the table's layout that is refused, which comes before the batch's transactions.
    transaction: Option<usize>,
}

/// Whether the pipeline goes on once the batches that wait are delivered.
#[derive(PartialEq, Eq)]
pub(super) enum Recovery {
    GoesOn,
    Stops,
}

/// Removes from the waiting batches what the sink has refused. Every call removes something, so retrying ends with
/// batches that the sink accepts. Returns `None` if the fault is not about any of the batches.
pub(super) fn recover(batches: &mut Vec<Batch>, error: &Error, gate: &mut LateGate) -> Option<Recovery> {
    let location = locate(batches, error).filter(|_| !error.is_transient())?;
    if gate.may_set_aside(&location.table) && error.code().is_some_and(|code| OF_ONE_TABLE.contains(&code)) {
        set_aside(&mut batches[location.batch..], &location, error, gate);
        return Some(Recovery::GoesOn);
    }
    cut(batches, location.batch, location.transaction);
    Some(Recovery::Stops)
}

/// Takes out the transaction that the batches end inside, since the rest of it will not come in this run.
pub(super) fn drop_unfinished_transaction(batches: &mut Vec<Batch>) {
    if !batches.last().is_some_and(Batch::ends_inside_transaction) {
        return;
    }
    let last = batches.iter().flat_map(|batch| &batch.transactions).next_back().filter(|it| !it.ends_here);
    let Some((batch, transaction)) = last.and_then(|last| find_transaction(batches, last.order)) else { return };
    let stops = batches.iter().flat_map(|batch| &batch.events).filter(|event| event.is_stop());
    let stops: Vec<_> = stops.cloned().collect();
    cut(batches, batch, Some(transaction));
    batches[batch].events.extend(stops);
}

fn cut(batches: &mut Vec<Batch>, batch: usize, transaction: Option<usize>) {
    batches.truncate(batch + usize::from(transaction.is_some()));
    if let Some(transaction) = transaction {
        batches[batch].cut_before(transaction);
    }
}

/// `batches` begin with the one that has the fault.
fn set_aside(
    batches: &mut [Batch],
    FaultLocation { table, transaction, .. }: &FaultLocation,
    error: &Error,
    gate: &mut LateGate,
) {
    let Some((first, later)) = batches.split_first_mut() else { return };
    let scn = transaction.map_or(first.mark.complete_scn, |transaction| first.transactions[transaction].commit_scn);
    first.leave_out(table.id, transaction.unwrap_or(0));
    if transaction.is_none() {
        first.new_tables.retain(|new| new != table);
    }
    gate.set_aside(table, scn, error, first);
    later.iter_mut().for_each(|batch| gate.screen(batch));
}

/// A fault that names no transaction is put down to the newest version of its table. If an older one is to
/// blame, the sink refuses that in the next round.
fn locate(batches: &[Batch], error: &Error) -> Option<FaultLocation> {
    let name = error.table()?;
    let changes = || {
        batches.iter().flat_map(|batch| {
            let of_table = batch.changes.iter().filter(|it| batch.blocks[it.block as usize].table.name == *name);
            of_table
                .map(|it| (&batch.blocks[it.block as usize].table, batch.transactions[it.transaction as usize].order))
        })
    };
    let announced =
        batches.iter().enumerate().flat_map(|(index, it)| it.new_tables.iter().map(move |new| (index, new)));
    let newest = announced.rev().find(|(_, table)| table.name == *name);
    let change = match (error.transaction(), newest) {
        (Some(at_fault), _) => changes().find(|(_, order)| *order == at_fault),
        (None, Some((_, newest))) => changes().find(|(table, _)| *table == newest),
        (None, None) => changes().next(),
    };
    match change {
        Some((table, order)) => {
            let (batch, transaction) = find_transaction(batches, order)?;
            Some(FaultLocation { table: table.clone(), batch, transaction: Some(transaction) })
        }
        None => newest.map(|(batch, table)| FaultLocation { table: table.clone(), batch, transaction: None }),
    }
}

/// The first batch that has a part of the transaction, and its index there.
fn find_transaction(batches: &[Batch], order: CommitOrder) -> Option<(usize, usize)> {
    let index_in = |batch: &Batch| batch.transactions.iter().position(|transaction| transaction.order == order);
    batches.iter().enumerate().find_map(|(index, batch)| Some((index, index_in(batch)?)))
}
