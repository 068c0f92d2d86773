//! Layouts are compared with the dictionary once the stream has passed it.

use orefine_simulator::{Alteration, Call, Column, Fault};

use super::*;

const DEFINITIONS: &str = "dba_tab_cols";

fn add(name: &str) -> Alteration {
    Alteration::AddColumns(vec![Column::new(name, Type::Varchar2(9))])
}

/// Adds a column by a statement that reads as if it changed nothing.
fn add_unnoticed(rig: &Rig) {
    rig.sim.with(|database| database.alter_as(rig.table, add("EXTRA"), "alter table APP.T nocache".into()));
}

fn insert_with_extra(rig: &Rig, id: i64) {
    let row = [id.into(), "new".into(), "extra".into()];
    rig.sim.with(|database| database.transact(|database, tx| database.insert(tx, rig.table, row)));
}

/// Waits for the steps that read a definition and pass it.
fn let_it_compare(rig: &Rig, run: &mut Running) {
    (0..3).for_each(|_| rig.catch_up(run));
}

#[test]
fn a_misread_ddl_stops_every_start_until_the_layout_is_read_again() {
    let rig = Rig::new();
    let run = rig.start();
    add_unnoticed(&rig);
    run.wait().stops(&["CDC-6140", "APP.T", "EXTRA"]);
    rig.command(&["run"]).stops(&["CDC-6140"]);

    rig.command(&["offsets", "set", "--scn", &rig.complete_scn().to_string(), "--yes"]).succeeds();
    insert_with_extra(&rig, 1);
    rig.run();
    assert_eq!(rig.records("T")[0]["after"]["EXTRA"], "extra");
}

#[test]
fn a_table_whose_layout_differs_is_quarantined_until_its_snapshot() {
    let rig = Rig::new();
    let source = "tables = ['APP.*']\non_table_fault = 'quarantine'";
    rig.configure_source(source, &(rig.sim.config(QUICK) + NO_SNAPSHOT));
    let other = rig.sim.with(|database| database.create_table(keyed("OTHER")));
    let mut run = rig.start();
    add_unnoticed(&rig);
    run.wait_for_log("CDC-6140");
    insert_with_extra(&rig, 1);
    rig.sim.with(|database| insert(database, other, 9));
    rig.catch_up(&mut run);
    rig.command(&["snapshot", "APP.T"]).succeeds();
    run.wait_for_log("finished with 1 rows");
    rig.finish(run);
    assert_eq!([rig.changes("T"), rig.changes("OTHER")], [["r1"], ["c9"]]);
    assert_eq!(rig.records("T")[0]["after"]["EXTRA"], "extra");
}

#[test]
fn a_snapshot_that_was_due_before_the_quarantine_also_takes_the_layout_anew() {
    let rig = Rig::new();
    let source = "tables = ['APP.*']\non_table_fault = 'quarantine'";
    rig.configure_source(source, &(rig.sim.config(QUICK) + NO_SNAPSHOT));
    let mut run = rig.start();
    rig.command(&["snapshot", "--pause"]).succeeds();
    rig.command(&["snapshot", "APP.T"]).succeeds();
    run.wait_for_log("snapshot requested");
    add_unnoticed(&rig);
    run.wait_for_log("CDC-6140");
    insert_with_extra(&rig, 1);
    rig.catch_up(&mut run);
    rig.command(&["snapshot", "--resume"]).succeeds();
    run.wait_for_log("finished with 1 rows");
    rig.finish(run);
    assert_eq!(rig.records("T")[0]["after"]["EXTRA"], "extra");
}

#[test]
fn what_the_text_of_a_ddl_does_not_show_is_taken_from_the_dictionary() {
    let rig = Rig::new();
    rig.configure("dictionary = 'none'", NO_SNAPSHOT);
    rig.sim.with(|database| database.alter(rig.table, add("EXTRA")));
    let mut run = rig.start();
    rig.sim.with(|database| database.drop_column_as_unused(rig.table, "NOTE"));
    let_it_compare(&rig, &mut run);
    rig.insert(1);
    rig.finish(run);
    assert_eq!(rig.records("T")[0]["after"]["EXTRA"], "new");
}

#[test]
fn ddl_around_the_reading_of_a_definition_raises_no_alarm_and_an_unchanged_table_is_not_read_again() {
    let rig = Rig::new();
    let mut run = rig.start();
    let (table, mut names) = (rig.table, (0..).map(|number| format!("C{number}")));
    for skipped in 0..4 {
        let name = names.next().unwrap();
        let alter = Fault::before(move |database| {
            database.split_next_ddl();
            database.alter(table, add(&name));
        });
        // A definition is read twice, and then mining goes on.
        let (call, skipped) = if skipped < 2 { (DEFINITIONS, skipped) } else { ("v$logmnr_contents", skipped - 1) };
        rig.sim.inject(alter.on(Call::Execute).matching(call).after(skipped));
        rig.sim.with(|database| database.alter(table, add(&names.next().unwrap())));
        rig.wait(&mut run, "the second DDL has come", || rig.sim.pending_faults() == 0);
        let_it_compare(&rig, &mut run);
    }
    let readings = rig.sim.executions(DEFINITIONS);
    rig.insert(1);
    let_it_compare(&rig, &mut run);
    assert_eq!(rig.sim.executions(DEFINITIONS), readings);
    rig.finish(run);
    assert_eq!(rig.records("T")[0]["after"].as_object().unwrap().len(), 10);
}
