//! `orefine replay`, and captures as a source.

use orefine_tests::Workspace;
use serde_json::json;

const SCHEMA: &str = "create table LIB.BOOK (ID number(9) primary key, TITLE varchar2(40), ADDED date, COVER blob);
    create table LIB.VISIT (WHO nvarchar2(20), MINUTES binary_float)";

const REDO: &str = r#"SCN,TIMESTAMP,XID,USERNAME,OPERATION,SQL_REDO
10,2026-03-02 09:00:00,1.1.1,CLERK,INSERT,"insert into ""LIB"".""BOOK""(""ID"",""TITLE"",""ADDED"",""COVER"") values ('1','Q&A''s',TO_DATE('2026-03-01 08:00:00', 'YYYY-MM-DD HH24:MI:SS'),NULL)"
11,2026-03-02 09:00:00,1.1.1,CLERK,INSERT,"insert into ""LIB"".""VISIT""(""WHO"",""MINUTES"") values (UNISTR('Zo\00EB'),NULL)"
12,2026-03-02 09:00:00,1.1.1,CLERK,COMMIT,commit
20,2026-03-02 10:00:00,1.1.2,BATCH,UPDATE,"update ""LIB"".""BOOK"" set ""ID"" = '2', ""TITLE"" = NULL where ""ID"" = '1' and ""TITLE"" = 'Q&A''s' and ""ADDED"" = TO_DATE('2026-03-01 08:00:00', 'YYYY-MM-DD HH24:MI:SS')"
21,2026-03-02 10:00:00,1.1.2,BATCH,DELETE,"delete from ""LIB"".""BOOK"" where ""ID"" = '2' and ""TITLE"" IS NULL and ""ADDED"" = TO_DATE('2026-03-01 08:00:00', 'YYYY-MM-DD HH24:MI:SS')"
22,2026-03-02 10:00:00,1.1.2,BATCH,COMMIT,commit
30,2026-03-02 11:00:00,1.1.3,CLERK,DDL,truncate table lib.visit
31,2026-03-02 11:00:00,1.1.3,CLERK,COMMIT,commit
"#;

fn library() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("day/schema.sql", SCHEMA);
    workspace.write("day/redo.csv", REDO);
    workspace
}

#[test]
fn each_change_is_a_line_of_json() {
    let changes = library().run(&["replay", "day"]).succeeds().json_lines();
    let update = json!({
        "op": "u", "table": "LIB.BOOK", "scn": 20, "commit_scn": 22, "xid": "1.1.2",
        "before": {"ID": "1", "TITLE": "Q&A's", "ADDED": "2026-03-01T08:00:00"},
        "after": {"ID": "2", "TITLE": null, "ADDED": "2026-03-01T08:00:00"},
    });
    assert_eq!(changes.iter().map(|change| change["op"].as_str().unwrap()).collect::<String>(), "ccudt");
    assert_eq!(changes[2], update);
}

#[test]
fn filters_select_changes() {
    let workspace = library();
    for (flags, expected) in [
        ("--table visit", &[11, 30][..]),
        ("--table lib.b* --user batch", &[20, 21]),
        ("--op insert,t", &[10, 11, 30]),
        ("--from-scn 11 --to-scn 20", &[11, 20]),
        ("--since 2026-03-02T10:00 --until 2026-03-02T12:00+01:00", &[20, 21]),
        ("--where id=1.0", &[10, 20]),
        ("--where TITLE=NULL --where ADDED=2026-03-01T08:00", &[20, 21]),
        ("--where WHO=Zoë", &[11]),
        ("--where TITLE='NULL'", &[]),
    ] {
        let arguments: Vec<&str> = ["replay", "day"].into_iter().chain(flags.split(' ')).collect();
        let changes = workspace.run(&arguments).succeeds().json_lines();
        assert_eq!(
            changes.iter().map(|change| change["scn"].as_u64().unwrap()).collect::<Vec<_>>(),
            expected,
            "{flags}"
        );
    }
    workspace.run(&["replay", "day", "--table", "BOOKS"]).refuses(&["matches no table"]);
    workspace.run(&["replay", "day", "--table", "BOOK", "--where", "WHO=x"]).refuses(&["WHO"]);
}

#[test]
fn the_table_view_marks_changed_cells() {
    let printed = library().run(&["replay", "day", "--format", "table", "--table", "BOOK"]).succeeds().stdout;
    let expected = "\
LIB.BOOK
  scn  time                 xid    user   op      ID       TITLE           ADDED                COVER
  10   2026-03-02T09:00:00  1.1.1  CLERK  insert  1        Q&A's           2026-03-01T08:00:00  NULL
  20   2026-03-02T10:00:00  1.1.2  BATCH  update  [1 → 2]  [Q&A's → NULL]  2026-03-01T08:00:00  ?
  21   2026-03-02T10:00:00  1.1.2  BATCH  delete  2        NULL            2026-03-01T08:00:00  ?

";
    assert_eq!(printed, expected);
}

#[test]
fn undo_sql_runs_backwards_and_says_what_it_cannot_restore() {
    let expected = r#"-- Newest change first. Read it before you run it; it does not commit.

-- TRUNCATE of LIB.VISIT at SCN 30, transaction 1.1.3
-- NOT UNDONE: redo lacks the rows that TRUNCATE removed.

-- DELETE of LIB.BOOK at SCN 21, transaction 1.1.2
-- NOT UNDONE: redo lacks the old value of "COVER".
INSERT INTO "LIB"."BOOK" ("ID", "TITLE", "ADDED") VALUES (2, NULL, TO_DATE('2026-03-01 08:00:00', 'SYYYY-MM-DD HH24:MI:SS'));

-- UPDATE of LIB.BOOK at SCN 20, transaction 1.1.2
UPDATE "LIB"."BOOK" SET "ID" = 1, "TITLE" = TO_CHAR(UNISTR('Q\0026A''s')) WHERE "ID" = 2;

-- INSERT of LIB.VISIT at SCN 11, transaction 1.1.1
DELETE FROM "LIB"."VISIT" WHERE "WHO" = UNISTR('Zo\00EB') AND "MINUTES" IS NULL AND ROWNUM = 1;

-- INSERT of LIB.BOOK at SCN 10, transaction 1.1.1
DELETE FROM "LIB"."BOOK" WHERE "ID" = 1;
"#;
    assert_eq!(library().run(&["replay", "day", "--undo-sql"]).succeeds().stdout, expected);
}

#[test]
fn a_configs_plugins_apply_before_the_filters() {
    let workspace = library();
    workspace.write("orefine.toml", "name = 'lib'\n[[plugin]]\nuse = 'mask'\nconfig = { columns = ['TITLE'] }");
    let outcome = workspace.run(&["replay", "day", "-c", "orefine.toml", "--where", "TITLE=***"]).succeeds();
    assert_eq!(outcome.json_lines().len(), 2);
    assert!(!outcome.stdout.contains("Q&A") && !outcome.stderr.contains("Q&A"));
}

#[test]
fn a_large_lob_is_escaped_across_its_pieces() {
    let (workspace, piece) = (Workspace::new(), "é\"\\\n\u{1}🎁x".repeat(100));
    let row = |code: u16, sql: String| format!("{}\n", json!({"OPERATION_CODE": code, "SQL_REDO": sql}));
    let mut redo = row(1, r#"insert into "LIB"."TEXT"("ID","BODY") values ('1',EMPTY_CLOB())"#.into());
    redo += &row(
        9,
        r#"DECLARE loc_c CLOB; BEGIN select "BODY" into loc_c from "LIB"."TEXT" where "ID" = '1' for update;"#.into(),
    );
    redo.extend(
        (0..300).map(|at| row(10, format!("buf_c := '{piece}'; dbms_lob.write(loc_c, 700, {}, buf_c);", 700 * at + 1))),
    );
    workspace.write("day/schema.sql", "create table LIB.TEXT (ID number primary key, BODY clob)");
    workspace.write("day/redo.jsonl", redo + &row(7, "commit".into()));
    let changes = workspace.run(&["replay", "day"]).succeeds().json_lines();
    assert!(changes[0]["after"]["BODY"] == piece.repeat(300));
}

#[test]
fn a_fault_comes_after_all_that_committed_before_it() {
    let workspace = library();
    workspace.write("day/redo.csv", REDO.replace("truncate table lib.visit", "alter table lib.book do wonders"));
    let outcome = workspace.run(&["replay", "day"]).stops(&["CDC-6050", "LIB.BOOK", "redo.csv", "line 8"]);
    assert_eq!(outcome.json_lines().len(), 4);
    workspace.write("day/redo.csv", REDO.replace("\n21,", "\n2E+1,"));
    let outcome = workspace.run(&["replay", "day", "--undo-sql"]).stops(&["CDC-3020", "line 6"]);
    assert!(outcome.stdout.starts_with("-- INCOMPLETE"));
    workspace.run(&["replay", "night"]).refuses(&["night", "schema.sql"]);
}

#[test]
fn transactions_without_a_commit_are_pointed_out() {
    let workspace = library();
    workspace.write("day/redo.csv", REDO.replace("COMMIT", "INTERNAL"));
    let outcome = workspace.run(&["replay", "day"]).succeeds();
    assert!(outcome.stdout.is_empty() && outcome.stderr.contains("no COMMIT"), "{}", outcome.stderr);
}

#[test]
fn a_capture_may_grow_but_not_change_under_a_pipeline() {
    let workspace = library();
    workspace.write(
        "orefine.toml",
        "name = 'lib'\nsource.capture = 'day'\nsink.files.dir = 'out'\nsink.debezium.truncates = true",
    );
    workspace.write("day/redo.csv", &REDO[..REDO.find("21,2026").unwrap()]);
    assert!(workspace.run(&["run"]).succeeds().stderr.contains("changes=2"));
    workspace.write("day/redo.csv", REDO.replace("Zo\\00EB", "Max"));
    workspace.run(&["run"]).stops(&["CDC-3021"]);
    workspace.write("day/redo.csv", REDO);
    assert!(workspace.run(&["run"]).succeeds().stderr.contains("changes=3"));
}

#[test]
fn a_pattern_that_selects_no_table_of_the_capture_is_refused() {
    let workspace = library();
    workspace.write("orefine.toml", "name = 'lib'\nsource.tables = ['LIB.BOOK', 'LIBRARY.*']");
    workspace.run(&["replay", "day", "-c", "orefine.toml"]).refuses(&["LIBRARY.*"]);
}
