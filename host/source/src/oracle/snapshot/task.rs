//! One table's snapshot: which chunks come next, and what each outcome means.

use std::sync::Arc;
use std::time::{Duration, Instant};

use orefine_model::{ColumnId, Error, Result, RowId, Scn, Table};

use super::Condition;
use super::chunk::{Chunk, ChunkTarget, Job};
use super::progress::{Place, TableProgress};
use super::ranges::{ChunkBoundaries, RowAddress, RowIdRange, Unread};
use super::storage::{self, Segments};
use crate::oracle::catalog::ListedTable;
use crate::oracle::codes;
use crate::oracle::fault::{Attempt, Class, OracleFault};
use crate::oracle::session::Session;
use crate::oracle::sql::{Extras, Range};

/// Statistics can be missing or leave LOBs out, so the first chunk is a small one.
const FIRST_ROWS: u64 = 1000;
const MOST_ROWS: u64 = 200_000;
const USUAL_ROW_SIZE: u64 = 200;
/// After this many, a table that cannot be read is not merely in the middle of a DDL.
const MOST_REFUSALS: u32 = 6;
/// Chunks that are read out of turn split the unread ROWIDs, which are stored with every chunk. This many ranges
/// take about 50 KB there.
const MOST_RANGES: usize = 256;

pub struct Task {
    pub progress: TableProgress,
    pub place: Place,
    pub expected_rows: u64,
    has_row_ids: bool,
    row_size: u64,
    chunk_rows: u64,
    /// Whether [`Self::prepare`] has chosen how to cut the table.
    pub is_prepared: bool,
    boundaries: ChunkBoundaries,
    /// The chunks that a commit waits for, since it changes rows in them.
    awaited: Vec<RowIdRange>,
    /// How often the table's rows have got new ROWIDs under the snapshot.
    moves: u32,
    /// The layout may be out of date until mining has reached this SCN.
    pub awaits_stream: Scn,
    pub retry_at: Instant,
    /// How often open transactions have held it up.
    pub waits: u32,
    failures: u32,
    failing_since: Option<Instant>,
}

impl Task {
    pub fn new(progress: TableProgress, place: Place, listed: Option<&ListedTable>) -> Self {
        Self {
            expected_rows: listed.map_or(0, |listed| listed.rows.saturating_sub(progress.rows)),
            has_row_ids: listed.is_none_or(|listed| !listed.is_index_organized),
            row_size: listed.map(|listed| listed.row_size).filter(|&size| size > 0).unwrap_or(USUAL_ROW_SIZE),
            progress,
            place,
            chunk_rows: FIRST_ROWS,
            is_prepared: false,
            boundaries: ChunkBoundaries::default(),
            awaited: Vec::new(),
            moves: 0,
            awaits_stream: Scn(0),
            retry_at: Instant::now(),
            waits: 0,
            failures: 0,
            failing_since: None,
        }
    }

    /// The one SCN of a keyless table whose first chunk is sent.
    pub fn fixed_scn(&self) -> Option<Scn> {
        self.progress.first_scn.filter(|_| self.place.key.is_empty())
    }

    /// Starts over if a DDL has changed the key that the position is in. Returns whether one has.
    pub fn follow_key(&mut self, table: &Table) -> bool {
        let key: Vec<ColumnId> = table.key.iter().map(|&index| table.columns[index].id).collect();
        let has_changed = key != self.place.key;
        if has_changed {
            if self.progress.first_scn.take().is_some() {
                tracing::warn!("the key of {} has changed, so its snapshot starts again", table.name);
                self.progress.suppresses = false;
            }
            self.place.key = key;
            self.rewind();
        }
        has_changed
    }

    /// Starts over, since rows that were unread may now have ROWIDs in a range that was read.
    pub fn follow_move(&mut self) {
        tracing::warn!("the rows of {} have got new ROWIDs, so its snapshot starts again", self.progress.table);
        self.moves += 1;
        self.rewind();
    }

    fn rewind(&mut self) {
        (self.place.after, self.place.unread, self.place.segments) = (None, None, None);
        self.awaited.clear();
        self.is_prepared = false;
    }

    /// Chooses between ranges of the key and of ROWIDs, unless the snapshot has begun, and cuts the latter.
    pub fn prepare(&mut self, session: &Session, table: &Table, chunk_size: u64) -> Attempt<()> {
        if self.place.after.is_none() && self.place.unread.is_none() {
            // A table that is moved again and again would never be finished by its ROWIDs.
            let may_choose = !table.key.is_empty() && self.has_row_ids && self.moves < 2;
            if may_choose && storage::needs_row_id_ranges(session, table)? {
                self.place.segments = Some(Segments::read(session, &table.name)?);
            }
            if table.key.is_empty() || self.place.segments.is_some() {
                self.place.unread = Some(Unread::above(RowAddress::LOWEST));
            }
        }
        if self.place.unread.is_some() {
            self.boundaries = storage::boundaries(session, &table.name, chunk_size)?;
        }
        self.is_prepared = true;
        Ok(())
    }

    /// Notes that a commit changes a row, which must be sent before it. With no ROWID it could be any row.
    pub fn await_row(&mut self, row_id: Option<RowId>) {
        match (row_id.map(RowAddress::from), &self.place.unread) {
            (Some(row), Some(unread)) if !unread.contains(row) => {}
            (Some(row), _) if self.awaited.iter().any(|range| range.contains(row)) => {}
            (Some(row), _) if self.awaited.len() < MOST_RANGES => self.awaited.push(self.boundaries.around(row)),
            _ => self.awaited = vec![RowIdRange::ALL],
        }
    }

    pub fn has_awaited_rows(&self) -> bool {
        !self.awaited.is_empty()
    }

    pub fn target(&self, table: &Arc<Table>, scn: Scn, lobs: bool) -> Result<ChunkTarget> {
        let condition = self.place.condition.as_deref().map(|text| parse_condition(text, table)).transpose()?;
        Ok(ChunkTarget {
            table: table.clone(),
            scn,
            condition: condition.map(Arc::new),
            extras: Extras { lobs, row_ids: self.has_row_ids },
            segments: self.place.segments,
        })
    }

    /// Up to `slots` jobs, for the chunks that come next.
    pub fn jobs(&self, target: &ChunkTarget, slots: usize, chunk_size: u64) -> Vec<Job> {
        let most_rows = self.chunk_rows.min((chunk_size / self.row_size).clamp(1, MOST_ROWS));
        let job = |range, skip| Job { target: target.clone(), range, skip, most_rows, most_bytes: 2 * chunk_size };
        let Some(unread) = &self.place.unread else {
            // Most tables are small, and need no second job.
            let slots = if self.place.after.is_some() { slots as u64 } else { 1 };
            return (0..slots).map(|index| job(Range::AfterKey(self.place.after.clone()), index * most_rows)).collect();
        };
        let is_in_turn = self.awaited.is_empty() || unread.ranges().len() >= MOST_RANGES;
        let due = if is_in_turn { &[RowIdRange::ALL][..] } else { &self.awaited };
        let chunks = due.iter().flat_map(|&range| unread.within(range)).flat_map(|range| self.boundaries.cut(range));
        chunks.take(slots).map(|range| job(Range::RowIds(range), 0)).collect()
    }

    /// Moves past a chunk. Returns whether the round's next chunk of this table can follow it.
    pub fn pass(&mut self, job: &Job, chunk: &Chunk) -> bool {
        let rows = chunk.row_ids.len() as u64;
        (self.failures, self.failing_since) = (0, None);
        self.progress.first_scn.get_or_insert(job.target.scn);
        self.progress.rows += rows;
        if let Some(size) = chunk.size.checked_div(rows) {
            self.row_size = size.max(1);
            self.chunk_rows = (2 * job.most_rows).min(MOST_ROWS);
        }
        let (Range::RowIds(range), Some(unread)) = (&job.range, &mut self.place.unread) else {
            self.progress.is_done = chunk.ends_range;
            self.place.after = chunk.last_key.clone().or(self.place.after.take());
            return rows == job.most_rows;
        };
        let through = match chunk.row_ids.last() {
            Some(&Some(last)) if !chunk.ends_range => last.into(),
            _ => range.through,
        };
        unread.remove(RowIdRange { through, ..*range });
        self.awaited.retain(|&range| unread.within(range).next().is_some());
        self.progress.is_done = unread.ranges().is_empty();
        // What a chunk that ended early has left is a range of its own.
        unread.ranges().len() < MOST_RANGES
    }

    /// Prepares another try after `fault`, with the database at `now`, or gives the error that stops the pipeline.
    pub fn recover(&mut self, fault: OracleFault, now: Scn, time_limit: Duration) -> Result<()> {
        let table = self.progress.table.clone();
        if !fault.is_out_of_reach() {
            return Err(fault.error.at(format!("the snapshot of {table}")));
        }
        if let Some(scn) = self.fixed_scn() {
            let cause = format!("a table with no key can no longer be read as of SCN {scn} ({})", fault.error.cause());
            return Err(Error::new(codes::SNAPSHOT_AGED_OUT, cause)
                .at(format!("the snapshot of {table}"))
                .with_remedy(format!(
                    "raise UNDO_RETENTION or give the table a key, run `orefine snapshot {table}`, and start again"
                )));
        }
        self.failures += 1;
        let is_permanent = fault.class == Class::TableChanged && self.failures > MOST_REFUSALS;
        if is_permanent || self.failing_since.get_or_insert_with(Instant::now).elapsed() > time_limit {
            return Err(Error::new(
                codes::SNAPSHOT_REFUSED,
                format!("the table cannot be read ({})", fault.error.cause()),
            )
            .at(format!("the snapshot of {table}"))
            .with_remedy("run `orefine check`, which tests SELECT and FLASHBACK on each table"));
        }
        tracing::warn!("{}; reading {table} as of a fresh SCN, in smaller chunks", fault.error.cause());
        self.progress.not_before = self.progress.not_before.max(now);
        if fault.class == Class::TableChanged {
            self.awaits_stream = now;
        }
        self.chunk_rows = (self.chunk_rows / 2).max(1);
        self.is_prepared = false;
        self.retry_at = Instant::now() + Duration::from_millis(100 << self.failures.min(7));
        Ok(())
    }
}

pub fn parse_condition(text: &str, table: &Table) -> Result<Condition> {
    Condition::parse(text, table).map_err(|why| {
        Error::new(codes::SNAPSHOT_REFUSED, format!("the `where` is refused: {why}"))
            .at(format!("the snapshot of {}", table.name))
            .with_remedy("correct the `where`; `orefine snapshot` replaces one that is under way")
    })
}
