use orefine_sdk::Result;
use orefine_sdk::testing::{self, Json, Table, json};

fn mask(config: Json, changes: Json) -> Result<Json> {
    let table = Table::new("SHOP.PEOPLE").key("ID", "number").required("EMAIL", "text").column("BORN", "date");
    let table = table.column("TOKEN", "raw").column("NOTES", "clob").record("HOME").column("HOME.CITY", "text");
    testing::rows::<super::Mask>(config, &table, changes)
}

fn masked(config: Json, row: Json) -> Json {
    mask(config, json!([{"op": "c", "after": row}])).unwrap()[0]["after"].take()
}

#[test]
fn both_images_are_redacted_and_absence_stays_as_it_is() {
    let update = |before, after| json!([{"op": "u", "before": before, "after": after}, {"op": "t"}]);
    let changes = update(
        json!({"ID": "7", "EMAIL": "ann@example.com", "BORN": null}),
        json!({"ID": "7", "EMAIL": "bo@example.com", "BORN": "1990-05-06", "NOTES": ""}),
    );
    let expected = update(
        json!({"ID": "7", "EMAIL": "***", "BORN": null}),
        json!({"ID": "7", "EMAIL": "***", "BORN": "***", "NOTES": "***"}),
    );
    assert_eq!(mask(json!({"columns": ["e*", "BORN", "NOTES"]}), changes).unwrap(), expected);
}

/// Consumers store these hashes, so they can never change. The expected ones are from Python's `hmac`.
#[test]
fn hashes_are_hmac_sha_256_of_text_or_bytes() {
    let notes = "x".repeat(200_000);
    let row = json!({"ID": "7.0", "EMAIL": "7", "TOKEN": "00ff", "BORN": "2030-01-02 03:04:05", "NOTES": notes});
    let expected = json!({
        "ID": "86693d50efdc246c3c8d898667e7714b2d45096dd20a088aa7fd609d263cdcbd",
        "EMAIL": "86693d50efdc246c3c8d898667e7714b2d45096dd20a088aa7fd609d263cdcbd",
        "TOKEN": "dfab9b020d73dbb55c48c2e2e7822c8b2b1798a422e8740a00fc34a7931bdcab",
        "BORN": "b16e6e0177cd026c979e0bcc102b21746e26c4393bf8cb69c7cb6d52249535f6",
        "NOTES": "dc52462e99122714b925f01cb9802310342cd4c603a40b5f61fdd93a76c81c9c",
    });
    assert_eq!(masked(json!({"columns": ["*"], "method": "hash", "key": "pepper"}), row), expected);
}

#[test]
fn partial_never_shows_over_half() {
    for (text, first, last, shown) in [
        ("4111111111111111", None, None, "************1111"),
        ("Åsa Ødegård", Some(1), Some(2), "Å********rd"),
        ("Åsa Ødegård", Some(2), None, "Ås*********"),
        ("Canary        ", Some(6), None, "******        "),
        ("  12345678  ", None, None, "  ****5678  "),
        ("   ", None, None, "   "),
        ("1234567", None, None, "*******"),
        ("12", Some(usize::MAX), Some(usize::MAX), "**"),
    ] {
        let config = json!({"columns": ["EMAIL"], "method": "partial", "keep_first": first, "keep_last": last});
        assert_eq!(masked(config, json!({"EMAIL": text})), json!({"EMAIL": shown}));
    }
}

#[test]
fn null_makes_a_required_column_nullable_and_reaches_into_records() {
    let row = json!({"EMAIL": "ann@example.com", "NOTES": "n", "HOME": {"CITY": "Graz"}});
    let config = json!({"columns": ["EMAIL", "NOTES", "HOME"], "method": "null"});
    assert_eq!(masked(config, row), json!({"EMAIL": null, "NOTES": null, "HOME": {"CITY": null}}));
}

#[test]
fn a_config_that_would_not_do_what_it_says_is_refused() {
    for (config, complaint) in [
        (json!({"columns": ["ID"]}), "ID is in the key of SHOP.PEOPLE"),
        (json!({"columns": ["ID"], "method": "null"}), "ID is in the key"),
        (json!({"columns": ["NOTES"], "method": "partial"}), "is a LOB"),
        (json!({"columns": []}), "`columns` is empty"),
        (json!({"columns": ["EMAIL"], "method": "hash", "key": ""}), "needs a secret"),
        (json!({"columns": ["EMAIL"], "key": "pepper"}), "`key` is only for method = \"hash\""),
        (json!({"columns": ["EMAIL"], "method": "sha"}), "config key `method`: unknown variant `sha`"),
    ] {
        let error = mask(config, json!([])).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn a_secret_of_the_wrong_type_is_not_shown() {
    let error = mask(json!({"columns": ["EMAIL"], "method": "hash", "key": 918_273_645}), json!([])).unwrap_err();
    assert_eq!(error.to_string(), "config key `key`: expected a string");
}
