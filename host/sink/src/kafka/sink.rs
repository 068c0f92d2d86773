//! Records and their state, in one Kafka transaction.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use orefine_model::{Backoff, Batch, Error, Result, Sink, StateRecord, Stop, StoredState, Table};

use super::client::Tag;
use super::contents::Inspector;
use super::deletions::{Deleter, Deletions};
use super::entries;
use super::framing::{Framing, SchemaTopic};
use super::presence::{self, Presence};
use super::producer::{Producer, partition_of};
use super::session::WriterSession;
use super::survey::StateSurvey;
use super::topic_plans::stream_topic;
use super::written::{self, WrittenTopics};
use super::written_since::KeySet;
use crate::config::{KafkaConfig, TopicTemplate};
use crate::entries::Writes;
use crate::registry::Registry;
use crate::state::{self, Committed, Offsets};
use crate::{Encoder, OwnTopic, Record, SinkConfig, SinkContext, codes, notices, topic};

/// The most that Kafka adds to a record's key, value and headers.
pub const RECORD_OVERHEAD: usize = 200;

pub struct KafkaSink {
    config: KafkaConfig,
    template: TopicTemplate,
    context: SinkContext,
    encoder: Encoder,
    framing: Framing,
    /// Parallel to the encoder's streams: how many partitions its keys go to, or 0 until it has its topic and frames.
    partitions: Vec<i32>,
    /// The data topics that this run has found as the state says.
    verified: HashSet<String>,
    committed: Committed,
    written: WrittenTopics,
    deleter: Deleter,
    /// Whether the state topic was looked at before any fencing.
    is_surveyed: bool,
    presence: Option<Presence>,
    /// `None` before recovery, and after a commit that is in doubt: the next start settles that.
    session: Option<WriterSession>,
}

impl KafkaSink {
    pub fn new(config: &KafkaConfig, sink: &SinkConfig, context: &SinkContext, encoder: Encoder) -> Result<Self> {
        let registry = Registry::new(config)?.map(|registry| Framing::Registry(Box::new(registry)));
        Ok(Self {
            config: config.clone(),
            template: sink.topic.clone(),
            context: context.clone(),
            encoder,
            framing: registry.unwrap_or(Framing::SingleObject(SchemaTopic::default())),
            partitions: Vec::new(),
            verified: HashSet::new(),
            committed: Committed::default(),
            written: WrittenTopics::default(),
            deleter: Deleter::new(config, sink, context),
            is_surveyed: false,
            presence: None,
            session: None,
        })
    }

    fn survey(&mut self, stop: &Stop) -> Result<StateSurvey> {
        let (config, pipeline) = (&self.config, &self.context.pipeline);
        let mut greeting = Ok(());
        if let Framing::Registry(registry) = &self.framing {
            greeting = Backoff::new(config.connect_timeout()).retry(stop, || registry.greet());
        }
        if greeting.as_ref().is_err_and(Error::is_transient) {
            greeting.clone()?;
        }
        let survey = StateSurvey::take(config, &self.context, stop)?;
        survey.ensure_not_replaced(config, pipeline, stop)?;
        // A gateway may forward only the requests about schemas, so an unexpected answer does not prevent a start. But
        // it does prevent fencing an instance that may be working.
        if greeting.is_err() && survey.state.may_be_running() && presence::is_running(config, pipeline)? {
            greeting?;
        }
        self.is_surveyed = true;
        Ok(survey)
    }

    /// Runs `work`, and keeps the session unless that leaves it in doubt.
    fn in_session(
        &mut self,
        stop: &Stop,
        work: impl FnOnce(&mut Self, &mut WriterSession) -> Result<()>,
    ) -> Result<()> {
        let mut session = self.session.take().ok_or_else(|| Error::new(codes::KAFKA_FAILED, "the sink has stopped"))?;
        let outcome = work(self, &mut session);
        match &outcome {
            Err(error) if error.code() == Some(codes::OTHER_INSTANCE) => {
                self.presence = None;
                return outcome;
            }
            Err(error) if notices::is_sinks_to_announce(error) && !session.is_in_doubt => {
                self.send_stop(&mut session, error, stop);
            }
            _ => {}
        }
        self.session = Some(session).filter(|session| !session.is_in_doubt);
        outcome
    }

    fn send_stop(&mut self, session: &mut WriterSession, error: &Error, stop: &Stop) {
        let pipeline = &self.context.pipeline;
        let notice = notices::of_stop(pipeline, error, self.committed.mark.as_ref());
        let sent = session.commit_small(&self.written.unstored, stop, |producer| {
            producer.send_own(&OwnTopic::Ops.name(pipeline), pipeline.as_bytes(), Some(&notice), stop)?;
            Ok(Vec::new())
        });
        match sent {
            Ok(()) => self.written.note_commit(BTreeMap::new()),
            Err(failure) => tracing::warn!("the stop could not be announced: {}", failure.cause()),
        }
    }

    /// All that can be refused is settled here, before a transaction begins.
    fn prepare(&mut self, session: &mut WriterSession, batches: &[Batch], stop: &Stop) -> Result<()> {
        let new_streams = self.find_new_streams(batches)?;
        if !new_streams.is_empty() {
            self.ready_streams(session, &new_streams, batches, stop)?;
        }
        if batches.iter().any(|batch| !batch.dead_letters.is_empty()) {
            session.ensure_own_topic(OwnTopic::DeadLetters, stop)?;
        }
        if batches.iter().any(|batch| !batch.entries.is_empty()) {
            session.ensure_own_topic(OwnTopic::PluginState, stop)?;
        }
        if !self.config.is_transactional() {
            self.prepare_without_transaction(session, batches, stop)?;
        }
        Ok(())
    }

    /// The streams that the batches are the first to use.
    fn find_new_streams(&mut self, batches: &[Batch]) -> Result<BTreeSet<usize>> {
        let is_new = |stream: &usize| self.partitions.get(*stream).is_none_or(|&count| count == 0);
        let mut new_streams = BTreeSet::new();
        for batch in batches {
            new_streams.extend(self.encoder.route(batch)?.into_iter().map(|(_, stream)| stream).filter(is_new));
        }
        // The streams of transactions and heartbeats come first.
        let asides = self.encoder.streams.iter().take_while(|stream| stream.table().is_none()).count();
        new_streams.extend((0..asides).filter(is_new));
        self.partitions.resize(self.encoder.streams.len(), 0);
        Ok(new_streams)
    }

    fn ready_streams(
        &mut self,
        session: &mut WriterSession,
        indexes: &BTreeSet<usize>,
        batches: &[Batch],
        stop: &Stop,
    ) -> Result<()> {
        let streams = || indexes.iter().map(|&index| &self.encoder.streams[index]);
        let plans: Vec<_> = streams().map(|stream| stream_topic(&self.config, stream)).collect();
        let of_tables: Vec<_> = streams().filter(|it| it.table().is_some()).map(|it| it.topic.clone()).collect();
        let changes = batches.iter().flat_map(|batch| &batch.changes);
        let routed = changes.filter_map(|change| change.routing.as_ref()?.topic.as_deref()).collect();
        self.verify_topics(session, &of_tables, &routed, stop)?;
        self.frame_streams(session, indexes, stop)?;
        session.ensure_topics(&plans, stop)?;
        for &index in indexes {
            let stream = &self.encoder.streams[index];
            self.partitions[index] = match stream.table() {
                Some(_) => self.written.pin_partitions(&stream.topic, &session.topics),
                None => session.topics.partitions(&stream.topic).unwrap_or(1),
            };
        }
        Ok(())
    }

    /// Fails if a topic has lost records that the state covers, or holds records that no state covers.
    fn verify_topics(
        &mut self,
        session: &mut WriterSession,
        topics: &[String],
        routed: &HashSet<&str>,
        stop: &Stop,
    ) -> Result<()> {
        let new: BTreeSet<_> = topics.iter().filter(|&it| !self.verified.contains(it)).map(String::as_str).collect();
        if new.is_empty() {
            return Ok(());
        }
        let (config, context) = (&self.config, &self.context);
        let losses = session.backoff().retry(stop, || {
            session.list_topics(stop)?;
            self.written.find_losses(config, &context.pipeline, &session.topics, &new, stop)
        })?;
        let (accepted, refused): (Vec<_>, Vec<_>) =
            losses.into_iter().partition(|loss| self.committed.is_first_start || loss.is_acknowledged(context));
        if !refused.is_empty() {
            return Err(written::records_lost(&refused));
        }
        let existing = new.iter().copied().filter(|topic| session.topics.has(topic) && !self.written.knows(topic));
        let suspects: Vec<_> = existing.filter(|topic| self.must_be_empty(topic, routed.contains(topic))).collect();
        if !suspects.is_empty() {
            session.backoff().retry(stop, || self.ensure_empty(&suspects, stop))?;
        }
        accepted.into_iter().for_each(|loss| self.written.accept(loss));
        self.verified.extend(new.into_iter().map(str::to_owned));
        Ok(())
    }

    /// A routed topic becomes known only with its first row, which can be long after the first start.
    fn must_be_empty(&self, topic: &str, is_routed: bool) -> bool {
        self.committed.expects_empty_topics
            || (is_routed
                && self.committed.is_start_unconfirmed
                && !self.context.acknowledged.contains(&state::shared_topic_text(topic)))
    }

    fn ensure_empty(&self, topics: &[&str], stop: &Stop) -> Result<()> {
        let mut inspector = Inspector::new(&self.config, &self.context.pipeline)?;
        for topic in topics {
            if inspector.status(topic, stop)?.is_some_and(|status| status.holds_records) {
                let has_checkpoint = self.committed.has_checkpoint();
                return Err(if has_checkpoint {
                    state::routed_topic_used(topic)
                } else {
                    state::checkpoint_missing(topic)
                });
            }
        }
        Ok(())
    }

    fn frame_streams(&mut self, session: &mut WriterSession, indexes: &BTreeSet<usize>, stop: &Stop) -> Result<()> {
        for &index in indexes {
            let stream = &mut self.encoder.streams[index];
            let mut frame = |part, schema| {
                let framed = session.backoff().retry(stop, || self.framing.frame(&stream.topic, part, schema));
                framed.map_err(|error| match stream.table() {
                    Some(table) if !error.is_transient() => error.in_table(&table.name),
                    _ => error,
                })
            };
            let key_frame = stream.key_schema.as_ref().map(|schema| frame("key", schema)).transpose()?;
            stream.value_frame = frame("value", &stream.value_schema)?;
            stream.key_frame = key_frame.unwrap_or_default();
            stream.limit = self.config.max_message_size().saturating_sub(RECORD_OVERHEAD);
        }
        match &mut self.framing {
            Framing::SingleObject(schemas) => schemas.store(session, &self.context.pipeline, stop),
            Framing::Registry(_) => Ok(()),
        }
    }

    /// Records cannot be taken back, so a change that cannot be encoded must be found first. And a crash can leave
    /// records without their state, so the state must say beforehand that their topics are in use.
    fn prepare_without_transaction(
        &mut self,
        session: &mut WriterSession,
        batches: &[Batch],
        stop: &Stop,
    ) -> Result<()> {
        self.encode_dry(batches, &mut |_| Ok(()))?;
        let mut records = self.written.unstored.clone();
        if !self.committed.has_checkpoint() {
            records.push(state::fresh_start());
            records.extend(self.committed.start_record());
        }
        if !records.is_empty() {
            session.commit_small(&records, stop, |_| Ok(Vec::new()))?;
            self.committed.note(&records, None);
            self.written.note_commit(BTreeMap::new());
        }
        Ok(())
    }

    /// Encodes the batches as a dry run, which leaves the encoder's state unchanged.
    fn encode_dry(&mut self, batches: &[Batch], out: &mut crate::Output<'_>) -> Result<()> {
        let progress = self.encoder.progress.clone();
        let outcome = batches.iter().try_for_each(|batch| self.encoder.encode(batch, out));
        self.encoder.progress = progress;
        outcome
    }

    fn commit(&mut self, session: &mut WriterSession, batches: &[Batch], stop: &Stop) -> Result<()> {
        let deletions = session.backoff().retry(stop, || self.deleter.plan(batches, &self.written, stop))?;
        let mut state = self.written.unstored.clone();
        state.extend(self.committed.start_record());
        state.extend(self.committed.records_for(batches));
        let (progress, mut reached) = (self.encoder.progress.clone(), BTreeMap::new());
        let writes = Writes::of(batches);
        let outcome = session.commit(&state, stop, |producer| {
            self.encoder.progress = progress.clone();
            self.send(producer, batches, &deletions, stop)?;
            let log =
                writes.as_ref().map(|it| entries::send(producer, &self.context.pipeline, it, stop)).transpose()?;
            reached = self.ends_reached(producer, &deletions)?;
            let offsets = reached.iter().map(|(topic, ends)| WrittenTopics::offsets_record(topic, ends));
            let offsets = offsets.chain(log.map(|log| log.to_record()));
            Ok(offsets.chain(self.encoder.state_since(&progress)).collect::<Vec<StateRecord>>())
        });
        if let Err(error) = outcome {
            self.encoder.progress = progress;
            let refused = session.producer.failed_topic().filter(|_| error.code() == Some(codes::RECORD_TOO_LARGE));
            return Err(refused.and_then(|topic| self.find_oversized_column(&topic, batches)).unwrap_or(error));
        }
        self.committed.note(&state, batches.last());
        self.written.note_commit(reached);
        Ok(())
    }

    fn send(&mut self, producer: &Producer, batches: &[Batch], deletions: &[Deletions], stop: &Stop) -> Result<()> {
        let (pipeline, partitions) = (&self.context.pipeline, &self.partitions);
        // A change earlier in this commit is newer than the repair's comparison too.
        let mut sent = KeySet::default();
        for (index, batch) in batches.iter().enumerate() {
            for (place, due) in deletions.iter().enumerate().filter(|(_, it)| it.batch == index) {
                due.send(producer, Tag::Deletions(place), &sent, stop)?;
            }
            let deletions_follow = deletions.last().is_some_and(|last| last.batch > index);
            self.encoder.encode(batch, &mut |record| {
                if deletions_follow && let Some(key) = record.key {
                    sent.insert(record.topic, partition_of(key, partitions[record.stream]), key);
                }
                producer.send_record(record, partitions[record.stream], stop)
            })?;
            for (own, notice) in notices::of_batch(pipeline, batch) {
                producer.send_own(&own.name(pipeline), pipeline.as_bytes(), Some(&notice), stop)?;
            }
        }
        producer.flush(stop)
    }

    /// Where each topic that got records now ends. It fails if they went to offsets that earlier records had.
    fn ends_reached(&mut self, producer: &Producer, deletions: &[Deletions]) -> Result<BTreeMap<String, Offsets>> {
        let mut stored: Vec<_> = producer.reports().offsets.drain().collect();
        // Where two streams share a partition, the later end must come last.
        stored.sort_by_key(|(_, range)| range.end);
        let mut reached = BTreeMap::<String, Offsets>::new();
        for ((tag, partition), range) in stored {
            let (topic, has_rows) = match tag {
                Tag::Stream(index) => {
                    (&self.encoder.streams[index].topic, self.encoder.streams[index].table().is_some())
                }
                Tag::Deletions(index) => (&deletions[index].topic, true),
                Tag::State | Tag::Entries | Tag::Untracked => continue,
            };
            let earlier = self.written.offsets(topic);
            if has_rows && earlier.and_then(|ends| ends.get(&partition)) > Some(&range.start) {
                self.written.note_replaced(topic);
                let cause = format!("records that were sent to `{topic}` are gone: it was made anew while in use");
                return Err(Error::new(codes::RECORDS_LOST, cause).with_remedy("the next start says how to go on"));
            }
            let ends = reached.entry(topic.clone()).or_insert_with(|| earlier.cloned().unwrap_or_default());
            ends.insert(partition, range.end);
        }
        Ok(reached)
    }

    /// Finds the column that made a record too large. The broker does not say which record it refused, so the batches
    /// are encoded again with a limit just below the topic's largest record.
    fn find_oversized_column(&mut self, topic: &str, batches: &[Batch]) -> Option<Error> {
        let mut largest = 0;
        let mut measure = |record: &Record<'_>| {
            largest = if record.topic == topic { record.size().max(largest) } else { largest };
            Ok(())
        };
        self.encode_dry(batches, &mut measure).ok()?;
        self.limit_records(topic, largest.checked_sub(1)?);
        let error = self.encode_dry(batches, &mut |_| Ok(())).err();
        self.limit_records(topic, self.config.max_message_size().saturating_sub(RECORD_OVERHEAD));
        Some(error?.at(format_args!("topic {topic}")))
    }

    fn limit_records(&mut self, topic: &str, limit: usize) {
        self.encoder.streams.iter_mut().filter(|stream| stream.topic == topic).for_each(|stream| stream.limit = limit);
    }
}

impl Sink for KafkaSink {
    fn peek(&mut self, stop: &Stop) -> Result<Option<StoredState>> {
        let mut survey = self.survey(stop)?;
        if !survey.state.may_be_running() {
            return Ok(None);
        }
        survey.read_journal(&self.context.pipeline, stop)?;
        survey.state.into_state().map(Some)
    }

    fn recover(&mut self, stop: &Stop) -> Result<StoredState> {
        if !self.is_surveyed {
            self.survey(stop)?;
        }
        let (config, pipeline) = (&self.config, &self.context.pipeline);
        let mut also = vec![OwnTopic::Ops];
        if config.create_topics {
            also.push(OwnTopic::Signals);
        }
        if config.registry.is_none() {
            also.push(OwnTopic::Schemas);
        }
        let mut session = WriterSession::connect(config, &self.context, &also, stop)?;
        self.presence = Some(Presence::start(config, &self.context)?);
        let claimed = session.claim(stop)?;
        claimed.ensure_whole(pipeline)?;
        let state = claimed.into_state()?;
        if let Framing::SingleObject(schemas) = &mut self.framing {
            *schemas = session.backoff().retry(stop, || SchemaTopic::read(config, pipeline, stop))?;
        }
        self.encoder.resume(&state)?;
        self.committed = Committed::new(&state, &self.context);
        self.written = WrittenTopics::read(&state)?;
        self.session = Some(session);
        Ok(state)
    }

    fn start(&mut self, tables: &[Arc<Table>], stop: &Stop) -> Result<()> {
        let topics: Vec<_> = tables.iter().map(|it| topic::of_table(&self.template, &self.context, &it.name)).collect();
        self.in_session(stop, |sink, session| {
            sink.verify_topics(session, &topics, &HashSet::new(), stop)?;
            sink.written.adopt_partitions(&session.topics);
            Ok(())
        })
    }

    fn deliver(&mut self, batches: &[Batch], stop: &Stop) -> Result<()> {
        self.in_session(stop, |sink, session| {
            sink.prepare(session, batches, stop)?;
            let is_idle = sink.committed.covers(batches) && !sink.encoder.is_heartbeat_due();
            if is_idle { Ok(()) } else { sink.commit(session, batches, stop) }
        })
    }

    fn announce_stop(&mut self, error: &Error, stop: &Stop) {
        if let Some(mut session) = self.session.take() {
            self.send_stop(&mut session, error, stop);
        }
    }

    fn commit_timeout(&self) -> Option<Duration> {
        Some(self.config.transaction_timeout())
    }

    fn close(&mut self) -> Result<()> {
        if let Some(presence) = self.presence.take() {
            presence.withdraw();
        }
        Ok(())
    }
}

impl Drop for KafkaSink {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
