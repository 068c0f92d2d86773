//! The mining host's side: fetches what pipelines still need, and deletes what they do not.

use std::path::PathBuf;
use std::time::Duration;

use orefine_model::settings::{Size, Span};
use orefine_model::{Backoff, Checkpoint, Result, Stop};

use super::client::Source;
use super::folder::LogFolder;
use super::log_name::{LogId, identify};
use super::{read_token, tls};

#[derive(clap::Args)]
pub struct Args {
    /// Where `orefine ship serve` listens
    #[arg(long, value_name = "HOST:PORT", value_parser = host_and_port)]
    from: (String, u16),
    /// The folder that the mining database reads logs from
    #[arg(long, value_name = "FOLDER")]
    dir: PathBuf,
    /// The source host's certificate or its issuer's, as PEM; no other is trusted
    #[arg(long, value_name = "FILE")]
    ca: PathBuf,
    /// A file with the token that the source host asks for
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// The config of each pipeline that mines the folder; without any, no log is deleted
    #[arg(short, long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// How long to wait before asking for new logs again
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = |text: &str| Span::try_from(text.to_owned()))]
    interval: Span,
    /// Fetch and delete once, then exit
    #[arg(long, conflicts_with = "interval")]
    once: bool,
}

fn host_and_port(text: &str) -> Result<(String, u16), &'static str> {
    let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty());
    let parsed = parts.and_then(|(host, port)| Some((host.trim_matches(['[', ']']).to_owned(), port.parse().ok()?)));
    parsed.ok_or("write it like db1.example.com:7521")
}

pub fn run(args: Args) -> Result<()> {
    let (host, port) = args.from;
    let source = Source { host, port, connector: tls::connector(&args.ca)?, token: read_token(&args.token_file)? };
    let pipelines = args.config.iter().map(|path| crate::config::Config::load(path)).collect::<Result<Vec<_>>>()?;
    let folder = LogFolder::open(&args.dir)?;
    let stop = crate::signals::stop_on_signal()?;
    let mut checkpoints = Checkpoints(vec![None; pipelines.len()]);
    let mut backoff = Backoff::new(if args.once { Duration::ZERO } else { Duration::MAX });
    while !stop.is_requested() {
        for (pipeline, checkpoint) in pipelines.iter().zip(&mut checkpoints.0) {
            // Shipping goes on while the sink is down, since the source host may purge its logs meanwhile.
            match stored_checkpoint(pipeline, &stop) {
                Ok(stored) => *checkpoint = stored,
                Err(error) => tracing::warn!("cannot read the checkpoint, so its logs are kept: {}", error.cause()),
            }
        }
        match synchronise(&source, &folder, &checkpoints, &stop) {
            Ok(_) if args.once || stop.wait(args.interval.0) => break,
            Ok(_) => backoff.reset(),
            Err(error) => backoff.pause_after(error, &stop).or_else(|error| stop.is_requested().then_some(()).ok_or(error))?,
        }
    }
    Ok(())
}

fn stored_checkpoint(pipeline: &crate::config::Config, stop: &Stop) -> Result<Option<Checkpoint>> {
    pipeline.read_state(stop)?.checkpoint()
}

/// One for each pipeline that mines the folder; `None` if it has not started.
pub struct Checkpoints(pub Vec<Option<Checkpoint>>);

impl Checkpoints {
    /// Whether every pipeline would resume in a later log of that thread.
    fn have_passed(&self, log: LogId) -> bool {
        let has_passed = |checkpoint: &Checkpoint| {
            checkpoint.threads.iter().any(|at| at.thread == log.thread && at.resume.sequence > log.sequence)
        };
        !self.0.is_empty() && self.0.iter().all(|checkpoint| checkpoint.as_ref().is_some_and(has_passed))
    }
}

/// Returns how many bytes of logs crossed the network.
pub fn synchronise(source: &Source, folder: &LogFolder, checkpoints: &Checkpoints, stop: &Stop) -> Result<u64> {
    let mut client = source.connect()?;
    let formats = client.formats.clone();
    let is_released = |name: &str| identify(&formats, name).is_some_and(|log| checkpoints.have_passed(log));
    folder.delete(is_released)?;
    let mut total = 0;
    for log in client.list()? {
        if !is_released(&log.name) && !folder.has(&log) && !stop.is_requested() {
            let moved = client.fetch(&log, folder).map_err(|error| error.at(&log.name))?;
            tracing::info!("received {} ({}, of which {} now)", log.name, Size(log.size), Size(moved));
            total += moved;
        }
    }
    Ok(total)
}
