use orefine_simulator::{Archive, Settings};

use super::*;

#[test]
fn check_passes_a_sound_set_up_shows_the_schemas_and_writes_nothing() {
    let rig = Rig::new();
    let report = rig.command(&["check"]).succeeds().stdout;
    for line in
        ["archive mode", "force logging", "supplemental logging", "grants", "container", "table logging", "plugins"]
    {
        assert!(report.contains(&format!("pass  {line}")), "{line}:\n{report}");
    }
    assert!(report.contains("topic p.APP.T") && report.contains("\"name\":\"NOTE\""), "{report}");
    assert!(!rig.workspace.path("out").exists());
}

#[test]
fn check_prints_the_sql_that_fixes_each_failure() {
    let rig = Rig::new();
    rig.configure("", "[[plugin]]\nuse = \"mask\"\ntables = [\"APP.T\"]\nconfig = { columns = [\"NOPE\"] }\n");
    rig.sim.with(|database| {
        database.create_table(Layout { logs_key_only: true, ..keyed("THIN") });
        database.create_table(keyless("HEAP").column("BODY", Type::Clob));
        database.create_table(keyed("WORDY").column("A_NAME_OF_MORE_THAN_THIRTY_LETTERS", Type::Date));
        database.settings = Settings {
            archive_log: false,
            force_logging: false,
            minimal_supplemental_logging: false,
            lob_logging: false,
            revoked: vec!["LOGMINING".into(), "FLASHBACK ANY TABLE".into()],
            ..Settings::default()
        };
    });
    let report: Value = serde_json::from_str(&rig.command(&["check", "--json"]).stops(&["CDC-5002"]).stdout).unwrap();
    assert_eq!(report["passed"], false);
    for (name, verdict, text) in [
        ("archive mode", "fail", "ALTER DATABASE ARCHIVELOG;"),
        ("force logging", "fail", "ALTER DATABASE FORCE LOGGING;"),
        ("supplemental logging", "fail", "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA;"),
        ("grants", "fail", "GRANT LOGMINING TO 'MINER';"),
        ("log retention", "warn", "hours"),
        ("table logging", "fail", "ALTER TABLE 'APP'.'THIN' ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS;"),
        ("LogMiner support", "fail", "A_NAME_OF_MORE"),
        ("keys", "warn", "APP.HEAP"),
        ("LOB logging", "fail", "ALTER TABLE 'APP'.'HEAP' MODIFY LOB ('BODY')"),
        ("table access", "fail", "GRANT SELECT, FLASHBACK ON 'APP'.'T' TO 'MINER';"),
        ("plugins", "fail", "NOPE"),
    ] {
        let says_so = |check: &Value| {
            check["name"] == name
                && check["verdict"] == verdict
                && check.to_string().replace("\\\"", "'").contains(text)
        };
        assert!(report["checks"].as_array().unwrap().iter().any(says_so), "{name}: {report:#}");
    }
}

#[test]
fn check_goes_on_past_a_database_that_is_down() {
    let rig = Rig::new();
    rig.sim.shut_down();
    let report = rig.command(&["check"]).stops(&["CDC-5002"]).stdout;
    assert!(report.contains("FAIL  login") && report.contains("pass  output folder"), "{report}");
}

#[test]
fn offsets_change_only_when_confirmed_stopped_and_readable() {
    let rig = Rig::new();
    assert!(rig.command(&["offsets", "show"]).succeeds().stdout.contains("no checkpoint"));
    let run = rig.start();
    rig.command(&["offsets", "set", "--now", "--yes"]).stops(&["is running"]);
    rig.command(&["offsets", "reset", "--yes"]).stops(&["is running"]);
    rig.insert(1);
    let (scn, sequence) = rig.sim.with(|database| (database.current_scn().to_string(), database.current_sequence(1)));
    rig.sim.with(|database| database.switch_log(1));
    rig.insert(2);
    rig.sim.with(Database::reuse_online_logs);
    rig.finish(run);

    let before = rig.offsets();
    rig.command(&["offsets", "set", "--scn", &scn]).refuses(&["--yes"]);
    rig.command(&["offsets", "reset"]).refuses(&["--yes"]);
    rig.command(&["offsets", "set", "--scn", "999999999999", "--yes"]).refuses(&["future"]);
    rig.command(&["offsets", "set", "--scn", "5", "--yes"]).stops(&["CDC-2002"]);
    rig.sim.with(|database| database.set_archive(1, sequence + 1, Archive::Unreadable));
    rig.command(&["offsets", "set", "--scn", &scn, "--yes"]).stops(&["CDC-2002", "cannot be opened"]);
    assert_eq!(rig.offsets(), before);

    rig.sim.with(|database| database.set_archive(1, sequence + 1, Archive::Available));
    assert!(rig.command(&["offsets", "set", "--scn", &scn, "--yes"]).succeeds().stdout.contains("sent AGAIN"));
    rig.run();
    assert_eq!(rig.changes("T"), ["c1", "c2", "c2"]);

    rig.command(&["offsets", "reset", "--yes"]).succeeds();
    rig.configure("", "");
    rig.run();
    assert_eq!(rig.changes("T")[3..], ["r1", "r2"]);
}

#[test]
fn a_skip_over_ddl_takes_the_layout_from_the_dictionary() {
    let rig = Rig::new();
    rig.run();
    let column = orefine_simulator::Column::new("ADDED", Type::Varchar2(9));
    rig.sim.with(|database| {
        database.alter(rig.table, orefine_simulator::Alteration::AddColumns(vec![column]));
        database.switch_log(1);
    });
    assert!(rig.command(&["offsets", "set", "--now", "--yes"]).succeeds().stdout.contains("LOST"));
    rig.sim.with(|database| {
        database.transact(|database, tx| database.insert(tx, rig.table, [1.into(), "a".into(), "b".into()]))
    });
    rig.run();
    assert_eq!(rig.records("T")[0]["after"]["ADDED"], "b");
}

#[test]
fn a_capture_replays_the_whole_transactions_of_its_range_and_holds_no_other_table() {
    let rig = Rig::of(Topology::Primary, Options { clock: Some(1_700_000_000), ..Options::default() });
    let tick = |database: &mut Database| database.options.clock = database.options.clock.map(|now| now + 60);
    let (from, to) = rig.sim.with(|database| {
        let other = database.create_table(Layout { owner: "OTHER".into(), ..keyed("PRIVATE") });
        insert(database, rig.table, 1);
        let straddling = database.begin();
        database.insert(straddling, rig.table, [2.into()]);
        tick(database);
        let from = database.current_scn() + 1;
        database.insert(straddling, rig.table, [3.into()]);
        database.commit(straddling);
        insert(database, rig.table, 4);
        insert(database, other, 5);
        database.switch_log(1);
        insert(database, rig.table, 6);
        let to = database.current_scn();
        tick(database);
        insert(database, rig.table, 7);
        (from.to_string(), to.to_string())
    });
    let by_time = ["--from-time", "2023-11-14T22:14:00Z", "--to-time", "2023-11-14T23:15:00+01:00"];
    for (folder, range) in [("by-scn", ["--from-scn", &from, "--to-scn", &to]), ("by-time", by_time)] {
        let log = rig.command(&[&["capture", folder][..], &range].concat()).succeeds().stderr;
        assert!(log.contains("left out: 1"), "{log}");
        let changes = rig.command(&["replay", folder]).succeeds().json_lines();
        assert_eq!(changes.iter().map(|change| &change["after"]["ID"]).collect::<Vec<_>>(), ["4", "6"]);
        for file in orefine_tests::files_under(&rig.workspace.path(folder)) {
            assert!(!std::fs::read_to_string(file).unwrap().contains("PRIVATE"));
        }
    }
    rig.command(&["capture", "backwards", "--from-scn", &to, "--to-scn", &from]).refuses(&["after its end"]);
    rig.command(&["capture", "purged", "--from-scn", "5"]).stops(&["CDC-2002"]);
    assert!(!rig.workspace.path("purged").exists());
}

#[test]
fn a_preview_reads_the_tables_and_status_shows_the_lag() {
    let rig = Rig::new();
    rig.fill(rig.table, 1..=9);
    std::fs::copy(rig.workspace.path("orefine.toml"), rig.workspace.path("old.toml")).unwrap();
    let run = rig.start();
    rig.configure("", &format!("{NO_SNAPSHOT}[[plugin]]\nuse = 'mask'\nconfig.columns = ['NOTE']\n"));
    let shown = rig.command(&["preview", "--against", "old.toml", "-n", "2"]).succeeds().stdout;
    let rows = |sign, note| shown.lines().filter(|line| line.starts_with(sign) && line.contains(note)).count();
    assert_eq!([rows('-', r#""NOTE":"old""#), rows('+', r#""NOTE":"***""#)], [2, 2], "{shown}");

    assert!(rig.command(&["reload"]).succeeds().stdout.contains("[mask "));
    let status = rig.command(&["status"]).succeeds().stdout;
    assert!(["running; up for", "s: Oracle", "sent up to SCN"].iter().all(|part| status.contains(part)), "{status}");
    assert!(!rig.finish(run).stderr.contains("refused"));
}
