//! Findings about the cluster, the topics and the registry.

use orefine_model::{Error, Result, Stop};

use super::producer::Producer;
use super::topics::{Topics, ensure_kept, has_policy, missing, own_topic, stream_topic};
use crate::check::own_topics;
use crate::config::KafkaConfig;
use crate::format::Stream;
use crate::registry::Registry;
use crate::{Finding, OwnTopic, TopicPlan, codes};

pub fn check(config: &KafkaConfig, pipeline: &str, streams: &[Stream]) -> Vec<Finding> {
    let mut findings = Vec::new();
    match Producer::new(config, None).and_then(|producer| Topics::list(config, &producer, &Stop::default())) {
        Ok(topics) => {
            findings.push(Finding::of("Kafka", Ok(format!("{} answers", config.brokers))));
            findings.extend(summarize("topics", check_existence(config, pipeline, &topics, streams)));
            findings.push(Finding::of("state topic", check_state(pipeline, &topics)));
            findings.extend(summarize("compaction", check_compaction(&topics, streams)));
        }
        Err(error) => findings.push(Finding::of("Kafka", Err(error))),
    }
    if let Some(registry) = Registry::new(config).transpose() {
        findings.extend(summarize("schema registry", registry.and_then(|it| check_subjects(&it, streams))));
    }
    findings
}

/// What holds if there are no faults, and the faults.
type Outcome = Result<(String, Vec<Error>)>;

fn summarize(name: &str, outcome: Outcome) -> Vec<Finding> {
    match outcome {
        Ok((detail, faults)) if faults.is_empty() => vec![Finding::of(name, Ok(detail))],
        Ok((_, faults)) => faults.into_iter().map(|fault| Finding::of(name, Err(fault))).collect(),
        Err(error) => vec![Finding::of(name, Err(error))],
    }
}

fn check_existence(config: &KafkaConfig, pipeline: &str, topics: &Topics, streams: &[Stream]) -> Outcome {
    let always = own_topics(config).filter(|own| matches!(own, OwnTopic::State | OwnTopic::Schemas | OwnTopic::Ops));
    let own = always.map(|own| own_topic(config, pipeline, own));
    let plans: Vec<_> = streams.iter().map(|stream| stream_topic(config, stream)).chain(own).collect();
    let absent: Vec<&TopicPlan> = plans.iter().filter(|plan| !topics.names().contains(&plan.name)).collect();
    if !config.create_topics {
        return Ok((format!("all {} exist", plans.len()), absent.into_iter().map(missing).collect()));
    }
    topics.create(&absent, true)?;
    Ok((format!("{} exist, and {} can be created", plans.len() - absent.len(), absent.len()), Vec::new()))
}

fn check_state(pipeline: &str, topics: &Topics) -> Result<String> {
    let names = [OwnTopic::State, OwnTopic::Journal, OwnTopic::Schemas].map(|own| own.name(pipeline));
    let existing: Vec<_> = names.iter().map(String::as_str).filter(|&name| topics.names().contains(name)).collect();
    let settings = topics.settings(&existing)?;
    for topic in &existing {
        let unknown = || {
            Error::new(
                codes::TOPIC_UNFIT,
                format!("the settings of `{topic}` cannot be read, so its records might expire"),
            )
            .with_remedy("grant DescribeConfigs on it")
        };
        ensure_kept(topic, settings.get(*topic).ok_or_else(unknown)?)?;
    }
    Ok(if existing.is_empty() { "not there yet" } else { "its records never expire" }.into())
}

fn check_compaction(topics: &Topics, streams: &[Stream]) -> Outcome {
    let with_null_keys = streams.iter().filter(|stream| stream.has_null_keys).map(|stream| stream.topic.as_str());
    let existing: Vec<_> = with_null_keys.filter(|&name| topics.names().contains(name)).collect();
    let compacted = topics.settings(&existing)?.into_iter().filter(|(_, settings)| has_policy(settings, "compact"));
    let faults = compacted.map(|(topic, _)| {
        Error::new(codes::TOPIC_UNFIT, format!("`{topic}` is compacted, and can get null keys"))
            .with_remedy("set its `cleanup.policy` to `delete`, or give the table a key and leave out truncates")
    });
    Ok(("no compacted topic gets null keys".into(), faults.collect()))
}

fn check_subjects(registry: &Registry, streams: &[Stream]) -> Outcome {
    if streams.is_empty() {
        registry.greet()?;
    }
    let (mut count, mut faults) = (0, Vec::new());
    for stream in streams {
        let key = stream.key_schema.iter().map(|schema| ("key", schema));
        for (part, schema) in key.chain([("value", &stream.value_schema)]) {
            match registry.try_out(&registry.subject(&stream.topic, part, schema), schema) {
                Ok(()) => count += 1,
                Err(error) if error.code() == Some(codes::SCHEMA_REFUSED) => faults.push(error),
                Err(error) => return Err(error),
            }
        }
    }
    Ok((format!("it answers, and accepts {count} schema(s)"), faults))
}
