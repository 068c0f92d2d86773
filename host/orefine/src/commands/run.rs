//! `orefine run`.

use std::sync::Arc;
use std::time::Instant;

use orefine_model::{Result, Signal, StoredState};
use orefine_sink::SignalReader;

use crate::config::{Config, ConfigFile, OnTableFault};
use crate::pipeline::{Controls, OpenSource, Pipeline};
use crate::status::{PipelineSignal, StatusReport};
use crate::{signals, status, worker};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Go on reading a capture as rows are appended to it, until a signal stops the pipeline
    #[arg(long)]
    follow: bool,
    /// Log what plugins print and panic with, although it can quote rows that they should hide
    #[arg(long, env = "OREFINE_SHOW_PLUGIN_MESSAGES")]
    show_plugin_messages: bool,
    /// Finish a half-sent transaction although the plugins have changed since it was begun
    #[arg(long)]
    resume_under_new_plugins: bool,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.config.load()?;
    config.sink()?;
    let relay = config.relay()?;
    let controls = Controls {
        show_guest_messages: args.show_plugin_messages,
        resume_under_new_chain: args.resume_under_new_plugins,
        follows_capture: args.follow,
        ..Controls::default()
    };
    signals::handle(controls.clone(), relay.is_none())?;
    if let Some(status) = &config.status {
        status::serve(status.listen, config.name.clone(), controls.clone())?;
    }
    let started = Instant::now();
    let work = || match relay {
        Some(relay) => worker::run(&config, relay, &controls),
        None => stream(&config, &controls),
    };
    controls.alongside(|| status::watch(&controls), work)?;
    tracing::info!(
        changes = controls.delivery.changes.get(),
        complete_scn = config.source.kafka.is_none().then(|| controls.delivery.complete_scn.get()),
        seconds = started.elapsed().as_secs(),
        "finished"
    );
    if let Some(files) = &config.sink()?.files {
        tracing::info!("the files are in {}, and `orefine tail` reads them", files.dir.display());
    }
    Ok(())
}

/// Runs the pipeline into the config's own sink.
pub fn stream(config: &Config, controls: &Controls) -> Result<()> {
    // A config that cannot work must not fence the instance that runs, so the sink is opened last.
    let pipeline = Pipeline::open(config, controls)?;
    let (settings, mut context) = (config.sink()?, config.sink_context(pipeline.input.database_name()));
    let takes_signals = controls.follows_capture || matches!(pipeline.input, OpenSource::Oracle(_));
    let report = StatusReport::of_this_process(takes_signals);
    let hand_over = hand_over(&pipeline, controls.clone(), report.instance());
    context.reporter = report.into_reporter(controls.clone());
    let mut sink = orefine_sink::open(settings, &context)?;
    if let Some(state) = sink.peek(&controls.drain)? {
        dry_run(config, controls, &state)?;
    }
    let state = sink.recover(&controls.drain)?;
    let read_signals = || SignalReader::spawn(settings, &context, &state, controls.drain.clone(), hand_over);
    let _signal_reader = takes_signals.then(read_signals).transpose()?;
    let outcome = pipeline.run_from(&state, sink.as_mut());
    controls.drain.request();
    outcome
}

/// Takes a reload to the plugins, and any other signal to the source.
fn hand_over(pipeline: &Pipeline<'_>, controls: Controls, own_instance: String) -> Box<dyn FnMut(Signal) + Send> {
    let to_source = pipeline.signals();
    Box::new(move |signal| match serde_json::from_slice(&signal.body) {
        Ok(PipelineSignal::Reload { instance, caller, .. }) if instance == own_instance => {
            controls.reloads.request(Some(caller))
        }
        Ok(PipelineSignal::Reload { .. }) => {}
        // A signal that comes after the source has ended stays unread for the next run.
        Err(_) => drop(to_source.send(signal)),
    })
}

/// A dry run: fails as a start from `state` would, and writes nothing. It uses a separate pipeline, because the running
/// instance goes on changing the state until it is fenced.
fn dry_run(config: &Config, controls: &Controls, state: &StoredState) -> Result<()> {
    let controls = Controls { metrics: Arc::default(), ..controls.clone() };
    let mut pipeline = Pipeline::open_with(config, &controls, |plugins| plugins.discard_store_writes = true)?;
    let mut context = config.sink_context(pipeline.input.database_name());
    let sources = pipeline.tables(state)?;
    context.routed_tables = pipeline.routed(&sources);
    let planned = pipeline.chain.plan_with_outputs(&sources);
    match planned.and_then(|tables| orefine_sink::plan(config.sink()?, &context, &tables)) {
        Err(error) if error.table().is_some() && config.source.on_table_fault == OnTableFault::Quarantine => Ok(()),
        outcome => outcome.map(drop),
    }
}
