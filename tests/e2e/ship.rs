//! `orefine ship`, as two processes, with the certificate that its manual makes.

use std::fs;
use std::process::Command;

use orefine_model::RedoAddress;
use orefine_redo::{Checkpoint, ThreadPosition};
use orefine_sink::{SinkConfig, SinkContext};
use orefine_tests::{Workspace, free_port, wait_until};
use xtask::tools::program;

fn store_checkpoint(workspace: &Workspace, sequence: u32) {
    let address = RedoAddress::start_of_log(sequence);
    let threads = vec![ThreadPosition { thread: 1, floor: address, resume: address }];
    let sink: SinkConfig =
        serde_json::from_value(serde_json::json!({"files": {"dir": workspace.path("out")}})).unwrap();
    let context = SinkContext { pipeline: "shop".into(), ..SinkContext::default() };
    orefine_sink::write_state(&sink, &context, &[Checkpoint { threads, ..Checkpoint::default() }.to_record()]).unwrap();
}

#[test]
fn logs_are_shipped_across_a_restart_and_deleted_behind_the_checkpoint() {
    let workspace = Workspace::new();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout ship.key -out ship.crt -subj /CN=db -addext subjectAltName=IP:127.0.0.1";
    let mut openssl = Command::new(program("openssl", "openssl").unwrap());
    assert!(openssl.current_dir(workspace.path("")).args(request.split(' ')).output().unwrap().status.success());
    workspace.write("ship.token", "0123456789abcdef\n");
    workspace.write("wrong.token", "fedcba9876543210\n");
    workspace.write("shop.toml", "name = 'shop'\n[sink]\nfiles = { dir = 'out' }");
    workspace.write("archive/1_7_99.dbf", "seven");

    let address = format!("127.0.0.1:{}", free_port());
    let start = |line: &str| workspace.start(&line.split(' ').collect::<Vec<_>>());
    let serve = format!(
        "ship serve --dir archive --listen {address} --cert ship.crt --key ship.key --token-file ship.token --settle 1s"
    );
    let receive = format!("ship receive --from {address} --dir shipped --ca ship.crt -c shop.toml --token-file");
    let holds = |name: &str, content: &str| {
        fs::read_to_string(workspace.path("shipped").join(name)).is_ok_and(|found| found == content)
    };

    start(&format!("{receive} ship.token --once")).wait().stops(&["CDC-1030", "cannot reach"]);
    let mut server = start(&serve);
    server.wait_for_log("offering 1 logs");
    start(&format!("{receive} wrong.token")).wait().refuses(&["the token is wrong"]);
    let mut receiver = start(&format!("{receive} ship.token --interval 50ms"));
    wait_until("the first log arrives", || holds("1_7_99.dbf", "seven"));

    assert!(!server.terminate().stderr.contains("fedcba"));
    workspace.write("archive/1_8_99.dbf", "eight");
    let _server = start(&serve);
    wait_until("the second log arrives", || holds("1_8_99.dbf", "eight"));

    store_checkpoint(&workspace, 8);
    receiver.wait_for_log("deleted 1_7_99.dbf");
    assert!(!workspace.path("shipped/1_7_99.dbf").exists() && holds("1_8_99.dbf", "eight"));
    assert!(workspace.path("archive/1_7_99.dbf").exists());
}
