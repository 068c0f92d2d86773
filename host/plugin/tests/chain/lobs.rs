//! LOB plugins.

use crate::rig::*;

fn through(config: &str, lines: &[&str]) -> orefine_model::Result<Vec<String>> {
    Ok(show(&start(&[plugin(config)])?.apply(changes(lines))?))
}

#[test]
fn only_values_get_a_call_and_an_empty_lob_is_one() {
    let lines = ["c 1|a|", "c 2|a|-", "u 3|a|? => 3|a|text", "d 4|a|old"];
    assert_eq!(
        through("config.lob_records = 'BODY'", &lines).unwrap(),
        ["c 1|a|(1 after 0 e3|)", "c 2|a|-", "u 3|a|? => 3|a|(3 after 4 98|text)", "d 4|a|(4 before 3 cb|old)"]
    );
}

#[test]
fn a_lob_is_rewritten_kept_or_made_null() {
    let output = through("config.lobs = 'BODY'", &["c 1|a|text", "c 2|a|keep", "c 3|a|null"]).unwrap();
    assert_eq!(output, ["c 1|a|TEXT", "c 2|a|keep", "c 3|a|-"]);
}

#[test]
fn a_lob_larger_than_the_guests_memory_streams_through_it() {
    // Three bytes a repeat, so that pieces end inside characters.
    let content = "éa".repeat(4 << 20);
    let output = through("config.lobs = 'BODY'\nlimits.memory = '8MiB'", &[&format!("c 1|a|{content}")]).unwrap();
    assert!(output == [format!("c 1|a|{}", content.replace('a', "A"))]);
}

#[test]
fn within_a_plugin_lobs_go_first_and_text_can_be_one() {
    let config = "config = { lob_records = 'NOTE', columns = 'NOTE.about' }";
    assert_eq!(through(config, &["c 1|text|-"]).unwrap(), ["c 1|(1 AFTER 4 98|text)|-"]);
    fails(through("config.lobs = 'ID'", &[]), None, &["ID is NUMBER, not a top-level LOB"]);
}

#[test]
fn a_bad_outcome_costs_only_its_own_change() {
    for (config, order, code, text) in [
        ("lobs", "unsettled", 7006, "did not say what becomes of BODY"),
        ("lobs", "bad text", 7006, "BODY: the text is not valid UTF-8"),
        ("lobs", "no about", 7006, "a field that BODY does not have"),
        ("lobs", "endless", 7005, "limits.lob_output"),
        ("lob_records", "no about", 7006, "NULL in BODY.about"),
        ("lob_records", "keep", 7006, "put a LOB in BODY"),
    ] {
        let config = format!("config.{config} = 'BODY'\nlimits.lob_output = '1MiB'");
        let lines = ["c 1|a|-", &format!("c 2|a|{order}"), "c 3|a|null"];
        fails(through(&config, &lines), Some(code), &[text, "SCN 102"]);
        assert_eq!(through(&format!("{config}\non_error = 'skip'"), &lines).unwrap(), ["c 1|a|-", "c 3|a|-"]);
    }
}
