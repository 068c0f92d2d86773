//! `orefine verify`: does each topic hold what its table held at the checkpoint?

mod ledger;
mod tally;

use std::sync::Arc;
use std::time::{Duration, Instant};

use orefine_model::settings::Pattern;
use orefine_model::{Batch, Error, Mark, Result, Stop, StoredState, Table};
use orefine_sink::{ReadRange, RowChange, RowImages, SinkConfig, SinkContext, TopicReader, Until};

use self::ledger::{Entry, Ledger, Side};
use self::tally::Tally;
use crate::config::{Config, ConfigFile};
use crate::pipeline::{Controls, Input, Pipeline};
use crate::{codes, output};

/// How long a running pipeline is given to store a checkpoint between transactions.
const SETTLING_TIME: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The tables, as globs over [PDB.]OWNER.TABLE; all captured ones by default
    #[arg(value_name = "TABLE", value_parser = Pattern::new)]
    tables: Vec<Pattern>,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.config.load()?;
    config.oracle()?;
    let controls = Controls::default();
    let mut pipeline = Pipeline::open_with(&config, &controls, |plugins| plugins.discard_store_writes = true)?;
    let context = config.sink_context(pipeline.input.database_name());
    let (state, mark) = settled_state(&config, &context)?;
    let all = pipeline.tables(&state)?;
    if let Some(pattern) =
        args.tables.iter().find(|pattern| !all.iter().any(|table| pattern.matches_table(&table.name)))
    {
        return Err(
            Error::usage(format!("no captured table matches `{pattern}`")).with_remedy("write it as OWNER.TABLE")
        );
    }
    let images = RowImages::new(config.sink()?, &context)?;
    let mut verifier = Verifier { pipeline, sink: config.sink()?, context, state, mark, images };

    let mut differing = 0;
    let is_wanted = |table: &&Arc<Table>| {
        args.tables.is_empty() || args.tables.iter().any(|pattern| pattern.matches_table(&table.name))
    };
    for table in all.iter().filter(is_wanted) {
        let summary = match verifier.obstacle(table, &all)? {
            Some(reason) => format!("unverified: {reason}"),
            None => {
                let tally = verifier.compare(table)?;
                differing += usize::from(tally.has_differences());
                tally.to_string()
            }
        };
        output::print(format_args!("{} as of SCN {}: {summary}", table.name, verifier.mark.complete_scn))?;
    }
    match differing {
        0 => Ok(()),
        _ => Err(Error::new(codes::COPY_DIFFERS, format!("tables whose topics differ from them: {differing}"))
            .with_remedy("`orefine snapshot TABLE` mends missing and different keys; extra keys need a delete")),
    }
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

struct Verifier<'a> {
    pipeline: Pipeline<'a>,
    sink: &'a SinkConfig,
    context: SinkContext,
    state: StoredState,
    mark: Mark,
    images: RowImages,
}

impl Verifier<'_> {
    /// Why the table cannot be judged at all.
    fn obstacle(&mut self, table: &Arc<Table>, all: &[Arc<Table>]) -> Result<Option<&'static str>> {
        if !self.pipeline.chain.is_deterministic(table)? {
            return Ok(Some("a plugin on it does not declare itself deterministic"));
        }
        if self.pipeline.chain.routes(table)? {
            return Ok(Some("a plugin chooses its topics"));
        }
        let topic = self.topic(table)?;
        for other in all.iter().filter(|other| other.id != table.id) {
            if self.topic(other)? == topic {
                return Ok(Some("it shares its topic with another table"));
            }
        }
        Ok(None)
    }

    fn topic(&mut self, table: &Arc<Table>) -> Result<String> {
        self.images.topic(&self.pipeline.chain.plan(table)?)
    }

    fn compare(&mut self, table: &Arc<Table>) -> Result<Tally> {
        let mut ledger = Ledger::new(self.pipeline.spill.clone());
        let mut tally = Tally::default();
        // Undo ages out, so the database is read first.
        self.read_table(table, &mut ledger, &mut tally)?;
        self.read_topic(table, &mut ledger)?;
        ledger.by_key(&mut |history| match tally.judge(history) {
            Some(finding) => output::print(format_args!("{} {finding}", table.name)),
            None => Ok(()),
        })?;
        Ok(tally)
    }

    fn read_table(&mut self, table: &Arc<Table>, ledger: &mut Ledger, tally: &mut Tally) -> Result<()> {
        let Pipeline { input: Input::Oracle(oracle), chain, .. } = &mut self.pipeline else {
            return Err(Error::usage("verify needs a database"));
        };
        oracle.read_table(table, self.mark.complete_scn, &Stop::default(), &mut |chunk| {
            let mut batch = Batch::default();
            batch.add_snapshot(chunk, self.mark.order);
            for image in self.images.of_batch(&chain.apply(batch)?)? {
                match image.key.is_null() {
                    true => tally.count_keyless(),
                    false => ledger.add(&Entry::new(Side::Table, &image.key, Some(&image.row), |_| false))?,
                }
            }
            Ok(())
        })
    }

    fn read_topic(&mut self, table: &Arc<Table>, ledger: &mut Ledger) -> Result<()> {
        let topic = self.topic(table)?;
        let ends = orefine_sink::topic_offsets(&self.state, &topic)?;
        if ends.is_empty() {
            return Ok(());
        }
        let range = ReadRange { from_beginning: true, until: Until::Offsets(ends) };
        let mut reader = TopicReader::open(self.sink, &self.context, &topic, range)?;
        while let Some(record) = reader.next(&Stop::default())? {
            // Only the debezium format has truncates, and only they need the SCN. A snapshot row has no commit.
            let scn = |field| record.value["source"][field].as_str().and_then(|scn| scn.parse().ok());
            let commit_scn = scn("commit_scn").or(scn("scn")).unwrap_or(u64::MAX);
            let side = Side::Topic { commit_scn };
            let is_unavailable = |value: &_| self.images.is_unavailable(value);
            match self.images.of_record(&record) {
                RowChange::Truncate => ledger.truncate(commit_scn),
                _ if record.key.is_null() => {}
                RowChange::Upsert { key, row } => ledger.add(&Entry::new(side, &key, Some(&row), is_unavailable))?,
                RowChange::Delete { key } => ledger.add(&Entry::new(side, &key, None, is_unavailable))?,
            }
        }
        Ok(())
    }
}
