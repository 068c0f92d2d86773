//! The manual against the product.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use orefine_tests::{Outcome, Running, Workspace, files_under};
use xtask::process::root;
use xtask::tools::python_program;

fn pages() -> Vec<PathBuf> {
    files_under(&root().join("docs")).into_iter().chain([root().join("README.md")]).collect()
}

#[test]
fn the_config_reference_is_current() {
    let workspace = Workspace::new();
    for (form, path) in [("reference", "docs/config.md"), ("schema", "docs/config.schema.json")] {
        let is_current =
            workspace.run(&["config", form]).succeeds().stdout == fs::read_to_string(root().join(path)).unwrap();
        assert!(is_current, "run `cargo run -- config {form} > {path}`");
    }
}

#[test]
fn every_code_has_a_runbook_and_every_runbook_a_code() {
    let mut codes = BTreeSet::new();
    for path in files_under(&root().join("host")) {
        if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(path).unwrap();
            let constants = source.lines().filter(|line| line.contains("const ") && line.contains(": Code = "));
            codes.extend(constants.map(|line| format!("CDC-{}", &line[line.len() - 6..line.len() - 2])));
        }
    }
    let listed = Workspace::new().run(&["explain"]).succeeds().stdout;
    assert_eq!(codes, listed.lines().map(|title| title.split(':').next().unwrap().to_owned()).collect());
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = BTreeSet::new();
    for page in pages().iter().filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let text = fs::read_to_string(page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        let lost = targets.filter(|target| !target.contains("://") && !page.with_file_name(target).exists());
        broken.extend(lost.map(|target| format!("{}: {target}", page.display())));
    }
    assert_eq!(broken, BTreeSet::new());
}

#[test]
fn the_index_lists_every_page() {
    assert!(fs::read_to_string(root().join("README.md")).unwrap().contains("](docs/README.md)"));
    let index = fs::read_to_string(root().join("docs/README.md")).unwrap();
    for entry in fs::read_dir(root().join("docs")).unwrap() {
        let name = entry.unwrap().file_name();
        let link = format!("]({})", name.display());
        assert!(name == "README.md" || index.contains(&link), "docs/README.md has no {link}");
    }
}

/// A block with a `title` is a file to write. A `console` block is a command and lines that it prints.
#[test]
fn the_example_works_as_it_is_written() {
    let page = fs::read_to_string(root().join("docs/example.md")).unwrap();
    let (workspace, mut commands) = (Workspace::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if let Some(file) = info.split('"').nth(1) {
            workspace.write(file, body);
        }
        for step in body.split("$ ").skip(1).filter(|_| info == "console") {
            let (command, shown) = step.split_once('\n').unwrap();
            let outcome = run_in(&workspace, command).succeeds();
            assert_prints(&format!("{}{}", outcome.stdout, outcome.stderr), shown);
            commands += 1;
        }
    }
    assert!(commands >= 5, "only {commands} commands were found");
}

/// The tests' Python environment stands in for the one that the example installs.
#[test]
fn the_example_installs_the_packages_that_the_tests_use() {
    let page = fs::read_to_string(root().join("docs/example.md")).unwrap();
    let requirements = fs::read_to_string(root().join("tests/tools/requirements.txt")).unwrap();
    let packages = page.lines().find_map(|line| line.strip_prefix("pip install ")).unwrap();
    for package in packages.split(' ') {
        assert!(requirements.lines().any(|line| line == package), "tests/tools/requirements.txt has no {package}");
    }
}

fn run_in(workspace: &Workspace, command: &str) -> Outcome {
    match command.split(' ').collect::<Vec<_>>().as_slice() {
        ["orefine", arguments @ ..] => workspace.run(arguments),
        ["python", arguments @ ..] => {
            let mut python = Command::new(python_program("python").unwrap());
            python.current_dir(workspace.path(".")).env("PYTHONUTF8", "1").args(arguments);
            Running::start(&mut python).wait()
        }
        _ => panic!("the test cannot run `{command}`"),
    }
}

/// Asserts that the lines of `shown` are printed in their order. The page writes `…` where it leaves something out.
fn assert_prints(printed: &str, shown: &str) {
    let mut rest = printed;
    for part in shown.split(['\n', '…']).map(str::trim) {
        let Some((_, after)) = rest.split_once(part) else { panic!("no `{part}` at its place in:\n{printed}") };
        rest = after;
    }
}
