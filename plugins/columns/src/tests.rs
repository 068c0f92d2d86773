use orefine_sdk::Result;
use orefine_sdk::testing::{self, Json, Table, json};

fn shaped(config: Json, table: &Table, row: Json) -> Result<Json> {
    let change = json!({"op": "c", "after": row, "scn": 5, "commit_scn": 9, "commit_time": "2030-01-02T03:04:05.006Z"});
    Ok(testing::rows::<super::Columns>(config, table, json!([change]))?[0]["after"].take())
}

fn people() -> Table {
    let table = Table::new("HR.PEOPLE").key("ID", "number").column("PAY", "number").column("PAY_DAY", "date");
    table.record("HOME").column("HOME.CITY", "text").column("HOME.STREET", "text")
}

#[test]
fn keep_drop_and_rename_use_the_names_that_come_in() {
    let row = json!({"ID": "1", "PAY": "2", "PAY_DAY": null, "HOME": {"CITY": "Graz", "STREET": "Ring"}});
    for (config, expected) in [
        (json!({"keep": ["HOME.CITY"]}), json!({"ID": "1", "HOME": {"CITY": "Graz"}})),
        (json!({"keep": ["PAY_DAY"], "key": ["pay"]}), json!({"PAY": "2", "PAY_DAY": null})),
        (json!({"keep": ["ID", "HOME"], "drop": ["HOME.CITY"]}), json!({"ID": "1", "HOME": {"STREET": "Ring"}})),
        (json!({"drop": ["PAY_*", "HOME"], "rename": {"ID": "PAY", "PAY": "ID"}}), json!({"PAY": "1", "ID": "2"})),
    ] {
        assert_eq!(shaped(config, &people(), row.clone()).unwrap(), expected);
    }
}

#[test]
fn constants_and_metadata_are_added() {
    let config = json!({
        "add": {"SITE": "eu", "RATE": 0.1, "SHARD": 3, "LIVE": true},
        "metadata": {"A": "scn", "B": "commit_scn", "C": "commit_time", "D": "user", "E": "operation", "F": "table"},
    });
    let expected = json!({
        "SITE": "eu", "RATE": "0.1", "SHARD": 3, "LIVE": true,
        "A": 5, "B": 9, "C": "2030-01-02T03:04:05.006Z", "D": null, "E": "insert", "F": "HR.PEOPLE",
    });
    assert_eq!(shaped(config, &people(), json!({})).unwrap(), expected);
}

fn cast(from: &str, value: Json, to: &str) -> Result<Json> {
    let table = Table::new("A.B").column("X", from);
    Ok(shaped(json!({"cast": {"X": to}}), &table, json!({"X": value}))?["X"].take())
}

#[test]
fn casts_keep_the_value() {
    for (from, value, to, expected) in [
        ("number", json!("9007199254740993"), "int64", json!(9_007_199_254_740_993_i64)),
        ("number", json!("0.1"), "binary-double", json!(0.1)),
        ("number", json!("0"), "boolean", json!(false)),
        ("boolean", json!(true), "number(1)", json!("1")),
        ("text", json!("Y  "), "boolean", json!(true)),
        ("text", json!(" 1.50 "), "number", json!("1.5")),
        ("text", json!("2030-01-02"), "date", json!("2030-01-02T00:00:00")),
        ("timestamp-tz", json!("2030-01-02T00:30:00+01:00"), "timestamp", json!("2030-01-01T23:30:00")),
        ("raw", json!("00FF"), "text", json!("00ff")),
        ("clob", json!(" é "), "text", json!(" é ")),
        ("xml", json!("<a/>"), "clob", json!("<a/>")),
        ("blob", json!("00ff"), "raw", json!("00ff")),
        ("date", json!(null), "text", json!(null)),
    ] {
        assert_eq!(cast(from, value, to).unwrap(), expected, "{from} to {to}");
    }
}

#[test]
fn a_cast_that_would_alter_the_value_fails_without_quoting_it() {
    for (from, value, to) in [
        ("number", "77.5", "int64"),
        ("number", "7777777777", "int32"),
        ("number", "77", "boolean"),
        ("number", "7.77", "number(5,1)"),
        ("text", "77 apples", "number"),
        ("timestamp", "2077-01-01T00:00:00.5", "date"),
        ("timestamp", "2077-01-01T00:00:00.0005", "timestamp(3)"),
        ("date", "2077-01-01", "number"),
    ] {
        let error = cast(from, json!(value), to).unwrap_err().to_string();
        assert!(error.contains('X') && !error.contains("77"), "{error}");
    }
}
