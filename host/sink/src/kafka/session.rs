//! The right to write a pipeline's topics: fencing, reading its state, and commits that survive faults.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use orefine_model::{Backoff, Error, Mark, Result, StateRecord, Stop, StoredState};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset};

use super::log::{Log, Until, read_to_end};
use super::producer::{Producer, fenced};
use super::topics::{Topics, ensure_kept, own_topic};
use crate::config::KafkaConfig;
use crate::state::FORMAT;
use crate::{OwnTopic, TopicPlan, codes};

/// Names the instance that last fenced the others.
const OWNER_KEY: &str = "sink/owner";
/// Names the last commit, so that one whose answer was lost can be looked up.
const COMMIT_KEY: &str = "sink/commit";
const JOURNAL_PREFIX: &str = "journal/";

/// A new cluster takes a while to set up transactions.
const LEAST_PATIENCE_AT_START: Duration = Duration::from_secs(30);

pub struct Session {
    config: KafkaConfig,
    pipeline: String,
    pub producer: Producer,
    pub topics: Topics,
    instance: String,
    /// Counts claims and commits.
    serial: u64,
    last_commit: Option<Vec<u8>>,
}

impl Session {
    /// Reaches the cluster and readies the state topic, with `also` while at it. It fences nothing yet.
    pub fn connect(config: &KafkaConfig, pipeline: &str, also: &[OwnTopic], stop: &Stop) -> Result<Self> {
        let producer = Producer::new(config, config.is_transactional().then_some(pipeline))?;
        let mut topics = Topics::list(config, &producer, stop)?;
        let kept = [OwnTopic::State, OwnTopic::Journal, OwnTopic::Schemas].map(|own| own.name(pipeline));
        let existing: Vec<_> = kept.iter().map(String::as_str).filter(|&name| topics.names().contains(name)).collect();
        let settings = topics.settings(&existing)?;
        settings.iter().try_for_each(|(topic, settings)| ensure_kept(topic, settings))?;
        let plans: Vec<_> = [OwnTopic::State].iter().chain(also).map(|&own| own_topic(config, pipeline, own)).collect();
        topics.ensure(&plans, &producer, stop)?;
        let (config, pipeline, instance) = (config.clone(), pipeline.to_owned(), uuid::Uuid::new_v4().to_string());
        Ok(Self { config, pipeline, producer, topics, instance, serial: 0, last_commit: None })
    }

    /// Fences older instances, and reads the state that they left.
    pub fn claim(&mut self, stop: &Stop) -> Result<StoredState> {
        let mut backoff = Backoff::new(self.config.connect_timeout().max(LEAST_PATIENCE_AT_START));
        let state = loop {
            match self.try_claim(&mut backoff, stop) {
                Ok(state) => break state,
                Err(error) => backoff.pause_after(error, stop)?,
            }
            self.renew_producer()?;
        };
        self.last_commit = state.records.get(COMMIT_KEY).cloned();
        Ok(state)
    }

    /// Writes a record and reads up to it, so that no lagging broker can pass off older state as all there is.
    fn try_claim(&mut self, backoff: &mut Backoff, stop: &Stop) -> Result<StoredState> {
        self.producer.init(backoff, stop)?;
        // The fenced instance may have made the journal a moment ago.
        self.topics = Topics::list(&self.config, &self.producer, stop)?;
        let journal = Some(OwnTopic::Journal.name(&self.pipeline)).filter(|name| self.topics.names().contains(name));
        let topics: Vec<_> = [OwnTopic::State.name(&self.pipeline)].into_iter().chain(journal).collect();
        let owner = self.next_mark(OWNER_KEY);
        self.producer.begin()?;
        topics.iter().try_for_each(|topic| self.send_state(topic, &owner, stop))?;
        self.producer.commit(backoff, stop)?;
        let mut state = StoredState::default();
        topics.iter().try_for_each(|topic| self.read_up_to(topic, &owner, &mut state, stop))?;
        Ok(state)
    }

    fn read_up_to(&self, topic: &str, last: &StateRecord, state: &mut StoredState, stop: &Stop) -> Result<()> {
        let log = Log::open(&self.config, &self.pipeline, topic, stop)?;
        let mut log = log
            .ok_or_else(|| self.producer.client().context().unavailable(format_args!("`{topic}` is not known yet")))?;
        log.start(Offset::Beginning, &Until::Stopped, stop)?;
        let mut last_progress = Instant::now();
        while last_progress.elapsed() < self.config.connect_timeout() {
            let Some(message) = log.poll()? else { continue };
            last_progress = Instant::now();
            let record = state_record(&message);
            if record == *last {
                return Ok(());
            }
            state.apply(record);
        }
        Err(log.stalled())
    }

    pub fn backoff(&self) -> Backoff {
        Backoff::new(self.config.retry_for())
    }

    pub fn ensure_topics(&mut self, plans: &[TopicPlan], stop: &Stop) -> Result<()> {
        self.backoff().retry(stop, || self.topics.ensure(plans, &self.producer, stop))
    }

    pub fn ensure_own_topic(&mut self, own: OwnTopic, stop: &Stop) -> Result<()> {
        self.ensure_topics(&[own_topic(&self.config, &self.pipeline, own)], stop)
    }

    /// Stores `state`, the records that `send` sends and the state that it returns: all or nothing.
    /// After a passing fault, `send` is called again and must send the same.
    pub fn commit(
        &mut self,
        state: &[StateRecord],
        stop: &Stop,
        mut send: impl FnMut(&Producer) -> Result<Vec<StateRecord>>,
    ) -> Result<()> {
        if state.iter().any(|record| record.key.starts_with(JOURNAL_PREFIX) && record.value.is_some()) {
            self.ensure_own_topic(OwnTopic::Journal, stop)?;
        }
        let mark = self.next_mark(COMMIT_KEY);
        let mut backoff = self.backoff();
        loop {
            let began = Instant::now();
            let outcome = self.producer.begin().and_then(|()| send(&self.producer)).and_then(|more| {
                self.send_all_state(state.iter().chain(&more).chain([&mark]), stop)?;
                self.producer.commit(&mut backoff, stop)
            });
            let is_stored = match outcome {
                Ok(()) => true,
                Err(error) => self.get_past(error, began, &mark, &mut backoff, stop)?,
            };
            if is_stored {
                self.last_commit = mark.value;
                return Ok(());
            }
        }
    }

    /// Readies the producer for another try, and says whether the failed one was stored after all.
    fn get_past(
        &mut self,
        error: Error,
        began: Instant,
        mark: &StateRecord,
        backoff: &mut Backoff,
        stop: &Stop,
    ) -> Result<bool> {
        let error = self.excuse_timeout(error, began);
        if !error.is_passing() || stop.is_requested() {
            // An open transaction would hold up consumers until it times out.
            let _ = self.producer.abort(&mut Backoff::new(Duration::ZERO), stop);
            return Err(error);
        }
        backoff.pause_after(error, stop)?;
        match self.producer.abort(backoff, stop).map_err(|error| self.excuse_timeout(error, began)) {
            Ok(()) => return Ok(false),
            Err(error) if error.is_passing() => {}
            Err(error) => return Err(error),
        }
        loop {
            match self.reclaim(backoff, stop) {
                Ok(last) if last == mark.value => return Ok(true),
                Ok(last) if last == self.last_commit => return Ok(false),
                Ok(_) => return Err(fenced()),
                Err(error) => backoff.pause_after(error, stop)?,
            }
        }
    }

    /// A broker also fences a producer whose transaction has timed out, as in a long outage.
    fn excuse_timeout(&self, error: Error, began: Instant) -> Error {
        let timeout = Duration::from_millis(self.config.number_property("transaction.timeout.ms").unwrap_or(60_000));
        if error.code() == Some(codes::OTHER_INSTANCE) && began.elapsed() >= timeout {
            return self.producer.client().context().unavailable("a transaction timed out");
        }
        error
    }

    /// Starts over with a new producer, unless another instance has taken over. Returns the last commit's mark.
    fn reclaim(&mut self, backoff: &mut Backoff, stop: &Stop) -> Result<Option<Vec<u8>>> {
        self.renew_producer()?;
        let mut state = StoredState::default();
        let topic = OwnTopic::State.name(&self.pipeline);
        read_to_end(&self.config, &self.pipeline, &topic, stop, |message| state.apply(state_record(&message)))?;
        if state.read::<(String, u64)>(OWNER_KEY, FORMAT)?.is_some_and(|(instance, _)| instance != self.instance) {
            return Err(fenced());
        }
        Ok(self.try_claim(backoff, stop)?.records.remove(COMMIT_KEY))
    }

    fn renew_producer(&mut self) -> Result<()> {
        self.producer = Producer::new(&self.config, self.config.is_transactional().then_some(&self.pipeline))?;
        Ok(())
    }

    fn next_mark(&mut self, key: &str) -> StateRecord {
        self.serial += 1;
        StateRecord::json(key, FORMAT, &(&self.instance, self.serial))
    }

    /// Without transactions the order matters: what a checkpoint needs is stored before it, and deleted after it.
    fn send_all_state<'a>(&self, records: impl Iterator<Item = &'a StateRecord>, stop: &Stop) -> Result<()> {
        let newest: BTreeMap<_, _> = records.map(|record| (&record.key, record)).collect();
        let phase = |record: &StateRecord| match record.key.as_str() {
            _ if record.value.is_none() => 3,
            key if key.starts_with(JOURNAL_PREFIX) => 0,
            Mark::KEY | COMMIT_KEY => 2,
            _ => 1,
        };
        let mut records: Vec<_> = newest.into_values().collect();
        records.sort_by_key(|record| phase(record));
        let (state, journal) = (OwnTopic::State.name(&self.pipeline), OwnTopic::Journal.name(&self.pipeline));
        for records in records.chunk_by(|left, right| phase(left) == phase(right)) {
            if !self.config.is_transactional() {
                self.producer.flush(stop)?;
            }
            for record in records {
                let topic = if record.key.starts_with(JOURNAL_PREFIX) { &journal } else { &state };
                if self.topics.names().contains(topic) || *topic == state {
                    self.send_state(topic, record, stop)?;
                }
            }
        }
        Ok(())
    }

    fn send_state(&self, topic: &str, record: &StateRecord, stop: &Stop) -> Result<()> {
        self.producer.send_own(topic, record.key.as_bytes(), record.value.as_deref(), stop)
    }
}

fn state_record(message: &OwnedMessage) -> StateRecord {
    let key = String::from_utf8_lossy(message.key().unwrap_or_default()).into_owned();
    StateRecord { key, value: message.payload().map(<[u8]>::to_vec) }
}

pub fn read_state(config: &KafkaConfig, pipeline: &str) -> Result<StoredState> {
    let mut state = StoredState::default();
    for topic in [OwnTopic::Journal, OwnTopic::State].map(|own| own.name(pipeline)) {
        read_to_end(config, pipeline, &topic, &Stop::default(), |message| state.apply(state_record(&message)))?;
    }
    Ok(state)
}

pub fn write_state(config: &KafkaConfig, pipeline: &str, records: &[StateRecord]) -> Result<()> {
    let stop = Stop::default();
    let mut session = Session::connect(&config.impatient(), pipeline, &[], &stop)?;
    session.claim(&stop)?;
    session.commit(records, &stop, |_| Ok(Vec::new()))
}
