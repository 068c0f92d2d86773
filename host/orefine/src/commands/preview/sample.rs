//! The first changes or rows of each table after the plugins, as text that can be compared line by line.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use orefine_model::{Batch, CommitOrder, Error, Mark, Result, Scn, Sink, Stop, StoredState, Table};
use orefine_sink::relay::{Records, Relay};
use orefine_sink::{SinkContext, TopicPlan};
use serde_json::Value;

use crate::commands::replay;
use crate::config::Config;
use crate::logging::printable;
use crate::pipeline::{Controls, OpenSource, Pipeline};
use crate::worker::InputSurvey;

/// A LOB can be larger than memory, so a change's line is cut here.
const LONGEST_LINE: usize = 4096;

#[derive(Default)]
pub struct Sample {
    /// The SCN as of which a database's rows were read.
    scn: Option<Scn>,
    database: String,
    limit: usize,
    /// By name, each with its newest version.
    tables: BTreeMap<String, (Arc<Table>, Changes)>,
    /// For a sample of topics, whose output follows the input's schemas.
    pub relayed: Option<Relayed>,
}

pub struct Relayed {
    pub records: Arc<Records>,
    topics: Vec<TopicPlan>,
    /// The registry's objections.
    pub refusals: Vec<Error>,
}

#[derive(Default)]
struct Changes {
    /// A line for each of the first.
    shown: Vec<String>,
    /// The others are only counted and hashed, which is enough to show that two samples differ.
    others: usize,
    hash: DefaultHasher,
}

impl Sample {
    /// With `like`, it is of the same records, or of the rows as of the same SCN.
    pub fn take(config: &Config, limit: usize, like: Option<&Self>) -> Result<Self> {
        if let Some(relay) = config.relay()? {
            return Self::of_topics(config, &relay, limit, like.and_then(|it| it.relayed.as_ref()));
        }
        let scn = like.and_then(|sample| sample.scn);
        let controls = Controls { is_preview: true, ..Controls::default() };
        let mut pipeline = Pipeline::open_with(config, &controls, |plugins| plugins.discard_store_writes = true)?;
        let mut sample = Self { limit, database: pipeline.input.database_name().to_owned(), ..Self::default() };
        if matches!(pipeline.input, OpenSource::Capture(_)) {
            return pipeline.run(&mut sample).map(|()| sample);
        }
        let tables = pipeline.tables(&StoredState::default())?;
        let Pipeline { input: OpenSource::Oracle(oracle), chain, .. } = &mut pipeline else { return Ok(sample) };
        let scn = *sample.scn.insert(scn.unwrap_or(oracle.connected_scn()));
        chain.fill_state(&Mark { complete_scn: scn, ..Mark::default() }, None, &Stop::default(), &mut |_| Ok(()))?;
        for table in tables {
            sample.note(&chain.plan(&table)?);
            let has_rows = Stop::default();
            oracle.read_table(&table, scn, &has_rows, &mut |chunk| {
                let mut batch = Batch::default();
                batch.add_snapshot(chunk, CommitOrder::default());
                if !batch.changes.is_empty() {
                    has_rows.request();
                }
                sample.deliver(&[chain.apply(batch)?], &has_rows)
            })?;
        }
        Ok(sample)
    }

    fn of_topics(config: &Config, relay: &Relay, limit: usize, like: Option<&Relayed>) -> Result<Self> {
        let mut survey = InputSurvey::of(config, relay, limit.max(1), like.map(|it| it.records.clone()))?;
        let mut sample = Self { limit, ..Self::default() };
        survey.start(&StoredState::default())?;
        let changes = survey.changes()?;
        sample.deliver(&[survey.planner.chain.apply(changes)?], &Stop::default())?;
        let outputs = survey.output_schemas();
        let refusals = outputs.iter().filter_map(|schemas| survey.cluster.try_schemas(schemas).err()).collect();
        let relayed =
            Relayed { records: survey.newest.clone(), topics: survey.cluster.plan(&outputs).topics, refusals };
        Ok(Self { relayed: Some(relayed), ..sample })
    }

    fn note(&mut self, table: &Arc<Table>) -> &mut Changes {
        let (newest, changes) =
            self.tables.entry(table.name.to_string()).or_insert_with(|| (table.clone(), Changes::default()));
        if newest.version < table.version {
            *newest = table.clone();
        }
        changes
    }

    /// The tables that go out. Their own topics stand for any that they are routed to.
    pub fn tables(&self) -> Vec<(Arc<Table>, Vec<String>)> {
        let sent = self.tables.values().filter(|(table, _)| !table.columns.is_empty());
        sent.map(|(table, _)| (table.clone(), Vec::new())).collect()
    }

    pub fn context(&self, config: &Config) -> SinkContext {
        config.sink_context(&self.database)
    }

    pub fn describe(&self, config: &Config) -> Result<String> {
        let mut text = String::new();
        for (name, (table, changes)) in self.tables.iter().filter(|(_, (table, _))| !table.columns.is_empty()) {
            let mut lines = Vec::from_iter(table.columns.iter().map(|column| {
                (
                    "column",
                    format!("{} {}{}", column.name, column.data_type, if column.nullable { "" } else { " NOT NULL" }),
                )
            }));
            if config.sink.is_some() {
                let key =
                    config.sink()?.key_columns(table).into_iter().map(|column| table.columns[column].name.as_str());
                lines.push(("key", format!("({})", Vec::from_iter(key).join(", "))));
                let topics = match &self.relayed {
                    Some(relayed) => relayed.topics.clone(),
                    None => {
                        orefine_sink::plan(config.sink()?, &self.context(config), std::slice::from_ref(table))?.topics
                    }
                };
                lines.extend(topics.iter().filter(|topic| topic.table.as_ref() == Some(name)).flat_map(schema_lines));
            }
            lines.extend(changes.shown.iter().map(|change| ("row", change.clone())));
            if changes.others > 0 {
                let (count, checksum) = (changes.others, changes.hash.finish() as u32);
                lines.push(("rows", format!("{count} more, with the checksum {checksum:08x}; -n shows them")));
            }
            let _ = writeln!(text, "table {}", one_line(name));
            lines.iter().for_each(|(kind, line)| _ = writeln!(text, "  {kind:6}  {}", one_line(line)));
            text.push('\n');
        }
        Ok(text)
    }
}

fn one_line(text: &str) -> String {
    printable(&text.replace('\n', "\\n"))
}

/// The topic, and the fields of its key and of a row.
fn schema_lines(topic: &TopicPlan) -> Vec<(&'static str, String)> {
    let mut lines = vec![("topic", topic.name.clone())];
    for (kind, schema) in [("key", &topic.key_schema), ("field", &topic.value_schema)] {
        let schema = schema.as_ref().unwrap_or(&Value::Null);
        let record = if schema["name"] == "Envelope" { &schema["fields"][0]["type"][1] } else { schema };
        lines.extend(record["fields"].as_array().into_iter().flatten().map(|field| (kind, field.to_string())));
    }
    lines
}

impl Sink for Sample {
    fn recover(&mut self, _: &Stop) -> Result<StoredState> {
        Ok(StoredState::default())
    }

    fn deliver(&mut self, batches: &[Batch], _: &Stop) -> Result<()> {
        let limit = self.limit;
        for batch in batches {
            batch.new_tables.iter().for_each(|table| _ = self.note(table));
            for (index, block) in (0..).zip(&batch.blocks) {
                let changes = self.note(&block.table);
                for change in batch.changes.iter().filter(|change| change.block == index) {
                    let line = replay::json_line(batch, change, LONGEST_LINE);
                    if changes.shown.len() < limit {
                        changes.shown.push(line);
                    } else {
                        changes.others += 1;
                        changes.hash.write(line.as_bytes());
                    }
                }
            }
        }
        Ok(())
    }
}
