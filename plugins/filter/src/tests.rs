use orefine_sdk::Result;
use orefine_sdk::testing::{self, Json, Table, json};

fn filter(config: Json, changes: Json) -> Result<Json> {
    let table = Table::new("SHOP.ORDERS").key("ID", "number").column("STATUS", "text").column("TOTAL", "number");
    let table = table.column("PLACED", "date").column("SENT", "timestamp-tz").column("PAID", "boolean");
    let table = table.column("WEIGHT", "binary-float").column("NOTE", "text").column("SCAN", "blob");
    let table = table.column("TAG$", "text").record("FILE").column("FILE.size", "int64");
    testing::rows::<super::Filter>(config, &table, changes)
}

/// NOTE is NULL, and SCAN is not in redo.
fn is_met(condition: &str) -> Result<bool> {
    let row = json!({
        "ID": "12345678901234567890123456789012345678", "STATUS": "50%_[o'f]*", "TOTAL": "-0.1", "PLACED": "2030-01-02",
        "SENT": "2030-01-02T00:30:00+01:00", "PAID": true, "WEIGHT": 0.1, "NOTE": null, "TAG$": "é", "FILE": {"size": 2},
    });
    Ok(filter(json!({"where": condition}), json!([{"op": "c", "after": row}]))? != json!([]))
}

#[test]
fn conditions_mean_what_they_do_in_sql() {
    for condition in [
        "id = 12345678901234567890123456789012345678 and ID <> 12345678901234567890123456789012345679",
        "TOTAL BETWEEN -.10 AND 1e3 AND 0 > TOTAL AND TOTAL NOT IN (1, 2)",
        "\"STATUS\" = '50%_[o''f]*' AND STATUS != '50%_[o''f]* '",
        "STATUS LIKE '5_%%[o%*' AND STATUS LIKE '50!%!_%' ESCAPE '!' AND STATUS NOT LIKE '5!%%' ESCAPE '!'",
        "TAG$ LIKE '_'",
        "PLACED = DATE '2030-01-02' AND PLACED < TIMESTAMP '2030-01-02 00:00:00.5' AND SENT < PLACED",
        "PAID AND NOT (PAID = FALSE) AND WEIGHT = 0.1 AND FILE.size > 1.5",
        "NOTE IS NULL AND ID IS NOT NULL",
        "NOTE = 'x' OR TOTAL < 0",
        "SCAN IS NULL OR TOTAL < 0",
        "TOTAL > 0 AND PAID OR PAID",
    ] {
        assert_eq!(is_met(condition), Ok(true), "{condition}");
        assert_eq!(is_met(&format!("NOT ({condition})")), Ok(false), "NOT ({condition})");
    }
}

#[test]
fn null_meets_neither_a_comparison_nor_its_opposite() {
    for condition in ["NOTE = 'x'", "NOTE IN ('x')", "NOTE LIKE '%'", "NOTE = STATUS AND PAID"] {
        assert_eq!((is_met(condition), is_met(&format!("NOT ({condition})"))), (Ok(false), Ok(false)), "{condition}");
    }
}

#[test]
fn what_cannot_be_judged_is_an_error() {
    for (condition, complaint) in [
        ("SCAN IS NULL OR NOTE = 'x'", "SCAN is not in redo"),
        ("SCAN = '00'", "only be tested with IS NULL"),
        ("TOTAL = 'ten'", "'ten', compared with TOTAL"),
        ("TOTAL = STATUS", "do not compare"),
        ("STATUS = \"OPEN\"", "has no column OPEN"),
        ("STATUS = ''", "write IS NULL"),
        ("STATUS = NULL", "write IS NULL"),
        ("TOTAL + 1 > 2", "`TOTAL + 1` is not supported"),
        ("UPPER(STATUS) = 'A'", "`UPPER(STATUS)` is not supported"),
        ("TOTAL > 1 TOTAL < 2", "Line: 1, Column: 11"),
        ("1 = 1", "is a column"),
        ("", "Expected: an expression"),
    ] {
        let error = is_met(condition).unwrap_err().to_string();
        assert!(error.contains(complaint), "{condition}: {error}");
    }
}

fn update(before: &str, after: &str) -> Json {
    json!({"op": "u", "before": {"TOTAL": before}, "after": {"TOTAL": after}})
}

#[test]
fn an_update_across_the_condition_is_an_insert_or_a_delete() {
    let changes = json!([update("1", "20"), update("20", "30"), update("30", "2"), update("2", "3"), {"op": "t"}]);
    let (enters, leaves) =
        (json!({"op": "c", "after": {"TOTAL": "20"}}), json!({"op": "d", "before": {"TOTAL": "30"}}));

    let expected = json!([enters, update("20", "30"), leaves, {"op": "t"}]);
    assert_eq!(filter(json!({"where": "TOTAL > 10"}), changes.clone()).unwrap(), expected);
    assert_eq!(filter(json!({"where": "TOTAL > 10", "operations": ["insert"]}), changes).unwrap(), json!([enters]));
}
