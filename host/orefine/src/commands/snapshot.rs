//! `orefine snapshot`: tells a pipeline to read tables again.

use orefine_model::{Error, Result};
use orefine_source::oracle::Request;

use crate::config::ConfigFile;
use crate::output;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("request").required(true))]
pub struct Args {
    /// The tables, as globs over [PDB.]OWNER.TABLE
    #[arg(value_name = "TABLE", group = "request")]
    tables: Vec<String>,
    /// Read only the rows that meet this condition, such as "REGION = 'EU' AND ID > 1000"
    #[arg(long = "where", value_name = "CONDITION", conflicts_with_all = ["pause", "resume"])]
    condition: Option<String>,
    /// Pause all snapshots; mining goes on
    #[arg(long, group = "request")]
    pause: bool,
    /// Let paused snapshots go on
    #[arg(long, group = "request")]
    resume: bool,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.config.load()?;
    config.oracle()?;
    let (sink, context) = (config.sink()?, config.sink_context(""));
    let request = match args {
        Args { pause: true, .. } => Request::Pause {},
        Args { resume: true, .. } => Request::Resume {},
        Args { tables, condition, .. } => Request::Snapshot { tables, condition },
    };
    let body = request.to_body()?;
    // Check the request here too. The pipeline checks it, but reports a refusal only in its own log.
    let state = orefine_sink::read_state(sink, &context)?;
    let tables = orefine_redo::layout::Catalog::new(config.source.filter(), &state)?.tables();
    if !tables.is_empty() {
        let hidden = orefine_publication::hidden_columns(&state)?;
        for table in request.select(tables, &config.source.snapshot).map_err(Error::usage)? {
            let is_hidden = |column| hidden.contains(&(table.id, column));
            request.check_exposure(&table, &config.source.snapshot, is_hidden).map_err(Error::usage)?;
        }
    }
    orefine_sink::send_signal(sink, &context, &body)?;
    output::print("The signal is sent. The pipeline obeys it now, or when it next starts.")
}
