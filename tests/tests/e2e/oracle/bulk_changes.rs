//! Bulk changes on a database, whose redo a restart reads more than once.

use orefine_simulator::Alteration;

use super::*;

#[test]
fn a_truncate_stops_until_it_is_ignored_and_is_then_passed_for_good() {
    let rig = Rig::new();
    let other = rig.sim.with(|database| database.create_table(keyed("U")));
    rig.run();
    rig.insert(1);
    // An open transaction has each restart read the redo from before the truncate.
    let open = rig.sim.with(|database| {
        let tx = database.begin();
        database.insert(tx, other, [1.into(), "open".into()]);
        database.alter(rig.table, Alteration::Truncate);
        tx
    });
    rig.insert(2);
    rig.command(&["run"]).stops(&["CDC-7130", "APP.T"]);
    assert_eq!(rig.changes("T"), each("c", [1]));

    rig.configure_source("tables = ['APP.*']\nignore_bulk_changes = ['APP.T']", &(rig.sim.config(QUICK) + NO_SNAPSHOT));
    rig.run();
    rig.configure("", NO_SNAPSHOT);
    rig.sim.with(|database| database.commit(open));
    rig.run();
    assert_eq!((rig.changes("T"), rig.changes("U")), (each("c", [1, 2]), each("c", [1])));
}

#[test]
fn a_ddl_whose_row_is_behind_the_checkpoint_and_whose_commit_is_not_stops_every_start() {
    for (alteration, text, code) in [
        (Alteration::Truncate, "truncate table APP.T", "CDC-7130"),
        (Alteration::Harmless(""), "alter table APP.T drop column NONE", "CDC-6050"),
    ] {
        let rig = Rig::new();
        let run = rig.start();
        rig.insert(1);
        rig.finish(run);
        rig.sim.with(|database| {
            database.split_next_ddl();
            database.alter_as(rig.table, alteration, text.into());
            database.switch_log(1);
        });
        for _ in 0..2 {
            rig.stopped().stops(&[code, "APP.T"]);
        }
    }
}
