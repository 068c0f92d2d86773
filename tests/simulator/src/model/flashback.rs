//! The past of a table as a version query shows it, and commits that a crash takes back.

use std::sync::Arc;

use super::table::ROWS_A_BLOCK;
use super::{Commit, Database, Op, Row, RowId, Table, TableId, Tx};

/// A row of `VERSIONS BETWEEN`.
pub struct Version<'a> {
    pub row: &'a Arc<Row>,
    /// `None` for a version that is older than the range, or where the database has lost track.
    pub made_by: Option<(Op, &'a Commit)>,
}

impl Database {
    /// Both bounds are in the range. A delete shows the values that the row had.
    pub fn versions(&self, table: TableId, from: u64, to: u64) -> Vec<Version<'_>> {
        let mut versions = vec![];
        for slot in &self.table(table).slots {
            let mut earlier = None;
            for (index, (scn, row)) in slot.history.iter().enumerate().take_while(|(_, (scn, _))| *scn <= to) {
                let op = match (earlier, row) {
                    (None, _) => Op::Insert,
                    (Some(_), Some(_)) => Op::Update,
                    (Some(_), None) => Op::Delete,
                };
                let has_ended = slot.history.get(index + 1).is_some_and(|(next, _)| *next <= from);
                if *scn >= from {
                    let commit = slot.authors.iter().find(|(at, _)| *at == index).and_then(|(_, xid)| {
                        self.commits.iter().rfind(|commit| commit.xid == *xid && !self.settings.versions_lack_scns)
                    });
                    let made_by = commit.map(|commit| (op, commit));
                    versions.extend(row.as_ref().or(earlier).map(|row| Version { row, made_by }));
                } else if !has_ended {
                    versions.extend(row.as_ref().map(|row| Version { row, made_by: None }));
                }
                earlier = row.as_ref();
            }
        }
        versions
    }

    /// The committed rows that a query `AS OF SCN` sees, each with its ROWID.
    pub fn rows_as_of(&self, table: TableId, scn: u64) -> Vec<(RowId, Arc<Row>)> {
        self.table(table).rows_as_of(scn).map(|(slot, row)| (RowId { table, slot }, row.clone())).collect()
    }

    /// `ORA_ROWSCN`.
    pub fn row_scn(&self, row: RowId) -> u64 {
        self.table(row.table).block_scn(row.slot)
    }

    /// Runs `work`, whose commits are visible at once and reach the disk only with a later one.
    pub fn without_waiting_for_commits<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let durable = self.durable_scn;
        self.advance();
        let result = work(self);
        self.durable_scn = durable;
        result
    }

    /// Open transactions are rolled back, and the commits that were not on disk never happened. Redo keeps them, so
    /// this is not for a test that mines.
    pub fn crash(&mut self) {
        self.open.keys().copied().collect::<Vec<Tx>>().into_iter().for_each(|tx| self.rollback(tx));
        self.lose_sequence_caches();
        let durable = self.durable_scn;
        self.commits.retain(|commit| commit.scn <= durable);
        for table in &mut self.tables {
            table.full_below = 0;
            for slot in &mut table.slots {
                slot.history.retain(|(scn, _)| *scn <= durable);
                slot.authors.retain(|(index, _)| *index < slot.history.len());
                slot.current = slot.history.last().and_then(|(_, row)| row.clone());
            }
        }
    }
}

impl Table {
    /// Without ROWDEPENDENCIES, `ORA_ROWSCN` is that of the last commit on any row of the block.
    pub(crate) fn block_scn(&self, slot: usize) -> u64 {
        let block = self.slots[slot - slot % ROWS_A_BLOCK..].iter().take(ROWS_A_BLOCK);
        block.filter_map(|slot| slot.history.last()).map(|(scn, _)| *scn).max().unwrap_or(0)
    }
}
