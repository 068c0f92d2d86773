//! What the text of statements and scripts means.

use orefine_model::{ColumnDefault, Moment};

use super::*;
use crate::layout::codes::{DDL_NOT_UNDERSTOOD, LAYOUT_UNKNOWN};

fn after(statements: &[&str]) -> Arc<Layout> {
    let mut catalog = scripted(BOOKS);
    for (sql, scn) in statements.iter().zip(1..) {
        ddl(&mut catalog, scn, sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    }
    layout_at(&mut catalog, 100, "BOOK")
}

#[test]
fn types_in_every_spelling() {
    for (written, read) in [
        ("number", "NUMBER"),
        ("NUMBER(*)", "NUMBER"),
        ("number( * , 2 )", "NUMBER(38,2)"),
        ("number(5,-2)", "NUMBER(5,-2)"),
        ("decimal", "NUMBER(38,0)"),
        ("numeric(7)", "NUMBER(7,0)"),
        ("smallint", "NUMBER(38,0)"),
        ("double precision", "FLOAT(126)"),
        ("real", "FLOAT(63)"),
        ("char", "CHAR(1)"),
        ("character varying(7 char)", "VARCHAR2(7)"),
        ("national char varying(7)", "NVARCHAR2(7)"),
        ("timestamp with local time zone", "TIMESTAMP(6) WITH LOCAL TIME ZONE"),
        ("timestamp (0) with time zone", "TIMESTAMP(0) WITH TIME ZONE"),
        ("interval year (3) to month", "INTERVAL YEAR TO MONTH"),
        ("interval day(2) to second(9)", "INTERVAL DAY TO SECOND(9)"),
        ("long raw", "LONG RAW"),
        ("\"SYS\".\"XMLTYPE\"", "XMLTYPE"),
        ("mdsys.sdo_geometry", "MDSYS.SDO_GEOMETRY"),
        ("vector(3, float32)", "VECTOR"),
    ] {
        let catalog = scripted(&format!("create table T (C {written} null)"));
        assert_eq!(described(&catalog.tables()[0]), format!("C {read}"));
    }
}

#[test]
fn columns_are_added_changed_and_removed() {
    for (sql, columns) in [
        ("alter table book add isbn char(13)", "TITLE VARCHAR2(40), PRICE NUMBER(6,2), ISBN CHAR(13)"),
        ("ALTER TABLE lib . \"BOOK\" -- it's (\n DROP (title, price) CASCADE CONSTRAINTS CHECKPOINT 250;", ""),
        ("alter table book set unused column title online", "PRICE NUMBER(6,2)"),
        ("alter table book rename column title to \"Tïtle 2\"", "Tïtle 2 VARCHAR2(40), PRICE NUMBER(6,2)"),
        (
            "alter table book modify (title not null, price number(8,2) default 0)",
            "TITLE VARCHAR2(40)!, PRICE NUMBER(8,2)",
        ),
        ("alter table book modify title not null novalidate", "TITLE VARCHAR2(40), PRICE NUMBER(6,2)"),
        ("alter table book modify price default on null 1 modify title clob", "TITLE CLOB, PRICE NUMBER(6,2)!"),
        (
            "alter table book add (overflow date, gross as (price * 1.2), note clob) lob (note) store as securefile (cache)",
            "TITLE VARCHAR2(40), PRICE NUMBER(6,2), OVERFLOW DATE, NOTE CLOB",
        ),
        ("alter table book add partition number", "TITLE VARCHAR2(40), PRICE NUMBER(6,2), PARTITION NUMBER"),
        (
            "alter table book add shelf int default case when 1 is not null then 2 end references shelf on delete set null",
            "TITLE VARCHAR2(40), PRICE NUMBER(6,2), SHELF NUMBER(38,0)",
        ),
        ("alter table book add （a date，b date）", "TITLE VARCHAR2(40), PRICE NUMBER(6,2), A DATE, B DATE"),
        (
            "alter table book add (sequel references book, cost, foreign key (cost) references lib.book (price))",
            "TITLE VARCHAR2(40), PRICE NUMBER(6,2), SEQUEL NUMBER(9,0), COST NUMBER(6,2)",
        ),
        (
            "alter table book add (constraints date, references date, domain date, policy date)",
            "TITLE VARCHAR2(40), PRICE NUMBER(6,2), CONSTRAINTS DATE, REFERENCES DATE, DOMAIN DATE, POLICY DATE",
        ),
        (
            "alter table book nologging add (n nchar(2) default q'[',)]' constraint nn not null check (n is not null))",
            "TITLE VARCHAR2(40), PRICE NUMBER(6,2), N NCHAR(2)!",
        ),
    ] {
        let table = &after(&[sql]).table;
        assert_eq!(described(table).trim_start_matches("ID NUMBER(9,0)*").trim_start_matches(", "), columns, "{sql}");
    }
}

#[test]
fn statements_that_change_no_column_keep_the_version() {
    let layout = after(&[
        "alter table book add supplemental log data (all) columns",
        "alter table book drop supplemental log data (primary key) columns",
        "alter table book add constraint c check (price > 0) enable novalidate",
        "alter table book add foreign key (id) references shelf (id) on delete cascade",
        "alter table book drop constraint c",
        "alter table book modify title invisible",
        "alter table book move tablespace cold online update indexes",
        "alter table book shrink space cascade",
        "alter table book enable row movement",
        "alter table book read only",
        "alter table book rekey using 'AES256'",
        "alter table book ilm add policy tier to cold",
        "alter table book ilm add policy row store compress advanced row after 9 days of no modification",
        "alter table book disable all triggers",
        "alter table book drop (\"SYS_STU0123456789ABCDEFGHIJK$#\")",
        "alter table book add partition p9 values less than (maxvalue)",
        "alter table book split partition p9 at (5) into (partition a, partition b)",
        "alter table book modify partition a add values ('x')",
        "alter table book modify lob (note) (shrink space)",
        "alter table book set interval (10)",
        "create index by_title on book (title)",
        "create unique index by_upper on book (upper(title))",
        "comment on column book.title is 'alter table book drop column title'",
        "grant alter on book to clerk",
        "alter table other.book drop column title",
        "alter table shelf do something strange",
    ]);
    assert_eq!((layout.table.version, numbered(&layout, "").as_str()), (1, "ID TITLE PRICE"));
}

#[test]
fn keys_come_and_go() {
    let keys = |statements: &[&str]| {
        let table = &after(statements).table;
        (table.key.clone(), table.unique_keys.clone(), table.columns[0].nullable)
    };
    let add = "alter table book add constraint pk primary key (title, id) using index tablespace default";
    let unique = ["alter table book modify title not null", "create unique index lib.u on lib.book (title desc)"];
    assert_eq!(keys(&["alter table book drop primary key drop index"]), (vec![], vec![], true));
    assert_eq!(keys(&["alter table book drop primary key", add]), (vec![1, 0], vec![], false));
    assert!(
        keys(&[add, "alter table book rename constraint pk to k", "alter table book drop constraint k"]).0.is_empty()
    );
    assert!(keys(&[add, "alter table book drop column title cascade constraints"]).0.is_empty());
    assert_eq!(keys(&unique).1, [[1]]);
    assert!(keys(&[unique[1]]).1.is_empty());
    assert!(keys(&[unique[0], unique[1], "alter index u rename to v", "drop index v"]).1.is_empty());
}

#[test]
fn defaults_are_kept_where_they_are_values() {
    let literal = |text: &str| Some(ColumnDefault::Literal(text.into()));
    let second_day = Some(ColumnDefault::Time(Moment { seconds: 86_400, ..Moment::default() }));
    for (column, default) in [
        ("number default -.50", literal("-0.5")),
        ("number default (('7')) not null", literal("7")),
        ("binary_double default 2.5d", literal("2.5")),
        ("varchar2(9) default n'o''k'", literal("o'k")),
        ("raw(2) default hextoraw('0aFF')", Some(ColumnDefault::Bytes(vec![10, 255]))),
        ("date default date '1970-01-02'", second_day.clone()),
        ("date default to_date('1970-01-02', 'yyyy-mm-dd hh24:mi:ss')", second_day.clone()),
        ("date default to_date('02.01.1970', 'DD.MM.YYYY')", second_day.clone()),
        ("timestamp(0) default timestamp '1970-01-01 23:59:59.5'", second_day.clone()),
        ("timestamp with local time zone default timestamp '1970-01-02 01:00:00 +01:00'", second_day.clone()),
        ("timestamp with time zone default timestamp '1970-01-02 00:00:00'", None),
        ("date default to_date('02-JAN-70', 'DD-MON-RR')", None),
        ("interval day to second default '1 00:00:00'", second_day.clone()),
        ("interval day to second default interval '23:60' hour(3) to minute", second_day),
        ("interval year to month default interval '-1-6' year to month", literal("-18")),
        ("number(4,2) default 0.125", literal("0.13")),
        ("number(4,-1) default -15", literal("-20")),
        ("number(4) default -0.4", literal("0")),
        ("varchar2(9) default 0.50", literal(".5")),
        ("boolean default 'yes'", literal("1")),
        ("timestamp default current_timestamp(3)", Some(ColumnDefault::CurrentTime)),
        ("date default sysdate + 1", None),
        ("number default seq.nextval", None),
        ("number default null", None),
        ("varchar2(9) default ''", None),
    ] {
        assert_eq!(
            scripted(&format!("create table T (C {column})")).tables()[0].columns[0].default,
            default,
            "{column}"
        );
    }
}

#[test]
fn stored_order_counts_what_rows_hold() {
    let stored = |script: &str| numbered(&layout_at(&mut scripted(script), 1, "T"), "");
    assert_eq!(stored("create table T (A int, V as (A + 1) virtual, H int invisible, B int)"), "A H B");
    assert_eq!(stored("create table T (A int, B int, C int, primary key (C, B)) organization index"), "C B A");
    assert_eq!(stored("create table T (L long, A int)"), "A L");
    assert_eq!(stored("create table T (A int /* orefine: COL 3 */, G raw(9) /* orefine: SYSTEM COL 2 */)"), "- - A");

    let unused =
        ["alter table book add pages int", "alter table book set unused (title)", "alter table book add title date"];
    assert_eq!(numbered(&after(&unused), ""), "ID - PRICE PAGES TITLE");
    assert_eq!(
        numbered(&after(&[&unused[..], &["alter table book drop unused columns"]].concat()), ""),
        "ID PRICE PAGES TITLE"
    );
    assert_eq!(
        numbered(&after(&[&unused[..], &["alter table book drop column pages"]].concat()), ""),
        "ID PRICE TITLE"
    );
}

#[test]
fn rows_show_whether_a_default_brought_a_guard_column() {
    let added = || after(&["alter table book add (stock int default 1, shelf int)"]);
    let insert = |values: &[&str]| {
        let names: Vec<_> = (1..=values.len()).map(|number| format!("\"COL {number}\"")).collect();
        let values: Vec<_> = values.iter().map(|hex| format!("HEXTORAW('{hex}')")).collect();
        format!("insert into \"LIB\".\"BOOK\"({}) values ({})", names.join(","), values.join(","))
    };
    let (guarded, plain) = ("ID TITLE PRICE - STOCK SHELF", "ID TITLE PRICE STOCK SHELF");
    assert_eq!(numbered(&added(), &insert(&["c102", "41", "80", "01", "c102"])), guarded);
    assert_eq!(numbered(&added(), &insert(&["c102", "41", "80", "c102", "c102"])), plain);
    assert_eq!(numbered(&added(), &insert(&["c102", "41", "80", "80"])), plain);
    let noted = after(&["alter table book add note varchar2(9) default 'new'"]);
    assert_eq!(numbered(&noted, &insert(&["c102", "41", "80", "0a"])), "ID TITLE PRICE NOTE");

    let (layout, sparse) =
        (added(), "update \"LIB\".\"BOOK\" set \"COL 5\" = HEXTORAW('c103') where \"COL 1\" = HEXTORAW('c102')");
    assert_eq!(layout.numbering(Scn(9), 0, sparse.as_bytes()).unwrap_err().code(), Some(LAYOUT_UNKNOWN));
    numbered(&layout, &insert(&["c102", "41", "80", "01", "c102", "c102"]));
    assert_eq!(numbered(&layout, sparse), guarded);
}

#[test]
fn ddl_that_is_not_understood_stops_without_showing_a_literal() {
    for (sql, cause) in [
        ("alter table book transmogrify", "`TRANSMOGRIFY`"),
        ("alter table book drop column isbn", "no column ISBN"),
        ("alter table book add title date", "already has a column TITLE"),
        ("alter table book add (pin 'secret')", "a literal"),
        ("alter table book add (pin char(6) default 'secret)", "never closed"),
        ("alter table book add a date, b date", "`,`"),
        ("alter table book add period for validity", "valid-time"),
        ("alter table", "a name"),
    ] {
        let error = ddl(&mut scripted(BOOKS), 1, sql).unwrap_err();
        assert_eq!((error.code(), error.table().unwrap().to_string().as_str()), (Some(DDL_NOT_UNDERSTOOD), "LIB.BOOK"));
        assert!(error.cause().contains(cause) && !error.to_string().contains("secret"), "{error}");
    }
}

#[test]
fn an_object_column_spoils_only_the_numbers_of_published_columns_after_it() {
    let row = "insert into T(\"COL 1\",\"COL 2\",\"COL 7\") values (HEXTORAW('80'),NULL,NULL)".as_bytes();
    let layout = |columns: &str| layout_at(&mut scripted(&format!("create table T ({columns})")), 1, "T");
    let last = layout("A int, G mdsys.sdo_geometry");
    let numbering = last.numbering(Scn(1), 0, row).unwrap();
    assert_eq!([numbering.slot(1), numbering.slot(7)], [Some(Slot::Column(0)), Some(Slot::Ignored)]);
    assert!(layout("A int, G mdsys.sdo_geometry, B int").numbering(Scn(1), 0, row).is_err());
}

#[test]
fn a_type_that_nothing_gives_is_read_as_text_but_never_from_bytes() {
    let layout =
        after(&["create domain code as char(5)", "alter table book add (a domain code, b code, c domain lost)"]);
    assert!(described(&layout.table).ends_with("A CHAR(5), B CHAR(5), C VARCHAR2"));
    assert!(layout.numbering(Scn(9), 0, b"update T set \"COL 6\" = HEXTORAW('c102')").is_err());
}

#[test]
fn a_huge_statement_is_read_without_its_lists() {
    let partitions = "partition p values less than (1), ".repeat(50_000);
    let create = format!("create table book (a int) partition by range (a) ({partitions} partition z) row archival");
    let check = format!("alter table book add (b int check (b in ({}0)), c date)", "1, ".repeat(150_000));
    assert_eq!(numbered(&after(&["drop table book", &create, &check]), ""), "- A B C");

    let endless = format!("alter table book {} drop column title", "logging ".repeat(300_000));
    assert!(ddl(&mut scripted(BOOKS), 1, &endless).unwrap_err().cause().contains("more text"));
}

#[test]
fn deep_nesting_needs_no_stack() {
    let default = format!("{}1{}", "(".repeat(100_000), ")".repeat(100_000));
    assert_eq!(
        described(&scripted(&format!("create table T (A int default {default})")).tables()[0]),
        "A NUMBER(38,0)"
    );
}

#[test]
fn shuffled_words_never_panic_and_what_they_leave_reads_back() {
    let starts = [
        "alter table t",
        "alter table t add",
        "alter table t modify",
        "alter table t drop",
        "create table t (",
        "rename t to",
        "",
    ];
    let words: Vec<_> =
        "( ) ( ) , a b c d k t column number date clob default 1 'x' not null primary key unique constraint enable disable novalidate index sys_c1 using references \
        rename to set unused drop table as \" ' /* q'[ \"COL 2\" é . row archival"
            .split(' ')
            .collect();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..1500 {
        let mut text = String::new();
        for _ in 0..6 {
            text += starts[random.usize(..starts.len())];
            (0..random.usize(..6)).for_each(|_| text.extend([" ", words[random.usize(..words.len())]]));
            text.push('\n');
        }
        fuzz(text.as_bytes());
    }
}
