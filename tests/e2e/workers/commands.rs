//! The commands and the metrics, on topics.

use std::fs::read_to_string;

use orefine_tests::{free_port, wait_until};
use serde_json::Value;
use xtask::process::root;

use super::{Workers, kafka, mask, person};

#[test]
fn check_audit_and_preview_go_by_the_newest_records_and_write_nothing() {
    let workers = Workers::new();
    let topic = workers.people(1);
    (2..=30).for_each(|id| workers.feed.insert(&topic, person(id)));
    let report: Value =
        serde_json::from_str(&workers.command(&["check", "--json"], &mask("EMAIL")).succeeds().stdout).unwrap();
    assert_eq!(report["sink"]["topics"][0]["name"], format!("{}.S.T", workers.name));
    assert_eq!(
        report["publication"][0]["columns"][1],
        serde_json::json!({"name": "EMAIL", "clear": false, "leaves": []})
    );
    assert!(report["sink"]["acls"].as_array().unwrap().iter().any(|acl| acl["name"] == topic.name));

    let audit: Value = serde_json::from_str(&workers.workspace.run(&["audit", "--json"]).succeeds().stdout).unwrap();
    let exposures =
        audit["tables"][0]["columns"].as_array().unwrap().iter().map(|column| column["exposure"].as_str().unwrap());
    assert_eq!(Vec::from_iter(exposures), ["clear", "hidden", "clear"]);
    assert!(workers.workspace.run(&["audit"]).succeeds().stdout.contains("input topics hold all values in the clear"));

    let preview = workers.workspace.run(&["preview", "-n", "2"]).succeeds().stdout;
    assert!(preview.contains(r#""ID":"30","EMAIL":"***""#) && !preview.contains(r#""ID":"28""#), "{preview}");
    assert!(preview.contains("it accepts the schemas") && preview.contains("no acknowledgement"), "{preview}");
    workers.workspace.write("old.toml", read_to_string(workers.workspace.path("orefine.toml")).unwrap());
    let difference = workers.command(&["preview", "--against", "old.toml"], &mask("{EMAIL,LAND}")).succeeds().stdout;
    assert!(difference.lines().any(|line| line.starts_with('+') && line.contains(r#""LAND":"***""#)), "{difference}");
    assert_eq!(workers.workspace.run(&["tail"]).succeeds().stdout, "");
    assert!(workers.registry.subjects().keys().all(|subject| subject.starts_with("input")));

    workers.feed.send(&topic.name, None, Some(b"text"), &[]);
    assert!(workers.command(&["check"], "").stops(&["checks failed"]).stdout.contains("partition 0, offset 30"));
}

#[test]
fn offsets_are_shown_and_moved_and_the_lag_is_a_metric() {
    let (workers, port) = (Workers::new(), free_port());
    let topic = workers.people(1);
    let config = format!("status.listen = '127.0.0.1:{port}'\n{}", mask("EMAIL"));
    let mut worker = workers.start(&config);
    workers.wait_for(&topic, &mut worker);
    let page = |path: &str| reqwest::blocking::get(format!("http://127.0.0.1:{port}/{path}")).unwrap().text().unwrap();
    wait_until("the commit is counted", || page("metrics").contains(r#"table="S.T",op="c"} 1"#));
    let metrics = page("metrics");
    assert!(metrics.contains(&format!(r#"topic="{}",partition="0"}} 0"#, topic.name)), "{metrics}");
    assert!(metrics.contains(r#"stage="topics"}"#) && page("readyz") == "ready\n", "{metrics}");
    workers.workspace.run(&["offsets", "set", "--earliest", "--yes"]).stops(&["is running"]);
    workers.workspace.run(&["reload"]).refuses(&["restart them one by one"]);
    worker.terminate().succeeds();

    (2..=4).for_each(|id| workers.feed.insert(&topic, person(id)));
    let shown = workers.command(&["offsets", "show"], &config).succeeds().stdout;
    assert_eq!(shown, format!("{}, partition 0: goes on from offset 1; it ends at 4, 3 behind\n", topic.name));
    let moved =
        workers.workspace.run(&["offsets", "set", "--offset", &format!("{}:0:3", topic.name), "--yes"]).succeeds();
    assert!(moved.stdout.contains("2 offsets are passed over"), "{}", moved.stdout);
    workers.run(&topic, &config).succeeds();
    assert_eq!(
        workers.workspace.run(&["tail", "S.T", "-n", "1"]).succeeds().json_lines()[0]["value"]["after"]["ID"],
        4
    );

    workers.workspace.run(&["offsets", "reset", "--yes"]).succeeds();
    workers.run(&topic, "").succeeds();
    assert_eq!(workers.sent(), ["c1", "c4", "c1", "c2", "c3", "c4"]);
}

#[test]
fn the_kubernetes_example_checks() {
    let workers = Workers::new();
    let columns = super::texts(&["EMAIL", "TOTAL"]);
    let mut topic = workers.create("ORDERS", 1, &columns);
    topic.source["db"] = "SHOP".into();
    workers.feed.insert(&topic, person(1));
    workers.feed.flush();
    let manifest = read_to_string(root().join("deploy/kubernetes-workers.yaml")).unwrap();
    let config = manifest.split_once("orefine.toml: |").unwrap().1.split_once("---").unwrap().0;
    let config = config.replace("kafka:9092", &kafka().brokers).replace("http://registry:8081", &workers.registry.url);
    workers.workspace.write("orefine.toml", config.replace("raw.SHOP.*", &topic.name).replace("${POLICY_KEY}", "k"));
    assert!(workers.workspace.run(&["check"]).succeeds().stdout.contains("altered  EMAIL"));
}
