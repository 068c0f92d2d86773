//! The Python and JavaScript SDKs. A component takes a while to build, so each is asked many things.

use std::fs;
use std::process::Command;
use std::time::UNIX_EPOCH;

use orefine_tests::{Outcome, Running};
use serde_json::{Value, json};
use xtask::process::root;

use super::{Author, assert_holds};

const SCHEMA: &str = "create table SHOP.ITEMS (
    ID number(10) primary key, NAME nvarchar2(40), PRICE number, CODE raw(8), WEIGHT binary_double, MADE date,
    SEEN timestamp(9) with time zone, AGE interval year to month, WAIT interval day(3) to second(9),
    NOTES clob, PHOTO blob);";

struct Language {
    name: &'static str,
    source: &'static str,
    unit_test: &'static str,
    example: &'static str,
    syntax_error: &'static str,
    /// Runs a project's native tests.
    unit_tests: fn(&Author, &str),
}

#[test]
fn python_from_a_new_project_to_every_part_of_the_sdk() {
    let example = "guest-sdk/python/examples/phone-numbers";
    exercise(&Language {
        name: "python",
        source: "plugin.py",
        unit_test: "test_plugin.py",
        example,
        syntax_error: "\ndef broken(:\n",
        unit_tests: pytest,
    });
}

#[test]
fn javascript_from_a_new_project_to_every_part_of_the_sdk() {
    let example = "guest-sdk/js/examples/tokenize";
    exercise(&Language {
        name: "js",
        source: "plugin.js",
        unit_test: "plugin.test.js",
        example,
        syntax_error: "\nfunction broken( {{\n",
        unit_tests: node_test,
    });
}

fn pytest(author: &Author, project: &str) {
    let python = || Command::new(author.workspace.path("hello/.orefine/venv/bin/python"));
    Running::start(python().args(["-m", "pip", "install", "--quiet", "pytest==8.4.2"])).wait().succeeds();
    let tested = Running::start(python().args(["-m", "pytest"]).current_dir(author.workspace.path(project))).wait();
    assert_holds(&tested.succeeds().stdout, &["1 passed"]);
}

fn node_test(author: &Author, project: &str) {
    let mut node = Command::new("node");
    node.args(["--test", "--test-reporter=tap"]).current_dir(author.workspace.path(project));
    assert_holds(&Running::start(&mut node).wait().succeeds().stdout, &["# pass 1"]);
}

fn exercise(language: &Language) {
    let author = Author::new();
    author.run("", &["plugin", "new", "hello", "--lang", language.name]).succeeds();
    author.build_and_test("hello");
    (language.unit_tests)(&author, "hello");
    assert_holds(
        &author.run("hello", &["plugin", "inspect"]).succeeds().stdout,
        &["interfaces     rows\n", "column  required"],
    );

    author.run("", &["plugin", "new", "lobs", "--lob", "--lang", language.name]).succeeds();
    hand_on_node_modules(&author, "hello", "lobs");
    author.build_and_test("lobs");
    (language.unit_tests)(&author, "lobs");

    author.copy_example(language.example, "example");
    hand_on_node_modules(&author, "lobs", "example");
    author.build_and_test("example");

    let path = format!("example/{}", language.source);
    author.workspace.write(&path, language.syntax_error);
    author.run("example", &["plugin", "build"]).stops(&["CDC-7090", &format!("{}:2", language.source)]);

    let source = fs::read_to_string(root().join("tests/guests/sdk-probe").join(language.source)).unwrap();
    author.workspace.write(&path, &source);
    author.run("example", &["plugin", "build"]).succeeds();
    let unit_test = fs::read(root().join("tests/guests/sdk-probe").join(language.unit_test)).unwrap();
    author.workspace.write(&format!("example/{}", language.unit_test), unit_test);
    (language.unit_tests)(&author, "example");
    let probe = Probe { author, source, file: language.source };
    probe.author.workspace.capture("items", SCHEMA, &statements());
    probe.values_of_every_type_come_back_unaltered();
    probe.numbers_take_the_contracts_form();
    probe.rows_are_reshaped();
    probe.state_is_kept_and_output_tables_follow();
    probe.lobs_stream();
    probe.mistakes_stop_and_name_their_place();
    probe.a_wrong_config_names_its_key();
    probe.chance_and_the_clock_are_not_frozen_by_the_build();
}

/// Saves fetching the same packages again.
fn hand_on_node_modules(author: &Author, from: &str, to: &str) {
    let modules = |project| author.workspace.path(project).join("node_modules");
    if modules(from).exists() {
        fs::rename(modules(from), modules(to)).unwrap();
    }
}

/// More than one chunk of either SDK, with a character across the cut.
fn notes() -> String {
    format!("a{}\r\nend", "é".repeat(150_000))
}

fn statements() -> Vec<String> {
    let columns = r#""ID","NAME","PRICE","CODE","WEIGHT","MADE","SEEN","AGE","WAIT","NOTES","PHOTO""#;
    let values = [
        r"'1',UNISTR('\FEFFz\00EB\D83D\DE00'),'-1234567890123456789012345678901234.5678',HEXTORAW('00ff'),'1.5E+000'",
        "TO_DATE('1969-12-31 23:59:59', 'YYYY-MM-DD HH24:MI:SS'),TO_TIMESTAMP_TZ('2024-02-29 01:02:03.123456789 -03:30')",
        "TO_YMINTERVAL('-01-02'),TO_DSINTERVAL('-001 00:00:00.000000001'),EMPTY_CLOB(),EMPTY_BLOB()",
    ];
    let table = r#""SHOP"."ITEMS""#;
    vec![
        format!("insert into {table}({columns}) values ({});", values.join(",")),
        format!(r#"update {table} set "NOTES" = '{}', "PHOTO" = HEXTORAW('010203') where "ID" = '1';"#, notes()),
        format!("insert into {table}({columns}) values ('2'{});", ",NULL".repeat(10)),
        format!(
            r#"update {table} set "NAME" = 'new', "PRICE" = '0' where "ID" = '3' and "NAME" = 'older' and "PRICE" = '.005';"#
        ),
        format!(r#"delete from {table} where "ID" = '4' and "NAME" = 'gone';"#),
        "commit;".into(),
    ]
}

struct Probe {
    author: Author,
    source: String,
    file: &'static str,
}

impl Probe {
    fn run(&self, config: &str) -> Outcome {
        let plugin = format!("use = 'example/plugin.wasm'\ngrants = {{ store = 'objects' }}\nconfig = {{ {config} }}");
        // One update moves its row to another topic, and the capture lacks that row's LOBs.
        let config = format!("name = 'probe'\nacknowledge = ['marker:SHOP.ITEMS']\n[[plugin]]\n{plugin}");
        self.author.workspace.write("orefine.toml", config);
        self.author.run("", &["plugin", "test", "items", "--bless"])
    }

    fn output(&self, config: &str) -> Vec<Value> {
        self.run(config).succeeds();
        self.author.read("items/expected.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn place_of(&self, marker: &str) -> String {
        format!("{}:{}", self.file, self.source.lines().position(|line| line.contains(marker)).unwrap() + 1)
    }

    fn values_of_every_type_come_back_unaltered(&self) {
        let untouched = self.author.run("", &["replay", "items"]).succeeds().json_lines();
        assert_eq!(untouched[0]["after"]["NAME"], "\u{feff}zë😀");
        assert!(self.output("mode = 'echo'") == untouched, "{:.3000}", self.author.read("items/expected.jsonl"));
    }

    fn numbers_take_the_contracts_form(&self) {
        let lines = self.output("mode = 'echo', numbers = ['-0.00', '+001.500', '12e2', '.5', '-25E-4', '1000', '7.']");
        let written: Vec<_> = (0..7).map(|index| &lines[0]["after"][format!("N{index}")]).collect();
        assert_eq!(written, ["0", "1.5", "1200", "0.5", "-0.0025", "1000", "7"]);
    }

    fn rows_are_reshaped(&self) {
        let lines = self.output("mode = 'reshape'");
        let summary = lines.iter().map(|line| {
            let row = line.get("after").filter(|row| row.is_object()).unwrap_or(&line["before"]);
            json!([
                line["op"],
                line["topic"],
                row["ID"],
                row["PART"],
                row["NAME"],
                row["PRICE"],
                row["ORIGIN"]["IS_NEW"]
            ])
        });
        let price = "-123456789012345678901234567890123456.78";
        let expected = [
            json!(["c", null, "1", "1", "10", price, true]),
            json!(["c", "copies", "1", "2", "10", price, true]),
            json!(["c", null, "2", "1", null, null, true]),
            json!(["d", "old", "3", "1", "5", "0.5", false]),
            json!(["c", "new", "3", "1", "3", "0", false]),
        ];
        assert_eq!(summary.collect::<Vec<_>>(), expected);
        let (first, row) = (&lines[0], &lines[0]["after"]);
        assert_eq!(
            (&row["MADE"], &row["TAG"], row.get("WEIGHT")),
            (&json!("1970-01-01T23:59:59"), &json!("00ff"), None)
        );
        assert_eq!(row["ORIGIN"]["SCN"], first["scn"].to_string());
        assert_eq!(first["headers"]["operation"], "insert");
    }

    fn state_is_kept_and_output_tables_follow(&self) {
        let schema = "create table SHOP.KINDS (ID number(3) primary key, NAME varchar2(9));
            create table SHOP.THINGS (ID number(3) primary key, KIND number(3), NAME varchar2(9));";
        let old = |name: &str| format!(r#"where "ID" = '1' and "KIND" = '5' and "NAME" = '{name}'"#);
        let rename = |from: &str, to: &str| format!(r#"update "SHOP"."THINGS" set "NAME" = '{to}' {}"#, old(from));
        let statements = [
            r#"insert into "SHOP"."KINDS"("ID","NAME") values ('5','tool')"#,
            r#"insert into "SHOP"."THINGS"("ID","KIND","NAME") values ('1','5','saw')"#,
            &rename("saw", "axe"),
            "commit",
            "truncate table SHOP.KINDS",
            "commit",
            &rename("axe", "saw"),
            &format!(r#"delete from "SHOP"."THINGS" {}"#, old("saw")),
            "commit",
        ];
        self.author.workspace.capture("things", schema, &statements);
        let config = "name = 'probe'\nsource.capture = 'things'\n\
                      [[plugin]]\nuse = 'example/plugin.wasm'\nconfig = { mode = 'remember' }";
        self.author.workspace.write("orefine.toml", config);
        let lines = self.author.run("", &["replay", "things", "-c", "orefine.toml"]).succeeds().json_lines();
        let summary = lines.iter().map(|line| {
            let row = line.get("after").filter(|row| row.is_object()).unwrap_or(&line["before"]);
            let parts = [&line["op"], &line["table"], &row["NAME"], &row["KIND_NAME"]];
            parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(" ").replace("SHOP.", "")
        });
        let expected = "c KINDS tool, c THINGS saw tool, c NAMES saw, u THINGS axe tool, c NAMES axe, t KINDS, \
                        u THINGS saw, d THINGS saw, d NAMES axe, d NAMES saw";
        assert_eq!(summary.collect::<Vec<_>>().join(", "), expected);
    }

    fn lobs_stream(&self) {
        let lines = self.output("mode = 'echo', shout = ['NOTES'], offload = ['PHOTO']");
        assert!(lines[0]["after"]["NOTES"] == notes().to_uppercase());
        // The SHA-256 of the bytes 1, 2, 3 starts so.
        assert_eq!(lines[0]["after"]["PHOTO"], json!({"URL": "file:./objects/1/039058c6", "TAIL": "0203"}));
        assert_eq!(lines[1]["after"].get("PHOTO"), Some(&Value::Null));
        assert_eq!(lines[2]["after"].get("PHOTO"), None);
    }

    fn mistakes_stop_and_name_their_place(&self) {
        let thrown = self.run("mode = 'throw'").stops(&["about to throw"]).stdout;
        assert_holds(
            &thrown,
            &["Error: thrown on purpose", &self.place_of("thrown on purpose"), "SHOP.ITEMS", "SCN 1000"],
        );
        let mistyped = self.run("mode = 'mistype'").stops(&[]).stdout;
        assert_holds(&mistyped, &["TypeError: NAME", &self.place_of("mistyped on purpose")]);
        assert_holds(&self.run("mode = 'forget'").stops(&[]).stdout, &["rewrites NAME, but an image was not written"]);
        assert_holds(&self.run("mode = 'return'").stops(&[]).stdout, &["must not be async, and returns nothing"]);
    }

    fn a_wrong_config_names_its_key(&self) {
        for (config, complaint) in [
            ("mode = 'hunter2'", "`config.mode` must be one of echo, reshape"),
            ("mode = 'echo', shout = 'hunter2'", "`config.shout` must be a list"),
            ("mode = 'echo', shuot = []", "shuot"),
        ] {
            let outcome = self.run(config);
            let printed = outcome.stdout + &outcome.stderr;
            assert!(
                outcome.status != Some(0) && printed.contains(complaint) && !printed.contains("hunter2"),
                "{printed}"
            );
        }
    }

    fn chance_and_the_clock_are_not_frozen_by_the_build(&self) {
        let started = UNIX_EPOCH.elapsed().unwrap().as_secs();
        let draw = || {
            let lines = self.output("mode = 'random'");
            lines[0]["after"]["NAME"].as_str().unwrap().split(' ').map(str::to_owned).collect::<Vec<_>>()
        };
        let (first, second) = (draw(), draw());
        assert!(first[0] != second[0] && first[1] != second[1], "{first:?}");
        assert!(first[2].parse::<u64>().unwrap() >= started);
    }
}
