use orefine_sdk::Result;
use orefine_sdk::http::Response;
use orefine_sdk::testing::{self, Json, Table, json};

fn tokenize(changes: Json) -> Result<Json> {
    let table = Table::new("SHOP.CARDS").key("ID", "number").column("PAN", "text");
    testing::rows::<super::Tokenize>(json!({"url": "https://vault.example/", "columns": ["PAN"]}), &table, changes)
}

fn changes(old: &str, new: &str) -> Json {
    json!([
        {"op": "c", "after": {"PAN": old}},
        {"op": "u", "before": {"PAN": old}, "after": {"PAN": new}},
        {"op": "c", "after": {"PAN": null}},
    ])
}

#[test]
fn one_request_holds_each_value_once() {
    testing::serve(|request| {
        assert_eq!(request.body, br#"{"values":["4111","5500"]}"#);
        Ok(Response::new(200, r#"{"tokens": ["t1", "t2"]}"#))
    });
    assert_eq!(tokenize(changes("5500", "4111")).unwrap(), changes("t2", "t1"));
}

#[test]
fn a_busy_service_is_tried_again_and_a_wrong_answer_is_not() {
    for (status, body, is_try_later) in [(503, "", true), (403, "", false), (200, r#"{"tokens": ["t1"]}"#, false)] {
        testing::serve(move |_| Ok(Response::new(status, body)));
        assert_eq!(tokenize(changes("5500", "4111")).unwrap_err().is_try_later(), is_try_later, "{status}");
    }
}
