//! Nothing is passed over unless the operator says so.

use rdkafka::Offset;
use serde_json::Value;

use super::{Workers, mask, person, plugin};

#[test]
fn a_record_that_cannot_be_read_stops_after_those_before_it_until_it_is_acknowledged() {
    let mut workers = Workers::new();
    let topic = workers.people(1);
    let (key, good) = (topic.key(2), topic.value("c", Value::Null, person(2)));
    let bad_values = [
        (b"{\"secret\": 1}".to_vec(), "is not Avro"),
        (vec![0, 0, 0, 3, 231, 2], "schema id 999"),
        (key.clone(), "is not in Debezium's envelope"),
        (good[..good.len() - 9].to_vec(), "do not match its schema"),
        (topic.value("m", Value::Null, Value::Null), "changes no row"),
    ];
    for (offset, (value, cause)) in (1..).step_by(2).zip(bad_values) {
        workers.feed.send(&topic.name, Some(&key), Some(&value), &[]);
        workers.feed.insert(&topic, person(offset + 2));
        let place = format!("topic {}, partition 0, offset {offset}", topic.name);
        let stop = workers.run(&topic, "").stops(&["CDC-3180", cause, &place]);
        assert!(!stop.stderr.contains("secret"), "{}", stop.stderr);
        assert_eq!(workers.sent().len() as i64, (offset + 1) / 2);
        workers.acknowledge(stop);
    }
    workers.command(&["check"], "").succeeds();
    workers.feed.send(&topic.name, Some(b"raw key"), Some(&good), &[]);
    assert!(workers.command(&["check"], "").stops(&["CDC-5002"]).stdout.contains(&format!("skip:{}:0:11", topic.name)));
    workers.run(&topic, "source.kafka.on_bad_record = 'skip'").succeeds();
    workers.command(&["check"], "").succeeds();
    assert_eq!(workers.sent(), ["c1", "c3", "c5", "c7", "c9", "c11"]);
    assert!(workers.shows("T", "passed over 1 record(s)"));
}

#[test]
fn an_outage_of_the_registry_is_waited_out_and_never_taken_for_a_bad_record() {
    let workers = Workers::new();
    let topic = workers.people(1);
    let mut worker = workers.start("source.kafka.on_bad_record = 'skip'");
    workers.wait_for(&topic, &mut worker);
    let wider = workers.version("T", &super::texts(&["EMAIL", "LAND", "CITY"]));
    workers.registry.fail_next(&[50003; 3]);
    workers.feed.insert(&wider, person(2));
    workers.wait_for(&topic, &mut worker);
    assert!(worker.terminate().succeeds().stderr.contains("CDC-1041"));
    assert_eq!(workers.sent(), ["c1", "c2"]);
}

#[test]
fn records_that_retention_removed_unsent_stop_the_workers() {
    let mut workers = Workers::new();
    let topic = workers.people(1);
    workers.run(&topic, "").succeeds();
    (2..5).for_each(|id| workers.feed.insert(&topic, person(id)));
    workers.feed.flush();
    workers.feed.remove_before(&topic.name, 0, Offset::Offset(3));
    let stop =
        workers.run(&topic, "").stops(&["CDC-2180", "from offset 1 to 2", &format!("{}, partition 0", topic.name)]);
    workers.acknowledge(stop).run(&topic, "").succeeds();
    assert_eq!(workers.sent(), ["c1", "c4"]);
}

#[test]
fn offsets_that_kafka_has_forgotten_come_back_unless_the_topic_is_another() {
    let mut workers = Workers::new();
    let topic = workers.people(1);
    workers.run(&topic, "").succeeds();
    workers.feed.delete_group(&workers.name);
    workers.feed.insert(&topic, person(2));
    workers.run(&topic, "").succeeds();
    assert_eq!(workers.sent(), ["c1", "c2"]);

    workers.feed.delete_topics(&[&topic.name]);
    workers.feed = orefine_tests::workers::Feed::new(&super::kafka().brokers, &workers.registry.url);
    orefine_tests::wait_until("the topic is gone", || workers.judge.read(&topic.name).is_empty());
    workers.feed.create_topic(&topic.name, 1);
    (3..6).for_each(|id| workers.feed.insert(&topic, person(id)));
    let stop = workers.run(&topic, "").stops(&["CDC-2180", "made anew"]);
    workers.acknowledge(stop).run(&topic, "").succeeds();
    assert_eq!(workers.sent(), ["c1", "c2", "c3", "c4", "c5"]);
}

#[test]
fn a_config_that_cannot_work_is_refused_with_the_reason() {
    let workers = Workers::new();
    let topic = workers.people(1);
    let name = &workers.name;
    for (config, reason) in [
        (format!("sink.topic = 'raw{name}.S.{{table}}_OUT'"), "the workers would read what they write"),
        (plugin("carry", "columns = ['EMAIL']"), "a worker sees only its partitions"),
        (mask("EMAL"), "did you mean `EMAIL`?"),
        ("source.tables = ['X.*']".into(), "no captured table matches"),
        ("sink.format = 'flat'".into(), "keep the form that they have"),
        ("sink.kafka.delivery = 'at-least-once'".into(), "need transactions"),
    ] {
        workers.run(&topic, &config).refuses(&[reason]);
    }
    let looping = plugin("route", &format!("column = 'LAND', topic = 'raw{name}.S.{{value}}'"));
    workers.run(&topic, &looping).stops(&["matches `topics`"]);
    assert_eq!(workers.output("T"), []);
}

#[test]
fn a_change_that_a_plugin_fails_on_can_become_a_dead_letter_with_its_offset() {
    let workers = Workers::new();
    let topic = workers.people(1);
    workers.feed.insert(&topic, serde_json::json!({"ID": 2, "EMAIL": "Bo"}));
    workers.feed.insert(&topic, person(3));
    let rules =
        "key = 'k', rules = [{ columns = ['T.EMAIL'], method = 'token' }, { columns = ['T.ID'], method = 'clear' }]";
    workers.run(&topic, &(plugin("policy", rules) + "on_error = 'dead-letter'")).succeeds();
    assert_eq!(workers.sent(), ["c1", "c3"]);
    assert!(workers.shows("T", "partition 0, offset 1"));
}
