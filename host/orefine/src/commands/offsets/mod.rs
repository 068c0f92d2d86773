//! `orefine offsets`: shows and moves a pipeline's position.

mod topics;

use std::io::IsTerminal;

use orefine_model::{Error, Mark, Result, Scn, StateRecord, StoredState};
use orefine_sink::relay::OffsetMove;
use orefine_source::oracle::{self, Move};

use crate::config::{Config, ConfigFile};
use crate::{output, pipeline};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: OffsetsAction,
}

#[derive(clap::Subcommand)]
enum OffsetsAction {
    /// Print the stored position; the pipeline may be running
    Show {
        #[command(flatten)]
        config: ConfigFile,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Go on from another position, whose redo can be read
    #[command(group = clap::ArgGroup::new("position").required(true))]
    Set {
        #[command(flatten)]
        change: ChangeArgs,
        /// Send the commits after this SCN
        #[arg(long, group = "position")]
        scn: Option<u64>,
        /// Send the commits from now on
        #[arg(long, group = "position")]
        now: bool,
        /// For topics: send all that they hold, again
        #[arg(long, group = "position")]
        earliest: bool,
        /// For topics: go on from this offset in one partition
        #[arg(long, group = "position", value_name = "TOPIC:PARTITION:OFFSET", value_parser = topics::parse_offset)]
        offset: Option<OffsetMove>,
    },
    /// Forget the position, the layouts and the snapshots, so that the next start is a first one
    Reset(ChangeArgs),
}

#[derive(clap::Args)]
struct ChangeArgs {
    #[command(flatten)]
    config: ConfigFile,
    /// Do it without asking
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (OffsetsAction::Show { config, .. }
    | OffsetsAction::Set { change: ChangeArgs { config, .. }, .. }
    | OffsetsAction::Reset(ChangeArgs { config, .. })) = &args.action;
    let config = config.load()?;
    match (args.action, config.relay()?) {
        (OffsetsAction::Show { json, .. }, None) => show(&read_state(&config)?, json),
        (OffsetsAction::Show { json, .. }, Some(relay)) => topics::show(&relay, json),
        (OffsetsAction::Set { earliest: true, .. } | OffsetsAction::Set { offset: Some(_), .. }, None) => {
            Err(config.error("only topics have offsets", "give --scn or --now"))
        }
        (OffsetsAction::Set { change, scn, .. }, None) => {
            set(&config, &change, scn.map_or(Move::Now, |scn| Move::After(Scn(scn))))
        }
        (OffsetsAction::Set { scn: Some(_), .. }, Some(_)) => {
            Err(config.error("topics have no SCN", "give --earliest, --now or --offset"))
        }
        (OffsetsAction::Set { change, earliest, offset, .. }, Some(relay)) => {
            let wanted = offset.unwrap_or(if earliest { OffsetMove::Earliest } else { OffsetMove::End });
            topics::set(&config, &relay, &change, &wanted, false)
        }
        (OffsetsAction::Reset(change), None) => reset(&config, &change),
        (OffsetsAction::Reset(change), Some(relay)) => {
            topics::set(&config, &relay, &change, &OffsetMove::Earliest, true)
        }
    }
}

fn read_state(config: &Config) -> Result<StoredState> {
    orefine_sink::read_state(config.sink()?, &config.sink_context(""))
}

fn show(state: &StoredState, as_json: bool) -> Result<()> {
    let (position, snapshots) = (orefine_source::report_position(state)?, oracle::snapshot_status(state)?);
    if as_json {
        let checkpoint = position.map(|position| position.json);
        let report = serde_json::json!({"version": 1, "checkpoint": checkpoint, "snapshots": snapshots});
        return output::print(format_args!("{report:#}"));
    }
    let Some(position) = position else { return output::print("no checkpoint: the next start is a first one") };
    let mut lines = position.lines;
    let paused = if snapshots.is_paused { ", paused" } else { "" };
    lines.push((
        "snapshots",
        format!("{} done, {} unfinished{paused}", snapshots.tables_done, snapshots.unfinished.len()),
    ));
    lines.extend(snapshots.unfinished.iter().map(|(table, rows)| ("unfinished", format!("{table}, {rows} rows sent"))));
    lines.iter().try_for_each(|(name, value)| output::print(format_args!("{name:13} {value}")))
}

fn set(config: &Config, change: &ChangeArgs, to: Move) -> Result<()> {
    if config.source.capture.is_some() {
        let remedy = "`orefine offsets reset` has all of it sent again; first blank the lines that should not be";
        return Err(config.error("a capture's position cannot be set", remedy));
    }
    config.oracle()?;
    let state = stopped_state(config)?;
    let plan = pipeline::connect_briefly(config)?.plan_move(&state, to)?;
    plan.consequences.iter().try_for_each(output::print)?;
    change.store(config, &state, &[crate::state::after_offsets_set(&state)?, plan.records].concat())?;
    output::print(format_args!("The pipeline will go on after SCN {}.", plan.start_scn))
}

fn reset(config: &Config, change: &ChangeArgs) -> Result<()> {
    let state = stopped_state(config)?;
    let effect = match config.source.capture {
        Some(_) => "all of the capture is sent AGAIN",
        None => "unsent commits are LOST, and tables are read again unless their snapshot mode is \"never\"",
    };
    output::print(format_args!(
        "The next start is a first one: {effect}. The topics keep their records. What plugins hid is forgotten, so \
         check their columns."
    ))?;
    let mut records = crate::state::after_offsets_reset(&state)?;
    // Deleting the position is what allows a fresh start, so that is done even where it is already lost.
    records.push(StateRecord::deletion(Mark::KEY));
    change.store(config, &state, &records)?;
    output::print("The position is forgotten.")
}

fn stopped_state(config: &Config) -> Result<StoredState> {
    if orefine_sink::is_running(config.sink()?, &config.sink_context(""))? {
        return Err(running(config));
    }
    read_state(config)
}

fn running(config: &Config) -> Error {
    Error::new(orefine_sink::codes::OTHER_INSTANCE, format!("the pipeline `{}` is running", config.name))
        .with_remedy("stop it before you change its position")
}

impl ChangeArgs {
    fn confirm(&self) -> Result<()> {
        match self.yes || is_confirmed() {
            true => Ok(()),
            false => Err(Error::usage("nothing was changed").with_remedy("add --yes to do it")),
        }
    }

    /// Stores `records` if the operator agrees, and the state is still the one that they were told about.
    fn store(&self, config: &Config, state: &StoredState, records: &[StateRecord]) -> Result<()> {
        self.confirm()?;
        if read_state(config)?.records.get(Mark::KEY) != state.records.get(Mark::KEY) {
            return Err(running(config));
        }
        orefine_sink::write_state(config.sink()?, &config.sink_context(""), records)
    }
}

fn is_confirmed() -> bool {
    let (input, mut answer) = (std::io::stdin(), String::new());
    input.is_terminal() && {
        eprint!("Type `yes` to go on: ");
        input.read_line(&mut answer).is_ok() && answer.trim() == "yes"
    }
}
