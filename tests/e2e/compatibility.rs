//! What users stored with a release opens whole in this one.

use std::fs;

use orefine_tests::{Workspace, files_under};
use serde_json::json;
use xtask::process::root;

/// The pipeline `kept` of a fixture, with the later redo appended to its capture.
fn restore(fixture: &str) -> Workspace {
    let (workspace, fixture) = (Workspace::new(), root().join("tests/fixtures").join(fixture));
    for file in files_under(&fixture) {
        let name = file.strip_prefix(&fixture).unwrap().to_str().unwrap().replacen("state/", "out/.orefine/kept/", 1);
        let name = name.replacen("topics/", "out/", 1);
        workspace.write(&name, fs::read(&file).unwrap());
    }
    let read = |name: &str| fs::read_to_string(fixture.join(name)).unwrap();
    workspace.write("capture/redo.jsonl", read("capture/redo.jsonl") + &read("later.jsonl"));
    workspace
}

#[test]
fn a_pipeline_of_format_1_goes_on_where_it_stopped() {
    let workspace = restore("format-1");
    let position = workspace.run(&["offsets", "show"]).succeeds().stdout;
    assert!(position.contains("the commits before line 6 are sent"), "{position}");
    workspace.run(&["run"]).succeeds();

    let rows: Vec<_> =
        workspace.avro_files("out/kept.APP.USERS").iter().map(|record| record["after"].clone()).collect();
    assert_eq!(
        rows,
        [json!({"ID": 3, "EMAIL": "***", "CITY": "Later"}), json!({"ID": 1, "EMAIL": "***", "CITY": "Open"})]
    );
}

#[test]
fn a_pipeline_of_format_2_keeps_its_plugins_state_its_dead_letters_and_what_it_hides() {
    let workspace = restore("format-2");
    let letters = workspace.run(&["dead-letters"]).succeeds().stdout;
    assert!(letters.contains("APP.NOTES") && letters.contains(r#"{"ID":"4711"}"#), "{letters}");

    let config = fs::read_to_string(workspace.path("orefine.toml")).unwrap();
    workspace.write("revealing.toml", config.replace("\"redact\"", "\"clear\""));
    workspace.run(&["run", "-c", "revealing.toml"]).stops(&["CDC-7008", "APP.CLAIMS.EMAIL"]);
    workspace.run(&["run"]).succeeds();

    let claims = workspace.avro_files("out/kept.APP.CLAIMS");
    let after = &claims.last().unwrap()["after"];
    assert_eq!(json!([after["ID"], after["EMAIL"], after["REGION_NAME"]]), json!([1, "***", "North"]));
    let lines = workspace.avro_files("out/kept.APP.LINES");
    assert_eq!(json!([lines.last().unwrap()["op"], lines.last().unwrap()["before"]["ITEM"]]), json!(["d", "glass"]));
}

#[test]
fn a_pipeline_of_format_3_keeps_what_the_order_of_its_plugins_hides() {
    let workspace = restore("format-3");
    let config = fs::read_to_string(workspace.path("orefine.toml")).unwrap();
    let parts: Vec<_> = config.split("\n\n").collect();
    let [top, source, filter, offload, lookup, mask, sink] = parts[..] else { panic!("the fixture has changed") };
    let acknowledged = top.replace("acknowledge = [", "acknowledge = ['order:lob-offload:filter', ");
    for (edited, cause) in [
        ([top, source, filter, offload, lookup, "", sink], "APP.CLAIMS.EMAIL was hidden"),
        ([&acknowledged, source, offload, filter, lookup, mask, sink], "after values have gone to a store"),
    ] {
        workspace.write("edited.toml", edited.join("\n"));
        workspace.run(&["run", "-c", "edited.toml"]).stops(&["CDC-7008", cause]);
    }
    workspace.run(&["run"]).succeeds();
    assert_eq!(workspace.avro_files("out/kept.APP.CLAIMS").last().unwrap()["after"]["EMAIL"], "***");
}
