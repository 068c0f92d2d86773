use orefine_simulator::{Archive, Call, Fault};
use orefine_tests::{Kafka, unique_name};

use super::*;

const CONTENTS: &str = "v$logmnr_contents";

#[test]
fn transient_faults_on_any_call_repeat_the_step() {
    let rig = Rig::new();
    rig.configure("fetch_size = 2\ncall_timeout = \"1s\"", NO_SNAPSHOT);
    let mut run = rig.start();
    let late_in_fetch = |fault: Fault| fault.on(Call::Fetch).matching(CONTENTS).after(2);
    let faults = [
        late_in_fetch(Fault::error(3113)),
        late_in_fetch(Fault::error(310)),
        late_in_fetch(Fault::error(4036)),
        late_in_fetch(Fault::reuse_logs()),
        late_in_fetch(Fault::reuse_logs_silently()),
        late_in_fetch(Fault::stall()),
        Fault::error_with(604, "recursive SQL\nORA-01089: immediate shutdown").matching("v$thread"),
        Fault::error(1291).matching("START_LOGMNR").times(2),
        Fault::error(28).matching("v$log "),
    ];
    let mut next = 0;
    for fault in faults {
        // Held until the rows are there, so that the fault strikes the step which has them.
        rig.sim.shut_down();
        rig.fill(rig.table, next..next + 10);
        next += 10;
        rig.sim.inject(fault);
        rig.sim.start_up();
        rig.catch_up(&mut run);
        assert_eq!(rig.sim.pending_faults(), 0);
    }
    let log = rig.finish(run).stderr;
    assert!(log.contains("CDC-1001") && log.contains("CDC-1002"), "{log}");
    assert_eq!(rig.changes("T"), each("c", 0..next));
}

#[test]
fn a_stop_cancels_a_call_that_hangs_and_a_wait_for_the_database() {
    let rig = Rig::new();
    let mut run = rig.start();
    rig.sim.inject(Fault::stall().matching(CONTENTS));
    rig.insert(1);
    rig.wait(&mut run, "the call hangs", || rig.sim.pending_faults() == 0);
    run.terminate().succeeds();
    let mut run = rig.start();
    rig.sim.shut_down();
    run.wait_for_log("CDC-1001");
    run.terminate().succeeds();
    rig.configure("retry_for = \"100ms\"", NO_SNAPSHOT);
    rig.command(&["run"]).stops(&["CDC-1001"]);
}

/// A stopped pipeline with rows 1, 2 and 3 in three logs before it. Gives the middle log's sequence and last SCN.
fn backlog(rig: &Rig) -> (u32, u64) {
    rig.run();
    rig.sim.with(|database| {
        let first = insert(database, rig.table, 1);
        database.switch_log(1);
        insert(database, rig.table, 2);
        database.transact(|database, tx| database.delete(tx, first));
        let sequence = database.current_sequence(1);
        database.switch_log(1);
        let scn = database.current_scn();
        insert(database, rig.table, 3);
        database.reuse_online_logs();
        (sequence, scn)
    })
}

#[test]
fn a_missing_log_stops_the_pipeline_until_it_is_restored() {
    let cases = [
        (Archive::Deleted, "CDC-2002", "marked as deleted"),
        (Archive::Unreadable, "CDC-2002", "cannot be opened"),
        (Archive::Unlisted, "CDC-2001", "does not list"),
    ];
    std::thread::scope(|scope| {
        for (archive, code, cause) in cases {
            scope.spawn(move || {
                let rig = Rig::new();
                let (sequence, _) = backlog(&rig);
                rig.sim.with(|database| database.set_archive(1, sequence, archive));
                let (place, restore) =
                    (format!("thread 1, sequence {sequence}"), format!("FROM SEQUENCE {sequence} THREAD 1"));
                rig.command(&["run"]).stops(&[code, cause, &place, "SCN ", &restore]);
                assert_eq!(rig.changes("T"), ["c1"]);

                rig.sim.with(|database| database.set_archive(1, sequence, Archive::Available));
                rig.run();
                assert_eq!(rig.changes("T"), ["c1", "c2", "d1", "c3"]);
            });
        }
    });
}

#[test]
fn a_purged_log_is_skipped_and_fixed_as_the_runbook_says() {
    let (rig, kafka, name) = (Rig::new(), Kafka::shared(), unique_name("skip"));
    rig.sink.replace((name.clone(), format!("kafka = {{ brokers = \"{}\" }}", kafka.brokers)));
    rig.configure("", NO_SNAPSHOT);
    let (sequence, after) = backlog(&rig);
    rig.sim.with(|database| database.set_archive(1, sequence, Archive::Deleted));
    rig.command(&["run"]).stops(&["CDC-2002"]);

    let inside = (rig.complete_scn() + 1).to_string();
    rig.command(&["offsets", "set", "--scn", &inside, "--yes"]).stops(&["CDC-2002"]);
    let told = rig.command(&["offsets", "set", "--scn", &after.to_string(), "--yes"]).succeeds().stdout;
    assert!(told.contains(&format!("from SCN {inside} to {after} are skipped")), "{told}");
    rig.command(&["snapshot", "*"]).succeeds();
    let mut run = rig.start();
    run.wait_for_log("finished with 2 rows");
    rig.finish(run);

    let records = kafka.read(&name, None).into_iter().filter(|record| record.topic.ends_with(".APP.T"));
    assert_eq!(records.map(|record| outline(&record.value)).collect::<Vec<_>>(), ["c1", "c3", "r2", "r3"]);
    let report = rig.command(&["verify"]).stops(&[]).stdout;
    assert!(report.contains("1 extra") && report.contains("0 missing"), "{report}");
}

#[test]
fn redo_that_cannot_be_trusted_stops_the_pipeline_at_every_start() {
    type Damage = fn(&mut Database, RowId);
    let cases: [(Damage, &str); 3] = [
        (|database, _| database.write_missing_scn(1), "CDC-3002"),
        (|database, row| database.transact(|database, tx| database.write_without_address(tx, row)), "CDC-3002"),
        (|database, row| database.transact(|database, tx| database.write_unsupported(tx, row)), "CDC-3001"),
    ];
    std::thread::scope(|scope| {
        for (damage, code) in cases {
            scope.spawn(move || {
                let rig = Rig::new();
                let mut run = rig.start();
                let row = rig.insert(1);
                rig.sim.with(|database| {
                    let undone = database.begin();
                    database.insert(undone, rig.table, [7.into()]);
                    database.rollback_without_address(undone);
                });
                rig.catch_up(&mut run);
                rig.sim.with(|database| damage(database, row));
                rig.insert(2);
                run.wait().stops(&[code]);
                rig.command(&["run"]).stops(&[code]);
                assert_eq!(rig.changes("T"), ["c1"]);
            });
        }
    });
}

#[test]
fn an_unknown_error_is_not_retried() {
    let rig = Rig::new();
    let run = rig.start();
    rig.sim.inject(Fault::error_with(600, "internal error code, arguments: [kdli_iread]").matching(CONTENTS));
    rig.insert(1);
    run.wait().stops(&["CDC-5004", "ORA-00600"]);
}

#[test]
fn another_database_or_incarnation_stops_the_pipeline() {
    let rig = Rig::new();
    rig.run();
    rig.sim.with(|database| database.id += 1);
    rig.command(&["run"]).stops(&["CDC-5003"]);
    rig.command(&["offsets", "set", "--now", "--yes"]).stops(&["CDC-5003"]);
    rig.sim.with(|database| database.id -= 1);

    let run = rig.start();
    rig.sim.shut_down();
    rig.sim.with(Database::reset_logs);
    rig.sim.start_up();
    run.wait().stops(&["CDC-5003", "incarnation"]);
    rig.command(&["run"]).stops(&["CDC-5003", "incarnation"]);
    assert!(rig.command(&["offsets", "set", "--now", "--yes"]).succeeds().stdout.contains("another incarnation"));
    rig.insert(1);
    rig.run();
    assert_eq!(rig.changes("T"), ["c1"]);
}

#[test]
fn a_quarantined_table_is_released_by_a_snapshot() {
    let rig = Rig::new();
    let other = rig.sim.with(|database| database.create_table(keyed("OTHER")));
    rig.configure_source(
        "tables = [\"APP.*\"]\non_table_fault = \"quarantine\"",
        &(rig.sim.config(QUICK) + NO_SNAPSHOT),
    );
    let run = rig.start();
    let row = rig.insert(1);
    rig.sim.with(|database| database.transact(|database, tx| database.write_unsupported(tx, row)));
    assert!(rig.finish(run).stderr.contains("quarantine"));

    let mut run = rig.start();
    rig.insert(2);
    rig.sim.with(|database| insert(database, other, 9));
    rig.catch_up(&mut run);
    rig.command(&["snapshot", "APP.T"]).succeeds();
    run.wait_for_log("finished with 2 rows");
    rig.insert(3);
    rig.finish(run);
    assert_eq!([rig.changes("T"), rig.changes("OTHER")], [vec!["c1", "r1", "r2", "c3"], vec!["c9"]]);
}
