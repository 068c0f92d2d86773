//! `orefine verify`, against real Kafka.

use orefine_simulator::{Layout, Type};
use orefine_tests::{Kafka, files_under, unique_name};

use super::{Rig, keyless};

const PLUGINS: &str = "
[[plugin]]
use = 'mask'
tables = ['APP.T']
config = { columns = ['NOTE'], method = 'hash', key = 'a key of at least thirty-two bytes' }
";

fn rig_on_kafka(format: &str) -> Rig {
    let rig = Rig::new();
    let sink = format!("format = '{format}'\nkafka = {{ brokers = '{}', partitions = 3 }}", Kafka::shared().brokers);
    rig.sink.replace((unique_name("verify"), sink));
    rig
}

fn finds_what_a_skip_has_lost(format: &str) {
    let rig = rig_on_kafka(format);
    rig.configure("", PLUGINS);
    let rows = rig.fill(rig.table, 1..=20);
    let mut run = rig.start();
    rig.insert(21);
    rig.sim.with(|database| database.transact(|database, tx| database.delete(tx, rows[19])));
    rig.wait(&mut run, "the snapshot is done", || rig.offsets()["snapshots"]["unfinished"] == serde_json::json!([]));
    rig.catch_up(&mut run);
    let equal = rig.command(&["verify"]).succeeds().stdout;
    assert!(equal.ends_with(": 20 equal, 0 missing, 0 extra, 0 different, 0 unverified\n"), "{equal}");
    run.terminate().succeeds();

    rig.insert(22);
    rig.sim.with(|database| {
        database.transact(|database, tx| {
            database.delete(tx, rows[0]);
            database.update(tx, rows[1], [("NOTE", "altered".into())]);
        });
    });
    rig.command(&["offsets", "set", "--now", "--yes"]).succeeds();
    rig.run();
    // What commits after the checkpoint is no difference.
    rig.insert(23);

    let report = rig.command(&["verify", "app.t"]).stops(&["CDC-3050"]).stdout;
    let mut lines: Vec<_> = report.lines().collect();
    assert!(lines.pop().unwrap().ends_with(": 18 equal, 1 missing, 1 extra, 1 different, 0 unverified"), "{report}");
    lines.sort();
    assert_eq!(lines, [r#"APP.T different {"ID":2} in NOTE"#, r#"APP.T extra {"ID":1}"#, r#"APP.T missing {"ID":22}"#]);
}

#[test]
fn finds_missing_extra_and_altered_rows_in_the_debezium_format() {
    finds_what_a_skip_has_lost("debezium");
}

#[test]
fn finds_missing_extra_and_altered_rows_in_the_flat_format() {
    finds_what_a_skip_has_lost("flat");
}

#[test]
fn says_what_it_cannot_judge_and_stores_nothing() {
    let rig = rig_on_kafka("debezium");
    rig.configure("", "[[plugin]]\nuse = 'lob-offload'\ntables = ['APP.DOC']\ngrants.store = 'lobs'\n");
    let documents = Layout::new("APP", "DOC")
        .key("ID", Type::Number(9, 0))
        .column("REV", Type::Number(9, 0))
        .column("BODY", Type::Clob);
    let (documents, log) =
        rig.sim.with(|database| (database.create_table(documents), database.create_table(keyless("LOG"))));
    rig.fill(log, 1..=2);
    let rows = [1, 2].map(|id: i64| {
        rig.sim.with(|database| {
            database.transact(|database, tx| database.insert(tx, documents, [id.into(), 1.into(), "text".into()]))
        })
    });
    rig.run();
    rig.sim.with(|database| database.transact(|database, tx| database.update(tx, rows[1], [("REV", 2.into())])));
    rig.run();
    std::fs::remove_file(&files_under(&rig.workspace.path("lobs"))[0]).unwrap();

    let report = rig.command(&["verify"]).succeeds().stdout;
    for line in [
        "APP.DOC unverified {\"ID\":2} in BODY\n",
        ": 1 equal, 0 missing, 0 extra, 0 different, 1 unverified\n",
        ": 0 equal, 0 missing, 0 extra, 0 different, 2 unverified\n",
    ] {
        assert!(report.contains(line), "{report}");
    }
    assert_eq!(files_under(&rig.workspace.path("lobs")), Vec::<std::path::PathBuf>::new());
}
