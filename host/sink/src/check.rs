//! What a pipeline needs of its sink, and whether that is there.

use std::collections::BTreeMap;
use std::sync::Arc;

use orefine_model::{Result, Table};
use serde::Serialize;
use serde_json::Value;

use crate::config::{Destination, KafkaConfig};
use crate::format::{Stream, StreamContent};
use crate::registry::Registry;
use crate::{Encoder, OwnTopic, SinkConfig, SinkContext, files, kafka};

#[derive(Clone, Debug, Serialize)]
pub struct SinkPlan {
    pub topics: Vec<TopicPlan>,
    /// Empty for files.
    pub acls: Vec<Acl>,
}

/// A topic, or a folder of the files sink.
#[derive(Clone, Debug, Default, Serialize)]
pub struct TopicPlan {
    pub name: String,
    pub purpose: String,
    pub table: Option<String>,
    /// `None` is the broker's default.
    pub partitions: Option<i32>,
    pub replication: Option<i32>,
    pub settings: BTreeMap<String, String>,
    /// Settings that are left out if the cluster's policy refuses them.
    pub preferred_settings: BTreeMap<String, String>,
    pub key_schema: Option<Value>,
    pub value_schema: Option<Value>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Acl {
    /// `Topic`, `TransactionalId` or `Group`.
    pub resource: String,
    pub name: String,
    pub operations: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SinkFinding {
    pub name: String,
    pub passed: bool,
    /// If not, the detail says what could not be tested.
    pub is_tested: bool,
    pub detail: String,
    pub remedy: Option<String>,
}

impl SinkFinding {
    pub(crate) fn of(name: impl Into<String>, outcome: Result<String>) -> Self {
        let (passed, detail, remedy) = match outcome {
            Ok(detail) => (true, detail, None),
            Err(error) => {
                let table = error.table().map(|table| format!("{table}: ")).unwrap_or_default();
                (false, table + error.cause(), error.remedy().map(str::to_owned))
            }
        };
        Self { name: name.into(), passed, is_tested: true, detail, remedy }
    }
}

/// Makes no network or disk access. Topics that plugins choose row by row are not known here.
pub fn plan(config: &SinkConfig, context: &SinkContext, tables: &[Arc<Table>]) -> Result<SinkPlan> {
    let kafka = match config.destination()? {
        Destination::Kafka(kafka) => Some(kafka),
        Destination::Files(_) => None,
    };
    let streams = planned(config, context, tables)?.streams;
    let Some(kafka) = kafka else {
        return Ok(SinkPlan { topics: streams.iter().map(|it| described(None, it)).collect(), acls: Vec::new() });
    };
    let mut plan = plan_on_kafka(kafka, &context.pipeline, &streams, own_topics(kafka));
    plan.acls.push(acl("Group", &kafka::group_id(kafka, &context.pipeline), &["Describe"]));
    plan.acls
        .extend(kafka.is_transactional().then(|| acl("TransactionalId", &context.pipeline, &["Write", "Describe"])));
    Ok(plan)
}

/// The topics, and the rights to them.
pub(crate) fn plan_on_kafka(
    kafka: &KafkaConfig,
    pipeline: &str,
    streams: &[Stream],
    own: impl Iterator<Item = OwnTopic>,
) -> SinkPlan {
    let mut topics: Vec<_> = streams.iter().map(|stream| described(Some(kafka), stream)).collect();
    let mut acls: Vec<_> = topics.iter().map(|topic| topic_acl(kafka, topic, &["Write"])).collect();
    for own in own {
        let topic = kafka::own_topic(kafka, pipeline, own);
        acls.push(topic_acl(kafka, &topic, if own.is_read_back() { &["Write", "Read"] } else { &["Write"] }));
        topics.push(topic);
    }
    SinkPlan { topics, acls }
}

fn described(kafka: Option<&KafkaConfig>, stream: &Stream) -> TopicPlan {
    TopicPlan {
        name: stream.topic.clone(),
        purpose: purpose(stream).into(),
        table: stream.table().map(|table| table.name.to_string()),
        key_schema: kafka.and(stream.key_schema.as_ref()).map(|schema| schema.json()),
        value_schema: Some(stream.value_schema.json()),
        ..kafka.map(|kafka| kafka::stream_topic(kafka, stream)).unwrap_or_default()
    }
}

/// Writes nothing, and fences no running pipeline.
pub fn check(config: &SinkConfig, context: &SinkContext, tables: &[Arc<Table>]) -> Vec<SinkFinding> {
    let (destination, encoder) = match config.destination().and_then(|it| Ok((it, planned(config, context, tables)?))) {
        Ok(both) => both,
        Err(error) => return vec![SinkFinding::of("Avro schemas", Err(error))],
    };
    let mut findings = vec![SinkFinding::of("Avro schemas", Ok(format!("{} table(s) have one", tables.len())))];
    match destination {
        Destination::Kafka(kafka) => findings.extend(kafka::check(kafka, context, &encoder.streams)),
        Destination::Files(files) => {
            findings.push(SinkFinding::of("output folder", files::check(files)));
            findings.push(SinkFinding::of("stored state", files::check_state(files, &context.pipeline)));
        }
    }
    findings
}

/// Fails if the format or the registry would refuse one of the tables. Each is tried on the topics that come with it,
/// or on its own topic if none does. Nothing is registered.
pub fn try_schemas(config: &SinkConfig, context: &SinkContext, tables: &[(Arc<Table>, Vec<String>)]) -> Result<()> {
    let registry = config.kafka.as_ref().filter(|_| !tables.is_empty()).map(Registry::new).transpose()?.flatten();
    for (table, topics) in tables {
        let mut encoder = Encoder::new(config, context)?;
        let (stream, Some(registry)) = (encoder.stream_of(table)?, &registry) else { continue };
        let key = stream.key_schema.iter().map(|schema| ("key", schema));
        for (part, schema) in key.chain([("value", &stream.value_schema)]) {
            for topic in if topics.is_empty() { std::slice::from_ref(&stream.topic) } else { topics } {
                let subject = registry.subject(topic, part, schema);
                registry.try_out(&subject, schema).map_err(|error| error.in_table(&table.name))?;
            }
        }
    }
    Ok(())
}

pub(crate) fn own_topics(config: &KafkaConfig) -> impl Iterator<Item = OwnTopic> {
    let is_needed =
        |&own: &OwnTopic| own != OwnTopic::Offsets && (own != OwnTopic::Schemas || config.registry.is_none());
    OwnTopic::ALL.into_iter().filter(is_needed)
}

fn planned(config: &SinkConfig, context: &SinkContext, tables: &[Arc<Table>]) -> Result<Encoder> {
    let mut encoder = Encoder::new(config, context)?;
    tables.iter().try_for_each(|table| encoder.stream_of(table).map(drop))?;
    Ok(encoder)
}

fn purpose(stream: &Stream) -> &'static str {
    match stream.content {
        StreamContent::Rows(_) => "changes",
        StreamContent::Transactions => "transaction boundaries",
        StreamContent::Heartbeats => "heartbeats",
    }
}

fn topic_acl(config: &KafkaConfig, topic: &TopicPlan, operations: &[&str]) -> Acl {
    let create: &[&str] = if config.create_topics { &["Create"] } else { &[] };
    acl("Topic", &topic.name, &[operations, &["Describe", "DescribeConfigs"], create].concat())
}

pub(crate) fn acl(resource: &str, name: &str, operations: &[&str]) -> Acl {
    Acl { resource: resource.into(), name: name.into(), operations: operations.iter().map(|&it| it.into()).collect() }
}
