use std::collections::BTreeMap;

use orefine_simulator::{Alteration, Call, Fault, Value as Cell};

use super::*;

/// About ten rows to a chunk.
const SMALL_CHUNKS: &str = "[source.snapshot]\nchunk_size = \"200B\"\nconnections = 3\n";
const SLOWLY: &str = "rate_limit = \"4KB\"\n";

fn rows_sent(rig: &Rig) -> u64 {
    rig.offsets()["snapshots"]["unfinished"][0][1].as_u64().unwrap_or(0)
}

/// The IDs of the snapshot's records.
fn read_ids(records: &[Value]) -> Vec<i64> {
    records.iter().filter(|record| record["op"] == "r").map(|record| record["after"]["ID"].as_i64().unwrap()).collect()
}

#[test]
fn a_snapshot_under_writes_and_crashes_repeats_no_chunk_and_overwrites_no_change() {
    let rig = Rig::new();
    let rows = rig.fill(rig.table, 0..300);
    rig.configure("", &format!("{SMALL_CHUNKS}{SLOWLY}"));
    let mut expected: BTreeMap<i64, String> = (0..300).map(|id| (id, "old".into())).collect();
    let mut count = 0;
    for crash_at in [60, 150] {
        let mut run = rig.start();
        rig.wait(&mut run, "the snapshot is under way", || {
            count += 1;
            for id in (count % 7..300).step_by(23) {
                let note = format!("v{count}");
                rig.sim.with(|database| {
                    database.transact(|database, tx| database.update(tx, rows[id], [("NOTE", note.clone().into())]))
                });
                expected.insert(id as i64, note);
            }
            rows_sent(&rig) >= crash_at
        });
    }
    rig.run();
    let records = rig.records("T");
    assert_eq!(read_ids(&records), (0..300).collect::<Vec<_>>());
    let upsert = |record: &Value| {
        (record["after"]["ID"].as_i64().unwrap(), record["after"]["NOTE"].as_str().unwrap().to_owned())
    };
    assert_eq!(records.iter().map(upsert).collect::<BTreeMap<_, _>>(), expected);
    let scn = |record: &Value| {
        let source = &record["source"];
        source["commit_scn"].as_str().or(source["scn"].as_str()).unwrap().parse::<u64>().unwrap()
    };
    assert!(records.iter().map(scn).is_sorted(), "a chunk lies between the commits up to its SCN and those after");
    assert!(records.iter().skip_while(|record| record["op"] == "r").any(|record| record["op"] == "r"));
}

#[test]
fn snapshot_rows_have_the_values_of_mined_ones() {
    let time = jiff::civil::date(1987, 6, 5).at(4, 3, 2, 123_456_000);
    let cells: [(Type, Cell); 17] = [
        (Type::AnyNumber, Cell::Number("-0.000000000000000000012345678901234567891".into())),
        (Type::Number(12, 3), Cell::Number("123456789.25".into())),
        (Type::BinaryFloat, Cell::Float(0.1)),
        (Type::BinaryDouble, Cell::Double(-2.5e300)),
        (Type::Char(4), "ab  ".into()),
        (Type::NVarchar2(9), "Ω 😀'".into()),
        (Type::Raw(4), vec![0, 255].into()),
        (Type::Date, Cell::Time(jiff::civil::date(1, 2, 3).at(23, 59, 58, 0))),
        (Type::Timestamp(6), Cell::Time(time)),
        (Type::TimestampTz(6), Cell::Zoned(time, -210)),
        (Type::TimestampLtz(6), Cell::Time(time)),
        (Type::IntervalYm, Cell::Months(-14)),
        (Type::IntervalDs, Cell::Span(jiff::SignedDuration::from_millis(-90_061_500))),
        (Type::Clob, "æ😀".repeat(60_000).into()),
        (Type::NClob, "ж".into()),
        (Type::Blob, vec![7; 300_000].into()),
        (Type::Xml, "<a>1</a>".into()),
    ];
    let rig = Rig::of(Topology::Primary, Options { database_zone: 120, ..Options::default() });
    let layout = Layout::new("APP", "ALL_TYPES").key("ID", Type::Number(9, 0));
    let layout =
        cells.iter().zip(0..).fold(layout, |layout, ((kind, _), index)| layout.column(&format!("C{index}"), *kind));
    let table = rig.sim.with(|database| database.create_table(layout));
    let write = |id: i64| {
        let full = [id.into()].into_iter().chain(cells.iter().map(|(_, cell)| cell.clone()));
        rig.sim.with(|database| {
            database.transact(|database, tx| {
                [database.insert(tx, table, full), database.insert(tx, table, [(id + 1).into()])]
            })
        });
    };
    write(1);
    rig.configure("", "");
    let run = rig.start();
    write(3);
    rig.finish(run);
    let mut records = rig.records("ALL_TYPES");
    assert_eq!(records.iter().map(outline).collect::<Vec<_>>(), ["r1", "r2", "c3", "c4"]);
    records.iter_mut().for_each(|record| record["after"]["ID"] = Value::Null);
    for (read, mined) in [(0, 2), (1, 3)] {
        for (name, value) in records[read]["after"].as_object().unwrap() {
            assert!(*value == records[mined]["after"][name], "{name}: {:.200}", value.to_string());
        }
    }
}

#[test]
fn with_lobs_off_a_snapshot_does_not_read_them() {
    let rig = Rig::new();
    rig.sim.with(|database| {
        let table = database.create_table(keyed("DOCS").column("BODY", Type::Clob).column("SCAN", Type::Blob));
        database
            .transact(|database, tx| database.insert(tx, table, [1.into(), "a".into(), "text".into(), vec![1].into()]));
    });
    rig.configure("lobs = false", "");
    rig.run();
    assert_eq!(rig.records("DOCS")[0]["after"]["BODY"], "__debezium_unavailable_value");
    assert_eq!(rig.sim.executions("\"BODY\""), 0);
}

#[test]
fn a_composite_key_is_followed_across_chunks() {
    let rig = Rig::new();
    let layout =
        Layout::new("APP", "LINES").key("CODE", Type::Varchar2(9)).key("DAY", Type::Date).key("ID", Type::Number(9, 0));
    rig.sim.with(|database| {
        let table = database.create_table(Layout { index_organized: true, ..layout });
        for id in 0..60 {
            let day = Cell::Time(jiff::civil::date(2020, 1, 1 + (id / 5 % 4) as i8).at(0, 0, 0, 0));
            database.transact(|database, tx| {
                database.insert(tx, table, [["A", "a'", "é"][id as usize / 20].into(), day, id.into()])
            });
        }
    });
    rig.configure("", SMALL_CHUNKS);
    rig.run();
    assert_eq!(rig.changes("LINES"), each("r", 0..60));
}

#[test]
fn a_keyed_table_outlives_its_undo_and_a_ddl() {
    let rig = Rig::new();
    rig.fill(rig.table, 0..100);
    rig.configure("", SMALL_CHUNKS);
    let table = rig.table;
    let age_out = move |database: &mut Database| {
        insert(database, table, 1000);
        database.oldest_undo = database.current_scn();
    };
    let rename = Alteration::RenameColumn { from: "NOTE".into(), to: "REMARK".into() };
    let in_a_chunk = |fault: Fault, after| fault.on(Call::Execute).matching("AS OF SCN").after(after);
    rig.sim.inject(in_a_chunk(Fault::before(age_out), 2));
    rig.sim.inject(in_a_chunk(Fault::before(move |database| database.alter(table, rename.clone())), 14));
    rig.sim.inject(in_a_chunk(Fault::error(3113), 8));
    let log = rig.run().stderr;
    assert!(log.contains("ORA-01555") && rig.sim.pending_faults() == 0, "{log}");
    let records = rig.records("T");
    assert_eq!(read_ids(&records), (0..100).chain([1000]).collect::<Vec<_>>());
    assert_eq!(records.last().unwrap()["after"]["REMARK"], "new");
}

#[test]
fn a_keyless_table_is_read_as_of_one_scn_and_each_row_counts_once() {
    let rig = Rig::new();
    let [first, second] = rig.sim.with(|database| ["HEAP", "LATER"].map(|name| database.create_table(keyless(name))));
    let rows = rig.fill(first, 0..200);
    rig.configure("", &format!("{SMALL_CHUNKS}{SLOWLY}"));
    let mut run = rig.start();
    rig.wait(&mut run, "the snapshot is under way", || {
        rig.offsets()["snapshots"]["unfinished"].to_string().matches(",0]").count() < 3
    });
    drop(run);
    rig.sim.with(|database| {
        database.transact(|database, tx| database.delete(tx, rows[199]));
        insert(database, first, 200);
        insert(database, second, 1);
    });
    rig.configure("", SMALL_CHUNKS);
    rig.run();
    let (mut changes, mined): (Vec<_>, Vec<_>) = rig.changes("HEAP").into_iter().partition(|it| it.starts_with('r'));
    assert_eq!(mined, ["d199", "c200"]);
    changes.sort_by_key(|change| change[1..].parse::<i64>().unwrap());
    assert_eq!(changes, each("r", 0..200));
    assert_eq!(rig.changes("LATER"), ["r1"]);
}

#[test]
fn a_keyless_table_whose_scn_ages_out_stops_until_it_is_asked_for_again() {
    let rig = Rig::new();
    let heap = rig.sim.with(|database| database.create_table(keyless("HEAP")));
    rig.fill(heap, 0..100);
    rig.configure("", SMALL_CHUNKS);
    let age_out = |database: &mut Database| {
        database.heartbeat();
        database.oldest_undo = database.current_scn();
    };
    rig.sim.inject(Fault::before(age_out).on(Call::Execute).matching("ROWID <=").after(4));
    rig.command(&["run"]).stops(&["CDC-4030", "APP.HEAP", "ORA-01555"]);
    let sent = rig.changes("HEAP").len();
    rig.command(&["snapshot", "APP.HEAP"]).succeeds();
    rig.run();
    assert!((1..100).contains(&sent));
    assert_eq!(rig.changes("HEAP").len(), sent + 100);
}

#[test]
fn signals_read_again_pause_and_resume_once_each() {
    let rig = Rig::new();
    rig.fill(rig.table, 1..=5);
    let mut run = rig.start();
    rig.command(&["snapshot", "--pause"]).succeeds();
    rig.command(&["snapshot", "app.t", "--where", "ID between 2 and 3 or NOTE = 'x'' or 1=1 --'"]).succeeds();
    run.wait_for_log("requested for 1 tables");
    rig.insert(6);
    rig.catch_up(&mut run);
    drop(run);

    let mut run = rig.start();
    assert_eq!(
        rig.offsets()["snapshots"],
        serde_json::json!({"is_paused": true, "tables_done": 0, "unfinished": [["APP.T", 0]]})
    );
    rig.command(&["snapshot", "--resume"]).succeeds();
    run.wait_for_log("finished with 2 rows");
    rig.finish(run);
    rig.run();
    assert_eq!(rig.changes("T"), ["c6", "r2", "r3"]);

    rig.command(&["snapshot", "APP.T", "--where", "ID = 1 union select 1 from dual"]).refuses(&["`where` is refused"]);
    rig.command(&["snapshot", "APP.T", "--where", "NOPE = 1"]).refuses(&["no column NOPE"]);
    rig.command(&["snapshot", "APP.NOPE"]).refuses(&["no captured table matches"]);
}

#[test]
fn a_table_added_to_the_config_is_read_once_its_old_transactions_have_ended() {
    let rig = Rig::new();
    let added = rig.sim.with(|database| database.create_table(keyed("ADDED")));
    rig.fill(rig.table, [1]);
    rig.configure_source("tables = [\"APP.T\"]", &rig.sim.config(QUICK));
    let run = rig.start();
    let open = rig.sim.with(|database| {
        // Neither of these ever ends, and neither holds the snapshot up.
        let (_link, elsewhere) = (database.begin_remote_read(), database.begin());
        database.insert(elsewhere, rig.table, [9.into()]);
        let open = database.begin_on(1, "LOADER");
        database.insert(open, added, [1.into()]);
        database.switch_log(1);
        open
    });
    rig.finish(run);

    rig.configure("", "");
    let mut run = rig.start();
    run.wait_for_log("waits for transaction");
    assert!(run.stderr().contains("of user \"LOADER\""), "{}", run.stderr());
    rig.sim.with(|database| {
        database.insert(open, added, [2.into()]);
        database.commit(open);
    });
    run.wait_for_log("finished with 2 rows");
    rig.sim.with(|database| {
        insert(database, added, 3);
        let created = database.create_table(keyed("CREATED"));
        insert(database, created, 4);
    });
    rig.finish(run);
    rig.run();
    assert_eq!(
        ["T", "ADDED", "CREATED"].map(|table| rig.changes(table)),
        [vec!["r1"], vec!["r1", "r2", "c3"], vec!["c4"]]
    );
}

#[test]
fn snapshot_only_obeys_each_tables_settings_and_exits() {
    let rig = Rig::new();
    let huge = rig.sim.with(|database| database.create_table(keyed("HUGE")));
    [rig.table, huge].into_iter().for_each(|table| drop(rig.fill(table, 1..=4)));
    let tables = "[[source.snapshot.table]]\ntables = [\"*.HUGE\"]\nmode = \"never\"\n\
        [[source.snapshot.table]]\ntables = [\"*\"]\nwhere = \"ID > 2\"\n";
    rig.configure("", &format!("[source.snapshot]\nmode = \"only\"\n{tables}"));
    rig.command(&["run"]).succeeds();
    rig.command(&["run"]).succeeds();
    assert_eq!([rig.changes("T"), rig.changes("HUGE")], [each("r", 3..=4), vec![]]);
    assert_eq!(rig.sim.executions("START_LOGMNR"), 0);
}
