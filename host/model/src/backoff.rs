//! The retry policy for transient faults, which every stage shares.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Stop};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The retries in progress in all stages, for status reports. An entry ends when its [`Backoff`] is reset or dropped.
static WAITS: Mutex<Vec<Weak<Wait>>> = Mutex::new(Vec::new());

/// A transient fault that is being waited out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub since: jiff::Timestamp,
    /// The code and the cause of the last failure.
    pub fault: String,
}

/// Exponential backoff: each pause is twice the last, until the fault has lasted longer than the time limit.
#[derive(Debug)]
pub struct Backoff {
    time_limit: Duration,
    pause: Duration,
    failing_since: Option<Instant>,
    wait: Option<Arc<Wait>>,
}

impl Backoff {
    pub fn new(time_limit: Duration) -> Self {
        Self { time_limit, pause: FIRST_PAUSE, failing_since: None, wait: None }
    }

    /// What this process waits for now, oldest first.
    pub fn waits() -> Vec<Wait> {
        let all = WAITS.lock().unwrap_or_else(PoisonError::into_inner);
        let mut waits: Vec<Wait> = all.iter().filter_map(|wait| Some((*wait.upgrade()?).clone())).collect();
        waits.sort_by_key(|wait| wait.since);
        waits.dedup_by(|later, earlier| later.fault == earlier.fault);
        waits
    }

    /// Logs the fault and waits before the next try. Returns the error instead if it is not transient, if the time
    /// limit has run out, or if a stop is requested.
    pub fn pause_after(&mut self, error: Error, stop: &Stop) -> Result<()> {
        let cause = error.cause().to_owned();
        self.pause_reporting(error, &cause, stop)
    }

    /// Like [`Self::pause_after`], for an error whose text is fit only for the log. [`Self::waits`] reports `cause`
    /// instead.
    pub fn pause_reporting(&mut self, error: Error, cause: &str, stop: &Stop) -> Result<()> {
        if !error.is_transient() || self.failing_since.get_or_insert_with(Instant::now).elapsed() >= self.time_limit {
            return Err(error);
        }
        let code = error.code().map(tracing::field::display);
        tracing::warn!(code, "{}; trying again in {:?}", error.cause(), self.pause);
        self.note_wait(error.code().map(|code| format!("{code}: {cause}")).unwrap_or_default());
        if stop.wait(self.pause) {
            return Err(error);
        }
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }

    fn note_wait(&mut self, fault: String) {
        let since = self.wait.as_ref().map_or_else(jiff::Timestamp::now, |wait| wait.since);
        let mut all = WAITS.lock().unwrap_or_else(PoisonError::into_inner);
        all.push(Arc::downgrade(self.wait.insert(Arc::new(Wait { since, fault }))));
        all.retain(|wait| wait.strong_count() > 0);
    }

    /// Forgets the fault, after work has succeeded.
    pub fn reset(&mut self) {
        *self = Self::new(self.time_limit);
    }

    pub fn retry<T>(mut self, stop: &Stop, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match work() {
                Ok(done) => return Ok(done),
                Err(error) => self.pause_after(error, stop)?,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Code;

    fn tries_until_given_up(code: u16, time_limit: Duration) -> u32 {
        let mut tries = 0;
        let _ = Backoff::new(time_limit).retry(&Stop::default(), || {
            tries += 1;
            if tries < 3 { Err(Error::new(Code::new(code), "down")) } else { Ok(()) }
        });
        tries
    }

    #[test]
    fn only_transient_faults_are_retried_and_only_within_the_time_limit() {
        assert_eq!(tries_until_given_up(1001, Duration::from_secs(3600)), 3);
        assert_eq!(tries_until_given_up(1001, Duration::ZERO), 1);
        assert_eq!(tries_until_given_up(3001, Duration::from_secs(3600)), 1);
    }
}
