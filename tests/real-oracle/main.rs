//! The binary against a real Oracle database, which `compose.yaml` starts. docs/oracle.md says how to run it.

use oracle::{Connection, Connector, Privilege};
use orefine_tests::{Running, Workspace, unique_name, wait_until};
use serde_json::Value;

const PASSWORD: &str = "orefine";

fn address() -> String {
    std::env::var("OREFINE_ORACLE").unwrap_or("127.0.0.1:1521".into())
}

/// A new table, and a pipeline that captures it.
struct Rig {
    workspace: Workspace,
    table: String,
    app: Connection,
    admin: Connection,
}

fn app() -> Connection {
    Connection::connect("app", PASSWORD, format!("{}/FREEPDB1", address())).unwrap()
}

impl Rig {
    fn new(columns: &str, settings: &str) -> Self {
        let root = format!("{}/FREE", address());
        let admin = Connector::new("sys", PASSWORD, &root).privilege(Privilege::Sysdba).connect().unwrap();
        let rig = Self { workspace: Workspace::new(), table: unique_name("T").to_uppercase(), app: app(), admin };
        rig.execute(&[
            &format!("CREATE TABLE @ (id NUMBER(9) PRIMARY KEY, {columns})"),
            "ALTER TABLE @ ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
        ]);
        let config = format!(
            "name = \"p\"\n[sink]\nfiles = {{ dir = \"out\" }}\n[source]\ntables = [\"FREEPDB1.APP.{}\"]\n\
             [source.oracle]\nconnect = \"{root}\"\nuser = \"c##orefine\"\npassword = \"{PASSWORD}\"\n\
             heartbeat = \"200ms\"\n{settings}",
            rig.table
        );
        rig.workspace.write("orefine.toml", config);
        rig
    }

    /// `@` stands for the table.
    fn execute(&self, statements: &[&str]) {
        statements.iter().for_each(|sql| drop(self.app.execute(&sql.replace('@', &self.table), &[]).unwrap()));
    }

    fn switch_log(&self) {
        self.admin.execute("ALTER SYSTEM ARCHIVE LOG CURRENT", &[]).unwrap();
    }

    /// Runs until the snapshot and all that has committed are sent.
    fn run(&self) -> Running {
        let mut run = self.workspace.start(&["run"]);
        let scn: u64 = self.admin.query_row_as("SELECT current_scn FROM v$database", &[]).unwrap();
        wait_until("it has caught up", || {
            let state: Value =
                serde_json::from_str(&self.workspace.run(&["offsets", "show", "--json"]).stdout).unwrap();
            run.has_ended()
                || (state["checkpoint"]["complete_scn"].as_u64() >= Some(scn) && state["snapshots"]["tables_done"] == 1)
        });
        assert!(!run.has_ended(), "{}", run.stderr());
        run
    }

    fn records(&self) -> Vec<Value> {
        self.run().terminate().succeeds();
        self.workspace.avro_files(&format!("out/p.APP.{}", self.table))
    }

    fn changes(&self) -> Vec<String> {
        let image = |record: &Value| if record["op"] == "d" { "before" } else { "after" };
        self.records()
            .iter()
            .map(|record| format!("{}{}", record["op"].as_str().unwrap(), record[image(record)]["ID"]))
            .collect()
    }
}

#[test]
fn check_passes() {
    Rig::new("body CLOB", "").workspace.run(&["check"]).succeeds();
}

#[test]
fn only_committed_changes_arrive_across_log_switches_and_a_crash() {
    let rig = Rig::new("note VARCHAR2(20)", "");
    let run = rig.run();
    rig.execute(&["INSERT INTO @ VALUES (1, 'a')", "SAVEPOINT s", "INSERT INTO @ VALUES (2, 'b')", "ROLLBACK TO s"]);
    rig.switch_log();
    drop(run);
    rig.execute(&[
        "UPDATE @ SET note = 'c'",
        "COMMIT",
        "INSERT INTO @ VALUES (3, 'd')",
        "ROLLBACK",
        "DELETE FROM @",
        "COMMIT",
    ]);
    assert_eq!(rig.changes(), ["c1", "u1", "d1"]);
}

#[test]
fn a_transaction_that_is_open_at_the_first_start_arrives_whole() {
    let rig = Rig::new("note VARCHAR2(20)", "");
    rig.execute(&["INSERT INTO @ VALUES (1, 'a')"]);
    rig.switch_log();
    drop(rig.run());
    rig.execute(&["INSERT INTO @ VALUES (2, 'b')", "COMMIT"]);
    assert_eq!(rig.changes(), ["c1", "c2"]);
}

#[test]
fn rows_from_before_a_ddl_keep_their_layout() {
    let rig = Rig::new("gone NUMBER(5), kept VARCHAR2(20)", "");
    drop(rig.run());
    rig.execute(&[
        "INSERT INTO @ VALUES (1, 5, 'a')",
        "ALTER TABLE @ DROP COLUMN gone",
        "INSERT INTO @ VALUES (2, 'b')",
        "COMMIT",
    ]);
    let records = rig.records();
    assert_eq!(records.iter().map(|record| &record["after"]["KEPT"]).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(records[0]["after"]["GONE"], 5);
}

#[test]
fn mined_values_equal_selected_ones_with_and_without_a_dictionary() {
    let cells = [
        ("NUMBER", "-1 / 3"),
        ("BINARY_DOUBLE", "2.5e300d"),
        ("CHAR(4)", "'a''b'"),
        ("NVARCHAR2(9)", r"UNISTR('\03A9\D83D\DE00')"),
        ("RAW(4)", "HEXTORAW('00ff')"),
        ("DATE", "DATE '1899-12-31'"),
        ("TIMESTAMP(9)", "TIMESTAMP '2001-02-03 04:05:06.123456789'"),
        ("TIMESTAMP WITH TIME ZONE", "TIMESTAMP '2001-02-03 04:05:06 -03:30'"),
        ("TIMESTAMP WITH LOCAL TIME ZONE", "TIMESTAMP '2001-02-03 04:05:06 +09:00'"),
        ("INTERVAL YEAR TO MONTH", "INTERVAL '-1-2' YEAR TO MONTH"),
        ("INTERVAL DAY TO SECOND", "INTERVAL '-1 02:03:04.5' DAY TO SECOND"),
        ("CLOB", "TO_CLOB(RPAD('x', 4000, 'y')) || RPAD('z', 4000, 'w')"),
        ("BLOB", "HEXTORAW('0102')"),
    ];
    let columns: Vec<_> = cells.iter().zip(0..).map(|((kind, _), index)| format!("c{index} {kind}")).collect();
    let insert = |id| format!("INSERT INTO @ VALUES ({id}, {})", cells.map(|(_, value)| value).join(", "));
    for settings in ["", "dictionary = \"none\"\nreselect = true"] {
        let rig = Rig::new(&columns.join(", "), settings);
        rig.execute(&[&insert(1), "COMMIT"]);
        drop(rig.run());
        rig.execute(&[&insert(2), "COMMIT"]);
        let mut records = rig.records();
        assert_eq!(records.iter().map(|record| &record["op"]).collect::<Vec<_>>(), ["r", "c"]);
        records[0]["after"]["ID"] = 2.into();
        assert_eq!(records[0]["after"], records[1]["after"], "{settings}");
    }
}
