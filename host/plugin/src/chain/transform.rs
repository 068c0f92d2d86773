//! Takes a batch apart by table, runs each plugin in turn over all the tables, and restores commit order.

use std::sync::Arc;

use orefine_model::{Batch, Block, Change, Routing};
use orefine_publication::{Effect, TopicClaims};

use super::generation::TablePlan;
use crate::plugin::Plugin;
use crate::step::{self, ChangeLog, Faults, Row, Rows, sides};

/// The first change of a block that a step dropped, or the first that it routed.
pub(super) struct Observation {
    pub transaction: u32,
    pub sequence: u64,
    pub plan: Arc<TablePlan>,
    /// The step's place among the outline's selectors.
    pub selector: usize,
    pub effect: Effect,
}

/// `plans` is parallel to the batch's blocks, and a block that has none is passed over. The changes that `faults`
/// leaves unsent may still be in the batch afterwards. The observations come in commit order.
pub(super) fn transform(
    plugins: &mut [Plugin],
    plans: &[Option<Arc<TablePlan>>],
    claims: Arc<TopicClaims>,
    batch: &mut Batch,
    faults: &mut Faults,
) -> Vec<Observation> {
    let plans: Vec<_> = plans.iter().map(|plan| plan.as_ref().filter(|plan| !plan.steps.is_empty())).collect();
    if plans.iter().all(Option::is_none) {
        return Vec::new();
    }
    let (changes, transactions) = (std::mem::take(&mut batch.changes), std::mem::take(&mut batch.transactions));
    let mut log = Arc::new(ChangeLog { changes, transactions, claims });
    let mut lanes = Vec::new();
    for ((block, plan), part) in batch.blocks.iter_mut().zip(&plans).zip(split(&log.changes, &plans)) {
        lanes.push(plan.map(|plan| (plan, part.into_lane(block, &log.changes))));
    }
    let mut observations = Vec::new();
    for (place, plugin) in plugins.iter_mut().enumerate() {
        if plugin.behaviour.hides_user() {
            Arc::make_mut(&mut log).transactions.iter_mut().for_each(|transaction| transaction.user = None);
        }
        for (plan, lane) in lanes.iter_mut().flatten() {
            for step in plan.steps.iter().filter(|step| step.plugin == place) {
                let stepped = step::run(plugin, &step.plan, &log, std::mem::take(&mut lane.rows), faults);
                *lane = Lane { rows: stepped.rows, is_reshaped: lane.is_reshaped || stepped.is_reshaped };
                let Some(selector) = step.selector else { continue };
                observations.extend(stepped.effects.listed().map(|(source, effect)| {
                    let Change { transaction, sequence, .. } = log.changes[source as usize];
                    Observation { transaction, sequence, plan: Arc::clone(plan), selector, effect }
                }));
            }
        }
    }
    // For each block whose changes must be made anew, its rows.
    let mut reshaped = Vec::new();
    for (block, lane) in batch.blocks.iter_mut().zip(lanes) {
        reshaped.push(lane.and_then(|(plan, Lane { mut rows, is_reshaped })| {
            *block = Block { table: plan.output.clone(), columns: std::mem::take(&mut rows.columns) };
            is_reshaped.then_some(rows)
        }));
    }

    ChangeLog { changes: batch.changes, transactions: batch.transactions, .. } = Arc::unwrap_or_clone(log);
    if reshaped.iter().any(Option::is_some) {
        batch.changes = merge(std::mem::take(&mut batch.changes), &reshaped);
    }
    stamp(&mut batch.changes, &plans);
    observations.sort_by_key(|seen| (seen.transaction, seen.sequence));
    observations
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

fn split(changes: &[Change], plans: &[Option<&Arc<TablePlan>>]) -> Vec<Part> {
    let mut parts: Vec<Part> = plans.iter().map(|_| Part::default()).collect();
    for (source, change) in changes.iter().enumerate().filter(|(_, it)| plans[it.block as usize].is_some()) {
        assert_eq!(sides(change.op), (change.before.is_some(), change.after.is_some()), "images follow the operation");
        let part = &mut parts[change.block as usize];
        let routing = change.routing.clone();
        part.rows.push(Row { source: source as u32, op: change.op, routing, headers_before: None });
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
fn stamp(changes: &mut [Change], plans: &[Option<&Arc<TablePlan>>]) {
    if plans.iter().flatten().all(|plan| plan.stamp.is_none()) {
        return;
    }
    for change in changes {
        match (plans[change.block as usize].and_then(|plan| plan.stamp.as_ref()), &mut change.routing) {
            (None, _) => {}
            (Some(stamp), None) => change.routing = Some(stamp.clone()),
            (Some(stamp), Some(routing)) => Arc::<Routing>::make_mut(routing).headers.extend_from_slice(&stamp.headers),
        }
    }
}
