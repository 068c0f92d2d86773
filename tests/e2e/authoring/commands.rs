//! What the commands do whatever the language, and the Rust templates.

use std::fs;

use orefine_tests::{Running, binary};

use super::{Author, assert_holds};

const PEOPLE: &str = "create table HR.STAFF (ID number(5) primary key, EMAIL varchar2(40), CV clob);";
const HIRED: [&str; 2] =
    [r#"insert into "HR"."STAFF"("ID","EMAIL","CV") values ('1','a@example.com',NULL);"#, "commit;"];
const MASK: &str = "name = 'hr'\n[[plugin]]\nuse = 'mask'\nconfig = { columns = ['EMAIL'] }\n";

#[test]
fn three_commands_give_a_tested_rust_lob_plugin() {
    let author = Author::new();
    author.run("", &["plugin", "new", "count-lines", "--lob"]).succeeds();
    for is_built in [true, false] {
        let log = author.run("count-lines", &["plugin", "test"]).succeeds().stderr;
        assert_eq!(log.contains("building"), is_built, "{log}");
    }
    let inspected = author.run("count-lines", &["plugin", "inspect"]).succeeds();
    assert_holds(
        &inspected.stdout,
        &["count-lines 0.1.0", "orefine:plugin@1.1.0", "interfaces     lobs\n", "no rights"],
    );

    let built = fs::read(author.workspace.path("count-lines/plugin.wasm")).unwrap();
    author.workspace.write("count-lines/src/lib.rs", "fn broken() -> u8 { \"text\" }");
    author.run("count-lines", &["plugin", "build"]).stops(&["src/lib.rs:1", "mismatched types", "CDC-7090"]);
    assert!(fs::read(author.workspace.path("count-lines/plugin.wasm")).unwrap() == built);
    author.run("count-lines", &["plugin", "test", "tests/sample"]).stops(&["lib.rs has changed", "CDC-7090"]);
}

#[test]
fn bench_times_each_plugin() {
    let author = Author::new();
    author.workspace.capture("tests/hired", PEOPLE, &HIRED);
    author.workspace.write("orefine.toml", MASK);
    let report = author.run("", &["plugin", "bench", "--seconds", "0"]).succeeds().stdout;
    assert_holds(&report, &["tests/hired: 1 changes, 1 times", "\n  mask: ", " changes a second"]);
    author.workspace.capture("tests/hired", PEOPLE, &["commit"]);
    author.run("", &["plugin", "bench"]).refuses(&["no committed change"]);
}

#[test]
fn a_hello_world_has_at_most_twenty_lines() {
    let author = Author::new();
    for (language, source) in [("rust", "src/lib.rs"), ("python", "plugin.py"), ("js", "plugin.js")] {
        author.run("", &["plugin", "new", language, "--lang", language]).succeeds();
        assert!(author.read(&format!("{language}/{source}")).lines().count() <= 20, "{language}");
        assert_holds(&author.read(&format!("{language}/.gitignore")), &["/.orefine/"]);
    }
}

#[test]
fn a_missing_toolchain_comes_with_the_way_to_get_it() {
    let author = Author::new();
    for (language, remedy) in [("rust", "rustup target add"), ("python", "python3-venv"), ("js", "nodejs.org")] {
        author.run("", &["plugin", "new", language, "--lang", language]).succeeds();
        let mut build = author.command(language, &["plugin", "build"]);
        build.env_remove("RUSTC").env("PATH", binary().with_file_name("nothing"));
        Running::start(&mut build).wait().stops(&["CDC-7090", "is not installed", remedy]);
    }
}

#[test]
fn new_refuses_a_bad_name_and_never_overwrites() {
    let author = Author::new();
    author.run("", &["plugin", "new", "My \"Plugin\""]).refuses(&["cannot name a plugin"]);
    author.workspace.write("taken/README.md", "mine");
    author.run("", &["plugin", "new", "taken"]).refuses(&["already exists"]);
    assert_eq!(author.read("taken/README.md"), "mine");
    author.run("taken", &["plugin", "build"]).refuses(&["not a plugin project"]);
    author.run("taken", &["plugin", "test"]).refuses(&["neither a capture nor a project"]);
}

#[test]
fn a_capture_fails_until_it_is_blessed_and_again_when_the_output_changes() {
    let author = Author::new();
    author.workspace.capture("tests/hired", PEOPLE, &HIRED);
    author.workspace.write("orefine.toml", MASK);
    assert_holds(&author.run("", &["plugin", "test"]).stops(&["CDC-7091"]).stdout, &["no expected.jsonl yet", "***"]);
    author.run("", &["plugin", "test", "--bless"]).succeeds();
    assert_eq!(author.run("", &["plugin", "test"]).succeeds().stdout, "tests/hired ... ok\n");

    author.workspace.write("tests/hired/orefine.toml", MASK.replace("] }", "], method = 'null' }"));
    let differing = author.run("", &["plugin", "test", "tests/hired"]).stops(&["1 of 1 captures failed"]);
    assert_holds(&differing.stdout, &["line 1, after.EMAIL\n  - expected \"***\"\n  + got      null"]);
}

#[test]
fn inspect_shows_given_tables_before_and_after() {
    let author = Author::new();
    author.workspace.write("staff.sql", PEOPLE);
    author
        .workspace
        .write("orefine.toml", format!("{MASK}[[plugin]]\nuse = 'lob-offload'\ngrants = {{ store = 'lobs' }}"));
    let shown = author.run("", &["plugin", "inspect", "-c", "orefine.toml", "--schema", "staff.sql"]).succeeds().stdout;
    let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_holds(
        &shown,
        &["asks for grants.store", "HR.STAFF before after ID NUMBER(5,0) KEY ID", "CV CLOB CV RECORD(url"],
    );
}

#[test]
fn list_shows_the_bundled_plugins_with_their_settings() {
    let listed = Author::new().run("", &["plugin", "list"]).succeeds();
    assert_holds(&listed.stdout, &["mask: ", "lob-offload: ", "  columns ", " required ", "  inline_below "]);
}
