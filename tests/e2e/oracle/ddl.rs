//! Constraints and added defaults, as the dictionary and redo show them.

use orefine_simulator::{Alteration, Column, Guarding, Value as Cell};
use serde_json::json;

use super::*;

fn flat() -> Rig {
    let rig = Rig::new();
    rig.sink.borrow_mut().1 += "\nformat = \"flat\"";
    rig.configure("", NO_SNAPSHOT);
    rig
}

fn shelves(rig: &Rig, table: &str) -> Vec<serde_json::Value> {
    rig.records(table).iter().map(|record| record["SHELF"].clone()).collect()
}

fn add_shelf(database: &mut Database, table: TableId, not_null: bool) {
    let column = Column { not_null, ..Column::new("SHELF", Type::Number(4, 0)) };
    database.alter(table, Alteration::AddWithDefault { column, value: 7.into() });
}

fn set(database: &mut Database, row: RowId, column: &str, value: Cell) {
    database.transact(|database, tx| database.update(tx, row, [(column, value)]));
}

#[test]
fn rows_that_share_an_unvalidated_key_are_not_merged() {
    let rig = flat();
    let table = rig.sim.with(|database| database.create_table(Layout { key_is_unproven: true, ..keyed("U") }));
    let rows = rig.fill(table, [1, 1]);
    let run = rig.start();
    rig.sim.with(|database| rows.iter().for_each(|&row| set(database, row, "NOTE", "changed".into())));
    rig.finish(run);
    let records = rig.records("U");
    assert_ne!(records[0]["ORA_ROW_ID"], records[1]["ORA_ROW_ID"]);
}

#[test]
fn constraints_are_disabled_by_the_names_that_oracle_made_up() {
    let rig = flat();
    let layout = keyed("U").with(Column { not_null: true, ..Column::new("SHELF", Type::Number(4, 0)) });
    let table = rig.sim.with(|database| database.create_table(layout));
    let run = rig.start();
    rig.sim.with(|database| {
        database.alter(table, Alteration::DisableNotNull("SHELF".into()));
        database.alter(rig.table, Alteration::DisableKey);
        insert(database, table, 1);
    });
    rig.fill(rig.table, [1, 1]);
    rig.finish(run);
    assert_eq!(shelves(&rig, "U"), [json!(null)]);
    assert!(rig.records("U")[0].get("ORA_ROW_ID").is_none());
    let twins = rig.records("T");
    assert_ne!(twins[0]["ORA_ROW_ID"], twins[1]["ORA_ROW_ID"]);
}

#[test]
fn an_old_row_has_the_default_of_a_column_that_was_added_later() {
    // A DDL that follows makes LogMiner show the rows before it without names.
    for (not_null, guarding, is_raw) in [
        (true, Guarding::None, false),
        (true, Guarding::None, true),
        (false, Guarding::Shown, false),
        (false, Guarding::Hidden, true),
    ] {
        let rig = flat();
        let table = rig.sim.with(|database| database.create_table(Layout { guarding, ..keyed("U") }));
        let rows = rig.fill(table, [1, 2]);
        rig.run();
        let own = if not_null { 9.into() } else { Cell::Null };
        rig.sim.with(|database| {
            add_shelf(database, table, not_null);
            set(database, rows[0], "SHELF", own);
            rows.iter().for_each(|&row| set(database, row, "NOTE", "changed".into()));
            if is_raw {
                database.alter(table, Alteration::Retype { column: "NOTE".into(), kind: Type::Varchar2(300) });
            }
        });
        rig.run();
        let own = json!(not_null.then_some(9));
        assert_eq!(shelves(&rig, "U"), [own.clone(), own, json!(7)], "{not_null} {guarding:?} {is_raw}");
    }
}
