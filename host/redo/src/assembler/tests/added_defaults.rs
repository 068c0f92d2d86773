//! Rows that are older than a column which was added with a default.

use super::*;

fn add(column: &str) -> Row {
    row(DDL, "T", 0, &format!("alter table t add ({column})"))
}

/// An update of V in the row 1, with more conditions.
fn named(conditions: &str) -> Row {
    row(UPDATE, "T", 1, &format!("update `S`.`T` set `V` = 'b' where `K` = '1' and {conditions}"))
}

fn raw(conditions: &str) -> Row {
    let sql = format!("update `S`.`T` set `COL 2` = HEXTORAW('62') where `COL 1` = HEXTORAW('c102') and {conditions}");
    row(UPDATE, "T", 1, &sql)
}

/// The last row's change. It must be the same if a restart comes before that row.
#[track_caller]
fn last_change(rows: &[Row]) -> String {
    let (last, earlier) = rows.split_last().unwrap();
    let mut first = Run::new(|_| {});
    earlier.iter().for_each(|row| first.push(&[row.clone(), commit()]).unwrap());
    first.pass();
    let mut second = Run { pushed: first.pushed, ..Run::from(&first.state(), |_| {}).unwrap() };
    let [straight, restarted] = [&mut first, &mut second].map(|run| {
        run.push(&[last.clone(), commit()]).unwrap();
        run.changes().pop().unwrap()
    });
    assert_eq!(straight, restarted, "after a restart");
    straight
}

#[test]
fn null_in_a_required_column_is_the_default_that_it_was_added_with() {
    let added = add("n number(4,1) default 6.95 not null");
    assert_eq!(last_change(&[added.clone(), named("`N` IS NULL")]), "u T 1 b 7");
    assert_eq!(last_change(&[added.clone(), raw("`COL 3` IS NULL")]), "u T 1 b 7");
    let short = row(DELETE, "T", 1, "delete from `S`.`T` where `COL 1` = HEXTORAW('c102') and `COL 2` IS NULL");
    assert_eq!(last_change(&[added.clone(), short]), "d T 1 NULL 7");
    for later in ["9", "null"] {
        let modify = row(DDL, "T", 0, &format!("alter table t modify n default {later}"));
        assert_eq!(last_change(&[added.clone(), modify, named("`N` IS NULL")]), "u T 1 b 7");
    }
    assert_eq!(last_change(&[add("n char(3) default 'x' not null"), named("`N` IS NULL")]), "u T 1 b x  ");
}

#[test]
fn a_lob_call_on_an_old_row_has_the_default_too() {
    let added = row(DDL, "L", 0, "alter table l add (n int default 7 not null)");
    let select =
        "DECLARE loc_c CLOB; BEGIN select `C` into loc_c from `S`.`L` where `K` = '1' and `N` IS NULL for update;";
    let rows = [added, commit(), row(LOB_LOCATOR, "L", 1, select), super::lobs::write(1, "a"), commit()];
    let mut run = Run::new(|_| {});
    run.push(&rows).unwrap();
    assert_eq!(run.changes(), ["u L 1 ? ? ? 7"]);
}

#[test]
fn a_default_that_only_the_database_knows_is_not_in_redo() {
    for column in ["n date default sysdate not null", "n varchar2(30) default user"] {
        assert_eq!(last_change(&[add(column), named("`N` IS NULL")]), "u T 1 b ?");
    }
}

#[test]
fn the_guard_tells_an_old_row_from_a_null() {
    let after_two = |row| last_change(&[add("m int default 6"), add("n int default 7"), row]);
    for (guard, expected) in
        [("IS NULL", "u T 1 b 6 7"), ("= HEXTORAW('01')", "u T 1 b NULL 7"), ("= HEXTORAW('03')", "u T 1 b NULL NULL")]
    {
        assert_eq!(after_two(raw(&format!("`COL 3` {guard} and `COL 4` IS NULL and `COL 5` IS NULL"))), expected);
        assert_eq!(after_two(named(&format!("`M` IS NULL and `N` IS NULL and `SYS_NC00003$` {guard}"))), expected);
    }
    assert_eq!(after_two(raw("`COL 3` = HEXTORAW('c102') and `COL 4` IS NULL")), "u T 1 b 1 NULL");
}

#[test]
fn without_the_guard_null_is_the_default_until_a_row_is_given_null() {
    let (added, old) = (add("n int default 7"), named("`N` IS NULL"));
    assert_eq!(last_change(&[added.clone(), old.clone()]), "u T 1 b 7");
    let set_to_null = update("T", 1, "`N` = NULL");
    assert_eq!(last_change(&[added.clone(), set_to_null.clone()]), "u T 1 ? NULL");
    assert_eq!(last_change(&[added, set_to_null, old]), "u T 1 b NULL");
}
