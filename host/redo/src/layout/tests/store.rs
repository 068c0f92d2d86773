//! The state records of layouts.

use orefine_model::{Code, ObjectId};

use super::*;

fn size(records: &[orefine_model::StateRecord]) -> usize {
    records.iter().filter_map(|record| record.value.as_ref()).map(Vec::len).sum()
}

/// As after a restart, when no script is in force: a capture's object ids are not stored.
fn wide() -> (Catalog, StoredState) {
    let column = |at| format!("C{at:0>127} varchar2(9) default 'x' constraint N{at:0>127} not null");
    let script = format!("create table LIB.BOOK ({})", (0..900).map(column).collect::<Vec<_>>().join(","));
    let mut state = StoredState::default();
    save(&mut scripted(&script), &mut state, 0);
    (restart(&state), state)
}

#[test]
fn no_record_grows_with_a_tables_width_partitions_or_history() {
    let (mut catalog, mut state) = wide();
    for object in 0..5000 {
        catalog.move_object(ObjectId { container: Some(3), object }, Some(&TableName::new("LIB", "BOOK")));
    }
    for scn in 1..=8 {
        ddl(&mut catalog, scn, &format!("alter table book add a{scn} int")).unwrap();
        save(&mut catalog, &mut state, 0);
    }
    assert!(state.records.values().all(|value| value.len() < 64 << 10));
    let mut restored = restart(&state);
    assert_eq!((restored.tables(), restored.objects().len()), (catalog.tables(), 5000));
    assert_eq!(layout_at(&mut restored, 4, "BOOK").table.columns.len(), 903);

    save(&mut restored, &mut state, 9);
    assert!(state.records.keys().filter(|key| key.contains("/version/")).all(|key| key.contains("/version/9")));
    assert_eq!(restart(&state).tables(), catalog.tables());
}

#[test]
fn a_ddl_stores_as_much_after_many_as_after_few() {
    let mut catalog = scripted(BOOKS);
    let mut stored_by = |scn: u64| {
        let sql = if scn % 2 == 1 { "alter table book add n int" } else { "alter table book drop column n" };
        ddl(&mut catalog, scn, sql).unwrap();
        size(&catalog.take_state(Scn(0)))
    };
    let sizes: Vec<usize> = (1..=200).map(&mut stored_by).collect();
    assert!(sizes[199] < sizes[1] + 50, "{} and then {}", sizes[1], sizes[199]);
}

#[test]
fn any_missing_record_of_a_layout_is_corruption() {
    let (mut catalog, mut state) = wide();
    catalog.move_object(ObjectId { container: None, object: 7 }, Some(&TableName::new("LIB", "BOOK")));
    save(&mut catalog, &mut state, 0);
    for key in ["layout/1", "layout/1/version/1", "layout/1/version/1/2", "layout/1/objects/1"] {
        let mut damaged = state.clone();
        damaged.records.remove(key).unwrap();
        assert_eq!(
            Catalog::new(TableFilter::default(), &damaged).err().unwrap().code(),
            Some(Code::CORRUPTION),
            "{key}"
        );
    }
}

#[test]
fn format_1_opens_whole_and_is_stored_anew() {
    let history = r#"{"version":1,"state":{"container":null,"first_name":{"owner":"LIB","table":"DRAFT"},"versions":[
        {"since":null,"observed":null,"number":3,"is_dropped":false,"shape":{"name":{"owner":"LIB","table":"BOOK"},"columns":[
            {"id":1,"name":"A","data_type":"date","role":"published","stored_as":1,"not_null":true,"not_null_name":"NN"},
            {"id":3,"name":"B","data_type":"binary_float","role":"published","stored_as":2,"not_null":true}],
        "keys":[{"name":"U","is_primary":false,"columns":[3]},{"name":null,"is_primary":true,"columns":[1]}],
        "is_index_organized":false,"next_column":4,"possible_guard":null}}],
        "altered_at":null,"is_distrusted":false,"objects":[{"container":null,"object":7}]}}"#;
    let records = [("layout/1", history), ("default/1/3/3", r#"{"version":1,"state":{"literal":"2.5"}}"#)];
    let mut state = StoredState {
        records: records.map(|(key, value)| (key.into(), value.into())).into(),
        ..StoredState::default()
    };
    let mut upgraded = restart(&state);
    let table = upgraded.tables()[0].clone();
    assert_eq!((described(&table).as_str(), table.version), ("A DATE*, B BINARY_FLOAT!", 3));
    assert_eq!((&table.unique_keys[..], table.columns[1].default.is_some()), (&[vec![1]][..], true));

    save(&mut upgraded, &mut state, 0);
    assert!(state.records["layout/1"].starts_with(br#"{"version":2"#));
    for drop in ["drop index u", "alter table book drop constraint u"] {
        let mut catalog = restart(&state);
        assert_eq!((catalog.tables(), catalog.objects().len()), (vec![table.clone()], 1));
        assert!(matches!(layout_at(&mut catalog, 1, "BOOK").meaning_of_null(1, None), NullMeaning::Default(_)));
        ddl(&mut catalog, 5, drop).unwrap();
        assert!(catalog.tables()[0].unique_keys.is_empty(), "{drop}");
        assert_eq!(ddl(&mut catalog, 6, "rename book to draft").unwrap().bulk_changes.len(), 1);
    }
}
