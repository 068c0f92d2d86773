//! The mining host's folder of logs. A file in it is always whole.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use openssl::sha::Sha256;
use orefine_model::{Error, Result};

use crate::folder_failed;
use crate::protocol::{OfferedLog, copy_hashed};

/// The subfolder for unfinished transfers. It is on the same file system, so moving a log out of it is atomic.
const PARTIAL: &str = ".partial";

/// The folder that logs are received into. It is locked, so that only one receiver writes to it.
pub struct LogFolder {
    dir: PathBuf,
    _lock: File,
}

impl LogFolder {
    pub fn open(dir: &Path) -> Result<Self> {
        let unusable = |error| Error::usage(format!("cannot write to {}: {error}", dir.display()));
        fs::create_dir_all(dir.join(PARTIAL)).map_err(unusable)?;
        let lock = File::create(dir.join(PARTIAL).join(".lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { dir: dir.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::usage(format!("another receiver writes to {}", dir.display()))
                .with_remedy("stop it, or choose another --dir")),
            Err(TryLockError::Error(error)) => Err(unusable(error)),
        }
    }

    /// Compares size and modification time, so a log that the source host has rewritten is fetched again.
    pub(crate) fn has(&self, log: &OfferedLog) -> bool {
        let found =
            fs::metadata(self.dir.join(&log.name)).and_then(|metadata| OfferedLog::of_file(&log.name, &metadata));
        found.is_ok_and(|found| found == *log)
    }

    /// Opens what has arrived of `log` so far.
    pub(crate) fn resume(&self, log: &OfferedLog) -> Result<PartialLog> {
        let path = self.dir.join(PARTIAL).join(&log.name);
        let open = || {
            let mut file = File::options().read(true).append(true).create(true).open(&path)?;
            if file.metadata()?.len() > log.size {
                file.set_len(0)?;
            }
            let (size, mut checksum) = (file.metadata()?.len(), Sha256::new());
            copy_hashed(&mut file, &mut io::sink(), size, &mut checksum)?;
            Ok((file, size, checksum))
        };
        let (file, size, checksum) = open().map_err(|error| folder_failed("write", &path, error))?;
        Ok(PartialLog { file: PartialFile { file, path }, size, checksum })
    }

    pub(crate) fn publish(&self, partial: PartialFile, log: &OfferedLog) -> Result<()> {
        let publish = || {
            partial.file.set_modified(log.modified_at())?;
            partial.file.sync_all()?;
            fs::rename(&partial.path, self.dir.join(&log.name))
        };
        publish().map_err(|error| folder_failed("write", &partial.path, error))
    }

    /// Deletes the whole and partial logs that `is_mined` picks.
    pub(crate) fn delete(&self, is_mined: impl Fn(&str) -> bool) -> Result<()> {
        for folder in [self.dir.clone(), self.dir.join(PARTIAL)] {
            let unreadable = |error| folder_failed("read", &folder, error);
            for entry in fs::read_dir(&folder).map_err(unreadable)? {
                let entry = entry.map_err(unreadable)?;
                if let Some(name) = entry.file_name().to_str().filter(|name| is_mined(name)) {
                    fs::remove_file(entry.path()).map_err(|error| folder_failed("delete", &entry.path(), error))?;
                    tracing::info!("deleted {name}, which the checkpoint has passed");
                }
            }
        }
        Ok(())
    }
}

pub struct PartialLog {
    pub file: PartialFile,
    pub size: u64,
    pub checksum: Sha256,
}

/// Its write errors wrap an [`Error`], so that they are told apart from the network's.
pub struct PartialFile {
    file: File,
    path: PathBuf,
}

impl PartialFile {
    pub fn discard(self) -> Result<()> {
        fs::remove_file(&self.path).map_err(|error| folder_failed("delete", &self.path, error))
    }
}

impl Write for PartialFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| folder_failed("write", &self.path, error).into())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
