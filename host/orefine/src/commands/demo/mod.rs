//! `orefine demo`: the whole job on a built-in capture and an embedded broker.

mod screen;

use std::fs;
use std::path::{Path, PathBuf};

use orefine_model::{Batch, Error, Result, Sink, Stop, StoredState};
use orefine_sink::{
    EmbeddedBroker, KafkaConfig, ReadRange, RowImage, RowImages, SinkConfig, TopicReader, TopicRecord, Until,
};

use crate::config::Config;
use crate::pipeline::{self, Controls};
use crate::{codes, output};

const REDO: &str = include_str!("../../../demo/capture/redo.jsonl");
const FILES: [(&str, &str); 4] = [
    ("orefine.toml", include_str!("../../../demo/orefine.toml")),
    ("capture/catalog.json", include_str!("../../../demo/capture/catalog.json")),
    ("capture/schema.sql", include_str!("../../../demo/capture/schema.sql")),
    ("capture/redo.jsonl", REDO),
];

#[derive(clap::Args)]
pub struct Args {
    /// Where the config and the capture are left. A file that you have changed is kept
    #[arg(long, value_name = "FOLDER", default_value = "orefine-demo")]
    dir: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    // Run on a fresh copy, so that the demo shows the same even if the user has edited the files of an earlier run.
    let scratch = tempfile::tempdir().map_err(|error| unwritable(&std::env::temp_dir(), &error))?;
    write_files(scratch.path())?;
    write_files(&args.dir)?;
    let mut config = Config::load(&scratch.path().join("orefine.toml"))?;
    for store in config.plugins.iter_mut().filter_map(|plugin| plugin.grants.store.as_mut()) {
        *store = lobs(&args.dir);
    }

    let broker = EmbeddedBroker::start()?;
    config.sink = Some(SinkConfig { kafka: Some(KafkaConfig::new(broker.brokers())), ..SinkConfig::default() });
    let stages = (0..=config.plugins.len()).map(|count| rows_after(&config, count)).collect::<Result<Vec<_>>>()?;
    let audit = super::audit::audit(&config, &StoredState::default())?;
    super::run::stream(&config, &Controls::default())?;
    let records = read_back(&config, &stages[config.plugins.len()])?;

    let plugins: Vec<_> = config.plugins.iter().map(|plugin| plugin.file.to_string()).collect();
    output::print(screen::draw(REDO, &plugins, &stages, &records, &audit, &args.dir))
}

fn lobs(folder: &Path) -> String {
    folder.join("lobs").display().to_string()
}

fn write_files(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("capture")).map_err(|error| unwritable(folder, &error))?;
    for (name, content) in FILES {
        let path = folder.join(name);
        if !path.exists() {
            fs::write(&path, content).map_err(|error| unwritable(&path, &error))?;
        }
    }
    Ok(())
}

fn unwritable(path: &Path, error: &std::io::Error) -> Error {
    Error::new(codes::ENVIRONMENT, format!("cannot write the demo's files: {error}"))
        .at(path.display())
        .with_remedy("name a folder that you can write with `--dir`")
}

/// The rows as the config's first `count` plugins leave them.
fn rows_after(config: &Config, count: usize) -> Result<Vec<RowImage>> {
    struct Collector(RowImages, Vec<RowImage>);

    impl Sink for Collector {
        fn recover(&mut self, _: &Stop) -> Result<StoredState> {
            Ok(StoredState::default())
        }

        fn deliver(&mut self, batches: &[Batch], _: &Stop) -> Result<()> {
            batches.iter().try_for_each(|batch| self.0.of_batch(batch).map(|rows| self.1.extend(rows)))
        }
    }

    let mut config = config.clone();
    config.plugins.truncate(count);
    let mut collector = Collector(RowImages::new(config.sink()?, &config.sink_context(""))?, Vec::new());
    pipeline::run(&config, &mut collector, &Controls::default())?;
    Ok(collector.1)
}

fn read_back(config: &Config, rows: &[RowImage]) -> Result<Vec<TopicRecord>> {
    let topics: indexmap::IndexSet<_> = rows.iter().map(|row| row.topic.as_str()).collect();
    let mut records = Vec::new();
    for topic in topics {
        let whole = ReadRange { from_beginning: true, until: Until::End };
        let mut reader = TopicReader::open(config.sink()?, &config.sink_context(""), topic, whole)?;
        while let Some(record) = reader.next(&Stop::default())? {
            records.push(record);
        }
    }
    Ok(records)
}
