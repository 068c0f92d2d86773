//! `lob-offload`, `lob-compress` and `lob-extract`.

use std::fs;
use std::process::Command;

use orefine_tests::{Workspace, files_under};
use serde_json::json;
use xtask::process;

use super::{delivered, pipeline};

/// Inserts a row for each document, and then renames the first, which leaves its LOB out of redo.
fn documents(bodies: &[&str], plugins: &str) -> Workspace {
    let write = |(id, body)| {
        [
            format!(r#"insert into "SHOP"."DOCS"("ID","NAME","BODY") values ('{id}','old',EMPTY_CLOB())"#),
            format!(r#"update "SHOP"."DOCS" set "BODY" = '{body}' where "ID" = '{id}' and "NAME" = 'old'"#),
            "commit".to_owned(),
        ]
    };
    let rename = r#"update "SHOP"."DOCS" set "NAME" = 'new' where "ID" = '0' and "NAME" = 'old'"#.to_owned();
    let statements: Vec<_> = bodies.iter().enumerate().flat_map(write).chain([rename]).collect();
    pipeline("CREATE TABLE SHOP.DOCS (ID NUMBER(9) PRIMARY KEY, NAME VARCHAR2(9), BODY CLOB);", &statements, plugins)
}

#[test]
fn offload_stores_only_what_is_too_large_to_stay_inline() {
    let large = "é".repeat(600);
    let plugin = "[[plugin]]\nuse = 'lob-offload'\nconfig.inline_below = '1KiB'\ngrants.store = 'lobs'";
    let workspace = documents(&["abc", &large], plugin);
    let rows = delivered(&workspace, "shop.SHOP.DOCS");

    // The hash is the first example of FIPS 180.
    let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let content_type = "text/plain; charset=utf-8";
    assert_eq!(
        rows[0]["BODY"],
        json!({"url": null, "size": 3, "sha256": sha256, "content_type": content_type, "content": "abc"})
    );
    let [object] = &files_under(&workspace.path("lobs"))[..] else { panic!("not one object") };
    assert_eq!(fs::read_to_string(object).unwrap(), large);
    assert_eq!(rows[1]["BODY"]["url"], format!("file://{}", object.display()));
    assert_eq!(rows[2]["BODY"]["sha256"], "__debezium_unavailable_value");
}

#[test]
fn gzip_itself_reads_what_compress_wrote_and_offload_stored() {
    let body: String = (0..40_000).map(|number| format!("{number} ")).collect();
    let workspace =
        documents(&[&body], "[[plugin]]\nuse = 'lob-compress'\n[[plugin]]\nuse = 'lob-offload'\ngrants.store = 'lobs'");
    assert_eq!(delivered(&workspace, "shop.SHOP.DOCS")[0]["BODY"]["content_type"], "application/gzip");

    let object = files_under(&workspace.path("lobs")).remove(0);
    assert!(process::read(Command::new("gzip").args(["--decompress", "--stdout"]).arg(object)).unwrap() == body);
}

#[test]
fn extract_streams_a_document_that_is_larger_than_its_memory() {
    let padding = "<pad>some words to pass over</pad>".repeat(100_000);
    for (format, body, city) in [
        ("json", format!(r#"{{"pad": "{padding}", "order": {{"total": 12.50, "city": "Graz"}}}}"#), "/order/city"),
        ("xml", format!(r#"<order city="Graz">{padding}<total>12.50</total></order>"#), "/order/@city"),
    ] {
        let plugin = format!(
            "[[plugin]]
            use = 'lob-extract'
            limits.memory = '3MiB'
            [plugin.config]
            column = 'BODY'
            format = '{format}'
            fields = {{ total = '/order/total', city = '{city}' }}
            types = {{ total = 'number(9,2)' }}"
        );
        let rows = delivered(&documents(&[&body], &plugin), "shop.SHOP.DOCS");
        assert_eq!(rows[0]["BODY"], json!({"city": "Graz", "total": "12.50"}), "{format}");
    }
}

#[test]
fn a_field_that_extract_made_can_be_masked() {
    let plugins = "[[plugin]]
        use = 'lob-extract'
        config = { column = 'BODY', fields = { name = '/name', card = '/card' } }
        [[plugin]]
        use = 'mask'
        config.columns = ['BODY.card']";
    let rows = delivered(&documents(&[r#"{"name": "Ann", "card": "4111"}"#], plugins), "shop.SHOP.DOCS");
    assert_eq!(rows[0]["BODY"], json!({"card": "***", "name": "Ann"}));
}

#[test]
fn a_record_with_no_text_field_still_says_that_its_lob_was_not_touched() {
    let plugin = "[[plugin]]
        use = 'lob-extract'
        config = { column = 'BODY', fields = { total = '/total' }, types = { total = 'int32' } }";
    let rows = delivered(&documents(&["{total: 12,}", "{}"], plugin), "shop.SHOP.DOCS");
    let expected = [(json!(12), None), (json!(null), None), (json!(null), Some("__debezium_unavailable_value"))];
    let expected = expected.map(|(total, marker)| json!({"total": total, "__unavailable": marker}));
    assert_eq!(rows.iter().map(|row| row["BODY"].clone()).collect::<Vec<_>>(), expected);
}
