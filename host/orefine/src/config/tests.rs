use super::*;

fn parse(text: &str) -> Result<Config> {
    Config::parse(text, Path::new("orefine.toml"), &|name| (name == "SET").then(|| "hunter\"2".to_owned()))
}

fn error(text: &str) -> String {
    let error = parse(text).unwrap_err();
    assert_eq!(error.code(), None, "a config error exits with 2");
    error.to_string()
}

#[test]
fn an_unknown_key_shows_its_line_and_the_nearest_key() {
    let message = error("name = \"shop\"\n[source]\ntabels = [\"SHOP.*\"]\n");
    assert!(
        message.starts_with("unknown key `tabels`\n  at: orefine.toml:3:1\n    tabels = [\"SHOP.*\"]\n    ^^^^^^\n")
    );
    assert!(message.contains("did you mean `tables`?"), "{message}");
}

#[test]
fn a_variable_is_text_and_never_toml() {
    let config = parse("name = 'a'\nacknowledge = ['${SET}', '$${SET}', '<${UNSET:-x}>']").unwrap();
    assert_eq!(config.acknowledge, ["hunter\"2", "${SET}", "<x>"]);
    assert!(error("name = '${UNSET}'").contains("UNSET is not set"));
    assert!(error("name = '${oops'").contains("starts no variable"));
}

#[test]
fn no_message_quotes_a_secret() {
    for line in [
        "status.listen = '${SET}'",
        "source.on_table_fault = '${SET}'",
        "buffer.memory = '${SET}'",
        "source.oracle.pasword = 'hunter2'",
        "source.oracle = { password = hunter2 }",
        "source.oracle.password = \"hunter2",
        "password hunter2",
        "source.oracle = 'scott/hunter2@db'",
        "hunter2\"",
    ] {
        let message = error(&format!("name = 'a'\n{line}\n"));
        assert!(message.contains("orefine.toml:2:") && !message.contains("hunter"), "{message}");
    }
}

#[test]
fn a_later_version_is_refused_before_its_keys() {
    assert!(error("version = 2\nnovelty = true").contains("only version 1"));
}

#[test]
fn what_word_processors_and_windows_do_is_named() {
    assert!(error("name = “shop”").contains("curly quotes"));
    assert!(error("name\u{a0}= 'shop'").contains("no-break"));
    assert!(error("name = 'a'\nsource.capture = \"C:\\data\"").contains("single quotes"));
}

#[test]
fn a_name_cannot_be_a_path() {
    for name in ["", "..", "a/b", "a b"] {
        assert!(error(&format!("name = '{name}'")).contains("cannot start a topic's name"));
    }
}

#[test]
fn the_journal_needs_a_key_of_its_own_or_the_state_key() {
    assert!(error("name = 'a'\n[buffer.journal]").starts_with("[buffer.journal] needs `state_key`"));
    assert!(error("name = 'a'\nstate_key = '${SET}'").starts_with("`state_key` is shorter than 32"));
    parse(&format!("name = 'a'\nstate_key = '{}'\n[buffer.journal]", "k".repeat(32))).unwrap();
}
