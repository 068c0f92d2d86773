//! Sends a window's steps as changes, a batch of keys at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use orefine_model::{Cell, ColumnData, KeyValue, Op, RedoId, Result, RowId, TableId, Transaction};
use orefine_outlet::{ChangeHeader, TransactionSize};

use super::checkpoint::{Commit, LogDetail, PollPosition};
use super::images::{Images, Row};
use super::roster::Watch;
use super::steps::{KeyStep, Phase, SortedSteps};
use super::{Poller, keys};
use crate::oracle::fault::OracleFault;
use crate::oracle::reselect::ROWS_PER_QUERY;

/// How the sending of a window ended.
pub enum Ending {
    Complete,
    Stopped,
    /// A table could not be read as of an SCN.
    OutOfReach(Arc<Watch>, OracleFault),
}

/// The transaction that the outlet has begun.
struct Sending {
    commit: Commit,
    /// The changes so far, also those that an earlier try sent.
    changes: u64,
    /// The last change that an earlier try sent.
    sent_through: Option<RedoId>,
}

impl Poller<'_> {
    /// Goes on after what the checkpoint has as sent, and keeps that up to date.
    pub(super) fn send_window(&mut self, mut steps: SortedSteps) -> Result<Ending> {
        let last = self.checkpoint.last_sent();
        let is_due = |step: &KeyStep| {
            last.is_none_or(|last| step.commit > last.commit || (step.commit == last.commit && last.through.is_some()))
        };
        let (mut sending, mut next) = (None::<Sending>, steps.next()?);
        while next.is_some() {
            if self.link.stop.is_requested() {
                return Ok(Ending::Stopped);
            }
            let mut batch = Vec::new();
            while let Some(step) = next.take_if(|_| batch.len() < ROWS_PER_QUERY) {
                batch.extend(Some(step).filter(is_due));
                next = steps.next()?;
            }
            let mut tables: BTreeMap<TableId, (Arc<Watch>, Images)> = BTreeMap::new();
            for step in &batch {
                let Some(watch) = self.roster.get(step.table).filter(|_| !tables.contains_key(&step.table)) else {
                    continue;
                };
                let own: Vec<_> = batch.iter().enumerate().filter(|(_, other)| other.table == step.table).collect();
                let has_before = matches!(self.detail_of(step.table), LogDetail::Commits | LogDetail::Merged);
                let read = |session: &_| Images::read(session, self.context, &watch, &own, has_before);
                match self.tables.reader.run_for(&watch.table.name, &self.link.stop, read) {
                    Ok(images) => tables.insert(step.table, (watch, images)),
                    Err(fault) if fault.is_out_of_reach() => return Ok(Ending::OutOfReach(watch, fault)),
                    Err(fault) => return Err(watch.explain(fault)),
                };
            }
            for (index, step) in batch.iter().enumerate() {
                let sending_now = match &mut sending {
                    Some(sending) => sending,
                    none => {
                        let count = batch[index..].iter().take_while(|later| later.commit == step.commit).count();
                        none.insert(self.begin(step, count as u64)?)
                    }
                };
                if let Some((watch, images)) = tables.get(&step.table) {
                    self.send_step(sending_now, watch, step, (images.before.get(index), images.after.get(index)))?;
                }
                if batch.get(index + 1).or(next.as_ref()).is_none_or(|later| later.commit != step.commit) {
                    sending = None;
                    self.checkpoint.note_sent(step.commit, None);
                    self.outlet.end()?;
                }
            }
        }
        Ok(Ending::Complete)
    }

    fn begin(&mut self, first: &KeyStep, changes: u64) -> Result<Sending> {
        let commit = first.commit;
        let sent_through = self.checkpoint.last_sent().filter(|last| last.commit == commit).and_then(|it| it.through);
        let transaction = Transaction {
            id: Some(commit.transaction),
            start_scn: commit.scn,
            start_time: first.time,
            commit_scn: commit.scn,
            commit_time: first.time,
            begins_here: sent_through.is_none(),
            ..Transaction::default()
        };
        let position = PollPosition { checkpoint: self.checkpoint.clone(), sending: Some(commit) };
        self.outlet.begin(transaction, TransactionSize { changes, bytes: 0 }, Arc::new(position))?;
        Ok(Sending { commit, changes: 0, sent_through })
    }

    fn send_step(
        &mut self,
        sending: &mut Sending,
        watch: &Watch,
        step: &KeyStep,
        (mut before, mut after): (Option<Row<'_>>, Option<Row<'_>>),
    ) -> Result<()> {
        let table = &watch.table;
        if step.phase != Phase::Whole {
            let message_key = self.outlet.message_key(table);
            let stays =
                before.zip(after).is_some_and(|(old, new)| message_key.iter().all(|&it| old.cell(it) == new.cell(it)));
            match (step.phase, stays) {
                (Phase::Leaving, true) => return Ok(()),
                (Phase::Leaving, false) => after = None,
                (_, false) => before = None,
                (_, true) => {}
            }
        }
        let is_resent = matches!(self.detail_of(table.id), LogDetail::Rows | LogDetail::WholeLog);
        let op = match (before, after) {
            (_, Some(_)) if is_resent => Op::Read,
            (None, None) if !is_resent => return Ok(()),
            (None, Some(_)) => Op::Insert,
            (Some(_), Some(_)) => Op::Update,
            (_, None) => Op::Delete,
        };
        sending.changes += 1;
        if Some(step.place()) <= sending.sent_through {
            return Ok(());
        }
        let only_key = (before.is_none() && after.is_none()).then(|| keys::decode(&step.key));
        let row_id = match only_key.as_deref() {
            Some([KeyValue::Text(row_id)]) if table.key.is_empty() => RowId::parse(row_id.as_bytes()),
            _ => after.or(before).and_then(|row| row.row_id),
        };
        let header = ChangeHeader {
            op,
            sequence: sending.changes,
            scn: step.commit.scn,
            time: step.time,
            place: step.place(),
            thread: 0,
            rs_id: None,
            row_id,
            row_id_came_late: false,
            has_unknown_write: false,
        };
        self.outlet.change(table, header, |columns| match &only_key {
            Some(key) => write_key(&table.key, key, columns),
            None => before.into_iter().chain(after).map(|row| row.write(columns)).sum(),
        })?;
        self.checkpoint.note_sent(sending.commit, Some(step.place()));
        Ok(())
    }
}

/// Appends an image that has nothing but the key.
fn write_key(key_columns: &[usize], key: &[KeyValue], columns: &mut [ColumnData]) -> u64 {
    for (index, column) in columns.iter_mut().enumerate() {
        let place = key_columns.iter().position(|&column| column == index);
        column.push(place.map_or(Cell::NotInRedo, |place| Cell::Value(key[place].as_value())));
    }
    size_of_val(key) as u64
}
