use super::*;
use crate::codes::*;

fn bad() -> Row {
    row(INSERT, "T", 2, "insert into `S`.`T`(`K`,`V`) values ('secret','b')")
}

#[test]
fn a_bad_row_stops_only_if_it_commits_and_then_none_of_its_transaction_is_sent() {
    assert_eq!(
        committed(&[bad().by(2), rollback().by(2), bad(), delete("T", 2).undo(), insert("T", 1, "a")]),
        ["c T 1 a"]
    );

    let mut run = Run::new(|options| options.database.rows_are_ordered = true);
    let error =
        run.push(&[insert("U", 1, "a"), bad(), insert("U", 2, "b").by(2), commit().by(2), commit()]).unwrap_err();
    assert_eq!((error.code(), error.table()), (Some(Code::UNDECODABLE), Some(&TableName::new("S", "T"))));
    assert!(error.place().unwrap().ends_with("RS_ID 0x000001.00000001.0010, SSN 0, column K"), "{error}");
    assert!(!error.to_string().contains("secret"));
    assert!(run.push(&[insert("U", 3, "c"), commit()]).is_err());
    assert_eq!(run.changes(), ["c U 2 b"]);
    assert_eq!(checkpoint(&run.batches()[0]).threads[0].resume, address(0));
}

#[test]
fn a_statement_that_breaks_off_or_never_ends_is_a_fault() {
    let piece = Row { continues: true, ..insert("T", 1, "a") };
    assert!(fault(std::slice::from_ref(&piece)).cause().contains("continued"));
    let huge = Row { sql: vec![b' '; 33 << 20], ..piece };
    assert_eq!(fault(&[huge.clone(), Row { continues: false, ..huge }]).code(), Some(TOO_LARGE));
}

#[test]
fn missing_redo_and_rows_without_an_address_stop_at_once_even_under_quarantine() {
    let (missing, change) = (row(MISSING_SCN, "", 0, ""), insert("T", 1, "a"));
    let unplaced = RedoRow { rs_id: Some(RedoAddress::NONE), ..change.as_redo(0) };
    for row in [missing.as_redo(0), unplaced, RedoRow { status: 1291, ..change.as_redo(0) }] {
        let mut run = Run::with_outlet(|options| options.quarantine = true);
        let error = run.assembler.row(&row, &mut run.outlet).unwrap_err();
        assert_eq!(error.code(), Some(Code::CORRUPTION));
    }
}

#[test]
fn a_quarantine_outlasts_a_restart_until_a_snapshot() {
    let mut run = Run::with_outlet(|options| options.quarantine = true);
    run.push(&[insert("T", 1, "a"), bad(), insert("U", 1, "a"), commit()]).unwrap();
    run.pass();
    assert_eq!(run.changes(), ["c U 1 a"]);
    let events = &run.batches()[0].events;
    assert!(events[0].kind == "quarantine" && events[0].detail.contains("CDC-3001"), "{events:?}");

    let mut run = Run { pushed: 4, ..Run::from(&run.state(), |_| {}).unwrap() };
    run.push(&[bad(), insert("T", 3, "c"), commit()]).unwrap();
    assert_eq!(run.outlet.quarantined(), [TableName::new("S", "T")]);
    run.outlet.snapshot(rows::chunk(&run, "T", "3")).unwrap();
    run.push(&[insert("T", 4, "d"), commit()]).unwrap();
    assert_eq!(run.changes(), ["r T 3 NULL", "c T 4 d"]);
    assert!(run.batches()[0].state.contains(&StateRecord::deletion("quarantine/S.T")));
}

#[test]
fn a_full_spill_file_names_the_largest_transactions() {
    let mut run = Run::new(|options| {
        (options.buffer.memory, options.buffer.spill_limit) = (Size(0), Size(1000));
        options.spill = Spill::open(&options.buffer, "tests", Arc::default()).unwrap();
    });
    run.push(&[insert("T", 1, "a").by(2)]).unwrap();
    let error = run.push(&vec![insert("T", 1, "a"); 10]).unwrap_err();
    assert_eq!(error.code(), Some(SPILL_FULL));
    assert!(
        error.cause().contains("largest open transactions are 0.1.7 (") && error.cause().contains(", 0.2.7 ("),
        "{error}"
    );
}

#[test]
fn a_released_orphan_frees_its_redo() {
    let mut run = Run::new(|_| {});
    run.push(&[insert("T", 1, "a")]).unwrap();
    run.pass();
    assert_eq!(checkpoint(&run.batches()[0]).threads[0].resume, address(0));
    run.assembler.release_orphan(run.assembler.open_transactions()[0].id).unwrap();
    let state = run.state();
    assert_eq!(Checkpoint::read(&state).unwrap().unwrap().threads[0].resume, address(1));
}

#[test]
fn another_database_or_incarnation_is_a_stop() {
    let state = Run::new(|_| {}).state();
    for identity in
        [DatabaseIdentity { id: "9".into(), incarnation: 0 }, DatabaseIdentity { id: "".into(), incarnation: 9 }]
    {
        let error = Run::from(&state, |options| options.database.identity = identity).err().unwrap();
        assert_eq!(error.code(), Some(OTHER_DATABASE));
    }
}

#[test]
fn a_ddl_in_pieces_that_is_not_understood_stops_a_restart_too() {
    let ordered = |options: &mut Options| options.database.rows_are_ordered = true;
    let rows = [Row { continues: true, ..row(DDL, "T", 0, "alter table T drop ") }, row(DDL, "T", 0, "column NONE")];
    let mut run = Run::new(ordered);
    let error = run.push(&rows).unwrap_err();
    let state = run.state();
    assert_eq!(Checkpoint::read(&state).unwrap().unwrap().threads[0].resume, address(0));
    assert_eq!(Run::from(&state, ordered).unwrap().push(&rows).unwrap_err().code(), error.code());
}

#[test]
fn unfinished_statements_keep_to_the_budget_and_come_back_whole() {
    let mut run = Run::new(|options| options.buffer.memory = Size(40_000));
    let piece = |by: u32, sql: &str, continues| Row { continues, ..row(INSERT, "T", by, sql).by(by) };
    let text = |by: u32, round: u32| format!("{:01000}", by * 100 + round);
    for by in 1..=50 {
        run.push(&[piece(by, &format!("insert into `S`.`T`(`K`,`V`) values ('{by}','"), true)]).unwrap();
    }
    for (round, by) in (0..20).flat_map(|round| (1..=50).map(move |by| (round, by))) {
        run.push(&[piece(by, &text(by, round), true)]).unwrap();
        assert!(run.assembler.pieces.memory() <= 10_000);
    }
    (1..=50).try_for_each(|by| run.push(&[piece(by, "')", false), commit().by(by)])).unwrap();
    let expected = (1..=50).map(|by| format!("c T {by} {}", (0..20).map(|round| text(by, round)).collect::<String>()));
    assert!(run.changes().into_iter().eq(expected));
}
