//! Values that a statement does not hold, although it seems to.

use super::*;

fn extended(column: &str, text: &str) -> [Row; 3] {
    let begin = format!("DECLARE t CLOB; BEGIN Stmt := 'update `S`.`E` set `{column}` = :X where `K` = ''1'';';");
    let write = format!("buf_c := '{text}'; DBMS_LOB.Append(t, buf_c);");
    [row(STRING_32K_BEGIN, "E", 0, &begin), row(STRING_32K_WRITE, "E", 0, &write), row(STRING_32K_END, "E", 0, "")]
}

#[test]
fn the_stand_in_of_an_extended_string_gives_way_to_its_pieces_or_is_not_in_redo() {
    let stand_in = "'LM_EMPTY_STRING'";
    let sql = format!("insert into `S`.`E`(`K`,`V`,`C`,`N`) values ('1',{stand_in},{stand_in},UNISTR({stand_in}))");
    for row_id in [0, 1] {
        let insert = [row(INSERT, "E", row_id, &sql)];
        assert_eq!(committed(&insert), ["c E 1 LM_EMPTY_STRING ? ?"]);
        let rows = [&insert[..], &extended("C", "c"), &extended("N", "n")].concat();
        assert_eq!(committed(&rows), ["c E 1 LM_EMPTY_STRING c n"]);
    }
    let update = format!("update `S`.`E` set `V` = 'v' where `K` = '1' and `C` = {stand_in}");
    assert_eq!(committed(&[row(UPDATE, "E", 1, &update)]), ["u E 1 v ? ?"]);
    assert!(fault(&extended("V", "v")).remedy().unwrap().contains("4000 CHAR"));
}

#[test]
fn a_large_long_is_not_in_redo() {
    let (set, piece) = (|text: &str| update("G", 1, &format!("`G` = '{text}'")), row(LONG_DATA, "G", 1, ""));
    assert_eq!(
        committed(&[set("LONG DATA"), piece.clone(), piece.clone(), set("short")]),
        ["u G 1 ? ?", "u G 1 ? <short>"]
    );
    assert_eq!(committed(&[set("LONG DATA"), insert("G", 2, "LONG DATA")]), ["u G 1 ? ?", "c G 2 LONG DATA ?"]);
    assert_eq!(committed(&[set("only its start"), piece.clone()]), ["u G 1 ? ?"]);
    assert_eq!(committed(&[set("LONG DATA"), piece.clone(), set("old").undo()]), [""; 0]);
    assert!(fault(&[insert("G", 2, "another row"), piece]).cause().contains("LONG"));
}

#[test]
fn the_rows_of_a_json_value_belong_to_its_statement() {
    let insert = row(INSERT, "J", 0, "insert into `S`.`J`(`K`,`J`) values ('1',/* JSON */ EMPTY_BLOB())");
    let small = update("J", 1, "`J` = /* JSON */ HEXTORAW('ff4a5a01')");
    assert_eq!(committed(&[insert.clone(), small.clone(), small]), ["c J 1 ? ? ?", "u J 1 ? ? ?"]);
    let locator =
        row(LOB_LOCATOR, "J", 0, "DECLARE loc_b BLOB; BEGIN select `J` into loc_b from `S`.`J` where `K` = '1';");
    let write = row(LOB_WRITE, "J", 0, "buf_b := HEXTORAW('ff4a'); dbms_lob.write(loc_b, 2, 1, buf_b);");
    assert_eq!(committed(&[insert, locator, write]), ["c J 1 ? ? ?"]);
}

#[test]
fn a_document_that_an_xml_table_inserts_twice_is_one_change() {
    let insert = |row_id, value: &str| row(INSERT, "M", row_id, &format!("insert into `S`.`M` values ({value})"));
    let rows = [
        insert(0, "EMPTY_CLOB()"),
        insert(1, "XMLTYPE('<a/>')"),
        insert(2, "XMLTYPE('<b/>')"),
        insert(0, "EMPTY_CLOB()"),
    ];
    assert_eq!(committed(&rows), ["c M <<a/>>", "c M <<b/>>", "c M ?"]);
    assert!(fault(&[row(INSERT, "T", 1, "insert into `S`.`T` values ('1')")]).cause().contains("list of columns"));
}

#[test]
fn a_number_beyond_the_range_of_a_float_is_neither_infinity_nor_zero() {
    let set = |column: &str, text: &str| [update("J", 1, &format!("`{column}` = '{text}'"))];
    for (column, text) in [("F", "3.5E+038"), ("F", "-1E-50"), ("D", "-2E+308"), ("D", "1,5E-400")] {
        assert_eq!(fault(&set(column, text)).code(), Some(Code::UNDECODABLE), "{text}");
    }
    assert_eq!(committed(&set("F", "-Inf")), ["u J 1 ? Float(-inf) ?"]);
    assert_eq!(committed(&set("D", "0.0E+001")), ["u J 1 ? ? Float(0.0)"]);
}
