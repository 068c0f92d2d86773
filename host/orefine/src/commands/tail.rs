//! `orefine tail`.

use orefine_model::{Error, Result};
use orefine_sink::{ReadRange, SinkConfig, SinkContext, Until};

use crate::config::ConfigFile;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The topic, or the end of its name, such as SHOP.ORDERS or __ops. Without one, the pipeline's topics are listed
    topic: Option<String>,
    #[command(flatten)]
    config: ConfigFile,
    /// Go on printing records as they commit
    #[arg(short, long)]
    follow: bool,
    /// Leave out the records that the topic holds already
    #[arg(long, requires = "follow")]
    only_new: bool,
    /// Print only this many of the newest records. With --follow, stop after this many
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.config.load()?;
    let (sink, context) = (config.sink()?, config.sink_context(""));
    let Some(topic) = args.topic else {
        return orefine_sink::list_topics(sink, &context)?.into_iter().try_for_each(output::print);
    };
    let topic = full_name(sink, &context, topic)?;
    match args.limit {
        Some(0) => return Ok(()),
        Some(count) if !args.follow => {
            return orefine_sink::newest_records(sink, &context, &topic, count)?
                .into_iter()
                .try_for_each(output::print);
        }
        _ => {}
    }
    let range =
        ReadRange { from_beginning: !args.only_new, until: if args.follow { Until::Stopped } else { Until::End } };
    let mut left = args.limit.unwrap_or(usize::MAX);
    orefine_sink::read_records(sink, &context, &topic, range, &mut |record| {
        left -= 1;
        output::print(record).map(|()| left > 0)
    })
}

/// The pipeline's one topic that ends in `given`, or else `given` itself.
fn full_name(sink: &SinkConfig, context: &SinkContext, given: String) -> Result<String> {
    let mut topics = orefine_sink::list_topics(sink, context)?;
    if topics.contains(&given) {
        return Ok(given);
    }
    topics.retain(|topic| topic.to_lowercase().ends_with(&format!(".{}", given.to_lowercase())));
    if topics.len() > 1 {
        return Err(
            Error::usage(format!("`{given}` could mean {}", topics.join(" or "))).with_remedy("give the whole name")
        );
    }
    Ok(topics.pop().unwrap_or(given))
}
