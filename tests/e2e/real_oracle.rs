//! `cargo xtask oracle --connect`, with the simulator in place of a database.

use std::process::Command;

use orefine_simulator::{Database, Options, Simulator, Topology};
use orefine_tests::{Kafka, Outcome, Running, Workspace, binary, files_under, wait_until};

/// What the manual's set-up must grant, as far as the simulator tests for it.
const PRIVILEGES: [&str; 6] =
    ["CONTAINER_DATA", "LOGMINING", "DBMS_LOGMNR", "SET CONTAINER", "SELECT ANY TABLE", "FLASHBACK ANY TABLE"];

fn run(simulator: &Simulator, workspace: &Workspace, more: &[&str]) -> Outcome {
    let mut command = Command::new(env!("CARGO_BIN_EXE_real-oracle"));
    command.args(["--connect", &simulator.connect("PRIMARY"), "--rounds", "2"]).args(more);
    command.arg("--client-dir").arg(Simulator::client_dir()).arg("--out").arg(workspace.path("out"));
    command.env("OREFINE_SYS_PASSWORD", Simulator::PASSWORD).env("OREFINE_BIN", binary());
    let mut running = Running::start(command.env("OREFINE_TEST_KAFKA", &Kafka::shared().brokers));
    wait_until("the chore ends", || {
        // The second instance of the cluster has no work, and must still show that time passes.
        simulator.with(Database::heartbeat);
        running.has_ended()
    });
    running.wait()
}

#[test]
fn sets_a_cdb_up_probes_it_and_verifies_a_workload() {
    let simulator = Simulator::start_as(Topology::Rac, Options { pdbs: vec!["FREEPDB1".into()], ..Options::default() });
    simulator.with(|database| {
        (database.settings.force_logging, database.settings.minimal_supplemental_logging) = (false, false);
        database.settings.revoked = PRIVILEGES.map(str::to_owned).into();
    });
    let workspace = Workspace::new();
    let printed = run(&simulator, &workspace, &["--standby", &simulator.connect("STANDBY")]).succeeds().stdout;
    println!("{printed}");

    let with = |finding| printed.lines().filter(move |line| line.contains(finding));
    let not_probed: Vec<_> = with(" not probed: ").filter_map(|line| line.split_whitespace().next()).collect();
    let beyond_the_simulator = [
        "rows-in-address-order",
        "corruption-error-is-transient",
        "transaction-spans-threads",
        "interval-partition-has-no-ddl",
        "identity-columns-are-mined",
        "parallel-children-commit-alone",
        "unsupported-undo-has-the-rowid",
        "redefinition-swaps-ids",
        "exchange-changes-the-id",
        "policies-are-listed",
        "own-commit-flushes-others",
    ];
    assert_eq!(not_probed, beyond_the_simulator);
    let of_triggers = printed.lines().skip_while(|line| !line.contains("trigger-reads-back")).take(8);
    assert_eq!(of_triggers.filter(|line| line.ends_with(" held")).count(), 7);
    assert_eq!(with(" equal, 0 missing, 0 extra, 0 different").count(), 8, "four tables in two pipelines");

    let files = files_under(&workspace.path("out"));
    for capture in ["workload", "col-n-is-segment-column-id/1"] {
        let folder = files.iter().filter_map(|file| file.parent()).find(|folder| folder.ends_with(capture)).unwrap();
        let replayed = workspace.run(&["replay", folder.to_str().unwrap()]).succeeds().json_lines();
        assert!(replayed.iter().any(|change| change["after"]["NOTE"].is_string()), "{capture}");
    }
}

#[test]
fn leaves_a_database_alone_that_is_not_in_archive_mode() {
    let simulator = Simulator::start(Options::default());
    simulator.with(|database| database.settings.archive_log = false);
    run(&simulator, &Workspace::new(), &[]).stops(&["is not in archive mode", "ALTER DATABASE ARCHIVELOG;"]);
    assert_eq!(simulator.executions("ALTER") + simulator.executions("CREATE"), 0);
}
