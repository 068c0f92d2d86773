//! The last stage: commits batches to the sink.

use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use orefine_model::metrics::{ByName, Figure};
use orefine_model::{Batch, Op, Result, Sink};
use orefine_outlet::LateGate;
use orefine_sink::codes::COMMIT_TIMED_OUT;

use super::commits::Commits;
use super::faults::Recovery;
use super::{Controls, InFlight};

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

    /// Notes a commit, and how long its oldest batch spent with the plugins and with the sink.
    pub fn note_commit(&self, batches: &[Batch], with_plugins: Duration, with_sink: Duration) {
        batches.iter().for_each(|batch| self.count(batch));
        self.plugin_micros.set(with_plugins.as_micros() as u64);
        self.sink_micros.set(with_sink.as_micros() as u64);
        self.committed_at.set(jiff::Timestamp::now().as_millisecond() as u64);
        self.commits.add(1);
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

pub(super) fn run(sink: &mut dyn Sink, input: Receiver<InFlight>, gate: LateGate, controls: &Controls) -> Result<()> {
    let (metrics, mut commits) = (&controls.delivery, Commits::new(input, gate));
    // A fault that ends the run, once all that came before it is delivered.
    let mut stop = None;
    while let Some(commit) = commits.next() {
        let began = Instant::now();
        match sink.deliver(&commit.batches, &controls.abort) {
            Err(error) if error.code() == Some(COMMIT_TIMED_OUT) => {
                commits.send_less(commit);
                continue;
            }
            Err(error) if error.table().is_some() => {
                match commits.recover(commit, &error) {
                    Some(Recovery::GoesOn) => {}
                    Some(Recovery::Stops) => stop = Some(error),
                    None => {
                        stop = Some(error);
                        break;
                    }
                }
                continue;
            }
            outcome => outcome?,
        }
        if let Some(timeout) = sink.commit_timeout() {
            commits.note_speed(&commit, began.elapsed(), timeout);
        }
        if let Some(last) = commit.batches.last() {
            controls.durable.set(last.mark.clone());
        }
        metrics.note_commit(&commit.batches, commit.transformed() - commit.assembled(), commit.transformed().elapsed());
    }
    stop.map_or(Ok(()), Err).inspect_err(|error| sink.announce_stop(error, &controls.abort))
}
