//! The one policy for trying again after a passing fault.

use std::time::{Duration, Instant};

use crate::{Error, Result, Stop};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Pauses that double, until a fault has lasted for `patience`.
#[derive(Debug)]
pub struct Backoff {
    patience: Duration,
    pause: Duration,
    failing_since: Option<Instant>,
}

impl Backoff {
    pub fn new(patience: Duration) -> Self {
        Self { patience, pause: FIRST_PAUSE, failing_since: None }
    }

    /// Logs the fault and waits before the next try. Gives the error back if it is not a passing
    /// one, if patience has run out, or if a stop is requested.
    pub fn pause_after(&mut self, error: Error, stop: &Stop) -> Result<()> {
        if !error.is_passing() || self.failing_since.get_or_insert_with(Instant::now).elapsed() >= self.patience {
            return Err(error);
        }
        let code = error.code().map(tracing::field::display);
        tracing::warn!(code, "{}; trying again in {:?}", error.cause(), self.pause);
        if stop.wait(self.pause) {
            return Err(error);
        }
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }

    /// Forgets the fault, after work has succeeded.
    pub fn reset(&mut self) {
        *self = Self::new(self.patience);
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

    fn tries_until_given_up(code: u16, patience: Duration) -> u32 {
        let mut tries = 0;
        let _ = Backoff::new(patience).retry(&Stop::default(), || {
            tries += 1;
            if tries < 3 { Err(Error::new(Code::new(code), "down")) } else { Ok(()) }
        });
        tries
    }

    #[test]
    fn only_passing_faults_are_retried_and_only_with_patience() {
        assert_eq!(tries_until_given_up(1001, Duration::from_secs(3600)), 3);
        assert_eq!(tries_until_given_up(1001, Duration::ZERO), 1);
        assert_eq!(tries_until_given_up(3001, Duration::from_secs(3600)), 1);
    }
}
