use orefine_sdk::Result;
use orefine_sdk::testing::{self, Json, Table, json};

fn route(config: Json, changes: Json) -> Result<Json> {
    let table = Table::new("SHOP.ORDERS").key("ID", "number").column("REGION", "text").column("SCAN", "blob");
    testing::rows::<super::Route>(config, &table, changes)
}

#[test]
fn a_listed_topic_comes_before_the_template_and_null_stays_put() {
    let insert = |region: Json| json!({"op": "c", "after": {"ID": "1", "REGION": region}});
    let config =
        json!({"column": "REGION", "topic": "orders.{value}", "topics": {"EU": "europe"}, "headers": {"id": "ID"}});
    let changes = json!([insert(json!("EU  ")), insert(json!("US")), insert(json!(null)), {"op": "t"}]);

    let changes = route(config, changes).unwrap();
    let topics: Vec<_> = changes.as_array().unwrap().iter().map(|change| change["topic"].as_str()).collect();
    assert_eq!(topics, [Some("europe"), Some("orders.US"), None, None]);
    assert_eq!(changes[0]["headers"], json!({"id": "1"}));
}

#[test]
fn a_row_that_moves_leaves_its_old_topic() {
    let changes = json!([{"op": "u", "before": {"REGION": "EU"}, "after": {"REGION": "US"}}]);
    let expected = json!([
        {"op": "d", "before": {"REGION": "EU"}, "topic": "to.EU"},
        {"op": "c", "after": {"REGION": "US"}, "topic": "to.US"},
    ]);
    assert_eq!(route(json!({"column": "REGION", "topic": "to.{value}"}), changes).unwrap(), expected);
}

#[test]
fn a_topic_is_never_guessed() {
    for (config, complaint) in [
        (json!({"column": "REGION", "topic": "to.{value}"}), "REGION is not in redo"),
        (json!({"column": "REGION", "topic": "to.{REGION}"}), "holds only letters"),
        (json!({"column": "REGION"}), "no topic is named"),
        (json!({"column": "SCAN", "topic": "to.{value}"}), "cannot make a topic"),
        (json!({"column": "AREA", "topic": "to.{value}"}), "has no column AREA"),
    ] {
        let error = route(config, json!([{"op": "d", "before": {"ID": "1"}}])).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn a_value_that_cannot_name_a_topic_fails_without_being_quoted() {
    let changes = json!([{"op": "c", "after": {"REGION": "Far East"}}]);
    let error = route(json!({"column": "REGION", "topic": "to.{value}"}), changes).unwrap_err().to_string();
    assert!(error.starts_with("the value of REGION cannot name a topic") && !error.contains("East"), "{error}");
}
