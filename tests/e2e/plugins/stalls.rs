//! A plugin whose service is down, as `orefine status`, the log, the metrics and the ops topic show it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use orefine_tests::{Kafka, Workspace, free_port, unique_name, wait_until};
use serde_json::Value;

use super::Gate;
use crate::monitoring::get;

fn stalls_and_goes_on(name: &str, sink: &str) {
    let (workspace, gate, port) = (Workspace::new(), Gate::new(), free_port());
    let insert = format!(r#"insert into "S"."T"("ID","NOTE") values ('1','await {}/secret')"#, gate.url());
    workspace.capture(
        "capture",
        "CREATE TABLE S.T (ID NUMBER(9) PRIMARY KEY, NOTE VARCHAR2(80))",
        &[&insert, "commit"],
    );
    let top = format!("name = '{name}'\nsource.capture = 'capture'\nstatus.listen = '127.0.0.1:{port}'\nsink.{sink}");
    workspace.write("orefine.toml", format!("{top}\n{}show_messages = true", gate.puppet_on("NOTE")));
    let status = || workspace.run(&["status"]).succeeds().stdout;
    assert!(status().contains("the next start is a first one"));

    let (mut running, is_up) = (workspace.start(&["run", "--follow"]), Arc::new(AtomicBool::new(false)));
    let (url, answers) = (gate.url(), is_up.clone());
    std::thread::spawn(move || {
        for request in gate.0.incoming_requests() {
            let _ =
                request.respond(tiny_http::Response::empty(if answers.load(Ordering::Relaxed) { 200 } else { 503 }));
        }
    });
    running.wait_for_log("stalled since");
    let cause = format!("{url} answered HTTP 503");
    assert!(running.stderr().contains(&cause), "{}", running.stderr());
    let page = get(port, "/metrics").1;
    let seconds = page.lines().find(|line| line.starts_with("orefine_stall_seconds")).unwrap().rsplit(' ').next();
    assert!(seconds.unwrap().parse::<f64>().unwrap() >= 5.0, "{page}");
    let mut shown = String::new();
    wait_until("the stall is announced", || {
        shown = status();
        shown.contains("stall  stalled since")
    });
    for part in ["STALLED", "waiting       for", &cause, "puppet 1.0.0 sha256:"] {
        assert!(shown.contains(part) && !shown.contains("secret"), "no `{part}` in:\n{shown}");
    }

    is_up.store(true, Ordering::Relaxed);
    running.wait_for_log("the stall is over");
    running.terminate().succeeds();
    let stopped: Value = serde_json::from_str(&workspace.run(&["status", "--json"]).succeeds().stdout).unwrap();
    assert_eq!((&stopped["running"], &stopped["complete_scn"]), (&Value::Null, &1001.into()));
    assert!(stopped["events"].to_string().contains("over after") && stopped["plugins"].to_string().contains("1.0.0"));
}

#[test]
fn a_stall_shows_everywhere_with_files() {
    stalls_and_goes_on("p", "files.dir = 'out'");
}

#[test]
fn a_stall_shows_everywhere_with_kafka() {
    stalls_and_goes_on(&unique_name("stall"), &format!("kafka.brokers = '{}'", Kafka::shared().brokers));
}
