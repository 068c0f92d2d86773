//! What the plugins hide leaves by no other part of a record, and under no other name.

use serde_json::{Value, json};

use super::{Workers, mask, person, plugin, texts};

const TOKENS: &str =
    "key = 'k', rules = [{ columns = ['T.ID'], method = 'token' }, { columns = ['T.LAND'], method = 'clear' }]";

#[test]
fn a_hidden_key_is_the_same_token_in_keys_tombstones_and_the_headers_of_a_key_change() {
    let workers = Workers::new();
    let (feed, topic) = (&workers.feed, workers.create("T", 1, &texts(&["EMAIL", "LAND"])));
    let new_key = [("__debezium.newkey", r#"{"ID":987654322}"#)];
    feed.change(&topic, "d", person(987_654_321), Value::Null, &new_key);
    feed.tombstone(&topic, 987_654_321, &new_key);
    feed.change(&topic, "c", Value::Null, person(987_654_322), &[("__debezium.oldkey", r#"{"ID":987654321}"#)]);
    feed.tombstone(&topic, 987_654_321, &[("__debezium.oldkey", "not JSON 987654322")]);
    workers.run(&topic, &plugin("policy", TOKENS)).succeeds();

    let output = workers.output("T");
    let keys: Vec<_> = output.iter().map(|record| workers.judge.decode(record.key.as_deref()).to_string()).collect();
    assert!(keys[0] == keys[1] && keys[0] == keys[3] && keys[0] != keys[2], "{keys:?}");
    let headers: Vec<_> = output.iter().map(|record| record.headers.first().map(|header| &header.1)).collect();
    assert_eq!(headers, [Some(&keys[2]), Some(&keys[2]), Some(&keys[0]), None]);
    assert!(!keys.concat().contains("98765432"));
}

#[test]
fn source_and_headers_pass_but_for_what_repeats_a_hidden_value() {
    let mut workers = Workers::new();
    let mut topic = workers.create("T", 1, &texts(&["EMAIL", "LAND"]));
    (topic.source["user_name"], topic.source["query"]) =
        ("SECRET_USER".into(), "INSERT … 'secret1@example.org'".into());
    let headers =
        [("trace", "4bf92f35"), ("to", "<secret1@example.org>"), ("x.email", "c2VjcmV0"), ("internal", "secret")];
    workers.feed.change(&topic, "c", Value::Null, person(1), &[&headers[..], &[("by", "SECRET_USER")]].concat());
    let policy = plugin("policy", TOKENS);
    workers.run(&topic, &format!("source.kafka.drop_headers = ['intern*']\n{policy}")).succeeds();
    assert_eq!(workers.output("T")[0].headers, [("trace".into(), "4bf92f35".into())]);
    let source = json!({"connector": "mysql", "ts_ms": 1000, "db": "S", "schema": null, "table": "T", "user_name": null, "query": null});
    assert_eq!(workers.values("T")[0]["source"], source);
    assert!(!workers.shows("T", "secret") && !workers.shows("T", "SECRET"));

    let stop = workers.run(&topic, &policy).stops(&["CDC-7008", "`intern*`"]);
    workers.acknowledge(stop).run(&topic, &policy).succeeds();
}

#[test]
fn a_column_that_takes_the_place_of_a_hidden_one_does_not_come_out_in_the_clear() {
    for is_seen_by_a_running_worker in [false, true] {
        let mut workers = Workers::new();
        let topic = workers.people(1);
        let mut worker = workers.start(&mask("EMAIL"));
        workers.wait_for(&topic, &mut worker);
        let worker = is_seen_by_a_running_worker.then_some(worker);
        let mut renamed = workers.version("T", &texts(&["CONTACT", "LAND"]));
        renamed.source["ts_ms"] = 2000.into();
        workers.feed.insert(&renamed, json!({"ID": 2, "CONTACT": "secret2"}));
        let short_session = "sink.kafka.properties.'session.timeout.ms' = 3000\n";
        let stop =
            worker.map_or_else(|| workers.run(&topic, &(short_session.to_owned() + &mask("EMAIL"))), |it| it.wait());
        let stop = stop.stops(&["CDC-7008", "S.T.CONTACT takes the place of EMAIL"]);
        assert!(!workers.shows("T", "secret"));

        if is_seen_by_a_running_worker {
            workers.acknowledge(stop).run(&topic, &mask("EMAIL")).succeeds();
        } else {
            workers.run(&topic, &mask("{EMAIL,CONTACT}")).succeeds();
        }
        assert_eq!(
            workers.values("T")[1]["after"]["CONTACT"],
            if is_seen_by_a_running_worker { "secret2" } else { "***" }
        );
    }
}

#[test]
fn a_hidden_column_does_not_come_out_under_the_name_that_it_had_in_older_records() {
    let workers = Workers::new();
    let older = workers.create("T", 1, &texts(&["MAIL"]));
    workers.feed.insert(&older, json!({"ID": 1, "MAIL": "secret1"}));
    let mut newer = workers.version("T", &texts(&["EMAIL"]));
    newer.source["ts_ms"] = 2000.into();
    (2..40).for_each(|id| workers.feed.insert(&newer, json!({"ID": id, "EMAIL": "secret"})));
    workers.run(&older, &mask("EMAIL")).stops(&["CDC-7008", "S.T.MAIL takes the place of EMAIL"]);
    workers.run(&older, &mask("{MAIL,EMAIL}")).succeeds();
    assert!(workers.sent().len() == 39 && !workers.shows("T", "secret"));
}

#[test]
fn a_column_that_comes_after_a_hidden_one_has_gone_asks_nothing() {
    let workers = Workers::new();
    let topic = workers.people(1);
    for (time, columns) in [(2000, &["LAND"][..]), (3000, &["LAND", "CITY"])] {
        let mut version = workers.version("T", &texts(columns));
        version.source["ts_ms"] = time.into();
        workers.feed.insert(&version, json!({"ID": time}));
    }
    workers.run(&topic, &mask("EMAIL")).succeeds();
    assert_eq!(workers.sent(), ["c1", "c2000", "c3000"]);
}

#[test]
fn a_new_topic_is_picked_up_and_shows_no_column_named_like_a_hidden_one() {
    let workers = Workers::new();
    let topic = workers.people(1);
    let mut worker = workers.start(&(mask("EMAIL") + "tables = ['S.T']"));
    workers.wait_for(&topic, &mut worker);
    let other = workers.create("U", 2, &texts(&["CITY"]));
    workers.feed.insert(&other, json!({"ID": 1, "CITY": "Graz"}));
    workers.wait_for(&other, &mut worker);
    assert_eq!(workers.values("U")[0]["after"]["CITY"], "Graz");

    workers.feed.insert(&workers.create("BACKUP", 1, &texts(&["EMAIL"])), person(2));
    worker.wait().stops(&["CDC-7008", "S.BACKUP is new"]);
    assert_eq!(workers.output("BACKUP"), []);
}
