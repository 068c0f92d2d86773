use orefine_sdk::testing::{self, Json, Table, hex, json};

/// From `sha256sum`.
const PDF_HASH: &str = "6098579c00946e5c19af75f62ca751ee431f3eb2dcb9dec82f47ea9c0c249aca";
const EMPTY_HASH: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
const PDF: &[u8] = b"%PDF-1.7 and so on";

fn offloaded(config: Json, row: Json) -> Json {
    let table = Table::new("SHOP.FILES").key("ID", "number").column("NAME", "text").column("DATA", "blob");
    let changes = json!([{"op": "c", "after": row}]);
    testing::lobs::<super::Offload>(config, &table.column("NOTES", "clob"), changes).unwrap()[0]["after"].take()
}

#[test]
fn every_lob_is_stored_under_its_hash_an_empty_one_too() {
    let row = offloaded(json!({}), json!({"NAME": "a.pdf", "DATA": hex(PDF), "NOTES": ""}));

    let name = format!("{}/{PDF_HASH}", &PDF_HASH[..2]);
    let url = format!("store://{name}");
    assert_eq!(row["DATA"], json!({"url": url, "size": 18, "sha256": PDF_HASH, "content_type": "application/pdf"}));
    assert_eq!((&row["NAME"], &row["NOTES"]["sha256"]), (&json!("a.pdf"), &json!(EMPTY_HASH)));
    let stored = testing::stored();
    assert_eq!((stored.len(), &stored[0].name, &stored[0].content[..]), (2, &name, PDF));
    assert_eq!(stored[1].content_type.as_deref(), Some("text/plain; charset=utf-8"));
}

#[test]
fn only_what_is_below_the_threshold_stays_inline() {
    let row = offloaded(json!({"inline_below": "1KiB"}), json!({"DATA": hex([1; 1024]), "NOTES": "n".repeat(1023)}));

    assert_eq!((&row["NOTES"]["url"], &row["NOTES"]["content"]), (&Json::Null, &json!("n".repeat(1023))));
    assert!(row["DATA"]["url"].is_string() && row["DATA"]["content"].is_null());
    assert_eq!(row["DATA"]["content_type"], "application/octet-stream");
    assert_eq!(testing::stored().len(), 1);
}

#[test]
fn text_is_moved_only_if_it_is_named() {
    let row = offloaded(json!({"columns": ["NAME"]}), json!({"NAME": "a.pdf", "DATA": "00", "NOTES": null}));
    assert_eq!((&row["NAME"]["size"], &row["DATA"]), (&json!(5), &json!("00")));
}
