//! A plugin in C, built from what `orefine plugin wit` prints.

use std::process::Command;

use orefine_tests::Running;
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;
use xtask::process::root;
use xtask::tools;

use super::Author;

const SCHEMA: &str = "create table SHOP.ITEMS (CODE varchar2(20) primary key);";
const CONFIG: &str =
    "name = 'shop'\nsource.capture = 'capture'\nsink.files.dir = 'out'\n[[plugin]]\nuse = 'plugin.wasm'";

/// Does what `wit-bindgen c` does.
fn write_bindings(author: &Author) {
    let (mut resolve, mut files) = (Resolve::default(), Files::default());
    let package = resolve.push_str("plugin.wit", &author.run("", &["plugin", "wit"]).succeeds().stdout).unwrap();
    let world = resolve.select_world(&[package], Some("row-plugin")).unwrap();
    wit_bindgen_c::Opts::default().build().generate(&mut resolve, world, &mut files).unwrap();
    files.iter().for_each(|(name, content)| _ = author.workspace.write(name, content));
}

fn compile(author: &Author, version: &str, shift: u8) {
    let mut zig = Command::new(tools::python_program("python").unwrap());
    zig.current_dir(author.workspace.path("")).env("ZIG_GLOBAL_CACHE_DIR", tools::cache().unwrap().join("zig"));
    zig.args([
        "-m",
        "ziglang",
        "cc",
        "-target",
        "wasm32-wasi",
        "-mexec-model=reactor",
        "-O1",
        "-Wall",
        "-Werror",
        "-I.",
    ]);
    zig.args([format!("-DVERSION=\"{version}\""), format!("-DSHIFT={shift}")])
        .arg(root().join("tests/guests/c/plugin.c"));
    Running::start(zig.args(["row_plugin.c", "row_plugin_component_type.o", "-o", "plugin.wasm"])).wait().succeeds();
}

#[test]
fn a_c_plugin_runs_and_only_a_build_that_makes_other_keys_must_be_acknowledged() {
    let author = Author::new();
    write_bindings(&author);
    author.workspace.write("orefine.toml", CONFIG);
    let mut statements = Vec::new();
    let mut run_with = |code: &str| {
        statements.extend([format!(r#"insert into "SHOP"."ITEMS"("CODE") values ('{code}')"#), "commit".into()]);
        author.workspace.capture("capture", SCHEMA, &statements);
        author.run("", &["run"])
    };

    compile(&author, "1", 1);
    run_with("hal").succeeds();
    compile(&author, "2", 1);
    run_with("vms").succeeds();
    let sent = author.run("", &["tail", "shop.SHOP.ITEMS"]).succeeds().json_lines();
    assert_eq!(sent.iter().map(|line| &line["value"]["after"]["CODE"]).collect::<Vec<_>>(), ["ibm", "wnt"]);

    compile(&author, "3", 2);
    run_with("abc").stops(&["CDC-7009", "other values in the key", "rekey:"]);
}
