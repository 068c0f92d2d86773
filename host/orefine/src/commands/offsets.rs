//! `orefine offsets`: shows and moves a pipeline's position.

use std::io::IsTerminal;

use orefine_model::{Checkpoint, Error, RedoId, Result, Scn, StateRecord, StoredState};
use orefine_source::oracle::{self, Move, MovePlan};

use crate::config::{Config, ConfigFile};
use crate::{output, pipeline};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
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
        change: Change,
        /// Send the commits after this SCN
        #[arg(long, group = "position")]
        scn: Option<u64>,
        /// Send the commits from now on
        #[arg(long, group = "position")]
        now: bool,
    },
    /// Forget the position, the layouts and the snapshots, so that the next start is a first one
    Reset(Change),
}

#[derive(clap::Args)]
struct Change {
    #[command(flatten)]
    config: ConfigFile,
    /// Do it without asking
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args) -> Result<()> {
    match args.action {
        Action::Show { config, json } => show(&read_state(&config.load()?)?, json),
        Action::Set { change, scn, .. } => set(&change, scn.map_or(Move::Now, |scn| Move::After(Scn(scn)))),
        Action::Reset(change) => reset(&change),
    }
}

fn read_state(config: &Config) -> Result<StoredState> {
    orefine_sink::read_state(config.sink()?, &config.sink_context(""))
}

fn show(state: &StoredState, as_json: bool) -> Result<()> {
    let (checkpoint, snapshots) = (state.checkpoint()?, oracle::snapshot_status(state)?);
    if as_json {
        let report = serde_json::json!({"version": 1, "checkpoint": checkpoint, "snapshots": snapshots});
        return output::print(format_args!("{report:#}"));
    }
    let Some(checkpoint) = checkpoint else { return output::print("no checkpoint: the next start is a first one") };
    let Checkpoint { database, complete_scn, resume_scn, start_scn, .. } = &checkpoint;
    let mut lines = vec![
        ("database", format!("{}, incarnation {}", database.id, database.incarnation)),
        ("complete_scn", format!("{complete_scn} (every commit up to it is sent)")),
        ("resume_scn", format!("{resume_scn} (a restart needs the redo from here on)")),
        ("start_scn", format!("{start_scn} (commits up to it are left out)")),
    ];
    lines.extend(checkpoint.threads.iter().map(|position| {
        let (thread, resume, floor) = (position.thread, position.resume, position.floor);
        let needs = format!("{thread} needs the logs from sequence {}", resume.sequence);
        match (RedoId { thread, address: floor, ..RedoId::default() }).line() {
            Some(line) => ("capture", format!("the commits before line {line} are sent")),
            None => ("thread", format!("{needs}; resume {resume}, floor {floor}")),
        }
    }));
    lines.extend(checkpoint.half_sent.iter().map(|half| ("half sent", format!("transaction {}", half.transaction))));
    lines.extend(checkpoint.released_orphans.iter().map(|orphan| ("orphan", format!("{orphan}, released"))));
    let paused = if snapshots.is_paused { ", paused" } else { "" };
    lines.push((
        "snapshots",
        format!("{} done, {} unfinished{paused}", snapshots.tables_done, snapshots.unfinished.len()),
    ));
    lines.extend(snapshots.unfinished.iter().map(|(table, rows)| ("unfinished", format!("{table}, {rows} rows sent"))));
    lines.iter().try_for_each(|(name, value)| output::print(format_args!("{name:13} {value}")))
}

fn set(change: &Change, to: Move) -> Result<()> {
    let config = change.config.load()?;
    config.oracle()?;
    let state = stopped_state(&config)?;
    let plan = pipeline::connect_briefly(&config)?.plan_move(&state, to)?;
    consequences(&plan).into_iter().try_for_each(output::print)?;
    let mut records = orefine_redo::distrust_layouts(&state)?;
    records.extend(orefine_redo::discard_journal(&state));
    records.extend(plan.records);
    change.store(&config, &state, &records)?;
    output::print(format_args!("The pipeline will go on after SCN {}.", plan.after.start_scn))
}

fn consequences(plan: &MovePlan) -> Vec<String> {
    let scn = plan.after.start_scn;
    let mend =
        "`orefine snapshot TABLE` then sends the rows as they are, and `orefine verify` lists the deletes missed.";
    let mut lines = match &plan.before {
        None => {
            vec![format!("No position is known, so any commit up to SCN {scn} that was not sent is LOST."), mend.into()]
        }
        Some(before) if before.database != plan.after.database => {
            vec![
                "The database is in another incarnation: the topics may hold changes that it has undone.".into(),
                mend.into(),
            ]
        }
        Some(before) if before.complete_scn < scn => {
            let first = before.complete_scn.0 + 1;
            vec![
                format!("The commits from SCN {first} to {scn} are skipped: their changes are LOST to the topics."),
                mend.into(),
            ]
        }
        Some(_) => Vec::new(),
    };
    if let Some(before) = &plan.before {
        let sent = before.complete_scn.max(before.order.scn);
        lines.extend((sent > scn).then(|| format!("The commits after SCN {scn} and up to {sent} are sent AGAIN.")));
        let half = before.half_sent.iter().map(|half| half.transaction);
        lines.extend(
            half.map(|id| format!("Transaction {id} is half sent: the rest is lost, or all of it is sent again.")),
        );
    }
    let incomplete = plan.incomplete.iter();
    lines.extend(
        incomplete
            .map(|id| format!("Open transaction {id} began in redo that is gone: take the snapshot after it ends.")),
    );
    lines.push(format!("Of a transaction that was open at SCN {scn}, changes in logs before these are lost:"));
    let floors = plan.after.threads.iter();
    lines.extend(floors.map(|position| format!("  thread {}, sequence {}", position.thread, position.resume.sequence)));
    lines
}

fn reset(change: &Change) -> Result<()> {
    let config = change.config.load()?;
    let state = stopped_state(&config)?;
    output::print(
        "The next start is a first one: unsent commits are LOST, and tables are read again unless their snapshot mode \
         is \"never\". The topics keep their records. What plugins hid is forgotten, so check their columns.",
    )?;
    // Signals that were obeyed stay so, and the sink's own records describe topics that remain.
    let is_kept = |key: &str| key == "signal" || key.starts_with("sink/") || key == Checkpoint::KEY;
    let keys = state.records.keys().map(String::as_str).filter(|key| !is_kept(key)).chain([Checkpoint::KEY]);
    change.store(&config, &state, &keys.map(StateRecord::deletion).collect::<Vec<_>>())?;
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

impl Change {
    /// Stores `records` if the operator agrees, and the state is still the one that they were told about.
    fn store(&self, config: &Config, state: &StoredState, records: &[StateRecord]) -> Result<()> {
        if !self.yes && !is_confirmed() {
            return Err(Error::usage("nothing was changed").with_remedy("add --yes to do it"));
        }
        if read_state(config)?.records.get(Checkpoint::KEY) != state.records.get(Checkpoint::KEY) {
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
