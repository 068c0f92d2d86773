//! One table's snapshot: which chunks come next, and what each outcome means.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use orefine_model::{ColumnId, Error, Result, Scn, Table};

use super::Condition;
use super::chunk::{Chunk, Job, Target};
use super::progress::{Place, TableProgress};
use crate::oracle::catalog::ListedTable;
use crate::oracle::codes;
use crate::oracle::fault::{Class, Fault};
use crate::oracle::sql::{Extras, Range};

/// Statistics can be missing or leave LOBs out, so the first chunk is a small one.
const FIRST_ROWS: u64 = 1000;
const MOST_ROWS: u64 = 200_000;
const USUAL_ROW_SIZE: u64 = 200;
/// After this many, a table that cannot be read is not merely in the middle of a DDL.
const MOST_REFUSALS: u32 = 6;

pub struct Task {
    pub progress: TableProgress,
    pub place: Place,
    pub expected_rows: u64,
    has_row_ids: bool,
    row_size: u64,
    chunk_rows: u64,
    /// For a keyless table: where the ranges that are left end, the last one apart.
    pub marks: Option<VecDeque<String>>,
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
            marks: None,
            awaits_stream: Scn(0),
            retry_at: Instant::now(),
            waits: 0,
            failures: 0,
            failing_since: None,
        }
    }

    /// The one SCN of a keyless table whose first chunk is sent. No later commit may pass until the last is.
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
            (self.place.key, self.place.after, self.marks) = (key, None, None);
        }
        has_changed
    }

    pub fn target(&self, table: &Arc<Table>, scn: Scn, lobs: bool) -> Result<Target> {
        let condition = self.place.condition.as_deref().map(|text| parse_condition(text, table)).transpose()?;
        Ok(Target {
            table: table.clone(),
            scn,
            condition: condition.map(Arc::new),
            extras: Extras { lobs, row_ids: self.has_row_ids },
        })
    }

    pub fn range(&self) -> Range {
        Range { after: self.place.after.clone(), through: None }
    }

    /// The rows in each range of a keyless table.
    pub fn rows_between_marks(&self, chunk_size: u64) -> u64 {
        (chunk_size / self.row_size).clamp(1, MOST_ROWS)
    }

    /// Up to `slots` jobs, for consecutive chunks.
    pub fn jobs(&self, target: &Target, slots: usize, chunk_size: u64) -> Vec<Job> {
        let most_rows = self.chunk_rows.min(self.rows_between_marks(chunk_size));
        let job = |range, skip| Job { target: target.clone(), range, skip, most_rows, most_bytes: 2 * chunk_size };
        let Some(marks) = &self.marks else {
            // Most tables are small, and need no second job.
            let slots = if self.place.after.is_some() { slots as u64 } else { 1 };
            return (0..slots).map(|index| job(self.range(), index * most_rows)).collect();
        };
        let starts = [self.place.after.clone()].into_iter().chain(marks.iter().map(|mark| Some(vec![mark.clone()])));
        let ends = marks.iter().cloned().map(Some).chain([None]);
        starts.zip(ends).take(slots).map(|(after, through)| job(Range { after, through }, 0)).collect()
    }

    /// Moves past a chunk. Returns whether the round's next chunk of this table joins on to it.
    pub fn pass(&mut self, job: &Job, chunk: &Chunk) -> bool {
        let rows = chunk.row_ids.len() as u64;
        (self.failures, self.failing_since) = (0, None);
        self.progress.first_scn.get_or_insert(job.target.scn);
        self.progress.rows += rows;
        self.progress.is_done = chunk.ends_range && job.range.through.is_none();
        self.place.after = chunk.last.clone().or(self.place.after.take());
        if let Some(size) = chunk.size.checked_div(rows) {
            self.row_size = size.max(1);
            self.chunk_rows = (2 * job.most_rows).min(MOST_ROWS);
        }
        match &mut self.marks {
            Some(marks) if chunk.ends_range => {
                self.place.after = marks.pop_front().map(|mark| vec![mark]);
                true
            }
            Some(_) => false,
            None => rows == job.most_rows,
        }
    }

    /// Prepares another try after `fault`, with the database at `now`, or gives the error that stops the pipeline.
    pub fn recover(&mut self, fault: Fault, now: Scn, patience: Duration) -> Result<()> {
        let table = self.progress.table.clone();
        if !matches!(fault.class, Class::TooOld | Class::TableChanged) {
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
        let is_hopeless = fault.class == Class::TableChanged && self.failures > MOST_REFUSALS;
        if is_hopeless || self.failing_since.get_or_insert_with(Instant::now).elapsed() > patience {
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
        self.marks = None;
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
