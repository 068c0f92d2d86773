//! Finds the source's archived logs in a downstream database's folder.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use orefine_model::{Error, Result};

use super::{LogFile, RedoLog};
use crate::oracle::codes;

pub struct ArchiveFolder<'a> {
    path: &'a Path,
    /// File names, by the thread and sequence in them. Read only when needed.
    by_numbers: Option<HashMap<(u64, u64), Vec<String>>>,
}

impl<'a> ArchiveFolder<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, by_numbers: None }
    }

    /// Replaces the log's files on the source with its copies here that have all `size` bytes.
    ///
    /// A copy has the source's file name, or else its thread and sequence in its own name: the source forgets
    /// the name when it deletes the log, and Data Guard chooses another. LogMiner then confirms what the file is.
    pub fn relocate(&mut self, log: &mut RedoLog, size: u64) -> Result<()> {
        log.is_awaited = log.is_ready();
        let paths = log.files.iter().map(|file| &file.path).chain(&log.listed_as);
        let mut names: Vec<String> = paths.filter_map(|path| path.rsplit(['/', '\\']).next()).map(Into::into).collect();
        names.dedup();
        log.files = self.whole_files(&names, size);
        if log.files.is_empty() {
            let names = self.index()?.get(&(log.thread.into(), log.sequence.into())).cloned();
            log.files = self.whole_files(&names.unwrap_or_default(), size);
        }
        Ok(())
    }

    fn whole_files(&self, names: &[String], size: u64) -> Vec<LogFile> {
        let paths = names.iter().filter_map(|name| std::path::absolute(self.path.join(name)).ok());
        let whole = paths.filter(|path| fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() >= size));
        whole.map(|path| LogFile { path: path.to_string_lossy().into_owned(), is_online: false }).collect()
    }

    fn index(&mut self) -> Result<&HashMap<(u64, u64), Vec<String>>> {
        let index = match self.by_numbers.take() {
            Some(index) => index,
            None => read_index(self.path).map_err(|error| {
                Error::new(codes::SET_UP, format!("cannot read `log_dir`: {error}"))
                    .at(self.path.display())
                    .with_remedy("create the folder, and let this process and the mining database read it")
            })?,
        };
        Ok(self.by_numbers.insert(index))
    }
}

fn read_index(folder: &Path) -> std::io::Result<HashMap<(u64, u64), Vec<String>>> {
    let mut index: HashMap<_, Vec<_>> = HashMap::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if let Some(numbers) = thread_and_sequence(&name) {
            index.entry(numbers).or_default().push(name);
        }
    }
    Ok(index)
}

/// The first two numbers of a name, as in each of Oracle's own formats. Hidden files are unfinished transfers.
pub(super) fn thread_and_sequence(name: &str) -> Option<(u64, u64)> {
    let name = Some(name.trim_start_matches("o1_mf_")).filter(|name| !name.starts_with('.'))?;
    let mut numbers =
        name.split(|character: char| !character.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    Some((numbers.next()?, numbers.next()?))
}
