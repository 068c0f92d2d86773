//! The long simulations behind `cargo xtask seeds`, `campaign` and `leaks`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use orefine_simulator::Topology;
use orefine_tests::campaign::{Campaign, Sabotage, Scenario};
use orefine_tests::leaks::{Deceit, LeakCampaign};
use orefine_tests::seeds;
use orefine_tests::workers::WorkerCampaign;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Simulation {
    /// Replay seeded workloads, and compare the output with the model
    Seeds(Seeds),
    /// Run the binary against the simulator and Kafka under faults, and compare the topics with the model
    Campaign(Runs),
    /// Run random plugins, DDL and config edits, and look for every value where the audit does not put it
    Leaks(Leaks),
}

#[derive(clap::Args)]
struct Leaks {
    /// How many seeds
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Deceive the judge in each seed, many of which should then fail
    #[arg(long)]
    deceit: Option<Deceit>,
    /// How many seeds go on at once
    #[arg(long, default_value_t = 8)]
    jobs: usize,
}

#[derive(clap::Args)]
struct Seeds {
    /// How many seeds
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Cut each workload short after this many steps
    #[arg(long)]
    steps: Option<usize>,
    /// Leave the capture of each seed in a folder below this one
    #[arg(long)]
    keep: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum SourceKind {
    /// Mine the redo
    Logminer,
    /// Poll the logs of triggers, on a primary or a cluster
    Trigger,
    /// Change topics, read by one to four workers
    Kafka,
}

#[derive(clap::Args)]
struct Runs {
    /// Where the changes come from
    #[arg(long, value_enum, default_value_t = SourceKind::Logminer, conflicts_with_all = ["copies", "joins"])]
    source: SourceKind,
    /// How many runs
    #[arg(long, default_value_t = 100)]
    runs: u64,
    /// The seed of the first run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Begin with a snapshot, under concurrent writes
    #[arg(long)]
    snapshot: bool,
    /// Change keys, tables and the config, take the remedy of each stop, and judge the copy of a consumer that upserts
    #[arg(long, conflicts_with_all = ["snapshot", "break_checkpoint"])]
    copies: bool,
    /// With --copies, how many rounds of such changes a run has
    #[arg(long, default_value = "3", requires = "copies")]
    rounds: NonZeroUsize,
    /// Run `lookup`, `explode` and `carry`, and judge the topics by a model's joins
    #[arg(long, conflicts_with_all = ["snapshot", "break_checkpoint", "copies"])]
    joins: bool,
    /// primary, active-standby, mounted-standby, downstream or rac
    #[arg(long, default_value = "primary")]
    topology: Topology,
    /// Break the stored checkpoint in each run, which should then fail
    #[arg(long)]
    break_checkpoint: Option<Sabotage>,
    /// How many runs go on at once
    #[arg(long, default_value_t = 8)]
    jobs: usize,
}

/// One run in this many crashes the broker, under all the runs that go on at the time.
const RUNS_A_BROKER_RESTART: u64 = 50;

fn main() -> ExitCode {
    let (count, failed) = match Simulation::parse() {
        Simulation::Seeds(args) => (args.count, run_seeds(&args)),
        Simulation::Campaign(args) if args.source == SourceKind::Kafka => (args.runs, run_workers(&args)),
        Simulation::Campaign(args) => (args.runs, run_campaign(&args)),
        Simulation::Leaks(args) => (args.count, run_leaks(&args)),
    };
    println!("{} passed, {failed} failed", count - failed as u64);
    ExitCode::from(u8::from(failed > 0))
}

fn run_seeds(args: &Seeds) -> usize {
    let run = |seed: u64| {
        let keep = args.keep.as_ref().map(|folder| folder.join(seed.to_string()));
        seeds::replay(seed, args.steps.unwrap_or(usize::MAX), keep.as_deref())
    };
    let report = |seed, why: &str| {
        let shrunk = args.steps.is_none().then(|| seeds::shrink(seed)).flatten();
        let (steps, why) = shrunk.unwrap_or((args.steps.unwrap_or(usize::MAX), why.into()));
        println!(
            "seed {seed}: {why}\n  repeat: cargo xtask seeds --count 1 --seed {seed} --steps {steps} --keep target/seeds"
        );
    };
    let workers = std::thread::available_parallelism().map_or(1, usize::from);
    seeds::for_each_seed(args.seed..args.seed + args.count, workers, run, report).len()
}

fn run_leaks(args: &Leaks) -> usize {
    orefine_tests::binary();
    let campaign = LeakCampaign::start();
    let report = |seed, why: &str| println!("seed {seed}: {why}  repeat: cargo xtask leaks --count 1 --seed {seed}");
    let run = |seed| campaign.run(seed, args.deceit);
    let failed = seeds::for_each_seed(args.seed..args.seed + args.count, args.jobs, run, report).len();
    print!("{}", campaign.tally());
    failed
}

fn run_workers(args: &Runs) -> usize {
    orefine_tests::binary();
    let campaign = WorkerCampaign::start();
    let run = |seed| campaign.run(seed, seed % RUNS_A_BROKER_RESTART == 5, args.break_checkpoint.is_some());
    let report = |seed, why: &str| {
        println!("seed {seed}: {why}  repeat: cargo xtask campaign --source kafka --runs 1 --seed {seed}")
    };
    let failed = seeds::for_each_seed(args.seed..args.seed + args.runs, args.jobs, run, report).len();
    campaign.totals().iter().for_each(|(what, count)| println!("{count:>9}  {what}"));
    failed
}

fn run_campaign(args: &Runs) -> usize {
    orefine_tests::binary();
    let campaign = Campaign::start();
    let scenario = Scenario {
        topology: args.topology,
        snapshot: args.snapshot,
        sabotage: args.break_checkpoint,
        restarts_broker: false,
    };
    let run = |seed: u64| {
        let scenario = Scenario { restarts_broker: seed % RUNS_A_BROKER_RESTART == 5, ..scenario };
        match args.source {
            SourceKind::Trigger if args.topology.is_archived_only() => Err("only a primary can be polled\n".into()),
            SourceKind::Trigger => campaign.run_triggers(seed, scenario),
            _ if args.joins => campaign.run_joins(seed, args.topology),
            _ if args.copies => campaign.run_copies(seed, args.topology, args.rounds.get()),
            _ => campaign.run(seed, scenario),
        }
    };
    let report = |seed, why: &str| {
        let (topology, snapshot) = (args.topology.name(), if args.snapshot { " --snapshot" } else { "" });
        let copies = if args.copies { format!(" --copies --rounds {}", args.rounds) } else { String::new() };
        let joins = if args.joins { " --joins" } else { "" };
        let source = if args.source == SourceKind::Trigger { " --source trigger" } else { "" };
        println!(
            "seed {seed}: {why}  repeat: cargo xtask campaign --runs 1 --seed {seed} --topology {topology}{source}{snapshot}{copies}{joins}"
        );
    };
    let failed = seeds::for_each_seed(args.seed..args.seed + args.runs, args.jobs, run, report).len();
    println!("{}", campaign.totals());
    failed
}
