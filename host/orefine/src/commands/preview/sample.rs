//! The first changes or rows of each table after the plugins, as text that can be compared line by line.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use orefine_model::{Batch, CommitOrder, Mark, Result, Scn, Sink, Stop, StoredState, Table};
use orefine_sink::{SinkContext, TopicPlan};
use serde_json::Value;

use crate::commands::replay;
use crate::config::Config;
use crate::logging::printable;
use crate::pipeline::{Controls, Input, Pipeline};

/// A LOB can be larger than memory, so a change's line is cut here.
const LONGEST_LINE: usize = 4096;

#[derive(Default)]
pub struct Sample {
    /// The SCN as of which a database's rows were read.
    pub scn: Option<Scn>,
    database: String,
    limit: usize,
    /// By name: the newest version, and a line for each change.
    tables: BTreeMap<String, (Arc<Table>, Vec<String>)>,
}

impl Sample {
    /// A database is read as of `scn`, or else of now.
    pub fn take(config: &Config, limit: usize, scn: Option<Scn>) -> Result<Self> {
        let controls = Controls { is_preview: true, ..Controls::default() };
        let mut pipeline = Pipeline::open_with(config, &controls, |plugins| plugins.discard_store_writes = true)?;
        let mut sample = Self { limit, database: pipeline.input.database_name().to_owned(), ..Self::default() };
        if matches!(pipeline.input, Input::Capture(_)) {
            return pipeline.run(&mut sample).map(|()| sample);
        }
        let tables = pipeline.tables(&StoredState::default())?;
        let Pipeline { input: Input::Oracle(oracle), chain, .. } = &mut pipeline else { return Ok(sample) };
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

    /// Returns the table's lines.
    fn note(&mut self, table: &Arc<Table>) -> &mut Vec<String> {
        let (newest, lines) = self.tables.entry(table.name.to_string()).or_insert_with(|| (table.clone(), Vec::new()));
        if newest.version < table.version {
            *newest = table.clone();
        }
        lines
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
                let plan = orefine_sink::plan(config.sink()?, &self.context(config), std::slice::from_ref(table))?;
                lines.extend(plan.topics.iter().filter(|topic| topic.table.is_some()).flat_map(schema_lines));
            }
            lines.extend(changes.iter().map(|change| ("row", change.clone())));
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
                let lines = self.note(&block.table);
                let changes = batch.changes.iter().filter(|change| change.block == index).take(limit - lines.len());
                lines.extend(changes.map(|change| replay::json_line(batch, change, LONGEST_LINE)));
            }
        }
        Ok(())
    }
}
