//! The log of state records, one JSON line for each. It is read and rewritten as a stream, so it may be of any size.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orefine_model::{Result, StateRecord};
use serde::{Deserialize, Serialize};

use super::store::damaged;
use super::{At, sync_folder};

/// The log is rewritten once it is this much longer than twice its live records.
const SLACK: u64 = 1 << 20;

/// A line of the log. With neither value, it deletes the key.
#[derive(Serialize, Deserialize)]
struct Line {
    key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

fn to_line(StateRecord { key, value }: &StateRecord) -> Vec<u8> {
    let text = value.as_deref().and_then(|value| std::str::from_utf8(value).ok()).map(str::to_owned);
    let base64 = value.as_ref().filter(|_| text.is_none()).map(|value| STANDARD.encode(value));
    let mut line = serde_json::to_vec(&Line { key: key.clone(), text, base64 }).expect("a line is only text");
    line.push(b'\n');
    line
}

fn from_line(line: &[u8]) -> Option<StateRecord> {
    let Line { key, text, base64 } = serde_json::from_slice(line).ok()?;
    let binary = base64.map(|encoded| STANDARD.decode(encoded)).transpose().ok()?;
    Some(StateRecord { key, value: text.map(String::into_bytes).or(binary) })
}

/// What is written here counts only once the manifest has its generation and length.
pub struct StateFile {
    home: PathBuf,
    generation: u64,
    length: u64,
    /// Where the newest line is of each key that has a value.
    live: HashMap<String, Range<u64>>,
    live_length: u64,
}

impl StateFile {
    fn empty(home: &Path, generation: u64) -> Self {
        Self { home: home.to_owned(), generation, length: 0, live: HashMap::new(), live_length: 0 }
    }

    /// Hands over each record of the first `length` bytes.
    pub fn read(
        home: &Path,
        generation: u64,
        length: u64,
        mut take: impl FnMut(StateRecord) -> Result<()>,
    ) -> Result<Self> {
        let mut log = Self::empty(home, generation);
        let path = log.path();
        let file = match File::open(&path) {
            _ if length == 0 => return Ok(log),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            file => Some(file.at(&path)?),
        };
        let is_whole = |file: &File| file.metadata().is_ok_and(|metadata| metadata.len() >= length);
        let file = file.filter(is_whole).ok_or_else(|| damaged(&path, "is shorter than its last commit"))?;
        for (index, line) in BufReader::new(file.take(length)).split(b'\n').enumerate() {
            let line = line.at(&path)?;
            let record =
                from_line(&line).ok_or_else(|| damaged(&path, &format!("is invalid at line {}", index + 1)))?;
            log.note_line(&record.key, record.value.is_some(), line.len() as u64 + 1);
            take(record)?;
        }
        Ok(log)
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn append(&mut self, records: &[StateRecord]) -> Result<()> {
        self.append_lines(
            records.iter().map(|record| Ok((record.key.as_str(), record.value.is_some(), to_line(record)))),
        )
    }

    /// Copies the live records to a new log once most of this one is dead, and returns the old one's path.
    pub fn compact_if_due(&mut self) -> Result<Option<PathBuf>> {
        if self.length <= 2 * self.live_length + SLACK {
            return Ok(None);
        }
        let next = Self::empty(&self.home, self.generation + 1);
        let old = std::mem::replace(self, next);
        let (path, mut live) = (old.path(), Vec::from_iter(&old.live));
        let mut file = File::open(&path).at(&path)?;
        live.sort_by_key(|(_, place)| place.start);
        self.append_lines(live.into_iter().map(|(key, place)| {
            let mut line = vec![0; (place.end - place.start) as usize];
            file.seek(SeekFrom::Start(place.start)).and_then(|_| file.read_exact(&mut line)).at(&path)?;
            Ok((key.as_str(), true, line))
        }))?;
        Ok(Some(path))
    }

    /// Each item is a key, whether the line gives it a value, and the line.
    fn append_lines<'a>(&mut self, lines: impl Iterator<Item = Result<(&'a str, bool, Vec<u8>)>>) -> Result<()> {
        let (path, start) = (self.path(), self.length);
        let mut file = File::options().write(true).create(true).truncate(start == 0).open(&path).at(&path)?;
        file.seek(SeekFrom::Start(start)).at(&path)?;
        let mut writer = BufWriter::new(&file);
        for line in lines {
            let (key, has_value, line) = line?;
            writer.write_all(&line).at(&path)?;
            self.note_line(key, has_value, line.len() as u64);
        }
        writer.flush().and_then(|()| file.sync_data()).at(&path)?;
        if start == 0 { sync_folder(&self.home) } else { Ok(()) }
    }

    fn note_line(&mut self, key: &str, has_value: bool, length: u64) {
        self.live_length -= self.live.remove(key).map_or(0, |place| place.end - place.start);
        if has_value {
            self.live.insert(key.to_owned(), self.length..self.length + length);
            self.live_length += length;
        }
        self.length += length;
    }

    fn path(&self) -> PathBuf {
        self.home.join(format!("state-{}.jsonl", self.generation))
    }
}
