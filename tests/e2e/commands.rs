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

#[test]
fn the_demo_shows_the_whole_job_and_leaves_a_pipeline_that_runs() {
    let workspace = Workspace::new();
    let screen = workspace.run(&["demo"]).succeeds().stdout;
    assert!(screen.lines().count() <= 36 && screen.lines().all(|line| line.chars().count() <= 120), "{screen}");
    let (before, consumer) = screen.split_once("What a consumer gets").unwrap();
    assert!(before.contains("orders@cafe.example") && before.contains("'5000'"));
    assert!(!consumer.contains("orders@") && !consumer.contains("5000"), "{consumer}");
    assert!(consumer.contains("CARRIER=Post") && consumer.contains("size=1257"), "{consumer}");
    assert!(before.contains("555-0100") && !consumer.contains("555-0100"), "{consumer}");
    assert!(consumer.contains("policy, rule 1: hash") && consumer.contains("policy: no rule lists it"), "{consumer}");

    let replayed = workspace.run(&["replay", "orefine-demo/capture", "-c", "orefine-demo/orefine.toml"]).succeeds();
    assert_eq!(replayed.json_lines().len(), 4);
    workspace.run(&["run", "-c", "orefine-demo/orefine.toml"]).succeeds();
    assert_eq!(workspace.avro_files("orefine-demo/out/shop.SHOP.ORDERS").len(), 2);

    workspace.write("orefine-demo/orefine.toml", "my own");
    workspace.run(&["demo"]).succeeds();
    assert_eq!(std::fs::read_to_string(workspace.path("orefine-demo/orefine.toml")).unwrap(), "my own");
}
