//! The long simulations behind `cargo xtask seeds` and `cargo xtask campaign`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use orefine_tests::seeds;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Simulation {
    /// Replay seeded workloads, and compare the output with the model
    Seeds(Seeds),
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

fn main() -> ExitCode {
    let (count, failed) = match Simulation::parse() {
        Simulation::Seeds(args) => (args.count, run_seeds(&args)),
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
