//! Row plugins that misbehave. Each gets a clear code, and costs no row but the one at fault.

use orefine_model::{DataType, Scn, StoredState};
use orefine_plugin::ChainOptions;

use crate::rig::*;

/// The order `misdeed` stops the chain at its own change; under `dead-letter` its neighbours arrive once.
#[track_caller]
fn is_contained(misdeed: &str, limits: &str, code: u16, text: &str) {
    let orders = ["a", "b", misdeed, "d"];
    let mut stopping = start(&[on_note(limits)]).unwrap();
    let (shown, outcome) = stopping.apply_until_fault(inserts(&orders), None);
    let command = "orefine capture -c CONFIG --table 'SHOP.NOTES' --from-scn 103 --to-scn 1103";
    fails(outcome, Some(code), &[text, "plugin `puppet`, SCN 103", "table: SHOP.NOTES", command]);
    assert_eq!(show(&shown), ["c 1|A|-", "c 2|B|-"]);

    let mut chain = start(&[on_note(&format!("on_error = 'dead-letter'\n{limits}"))]).unwrap();
    let output = chain.apply(inserts(&orders)).unwrap();
    assert_eq!(show(&output), ["c 1|A|-", "c 2|B|-", "c 4|D|-"]);
    let [letter] = &output.dead_letters[..] else { panic!("{:?}", output.dead_letters) };
    assert_eq!((letter.scn, letter.code.number(), letter.error.contains(text)), (Scn(103), code, true));
    assert_eq!(show(&chain.apply(inserts(&["e"])).unwrap()), ["c 1|E|-"]);
}

#[test]
fn an_endless_loop() {
    is_contained("loop", "limits.time = '1s'", 7005, "ran for more than 1s");
}

#[test]
fn an_endless_sleep() {
    is_contained("sleep 999999999", "limits.time = '1s'", 7005, "ran for more than 1s");
    assert_eq!(run(on_note(""), &["sleep 1"]).unwrap(), ["c 1|slept|-"]);
}

#[test]
fn memory_growth() {
    is_contained("grow", "limits.memory = '8MiB'", 7005, "more memory than 8.0 MiB");
}

#[test]
fn deep_recursion() {
    is_contained("recurse", "limits.stack = '64KiB'", 7005, "more stack than 64.0 KiB");
}

#[test]
fn huge_output() {
    is_contained("huge", "limits.output = '1MiB'", 7005, "put out more than 1.0 MiB");
}

#[test]
fn output_that_does_not_fit_the_plan() {
    for (misdeed, text) in [
        ("wrong type", "NOTE: the values are of another kind"),
        ("one too many", "NOTE: it wrote 2 cells for 1 images"),
        ("bad offsets", "NOTE: the offsets must rise"),
        ("bad text", "NOTE: the text is not valid UTF-8"),
        ("bad state", "NOTE: a state is not 0, 1 or 2"),
        ("null", "NULL in NOTE"),
        ("unwritten", "did not write NOTE"),
        ("peek", "read ID, which its plan does not read"),
        ("to no/topic", "a topic's name must be"),
    ] {
        is_contained(misdeed, "", 7006, text);
    }
}

#[test]
fn a_crash_a_panic_and_a_failure() {
    is_contained("abort", "", 7004, "in puppet::");
    is_contained("panic", "", 7004, "panicked at src/misdeeds.rs:");
    is_contained("fail", "", 7004, "the plugin failed");
}

#[test]
fn wasi_opens_no_file_and_shows_no_variable() {
    is_contained("file", "", 7004, "panicked at src/misdeeds.rs:");
    fails(run(on_note("show_messages = true"), &["file"]), Some(7004), &["no folder is open"]);
    assert_eq!(run(on_note(""), &["environment"]).unwrap(), ["c 1|0|-"]);
}

#[test]
fn a_guests_message_is_shown_only_on_request_and_never_in_a_dead_letter() {
    for order in ["panic 4111-1111", "fail 4111-1111"] {
        let message = fails(run(on_note(""), &[order]), Some(7004), &["show_messages"]);
        assert!(!message.contains("4111"), "{message}");

        let options = ChainOptions { show_guest_messages: true, ..options() };
        let mut chain = start_with(&[on_note("")], options, &notes(), &StoredState::default()).unwrap();
        fails(chain.apply(inserts(&[order])), Some(7004), &["cannot stand 4111-1111"]);

        let mut chain = start(&[on_note("show_messages = true\non_error = 'dead-letter'")]).unwrap();
        let letters = chain.apply(inserts(&[order])).unwrap().dead_letters;
        assert!(letters.len() == 1 && !format!("{letters:?}").contains("4111"), "{letters:?}");
    }
}

#[test]
fn a_change_is_not_blamed_for_what_earlier_calls_did_to_the_instance() {
    let config = on_note("on_error = 'skip'\nlimits.changes = 1");
    assert_eq!(run(config.clone(), &["a", "tire"]).unwrap(), ["c 1|A|-", "c 2|TIRE|-"]);
    // The kept handle would give the count of one change. It traps, and a fresh instance has none.
    assert_eq!(run(config, &["a", "stale"]).unwrap(), ["c 1|A|-", "c 2|0|-"]);
}

#[test]
fn try_later_is_retried_and_never_skipped() {
    let output = run(on_note("on_error = 'skip'"), &["a", "later 2"]).unwrap();
    assert_eq!(output, ["c 1|A|-", "c 2|LATER 2|-"]);
    fails(run(on_note("on_error = 'skip'\nlimits.retry_for = '0s'"), &["later 2"]), Some(1021), &["tried later"]);
}

#[test]
fn a_request_to_stop_ends_the_retrying() {
    let options = options();
    let mut chain = start_with(&[on_note("")], options.clone(), &notes(), &StoredState::default()).unwrap();
    options.stop.request();
    fails(chain.apply(inserts(&["later 999999"])), Some(1021), &[]);
}

#[test]
fn the_earliest_fault_is_reported_whichever_plugin_or_instance_meets_it() {
    let options = options();
    let plugins = [on_note("instances = 2"), plugin("config.lobs = 'BODY'\nname = 'second'")];
    let mut chain = start_with(&plugins, options.clone(), &notes(), &StoredState::default()).unwrap();
    let (shown, outcome) =
        chain.apply_until_fault(changes(&["c 1|a|x", "c 2|b|fail", "c 3|fail|y", "c 4|fail|z"]), None);
    fails(outcome, Some(7004), &["plugin `second`, SCN 102"]);
    assert_eq!(show(&shown), ["c 1|A|X"]);
    assert_eq!(options.metrics.plugins.named("second").errors.get(), 1);
}

#[test]
fn a_plan_that_differs_each_time_is_not_the_fault_of_a_change() {
    let config = on_note("config.refuse = 'to plan alike'\non_error = 'skip'");
    fails(run(config, &["a"]), Some(7006), &["two different plans"]);
}

#[test]
fn a_topic_that_is_reserved_or_collides_is_the_fault_of_its_row() {
    is_contained("to reserved", "", 7170, "a topic whose name is reserved");
    is_contained("to their_topic", "", 7170, "only in `.` and `_`");
    is_contained("to SHOP_NOTES", "", 7170, "only in `.` and `_`");
    let sent = run(on_note("on_error = 'skip'"), &["to a.b", "to a_b", "to a.b"]).unwrap();
    assert_eq!(sent, ["c 1|TO A.B|- @a.b", "c 3|TO A.B|- @a.b"]);
}

#[test]
fn a_table_that_is_set_aside_costs_the_others_nothing() {
    let other = table(2, "OTHER", &[("ID", DataType::NUMBER), ("NOTE", DataType::TEXT)]);
    let lines = [(notes(), "c 1|a|-"), (notes(), "c 2|fail|-"), (other, "c 3|c"), (notes(), "c 4|d|-")];
    let mut set_aside = Vec::new();
    let (sent, outcome) = start(&[on_note("")]).unwrap().apply_until_fault(
        batch(lines.map(|(table, line)| (table, line.to_owned()))),
        Some(&mut |table, scn, _, _| set_aside.push((table.name.to_string(), scn))),
    );
    outcome.unwrap();
    assert_eq!(show(&sent), ["c 1|A|-", "c 3|C"]);
    assert_eq!(set_aside, [("SHOP.NOTES".to_owned(), Scn(1102))]);
}
