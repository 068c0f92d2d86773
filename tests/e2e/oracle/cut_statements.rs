//! A mining range that begins or ends inside a statement, under each reading of what LogMiner then shows.

use orefine_simulator::{Archive, CutStatement, Dialect, Fault, Tx};
use orefine_tests::{Kafka, unique_name};

use super::*;

fn under(topology: Topology, cut_statement: CutStatement) -> (Rig, TableId) {
    let dialect = Dialect { cut_statement, ..Dialect::default() };
    let rig = Rig::of(topology, Options { dialect, ..Options::default() });
    let layout = Layout::new("APP", "DOCS").key("ID", Type::Number(9, 0)).column("BODY", Type::Clob);
    let documents = rig.sim.with(|database| database.create_table(layout.column("TITLE", Type::Clob)));
    (rig, documents)
}

fn body(id: i64) -> String {
    format!("{id} ").repeat(4000)
}

/// Begins to insert a large and a small LOB, and stops after the first piece.
fn begin_document(database: &mut Database, tx: Tx, documents: TableId, id: i64) {
    database.pause_next_statement(tx, 3);
    database.insert(tx, documents, [id.into(), body(id).as_str().into(), "title".into()]);
}

fn begin_on_last_thread(database: &mut Database) -> Tx {
    database.begin_on(database.threads.len() as u32, "APP")
}

#[track_caller]
fn assert_documents(records: &[Value], ids: &[i64], case: &str) {
    let whole = |record: &Value| {
        let id = record["after"]["ID"].as_i64().unwrap();
        (id, record["op"] == "c" && record["after"]["BODY"] == body(id) && record["after"]["TITLE"] == "title")
    };
    let expected: Vec<_> = ids.iter().map(|&id| (id, true)).collect();
    assert_eq!(records.iter().map(whole).collect::<Vec<_>>(), expected, "{case}");
}

fn under_every_reading(topology: Topology, test: impl Fn(Rig, TableId, &str) + Sync) {
    std::thread::scope(|scope| {
        for reading in CutStatement::ALL {
            let test = &test;
            scope.spawn(move || {
                let (rig, documents) = under(topology, reading);
                test(rig, documents, &format!("{topology:?}, {reading:?}"));
            });
        }
    });
}

#[test]
fn rows_that_come_late_under_their_early_address_are_sent() {
    under_every_reading(Topology::Primary, |rig, documents, case| {
        let mut run = rig.start();
        let [lob, plain] = rig.sim.with(|database| {
            let [lob, plain] = [database.begin(), database.begin()];
            begin_document(database, lob, documents, 1);
            database.pause_next_statement(plain, 1);
            database.insert(plain, rig.table, [9.into()]);
            [lob, plain]
        });
        // Later commits take the floor past the rows that are held back.
        for id in 1..=2 {
            rig.insert(id);
            rig.catch_up(&mut run);
        }
        rig.sim.with(|database| [lob, plain].map(|tx| database.commit(tx)));
        rig.finish(run);
        assert_documents(&rig.records("DOCS"), &[1], case);
        assert_eq!(rig.changes("T"), each("c", [1, 2, 9]), "{case}");
    });
}

#[test]
fn a_statement_that_spans_log_switches_and_a_kill_is_sent_whole() {
    for topology in [Topology::Primary, Topology::Rac] {
        under_every_reading(topology, |rig, documents, case| {
            let mut run = rig.start();
            let [before_kill, after_kill, undone] = rig.sim.with(|database| {
                let open = [1, 2, 3].map(|id| {
                    let tx = begin_on_last_thread(database);
                    begin_document(database, tx, documents, id);
                    tx
                });
                database.archive_current_logs();
                open
            });
            rig.catch_up(&mut run);
            rig.sim.with(|database| {
                database.commit(before_kill);
                database.rollback(undone);
                database.archive_current_logs();
            });
            rig.catch_up(&mut run);
            drop(run);
            rig.sim.with(|database| {
                database.resume_statement(after_kill);
                database.reuse_online_logs();
                database.commit(after_kill);
            });
            rig.run();
            assert_documents(&rig.records("DOCS"), &[1, 2], case);
        });
    }
}

#[test]
fn a_transaction_that_is_mined_again_meets_the_ddl_that_came_while_it_was_open() {
    let rig = Rig::new();
    let mut run = rig.start();
    let other = rig.sim.with(|database| database.create_table(keyed("OTHER")));
    let long = rig.sim.with(|database| {
        let long = database.begin();
        database.insert(long, other, [1.into()]);
        database.switch_log(1);
        long
    });
    rig.catch_up(&mut run);
    rig.sim.with(|database| {
        let added = orefine_simulator::Column::new("ADDED", Type::Varchar2(9));
        database.alter(rig.table, orefine_simulator::Alteration::AddColumns(vec![added]));
        database.insert(long, rig.table, [2.into(), "a".into(), "b".into()]);
        database.commit(long);
    });
    rig.finish(run);
    assert_eq!((rig.changes("OTHER"), &rig.records("T")[0]["after"]["ADDED"]), (each("c", [1]), &"b".into()));
}

#[test]
fn a_step_reads_no_more_logs_for_an_old_open_transaction() {
    let rig = Rig::new();
    let mut run = rig.start();
    let long = rig.sim.with(|database| {
        let long = database.begin();
        database.insert(long, rig.table, [0.into()]);
        (0..20).for_each(|_| database.switch_log(1));
        long
    });
    rig.catch_up(&mut run);
    let added = rig.sim.executions("ADD_LOGFILE");
    for id in 1..=3 {
        rig.insert(id);
        rig.sim.with(|database| database.switch_log(1));
        rig.catch_up(&mut run);
    }
    let added = rig.sim.executions("ADD_LOGFILE") - added;
    assert!(added <= 12, "three switches had {added} logs added");
    rig.sim.with(|database| database.commit(long));
    rig.finish(run);
    assert_eq!(rig.changes("T"), each("c", [1, 2, 3, 0]));
}

#[test]
fn the_journal_lets_logs_go_only_up_to_a_moment_when_no_statement_was_under_way() {
    let (rig, documents) = under(Topology::Primary, CutStatement::Unsupported);
    let (kafka, name) = (Kafka::shared(), unique_name("cut"));
    rig.sink.replace((name.clone(), format!("kafka = {{ brokers = \"{}\" }}", kafka.brokers)));
    rig.configure("", &format!("{NO_SNAPSHOT}[buffer.journal]\nkey = '{}'\nafter = '1ms'\n", "k".repeat(32)));
    let pass_a_minute = || {
        rig.sim.with(|database| {
            database.let_sessions_idle();
            database.switch_log(1);
        });
    };
    let mut run = rig.start();
    let (long, first_log) = rig.sim.with(|database| {
        let long = database.begin();
        database.insert(long, rig.table, [1.into()]);
        begin_document(database, long, documents, 1);
        (long, database.current_sequence(1))
    });
    for _ in 0..2 {
        let listings = rig.sim.executions("gv$locked_object");
        pass_a_minute();
        rig.wait(&mut run, "its session is looked at", || rig.sim.executions("gv$locked_object") > listings);
        rig.catch_up(&mut run);
    }
    assert_eq!(rig.resume_log(), first_log);

    let last_log = rig.sim.with(|database| {
        database.resume_statement(long);
        database.current_sequence(1)
    });
    rig.wait(&mut run, "its logs are no longer needed", || {
        pass_a_minute();
        rig.resume_log() > last_log
    });
    drop(run);
    rig.sim.with(|database| {
        database.reuse_online_logs();
        (first_log..=last_log).for_each(|sequence| database.set_archive(1, sequence, Archive::Deleted));
        begin_document(database, long, documents, 2);
        database.switch_log(1);
        database.commit(long);
    });
    rig.run();
    let records = kafka.read(&name, None);
    let of = |table: &str| -> Vec<Value> {
        records.iter().filter(|record| record.topic.ends_with(table)).map(|record| record.value.clone()).collect()
    };
    let mut documents = of("APP.DOCS");
    documents.sort_by_key(|record| record["after"]["ID"].as_i64());
    assert_documents(&documents, &[1, 2], "journaled");
    assert_eq!(of("APP.T").len(), 1);
}

#[test]
fn the_journal_does_not_pass_changes_that_logminer_shows_only_with_their_commit() {
    let (rig, _) = under(Topology::Primary, CutStatement::OnlyStart);
    rig.configure("", &format!("{NO_SNAPSHOT}[buffer.journal]\nkey = '{}'\nafter = '1ms'\n", "k".repeat(32)));
    let mut run = rig.start();
    let long = rig.sim.with(|database| {
        let long = database.begin();
        database.insert(long, rig.table, [1.into()]);
        long
    });
    for _ in 0..3 {
        let listings = rig.sim.executions("gv$locked_object");
        rig.sim.with(|database| {
            database.let_sessions_idle();
            database.switch_log(1);
        });
        rig.wait(&mut run, "its session is looked at", || rig.sim.executions("gv$locked_object") > listings);
        rig.catch_up(&mut run);
    }
    rig.sim.with(|database| {
        database.insert(long, rig.table, [2.into()]);
        database.commit(long);
    });
    rig.finish(run);
    assert_eq!(rig.changes("T"), each("c", [1, 2]));
}

#[test]
fn a_statement_that_is_undone_while_a_first_start_lists_the_locks_leaves_no_trace() {
    under_every_reading(Topology::Primary, |rig, documents, case| {
        let (tx, savepoint) = rig.sim.with(|database| {
            let tx = database.begin();
            let savepoint = database.savepoint(tx);
            begin_document(database, tx, documents, 1);
            database.switch_log(1);
            (tx, savepoint)
        });
        let undo = Fault::before(move |database| {
            database.resume_statement(tx);
            database.rollback_to(tx, savepoint);
        });
        rig.sim.inject(undo.matching("v$locked_object"));
        let run = rig.start();
        rig.sim.with(|database| {
            begin_document(database, tx, documents, 2);
            database.commit(tx);
        });
        rig.finish(run);
        assert_documents(&rig.records("DOCS"), &[2], case);
    });
}
