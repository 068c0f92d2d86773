//! Writes that fail half way, as on a full disk: the run stops with a code, and the next one loses nothing.

use std::process::Command;

use orefine_tests::{Running, Workspace, binary, files_under};

const SCHEMA: &str = "CREATE TABLE HR.STAFF (ID NUMBER(9) PRIMARY KEY, NOTE VARCHAR2(4000), CV CLOB);";
const ROWS: u64 = 300;

/// Only the last row has a large LOB. `settings` follow the sink's.
fn workspace(rows_a_commit: u64, settings: &str) -> Workspace {
    let statements = (1..=ROWS).flat_map(|id| {
        let (note, cv) = ("n".repeat(2000), "c".repeat(if id == ROWS { 200_000 } else { 1 }));
        let insert = format!(r#"insert into "HR"."STAFF"("ID","NOTE","CV") values ('{id}','{note}','{cv}')"#);
        [insert].into_iter().chain((id % rows_a_commit == 0).then(|| "commit".to_owned()))
    });
    let workspace = Workspace::new();
    workspace.capture("capture", SCHEMA, &statements.collect::<Vec<_>>());
    let config = format!("name = 'hr'\nsource.capture = 'capture'\nsink.files.dir = 'out'\n{settings}");
    workspace.write("orefine.toml", config);
    workspace
}

/// A limit on the size of files needs no privilege, which a small file system would.
#[track_caller]
fn stops_and_then_recovers(workspace: &Workspace, texts: &[&str]) {
    let mut cramped = Command::new("sh");
    cramped.args(["-c", r#"trap '' XFSZ; ulimit -f 128; exec "$0" run"#]).arg(binary());
    Running::start(cramped.current_dir(workspace.path("")).env("NO_COLOR", "1")).wait().stops(texts);
    workspace.run(&["run"]).succeeds();
    let records = workspace.avro_files("out/hr.HR.STAFF");
    let ids: Vec<_> = records.iter().map(|record| record["after"]["ID"].as_u64().unwrap()).collect();
    assert_eq!(ids, Vec::from_iter(1..=ROWS));
}

#[test]
fn under_the_files_sink() {
    stops_and_then_recovers(&workspace(1, "buffer.batch_changes = 2"), &["CDC-8006", "staging"]);
}

#[test]
fn under_the_spill_file() {
    let workspace = workspace(ROWS, "buffer = { memory = '1KiB', spill_dir = 'spill' }");
    stops_and_then_recovers(&workspace, &["CDC-4001", "cannot be written"]);
    assert!(files_under(&workspace.path("spill")).is_empty());
}

#[test]
fn under_a_plugins_store() {
    let offload = "[[plugin]]\nuse = 'lob-offload'\nconfig.columns = ['CV']\ngrants.store = 'lobs'
        on_error = 'skip'\nlimits.retry_for = '1s'";
    let workspace = workspace(ROWS, offload);
    stops_and_then_recovers(&workspace, &["CDC-1020"]);
    let mut sizes: Vec<_> =
        files_under(&workspace.path("lobs")).iter().map(|it| it.metadata().unwrap().len()).collect();
    sizes.sort();
    assert_eq!(sizes, [1, 200_000]);
}
