//! Shows other processes that a pipeline is running, without clocks that must agree.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use orefine_model::{Result, StateRecord, Stop, StoredState};
use rdkafka::{Message, Offset};

use super::log::{TopicLog, UNCOMMITTED, Until};
use super::producer::Producer;
use super::state_log::RUNNING_KEY as KEY;
use crate::bulletin::ReportWatcher;
use crate::config::KafkaConfig;
use crate::state::FORMAT;
use crate::{OwnTopic, SinkContext, notices};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(6);

/// Writes the pipeline's report to the state topic every few seconds, outside any transaction.
pub struct Presence {
    end: Stop,
    thread: Option<JoinHandle<Producer>>,
    topic: String,
}

impl Presence {
    pub fn start(config: &KafkaConfig, context: &SinkContext) -> Result<Self> {
        let producer = Producer::new(&config.with_short_timeouts(), None)?;
        let (topic, end) = (OwnTopic::State.name(&context.pipeline), Stop::default());
        let beat = {
            let (topic, end, SinkContext { pipeline, reporter, .. }) = (topic.clone(), end.clone(), context.clone());
            // Ignore a failure here: the pipeline's own commits report a broker that is down.
            move |producer: &Producer| {
                let bulletin = reporter.0();
                let record = StateRecord::json(KEY, FORMAT, &bulletin.report);
                let _ = producer.send_own(&topic, KEY.as_bytes(), record.value.as_deref(), &end);
                for notice in bulletin.events.iter().map(|event| notices::of_event(&pipeline, event)) {
                    let _ = producer.send_own(&OwnTopic::Ops.name(&pipeline), pipeline.as_bytes(), Some(&notice), &end);
                }
            }
        };
        beat(&producer);
        producer.wait_for_reports(HEARTBEAT_INTERVAL);
        let ended = end.clone();
        let thread = std::thread::spawn(move || {
            while !ended.wait(HEARTBEAT_INTERVAL) {
                beat(&producer);
            }
            producer
        });
        Ok(Self { end, thread: Some(thread), topic })
    }

    /// Announces that the pipeline has stopped. A fenced instance must just drop this instead, since another instance
    /// is still running.
    pub fn withdraw(mut self) {
        if let Some(producer) = self.stop_heartbeat()
            && producer.send_own(&self.topic, KEY.as_bytes(), None, &self.end).is_ok()
        {
            producer.wait_for_reports(HEARTBEAT_INTERVAL);
        }
    }

    fn stop_heartbeat(&mut self) -> Option<Producer> {
        self.end.request();
        self.thread.take()?.join().ok()
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.stop_heartbeat();
    }
}

pub fn is_running(config: &KafkaConfig, pipeline: &str) -> Result<bool> {
    let (stop, topic) = (Stop::default(), OwnTopic::State.name(pipeline));
    // An open transaction would hide the records behind it.
    let Some(mut log) = TopicLog::open_at(UNCOMMITTED, config, pipeline, &topic, &stop)? else { return Ok(false) };
    log.start(Offset::Beginning, &Until::End, &stop)?;
    let (mut was_running, mut next) = (false, 0);
    while let Some(message) = log.next(&stop)? {
        if message.key() == Some(KEY.as_bytes()) {
            (was_running, next) = (message.payload().is_some(), message.offset() + 1);
        }
    }
    if !was_running {
        return Ok(false);
    }
    log.start(Offset::Offset(next), &Until::Stopped, &stop)?;
    let began = Instant::now();
    while began.elapsed() < HEARTBEAT_TIMEOUT {
        if let Some(message) = log.poll()?.filter(|message| message.key() == Some(KEY.as_bytes())) {
            return Ok(message.payload().is_some());
        }
    }
    Ok(false)
}

pub fn watch_reports<T>(config: &KafkaConfig, pipeline: &str, watch: &mut ReportWatcher<'_, T>) -> Result<Option<T>> {
    let (stop, topic) = (Stop::default(), OwnTopic::State.name(pipeline));
    let Some(mut log) = TopicLog::open_at(UNCOMMITTED, config, pipeline, &topic, &stop)? else { return Ok(None) };
    let end = log.ranges(&stop)?.first().map_or(0, |range| range.end);
    // Start at the last record, which may say that the pipeline has stopped. If it is a report instead, it proves
    // nothing: that instance may have crashed since.
    log.start(Offset::OffsetTail(1), &Until::Stopped, &stop)?;
    let mut last_heard = Instant::now();
    while last_heard.elapsed() < HEARTBEAT_TIMEOUT {
        let Some(message) = log.poll()?.filter(|message| message.key() == Some(KEY.as_bytes())) else { continue };
        let Some(value) = message.payload() else { break };
        if message.offset() >= end {
            let stored = StoredState::from_iter([StateRecord { key: KEY.to_owned(), value: Some(value.to_vec()) }]);
            if let Some(outcome) = watch(stored.read(KEY, FORMAT)?.unwrap_or_default())? {
                return Ok(Some(outcome));
            }
            last_heard = Instant::now();
        }
    }
    Ok(None)
}
