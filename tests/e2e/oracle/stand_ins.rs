//! What LogMiner writes in place of a large value, and for the undo of a chained row.

use super::*;

#[test]
fn a_stand_in_is_never_published() {
    let rig = Rig::new();
    let (wide, long) = rig.sim.with(|database| {
        let wide = database.create_table(keyed("WIDE").column("BODY", Type::Varchar2(2000)));
        (wide, database.create_table(keyed("LONGS").column("BODY", Type::Long)))
    });
    let (run, text) = (rig.start(), "€".repeat(1500));
    rig.sim.with(|database| {
        database.transact(|database, tx| {
            database.insert(tx, wide, [1.into(), "LM_EMPTY_STRING".into(), text.as_str().into()]);
            let row = database.insert(tx, long, [1.into(), "LONG DATA".into(), "short".into()]);
            database.update(tx, row, [("BODY", text.repeat(3).as_str().into())]);
        })
    });
    rig.finish(run);
    let after = |table| rig.records(table).iter().map(|record| record["after"].clone()).collect::<Vec<_>>();
    assert_eq!(after("WIDE"), [serde_json::json!({"ID": 1, "NOTE": "LM_EMPTY_STRING", "BODY": text})]);
    let longs = after("LONGS");
    assert_eq!((longs.len(), &longs[0]["BODY"], &longs[1]["NOTE"]), (2, &"short".into(), &"LONG DATA".into()));
    // Redo has only the stand-in of this one, so it is reselected.
    assert_eq!(longs[1]["BODY"], text.repeat(3));
}

#[test]
fn updates_of_chained_rows_that_are_rolled_back_are_left_out() {
    let rig = Rig::new();
    let (rows, run) = (rig.fill(rig.table, 1..=2), rig.start());
    rig.sim.with(|database| {
        database.transact(|database, tx| {
            database.update(tx, rows[0], [("NOTE", "stays".into())]);
            let savepoint = database.savepoint(tx);
            rows.iter().for_each(|&row| database.update(tx, row, [("NOTE", "undone".into())]));
            database.rollback_chained_rows_to(tx, savepoint);
        })
    });
    rig.finish(run);
    let notes: Vec<_> = rig.records("T").iter().map(|record| record["after"]["NOTE"].clone()).collect();
    assert_eq!(notes, ["stays"]);
}
