//! `orefine check`: is all in place for this config? It writes nothing, and fences no running pipeline.

use std::fmt::Write;
use std::sync::Arc;

use console::style;
use orefine_model::settings::Span;
use orefine_model::{Error, Result, StoredState, Table, TableName};
use orefine_plugin::Chain;
use orefine_publication::TableReport;
use orefine_publication::codes::{WOULD_REVEAL, WOULD_STRAND};
use orefine_sink::relay::Relay;
use orefine_sink::{SinkContext, SinkPlan};
use orefine_source::oracle::{self, Finding, Verdict};
use serde::Serialize;

use crate::config::{Config, ConfigFile};
use crate::logging::printable;
use crate::output;
use crate::pipeline::{Controls, OpenSource, Pipeline};
use crate::worker::{InputSurvey, SAMPLED_RECORDS};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Print one JSON object, which also has the topics' settings and the Kafka ACLs
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct CheckReport {
    version: u32,
    passed: bool,
    checks: Vec<Finding>,
    /// `None` if the tables could not be planned.
    sink: Option<SinkPlan>,
    publication: Vec<TableReport>,
}

pub fn run(args: Args) -> Result<()> {
    let mut config = args.config.load()?;
    config.sink()?;
    if let Some(oracle) = &mut config.source.oracle {
        oracle.retry_for = Span::seconds(0);
    }
    let database = config.source.oracle.as_ref().map(|login| oracle::check_database(login, &config.source.filter()));
    let can_log_in = database.as_ref().is_none_or(|database| database.has_logged_in);
    let mut checks = database.map(|database| database.findings).unwrap_or_default();
    let mut publication = Vec::new();
    let sink = match config.relay()? {
        Some(relay) => check_workers(&config, &relay, &mut checks, &mut publication),
        None => check_pipeline(&config, can_log_in, &mut checks, &mut publication)?,
    };

    let outcome = match checks.iter().filter(|check| check.verdict == Verdict::Fail).count() {
        0 => Ok(()),
        count => Err(Error::new(oracle::codes::SET_UP, format!("{count} of {} checks failed", checks.len()))
            .with_remedy("fix what the lines marked FAIL say, and check again")),
    };
    let report = CheckReport { version: 1, passed: outcome.is_ok(), checks, sink, publication };
    output::print(if args.json { format!("{:#}", serde_json::json!(report)) } else { report.to_text() })?;
    outcome
}

/// Tests the tables, the plugins and the sink, each as far as what is before it allows.
fn check_pipeline(
    config: &Config,
    can_log_in: bool,
    checks: &mut Vec<Finding>,
    publication: &mut Vec<TableReport>,
) -> Result<Option<SinkPlan>> {
    let (sink, mut context) = (config.sink()?, config.sink_context(""));
    let sink_checks =
        |context: &_, tables: &[Arc<Table>]| orefine_sink::check(sink, context, tables).into_iter().map(of_sink);
    let controls = Controls::default();
    let opened =
        can_log_in.then(|| Pipeline::open_with(config, &controls, |plugins| plugins.discard_store_writes = true));
    let planned = match opened {
        Some(Ok(mut pipeline)) => {
            checks.extend(check_stores(config));
            context = config.sink_context(pipeline.input.database_name());
            // A sink that cannot be reached fails its own checks below.
            let state = orefine_sink::read_state(sink, &context).unwrap_or_default();
            plan_tables(config, &mut pipeline, &state, &mut context, checks, publication)
        }
        Some(Err(error)) => {
            checks.push(Finding::of_error("source and plugins", &error));
            None
        }
        None => None,
    };
    let Some(tables) = planned else {
        checks.extend(sink_checks(&context, &[]).filter(|check| check.name != "Avro schemas"));
        return Ok(None);
    };
    checks.extend(sink_checks(&context, &tables));
    Ok(orefine_sink::plan(sink, &context, &tables).ok())
}

/// The same for a pipeline that reads topics, whose newest records show the tables.
fn check_workers(
    config: &Config,
    relay: &Relay,
    checks: &mut Vec<Finding>,
    publication: &mut Vec<TableReport>,
) -> Option<SinkPlan> {
    let survey = InputSurvey::take(config, relay, SAMPLED_RECORDS);
    let mut survey = survey.map_err(|error| checks.push(Finding::of_error("source and plugins", &error))).ok()?;
    checks.extend(check_stores(config));
    checks.push(match &survey.next_stop() {
        Some(fault) => {
            let finding = Finding::of_error("input records", fault);
            Finding { detail: format!("{}: {}", fault.place().unwrap_or_default(), fault.cause()), ..finding }
        }
        None if survey.newest.is_empty() => {
            Finding::new("input records", Verdict::Warn, "no topic that matches `topics` has a record yet")
        }
        None => Finding::new("input records", Verdict::Pass, "none of each partition's newest would stop a worker"),
    });
    // A sink that cannot be reached fails its own checks below.
    let state = orefine_sink::read_state(&relay.sink, &relay.context).unwrap_or_default();
    let planned = survey.start(&state).and_then(|()| survey.changes()).and_then(|_| {
        let tables = survey.planner.tables();
        checks.push(Finding::new("tables", Verdict::Pass, format!("{} captured", tables.len())));
        tables.iter().try_for_each(|table| report_table(&mut survey.planner.chain, table, checks, publication))
    });
    checks.push(of_planning(config, planned.as_ref().err()));
    let outputs = survey.output_schemas();
    checks.extend(survey.cluster.check(&outputs).into_iter().map(of_sink));
    planned.ok().map(|()| survey.cluster.plan(&outputs))
}

fn of_planning(config: &Config, refusal: Option<&Error>) -> Finding {
    match refusal {
        None => {
            Finding::new("plugins", Verdict::Pass, format!("{} loaded, and all have planned", config.plugins.len()))
        }
        Some(error) if matches!(error.code(), Some(WOULD_REVEAL | WOULD_STRAND)) => {
            Finding::of_error("publication", error)
        }
        Some(error) => Finding::of_error("plugins", error),
    }
}

fn report_table(
    chain: &mut Chain,
    table: &Arc<Table>,
    checks: &mut Vec<Finding>,
    publication: &mut Vec<TableReport>,
) -> Result<()> {
    for outline in chain.outlines(table)? {
        let record = chain.publication();
        checks.extend(record.pending_stop(&outline).map(|stop| Finding::of_error("publication", &stop)));
        publication.push(record.report(&outline));
    }
    Ok(())
}

/// The tables as the plugins leave them.
fn plan_tables(
    config: &Config,
    pipeline: &mut Pipeline<'_>,
    state: &StoredState,
    context: &mut SinkContext,
    checks: &mut Vec<Finding>,
    publication: &mut Vec<TableReport>,
) -> Option<Vec<Arc<Table>>> {
    let tables =
        pipeline.source_tables(state).map_err(|error| checks.push(Finding::of_error("tables", &error))).ok()?;
    checks.push(Finding::new("tables", Verdict::Pass, format!("{} captured", tables.len())));
    if let OpenSource::Oracle(oracle) = &pipeline.input {
        checks.extend(oracle.check_tables(&tables));
        checks.extend(check_bulk_changes(config, oracle.partitioned_tables()));
    }
    checks.extend(pipeline.quarantined.iter().map(|table| in_quarantine(config, table)));
    let started = pipeline.start_chain(&tables, state);
    let planned = started.and_then(|()| pipeline.chain.plan_with_outputs(&tables));
    checks.push(of_planning(config, planned.as_ref().err()));
    let mut planned: Vec<Arc<Table>> = planned.ok()?;
    planned.retain(|table| !table.is_withheld());
    context.routed_tables = pipeline.routed(&tables);
    tables.iter().try_for_each(|table| report_table(&mut pipeline.chain, table, checks, publication)).ok()?;
    Some(planned)
}

/// Partitions are often dropped by a nightly job, which is a bad time to learn that this stops the pipeline.
fn check_bulk_changes<'a>(config: &Config, partitioned: impl Iterator<Item = &'a TableName>) -> Option<Finding> {
    let is_ignored = |name: &TableName| config.source.ignore_bulk_changes.iter().any(|it| it.matches_table(name));
    let names: Vec<_> = partitioned.filter(|name| !is_ignored(name)).map(TableName::to_string).collect();
    let detail = format!("to drop, truncate or exchange a partition of {} stops the pipeline", names.join(", "));
    let remedy = "if consumers keep history, list the table in `ignore_bulk_changes` in [source]; \
                  if not, acknowledge each stop and run `orefine verify --repair`";
    (!names.is_empty()).then(|| Finding::new("bulk changes", Verdict::Warn, detail).with_remedy(remedy))
}

fn in_quarantine(config: &Config, table: &TableName) -> Finding {
    let remedy = match config.source.capture {
        Some(_) => "fix the cause, then run `orefine offsets reset`, after which all of the capture is sent again",
        None => "fix the cause, then run `orefine verify --repair` for the table",
    };
    Finding::new("quarantine", Verdict::Warn, format!("the changes of {table} are left out")).with_remedy(remedy)
}

fn check_stores(config: &Config) -> impl Iterator<Item = Finding> {
    config.plugins.iter().filter_map(|plugin| orefine_plugin::check_store(&plugin.grants).transpose()).map(|outcome| {
        match outcome {
            Ok(url) => Finding::new("plugin store", Verdict::Pass, format!("{url} takes objects")),
            Err(error) => Finding::of_error("plugin store", &error),
        }
    })
}

fn of_sink(finding: orefine_sink::SinkFinding) -> Finding {
    let verdict = match (finding.passed, finding.is_tested) {
        (true, true) => Verdict::Pass,
        (true, false) => Verdict::Warn,
        (false, _) => Verdict::Fail,
    };
    Finding { remedy: finding.remedy, ..Finding::new(&finding.name, verdict, finding.detail) }
}

impl CheckReport {
    fn to_text(&self) -> String {
        let mut text = String::new();
        let width = self.checks.iter().map(|check| check.name.len()).max().unwrap_or(0).min(24);
        for Finding { name, verdict, detail, remedy, sql } in &self.checks {
            let mark = match verdict {
                Verdict::Pass => style("pass").green(),
                Verdict::Warn => style("warn").yellow(),
                Verdict::Fail => style("FAIL").red().bold(),
            };
            let _ = writeln!(text, "{mark}  {name:width$}  {detail}");
            for line in remedy.iter().map(|remedy| format!("help: {remedy}")).chain(sql.iter().cloned()) {
                let _ = writeln!(text, "      {:width$}  {line}", "");
            }
        }
        self.publication.iter().for_each(|table| _ = writeln!(text, "\n{}", printable(&table.to_string())));
        for topic in self.sink.iter().flat_map(|plan| &plan.topics).filter(|topic| topic.table.is_some()) {
            let _ = writeln!(text, "\ntopic {}", style(&topic.name).bold());
            for (part, schema) in [("key", &topic.key_schema), ("value", &topic.value_schema)] {
                if let Some(schema) = &schema {
                    let _ = writeln!(text, "  {part:5}  {schema}");
                }
            }
        }
        text.trim_end().to_owned()
    }
}
