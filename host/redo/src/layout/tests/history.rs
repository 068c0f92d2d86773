//! Which layout a row gets, across DDL, restarts and a dictionary that is ahead of redo.

use orefine_model::settings::Pattern;
use orefine_model::{Batch, Code, ObjectId};

use super::*;
use crate::layout::codes::LAYOUT_UNKNOWN;

fn map(catalog: &mut Catalog, container: Option<u32>, object: u64, table: &str) {
    catalog.map_object(ObjectId { container, object }, &TableName::new("LIB", table)).unwrap();
}

fn ids(layout: &Layout) -> Vec<u32> {
    layout.table.columns.iter().map(|column| column.id.0).collect()
}

#[test]
fn a_restart_at_any_point_gives_each_row_the_same_layout() {
    let statements = [
        "alter table book add pages int default 9 not null",
        "alter table book set unused column title",
        "alter table book rename column price to title",
        "alter table book drop unused columns",
        "drop table book purge",
        "create table book (pages int, isbn char(13))",
        "alter table book drop column pages",
    ];
    let follow = |catalog: &mut Catalog, step: usize| {
        let scn = 10 * step as u64 + 10;
        ddl(catalog, scn, statements[step]).unwrap();
        let layout = catalog.find(&row(scn + 5, "BOOK")).ok().flatten();
        layout.map(|layout| (layout.table.clone(), numbered(layout, "")))
    };
    let mut straight = scripted(BOOKS);
    let expected: Vec<_> = (0..statements.len()).map(|step| follow(&mut straight, step)).collect();
    assert_eq!(
        expected.iter().map(|step| step.as_ref().map(|(table, _)| table.version)).collect::<Vec<_>>(),
        [Some(2), Some(3), Some(4), Some(4), None, Some(5), Some(6)]
    );

    for saved in 0..=statements.len() {
        for resume in 0..=saved {
            let (mut first, mut state) = (scripted(BOOKS), StoredState::default());
            (0..saved).for_each(|step| drop(follow(&mut first, step)));
            save(&mut first, &mut state, 10 * resume as u64 + 6);
            let mut second = restart(&state);
            second.define_by_script(BOOKS, "schema.sql").unwrap();
            let found: Vec<_> = (resume..statements.len()).map(|step| follow(&mut second, step)).collect();
            assert_eq!(found, expected[resume..], "saved after {saved}, resumed at {resume}");
        }
    }
}

#[test]
fn layouts_behind_the_resume_position_are_forgotten() {
    let (mut catalog, mut state) =
        (scripted("create table LIB.BOOK (A int, OLD int default 4)"), StoredState::default());
    ddl(&mut catalog, 10, "alter table book drop column old").unwrap();
    let mentions_old =
        |state: &StoredState| state.records.values().any(|value| String::from_utf8_lossy(value).contains("OLD"));
    save(&mut catalog, &mut state, 10);
    assert!(mentions_old(&state) && state.records.len() == 4);
    save(&mut catalog, &mut state, 11);
    assert!(!mentions_old(&state) && state.records.len() == 2);
    assert!(catalog.take_state(Scn(12)).is_empty());
}

#[test]
fn a_default_that_a_plugin_hides_is_never_stored() {
    let mut catalog = scripted("create table LIB.BOOK (SHOWN char(4) default 'open', PIN char(6) default 'secret')");
    let mut batch =
        Batch { new_tables: catalog.take_new_tables(), state: catalog.take_state(Scn(0)), ..Batch::default() };
    Arc::make_mut(&mut batch.new_tables[0]).columns[1].default = None;
    batch.forget_hidden_defaults();
    let stored: Vec<u8> = batch.state.into_iter().filter_map(|record| record.value).flatten().collect();
    let stored = String::from_utf8(stored).unwrap();
    assert!(stored.contains("open") && !stored.contains("secret"));
}

#[test]
fn damaged_state_is_corruption() {
    let mut state = StoredState::default();
    save(&mut scripted("create table A (N int); create table B (N int)"), &mut state, 0);
    state.records.remove("layout/1");
    assert_eq!(Catalog::new(TableFilter::default(), &state).err().unwrap().code(), Some(Code::CORRUPTION));
}

#[test]
fn ddl_that_the_dictionary_showed_is_not_applied_again_and_older_rows_are_refused() {
    let mut catalog = live(definition("BOOK", &["A", "C"], 50, 20));
    let layout = layout_at(&mut catalog, 10, "BOOK");
    assert_eq!(layout.numbering(Scn(10), 10_000, b"").unwrap_err().code(), Some(LAYOUT_UNKNOWN));
    ddl(&mut catalog, 20, "alter table book drop column b").unwrap();
    assert!(layout.numbering(Scn(30), 30_000, b"").is_ok());
    assert_eq!(ddl(&mut catalog, 40, "truncate table book").unwrap().bulk_changes.len(), 1);
    ddl(&mut catalog, 51, "alter table book add b date").unwrap();
    assert_eq!(numbered(&layout_at(&mut catalog, 52, "BOOK"), ""), "A C B");
}

#[test]
fn a_script_can_say_which_ddl_it_already_shows() {
    let mut catalog = scripted(
        "create table LIB.BOOK (A int not null /* orefine: COL 2 */, B int default (1 -- one\n) /* orefine: COL 1 */)
         /* orefine: AS OF SCN 50, LAST DDL 1970-01-01T00:00:20Z */",
    );
    assert!(layout_at(&mut catalog, 10, "BOOK").numbering(Scn(10), 10_000, b"").is_err());
    ddl(&mut catalog, 20, "alter table book add a int").unwrap();
    assert_eq!(numbered(&layout_at(&mut catalog, 30, "BOOK"), ""), "B A");
}

#[test]
fn rows_misread_within_the_second_of_a_ddl_stop_capture() {
    let mut catalog = live(definition("BOOK", &["A", "C"], 50, 20));
    layout_at(&mut catalog, 19, "BOOK").numbering(Scn(19), 20_000, b"").unwrap();
    assert_eq!(ddl(&mut catalog, 20, "alter table book drop column b").unwrap_err().code(), Some(LAYOUT_UNKNOWN));
}

#[test]
fn a_table_created_in_the_backlog_follows_its_text_rather_than_the_dictionary() {
    let mut catalog = live(definition("BOOK", &["A", "C"], 50, 20));
    ddl(&mut catalog, 5, "create table book (a number, b number, c number)").unwrap();
    let before = layout_at(&mut catalog, 10, "BOOK");
    assert!(before.numbering(Scn(10), 10_000, b"").is_ok());
    ddl(&mut catalog, 20, "alter table book drop column b").unwrap();
    assert_eq!((ids(&before), ids(&layout_at(&mut catalog, 30, "BOOK"))), (vec![1, 3, 2], vec![1, 2]));
}

#[test]
fn a_table_created_and_renamed_in_the_backlog_has_its_rows_under_each_name() {
    let mut catalog = live(definition("TOME", &["A"], 50, 30));
    map(&mut catalog, Some(0), 7, "TOME");
    let of_object = |scn, sql: &'static str| RedoRow { object: 7, sql: sql.as_bytes(), ..row(scn, "TOME") };
    let name_at =
        |catalog: &mut Catalog, scn| catalog.find(&of_object(scn, "")).unwrap().unwrap().table.name.to_string();
    catalog.apply_ddl(&of_object(10, "create table book (a number)")).unwrap();
    assert_eq!(name_at(&mut catalog, 20), "LIB.BOOK");
    catalog.apply_ddl(&of_object(30, "rename book to tome")).unwrap();
    assert_eq!((name_at(&mut catalog, 40).as_str(), catalog.tables().len()), ("LIB.TOME", 1));
}

#[test]
fn a_scratch_table_from_before_the_start_stops_nothing() {
    let mut catalog = live(definition("BOOK", &["A"], 50, 0));
    catalog.start_after(Scn(50));
    ddl(&mut catalog, 10, "create table scratch as select * from book").unwrap();
    ddl(&mut catalog, 11, "rename scratch to spare").unwrap();
    map(&mut catalog, Some(0), 7, "BOOK");
    let known = catalog.tables();
    for (scn, sql) in [(12, "create table draft (a number)"), (13, "rename draft to book")] {
        catalog.apply_ddl(&RedoRow { object: 7, sql: sql.as_bytes(), ..row(scn, "BOOK") }).unwrap();
    }
    assert_eq!((catalog.tables(), known.len()), (known, 1));
    assert!(ddl(&mut catalog, 60, "create table scratch as select * from book").is_err());
}

#[test]
fn create_as_select_takes_the_layout_that_the_dictionary_offers() {
    let recreate = |catalog: &mut Catalog| {
        ddl(catalog, 20, "drop table book").unwrap();
        ddl(catalog, 30, "create table book as select * from draft")
    };
    assert_eq!(recreate(&mut live(definition("BOOK", &["A"], 10, 0))).unwrap_err().code(), Some(LAYOUT_UNKNOWN));
    let mut catalog = live(definition("BOOK", &["A"], 10, 0));
    catalog.define(definition("BOOK", &["Z", "A"], 50, 30)).unwrap();
    recreate(&mut catalog).unwrap();
    assert_eq!(ids(&layout_at(&mut catalog, 40, "BOOK")), [2, 1]);
}

#[test]
fn a_renamed_table_keeps_its_id_and_its_earlier_rows() {
    let mut catalog = live(definition("BOOK", &["A"], 10, 0));
    map(&mut catalog, Some(0), 7, "BOOK");
    catalog.define(definition("TOME", &["A"], 50, 30)).unwrap();
    map(&mut catalog, Some(0), 7, "TOME");
    let early = catalog.find(&RedoRow { object: 7, ..row(20, "TOME") }).unwrap().unwrap().table.clone();
    ddl(&mut catalog, 30, "rename book to tome").unwrap();
    let late = layout_at(&mut catalog, 40, "TOME").table.clone();
    assert_eq!((early.name.table.as_str(), early.id), ("BOOK", late.id));
    assert_eq!(catalog.tables(), [late]);
}

#[test]
fn a_rename_out_of_the_patterns_is_announced_and_one_into_them_needs_a_layout() {
    let filter = TableFilter { include: vec![Pattern::new("LIB.BOOK").unwrap()], exclude: Vec::new() };
    let mut catalog = Catalog::new(filter, &StoredState::default()).unwrap();
    catalog.define(definition("BOOK", &["A"], 10, 0)).unwrap();
    let outcome = ddl(&mut catalog, 20, "alter table book rename to old_book").unwrap();
    assert!(outcome.event.unwrap().detail.contains("no longer captured"));
    assert!(catalog.find(&row(25, "OLD_BOOK")).unwrap().is_none());
    assert_eq!(catalog.find(&row(25, "BOOK")).unwrap_err().code(), Some(LAYOUT_UNKNOWN));
    assert_eq!(ddl(&mut catalog, 30, "rename draft to book").unwrap_err().code(), Some(LAYOUT_UNKNOWN));
    catalog.define(definition("BOOK", &["B"], 35, 30)).unwrap();
    ddl(&mut catalog, 30, "rename draft to book").unwrap();
    assert_eq!(numbered(&layout_at(&mut catalog, 40, "BOOK"), ""), "B");
}

#[test]
fn a_table_comes_back_from_the_recycle_bin() {
    let mut catalog = scripted(BOOKS);
    ddl(&mut catalog, 10, "drop table book AS \"BIN$x==$0\"").unwrap();
    assert!(catalog.tables().is_empty());
    ddl(&mut catalog, 20, "flashback table book to before drop rename to tome").unwrap();
    assert_eq!(numbered(&layout_at(&mut catalog, 30, "TOME"), ""), "ID TITLE PRICE");
}

#[test]
fn a_script_captures_a_new_table_only_if_the_catalog_lists_it() {
    let mut catalog = scripted(BOOKS);
    map(&mut catalog, None, 8, "LOAN");
    ddl(&mut catalog, 10, "create table loan (n int)").unwrap();
    ddl(&mut catalog, 11, "create table fine (n int)").unwrap();
    assert!(catalog.find(&RedoRow { object: 8, ..row(20, "OBJ# 8") }).unwrap().is_some());
    assert!(catalog.find(&row(20, "FINE")).unwrap().is_none());
}

#[test]
fn an_object_id_means_nothing_in_another_container() {
    let in_container = |container, owner, table| {
        let mut row = RedoRow { object: 7, owner, ..row(20, table) };
        row.transaction.container = container;
        row
    };
    let mut catalog = live(TableDefinition { container: 3, ..definition("BOOK", &["A"], 10, 0) });
    map(&mut catalog, Some(3), 7, "BOOK");
    assert!(catalog.find(&in_container(3, "UNKNOWN", "OBJ# 7")).unwrap().is_some());
    assert!(catalog.find(&in_container(4, "LIB", "BOOK")).unwrap().is_none());

    let mut catalog = scripted(BOOKS);
    map(&mut catalog, None, 7, "BOOK");
    assert!(catalog.find(&in_container(3, "LIB", "BIN$x==$0")).unwrap().is_some());
    assert!(catalog.find(&in_container(1, "C##OPS", "AUDIT")).unwrap().is_none());
    assert!(catalog.find(&in_container(3, "LIB", "TOME")).unwrap().is_none());
    let rename = RedoRow { sql: b"rename book to tome", ..in_container(3, "LIB", "BOOK") };
    assert!(catalog.apply_ddl(&rename).unwrap_err().cause().contains("passed over"));
}

#[test]
fn a_distrusted_layout_gives_way_to_the_dictionary_and_keeps_its_ids() {
    let mut state = StoredState::default();
    save(&mut live(definition("BOOK", &["A", "B"], 10, 0)), &mut state, 0);
    let redefined = |state: &StoredState| {
        let mut catalog = restart(state);
        catalog.define(definition("BOOK", &["B", "C"], 50, 30)).unwrap();
        ids(&layout_at(&mut catalog, 60, "BOOK"))
    };
    assert_eq!(redefined(&state), [1, 2]);
    crate::layout::store::distrust_layouts(&state).unwrap().into_iter().for_each(|record| state.apply(record));
    assert_eq!(redefined(&state), [2, 3]);
}

#[test]
fn of_two_dropped_namesakes_the_later_comes_back_also_after_a_restart() {
    let script = "create table LIB.DRAFT (NEW int); create table LIB.BOOK (OLD int)";
    let (mut catalog, mut state) = (scripted(script), StoredState::default());
    for (scn, sql) in [(10, "drop table book"), (20, "rename draft to book"), (30, "drop table book")] {
        ddl(&mut catalog, scn, sql).unwrap();
    }
    save(&mut catalog, &mut state, 35);
    let mut catalog = restart(&state);
    ddl(&mut catalog, 40, "flashback table book to before drop rename to tome").unwrap();
    ddl(&mut catalog, 50, "flashback table book to before drop").unwrap();
    let column = |catalog: &mut Catalog, table| numbered(&layout_at(catalog, 60, table), "");
    assert_eq!([column(&mut catalog, "TOME"), column(&mut catalog, "BOOK")], ["NEW", "OLD"]);
}

#[test]
fn a_flashback_never_gives_a_table_the_layout_of_a_purged_namesake() {
    let mut catalog = scripted(BOOKS);
    let statements = ["drop table book AS \"BIN$x==$0\"", "create table book (other date)", "drop table book purge"];
    statements.iter().zip(1..).for_each(|(sql, scn)| drop(ddl(&mut catalog, scn, sql).unwrap()));
    assert_eq!(ddl(&mut catalog, 9, "flashback table book to before drop").unwrap_err().code(), Some(LAYOUT_UNKNOWN));
}

#[test]
fn a_created_table_may_end_in_a_blank_that_the_catalog_does_not_keep() {
    let mut catalog = scripted(BOOKS);
    map(&mut catalog, None, 8, "LOAN");
    ddl(&mut catalog, 10, "create table \"LOAN \" (n int)").unwrap();
    assert!(catalog.find(&row(20, "LOAN ")).unwrap().is_some());
}

#[test]
fn a_late_row_of_a_capture_has_the_layout_of_its_scn() {
    let mut catalog = scripted(BOOKS);
    let on_line = |line, scn| RedoRow { place: RedoId::of_line(line), ..row(scn, "BOOK") };
    let sql = b"alter table book drop column title";
    catalog.apply_ddl(&RedoRow { operation: operation::DDL, sql, ..on_line(1, 50) }).unwrap();
    let mut columns = |row| catalog.find(&row).unwrap().unwrap().table.columns.len();
    assert_eq!([columns(on_line(2, 40)), columns(on_line(3, 50))], [3, 2]);
}
