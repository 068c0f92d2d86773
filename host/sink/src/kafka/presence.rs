//! Shows other processes that a pipeline is running, without clocks that must agree.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use orefine_model::{Result, StateRecord, Stop};
use rdkafka::{Message, Offset};

use super::log::{Log, UNCOMMITTED, Until};
use super::producer::Producer;
use super::state_log::RUNNING_KEY as KEY;
use crate::OwnTopic;
use crate::config::KafkaConfig;
use crate::state::FORMAT;

const BEAT: Duration = Duration::from_secs(2);
const SILENCE_OF_THE_DEAD: Duration = Duration::from_secs(6);

/// Writes a record to the state topic every few seconds, outside any transaction.
pub struct Presence {
    end: Stop,
    thread: Option<JoinHandle<Producer>>,
    topic: String,
}

impl Presence {
    pub fn start(config: &KafkaConfig, pipeline: &str) -> Result<Self> {
        let producer = Producer::new(&config.impatient(), None)?;
        let (topic, end) = (OwnTopic::State.name(pipeline), Stop::default());
        let beat = {
            let (topic, end, record) = (topic.clone(), end.clone(), StateRecord::json(KEY, FORMAT, &true));
            // The pipeline's own commits report a broker that is down.
            move |producer: &Producer| _ = producer.send_own(&topic, KEY.as_bytes(), record.value.as_deref(), &end)
        };
        beat(&producer);
        producer.wait_for_reports(BEAT);
        let ended = end.clone();
        let thread = std::thread::spawn(move || {
            while !ended.wait(BEAT) {
                beat(&producer);
            }
            producer
        });
        Ok(Self { end, thread: Some(thread), topic })
    }

    /// Says that the pipeline has stopped. A fenced instance only drops this, since another runs on.
    pub fn withdraw(mut self) {
        if let Some(producer) = self.fall_silent()
            && producer.send_own(&self.topic, KEY.as_bytes(), None, &self.end).is_ok()
        {
            producer.wait_for_reports(BEAT);
        }
    }

    fn fall_silent(&mut self) -> Option<Producer> {
        self.end.request();
        self.thread.take()?.join().ok()
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.fall_silent();
    }
}

pub fn is_running(config: &KafkaConfig, pipeline: &str) -> Result<bool> {
    let (stop, topic) = (Stop::default(), OwnTopic::State.name(pipeline));
    // An open transaction would hide the records behind it.
    let Some(mut log) = Log::open_at(UNCOMMITTED, config, pipeline, &topic, &stop)? else { return Ok(false) };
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
    while began.elapsed() < SILENCE_OF_THE_DEAD {
        if let Some(message) = log.poll()?.filter(|message| message.key() == Some(KEY.as_bytes())) {
            return Ok(message.payload().is_some());
        }
    }
    Ok(false)
}
