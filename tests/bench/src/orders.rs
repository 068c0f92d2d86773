//! The `orders` workload: speed beside Debezium, memory, and start-up.

use std::path::Path;

use anyhow::{Context, Result};
use orefine_tests::Workspace;
use xtask::{process, tools};

use crate::in_memory::Rows;
use crate::measure::{Cost, MASK, median, run_to_files};
use crate::report::{at_least, at_most, figure, heading};
use crate::workload::{self, ORDERS};

const RATE: &str = "changes/CPU-s";

pub fn speed(workspace: &Workspace, with_debezium: bool) -> Result<()> {
    let capture = workload::orders(ORDERS)?;
    let rate = |cpu_seconds: f64| ORDERS as f64 / cpu_seconds;
    let micros = |cpu_seconds: f64| cpu_seconds * 1e6 / ORDERS as f64;
    heading("orders, with mask redacting two columns");

    let rows = Rows::read(Path::new(&capture))?;
    let stages = median(|stages: &crate::in_memory::Stages| stages.total, || rows.run(MASK, |_| ()))?;
    drop(rows);
    figure("rows in memory to Debezium-format Avro", rate(stages.total), RATE);
    figure("  parsing and assembly", micros(stages.total - stages.plugin - stages.encoding), "µs/change");
    at_most("  into and out of the plugin", micros(stages.plugin), "µs/change", 0.25);
    figure("  encoding", micros(stages.encoding), "µs/change");

    // The first run fills the cache of compiled plugins.
    run_to_files(workspace, &capture, Some(MASK), ORDERS)?;
    let whole =
        |capture: &str| median(|cost: &Cost| cost.cpu_seconds, || run_to_files(workspace, capture, Some(MASK), ORDERS));
    let one_table = whole(&capture)?.cpu_seconds;
    figure("the whole process, redo.jsonl to the files sink", rate(one_table), RATE);
    let spread = whole(&workload::spread_orders(workspace, 50)?)?.cpu_seconds;
    at_least("three-row transactions over 50 tables, against that", one_table / spread, "x", 0.67);

    if with_debezium {
        let debezium = debezium_rate(&capture)?;
        figure("Debezium, rows in memory to Avro, with no masking", debezium, RATE);
        at_least("rows in memory, against Debezium", rate(stages.total) / debezium, "x", 20.0);
        at_least("the whole process, against Debezium", rate(one_table) / debezium, "x", 10.0);
    }
    Ok(())
}

fn debezium_rate(capture: &str) -> Result<f64> {
    let printed = process::read(
        process::command("sh").arg("tests/bench/debezium/run.sh").arg(tools::debezium_jars()?).arg(capture),
    )?;
    Ok(printed.lines().last().context("the harness printed nothing")?.parse()?)
}

pub fn footprint(workspace: &Workspace) -> Result<()> {
    heading("memory and start-up, with mask");
    let run = |changes| run_to_files(workspace, &workload::orders(changes)?, Some(MASK), changes);
    run(1)?;
    let start_up = median(|cost: &Cost| cost.wall_seconds, || run(1))?;
    at_most("a whole run of one change, with the plugin cached", start_up.wall_seconds * 1e3, "ms", 200.0);
    at_most("peak memory on orders", run(ORDERS)?.peak_mib, "MiB", 128.0);
    at_most("peak memory at ten times the length", run(10 * ORDERS)?.peak_mib, "MiB", 128.0);
    Ok(())
}
