//! Random expressions: the globs that `init --from` writes must match the very names that the expression matches.

use std::fs;

use fastrand::Rng;
use orefine_model::TableName;
use orefine_model::settings::Pattern;
use orefine_tests::Workspace;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde_json::json;
use toml::{Table, Value};

use super::debezium;

const NAMES: [&str; 14] = ["A", "B", "_", "1", "AA", "AB", "Ba", "A_", "_B", "A1", "ABA", "A_B", "B1A", "AB_1"];
const PIECES: [&str; 20] = [
    "A", "A", "b", "B", "_", "1", ".", ".*", ".*", ".+", ".?", "[A_]", "[^_]", r"\d", "(A|B_)", "B?", "A{2}", "[^_]*",
    "[^.]+", "$",
];

fn expression(random: &mut Rng, names: usize) -> String {
    let mut text = String::new();
    for index in 0..names {
        if index > 0 {
            text += random.choice([r"\.", r"\.", ".", ".", ""]).unwrap();
        }
        (0..random.usize(1..=2)).for_each(|_| text += random.choice(PIECES).unwrap());
    }
    text
}

/// The config that is written for one setting. It may be one that does not load.
fn converted(key: &str, expression: &str) -> Table {
    let workspace = Workspace::new();
    workspace.write("connector", debezium(json!({"table.include.list": null, key: expression})));
    let output = workspace.command(&["init", "--from", "connector"]).output().unwrap();
    assert!(output.status.success(), "{expression}: {}", String::from_utf8_lossy(&output.stderr));
    fs::read_to_string(workspace.path("orefine.toml")).unwrap().parse().unwrap()
}

fn as_debezium_reads(expression: &str) -> Regex {
    let syntax = syntax::Config::new().case_insensitive(true).unicode(false).utf8(false);
    Regex::builder().syntax(syntax).build(&format!("^(?:{expression})$")).unwrap()
}

fn patterns(list: &Value) -> Vec<Pattern> {
    list.as_array().unwrap().iter().map(|glob| Pattern::new(glob.as_str().unwrap()).unwrap()).collect()
}

fn tables() -> impl Iterator<Item = TableName> {
    NAMES.into_iter().flat_map(|owner| NAMES.map(|table| TableName::new(owner, table)))
}

#[test]
fn a_list_of_tables_matches_the_same_or_does_not_load() {
    let (mut random, mut compared, mut matched) = (Rng::with_seed(1), 0, 0);
    for _ in 0..80 {
        let expression = expression(&mut random, 2);
        let config = converted("table.include.list", &expression);
        if config.contains_key("remove_when_these_are_dealt_with") {
            continue;
        }
        let (regex, globs) = (as_debezium_reads(&expression), patterns(&config["source"]["tables"]));
        for table in tables() {
            let is_matched = globs.iter().any(|glob| glob.matches_table(&table));
            assert_eq!(is_matched, regex.is_match(&table.to_string()), "{table} under {expression}: {config}");
            matched += usize::from(is_matched);
        }
        compared += 1;
    }
    assert!(compared >= 30 && matched >= 100, "only {compared} were converted, and matched {matched} names");
}

#[test]
fn a_list_of_columns_matches_the_same_or_does_not_load() {
    let (mut random, mut compared, mut matched) = (Rng::with_seed(2), 0, 0);
    for _ in 0..80 {
        let expression = expression(&mut random, 3);
        let config = converted("column.exclude.list", &expression);
        let Some(plugins) = config.get("plugin").and_then(Value::as_array) else {
            assert!(config.contains_key("remove_when_these_are_dealt_with"), "{expression}: {config}");
            continue;
        };
        let regex = as_debezium_reads(&expression);
        let rules: Vec<_> =
            plugins.iter().map(|it| (patterns(&it["tables"]), patterns(&it["config"]["drop"]))).collect();
        for table in tables() {
            let applied = rules.iter().filter(|(globs, _)| globs.iter().any(|glob| glob.matches_table(&table)));
            let dropped: Vec<_> = applied.flat_map(|(_, columns)| columns).collect();
            for column in NAMES {
                let (name, is_dropped) = (format!("{table}.{column}"), dropped.iter().any(|glob| glob.matches(column)));
                assert_eq!(is_dropped, regex.is_match(&name), "{name} under {expression}: {config}");
                matched += usize::from(is_dropped);
            }
        }
        compared += 1;
    }
    assert!(compared >= 20 && matched >= 100, "only {compared} were converted, and matched {matched} names");
}
