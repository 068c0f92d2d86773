//! Reads tables and their topics as of one checkpoint.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use orefine_model::settings::Pattern;
use orefine_model::{Batch, ColumnData, Error, Mark, Result, Stop, StoredState, Table};
use orefine_publication::Footprint;
use orefine_sink::{Copies, CopyRecord, RecordOrigin, RowChange, SinkContext};
use orefine_source::oracle::RowLocator;

use super::history::{EntrySide, SlotEntry, SlotHistory, TableRow, TopicRow, digest};
use super::ledger::Ledger;
use super::tally::{SlotVerdict, VerdictCounts};
use crate::codes;
use crate::config::Config;
use crate::pipeline::{Controls, OpenSource, Pipeline};

/// How long a running pipeline is given to store a checkpoint between transactions.
const SETTLING_TIME: Duration = Duration::from_secs(30);

pub struct TopicComparison<'a> {
    pub pipeline: Pipeline<'a>,
    pub state: StoredState,
    pub mark: Mark,
    pub copies: Copies,
    captured: Vec<Arc<Table>>,
}

/// A table, and where its rows may lie.
pub struct ComparedTable {
    pub table: Arc<Table>,
    pub own_topic: String,
    footprint: Footprint,
}

impl<'a> TopicComparison<'a> {
    pub fn open(config: &'a Config, controls: &'a Controls) -> Result<Self> {
        let mut pipeline = Pipeline::open_with(config, controls, |plugins| plugins.discard_store_writes = true)?;
        let context = config.sink_context(pipeline.input.database_name());
        let (state, mark) = settled_state(config, &context)?;
        let captured = pipeline.tables(&state)?;
        Ok(Self { copies: Copies::open(config.sink()?, &context, &state)?, pipeline, state, mark, captured })
    }

    pub fn select(&self, patterns: &[Pattern]) -> Result<Vec<Arc<Table>>> {
        select(&self.captured, patterns)
    }

    /// Tables whose rows have been routed may share topics. They make one group, so that each topic is read once.
    pub fn groups(&mut self, tables: &[Arc<Table>]) -> Result<Vec<Vec<ComparedTable>>> {
        let names: HashSet<_> = self.captured.iter().map(|table| &table.name).collect();
        let mut subjects = Vec::new();
        for table in tables {
            let outline = self.pipeline.chain.outline(table)?;
            let own_topic = if outline.is_withheld {
                // A withheld table can differ only by the rows that were sent before it was withheld.
                let Some(topic) = self.pipeline.chain.publication().topics_of(table.id).into_iter().next() else {
                    continue;
                };
                topic
            } else {
                self.copies.images.topic(&self.pipeline.chain.plan(table)?)?
            };
            let mut footprint = self.pipeline.chain.publication().footprint(&outline, &names);
            if footprint.has_unlisted_topics {
                footprint.routed_topics.extend(orefine_sink::written_topics(&self.state)?);
            }
            subjects.push(ComparedTable { table: table.clone(), own_topic, footprint });
        }
        let routed: HashSet<_> = subjects.iter().flat_map(|it| &it.footprint.routed_topics).cloned().collect();
        let is_alone = |it: &ComparedTable| it.footprint.routed_topics.is_empty() && !routed.contains(&it.own_topic);
        let (alone, together): (Vec<_>, Vec<_>) = subjects.into_iter().partition(is_alone);
        Ok(alone.into_iter().map(|subject| vec![subject]).chain([together]).filter(|it| !it.is_empty()).collect())
    }

    /// Hands over the history of each key, and returns a tally for each of the group's tables.
    pub fn compare(
        &mut self,
        group: &[ComparedTable],
        take: &mut dyn FnMut(&Self, SlotHistory) -> Result<()>,
    ) -> Result<Vec<VerdictCounts>> {
        let (mut ledger, mut tallies) =
            (Ledger::new(self.pipeline.spill.clone()), vec![VerdictCounts::default(); group.len()]);
        let known = group.iter().flat_map(|it| it.footprint.routed_topics.iter().chain([&it.own_topic]));
        let mut topics: BTreeSet<String> = known.cloned().collect();
        // Read the database first, before the undo that the flashback query needs is overwritten.
        for (index, subject) in group.iter().enumerate() {
            tallies[index].keyless = self.read_table(index, &subject.table, &mut ledger, &mut topics)?;
        }
        topics.iter().try_for_each(|topic| self.read_topic(topic, group, &mut ledger))?;
        let own_topics: HashMap<_, _> = group.iter().map(|it| &it.own_topic).zip(0_usize..).collect();
        ledger.by_key(&mut |history| {
            for (slot, pair) in &history.0 {
                match (SlotVerdict::on(pair), own_topics.get(&slot.topic)) {
                    (Some((table, verdict)), _) => tallies[table].count(&verdict),
                    (None, Some(&table)) if pair.on_topic.is_some() => tallies[table].foreign += 1,
                    (None, _) => {}
                }
            }
            take(self, history)
        })?;
        Ok(tallies)
    }

    /// Adds to `topics` those that its rows go to, and returns how many rows have no key.
    fn read_table(
        &mut self,
        index: usize,
        table: &Arc<Table>,
        ledger: &mut Ledger,
        topics: &mut BTreeSet<String>,
    ) -> Result<u64> {
        let Pipeline { input: OpenSource::Oracle(oracle), chain, .. } = &mut self.pipeline else {
            return Err(Error::usage("verify needs a database"));
        };
        let mut keyless = 0;
        oracle.read_table(table, self.mark.complete_scn, &Stop::default(), &mut |chunk| {
            let source = |(row, &row_id)| {
                let size = chunk.columns.iter().map(|column: &ColumnData| column.cell_size_as_sent(row)).sum::<u64>();
                (RowLocator::new(table, |column| chunk.columns[column].cell(row), row_id), size)
            };
            let sources: Vec<_> = chunk.row_ids.iter().enumerate().map(source).collect();
            let mut batch = Batch::default();
            batch.add_snapshot(chunk, self.mark.order);
            for expected in self.copies.expected_rows(chain.apply_without_outputs(batch)?)? {
                let Some(slot) = expected.slot else {
                    keyless += 1;
                    continue;
                };
                topics.insert(expected.image.topic);
                let (locator, size) = sources[expected.source].clone();
                let row = digest(&expected.image.row, |value| self.copies.images.is_unavailable(value));
                let side = EntrySide::Table(TableRow { table: index, row, locator, size });
                ledger.add(&SlotEntry::new(slot, &expected.image.key, side))?;
            }
            Ok(())
        })?;
        Ok(keyless)
    }

    fn read_topic(&mut self, topic: &str, group: &[ComparedTable], ledger: &mut Ledger) -> Result<()> {
        let mut owners = HashMap::new();
        self.copies.read(topic, &mut |images, CopyRecord { slot, key, change, origin, commit_scn, value_frame }| {
            let table = *owners.entry(origin).or_insert_with_key(|origin| owner(origin, topic, group));
            let record = match change {
                RowChange::Truncate => {
                    if let Some(table) = table {
                        ledger.truncate(table, topic, commit_scn);
                    }
                    return Ok(());
                }
                RowChange::Delete => None,
                RowChange::Upsert(row) => {
                    let row = digest(&row, |value| images.is_unavailable(value));
                    Some(TopicRow { table, row, commit_scn, value_frame })
                }
            };
            ledger.add(&SlotEntry::new(slot, &key, EntrySide::Topic(record)))
        })
    }
}

/// Which of the group's tables a record is of.
fn owner(origin: &RecordOrigin, topic: &str, group: &[ComparedTable]) -> Option<usize> {
    let is_named = |it: &ComparedTable| it.footprint.names.iter().any(|name| origin.may_be(name));
    let has_topic = |it: &ComparedTable| it.own_topic == topic || it.footprint.routed_topics.contains(topic);
    group.iter().position(|it| is_named(it) && (*origin != RecordOrigin::Unknown || has_topic(it)))
}

/// The tables that the patterns match, or all if there is none. Each pattern must match one.
pub fn select(tables: &[Arc<Table>], patterns: &[Pattern]) -> Result<Vec<Arc<Table>>> {
    if let Some(idle) = patterns.iter().find(|it| !tables.iter().any(|table| it.matches_table(&table.name))) {
        return Err(Error::usage(format!("no captured table matches `{idle}`")).with_remedy("write it as OWNER.TABLE"));
    }
    let is_wanted =
        |table: &&Arc<Table>| patterns.is_empty() || patterns.iter().any(|it| it.matches_table(&table.name));
    Ok(tables.iter().filter(is_wanted).cloned().collect())
}

/// State whose topics hold the commits up to `complete_scn` and no part of a later one.
fn settled_state(config: &Config, context: &SinkContext) -> Result<(StoredState, Mark)> {
    let started = Instant::now();
    loop {
        let state = orefine_sink::read_state(config.sink()?, context)?;
        let never_ran = || config.error("the pipeline has no checkpoint yet", "run it first, with `orefine run`");
        let mark = orefine_source::stored_mark(&state)?.ok_or_else(never_ran)?;
        if mark.half_sent.is_none() && mark.order.scn <= mark.complete_scn {
            return Ok((state, mark));
        }
        if started.elapsed() > SETTLING_TIME {
            return Err(Error::new(
                codes::COPY_DIFFERS,
                "the topics hold commits beyond `complete_scn`, so nothing was compared",
            )
            .with_remedy("let the pipeline run until it has caught up, and verify again"));
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}
