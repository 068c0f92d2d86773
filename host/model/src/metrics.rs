//! Figures that the stages keep up to date and the status endpoints read.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// A counter or a gauge. Times are in milliseconds since 1970, and 0 means unknown.
#[derive(Debug, Default)]
pub struct Figure(AtomicU64);

impl Figure {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    /// Adds to a figure kept in microseconds.
    pub fn add_time(&self, time: Duration) {
        self.add(time.as_micros() as u64);
    }
}

/// One `T` for each name.
#[derive(Debug, Default)]
pub struct ByName<T>(Mutex<BTreeMap<String, Arc<T>>>);

impl<T: Default> ByName<T> {
    /// Takes a lock, so keep the result rather than asking for each row.
    pub fn named(&self, name: &str) -> Arc<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(name.to_owned()).or_default().clone()
    }

    pub fn all(&self) -> BTreeMap<String, Arc<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[derive(Debug, Default)]
pub struct Metrics {
    pub source: SourceMetrics,
    pub buffer: BufferMetrics,
    pub plugins: ByName<PluginMetrics>,
    pub worker: WorkerMetrics,
}

/// Those of a process that reads topics.
#[derive(Debug, Default)]
pub struct WorkerMetrics {
    /// 1 once it has joined its group, or stands by for the workers of another config.
    pub is_ready: Figure,
    pub is_standing_by: Figure,
    pub rebalances: Figure,
    /// The time of the oldest record that it has fetched and not committed. With none, when it last reached Kafka.
    pub sent_through_time: Figure,
    backlog: Mutex<Vec<PartitionBacklog>>,
}

/// How many offsets of a partition follow the committed one.
#[derive(Clone, Debug)]
pub struct PartitionBacklog {
    pub topic: String,
    pub partition: i32,
    pub records: u64,
}

impl WorkerMetrics {
    /// An entry for each partition that the worker has.
    pub fn backlog(&self) -> Vec<PartitionBacklog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_backlog(&self, backlog: Vec<PartitionBacklog>) {
        *self.backlog.lock().unwrap_or_else(PoisonError::into_inner) = backlog;
    }
}

#[derive(Debug, Default)]
pub struct SourceMetrics {
    pub rows: Figure,
    pub retries: Figure,
    pub current_scn: Figure,
    /// The database's time at the bound of the last step mined.
    pub mined_through_time: Figure,
    /// When the oldest log that a restart needs was begun, and the oldest that the database keeps.
    pub oldest_needed_log_time: Figure,
    pub oldest_kept_log_time: Figure,
    pub snapshot_rows: Figure,
    /// From the optimizer's statistics, over the tables still to read and those read in this run.
    pub snapshot_rows_expected: Figure,
    pub snapshot_tables_left: Figure,
    /// The committed entries in all of the triggers' logs, at the last poll.
    pub trigger_log_rows: Figure,
    /// 1 once a pipeline that captures by trigger has counted them.
    pub has_trigger_logs: Figure,
}

#[derive(Debug, Default)]
pub struct BufferMetrics {
    pub open_transactions: Figure,
    pub oldest_open_scn: Figure,
    pub memory_bytes: Figure,
    pub spill_bytes: Figure,
    pub largest_transaction_bytes: Figure,
    pub quarantined_tables: Figure,
}

#[derive(Debug, Default)]
pub struct PluginMetrics {
    pub changes: Figure,
    pub micros: Figure,
    pub errors: Figure,
}
