//! Runs one plan over one table's rows: slices them, shares the slices among instances, and
//! narrows a fault down to the change that causes it.

mod faults;
mod in_order;
mod piece;
mod rows;
mod verdicts;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

pub(crate) use faults::{Dropped, Faults};
pub(crate) use in_order::{TablePart, run_in_order};
use orefine_model::{Cell, ColumnData, DeadLetter, Error};
pub(crate) use piece::{CallOutput, Effects, Stepped};
pub(crate) use rows::{HeaderBefore, Slice, SourceChanges, StepRow, TableRows, sides};
pub(crate) use verdicts::ChangeVerdicts;

use crate::imports::{ChangesCall, LobCall};
use crate::plan::{Interface, Plan};
use crate::plugin::Plugin;
use crate::sandbox::{CallFault, Instance, PluginWorker};
use crate::{OnError, PluginConfig, codes};

/// A call is handed at most this share of the guest's memory, which must also hold the output.
const MEMORY_SHARE: u64 = 32;

/// The outcome for each part of a slice, in order. A fault that cannot be skipped comes last.
type Outcomes = Vec<Result<CallOutput, (Range<usize>, CallFault)>>;

pub(crate) fn run(
    plugin: &mut Plugin,
    plan: &Arc<Plan>,
    log: &Arc<SourceChanges>,
    rows: TableRows,
    faults: &mut Faults,
) -> Stepped {
    let (whole, mut pieces) = (whole_slice(plugin, plan, log, rows, faults), Vec::new());
    run_slice(plugin, &whole, &mut pieces, faults);
    CallOutput::join(pieces, plan, Arc::unwrap_or_clone(whole.all))
}

/// The rows that no earlier fault leaves unsent.
fn whole_slice(plugin: &Plugin, plan: &Arc<Plan>, log: &Arc<SourceChanges>, rows: TableRows, faults: &Faults) -> Slice {
    let limit = faults.limit(plan.output.id);
    let range = 0..rows.rows.partition_point(|row| log.entry(row).0.transaction < limit);
    Slice { plan: plan.clone(), log: log.clone(), all: Arc::new(rows), range, memory: plugin.memory.clone() }
}

/// Adds the slice's output to `pieces`. Returns whether the table's later rows can follow.
fn run_slice(plugin: &mut Plugin, slice: &Slice, pieces: &mut Vec<CallOutput>, faults: &mut Faults) -> bool {
    let started = Instant::now();
    let outcomes = share_out(&mut plugin.workers, &slices(slice, &plugin.config), plugin.config.on_error);
    let goes_on = outcomes.into_iter().all(|outcome| match outcome {
        Ok(piece) => {
            let needs = piece.needs.iter().map(|&change| slice.log.changes[change as usize].clone());
            faults.needs.extend(needs.map(|change| (change, slice.plan.output.clone())));
            pieces.push(piece);
            true
        }
        Err((range, fault)) => record(plugin, &slice.narrowed(range), &fault, faults),
    });
    plugin.metrics.changes.add(slice.range.len() as u64);
    plugin.metrics.micros.add_time(started.elapsed());
    goes_on
}

fn slices(whole: &Slice, config: &PluginConfig) -> Vec<Slice> {
    let count = whole.range.len();
    let most = match whole.plan.draft.interface {
        _ if !whole.plan.calls_guest() => count,
        Interface::Lobs => 1,
        Interface::Rows => count.div_ceil(config.instances.get().into()).min(config.limits.changes.get() as usize),
    };
    let mut slices = Vec::new();
    let Range { mut start, end } = whole.range;
    while start < end {
        let mut slice = whole.narrowed(start..end.min(start + most));
        while slice.range.len() > 1 && slice.size_read() as u64 > config.limits.memory.0 / MEMORY_SHARE {
            slice.range.end = start + slice.range.len() / 2;
        }
        start = slice.range.end;
        slices.push(slice);
    }
    slices
}

/// Slices are taken in order, so all those before a stopping fault are finished.
fn share_out(workers: &mut [PluginWorker], slices: &[Slice], on_error: OnError) -> Outcomes {
    let next = AtomicUsize::new(0);
    let work = |worker: &mut PluginWorker| {
        let mut outcomes = Vec::new();
        while let Some(slice) = slices.get(next.fetch_add(1, Ordering::Relaxed)) {
            let mut own = Vec::new();
            if !narrow(worker, slice, on_error, &mut own) {
                next.store(slices.len(), Ordering::Relaxed);
            }
            outcomes.push((slice.range.start, own));
        }
        outcomes
    };
    let busy = workers.len().min(slices.len());
    let Some((first, others)) = workers[..busy].split_first_mut() else { return Vec::new() };
    let mut outcomes = std::thread::scope(|scope| {
        let threads: Vec<_> = others.iter_mut().map(|worker| scope.spawn(|| work(worker))).collect();
        let mut outcomes = work(first);
        for thread in threads {
            outcomes.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        outcomes
    });
    outcomes.sort_by_key(|(start, _)| *start);
    outcomes.into_iter().flat_map(|(_, own)| own).collect()
}

/// Halves a slice that fails until one change is left. Returns whether work can go on after it.
fn narrow(worker: &mut PluginWorker, slice: &Slice, on_error: OnError, outcomes: &mut Outcomes) -> bool {
    let Range { start, end } = slice.range;
    let can_narrow = end - start > 1;
    match worker.attempt(can_narrow, |instance| transform_or_undo(instance, slice)) {
        Ok(piece) => {
            outcomes.push(Ok(piece));
            true
        }
        Err(fault) if can_narrow && fault.narrows => {
            let (middle, earlier) = (start.midpoint(end), outcomes.len());
            let mut halves = [start..middle, middle..end].into_iter();
            let goes_on = halves.all(|half| narrow(worker, &slice.narrowed(half), on_error, outcomes));
            if let [Ok(_), Ok(_)] = outcomes[earlier..] {
                let (table, count, cause) = (&slice.plan.output.name, end - start, fault.error.cause());
                tracing::warn!(%table, "{count} changes passed only as two calls: {cause}; if this recurs, lower `limits.changes`");
            }
            goes_on
        }
        Err(fault) => {
            let goes_on = is_skipped(&fault, on_error);
            outcomes.push(Err((start..end, fault)));
            goes_on
        }
    }
}

fn is_skipped(fault: &CallFault, on_error: OnError) -> bool {
    on_error != OnError::Stop && fault.is_skippable()
}

/// Nothing is left in the plugin's state of a call that fails.
fn transform_or_undo(instance: &mut Instance, slice: &Slice) -> Result<CallOutput, CallFault> {
    let savepoint = slice.memory.as_ref().map(|memory| (memory, memory.lock().savepoint()));
    let outcome = transform(instance, slice);
    if let Some((memory, savepoint)) = savepoint.filter(|_| outcome.is_err()) {
        memory.lock().undo(savepoint)?;
    }
    outcome
}

fn transform(instance: &mut Instance, slice: &Slice) -> Result<CallOutput, CallFault> {
    let piece = match slice.plan.draft.interface {
        _ if slice.plan.output.is_withheld() => CallOutput::withheld(slice),
        _ if !slice.plan.calls_guest() => CallOutput::kept(slice, Vec::new()),
        Interface::Rows => instance.transform_rows(ChangesCall::new(slice.clone()))?.finish(),
        Interface::Lobs => CallOutput::kept(slice, transform_lobs(instance, slice)?),
    };
    let piece = piece.map_err(bad_output)?;
    if slice.plan.draft.routes {
        claim_topics(&piece, slice)?;
    }
    Ok(piece)
}

/// A topic that cannot be used is the fault of the change that is sent there.
fn claim_topics(piece: &CallOutput, slice: &Slice) -> Result<(), CallFault> {
    for topic in piece.topics().collect::<BTreeSet<_>>() {
        if let Some(objection) = slice.log.claims.claim(topic)? {
            // The name is not shown, since the plugin may have made it from a row's values.
            let error = Error::new(codes::UNFIT_TOPIC, format!("the plugin chose a topic whose name {objection}"));
            return Err(bad_output(error.with_remedy("have the plugin's config give such rows another topic")));
        }
    }
    Ok(())
}

fn bad_output(error: Error) -> CallFault {
    CallFault::from(error).in_data_call()
}

/// Makes a call for each LOB of one change, and returns the cells of the plan's written nodes.
fn transform_lobs(instance: &mut Instance, slice: &Slice) -> Result<Vec<ColumnData>, CallFault> {
    let draft = &slice.plan.draft;
    let mut written: Vec<_> =
        draft.written.iter().map(|&node| ColumnData::new(&draft.nodes[node].column.data_type)).collect();
    let mut push = |node: usize, cell: Cell<'_>| {
        written[draft.nodes[node].slot.expect("a LOB plan writes the column and its fields")].push(cell);
    };
    for image in slice.images() {
        for &node in &slice.plan.built {
            match LobCall::new(slice, node, image) {
                Some(call) => instance.transform_lob(call)?.finish(&mut push).map_err(bad_output)?,
                None => {
                    let absent = slice.column(node).cell(image);
                    [node].iter().chain(&draft.nodes[node].children).for_each(|&node| push(node, absent));
                }
            }
        }
    }
    Ok(written)
}

/// Applies `on_error` to the first change of `slice`. Returns whether the pipeline goes on.
fn record(plugin: &Plugin, slice: &Slice, fault: &CallFault, faults: &mut Faults) -> bool {
    plugin.metrics.errors.add(1);
    let row = &slice.rows()[0];
    let (change, transaction) = slice.log.entry(row);
    let table = &slice.plan.output.name;
    let place = format!("plugin `{}`, {}", plugin.name, change.place_text());

    if !is_skipped(fault, plugin.config.on_error) {
        let mut error = fault.to_error().in_table(table).at(place);
        if fault.is_skippable() {
            let advice = error.remedy().unwrap_or("fix the plugin, or set its `on_error`");
            let remedy = format!("{advice}\n        {}", reproduction(slice));
            error = error.with_remedy(remedy);
        }
        faults.add(&slice.plan.output, change.transaction, error);
        return false;
    }
    let letter = DeadLetter {
        plugin: plugin.name.clone(),
        table: table.clone(),
        op: change.op,
        scn: change.scn,
        commit_scn: transaction.commit_scn,
        transaction: transaction.id,
        place: change.place,
        code: fault.error.code().unwrap_or(codes::FAILED),
        error: fault.error.cause().to_owned(),
        sealed_key: None,
    };
    faults.dropped.push(Dropped { change: change.clone(), letter, cause: fault.to_error().cause().to_owned() });
    true
}

/// How to get the first change of `slice` under `orefine plugin test`.
fn reproduction(slice: &Slice) -> String {
    let (change, transaction) = slice.log.entry(&slice.rows()[0]);
    if change.place.record().is_some() {
        return "`orefine tail` shows the input topic's records".into();
    }
    if transaction.id.is_none() {
        return "the row is from a snapshot, so redo does not hold it".into();
    }
    let table = slice.plan.output.name.to_string().replace('\'', r"'\''");
    let (from, to) = (transaction.start_scn, transaction.commit_scn);
    format!(
        "to fetch the change for `orefine plugin test`: \
         orefine capture -c CONFIG --table '{table}' --from-scn {from} --to-scn {to} failing-change"
    )
}
