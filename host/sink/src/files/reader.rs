//! The committed records of one topic's folder, those in files that are not published yet too.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};

use orefine_model::{Error, Result};
use serde_json::{Value, json};

use super::{At, file_number, file_prefix, home, names_in, store};
use crate::avro::AvroDecoder;
use crate::avro::container::ContainerReader;
use crate::codes;
use crate::config::FilesConfig;

/// Takes a record, and says whether it wants another.
pub type Take<'a> = dyn FnMut(Value) -> Result<bool> + 'a;

pub struct FolderReader<'a> {
    pub config: &'a FilesConfig,
    pub pipeline: &'a str,
    pub topic: &'a str,
    pub marker: &'a str,
}

/// The folders that hold records, or will once their first file is published.
pub fn list_topics(config: &FilesConfig, pipeline: &str) -> Result<Vec<String>> {
    let mut topics: Vec<_> = store::staged_files(config, pipeline)?.into_iter().map(|file| file.topic).collect();
    let is_topic = |name: &String| !name.starts_with('.') && config.dir.join(name).is_dir();
    topics.extend(names_in(&config.dir)?.into_iter().filter(is_topic));
    topics.sort();
    topics.dedup();
    Ok(topics)
}

impl FolderReader<'_> {
    /// The name and the committed length of each file, oldest first.
    pub fn files(&self) -> Result<BTreeMap<String, u64>> {
        // A file gets its folder before it leaves the manifest, so the manifest is read first.
        let staged = store::staged_files(self.config, self.pipeline)?.into_iter();
        let mut files: BTreeMap<_, _> =
            staged.filter(|it| it.topic == self.topic).map(|it| (it.name, it.length)).collect();
        let (folder, prefix) = (self.config.dir.join(self.topic), file_prefix(self.pipeline));
        let published = names_in(&folder)?.into_iter().filter(|name| file_number(&prefix, name).is_some());
        files.extend(published.filter_map(|name| Some((name.clone(), folder.join(name).metadata().ok()?.len()))));
        Ok(files)
    }

    /// Reads between two committed lengths of a file. Returns whether `take` wants more.
    pub fn read(&self, name: &str, (from, to): (u64, u64), take: &mut Take<'_>) -> Result<bool> {
        let path = self.config.dir.join(self.topic).join(name);
        let staged = store::staging_path(&home(self.config, self.pipeline), name);
        let mut file = match File::open(staged).or_else(|_| File::open(&path)) {
            // Whoever reads the published files may have taken it away.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
            file => BufReader::new(file.at(&path)?),
        };
        let unreadable = |cause: String| {
            Error::new(codes::RECORD_UNREADABLE, format!("a record cannot be read: {cause}")).at(path.display())
        };
        let failed = |error: io::Error| unreadable(error.to_string());
        let container =
            name.ends_with(".avro").then(|| ContainerReader::open(&mut file)).transpose().map_err(failed)?;
        let from = from.max(file.stream_position().map_err(failed)?);
        file.seek(SeekFrom::Start(from)).map_err(failed)?;
        let mut input = file.take(to.saturating_sub(from));
        let mut give = |value: Value| take(json!({"topic": self.topic, "file": name, "value": value}));

        let Some(container) = container else {
            for line in input.lines() {
                let value = serde_json::from_str(&line.map_err(failed)?);
                if !give(value.map_err(|error| unreadable(format!("it is not JSON: {error}")))?)? {
                    return Ok(false);
                }
            }
            return Ok(true);
        };
        let decoder = AvroDecoder::new(&container.schema_text, self.marker).map_err(unreadable)?;
        while let Some((count, block)) = container.next_block(&mut input).map_err(failed)? {
            let mut rest = &block[..];
            for _ in 0..count {
                if !give(decoder.decode_next(&mut rest).map_err(unreadable)?)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
