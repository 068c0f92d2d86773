//! Decides where each commit ends. Nothing else does: a batch is only a unit of work, and is joined or cut as needed.
//!
//! A commit holds at most so many bytes of records, LOBs included. It ends between two source transactions, unless the
//! first one alone is larger than that.

mod split;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use orefine_model::settings::Size;
use orefine_model::{Batch, Error};
use orefine_outlet::LateGate;

use super::InFlight;
use super::faults::{self, Recovery};

/// What one commit may hold, as long as the sink is fast enough for that.
const LARGEST_COMMIT: u64 = 16 << 20;
/// A commit of this size does not time out because of its size.
const LOWEST_LIMIT: u64 = 64 << 10;
/// How long a commit waits for more of a backlog. Each commit costs a sync or a marker for every table in it.
const LINGER: Duration = Duration::from_millis(100);

pub struct SinkCommit {
    pub batches: Vec<Batch>,
    /// Parallel to the batches.
    measures: Vec<Measure>,
}

#[derive(Clone, Copy)]
struct Measure {
    bytes: u64,
    assembled: Instant,
    transformed: Instant,
}

impl SinkCommit {
    /// When its oldest batch left the source.
    pub fn assembled(&self) -> Instant {
        self.measures[0].assembled
    }

    /// When its oldest batch left the plugins.
    pub fn transformed(&self) -> Instant {
        self.measures[0].transformed
    }

    fn bytes(&self) -> u64 {
        self.measures.iter().map(|measure| measure.bytes).sum()
    }
}

pub struct Commits {
    input: Receiver<InFlight>,
    waiting: VecDeque<(Batch, Measure)>,
    limit: u64,
    gate: LateGate,
}

impl Commits {
    pub fn new(input: Receiver<InFlight>, gate: LateGate) -> Self {
        Self { input, waiting: VecDeque::new(), limit: LARGEST_COMMIT, gate }
    }

    /// `None` once the stage before has ended and all is handed out.
    pub fn next(&mut self) -> Option<SinkCommit> {
        self.gather();
        let count = self.choose_end().min(self.waiting.len());
        let (batches, measures) = self.waiting.drain(..count).unzip();
        (count > 0).then_some(SinkCommit { batches, measures })
    }

    /// Takes back a commit that timed out, and makes those that follow half its size.
    pub fn send_less(&mut self, commit: SinkCommit) {
        if commit.bytes() > LOWEST_LIMIT {
            self.limit = (commit.bytes().min(self.limit) / 2).max(LOWEST_LIMIT);
            tracing::warn!("commits now hold at most {}", Size(self.limit));
        }
        self.take_back(commit);
    }

    /// Takes back a commit that the sink refused, and leaves out what is at fault. If that is a stop, the commits
    /// that follow hold only what came before the fault.
    pub fn recover(&mut self, commit: SinkCommit, error: &Error) -> Option<Recovery> {
        self.take_back(commit);
        let recovery = self.edit_waiting(|batches, gate| faults::recover(batches, error, gate))?;
        if recovery == Recovery::Stops {
            // Drop our receiver, so that the plugin stage sees that the sink has stopped. Its replacement has no
            // sender, so it reads as ended.
            self.input = crossbeam_channel::bounded(0).1;
        }
        Some(recovery)
    }

    fn take_back(&mut self, commit: SinkCommit) {
        commit.batches.into_iter().zip(commit.measures).rev().for_each(|batch| self.waiting.push_front(batch));
    }

    /// `edit` may shorten the batches, and drop some from the end.
    fn edit_waiting<T>(&mut self, edit: impl FnOnce(&mut Vec<Batch>, &mut LateGate) -> T) -> T {
        let (mut batches, measures): (Vec<_>, Vec<_>) = self.waiting.drain(..).unzip();
        let outcome = edit(&mut batches, &mut self.gate);
        self.waiting.extend(batches.into_iter().zip(measures));
        outcome
    }

    /// Raises a lowered limit again, once a commit shows that twice the limit would take half the time allowed.
    pub fn note_speed(&mut self, commit: &SinkCommit, took: Duration, timeout: Duration) {
        let share_of_limit = (commit.bytes() as f64 / self.limit as f64).min(1.0);
        if took <= timeout.mul_f64(share_of_limit / 4.0) {
            self.limit = (self.limit * 2).min(LARGEST_COMMIT);
        }
    }

    /// Takes the batches that are ready or about to be, and waits for the rest of a source transaction that is begun.
    /// The sink has no transaction open meanwhile.
    fn gather(&mut self) {
        let mut bytes: u64 = self.waiting.iter().map(|(_, measure)| measure.bytes).sum();
        let mut deadline = None;
        loop {
            let next = match self.waiting.back() {
                None => self.input.recv().ok(),
                Some((last, _)) if last.ends_inside_transaction() && bytes <= self.limit => {
                    let rest = self.input.recv().ok();
                    if rest.is_none() {
                        self.edit_waiting(|batches, _| faults::drop_unfinished_transaction(batches));
                    }
                    rest
                }
                Some(_) if bytes >= self.limit / 2 => None,
                Some((last, _)) if last.more_follows => {
                    self.input.recv_deadline(*deadline.get_or_insert_with(|| Instant::now() + LINGER)).ok()
                }
                Some(_) => self.input.try_recv().ok(),
            };
            let Some(InFlight { mut batch, assembled, transformed }) = next else { return };
            self.gate.screen(&mut batch);
            let measure = Measure { bytes: split::size(&batch), assembled, transformed };
            bytes += measure.bytes;
            self.waiting.push_back((batch, measure));
        }
    }

    /// How many of the waiting batches make the next commit. It cuts one in two if that is where the commit ends.
    fn choose_end(&mut self) -> usize {
        let (mut fitting, mut room) = (0, self.limit);
        while let Some((_, measure)) = self.waiting.get(fitting).filter(|(_, measure)| measure.bytes <= room) {
            (fitting, room) = (fitting + 1, room - measure.bytes);
        }
        if let Some(last) = self.waiting.range(..fitting).rposition(|(batch, _)| !batch.ends_inside_transaction()) {
            return last + 1;
        }
        let Some((next, measure)) = self.waiting.get_mut(fitting) else { return fitting };
        let mut front = split::take_transactions(next, room);
        if front.is_none() && fitting == 0 {
            front = split::take_changes(next, room);
        }
        let Some(front) = front else { return fitting.max(1) };
        let of_front = Measure { bytes: split::size(&front), ..*measure };
        measure.bytes = measure.bytes.saturating_sub(of_front.bytes);
        self.waiting.insert(fitting, (front, of_front));
        fitting + 1
    }
}

#[cfg(test)]
mod tests;
