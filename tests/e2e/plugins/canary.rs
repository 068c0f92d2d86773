//! A masked value is found nowhere, although a careless plugin upstream logs it and panics with it.

use std::fs;
use std::path::Path;

use orefine_tests::{Kafka, Workspace, files_under, free_port, unique_name};

use super::Gate;
use crate::monitoring::get;

const CANARY: &str = "CANARY";
const ROWS: usize = 3000;

fn holds_canary(bytes: &[u8]) -> bool {
    let forms = [CANARY.to_owned(), const_hex::encode(CANARY), const_hex::encode_upper(CANARY)];
    forms.iter().any(|form| bytes.windows(form.len()).any(|window| window == form.as_bytes()))
}

fn read_all(folder: &Path) -> Vec<u8> {
    files_under(folder).iter().flat_map(|file| fs::read(file).unwrap()).collect()
}

/// One transaction, large enough to spill, with the canary in a key, a value, a default and a LOB.
fn write_capture(workspace: &Workspace, gate: &Gate) {
    let insert = |id: usize, card: &str| {
        format!(r#"insert into "SHOP"."PEOPLE"("EMAIL","CARD","SCAN") values ('CANARY{id}','{card}',EMPTY_CLOB())"#)
    };
    let orders = ["say CANARY".into(), "panic CANARY".into(), "fail CANARY".into(), "header".into()];
    let cards = orders.into_iter().chain((4..ROWS).map(|id| match id {
        100 => format!("get {}/CANARY", gate.url()),
        _ => "CANARY ".repeat(100),
    }));
    let mut statements: Vec<_> = cards.enumerate().map(|(id, card)| insert(id, &card)).collect();
    statements.extend(
        [
            "commit",
            r#"update "SHOP"."PEOPLE" set "SCAN" = 'CANARY scan' where "EMAIL" = 'CANARY3' and "CARD" = 'header'"#,
            "commit",
            r#"update "SHOP"."PEOPLE" set "EMAIL" = 'CANARY moved' where "EMAIL" = 'CANARY3' and "CARD" = 'header'"#,
            r#"delete from "SHOP"."PEOPLE" where "EMAIL" = 'CANARY0' and "CARD" = 'say CANARY'"#,
            "commit",
            "alter table SHOP.PEOPLE modify (CARD default 'CANARY again')",
            "commit",
        ]
        .map(str::to_owned),
    );
    let schema = "CREATE TABLE SHOP.PEOPLE (
        EMAIL VARCHAR2(40) PRIMARY KEY, CARD VARCHAR2(2000) DEFAULT 'CANARY default', SCAN CLOB);";
    workspace.capture("capture", schema, &statements);
}

#[test]
fn a_masked_value_is_found_nowhere() {
    let (workspace, gate, kafka) = (Workspace::new(), Gate::new(), Kafka::shared());
    let (name, port) = (unique_name("hiding"), free_port());
    write_capture(&workspace, &gate);
    let config = format!(
        "name = '{name}'
        acknowledge = ['order:puppet:mask-2:CARD']
        source.capture = 'capture'
        buffer = {{ memory = '64KiB', spill_dir = 'spill', batch_changes = 64 }}
        status.listen = '127.0.0.1:{port}'
        sink.kafka.brokers = '{}'
        {}on_error = 'dead-letter'
        version_header = true
        [[plugin]]
        use = 'mask'
        config = {{ columns = ['EMAIL'], method = 'hash', key = 'a CANARY of thirty-two bytes or more' }}
        [[plugin]]
        use = 'mask'
        config.columns = ['CARD', 'SCAN']",
        kafka.brokers,
        gate.puppet_on("CARD"),
    );
    workspace.write("orefine.toml", config);

    let running = workspace.start(&["run", "--log-level", "trace"]);
    let (metrics, spilled) = gate.hold(|| (get(port, "/metrics").1, read_all(&workspace.path("spill"))));
    let outcome = running.wait().succeeds();
    assert!(metrics.contains("plugin=\"puppet\"") && !holds_canary(metrics.as_bytes()), "{metrics}");
    assert!(spilled.len() > ROWS * 100 && !holds_canary(&spilled), "{} bytes are spilled", spilled.len());
    assert!(outcome.stderr.contains("CDC-7004") && !holds_canary(format!("{outcome:?}").as_bytes()), "{outcome:?}");

    let records = kafka.read(&name, None);
    let count = |topic: &str| records.iter().filter(|record| record.topic.ends_with(topic)).count();
    // The LOB's update; a delete, a tombstone and an insert for the key's; a delete and a tombstone.
    assert_eq!((count("SHOP.PEOPLE"), count("__dead-letters")), (ROWS - 2 + 6, 2));
    assert!(["__state", "__schemas", "__ops"].iter().all(|topic| count(topic) > 0));
    for record in &records {
        assert!(!record.holds(CANARY) && !record.holds(&const_hex::encode(CANARY)), "{record:?}");
    }
    let is_input = |path: &Path| path.ends_with("orefine.toml") || path.starts_with(workspace.path("capture"));
    for file in files_under(&workspace.path("")).iter().filter(|file| !is_input(file)) {
        assert!(!holds_canary(&fs::read(file).unwrap()), "{}", file.display());
    }
}

#[test]
fn a_plugins_words_reach_the_log_only_when_the_operator_asks() {
    let workspace = Workspace::new();
    let insert = |card| format!(r#"insert into "SHOP"."CARDS"("CARD") values ('{card} CANARY')"#);
    workspace.capture(
        "capture",
        "CREATE TABLE SHOP.CARDS (CARD VARCHAR2(40));",
        &[insert("say"), insert("panic"), "commit".into()],
    );
    let plugin = Gate::new().puppet_on("CARD");
    workspace
        .write("orefine.toml", format!("name = 'shop'\nsource.capture = 'capture'\nsink.files.dir = 'out'\n{plugin}"));

    let quiet = workspace.run(&["run"]).stops(&["CDC-7004", "src/misdeeds.rs:", "SHOP.CARDS", "SCN 1001"]);
    assert!(!holds_canary(quiet.stderr.as_bytes()), "{}", quiet.stderr);
    workspace.run(&["run", "--show-plugin-messages"]).stops(&[
        "logged CANARY",
        "printed CANARY",
        "cannot stand CANARY",
    ]);
}
