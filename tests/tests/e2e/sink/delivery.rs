use orefine_tests::{Kafka, Registry, free_port};
use serde_json::{Value, json};

use super::{Pipeline, SCHEMA, administer, ids, insert};

fn with_registry(registry: &Registry) -> String {
    format!("registry = '{}'\n", registry.url)
}

#[test]
fn a_second_run_sends_nothing_and_a_lost_checkpoint_stops() {
    let kafka = Kafka::shared();
    for delivery in ["exactly-once", "at-least-once"] {
        let pipeline = Pipeline::new(SCHEMA, &[insert(1, "a"), insert(2, "b"), insert(3, "c")]);
        pipeline.to_kafka(&format!("delivery = '{delivery}'\npartitions = 3"));
        pipeline.run().succeeds();
        pipeline.run().succeeds();
        administer(kafka, &["delete", &pipeline.topic("__state")]);
        pipeline.run().stops(&["CDC-8002", &pipeline.topic("HR.STAFF")]);
        assert_eq!(ids(&pipeline.staff(kafka, None)), [1, 2, 3]);
    }
}

#[test]
fn a_second_instance_fences_the_first() {
    let (kafka, slow_registry) = (Kafka::shared(), Registry::start());
    let pipeline = Pipeline::new(SCHEMA, &[insert(1, "a"), insert(2, "b")]);
    // The first instance is greeted, reads the empty state, and is then held until the second has sent all.
    slow_registry.fail_next(&[404]);
    slow_registry.fail_next(&[50003; 1000]);
    let mut first = pipeline.to_kafka(&with_registry(&slow_registry)).workspace.start(&["run", "-c", "orefine.toml"]);
    first.wait_for_log("CDC-1041");
    pipeline.to_kafka("").run().succeeds();
    slow_registry.stop_failing();
    first.wait().stops(&["CDC-8001", "fenced"]);
    assert_eq!(ids(&pipeline.staff(kafka, None)), [1, 2]);
}

#[test]
fn a_record_too_large_names_its_column_and_goes_through_once_the_limits_allow() {
    let kafka = Kafka::shared();
    let statements = [insert(1, "small"), insert(2, &"x".repeat(1_500_000))];
    let message = ["CDC-4040", "HR.STAFF", "`CV`", "1500000 bytes", "lob-offload", "max.message.bytes"];
    let raised = "properties = { 'message.max.bytes' = 3000000 }";
    Pipeline::new(SCHEMA, &statements).to_kafka("").run().stops(&message);

    let pipeline = Pipeline::new(SCHEMA, &statements);
    administer(kafka, &["create", &pipeline.topic("HR.STAFF")]);
    pipeline.to_kafka(raised).run().stops(&message);
    pipeline.to_kafka("properties = { 'message.max.bytes' = 3000000, 'compression.type' = 'zstd' }").run().succeeds();
    assert_eq!(ids(&pipeline.staff(kafka, None)), [1, 2]);

    Pipeline::new(SCHEMA, &statements).to_kafka(raised).run().succeeds();
}

#[test]
fn a_refused_schema_stops_before_any_record_of_it() {
    let (kafka, registry) = (Kafka::shared(), Registry::start());
    let pipeline = Pipeline::new(
        "CREATE TABLE HR.STAFF (ID NUMBER(9) PRIMARY KEY);",
        &[
            r#"insert into "HR"."STAFF"("ID") values ('1');"#,
            "alter table HR.STAFF add (PAY NUMBER(9) NOT NULL);",
            r#"insert into "HR"."STAFF"("ID","PAY") values ('2','5');"#,
        ],
    );
    let subject = pipeline.topic("HR.STAFF-value");
    pipeline.to_kafka(&with_registry(&registry)).run().stops(&["CDC-6030", &subject, "incompatible"]);
    assert!(!ids(&pipeline.staff(kafka, Some(&registry))).contains(&2));

    let loose = format!(
        "[sink]\noptional_fields = true\nkafka = {{ brokers = '{}', registry = '{}' }}",
        kafka.brokers, registry.url
    );
    pipeline.configure(&loose).run().succeeds();
    assert_eq!(ids(&pipeline.staff(kafka, Some(&registry))), [1, 2]);
    assert_eq!(registry.subjects()[&pipeline.topic("HR.STAFF-key")].len(), 1);
}

#[test]
fn the_registry_is_retried_or_stops_as_its_errors_say() {
    let (registry, pipeline) = (Registry::start(), Pipeline::new(SCHEMA, &[insert(1, "a")]));
    let with = |options: &str| {
        pipeline.to_kafka(&format!("{}registry_options = {{ {options} }}", with_registry(&registry))).run()
    };
    registry.require_authorization(Some("Basic YW5uOmh1bnRlcjI="));
    assert!(!with("token = 'hunter3'").stops(&["CDC-8003", "401"]).stderr.contains("hunter3"));
    with("user = 'ann', password = 'hunter2', register = false").stops(&["CDC-6030", "is not registered"]);
    assert!(registry.subjects().is_empty());

    registry.require_authorization(Some("Bearer hunter3"));
    registry.fail_next(&[404, 429, 50001, 50002]);
    with("token = 'hunter3', subjects = 'record'").succeeds();
    let subjects: Vec<_> = registry.subjects().into_keys().collect();
    assert_eq!(subjects, [pipeline.topic("HR.STAFF.Envelope"), pipeline.topic("HR.STAFF.Key")]);
}

#[test]
fn a_topic_with_null_keys_is_never_compacted() {
    let kafka = Kafka::shared();
    let schema = format!("{SCHEMA} CREATE TABLE HR.LOG (N NUMBER);");
    let statements = [insert(1, "a"), r#"insert into "HR"."LOG"("N") values ('1');"#.into()];
    let pipeline = Pipeline::new(&schema, &statements);
    pipeline.to_kafka("compact = true\ntopic_settings = { 'segment.ms' = 3600000 }").run().succeeds();
    let settings = |rest| {
        let all: Value = serde_json::from_str(&administer(kafka, &["describe", &pipeline.topic(rest)])).unwrap();
        json!([all["cleanup.policy"], all["segment.ms"] == "3600000"])
    };
    assert_eq!(
        json!(["HR.STAFF", "HR.LOG", "__state"].map(settings)),
        json!([["compact", true], ["delete", true], ["compact", false]])
    );

    let pipeline = Pipeline::new(&schema, &statements);
    administer(kafka, &["create", &pipeline.topic("HR.LOG"), "cleanup.policy=compact"]);
    pipeline.to_kafka("").run().stops(&["CDC-8004", "null keys"]);
}

#[test]
fn a_state_topic_that_is_missing_or_can_expire_is_refused() {
    let (kafka, pipeline) = (Kafka::shared(), Pipeline::new(SCHEMA, &[insert(1, "a")]));
    pipeline.to_kafka("create_topics = false").run().stops(&["CDC-8004", "does not exist", "kafka-topics.sh"]);
    administer(kafka, &["create", &pipeline.topic("__state"), "cleanup.policy=compact,delete"]);
    pipeline.to_kafka("").run().stops(&["CDC-8004", "can expire"]);

    let failures = |create_topics: bool| {
        let (config, context) =
            pipeline.sink_config(json!({ "brokers": kafka.brokers, "create_topics": create_topics }));
        let failed = orefine_sink::check(&config, &context, &[]).into_iter().filter(|finding| !finding.passed);
        failed.map(|finding| finding.name).collect::<Vec<_>>()
    };
    assert_eq!(failures(true), ["state topic"]);
    assert_eq!(failures(false), ["topics", "topics", "state topic"]);
}

#[test]
fn an_unreachable_broker_or_registry_is_named() {
    let (pipeline, nowhere) = (Pipeline::new(SCHEMA, &[insert(1, "a")]), format!("127.0.0.1:{}", free_port()));
    let config = format!("[sink.kafka]\nbrokers = '{nowhere}'\nconnect_timeout = '1s'\n");
    pipeline.configure(&config).run().stops(&["CDC-1040", &nowhere, "refused"]);
    pipeline
        .configure(&format!("{config}registry = 'http://{nowhere}'"))
        .run()
        .stops(&["CDC-1041", &nowhere, "refused"]);
}

#[test]
fn librdkafkas_own_log_is_shown_when_a_property_asks_for_it() {
    let pipeline = Pipeline::new(SCHEMA, &[insert(1, "a private note")]);
    let log = pipeline.to_kafka("properties.debug = 'eos,msg'").run().succeeds().stderr;
    assert!(log.contains("librdkafka: TXNCOMMIT") && !log.contains("a private note"), "{log}");
}
