//! Takes a batch apart by table, runs each table's steps, and restores commit order.

use std::sync::Arc;

use orefine_model::{Batch, Block, Change, Error, Routing};

use super::generation::TablePlan;
use crate::plugin::Plugin;
use crate::step::{self, Casualties, ChangeLog, Row, Rows, sides};

/// `plans` is parallel to the batch's blocks. After a fault, the batch holds only the transactions
/// before the one at fault.
pub(super) fn transform(plugins: &mut [Plugin], plans: &[Arc<TablePlan>], batch: &mut Batch) -> Option<Error> {
    if plans.iter().all(|plan| plan.steps.is_empty()) {
        return None;
    }
    let log = Arc::new(ChangeLog {
        changes: std::mem::take(&mut batch.changes),
        transactions: std::mem::take(&mut batch.transactions),
    });
    let mut casualties = Casualties::default();
    // For each block whose changes must be made anew, its rows.
    let mut reshaped = Vec::new();
    for ((block, plan), part) in batch.blocks.iter_mut().zip(plans).zip(split(&log.changes, plans)) {
        if plan.steps.is_empty() {
            reshaped.push(None);
            continue;
        }
        let (mut rows, mut has_changed) = part.into_rows(block, &log.changes);
        for (plugin, step) in &plan.steps {
            let (output, is_reshaped) = step::run(&mut plugins[*plugin], step, &log, rows, &mut casualties);
            (rows, has_changed) = (output, has_changed || is_reshaped);
        }
        *block = Block { table: plan.output.clone(), columns: std::mem::take(&mut rows.columns) };
        reshaped.push(has_changed.then_some(rows));
    }

    ChangeLog { changes: batch.changes, transactions: batch.transactions } = Arc::unwrap_or_clone(log);
    let stop = casualties.stop.map(|(change, error)| (batch.changes[change as usize].transaction, error));
    if reshaped.iter().any(Option::is_some) {
        batch.changes = merge(std::mem::take(&mut batch.changes), &reshaped);
    }
    stamp(&mut batch.changes, plans);
    casualties.dead_letters.sort_by_key(|(change, _)| *change);
    batch.dead_letters.extend(casualties.dead_letters.into_iter().map(|(_, letter)| letter));

    let (transaction, error) = stop?;
    batch.changes.retain(|change| change.transaction < transaction);
    batch.transactions.truncate(transaction as usize);
    Some(error)
}

/// One block's changes.
#[derive(Default)]
struct Part {
    rows: Vec<Row>,
    images: u32,
    has_gaps: bool,
}

fn split(changes: &[Change], plans: &[Arc<TablePlan>]) -> Vec<Part> {
    let mut parts: Vec<Part> = plans.iter().map(|_| Part::default()).collect();
    for (source, change) in changes.iter().enumerate().filter(|(_, it)| !plans[it.block as usize].steps.is_empty()) {
        assert_eq!(sides(change.op), (change.before.is_some(), change.after.is_some()), "images follow the operation");
        let part = &mut parts[change.block as usize];
        part.rows.push(Row { source: source as u32, op: change.op, routing: change.routing.clone() });
        for image in [change.before, change.after].into_iter().flatten() {
            part.has_gaps |= image != part.images;
            part.images += 1;
        }
    }
    parts
}

impl Part {
    /// Also says whether the images were numbered anew.
    fn into_rows(self, block: &mut Block, changes: &[Change]) -> (Rows, bool) {
        if !self.has_gaps && self.images as usize == block.images() {
            return (Rows::new(self.rows, std::mem::take(&mut block.columns)), false);
        }
        let own = self.rows.iter().map(|row| &changes[row.source as usize]);
        let images = own.flat_map(|change| [change.before, change.after]).flatten().map(|image| image as usize);
        let columns = block.columns.iter().zip(&block.table.columns);
        let columns = columns.map(|(data, column)| data.take(&column.data_type, images.clone())).collect();
        (Rows::new(self.rows, columns), true)
    }
}

fn merge(changes: Vec<Change>, reshaped: &[Option<Rows>]) -> Vec<Change> {
    let mut merged = Vec::with_capacity(changes.len());
    let mut cursors = vec![0; reshaped.len()];
    for (source, change) in changes.into_iter().enumerate() {
        let Some(rows) = &reshaped[change.block as usize] else {
            merged.push(change);
            continue;
        };
        let cursor = &mut cursors[change.block as usize];
        while let Some(row) = rows.rows.get(*cursor).filter(|row| row.source as usize == source) {
            let ((has_before, has_after), first) = (sides(row.op), rows.starts[*cursor]);
            merged.push(Change {
                op: row.op,
                before: has_before.then_some(first),
                after: has_after.then_some(first + u32::from(has_before)),
                routing: row.routing.clone(),
                ..change
            });
            *cursor += 1;
        }
    }
    merged
}

/// Adds the version headers.
fn stamp(changes: &mut [Change], plans: &[Arc<TablePlan>]) {
    if plans.iter().all(|plan| plan.stamp.is_none()) {
        return;
    }
    for change in changes {
        match (&plans[change.block as usize].stamp, &mut change.routing) {
            (None, _) => {}
            (Some(stamp), None) => change.routing = Some(stamp.clone()),
            (Some(stamp), Some(routing)) => Arc::<Routing>::make_mut(routing).headers.extend_from_slice(&stamp.headers),
        }
    }
}
