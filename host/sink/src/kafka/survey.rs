//! Lets commands read a pipeline's state without fencing it, and change that state.

use orefine_model::{Result, StateRecord, Stop, StoredState};

use super::log::{COMMITTED, TopicLog};
use super::producer::Producer;
use super::session::WriterSession;
use super::state_log::{StateLog, record_of};
use super::topics::Topics;
use crate::config::KafkaConfig;
use crate::state::{self, PositionChange};
use crate::{OwnTopic, SinkContext, topic};

pub struct StateSurvey {
    pub state: StateLog,
    /// The ops topic has had records, so the pipeline has run. Its offsets show that even when they have expired.
    has_run: bool,
    log: TopicLog,
}

impl StateSurvey {
    /// Leaves out the journal.
    pub fn take(config: &KafkaConfig, context: &SinkContext, stop: &Stop) -> Result<Self> {
        let pipeline = &context.pipeline;
        let (mut log, mut state) =
            (TopicLog::connect(COMMITTED, config, pipeline)?, StateLog::new(&context.bulk_state));
        // Read the ops topic before the state. An instance writes them in the other order, so one that is just starting
        // cannot look like one whose state was lost.
        let has_run =
            log.select(&OwnTopic::Ops.name(pipeline), stop)? && log.ranges(stop)?.iter().any(|range| range.end > 0);
        state.read_topic(&mut log, pipeline, OwnTopic::State, stop)?;
        Ok(Self { state, has_run, log })
    }

    pub fn read_journal(&mut self, pipeline: &str, stop: &Stop) -> Result<()> {
        self.state.read_topic(&mut self.log, pipeline, OwnTopic::Journal, stop)
    }

    /// Fails if the pipeline has run before but the state topic names no owner, which means that the topic was deleted
    /// or emptied.
    pub fn ensure_not_replaced(&self, config: &KafkaConfig, pipeline: &str, stop: &Stop) -> Result<()> {
        if !self.has_run || self.state.owner()?.is_some() {
            return Ok(());
        }
        let topics = Topics::list(config, &Producer::new(config, None)?, stop)?;
        let ops = OwnTopic::Ops.name(pipeline);
        let witnesses: Vec<_> = data_topics(&topics, pipeline).into_iter().take(3).chain([ops.as_str()]).collect();
        let evidence = format!(
            "`{}` was deleted or emptied, for the pipeline has run before (see `{}`)",
            OwnTopic::State.name(pipeline),
            witnesses.join("`, `")
        );
        Err(state::damaged(self.state.has_mark(), &evidence))
    }
}

/// The topics that are named like the pipeline's, apart from those that it keeps for itself.
pub fn data_topics<'a>(topics: &'a Topics, pipeline: &str) -> Vec<&'a str> {
    let prefix = topic::made_legal(pipeline) + ".";
    topics.names().filter(|name| name.starts_with(&prefix) && topic::objection(name).is_none()).collect()
}

pub fn read_state(config: &KafkaConfig, context: &SinkContext) -> Result<StoredState> {
    let pipeline = &context.pipeline;
    let (mut log, mut state) = (TopicLog::connect(COMMITTED, config, pipeline)?, StateLog::new(&context.bulk_state));
    for topic in [OwnTopic::Journal, OwnTopic::State] {
        state.read_topic(&mut log, pipeline, topic, &Stop::default())?;
    }
    state.into_state()
}

/// Reads each record of the state topic once, however often the state is asked for.
pub struct StateFollower {
    log: TopicLog,
    topic: String,
    state: StateLog,
    next: i64,
}

impl StateFollower {
    pub fn new(config: &KafkaConfig, context: &SinkContext) -> Result<Self> {
        let (log, topic) =
            (TopicLog::connect(COMMITTED, config, &context.pipeline)?, OwnTopic::State.name(&context.pipeline));
        Ok(Self { log, topic, state: StateLog::new(&context.bulk_state), next: 0 })
    }

    pub fn read(&mut self) -> Result<StoredState> {
        self.read_through(0, &Stop::default())
    }

    /// A commit shows a moment after it is made, so this waits for the records before the offset `least`.
    pub fn read_through(&mut self, least: i64, stop: &Stop) -> Result<StoredState> {
        if self.log.select(&self.topic, stop)? {
            let end = self.log.watermarks(0, least, stop)?.1;
            if self.next < end {
                self.log.start_within(&[(0, self.next..end)].into(), stop)?;
                while let Some(message) = self.log.next(stop)? {
                    self.state.apply(record_of(&message))?;
                }
                self.next = end;
                self.log.stop_reading()?;
            }
        }
        self.state.clone().into_state()
    }
}

pub fn write_state(config: &KafkaConfig, context: &SinkContext, records: &[StateRecord]) -> Result<()> {
    let pipeline = &context.pipeline;
    let (config, stop, change) = (config.with_short_timeouts(), Stop::default(), PositionChange::of(records));
    change.overrule(StateSurvey::take(&config, context, &stop)?.ensure_not_replaced(&config, pipeline, &stop))?;
    let mut session = WriterSession::connect(&config, context, &[], &stop)?;
    change.overrule(session.claim(&stop)?.ensure_whole(pipeline))?;
    session.commit_small(records, &stop, |_| Ok(Vec::new()))
}
