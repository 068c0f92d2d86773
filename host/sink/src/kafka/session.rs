//! The exclusive right to write a pipeline's topics: fencing older instances, reading the state, and committing with
//! retries.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use orefine_model::{Backoff, Error, Result, StateRecord, Stop};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Message, Offset};

use super::client::Tag;
use super::durability::Durability;
use super::log::{TopicLog, Until};
use super::producer::{Producer, fenced};
use super::size_limits::SizeLimits;
use super::state_log::{self, Inventory, Stamp, StateLog};
use super::survey::data_topics;
use super::topic_plans::{KEPT, TopicSettings, ensure_kept, own_topic};
use super::topics::Topics;
use crate::config::KafkaConfig;
use crate::{OwnTopic, SinkContext, TopicPlan, codes};

/// A new cluster takes a while to set up transactions.
const MIN_STARTUP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct WriterSession {
    config: KafkaConfig,
    context: SinkContext,
    pub producer: Producer,
    pub topics: Topics,
    durability: Durability,
    limits: SizeLimits,
    instance: String,
    /// Counts claims and commits.
    serial: u64,
    last_commit: Option<Stamp>,
    inventory: Inventory,
    /// The offset after the last record that this instance is known to have put in the state topic.
    pub state_end: i64,
    /// How many tries in a row have timed out, and how long that may go on.
    timeouts: (u32, Backoff),
    /// Whether a commit that failed may still have been stored, in whole or in part. Only the next start can find out.
    pub is_in_doubt: bool,
}

/// One commit, across its tries.
struct CommitAttempt {
    stamp: Stamp,
    began: Instant,
    backoff: Backoff,
    has_sent_state: bool,
}

impl WriterSession {
    /// Connects to the cluster, and makes sure that the state topic and the topics in `also` exist. It fences nothing
    /// yet.
    pub fn connect(config: &KafkaConfig, context: &SinkContext, also: &[OwnTopic], stop: &Stop) -> Result<Self> {
        let pipeline = context.pipeline.as_str();
        let producer = Producer::new(config, config.is_transactional().then_some(pipeline))?;
        let topics = Topics::list(config, &producer, stop)?;
        let data = data_topics(&topics, pipeline);
        let of_data = topics.settings(&data)?.unwrap_or_default();
        let mut session = Self {
            config: config.clone(),
            context: context.clone(),
            durability: Durability::of_data(config, &data, &topics, &of_data),
            limits: SizeLimits::new(config),
            instance: uuid::Uuid::new_v4().to_string(),
            serial: 0,
            last_commit: None,
            inventory: Inventory::default(),
            state_end: 0,
            timeouts: (0, Backoff::new(config.retry_for())),
            is_in_doubt: false,
            producer,
            topics,
        };
        let plans: Vec<_> = [OwnTopic::State].iter().chain(also).map(|&own| session.own_topic(own)).collect();
        let mut of_own = session.check_own_topics(stop)?;
        if !plans.iter().all(|plan| session.topics.has(&plan.name)) {
            session.topics.ensure(&plans, &session.producer, stop)?;
            of_own = session.check_own_topics(stop)?;
        }
        of_data.iter().chain(&of_own).for_each(|(topic, settings)| session.limits.fit(pipeline, topic, settings));
        if session.limits.lowers_batches() {
            session.renew_producer()?;
        }
        Ok(session)
    }

    fn own_topic(&self, own: OwnTopic) -> TopicPlan {
        self.durability.applied_to(own_topic(&self.config, &self.context.pipeline, own))
    }

    /// Checks that the records in the pipeline's own topics cannot expire, and returns those topics' settings.
    fn check_own_topics(&self, stop: &Stop) -> Result<BTreeMap<String, TopicSettings>> {
        let names = OwnTopic::ALL.map(|own| own.name(&self.context.pipeline));
        let existing: Vec<_> = names.iter().map(String::as_str).filter(|name| self.topics.has(name)).collect();
        let kept = KEPT.map(|own| own.name(&self.context.pipeline));
        let kept: Vec<_> = kept.iter().filter(|name| self.topics.has(name)).collect();
        // A broker may learn of a new topic a moment after the others.
        let mut pauses = [200, 1000].map(Duration::from_millis).into_iter();
        let settings = loop {
            let Some(settings) = self.topics.settings(&existing)? else { return Ok(BTreeMap::new()) };
            if kept.iter().all(|&name| settings.contains_key(name)) || pauses.next().is_none_or(|it| stop.wait(it)) {
                break settings;
            }
        };
        kept.iter().try_for_each(|&name| ensure_kept(name, settings.get(name)))?;
        settings
            .iter()
            .for_each(|(name, settings)| self.durability.enforce(&self.config, name, &self.topics, settings));
        Ok(settings)
    }

    /// Fences older instances, and reads the state that they left.
    pub fn claim(&mut self, stop: &Stop) -> Result<StateLog> {
        let mut backoff = Backoff::new(self.config.connect_timeout().max(MIN_STARTUP_TIMEOUT));
        let state = loop {
            match self.try_claim(&mut backoff, stop) {
                Ok(state) => break state,
                Err(error) => backoff.pause_after(error, stop)?,
            }
            self.renew_producer()?;
        };
        self.last_commit = state.last_commit()?;
        Ok(state)
    }

    /// Writes a record and reads up to it, so that a lagging broker cannot make old state look complete.
    fn try_claim(&mut self, backoff: &mut Backoff, stop: &Stop) -> Result<StateLog> {
        self.producer.init(backoff, stop)?;
        // The fenced instance may have made the journal a moment ago.
        self.list_topics(stop)?;
        let journal = Some(OwnTopic::Journal).filter(|journal| self.topics.has(&journal.name(&self.context.pipeline)));
        let topics: Vec<_> = [OwnTopic::State].into_iter().chain(journal).collect();
        let owner = state_log::owner_record(&self.next_stamp());
        self.producer.begin()?;
        topics.iter().try_for_each(|&topic| self.send_state(topic, &owner, stop))?;
        self.producer.commit(backoff, stop)?;
        self.state_end = self.producer.reports().offsets.get(&(Tag::State, 0)).map_or(0, |stored| stored.end);
        let mut state = StateLog::for_both_topics(&self.context.bulk_state);
        topics.iter().try_for_each(|&topic| self.read_up_to(topic, &owner, &mut state, stop))?;
        self.inventory = state.inventory();
        Ok(state)
    }

    fn read_up_to(&self, topic: OwnTopic, last: &StateRecord, state: &mut StateLog, stop: &Stop) -> Result<()> {
        let name = topic.name(&self.context.pipeline);
        let log = TopicLog::open(&self.config, &self.context.pipeline, &name, stop)?;
        let mut log = log.ok_or_else(|| self.unavailable(&format!("`{name}` is not known yet")))?;
        state.note_head(&log, topic, stop)?;
        log.start(Offset::Beginning, &Until::Stopped, stop)?;
        let mut last_progress = Instant::now();
        while last_progress.elapsed() < self.config.connect_timeout() {
            let Some(message) = log.poll()? else { continue };
            last_progress = Instant::now();
            if message.key() == Some(last.key.as_bytes()) && message.payload() == last.value.as_deref() {
                return Ok(());
            }
            state.apply(state_log::record_of(&message))?;
        }
        Err(log.stalled())
    }

    pub fn backoff(&self) -> Backoff {
        Backoff::new(self.config.retry_for())
    }

    pub fn list_topics(&mut self, stop: &Stop) -> Result<()> {
        self.topics = Topics::list(&self.config, &self.producer, stop)?;
        Ok(())
    }

    pub fn ensure_topics(&mut self, plans: &[TopicPlan], stop: &Stop) -> Result<()> {
        self.backoff().retry(stop, || self.topics.ensure(plans, &self.producer, stop))
    }

    pub fn ensure_own_topic(&mut self, own: OwnTopic, stop: &Stop) -> Result<()> {
        self.ensure_topics(&[self.own_topic(own)], stop)
    }

    /// As [`Self::commit`], for what cannot be made smaller.
    pub fn commit_small(
        &mut self,
        state: &[StateRecord],
        stop: &Stop,
        mut send: impl FnMut(&Producer) -> Result<Vec<StateRecord>>,
    ) -> Result<()> {
        loop {
            match self.commit(state, stop, &mut send) {
                Err(error) if error.code() == Some(codes::COMMIT_TIMED_OUT) => {}
                outcome => return outcome,
            }
        }
    }

    /// Stores `state`, the records that `send` sends and the state that it returns: all or nothing.
    ///
    /// After a transient fault, `send` is called again and must send the same. If the records are too many for the
    /// time allowed, the error is [`codes::COMMIT_TIMED_OUT`], and the caller may try with fewer.
    pub fn commit(
        &mut self,
        state: &[StateRecord],
        stop: &Stop,
        mut send: impl FnMut(&Producer) -> Result<Vec<StateRecord>>,
    ) -> Result<()> {
        if state.iter().any(|record| self.context.bulk_state.owns(&record.key) && record.value.is_some()) {
            self.ensure_own_topic(OwnTopic::Journal, stop)?;
        }
        let stamp = self.next_stamp();
        let mut attempt =
            CommitAttempt { stamp, began: Instant::now(), backoff: self.backoff(), has_sent_state: false };
        self.is_in_doubt = true;
        while let Err(error) = self.try_commit(&mut attempt, state, stop, &mut send) {
            let is_too_slow = self.is_too_slow(&attempt);
            if self.prepare_retry(error, &mut attempt, stop)? {
                break;
            }
            if is_too_slow {
                self.is_in_doubt = false;
                return Err(self.timed_out(stop));
            }
        }
        (self.last_commit, self.is_in_doubt, self.timeouts) = (Some(attempt.stamp), false, (0, self.backoff()));
        Ok(())
    }

    fn try_commit(
        &mut self,
        attempt: &mut CommitAttempt,
        state: &[StateRecord],
        stop: &Stop,
        send: &mut impl FnMut(&Producer) -> Result<Vec<StateRecord>>,
    ) -> Result<()> {
        (attempt.began, attempt.has_sent_state) = (Instant::now(), false);
        self.producer.begin()?;
        let more = send(&self.producer)?;
        let messages = self.inventory.lay_out(state.iter().chain(&more), &attempt.stamp, self.limits.state_message);
        attempt.has_sent_state = true;
        let bulk = &self.context.bulk_state;
        for phase in messages.chunk_by(|left, right| state_log::phase(left, bulk) == state_log::phase(right, bulk)) {
            if !self.config.is_transactional() {
                self.producer.flush(stop)?;
            }
            phase
                .iter()
                .try_for_each(|message| self.send_state(state_log::topic_of(&message.key, bulk), message, stop))?;
        }
        self.producer.flush(stop)?;
        let stored = self.producer.reports().offsets.get(&(Tag::State, 0)).cloned();
        if stored.as_ref().is_some_and(|stored| stored.start < self.state_end) {
            return Err(state_log::replaced(&self.context.pipeline));
        }
        self.producer.commit(&mut attempt.backoff, stop)?;
        self.state_end = stored.map_or(self.state_end, |stored| stored.end);
        self.inventory.apply(messages);
        Ok(())
    }

    /// Whether the commit timed out because it is too large. A single timeout during which records had stopped being
    /// acknowledged is taken for an outage instead.
    fn is_too_slow(&mut self, attempt: &CommitAttempt) -> bool {
        let (reports, elapsed) = (self.producer.reports(), attempt.began.elapsed());
        let has_timed_out = matches!(reports.failure, Some((RDKafkaErrorCode::MessageTimedOut, _)))
            || (self.config.is_transactional() && elapsed >= self.config.transaction_timeout());
        let was_flowing = reports.last_stored.is_some_and(|last| last.elapsed() < elapsed / 2);
        self.timeouts.0 = if has_timed_out { self.timeouts.0 + 1 } else { 0 };
        has_timed_out && (was_flowing || self.timeouts.0 > 1)
    }

    fn timed_out(&mut self, stop: &Stop) -> Error {
        let error = Error::new(codes::COMMIT_TIMED_OUT, "Kafka did not take a commit's records in time");
        match self.timeouts.1.pause_after(error.clone(), stop) {
            Ok(()) => error,
            Err(_) => self.unavailable("commits time out").with_remedy(
                "raise the property `transaction.timeout.ms`; during a snapshot, also lower `source.snapshot.chunk_size`",
            ),
        }
    }

    /// Prepares the producer for a retry. Returns whether the failed commit was stored after all.
    fn prepare_retry(&mut self, error: Error, attempt: &mut CommitAttempt, stop: &Stop) -> Result<bool> {
        let error = self.fencing_as_timeout(error, attempt);
        if error.code() == Some(codes::RECORD_TOO_LARGE) && self.lower_size_limits(stop)? {
            return self.start_over(attempt, stop);
        }
        if !error.is_transient() || stop.is_requested() {
            self.is_in_doubt = !self.withdraw(attempt, stop) || error.code() == Some(codes::STATE_DAMAGED);
            return Err(error);
        }
        attempt.backoff.pause_after(error, stop)?;
        match self.producer.abort(&mut attempt.backoff, stop).map_err(|error| self.fencing_as_timeout(error, attempt)) {
            Ok(()) => Ok(false),
            Err(error) if error.is_transient() => self.start_over(attempt, stop),
            Err(error) => Err(error),
        }
    }

    /// Aborts a commit, since an open transaction would hold up consumers. Returns whether another commit may follow.
    fn withdraw(&self, attempt: &CommitAttempt, stop: &Stop) -> bool {
        match self.config.is_transactional() {
            true => self.producer.abort(&mut Backoff::new(Duration::ZERO), stop).is_ok(),
            false => !attempt.has_sent_state && self.producer.flush(stop).is_ok(),
        }
    }

    /// A broker refuses a whole batch if it is too large. Lowers the batch size, and returns whether a retry might then
    /// succeed.
    fn lower_size_limits(&mut self, stop: &Stop) -> Result<bool> {
        let Some(topic) = self.producer.failed_topic() else { return Ok(false) };
        let settings = self.backoff().retry(stop, || self.topics.settings(&[&topic]))?.unwrap_or_default();
        Ok(self.limits.lower_after_refusal(&self.context.pipeline, &topic, settings.get(&topic)))
    }

    /// Turns "fenced by another instance" into a transient fault if the transaction had timed out. A broker fences the
    /// producer for that too, as in a long outage.
    fn fencing_as_timeout(&self, error: Error, attempt: &CommitAttempt) -> Error {
        if error.code() == Some(codes::OTHER_INSTANCE) && attempt.began.elapsed() >= self.config.transaction_timeout() {
            return self.unavailable("a transaction timed out");
        }
        error
    }

    /// Goes on with a new producer, and says whether the attempt was stored.
    fn start_over(&mut self, attempt: &mut CommitAttempt, stop: &Stop) -> Result<bool> {
        loop {
            match self.reclaim(&mut attempt.backoff, stop) {
                Ok(last) if last.as_ref() == Some(&attempt.stamp) => return Ok(true),
                Ok(last) if last == self.last_commit => return Ok(false),
                Ok(_) => return Err(fenced()),
                Err(error) => attempt.backoff.pause_after(error, stop)?,
            }
        }
    }

    /// Claims the state again, unless another instance has taken over. Returns the last commit's stamp.
    fn reclaim(&mut self, backoff: &mut Backoff, stop: &Stop) -> Result<Option<Stamp>> {
        self.renew_producer()?;
        match StateLog::read(&self.config, &self.context, stop)?.owner()? {
            None => return Err(state_log::replaced(&self.context.pipeline)),
            Some(owner) if owner != self.instance => return Err(fenced()),
            Some(_) => {}
        }
        let state = self.try_claim(backoff, stop)?;
        state.ensure_whole(&self.context.pipeline)?;
        state.last_commit()
    }

    fn renew_producer(&mut self) -> Result<()> {
        let id = self.config.is_transactional().then_some(self.context.pipeline.as_str());
        self.producer = Producer::new(&self.limits.applied_to(&self.config), id)?;
        Ok(())
    }

    fn next_stamp(&mut self) -> Stamp {
        self.serial += 1;
        (self.instance.clone(), self.serial)
    }

    fn send_state(&self, topic: OwnTopic, message: &StateRecord, stop: &Stop) -> Result<()> {
        let (name, is_state) = (topic.name(&self.context.pipeline), topic == OwnTopic::State);
        // There is nothing to delete from a journal that was never made.
        if !is_state && message.value.is_none() && !self.topics.has(&name) {
            return Ok(());
        }
        let tag = if is_state { Tag::State } else { Tag::Untracked };
        self.producer.send_tagged(&name, message.key.as_bytes(), message.value.as_deref(), tag, stop)
    }

    fn unavailable(&self, what: &str) -> Error {
        self.producer.client().context().unavailable(what)
    }
}
