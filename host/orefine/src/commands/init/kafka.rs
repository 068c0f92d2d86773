//! The settings that Kafka Connect gives every connector: brokers, converters and topics.

use super::draft::{ConfigDraft, items};

/// Where a connector's config says how to reach the brokers. Most leave that to the worker's.
const CLIENTS: [&str; 6] = [
    "producer.override.",
    "",
    "schema.history.internal.kafka.",
    "schema.history.internal.producer.",
    "database.history.kafka.",
    "database.history.producer.",
];

pub fn carry(draft: &mut ConfigDraft) {
    let brokers = client_setting(draft, "bootstrap.servers");
    let brokers = draft.text_or_variable(brokers, "KAFKA_BROKERS");
    draft.set("sink.kafka.brokers", brokers);
    registry(draft);
    topics(draft);
    security(draft);
    draft.dismiss(
        &["schema.history.", "database.history.", "offset."],
        "not needed: all state is in the topic NAME.__state",
    );
    draft.dismiss(&["tasks.max"], "not needed: one process mines a database");
    let clients = ["producer.override.", "consumer.override.", "admin.override."];
    draft.dismiss(&clients, "give librdkafka's counterpart in [sink.kafka.properties]");
    draft.dismiss(&["errors."], "a fault stops the pipeline, unless `on_error` or `on_table_fault` says otherwise");
    draft.dismiss(&["topic.creation."], "all new topics get the settings in [sink.kafka]");
    draft.dismiss(&["quarkus.log."], "`--log-level` sets what is logged");
}

fn client_setting(draft: &mut ConfigDraft, name: &str) -> Option<String> {
    let keys = CLIENTS.map(|client| format!("{client}{name}"));
    draft.take_first(&keys.each_ref().map(String::as_str))
}

/// The value converter's setting, or else the key converter's: one registry serves both.
fn converter_setting(draft: &mut ConfigDraft, name: &str) -> Option<String> {
    draft.take_first(&[&format!("value.converter.{name}"), &format!("key.converter.{name}")])
}

fn registry(draft: &mut ConfigDraft) {
    for key in ["key.converter", "value.converter"] {
        if draft.take(key).is_some_and(|class| class != "io.confluent.connect.avro.AvroConverter") {
            draft.remark(key, "records are always Avro in Confluent's framing, so consumers must read that");
        }
    }
    // The client takes one URL, and a login in it is a secret.
    let url = converter_setting(draft, "schema.registry.url").and_then(|urls| items(&urls).next().map(str::to_owned));
    let login_in_url = url.as_ref().is_some_and(|url| url.contains('@'));
    let url = draft.text_or_variable(url.filter(|_| !login_in_url), "REGISTRY_URL");
    draft.set("sink.kafka.registry", url);
    converter_setting(draft, "basic.auth.credentials.source");
    let login = converter_setting(draft, "basic.auth.user.info")
        .or(converter_setting(draft, "schema.registry.basic.auth.user.info"));
    if login.is_some() || login_in_url {
        for (key, name) in [("user", "REGISTRY_USER"), ("password", "REGISTRY_PASSWORD")] {
            let variable = draft.variable(name);
            draft.set(&format!("sink.kafka.registry_options.{key}"), variable);
        }
    }
    let registers = converter_setting(draft, "auto.register.schemas").map(|flag| !flag.eq_ignore_ascii_case("false"));
    draft.set_some("sink.kafka.registry_options.register", registers);
    for key in ["key.converter.key.subject.name.strategy", "value.converter.value.subject.name.strategy"] {
        let subjects = draft.take_as(key, |class| match class.rsplit('.').next()? {
            "TopicNameStrategy" => Some("topic"),
            "RecordNameStrategy" => Some("record"),
            "TopicRecordNameStrategy" => Some("topic-record"),
            _ => None,
        });
        draft.set_some("sink.kafka.registry_options.subjects", subjects);
    }
}

fn topics(draft: &mut ConfigDraft) {
    for (theirs, ours) in [("partitions", "partitions"), ("replication.factor", "replication")] {
        // -1 leaves it to the broker, as we do by default.
        let count = draft.take_number(&format!("topic.creation.default.{theirs}")).filter(|&count| count > 0);
        draft.set_some(&format!("sink.kafka.{ours}"), count);
    }
    let mut settings: toml::Table =
        draft.take_all("topic.creation.default.").into_iter().map(|(key, value)| (key, value.into())).collect();
    settings.retain(|key, _| key != "include" && key != "exclude");
    // Our own setting spares the topics that can get null keys.
    if settings.get("cleanup.policy").is_some_and(|policy| policy.as_str() == Some("compact")) {
        settings.remove("cleanup.policy");
        draft.set("sink.kafka.compact", true);
        let remark = "a topic that can get null keys is not compacted: a keyless table's, and all under `truncates`";
        draft.remark("topic.creation.default.cleanup.policy", remark);
    }
    draft.set_some("sink.kafka.topic_settings", (!settings.is_empty()).then_some(settings));
}

fn security(draft: &mut ConfigDraft) {
    let protocol = client_setting(draft, "security.protocol").unwrap_or_default().to_uppercase();
    if protocol.ends_with("SSL") {
        draft.set("sink.kafka.tls", toml::Table::new());
    }
    if !protocol.starts_with("SASL") {
        return;
    }
    match client_setting(draft, "sasl.mechanism").as_deref() {
        Some(mechanism @ ("PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512")) => {
            client_setting(draft, "sasl.jaas.config");
            draft.set("sink.kafka.sasl.mechanism", mechanism);
            for (key, name) in [("user", "KAFKA_USER"), ("password", "KAFKA_PASSWORD")] {
                let variable = draft.variable(name);
                draft.set(&format!("sink.kafka.sasl.{key}"), variable);
            }
        }
        _ => draft.remark("sasl.mechanism", "give librdkafka's settings for this mechanism in [sink.kafka.properties]"),
    }
}
