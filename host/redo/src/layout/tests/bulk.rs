//! Which DDL changes rows without redo, and in which tables.

use super::*;

const SCRIPT: &str = "
    create table LIB.BOOK (ID int primary key);
    create table LIB.STAGE (ID int);
    create table LIB.COPY (ID int primary key, BOOK references BOOK on delete cascade);
    create table LIB.LOAN (COPY references COPY on delete cascade);
    create table LIB.SHELF (N int, ROOM int) cluster BY_ROOM (ROOM);
    create table LIB.DESK (ROOM int) cluster LIB.BY_ROOM (ROOM);";

/// The last statement's changes. Read again after a restart, it must give the same.
#[track_caller]
fn changes(statements: &[&str]) -> String {
    let (mut catalog, mut state, last) = (scripted(SCRIPT), StoredState::default(), statements.len() as u64);
    let follow = |catalog: &mut Catalog, scn: u64| {
        let changes = ddl(catalog, scn, statements[scn as usize - 1]).unwrap().bulk_changes;
        let shown = changes.iter().map(|change| format!("{} {:?}", change.table.name.table, change.kind));
        shown.collect::<Vec<_>>().join(", ")
    };
    let mut found = String::new();
    for scn in 1..=last {
        found = follow(&mut catalog, scn);
        save(&mut catalog, &mut state, scn);
        catalog = restart(&state);
        catalog.define_by_script(SCRIPT, "schema.sql").unwrap();
    }
    assert_eq!(follow(&mut catalog, last), found, "after a restart");
    found
}

#[test]
fn rows_go_or_are_exchanged() {
    for (sql, expected) in [
        ("truncate table book reuse storage", "BOOK Truncated"),
        ("truncate table book cascade", "BOOK Truncated, COPY RowsRemoved, LOAN RowsRemoved"),
        ("truncate cluster by_room", "SHELF Truncated, DESK Truncated"),
        ("truncate cluster other.by_room", ""),
        ("alter table book truncate partition for (1) update indexes", "BOOK RowsRemoved"),
        ("alter table stage drop subpartitions a, b", "STAGE RowsRemoved"),
        ("alter table copy drop partition a", "COPY RowsRemoved, LOAN RowsRemoved"),
        ("alter table stage move including rows where id > 9", "STAGE RowsRemoved"),
        ("alter table book exchange partition a with table stage", "BOOK RowsExchanged, STAGE RowsExchanged"),
        ("alter table other.sales exchange subpartition a with table lib.stage", "STAGE RowsExchanged"),
        ("drop table book", ""),
    ] {
        assert_eq!(changes(&[sql]), expected, "{sql}");
    }
}

#[test]
fn rows_move() {
    for clause in [
        "move online",
        "move partition a tablespace cold",
        "shrink space compact",
        "split partition a at (5)",
        "merge partitions a, b",
        "coalesce partition",
        "add partition",
        "modify partition a shrink space",
        "modify partition a add subpartition b",
        "modify partition by hash (id) partitions 4 online",
    ] {
        assert_eq!(changes(&[&format!("alter table stage {clause}")]), "STAGE RowsMoved", "{clause}");
    }
    for clause in
        ["add partition a values less than (9)", "modify partition a read only", "modify lob (c) (shrink space)"]
    {
        assert_eq!(changes(&[&format!("alter table stage {clause}")]), "", "{clause}");
    }
}

#[test]
fn a_name_is_taken_over() {
    let (drop, flashback) = ("drop table book", "flashback table book to before drop");
    for statements in [
        &[drop, "create table book (id int)"][..],
        &[drop, "rename stage to book"],
        &["rename book to old", "alter table old add n int", "alter table stage rename to book"],
        &[drop, "drop table stage", "flashback table stage to before drop rename to book"],
        &[drop, "rename stage to book", "rename book to stage", flashback],
    ] {
        assert_eq!(changes(statements), "BOOK NameTakenOver", "{statements:?}");
    }
    for statements in [&[drop, flashback][..], &["rename book to tome"], &["create table book (id int)"]] {
        assert_eq!(changes(statements), "", "{statements:?}");
    }
}

#[test]
fn what_precedes_the_start_is_no_change() {
    let mut catalog = scripted(SCRIPT);
    catalog.start_after(Scn(5));
    let mut count = |scn| ddl(&mut catalog, scn, "truncate table book").unwrap().bulk_changes.len();
    assert_eq!([count(5), count(6)], [0, 1]);
}
