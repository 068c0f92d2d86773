//! Keeps batches of records within what each topic takes. A topic's `max.message.bytes` limits a whole batch, and
//! a producer has one batch size for all topics.

use super::topic_plans::{MESSAGE_LIMIT, TopicSettings, number};
use crate::OwnTopic;
use crate::config::{KafkaConfig, Property};

/// librdkafka's `batch.size`.
const DEFAULT_BATCH: usize = 1_000_000;
/// Where a topic's limit cannot be read, smaller batches are tried down to this size.
const SMALLEST_GUESS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SizeLimits {
    configured_batch: usize,
    batch: usize,
    /// The largest message that the state and journal topics take.
    pub state_message: usize,
}

impl SizeLimits {
    pub fn new(config: &KafkaConfig) -> Self {
        let state_message = config.max_message_size();
        let batch = config.number_property("batch.size").map_or(DEFAULT_BATCH, |size| size as usize).min(state_message);
        let mut limits = Self { configured_batch: batch, batch, state_message };
        if let Some(limit) = config.topic_settings.get(MESSAGE_LIMIT).and_then(|limit| limit.to_text().parse().ok()) {
            limits.fit_batches(limit);
        }
        limits
    }

    pub fn fit(&mut self, pipeline: &str, topic: &str, settings: &TopicSettings) {
        let Some(limit) = number(settings, MESSAGE_LIMIT) else { return };
        self.fit_batches(limit);
        if [OwnTopic::State, OwnTopic::Journal].iter().any(|own| own.name(pipeline) == topic) {
            self.state_message = self.state_message.min(limit);
        }
    }

    /// It leaves some room, since compression makes random bytes a little longer.
    fn fit_batches(&mut self, limit: usize) {
        self.batch = self.batch.min(limit - limit / 32).max(1);
    }

    /// Returns whether a limit was lowered. If not, a single record is too large.
    pub fn lower_after_refusal(&mut self, pipeline: &str, topic: &str, settings: Option<&TopicSettings>) -> bool {
        let before = *self;
        match settings {
            Some(settings) => self.fit(pipeline, topic, settings),
            None => self.batch = self.batch.min((self.batch / 4).max(SMALLEST_GUESS)),
        }
        if *self != before {
            tracing::info!(topic, bytes = self.batch, "a batch of records was too large, so they are made smaller");
        }
        *self != before
    }

    pub fn lowers_batches(&self) -> bool {
        self.batch < self.configured_batch
    }

    pub fn applied_to(&self, config: &KafkaConfig) -> KafkaConfig {
        let mut config = config.clone();
        config.properties.insert("batch.size".into(), Property::Number(self.batch as i64));
        config
    }
}
