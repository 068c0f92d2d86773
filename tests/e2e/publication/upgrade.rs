//! State of version 0.1, whose ledger knew less than the publication does.

use std::fs;

use orefine_tests::{Workspace, files_under};
use xtask::process::root;

/// A released pipeline with a hashed key, a redacted column, a filter and a route, and more redo to read.
fn released() -> Workspace {
    let (workspace, fixture) = (Workspace::new(), root().join("tests/fixtures/ledger-1"));
    for file in files_under(&fixture) {
        let name = file.strip_prefix(&fixture).unwrap().to_str().unwrap().replacen("state/", "out/.orefine/p/", 1);
        workspace.write(&name, fs::read(&file).unwrap());
    }
    append(&workspace, "later.jsonl");
    workspace
}

fn append(workspace: &Workspace, name: &str) {
    let read = |name| fs::read_to_string(workspace.path(name)).unwrap();
    workspace.write("capture/redo.jsonl", read("capture/redo.jsonl") + &read(name));
}

fn edit(workspace: &Workspace, from: &str, to: &str) {
    let config = fs::read_to_string(workspace.path("orefine.toml")).unwrap();
    assert!(config.contains(from), "{config}");
    workspace.write("orefine.toml", config.replace(from, to));
}

#[test]
fn an_upgrade_asks_nothing_and_guards_all_from_then_on() {
    let workspace = released();
    workspace.run(&["run"]).succeeds();
    assert_eq!(workspace.avro_files("out/o.AT").len(), 1);
    edit(&workspace, "ID > 0", "ID > 1");
    workspace.run(&["run"]).stops(&["CDC-7009", "the filter `filter` has changed"]);
}

#[test]
fn what_the_ledger_guarded_is_guarded_through_the_upgrade() {
    for (from, to, code) in [("first key", "second key", "CDC-7009"), ("[\"CODE\"]", "[\"DOC\"]", "CDC-7008")] {
        let workspace = released();
        edit(&workspace, from, to);
        workspace.run(&["run"]).stops(&[code]);
    }
}

#[test]
fn a_truncate_that_cannot_reach_the_topics_of_before_the_upgrade_stops() {
    let workspace = released();
    append(&workspace, "truncate.jsonl");
    workspace.run(&["run"]).stops(&["CDC-7009", "before the upgrade"]);
}
