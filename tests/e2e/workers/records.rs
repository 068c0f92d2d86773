//! Records keep their form and their meaning.

use orefine_tests::workers::{optional, required};
use orefine_tests::{Workspace, wait_until};
use serde_json::{Value, json};

use super::{Workers, kafka, mask, person, plugin, texts};

const MARKER: &str = "__debezium_unavailable_value";

/// Types of other databases, among them one that is defined in a field and referred to in the next.
fn foreign_columns() -> Vec<Value> {
    let point = json!({"type": "record", "name": "Point", "namespace": "geo", "fields": [required("x", "double")]});
    let day = json!({"type": "int", "connect.name": "io.debezium.time.Date"});
    let zoned = json!({"type": "string", "connect.name": "io.debezium.time.ZonedTimestamp"});
    vec![
        optional("HOME", point),
        optional("WORK", "geo.Point"),
        optional("TAGS", json!({"type": "array", "items": ["null", "string"]})),
        optional("BORN", day),
        optional("SEEN", zoned),
        json!({"name": "LEVEL", "type": [{"type": "int", "connect.type": "int16", "connect.default": 7}, "null"], "default": 7}),
        optional("EMAIL", "string"),
    ]
}

fn foreign_row(id: i64) -> Value {
    json!({
        "ID": id, "HOME": {"x": 1.5}, "WORK": {"x": 2.5}, "TAGS": ["a", null], "BORN": 400, "SEEN": "infinity",
        "LEVEL": 3, "EMAIL": "ann@example.org",
    })
}

#[test]
fn with_no_plugins_the_output_equals_the_input() {
    let workers = Workers::new();
    let (feed, topic) = (&workers.feed, workers.create("T", 3, &foreign_columns()));
    for id in 0..20 {
        feed.change(&topic, if id < 5 { "r" } else { "c" }, Value::Null, foreign_row(id), &[("trace", "abc")]);
        feed.change(&topic, "u", Value::Null, foreign_row(id), &[]);
    }
    feed.change(&topic, "d", foreign_row(1), Value::Null, &[("__debezium.newkey", r#"{"ID":30}"#)]);
    feed.tombstone(&topic, 1, &[("__debezium.newkey", r#"{"ID":30}"#)]);
    feed.change(&topic, "c", Value::Null, foreign_row(30), &[("__debezium.oldkey", r#"{"ID":1}"#)]);
    feed.tombstone(&topic, 2, &[]);
    feed.change(&topic, "t", Value::Null, Value::Null, &[]);
    feed.insert(&workers.version("T", &texts(&["OTHER"])), json!({"ID": 31, "OTHER": MARKER}));
    workers.run(&topic, "").succeeds();
    assert_eq!(workers.output("T"), workers.judge.read(&topic.name));
}

#[test]
fn plugins_see_foreign_types_and_what_they_leave_alone_is_copied() {
    let workers = Workers::new();
    let topic = workers.create("T", 1, &foreign_columns());
    workers.feed.insert(&topic, foreign_row(1));
    let rules = "{ columns = ['T.BORN'], method = 'truncate', to = 'year' }, { columns = ['T.{TAGS,EMAIL}'], method = 'redact' }, \
                 { columns = ['T.{ID,WORK,SEEN,LEVEL}'], method = 'clear' }";
    workers.run(&topic, &plugin("policy", &format!("rules = [{rules}]"))).succeeds();
    let expected = json!({"ID": 1, "WORK": {"x": 2.5}, "TAGS": "***", "BORN": 365, "SEEN": "infinity", "LEVEL": 3, "EMAIL": "***"});
    assert_eq!(workers.values("T")[0]["after"], expected);
}

#[test]
fn a_marker_a_missing_old_row_and_one_with_only_its_key_keep_their_meaning() {
    let workers = Workers::new();
    let (feed, mut topic) =
        (&workers.feed, workers.create("T", 1, &[required("EMAIL", "string"), optional("LAND", "string")]));
    topic.source["connector"] = "postgresql".into();
    feed.change(&topic, "u", Value::Null, json!({"ID": 1, "EMAIL": MARKER, "LAND": "GB"}), &[]);
    feed.change(&topic, "d", json!({"ID": 1, "EMAIL": "", "LAND": null}), Value::Null, &[]);
    workers.run(&topic, &plugin("mask", "columns = ['EMAIL'], method = 'hash', key = 'k'")).succeeds();
    let [update, delete] = &workers.values("T")[..] else { panic!("not two records") };
    assert_eq!(json!([update["before"], update["after"]["EMAIL"]]), json!([null, MARKER]));
    assert_eq!(delete["before"], json!({"ID": 1, "EMAIL": "", "LAND": null}));
}

#[test]
fn a_filter_never_takes_a_filler_for_a_value() {
    let workers = Workers::new();
    let mut topic = workers.people(1);
    topic.source["connector"] = "postgresql".into();
    workers.feed.change(&topic, "d", json!({"ID": 1}), Value::Null, &[]);
    let filter = plugin("filter", r#"where = "LAND = 'GB'""#);
    workers.run(&topic, &filter).stops(&["CDC-7004", &topic.name, "partition 0, offset 1", "REPLICA IDENTITY FULL"]);
    assert_eq!(workers.sent(), ["c1"]);
}

#[test]
fn a_tombstone_goes_where_its_delete_went_even_after_a_restart() {
    let workers = Workers::new();
    let (feed, topic) = (&workers.feed, workers.people(1));
    let abroad = |id| json!({"ID": id, "LAND": "AT"});
    let filter = plugin("filter", r#"where = "LAND = 'GB'""#);
    feed.change(&topic, "d", abroad(2), Value::Null, &[]);
    feed.tombstone(&topic, 2, &[]);
    feed.change(&topic, "u", person(3), abroad(3), &[]);
    feed.change(&topic, "u", abroad(4), person(4), &[]);
    feed.change(&topic, "d", person(1), Value::Null, &[]);
    workers.run(&topic, &filter).succeeds();
    feed.tombstone(&topic, 1, &[]);
    workers.run(&topic, &filter).succeeds();
    assert_eq!(workers.sent(), ["c1", "d3", "x3", "c4", "d1", "x1"]);
    assert_eq!(workers.values("T")[1]["before"], person(3));

    feed.tombstone(&topic, 4, &[]);
    workers.run(&topic, &filter).stops(&["tombstones:S.T"]);
}

#[test]
fn a_wider_key_that_changes_becomes_a_delete_and_an_insert_and_a_narrower_one_is_refused() {
    let workers = Workers::new();
    let topic = workers.people(2);
    workers.run(&topic, &plugin("columns", "key = ['EMAIL']")).stops(&["CDC-6180", "several partitions"]);
    workers.feed.change(&topic, "u", person(1), json!({"ID": 1, "EMAIL": "e", "LAND": "AT"}), &[]);
    workers
        .run(&topic, "sink.kafka.partitions = 1\nsink.key = [{ tables = ['S.T'], columns = ['ID', 'LAND'] }]")
        .succeeds();
    assert_eq!(workers.sent(), ["c1", "d1", "x1", "c1"]);
    assert_eq!(workers.output("T")[3].headers, [("__debezium.oldkey".into(), r#"{"ID":1,"LAND":"GB"}"#.into())]);
}

#[test]
fn what_orefine_wrote_without_a_registry_is_read_through_its_schema_topic() {
    let (workers, upstream) = (Workers::new(), Workspace::new());
    let schema = "create table S.T (ID number(9) primary key, EMAIL varchar2(40), TOTAL number(9,2), RATE number);";
    let insert = r#"insert into "S"."T"("ID","EMAIL","TOTAL","RATE") values ('1','secret','12.5','.25')"#;
    upstream.capture("capture", schema, &[insert, "commit"]);
    let (name, brokers) = (&workers.name, &kafka().brokers);
    upstream.write(
        "orefine.toml",
        format!("name = 'raw{name}'\nsource.capture = 'capture'\nsink.kafka.brokers = '{brokers}'"),
    );
    upstream.run(&["run"]).succeeds();

    let config = format!("name = '{name}'\nsource.kafka.topics = ['raw{name}.*']\nsink.kafka.brokers = '{brokers}'\n");
    workers.workspace.write("orefine.toml", config + &mask("EMAIL"));
    let mut worker = workers.workspace.start(&["run"]);
    wait_until("it is sent", || worker.has_ended() || workers.judge.is_dealt_with(&format!("raw{name}.S.T")));
    worker.terminate().succeeds();
    let [input, output] = [format!("raw{name}.S.T"), format!("{name}.S.T")].map(|topic| {
        kafka()
            .read(&format!("{}.", topic.split('.').next().unwrap()), None)
            .into_iter()
            .find(|it| it.topic == topic)
            .unwrap()
    });
    assert_eq!((&output.value["after"]["EMAIL"], &output.value["after"]["TOTAL"]), (&json!("***"), &json!("12.50")));
    assert_eq!(
        (&output.raw_key, &output.value["source"], &output.headers),
        (&input.raw_key, &input.value["source"], &input.headers)
    );
}
