//! Encodes changes as Avro, and stores them in Kafka or in files, atomically with the pipeline's state.
//!
//! - [`open`] gives the [`Sink`] that a [`SinkConfig`] describes. On Kafka, each commit is one transaction that holds the
//!   records and the checkpoint. With files, one manifest names both.
//! - An [`Encoder`] turns a batch into [`Record`]s in the `debezium` or the `flat` [`Format`]. Both sinks use it.
//! - A [`SinkContext`] tells a sink about its pipeline, such as its name.
//! - [`relay`] reads change topics as a source. It is in this crate because its offsets are committed in the sink's
//!   transactions.
//!
//! The other functions serve the commands that look at a pipeline from outside, without disturbing it: [`read_state`]
//! for its position, [`read_records`] for its topics, [`check()`] for its rights, and [`send_signal`] to ask it for a
//! snapshot or a reload.

mod avro;
mod bulk_state;
mod bulletin;
mod check;
pub mod codes;
pub mod config;
mod dead_letters;
mod entries;
mod files;
mod format;
mod kafka;
mod notices;
mod registry;
pub mod relay;
mod signals;
mod state;
mod status;
mod tail;
mod target;
#[cfg(test)]
mod testing;
mod topic;
mod verify;

use orefine_model::{Result, Sink, Table, TableName};

pub use bulk_state::BulkState;
pub use bulletin::{Bulletin, Reporter, watch_reports};
pub use check::{Acl, SinkFinding, SinkPlan, TopicPlan, check, plan, try_schemas};
use config::Destination;
pub use config::{FilesConfig, Format, KafkaConfig, SinkConfig};
pub use dead_letters::{StoredLetter, read_dead_letters};
pub use entries::read_entries;
pub use format::{Encoder, Headers, Output, Record};
pub use kafka::{
    Copies, CopyRecord, DEFAULT_COMPRESSION, EmbeddedBroker, ExpectedRow, KeySlot, ReadRange, RecordOrigin,
    TopicReader, TopicRecord, Until,
};
pub use orefine_publication::Repartitioned;
pub use signals::{SignalReader, is_signal_taken, send_signal};
pub use state::{StateWatch, is_running, read_state, write_state};
pub use status::{TopicStatus, describe_topics, repartitioned, written_topics};
pub use tail::{list_topics, newest_records, read_records};
pub use target::SinkTarget;
pub use topic::OwnTopic;
pub use verify::{RowChange, RowImage, RowImages};

/// The state that this crate owns.
pub const NAMESPACES: &[&orefine_model::Namespace] =
    &[&state::STATE, &signals::STATE, &relay::TABLES, &relay::IN_FORCE, &relay::TOPICS];

/// What a sink must know of its pipeline.
#[derive(Clone, Debug, Default)]
pub struct SinkContext {
    /// The topic prefix and the transactional id.
    pub pipeline: String,
    /// The database's name, for tables that are in no container.
    pub database: String,
    /// Whether the operator chose a start position. If so, a first start is allowed although the topics already have
    /// records.
    pub has_start_position: bool,
    /// The config's `acknowledge`.
    pub acknowledged: Vec<String>,
    /// The tables that a plugin may route. Planning allows their default topics to have the same name.
    pub routed_tables: Vec<TableName>,
    pub bulk_state: BulkState,
    pub reporter: Reporter,
}

impl SinkContext {
    fn database_of<'a>(&'a self, table: &'a TableName) -> &'a str {
        table.container.as_deref().unwrap_or(&self.database)
    }
}

// These need `kafka` and `format`, which import `config`. They are here so that imports go one way.
impl SinkConfig {
    /// Refuses settings that contradict each other or would have no effect, and properties that librdkafka rejects.
    pub fn validate(&self) -> Result<()> {
        match self.destination()? {
            Destination::Kafka(kafka) => kafka::validate_properties(kafka),
            Destination::Files(_) => Ok(()),
        }
    }

    /// The columns of the table's message key. Empty if the key is null or the ROWID, or if the sink will refuse it.
    pub fn key_columns(&self, table: &Table) -> Vec<usize> {
        format::key_columns(self, table).unwrap_or_default()
    }
}

/// Checks the config. Nothing is reached or written before [`Sink::recover`].
pub fn open(config: &SinkConfig, context: &SinkContext) -> Result<Box<dyn Sink>> {
    let encoder = Encoder::new(config, context)?;
    config.validate()?;
    Ok(match config.destination()? {
        Destination::Kafka(kafka) => Box::new(kafka::KafkaSink::new(kafka, config, context, encoder)?),
        Destination::Files(files) => Box::new(files::FilesSink::new(files, &config.topic, context, encoder)),
    })
}

/// A poisoned lock is taken all the same: the panic that poisoned it is reported by its own thread.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
