//! Renames, restarts and reloads, as an operator meets them.

use orefine_tests::{Workspace, wait_until};
use serde_json::Value;

use super::Gate;

const SCHEMA: &str = "CREATE TABLE SHOP.PEOPLE (ID NUMBER(9) PRIMARY KEY, EMAIL VARCHAR2(80), NOTE VARCHAR2(80));";

fn insert(id: usize, column: &str, value: &str) -> String {
    let other = if column == "NOTE" { "EMAIL" } else { "NOTE" };
    format!(r#"insert into "SHOP"."PEOPLE"("ID","{column}","{other}") values ('{id}','{value}','plain')"#)
}

fn configure(workspace: &Workspace, rest: &str) {
    let start = "name = 'shop'\nsource.capture = 'capture'\nsink.files.dir = 'out'\nbuffer.batch_changes = 1";
    workspace.write("orefine.toml", format!("{start}\n{rest}"));
}

fn mask(config: &str) -> String {
    format!("[[plugin]]\nuse = 'mask'\nconfig = {{ {config} }}\n")
}

/// The after images, by ID.
fn rows(workspace: &Workspace) -> Vec<Value> {
    workspace.avro_files("out/shop.SHOP.PEOPLE").into_iter().map(|mut record| record["after"].take()).collect()
}

#[test]
fn a_renamed_masked_column_stops_each_run_until_the_config_names_it() {
    let workspace = Workspace::new();
    let rename = "alter table SHOP.PEOPLE rename column EMAIL to CONTACT";
    let (first, second) = (insert(1, "EMAIL", "first@secret"), insert(2, "CONTACT", "second@secret"));
    workspace.capture("capture", SCHEMA, &[&first, "commit", rename, "commit", &second, "commit"]);
    configure(&workspace, &mask("columns = ['EMAIL']"));
    for _ in 0..2 {
        workspace.run(&["run"]).stops(&["CDC-7008", "SHOP.PEOPLE.CONTACT was hidden as SHOP.PEOPLE.EMAIL"]);
    }
    let replayed = workspace.run(&["replay", "capture", "-c", "orefine.toml"]).stops(&["CDC-7008"]).json_lines();
    assert_eq!(replayed.iter().map(|line| &line["after"]["EMAIL"]).collect::<Vec<_>>(), ["***"]);

    configure(&workspace, &mask("columns = ['EMAIL', 'CONTACT']"));
    workspace.run(&["run"]).succeeds();
    let [first, second] = &rows(&workspace)[..] else { panic!("{:?}", rows(&workspace)) };
    assert_eq!([&first["EMAIL"], &second["CONTACT"]], ["***", "***"]);
}

#[test]
fn a_rotated_hash_key_is_refused_until_it_is_acknowledged() {
    let workspace = Workspace::new();
    workspace.capture("capture", SCHEMA, &[&insert(1, "EMAIL", "a"), "commit"]);
    let hashing =
        |columns, key: &str| mask(&format!("columns = {columns}, method = 'hash', key = '{}'", key.repeat(32)));
    configure(&workspace, &hashing("['ID']", "1"));
    workspace.run(&["run"]).succeeds();
    configure(&workspace, &hashing("['ID', 'EMAIL']", "1"));
    workspace.run(&["run"]).succeeds();

    let rotated = hashing("['ID', 'EMAIL']", "2");
    configure(&workspace, &rotated);
    let refusal = workspace.run(&["run"]).stops(&["CDC-7009"]).stderr;
    let line = &refusal[refusal.find("acknowledge = ").unwrap()..];
    configure(&workspace, &format!("{}\n{rotated}", line.lines().next().unwrap()));
    workspace.run(&["run"]).succeeds();
    configure(&workspace, &rotated);
    workspace.run(&["run"]).succeeds();
}

#[test]
fn sighup_swaps_plugins_between_transactions_and_keeps_the_old_ones_if_the_new_fail() {
    let (workspace, gate) = (Workspace::new(), Gate::new());
    let wait = format!("get {}", gate.url());
    let transactions = [[&wait[..], "a"], ["b", "c"], [&wait, "d"], ["e", "f"]];
    let statements = transactions.iter().enumerate().flat_map(|(number, [first, second])| {
        [insert(number * 2, "NOTE", first), insert(number * 2 + 1, "NOTE", second), "commit".into()]
    });
    workspace.capture("capture", SCHEMA, &statements.collect::<Vec<_>>());
    let puppet = gate.puppet_on("NOTE");
    configure(&workspace, &puppet);

    let mut running = workspace.start(&["run"]);
    for (earlier, columns) in ["['EMIAL']", "['EMAIL']"].into_iter().enumerate() {
        gate.hold(|| {
            configure(&workspace, &format!("{puppet}{}", mask(&format!("columns = {columns}"))));
            running.hang_up();
            wait_until("they are ready", || running.stderr().matches("the new plugins are compiled").count() > earlier);
        });
    }
    running.wait_for_log("did you mean `EMAIL`?");
    running.wait().succeeds();

    let rows = rows(&workspace);
    let column = |name| rows.iter().map(|row| row[name].as_str().unwrap()).collect::<Vec<_>>();
    assert_eq!(column("NOTE"), ["200 passed", "A", "B", "C", "200 passed", "D", "E", "F"]);
    assert_eq!(column("EMAIL"), [["plain"; 6].as_slice(), &["***"; 2]].concat());
}

#[test]
fn a_column_that_the_sink_keys_by_cannot_be_redacted() {
    let workspace = Workspace::new();
    workspace.capture("capture", SCHEMA, &["commit"]);
    let key = "[[sink.key]]\ntables = ['SHOP.PEOPLE']\ncolumns = ['EMAIL']";
    configure(&workspace, &format!("{}{key}", mask("columns = ['EMAIL']")));
    workspace.run(&["run"]).refuses(&["key column EMAIL equal", "hash the column"]);
}
