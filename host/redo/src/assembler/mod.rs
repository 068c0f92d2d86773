//! Joins the parts: rows go to their transactions, and commits go to batches with their checkpoint.

mod batcher;
mod commit;
mod gates;
mod intake;
mod open;
mod pieces;
mod position;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use orefine_model::metrics::Metrics;
use orefine_model::settings::{Size, TableFilter};
use orefine_model::{
    Assembly, Batch, CharacterSets, Database, Error, Event, ObjectId, OpenTransaction, Progress, RedoRow, Reselect,
    Result, Scn, SnapshotChunk, StateRecord, StoredState, Table, TableDefinition, TableName, TransactionId,
};

use crate::change::{Cells, Scratch, Version};
use crate::journal::{Journal, Versions};
use crate::layout::Catalog;
use crate::transaction::Transaction;
use crate::{BufferConfig, Checkpoint, Spill};
use batcher::Batcher;
use commit::Commit;
use gates::Gates;
use open::Open;
use pieces::Pieces;
use position::Position;

/// A column's offsets have 32 bits, and a batch can pass its size by one statement.
const LARGEST_BATCH: Size = Size::mib(1024);

pub struct Options {
    pub database: Database,
    pub tables: TableFilter,
    pub buffer: BufferConfig,
    pub spill: Arc<Spill>,
    /// If not, every LOB is published as not in redo.
    pub lobs: bool,
    /// The users whose transactions are left out, in any case.
    pub exclude_users: Vec<String>,
    /// Whether a fault of one table sets that table aside, instead of stopping all.
    pub quarantine: bool,
    pub reselect: Option<Box<dyn Reselect>>,
    pub metrics: Arc<Metrics>,
}

impl Options {
    /// Every table, user and LOB of a source whose rows are in order.
    pub fn new(spill: Arc<Spill>) -> Self {
        Self {
            database: Database { rows_are_ordered: true, ..Database::default() },
            tables: TableFilter::default(),
            buffer: BufferConfig::default(),
            spill,
            lobs: true,
            exclude_users: Vec::new(),
            quarantine: false,
            reselect: None,
            metrics: Arc::default(),
        }
    }
}

pub struct Assembler {
    catalog: Catalog,
    /// Every table version that a buffered change may have.
    versions: Versions,
    pieces: Pieces,
    open: Open,
    /// Commits that came before the half-sent transaction that a restart must finish first.
    held: Vec<(Box<Transaction>, Commit)>,
    position: Position,
    journal: Option<Journal>,
    /// The newest row's time, and whether the rows so far end with a whole redo record.
    now: i64,
    is_between_records: bool,
    gates: Gates,
    batcher: Batcher,
    output: Box<dyn FnMut(Batch) -> Result<()> + Send>,
    spill: Spill,
    lobs: bool,
    rows_are_ordered: bool,
    scratch: Scratch,
    cells: Cells,
    health: Health,
    metrics: Arc<Metrics>,
}

enum Health {
    Sound,
    /// No more rows are taken, but what committed before the fault can still be sent.
    Stopped(Error),
    /// A batch was lost, so no later checkpoint may be sent.
    Broken(Error),
}

impl Assembler {
    /// Goes on from `state`. The source then pushes every row from the stored resume address again.
    pub fn new(
        options: Options,
        state: &StoredState,
        output: Box<dyn FnMut(Batch) -> Result<()> + Send>,
    ) -> Result<Self> {
        let Options { database, tables, buffer, spill, lobs, exclude_users, quarantine, reselect, metrics } = options;
        if buffer.batch_size > LARGEST_BATCH {
            return Err(Error::usage(format!("`batch_size` in [buffer] is more than {LARGEST_BATCH}")));
        }
        let position = Position::recover(Checkpoint::read(state)?, &database.identity)?;
        let catalog = Catalog::new(tables, state)?;
        let mut recovered = Journal::recover(buffer.journal.as_ref(), state, &spill)?;
        recovered.versions.extend(catalog.tables().into_iter().map(|table| (Version::of(&table), table)));
        let mut open = Open::new(Spill::clone(&spill), buffer.memory, exclude_users);
        recovered.transactions.into_iter().for_each(|transaction| open.insert(Box::new(transaction)));
        let mut batcher = Batcher::new(&buffer, lobs, reselect);
        batcher.batch.state = recovered.deletions;
        Ok(Self {
            position,
            journal: recovered.journal,
            now: 0,
            is_between_records: false,
            catalog,
            versions: recovered.versions,
            pieces: Pieces::default(),
            open,
            held: Vec::new(),
            gates: Gates::recover(state, quarantine, metrics.clone())?,
            batcher,
            output,
            spill: Spill::clone(&spill),
            lobs,
            rows_are_ordered: database.rows_are_ordered,
            scratch: Scratch::default(),
            cells: Cells::default(),
            health: Health::Sound,
            metrics,
        })
    }

    /// Runs a step that moves the position, unless an earlier one failed.
    #[inline]
    fn step(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if let Health::Stopped(error) | Health::Broken(error) = &self.health {
            return Err(error.clone());
        }
        step(self).map_err(|error| {
            let error = self.open.explain(error);
            if matches!(self.health, Health::Sound) {
                self.health = Health::Stopped(error.clone());
            }
            error
        })
    }

    /// Sends the batch, with the state that holds once it is delivered.
    fn send(&mut self, is_flush: bool) -> Result<()> {
        if let Health::Broken(error) = &self.health {
            return Err(error.clone());
        }
        let mut batch = self.batcher.take();
        if self.open.is_survey_due(batch.changes.len()) || is_flush || self.position.needs_survey() {
            let held = self.held.iter().map(|(transaction, _)| &transaction.pins);
            self.position.survey(self.open.all().map(|open| &open.pins).chain(self.pieces.pins()).chain(held));
            self.open.report(&self.metrics.buffer);
        }
        batch.more_follows = !is_flush;
        batch.mark = self.position.checkpoint().to_mark();
        batch.new_tables = self.catalog.take_new_tables();
        batch.state.extend(self.catalog.take_state(batch.mark.resume_scn));
        (self.output)(batch).inspect_err(|error| self.health = Health::Broken(error.clone()))
    }

    fn journal_long_transactions(&mut self) -> Result<()> {
        let Some(journal) = self.journal.as_ref().filter(|_| self.is_between_records) else { return Ok(()) };
        // While no row comes, only the source knows the database's time.
        let now = self.now.max(self.metrics.source.mined_through_time.get() as i64);
        let mut due: Vec<_> = self.open.all().filter(|open| journal.is_due(open, now)).map(|open| open.id).collect();
        while let (Some(&id), Some(journal)) = (due.last(), &mut self.journal) {
            let state = &mut self.batcher.batch.state;
            let write = |open: &mut Transaction| {
                self.position.earlier_spans(id).for_each(|span| open.pins.widen(span));
                journal.write(open, &self.versions, state)
            };
            if self.open.change(id, write)? {
                due.pop();
            }
            if crate::journal::fills_batch(&self.batcher.batch.state) {
                self.send(false)?;
            }
        }
        Ok(())
    }

    fn send_if_any_changes(&mut self) -> Result<()> {
        if self.batcher.batch.changes.is_empty() { Ok(()) } else { self.send(false) }
    }
}

impl Assembly for Assembler {
    fn set_character_sets(&mut self, container: Option<u32>, sets: &CharacterSets) -> Result<()> {
        self.catalog.set_character_sets(container, sets)
    }

    fn define_by_script(&mut self, script: &str, origin: &str) -> Result<()> {
        self.catalog.define_by_script(script, origin)
    }

    fn define(&mut self, definition: TableDefinition) -> Result<()> {
        self.catalog.define(definition)
    }

    fn map_object(&mut self, object: ObjectId, table: &TableName) -> Result<()> {
        self.catalog.map_object(object, table)
    }

    fn tables(&self) -> Vec<Arc<Table>> {
        self.catalog.tables()
    }

    fn objects(&self) -> Vec<ObjectId> {
        self.catalog.objects()
    }

    fn start_after(&mut self, scn: Scn) {
        self.catalog.start_after(scn);
        self.position.start_after(scn);
    }

    fn row(&mut self, row: &RedoRow<'_>) -> Result<()> {
        self.step(|this| {
            this.take_row(row)?;
            (this.now, this.is_between_records) = (row.time, this.rows_are_ordered);
            // A floor inside a statement would have a restart read its last pieces alone.
            if this.rows_are_ordered && this.pieces.is_empty() {
                this.position.pass(row);
            }
            if this.batcher.is_full() { this.send(false) } else { Ok(()) }
        })
    }

    fn progress(&mut self, progress: &Progress) -> Result<()> {
        self.is_between_records = true;
        self.step(|this| this.position.advance(progress))
    }

    fn snapshot(&mut self, chunk: SnapshotChunk) -> Result<()> {
        self.step(|this| {
            this.send_if_any_changes()?;
            if chunk.is_first {
                this.gates.release(&chunk.table, &mut this.batcher.batch);
            }
            let order = this.position.next_order(chunk.scn);
            if this.batcher.add_snapshot(chunk, order) {
                this.position.set_order(order);
            }
            this.send(false)
        })
    }

    fn suppress_through(&mut self, table: &TableName, scn: Scn) {
        self.gates.suppress_through(table, scn);
    }

    fn quarantined(&self) -> Vec<TableName> {
        self.gates.quarantined(&self.catalog)
    }

    fn store(&mut self, record: StateRecord) {
        self.batcher.batch.state.push(record);
    }

    fn announce(&mut self, event: Event) {
        self.batcher.batch.events.push(event);
    }

    fn open_transactions(&self) -> Vec<OpenTransaction> {
        self.open.describe()
    }

    fn release_orphan(&mut self, id: TransactionId) -> Result<()> {
        self.step(|this| {
            this.release(id);
            Ok(())
        })
    }

    fn flush(&mut self) -> Result<()> {
        // A first start that failed before it had a position must store nothing, not even its layouts.
        if !self.rows_are_ordered && !self.position.is_placed() && self.batcher.batch.changes.is_empty() {
            return Ok(());
        }
        let journaled =
            if matches!(self.health, Health::Sound) { self.step(Self::journal_long_transactions) } else { Ok(()) };
        self.send(true).and(journaled)
    }
}
