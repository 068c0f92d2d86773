//! `orefine plugin state`: shows what plugins remember, and has it built anew.

use orefine_model::settings::Size;
use orefine_model::{Result, Stop};
use orefine_plugin::{StateReport, StoredPluginState};
use serde_json::json;

use crate::config::ConfigFile;
use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// Print each entry of this plugin as a line of JSON; they hold row values, as no later plugin has hidden them
    #[arg(long, value_name = "NAME", conflicts_with_all = ["rebuild", "json"])]
    entries: Option<String>,
    /// Have the next start build this plugin's state anew from the tables; the pipeline must be stopped
    #[arg(long, value_name = "NAME", conflicts_with = "json")]
    rebuild: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.config.load()?;
    let (sink, context) = (config.sink()?, config.sink_context(""));
    let state = orefine_sink::read_state(sink, &context)?;
    if let Some(plugin) = &args.rebuild {
        orefine_sink::write_state(sink, &context, &[orefine_plugin::rebuild_record(&state, plugin)?])?;
        return print(format_args!("The next start builds the state of `{plugin}` anew."));
    }
    let stored = StoredPluginState::open(&state, &config.state_keys, config.buffer.folder(), |take| {
        orefine_sink::read_entries(sink, &context, &state, &Stop::default(), take)
    })?;
    match &args.entries {
        Some(plugin) => stored.each_entry(plugin, &mut |map, parts| {
            let [parent, child, value] = parts.map(shown);
            print(json!({"map": map, "parent": parent, "child": child, "value": value}))
        }),
        None if args.json => print(format_args!("{:#}", json!({"version": 1, "plugins": stored.reports()}))),
        None => print_reports(&stored.reports()),
    }
}

/// Text as it is, and other bytes as `{"hex": …}`.
fn shown(bytes: &[u8]) -> serde_json::Value {
    std::str::from_utf8(bytes).map_or_else(|_| json!({"hex": const_hex::encode(bytes)}), Into::into)
}

fn print_reports(reports: &[StateReport]) -> Result<()> {
    if reports.is_empty() {
        return print("no plugin has stored any state");
    }
    for StateReport { plugin, is_current, entries, bytes, maps } in reports {
        let status = if *is_current { "" } else { ", to be built anew" };
        print(format_args!("{plugin}: {entries} entries, {}{status}", Size(*bytes)))?;
        maps.iter()
            .try_for_each(|it| print(format_args!("  {}: {} entries, {}", it.name, it.entries, Size(it.bytes))))?;
    }
    Ok(())
}
