//! `orefine run`.

use std::sync::Arc;
use std::time::Instant;

use orefine_model::{Result, StoredState};
use orefine_sink::SignalReader;

use crate::config::{Config, ConfigFile, OnTableFault};
use crate::pipeline::{Controls, Input, Pipeline};
use crate::{signals, status};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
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
    let controls = Controls {
        show_guest_messages: args.show_plugin_messages,
        resume_under_new_chain: args.resume_under_new_plugins,
        ..Controls::default()
    };
    signals::handle(controls.clone())?;
    if let Some(status) = &config.status {
        status::serve(status.listen, config.name.clone(), controls.clone())?;
    }
    let started = Instant::now();
    controls.alongside(|| status::watch(&controls), || stream(&config, &controls))?;
    tracing::info!(
        changes = controls.delivery.changes.get(),
        complete_scn = controls.delivery.complete_scn.get(),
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
    let (settings, context) = (config.sink()?, config.sink_context(pipeline.input.database_name()));
    let mut sink = orefine_sink::open(settings, &context)?;
    if let Some(state) = sink.peek(&controls.drain)? {
        rehearse(config, controls, &state)?;
    }
    let state = sink.recover(&controls.drain)?;
    let _signal_reader = match &pipeline.input {
        Input::Oracle(_) => {
            let signals = pipeline.signals();
            // A signal that comes after the source has ended stays unread for the next run.
            let hand_over = Box::new(move |signal| drop(signals.send(signal)));
            Some(SignalReader::spawn(settings, &context, &state, controls.drain.clone(), hand_over)?)
        }
        Input::Capture(_) => None,
    };
    let outcome = pipeline.run_from(&state, sink.as_mut());
    controls.drain.request();
    outcome
}

/// Fails as a start from `state` would, and writes nothing. It has a pipeline of its own, since the instance that
/// runs goes on changing the state until it is fenced.
fn rehearse(config: &Config, controls: &Controls, state: &StoredState) -> Result<()> {
    let controls = Controls { metrics: Arc::default(), ..controls.clone() };
    let mut pipeline = Pipeline::open_with(config, &controls, |plugins| plugins.discard_store_writes = true)?;
    let mut context = config.sink_context(pipeline.input.database_name());
    let sources = pipeline.tables(state)?;
    context.routed_tables = pipeline.routed(&sources);
    let planned = sources.iter().map(|table| pipeline.chain.plan(table)).collect::<Result<Vec<_>>>();
    match planned.and_then(|tables| orefine_sink::plan(config.sink()?, &context, &tables)) {
        Err(error) if error.table().is_some() && config.source.on_table_fault == OnTableFault::Quarantine => Ok(()),
        outcome => outcome.map(drop),
    }
}
