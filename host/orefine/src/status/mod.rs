//! What an operator sees of a running pipeline: metrics and health over HTTP, and a status line.

mod exposition;
mod line;
mod report;
mod server;

pub use line::watch;
pub use report::{PipelineSignal, Report};
pub use server::serve;

use std::fmt;

use orefine_model::metrics::Figure;

use crate::pipeline::Controls;

/// Seconds since the time that `figure` holds, if it is known.
fn age(figure: &Figure) -> Option<f64> {
    let then = figure.get();
    (then != 0).then(|| (jiff::Timestamp::now().as_millisecond() - then as i64).max(0) as f64 / 1e3)
}

/// How far behind the database the sink is, in seconds, by the stage that causes it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Lag {
    oracle: f64,
    plugins: f64,
    sink: f64,
}

impl Lag {
    /// `None` for a capture, and before the first step is mined.
    fn of(controls: &Controls) -> Option<Self> {
        let seconds = |micros: &Figure| micros.get() as f64 / 1e6;
        Some(Self {
            oracle: age(&controls.metrics.source.mined_through_time)?,
            plugins: seconds(&controls.delivery.plugin_micros),
            sink: seconds(&controls.delivery.sink_micros),
        })
    }

    fn total(&self) -> f64 {
        self.oracle + self.plugins + self.sink
    }
}

impl fmt::Display for Lag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { oracle, plugins, sink } = self;
        write!(f, "{:.1} s: Oracle {oracle:.1}, plugins {plugins:.1}, sink {sink:.1}", self.total())
    }
}
