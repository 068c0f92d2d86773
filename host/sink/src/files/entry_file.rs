//! The plugins' state in a file that grows with each commit, and is compacted now and then.
//!
//! An entry is the lengths of its key and its value, as 32 bits with the low byte first, and then the two. Only as much
//! of the file counts as the state says.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use orefine_model::{Code, DiskMap, Error, Result, TakeEntry};

use super::{At, home, names_in, sync_folder};
use crate::config::FilesConfig;
use crate::entries::{EntryLog, Writes};

const PREFIX: &str = "plugin-state-";
/// In place of a value's length.
const DELETED: u32 = u32::MAX;
/// Far above what a plugin may write, so a longer one is damage.
const LONGEST: u32 = 4 << 20;
/// The file is compacted once it is this much longer than twice what it was after the last time.
const SLACK: u64 = 4 << 20;

fn path_of(home: &Path, log: EntryLog) -> PathBuf {
    home.join(format!("{PREFIX}{}.log", log.generation))
}

fn is_whole(home: &Path, log: EntryLog) -> Result<bool> {
    let path = path_of(home, log);
    match fs::metadata(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(log.end == 0),
        metadata => Ok(metadata.at(&path)?.len() >= log.end),
    }
}

pub fn read_entries(config: &FilesConfig, pipeline: &str, log: EntryLog, take: &mut TakeEntry<'_>) -> Result<()> {
    let home = home(config, pipeline);
    if is_whole(&home, log)? { read(&home, log, take) } else { Ok(()) }
}

fn read(home: &Path, log: EntryLog, take: &mut TakeEntry<'_>) -> Result<()> {
    let path = path_of(home, log);
    let mut file = BufReader::new(File::open(&path).at(&path)?).take(log.end);
    let mut bytes = Vec::new();
    while file.limit() > 0 {
        let place = log.end - file.limit();
        match read_entry(&mut file, &mut bytes) {
            Ok((key, has_value)) => take(&bytes[..key], has_value.then_some(&bytes[key..]))?,
            Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData) => {
                return Err(Error::new(Code::CORRUPTION, format!("{} is invalid at byte {place}", path.display()))
                    .with_remedy("restore the file; or remove it, and the next start builds the plugins' state anew"));
            }
            Err(error) => return Err(error).at(&path),
        }
    }
    Ok(())
}

/// Leaves the key and the value in `bytes`. Returns the key's length, and whether there is a value.
fn read_entry(file: &mut impl Read, bytes: &mut Vec<u8>) -> io::Result<(usize, bool)> {
    let mut length = || {
        let mut length = [0; 4];
        file.read_exact(&mut length).map(|()| u32::from_le_bytes(length))
    };
    let (key, value) = (length()?, Some(length()?).filter(|&length| length != DELETED));
    if key > LONGEST || value > Some(LONGEST) {
        return Err(ErrorKind::InvalidData.into());
    }
    bytes.resize((key + value.unwrap_or(0)) as usize, 0);
    file.read_exact(bytes).map(|()| (key as usize, value.is_some()))
}

/// Returns the log as it is with the writes. They count once that is committed, and until then `log` still holds.
pub fn append(home: &Path, mut log: EntryLog, writes: &Writes<'_>) -> Result<EntryLog> {
    if !is_whole(home, log)? {
        log = EntryLog { generation: log.generation + 1, ..EntryLog::default() };
    }
    log.end = write(home, log, |put| writes.newest.iter().try_for_each(|(key, value)| put(key, *value)))?;
    log.live = writes.live;
    if log.end > 2 * log.compacted + SLACK { compact(home, log) } else { Ok(log) }
}

/// Adds entries at the log's end, and returns the new end.
fn write(home: &Path, log: EntryLog, entries: impl FnOnce(&mut TakeEntry<'_>) -> Result<()>) -> Result<u64> {
    let path = path_of(home, log);
    let mut file = File::options().write(true).create(true).truncate(log.end == 0).open(&path).at(&path)?;
    file.seek(SeekFrom::Start(log.end)).at(&path)?;
    let mut writer = BufWriter::new(&file);
    entries(&mut |key, value| {
        let lengths = [key.len() as u32, value.map_or(DELETED, |value| value.len() as u32)].map(u32::to_le_bytes);
        [lengths.as_flattened(), key, value.unwrap_or_default()]
            .iter()
            .try_for_each(|it| writer.write_all(it))
            .at(&path)
    })?;
    let end = writer.stream_position().at(&path)?;
    writer.flush().and_then(|()| file.sync_data()).at(&path)?;
    if log.end == 0 {
        sync_folder(home)?;
    }
    Ok(end)
}

fn compact(home: &Path, log: EntryLog) -> Result<EntryLog> {
    let mut map = DiskMap::new(home)?;
    let mut live = map.view()?;
    read(home, log, &mut |key, value| live.set(key, value).map(drop))?;
    let next = EntryLog { generation: log.generation + 1, end: 0, ..log };
    let end = write(home, next, |put| live.scan(&[], |key, value| put(key, Some(value)).map(|()| true)))?;
    Ok(EntryLog { end, compacted: end, ..next })
}

/// Removes the files that a committed `log` has replaced.
pub fn remove_others(home: &Path, log: EntryLog) -> Result<()> {
    let paths = names_in(home)?.into_iter().filter(|name| name.starts_with(PREFIX)).map(|name| home.join(name));
    paths.filter(|path| *path != path_of(home, log)).try_for_each(|path| fs::remove_file(&path).at(&path))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn add(home: &Path, log: EntryLog, key: &[u8], value: Option<&[u8]>) -> EntryLog {
        append(home, log, &Writes { newest: [(key, value)].into(), live: 0 }).unwrap()
    }

    fn lengths(home: &Path, log: EntryLog) -> Vec<(Vec<u8>, usize)> {
        let mut live = BTreeMap::new();
        let mut take = |key: &[u8], value: Option<&[u8]>| {
            live.insert(key.to_vec(), value.map(<[u8]>::len));
            Ok(())
        };
        read(home, log, &mut take).unwrap();
        live.into_iter().filter_map(|(key, length)| Some((key, length?))).collect()
    }

    #[test]
    fn only_committed_entries_count_and_compaction_keeps_the_live_ones() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path();
        let mut log = add(home, add(home, EntryLog::default(), b"kept", Some(b"")), b"gone", Some(b"1"));
        add(home, log, b"never committed", Some(b"1"));
        log = add(home, log, b"gone", None);
        assert_eq!(lengths(home, log), [(b"kept".to_vec(), 0)]);

        for round in 0..9 {
            log = add(home, log, b"large", Some(&vec![0; 500_000 + round]));
        }
        remove_others(home, log).unwrap();
        assert_eq!(names_in(home).unwrap(), ["plugin-state-1.log"]);
        assert!(log.end < 600_000);
        assert_eq!(lengths(home, log), [(b"kept".to_vec(), 0), (b"large".to_vec(), 500_008)]);
    }
}
