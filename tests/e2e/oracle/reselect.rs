//! Values that redo lacks, and that a consumer could not keep from an earlier record.

use orefine_simulator::{Alteration, Feature, LobCall, Value as Cell};

use super::*;

const MARKER: &str = "__debezium_unavailable_value";
const FILTER: &str = "[[plugin]]\nuse = 'filter'\ntables = ['APP.DOCS']\nconfig = { where = \"NOTE <> 'draft'\" }\n";

/// `APP.DOCS (ID, NOTE, BODY)`, whose rows are drafts from before the pipeline's first start.
struct Documents {
    rig: Rig,
    table: TableId,
    rows: Vec<RowId>,
}

impl Documents {
    fn new(count: i64, oracle: &str, plugins: &str) -> Self {
        let rig = Rig::new();
        let table = rig.sim.with(|database| database.create_table(keyed("DOCS").column("BODY", Type::Clob)));
        let write = |database: &mut Database, id: i64| {
            let cells = [id.into(), "draft".into(), format!("text {id}").into()];
            database.transact(|database, tx| database.insert(tx, table, cells))
        };
        let rows = rig.sim.with(|database| (0..count).map(|id| write(database, id)).collect());
        rig.configure(oracle, &format!("{NO_SNAPSHOT}{plugins}"));
        rig.run();
        Self { rig, table, rows }
    }

    fn set(&self, row: usize, column: &str, value: impl Into<Cell>) {
        let set = [(column, value.into())];
        self.rig.sim.with(|database| database.transact(|database, tx| database.update(tx, self.rows[row], set)));
    }

    fn lose_undo(&self) {
        self.rig.sim.with(|database| {
            database.heartbeat();
            database.oldest_undo = database.current_scn();
        });
    }

    /// Each record with an after image: its operation, ID and BODY.
    fn bodies(&self, topic: &str) -> Vec<String> {
        let records = self.rig.workspace.avro_files(&format!("out/{topic}"));
        let body = |record: &Value| Some(format!("{} {}", outline(record), record["after"]["BODY"].as_str()?));
        records.iter().filter_map(body).collect()
    }

    fn stop(&self) -> Outcome {
        self.rig.command(&["run"])
    }
}

#[test]
fn a_new_key_and_a_partial_write_get_the_value_and_another_update_keeps_the_marker() {
    let documents = Documents::new(1, "", "");
    documents.set(0, "NOTE", "final");
    documents.set(0, "ID", 7);
    documents.rig.sim.with(|database| {
        let call = LobCall::Write { offset: 1, data: "T".into() };
        database.transact(|database, tx| database.call_lob(tx, documents.rows[0], "BODY", call));
    });
    documents.set(0, "BODY", "later");
    documents.rig.run();
    assert_eq!(documents.bodies("p.APP.DOCS"), [&format!("u0 {MARKER}"), "c7 text 0", "u7 Text 0", "u7 later"]);
}

#[test]
fn a_row_that_enters_a_filter_has_its_lob_as_the_plugins_leave_it() {
    let mask = "[[plugin]]\nuse = 'mask'\ntables = ['APP.DOCS']\nconfig = { columns = ['BODY'] }\n";
    for (plugins, body) in [(FILTER.to_owned(), "text 0"), (format!("{FILTER}{mask}"), "***")] {
        let documents = Documents::new(1, "", &plugins);
        documents.set(0, "NOTE", "final");
        documents.set(0, "NOTE", "signed");
        documents.rig.run();
        assert_eq!(documents.bodies("p.APP.DOCS"), [format!("c0 {body}"), format!("u0 {MARKER}")]);
    }
}

#[test]
fn a_row_that_enters_a_topic_has_its_lob() {
    let route =
        "[[plugin]]\nuse = 'route'\ntables = ['APP.DOCS']\nconfig = { column = 'NOTE', topic = 'docs.{value}' }\n";
    let documents = Documents::new(1, "", route);
    documents.set(0, "NOTE", "final");
    documents.rig.run();
    assert_eq!(documents.bodies("docs.final"), ["c0 text 0"]);
}

#[test]
fn nothing_is_read_for_a_column_that_is_not_published() {
    let drop = "[[plugin]]\nuse = 'columns'\ntables = ['APP.DOCS']\nconfig = { drop = ['BODY'] }\n";
    let documents = Documents::new(1, "", &format!("{FILTER}{drop}"));
    documents.set(0, "NOTE", "final");
    documents.rig.run();
    assert_eq!(documents.rig.changes("DOCS"), ["c0"]);
    assert_eq!(documents.rig.sim.executions("AS OF SCN"), 0);
}

#[test]
fn many_rows_of_many_commits_are_read_in_few_queries_each_as_of_its_commit() {
    let documents = Documents::new(60, "reselect = true", "");
    documents.rig.sim.with(|database| {
        database.transact(|database, tx| {
            documents.rows.iter().for_each(|&row| database.update(tx, row, [("NOTE", "all".into())]));
        });
    });
    let mut expected: Vec<_> = (0..60).map(|id| format!("u{id} text {id}")).collect();
    for row in 0..30 {
        documents.set(row, "NOTE", "one");
        documents.set(row, "BODY", "later");
        expected.extend([format!("u{row} text {row}"), format!("u{row} later")]);
    }
    documents.rig.run();
    assert_eq!(documents.bodies("p.APP.DOCS"), expected);
    assert!(documents.rig.sim.executions("AS OF SCN") <= 3);
}

#[test]
fn past_a_ddl_or_the_undo_a_row_that_has_not_changed_since_still_has_its_value() {
    let documents = Documents::new(9, "", "");
    documents.set(0, "ID", 100);
    documents.rig.sim.with(|database| database.alter(documents.table, Alteration::Harmless("grant select on {} to x")));
    documents.set(4, "ID", 104);
    documents.lose_undo();
    documents.set(8, "ID", 108);
    documents.rig.run();
    assert_eq!(documents.bodies("p.APP.DOCS"), ["c100 text 0", "c104 text 4", "c108 text 8"]);
}

#[test]
fn a_value_that_is_gone_stops_the_pipeline_until_that_is_acknowledged() {
    let documents = Documents::new(1, "", FILTER);
    documents.set(0, "NOTE", "final");
    documents.set(0, "NOTE", "signed");
    documents.lose_undo();
    let log = documents.stop().stops(&["CDC-4131", "APP.DOCS", "ORA-01555", "verify --repair"]).stderr;
    assert!(!documents.rig.workspace.path("out/p.APP.DOCS").exists());

    let line = log.lines().find(|line| line.contains("acknowledge = ")).unwrap();
    let config = std::fs::read_to_string(documents.rig.workspace.path("orefine.toml")).unwrap();
    documents.rig.workspace.write("orefine.toml", format!("{line}\n{config}"));
    documents.rig.run();
    assert_eq!(documents.bodies("p.APP.DOCS"), [format!("c0 {MARKER}"), format!("u0 {MARKER}")]);

    // It holds only for what had committed by then.
    documents.set(0, "ID", 2);
    documents.set(0, "NOTE", "filed");
    documents.lose_undo();
    documents.stop().stops(&["CDC-4131"]);
}

#[test]
fn a_user_who_may_not_read_the_table_is_told_the_grant() {
    for privilege in ["SELECT ANY TABLE", "FLASHBACK ANY TABLE"] {
        let documents = Documents::new(1, "", "");
        documents.set(0, "ID", 7);
        documents.rig.sim.with(|database| database.settings.revoked.push(privilege.into()));
        documents.stop().stops(&["CDC-5002", "GRANT SELECT, FLASHBACK ON \"APP\".\"DOCS\""]);
    }
}

#[test]
fn from_a_capture_a_key_change_keeps_its_marker_and_entering_a_filter_stops() {
    let workspace = Workspace::new();
    let update = |set: &str, id: u32| {
        format!(
            r#"update "APP"."DOCS" set {set} where "ID" = '{id}' and "NOTE" = '{}'"#,
            ["final", "draft"][id as usize]
        )
    };
    let schema = "create table APP.DOCS (ID number(9) primary key, NOTE varchar2(9), BODY clob);";
    workspace.capture(
        "capture",
        schema,
        &[update(r#""ID" = '7'"#, 0), "commit".into(), update(r#""NOTE" = 'final'"#, 1), "commit".into()],
    );
    let config = format!("name = 'p'\n[source]\ncapture = 'capture'\n[sink]\nfiles = {{ dir = 'out' }}\n{FILTER}");
    workspace.write("orefine.toml", &config);
    workspace.run(&["run"]).stops(&["CDC-4131", "acknowledge = [\"marker:APP.DOCS\"]"]);
    let changes = || workspace.avro_files("out/p.APP.DOCS").iter().map(outline).collect::<Vec<_>>();
    assert!(!changes().contains(&"c1".into()));

    workspace.write("orefine.toml", format!("acknowledge = ['marker:APP.*']\n{config}"));
    workspace.run(&["run"]).succeeds();
    assert_eq!(changes(), ["d0", "c7", "c1"]);
}

#[test]
fn a_row_does_not_get_the_value_of_one_that_takes_over_its_key_in_the_same_transaction() {
    let documents = Documents::new(2, "", FILTER);
    let rows = &documents.rows;
    documents.rig.sim.with(|database| {
        database.transact(|database, tx| {
            database.update(tx, rows[0], [("NOTE", "final".into())]);
            database.update(tx, rows[0], [("ID", 7.into())]);
            database.update(tx, rows[1], [("ID", 0.into())]);
        });
    });
    documents.rig.run();
    assert_eq!(documents.bodies("p.APP.DOCS"), ["c0 text 0", "c7 text 0"]);
}

#[test]
fn a_row_that_gets_a_new_message_key_and_then_a_new_source_key_ends_with_its_value() {
    let documents = Documents::new(1, "", "[[sink.key]]\ntables = ['APP.DOCS']\ncolumns = ['NOTE']\n");
    documents.rig.sim.with(|database| {
        database.transact(|database, tx| {
            database.update(tx, documents.rows[0], [("NOTE", "final".into())]);
            database.update(tx, documents.rows[0], [("ID", 7.into())]);
        });
    });
    documents.rig.run();
    assert_eq!(documents.bodies("p.APP.DOCS").last().unwrap(), "u7 text 0");
}

#[test]
fn a_row_that_is_deleted_does_not_get_the_value_of_a_withheld_one_that_takes_its_key() {
    let in_parts = "[buffer]\nbatch_changes = 1\n";
    for (buffer, rows_can_move) in [("", true), (in_parts, false), (in_parts, true)] {
        let documents = Documents::new(2, "", &format!("{buffer}{FILTER}"));
        if rows_can_move {
            documents.rig.sim.with(|database| database.add_feature(documents.table, Feature::RowMovement));
        }
        let rows = &documents.rows;
        documents.rig.sim.with(|database| {
            database.transact(|database, tx| {
                database.update(tx, rows[0], [("NOTE", "final".into())]);
                database.delete(tx, rows[0]);
                database.update(tx, rows[1], [("ID", 0.into())]);
            });
        });
        if buffer == in_parts && rows_can_move {
            documents.rig.stopped().stops(&["CDC-4131", "may be another row's"]);
        } else {
            documents.rig.run();
            assert_eq!(documents.bodies("p.APP.DOCS"), [format!("c0 {MARKER}")]);
        }
    }
}
