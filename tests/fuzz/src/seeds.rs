//! Well-formed inputs for each target.

const FIXTURE_REDO: &str = include_str!("../../fixtures/format-1/capture/redo.jsonl");
const FIXTURE_STATE: &str = include_str!("../../fixtures/format-1/state/state-0.jsonl");

fn bytes<T: AsRef<[u8]>>(seeds: impl IntoIterator<Item = T>) -> Vec<Vec<u8>> {
    seeds.into_iter().map(|seed| seed.as_ref().to_vec()).collect()
}

pub fn sql_redo() -> Vec<Vec<u8>> {
    let values = [
        ("V", "'it''s' || UNISTR('\\00e9')"),
        ("NV", "UNISTR('\\d83e\\dd80')"),
        ("R", "HEXTORAW('00ff')"),
        ("D", "TO_DATE('2026-02-28 23:59:59', 'YYYY-MM-DD HH24:MI:SS')"),
        ("TS", "TO_TIMESTAMP('2026-02-28 23:59:59.123456')"),
        ("TZ", "TO_TIMESTAMP_TZ('2026-10-25 02:30:00.5 +01:00')"),
        ("TZ", "TO_TIMESTAMP_TZ('2026-10-25 02:30:00.5 Europe/Oslo CEST')"),
        ("LTZ", "TO_TIMESTAMP_TZ('2026-10-25 02:30:00.5 -03:30')"),
        ("YM", "TO_YMINTERVAL('-03-06')"),
        ("DS", "TO_DSINTERVAL('+01 02:03:04.560000')"),
        ("F", "'1.5E+000'"),
        ("C", "EMPTY_CLOB()"),
        ("B", "HEXTORAW('cafe')"),
        ("X", "Unsupported Type"),
    ];
    let insert = |(column, value)| format!(r#"insert into "S"."T"("N","{column}") values ('-1.5E-3',{value});"#);
    let others = [
        r#"update "S"."T" a set a."V" = NULL where a."N" = '1' and a."R" IS NULL and a.ROWID = 'AAAAABAABAAAAABAAB';"#,
        r#"delete from "S"."T" where "N" = '.5' and "V" = 'v';"#,
        r#"insert into "UNKNOWN"."OBJ# 7"("COL 1","COL 2","COL 5") values (HEXTORAW('c102'),HEXTORAW('61'),NULL);"#,
    ];
    [bytes(values.map(insert)), bytes(others)].concat()
}

/// Each row starts with the byte that chooses its operation.
pub fn lob_blocks() -> Vec<Vec<u8>> {
    let insert = "\x01insert into \"S\".\"T\"(\"N\",\"C\",\"B\",\"E\") values ('1',EMPTY_CLOB(),EMPTY_BLOB(),NULL)";
    let select = |column| {
        format!(
            "DECLARE loc_c CLOB; BEGIN select \"{column}\" into loc_c from \"S\".\"T\" where \"N\" = '1' for update;"
        )
    };
    let text = "buf_c := 'aé''c'; dbms_lob.write(loc_c, 4, 1, buf_c);";
    let rests = [
        format!("\x04{}\0\x05{text}\0\x07dbms_lob.erase(loc_c, 1, 2);\0\x06dbms_lob.trim(loc_c, 3);", select("C")),
        format!("\x05{} buf_b := HEXTORAW('00ff'); dbms_lob.write(loc_c, 2, 1, buf_b); END;", select("B")),
        format!("\x14{}\0\x15{text}\0\x33update \"S\".\"T\" set \"C\" = NULL where \"N\" = '1'", select("C")),
        "\x08XML DOC BEGIN: select \"X\" from \"S\".\"T\" where \"N\" = '1'\0\x09XML_REDO := '<a/>' amount: 4\0\x0a"
            .into(),
        "\x0bDECLARE t CLOB; BEGIN Stmt := 'update \"S\".\"T\" set \"E\" = :E where \"N\" = ''1'';';\0\
         \x0cbuf_c := 'long'; DBMS_LOB.WriteAppend(t, LENGTH(buf_c), buf_c);\0\x0dEND;"
            .into(),
    ];
    bytes(rests.map(|rest| format!("{insert}\0{rest}")))
}

/// A statement a line.
pub fn ddl() -> Vec<Vec<u8>> {
    bytes([
        "alter table S.T add (D number(9,2) default -1.5 not null, \"e\" timestamp(3) with local time zone invisible)",
        "ALTER /* why */ TABLE t MODIFY (b nvarchar2(20) default q'[x]' null)\nalter table T rename column C to D",
        "alter table T set unused (B) online\nalter table T drop unused columns\nalter table T drop column C",
        "alter table T drop constraint K\nalter table T add constraint L primary key (A, C) using index enable",
        "alter table T add V as (A + 1) virtual\nalter table T rename to U\ntruncate table S.U\ndrop table U purge",
        "alter table T truncate partition P1\nalter table T add partition P2 values less than (maxvalue)",
        "create table S.N (A int primary key, B clob, C interval day(2) to second(6), D date default sysdate, \
         unique (D)) organization index lob (B) store as securefile (cache);\n/\ncomment on table S.N is 'x';",
    ])
}

/// The first byte chooses the character set.
pub fn raw_values() -> Vec<Vec<u8>> {
    bytes([
        &b"\0\xc2\x02\x18\x2e"[..],
        b"\0\x3d\x64\x4e\x66",
        b"\x05\x82\xa0text",
        b"\0\x78\x7e\x02\x1c\x18\x3c\x3c",
        b"\0\x78\x7e\x02\x1c\x18\x3c\x3c\x07\x5b\xcd\x15\x15\x3c",
        b"\0\x80\0\0\x03\x42",
        b"\0\x80\0\0\x01\x3e\x3f\x40\xa1\x60\xec\0",
        b"\0\xbf\xf8\0\0\0\0\0\0",
    ])
}

pub fn captures() -> Vec<Vec<u8>> {
    let csv = "SCN,TIMESTAMP,XID,OPERATION,SEG_OWNER,TABLE_NAME,CSF,SQL_REDO\r\n\
        7,2026-03-02 01:00:00,0100010009000000,INSERT,S,T,0,\"insert into \"\"S\"\".\"\"T\"\"(\"\"N\"\") values ('1\n')\"\r\n\
        8,02-MAR-2026 01.00.01 PM,0100010009000000,COMMIT,,,0,commit\r\n\r\n2 rows selected.\r\n";
    let utf16 = format!("\u{feff}{}", csv.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let escapes = r#"{"operation_code":1, "x":[{"y":"]"}], "SQL_REDO":"insert into \"S\".\"T\" \ud83e\udd80\udcc3\n"}"#;
    [bytes(FIXTURE_REDO.lines()), bytes([csv, escapes]), vec![utf16]].concat()
}

/// Where to damage the file, whether to cut it, and the damage.
pub fn spill_frames() -> Vec<Vec<u8>> {
    bytes([&b"\0\0"[..], b"\x04\0damage", b"\0\x09a file that is cut short"])
}

pub fn checkpoints() -> Vec<Vec<u8>> {
    let record = |line| {
        let line: serde_json::Value = serde_json::from_str(line).expect("the fixture is JSON");
        ["key", "text"].map(|field| line[field].as_str().expect("the fixture is text")).join(" ") + "\n"
    };
    let stored: String = FIXTURE_STATE.lines().map(record).collect();
    let place = r#"{"thread":65535,"address":"0x000000.00000009.0000","ssn":0,"ordinal":0}"#;
    let transaction = serde_json::to_string(&orefine_model::TransactionId::default()).expect("an id is JSON");
    let half_sent = format!(r#""half_sent":{{"transaction":{transaction},"commit":{place},"last_change":{place}}}"#);
    bytes([stored.replace(r#""half_sent":null"#, &half_sent), stored])
}

pub fn plugin_output() -> Vec<Vec<u8>> {
    let heap = |data_type: u8| [&[data_type, 0, 2, 0, 1, 3, 0, 3, 3][..], b"1.5"].concat();
    let zeros = |data_type: u8, kind: u8, size: usize| [&[data_type, kind, 1, 0][..], &vec![0; size]].concat();
    let heaps = (0..7).map(heap);
    let ints = (7..11).map(|data_type| zeros(data_type, 1, 8));
    let floats = (11..13).map(|data_type| zeros(data_type, 2, 8));
    heaps.chain(ints).chain(floats).chain((13..18).map(|data_type| zeros(data_type, 3, 16))).collect()
}
