//! `orefine preview`: what a config makes of a sample, and what a start with it would meet. It writes nothing.

mod sample;

use std::path::PathBuf;

use console::style;
use orefine_model::settings::{Size, Span};
use orefine_model::{Error, Result};
use similar::{ChangeTag, TextDiff};

use crate::config::{Config, ConfigFile};
use crate::logging::printable;
use crate::output;
use crate::pipeline::{Controls, Pipeline};
use crate::worker::{InputSurvey, SAMPLED_RECORDS};
use sample::Sample;

/// The chunk is small, because plugins see all its rows and may call a service for each.
const CHUNK: Size = Size(64 << 10);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Show how the result differs from that of this config, on the same sample
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Take the sample from this capture, and not from the config's source
    #[arg(long, value_name = "FOLDER")]
    capture: Option<PathBuf>,
    /// How many changes or rows to show of each table
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 3)]
    limit: usize,
}

pub fn run(args: Args) -> Result<()> {
    let mut config = args.config.load()?;
    if let Some(oracle) = &mut config.source.oracle {
        oracle.retry_for = Span::seconds(0);
    }
    config.source.snapshot.chunk_size = CHUNK;
    let sampled = match &args.capture {
        Some(folder) => config.clone().with_capture(folder),
        None => config.clone(),
    };
    let new = Sample::take(&sampled, args.limit, None)?;
    match &args.against {
        None => output::print(new.describe(&sampled)?.trim_end())?,
        Some(path) => {
            let mut old = Config::load(path)?;
            let source = &sampled.source;
            (old.source.capture, old.source.oracle) = (source.capture.clone(), source.oracle.clone());
            // What an older config did with headers or LOBs is part of the difference.
            old.source.kafka = source.kafka.as_ref().map(|new| old.source.kafka.take().unwrap_or_else(|| new.clone()));
            old.source.snapshot.chunk_size = CHUNK;
            let before = Sample::take(&old, args.limit, Some(&new)).and_then(|sample| sample.describe(&old));
            print_difference(&before.map_err(|error| error.at(path.display()))?, &new.describe(&sampled)?)?;
        }
    }
    let Some(sink) = &config.sink else { return Ok(()) };
    if sink.kafka.as_ref().is_some_and(|kafka| kafka.registry.is_some()) {
        let (context, tables) = (new.context(&config), new.tables());
        let refusals = tables.chunks(1).filter_map(|table| orefine_sink::try_schemas(sink, &context, table).err());
        let refusals = new.relayed.as_ref().map_or_else(|| refusals.collect(), |relayed| relayed.refusals.clone());
        print_verdict("registry", "it accepts the schemas", refusals)?;
    }
    print_verdict(
        "start",
        "it would ask for no acknowledgement of this config",
        stops(&config).unwrap_or_else(|error| vec![error]),
    )
}

/// Prints the lines that differ, each under the heading of its table.
fn print_difference(old: &str, new: &str) -> Result<()> {
    let (mut heading, difference) = (None, TextDiff::from_lines(old, new));
    for change in difference.iter_all_changes().filter(|change| !change.value().trim().is_empty()) {
        let line = change.value().trim_end();
        let shown = match change.tag() {
            ChangeTag::Equal => {
                heading = if line.starts_with(' ') { heading } else { Some(line) };
                continue;
            }
            ChangeTag::Delete => style(format!("- {line}")).red(),
            ChangeTag::Insert => style(format!("+ {line}")).green(),
        };
        if let Some(heading) = heading.take().filter(|_| line.starts_with(' ')) {
            output::print(format_args!("  {heading}"))?;
        }
        output::print(shown)?;
    }
    if old == new { output::print("Both configs make the same of the sample.") } else { Ok(()) }
}

fn print_verdict(name: &str, if_none: &str, faults: Vec<Error>) -> Result<()> {
    if faults.is_empty() {
        return output::print(format_args!("\n{name}: {if_none}"));
    }
    faults.iter().try_for_each(|fault| output::print(format_args!("\n{name}: {}", printable(&fault.to_string()))))
}

/// What would stop a start from the stored state, at once or at a table's next row.
fn stops(config: &Config) -> Result<Vec<Error>> {
    if let Some(relay) = config.relay()? {
        let state = orefine_sink::read_state(&relay.sink, &relay.context)?;
        return InputSurvey::take(config, &relay, SAMPLED_RECORDS)?.start(&state).map(|()| Vec::new());
    }
    let controls = Controls::default();
    let mut pipeline = Pipeline::open_with(config, &controls, |plugins| plugins.discard_store_writes = true)?;
    let state = orefine_sink::read_state(config.sink()?, &config.sink_context(pipeline.input.database_name()))?;
    let mut stops = Vec::new();
    for table in pipeline.tables(&state)? {
        let outline = pipeline.chain.outline(&table)?;
        stops.extend(pipeline.chain.publication().pending_stop(&outline));
    }
    Ok(stops)
}
