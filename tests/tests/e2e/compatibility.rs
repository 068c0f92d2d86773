//! What users stored with a release opens whole in this one.

use std::fs;

use orefine_tests::{Workspace, files_under};
use serde_json::json;
use xtask::process::root;

#[test]
fn a_pipeline_of_format_1_goes_on_where_it_stopped() {
    let (workspace, fixture) = (Workspace::new(), root().join("tests/fixtures/format-1"));
    for file in files_under(&fixture) {
        let name = file.strip_prefix(&fixture).unwrap().to_str().unwrap().replacen("state/", "out/.orefine/kept/", 1);
        workspace.write(&name, fs::read(&file).unwrap());
    }
    let read = |name: &str| fs::read_to_string(fixture.join(name)).unwrap();
    workspace.write("capture/redo.jsonl", read("capture/redo.jsonl") + &read("later.jsonl"));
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
