//! The formats, by example.

use std::sync::Arc;

use orefine_model::*;
use serde_json::{Value as Json, json};

use crate::testing::*;
use crate::{Encoder, RowImages, codes};

const FLAT: &str = "format = 'flat'\n";
const MARKER: &str = "__debezium_unavailable_value";

fn decimal(precision: u8, scale: i16) -> DataType {
    DataType::Number { precision: Some(precision), scale: Some(scale) }
}

fn time(seconds: i64, nanos: u32, offset: i32) -> Cell<'static> {
    Cell::Value(Value::Time(Moment { seconds, nanos, offset }))
}

/// How one value reads back.
fn written(config: &str, data_type: DataType, cell: Cell<'_>) -> Result<Json> {
    let value = encode(config, &batch(&table(&[("V", data_type)]), 9, &[(&[], &[number("1"), cell])]))?.remove(0).value;
    Ok(value.get("after").unwrap_or(&value)["V"].clone())
}

fn value_schema(config_text: &str, table: Table) -> Json {
    let mut encoder = Encoder::new(&config(config_text), &context()).unwrap();
    encoder.stream_of(&Arc::new(table)).unwrap().value_schema.json()
}

#[test]
fn a_key_change_is_a_delete_a_tombstone_and_a_create() {
    let changed =
        batch(&table(&[("NAME", DataType::TEXT)]), 9, &[(&[number("1"), text("a")], &[number("2"), text("a")])]);
    let records = encode("", &changed).unwrap();
    let summary: Vec<_> = records.iter().map(|it| json!([it.key["ID"], it.value["op"], it.headers[0]])).collect();
    let (new_key, old_key) = (["__debezium.newkey", r#"{"ID":2}"#], ["__debezium.oldkey", r#"{"ID":1}"#]);
    assert_eq!(summary, [json!([1, "d", new_key]), json!([1, null, new_key]), json!([2, "c", old_key])]);
    let source = &records[0].value["source"];
    let fields = ["db", "txId", "scn", "commit_scn", "rs_id", "redo_thread", "snapshot"].map(|name| &source[name]);
    assert_eq!(json!(fields), json!(["MAIN", "0700010002010000", "8", "9", "0x00abcd.0000ef01.0190", 2, "false"]));

    let flat: Vec<_> =
        encode(FLAT, &changed).unwrap().iter().map(|it| json!([it.key, it.value, it.headers[1]])).collect();
    assert_eq!(flat, [json!([{"ID": 1}, null, ["op", "d"]]), json!([{"ID": 2}, {"NAME": "a"}, ["op", "c"]])]);
}

#[test]
fn a_key_in_a_header_is_spelled_as_kafka_connect_does() {
    let columns = [("A", decimal(9, 3)), ("B", DataType::NUMBER), ("C", DataType::Date), ("D", DataType::TEXT)];
    let row = |id| [number(id), number("-7.5"), number("0.5"), time(2, 0, 0), text("a\"b")];
    let changed = batch(&Table { key: (0..5).collect(), ..table(&columns) }, 9, &[(&row("1"), &row("2"))]);
    let expected = r#"{"ID":2,"A":-7.500,"B":{"scale":1,"value":"BQ=="},"C":2000,"D":"a\"b"}"#;
    assert_eq!(encode("", &changed).unwrap()[0].headers[0].1, expected);
}

#[test]
fn truncates_and_tombstones_follow_their_settings() {
    let changes = batch(&table(&[]), 9, &[(&[number("1")], &[]), (&[], &[])]);
    let ops = |config| json!(encode(config, &changes).unwrap().iter().map(|it| &it.value["op"]).collect::<Vec<_>>());
    assert_eq!(ops(""), json!(["d", null]));
    assert_eq!(ops("debezium = { truncates = true, tombstones = false }"), json!(["d", "t"]));
}

#[test]
fn what_redo_lacks_is_marked_or_stops() {
    let offloaded = DataType::Record(vec![
        Column { nullable: false, ..Column::new(1, "url", DataType::TEXT) },
        Column { nullable: false, ..Column::new(2, "size", DataType::Int64) },
        Column::new(3, "pages", DataType::Int32),
    ]);
    assert_eq!(written("", DataType::Lob(LobKind::Clob), Cell::NotInRedo).unwrap(), MARKER);
    assert_eq!(written("", DataType::Lob(LobKind::Blob), Cell::NotInRedo).unwrap(), const_hex::encode(MARKER));
    assert_eq!(written(FLAT, DataType::Lob(LobKind::Xml), Cell::NotInRedo).unwrap(), "__orefine_unavailable_value");
    assert_eq!(
        written("", offloaded.clone(), Cell::NotInRedo).unwrap(),
        json!({"url": MARKER, "size": 0, "pages": null})
    );
    assert_eq!(written("", offloaded, Cell::Null).unwrap(), Json::Null);
    assert_eq!(written("", DataType::Lob(LobKind::Clob), Cell::Value(Value::Lob(&Lob::inline([])))).unwrap(), "");

    let advice = r#"ALTER TABLE "HR"."STAFF" ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS"#;
    for data_type in [DataType::Date, DataType::text(TextKind::Varchar, Some(9))] {
        assert_stops(written("", data_type, Cell::NotInRedo), codes::NOT_IN_REDO, advice);
    }
    let dated = table(&[("HIRED", DataType::Date)]);
    let deleted = encode("", &batch(&dated, 9, &[(&[number("1"), Cell::NotInRedo], &[])])).unwrap();
    assert_eq!(deleted[0].value["before"], json!({"ID": 1, "HIRED": null}));
    let without_key = batch(&dated, 9, &[(&[Cell::NotInRedo, Cell::Null], &[])]);
    assert_stops(encode("", &without_key), codes::NOT_IN_REDO, "key column `ID`");
}

#[test]
fn a_value_that_does_not_fit_stops_unless_the_operator_allows_it() {
    let long = "0.12345678901234567891";
    let to_int8 = "[[override]]\nsource = 'NUMBER'\ntype = 'int8'";
    let to_decimal = "[[override]]\ncolumns = ['v']\ntype = 'decimal(3,1)'";
    let nanos = DataType::Timestamp { precision: 9 };
    for (config, data_type, cell, allowed_by, result) in [
        (FLAT, DataType::NUMBER, number(long), "round", json!(long.parse::<f64>().unwrap())),
        (FLAT, DataType::NUMBER, number("9007199254740993"), "round", json!(9_007_199_254_740_992.0)),
        (FLAT, nanos.clone(), time(0, 1999, 0), "round", json!("1970-01-01T00:00:00.000001")),
        (to_int8, DataType::NUMBER, number("-2.5"), "round", json!(-3)),
        (to_int8, DataType::NUMBER, number("128"), "clamp", json!(127)),
        (to_decimal, DataType::NUMBER, number("-100"), "clamp", json!("-99.9")),
        ("", nanos, time(1 << 36, 0, 0), "clamp", json!("2262-04-11T23:47:16.854775807")),
        ("", DataType::IntervalDaySecond { precision: 9 }, time(-1, 1, 0), "round", json!("-P0DT0H0M0.999999S")),
    ] {
        assert_stops(written(config, data_type.clone(), cell), codes::VALUE_DOES_NOT_FIT, "[[sink.override]]");
        let allowed = |setting| written(&format!("inexact = '{setting}'\n{config}"), data_type.clone(), cell);
        assert_eq!(allowed(allowed_by).unwrap(), result);
        assert_eq!(allowed("round").is_ok(), allowed_by == "round");
    }
    assert_eq!(written(FLAT, DataType::NUMBER, number("0.1")).unwrap(), 0.1);
}

#[test]
fn keys_are_never_rounded() {
    let mut bare = table(&[]);
    bare.columns[0].data_type = DataType::NUMBER;
    let changes = batch(&bare, 9, &[(&[], &[number("9007199254740993")])]);
    assert_stops(encode("format = 'flat'\ninexact = 'clamp'", &changes), codes::VALUE_DOES_NOT_FIT, "`ID`");
}

#[test]
fn each_mode_writes_its_own_form() {
    let bytes = Cell::Value(Value::Bytes(&[0xfb, 0xff]));
    let (stamp, zoned) = (DataType::Timestamp { precision: 9 }, DataType::TimestampTz { precision: 3 });
    let span = DataType::IntervalDaySecond { precision: 6 };
    let lossless = "format = 'flat'\nflat.types = 'lossless'";
    for (config, data_type, cell, result) in [
        ("debezium.decimal_handling = 'string'", decimal(9, 3), number("-7"), json!("-7.000")),
        ("debezium.decimal_handling = 'string'", decimal(9, 0), number("-7"), json!("-7")),
        ("debezium.decimal_handling = 'double'", DataType::NUMBER, number("0.30000000000000000001"), json!(0.3)),
        ("debezium.time_precision = 'connect'", stamp.clone(), time(1, 2_999_999, 0), json!("1970-01-01T00:00:01.002")),
        ("debezium.time_precision = 'isostring'", stamp.clone(), time(60, 0, 0), json!("1970-01-01T00:01:00Z")),
        ("debezium.binary_handling = 'base64'", DataType::Raw { length: None }, bytes, json!("+/8=")),
        ("debezium.binary_handling = 'base64-url-safe'", DataType::Raw { length: None }, bytes, json!("-_8=")),
        (
            "debezium.interval_handling = 'string'",
            span.clone(),
            time(-90_062, 500_000_000, 0),
            json!("P0Y0M-1DT-1H-1M-1.5S"),
        ),
        ("", zoned.clone(), time(0, 0, -3600), json!("1969-12-31T23:00:00.000-01:00")),
        (FLAT, zoned.clone(), time(0, 0, -3600), json!("1970-01-01T00:00:00")),
        (FLAT, span, time(3600, 0, 0), json!("P0DT1H0M0S")),
        (FLAT, DataType::IntervalYearMonth, Cell::Value(Value::Int(-13)), json!("-P1Y1M")),
        (lossless, zoned, time(0, 0, -3600), json!("1969-12-31T23:00:00-01:00")),
        (lossless, stamp, time(1 << 36, 1, 0), json!("4147-08-20T07:32:16.000000001")),
        (lossless, DataType::NUMBER, number("0.30000000000000000001"), json!("0.30000000000000000001")),
    ] {
        assert_eq!(written(config, data_type, cell).unwrap(), result, "{config}");
    }
}

#[test]
fn flat_numbers_get_the_narrowest_type_that_avro_accepts() {
    let columns = [(2, 0), (4, 0), (8, 0), (9, 0), (18, 0), (19, 0), (20, -3), (3, 7)];
    let types = columns.map(|(precision, scale)| {
        let schema = &value_schema(FLAT, table(&[("V", decimal(precision, scale))]))["fields"][0]["type"][1];
        let figures = schema.get("precision").map(|precision| json!([precision, schema["scale"]]));
        figures.unwrap_or_else(|| schema.get("connect.type").unwrap_or(schema).clone())
    });
    assert_eq!(json!(types), json!(["int8", "int16", "int", "long", "long", [19, 0], [23, 0], [7, 7]]));
}

#[test]
fn a_decimal_of_any_precision_and_scale_is_legal_avro_and_holds_its_widest_value() {
    for config in ["", FLAT, "format = 'flat'\nfiles.dir = 'out'"] {
        for (precision, scale) in [(2, 5), (1, 127), (38, 39), (38, 127), (17, -2), (36, -2), (38, -84), (1, -84)] {
            let mut schema = value_schema(config, table(&[("V", decimal(precision, scale))]));
            if config.is_empty() {
                schema = schema["fields"][0]["type"][1].take();
            }
            let field =
                &schema["fields"].as_array().unwrap().iter().find(|field| field["name"] == "V").unwrap()["type"][1];
            let parsed = apache_avro::Schema::parse(field.clone()).unwrap();
            assert!(matches!(parsed, apache_avro::Schema::Decimal(_)), "{field}");
            let widest = number::to_plain(&format!("-{}e{}", "9".repeat(precision.into()), -scale)).unwrap();
            assert_eq!(written(config, decimal(precision, scale), number(&widest)).unwrap(), widest);
        }
    }
}

#[test]
fn in_flat_a_nullable_field_has_no_default_but_null() {
    let mut graded = table(&[("GRADE", ID), ("NOTE", DataType::TEXT), ("FEE", decimal(9, 2))]);
    graded.columns[1..].iter_mut().for_each(|column| column.default = Some(ColumnDefault::Literal("3".into())));
    for config in [FLAT, "format = 'flat'\nfiles.dir = 'out'", "format = 'flat'\nflat.types = 'lossless'"] {
        let schema = value_schema(config, graded.clone());
        let nullable: Vec<_> = schema["fields"].as_array().unwrap().iter().filter(|it| it["type"].is_array()).collect();
        assert_eq!(nullable.len(), 3);
        for field in nullable {
            assert_eq!([&field["type"][0], &field["default"]], [&json!("null"), &Json::Null]);
            assert!(!field.to_string().contains("connect.default"), "{field}");
        }
    }
}

#[test]
fn flat_files_hold_the_widest_decimal_of_each_fixed_size() {
    for precision in [9, 10, 18, 19, 38] {
        for sign in ["", "-"] {
            let widest = format!("{sign}{}.9", "9".repeat(precision - 1));
            let config = "format = 'flat'\ninexact = 'clamp'\nfiles.dir = 'out'";
            for text in [widest.clone(), widest.replace('.', "")] {
                assert_eq!(written(config, decimal(precision as u8, 1), number(&text)).unwrap(), widest);
            }
        }
    }
}

#[test]
fn optional_fields_loosen_the_value_and_leave_the_key() {
    let mut graded = table(&[("GRADE", ID)]);
    graded.columns[1] =
        Column { nullable: false, default: Some(ColumnDefault::Literal("3".into())), ..graded.columns[1].clone() };
    assert_eq!(value_schema(FLAT, graded.clone())["fields"][0]["default"], 3);
    let loose = "format = 'flat'\noptional_fields = true";
    assert_eq!(
        value_schema(loose, graded.clone())["fields"],
        json!([{"name": "GRADE", "type": ["null", "long"], "default": null}])
    );

    let with_null = batch(&graded, 9, &[(&[], &[number("1"), Cell::Null])]);
    assert_stops(encode(FLAT, &with_null), codes::VALUE_DOES_NOT_FIT, "optional_fields");
    let key_schema = |text| {
        Encoder::new(&config(text), &context()).unwrap().stream_of(&with_null.new_tables[0]).unwrap().key_schema.clone()
    };
    assert_eq!(key_schema(loose), key_schema(FLAT));
}

#[test]
fn a_keyless_table_takes_the_key_that_the_config_chooses() {
    let keyless = Table { key: Vec::new(), unique_keys: vec![vec![0]], ..table(&[("NAME", DataType::TEXT)]) };
    let mut changes = batch(&keyless, 9, &[(&[], &[number("1"), text("a")])]);
    for (config, key) in [
        ("", json!(null)),
        ("keyless = 'unique'", json!({"ID": 1})),
        (FLAT, json!({"ID": 1})),
        ("keyless = 'rowid'", json!({"ORA_ROW_ID": "AAAQx1AAEAAAACzAAB"})),
        ("[[key]]\ntables = ['hr.*']\ncolumns = ['name', 'ID']", json!({"NAME": "a", "ID": 1})),
    ] {
        assert_eq!(encode(config, &changes).unwrap()[0].key, key, "{config}");
    }
    assert_stops(encode("[[key]]\ntables = ['*']\ncolumns = ['NO']", &changes), codes::SETTING_DOES_NOT_FIT, "`NO`");
    changes.changes[0].row_id = Some(RowId::PLACEHOLDER);
    assert_stops(encode("keyless = 'rowid'", &changes), codes::NOT_IN_REDO, "ROWID");
}

#[test]
fn names_that_become_one_are_refused() {
    let twins = table(&[("A$", ID), ("A#", ID)]);
    assert_stops(encode("", &batch(&twins, 9, &[])), codes::NAME_COLLISION, "`A$` and `A#`");
    assert!(encode("debezium.name_adjustment = 'avro_unicode'", &batch(&twins, 9, &[])).is_ok());

    let named = |id, container: &str, owner, name| {
        let name = TableName { container: Some(container.into()), ..TableName::new(owner, name) };
        Arc::new(Table { id: TableId(id), name, ..table(&[]) })
    };
    let both = |other: Arc<Table>| Batch {
        new_tables: vec![named(1, "EU", "A_B", "C_")],
        ..batch(&other, 9, &[(&[], &[number("1")])])
    };
    for other in [
        named(2, "EU", "A_B", "C$"),
        named(2, "EU", "A_B", "C-"),
        named(2, "EU", "A", "B_C_"),
        named(2, "US", "A_B", "C_"),
    ] {
        assert_stops(encode("", &both(other)), codes::NAME_COLLISION, "EU.A_B.C_ and");
    }
    assert!(encode("topic = '{database}.{schema}.{table}'", &both(named(2, "US", "A_B", "C_"))).is_ok());
}

#[test]
fn a_plugins_topic_is_checked_and_never_shown_when_refused() {
    let routed = |topic: &str| {
        let mut changes = insert(5);
        let headers = vec![("tenant".into(), b"7".to_vec())];
        changes.changes[0].routing = Some(Arc::new(Routing { topic: Some(topic.into()), headers }));
        encode(FLAT, &changes)
    };
    let record = routed("audit").unwrap().remove(0);
    assert_eq!(json!([record.topic, record.headers]), json!(["audit", [["op", "c"], ["tenant", "7"]]]));
    assert_stops(routed("erp.__state"), codes::TOPIC_UNFIT, "keeps for itself");
    assert!(!routed("ann@example.com").unwrap_err().to_string().contains("ann"));
}

#[test]
fn positions_sort_as_changes_were_made() {
    let mut encoder = Encoder::new(&config("format = 'flat'\nflat.full_rows = true"), &context()).unwrap();
    let (one, two) = ([number("1")], [number("2")]);
    let moves = [(&one[..], &two[..]); 17];
    let batches = [batch(&table(&[]), 15, &moves), batch(&table(&[]), 16, &moves)];
    let records: Vec<_> = batches.iter().flat_map(|batch| encode_with(&mut encoder, batch).unwrap()).collect();
    assert_eq!(json!([records.len(), records[0].value["ID"], records[0].value["__op"]]), json!([68, 1, "d"]));
    assert!(records.is_sorted_by(|left, right| left.value["__position"].as_str() < right.value["__position"].as_str()));
}

#[test]
fn a_transaction_is_counted_across_a_restart() {
    let config = config("debezium = { transactions = true, heartbeat = '1h' }");
    let (mut first, mut second) = (insert(5), insert(6));
    first.transactions[0].ends_here = false;
    second.transactions[0].begins_here = false;

    let mut encoder = Encoder::new(&config, &context()).unwrap();
    let records = encode_with(&mut encoder, &first).unwrap();
    let topics: Vec<_> = records.iter().map(|record| record.topic.as_str()).collect();
    assert_eq!(topics, ["erp.transaction", "erp.HR.STAFF", "__debezium-heartbeat.erp"]);
    assert_eq!(records[0].value["status"], "BEGIN");
    assert!(!encoder.is_heartbeat_due());

    let mut state = StoredState::default();
    state.apply(encoder.state_since(&Default::default()).unwrap());
    let mut encoder = Encoder::new(&config, &context()).unwrap();
    encoder.resume(&state).unwrap();
    let records = encode_with(&mut encoder, &second).unwrap();
    assert_eq!(
        records[0].value["transaction"],
        json!({"id": "0700010002010000", "total_order": 2, "data_collection_order": 2})
    );
    assert_eq!(records[1].value["data_collections"], json!([{"data_collection": "MAIN.HR.STAFF", "event_count": 2}]));
}

#[test]
fn a_snapshot_row_has_no_transaction_and_compares_as_its_record() {
    let mut chunk = batch(&table(&[("PAY", decimal(9, 2))]), 9, &[(&[], &[number("1"), number("2.5")])]);
    (chunk.changes[0].op, chunk.transactions[0].id) = (Op::Read, None);
    let value = encode("debezium.transactions = true", &chunk).unwrap().remove(0).value;
    assert_eq!(
        json!([value["op"], value["source"]["snapshot"], value["source"]["txId"], value["transaction"]]),
        json!(["r", "true", null, null])
    );
    for text in ["", "format = 'flat'\nflat.full_rows = true"] {
        let image = RowImages::new(&config(text), &context()).unwrap().of_batch(&chunk).unwrap().remove(0);
        assert_eq!((image.key, image.row), (json!({"ID": 1}), json!({"ID": 1, "PAY": "2.5"})));
    }
}

#[test]
fn settings_without_effect_or_against_the_guarantee_are_refused() {
    let kafka = |more: &str| format!("[kafka]\nbrokers = '127.0.0.1:1'\n{more}");
    for (text, says) in [
        (String::new(), "no destination"),
        ("flat = {}\nfiles.dir = 'x'".into(), "no effect"),
        (kafka("properties = { acks = 1 }"), "`acks` cannot be set"),
        (kafka("properties = { 'topic.partitioner' = 'random' }"), "cannot be set"),
        (kafka("properties = { 'enable.idempotence' = false }"), "cannot be set"),
        (kafka("properties = { 'sasl.pasword' = 'hunter2' }"), "`sasl.pasword` is refused"),
        (kafka("properties = { 'sasl.oauthbearer.method' = 'oidc' }"), "token.endpoint.url"),
        (kafka("registry = 'http://ann:hunter2@127.0.0.1:1'"), "holds a login"),
        (kafka("registry = 'localhost:8081'"), "not a URL"),
    ] {
        let error = config(&text).validate().unwrap_err();
        assert!(
            error.code().is_none() && error.cause().contains(says) && !error.cause().contains("hunter2"),
            "{error}"
        );
    }
}
