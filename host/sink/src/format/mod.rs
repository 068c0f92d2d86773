//! Changes as Avro records. A table version is compiled once to fields that write their bytes directly.

mod address;
mod debezium;
mod defaults;
mod deletion;
mod encoder;
pub(crate) mod field;
mod flat;
pub(crate) mod layout;
pub(crate) mod names;
#[cfg(test)]
mod properties;
mod row;
mod stream;
#[cfg(test)]
mod tests;
mod transactions;
mod types;
pub(crate) mod value;
pub(crate) mod wire;

use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) use address::address;
pub(crate) use deletion::{Deletion, Shape};
pub use encoder::Encoder;
pub(crate) use flat::{OP_FIELD, POSITION_FIELD};
pub(crate) use layout::key_columns;
pub(crate) use names::flat_namespace;
pub(crate) use stream::{Content, Stream, confluent_frame};
pub use stream::{Headers, Output, Record};

use crate::SinkContext;
use crate::config::{DebeziumConfig, FlatConfig, Format, NameAdjustment, SinkConfig};

/// The config, with the defaults that depend on the format filled in.
pub(crate) struct Settings {
    pub config: SinkConfig,
    pub context: SinkContext,
    dialect: Dialect,
}

enum Dialect {
    Debezium(DebeziumConfig),
    Flat(FlatConfig),
}

impl Settings {
    pub fn new(config: &SinkConfig, context: &SinkContext) -> Self {
        let dialect = match config.format {
            Format::Debezium => Dialect::Debezium(config.debezium.clone().unwrap_or_default()),
            Format::Flat => {
                let flat = config.flat.clone().unwrap_or_default();
                Dialect::Flat(FlatConfig { full_rows: flat.full_rows || config.files.is_some(), ..flat })
            }
        };
        Self { config: config.clone(), context: context.clone(), dialect }
    }

    fn debezium(&self) -> Option<&DebeziumConfig> {
        if let Dialect::Debezium(config) = &self.dialect { Some(config) } else { None }
    }

    pub fn adjustment(&self) -> NameAdjustment {
        self.debezium().map_or(NameAdjustment::Avro, |config| config.name_adjustment)
    }

    fn is_flat_files(&self) -> bool {
        self.debezium().is_none() && self.config.files.is_some()
    }

    fn sends_truncates(&self) -> bool {
        self.debezium().is_some_and(|config| config.truncates)
    }
}

fn nanos_since_1970() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64)
}
