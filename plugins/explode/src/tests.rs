use orefine_sdk::testing::{Json, Stream, Table, json};

use super::Explode;

fn table() -> Table {
    Table::new("S.CLAIMS").key("ID", "number").column("DOC", "clob")
}

fn start(more: Json) -> Stream<Explode> {
    let mut config = json!({
        "column": "DOC", "path": "/lines", "output": "LINES", "key": ["SKU"],
        "fields": {"SKU": "/sku", "SUM": "/sum"}, "types": {"SUM": "number"},
    });
    more.as_object().unwrap().iter().for_each(|(key, value)| config[key] = value.clone());
    Stream::start(config, &[&table()]).unwrap()
}

/// The child table's changes, each as its operation and the cells of its last image.
fn children(stream: &mut Stream<Explode>, change: Json) -> Vec<String> {
    let sent = stream.send(&table(), json!([change])).unwrap();
    let line = |change: &Json| {
        let image = change.get("after").or(change.get("before")).and_then(Json::as_object);
        let cells = image.into_iter().flatten().map(|(_, cell)| format!(" {}", cell.to_string().trim_matches('"')));
        format!("{}{}", change["op"].as_str().unwrap(), cells.collect::<String>())
    };
    sent.as_array().unwrap().iter().filter(|change| change["table"] == "LINES").map(line).collect()
}

fn insert(document: &str) -> Json {
    json!({"op": "c", "after": {"ID": "1", "DOC": document}})
}

fn update(after: Json) -> Json {
    json!({"op": "u", "before": {"ID": "1"}, "after": after})
}

#[test]
fn children_come_change_move_and_go_with_their_row() {
    let stream = &mut start(json!({}));
    let first = r#"{"lines": [{"sku": "a", "sum": 0.10}, {"sku": "b", "sum": 2}, {"sku": "c"}]}"#;
    assert_eq!(children(stream, insert(first)), ["c 1 a 0.1", "c 1 b 2", "c 1 c null"]);
    let second = r#"{"lines": [{"sku": "c", "sum": 3}, {"sku": "a", "sum": 0.1}]}"#;
    assert_eq!(children(stream, update(json!({"ID": "1", "DOC": second}))), ["d 1 b 2", "u 1 c 3"]);
    assert_eq!(children(stream, update(json!({"ID": "1"}))), [""; 0]);
    assert_eq!(children(stream, json!({"op": "r", "after": {"ID": "1", "DOC": second}})), ["r 1 a 0.1", "r 1 c 3"]);
    assert_eq!(children(stream, update(json!({"ID": "2"}))), ["d 1 a 0.1", "d 1 c 3", "c 2 a 0.1", "c 2 c 3"]);
    assert_eq!(children(stream, json!({"op": "d", "before": {"ID": "2"}})), ["d 2 a 0.1", "d 2 c 3"]);
    assert_eq!(stream.entries(), 0);
    children(stream, insert(first));
    assert_eq!((children(stream, json!({"op": "t"})), stream.entries()), (vec!["t".to_owned()], 0));
}

#[test]
fn elements_are_told_apart_by_position_in_json_and_xml() {
    let json = &mut start(json!({"key": [], "fields": {"TAG": ""}, "types": {}}));
    assert_eq!(children(json, insert(r#"{"lines": ["x", null, "x"]}"#)), ["c 1 1 x", "c 1 2 null", "c 1 3 x"]);
    assert_eq!(
        children(json, update(json!({"ID": "1", "DOC": r#"{"lines": "[y"}"#}))),
        ["d 1 2 null", "d 1 3 x", "u 1 1 [y"]
    );
    assert_eq!(children(json, update(json!({"ID": "1", "DOC": null}))), ["d 1 1 [y"]);

    let fields = json!({"SKU": "/@sku", "SUM": "/sum"});
    let xml = &mut start(json!({"key": [], "format": "xml", "path": "/claim/part/line", "fields": fields}));
    let document = r#"<c:claim xmlns:c="c"><part><line sku="a&amp;b"><sum> 1.50 </sum></line><note/></part>
        <line sku="no"/><part><line sku="b"><line sku="inner"/></line></part></c:claim>"#;
    assert_eq!(children(xml, insert(document)), ["c 1 1 a&b 1.5", "c 1 2 b null"]);
}

#[test]
fn a_document_that_is_needed_and_unknown_is_asked_for() {
    let partial = json!({"op": "u", "before": {"ID": "1"}, "after": {"ID": "1"}, "unknown_write": true});
    for change in [json!({"op": "c", "after": {"ID": "1"}}), update(json!({"ID": "2"})), partial] {
        assert_eq!(start(json!({})).send(&table(), json!([change])).unwrap()[0]["need_values"], true);
    }
}

#[test]
fn elements_that_their_key_would_merge_or_lose_fail_the_change() {
    for (lines, refusal) in [(r#"{"sku": "a"}, {"sku": "a"}"#, "element 2 has the key"), ("{}", "has no SKU")] {
        let error = start(json!({})).send(&table(), json!([insert(&format!(r#"{{"lines": [{lines}]}}"#))]));
        assert!(error.unwrap_err().to_string().contains(refusal));
    }
}
