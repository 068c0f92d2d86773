//! `orefine audit`: what a config lets out of each source column. It shows no row, writes nothing and fences no one.

mod html;
mod personal;
mod report;
mod text;

use std::sync::Arc;

use orefine_model::settings::Span;
use orefine_model::{Error, Result, StoredState};
use orefine_plugin::Chain;
use orefine_publication::Outline;
use orefine_publication::codes::WOULD_REVEAL;
use orefine_sink::Format;

pub use self::report::{AuditReport, ExposureLevel};
use crate::config::{Config, ConfigFile};
use crate::output;
use crate::pipeline::{Controls, Pipeline};
use crate::worker::{InputSurvey, SAMPLED_RECORDS};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Print one JSON object, which is the same for as long as the config, the plugins and the tables are
    #[arg(long, conflicts_with = "html")]
    json: bool,
    /// Print one self-contained page, to read or to print
    #[arg(long)]
    html: bool,
    /// Judge the config as at a first start, without reaching the sink for the pipeline's state
    #[arg(long)]
    no_state: bool,
}

pub fn run(args: Args) -> Result<()> {
    let mut config = args.config.load()?;
    if let Some(oracle) = &mut config.source.oracle {
        oracle.retry_for = oracle.retry_for.min(Span::seconds(5));
    }
    let state = if args.no_state { StoredState::default() } else { stored_state(&config)? };
    let report = audit(&config, &state)?;
    output::print(match args {
        Args { json: true, .. } => format!("{:#}", serde_json::json!(report)),
        Args { html: true, .. } => html::page(&report),
        _ => text::render(&report),
    })
}

/// The state has the DDL that a capture's tables have been through, and what has been published so far.
fn stored_state(config: &Config) -> Result<StoredState> {
    let Some(sink) = config.sink.is_some().then(|| config.sink()).transpose()? else {
        return Ok(StoredState::default());
    };
    Ok(orefine_sink::read_state(sink, &config.sink_context("")).unwrap_or_else(|error| {
        tracing::warn!("the audit is as of a first start, since the state cannot be read: {}", error.cause());
        StoredState::default()
    }))
}

pub fn audit(config: &Config, state: &StoredState) -> Result<AuditReport> {
    if let Some(relay) = config.relay()? {
        let mut survey = InputSurvey::take(config, &relay, SAMPLED_RECORDS)?;
        let tables = survey.tables(state)?;
        let outlines = survey.planner.chain.outlines_for_audit(&tables, state)?;
        let stop = survey.start(state).err();
        let dropped_headers = relay.source.drop_headers.iter().map(ToString::to_string).collect();
        return Ok(AuditReport {
            dropped_headers: Some(dropped_headers),
            ..report(config, &survey.planner.chain, &outlines, stop)
        });
    }
    let controls = Controls::default();
    // Fail at once, and do not retry, if a service is down.
    controls.abort.request();
    let mut pipeline = Pipeline::open_with(config, &controls, |plugins| plugins.discard_store_writes = true)?;
    let tables = pipeline.source_tables(state)?;
    let outlines = pipeline.chain.outlines_for_audit(&tables, state)?;
    let stop = state.has_mark().then(|| pipeline.start_chain(&tables, state).err()).flatten();
    Ok(report(config, &pipeline.chain, &outlines, stop))
}

/// `stop` is the error that a start with this config would stop with, if any.
fn report(config: &Config, chain: &Chain, outlines: &[Arc<Outline>], stop: Option<Error>) -> AuditReport {
    let has_user_field = config.sink.as_ref().is_none_or(|sink| sink.format == Format::Debezium);
    AuditReport {
        awaits_acknowledgement: stop
            .filter(|stop| stop.code() == Some(WOULD_REVEAL))
            .map(|stop| stop.cause().to_owned()),
        user_name_leaves: has_user_field && !chain.hides_user(),
        plugins: chain.plugins(),
        excluded_tables: chain.excluded_tables().iter().map(ToString::to_string).collect(),
        ..AuditReport::of_tables(&config.name, outlines)
    }
}
