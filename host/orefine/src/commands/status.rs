//! `orefine status`: what a pipeline does or waits for. It asks only the sink, so it works from any machine.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use orefine_model::{Result, Scn};
use orefine_sink::OwnTopic;
use orefine_sink::relay::{GroupOffsets, PartitionStatus, Relay};
use orefine_source::oracle::{self, SnapshotStatus};
use serde::Serialize;
use serde_json::Value;

use crate::config::{Config, ConfigFile};
use crate::logging::printable;
use crate::output;
use crate::status::StatusReport;

const EVENTS_SHOWN: usize = 5;
/// Every running worker reports at least once within this time.
const WORKER_REPORT_WINDOW: Duration = Duration::from_millis(2500);
/// A pipeline whose last report is older than this is shown as silent. It reports every few seconds, and the rest
/// allows for clock skew.
const REPORT_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct PipelineStatus {
    version: u32,
    pipeline: String,
    /// `None` if it is stopped.
    running: Option<StatusReport>,
    complete_scn: Option<Scn>,
    resume_scn: Option<Scn>,
    snapshots: SnapshotStatus,
    /// Each table with its fault.
    quarantined: Vec<(String, String)>,
    /// Those that run, or else those of the config.
    plugins: Vec<String>,
    last_dead_letter: Option<Value>,
    events: Vec<Value>,
    /// For a pipeline that reads topics. `running` is then one of the workers.
    #[serde(flatten)]
    group: Option<Group>,
}

#[derive(Serialize)]
struct Group {
    workers: Vec<StatusReport>,
    partitions: Vec<PartitionStatus>,
}

impl Group {
    fn read(relay: &Relay) -> Result<Self> {
        let (mut workers, mut first_heard) = (BTreeMap::new(), None);
        orefine_sink::watch_reports(&relay.sink, &relay.context, &mut |report| {
            let report: StatusReport = serde_json::from_value(report).unwrap_or_default();
            workers.insert(report.instance(), report);
            Ok((first_heard.get_or_insert_with(Instant::now).elapsed() > WORKER_REPORT_WINDOW).then_some(()))
        })?;
        Ok(Self { workers: workers.into_values().collect(), partitions: GroupOffsets::connect(relay)?.read()? })
    }

    fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines: Vec<_> = self.workers.iter().flat_map(activity).collect();
        for topic in self.partitions.chunk_by(|left, right| left.topic == right.topic) {
            let backlog: i64 = topic.iter().map(PartitionStatus::backlog).sum();
            lines.push((
                "input",
                format!("{}: {backlog} offsets behind, in {} partitions", topic[0].topic, topic.len()),
            ));
        }
        lines
    }
}

pub fn run(args: Args) -> Result<()> {
    let status = PipelineStatus::read(&args.config.load()?)?;
    if args.json {
        return output::print(format_args!("{:#}", serde_json::json!(status)));
    }
    status.lines().iter().try_for_each(|(name, text)| output::print(format_args!("{name:13} {}", printable(text))))
}

impl PipelineStatus {
    fn read(config: &Config) -> Result<Self> {
        let (sink, context) = (config.sink()?, config.sink_context(""));
        let group = config.relay()?.as_ref().map(Group::read).transpose()?;
        let running: Option<StatusReport> = match &group {
            Some(Group { workers, .. }) => workers.iter().min_by_key(|worker| worker.is_standing_by).cloned(),
            None => orefine_sink::watch_reports(sink, &context, &mut |report| {
                Ok(Some(serde_json::from_value(report).unwrap_or_default()))
            })?,
        };
        let (state, topics) = (orefine_sink::read_state(sink, &context)?, orefine_sink::list_topics(sink, &context)?);
        let newest = |own: OwnTopic, count| -> Result<Vec<Value>> {
            let Some(topic) = topics.iter().find(|&topic| *topic == own.name(&config.name)) else {
                return Ok(Vec::new());
            };
            let records = orefine_sink::newest_records(sink, &context, topic, count)?;
            Ok(records.into_iter().map(|mut record| record["value"].take()).collect())
        };
        let mark = orefine_source::stored_mark(&state)?;
        Ok(Self {
            version: 1,
            pipeline: config.name.clone(),
            complete_scn: mark.as_ref().map(|mark| mark.complete_scn),
            resume_scn: mark.map(|mark| mark.resume_scn),
            snapshots: oracle::snapshot_status(&state)?,
            quarantined: orefine_outlet::stored_quarantine(&state)?,
            plugins: running.as_ref().map_or_else(|| configured_plugins(config), |report| report.plugins.clone()),
            last_dead_letter: newest(OwnTopic::DeadLetters, 1)?.pop(),
            events: newest(OwnTopic::Ops, EVENTS_SHOWN)?,
            running,
            group,
        })
    }

    fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![("pipeline", self.pipeline.clone())];
        if self.running.is_none() {
            lines.push(("state", stopped(self.events.last())));
        }
        lines.extend(self.group.as_ref().map_or_else(|| self.mining_lines(), Group::lines));
        lines.extend(self.notice_lines());
        lines
    }

    fn mining_lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = self.running.as_ref().map(activity).unwrap_or_default();
        lines.push(match self.complete_scn.zip(self.resume_scn) {
            Some((sent, needed)) => {
                ("position", format!("sent up to SCN {sent}; a restart needs redo from SCN {needed}"))
            }
            None => ("position", "none: the next start is a first one".to_owned()),
        });
        let SnapshotStatus { tables_done, unfinished, is_paused, .. } = &self.snapshots;
        let paused = if *is_paused { ", paused" } else { "" };
        let rows = self.running.iter().filter(|_| !unfinished.is_empty());
        let rows =
            rows.map(|it| format!("; {} of about {} rows in this run", it.snapshot_rows, it.snapshot_rows_expected));
        let counts = format!("{tables_done} done, {} unfinished{paused}", unfinished.len());
        lines.push(("snapshots", counts + &rows.collect::<String>()));
        lines.extend(self.quarantined.iter().map(|(table, fault)| ("quarantined", format!("{table}: {fault}"))));
        lines
    }

    fn notice_lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        let text = |notice: &Value, keys: &[&str]| {
            keys.iter().filter_map(|&key| notice[key].as_str()).collect::<Vec<_>>().join("  ")
        };
        let in_this_run = self.running.iter().map(|report| format!("{} in this run; ", report.dead_letters));
        lines.push(match &self.last_dead_letter {
            Some(letter) => {
                let last = text(letter, &["time", "table", "plugin", "code"]);
                ("dead letters", format!("{}the last: {last}", in_this_run.collect::<String>()))
            }
            None => ("dead letters", "none".to_owned()),
        });
        lines.extend(self.plugins.iter().map(|plugin| ("plugin", plugin.clone())));
        lines.extend(self.events.iter().map(|event| ("event", text(event, &["time", "kind", "table", "detail"]))));
        lines
    }
}

fn stopped(last_event: Option<&Value>) -> String {
    let stop = last_event.filter(|event| event["kind"] == "stop").and_then(|event| event["detail"].as_str());
    match stop.filter(|detail| detail.starts_with("CDC-")) {
        Some(code) => format!("stopped by {code}; its log has the cause, and `orefine explain {code}` the ways on"),
        None if stop.is_none() && last_event.is_some() => {
            "not running, and it did not announce a stop: it crashed, was killed or lost its sink".into()
        }
        None => "stopped".into(),
    }
}

fn activity(report: &StatusReport) -> Vec<(&'static str, String)> {
    let StatusReport { host, process, release, changes, open_transactions, .. } = report;
    let span = |seconds: i64| format!("{:#}", SignedDuration::from_secs(seconds));
    let since = |then: Timestamp| span(report.time.duration_since(then).as_secs());
    let silence = Timestamp::now().duration_since(report.time);
    let state = match (report.is_stopping, report.waits.is_empty()) {
        _ if silence > REPORT_TIMEOUT => &format!("SILENT for {}", span(silence.as_secs())),
        (true, _) => "stopping",
        _ if report.is_standing_by => "STANDING BY for a worker with another config",
        (false, true) => "running",
        (false, false) => "STALLED",
    };
    let mut lines = vec![(
        "state",
        format!("{state}; up for {} on {host}, process {process}, orefine {release}", since(report.started)),
    )];
    lines.extend(
        report
            .waits
            .iter()
            .map(|wait| ("waiting", format!("for {}, since {:.0}: {}", since(wait.since), wait.since, wait.fault))),
    );
    let holding =
        report.partitions.map_or(format!("{open_transactions} open transactions"), |it| format!("{it} partitions"));
    lines.push(("changes", format!("{changes} sent in this run; {holding}")));
    lines.extend(report.lag_seconds.iter().map(|lag| ("lag", lag.to_string())));
    lines.extend(report.redo_margin_seconds.map(|margin| {
        (
            "redo",
            format!(
                "if the pipeline stood still, the redo that it needs would be purged in about {}",
                span(margin as i64)
            ),
        )
    }));
    lines
}

fn configured_plugins(config: &Config) -> Vec<String> {
    let build = |plugin: &orefine_plugin::PluginConfig| {
        let build =
            orefine_plugin::inspect(&plugin.file).map_or_else(|error| error.cause().to_owned(), |it| it.build());
        format!("{} {build} (in the config)", plugin.name.clone().unwrap_or_else(|| plugin.file.stem()))
    };
    config.plugins.iter().map(build).collect()
}
