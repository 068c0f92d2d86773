//! Metrics, health checks, and the alert rules and dashboard that use them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;

use orefine_tests::{Running, Workspace, free_port};
use xtask::{process, tools};

/// The status line and the body.
pub fn get(port: u16, route: &str) -> (String, String) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    write!(stream, "GET {route} HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    (reply.lines().next().unwrap().to_owned(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
}

/// A pipeline that waits for a broker that never answers.
fn waiting_pipeline(workspace: &Workspace, port: u16) -> Running {
    workspace.capture("capture", "CREATE TABLE SHOP.T (ID NUMBER(9) PRIMARY KEY);", &["commit"]);
    let sink = format!("sink.kafka = {{ brokers = '127.0.0.1:{}', connect_timeout = '4m' }}", free_port());
    workspace.write(
        "orefine.toml",
        format!("name = 'shop'\nsource.capture = 'capture'\nstatus.listen = '127.0.0.1:{port}'\n{sink}"),
    );
    let mut running = workspace.start(&["run", "--log-format", "json"]);
    running.wait_for_log("serving /metrics");
    running
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    words.filter(|word| word.starts_with("orefine_")).collect()
}

#[test]
fn a_waiting_pipeline_is_alive_but_not_ready_and_logs_json() {
    let (workspace, port) = (Workspace::new(), free_port());
    let running = waiting_pipeline(&workspace, port);
    assert!(get(port, "/healthz").0.contains("200"));
    assert!(get(port, "/readyz").0.contains("503"));
    assert!(get(port, "/").0.contains("404"));
    workspace.run(&["run"]).stops(&["CDC-5050", "status address"]);
    for line in running.terminate().stderr.lines() {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["level"].is_string(), "{line}");
    }
}

#[test]
fn alerts_dashboard_and_manual_name_only_metrics_that_exist() {
    let (workspace, port) = (Workspace::new(), free_port());
    let _running = waiting_pipeline(&workspace, port);
    let page = get(port, "/metrics").1;
    let read = |path: &str| std::fs::read_to_string(process::root().join(path)).unwrap();
    for path in ["deploy/monitoring/alerts.yml", "deploy/monitoring/dashboard.json"] {
        let text = read(path);
        assert!(!metric_names(&text).is_empty() && metric_names(&text).is_subset(&metric_names(&page)), "{path}");
    }
    assert_eq!(metric_names(&read("docs/operations.md")), metric_names(&page));

    let mut check = process::command(tools::promtool().unwrap());
    process::run(check.args(["check", "metrics"]).stdin(File::open(workspace.write("metrics", page)).unwrap()))
        .unwrap();
}

#[test]
fn each_alert_fires_when_it_should() {
    process::read(process::command(tools::promtool().unwrap()).args(["test", "rules", "tests/alerts.yml"])).unwrap();
}
