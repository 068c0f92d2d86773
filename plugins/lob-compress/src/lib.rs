//! `lob-compress`: replaces each LOB by a BLOB of its gzip.

use std::io;

use flate2::Compression;
use flate2::write::GzEncoder;
use orefine_sdk::{
    ColumnInfo, DataType, LobPlan, LobTransform, LobValue, LobWriter, Manifest, Outcome, Result, Setup, Table, bail,
};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    columns: Vec<String>,
    level: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { columns: vec!["*".to_owned()], level: 6 }
    }
}

struct Compress(Compression);

impl LobTransform for Compress {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .optional("columns", "Names or globs of the columns to compress; every LOB by default")
            .optional("level", "From 1, the fastest, to 9, the smallest; 6 by default")
            .deterministic();
    }

    fn start(config: &Config, _: &mut Setup) -> Result<()> {
        if !(1..=9).contains(&config.level) {
            bail!("`level` must be from 1 to 9");
        }
        if config.columns.is_empty() {
            bail!("`columns` is empty; leave it out to compress every LOB");
        }
        Ok(())
    }

    fn columns(config: &Config, table: &Table) -> Result<Vec<ColumnInfo>> {
        Ok(table.select_lobs(&config.columns))
    }

    fn plan(config: &Config, column: &mut LobPlan<'_>) -> Result<Self> {
        column.rewrite(DataType::Blob);
        column.converts();
        Ok(Self(Compression::new(config.level)))
    }

    fn lob(&mut self, lob: &LobValue) -> Result<Outcome> {
        let mut gzip = GzEncoder::new(LobWriter::new(), self.0);
        io::copy(&mut lob.reader(), &mut gzip)?;
        Ok(Outcome::Replace(gzip.finish()?.finish()))
    }
}

orefine_sdk::export!(lobs = Compress);

#[cfg(test)]
mod tests;
