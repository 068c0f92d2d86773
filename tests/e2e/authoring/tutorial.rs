//! Runs `docs/plugin-tutorial.md`.
//!
//! A block with a `title` is a file to write. A `console` block is a command and lines that it prints.

use std::process::Command;

use orefine_tests::{Outcome, Running};
use xtask::process::root;

use super::{Author, assert_holds};

#[test]
fn the_tutorial_works_as_it_is_written() {
    let page = std::fs::read_to_string(root().join("docs/plugin-tutorial.md")).unwrap();
    let (author, mut folder, mut commands) = (Author::new(), String::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if let Some(file) = info.split('"').nth(1) {
            author.workspace.write(&format!("{folder}/{file}"), body);
        }
        for step in body.split("$ ").skip(1).filter(|_| info == "console") {
            let (command, shown) = step.split_once('\n').unwrap();
            match command.split(' ').collect::<Vec<_>>().as_slice() {
                ["cd", into] => folder = (*into).to_owned(),
                ["orefine", arguments @ ..] => check(author.run(&folder, arguments), shown),
                ["cargo", arguments @ ..] => check(cargo(&author, &folder, arguments), shown),
                _ => panic!("the test cannot run `{command}`"),
            }
            commands += 1;
        }
    }
    assert!(commands >= 10, "only {commands} commands were found");
}

fn cargo(author: &Author, folder: &str, arguments: &[&str]) -> Outcome {
    let mut cargo = xtask::guest::native_cargo().unwrap();
    let cargo: &mut Command = cargo.current_dir(author.workspace.path(folder)).args(arguments);
    Running::start(cargo).wait()
}

/// The page writes `…` where it leaves something out.
fn check(outcome: Outcome, shown: &str) {
    let outcome = if shown.contains("FAILED") { outcome.stops(&[]) } else { outcome.succeeds() };
    let parts: Vec<_> = shown.split(['\n', '…']).map(str::trim).collect();
    assert_holds(&(outcome.stdout + &outcome.stderr), &parts);
}
