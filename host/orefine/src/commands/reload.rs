//! `orefine reload`: has a running pipeline read its plugins again, and waits for the result.

use std::time::Instant;

use orefine_model::settings::Span;
use orefine_model::{Error, Result};

use crate::config::ConfigFile;
use crate::logging::printable;
use crate::pipeline::{ReloadCaller, ReloadOutcome};
use crate::status::{PipelineSignal, StatusReport};
use crate::{codes, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// How long to wait for the result
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = |text: &str| Span::try_from(text.to_owned()))]
    timeout: Span,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.config.load()?;
    if config.source.kafka.is_some() {
        return Err(
            config.error("workers do not reload", "restart them one by one; the first with the new config takes over")
        );
    }
    let (sink, context) = (config.sink()?, config.sink_context(""));
    let unanswered = |cause: &str, remedy: &str| {
        Error::new(codes::NO_ANSWER, format!("the pipeline `{}` {cause}", config.name)).with_remedy(remedy)
    };
    let id = format!("{}-{}", std::process::id(), jiff::Timestamp::now().as_nanosecond());
    let (began, mut asked) = (Instant::now(), None);
    let answer = orefine_sink::watch_reports(sink, &context, &mut |report| {
        let report: StatusReport = serde_json::from_value(report).unwrap_or_default();
        if !report.takes_signals {
            return Err(unanswered("takes no requests", "send it SIGHUP; a capture takes them under `run --follow`"));
        }
        if asked.is_none() {
            let caller = ReloadCaller { id: id.clone(), digests: config.digests.clone() };
            let signal = PipelineSignal::Reload { version: 1, instance: report.instance(), caller };
            orefine_sink::send_signal(sink, &context, serde_json::json!(signal).to_string().as_bytes())?;
        }
        if *asked.get_or_insert_with(|| report.instance()) != report.instance() {
            return Err(unanswered("was started again meanwhile", "`orefine status` shows the plugins that it runs"));
        }
        match report.reloads.into_iter().find(|outcome| outcome.id == id) {
            None if began.elapsed() > args.timeout.0 => Err(unanswered(
                &format!("has not reloaded within {}, and may still do so", args.timeout),
                "`orefine status` shows what it waits for, and the plugins that it runs",
            )),
            outcome => Ok(outcome.map(|outcome| (outcome, report.plugins))),
        }
    })?;
    match answer {
        None => Err(unanswered("is not running", "`orefine run` starts it with the plugins in its config")),
        Some((ReloadOutcome { refusal: Some((cause, remedy)), .. }, _)) => {
            let error = Error::new(codes::RELOAD_REFUSED, format!("the old plugins run on: {cause}"));
            Err(match remedy {
                Some(remedy) => error.with_remedy(remedy),
                None => error,
            })
        }
        Some((ReloadOutcome { unapplied, .. }, plugins)) => {
            output::print(format_args!("Reloaded. The plugins are now [{}].", printable(&plugins.join(", "))))?;
            unapplied.iter().try_for_each(|key| {
                output::print(format_args!("NOT applied: the change in `{}`, which needs a restart.", printable(key)))
            })
        }
    }
}
