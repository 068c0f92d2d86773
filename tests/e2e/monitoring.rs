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
fn no_client_harms_the_status_server() {
    let (workspace, port) = (Workspace::new(), free_port());
    let _running = waiting_pipeline(&workspace, port);
    let connect = || TcpStream::connect(("127.0.0.1", port)).unwrap();

    let mut huge = connect();
    write!(huge, "POST /healthz HTTP/1.1\r\nContent-Length: {}\r\n\r\n", i64::MAX).unwrap();
    let mut reply = String::new();
    huge.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");

    let mut endless = connect();
    write!(endless, "GET /healthz HTTP/1.1\r\nX-Long: ").unwrap();
    assert!((0..1024).any(|_| endless.write_all(&[b'x'; 64 << 10]).is_err()), "a header of 64 MiB was taken");

    let mut slow: Vec<_> = (0..100).map(|_| connect()).collect();
    for stream in &mut slow {
        // The oldest have been closed to make room.
        let _ = write!(stream, "POST /metrics HTTP/1.1\r\nContent-Length: 2000\r\n");
    }
    assert!(get(port, "/healthz").0.contains("200"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_status_server_outlives_a_lack_of_file_descriptors() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let (workspace, port) = (Workspace::new(), free_port());
    let running = waiting_pipeline(&workspace, port);
    assert!(get(port, "/healthz").0.contains("200"));
    let none = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
    let usual = prlimit(Some(running.pid()), Resource::Nofile, none).unwrap();
    let mut starved = TcpStream::connect(("127.0.0.1", port)).unwrap();
    write!(starved, "GET /healthz HTTP/1.0\r\n\r\n").unwrap();
    starved.set_read_timeout(Some(std::time::Duration::from_millis(500))).unwrap();
    assert!(starved.read(&mut [0]).is_err(), "the server had a descriptor after all");

    prlimit(Some(running.pid()), Resource::Nofile, usual).unwrap();
    assert!(get(port, "/healthz").0.contains("200"));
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
    process::read(process::command(tools::promtool().unwrap()).args(["test", "rules", "tests/e2e/alerts.yml"]))
        .unwrap();
}
