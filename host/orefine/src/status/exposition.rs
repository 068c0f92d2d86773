//! The metrics, in Prometheus's text format.

use std::fmt::{Display, Write};

use orefine_model::Backoff;
use orefine_model::metrics::{Figure, PluginMetrics};

use super::{Lag, age};
use crate::pipeline::{Controls, DeliveryMetrics};

pub fn render(pipeline: &str, controls: &Controls) -> String {
    let mut page = MetricsPage { text: String::new(), pipeline: label("pipeline", pipeline) };
    source(&mut page, controls);
    worker(&mut page, controls);
    buffer(&mut page, controls);
    plugins(&mut page, controls);
    delivery(&mut page, &controls.delivery);
    let stall = Backoff::waits().first().map_or(0, |wait| jiff::Timestamp::now().duration_since(wait.since).as_secs());
    page.one("stall_seconds", "How long the pipeline has been waiting out a transient fault.", Some(stall));
    page.text
}

fn source(page: &mut MetricsPage, controls: &Controls) {
    let source = &controls.metrics.source;
    let stages = Lag::of(controls).map(|lag| lag.stages());
    let stages = stages.into_iter().flatten().map(|(stage, seconds)| (vec![label("stage", stage)], seconds));
    page.family("lag_seconds", "How far behind its source the sink is, by the stage that causes it.", stages);
    page.one("source_rows_total", "LogMiner rows or input records read.", Some(source.rows.get()));
    page.one("source_retries_total", "Transient database faults that were retried.", Some(source.retries.get()));
    page.one("source_scn", "The database's current SCN.", known(&source.current_scn));
    page.one(
        "needed_log_age_seconds",
        "Age of the oldest log that a restart needs.",
        age(&source.oldest_needed_log_time),
    );
    page.one(
        "kept_log_age_seconds",
        "Age of the oldest log that the database keeps.",
        age(&source.oldest_kept_log_time),
    );
    page.one(
        "trigger_log_rows",
        "Entries in the triggers' logs that are not purged.",
        known(&source.has_trigger_logs).map(|_| source.trigger_log_rows.get()),
    );
    page.one("snapshot_rows_total", "Rows read by snapshots.", Some(source.snapshot_rows.get()));
    page.one("snapshot_tables_left", "Tables whose snapshot is not finished.", Some(source.snapshot_tables_left.get()));
}

fn worker(page: &mut MetricsPage, controls: &Controls) {
    let worker = &controls.metrics.worker;
    let backlog = worker
        .backlog()
        .into_iter()
        .map(|it| (vec![label("topic", &it.topic), label("partition", &it.partition.to_string())], it.records));
    page.family(
        "lag_records",
        "Offsets after the committed one, in each input partition that this worker has.",
        backlog,
    );
    let of_worker = |figure: &Figure| known(&worker.is_ready).map(|_| figure.get());
    page.one("assignments_total", "Times that this worker has taken up its partitions.", of_worker(&worker.rebalances));
    page.one("standing_by", "1 while a worker with another config has taken over.", of_worker(&worker.is_standing_by));
}

fn buffer(page: &mut MetricsPage, controls: &Controls) {
    let buffer = &controls.metrics.buffer;
    page.one("open_transactions", "Transactions that have not ended.", Some(buffer.open_transactions.get()));
    page.one("oldest_open_scn", "The first SCN of the oldest open transaction.", known(&buffer.oldest_open_scn));
    page.one("buffer_bytes", "Memory held by open transactions.", Some(buffer.memory_bytes.get()));
    page.one("spill_bytes", "Disk held by spill files.", Some(buffer.spill_bytes.get()));
    page.one(
        "largest_transaction_bytes",
        "Size of the largest open transaction.",
        Some(buffer.largest_transaction_bytes.get()),
    );
    page.one("quarantined_tables", "Tables left out after a fault.", Some(buffer.quarantined_tables.get()));
}

fn plugins(page: &mut MetricsPage, controls: &Controls) {
    let plugins = controls.metrics.plugins.all();
    let each = |figure: fn(&PluginMetrics) -> f64| {
        plugins.iter().map(move |(name, metrics)| (vec![label("plugin", name)], figure(metrics)))
    };
    page.family("plugin_changes_total", "Changes given to a plugin.", each(|plugin| plugin.changes.get() as f64));
    page.family("plugin_seconds_total", "Time spent in a plugin.", each(|plugin| plugin.micros.get() as f64 / 1e6));
    page.family("plugin_errors_total", "Calls of a plugin that failed.", each(|plugin| plugin.errors.get() as f64));
}

fn delivery(page: &mut MetricsPage, delivery: &DeliveryMetrics) {
    let tables = delivery.changes_by_table.all();
    let changes = tables.iter().flat_map(|(table, counts)| {
        DeliveryMetrics::ops(counts).map(|(op, count)| (vec![label("table", table), label("op", op.letter())], count))
    });
    page.family("changes_total", "Changes delivered.", changes);
    page.one("dead_letters_total", "Dead letters delivered.", Some(delivery.dead_letters.get()));
    page.one("commits_total", "Commits to the sink.", Some(delivery.commits.get()));
    page.one("commit_age_seconds", "Time since the last commit to the sink.", age(&delivery.committed_at));
    page.one("complete_scn", "Every commit up to this SCN is delivered.", known(&delivery.complete_scn));
    page.one("resume_scn", "A restart needs the redo from this SCN on.", known(&delivery.resume_scn));
}

fn known(figure: &Figure) -> Option<u64> {
    Some(figure.get()).filter(|&value| value != 0)
}

struct MetricsPage {
    text: String,
    pipeline: String,
}

impl MetricsPage {
    fn one(&mut self, name: &str, help: &str, value: Option<impl Display>) {
        self.family(name, help, value.map(|value| (Vec::new(), value)));
    }

    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Vec<String>, impl Display)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.text, "# HELP orefine_{name} {help}\n# TYPE orefine_{name} {kind}");
        for (mut labels, value) in samples {
            labels.insert(0, self.pipeline.clone());
            let _ = writeln!(self.text, "orefine_{name}{{{}}} {value}", labels.join(","));
        }
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tables_name_stays_inside_its_label() {
        let controls = Controls::default();
        controls.delivery.changes_by_table.named("A.\"}\\\n")[1].add(3);
        assert!(
            render("shop", &controls).contains(r#"orefine_changes_total{pipeline="shop",table="A.\"}\\\n",op="u"} 3"#)
        );
    }
}
