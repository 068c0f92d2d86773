use std::io::Write;

use orefine_model::{CharacterSets, Code, ObjectId, RedoAddress, RedoRow, RowId, Scn, TableName, TransactionId, Xid};

use super::codes::{BAD_CAPTURE, LINE_TOO_LONG};
use super::*;

fn read<T>(name: &str, content: &[u8], show: impl Fn(&RedoRow<'_>) -> T) -> Result<Vec<T>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    let (mut rows, mut shown) = (CaptureRows::open(&path)?, Vec::new());
    while let Some(row) = rows.next()? {
        shown.push(show(&row));
    }
    Ok(shown)
}

fn summary(row: &RedoRow<'_>) -> String {
    let sql = String::from_utf8_lossy(row.sql);
    format!("{} {} {} {}.{} {sql}", row.scn, row.transaction, row.operation, row.owner, row.table)
}

const CSV: &str = "SCN,XID,OPERATION,SEG_OWNER,TABLE_NAME,SQL_REDO\n\
    1200,0100020003000000,INSERT,LIB,BOOK,\"insert into \"\"LIB\"\".\"\"BOOK\"\"(\"\"T\"\") values ('ø, ;\t\n\n🎁 ')\"\n\
    1201,0100020003000000,COMMIT,,,commit\n";
const ROWS: [&str; 2] =
    ["1200 1.2.3 1 LIB.BOOK insert into \"LIB\".\"BOOK\"(\"T\") values ('ø, ;\t\n\n🎁 ')", "1201 1.2.3 7 . commit"];

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn csv_reads_the_same_however_it_was_saved() {
    let (header, body) = CSV.split_once('\n').unwrap();
    let with_delimiter = |delimiter: &str| CSV.replace(',', delimiter).replace(&format!("ø{delimiter}"), "ø,");
    let texts = [
        CSV.to_owned(),
        with_delimiter(";"),
        with_delimiter("\t"),
        format!("sep=|\n{}", with_delimiter("|")),
        format!(
            "\u{feff}{}\r\n{}",
            header.to_lowercase(),
            body.replace("\"\n", "\"\r\n").replace("commit\n", "commit")
        ),
        format!(
            "Redo of Monday,,\nSQL> select scn, operation, sql_redo, xid from t;\n\n{header}\n---,--\n{body},,,\n\n2 rows selected.\n"
        ),
        format!("{header}\n{}", body.replace("1201,", &format!("\n{header}\n\"1,201\","))),
        CSV.replace(",,,", ",(null),NULL,").replace("1200,", "  1200.0 ,"),
        CSV.replace("1201,", "1.20100E+03,").replace("LIB,BOOK", "Lib,book "),
        CSV.replace("SQL_REDO", "\"Sql Redo\",NOTE"),
    ];
    let marked = format!("\u{feff}{CSV}");
    let mut files: Vec<Vec<u8>> = texts.into_iter().map(String::into_bytes).collect();
    files.extend([utf16(&marked, u16::to_be_bytes), utf16(&marked, u16::to_le_bytes)]);
    files.extend([gzip(&utf16(&marked, u16::to_le_bytes)), zstd::encode_all(CSV.as_bytes(), 1).unwrap()]);
    for (number, file) in files.iter().enumerate() {
        assert_eq!(read("redo.csv", file, summary).unwrap(), ROWS, "file {number}");
    }
}

#[test]
fn sqlplus_columns_without_quotes_keep_the_statements_commas() {
    let spooled = b"OPERATION   ,SQL_REDO      \n------------,--------------\nINSERT      ,insert into \"A\".\"B\"(\"C\",\"D\") values ('1','2')\r";
    assert_eq!(
        read("redo.csv", spooled, summary).unwrap(),
        ["3 0.0.1 1 A.B insert into \"A\".\"B\"(\"C\",\"D\") values ('1','2')"]
    );
}

#[test]
fn json_text_agrees_with_serde_json() {
    let alphabet: Vec<char> = "ab\"\\/\n\r\t\u{8}\u{c}\u{1}é€🎁 ,:{}".chars().collect();
    let run_of_one_character = |random: &mut fastrand::Rng| {
        let length = if random.u8(..100) == 0 { random.usize(..200) } else { 1 };
        alphabet[random.usize(..alphabet.len())].to_string().repeat(length)
    };
    let mut random = fastrand::Rng::with_seed(5);
    let texts: Vec<String> =
        (0..4000).map(|_| (0..random.usize(..90)).map(|_| run_of_one_character(&mut random)).collect()).collect();
    let line = |(number, text): (usize, &String)| match number % 3 {
        0 => format!("{{\"OPERATION_CODE\":0,\"SQL_REDO\":{}}}\n", serde_json::json!(text)),
        1 => {
            format!("{}\r\n\n", serde_json::json!({"other": [{"a": text}], "sql_redo": text, "operation": "internal"}))
        }
        _ => {
            let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
            format!(" {{ \"SQL_REDO\" : \"{escaped}\" , \"OPERATION_CODE\" : \"0\" }}\n")
        }
    };
    let file: String = texts.iter().enumerate().map(line).collect();
    assert_eq!(read("redo.jsonl", file.as_bytes(), |row| String::from_utf8(row.sql.to_vec()).unwrap()).unwrap(), texts);
}

#[test]
fn missing_columns_get_stand_ins() {
    let file = r#"{"OPERATION":"INSERT","SQL_REDO":"insert into \"UNKNOWN\".\"OBJ# 7\"(\"COL 1\") values (NULL)"}
        {"OPERATION":"SEL_LOB_LOCATOR","SQL_REDO":"DECLARE BEGIN select \"C\" into loc_c from \"A\".\"B.b\" where"}
        {"OPERATION":"LOB_WRITE","SQL_REDO":"buf_c := '\"X\".\"Y\"';"}
        {"OPERATION":"COMMIT"}
        {"OPERATION":"DELETE","CSF":1,"SQL_REDO":"delete from \"A\".\"C\" wh"}
        {"OPERATION":"DELETE","SQL_REDO":"ere \"T\" = '\"X\".\"Y\"'"}"#;
    let show =
        |row: &RedoRow<'_>| format!("{} {} {}.{} {}", row.scn, row.transaction, row.owner, row.table, row.object);
    assert_eq!(
        read("redo.jsonl", file.as_bytes(), show).unwrap(),
        [
            "1 0.0.1 UNKNOWN.OBJ# 7 7",
            "2 0.0.1 A.B.b 0",
            "3 0.0.1 A.B.b 0",
            "4 0.0.1 . 0",
            "5 0.0.2 A.C 0",
            "6 0.0.2 A.C 0"
        ]
    );
}

#[test]
fn a_rowid_that_was_blanked_out_is_missing() {
    let file = b"OPERATION,ROW_ID,SQL_REDO\nSTART,AAAABBAAEAAAACDAAC\nSTART,[removed]\nSTART,*BAEAAIMCwQL+\n";
    let expected = [RowId::parse(b"AAAABBAAEAAAACDAAC"), None, Some(RowId::PLACEHOLDER)];
    assert_eq!(read("redo.csv", file, |row| row.row_id).unwrap(), expected);
}

#[test]
fn a_commit_without_a_container_has_that_of_its_changes() {
    let file = "OPERATION,XID,SRC_CON_ID,SQL_REDO\nSTART,1.2.3,4,\nCOMMIT,0100020003000000,,\n";
    let ids = read("redo.csv", file.as_bytes(), |row| row.transaction.to_string()).unwrap();
    assert_eq!(ids, ["1.2.3 in container 4"; 2]);
}

#[test]
fn an_escape_is_read_wherever_it_falls_in_a_block() {
    for (length, escaped) in (0..70).flat_map(|length| ["\"", "\"\"", "\\", "\\\"", "\n"].map(|it| (length, it))) {
        let sql = ["x".repeat(length), "é".repeat(length), String::new()].join(escaped);
        let line = serde_json::json!({"SQL_REDO": sql, "OPERATION": "START"}).to_string();
        assert_eq!(read("redo.jsonl", line.as_bytes(), |row| row.sql.to_vec()).unwrap(), [sql.as_bytes()]);
    }
}

#[test]
fn times_are_read_where_the_text_settles_them() {
    let times = |texts: &[&str]| {
        let rows: String = texts.iter().map(|text| format!("START;{text};\n")).collect();
        read("redo.csv", format!("OPERATION;TIMESTAMP;SQL_REDO\n{rows}").as_bytes(), |row| row.time / 1000)
    };
    let same = [
        "1970-01-13 13:00:05",
        "1970-01-13T14:00:05+01:00",
        "13-JAN-1970 01.00.05.000000 PM",
        "January 13, 1970 1:00:05 pm",
        "1/13/1970 13:00:05",
        "13.01.1970 13:00:05",
        "1970/1/13 13:00:05",
        "1970-Jan-13 13:00:05 PM",
        "",
    ];
    assert_eq!(times(&same).unwrap(), [12 * 86_400 + 13 * 3600 + 5; 9]);
    assert_eq!(times(&["02.01.1970", "1/1/1970 0:01", "2 Sept 1970"]).unwrap(), [86_400, 60, 244 * 86_400]);
    assert_eq!(times(&["13/01/1970", "02/01/1970 12:00 AM"]).unwrap(), [12 * 86_400, 86_400]);
    for (text, cause) in
        [("13-JAN-70", "two-digit year"), ("02/01/1970", "day or its month"), ("45123.5", "not a date")]
    {
        let error = times(&[text]).unwrap_err();
        assert!(error.cause().contains(cause) && error.remedy().unwrap().contains("NLS_DATE_FORMAT"), "{error}");
    }
}

#[track_caller]
fn check_refused(name: &str, content: &[u8], code: Code, line: u64, cause: &str) {
    let error = read(name, content, summary).unwrap_err();
    assert_eq!(error.code(), Some(code), "{error}");
    assert!(
        error.place().unwrap().ends_with(&format!("{name}, line {line}")) && error.cause().contains(cause),
        "{error}"
    );
    assert!(!error.to_string().contains("secret"));
}

#[test]
fn a_bad_row_names_its_line_and_shows_no_value() {
    for (row, cause) in [
        (r#"{"OPERATION":"INSERT","SQL_REDO":"secret"#, "ends before"),
        (r#"{"OPERATION":"START"} secret"#, "not valid JSON at byte 21"),
        (r#"{"OPERATION":"START","SQL_REDO":"\ud83c"}"#, "not valid JSON"),
        ("[secret]", "not a JSON object"),
        (r#"{"OPERATION":"START","operation":"secret"}"#, "OPERATION twice"),
        (r#"{"OPERATION":"secret"}"#, "OPERATION is not one"),
        (r#"{"OPERATION":"INSERT"}"#, "no SQL_REDO"),
        (r#"{"OPERATION":"INSERT","SQL_REDO":"secret"}"#, "which table"),
        (r#"{"OPERATION":"UNSUPPORTED","SQL_REDO":"Unsupported"}"#, "which table"),
        (r#"{"OPERATION":"START","SCN":1.4E+12}"#, "SCN is not a whole number"),
        (r#"{"OPERATION":"START","XID":"4.0002E+14"}"#, "XID"),
        (r#"{"OPERATION":"COMMIT","XID":"0100020003000000"}"#, "others have none"),
    ] {
        check_refused("redo.jsonl", format!("{{\"OPERATION\":\"COMMIT\"}}\n\n{row}").as_bytes(), BAD_CAPTURE, 3, cause);
    }
    for (row, cause) in [
        (&b"\"secret\n\nmore,START"[..], "never closed"),
        (b"\"a \"secret\"\",START", "must be doubled"),
        (b"a,START,0,secret", "4 cells"),
        (b"secret", "1 cells"),
        (b"secr\xe9t,START", "neither UTF-8"),
        (b"secret,START,2", "CSF"),
    ] {
        check_refused("redo.csv", &[b"SQL_REDO,OPERATION,CSF\n\"\n\",START\n", row].concat(), BAD_CAPTURE, 4, cause);
    }
}

#[test]
fn a_cut_off_archive_and_an_endless_line_are_refused() {
    let archive = gzip(b"{\"OPERATION\":\"START\"}\n");
    check_refused("redo.jsonl.gz", &archive[..archive.len() - 4], BAD_CAPTURE, 2, "cannot be read");
    let mut endless = lines::Lines::new(std::io::repeat(b'x')).unwrap();
    assert_eq!(endless.next().unwrap_err().code(), Some(LINE_TOO_LONG));
}

#[test]
fn a_broken_utf16_character_is_refused_and_never_replaced() {
    let mut file = utf16("\u{feff}OPERATION,SQL_REDO\nSTART,a\nSTART,", u16::to_le_bytes);
    file.extend([0x3c, 0xd8, b'x', 0]);
    check_refused("redo.csv", &file, BAD_CAPTURE, 3, "broken character");
    let unmarked = read("redo.csv", &utf16("OPERATION,SQL_REDO\nSTART,a\n", u16::to_le_bytes), summary).unwrap_err();
    assert!(unmarked.to_string().contains("UTF-8"), "{unmarked}");
}

#[test]
fn a_row_of_countless_columns_is_refused() {
    let csv = format!("OPERATION,SQL_REDO,CSF\nSTART{}\n", ",".repeat(100_000));
    check_refused("redo.csv", csv.as_bytes(), LINE_TOO_LONG, 2, "columns");
    let json = format!("{{\"OPERATION\":\"START\"{}}}\n", ",\"x\":1".repeat(100_000));
    check_refused("redo.jsonl", json.as_bytes(), LINE_TOO_LONG, 1, "columns");
}

/// Interleaved transactions with a late row, an array DELETE of equal rows, and a statement of equal pieces.
const EXPORT: [&str; 14] = [
    "10,0x1.10.10,0,1.1.1,START,0,",
    "10,0x1.10.10,0,1.1.1,INSERT,0,a",
    "12,0x1.12.10,0,2.2.2,UPDATE,1,b",
    "12,0x1.12.10,0,2.2.2,UPDATE,1,cc",
    "12,0x1.12.10,0,2.2.2,UPDATE,1,cc",
    "12,0x1.12.10,0,2.2.2,UPDATE,0,d",
    "11,0x1.11.10,0,1.1.1,INSERT,0,late",
    "13,0x1.13.10,0,1.1.1,COMMIT,0,",
    "14,0x1.14.10,0,2.2.2,DELETE,0,e",
    "14,0x1.14.10,0,2.2.2,DELETE,0,e",
    "15,0x1.15.10,0,2.2.2,INSERT,0,f",
    "15,0x1.15.10,1,2.2.2,INSERT,0,f",
    "16,0x1.16.10,0,2.2.2,COMMIT,0,",
    "17,0x1.17.10,0,3.3.3,INSERT,0,g",
];

fn joined(exports: &[&[&str]]) -> String {
    let header = "SEG_OWNER,TABLE_NAME,SCN,RS_ID,SSN,XID,OPERATION,CSF,SQL_REDO\n";
    exports
        .iter()
        .flat_map(|rows| [header.to_owned()].into_iter().chain(rows.iter().map(|row| format!("A,B,{row}\n"))))
        .collect()
}

#[test]
fn exports_that_overlap_read_as_one() {
    let whole = read("redo.csv", joined(&[&EXPORT]).as_bytes(), summary).unwrap();
    assert_eq!(whole.len(), EXPORT.len());
    let record_starts = [0, 2, 6, 7, 8, 10, 12, 13];
    for (start, end) in
        record_starts.into_iter().flat_map(|start| (start + 1..=EXPORT.len()).map(move |end| (start, end)))
    {
        // Nothing tells these from one array DELETE of more rows.
        if start == 8 && end <= 10 {
            continue;
        }
        let file = joined(&[&EXPORT[..end], &EXPORT[start..]]);
        assert_eq!(read("redo.csv", file.as_bytes(), summary).unwrap(), whole, "rows {start} to {end} twice");
    }
    let without_addresses = joined(&[&EXPORT[..13], &EXPORT[6..]]).replace("RS_ID", "OTHER");
    assert_eq!(read("redo.csv", without_addresses.as_bytes(), summary).unwrap(), whole);
}

#[test]
fn an_overlap_beyond_the_rows_remembered_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("redo.csv");
    std::fs::write(&path, joined(&[&EXPORT, &EXPORT[7..]])).unwrap();
    let mut rows = CaptureRows::open(&path).unwrap();
    rows.repeats = Some(repeats::Repeats::new(2));
    EXPORT.iter().for_each(|_| assert!(rows.next().unwrap().is_some()));
    assert_eq!(rows.next().err().unwrap().code(), Some(codes::OVERLAP_TOO_LONG));
}

#[test]
fn damaged_files_never_panic() {
    let json = br#"{"SCN":1,"TIMESTAMP":"5-JAN-2026 1:02 PM","XID":"1.2.3","x":[{}],"OPERATION":"INSERT","SQL_REDO":"\"A\".\"B\" \u00e9\ud83c\udf81"}"#;
    let mut random = fastrand::Rng::with_seed(9);
    for round in 0..3000 {
        let mut file = if round % 2 == 0 { [&json[..], b"\n", json].concat() } else { CSV.as_bytes().to_vec() };
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..file.len());
            match random.u8(..3) {
                0 => file[at] = b"\"\\,\n\r {}0\xff"[random.usize(..10)],
                1 => file.insert(at, file[random.usize(..file.len())]),
                _ => file.truncate(at + 1),
            }
        }
        fuzz(&file);
    }
}

#[test]
fn a_written_capture_reads_back_and_appears_only_when_finished() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("monday");
    let row = RedoRow {
        thread: 2,
        rs_id: Some(RedoAddress { sequence: 1, block: 2, byte: 3 }),
        ssn: 4,
        scn: Scn(u64::MAX),
        time: 1_767_607_200_000,
        transaction: TransactionId { container: 3, xid: Xid { undo_segment: 5, slot: 6, sequence: u32::MAX } },
        operation: 3,
        is_undo: true,
        continues: true,
        status: 2,
        info: "Dictionary Mismatch",
        object: 7,
        object_version: 8,
        container_name: "PDB",
        owner: "LIB",
        table: "A.B",
        row_id: Some(RowId::PLACEHOLDER),
        user: "CLERK",
        sql: b"\xa9 \"\\\n\xf0\x9f",
        ..RedoRow::default()
    };
    let show = |row: &RedoRow<'_>| {
        let numbers = (row.thread, row.rs_id, row.ssn, row.time, row.is_undo, row.continues, row.status, row.object);
        format!(
            "{} {numbers:?} {:?}",
            summary(row),
            (row.object_version, row.info, row.container_name, row.row_id, row.user, row.sql)
        )
    };
    let (object, name) = (ObjectId { container: Some(3), object: 7 }, TableName::new("LIB", "A.B"));
    let character_sets = CharacterSets { database: "WE8MSWIN1252".into(), ..CharacterSets::default() };

    drop(CaptureWriter::create(&folder, "BOOKS").unwrap());
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);
    let mut writer = CaptureWriter::create(&folder, "BOOKS").unwrap();
    writer.set_character_sets(&character_sets).unwrap();
    writer.map_object(object, &name).unwrap();
    writer.row(&row).unwrap();
    assert!(!folder.exists());
    assert_eq!(writer.finish().unwrap(), 1);

    let source = CaptureSource::open(
        &folder,
        Options::new(orefine_redo::Spill::open(&Default::default(), "tests", Default::default()).unwrap()),
    )
    .unwrap();
    assert_eq!(
        source.catalog,
        CaptureCatalog { database: "BOOKS".into(), character_sets, objects: vec![(object, name)] }
    );
    assert_eq!(show(&CaptureRows::open(&source.redo_path).unwrap().next().unwrap().unwrap()), show(&row));
    assert!(CaptureWriter::create(&folder, "BOOKS").err().unwrap().cause().contains("exists already"));
}
