use super::*;

#[test]
fn an_undo_row_cancels_only_the_newest_change_of_its_row() {
    let set = |value: &str| update("T", 1, &format!("`V` = '{value}'"));
    let rows = [set("a"), set("b"), delete("T", 1), insert("T", 1, "b").undo(), set("a").undo(), set("c")];
    assert_eq!(committed(&rows), ["u T 1 a", "u T 1 c"]);
}

#[test]
fn undo_rows_reach_past_a_change_that_stays() {
    let rows =
        [insert("T", 1, "a"), insert("T", 2, "b"), delete("U", 9), delete("T", 2).undo(), insert("T", 2, "again")];
    assert_eq!(committed(&rows), ["c T 1 a", "d U 9 ?", "c T 2 again"]);
}

#[test]
fn an_undo_row_can_come_before_its_change_or_have_none() {
    let rows =
        [delete("T", 2).undo(), delete("U", 1).undo(), insert("T", 1, "a"), insert("T", 2, "b"), insert("T", 2, "c")];
    assert_eq!(committed(&rows), ["c T 1 a", "c T 2 c"]);
}

#[test]
fn a_partial_rollback_row_ends_only_a_transaction_with_nothing_left() {
    let mut run = Run::new(|_| {});
    let undone = [insert("T", 2, "b"), delete("T", 2).undo().partial(), rollback().partial()];
    run.push(&undone).unwrap();
    assert!(run.assembler.open_transactions().is_empty());
    run.push(&[insert("T", 1, "a"), delete("T", 1).undo().by(2).partial()]).and_then(|()| run.push(&undone)).unwrap();
    run.push(&[commit()]).unwrap();
    assert_eq!(run.changes(), ["c T 1 a"]);
}

#[test]
fn a_change_with_a_partial_id_is_not_lost() {
    assert_eq!(committed(&[insert("T", 1, "a").partial()]), ["c T 1 a"]);
    assert_eq!(committed(&[insert("T", 1, "a").partial(), insert("T", 2, "b")]), ["c T 1 a", "c T 2 b"]);
}

/// Savepoints at random, over enough rows to cross chunks, with some changes that no undo reaches.
#[test]
fn any_savepoints_leave_what_a_stack_would() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut rows, mut stack, mut stuck) = (Vec::new(), Vec::new(), Vec::new());
        while rows.len() < 3000 {
            for _ in 0..random.usize(..400) {
                let (key, value) = (random.u32(1..20), format!("{:0900}", rows.len()));
                let (change, undo, line) = match random.u8(..3) {
                    0 => (insert("T", key, &value), delete("T", key), format!("c T {key} {value}")),
                    1 => (delete("T", key), insert("T", key, "old"), format!("d T {key} ?")),
                    _ => (
                        update("T", key, &format!("`V` = '{value}'")),
                        update("T", key, "`V` = 'old'"),
                        format!("u T {key} {value}"),
                    ),
                };
                stack.push((rows.len(), line, undo.undo()));
                rows.push(change);
            }
            if seed % 2 == 1 && random.bool() {
                stuck.push((rows.len(), "d U 5 ?".to_owned()));
                rows.push(delete("U", 5));
            }
            rows.extend(stack.drain(random.usize(..=stack.len())..).rev().map(|(_, _, undo)| undo));
        }
        stuck.extend(stack.into_iter().map(|(index, line, _)| (index, line)));
        stuck.sort();
        assert!(committed(&rows).into_iter().eq(stuck.into_iter().map(|(_, line)| line)), "seed {seed}");
    }
}

fn unsupported(row_id: u32) -> Row {
    row(UNSUPPORTED, "T", row_id, "Unsupported").undo()
}

fn change(key: u32, old: &str, new: &str) -> Row {
    row(UPDATE, "T", key, &format!("update `S`.`T` set `V` = '{new}' where `K` = '{key}' and `V` = '{old}'"))
}

#[test]
fn an_undo_row_that_matches_nothing_stops_if_any_change_could_be_the_one() {
    for rows in [
        vec![insert("T", 1, "a"), insert("U", 1, "a"), delete("T", 9).undo()],
        vec![change(1, "a", "b"), change(9, "b", "a").undo()],
        vec![delete("T", 1), insert("T", 9, "a").undo()],
        vec![delete("T", 9).undo(), insert("T", 1, "a").placeholder()],
        vec![change(1, "a", "b"), unsupported(9)],
        vec![change(1, "a", "b"), unsupported(0)],
        vec![change(1, "a", "b"), delete("T", 1), unsupported(1)],
    ] {
        let error = fault(&rows);
        assert_eq!(
            (error.code(), error.table()),
            (Some(crate::codes::UNDO_UNMATCHED), Some(&TableName::new("S", "T")))
        );
    }
    assert_eq!(committed(&[change(1, "a", "b"), insert("U", 1, "a"), delete("T", 9).undo()]), ["u T 1 b", "c U 1 a"]);
    assert_eq!(committed(&[insert("U", 1, "a"), unsupported(9)]), ["c U 1 a"]);
}

#[test]
fn an_unmatched_undo_row_quarantines_only_its_table() {
    let mut run = Run::with_outlet(|options| options.quarantine = true);
    run.push(&[insert("T", 1, "a"), insert("U", 1, "a"), delete("T", 9).undo(), commit()]).unwrap();
    assert_eq!(run.changes(), ["c U 1 a"]);
}

#[test]
fn a_deleted_row_that_is_put_back_elsewhere_is_known_by_its_key() {
    assert_eq!(
        committed(&[delete("T", 1), delete("T", 2), Row { row_id: 9, ..insert("T", 2, "b").undo() }]),
        ["d T 1 ?"]
    );
}

#[test]
fn an_unsupported_undo_row_cancels_an_update_of_its_chained_row() {
    let (first, second, other) = (change(1, "a", "b"), change(1, "b", "c"), change(2, "x", "y"));
    assert_eq!(committed(&[first.clone(), second, other.clone(), unsupported(2), unsupported(1)]), ["u T 1 b"]);
    assert_eq!(committed(&[other.clone(), first.clone().placeholder(), unsupported(1)]), ["u T 2 y"]);
    assert_eq!(committed(&[insert("T", 1, "a"), first.clone(), unsupported(1), delete("T", 1).undo()]), [""; 0]);
    // It has the commit's SCN, so it can come after the update that followed the rollback.
    assert_eq!(committed(&[first, change(1, "a", "again"), other, unsupported(1)]), ["u T 1 again", "u T 2 y"]);
}
