use super::*;

pub fn insert_empty(key: u32) -> Row {
    row(INSERT, "L", 0, &format!("insert into `S`.`L`(`K`,`V`,`C`,`B`) values ('{key}','v',EMPTY_CLOB(),EMPTY_BLOB())"))
}

/// `real` is the ROWID, which only a DBMS_LOB call shows.
pub fn locator(column: &str, key: u32, real: u32) -> Row {
    let sql =
        format!("DECLARE loc_c CLOB; BEGIN select `{column}` into loc_c from `S`.`L` where `K` = '{key}' for update;");
    row(LOB_LOCATOR, "L", real, &sql)
}

pub fn write(offset: usize, data: &str) -> Row {
    row(
        LOB_WRITE,
        "L",
        0,
        &format!("buf_c := '{data}'; dbms_lob.write(loc_c, {}, {offset}, buf_c);", data.chars().count()),
    )
}

fn write_bytes(digits: &str) -> Row {
    row(
        LOB_WRITE,
        "L",
        0,
        &format!("buf_b := HEXTORAW('{digits}'); dbms_lob.write(loc_b, {}, 1, buf_b);", digits.len() / 2),
    )
}

fn trim(length: usize) -> Row {
    row(LOB_TRIM, "L", 0, &format!("dbms_lob.trim(loc_c, {length});"))
}

fn erase(amount: usize, offset: usize) -> Row {
    row(LOB_ERASE, "L", 0, &format!("dbms_lob.erase(loc_c, {amount}, {offset});"))
}

fn undo_of(column: &str) -> Row {
    update("L", 1, &format!("`{column}` = NULL")).undo()
}

/// The same rows in the framing where each call repeats its locator.
fn whole_framing(rows: &[Row]) -> Vec<Row> {
    let mut locator = Vec::new();
    let reframe = |mut row: Row| {
        match row.operation {
            LOB_LOCATOR => locator = std::mem::take(&mut row.sql),
            LOB_WRITE | LOB_TRIM | LOB_ERASE => row.sql = [&locator[..], &row.sql, b" END;"].concat(),
            _ => {}
        }
        row
    };
    rows.iter().cloned().map(reframe).collect()
}

#[track_caller]
fn check(rows: &[Row], expected: &[&str]) {
    assert_eq!(committed(rows), expected);
    assert_eq!(committed(&whole_framing(rows)), expected);
}

#[test]
fn an_insert_takes_its_own_rows_and_no_later_ones() {
    let own = [insert_empty(1), locator("C", 1, 0), write(1, "a🦀"), write(3, "c"), update("L", 1, "`B` = NULL")];
    check(&[&own[..], &[update("L", 1, "`B` = HEXTORAW('62')")]].concat(), &["c L 1 v <a🦀c> NULL", "u L 1 ? ? <b>"]);
    check(&[insert_empty(1), update("L", 2, "`C` = 'x'")], &["c L 1 v <> <>", "u L 2 ? <x> ?"]);
}

#[test]
fn a_value_is_published_only_if_redo_holds_all_of_it() {
    check(&[locator("C", 1, 0), write(1, "abc"), trim(2)], &["u L 1 ? <ab> ?"]);
    check(&[locator("C", 1, 0), trim(2), write(1, "ab")], &["u L 1 ? <ab> ?"]);
    check(&[locator("C", 1, 0), write(1, "abc")], &["u L 1 ? ? ?"]);
    check(&[locator("C", 1, 0), write(1, "abc"), trim(4)], &["u L 1 ? ? ?"]);
    check(&[locator("C", 1, 0), write(1, "a"), write(3, "c"), trim(3)], &["u L 1 ? ? ?"]);
    check(&[locator("C", 1, 1), trim(0), write(1, "new")], &["u L 1 ? <new> ?"]);
}

#[test]
fn a_second_value_is_a_second_statement_and_owes_nothing_to_the_first() {
    let rows = [insert_empty(1), locator("C", 1, 0), write(1, "long"), locator("C", 1, 0), write(1, "x")];
    check(&rows, &["c L 1 v <long> <>", "u L 1 ? ? ?"]);
}

#[test]
fn calls_edit_the_value_that_the_statement_before_them_left() {
    let calls = [update("L", 1, "`C` = 'abcdef'"), locator("C", 1, 1), write(2, "É"), erase(2, 4), write(9, "z")];
    check(&calls, &["u L 1 ? <abcdef> ?", "u L 1 ? <aÉc  f  z> ?"]);
    check(&[insert_empty(1), locator("B", 1, 1), write_bytes("6869")], &["c L 1 v <> <>", "u L 1 ? ? <hi>"]);
}

#[test]
fn a_keyless_row_lends_its_value_only_to_calls_on_its_own_rowid() {
    let keyless = |rows: &[Row]| rows.iter().map(|row| Row { table: "N", ..row.clone() }).collect::<Vec<_>>();
    let (insert, call) = ([insert_empty(1)], [locator("C", 1, 5), write(1, "a")]);
    check(&keyless(&[&insert[..], &call].concat()), &["c N 1 v <> <>", "u N 1 ? ? ?"]);
    check(&keyless(&[&insert[..], &[row(INTERNAL, "N", 5, "")], &call].concat()), &["c N 1 v <> <>", "u N 1 ? <a> ?"]);
}

#[test]
fn a_folded_change_has_the_real_rowid_and_says_that_it_came_late() {
    let mut run = Run::new(|_| {});
    run.push(&[insert_empty(1), update("L", 1, "`C` = 'a'"), update("L", 1, "`C` = 'b'"), insert_empty(2), commit()])
        .unwrap();
    let row_ids = |change: &Change| (change.row_id.unwrap().is_placeholder(), change.row_id_came_late);
    let found: Vec<_> = run.batches()[0].changes.iter().map(row_ids).collect();
    assert_eq!(found, [(false, true), (false, false), (true, false)]);
}

#[test]
fn an_offset_after_an_emoji_is_trusted_only_at_the_end() {
    let emoji = update("L", 1, "`C` = '🦀ab'");
    check(&[emoji.clone(), locator("C", 1, 1), write(4, "c")], &["u L 1 ? <🦀ab> ?", "u L 1 ? <🦀abc> ?"]);
    for call in [write(3, "x"), write(5, "x"), trim(2), erase(1, 3)] {
        check(&[emoji.clone(), locator("C", 1, 1), call], &["u L 1 ? <🦀ab> ?", "u L 1 ? ? ?"]);
    }
}

#[test]
fn one_undo_row_reverses_a_whole_statement() {
    let large = [update("L", 1, "`V` = 'b'").placeholder(), locator("C", 1, 0), write(1, "x"), trim(1), undo_of("V")];
    check(&[&[update("L", 1, "`V` = 'a'")], &large[..]].concat(), &["u L 1 a ? ?"]);
    check(&[insert_empty(1), locator("C", 1, 0), write(1, "x"), delete("L", 1).undo()], &[]);
}

#[test]
fn undoing_a_statement_that_was_folded_into_another_spares_that_one() {
    check(&[insert_empty(1), update("L", 1, "`C` = 'x'"), undo_of("C")], &["c L 1 v <> <>"]);
    let two =
        [update("L", 1, "`V` = 'a'").placeholder(), locator("C", 1, 0), write(1, "x"), update("L", 1, "`B` = NULL")];
    check(&[&two[..], &[undo_of("B")]].concat(), &["u L 1 a ? ?"]);
    check(&[&two[..], &[undo_of("B"), undo_of("V")]].concat(), &[]);
}

#[test]
fn undoing_some_calls_leaves_the_value_unknown() {
    let calls = [update("L", 1, "`C` = 'a'"), locator("C", 1, 1), write(2, "b"), write(3, "c"), undo_of("C")];
    check(&calls, &["u L 1 ? <a> ?", "u L 1 ? ? ?"]);
    // The two writes may have been one call, and the second undo be for the update.
    check(&[&calls[..], &[undo_of("C")]].concat(), &["u L 1 ? ? ?"]);
    check(
        &[insert_empty(1), locator("C", 1, 1), write(1, "a"), write(2, "b"), undo_of("C"), delete("L", 1).undo()],
        &[],
    );
}

#[test]
fn writes_without_a_locator_belong_to_the_next_insert() {
    let second = [write(1, "b"), write(2, "c"), write_bytes("64"), insert_empty(2)];
    let rows = [&[insert_empty(1), locator("C", 1, 0), write(1, "a")], &second[..]].concat();
    assert_eq!(committed(&rows), ["c L 1 v <a> <>", "c L 2 v <bc> <d>"]);
    assert!(fault(&[write(1, "a")]).cause().contains("no locator"));
    assert!(fault(&[write(1, "a"), delete("L", 1)]).cause().contains("no locator"));
}

#[test]
fn a_locator_holds_only_for_its_own_table() {
    assert!(fault(&[locator("B", 1, 0), Row { table: "I", ..write_bytes("00") }]).cause().contains("no locator"));
}

#[test]
fn a_partial_rollback_row_spares_calls_that_may_have_survived() {
    let rows = [locator("C", 1, 1), write(1, "a"), write(2, "b"), undo_of("C").partial(), rollback().partial()];
    check(&rows, &["u L 1 ? ? ?"]);
}

#[test]
fn an_index_organized_table_folds_only_what_a_row_announced() {
    let insert = row(INSERT, "I", 0, "insert into `S`.`I`(`K`,`V`,`C`) values ('1','v',EMPTY_CLOB())");
    let set = |text| update("I", 1, text).placeholder();
    let rows = [insert, set("`C` = 'a'"), set("`V` = 'w'"), set("`C` = 'b'"), set("`C` = NULL").undo()];
    assert_eq!(committed(&rows), ["c I 1 v <a>", "u I 1 w ?"]);
}

#[test]
fn xml_and_extended_strings_come_in_pieces() {
    let piece = |operation, sql| row(operation, "X", 0, sql);
    let insert = piece(INSERT, "insert into `S`.`X`(`K`,`E`) values ('1',NULL)");
    let rows = [
        insert.clone(),
        piece(XML_BEGIN, "XML DOC BEGIN: select `D` from `S`.`X` where `K` = '1'"),
        piece(XML_WRITE, "XML_REDO := HEXTORAW('3c613ec3') amount: 4"),
        piece(XML_WRITE, "XML_REDO := HEXTORAW('a93c2f613e') amount: 5"),
        piece(XML_END, ""),
        piece(STRING_32K_BEGIN, "DECLARE t CLOB; BEGIN Stmt := 'update `S`.`X` set `E` = :E where `K` = ''1'';';"),
        piece(STRING_32K_WRITE, "buf_c := 'it''s '; DBMS_LOB.WriteAppend(t, LENGTH(buf_c), buf_c);"),
        piece(STRING_32K_WRITE, "buf_c := 'long'; DBMS_LOB.WriteAppend(t, LENGTH(buf_c), buf_c);"),
        piece(XML_BEGIN, "update `S`.`X` a set a.`D` = XMLType(:1) where a.`K` = '1';"),
        piece(XML_WRITE, "<bare/>"),
        insert,
    ];
    assert_eq!(committed(&rows), ["c X 1 <<a>é</a>> it's long", "u X 1 <<bare/>> ?", "c X 1 NULL NULL"]);
}

pub fn large_insert(key: u32) -> (Vec<Row>, String) {
    let piece = "é".repeat(1000);
    let writes = (0..400).map(|index| write(index * 1000 + 1, &piece));
    let rows = [insert_empty(key), locator("C", key, 0)].into_iter().chain(writes).chain([row(INTERNAL, "L", key, "")]);
    (rows.collect(), format!("c L {key} v <{}> <>", piece.repeat(400)))
}

#[test]
fn a_large_lob_streams_through_the_spill_file() {
    let ((first, _), (second, expected)) = (large_insert(1), large_insert(2));
    let rows = [first, vec![delete("L", 1).undo()], second, vec![commit()]].concat();
    let mut run = Run::new(|_| {});
    run.push(&rows).unwrap();
    assert!(run.changes() == [expected]);
    assert!(matches!(run.batches()[0].blocks[0].columns[2].cell(0), Cell::Value(Value::Lob(Lob::Stored(_)))));

    let mut without = Run::new(|options| options.lobs = false);
    without.push(&rows).unwrap();
    assert_eq!(without.changes(), ["c L 2 v ? ?"]);
}

#[test]
fn a_write_that_cannot_be_right_stops_at_the_commit() {
    let error = fault(&[insert_empty(1), locator("C", 1, 0), write(1 << 40, "x")]);
    assert_eq!((error.code(), error.place().unwrap().ends_with("column C")), (Some(crate::codes::TOO_LARGE), true));
    let short = row(LOB_WRITE, "L", 0, "buf_c := 'ab'; dbms_lob.write(loc_c, 3, 1, buf_c);");
    assert_eq!(fault(&[insert_empty(1), locator("C", 1, 0), short.clone()]).code(), Some(Code::UNDECODABLE));
    check(&[insert_empty(1), locator("C", 1, 0), short, delete("L", 1).undo()], &[]);
}

#[test]
fn damaged_rows_never_panic() {
    let rows =
        [insert_empty(1), locator("C", 1, 0), write(1, "é🦀"), erase(1, 1), trim(1), write_bytes("00"), undo_of("C")];
    let rows = [&rows[..], &whole_framing(&rows)].concat();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..150 {
        let mut input = Vec::new();
        for _ in 0..random.usize(..8) {
            let row = &rows[random.usize(..rows.len())];
            let code = [INTERNAL, INSERT, DELETE, UPDATE, LOB_LOCATOR, LOB_WRITE, LOB_TRIM, LOB_ERASE];
            let choice =
                code.iter().position(|&code| code == row.operation).unwrap() as u8 | [0, 0, 16, 48][random.usize(..4)];
            let mut sql = String::from_utf8_lossy(&row.sql).replace("\"K\"", "\"N\"").into_bytes();
            if let Some(byte) = sql.get_mut(random.usize(..400)) {
                *byte = b"'\"9;(\xc3"[random.usize(..6)];
            }
            crate::fuzzing::sql_redo(&sql[..sql.len().min(random.usize(..400))]);
            input.extend([choice].into_iter().chain(sql).chain([0]));
        }
        crate::fuzzing::lob_blocks(&input);
    }
}
