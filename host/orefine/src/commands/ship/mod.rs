//! `orefine ship`: the command line of [`orefine_ship`], which copies archived logs to a downstream mining host.
//!
//! Either side may be killed at any moment without harm, so neither handles signals.

mod receive;
mod serve;

use orefine_model::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    side: ShipSide,
}

#[derive(clap::Subcommand)]
enum ShipSide {
    /// Offer a folder of archived logs; run this on the source host
    Serve(serve::Args),
    /// Fetch archived logs and delete those that are mined; run this on the mining host
    Receive(receive::Args),
}

pub fn run(args: Args) -> Result<()> {
    match args.side {
        ShipSide::Serve(args) => serve::run(args),
        ShipSide::Receive(args) => receive::run(args),
    }
}
