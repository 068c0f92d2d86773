//! What the config says about the format.

use crate::SinkContext;
use crate::config::{DebeziumConfig, FlatConfig, Format, NameAdjustment, SinkConfig};

/// The config, with the defaults that depend on the format filled in.
pub(crate) struct FormatSettings {
    pub config: SinkConfig,
    pub context: SinkContext,
    pub(super) dialect: Dialect,
}

pub(super) enum Dialect {
    Debezium(DebeziumConfig),
    Flat(FlatConfig),
}

impl FormatSettings {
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

    pub(super) fn debezium(&self) -> Option<&DebeziumConfig> {
        if let Dialect::Debezium(config) = &self.dialect { Some(config) } else { None }
    }

    pub fn adjustment(&self) -> NameAdjustment {
        self.debezium().map_or(NameAdjustment::Avro, |config| config.name_adjustment)
    }

    pub(super) fn is_flat_files(&self) -> bool {
        self.debezium().is_none() && self.config.files.is_some()
    }

    pub(super) fn sends_truncates(&self) -> bool {
        self.debezium().is_some_and(|config| config.truncates)
    }
}
