//! Progress: live lines on a terminal, and a log line now and then elsewhere.

use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::Lag;
use crate::logging::LIVE_LINES;
use crate::pipeline::Controls;

const REDRAW: Duration = Duration::from_millis(500);
const LOG_EVERY: Duration = Duration::from_secs(30);

/// Shows progress until a drain is requested.
pub fn watch(controls: &Controls) {
    let is_live = !LIVE_LINES.is_hidden();
    let line = LIVE_LINES.add(ProgressBar::new_spinner());
    let mut snapshot = None;
    let (mut counted, mut counted_at) = (0, Instant::now());
    while !controls.drain.wait(if is_live { REDRAW } else { LOG_EVERY }) {
        let changes = controls.delivery.changes.get();
        let rate = ((changes - counted) as f64 / counted_at.elapsed().as_secs_f64()) as u64;
        (counted, counted_at) = (changes, Instant::now());
        if is_live {
            line.set_message(summary(controls, rate));
            draw_snapshot(controls, &mut snapshot);
        } else {
            log(controls, rate);
        }
    }
    snapshot.iter().chain([&line]).for_each(ProgressBar::finish_and_clear);
}

fn summary(controls: &Controls, rate: u64) -> String {
    let lag = Lag::of(controls).map_or(String::new(), |lag| format!(" · {:.1} s behind", lag.total()));
    let (worker, open) = (&controls.metrics.worker, controls.metrics.buffer.open_transactions.get());
    let position = match worker.is_ready.get() {
        0 => format!("SCN {} · {open} open transactions", controls.delivery.complete_scn.get()),
        _ => format!("{} partitions", worker.backlog().len()),
    };
    format!("{} changes · {}/s · {position}{lag}", HumanCount(controls.delivery.changes.get()), HumanCount(rate))
}

fn draw_snapshot(controls: &Controls, bar: &mut Option<ProgressBar>) {
    let source = &controls.metrics.source;
    let tables = source.snapshot_tables_left.get();
    if tables == 0 {
        if let Some(bar) = bar.take() {
            bar.finish_and_clear();
        }
        return;
    }
    let bar = bar.get_or_insert_with(|| {
        let template = "snapshot {wide_bar} {human_pos}/{human_len} rows · {per_sec:1} · {eta} left · {msg}";
        LIVE_LINES
            .add(ProgressBar::no_length().with_style(ProgressStyle::with_template(template).expect("it is valid")))
    });
    bar.set_length(source.snapshot_rows_expected.get().max(source.snapshot_rows.get()));
    bar.set_position(source.snapshot_rows.get());
    bar.set_message(format!("{tables} tables to go"));
}

fn log(controls: &Controls, changes_a_second: u64) {
    let is_worker = controls.metrics.worker.is_ready.get() == 1;
    tracing::info!(
        changes = controls.delivery.changes.get(),
        changes_a_second,
        complete_scn = (!is_worker).then(|| controls.delivery.complete_scn.get()),
        open_transactions = (!is_worker).then(|| controls.metrics.buffer.open_transactions.get()),
        lag_records = is_worker.then(|| controls.metrics.worker.backlog().iter().map(|it| it.records).sum::<u64>()),
        lag_seconds = Lag::of(controls).map(|lag| (lag.total() * 10.0).round() / 10.0),
        "progress"
    );
    let source = &controls.metrics.source;
    let tables_left = source.snapshot_tables_left.get();
    if tables_left > 0 {
        let (rows, rows_expected) = (source.snapshot_rows.get(), source.snapshot_rows_expected.get());
        tracing::info!(rows, rows_expected, tables_left, "snapshot progress");
    }
}
