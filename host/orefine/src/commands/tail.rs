//! `orefine tail`.

use orefine_model::{Error, Result, Stop};
use orefine_sink::{ReadRange, SinkConfig, SinkContext, TopicReader, Until};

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
    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<u64>,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.config.load()?;
    let (sink, context) = (config.sink()?, config.sink_context(""));
    let Some(topic) = args.topic else {
        return orefine_sink::list_topics(sink, &context)?.into_iter().try_for_each(output::print);
    };
    let range =
        ReadRange { from_beginning: !args.only_new, until: if args.follow { Until::Stopped } else { Until::End } };
    let mut reader = TopicReader::open(sink, &context, &full_name(sink, &context, topic)?, range)?;
    let never = Stop::default();
    for _ in 0..args.limit.unwrap_or(u64::MAX) {
        let Some(record) = reader.next(&never)? else { break };
        output::print(serde_json::json!(record))?;
    }
    Ok(())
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
