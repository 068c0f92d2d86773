//! `orefine reload` and `orefine preview`, on a pipeline that follows a capture.

use std::fs;
use std::io::Write;

use orefine_tests::{Running, Workspace, files_under, wait_until};
use serde_json::Value;
use xtask::process::root;

use super::{append, config, insert, people};

const FILES: &str = "files.dir = 'out'";

pub fn follow(workspace: &Workspace) -> Running {
    let mut running = workspace.start(&["run", "--follow"]);
    running.wait_for_log("started");
    newest_row(workspace, 1);
    running
}

/// Waits until the row with this id is the last one sent.
pub fn newest_row(workspace: &Workspace, id: u32) -> Value {
    let mut row = Value::Null;
    wait_until(&format!("row {id} is sent"), || {
        let newest = workspace.run(&["tail", "people", "-n", "1"]).json_lines().pop();
        row = newest.unwrap_or_default()["value"]["after"].take();
        row["ID"] == id
    });
    row
}

#[test]
fn the_manual_takes_a_plugin_to_version_2_and_back() {
    let page = fs::read_to_string(root().join("docs/changing-plugins.md")).unwrap();
    let mut blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    let workspace = people("p", FILES, blocks.next().unwrap().1);
    let first = fs::read(root().join("host/plugin/bundled/mask.wasm")).unwrap();
    workspace.write("privacy-1.wasm", &first);
    // An empty custom section makes another build of it.
    workspace.write("privacy-2.wasm", [&first[..], b"\0\x02\x01v"].concat());
    let running = follow(&workspace);

    let (mut printed, mut phones) = (Vec::new(), Vec::new());
    for (language, text) in blocks {
        if language == "toml" {
            workspace.write("orefine.toml", config("p", FILES, text));
            continue;
        }
        for line in text.lines() {
            match &line.split(' ').collect::<Vec<_>>()[..] {
                ["cp", from, to] => drop(fs::copy(workspace.path(from), workspace.path(to)).unwrap()),
                ["orefine", arguments @ ..] => printed.push(workspace.run(arguments).succeeds().stdout),
                _ => panic!("{line}"),
            }
        }
        let id = phones.len() as u32 + 2;
        append(&workspace, &[&insert(id), "commit"]);
        phones.push(newest_row(&workspace, id)["PHONE"].take());
    }
    assert_eq!(phones, ["555-0100", "555-0100", "***", "555-0100"]);

    let [status_1, preview, reload_2, status_2, reload_1, events] = &printed[..] else { panic!("{printed:?}") };
    let build = |text: &str| text[text.find("privacy ").unwrap()..].split([']', '\n']).next().unwrap().to_owned();
    let (one, two) = (build(status_1), build(status_2));
    assert!(one != two && one.contains("sha256:") && [build(reload_1), build(reload_2)] == [&one[..], &two[..]]);
    assert!(events.contains(&format!("done: from [{two}] to [{one}]")), "{events}");
    assert!(preview.lines().any(|line| line.starts_with('+') && line.contains(r#""PHONE":"***""#)), "{preview}");
    assert!(running.terminate().succeeds().stderr.contains(&format!("from [{one}] to [{two}]")));
}

#[test]
fn a_reload_does_not_claim_an_edit_that_it_has_not_applied() {
    let workspace = orefine_tests::Workspace::new();
    let row = r#"insert into "S"."T"("ID","NOTE") values ('1','a')"#;
    workspace.capture("capture", "CREATE TABLE S.T (ID NUMBER(9) PRIMARY KEY, NOTE VARCHAR2(9));", &[row, "commit"]);
    let plain = "name = 'p'\nsource.capture = 'capture'\nsink.files.dir = 'out'\n";
    let masked = format!("{plain}plugin = [{{ use = 'mask', config.columns = ['NOTE'] }}]\n");
    workspace.write("orefine.toml", plain);
    let mut running = workspace.start(&["run", "--follow"]);
    running.wait_for_log("started");
    orefine_tests::wait_until("it reports", || workspace.run(&["status"]).stdout.contains("running"));

    workspace.write("copy.toml", &masked);
    workspace.run(&["reload", "-c", "copy.toml"]).stops(&["CDC-7190", "orefine.toml, which has other plugins"]);
    workspace.write("orefine.toml", masked + "source.exclude = ['S.T']");
    let said = workspace.run(&["reload"]).succeeds().stdout;
    assert!(said.contains("[mask ") && said.contains("NOT applied: the change in `source`"), "{said}");
}

#[test]
fn a_followed_capture_that_is_saved_anew_is_read_on_unless_its_rows_have_changed() {
    let workspace = orefine_tests::Workspace::new();
    let save = |ids: &[u8]| {
        let rows = ids.iter().flat_map(|id| [format!(r#"insert into "S"."T"("ID") values ('{id}')"#), "commit".into()]);
        workspace.capture("saved", "CREATE TABLE S.T (ID NUMBER(9) PRIMARY KEY);", &Vec::from_iter(rows));
        std::fs::rename(workspace.path("saved/redo.jsonl"), workspace.path("capture/redo.jsonl")).unwrap();
    };
    workspace.write("capture/schema.sql", "CREATE TABLE S.T (ID NUMBER(9) PRIMARY KEY);");
    workspace.write("orefine.toml", "name = 'p'\nsource.capture = 'capture'\nsink.files.dir = 'out'");
    let await_records = |count| {
        orefine_tests::wait_until("they are sent", || {
            workspace.run(&["tail", "p.S.T"]).stdout.lines().count() == count
        });
    };
    save(&[1]);
    let running = workspace.start(&["run", "--follow"]);
    await_records(1);
    save(&[1, 2]);
    await_records(2);
    save(&[1, 9, 3]);
    running.wait().stops(&["CDC-3021"]);
    let status = workspace.run(&["status"]).succeeds().stdout;
    assert!(status.contains("stopped by CDC-3021"), "{status}");
}

#[test]
fn a_refused_reload_says_why_and_is_not_obeyed_by_a_later_start() {
    let mask = |column| format!("[[plugin]]\nuse = 'mask'\nconfig.columns = ['{column}']");
    let workspace = people("p", FILES, &mask("EMAIL"));
    workspace.run(&["reload"]).stops(&["CDC-5190", "is not running"]);
    let running = follow(&workspace);

    workspace.write("orefine.toml", config("p", FILES, &mask("PHONE")));
    let line = r#"acknowledge = ["reveal:SHOP.PEOPLE.EMAIL"]"#;
    assert!(workspace.run(&["preview"]).succeeds().stdout.contains(line));
    workspace.run(&["reload"]).stops(&["CDC-7190", "CDC-7008", line]);
    append(&workspace, &[&insert(2), "commit"]);
    assert_eq!(newest_row(&workspace, 2)["EMAIL"], "***");
    running.terminate().succeeds();

    workspace.write("orefine.toml", config("p", FILES, &mask("EMAIL")));
    let mut running = workspace.start(&["run", "--follow"]);
    running.wait_for_log("started");
    workspace.run(&["reload"]).succeeds();
    assert_eq!(running.terminate().succeeds().stderr.matches("will be reloaded").count(), 1);
}

#[test]
fn half_a_line_waits_for_its_end() {
    let workspace = people("p", FILES, "");
    let path = workspace.path("capture/redo.jsonl");
    let first = fs::read(&path).unwrap().len();
    append(&workspace, &[&insert(2), "commit"]);
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..first + 40]).unwrap();
    let running = follow(&workspace);
    fs::File::options().append(true).open(&path).unwrap().write_all(&whole[first + 40..]).unwrap();
    newest_row(&workspace, 2);
    running.terminate().succeeds();
    workspace.run(&["run"]).succeeds();
    assert_eq!(workspace.run(&["tail", "people"]).succeeds().json_lines().len(), 2);
}

#[test]
fn a_preview_shows_rows_and_schemas_and_writes_nothing() {
    let offload = "[[plugin]]\nuse = 'lob-offload'\nconfig.columns = ['EMAIL']\ngrants.store = 'lobs'";
    let workspace = people("p", FILES, offload);
    append(&workspace, &[&insert(2), "commit"]);
    let before = files_under(&workspace.path(""));
    let shown = workspace.run(&["preview", "-n", "1"]).succeeds().stdout;
    for part in ["table SHOP.PEOPLE", "topic   p.SHOP.PEOPLE", r#"field   {"name":"PHONE""#, r#""url":"file:"#] {
        assert!(shown.contains(part), "no `{part}` in:\n{shown}");
    }
    assert_eq!((shown.matches("  row  ").count(), shown.contains("ann@")), (1, false));
    assert!(workspace.run(&["preview", "--against", "orefine.toml"]).succeeds().stdout.contains("make the same"));
    assert_eq!(files_under(&workspace.path("")), before);
}
