//! Builds a plugin's state by reading the tables as they were at the pipeline's position.
//!
//! The stream of changes waits meanwhile. The rows go through the chain as a snapshot's do, but only as far as the
//! plugin, and are not sent. The state counts as stale until the last batch is stored, so after a crash the build
//! starts over.

use std::collections::BTreeSet;
use std::sync::Arc;

use orefine_model::{
    Batch, ColumnData, Error, Event, Mark, Result, Scn, SnapshotChunk, StateRecord, Stop, TableReader,
};
use orefine_publication::acknowledge_line;

use super::dropped::SourceKeys;
use super::generation::{Generation, TablePlan};
use super::transform::{self, Filling};
use super::{Chain, publish};
use crate::codes;
use crate::memory::MemoryStatus;
use crate::plugin::Plugin;
use crate::step::Faults;

/// Chunks are split into batches of this size, since a whole chunk of narrow rows would make too many entries to hold
/// at once.
const ROWS_PER_BATCH: usize = 4096;
/// An `acknowledge` entry of this prefix and an SCN accepts, up to that SCN, state that does not match the position.
const ACKNOWLEDGEMENT: &str = "state:";

/// One table, and what is done with its rows.
struct Pass {
    plan: Arc<TablePlan>,
    filling: Filling,
}

struct Fill<'a> {
    scn: Scn,
    /// The pipeline's position. Every batch of the fill carries it unchanged.
    mark: &'a Mark,
    stop: &'a Stop,
    send: &'a mut dyn FnMut(Batch) -> Result<()>,
}

impl Chain {
    /// Rebuilds each plugin's state that does not match `mark`, and passes the batches that store it to `send`. Call it
    /// before each batch that has transactions, passing that batch as `next`, and after each batch that has none.
    ///
    /// Returns `false` if a stop was requested first. No further batch may be applied then.
    pub fn fill_state(
        &mut self,
        mark: &Mark,
        mut next: Option<&mut Batch>,
        stop: &Stop,
        send: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<bool> {
        if let Some(batch) = next.as_deref_mut() {
            self.switch_if_due(&mut batch.events);
            let is_done = |id: &mut _| batch.blocks.iter().all(|block| block.table.id != *id);
            let ended: Vec<_> = batch.ended_tables.extract_if(.., is_done).collect();
            ended.into_iter().for_each(|table| self.end_table(table));
            for table in &batch.new_tables {
                // Ignore a refusal here: it is reported when the batch itself is applied.
                let _ = self.table_plan(table);
            }
            self.keeper.look_ahead(batch, mark.complete_scn);
        }
        let first = next.and_then(|batch| batch.transactions.first().cloned());
        // After DDL, wait for the next commit. Only at its SCN is the database sure to have the tables as they were
        // planned.
        if first.is_none() && (!self.is_fill_urgent || mark.half_sent.is_some()) {
            return Ok(true);
        }
        self.is_fill_urgent = false;
        let stale = self.stale_plugins();
        if stale.is_empty() {
            return Ok(true);
        }
        let before_next =
            first.map(|it| Scn(it.commit_scn.0.saturating_sub(u64::from(it.id.is_some() && it.begins_here))));
        let position =
            stale.iter().map(|it| it.1).chain(before_next).fold(mark.complete_scn.max(mark.order.scn), Scn::max);
        self.fill(&stale, Fill { scn: position, mark, stop, send })
    }

    /// For each plugin whose state is stale: its index in the chain, the lowest SCN to build at, and whether the plugin
    /// or its input has changed.
    fn stale_plugins(&self) -> Vec<(usize, Scn, bool)> {
        let statuses = self.current.plugins.iter().map(|plugin| self.keeper.status(&plugin.name)).enumerate();
        let stale = statuses.filter_map(|(place, status)| match status {
            Some(MemoryStatus::Stale { not_before, is_new }) => Some((place, not_before, is_new)),
            _ => None,
        });
        stale.collect()
    }

    /// Fails if a plugin would run on state that does not match the position.
    pub(super) fn ensure_filled(&self) -> Result<()> {
        match self.stale_plugins().first().filter(|_| self.is_restored) {
            Some(&(place, ..)) => {
                Err(not_built(&self.current.plugins[place], "the source has given no position to read the tables at"))
            }
            None => Ok(()),
        }
    }

    fn fill(&mut self, stale: &[(usize, Scn, bool)], mut fill: Fill<'_>) -> Result<bool> {
        let names: Vec<_> = stale.iter().map(|&(place, ..)| self.current.plugins[place].name.clone()).collect();
        let (position, passes) = (fill.scn, self.passes(stale)?);
        let is_accepted = self.current.acknowledged.iter().filter_map(|entry| entry.strip_prefix(ACKNOWLEDGEMENT));
        let is_accepted = is_accepted.filter_map(|scn| scn.parse().ok()).any(|through: u64| position.0 <= through);
        let refusal = |chain: &Self, why: &str, way_on: &str, otherwise: &str| {
            let line = [&chain.current.acknowledged[..], &[format!("{ACKNOWLEDGEMENT}{position}")]].concat();
            let remedy = format!(
                "{way_on}; or, {otherwise}, put at the top of the config:\n          {}",
                acknowledge_line(&line)
            );
            not_built(&chain.current.plugins[stale[0].0], why).with_remedy(remedy)
        };
        let outcome = match self.table_reader.take() {
            None if is_accepted && !passes.is_empty() => {
                fill.scn = Scn(0);
                // Empty the state of a changed plugin: under the old config it may have stored values that are hidden
                // now.
                let changed = stale.iter().zip(&names).filter(|((_, _, is_new), _)| *is_new);
                changed.for_each(|(_, name)| self.keeper.begin_anew(name));
                "is taken as it is".to_owned()
            }
            None if !passes.is_empty() => {
                let why = "a capture has no tables to read";
                let way_on = "read the capture from its start, after `orefine offsets reset`";
                return Err(refusal(
                    self,
                    why,
                    way_on,
                    "to go on with state that lacks rows, and is empty if the config has changed",
                ));
            }
            mut reader => {
                tracing::info!(
                    "building the state of [{}] from {} table(s); changes wait",
                    names.join(", "),
                    passes.len()
                );
                names.iter().for_each(|name| self.keeper.begin_anew(name));
                let read =
                    reader.as_deref_mut().map_or(Ok(Ok(0)), |it| self.read_all(it, &passes, is_accepted, &mut fill));
                self.table_reader = reader;
                if fill.stop.is_requested() && self.table_reader.is_some() {
                    return Ok(false);
                }
                let rows = read?.map_err(|error| {
                    let why = format!("a table cannot be read as of SCN {} ({})", fill.scn, error.cause());
                    let way_on = "run without the plugin until the pipeline has caught up, and then add it again";
                    refusal(self, &why, way_on, "to show the changes that wait the tables as they are now")
                })?;
                format!("is built from {rows} rows as of SCN {}", fill.scn)
            }
        };
        let mut last = Batch { mark: fill.mark.clone(), ..Batch::default() };
        for name in &names {
            tracing::info!("the state of plugin `{name}` {outcome}");
            last.events.push(Event::new("plugin-state", None, format!("the state of `{name}` {outcome}")));
            self.keeper.accept(name, fill.scn);
        }
        self.send_filled(None, last, &mut fill).map(|()| true)
    }

    /// Refuses a reload that would stop the pipeline, since its source has no tables to build a state from.
    pub(super) fn expect_buildable(&self, generation: &Generation, plans: &[Arc<TablePlan>]) -> Result<()> {
        if self.table_reader.is_some() || !self.is_restored {
            return Ok(());
        }
        for (place, table, feed) in plans.iter().filter(|plan| self.has_sent(plan)).flat_map(TablePlan::feeds) {
            let plugin = &generation.plugins[place];
            if !self.keeper.is_fed_so(plugin, table, &feed) {
                return Err(not_built(plugin, "a capture has no tables to read")
                    .with_remedy("stop the pipeline; a start with this config prints the ways on"));
            }
        }
        Ok(())
    }

    /// The tables to read, in order. Watched tables come first, plugin by plugin, because other tables' rows depend on
    /// them. Any other table is read only if its rows have been sent; if not, the plugins will see them when they are.
    fn passes(&mut self, stale: &[(usize, Scn, bool)]) -> Result<Vec<Pass>> {
        let tables: Vec<_> = self.keeper.sources().iter().filter_map(|id| self.tables.get(id)).cloned().collect();
        let plans = tables.iter().map(|table| self.table_plan(table)).collect::<Result<Vec<_>>>()?;
        let mut passes = Vec::new();
        for (&(last_place, ..), plan) in stale.iter().flat_map(|it| plans.iter().map(move |plan| (it, plan))) {
            let is_watched = plan.feeds().iter().any(|(place, _, feed)| *place == last_place && feed.is_watched);
            if is_watched && (self.table_reader.is_some() || self.has_sent(plan)) {
                let filling = Filling { kept: [(last_place, plan.source.id)].into(), last_place, ..Filling::default() };
                passes.push(Pass { plan: plan.clone(), filling });
            }
        }
        for plan in plans.into_iter().filter(|plan| self.has_sent(plan)) {
            let (mut filling, mut places) = (Filling::default(), BTreeSet::new());
            for lane in plan.with_outputs() {
                for step in lane.steps.iter().filter(|step| step.upstream.is_some()) {
                    let is_new = stale.iter().find(|it| it.0 == step.plugin).map(|it| it.2);
                    let is_wanted = is_new.is_some() && !step.plan.draft.role.is_watched;
                    if is_wanted || filling.sent.contains(&lane.source.id) {
                        filling.kept.insert((step.plugin, lane.source.id));
                    }
                    let sent = step.outputs.iter().filter(|_| is_new == Some(true)).flat_map(TablePlan::with_outputs);
                    filling.sent.extend(sent.map(|output| output.source.id));
                    places.extend(
                        (is_wanted || (is_new == Some(true) && !step.outputs.is_empty())).then_some(step.plugin),
                    );
                }
            }
            passes.extend(places.last().map(|&last_place| Pass { plan, filling: Filling { last_place, ..filling } }));
        }
        Ok(passes)
    }

    /// Returns the number of rows. The inner error is the database's, for a table that it cannot show as it was.
    fn read_all(
        &mut self,
        reader: &mut dyn TableReader,
        passes: &[Pass],
        reads_present: bool,
        fill: &mut Fill<'_>,
    ) -> Result<Result<usize>> {
        if reads_present {
            fill.scn = reader.current_scn(fill.stop)?.max(fill.scn);
        }
        let (mut rows, scn, stop) = (0, fill.scn, fill.stop);
        for pass in passes {
            let mut is_own_fault = false;
            let read = reader.read(&pass.plan.source, scn, stop, &mut |chunk| {
                rows += chunk.columns.first().map_or(0, ColumnData::len);
                let sent =
                    batches_of(&chunk, fill.mark).try_for_each(|batch| self.send_filled(Some(pass), batch, fill));
                sent.inspect_err(|_| is_own_fault = true)
            });
            match read {
                Err(error) if !is_own_fault && !error.is_transient() => return Ok(Err(error)),
                read => read?,
            }
        }
        Ok(Ok(rows))
    }

    fn send_filled(&mut self, pass: Option<&Pass>, mut batch: Batch, fill: &mut Fill<'_>) -> Result<()> {
        let mut faults = Faults::default();
        let garbage = self.keeper.collect_garbage()?;
        if let Some(Pass { plan, filling }) = pass {
            let (plans, claims) = ([Some(plan.clone())], self.publication.claims());
            let keys = SourceKeys::of(&batch, &self.current.plugins, &self.options.state_keys);
            let seen =
                transform::transform(&mut self.current.plugins, &plans, claims, Some(filling), &mut batch, &mut faults);
            self.drop_counts.enforce(&self.current.plugins, &batch, &mut faults);
            publish::publish(&mut self.publication, &transform::with_outputs(&plans), &seen, &mut batch, &mut faults);
            self.drop_counts.settle(&self.current.plugins, &mut batch, keys, &faults);
        }
        self.end_entries(garbage, &mut batch, &mut faults);
        if let Some((_, error)) = faults.stop {
            return Err(error);
        }
        self.add_unsent(&mut batch);
        (fill.send)(batch)
    }
}

fn not_built(plugin: &Plugin, why: &str) -> Error {
    let cause = format!("the state of plugin `{}` must be built from the tables, and {why}", plugin.name);
    Error::new(codes::STATE_NOT_BUILT, cause)
}

fn batches_of<'a>(chunk: &'a SnapshotChunk, mark: &'a Mark) -> impl Iterator<Item = Batch> + 'a {
    let count = chunk.columns.first().map_or(0, ColumnData::len);
    (0..count).step_by(ROWS_PER_BATCH).map(move |start| {
        let rows = start..count.min(start + ROWS_PER_BATCH);
        let columns = chunk.columns.iter().zip(&chunk.table.columns);
        let part = SnapshotChunk {
            table: chunk.table.clone(),
            columns: columns.map(|(data, column)| data.take(&column.data_type, rows.clone())).collect(),
            row_ids: chunk.row_ids.get(rows.clone()).unwrap_or_default().to_vec(),
            progress: StateRecord::deletion(""),
            ..*chunk
        };
        let mut batch = Batch { mark: mark.clone(), more_follows: true, ..Batch::default() };
        batch.add_snapshot(part, mark.order);
        // This is not a real snapshot, so its progress must not be stored.
        batch.state.clear();
        batch
    })
}
