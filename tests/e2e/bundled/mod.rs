//! The bundled plugins and the Rust examples, as the binary runs them. Their logic has unit tests in `plugins/`.

mod examples;
mod lobs;
mod outbox;
mod policy;
mod rows;
mod sdk;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use orefine_tests::Workspace;
use serde_json::{Value, json};
use xtask::guest::Toolchain;

/// The module of a plugin that is not bundled.
fn built(name: &str) -> &'static Path {
    const NAMES: [&str; 3] = ["sdk-probe", "thumbnail", "tokenize"];
    static MODULES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| Toolchain::find().unwrap().build(&NAMES).unwrap());
    &MODULES[NAMES.iter().position(|known| *known == name).unwrap()]
}

/// A capture of one transaction, and a config with these `[[plugin]]` tables.
fn pipeline(schema: &str, statements: &[impl AsRef<str>], plugins: &str) -> Workspace {
    let workspace = Workspace::new();
    let statements: Vec<_> = statements.iter().map(AsRef::as_ref).chain(["commit"]).collect();
    workspace.capture("capture", schema, &statements);
    workspace
        .write("orefine.toml", format!("name = 'shop'\nsource.capture = 'capture'\nsink.files.dir = 'out'\n{plugins}"));
    workspace
}

/// The operation, before image and after image of each change.
fn replay(workspace: &Workspace) -> Value {
    let lines = workspace.run(&["replay", "capture", "-c", "orefine.toml"]).succeeds().json_lines();
    lines.iter().map(|line| json!([line["op"], line["before"], line["after"]])).collect()
}

/// The after images that an Avro reader finds in the files of a topic.
fn delivered(workspace: &Workspace, topic: &str) -> Vec<Value> {
    workspace.run(&["run"]).succeeds();
    workspace.avro_files(&format!("out/{topic}")).iter().map(|record| record["after"].clone()).collect()
}
