//! Decides when the next step comes, how large it is, and how often a fault about the logs is rechecked before it stops
//! the pipeline.

use std::time::Duration;

use orefine_model::{Code, Scn};

use crate::oracle::codes;
use crate::oracle::fault::{Class, OracleFault};
use crate::oracle::logs::LogFile;

const MOST_LOGS: usize = 32;
/// A step under both figures is followed by a larger one.
const QUICK: Duration = Duration::from_secs(2);
const FEW_ROWS: u64 = 100_000;
/// A log switch in progress can look like a gap, a purged log or a hole.
const MOST_RECHECKS: u32 = 5;
/// The family of codes for a limit, which here is the spill folder's.
const LIMITS: u16 = 4;
const MOST_HALVINGS_FOR_SIZE: u32 = 8;
const FIRST_RECHECK_PAUSE: Duration = Duration::from_millis(50);
/// While no captured table changes, the time between steps grows to this many times `poll_interval`.
const SLOWEST_WHEN_IDLE: u32 = 5;

/// What a step took.
pub struct Cost {
    pub rows: u64,
    pub time: Duration,
    /// How often LogMiner was started.
    pub starts: u32,
    pub has_changes: bool,
    pub has_caught_up: bool,
}

#[derive(Default)]
pub struct Pace {
    /// Steps in a row that had caught up and found no change.
    idle_steps: u32,
    /// Logs for each thread, beyond the first.
    more_logs: usize,
    /// How often the SCN range is halved, after one log was too much for a step.
    halvings: u32,
    doubts: u32,
    aligns_threads: bool,
}

impl Pace {
    pub fn most_logs(&self) -> usize {
        1 + self.more_logs
    }

    pub fn shorter_bound(&self, from: Scn, bound: Scn) -> Option<Scn> {
        (self.halvings > 0 && from < bound).then(|| Scn(from.0 + ((bound.0 - from.0) >> self.halvings).max(1)))
    }

    /// Whether each thread's logs are to reach back to the step's first SCN, as LogMiner may demand on RAC.
    pub fn aligns_threads(&self) -> bool {
        self.aligns_threads
    }

    /// A copy can open and then fail to read, so each new try puts another first.
    pub fn vary_copies(&self, files: &mut [LogFile]) {
        files.rotate_left(self.doubts as usize % files.len().max(1));
    }

    /// Returns the pause before the next step.
    ///
    /// Once mining has caught up, each start reads the current log from its top again, so the pause is at least as
    /// long as the step was. A backlog's logs are read only once, and pausing there could keep it from ever ending.
    pub fn after_step(&mut self, cost: &Cost, poll_interval: Duration) -> Duration {
        let &Cost { rows, time, starts, has_changes, has_caught_up } = cost;
        self.doubts = 0;
        if rows > 4 * FEW_ROWS || time > 4 * QUICK {
            self.more_logs /= 2;
        } else if self.halvings > 0 {
            self.halvings -= 1;
        } else if rows < FEW_ROWS && time < QUICK && !has_caught_up {
            self.more_logs = (2 * self.most_logs()).min(MOST_LOGS) - 1;
        }
        self.idle_steps = if has_caught_up && !has_changes { self.idle_steps.saturating_add(1) } else { 0 };
        if !has_caught_up {
            return Duration::ZERO;
        }
        let intervals = starts.max((1 + self.idle_steps / 2).min(SLOWEST_WHEN_IDLE));
        poll_interval.saturating_mul(intervals).saturating_sub(time).max(time)
    }

    /// Whether a fault about the logs has been rechecked as often as it will be.
    pub fn has_no_recheck_left(&self) -> bool {
        self.doubts == MOST_RECHECKS
    }

    /// The pause before rechecking a fault that would stop the pipeline. `None` if it is not rechecked.
    pub fn after_fault(&mut self, fault: &OracleFault) -> Option<Duration> {
        let is_too_large = fault.error.code().is_some_and(|code| code.number() / 1000 == LIMITS);
        if fault.class == Class::TimedOut || is_too_large {
            self.halvings = if self.more_logs == 0 { (self.halvings + 1).min(32) } else { 0 };
            self.more_logs /= 2;
        }
        if is_too_large {
            return (self.halvings <= MOST_HALVINGS_FOR_SIZE).then_some(FIRST_RECHECK_PAUSE);
        }
        let is_about_logs = matches!(
            fault.error.code(),
            Some(Code::LOG_GAP | Code::LOG_UNAVAILABLE | Code::CORRUPTION | codes::START_IS_GONE)
        );
        if !(is_about_logs || fault.class == Class::DictionaryIncomplete) || self.doubts == MOST_RECHECKS {
            return None;
        }
        if fault.class == Class::LogMissing && self.doubts >= 2 {
            self.aligns_threads = true;
        } else if self.doubts == 1 {
            self.aligns_threads = false;
        }
        // The logs before the faulty one are then mined by themselves.
        self.more_logs = 0;
        self.doubts += 1;
        tracing::warn!("{}; listing the logs again", fault.error.cause());
        Some(FIRST_RECHECK_PAUSE * (1 << (self.doubts - 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn cost(millis: u64, has_changes: bool, has_caught_up: bool) -> Cost {
        Cost { rows: 10, time: Duration::from_millis(millis), starts: 1, has_changes, has_caught_up }
    }

    #[test]
    fn once_caught_up_a_start_comes_once_an_interval_and_takes_at_most_half_of_the_time() {
        let pause = |cost| Pace::default().after_step(&cost, SECOND).as_millis();
        assert_eq!(pause(cost(100, true, true)), 900);
        assert_eq!(pause(cost(7000, true, true)), 7000);
        assert_eq!(pause(Cost { starts: 2, ..cost(100, true, true) }), 1900);
        assert_eq!(pause(cost(7000, true, false)), 0);
    }

    #[test]
    fn starts_grow_rarer_while_nothing_changes() {
        let mut pace = Pace::default();
        let pauses = [(); 10].map(|()| pace.after_step(&cost(0, false, true), SECOND).as_secs());
        assert_eq!(pauses, [1, 2, 2, 3, 3, 4, 4, 5, 5, 5]);
        assert_eq!(pace.after_step(&cost(0, true, true), SECOND), SECOND);
    }

    #[test]
    fn steps_grow_with_the_backlog_and_shrink_after_timeouts() {
        let mut pace = Pace::default();
        (0..2).for_each(|_| _ = pace.after_step(&cost(0, true, false), SECOND));
        assert_eq!((pace.most_logs(), pace.shorter_bound(Scn(100), Scn(200))), (4, None));
        (0..4).for_each(|_| assert_eq!(pace.after_fault(&OracleFault::new(Class::TimedOut, "")), None));
        assert_eq!((pace.most_logs(), pace.shorter_bound(Scn(100), Scn(200))), (1, Some(Scn(125))));
    }

    #[test]
    fn a_missing_log_is_doubted_only_so_often() {
        let mut pace = Pace::default();
        let tries = std::iter::from_fn(|| pace.after_fault(&OracleFault::new(Class::LogMissing, ""))).count();
        assert_eq!(tries, MOST_RECHECKS as usize);
        assert_eq!(Pace::default().after_fault(&OracleFault::new(Class::Other, "")), None);
    }
}
