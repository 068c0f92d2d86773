//! What `run` and `check` find out about the database: its logging, its PDBs, and which of its errors pass.

use orefine_simulator::{Alteration, Call, Charset, Fault, Settings};

use super::*;

fn cdb() -> Rig {
    Rig::of(Topology::Primary, Options { pdbs: vec!["EAST".into(), "WEST".into()], ..Options::default() })
}

impl Rig {
    fn connect_inside_pdb(&self, settings: &str) {
        let config = self.sim.config(&format!("{QUICK}{settings}"));
        let inside = config.replace(&self.sim.connect("PRIMARY"), &self.sim.connect("EAST"));
        self.configure_source("tables = [\"APP.*\"]", &(inside + NO_SNAPSHOT));
    }

    fn update(&self, row: RowId) {
        self.sim.with(|database| database.transact(|database, tx| database.update(tx, row, [("NOTE", "x".into())])));
    }
}

#[test]
fn run_stops_while_the_database_logs_too_little() {
    type Neglect = fn(&mut Settings);
    let cases: [(Neglect, &str); 3] = [
        (|settings| settings.minimal_supplemental_logging = false, "supplemental logging is off"),
        (|settings| settings.force_logging = false, "force logging is off"),
        (|settings| settings.archive_log = false, "does not archive"),
    ];
    for (neglect, cause) in cases {
        let rig = Rig::new();
        let run = rig.start();
        rig.sim.with(|database| neglect(&mut database.settings));
        // With no commit, only the new login can tell.
        rig.sim.kill_sessions();
        run.wait().stops(&["CDC-5120", cause]);
        rig.insert(1);
        rig.command(&["run"]).stops(&["CDC-5120", cause]);
        rig.sim.with(|database| database.settings = Settings::default());
        let mut run = rig.start();
        rig.catch_up(&mut run);
        rig.sim.with(|database| neglect(&mut database.settings));
        rig.insert(2);
        run.wait().stops(&["CDC-5120", cause]);
        assert_eq!(rig.changes("T"), ["c1"]);
    }
}

#[test]
fn a_table_that_logs_too_little_stops_a_start_unless_it_is_reselected() {
    let rig = Rig::new();
    rig.sim.with(|database| database.create_table(Layout { logs_key_only: true, ..keyed("THIN") }));
    rig.command(&["run"]).stops(&["CDC-5120", r#"ALTER TABLE "APP"."THIN" ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS"#]);
    rig.configure("reselect = true", NO_SNAPSHOT);
    rig.run();
}

#[test]
fn a_table_that_logminer_ignores_stops_a_start_and_a_run() {
    let long = "L".repeat(31);
    let rig = Rig::new();
    rig.sim.with(|database| database.create_table(keyed(&long)));
    rig.command(&["run"]).stops(&["CDC-5121", "its name has over 30 bytes"]);

    let rig = Rig::new();
    let rename = |from: &str, to: &str| {
        let rename = Alteration::RenameColumn { from: from.into(), to: to.into() };
        rig.sim.with(|database| database.alter(rig.table, rename));
    };
    let mut run = rig.start();
    rename("NOTE", &long[1..]);
    rig.catch_up(&mut run);
    rename(&long[1..], &long);
    run.wait().stops(&["CDC-5121", &format!("its column {long}")]);
    rig.command(&["run"]).stops(&["CDC-5121"]);
    rename(&long, "NOTE");
    rig.insert(1);
    rig.run();
    assert_eq!(rig.changes("T"), ["c1"]);
}

#[test]
fn a_table_whose_logging_is_dropped_or_not_yet_added_stops_at_its_first_update() {
    let rig = Rig::new();
    let mut run = rig.start();
    let (new, new_row) = rig.sim.with(|database| {
        let new = database.create_table(Layout { logs_key_only: true, ..keyed("NEW") });
        (new, insert(database, new, 1))
    });
    rig.catch_up(&mut run);
    run.wait_for_log("its next update will stop");
    rig.sim.with(|database| database.log_all_columns(new, true));
    rig.update(new_row);
    rig.sim.with(|database| database.log_all_columns(rig.table, false));
    let row = rig.insert(2);
    rig.catch_up(&mut run);
    rig.update(row);
    run.wait().stops(&["CDC-5120", "APP.T"]);
    assert_eq!([rig.changes("NEW"), rig.changes("T")], [vec!["c1", "u1"], vec!["c2"]]);
}

#[test]
fn a_pdbs_own_logging_counts_for_its_tables_only() {
    let rig = cdb();
    rig.sim.with(|database| {
        (database.settings.force_logging, database.settings.minimal_supplemental_logging) = (false, false);
        let east = database.pdb("EAST");
        (east.force_logging, east.logs_all_columns) = (true, true);
        database.create_table(Layout { logs_key_only: true, ..keyed("NO_GROUP") });
    });
    assert!(rig.command(&["check"]).succeeds().stdout.contains("on in each PDB"));
    rig.run();
    rig.sim.with(|database| database.create_table(Layout { pdb: Some("WEST".into()), ..keyed("W") }));
    assert!(rig.command(&["check"]).stops(&["CDC-5002"]).stdout.contains("FAIL  force logging"));
    rig.command(&["run"]).stops(&["CDC-5120"]);
}

#[test]
fn a_pdb_that_is_flashed_back_or_cloned_again_stops_the_pipeline_until_it_is_moved() {
    type Change = fn(&mut Database, &str, u64);
    let changes: [(Change, &str); 2] = [
        (|database, pdb, scn| database.flash_back_pdb(pdb, scn), "flashed back"),
        (|database, pdb, _| database.pdb(pdb).clones += 1, "replaced"),
    ];
    for ((change, cause), is_inside) in changes.into_iter().flat_map(|change| [(change, false), (change, true)]) {
        let rig = cdb();
        if is_inside {
            rig.connect_inside_pdb("");
        }
        let mut run = rig.start();
        let scn = rig.sim.with(Database::current_scn);
        rig.sim.with(|database| change(database, "WEST", scn));
        rig.insert(1);
        rig.catch_up(&mut run);
        rig.sim.with(|database| change(database, "EAST", scn));
        rig.insert(2);
        run.wait().stops(&["CDC-5003", "EAST", cause]);
        rig.command(&["run"]).stops(&["CDC-5003", "EAST", cause]);

        assert!(rig.command(&["offsets", "set", "--now", "--yes"]).succeeds().stdout.contains(cause));
        rig.insert(3);
        rig.run();
        rig.sim.with(|database| change(database, "EAST", scn));
        rig.command(&["run"]).stops(&["CDC-5003"]);
        rig.command(&["offsets", "reset", "--yes"]).succeeds();
        rig.run();
        assert_eq!(rig.changes("T"), ["c1", "c3"]);
    }
}

#[test]
fn no_position_before_a_pdbs_flashback_is_accepted() {
    let rig = cdb();
    let scn = rig.sim.with(Database::current_scn);
    rig.insert(1);
    rig.sim.with(|database| database.flash_back_pdb("EAST", scn));
    rig.command(&["offsets", "set", "--scn", &scn.to_string(), "--yes"]).stops(&["CDC-5003"]);
    rig.configure(&format!("start_scn = {scn}"), NO_SNAPSHOT);
    rig.command(&["run"]).stops(&["CDC-5003", "flashed back"]);
}

#[test]
fn errors_of_a_busy_or_restarting_database_are_retried() {
    let rig = Rig::new();
    for code in [18, 20, 257, 1035, 1507, 12154, 12262, 12505, 12545, 12564, 12757, 16456] {
        rig.sim.inject(Fault::error(code).on(Call::LogOn));
        rig.command(&["check"]).stops(&["CDC-5002"]).stdout.find("CDC-1001").unwrap_or_else(|| panic!("ORA-{code}"));
    }
    let mut run = rig.start();
    let while_mining = [235, 1555, 4021, 4031, 12850].map(|code| Fault::error(code).matching("v$logmnr_contents"));
    for (id, fault) in (0..).zip(while_mining.into_iter().chain([Fault::error(1555).matching("dba_objects")])) {
        rig.sim.inject(fault);
        rig.insert(id);
        rig.wait(&mut run, "the fault has struck", || rig.sim.pending_faults() == 0);
        rig.catch_up(&mut run);
    }
    rig.finish(run);
    assert_eq!(rig.changes("T"), each("c", 0..6));
}

#[test]
fn after_a_good_login_only_bad_credentials_end_the_tries() {
    let rig = Rig::new();
    let unknown = || Fault::error_with(28759, "failure to open file").on(Call::LogOn);
    rig.sim.inject(unknown());
    rig.command(&["run"]).stops(&["CDC-5004", "ORA-28759"]);
    let mut run = rig.start();
    rig.sim.inject(unknown().times(3));
    rig.sim.kill_sessions();
    rig.insert(1);
    rig.catch_up(&mut run);
    assert_eq!(rig.sim.pending_faults(), 0);
    rig.sim.inject(Fault::error(1017).on(Call::LogOn));
    rig.sim.kill_sessions();
    run.wait().stops(&["CDC-5002", "ORA-01017"]);
}

#[test]
fn check_says_what_mining_costs() {
    let report = Rig::new().command(&["check"]).succeeds().stdout;
    assert!(
        report.contains("warn  mining cost") && report.contains("every 20ms") && report.contains("200.0 MiB"),
        "{report}"
    );
}

#[test]
fn a_root_that_hides_its_pdbs_and_a_redo_dictionary_inside_one_are_refused() {
    let rig = cdb();
    rig.sim.with(|database| database.settings.revoked = vec!["CONTAINER_DATA".into()]);
    let report = rig.command(&["check"]).stops(&["CDC-5002"]).stdout;
    assert!(report.contains(r#"ALTER USER "MINER" SET CONTAINER_DATA = ALL CONTAINER = CURRENT;"#), "{report}");
    rig.command(&["run"]).stops(&["CDC-5002", "CONTAINER_DATA"]);

    rig.sim.with(Database::build_dictionary);
    rig.connect_inside_pdb("dictionary = \"redo-logs\"");
    assert!(rig.command(&["check"]).stops(&["CDC-5002"]).stdout.contains("inside a PDB, LogMiner cannot"));
}

#[test]
fn a_downstream_database_must_hold_the_sources_characters() {
    let rig = Rig::of(Topology::Downstream, Options::default());
    rig.sim.with(Database::archive_current_logs);
    rig.sim.with(|database| database.set_miner_charset(Charset::Windows1252));
    assert!(rig.command(&["check"]).stops(&["CDC-5002"]).stdout.contains("character set WE8MSWIN1252"));
    rig.command(&["run"]).stops(&["CDC-5002", "character set"]);
    rig.sim.with(|database| database.options.charset = Charset::Latin1);
    rig.command(&["check"]).succeeds();
}
