//! Takes a batch apart by table, runs each plugin in turn over all the tables, and restores commit order.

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
    let mut lanes = Vec::new();
    for ((block, plan), part) in batch.blocks.iter_mut().zip(plans).zip(split(&log.changes, plans)) {
        lanes.push((!plan.steps.is_empty()).then(|| part.into_lane(block, &log.changes)));
    }
    for (index, plugin) in plugins.iter_mut().enumerate() {
        for (lane, plan) in lanes.iter_mut().zip(plans) {
            for (_, step) in plan.steps.iter().filter(|(of, _)| *of == index) {
                *lane = lane.take().map(|lane| {
                    let (rows, is_reshaped) = step::run(plugin, step, &log, lane.rows, &mut casualties);
                    Lane { rows, is_reshaped: lane.is_reshaped || is_reshaped }
                });
            }
        }
    }
    // For each block whose changes must be made anew, its rows.
    let mut reshaped = Vec::new();
    for ((block, plan), lane) in batch.blocks.iter_mut().zip(plans).zip(lanes) {
        reshaped.push(lane.and_then(|Lane { mut rows, is_reshaped }| {
            *block = Block { table: plan.output.clone(), columns: std::mem::take(&mut rows.columns) };
            is_reshaped.then_some(rows)
        }));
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

/// One block's rows on their way through the plugins.
struct Lane {
    rows: Rows,
    /// Whether the rows or the numbers of their images differ from those of the batch's changes.
    is_reshaped: bool,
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
    fn into_lane(self, block: &mut Block, changes: &[Change]) -> Lane {
        if !self.has_gaps && self.images as usize == block.images() {
            return Lane { rows: Rows::new(self.rows, std::mem::take(&mut block.columns)), is_reshaped: false };
        }
        let own = self.rows.iter().map(|row| &changes[row.source as usize]);
        let images = own.flat_map(|change| [change.before, change.after]).flatten().map(|image| image as usize);
        let columns = block.columns.iter().zip(&block.table.columns);
        let columns = columns.map(|(data, column)| data.take(&column.data_type, images.clone())).collect();
        Lane { rows: Rows::new(self.rows, columns), is_reshaped: true }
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
