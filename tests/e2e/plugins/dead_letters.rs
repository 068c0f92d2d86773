//! Changes that `on_error` drops.

use std::time::Duration;

use orefine_tests::{Workspace, files_under};
use serde_json::{Value, json};

use super::Gate;

const SCHEMA: &str = "CREATE TABLE SHOP.T (ID NUMBER(9) PRIMARY KEY, NOTE VARCHAR2(80));";
const CAST: &str = "[[plugin]]\nuse = 'columns'\nconfig.cast.NOTE = 'int32'\non_error = 'dead-letter'\n";

/// A transaction for each note, with IDs from 1.
fn notes(notes: &[&str]) -> Workspace {
    let insert =
        |(id, note)| [format!(r#"insert into "SHOP"."T"("ID","NOTE") values ('{id}','{note}')"#), "commit".into()];
    let workspace = Workspace::new();
    workspace.capture("capture", SCHEMA, &(1..).zip(notes).flat_map(insert).collect::<Vec<_>>());
    workspace
}

fn configure(workspace: &Workspace, rest: &str) {
    workspace
        .write("orefine.toml", format!("name = 'shop'\nsource.capture = 'capture'\nsink.files.dir = 'out'\n{rest}"));
}

fn sent(workspace: &Workspace) -> Vec<u64> {
    workspace.avro_files("out/shop.SHOP.T").iter().map(|record| record["after"]["ID"].as_u64().unwrap()).collect()
}

#[test]
fn a_plugin_that_drops_too_much_stops_every_run_until_the_limit_is_raised() {
    let workspace = notes(&["bad", "2", "bad", "4", "bad", "6"]);
    configure(&workspace, &format!("{CAST}limits.dropped = 2"));
    for logged in [2, 0] {
        let log = workspace.run(&["run"]).stops(&["CDC-7171", "over 2 changes", "casting NOTE"]).stderr;
        assert_eq!((log.matches("dropped the change").count(), sent(&workspace)), (logged, vec![2, 4]), "{log}");
    }
    configure(&workspace, &format!("{CAST}limits.dropped = 3"));
    workspace.run(&["run"]).succeeds();
    assert_eq!(sent(&workspace), [2, 4, 6]);
}

#[test]
fn changes_that_are_hours_apart_do_not_add_up() {
    let workspace = notes(&["bad", "bad", "bad", "4"]);
    let redo = std::fs::read_to_string(workspace.path("capture/redo.jsonl")).unwrap();
    let spread = (10..).zip(redo.lines()).map(|(hour, line)| line.replace(" 09:", &format!(" {hour}:")) + "\n");
    workspace.write("capture/redo.jsonl", spread.collect::<String>());
    configure(&workspace, &format!("{CAST}limits.dropped = 1"));
    workspace.run(&["run"]).succeeds();
    assert_eq!(sent(&workspace), [4]);
}

#[test]
fn refused_credentials_stop_the_pipeline_and_drop_nothing() {
    for status in [401, 403] {
        let host = Gate::new();
        let workspace = notes(&[&format!("demand {}", host.url())]);
        configure(&workspace, &format!("{}on_error = 'dead-letter'", host.puppet_on("NOTE")));
        let mut running = workspace.start(&["run"]);
        while !running.has_ended() {
            if let Some(request) = host.0.recv_timeout(Duration::from_millis(50)).unwrap() {
                request.respond(tiny_http::Response::empty(status)).unwrap();
            }
        }
        running.wait().stops(&["CDC-7172", &format!("answered {status}")]);
        assert!(!workspace.path("out/shop.__dead-letters").exists());
    }
}

#[test]
fn a_dead_letter_shows_its_key_only_to_whoever_has_the_state_key() {
    let statements = [
        r#"insert into "SHOP"."T"("ID","NOTE") values ('987654321','bad')"#,
        r#"update "SHOP"."T" set "ID" = '5' where "ID" = '987654321' and "NOTE" = 'bad'"#,
        "commit",
    ];
    let workspace = Workspace::new();
    workspace.capture("capture", SCHEMA, &statements);
    let (key, other) = ("k".repeat(32), "o".repeat(32));
    configure(&workspace, &format!("state_key = '{key}'\n{CAST}"));
    assert_eq!(workspace.run(&["dead-letters"]).succeeds().stdout, "");
    workspace.run(&["run"]).succeeds();
    let is_clear = |file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains("987654321");
    assert!(!files_under(&workspace.path("out")).into_iter().any(is_clear));

    let listed = |arguments: &[&str]| -> Value {
        let letters = workspace.run(&[&["dead-letters"], arguments].concat()).succeeds().json_lines();
        letters.iter().map(|letter| json!([letter["op"], letter["old_key"]["ID"], letter["key"]["ID"]])).collect()
    };
    let both = json!([["c", null, "987654321"], ["u", "987654321", "5"]]);
    assert_eq!(
        [listed(&["shop.*"]), listed(&["HR.*"]), listed(&["--from-scn", "1003"])],
        [both.clone(), json!([]), json!([])]
    );
    configure(&workspace, &format!("state_key = '{other}'\nold_state_keys = ['{key}']\n{CAST}"));
    assert_eq!(listed(&[]), both);
    configure(&workspace, CAST);
    assert_eq!(listed(&[]), json!([["c", null, null], ["u", null, null]]));
    workspace.run(&["dead-letters", "--retry"]).refuses(&["a capture does not have them"]);
}
