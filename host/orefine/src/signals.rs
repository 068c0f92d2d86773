//! SIGTERM and SIGINT drain the pipeline; SIGHUP reloads its plugins.

use std::time::Duration;

use orefine_model::{Error, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::codes;
use crate::pipeline::Controls;

/// Kubernetes kills a pod 30 seconds after SIGTERM.
const DRAIN_TIME: Duration = Duration::from_secs(25);

/// A worker that reads topics does not reload.
pub fn handle(controls: Controls, reloads: bool) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])
        .map_err(|error| Error::new(codes::ENVIRONMENT, format!("cannot install a signal handler: {error}")))?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            if signal == SIGHUP && !reloads {
                tracing::warn!("workers do not reload; restart them one by one with the new config");
            } else if signal == SIGHUP {
                controls.reloads.request(None);
            } else if controls.drain.is_requested() {
                // Delivery is atomic, so ending here loses nothing.
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            } else {
                tracing::info!("stopping after what has committed is delivered; signal again to stop at once");
                controls.drain.request();
                let abort = controls.abort.clone();
                std::thread::spawn(move || {
                    abort.wait(DRAIN_TIME);
                    abort.request();
                });
            }
        }
    });
    Ok(())
}
