//! Keeps the pipeline's own topics at least as durable as its data. If a broker's failure could take back a
//! checkpoint and leave the records that it covers, they would be sent twice.

use std::collections::BTreeMap;

use orefine_model::{Error, Result};

use super::topic_plans::{MIN_IN_SYNC, TopicSettings, number};
use super::topics::Topics;
use crate::config::KafkaConfig;
use crate::{TopicPlan, codes};

/// The highest replication factor and `min.insync.replicas` that any data topic has, or that the config asks for.
#[derive(Clone, Copy)]
pub struct Durability {
    replicas: usize,
    min_in_sync: usize,
}

impl Durability {
    pub fn of_data(
        config: &KafkaConfig,
        data: &[&str],
        topics: &Topics,
        settings: &BTreeMap<String, TopicSettings>,
    ) -> Self {
        let replicas = data.iter().filter_map(|topic| topics.replicas(topic));
        let min_in_sync = data.iter().filter_map(|&topic| number(settings.get(topic)?, MIN_IN_SYNC));
        let configured = config.topic_settings.get(MIN_IN_SYNC).and_then(|value| value.to_text().parse().ok());
        Self {
            replicas: replicas.chain(config.replication.map(|count| count as usize)).max().unwrap_or(1),
            min_in_sync: min_in_sync.chain(configured).max().unwrap_or(1),
        }
    }

    /// A value of 1 is not set explicitly, since the broker's default may be higher.
    pub fn applied_to(self, mut plan: TopicPlan) -> TopicPlan {
        if self.replicas > 1 {
            plan.replication = Some(self.replicas as i32);
        }
        if self.min_in_sync > 1 {
            plan.settings.insert(MIN_IN_SYNC.into(), self.min_in_sync.to_string());
        }
        plan
    }

    /// Fails if one of the pipeline's own topics is less durable than this.
    pub fn compare(self, topic: &str, topics: &Topics, settings: &TopicSettings) -> Result<()> {
        let Self { replicas, min_in_sync } = self;
        let weaker =
            |what: String| Error::new(codes::TOPIC_UNFIT, format!("`{topic}` is less durable than the data: {what}"));
        if let Some(count) = topics.replicas(topic).filter(|&count| count < replicas) {
            return Err(weaker(format!("it has {count} replica(s), against {replicas}"))
                .with_remedy("add replicas with kafka-reassign-partitions.sh"));
        }
        if let Some(count) = number(settings, MIN_IN_SYNC).filter(|&count| count < min_in_sync) {
            return Err(weaker(format!("its `{MIN_IN_SYNC}` is {count}, against {min_in_sync}")).with_remedy(format!(
                "kafka-configs.sh --alter --topic {topic} --add-config {MIN_IN_SYNC}={min_in_sync}"
            )));
        }
        Ok(())
    }

    /// Raises the topic's `min.insync.replicas` if that is all it lacks. Too few replicas are only logged, since an
    /// operator must add those.
    pub fn enforce(self, config: &KafkaConfig, topic: &str, topics: &Topics, settings: &TopicSettings) {
        let Err(shortfall) = self.compare(topic, topics, settings) else { return };
        // With too few replicas, a higher minimum could make the topic refuse every record.
        if config.create_topics && topics.replicas(topic) >= Some(self.replicas) {
            match topics.alter(topic, MIN_IN_SYNC, &self.min_in_sync.to_string()) {
                Ok(()) => return tracing::info!(topic, "raised `{MIN_IN_SYNC}` to that of the data"),
                Err(error) => tracing::warn!("{}", error.cause()),
            }
        }
        tracing::warn!(help = shortfall.remedy(), "{}", shortfall.cause());
    }
}
