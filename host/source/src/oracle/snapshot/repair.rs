//! The pipeline's part of a repair: it reads the rows that an order names, and hands its stale keys to the sink.
//!
//! The rows are read between two steps, as of the SCN that the stream has reached, so they are in order with the
//! changes. An order's rows, its deletes and the receipt of its signal commit together. Until then the order is only in
//! the signal topic, from which a restart takes it again.

use std::collections::BTreeSet;

use orefine_model::{
    Block, Event, Namespace, Result, RowId, RowKey, SnapshotChunk, StaleKeys, StateKeys, StateRecord, Stop,
    StoredState, Table, TableName,
};
use orefine_outlet::Outlet;
use serde::{Deserialize, Serialize};

use super::chunk::Job;
use super::progress::{Place, TableProgress};
use super::seal::SnapshotSeal;
use super::task::Task;
use super::{Request, Snapshots};
use crate::oracle::catalog::Listing;
use crate::oracle::sql::{Range, RowLocator};
use crate::oracle::tables::Tables;
use crate::oracle::zone::Clock;

pub const REPAIR_STATE: Namespace = Namespace::small("repair");

/// A part of one table's repair. It travels sealed, since a plugin may hide the keys in it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepairOrder {
    table: TableName,
    /// The columns that the rows' keys are values of.
    key: Vec<String>,
    /// To be sent as they are now. They make one chunk, so the sender keeps them few. One that is gone is passed over.
    pub rows: Vec<RowLocator>,
    /// Those of `rows` that are deleted if they are gone. The delete passes the plugins with nothing but the key.
    pub deleted_if_gone: Vec<RowKey>,
    pub stale_keys: Vec<StaleKeys>,
}

impl RepairOrder {
    pub fn new(table: &Table) -> Self {
        Self {
            table: table.name.clone(),
            key: key_names(table),
            rows: Vec::new(),
            deleted_if_gone: Vec::new(),
            stale_keys: Vec::new(),
        }
    }
}

fn key_names(table: &Table) -> Vec<String> {
    table.key.iter().map(|&index| table.columns[index].name.clone()).collect()
}

pub fn repair_request(keys: &StateKeys, listing: &Listing, id: u64, order: &RepairOrder) -> Request {
    Request::Repair { id, order: SnapshotSeal::new(keys, listing).close(REPAIR_STATE.name, order) }
}

/// What became of the last order.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepairOutcome {
    pub id: u64,
    /// How many of its rows were still there, or why nothing was done.
    pub result: Result<usize, String>,
}

impl RepairOutcome {
    pub fn read(state: &StoredState) -> Result<Option<Self>> {
        REPAIR_STATE.read(state)
    }
}

/// An order that waits for the end of a step.
pub(super) struct WaitingRepair {
    pub id: u64,
    pub order: String,
    pub receipt: StateRecord,
}

impl WaitingRepair {
    fn refuse(self, why: &str, outlet: &mut Outlet) {
        tracing::warn!("a part of a repair is refused: {why}");
        outlet.announce(Event::new("repair", None, format!("a part is refused: {why}")));
        outlet.store(REPAIR_STATE.record(&RepairOutcome { id: self.id, result: Err(why.to_owned()) }));
        outlet.store(self.receipt);
    }
}

impl Snapshots {
    /// Receipts must be stored in order, and a later signal may be what lets the stream go on. So it does not wait.
    pub(super) fn give_up_repair(&mut self, outlet: &mut Outlet) {
        if let Some(waiting) = self.repair.take() {
            waiting.refuse("another signal came before its turn", outlet);
        }
    }

    /// Call it between steps.
    pub fn carry_out_repair(&mut self, outlet: &mut Outlet, tables: &mut Tables, stop: &Stop) -> Result<()> {
        let is_settled = self.half_sent.is_none() && self.position <= self.complete;
        let Some(waiting) = self.repair.take_if(|_| is_settled) else { return Ok(()) };
        let OrderResult { chunk, deletes, stale_keys } = match self.read_order(&waiting, outlet, tables, stop)? {
            Ok(read) => read,
            Err(why) => {
                waiting.refuse(&why, outlet);
                return outlet.flush();
            }
        };
        let rows = chunk.row_ids.len() - deletes;
        let keys = deletes + stale_keys.iter().map(|it| it.keys.len()).sum::<usize>();
        let detail = format!("rows to send: {rows}; keys to delete: {keys}");
        tracing::info!("repairing {}: {detail}", chunk.table.name);
        let event = Event::new("repair", Some(&chunk.table.name), detail);
        outlet.store(REPAIR_STATE.record(&RepairOutcome { id: waiting.id, result: Ok(rows) }));
        outlet.repair(chunk, deletes, stale_keys, event)
    }

    /// The inner error is the reason for a refusal, which does not stop the pipeline.
    fn read_order(
        &self,
        waiting: &WaitingRepair,
        outlet: &Outlet,
        tables: &mut Tables,
        stop: &Stop,
    ) -> Result<Result<OrderResult, String>> {
        let Some(RepairOrder { table: name, key, rows, deleted_if_gone, stale_keys }) =
            self.seal.open(REPAIR_STATE.name, &waiting.order)
        else {
            return Ok(Err("it was not made for this database and `state_key`, or is damaged".into()));
        };
        let Some(table) = outlet.tables().iter().find(|table| table.name == name && key_names(table) == key) else {
            return Ok(Err(format!("{name} is no longer captured, or has another key")));
        };
        // Its changes may be left out now, so a row that was sent could miss its delete.
        if self.tasks.contains_key(&table.id) || outlet.quarantined().contains(&name) {
            return Ok(Err(format!("{name} is in quarantine, or its snapshot is under way")));
        }
        let (scn, time) = (self.position, tables.reader.run(None, stop, Clock::read)?.time);
        let (mut columns, mut row_ids) = (Block::new(table.clone()).columns, Vec::new());
        if !rows.is_empty() {
            let task = Task::new(TableProgress::new(&name), Place::default(), tables.listing.tables.get(&name));
            let target = task.target(table, scn, self.context.site.config.lobs)?;
            let job =
                Job { target, most_rows: rows.len() as u64, range: Range::Rows(rows), skip: 0, most_bytes: u64::MAX };
            match tables.reader.run_for(&name, stop, |session| job.read(session, &self.context)) {
                Ok(chunk) => (columns, row_ids) = (chunk.columns, chunk.row_ids),
                Err(fault) if fault.error.is_transient() => return Err(fault.error),
                Err(fault) => {
                    return Ok(Err(format!("{name} cannot be read as of SCN {scn}: {}", fault.error.cause())));
                }
            }
        }
        let (table, progress) = (table.clone(), waiting.receipt.clone());
        let mut chunk = SnapshotChunk { table, scn, time, columns, row_ids, is_first: false, progress };
        let deletes = prepend_gone(&mut chunk, &deleted_if_gone);
        Ok(Ok(OrderResult { chunk, deletes, stale_keys }))
    }
}

/// What an order comes to.
struct OrderResult {
    chunk: SnapshotChunk,
    /// How many of the chunk's first rows stand for deletes.
    deletes: usize,
    stale_keys: Vec<StaleKeys>,
}

/// Puts a row of only its key before the chunk's own, for each key that the chunk lacks. Returns their number.
fn prepend_gone(chunk: &mut SnapshotChunk, keys: &[RowKey]) -> usize {
    let table = &chunk.table;
    let key_of = |(row, &row_id): (usize, &Option<RowId>)| {
        RowKey::new(table, |place| chunk.columns[table.key[place]].cell(row), row_id)
    };
    let found: BTreeSet<_> = chunk.row_ids.iter().enumerate().filter_map(key_of).collect();
    let gone: Vec<_> = keys.iter().filter(|key| !found.contains(key)).collect();
    let mut columns = Block::new(table.clone()).columns;
    for (index, (column, read)) in columns.iter_mut().zip(chunk.columns.drain(..)).enumerate() {
        gone.iter().for_each(|key| column.push(key.cell(table, index)));
        column.append(read);
    }
    chunk.columns = columns;
    chunk.row_ids.splice(..0, gone.iter().map(|key| key.row_id()));
    gone.len()
}
