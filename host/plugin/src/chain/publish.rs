//! Reports the plugins' output to the publication, in commit order.

use std::sync::Arc;

use orefine_model::{Batch, Change, Op, Result, Routing};
use orefine_publication::Publication;

use super::generation::TablePlan;
use super::transform::Observation;
use crate::step::Faults;

/// `plans` is parallel to the batch's blocks, and `observations` are in commit order. A truncate is copied to each
/// topic that has rows of its table. What the publication refuses is added to `faults`, and is not taken out here.
pub(super) fn publish(
    publication: &mut Publication,
    plans: &[Option<Arc<TablePlan>>],
    observations: &[Observation],
    batch: &mut Batch,
    faults: &mut Faults,
) {
    let mut observations = observations.iter().peekable();
    // The block of the last change that went to its table's own topic. Further changes like it need not be reported.
    let mut plain_block = None;
    let mut copies = Vec::new();
    for index in 0..=batch.changes.len() {
        let change = batch.changes.get(index);
        let reached = change.map_or((u32::MAX, u64::MAX), |change| (change.transaction, change.sequence));
        while let Some(seen) = observations.next_if(|seen| (seen.transaction, seen.sequence) <= reached) {
            plain_block = None;
            let outline = &seen.plan.outline;
            faults.attempt(&outline.table, seen.transaction, || {
                publication.admit_rows(outline)?;
                publication.observe(outline.table.id, &outline.selectors[seen.selector].recipe, seen.effect)
            });
        }
        let Some(change) = change else { break };
        let is_plain = change.op != Op::Truncate && topic_of(change).is_none();
        let Some(plan) =
            plans[change.block as usize].as_ref().filter(|_| !is_plain || plain_block != Some(change.block))
        else {
            continue;
        };
        plain_block = is_plain.then_some(change.block);
        faults.attempt(&plan.source, change.transaction, || {
            copies.extend(admit(publication, plan, change)?.into_iter().map(|copy| (index, copy)));
            Ok(())
        });
    }
    if !copies.is_empty() {
        let mut placed: Vec<_> = batch.changes.drain(..).enumerate().chain(copies).collect();
        placed.sort_by_key(|(index, _)| *index);
        batch.changes = placed.into_iter().map(|(_, change)| change).collect();
    }
}

/// Returns the copies that must follow the change.
fn admit(publication: &mut Publication, plan: &TablePlan, change: &Change) -> Result<Vec<Change>> {
    publication.admit_rows(&plan.outline)?;
    if change.op != Op::Truncate {
        publication.note_row(plan.source.id, topic_of(change));
        return Ok(Vec::new());
    }
    let topics = publication.topics_to_truncate(plan.source.id, change.scn)?;
    let copy = |topic| {
        let routing = Routing { topic: Some(topic), ..change.routing.as_deref().cloned().unwrap_or_default() };
        Change { routing: Some(Arc::new(routing)), ..change.clone() }
    };
    Ok(topics.into_iter().filter(|topic| Some(topic.as_str()) != topic_of(change)).map(copy).collect())
}

fn topic_of(change: &Change) -> Option<&str> {
    change.routing.as_ref()?.topic.as_deref()
}
