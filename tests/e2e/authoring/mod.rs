//! The `plugin` commands and the SDKs, as an author meets them: in a folder far from the checkout.

mod c_guest;
mod commands;
mod python_packages;
mod scripted_sdks;
mod tutorial;

use std::fs;
use std::path::Path;
use std::process::Command;

use orefine_tests::{Outcome, Running, Workspace, files_under};
use xtask::guest::Toolchain;
use xtask::process::{built_with, root};

struct Author {
    workspace: Workspace,
}

impl Author {
    fn new() -> Self {
        Self { workspace: Workspace::new() }
    }

    fn command(&self, folder: &str, arguments: &[&str]) -> Command {
        let mut command = self.workspace.command(arguments);
        command.current_dir(self.workspace.path(folder));
        // Rust projects share their compiled dependencies.
        command.env("CARGO_TARGET_DIR", built_with("dev").unwrap().with_file_name("guest"));
        command.env("RUSTC", Toolchain::find().unwrap().rustc());
        command
    }

    fn run(&self, folder: &str, arguments: &[&str]) -> Outcome {
        Running::start(&mut self.command(folder, arguments)).wait()
    }

    fn build_and_test(&self, project: &str) {
        self.run(project, &["plugin", "build"]).succeeds();
        let tested = self.run(project, &["plugin", "test"]).succeeds();
        assert!(tested.stdout.contains(" ... ok"), "{}", tested.stdout);
    }

    /// Copies a project of the checkout, without what a build there has left.
    fn copy_example(&self, example: &str, project: &str) {
        let example = root().join(example);
        let top = fs::read_dir(&example).unwrap().map(|entry| entry.unwrap().path());
        let is_source = |path: &Path| path.is_file() && !path.ends_with("plugin.wasm");
        for file in top.filter(|path| is_source(path)).chain(files_under(&example.join("tests"))) {
            let relative = file.strip_prefix(&example).unwrap().display();
            self.workspace.write(&format!("{project}/{relative}"), fs::read(&file).unwrap());
        }
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.workspace.path(path)).unwrap()
    }
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
