//! The status reports that a running pipeline publishes for other processes. They are sent outside its commits, so they
//! get through even while commits are stalled.

use std::fmt;
use std::sync::Arc;

use orefine_model::{Event, Result};
use serde_json::Value;

use crate::config::Destination;
use crate::{SinkConfig, SinkContext, files, kafka};

#[derive(Default)]
pub struct Bulletin {
    /// The pipeline's status, which replaces the previous report. It is opaque to the sink.
    pub report: Value,
    /// For the ops topic.
    pub events: Vec<Event>,
}

/// Makes the current bulletin. The sink calls it every second or two, on a thread of its own.
#[derive(Clone)]
pub struct Reporter(pub Arc<dyn Fn() -> Bulletin + Send + Sync>);

impl Default for Reporter {
    fn default() -> Self {
        Self(Arc::new(|| Bulletin { report: true.into(), events: Vec::new() }))
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reporter")
    }
}

/// Takes a report, and returns the outcome once it needs no more.
pub(crate) type ReportWatcher<'a, T> = dyn FnMut(Value) -> Result<Option<T>> + 'a;

/// Shows `watch` the running pipeline's reports as they come. `None` if it does not run, or stops meanwhile.
pub fn watch_reports<T>(
    config: &SinkConfig,
    context: &SinkContext,
    watch: &mut ReportWatcher<'_, T>,
) -> Result<Option<T>> {
    match config.destination()? {
        Destination::Kafka(kafka) => kafka::watch_reports(kafka, &context.pipeline, watch),
        Destination::Files(files) => files::watch_reports(files, &context.pipeline, watch),
    }
}
