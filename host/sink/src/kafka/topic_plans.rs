//! The settings that each topic needs.

use std::collections::BTreeMap;

use orefine_model::{Error, Result};

use crate::config::KafkaConfig;
use crate::format::Stream;
use crate::{OwnTopic, TopicPlan, codes};

pub type TopicSettings = BTreeMap<String, String>;

const POLICY: &str = "cleanup.policy";
pub const MESSAGE_LIMIT: &str = "max.message.bytes";
pub const MIN_IN_SYNC: &str = "min.insync.replicas";
/// If the config has these settings for the tables' topics, they apply to all of the pipeline's topics.
const DURABILITY: [&str; 4] = [MIN_IN_SYNC, "unclean.leader.election.enable", "flush.messages", "flush.ms"];
/// The topics whose records must never expire.
pub const KEPT: [OwnTopic; 5] =
    [OwnTopic::State, OwnTopic::Journal, OwnTopic::PluginState, OwnTopic::Schemas, OwnTopic::Offsets];

pub fn stream_topic(config: &KafkaConfig, stream: &Stream) -> TopicPlan {
    let mut plan = base_topic(config, stream.topic.clone());
    if stream.table().is_some() {
        plan.partitions = config.partitions;
        plan.settings.extend(config.topic_settings.iter().map(|(key, value)| (key.clone(), value.to_text())));
        if config.compact {
            plan.settings.insert(POLICY.into(), "compact".into());
        }
    }
    if stream.has_null_keys || stream.table().is_none() {
        plan.settings.insert(POLICY.into(), "delete".into());
    }
    plan
}

pub fn own_topic(config: &KafkaConfig, pipeline: &str, own: OwnTopic) -> TopicPlan {
    const COMPACTED: &[(&str, &str)] = &[(POLICY, "compact")];
    let (purpose, settings) = match own {
        OwnTopic::State => ("the checkpoint and other state", COMPACTED),
        OwnTopic::Journal => ("long transactions, if the journal is on", COMPACTED),
        OwnTopic::PluginState => ("what plugins remember, if any keeps state", COMPACTED),
        OwnTopic::Schemas => ("schemas by fingerprint", COMPACTED),
        OwnTopic::Offsets => ("a copy of the group's offsets that never expires", COMPACTED),
        OwnTopic::Ops => ("ops events", &[(POLICY, "delete")][..]),
        OwnTopic::DeadLetters => {
            ("dead letters, if a plugin sends any", &[(POLICY, "delete"), ("retention.ms", "-1")][..])
        }
        OwnTopic::Signals => ("signals, such as snapshot requests", &[(POLICY, "delete")][..]),
    };
    let mut plan = TopicPlan { purpose: purpose.into(), ..base_topic(config, own.name(pipeline)) };
    plan.settings.extend(settings.iter().map(|&(key, value)| (key.into(), value.into())));
    if KEPT.contains(&own) {
        // The newest segment is never compacted and each start reads it, so a small one makes for a quick start.
        plan.preferred_settings.insert("segment.bytes".into(), (64 << 20).to_string());
    }
    plan
}

fn base_topic(config: &KafkaConfig, name: String) -> TopicPlan {
    let largest = config.number_property("message.max.bytes").filter(|&size| size > 1_000_000);
    let durability = config.topic_settings.iter().filter(|(key, _)| DURABILITY.contains(&key.as_str()));
    let mut settings: TopicSettings = durability.map(|(key, value)| (key.clone(), value.to_text())).collect();
    settings.extend(largest.map(|size| (MESSAGE_LIMIT.into(), size.to_string())));
    TopicPlan { name, partitions: Some(1), replication: config.replication, settings, ..TopicPlan::default() }
}

pub fn has_policy(settings: &TopicSettings, policy: &str) -> bool {
    settings.get(POLICY).is_some_and(|policies| policies.contains(policy))
}

pub fn number(settings: &TopicSettings, key: &str) -> Option<usize> {
    settings.get(key)?.parse().ok()
}

/// Fails if the topic's records can expire, or if the login may not see whether they can.
pub fn ensure_kept(topic: &str, settings: Option<&TopicSettings>) -> Result<()> {
    let Some(settings) = settings else {
        let cause = format!("the settings of `{topic}` cannot be read, so its records might expire");
        return Err(Error::new(codes::TOPIC_UNFIT, cause).with_remedy("grant DescribeConfigs on it"));
    };
    let is_limited = |key| settings.get(key).is_some_and(|limit: &String| limit != "-1");
    if has_policy(settings, "delete") && (is_limited("retention.ms") || is_limited("retention.bytes")) {
        return Err(Error::new(
            codes::TOPIC_UNFIT,
            format!("records of `{topic}` can expire, and the pipeline's state with them"),
        )
        .with_remedy("set the topic's `cleanup.policy` to `compact` alone"));
    }
    Ok(())
}

pub fn missing(plan: &TopicPlan) -> Error {
    let settings = plan.settings.iter().chain(&plan.preferred_settings);
    let settings: String = settings.map(|(key, value)| format!(" --config {key}={value}")).collect();
    let partitions = plan.partitions.map(|count| format!(" --partitions {count}")).unwrap_or_default();
    let replicas = plan.replication.map(|count| format!(" --replication-factor {count}")).unwrap_or_default();
    Error::new(codes::TOPIC_UNFIT, format!("the topic `{}` does not exist, and `create_topics` is false", plan.name))
        .with_remedy(format!("kafka-topics.sh --create --topic {}{partitions}{replicas}{settings}", plan.name))
}
