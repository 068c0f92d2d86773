use orefine_model::{Column, DataType, Scn, Table, TableId, TableName};

use super::{Condition, Request};
use crate::oracle::sql::{Bind, Extras, Range, RowQuery};

fn table() -> Table {
    let columns = [("ID", DataType::NUMBER), ("Town", DataType::TEXT), ("BORN", DataType::Date)];
    let columns = (1..).zip(columns).map(|(id, (name, data_type))| Column::new(id, name, data_type)).collect();
    Table {
        id: TableId(1),
        version: 1,
        name: TableName::new("HR", "STAFF"),
        columns,
        key: vec![0],
        unique_keys: Vec::new(),
    }
}

/// The condition's SQL without its brackets, and its values.
fn written(text: &str) -> (String, Vec<String>) {
    let table = table();
    let condition = Condition::parse(text, &table).unwrap();
    let query = RowQuery { table: &table, scn: Scn(1), condition: Some(&condition) }.chunk(
        &Range::AfterKey(None),
        None,
        Extras { lobs: true, row_ids: true },
    );
    let sql = query.text.split_once("1 = 1 AND ").unwrap().1.split_once(" ORDER BY").unwrap().0.replace(['(', ')'], "");
    let texts = query.binds.into_iter().filter_map(|bind| if let Bind::Text(text) = bind { Some(text) } else { None });
    (sql, texts.collect())
}

#[test]
fn a_condition_is_written_anew_with_its_values_bound() {
    let (sql, values) = written(r#"id not between -1 and 2e1 or "Town" like 'O''x''); drop%' and born is not null"#);
    assert_eq!(sql, r#"NOT "ID" >= TO_NUMBER:2 AND "ID" <= TO_NUMBER:3 OR "Town" LIKE :4 AND NOT "BORN" IS NULL"#);
    assert_eq!(values, ["-1", "20", "O'x'); drop%"]);
    assert_eq!(
        written("BORN in (date '1999-12-31', '2000-01-01 08:00:00')").1,
        ["1999-12-31 00:00:00", "2000-01-01 08:00:00"]
    );
}

#[test]
fn all_that_is_not_a_plain_condition_is_refused() {
    let nested = "(".repeat(100) + "ID = 1" + &")".repeat(100);
    for text in [
        "",
        "ID = 1; delete from HR.STAFF",
        "ID = 1 --",
        "ID = 1) union select 1 from dual where (1 = 1",
        "ID in (select 1 from dual)",
        "ID = dbms_random.value",
        "upper(ID) = 1",
        "ID = ID",
        "ID = 'one'",
        "ID like '1%'",
        "\"Town\" = 'open",
        "TOWN = 'x'",
        "BORN > '1999-02-30'",
        "ID = 1 andID = 2",
        "é",
        &nested,
    ] {
        assert!(Condition::parse(text, &table()).is_err(), "{text}");
    }
}

#[test]
fn a_refusal_quotes_no_value() {
    assert_eq!(Condition::parse("ID = 'secret'", &table()).err().unwrap(), "expected a value for ID at character 6");
}

#[test]
fn a_request_has_a_version_and_no_unknown_field() {
    let request = Request::Snapshot { tables: vec!["HR.*".into()], condition: Some("ID > 1".into()) };
    let body = request.to_body().unwrap();
    assert_eq!(
        str::from_utf8(&body).unwrap(),
        r#"{"action":"snapshot","tables":["HR.*"],"where":"ID > 1","version":1}"#
    );
    assert!(Request::from_body(&body) == Ok(request));
    for body in
        ["", r#"{"action":"pause"}"#, r#"{"version":2,"action":"pause"}"#, r#"{"version":1,"action":"pause","sql":""}"#]
    {
        assert!(Request::from_body(body.as_bytes()).is_err(), "{body}");
    }
}
