//! The small commands.

use orefine_tests::Workspace;

#[test]
fn explain_takes_a_code_however_it_is_typed() {
    let workspace = Workspace::new();
    for typed in ["CDC-5050", "cdc-5050:", "5050"] {
        assert!(workspace.run(&["explain", typed]).succeeds().stdout.starts_with("# CDC-5050: "));
    }
    workspace.run(&["explain", "9999"]).refuses(&["no code CDC-9999"]);
}

#[test]
fn completions_name_the_commands() {
    assert!(Workspace::new().run(&["completions", "bash"]).succeeds().stdout.contains("explain"));
}
