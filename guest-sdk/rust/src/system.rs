//! Logs, the clock and randomness, none of which `std` has on `wasm32-unknown-unknown`.

use jiff::SignedDuration;

use crate::{Moment, host};

/// The most that the host gives in one call.
const MOST_RANDOM_BYTES: usize = 1 << 20;

/// The present, in UTC. A call that is repeated sees another time; a row's own times never change.
pub fn now() -> Moment {
    Moment::new(SignedDuration::from_nanos(host::now()), Some(0))
}

/// Fills `buffer` with secure random bytes.
pub fn random(buffer: &mut [u8]) {
    for piece in buffer.chunks_mut(MOST_RANDOM_BYTES) {
        piece.copy_from_slice(&host::random(piece.len() as u32));
    }
}

/// Sends the `log` crate's records to the host, unless the plugin has installed a logger of its own.
pub(crate) fn forward_logs() {
    if log::set_logger(&HostLog).is_ok() {
        // Libraries log much below this, and each line costs a host call even if nobody sees it.
        log::set_max_level(log::LevelFilter::Info);
    }
}

struct HostLog;

impl log::Log for HostLog {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let level = match record.level() {
            log::Level::Error => host::Level::Error,
            log::Level::Warn => host::Level::Warn,
            log::Level::Info => host::Level::Info,
            log::Level::Debug => host::Level::Debug,
            log::Level::Trace => host::Level::Trace,
        };
        host::log(level, &record.args().to_string());
    }

    fn flush(&self) {}
}
