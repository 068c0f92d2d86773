//! Captures whose rows disagree with the object ids that `catalog.json` lists.

use orefine_tests::{Outcome, Workspace};
use serde_json::{Value, json};

const SCHEMA: &str =
    "create table LIB.BOOK (ID number(9) primary key); create table LIB.LOAN (ID number(9) primary key);
    create table LIB.MLOG$_BOOK (ID number(9))";

fn insert(object: u32, table: &str, id: u32) -> Value {
    let sql = format!("insert into \"LIB\".\"{table}\"(\"ID\") values ('{id}')");
    json!({"OPERATION_CODE": 1, "DATA_OBJ#": object, "SEG_OWNER": "LIB", "TABLE_NAME": table, "SQL_REDO": sql})
}

fn unnamed(object: u32, id: u8) -> Value {
    let table = format!("OBJ# {object}");
    let sql = format!("insert into \"UNKNOWN\".\"{table}\"(\"COL 1\") values (HEXTORAW('c1{:02x}'))", id + 1);
    json!({"OPERATION_CODE": 1, "DATA_OBJ#": object, "SEG_OWNER": "UNKNOWN", "TABLE_NAME": table, "SQL_REDO": sql})
}

fn ddl(object: u32, table: &str, sql: &str) -> Value {
    json!({"OPERATION_CODE": 5, "DATA_OBJ#": object, "SEG_OWNER": "LIB", "TABLE_NAME": table, "SQL_REDO": sql})
}

/// Each row is a transaction. BOOK has the ids 10 and 11, and LOAN has 20.
fn replay(id_prefix: &str, rows: &[Value]) -> Outcome {
    let workspace = Workspace::new();
    let objects = [(10, "LIB.BOOK"), (11, "LIB.BOOK"), (20, "LIB.LOAN")];
    let objects: serde_json::Map<_, _> =
        objects.map(|(id, name)| (format!("{id_prefix}{id}"), name.into())).into_iter().collect();
    let mut redo = String::new();
    for (number, row) in (1..).zip(rows) {
        for (step, mut row) in (0..).zip([row.clone(), json!({"OPERATION_CODE": 7, "SQL_REDO": "commit"})]) {
            (row["SCN"], row["XID"]) = ((10 * number + step).into(), format!("1.1.{number}").into());
            row["SRC_CON_ID"] = if id_prefix.is_empty() { 0 } else { 3 }.into();
            redo += &format!("{row}\n");
        }
    }
    workspace.write("day/schema.sql", SCHEMA);
    workspace.write("day/catalog.json", json!({"objects": objects}).to_string());
    workspace.write("day/redo.jsonl", redo);
    workspace.run(&["replay", "day"])
}

#[track_caller]
fn assert_replays(rows: &[Value], expected: &[&str]) {
    for id_prefix in ["", "3:"] {
        let changes = replay(id_prefix, rows).succeeds().json_lines();
        let outline = |it: &Value| format!("{} {}", it["table"].as_str().unwrap(), it["after"]["ID"].as_str().unwrap());
        assert_eq!(changes.iter().map(outline).collect::<Vec<_>>(), expected, "{id_prefix}");
    }
}

#[test]
fn rows_of_another_table_that_has_a_listed_id_are_passed_over() {
    assert_replays(
        &[insert(11, "BOOK", 1), insert(11, "FINE", 9), insert(10, "BOOK", 2)],
        &["LIB.BOOK 1", "LIB.BOOK 2"],
    );
    let create = ddl(11, "FINE", "create table fine (id number)");
    assert_replays(&[unnamed(11, 1), create, unnamed(11, 9), unnamed(10, 2)], &["LIB.BOOK 1", "LIB.BOOK 2"]);
}

#[test]
fn an_id_goes_to_another_captured_table_where_ddl_explains_it() {
    let drop = ddl(10, "BOOK", "drop table book purge");
    assert_replays(&[drop, insert(11, "LOAN", 1), unnamed(11, 2)], &["LIB.LOAN 1", "LIB.LOAN 2"]);
    let merge = ddl(10, "BOOK", "alter table book coalesce partition");
    assert_replays(&[insert(11, "BOOK", 1), merge, insert(11, "LOAN", 2)], &["LIB.BOOK 1", "LIB.LOAN 2"]);
}

#[test]
fn ids_that_two_captured_tables_have_swapped_stop_the_replay() {
    for id_prefix in ["", "3:"] {
        let outcome =
            replay(id_prefix, &[insert(10, "BOOK", 1), insert(20, "BOOK", 2)]).stops(&["CDC-6051", "LIB.LOAN"]);
        assert_eq!(outcome.json_lines().len(), 1);
    }
}

#[test]
fn rows_with_the_name_of_the_day_of_the_export_keep_their_own_table() {
    let rename = ddl(10, "BOOK", "rename book to tome");
    assert_replays(&[insert(11, "TOME", 1), rename, insert(11, "TOME", 2)], &["LIB.BOOK 1", "LIB.TOME 2"]);
    let reuse = ddl(11, "FINE", "create table fine (id number)");
    assert_replays(&[insert(11, "FINE", 1), reuse, insert(11, "FINE", 9)], &["LIB.BOOK 1"]);
}

#[test]
fn oracles_own_tables_are_left_out_though_the_script_has_them() {
    assert_replays(&[insert(30, "MLOG$_BOOK", 9), insert(10, "BOOK", 1)], &["LIB.BOOK 1"]);
}
