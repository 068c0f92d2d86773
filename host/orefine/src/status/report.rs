//! What a running pipeline tells `orefine status` and `orefine reload`, by way of its sink.

use std::sync::{Arc, Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};
use orefine_model::{Backoff, Event, Wait};
use orefine_sink::{Bulletin, Reporter};
use serde::{Deserialize, Serialize};

use super::{Lag, age};
use crate::pipeline::{Controls, ReloadCaller, ReloadOutcome};

/// A transient fault that lasts this long is a stall.
const STALL: SignedDuration = SignedDuration::from_secs(5);

/// Its times are by the clock of the pipeline's machine. Fields that another release lacks take their defaults.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusReport {
    pub time: Timestamp,
    pub host: String,
    pub process: u32,
    pub release: String,
    pub started: Timestamp,
    pub takes_signals: bool,
    pub is_stopping: bool,
    pub lag_seconds: Option<Lag>,
    /// Oldest first.
    pub waits: Vec<Wait>,
    /// Counts since the start.
    pub changes: u64,
    pub dead_letters: u64,
    pub open_transactions: u64,
    pub snapshot_rows: u64,
    pub snapshot_rows_expected: u64,
    /// How much older the oldest log that the database keeps is than the oldest that a restart needs.
    pub redo_margin_seconds: Option<f64>,
    pub plugins: Vec<String>,
    pub reloads: Vec<ReloadOutcome>,
    /// For a worker that reads topics: the fingerprint of its config, and how many partitions it has.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub config: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_standing_by: bool,
}

/// The signal of `orefine reload`. It names the instance that it is for, so no later one obeys it again.
#[derive(Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum PipelineSignal {
    Reload { version: u32, instance: String, caller: ReloadCaller },
}

impl StatusReport {
    /// What stays the same throughout this run.
    pub fn of_this_process(takes_signals: bool) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").or_else(|_| std::env::var("HOSTNAME"));
        Self {
            host: host.unwrap_or_default().trim().to_owned(),
            process: std::process::id(),
            release: env!("CARGO_PKG_VERSION").to_owned(),
            started: Timestamp::now(),
            takes_signals,
            ..Self::default()
        }
    }

    pub fn instance(&self) -> String {
        format!("{} {} {}", self.host, self.process, self.started)
    }

    /// Gives the sink an up-to-date report whenever it asks, and the events of stalls.
    pub fn into_reporter(self, controls: Controls) -> Reporter {
        let stalled_since = Mutex::new(None);
        Reporter(Arc::new(move || {
            let report = self.updated(&controls);
            let event = report.stall_event(&mut stalled_since.lock().unwrap_or_else(PoisonError::into_inner));
            Bulletin { report: serde_json::json!(report), events: event.into_iter().collect() }
        }))
    }

    fn updated(&self, controls: &Controls) -> Self {
        let source = &controls.metrics.source;
        let log_ages = age(&source.oldest_kept_log_time).zip(age(&source.oldest_needed_log_time));
        Self {
            time: Timestamp::now(),
            is_stopping: controls.drain.is_requested(),
            lag_seconds: Lag::of(controls),
            waits: Backoff::waits(),
            changes: controls.delivery.changes.get(),
            dead_letters: controls.delivery.dead_letters.get(),
            open_transactions: controls.metrics.buffer.open_transactions.get(),
            snapshot_rows: source.snapshot_rows.get(),
            snapshot_rows_expected: source.snapshot_rows_expected.get(),
            redo_margin_seconds: log_ages.map(|(kept, needed)| (kept - needed).max(0.0).round()),
            // A switch is noted here before its outcome is, so the outcomes are read first.
            reloads: controls.reloads.outcomes(),
            plugins: controls.reloads.builds(),
            partitions: (!self.config.is_empty()).then(|| controls.metrics.worker.backlog().len()),
            is_standing_by: controls.metrics.worker.is_standing_by.get() == 1,
            ..self.clone()
        }
    }

    /// Logs the beginning and the end of a stall, once each.
    fn stall_event(&self, stalled_since: &mut Option<Timestamp>) -> Option<Event> {
        let detail = match (*stalled_since, self.waits.first()) {
            (None, Some(Wait { since, fault })) if self.time.duration_since(*since) >= STALL => {
                *stalled_since = Some(*since);
                tracing::warn!("stalled since {since:.0} by {fault}");
                format!("stalled since {since:.0} by {fault}")
            }
            (Some(since), None) if !self.is_stopping => {
                *stalled_since = None;
                let seconds = self.time.duration_since(since).as_secs();
                tracing::info!("the stall is over after {seconds} s");
                format!("over after {seconds} s")
            }
            _ => return None,
        };
        Some(Event::new("stall", None, detail))
    }
}
