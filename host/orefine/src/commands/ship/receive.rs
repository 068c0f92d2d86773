//! `orefine ship receive`, which runs on the mining host.

use std::path::{Path, PathBuf};
use std::time::Duration;

use orefine_model::settings::Span;
use orefine_model::{Backoff, Mark, Result, Stop};
use orefine_ship::{Checkpoints, LogFolder, SourceHost, read_token, synchronise, tls};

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
    let source = SourceHost { host, port, connector: tls::connector(&args.ca)?, token: read_token(&args.token_file)? };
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
