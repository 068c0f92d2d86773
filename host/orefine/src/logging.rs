//! Logs, which go to standard error as text or JSON.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;
use orefine_model::Error;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Status lines and progress bars. Logs print above them.
pub static LIVE_LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct LoggingArgs {
    /// The least severe level that is logged: error, warn, info, debug or trace
    #[arg(long, global = true, env = "OREFINE_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
    /// How log lines are written
    #[arg(long, global = true, env = "OREFINE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LoggingFormat,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LoggingFormat {
    Text,
    Json,
}

impl LoggingArgs {
    pub fn start(&self, usual_level: LevelFilter) {
        let level = self.log_level.unwrap_or(usual_level);
        // Libraries trace the bytes that they handle, which can be rows and credentials.
        let levels = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("orefine", level);
        let lines = tracing_subscriber::fmt::layer().with_writer(|| AboveLiveLines).with_target(false);
        let subscriber = tracing_subscriber::registry().with(levels);
        match self.log_format {
            LoggingFormat::Text => subscriber
                .with(
                    lines.with_ansi(console::colors_enabled_stderr()).fmt_fields(debug_fn(write_field).delimited(" ")),
                )
                .init(),
            LoggingFormat::Json => subscriber.with(lines.json().flatten_event(true)).init(),
        }
        if self.log_format == LoggingFormat::Json || !io::stderr().is_terminal() {
            LIVE_LINES.set_draw_target(indicatif::ProgressDrawTarget::hidden());
        }
    }

    /// Says why the process stops, whatever the level.
    pub fn report(&self, error: &Error) {
        let report = match self.log_format {
            LoggingFormat::Json => serde_json::json!({
                "timestamp": jiff::Timestamp::now(),
                "level": "ERROR",
                "message": error.cause(),
                "code": error.code().map(|code| code.to_string()),
                "table": error.table().map(ToString::to_string),
                "at": error.place(),
                "help": error.remedy(),
            })
            .to_string(),
            LoggingFormat::Text => {
                let runbook = error.code().map(|code| format!("\n  more: orefine explain {code}"));
                let label = console::style("error:").for_stderr().red().bold();
                // A name may hold what looks like the error's own line breaks. An error without a code is of the config,
                // and its place quotes a line of that.
                let place = error.place().filter(|_| error.code().is_some());
                let names = place.map(str::to_owned).into_iter().chain(error.table().map(ToString::to_string));
                let text = names.fold(error.to_string(), |text, name| text.replace(&name, &one_line(&name)));
                format!("{label} {}{}", printable(&text), runbook.unwrap_or_default())
            }
        };
        let _ = AboveLiveLines.write_all(format!("{report}\n").as_bytes());
    }
}

fn write_field(out: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let text = format!("{value:?}");
    if field.name() == "message" {
        out.write_str(&printable(&text))
    } else {
        write!(out, "{field}={}", one_line(&text))
    }
}

/// Escapes text for the log. A quoted name can hold any character, and must neither control a terminal nor forge a log
/// line. Our own multi-line messages indent their later lines, so a line end before an indent is kept.
pub fn printable(text: &str) -> String {
    text.split("\n  ").map(one_line).collect::<Vec<_>>().join("\n  ")
}

/// Escapes control characters, and those that break a line or turn the direction of the text after them.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line
}

struct AboveLiveLines;

impl Write for AboveLiveLines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LIVE_LINES.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
