//! The mining host's side: fetches what pipelines still need, and deletes what they do not.

use std::path::{Path, PathBuf};
use std::time::Duration;

use orefine_model::settings::{Size, Span};
use orefine_model::{Backoff, Mark, Result, Stop};

use super::client::Source;
use super::folder::LogFolder;
use super::log_name::{LogId, identify};
use super::{TRANSFER_FAILED, read_token, tls};
use crate::config::Config;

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
    let pipelines = args.config.iter().map(|path| load_pipeline(path)).collect::<Result<Vec<_>>>()?;
    let folder = LogFolder::open(&args.dir)?;
    let mut checkpoints = Checkpoints(vec![None; pipelines.len()]);
    let mut backoff = Backoff::new(if args.once { Duration::ZERO } else { Duration::MAX });
    loop {
        for (pipeline, checkpoint) in pipelines.iter().zip(&mut checkpoints.0) {
            // Shipping goes on while the sink is down, since the source host may purge its logs meanwhile.
            match stored_checkpoint(pipeline) {
                Ok(stored) => *checkpoint = stored,
                Err(error) => tracing::warn!(pipeline = pipeline.name, "cannot read the checkpoint: {}", error.cause()),
            }
        }
        match synchronise(&source, &folder, &checkpoints) {
            Ok(_) if args.once => return Ok(()),
            Ok(_) => {
                backoff.reset();
                std::thread::sleep(args.interval.0);
            }
            Err(error) => backoff.pause_after(error, &Stop::default())?,
        }
    }
}

fn load_pipeline(path: &Path) -> Result<Config> {
    let config = Config::load(path)?;
    config.sink()?;
    Ok(config)
}

fn stored_checkpoint(pipeline: &Config) -> Result<Option<Mark>> {
    orefine_source::stored_mark(&orefine_sink::read_state(pipeline.sink()?, &pipeline.sink_context(""))?)
}

/// One for each pipeline that mines the folder; `None` if it has not started.
pub struct Checkpoints(pub Vec<Option<Mark>>);

impl Checkpoints {
    /// Whether every pipeline would resume in a later log of that thread.
    fn have_passed(&self, log: LogId) -> bool {
        let has_passed = |mark: &Mark| {
            mark.oldest_logs.iter().any(|oldest| oldest.thread == log.thread && oldest.sequence > log.sequence)
        };
        !self.0.is_empty() && self.0.iter().all(|checkpoint| checkpoint.as_ref().is_some_and(has_passed))
    }
}

/// Returns how many bytes of logs crossed the network.
pub fn synchronise(source: &Source, folder: &LogFolder, checkpoints: &Checkpoints) -> Result<u64> {
    let mut client = source.connect()?;
    let formats = client.formats.clone();
    let is_released = |name: &str| identify(&formats, name).is_some_and(|log| checkpoints.have_passed(log));
    folder.delete(is_released)?;
    let (mut total, mut first_fault) = (0, None);
    for log in client.list()?.iter().filter(|log| !is_released(&log.name) && !folder.has(log)) {
        match client.fetch(log, folder).map_err(|error| error.at(&log.name)) {
            Ok(moved) => {
                tracing::info!("received {} ({}, of which {} now)", log.name, Size(log.size), Size(moved));
                total += moved;
            }
            // The source host may purge the later logs while this one keeps failing.
            Err(error) if error.code() == Some(TRANSFER_FAILED) => {
                first_fault.get_or_insert(error);
                client = source.connect()?;
                client.list()?;
            }
            Err(error) => return Err(error),
        }
    }
    first_fault.map_or(Ok(total), Err)
}
