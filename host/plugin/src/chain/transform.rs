//! Takes a batch apart by table, runs each plugin in turn over all the tables, and restores commit order.

use std::collections::HashSet;
use std::sync::Arc;

use orefine_model::{Batch, Block, Change, Routing, TableId};
use orefine_publication::{Effect, TopicClaims};

use super::generation::{PlannedStep, TablePlan};
use crate::plan::Interface;
use crate::plugin::Plugin;
use crate::step::{self, Faults, SourceChanges, StepRow, Stepped, TableRows, sides};

/// The first change of a block that a step dropped, or the first that it routed.
pub(super) struct Observation {
    pub transaction: u32,
    pub sequence: u64,
    pub plan: Arc<TablePlan>,
    /// The step's place among the outline's selectors.
    pub selector: usize,
    pub effect: Effect,
}

/// Which plugins get the rows that are read to build state, and what is kept of that.
#[derive(Default)]
pub(super) struct Filling {
    /// The tables whose writes each plugin keeps, by its place in the chain.
    pub kept: HashSet<(usize, TableId)>,
    /// The output tables whose rows are sent.
    pub sent: HashSet<TableId>,
    /// The place of the last plugin that needs any other rows.
    pub last_place: usize,
}

/// The plans of the blocks that [`transform`] leaves: the batch's own, and then those of the output tables.
pub(super) fn with_outputs(plans: &[Option<Arc<TablePlan>>]) -> Vec<Option<Arc<TablePlan>>> {
    let outputs = plans.iter().flatten().flat_map(|plan| plan.with_outputs().split_off(1));
    plans.iter().cloned().chain(outputs.map(Some)).collect()
}

/// `plans` is parallel to the batch's blocks, and a block that has none is passed over. The changes that `faults`
/// leaves unsent may still be in the batch afterwards. The observations come in commit order.
///
/// A batch may come again, with more of its values. What plugins wrote to their state the first time is then undone.
pub(super) fn transform(
    plugins: &mut [Plugin],
    plans: &[Option<Arc<TablePlan>>],
    claims: Arc<TopicClaims>,
    filling: Option<&Filling>,
    batch: &mut Batch,
    faults: &mut Faults,
) -> Vec<Observation> {
    let plans: Vec<_> = plans.iter().map(|plan| plan.as_ref().filter(|plan| !plan.steps.is_empty())).collect();
    if plans.iter().all(Option::is_none) {
        return Vec::new();
    }
    let (changes, transactions) = (std::mem::take(&mut batch.changes), std::mem::take(&mut batch.transactions));
    let log = Arc::new(SourceChanges { changes, transactions, claims });
    let mut lanes = Lanes { lanes: open_lanes(batch, &plans, &log.changes), log, filling, observations: Vec::new() };
    for (place, plugin) in plugins.iter_mut().enumerate() {
        if plugin.behaviour.hides_user() {
            Arc::make_mut(&mut lanes.log).transactions.iter_mut().for_each(|transaction| transaction.user = None);
        }
        lanes.run(place, plugin, faults);
    }
    let Lanes { lanes, log, mut observations, .. } = lanes;

    // For each input block whose list of changes must be rebuilt: the rows to rebuild it from, each with its output
    // block.
    let mut reshaped: Vec<Vec<(u32, TableRows)>> = plans.iter().map(|_| Vec::new()).collect();
    let mut stamps = vec![None; batch.blocks.len()];
    for Lane { plan, block, origin, mut rows, is_reshaped } in lanes {
        let is_sent = filling.is_none_or(|filling| filling.sent.contains(&plan.source.id));
        batch.blocks[block] = match is_sent {
            true => Block { table: plan.output.clone(), columns: std::mem::take(&mut rows.columns) },
            false => Block::new(plan.output.clone()),
        };
        if is_reshaped || !is_sent {
            reshaped[origin].push((block as u32, if is_sent { rows } else { TableRows::default() }));
        }
        stamps[block].clone_from(&plan.stamp);
    }

    SourceChanges { changes: batch.changes, transactions: batch.transactions, .. } = Arc::unwrap_or_clone(log);
    if reshaped.iter().any(|lanes| !lanes.is_empty()) {
        batch.changes = merge(std::mem::take(&mut batch.changes), &reshaped);
    }
    stamp(&mut batch.changes, &stamps);
    observations.retain(|seen| filling.is_none_or(|filling| filling.sent.contains(&seen.plan.source.id)));
    observations.sort_by_key(|seen| (seen.transaction, seen.sequence));
    observations
}

/// One table's rows on their way through the plugins.
struct Lane {
    plan: Arc<TablePlan>,
    /// The block that they end up in, and the one whose changes they stem from. These differ for an output table.
    block: usize,
    origin: usize,
    rows: TableRows,
    /// Whether the rows or the numbers of their images differ from those of the batch's changes.
    is_reshaped: bool,
}

/// Takes the rows out of the blocks, and adds a block for each output table.
fn open_lanes(batch: &mut Batch, plans: &[Option<&Arc<TablePlan>>], changes: &[Change]) -> Vec<Lane> {
    let mut lanes = Vec::new();
    for (origin, (plan, part)) in plans.iter().zip(split(changes, plans)).enumerate() {
        let Some(plan) = *plan else { continue };
        let (rows, is_reshaped) = part.into_rows(&mut batch.blocks[origin], changes);
        lanes.push(Lane { plan: plan.clone(), block: origin, origin, rows, is_reshaped });
        for plan in plan.with_outputs().split_off(1) {
            let empty = Block::new(plan.source.clone());
            let rows = TableRows::new(Vec::new(), empty.columns.clone());
            lanes.push(Lane { plan, block: batch.blocks.len(), origin, rows, is_reshaped: true });
            batch.blocks.push(empty);
        }
    }
    lanes
}

struct Lanes<'a> {
    lanes: Vec<Lane>,
    log: Arc<SourceChanges>,
    filling: Option<&'a Filling>,
    observations: Vec<Observation>,
}

impl Lanes<'_> {
    /// Takes every lane through the plugin at `place`.
    fn run(&mut self, place: usize, plugin: &mut Plugin, faults: &mut Faults) {
        let undone = plugin.memory.as_ref().map_or(Ok(()), |memory| memory.lock().undo_batch());
        let (mut ordered, mut parts) = (Vec::new(), Vec::new());
        for lane in 0..self.lanes.len() {
            let plan = self.lanes[lane].plan.clone();
            if self.filling.is_some_and(|it| place > it.last_place && !it.sent.contains(&plan.source.id)) {
                continue;
            }
            for (index, step) in plan.steps.iter().enumerate().filter(|(_, step)| step.plugin == place) {
                faults.attempt(&plan.source, 0, || undone.clone());
                let rows = std::mem::take(&mut self.lanes[lane].rows);
                if plugin.memory.is_some() && step.plan.draft.interface == Interface::Rows && step.plan.calls_guest() {
                    let keeps_writes = self.filling.is_none_or(|it| it.kept.contains(&(place, plan.source.id)));
                    parts.push(step::TablePart { plan: step.plan.clone(), rows, keeps_writes });
                    ordered.push((lane, plan.clone(), index));
                } else {
                    let stepped = step::run(plugin, &step.plan, &self.log, rows, faults);
                    self.take(lane, step, stepped);
                }
            }
        }
        for ((lane, plan, index), stepped) in
            ordered.into_iter().zip(step::run_in_order(plugin, parts, &self.log, faults))
        {
            self.take(lane, &plan.steps[index], stepped);
        }
    }

    fn take(&mut self, lane: usize, step: &PlannedStep, stepped: Stepped) {
        let Lane { plan, rows, is_reshaped, .. } = &mut self.lanes[lane];
        (*rows, *is_reshaped) = (stepped.rows, *is_reshaped || stepped.is_reshaped);
        if let Some(selector) = step.selector {
            self.observations.extend(stepped.effects.listed().map(|(source, effect)| {
                let Change { transaction, sequence, .. } = self.log.changes[source as usize];
                Observation { transaction, sequence, plan: Arc::clone(plan), selector, effect }
            }));
        }
        for (plan, rows) in step.outputs.iter().zip(stepped.outputs) {
            let output = self.lanes[lane..].iter_mut().find(|lane| Arc::ptr_eq(&lane.plan, plan));
            output.expect("a table's lane is followed by those of its outputs").rows = rows;
        }
    }
}

/// One block's changes.
#[derive(Default)]
struct BlockRows {
    rows: Vec<StepRow>,
    images: u32,
    has_gaps: bool,
}

fn split(changes: &[Change], plans: &[Option<&Arc<TablePlan>>]) -> Vec<BlockRows> {
    let mut parts: Vec<BlockRows> = plans.iter().map(|_| BlockRows::default()).collect();
    for (source, change) in changes.iter().enumerate().filter(|(_, it)| plans[it.block as usize].is_some()) {
        assert_eq!(sides(change.op), (change.before.is_some(), change.after.is_some()), "images follow the operation");
        let part = &mut parts[change.block as usize];
        part.rows.push(StepRow::new(source as u32, change.op, change.routing.clone()));
        for image in [change.before, change.after].into_iter().flatten() {
            part.has_gaps |= image != part.images;
            part.images += 1;
        }
    }
    parts
}

impl BlockRows {
    /// Also returns whether the images were renumbered.
    fn into_rows(self, block: &mut Block, changes: &[Change]) -> (TableRows, bool) {
        if !self.has_gaps && self.images as usize == block.images() {
            return (TableRows::new(self.rows, std::mem::take(&mut block.columns)), false);
        }
        let own = self.rows.iter().map(|row| &changes[row.source as usize]);
        let images = own.flat_map(|change| [change.before, change.after]).flatten().map(|image| image as usize);
        let columns = block.columns.iter().zip(&block.table.columns);
        let columns = columns.map(|(data, column)| data.take(&column.data_type, images.clone())).collect();
        (TableRows::new(self.rows, columns), true)
    }
}

/// Rebuilds the changes in commit order. Each is followed by the rows that output tables made of it. A change is copied
/// as it is unless plugins added, dropped or renumbered rows in its own block.
fn merge(changes: Vec<Change>, reshaped: &[Vec<(u32, TableRows)>]) -> Vec<Change> {
    let mut merged = Vec::with_capacity(changes.len());
    let mut cursors: Vec<_> = reshaped.iter().map(|lanes| vec![0; lanes.len()]).collect();
    for (source, change) in changes.into_iter().enumerate() {
        let (lanes, cursors) = (&reshaped[change.block as usize], &mut cursors[change.block as usize]);
        if lanes.first().is_none_or(|(block, _)| *block != change.block) {
            merged.push(change.clone());
        }
        for ((block, rows), cursor) in lanes.iter().zip(cursors) {
            while let Some(row) = rows.rows.get(*cursor).filter(|row| row.source as usize == source) {
                let ((has_before, has_after), first) = (sides(row.op), rows.starts[*cursor]);
                merged.push(Change {
                    op: row.op,
                    block: *block,
                    before: has_before.then_some(first),
                    after: has_after.then_some(first + u32::from(has_before)),
                    routing: row.routing.clone(),
                    origins: row.origins,
                    ..change
                });
                *cursor += 1;
            }
        }
    }
    merged
}

/// Adds the version headers. `stamps` is parallel to the blocks.
fn stamp(changes: &mut [Change], stamps: &[Option<Arc<Routing>>]) {
    if stamps.iter().all(Option::is_none) {
        return;
    }
    for change in changes {
        match (&stamps[change.block as usize], &mut change.routing) {
            (None, _) => {}
            (Some(stamp), None) => change.routing = Some(stamp.clone()),
            (Some(stamp), Some(routing)) => Arc::<Routing>::make_mut(routing).headers.extend_from_slice(&stamp.headers),
        }
    }
}
