//! The last stage: gathers batches and commits them to the sink.

use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use orefine_model::metrics::{ByName, Figure};
use orefine_model::{Batch, ColumnData, Op, Result, Sink};

use super::{Controls, InFlight};

/// What one commit may hold. A source transaction up to this size is never split between commits.
const COMMIT_BYTES: usize = 16 << 20;
/// How long a commit waits for more of a backlog. Each commit costs a sync or a marker for every table in it.
const LINGER: Duration = Duration::from_millis(100);

pub const OPS: [Op; 5] = [Op::Insert, Op::Update, Op::Delete, Op::Truncate, Op::Read];

#[derive(Debug, Default)]
pub struct DeliveryMetrics {
    pub commits: Figure,
    pub changes: Figure,
    /// Parallel to [`OPS`].
    pub changes_by_table: ByName<[Figure; 5]>,
    pub dead_letters: Figure,
    pub complete_scn: Figure,
    pub resume_scn: Figure,
    /// When the last commit ended, in milliseconds since 1970.
    pub committed_at: Figure,
    /// How long the last commit's oldest batch spent with the plugins and with the sink, queues included.
    pub plugin_micros: Figure,
    pub sink_micros: Figure,
}

impl DeliveryMetrics {
    pub fn ops(counts: &[Figure; 5]) -> impl Iterator<Item = (Op, u64)> {
        OPS.into_iter().zip(counts.iter().map(Figure::get))
    }

    fn count(&self, batch: &Batch) {
        let mut counts = vec![[0; OPS.len()]; batch.blocks.len()];
        batch.changes.iter().for_each(|change| counts[change.block as usize][change.op as usize] += 1);
        for (block, counts) in batch.blocks.iter().zip(counts) {
            let figures = self.changes_by_table.named(&block.table.name.to_string());
            OPS.iter().zip(figures.iter()).for_each(|(&op, figure)| figure.add(counts[op as usize]));
        }
        self.changes.add(batch.changes.len() as u64);
        self.dead_letters.add(batch.dead_letters.len() as u64);
        self.complete_scn.set(batch.mark.complete_scn.0);
        self.resume_scn.set(batch.mark.resume_scn.0);
    }
}

pub(super) fn run(sink: &mut dyn Sink, input: Receiver<InFlight>, controls: &Controls) -> Result<()> {
    let metrics = &controls.delivery;
    while let Ok(InFlight { batch, assembled, transformed }) = input.recv() {
        let batches = gather(batch, &input);
        sink.deliver(&batches, &controls.abort)?;
        if let Some(last) = batches.last() {
            controls.durable.set(last.mark.clone());
        }
        batches.iter().for_each(|batch| metrics.count(batch));
        metrics.plugin_micros.set((transformed - assembled).as_micros() as u64);
        metrics.sink_micros.set((Instant::now() - transformed).as_micros() as u64);
        metrics.committed_at.set(jiff::Timestamp::now().as_millisecond() as u64);
        metrics.commits.add(1);
    }
    Ok(())
}

/// Takes the batches that are ready or about to be, and waits for the rest of a source transaction that is begun.
/// The sink has no transaction open meanwhile.
fn gather(first: Batch, input: &Receiver<InFlight>) -> Vec<Batch> {
    let (mut bytes, deadline) = (size(&first), Instant::now() + LINGER);
    let mut batches = vec![first];
    // A transaction that begins in this commit gets room of its own.
    let mut limit = COMMIT_BYTES;
    while let Some(last) = batches.last() {
        let is_inside = last.ends_inside_transaction();
        if !is_inside {
            limit = bytes + COMMIT_BYTES;
        }
        let next = match is_inside {
            true if bytes < limit => input.recv().ok(),
            false if bytes < COMMIT_BYTES / 2 && last.more_follows => input.recv_deadline(deadline).ok(),
            false if bytes < COMMIT_BYTES / 2 => input.try_recv().ok(),
            _ => None,
        };
        let Some(InFlight { batch, .. }) = next else { break };
        bytes += size(&batch);
        batches.push(batch);
    }
    batches
}

fn size(batch: &Batch) -> usize {
    let columns = batch.blocks.iter().flat_map(|block| &block.columns).map(ColumnData::size_in_memory);
    let state = batch.state.iter().filter_map(|record| record.value.as_ref()).map(Vec::len);
    size_of::<Batch>() + size_of_val(batch.changes.as_slice()) + columns.chain(state).sum::<usize>()
}
