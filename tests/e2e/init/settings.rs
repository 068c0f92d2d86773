//! Settings beyond masks and lists: file formats, snapshots, transforms and offsets.

use std::fs;

use orefine_tests::Workspace;
use serde_json::json;

use super::{check_holds, convert, debezium, replay, shop};

const ROUTER: &str = "org.apache.kafka.connect.transforms.RegexRouter";
const UNWRAP: &str = "io.debezium.transforms.ExtractNewRecordState";

/// Checks that the config has `parts`, and that it loads.
#[track_caller]
fn check_converts(connector: impl AsRef<[u8]>, parts: &[&str]) -> Workspace {
    let workspace = shop();
    check_holds(&convert(&workspace, connector).1, parts);
    replay(&workspace).succeeds();
    workspace
}

#[test]
fn strimzis_resource_is_read_among_others() {
    let yaml = r#"
kind: KafkaConnect
spec: { config: { group.id: connect } }
---
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata: { name: shop }
spec:
  class: io.debezium.connector.oracle.OracleConnector
  config:
    database.port: 1522
    database.hostname: db
    database.dbname: ORCL
    database.password: hunter2
    schema.include.list: SHOP
    table.exclude.list: "SHOP\\.TMP_\\d"  # scratch
    column.exclude.list: >-
      SHOP.CUSTOMERS.EMAIL,
      SHOP.CUSTOMERS.P(IN|HONE)
"#;
    let workspace = check_converts(yaml, &[r#"name="shop""#, r#"connect="db:1522/ORCL""#]);
    let changes = replay(&workspace).json_lines();
    assert_eq!((changes.len(), &changes[0]["after"]), (1, &json!({"ID": "1", "NOTE": "vip"})));
}

#[test]
fn debezium_servers_prefixes_are_all_read() {
    let properties = "debezium.source.connector.class=io.debezium.connector.oracle.OracleConnector\n\
        debezium.source.table.include.list=SHOP.CUSTOMERS\ntable.include.list=.*\n\
        debezium.sink.kafka.producer.bootstrap.servers=kafka:9092\n";
    check_converts(properties, &[r#"tables=["SHOP.CUSTOMERS"]"#, r#"brokers="kafka:9092""#]);
    for more in [
        "debezium.transforms=a\ndebezium.transforms.a.type=org.apache.kafka.connect.transforms.ReplaceField$Value",
        "%prod.debezium.source.column.mask.hash.SHA-256.with.salt.hunter2=SHOP.CUSTOMERS.PIN",
        "debezium.source.table.exclude.list=\"SHOP.CUSTOMERS\"",
    ] {
        let workspace = shop();
        convert(&workspace, format!("{properties}{more}"));
        replay(&workspace).refuses(&["remove_when_these_are_dealt_with"]);
    }
}

#[test]
fn only_the_rows_that_the_connector_read_are_read() {
    let based = |data: bool, stream: bool| {
        json!({"snapshot.mode": "configuration_based", "snapshot.mode.configuration.based.snapshot.data": data,
            "snapshot.mode.configuration.based.start.stream": stream})
    };
    for (settings, mode) in [
        (json!({"snapshot.mode": "RECOVERY"}), "never"),
        (json!({"snapshot.mode": "when_needed"}), "initial"),
        (based(false, true), "never"),
        (based(true, false), "only"),
    ] {
        check_converts(debezium(settings), &[&format!(r#"[source.snapshot]mode="{mode}""#)]);
    }
    check_converts(
        debezium(json!({"database.dbname": "ORCL", "snapshot.include.collection.list": "ORCL.SHOP.CUSTOMERS",
            "snapshot.select.statement.overrides": "SHOP.CUSTOMERS",
            "snapshot.select.statement.overrides.SHOP.CUSTOMERS": "select * from shop.customers\nwhere ID > 5 order by ID desc"})),
        &[r#"[source.snapshot]mode="never""#, r#"tables=["SHOP.CUSTOMERS"]where="ID>5"mode="initial""#],
    );
}

#[test]
fn a_router_becomes_the_topics_template() {
    for (tables, regex, replacement, topic) in [
        (r"SHOP\..*", r"([^.]+)\.([^.]+)\.([^.]+)", "$3", "{table}"),
        (r".*", r"shop\.(.*)\.(.*)", "cdc-$1_$2.v1", "cdc-{schema}_{table}.v1"),
        (r"SHOP\..*", r"shop.SHOP.(.*)", "raw.$1", "raw.{table}"),
        ("SHOP.CUSTOMERS,SHOP.DOCUMENTS", r".*\.(\w+)", "t_$1", "t_{table}"),
    ] {
        let settings = json!({"table.include.list": tables, "transforms": "r", "transforms.r.type": ROUTER,
            "transforms.r.regex": regex, "transforms.r.replacement": replacement});
        check_converts(debezium(settings), &[&format!(r#"topic="{topic}""#)]);
    }
    // Each of these treats some tables otherwise than the rest, or gives all one topic.
    for (regex, replacement) in [(r"shop\.SHOP\.TMP_(.*)", "$1"), (r"(.*)_(.*)", "$2"), (".*", "all")] {
        let settings = json!({"table.include.list": r"SHOP\..*", "transforms": "r", "transforms.r.type": ROUTER,
            "transforms.r.regex": regex, "transforms.r.replacement": replacement});
        check_holds(&convert(&shop(), debezium(settings)).1, &[r#"dealt_with=["transforms.r"]"#]);
    }
}

#[test]
fn what_the_connector_skipped_is_skipped() {
    check_converts(debezium(json!({})), &[r#"ignore_bulk_changes=["*.*"]"#]);
    let workspace = check_converts(debezium(json!({"skipped.operations": "c"})), &["truncates=true"]);
    assert!(replay(&workspace).json_lines().is_empty());

    let unwrap = |mode: &str| {
        debezium(
            json!({"transforms": "u", "transforms.u.type": UNWRAP, "transforms.u.delete.tombstone.handling.mode": mode}),
        )
    };
    check_converts(unwrap("drop"), &[r#"format="flat""#, r#""insert","update","truncate","read""#]);
    assert!(!convert(&shop(), unwrap("tombstone")).1.contains("filter"));
    check_holds(&convert(&shop(), unwrap("rewrite")).1, &[r#"dealt_with=["transforms.u"]"#]);
}

#[test]
fn a_mask_may_name_the_database_first() {
    let settings = json!({"database.dbname": "ORCL", "column.mask.with.1.chars": r"ORCL\.SHOP\.CUSTOMERS\.PIN,ORCL.SHOP.CUSTOMERS.NOTE"});
    let after = replay(&check_converts(debezium(settings), &[])).json_lines()[0]["after"].take();
    assert_eq!([&after["PIN"], &after["NOTE"]], ["*", "*"]);
}

#[test]
fn oracdcs_first_class_and_tns_names_are_carried() {
    let properties = "connector.class=eu.solutions.a2.cdc.oracle.OraCdcLogMinerConnector\na2.include=SHOP.*\n\
        a2.tns.admin=/etc/tns\na2.tns.alias=SHOP\na2.distributed.activate=true\na2.distributed.tns.alias=MINER\n";
    let workspace = shop();
    let parts = [r#"tns_admin="/etc/tns""#, r#"connect="MINER""#, r#"[source.oracle.primary]connect="SHOP""#];
    check_holds(&convert(&workspace, properties).1, &parts);
    replay(&workspace).succeeds();
}

#[test]
fn connects_offsets_give_the_start() {
    let init = |offset: serde_json::Value| {
        let workspace = shop();
        workspace.write("connector", debezium(json!({})));
        workspace
            .write("offsets", json!({"offsets": [{"partition": {"server": "shop"}, "offset": offset}]}).to_string());
        (workspace.run(&["init", "--from", "connector", "--offsets", "offsets"]), workspace)
    };
    for (offset, start) in [
        (json!({"scn": "700", "commit_scn": "950:1:0a0011,900:2:0b0022-0c0033", "snapshot_scn": "5"}), 899),
        // The second thread has long been idle.
        (json!({"scn": "700", "commit_scn": "950:1:0a0011,40:2:"}), 699),
        (json!({"scn": "700", "commit_scn": null, "snapshot": "INITIAL", "snapshot_completed": true}), 699),
        (json!({"SCN": 790, "COMMIT_SCN": 800}), 799),
    ] {
        let (outcome, workspace) = init(offset);
        outcome.succeeds();
        let config = fs::read_to_string(workspace.path("orefine.toml")).unwrap();
        check_holds(&config, &[&format!("start_scn = {start}\n"), "mode = \"never\""]);
    }
    let (_, workspace) = init(json!({}));
    workspace
        .write("offsets", json!({"offsets": [{"partition": {"server": "hr"}, "offset": {"scn": "7"}}]}).to_string());
    workspace.run(&["init", "--from", "connector", "--offsets", "offsets"]).refuses(&["another connector's"]);
    init(json!({"scn": "700", "snapshot": true, "snapshot_completed": false})).0.refuses(&["during a snapshot"]);
    init(json!({"lcr_position": "00ff"})).0.refuses(&["no SCN"]);
}
