//! An outbox whose payloads the application streams through locators.

use orefine_tests::Workspace;
use serde_json::{Value, json};

use super::delivered;

const INSERTS_ONLY: &str = "[[plugin]]\nuse = 'filter'\nconfig.operations = ['insert']";
const TOPIC: &str = "shop.SHOP.OUTBOX";

/// A LogMiner row's operation code, the number of its row, and its text.
type Redo = (u8, u32, String);

fn insert(id: u32) -> Vec<Redo> {
    vec![(1, id, format!(r#"insert into "SHOP"."OUTBOX"("ID","PAYLOAD") values ('{id}',EMPTY_CLOB())"#))]
}

fn write(id: u32, text: &str) -> Vec<Redo> {
    let select = format!(r#"select "PAYLOAD" into loc_c from "SHOP"."OUTBOX" where "ID" = '{id}' for update;"#);
    let write = format!(" buf_c := '{text}'; dbms_lob.write(loc_c, {}, 1, buf_c);", text.len());
    vec![(9, id, format!("DECLARE loc_c CLOB; BEGIN {select}")), (10, id, write)]
}

fn replace(id: u32, text: &str) -> Vec<Redo> {
    vec![(3, id, format!(r#"update "SHOP"."OUTBOX" set "PAYLOAD" = '{text}' where "ID" = '{id}'"#))]
}

fn commit() -> Vec<Redo> {
    vec![(7, 0, "commit".into())]
}

fn configure(workspace: &Workspace, rest: &str) {
    workspace
        .write("orefine.toml", format!("name = 'shop'\nsource.capture = 'capture'\nsink.files.dir = 'out'\n{rest}"));
}

fn outbox(statements: &[Vec<Redo>], config: &str) -> Workspace {
    let workspace = Workspace::new();
    let row = |(scn, (code, id, sql)): (u32, Redo)| {
        let row = json!({
            "SCN": scn, "TIMESTAMP": "2026-03-02 09:00:00", "OPERATION_CODE": code, "SQL_REDO": sql,
            "SEG_OWNER": "SHOP", "TABLE_NAME": "OUTBOX", "ROW_ID": format!("AAAR3sAAEAAAACXAA{id}"),
        });
        format!("{row}\n")
    };
    workspace.write("capture/redo.jsonl", (1000..).zip(statements.concat()).map(row).collect::<String>());
    workspace.write("capture/schema.sql", "CREATE TABLE SHOP.OUTBOX (ID NUMBER(9) PRIMARY KEY, PAYLOAD CLOB);");
    configure(&workspace, config);
    workspace
}

fn payloads(workspace: &Workspace) -> Vec<Value> {
    delivered(workspace, TOPIC).iter().map(|row| row["PAYLOAD"].clone()).collect()
}

#[test]
fn an_insert_takes_the_payload_that_its_own_transaction_writes() {
    let redo = [insert(1), write(1, "one"), insert(2), write(2, "two"), insert(3), commit(), replace(3, "x"), commit()];
    for batches in ["", "buffer.batch_changes = 1"] {
        assert_eq!(payloads(&outbox(&redo, &format!("{batches}\n{INSERTS_ONLY}"))), ["one", "two", ""], "{batches}");
    }
    // Where updates are published, each change stays as it was made.
    assert_eq!(payloads(&outbox(&redo, "")), ["", "one", "", "two", "", "x"]);
}

#[test]
fn a_payload_that_comes_batches_after_its_insert_stops_every_run() {
    let redo = [insert(1), insert(2), replace(1, "one"), replace(2, "two"), commit()];
    assert_eq!(payloads(&outbox(&redo, INSERTS_ONLY)), ["one", "two"]);

    let workspace = outbox(&redo, &format!("buffer.batch_changes = 1\n{INSERTS_ONLY}"));
    for _ in 0..2 {
        workspace.run(&["run"]).stops(&["CDC-4170", "streamed:SHOP.OUTBOX:1004"]);
    }
    configure(
        &workspace,
        &format!("acknowledge = ['streamed:SHOP.OUTBOX:1004']\nbuffer.batch_changes = 1\n{INSERTS_ONLY}"),
    );
    assert_eq!(payloads(&workspace).len(), 2);
}

#[test]
fn a_payload_that_redo_does_not_give_whole_stops_the_pipeline() {
    let workspace = outbox(&[insert(1), insert(2), write(1, "one"), commit()], INSERTS_ONLY);
    workspace.run(&["run"]).stops(&["CDC-4131", "keep only a row's insert"]);
}
