//! Committed changes on their way from redo to the sink.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Bookmark, Code, ColumnData, Mark, RedoAddress, RedoId, RowId, Scn, SnapshotChunk, StateEntry, StateRecord, Table,
    TableId, TableName, TransactionId,
};

/// Changes of many transactions, and the state that holds once all of them are delivered.
///
/// A batch is the unit of delivery: all its records and state commit together. It may hold no
/// change at all, which is how the position advances while the captured tables are idle.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// One for each table version that has changes here.
    pub blocks: Vec<Block>,
    /// In commit order.
    pub changes: Vec<Change>,
    /// In commit order. One may be left with no change, once plugins have dropped some.
    pub transactions: Vec<Transaction>,
    /// Table versions first seen here, with or without changes, so that stages plan early.
    pub new_tables: Vec<Arc<Table>>,
    /// The tables that were dropped, or renamed out of the capture.
    pub ended_tables: Vec<TableId>,
    pub mark: Mark,
    /// Where else the batch could have ended. See [`Self::cut_before`].
    pub boundaries: Boundaries,
    /// Keyed state that changed: layouts, snapshot progress, what plugins hide.
    pub state: Vec<StateRecord>,
    /// Deleted ahead of the changes. A batch that has any holds one chunk at most, so it is never split.
    pub stale_keys: Vec<StaleKeys>,
    /// What plugins have written to their state, in the order of the changes that caused it.
    pub entries: Vec<StateEntry>,
    pub dead_letters: Vec<DeadLetter>,
    pub events: Vec<Event>,
    /// The source is not waiting for redo, so another batch comes soon.
    pub more_follows: bool,
}

/// What a source had put into a batch before each of its transactions, and in all.
///
/// Later stages only append to a batch's state and events, so these counts stay true.
#[derive(Clone, Debug, Default)]
pub struct Boundaries {
    /// Parallel to [`Batch::transactions`], or empty in a batch that no source made.
    pub before: Vec<Boundary>,
    pub state: usize,
    pub events: usize,
}

#[derive(Clone, Debug)]
pub struct Boundary {
    pub bookmark: Bookmark,
    /// How many state records and events came before.
    pub state: usize,
    pub events: usize,
    /// How many of the state records after those must be stored with any part of the transaction.
    pub own_state: usize,
}

impl Batch {
    /// Leaves only what came before one of the transactions, with the mark and the source's state that hold there.
    ///
    /// A stage that fails on a change can thus still deliver every transaction before it. Nothing may be delivered
    /// after a cut batch. State and events that later stages added are kept, and so are the blocks' images.
    pub fn cut_before(&mut self, transaction: usize) {
        self.changes.truncate(self.changes.partition_point(|change| (change.transaction as usize) < transaction));
        self.entries.retain(|entry| entry.cause.is_none_or(|(of, _)| (of as usize) < transaction));
        let mut gone: HashSet<_> = self.transactions.drain(transaction..).map(|transaction| transaction.id).collect();
        // Records from a topic can share an id, or have none.
        self.transactions.iter().for_each(|kept| _ = gone.remove(&kept.id));
        self.dead_letters.retain(|letter| !gone.contains(&letter.transaction));
        self.stale_keys.clear();
        self.more_follows = false;
        if let Some(Boundary { bookmark, state, events, .. }) = self.boundaries.before.get(transaction).cloned() {
            self.boundaries.before.truncate(transaction);
            self.state.drain(state..std::mem::replace(&mut self.boundaries.state, state));
            self.events.drain(events..std::mem::replace(&mut self.boundaries.events, events));
            self.mark = bookmark.to_mark();
        }
    }

    /// Takes out a table's changes from one of the transactions on. The blocks keep their images.
    pub fn leave_out(&mut self, table: TableId, first_transaction: usize) {
        let Self { blocks, changes, .. } = self;
        changes
            .retain(|it| (it.transaction as usize) < first_transaction || blocks[it.block as usize].table.id != table);
    }

    /// Adds a snapshot's rows as one transaction, and its progress.
    pub fn add_snapshot(&mut self, chunk: SnapshotChunk, order: CommitOrder) {
        let SnapshotChunk { table, scn, time, columns, row_ids, progress, .. } = chunk;
        self.state.push(progress);
        let block = Block { table, columns };
        if block.images() == 0 {
            return;
        }
        let (block_index, transaction) = (self.blocks.len() as u32, self.transactions.len() as u32);
        self.changes.extend((0..block.images()).map(|row| Change {
            op: Op::Read,
            block: block_index,
            before: None,
            after: Some(row as u32),
            transaction,
            sequence: row as u64 + 1,
            scn,
            time,
            place: RedoId::default(),
            thread: 0,
            rs_id: None,
            row_id: row_ids.get(row).copied().flatten(),
            row_id_came_late: false,
            has_unknown_write: false,
            routing: None,
            origins: ImageOrigins::default(),
        }));
        self.blocks.push(block);
        self.transactions.push(Transaction {
            id: None,
            order,
            start_scn: scn,
            start_time: time,
            commit_scn: scn,
            commit_time: time,
            user: None,
            begins_here: true,
            ends_here: true,
        });
    }

    /// Whether the last transaction goes on in the next batch.
    pub fn ends_inside_transaction(&self) -> bool {
        self.mark.half_sent.is_some()
    }

    /// Leaves out of the state each column default that `new_tables` no longer shows. Called once
    /// plugins have planned them, it keeps a hidden column's default from being stored.
    pub fn forget_hidden_defaults(&mut self) {
        let shown: HashSet<String> = (self.new_tables.iter())
            .flat_map(|table| {
                let with_default = table.columns.iter().filter(|column| column.default.is_some());
                with_default.map(|column| StateRecord::default_key(table.id, table.version, column.id))
            })
            .collect();
        // They become deletions and keep their places, which the boundaries count on.
        let hidden = self.state.iter_mut().filter(|record| record.holds_default() && !shown.contains(&record.key));
        hidden.for_each(|record| record.value = None);
    }
}

/// The row images of one table version, as columns. An update has two images.
#[derive(Clone, Debug)]
pub struct Block {
    pub table: Arc<Table>,
    /// Parallel to `table.columns`.
    pub columns: Vec<ColumnData>,
}

impl Block {
    pub fn new(table: Arc<Table>) -> Self {
        let columns = table.columns.iter().map(|column| ColumnData::new(&column.data_type)).collect();
        Self { table, columns }
    }

    pub fn images(&self) -> usize {
        self.columns.first().map_or(0, ColumnData::len)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Has an after image.
    Insert,
    /// Has both images. A key change is one update; formats split it.
    Update,
    /// Has a before image.
    Delete,
    /// Has no image.
    Truncate,
    /// A snapshot row. Has an after image.
    Read,
}

impl Op {
    /// The letter that every format uses.
    pub fn letter(self) -> &'static str {
        match self {
            Self::Insert => "c",
            Self::Update => "u",
            Self::Delete => "d",
            Self::Truncate => "t",
            Self::Read => "r",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub op: Op,
    /// Index into [`Batch::blocks`].
    pub block: u32,
    /// Images in that block. Each image belongs to one change, and they rise with the changes.
    pub before: Option<u32>,
    pub after: Option<u32>,
    /// Index into [`Batch::transactions`].
    pub transaction: u32,
    /// The source change's place in its transaction, from 1. Rows that a plugin makes of one share it.
    pub sequence: u64,
    pub scn: Scn,
    /// Milliseconds since 1970 in UTC.
    pub time: i64,
    /// For messages. A snapshot row has the default.
    pub place: RedoId,
    /// `THREAD#` and `RS_ID` as LogMiner reported them.
    pub thread: u16,
    pub rs_id: Option<RedoAddress>,
    /// The real ROWID where redo has it, else the placeholder that it shows.
    pub row_id: Option<RowId>,
    /// Whether the change's first row showed a placeholder, which is what Debezium reports.
    pub row_id_came_late: bool,
    /// Whether the change wrote a value that redo does not give, as a partial write of a LOB does.
    pub has_unknown_write: bool,
    pub routing: Option<Arc<Routing>>,
    pub origins: ImageOrigins,
}

impl Change {
    /// Where the source has it, for messages.
    pub fn place_text(&self) -> String {
        match self.place.record() {
            Some(_) => self.place.to_string(),
            None => format!("SCN {} ({})", self.scn, self.place),
        }
    }
}

/// One of a change's two images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// Which image of the source's change each image was made from. They differ from the default where a plugin has made,
/// for example, a delete of an insert.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageOrigins {
    pub before: Side,
    pub after: Side,
}

impl Default for ImageOrigins {
    fn default() -> Self {
        Self { before: Side::Before, after: Side::After }
    }
}

/// Where plugins send a change, and what they add to its records.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Routing {
    /// Instead of the table's own topic. It is a plugin's text: the sink checks it.
    pub topic: Option<String>,
    pub headers: Vec<(String, Vec<u8>)>,
}

/// A committed transaction, or a snapshot chunk, or the part of one that a batch holds.
#[derive(Clone, Debug, Default)]
pub struct Transaction {
    /// `None` for a snapshot chunk.
    pub id: Option<TransactionId>,
    pub order: CommitOrder,
    /// The first change's SCN and time.
    pub start_scn: Scn,
    pub start_time: i64,
    pub commit_scn: Scn,
    pub commit_time: i64,
    pub user: Option<Arc<str>>,
    /// Whether this batch holds the transaction's first and last change.
    pub begins_here: bool,
    pub ends_here: bool,
}

/// Sorts as transactions are delivered, which commit SCNs alone do not: they tie and step back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommitOrder {
    /// The highest commit SCN so far.
    pub scn: Scn,
    /// Counts the transactions delivered since `scn` last rose.
    pub tie: u64,
}

impl CommitOrder {
    /// The order of the transaction after this one.
    #[must_use]
    pub fn next(self, commit_scn: Scn) -> Self {
        if commit_scn > self.scn { Self { scn: commit_scn, tie: 0 } } else { Self { tie: self.tie + 1, ..self } }
    }
}

/// Keys under which a partition holds rows that their table does not have there. A repair has them deleted.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StaleKeys {
    pub table: TableName,
    pub topic: String,
    pub partition: i32,
    /// The partition was compared up to this offset. A key that has a record from here on is not deleted.
    pub compared_to: i64,
    /// In hex, the bytes that name the schema of the keys' last values.
    pub value_frame: String,
    /// The keys' bytes, in hex.
    pub keys: Vec<String>,
}

/// An old key can hold a value that is hidden by now.
impl std::fmt::Debug for StaleKeys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} stale keys in {}", self.keys.len(), self.topic)
    }
}

/// A change that a plugin failed on: its position and the error, never its row.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    pub plugin: String,
    pub table: TableName,
    pub op: Op,
    pub scn: Scn,
    pub commit_scn: Scn,
    pub transaction: Option<TransactionId>,
    pub place: RedoId,
    pub code: Code,
    pub error: String,
    /// A sealed [`DroppedRows`](crate::DroppedRows), if there is a `state_key`.
    pub sealed_key: Option<Vec<u8>>,
}

/// Something for the ops topic. It holds names, positions and counts, never SQL text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// `start`, `stop`, `ddl`, `snapshot`, `reload`, `stall`, `quarantine`, `publication`, `repair`, `undo`.
    pub kind: String,
    pub table: Option<String>,
    pub detail: String,
}

impl Event {
    pub fn new(kind: &str, table: Option<&TableName>, detail: impl Into<String>) -> Self {
        Self { kind: kind.to_owned(), table: table.map(TableName::to_string), detail: detail.into() }
    }

    pub fn is_stop(&self) -> bool {
        self.kind == "stop"
    }
}
