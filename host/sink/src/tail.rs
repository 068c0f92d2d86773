//! A topic's records as JSON, from either sink.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use orefine_model::{Error, Result, Stop};
use serde_json::{Value, json};

use crate::config::{Destination, FilesConfig};
use crate::files::{self, FolderReader, Take};
use crate::{ReadRange, SinkConfig, SinkContext, TopicReader, Until, codes, kafka};

const POLL: Duration = Duration::from_millis(200);

/// The pipeline's topics or folders, sorted.
pub fn list_topics(config: &SinkConfig, context: &SinkContext) -> Result<Vec<String>> {
    match config.destination()? {
        Destination::Kafka(_) => kafka::list_topics(config, context),
        Destination::Files(files) => files::list_topics(files, &context.pipeline),
    }
}

/// Hands records to `take` until the range ends, or until it returns false.
pub fn read_records(
    config: &SinkConfig,
    context: &SinkContext,
    topic: &str,
    range: ReadRange,
    take: &mut Take<'_>,
) -> Result<()> {
    let Destination::Files(files) = config.destination()? else {
        let mut reader = TopicReader::open(config, context, topic, range)?;
        while let Some(record) = reader.next(&Stop::default())?
            && take(json!(record))?
        {}
        return Ok(());
    };
    let folder = open_folder(config, files, context, topic)?;
    let mut read = if range.from_beginning { BTreeMap::new() } else { folder.files()? };
    loop {
        for (name, length) in folder.files()? {
            let from = read.insert(name.clone(), length).unwrap_or(0);
            if from < length && !folder.read(&name, (from, length), take)? {
                return Ok(());
            }
        }
        if range.until != Until::Stopped {
            return Ok(());
        }
        std::thread::sleep(POLL);
    }
}

/// The last `count` records, oldest first.
pub fn newest_records(config: &SinkConfig, context: &SinkContext, topic: &str, count: usize) -> Result<Vec<Value>> {
    let Destination::Files(files) = config.destination()? else {
        let range = ReadRange { from_beginning: false, until: Until::End };
        let records = TopicReader::open(config, context, topic, range)?.newest(count)?;
        return Ok(records.into_iter().map(|record| json!(record)).collect());
    };
    let folder = open_folder(config, files, context, topic)?;
    let mut newest = VecDeque::new();
    for (name, length) in folder.files()?.into_iter().rev() {
        let (wanted, mut of_file) = (count - newest.len(), VecDeque::new());
        if wanted == 0 {
            break;
        }
        folder.read(&name, (0, length), &mut |record| {
            of_file.push_back(record);
            of_file.drain(..of_file.len().saturating_sub(wanted));
            Ok(true)
        })?;
        of_file.append(&mut newest);
        newest = of_file;
    }
    Ok(newest.into())
}

fn open_folder<'a>(
    config: &'a SinkConfig,
    files: &'a FilesConfig,
    context: &'a SinkContext,
    topic: &'a str,
) -> Result<FolderReader<'a>> {
    if !files::list_topics(files, &context.pipeline)?.iter().any(|name| name == topic) {
        return Err(Error::new(codes::TOPIC_UNFIT, format!("{} has no folder `{topic}`", files.dir.display()))
            .with_remedy("a table's folder is made at its first change"));
    }
    Ok(FolderReader { config: files, pipeline: &context.pipeline, topic, marker: config.marker() })
}
