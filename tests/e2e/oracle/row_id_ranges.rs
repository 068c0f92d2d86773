//! Snapshots that are cut by ROWID: of tables with no key, and of those whose index gives no order.

use orefine_simulator::{Alteration, Call, Fault, Feature};

use super::*;

/// One block of four rows to a chunk.
const SMALL_CHUNKS: &str = "[source.snapshot]\nchunk_size = \"1KB\"\nconnections = 2\n";

fn rows_sent(rig: &Rig) -> Option<u64> {
    let offsets = rig.offsets();
    offsets["snapshots"]["unfinished"].as_array()?.iter().find(|table| table[0] == "APP.HEAP")?[1].as_u64()
}

fn sorted(mut changes: Vec<String>) -> Vec<String> {
    changes.sort_by_key(|change| change[1..].parse::<i64>().unwrap());
    changes
}

#[test]
fn commits_go_on_while_a_keyless_table_is_read_and_none_overtakes_its_row() {
    let rig = Rig::new();
    let heap = rig.sim.with(|database| database.create_table(Layout { partitions: 3, ..keyless("HEAP") }));
    let rows = rig.fill(heap, 0..1200);
    // At this rate the table would take minutes.
    rig.configure("", &format!("{SMALL_CHUNKS}rate_limit = \"150B\"\n"));
    let mut run = rig.start();
    rig.wait(&mut run, "the snapshot is under way", || rows_sent(&rig) > Some(0));
    rig.insert(1);
    rig.sim.with(|database| {
        insert(database, heap, 1200);
        database.transact(|database, tx| database.delete(tx, rows[1198]));
        database.transact(|database, tx| database.update(tx, rows[601], [("NOTE", "changed".into())]));
    });
    rig.catch_up(&mut run);
    assert!(rows_sent(&rig).is_some_and(|sent| sent < 600), "the commits did not wait for the table");
    drop(run);

    rig.sim.with(|database| database.transact(|database, tx| database.delete(tx, rows[902])));
    rig.configure("", "");
    rig.run();
    assert_eq!(rig.changes("T").last().unwrap()[1..], *"1");
    let changes = rig.changes("HEAP");
    let (read, mined): (Vec<_>, Vec<_>) = changes.iter().cloned().partition(|change| change.starts_with('r'));
    assert_eq!(mined, ["c1200", "d1198", "u601", "d902"]);
    assert_eq!(sorted(read), each("r", 0..1200));
    let place = |change: &str| changes.iter().position(|other| other == change).unwrap();
    assert!(place("r1198") < place("d1198") && place("r601") < place("u601") && place("r902") < place("d902"));
    assert_eq!(rig.sim.executions("ROW_NUMBER"), 0);
}

fn rig_with(features: &[Feature]) -> Rig {
    let rig = Rig::new();
    rig.fill(rig.table, (0..60).rev());
    rig.sim.with(|database| features.iter().for_each(|feature| database.add_feature(rig.table, feature.clone())));
    rig.configure("", SMALL_CHUNKS);
    rig
}

#[test]
fn a_key_whose_index_has_no_order_is_not_read_in_order() {
    for index in [Feature::ReverseKeyIndex, Feature::HashPartitionedIndex] {
        let rig = rig_with(&[index]);
        rig.run();
        assert_eq!(sorted(rig.changes("T")), each("r", 0..60));
        assert_eq!(rig.sim.executions("ORDER BY \"ID\""), 0);
        assert!(rig.sim.executions("ROWID <=") >= 15);
    }
}

#[test]
fn rows_that_can_move_are_read_by_their_key_whatever_its_index() {
    let rig = rig_with(&[Feature::ReverseKeyIndex, Feature::RowMovement]);
    rig.run();
    assert_eq!(rig.changes("T"), each("r", 0..60));
}

#[test]
fn a_keyed_table_that_is_moved_meanwhile_is_read_again() {
    let rig = rig_with(&[Feature::ReverseKeyIndex]);
    let table = rig.table;
    let moves = Fault::before(move |database| database.alter(table, Alteration::Move));
    rig.sim.inject(moves.on(Call::Execute).matching("ROWID <=").after(6));
    let log = rig.run().stderr;
    assert!(log.contains("have got new ROWIDs"), "{log}");
    let mut changes = sorted(rig.changes("T"));
    changes.dedup();
    assert_eq!(changes, each("r", 0..60));
}
