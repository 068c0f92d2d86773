//! `orefine capture`: records a range of a database's redo as a capture folder.

use std::path::PathBuf;

use orefine_model::settings::Pattern;
use orefine_model::{Result, Scn, Stop};
use orefine_outlet::Source;
use orefine_source::CaptureWriter;
use orefine_source::oracle::Point;

use crate::config::ConfigFile;
use crate::{output, pipeline};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("from").required(true))]
pub struct Args {
    /// The folder to make. It holds rows as they are before any plugin
    folder: PathBuf,
    #[command(flatten)]
    config: ConfigFile,
    /// Record these tables instead of the config's, as globs over [PDB.]OWNER.TABLE
    #[arg(long = "table", value_name = "TABLE", value_parser = Pattern::new)]
    tables: Vec<Pattern>,
    /// The first SCN
    #[arg(long, value_name = "SCN", group = "from")]
    from_scn: Option<u64>,
    /// The first time: 2031-07-09T16:20:00Z, or a length of time ago such as 15m
    #[arg(long, value_name = "TIME", group = "from", value_parser = parse_time)]
    from_time: Option<i64>,
    /// The last SCN [default: now]
    #[arg(long, value_name = "SCN", conflicts_with = "to_time")]
    to_scn: Option<u64>,
    /// The last time [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to_time: Option<i64>,
}

pub fn run(args: Args) -> Result<()> {
    let mut config = args.config.load()?;
    if !args.tables.is_empty() {
        config.source.tables = args.tables;
    }
    let point = |scn: Option<u64>, time: Option<i64>| scn.map(|scn| Point::Scn(Scn(scn))).or(time.map(Point::Time));
    let from = point(args.from_scn, args.from_time).expect("clap requires one of the two");
    let mut source = pipeline::connect_briefly(&config)?;
    let mut writer = CaptureWriter::create(&args.folder, source.database_name())?;
    let recorded = source.record(from, point(args.to_scn, args.to_time), &mut writer, &Stop::default())?;
    let rows = writer.finish()?;
    if recorded.begun_before > 0 {
        tracing::warn!("transactions that began before the range are left out: {}", recorded.begun_before);
    }
    if recorded.has_ddl {
        tracing::warn!(
            "the range holds DDL, and schema.sql shows the tables as they are now: edit it to undo that DDL"
        );
    }
    let (folder, tables, commits) = (args.folder.display(), recorded.tables, recorded.commits);
    output::print(format_args!(
        "{folder}: {tables} tables, {commits} commits, {rows} LogMiner rows, with nothing hidden"
    ))
}

/// In milliseconds since 1970.
fn parse_time(text: &str) -> Result<i64, String> {
    let ago = || {
        let span = orefine_model::settings::Span::try_from(text.to_owned()).ok()?;
        jiff::Timestamp::now().checked_sub(span.0).ok()
    };
    let time =
        text.parse().ok().or_else(ago).ok_or("write a time with its offset, like 2031-07-09T16:20:00Z, or 15m")?;
    Ok(time.as_millisecond())
}
