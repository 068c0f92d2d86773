use orefine_sdk::Result;
use orefine_sdk::testing::{self, Json, Table, json};

fn extract(data_type: &str, mut config: Json, document: &str) -> Result<Json> {
    config["column"] = json!("DOC");
    let changes = json!([{"op": "c", "after": {"DOC": document}}]);
    let table = Table::new("SHOP.ORDERS").column("DOC", data_type);
    Ok(testing::lobs::<super::Extract>(config, &table, changes)?[0]["after"]["DOC"].take())
}

fn at(data_type: &str, path: &str, document: &str) -> Result<Json> {
    Ok(extract(data_type, json!({"fields": {"x": path}}), document)?["x"].take())
}

#[test]
fn json_fields_are_typed_and_numbers_exact() {
    let document = "\u{feff}".to_owned()
        + r#"{"lines": [1, {"sku": "A\u00e9", "a/b": true}], "total": 12345678901234567890.123456789, "due": "2030-01-02", "no": null}"#;
    let config = json!({
        "fields": {
            "line": "/lines/1", "sku": "/lines/1/sku", "flag": "/lines/1/a~1b", "total": "/total", "due": "/due",
            "null": "/no", "absent": "/lines/2/sku", "through": "/due/x",
        },
        "types": {"total": "number", "due": "date", "flag": "boolean"},
        "keep": true,
    });
    let expected = json!({
        "line": r#"{"sku": "A\u00e9", "a/b": true}"#, "sku": "Aé", "flag": true, "total": "12345678901234567890.123456789",
        "due": "2030-01-02T00:00:00", "null": null, "absent": null, "through": null, "content": document,
    });
    assert_eq!(extract("clob", config, &document).unwrap(), expected);
}

#[test]
fn xml_paths_find_their_first_match() {
    let document = r#"<?xml version="1.0" encoding="ISO-8859-1"?>
        <o:order xmlns:o="urn:o" xmlns:id="urn:id" id="7&amp;8"><!-- note -->
          <box><line>nested</line></box>
          <line/><line sku="B"><name>Tea &amp; <b>caf&#233;</b><![CDATA[ <2> ]]></name><name>second</name></line>
          <line><name>third</name><name>fourth</name></line>
        </o:order>"#;
    for (path, expected) in [
        ("/order/@id", json!("7&8")),
        ("/order/line", json!("")),
        ("/order/line/@sku", json!("B")),
        ("/order/line[1]/@sku", json!(null)),
        ("/order/line/name", json!("Tea & café <2> ")),
        ("/order/line[3]/name[2]", json!("fourth")),
        ("/order/line[4]", json!(null)),
        ("/line", json!(null)),
    ] {
        assert_eq!(at("xml", path, document).unwrap(), expected, "{path}");
    }
}

#[test]
fn an_empty_lob_or_element_holds_no_value() {
    assert_eq!(extract("clob", json!({"fields": {"x": "/a"}}), "").unwrap(), json!({"x": null}));
    let config = json!({"format": "xml", "fields": {"x": "/a/b", "y": "/a/c"}, "types": {"x": "int32", "y": "int32"}});
    assert_eq!(extract("text", config, "<a><b/><c>\n 4\n</c></a>").unwrap(), json!({"x": null, "y": 4}));
}

#[test]
fn a_broken_document_or_path_is_an_error_that_quotes_no_content() {
    for (data_type, path, document, complaint) in [
        ("clob", "/a", r#"{"a": secret}"#, "not JSON"),
        ("clob", "/a", r#"{"a": 1} {"a": 2}"#, "not JSON"),
        ("clob", "a.b", "{}", "must start with `/`"),
        ("xml", "/a", "<a><secret></a>", "not XML"),
        ("xml", "/a", "<a>", "not XML"),
        ("xml", "/a", "</secret>", "not XML"),
        ("xml", "/a", "secret", "not XML"),
        ("xml", "/a", "<a>&secret;</a>", "DTD"),
        ("xml", "/a/@b", r#"<a b="&secret;"/>"#, "malformed"),
        ("xml", "//a", "<a/>", "is not a path"),
        ("xml", "/a[0]", "<a/>", "is not a path"),
    ] {
        let error = at(data_type, path, document).unwrap_err().to_string();
        assert!(error.contains(complaint) && !error.contains("secret"), "{document}: {error}");
    }
    let error = extract("clob", json!({"fields": {"x": "/a"}, "types": {"x": "int64"}}), r#"{"a": 1.5}"#).unwrap_err();
    assert_eq!(error.to_string(), "field x: the value cannot be read as int64");
}

#[test]
fn json_is_as_lax_as_in_oracle() {
    assert_eq!(at("clob", "/city", "{tags: ['a', 'b',], city: 'Graz',}").unwrap(), "Graz");
    assert_eq!(at("clob", "/a", "{a: {n: +.50, is: TRUE}}").unwrap(), r#"{"n": 0.50, "is": true}"#);
    assert_eq!(at("clob", "/a", "{a: NULL}").unwrap(), json!(null));
}

#[test]
fn a_blob_may_hold_utf_16() {
    for to_bytes in [u16::to_be_bytes, u16::to_le_bytes] {
        for document in ["{\"a\": \"é🦀\"}", "\u{feff}{\"a\": \"é🦀\"}"] {
            let bytes = testing::hex(document.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>());
            assert_eq!(at("blob", "/a", bytes.as_str().unwrap()).unwrap(), "é🦀");
        }
    }
}

#[test]
fn a_nil_element_is_null_and_still_the_first_match() {
    let document = r#"<a xmlns:i="http://www.w3.org/2001/XMLSchema-instance">
        <b i:nil="1" why="none"/><b>second</b><c i:nil="false"/><d nil="true">text</d></a>"#;
    let found = ["/a/b", "/a/b/@why", "/a/b[2]", "/a/c", "/a/d"].map(|path| at("xml", path, document).unwrap());
    assert_eq!(json!(found), json!([null, "none", "second", "", "text"]));
}
