//! A sorted map of bytes that may be far larger than memory, and lasts only as long as the process.

use std::fmt::Display;
use std::path::Path;

use redb::backends::FileBackend;
use redb::{Database, ReadableTable, TableDefinition, WriteTransaction};

use crate::{Code, Error, Result};

const DISK_FAILED: Code = Code::new(5150);
const TABLE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("map");
/// The size of the page cache. The operating system caches further pages if it has room.
const MEMORY: usize = 32 << 20;

/// Its file has no name, so nothing is left of it after a crash. It is not encrypted.
pub struct DiskMap {
    /// This transaction is never committed, so pages are changed in place and nothing waits for the disk.
    transaction: WriteTransaction,
}

/// An open view of the map. Opening a view costs about as much as one look-up, so use it for many look-ups.
pub struct DiskView<'a>(redb::Table<'a, &'static [u8], &'static [u8]>);

impl DiskMap {
    pub fn new(folder: &Path) -> Result<Self> {
        let create = || {
            std::fs::create_dir_all(folder).map_err(failed)?;
            let file = FileBackend::new(tempfile::tempfile_in(folder).map_err(failed)?);
            let database = Database::builder().set_cache_size(MEMORY).create_with_backend(file).map_err(failed)?;
            database.begin_write().map_err(failed)
        };
        create().map(|transaction| Self { transaction }).map_err(|error| error.at(folder.display()))
    }

    pub fn view(&mut self) -> Result<DiskView<'_>> {
        self.transaction.open_table(TABLE).map(DiskView).map_err(failed)
    }
}

impl DiskView<'_> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0.get(key).map_err(failed)?.map(|value| value.value().to_vec()))
    }

    /// `None` removes the key. Returns the length of the value that it had.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<Option<usize>> {
        let old = match value {
            Some(value) => self.0.insert(key, value),
            None => self.0.remove(key),
        };
        Ok(old.map_err(failed)?.map(|old| old.value().len()))
    }

    /// Visits the keys that start with `prefix`, in order, for as long as `visit` returns true.
    pub fn scan(&self, prefix: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>) -> Result<()> {
        for entry in self.0.range(prefix..).map_err(failed)? {
            let (key, value) = entry.map_err(failed)?;
            if !key.value().starts_with(prefix) || !visit(key.value(), value.value())? {
                break;
            }
        }
        Ok(())
    }
}

fn failed(error: impl Display) -> Error {
    Error::new(DISK_FAILED, format!("the local copy of the plugins' state cannot be used: {error}"))
        .with_remedy("make room on that disk, or set `buffer.spill_dir` to a folder on a larger one")
}
