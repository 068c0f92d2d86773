use std::io::read_to_string;

use flate2::read::GzDecoder;
use orefine_sdk::testing::{self, Table, bytes, json};

fn table() -> Table {
    Table::new("SHOP.PAGES").key("ID", "number").column("BODY", "clob")
}

#[test]
fn content_comes_back_whole() {
    for text in [String::new(), "Grüße ".repeat(50_000)] {
        let changes = json!([{"op": "c", "after": {"BODY": text}}]);
        let gzip = bytes(&testing::lobs::<super::Compress>(json!({}), &table(), changes).unwrap()[0]["after"]["BODY"]);
        assert!(gzip.len() < 2000);
        assert_eq!(read_to_string(GzDecoder::new(&gzip[..])).unwrap(), text);
    }
}

#[test]
fn a_level_out_of_range_is_refused() {
    let error = testing::lobs::<super::Compress>(json!({"level": 10}), &table(), json!([])).unwrap_err();
    assert_eq!(error.to_string(), "`level` must be from 1 to 9");
}
