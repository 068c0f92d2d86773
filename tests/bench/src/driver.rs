//! The path that production uses: `orders` is committed in the simulator, and the binary mines it through the driver.
//!
//! The simulator runs in this process, so the binary's CPU time leaves it out. That time does include the stand-in
//! client library, as it would Oracle's own.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use orefine_model::operation::{COMMIT, DELETE, INSERT, START, UPDATE};
use orefine_simulator::{Database, Layout, Options, Simulator, TableId, Type, Value};
use orefine_tests::{Workspace, wait_until};

use crate::measure::{Cost, MASK, cpu_seconds_of, median, peak_mib_of, run_to_files};
use crate::report::{figure, heading};
use crate::workload::{self, ORDERS};

/// About 10 MB of redo.
const ROWS_A_LOG: usize = 20_000;

const COLUMNS: [(&str, Type); 12] = [
    ("ID", Type::Number(18, 0)),
    ("CUSTOMER_ID", Type::Number(10, 0)),
    ("STATUS", Type::Varchar2(16)),
    ("QUANTITY", Type::Number(5, 0)),
    ("PRICE", Type::Number(12, 2)),
    ("DISCOUNT", Type::Number(5, 4)),
    ("EMAIL", Type::Varchar2(100)),
    ("SHIP_NAME", Type::Varchar2(100)),
    ("SHIP_ADDRESS", Type::Varchar2(200)),
    ("NOTE", Type::Varchar2(400)),
    ("ORDERED_AT", Type::Date),
    ("UPDATED_AT", Type::Timestamp(6)),
];

pub fn run(workspace: &Workspace) -> Result<()> {
    heading("orders from the simulator through the driver, with mask, to the files sink");
    let capture = workload::orders(ORDERS)?;
    let simulator = Simulator::start(Options::default());
    let [(key, key_type), others @ ..] = COLUMNS;
    let layout = Layout::new("SHOP", "ORDERS").key(key, key_type);
    let layout = others.into_iter().fold(layout, |layout, (name, kind)| layout.column(name, kind));
    let (orders, end) = simulator.with(|database| {
        (database.create_table(layout), database.create_table(Layout::new("END", "T").key(key, key_type)))
    });
    let source = format!("source.tables = ['SHOP.ORDERS', 'END.T']\n{}", simulator.config(""));
    let sink = "sink.files = { dir = 'mined', roll_after = '1s' }";
    workspace.write("orefine.toml", format!("name = 'live'\n{sink}\n{source}\n[[plugin]]\n{MASK}"));
    // A first run stores a position, so that the second finds all of the workload as a backlog.
    let commit_to_end =
        |id: i64| simulator.with(|it| it.transact(|it, transaction| it.insert(transaction, end, [id.into()])));
    let end_folder = workspace.path("mined/live.END.T");
    let mine_to_end = |files: usize| {
        let mut running = workspace.start(&["run"]);
        let has_files = || fs::read_dir(&end_folder).is_ok_and(|found| found.count() >= files);
        wait_until("the last row is published", || has_files() || running.has_ended());
        let process = running.pid().as_raw_pid() as u32;
        (cpu_seconds_of(process), peak_mib_of(process), running.terminate().succeeds().stderr)
    };
    commit_to_end(1);
    mine_to_end(1).0?;
    simulator.with(|database| replay(Path::new(&capture), database, orders))?;
    commit_to_end(2);
    let (cpu_seconds, peak_mib, log) = mine_to_end(2);
    ensure!(log.contains(&format!(" changes={} ", ORDERS + 1)), "expected {ORDERS} changes and the last row:\n{log}");

    let cpu_seconds = cpu_seconds?;
    let of_capture = median(|cost: &Cost| cost.cpu_seconds, || run_to_files(workspace, &capture, Some(MASK), ORDERS))?;
    figure("the whole process, with the stand-in client library", ORDERS as f64 / cpu_seconds, "changes/CPU-s");
    figure("against the same changes from redo.jsonl", of_capture.cpu_seconds / cpu_seconds, "x");
    figure("peak memory", peak_mib.context("the process has ended")?, "MiB");
    Ok(())
}

/// Runs the capture's statements in the database, in the same transactions and the same order.
fn replay(capture: &Path, database: &mut Database, table: TableId) -> Result<()> {
    let (mut transactions, mut rows) = (HashMap::new(), HashMap::new());
    for (index, line) in fs::read_to_string(capture.join("redo.jsonl"))?.lines().enumerate() {
        let row: serde_json::Value = serde_json::from_str(line)?;
        let text = |column: &str| row[column].as_str().map(str::to_owned).context("a row of `orders` lacks a column");
        let (xid, row_id, sql) = (text("XID")?, text("ROW_ID")?, text("SQL_REDO")?);
        match row["OPERATION_CODE"].as_u64().unwrap_or_default() as u16 {
            START => _ = transactions.insert(xid, database.begin()),
            COMMIT => _ = database.commit(transactions[&xid]),
            INSERT => {
                let values = literals(&sql).into_iter().zip(COLUMNS).map(|((_, text), (_, kind))| value(kind, &text));
                rows.insert(row_id, database.insert(transactions[&xid], table, values.collect::<Result<Vec<_>>>()?));
            }
            UPDATE => {
                let assignment = |(before, text): (String, String)| {
                    let column = COLUMNS.into_iter().find(|(name, _)| before.rsplit('"').nth(1) == Some(name));
                    let (name, kind) = column.context("an update of `orders` sets an unknown column")?;
                    Ok((name, value(kind, &text)?))
                };
                let set = literals(&sql).into_iter().take_while(|(before, _)| !before.contains(" where "));
                database.update(transactions[&xid], rows[&row_id], set.map(assignment).collect::<Result<Vec<_>>>()?);
            }
            DELETE => database.delete(transactions[&xid], rows[&row_id]),
            code => anyhow::bail!("`orders` has the unknown operation {code}"),
        }
        if (index + 1).is_multiple_of(ROWS_A_LOG) {
            database.switch_log(1);
        }
    }
    Ok(())
}

/// Each value of a statement of `orders`, after the SQL that precedes it. NULL is empty.
fn literals(sql: &str) -> Vec<(String, String)> {
    let sql = sql.replace(", 'YYYY-MM-DD HH24:MI:SS')", ")").replace("''", "\0").replace("NULL", "''");
    let parts: Vec<_> = sql.split('\'').collect();
    parts.as_chunks().0.iter().map(|&[before, text]| (before.to_owned(), text.replace('\0', "'"))).collect()
}

fn value(kind: Type, text: &str) -> Result<Value> {
    Ok(match kind {
        _ if text.is_empty() => Value::Null,
        Type::Number(..) => Value::Number(orefine_model::number::to_plain(text).context("a number is not plain")?),
        Type::Date | Type::Timestamp(_) => Value::Time(text.parse()?),
        _ => text.into(),
    })
}
