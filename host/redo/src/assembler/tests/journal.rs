use orefine_model::settings::{Secret, Span};

use super::*;
use crate::JournalConfig;
use crate::codes::JOURNAL_UNREADABLE;

pub fn with_key(letter: &str) -> impl FnOnce(&mut Options) {
    let journal = JournalConfig { key: Some(Secret::new(letter.repeat(32))), after: Span::seconds(3) };
    |options| options.buffer.journal = Some(journal)
}

/// A transaction with a large LOB and an old layout, journaled. Also its changes, and the rows pushed.
fn journaled() -> (StoredState, Vec<String>, usize) {
    let (rows, large) = lobs::large_insert(1);
    let mut run = Run::new(with_key("a"));
    run.push(&[insert("T", 1, "confidential")]).and_then(|()| run.push(&rows)).unwrap();
    run.push(&[insert("T", 2, "undone"), row(DDL, "T", 0, "alter table T add N date").by(2), commit().by(2)]).unwrap();
    run.pass();
    (run.state(), vec!["c T 1 confidential".into(), large], run.pushed)
}

#[test]
fn a_journaled_transaction_needs_none_of_its_redo() {
    let (mut state, expected, pushed) = journaled();
    assert_eq!(Checkpoint::read(&state).unwrap().unwrap().threads[0].resume, address(pushed));
    let is_safe = |value: &Vec<u8>| value.len() < 900_000 && memchr::memmem::find(value, b"confidential").is_none();
    assert!(state.records.values().all(is_safe));

    state.apply(StateRecord { key: "journal/0.9.9.9/1/0".into(), value: Some(b"left by a crash".into()) });
    let mut run = Run { pushed, ..Run::from(&state, with_key("a")).unwrap() };
    run.push(&[delete("T", 2).undo().partial(), commit()]).unwrap();
    assert!(run.changes() == expected);
    run.batches().iter().for_each(|batch| store(&mut state, batch));
    assert_eq!(state.records.keys().find(|key| key.starts_with("journal/")), None);
}

#[test]
fn a_journal_that_cannot_be_read_is_a_stop() {
    let (state, ..) = journaled();
    let code = |outcome: Result<Run>| outcome.err().unwrap().code();
    assert_eq!(code(Run::from(&state, with_key("b"))), Some(JOURNAL_UNREADABLE));
    assert_eq!(code(Run::from(&state, |_| {})), Some(JOURNAL_UNREADABLE));
    assert_eq!(code(Run::from(&state, with_key(""))), None);

    let keys: Vec<_> = state.records.keys().filter(|key| key.starts_with("journal/")).collect();
    for value in [None, Some(state.records[keys[1]].clone()), Some(vec![2; 40])] {
        let mut damaged = state.clone();
        damaged.apply(StateRecord { key: keys[0].clone(), value });
        assert_eq!(code(Run::from(&damaged, with_key("a"))), Some(JOURNAL_UNREADABLE));
    }
}

#[test]
fn a_journal_without_a_key_of_its_own_is_under_the_state_keys() {
    let (state, ..) = journaled();
    let start = |current: Option<&str>, old: &[&str]| {
        let secret = |letter: &str| Secret::new(letter.repeat(32));
        let old: Vec<_> = old.iter().copied().map(secret).collect();
        let run = Run::from(&state, |options| {
            options.buffer.journal = Some(JournalConfig { key: None, after: Span::seconds(3) });
            options.state_keys = orefine_model::StateKeys::new(current.map(secret).as_ref(), &old).unwrap();
        });
        run.map(drop).map_err(|error| error.code())
    };
    assert_eq!((start(Some("a"), &[]), start(Some("b"), &["a"])), (Ok(()), Ok(())));
    assert_eq!((start(Some("b"), &[]), start(None, &[])), (Err(Some(JOURNAL_UNREADABLE)), Err(None)));
}

#[test]
fn a_huge_transaction_is_journaled_in_several_batches_and_pins_redo_until_the_last() {
    let mut run = Run::new(with_key("a"));
    run.push(&vec![insert("T", 1, &"a".repeat(4000)); 2500]).unwrap();
    run.pass();
    let resumes: Vec<_> = run.batches().iter().map(|batch| checkpoint(batch).threads[0].resume).collect();
    assert_eq!(resumes, [address(0), address(2500)]);
}

#[test]
fn a_journal_of_format_1_is_read_whole() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/format-1/journal.txt");
    let record = |line: &str| {
        let (key, hex) = line.split_once(' ').unwrap();
        StateRecord { key: key.to_owned(), value: Some(const_hex::decode(hex).unwrap()) }
    };
    let state = StoredState::from_iter(std::fs::read_to_string(path).unwrap().lines().map(record));
    let mut run = Run { pushed: 7, ..Run::from(&state, with_key("a")).unwrap() };
    run.push(&[commit()]).unwrap();
    assert_eq!(run.changes(), ["c T 1 one", "u T 1 two", "c L 1 v <text> <>", "d U 2 ?"]);
}

#[test]
fn a_restart_tells_a_journaled_transaction_from_earlier_ones_in_its_slot() {
    let configure = |options: &mut Options| {
        with_key("a")(options);
        options.database.rows_are_ordered = true;
    };
    let earlier = |sequence, row: Row| Row { xid: Xid { sequence, ..row.xid }, ..row };
    let mut rows = vec![commit().partial(), earlier(5, insert("T", 1, "a")), earlier(5, commit())];
    rows.extend([earlier(6, insert("T", 8, "x")), delete("T", 8).undo().partial(), rollback().partial()]);
    rows.extend([insert("T", 2, "b"), insert("T", 3, "c")]);
    rows.extend(vec![commit().by(2); 4]);
    let mut run = Run::new(configure);
    run.push(&rows).unwrap();
    let state = run.state();
    assert!(state.records.keys().any(|key| key.starts_with("journal/")));

    let mut run = Run::from(&state, configure).unwrap();
    run.push(&rows).and_then(|()| run.push(&[delete("T", 3).undo().partial(), commit()])).unwrap();
    assert_eq!(run.changes(), ["c T 2 b"]);
}
