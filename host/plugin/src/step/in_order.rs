//! Gives a plugin with state the rows of all its tables in commit order, so that its state never reflects a later
//! change than the one that it is handling.

use std::sync::Arc;

use super::{CallOutput, Faults, Slice, SourceChanges, Stepped, TableRows, run_slice, whole_slice};
use crate::plan::Plan;
use crate::plugin::Plugin;

/// One table's rows.
pub(crate) struct TablePart {
    pub plan: Arc<Plan>,
    pub rows: TableRows,
    /// If not, the state already holds these rows, and what the plugin writes for them is undone.
    pub keeps_writes: bool,
}

struct PartCursor {
    /// Its range is what is left to run.
    rest: Slice,
    pieces: Vec<CallOutput>,
    keeps_writes: bool,
}

/// Of rows that stem from the same change, those of an earlier part come first. The result is parallel to `parts`.
pub(crate) fn run_in_order(
    plugin: &mut Plugin,
    parts: Vec<TablePart>,
    log: &Arc<SourceChanges>,
    faults: &mut Faults,
) -> Vec<Stepped> {
    let start = |TablePart { plan, rows, keeps_writes }| PartCursor {
        rest: whole_slice(plugin, &plan, log, rows, faults),
        pieces: Vec::new(),
        keeps_writes,
    };
    let mut cursors: Vec<_> = parts.into_iter().map(start).collect();
    loop {
        let upcoming =
            || (cursors.iter().zip(0usize..)).filter_map(|(it, part)| Some((it.rest.rows().first()?.source, part)));
        let Some((_, part)) = upcoming().min() else { break };
        let rival = upcoming().filter(|(_, other)| *other != part).min();
        let PartCursor { rest, pieces, keeps_writes } = &mut cursors[part];
        let limit = faults.limit(rest.plan.output.id);
        let count = rest.rows().partition_point(|row| {
            rival.is_none_or(|rival| (row.source, part) < rival) && log.entry(row).0.transaction < limit
        });
        let run = rest.narrowed(rest.range.start..rest.range.start + count);
        let savepoint = run.memory.as_ref().filter(|_| !*keeps_writes).map(|it| (it, it.lock().savepoint()));
        let goes_on = count > 0 && run_slice(plugin, &run, pieces, faults);
        if let Some(Err(error)) = savepoint.map(|(memory, savepoint)| memory.lock().undo(savepoint)) {
            faults.add(&run.plan.output, 0, error);
        }
        rest.range.start = if goes_on { run.range.end } else { rest.range.end };
    }
    let join = |PartCursor { rest, pieces, .. }| CallOutput::join(pieces, &rest.plan, Arc::unwrap_or_clone(rest.all));
    cursors.into_iter().map(join).collect()
}
