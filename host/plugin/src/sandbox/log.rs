//! A guest's log messages. They are rate-limited, and withheld once the guest has seen rows, since they may quote
//! values.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::wit::system::Level;

const LONGEST_TEXT: usize = 4096;

/// Shared by a plugin's instances.
pub(crate) struct GuestLog {
    plugin: String,
    shows_all: bool,
    rate: u32,
    second: Mutex<Second>,
    has_explained: AtomicBool,
}

struct Second {
    start: Instant,
    lines: u64,
}

impl GuestLog {
    pub fn new(plugin: &str, shows_all: bool, rate: u32) -> Self {
        let second = Mutex::new(Second { start: Instant::now(), lines: 0 });
        Self { plugin: plugin.to_owned(), shows_all, rate, second, has_explained: AtomicBool::new(false) }
    }

    fn admits_line(&self, now: Instant) -> bool {
        let mut second = self.second.lock().unwrap_or_else(PoisonError::into_inner);
        if now.duration_since(second.start) >= Duration::from_secs(1) {
            let dropped = second.lines.saturating_sub(self.rate.into());
            if dropped > 0 && self.rate > 0 {
                tracing::warn!(plugin = self.plugin, "{dropped} log lines were over `limits.log_rate`");
            }
            *second = Second { start: now, lines: 0 };
        }
        second.lines += 1;
        second.lines <= self.rate.into()
    }
}

/// One instance's handle to its plugin's [`GuestLog`].
#[derive(Clone)]
pub(crate) struct GuestLogHandle {
    log: Arc<GuestLog>,
    has_seen_rows: Arc<AtomicBool>,
}

impl GuestLogHandle {
    pub fn new(log: Arc<GuestLog>) -> Self {
        Self { log, has_seen_rows: Arc::default() }
    }

    pub fn see_rows(&self) {
        self.has_seen_rows.store(true, Ordering::Relaxed);
    }

    pub fn has_seen_rows(&self) -> bool {
        self.has_seen_rows.load(Ordering::Relaxed)
    }

    pub fn is_heard(&self) -> bool {
        self.log.shows_all || !self.has_seen_rows()
    }

    pub fn say(&self, level: Level, text: &str) {
        let plugin = self.log.plugin.as_str();
        if !self.is_heard() {
            if !self.log.has_explained.swap(true, Ordering::Relaxed) {
                tracing::info!(plugin, "the plugin's log lines may quote rows; `show_messages = true` shows them");
            }
        } else if self.log.admits_line(Instant::now()) {
            let text = printable(text).replace('\n', "\\n");
            match level {
                Level::Error => tracing::error!(plugin, "{text}"),
                Level::Warn => tracing::warn!(plugin, "{text}"),
                Level::Info => tracing::info!(plugin, "{text}"),
                Level::Debug => tracing::debug!(plugin, "{text}"),
                Level::Trace => tracing::trace!(plugin, "{text}"),
            }
        }
    }
}

/// A guest's text, shortened and without control characters that a terminal would act on. Lines after the first are
/// indented.
pub(crate) fn printable(text: &str) -> String {
    let harmless = |letter: char| if letter.is_control() && letter != '\n' { ' ' } else { letter };
    text.trim_end().chars().take(LONGEST_TEXT).map(harmless).collect::<String>().replace('\n', "\n    ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_second_admits_only_the_rate() {
        let log = GuestLog::new("chatty", true, 3);
        let start = log.second.lock().unwrap().start;
        let admitted = |now| (0..10).filter(|_| log.admits_line(now)).count();
        assert_eq!(admitted(start), 3);
        assert_eq!(admitted(start + Duration::from_millis(999)), 0);
        assert_eq!(admitted(start + Duration::from_secs(1)), 3);
    }
}
