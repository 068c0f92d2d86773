//! What an operator sees of a running pipeline: metrics and health over HTTP, and a status line.

mod exposition;
mod line;
mod report;
mod server;

pub use line::watch;
pub use report::{PipelineSignal, StatusReport};
pub use server::serve;

use std::fmt;

use orefine_model::metrics::Figure;

use crate::pipeline::Controls;

/// Seconds since the time that `figure` holds, if it is known.
fn age(figure: &Figure) -> Option<f64> {
    let then = figure.get();
    (then != 0).then(|| (jiff::Timestamp::now().as_millisecond() - then as i64).max(0) as f64 / 1e3)
}

/// How far behind its source the sink is, in seconds, by the stage that causes it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Lag {
    #[serde(flatten)]
    source: SourceLag,
    plugins: f64,
    sink: f64,
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum SourceLag {
    Oracle(f64),
    Topics(f64),
}

impl Lag {
    /// `None` for a capture, and before the first step is mined.
    fn of(controls: &Controls) -> Option<Self> {
        let seconds = |micros: &Figure| micros.get() as f64 / 1e6;
        let (plugins, sink) = (seconds(&controls.delivery.plugin_micros), seconds(&controls.delivery.sink_micros));
        // A worker measures the age of its oldest record that is not committed, which includes the later stages.
        let of_topics = |total: f64| SourceLag::Topics((total - plugins - sink).max(0.0));
        let source = age(&controls.metrics.source.mined_through_time).map(SourceLag::Oracle);
        Some(Self { source: source.or(age(&controls.metrics.worker.sent_through_time).map(of_topics))?, plugins, sink })
    }

    fn stages(&self) -> [(&'static str, f64); 3] {
        let source = match self.source {
            SourceLag::Oracle(seconds) => ("oracle", seconds),
            SourceLag::Topics(seconds) => ("topics", seconds),
        };
        [source, ("plugins", self.plugins), ("sink", self.sink)]
    }

    fn total(&self) -> f64 {
        self.stages().iter().map(|(_, seconds)| seconds).sum()
    }
}

impl fmt::Display for Lag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stages =
            self.stages().map(|(stage, seconds)| format!("{} {seconds:.1}", stage.replace("oracle", "Oracle")));
        write!(f, "{:.1} s: {}", self.total(), stages.join(", "))
    }
}
