//! Which keys and NOT NULLs hold, as constraints and indexes come and go.

use super::*;
use crate::transaction::KeyConstraint;

/// The primary key, then the other keys, then after `!` the columns that cannot be NULL.
fn guarantees(catalog: &Catalog) -> String {
    let table = &catalog.tables()[0];
    let names = |key: &Vec<usize>| key.iter().map(|&at| table.columns[at].name.as_str()).collect::<String>();
    let others: Vec<_> = table.unique_keys.iter().map(names).collect();
    let required = (0..table.columns.len()).filter(|&at| !table.columns[at].nullable).collect();
    format!("{}/{}!{}", names(&table.key), others.join(","), names(&required))
}

/// Each statement must mean the same in a script, in redo, and with a restart before it.
#[track_caller]
fn check(columns: &str, statements: &[&str], expected: &str) {
    let create = format!("create table LIB.BOOK ({columns})");
    let is_whole = |sql: &str| ["create", "drop index", "alter index"].iter().any(|start| sql.starts_with(start));
    let statements: Vec<_> = statements
        .iter()
        .map(|sql| if is_whole(sql) { sql.to_string() } else { format!("alter table book {sql}") })
        .collect();
    assert_eq!(guarantees(&scripted(&format!("{create};{}", statements.join(";")))), expected, "in a script");
    let (mut catalog, mut state) = (scripted(&create), StoredState::default());
    for (sql, scn) in statements.iter().zip(1..) {
        save(&mut catalog, &mut state, scn);
        catalog = restart(&state);
        ddl(&mut catalog, scn, sql).unwrap();
    }
    assert_eq!(guarantees(&catalog), expected, "in redo");
}

const KEYED: &str = "A int not null constraint PK primary key, B int constraint NN not null";
const PLAIN: &str = "A int not null, B int";
const ADD: &str = "add constraint pk primary key (a)";
const INDEX: &str = "create unique index u on book (a)";

#[test]
fn a_key_counts_while_it_is_enabled_or_validated() {
    for off in ["disable constraint pk", "disable primary key cascade", "modify constraints pk rely disable novalidate"]
    {
        check(KEYED, &[off], "/!AB");
        for on in ["enable primary key", "enable novalidate constraint pk", "modify primary key enable"] {
            check(KEYED, &[off, on], "A/!AB");
        }
    }
    check(KEYED, &["disable validate constraint pk"], "A/!AB");
    check(KEYED, &["disable constraint pk disable constraint nn"], "/!A");
    check(PLAIN, &["add constraints pk primary key (a) disable novalidate"], "/!A");
    check(PLAIN, &["add constraints pk primary key (a) disable all triggers"], "A/!A");
    check(PLAIN, &["add constraint c check (b > 0) enable constraint u unique (a)"], "/A!A");
    check(PLAIN, &["add unique (a)", "disable unique (a)"], "/!A");
    check(PLAIN, &["add c int not null enable primary key"], "C/!AC");
    check("A int primary key) disable primary key storage (initial 1", &[], "/!");
}

#[test]
fn a_key_that_is_not_validated_needs_a_unique_index() {
    let novalidate = &format!("{ADD} enable novalidate");
    check(PLAIN, &[novalidate], "A/!A");
    check(PLAIN, &[&format!("{ADD} deferrable novalidate")], "/!A");
    check(PLAIN, &[&format!("{ADD} using index (create index i on book (a)) novalidate")], "/!A");
    check(PLAIN, &["create index i on book (a, b)", novalidate], "/!A");
    check(PLAIN, &["create index i on book (a, b)", novalidate, "modify constraint pk validate"], "A/!A");
    check(PLAIN, &["create index i on book (b, a)", novalidate], "A/!A");
}

#[test]
fn an_index_goes_with_its_key_only_if_it_was_made_for_it() {
    check(PLAIN, &[ADD, "drop primary key"], "/!A");
    check(PLAIN, &[ADD, "drop constraints pk keep index"], "/A!A");
    check(PLAIN, &[ADD, "disable constraint pk keep index"], "/A!A");
    check(PLAIN, &[ADD, "drop primary key keep index", "drop index pk"], "/!A");
    check(PLAIN, &["add primary key (a)", "drop primary key keep index", "drop index sys_c0042"], "/!A");
    check(PLAIN, &[INDEX, ADD, "drop primary key"], "/A!A");
    check(PLAIN, &[INDEX, ADD, "drop primary key cascade drop index"], "/!A");
    check(PLAIN, &[INDEX, &format!("{ADD} using index pctfree 10 enable"), "drop primary key"], "/!A");
    check(PLAIN, &["create index i on book (a)", ADD, "drop primary key keep index"], "/!A");
}

#[test]
fn constraints_and_indexes_have_names_of_their_own() {
    let (index, check_of_its_name) = (INDEX, "add constraint u check (b > 0)");
    check(PLAIN, &[index, check_of_its_name, "drop constraint u"], "/A!A");
    check(PLAIN, &[ADD, "alter index pk rename to i", "drop constraint pk"], "/!A");
    check(PLAIN, &[ADD, "rename constraint pk to k", "drop constraint k keep index", "drop index pk"], "/!A");
    check(PLAIN, &[index, "drop index other.u"], "/A!A");
    check(PLAIN, &["create unique index other.u on lib.book (a)", "drop index other.u"], "/!A");
}

#[test]
fn not_null_counts_while_it_is_validated_and_immediate() {
    for off in
        ["modify constraint nn disable", "drop constraint nn", "modify b null", "enable novalidate constraint nn"]
    {
        check(KEYED, &[off], "A/!A");
    }
    check(KEYED, &["disable constraint nn", "enable constraint nn"], "A/!AB");
    check(PLAIN, &["modify b not null initially deferred"], "/!A");
    check(PLAIN, &["modify b default on null 1", "modify b default 2"], "/!A");
}

#[test]
fn a_name_that_oracle_made_up_can_be_that_of_any_constraint_without_one() {
    let unnamed = "A int primary key, B int not null";
    check(unnamed, &["drop constraint sys_c0042"], "/!");
    check(unnamed, &["drop constraint fk_that_the_script_lacks"], "A/!AB");
    check(unnamed, &["rename constraint sys_c0042 to pk"], "A/!AB");
    check(unnamed, &["rename constraint sys_c0042 to pk", "drop constraint pk"], "/!");
    check(unnamed, &["add constraint sys_c0042 check (b > 0)", "drop constraint sys_c0042"], "A/!AB");
    check(KEYED, &["drop constraint sys_c0042"], "A/!AB");
    let load = ["disable constraint sys_c01", "disable constraint sys_c02", "enable constraint sys_c01"];
    check(unnamed, &load, "/!");
    check(unnamed, &[&load[..], &["enable constraint sys_c02"]].concat(), "A/!AB");
}

#[test]
fn a_key_with_a_column_that_is_not_published_is_none() {
    check("A urowid, B int, primary key (B, A)", &[], "/!AB");
    check("A urowid not null unique, B int not null unique", &[], "/B!AB");
    check("A int, B as (A + 1) primary key", &[], "/!");
}

#[test]
fn the_first_unique_key_stays_first_while_it_holds() {
    let columns = "A int unique, B int not null unique";
    check(columns, &["modify a not null"], "/B,A!AB");
    check(columns, &["modify a not null", "drop unique (b)"], "/A!AB");
}

#[test]
fn a_deferrable_key_is_known() {
    let mut catalog = scripted(BOOKS);
    let table = catalog.tables().remove(0);
    let on = |catalog: &Catalog, column: usize| catalog.constraint_on(table.id, &[table.columns[column].id]);
    assert!(matches!([on(&catalog, 0), on(&catalog, 1)], [KeyConstraint::Immediate, KeyConstraint::None]));
    ddl(&mut catalog, 1, "alter table book add unique (title) deferrable").unwrap();
    assert!(matches!(on(&catalog, 1), KeyConstraint::Deferrable));
}
