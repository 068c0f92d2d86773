//! The names of logs, and real files for the archived ones where something has to ship them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::model::redo::ONLINE_GROUPS;
use crate::model::{Archive, Database, Log};

pub(super) const BLOCK_SIZE: usize = 512;

pub(super) fn blocks(log: &Log) -> usize {
    1 + log.records.len()
}

pub(super) fn group(log: &Log) -> u32 {
    log.thread * 10 + log.sequence % ONLINE_GROUPS as u32
}

/// Each group has two.
pub(super) fn members(log: &Log) -> [String; 2] {
    ['a', 'b'].map(|member| format!("/oradata/redo{}{member}.log", group(log)))
}

/// A file's content only identifies its log, and is as long as the catalog says with its header block.
pub(super) fn content(database: &Database, log: &Log) -> Vec<u8> {
    let line = format!("{} {} {} {}\n", database.id, database.resetlogs_change, log.thread, log.sequence);
    line.bytes().cycle().take((blocks(log) + 1) * BLOCK_SIZE).collect()
}

pub(super) struct ArchiveFolder {
    folder: Option<TempDir>,
    written: BTreeSet<PathBuf>,
}

impl ArchiveFolder {
    pub fn new(with_files: bool) -> Self {
        let folder = with_files.then(|| TempDir::with_prefix("orefine-archive").expect("a temporary folder"));
        Self { folder, written: BTreeSet::new() }
    }

    pub fn path(&self) -> &Path {
        self.folder.as_ref().map_or(Path::new("/archive"), TempDir::path)
    }

    pub fn name(&self, database: &Database, log: &Log) -> String {
        format!("{}/{}_{}_{}.arc", self.path().display(), log.thread, log.sequence, database.resetlogs_change)
    }

    /// Writes the logs that have been archived or restored, and removes those that have been purged.
    pub fn update(&mut self, database: &Database) {
        if self.folder.is_none() {
            return;
        }
        for log in database.logs() {
            let path = PathBuf::from(self.name(database, log));
            if log.archive != Archive::Available {
                if self.written.remove(&path) {
                    let _ = fs::remove_file(path);
                }
            } else if self.written.insert(path.clone()) {
                fs::write(path, content(database, log)).expect("the archive folder is writable");
            }
        }
    }
}
