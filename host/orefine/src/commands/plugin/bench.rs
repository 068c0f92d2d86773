//! `orefine plugin bench`: a capture's changes, through the plugins again and again.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use orefine_model::{Batch, Error, Result, Sink, Stop, StoredState};

use super::test::{canned_replies, captures_in, load_config, offline};
use crate::config::Config;
use crate::output::print;
use crate::pipeline::{Controls, Pipeline};

/// The batches are held in memory, so the rest of a longer capture is left out.
const MOST_BATCHES: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// A capture, or a project, which stands for each capture in its `tests` folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// The config whose plugins run [default: the orefine.toml in the capture, or the nearest above it]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How long to go on repeating each capture
    #[arg(long, default_value_t = 3)]
    seconds: u32,
}

pub fn run(args: Args) -> Result<()> {
    for capture in captures_in(&args.folder)? {
        let config = load_config(args.config.as_deref(), &capture)?;
        let batches = read_batches(&config)?;
        let changes: usize = batches.iter().map(|batch| batch.changes.len()).sum();
        if changes == 0 {
            return Err(Error::usage("the capture has no committed change to time").at(capture.display()));
        }
        let (controls, replies) = (Controls { is_preview: true, ..Controls::default() }, canned_replies(&capture)?);
        controls.abort.request();
        let started = Instant::now();
        let mut pipeline = Pipeline::open_with(&config, &controls, |options| offline(options, replies))?;
        pipeline.tables(&StoredState::default())?;
        let start_time = started.elapsed();

        let (started, mut rounds) = (Instant::now(), 0_u64);
        while rounds == 0 || started.elapsed() < Duration::from_secs(args.seconds.into()) {
            batches.iter().try_for_each(|batch| pipeline.chain.apply(batch.clone()).map(drop))?;
            rounds += 1;
        }
        let name = capture.strip_prefix(".").unwrap_or(&capture).display();
        print(format_args!("{name}: {changes} changes, {rounds} times; the start took {start_time:.2?}"))?;
        for (plugin, metrics) in controls.metrics.plugins.all() {
            let (changes, micros) = (metrics.changes.get() as f64, metrics.micros.get().max(1) as f64);
            if changes == 0.0 {
                print(format_args!("  {plugin}: got no change"))?;
            } else {
                let (rate, each) = (changes / micros * 1e6, micros / changes);
                print(format_args!("  {plugin}: {rate:.0} changes a second, {each:.1} µs each"))?;
            }
        }
    }
    Ok(())
}

/// The capture's batches as the first plugin would get them.
fn read_batches(config: &Config) -> Result<Vec<Batch>> {
    let controls = Controls { is_preview: true, ..Controls::default() };
    let mut kept = CollectedBatches { batches: Vec::new(), drain: controls.drain.clone() };
    let mut config = config.clone();
    config.plugins.clear();
    Pipeline::open(&config, &controls)?.run(&mut kept)?;
    Ok(kept.batches)
}

struct CollectedBatches {
    batches: Vec<Batch>,
    drain: Stop,
}

impl Sink for CollectedBatches {
    fn recover(&mut self, _: &Stop) -> Result<StoredState> {
        Ok(StoredState::default())
    }

    fn deliver(&mut self, batches: &[Batch], _: &Stop) -> Result<()> {
        let room = MOST_BATCHES - self.batches.len();
        self.batches.extend(batches.iter().filter(|batch| !batch.changes.is_empty()).take(room).cloned());
        if self.batches.len() == MOST_BATCHES {
            self.drain.request();
        }
        Ok(())
    }
}
