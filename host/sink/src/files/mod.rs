//! Avro container files, committed together with the pipeline's state.
//!
//! Records are appended to hidden files. A commit records how much of each is valid, and a file
//! moves to its topic's folder only after that. So what a reader sees is whole, and never sent again.

mod damage;
mod disk;
mod entry_file;
mod part;
mod reader;
mod report;
mod signals;
mod sink;
mod state_file;
mod store;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use orefine_model::{Error, Result};

pub(crate) use entry_file::read_entries;
pub(crate) use reader::{FolderReader, Take, list_topics};
pub(crate) use report::watch_reports;
pub(crate) use signals::{follow_signals, send_signal};
pub(crate) use sink::FilesSink;
pub(crate) use store::{check_state, describe_topics, is_running, read_state, write_state};

use crate::config::FilesConfig;
use crate::{codes, topic};

/// Where a pipeline keeps all that is not published.
fn home(config: &FilesConfig, pipeline: &str) -> PathBuf {
    config.dir.join(".orefine").join(topic::made_legal(pipeline))
}

/// How the names of a pipeline's files start.
fn file_prefix(pipeline: &str) -> String {
    topic::made_legal(pipeline) + "-"
}

/// The number in the name of one of the pipeline's files.
fn file_number(prefix: &str, name: &str) -> Option<u64> {
    let (number, extension) = name.strip_prefix(prefix)?.split_once('.')?;
    number.parse().ok().filter(|_| number.len() == 12 && matches!(extension, "avro" | "jsonl"))
}

/// Names the path in an I/O error.
trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| {
            Error::new(codes::FILES_FAILED, format!("{} cannot be used: {error}", path.display()))
                .with_remedy("check the free space and the rights in `sink.files.dir`, then start again")
        })
    }
}

/// A new or renamed file survives a power cut only once its folder is synced.
fn sync_folder(folder: &Path) -> Result<()> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}

fn create_folder(folder: &Path) -> Result<()> {
    let new: Vec<_> = folder.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.is_dir()).collect();
    std::fs::create_dir_all(folder).at(folder)?;
    new.iter().filter_map(|folder| folder.parent()).try_for_each(sync_folder)
}

/// The names in a folder, which need not exist.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    match std::fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => {
            entries.at(folder)?.map(|entry| Ok(entry.at(folder)?.file_name().to_string_lossy().into())).collect()
        }
    }
}

pub(crate) fn check(config: &FilesConfig) -> Result<String> {
    let nearest = config.dir.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(nearest).at(nearest)?;
    Ok(format!("{} can be written", config.dir.display()))
}
