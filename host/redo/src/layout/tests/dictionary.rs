//! Layouts from the dictionary, and their comparison with it.

use orefine_model::{CatalogConstraint, CatalogIndex, ConstraintKind};

use super::*;
use crate::layout::codes::{DDL_NOT_UNDERSTOOD, LAYOUT_DIFFERS};

fn constraint(name: &str, kind: ConstraintKind, column: &str) -> CatalogConstraint {
    let (name, columns) = (name.to_owned(), vec![column.to_owned()]);
    CatalogConstraint { name, kind, columns, parent: None, is_enabled: true, is_validated: true, is_deferrable: false }
}

fn keyed(as_of: u64) -> TableDefinition {
    let constraints = vec![constraint("SYS_C1", ConstraintKind::PrimaryKey, "A")];
    TableDefinition { constraints, ..definition("BOOK", &["A", "B"], as_of, 0) }
}

#[test]
fn a_key_that_is_not_validated_counts_only_over_a_unique_index() {
    for is_unique in [false, true] {
        let mut definition = keyed(1);
        definition.constraints[0].is_validated = false;
        definition.indexes =
            vec![CatalogIndex { owner: "LIB".into(), name: "I".into(), columns: vec!["A".into()], is_unique }];
        assert_eq!(live(definition).tables()[0].key.len(), usize::from(is_unique));
    }
}

#[test]
fn other_columns_or_types_are_an_error() {
    let mut catalog = live(definition("BOOK", &["A", "B"], 10, 0));
    ddl(&mut catalog, 20, "alter table book add c number").unwrap();
    assert!(catalog.check_layout(&definition("BOOK", &["A", "B"], 19, 0)).unwrap().is_none());
    assert!(catalog.check_layout(&definition("BOOK", &["A", "B", "C"], 21, 0)).unwrap().is_none());
    let mut retyped = definition("BOOK", &["A", "B", "C"], 21, 0);
    retyped.columns[2].type_text = "DATE".into();
    for other in [retyped, definition("BOOK", &["A", "B"], 21, 0), definition("BOOK", &["A", "B", "C", "D"], 21, 0)] {
        assert_eq!(catalog.check_layout(&other).unwrap_err().code(), Some(LAYOUT_DIFFERS));
    }
}

#[test]
fn another_stored_order_is_an_error_once_a_row_was_read_by_it() {
    let swapped = definition("BOOK", &["B", "A"], 20, 0);
    let mut catalog = live(definition("BOOK", &["A", "B"], 10, 0));
    catalog.check_layout(&swapped).unwrap();
    let layout = layout_at(&mut catalog, 30, "BOOK");
    assert_eq!((numbered(&layout, "").as_str(), described(&layout.table).as_str()), ("B A", "A NUMBER, B NUMBER"));
    assert_eq!(catalog.check_layout(&definition("BOOK", &["A", "B"], 40, 0)).unwrap_err().code(), Some(LAYOUT_DIFFERS));
}

#[test]
fn made_up_names_are_learned_without_a_new_version() {
    let (mut catalog, mut state) = (live(definition("BOOK", &["A", "B"], 10, 0)), StoredState::default());
    ddl(&mut catalog, 20, "alter table book add primary key (a)").unwrap();
    save(&mut catalog, &mut state, 0);
    let table = catalog.tables()[0].clone();
    assert!(catalog.check_layout(&keyed(21)).unwrap().is_none() && Arc::ptr_eq(&table, &catalog.tables()[0]));
    save(&mut catalog, &mut state, 0);
    catalog.check_layout(&keyed(22)).unwrap();
    assert!(catalog.take_state(Scn(0)).is_empty());

    let mut catalog = restart(&state);
    ddl(&mut catalog, 30, "alter table book drop constraint sys_c2").unwrap();
    assert_eq!(catalog.tables()[0].key, [0]);
    ddl(&mut catalog, 40, "alter table book drop constraint sys_c1").unwrap();
    assert!(catalog.tables()[0].key.is_empty());
}

#[test]
fn a_key_that_was_in_doubt_comes_back() {
    let mut catalog = live(definition("BOOK", &["A", "B"], 10, 0));
    ddl(&mut catalog, 20, "alter table book add (primary key (a), check (b > 0))").unwrap();
    ddl(&mut catalog, 30, "alter table book drop constraint sys_c2").unwrap();
    assert!(catalog.check_layout(&keyed(40)).unwrap().is_some());
    assert_eq!([35, 41].map(|scn| layout_at(&mut catalog, scn, "BOOK").table.key.len()), [0, 1]);
}

#[test]
fn a_type_that_a_statement_leaves_out_comes_from_the_dictionary() {
    let (mut catalog, sql) = (live(definition("BOOK", &["A"], 10, 0)), "alter table book add b references shelf");
    assert_eq!(ddl(&mut catalog, 20, sql).unwrap_err().code(), Some(DDL_NOT_UNDERSTOOD));
    catalog.define(definition("BOOK", &["A", "B"], 30, 0)).unwrap();
    ddl(&mut catalog, 20, sql).unwrap();
    assert_eq!(described(&catalog.tables()[0]), "A NUMBER, B NUMBER");
}
