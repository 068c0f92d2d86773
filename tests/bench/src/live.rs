//! The live source against the simulator, which shares the machine with the engine and the broker.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use orefine_simulator::{Database, Layout, Options, Simulator, TableId, Type};
use orefine_tests::{Kafka, Workspace};
use rdkafka::consumer::BaseConsumer;

use crate::kafka::{consumer, next_record};
use crate::measure;
use crate::report::{figure, heading};

const CHANGES_A_COMMIT: usize = 10;
const BETWEEN_COMMITS: Duration = Duration::from_millis(1);
const COMMITS: usize = 20_000;
/// One second's worth. For each query the simulator renders the current log from its top, as LogMiner reads it.
const COMMITS_A_LOG: usize = 1000;
/// The first commits wait for the topic to be made and for the broker's JIT compiler.
const WARM_UP_COMMITS: usize = 5_000;
const SNAPSHOT_ROWS: usize = 200_000;

fn database() -> (Simulator, TableId) {
    let simulator = Simulator::start(Options::default());
    let layout = Layout::new("APP", "T").key("ID", Type::Number(9, 0)).column("NOTE", Type::Varchar2(200));
    let table = simulator.with(|database| database.create_table(layout));
    (simulator, table)
}

fn commit(database: &mut Database, table: TableId, ids: std::ops::Range<usize>) {
    database.transact(|database, transaction| {
        for id in ids {
            database.insert(transaction, table, [(id as i64).into(), "a note of an ordinary length".into()]);
        }
    });
}

pub fn latency(workspace: &Workspace) -> Result<()> {
    let kafka = Kafka::start();
    heading("from a commit in the simulator to a consumer at read_committed, at the default pace");
    latency_with(workspace, &kafka, "default", "")?;
    heading("the same at the fastest pace, where each pause is as long as the step before it");
    latency_with(workspace, &kafka, "fastest", "poll_interval = '1ms'")
}

fn latency_with(workspace: &Workspace, kafka: &Kafka, name: &str, settings: &str) -> Result<()> {
    let (simulator, table) = database();
    let sink = format!("sink.kafka = {{ brokers = '{}', partitions = 1 }}", kafka.brokers);
    let source = format!("source.tables = ['APP.T']\n{}", simulator.config(settings));
    workspace.write("orefine.toml", format!("name = '{name}'\n{sink}\n{source}"));
    simulator.with(|database| commit(database, table, 0..1));
    let mut running = workspace.start(&["run"]);
    running.wait_for_log("started");
    let consumer = consumer(kafka, &format!("{name}.APP.T"))?;
    receive(&consumer, 1)?;

    let started = Instant::now();
    let (committed, received) = thread::scope(|scope| {
        let receiver = scope.spawn(|| receive(&consumer, COMMITS * CHANGES_A_COMMIT));
        let paced_commit = |index: usize| {
            thread::sleep((started + BETWEEN_COMMITS * index as u32).saturating_duration_since(Instant::now()));
            simulator.with(|database| {
                commit(database, table, 1 + index * CHANGES_A_COMMIT..1 + (index + 1) * CHANGES_A_COMMIT);
                if (index + 1).is_multiple_of(COMMITS_A_LOG) {
                    database.switch_log(1);
                }
                Instant::now()
            })
        };
        ((0..COMMITS).map(paced_commit).collect::<Vec<_>>(), receiver.join().expect("the consumer does not panic"))
    });
    running.terminate().succeeds();

    let delay =
        |(changes, committed): (&[Instant], &Instant)| (changes[CHANGES_A_COMMIT - 1] - *committed).as_secs_f64() * 1e3;
    let mut delays: Vec<_> =
        received?.chunks(CHANGES_A_COMMIT).zip(&committed).skip(WARM_UP_COMMITS).map(delay).collect();
    delays.sort_by(f64::total_cmp);
    figure("load", (COMMITS * CHANGES_A_COMMIT) as f64 / (committed[COMMITS - 1] - started).as_secs_f64(), "changes/s");
    figure("median", delays[delays.len() / 2], "ms");
    figure("99th percentile", delays[delays.len() * 99 / 100], "ms");
    Ok(())
}

/// When each of the next `count` records arrived.
fn receive(consumer: &BaseConsumer, count: usize) -> Result<Vec<Instant>> {
    let next = |_| {
        next_record(consumer)?;
        Ok(Instant::now())
    };
    (0..count).map(next).collect()
}

pub fn snapshot(workspace: &Workspace) -> Result<()> {
    heading("a snapshot of a two-column table, from the simulator to the files sink");
    let (simulator, table) = database();
    simulator.with(|database| commit(database, table, 0..SNAPSHOT_ROWS));
    let source = format!("source.tables = ['APP.T']\nsource.snapshot.mode = 'only'\n{}", simulator.config(""));
    workspace.write("orefine.toml", format!("name = 'live'\nsink.files.dir = 'out'\n{source}"));
    let cost = measure::run_configured(workspace, SNAPSHOT_ROWS)?;
    ensure!(workspace.path("out/live.APP.T").exists(), "the snapshot wrote no files");
    figure(
        "the engine's cost, with the stand-in client library's",
        SNAPSHOT_ROWS as f64 / cost.cpu_seconds,
        "rows/CPU-s",
    );
    figure("by the clock, which includes the simulator's work", SNAPSHOT_ROWS as f64 / cost.wall_seconds, "rows/s");
    Ok(())
}
