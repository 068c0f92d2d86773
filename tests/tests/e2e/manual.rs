//! The manual against the product.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use orefine_tests::{Workspace, files_under};
use xtask::process::root;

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
fn the_readme_lists_every_page() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    for entry in fs::read_dir(root().join("docs")).unwrap() {
        let link = format!("](docs/{})", entry.unwrap().file_name().display());
        assert!(readme.contains(&link), "the README has no {link}");
    }
}
