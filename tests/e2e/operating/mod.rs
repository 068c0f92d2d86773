//! What an operator does at night: looking at a pipeline, trying a change, and putting it in.

mod defaults;
mod edges;
mod registry;
mod reloads;

use std::fs::{self, File};
use std::io::Write;

use orefine_tests::Workspace;
use serde_json::json;

fn insert(id: u32) -> String {
    format!(r#"insert into "SHOP"."PEOPLE"("ID","EMAIL","PHONE") values ('{id}','ann@example.org','555-0100')"#)
}

/// A pipeline on a capture that has the first row of SHOP.PEOPLE.
fn people(name: &str, sink: &str, plugins: &str) -> Workspace {
    let workspace = Workspace::new();
    let schema = "CREATE TABLE SHOP.PEOPLE (ID NUMBER(9) PRIMARY KEY, EMAIL VARCHAR2(80), PHONE VARCHAR2(80))";
    workspace.capture("capture", schema, &[&insert(1), "commit"]);
    workspace.write("orefine.toml", config(name, sink, plugins));
    workspace
}

fn config(name: &str, sink: &str, plugins: &str) -> String {
    format!("name = '{name}'\nsource.capture = 'capture'\nsink = {{ {sink} }}\n{plugins}")
}

/// Adds inserts and commits to the capture.
fn append(workspace: &Workspace, statements: &[&str]) {
    let path = workspace.path("capture/redo.jsonl");
    let lines = fs::read_to_string(&path).unwrap().lines().count();
    let mut file = File::options().append(true).open(path).unwrap();
    for (scn, sql) in (1000 + lines..).zip(statements) {
        let operation = sql.split(' ').next().unwrap().to_uppercase();
        let row = json!({"SCN": scn, "TIMESTAMP": "2026-03-02 09:00:00", "OPERATION": operation, "SQL_REDO": sql});
        file.write_all(format!("{row}\n").as_bytes()).unwrap();
    }
}
