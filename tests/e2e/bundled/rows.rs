//! `mask`, `columns`, `filter` and `route`.

use orefine_tests::{Kafka, Workspace, unique_name};
use serde_json::json;

use super::{delivered, pipeline, replay};

const ORDERS: &str = "CREATE TABLE SHOP.ORDERS (
    ID NUMBER(9) PRIMARY KEY, REGION CHAR(4) NOT NULL, CARD VARCHAR2(19), PLACED DATE, NOTES CLOB);";

/// An order is placed in EU, moves to US, and is deleted.
fn orders(plugins: &str) -> Workspace {
    let row = |region| {
        format!(
            r#""ID" = '7' and "REGION" = '{region}' and "CARD" = '4111111111111111'
            and "PLACED" = TO_DATE('2030-01-02 03:04:05', 'YYYY-MM-DD HH24:MI:SS')"#
        )
    };
    let statements = [
        r#"insert into "SHOP"."ORDERS"("ID","REGION","CARD","PLACED","NOTES") values
        ('7','EU  ','4111111111111111',TO_DATE('2030-01-02 03:04:05', 'YYYY-MM-DD HH24:MI:SS'),NULL)"#
            .to_owned(),
        format!(r#"update "SHOP"."ORDERS" set "REGION" = 'US  ' where {}"#, row("EU  ")),
        format!(r#"delete from "SHOP"."ORDERS" where {}"#, row("US  ")),
    ];
    pipeline(ORDERS, &statements, plugins)
}

#[test]
fn mask_applies_each_method_to_every_image() {
    let workspace = orders(
        "[[plugin]]
        use = 'mask'
        config = { columns = ['id', 'placed'], method = 'hash', key = 'pepper' }
        [[plugin]]
        use = 'mask'
        config = { columns = ['CARD'], method = 'partial' }
        [[plugin]]
        use = 'mask'
        config = { columns = ['REGION'], method = 'null' }
        [[plugin]]
        use = 'mask'
        config = { columns = ['NOTES'] }",
    );
    // From Python's `hmac`.
    let id = "86693d50efdc246c3c8d898667e7714b2d45096dd20a088aa7fd609d263cdcbd";
    let placed = "b16e6e0177cd026c979e0bcc102b21746e26c4393bf8cb69c7cb6d52249535f6";
    let row = json!({"ID": id, "REGION": null, "CARD": "************1111", "PLACED": placed});
    let mut inserted = row.clone();
    inserted["NOTES"] = json!(null);
    assert_eq!(replay(&workspace), json!([["c", null, inserted], ["u", row, row], ["d", row, null]]));
    assert_eq!(delivered(&workspace, "shop.SHOP.ORDERS")[0], inserted);
}

#[test]
fn a_config_that_would_leak_or_merge_rows_stops_before_any_row() {
    for (plugin, config, complaint) in [
        ("mask", "columns = ['ID']", "needs method = \"hash\""),
        ("mask", "columns = ['CARD', 'CRAD']", "CRAD"),
        ("mask", "columns = ['CARD'], metod = 'null'", "metod"),
        ("columns", "drop = ['ID']", "would merge distinct rows"),
        ("columns", "cast = { ID = 'binary-float' }", "key column ID equal"),
        ("filter", "where = 'REGON = 1'", "REGON"),
    ] {
        let outcome = orders(&format!("[[plugin]]\nuse = '{plugin}'\nconfig = {{ {config} }}")).run(&["run"]);
        outcome.refuses(&[complaint]);
    }
}

#[test]
fn columns_reshapes_the_table() {
    let workspace = orders(
        "[[plugin]]
        use = 'columns'
        [plugin.config]
        keep = ['PLACED']
        rename = { PLACED = 'AT' }
        cast = { ID = 'text', PLACED = 'text' }
        add = { SITE = 'graz' }
        metadata = { SCN = 'scn', OP = 'operation' }",
    );
    let row = |scn: u64, op| json!({"ID": "7", "AT": "2030-01-02T03:04:05", "SITE": "graz", "SCN": scn, "OP": op});
    assert_eq!(delivered(&workspace, "shop.SHOP.ORDERS"), [row(1000, "insert"), row(1001, "update"), json!(null)]);
}

#[test]
fn a_binary_float_gains_no_digits_and_never_overflows() {
    let schema =
        "CREATE TABLE SHOP.T (ID NUMBER(9) PRIMARY KEY, A BINARY_FLOAT, B BINARY_FLOAT, C BINARY_FLOAT, N NUMBER);";
    let insert = [r#"insert into "SHOP"."T"("ID","A","B","C","N") values ('1','5.61','19.99','0.1','1E+39')"#];
    let config = "[[plugin]]
        use = 'route'
        config = { column = 'A', topic = 'rate.{value}' }
        [[plugin]]
        use = 'columns'
        config.cast = { A = 'text', B = 'number(7,2)' }
        [[sink.override]]
        columns = ['C']
        type = 'string'";
    let row = &delivered(&pipeline(schema, &insert, config), "rate.5.61")[0];
    assert_eq!([&row["A"], &row["B"], &row["C"]], ["5.61", "19.99", "0.1"]);

    let narrowing = "[[plugin]]\nuse = 'columns'\nconfig.cast.N = 'binary-float'";
    pipeline(schema, &insert, narrowing).run(&["run"]).stops(&["CDC-7004", "casting N"]);
}

/// The capture's update lacks a value, so it could otherwise enter no filter or topic.
const MARKERS_PASS: &str = "acknowledge = ['marker:SHOP.ORDERS']\n";

#[test]
fn filter_makes_a_move_across_the_condition_an_insert_or_a_delete() {
    let kept = |condition: &str| {
        let changes =
            replay(&orders(&format!("{MARKERS_PASS}[[plugin]]\nuse = 'filter'\nconfig.where = \"{condition}\"")));
        let changes = changes.as_array().unwrap().iter();
        changes.map(|change| json!([change[0], change[1]["REGION"], change[2]["REGION"]])).collect::<Vec<_>>()
    };
    assert_eq!(kept("REGION = 'EU'"), [json!(["c", null, "EU  "]), json!(["d", "EU  ", null])]);
    assert_eq!(
        kept("REGION <> 'EU' AND PLACED > DATE '2030-01-02'"),
        [json!(["c", null, "US  "]), json!(["d", "US  ", null])]
    );
}

#[test]
fn route_deletes_a_row_from_the_topic_that_it_leaves() {
    let route = "[[plugin]]\nuse = 'route'\nconfig = { column = 'REGION', topic = 'orders.{value}' }";
    let workspace = orders(&format!("{MARKERS_PASS}{route}"));
    workspace.run(&["run"]).succeeds();
    for topic in ["out/orders.EU", "out/orders.US"] {
        let operations: Vec<_> = workspace.avro_files(topic).iter().map(|record| record["op"].clone()).collect();
        assert_eq!(operations, ["c", "d"], "{topic}");
    }
}

/// Runs the plugins of the manual's own example.
#[test]
fn an_outbox_becomes_events_on_kafka() {
    let manual = std::fs::read_to_string(xtask::process::root().join("docs/bundled-plugins.md")).unwrap();
    let plugins = manual.split_once("### An outbox").unwrap().1.split("```").nth(1).unwrap().trim_start_matches("toml");
    let (name, workspace) = (unique_name("outbox"), Workspace::new());
    let schema = "CREATE TABLE SHOP.OUTBOX (ID NUMBER(9) PRIMARY KEY, AGGREGATE_TYPE VARCHAR2(20) NOT NULL,
        AGGREGATE_ID VARCHAR2(20) NOT NULL, EVENT_TYPE VARCHAR2(20), PAYLOAD VARCHAR2(200));";
    let statements = [
        r#"insert into "SHOP"."OUTBOX"("ID","AGGREGATE_TYPE","AGGREGATE_ID","EVENT_TYPE","PAYLOAD") values ('1','order','o-7','Placed','{}')"#,
        r#"delete from "SHOP"."OUTBOX" where "ID" = '1'"#,
        "commit",
    ];
    workspace.capture("capture", schema, &statements);
    let (brokers, plugins) = (&Kafka::shared().brokers, plugins.replace("events.", &format!("{name}-events.")));
    workspace.write(
        "orefine.toml",
        format!("name = '{name}'\nsource.capture = 'capture'\nsink.format = 'flat'\nsink.kafka.brokers = '{brokers}'\n{plugins}"),
    );
    workspace.run(&["run"]).succeeds();

    let mut records = Kafka::shared().read(&name, None);
    records.retain(|record| !record.topic.contains(".__"));
    let [event] = &records[..] else { panic!("not one event: {records:?}") };
    assert_eq!(event.topic, format!("{name}-events.order"));
    assert_eq!((&event.key, &event.value["PAYLOAD"]), (&json!({"AGGREGATE_ID": "o-7"}), &json!("{}")));
    assert!(event.headers.contains(&("type".to_owned(), b"Placed".to_vec())), "{:?}", event.headers);
}
