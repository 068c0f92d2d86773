//! Records and their state, in one Kafka transaction.

use std::collections::{BTreeMap, BTreeSet};

use orefine_model::{Backoff, Batch, Error, Result, Sink, StateRecord, Stop, StoredState};
use rdkafka::Offset;

use super::framing::{Framing, SchemaTopic};
use super::log::{Log, Until};
use super::presence::Presence;
use super::producer::Producer;
use super::session::Session;
use super::topics::stream_topic;
use crate::config::KafkaConfig;
use crate::registry::Registry;
use crate::state::{self, Committed, Offsets};
use crate::{Encoder, OwnTopic, Record, SinkContext, codes, lock, notices};

/// The most that Kafka adds to a record's key, value and headers.
const RECORD_OVERHEAD: usize = 200;

pub struct KafkaSink {
    config: KafkaConfig,
    context: SinkContext,
    encoder: Encoder,
    framing: Framing,
    /// The encoder's streams up to here have their topics and frames.
    ready_streams: usize,
    committed: Committed,
    offsets: BTreeMap<String, Offsets>,
    presence: Option<Presence>,
    session: Option<Session>,
}

impl KafkaSink {
    pub fn new(config: &KafkaConfig, context: &SinkContext, encoder: Encoder) -> Result<Self> {
        let registry = Registry::new(config)?.map(|registry| Framing::Registry(Box::new(registry)));
        Ok(Self {
            config: config.clone(),
            context: context.clone(),
            encoder,
            framing: registry.unwrap_or(Framing::SingleObject(SchemaTopic::default())),
            ready_streams: 0,
            committed: Committed::default(),
            offsets: BTreeMap::new(),
            presence: None,
            session: None,
        })
    }

    /// All that can be refused is settled here, before a transaction begins.
    fn prepare(&mut self, session: &mut Session, batches: &[Batch], stop: &Stop) -> Result<()> {
        batches.iter().try_for_each(|batch| self.encoder.route(batch).map(drop))?;
        if self.committed.expects_empty_topics {
            session.backoff().retry(stop, || self.ensure_topics_empty(session, stop))?;
            self.committed.expects_empty_topics = self.encoder.table_topics().next().is_none();
        }
        self.frame_new_streams(session, stop)?;
        let new_streams = &self.encoder.streams[self.ready_streams..];
        let plans: Vec<_> = new_streams.iter().map(|stream| stream_topic(&self.config, stream)).collect();
        session.ensure_topics(&plans, stop)?;
        self.ready_streams = self.encoder.streams.len();
        if batches.iter().any(|batch| !batch.dead_letters.is_empty()) {
            session.ensure_own_topic(OwnTopic::DeadLetters, stop)?;
        }
        if !self.config.is_transactional() && !self.committed.has_checkpoint() {
            // A crash can now leave records without a checkpoint.
            let fresh_start = [state::fresh_start()];
            session.commit(&fresh_start, stop, |_| Ok(Vec::new()))?;
            self.committed.note(&fresh_start);
        }
        Ok(())
    }

    /// Aborted records do not count: a crash in the first transaction leaves some.
    fn ensure_topics_empty(&self, session: &Session, stop: &Stop) -> Result<()> {
        let topics: BTreeSet<_> =
            self.encoder.table_topics().filter(|&it| session.topics.names().contains(it)).collect();
        let mut log: Option<Log> = None;
        for topic in topics {
            log = match log {
                Some(log) => log.switch_to(topic, stop)?,
                None => Log::open(&self.config, &self.context.pipeline, topic, stop)?,
            };
            let Some(log) = &mut log else { continue };
            log.start(Offset::Beginning, &Until::End, stop)?;
            if log.next(stop)?.is_some() {
                return Err(state::checkpoint_missing(topic));
            }
        }
        Ok(())
    }

    fn frame_new_streams(&mut self, session: &mut Session, stop: &Stop) -> Result<()> {
        for stream in &mut self.encoder.streams[self.ready_streams..] {
            let mut frame = |part, schema| {
                let framed = session.backoff().retry(stop, || self.framing.frame(&stream.topic, part, schema));
                framed.map_err(|error| match stream.table() {
                    Some(table) if !error.is_passing() => error.in_table(&table.name),
                    _ => error,
                })
            };
            let key_frame = stream.key_schema.as_ref().map(|schema| frame("key", schema)).transpose()?;
            stream.value_frame = frame("value", &stream.value_schema)?;
            stream.key_frame = key_frame.unwrap_or_default();
            stream.limit = self.config.max_message_size().saturating_sub(RECORD_OVERHEAD);
        }
        if let Framing::SingleObject(schemas) = &mut self.framing
            && !schemas.unsent.is_empty()
        {
            let topic = OwnTopic::Schemas.name(&self.context.pipeline);
            session.commit(&[], stop, |producer| {
                let send =
                    |key: &String| producer.send_own(&topic, key.as_bytes(), Some(schemas.texts[key].as_bytes()), stop);
                schemas.unsent.iter().try_for_each(send).map(|()| Vec::new())
            })?;
            schemas.unsent.clear();
        }
        Ok(())
    }

    fn commit(&mut self, session: &mut Session, batches: &[Batch], stop: &Stop) -> Result<()> {
        let (state, progress) = (self.committed.records_for(batches), self.encoder.progress.clone());
        let mut reached = BTreeMap::new();
        let outcome = session.commit(&state, stop, |producer| {
            self.encoder.progress = progress.clone();
            reached = self.send(producer, batches, stop)?;
            let offsets = reached
                .iter()
                .map(|(topic, ends)| StateRecord::json(format!("{}{topic}", state::OFFSETS), state::FORMAT, ends));
            Ok(offsets.chain(self.encoder.state_since(&progress)).collect())
        });
        if let Err(error) = outcome {
            let refused = session.producer.failed_topic().filter(|_| error.code() == Some(codes::RECORD_TOO_LARGE));
            let error = refused.and_then(|topic| self.blame_largest(&topic, batches)).unwrap_or(error);
            self.encoder.progress = progress;
            return Err(error);
        }
        self.committed.note(&state);
        self.offsets.extend(reached);
        Ok(())
    }

    /// Returns where each topic that got records now ends.
    fn send(&mut self, producer: &Producer, batches: &[Batch], stop: &Stop) -> Result<BTreeMap<String, Offsets>> {
        let pipeline = &self.context.pipeline;
        for batch in batches {
            self.encoder.encode(batch, &mut |record| producer.send_record(record, stop))?;
            for (own, notice) in notices::of_batch(pipeline, batch) {
                producer.send_own(&own.name(pipeline), pipeline.as_bytes(), Some(&notice), stop)?;
            }
        }
        producer.flush(stop)?;
        let mut ends: Vec<_> = lock(&producer.client().context().reports).ends.drain().collect();
        // Where two streams share a partition, the later end must come last.
        ends.sort_by_key(|&(_, end)| end);
        let mut reached = BTreeMap::<String, Offsets>::new();
        for ((stream, partition), end) in ends.into_iter().filter(|&(_, end)| end > 0) {
            let topic = &self.encoder.streams[stream].topic;
            let earlier = || self.offsets.get(topic).cloned().unwrap_or_default();
            reached.entry(topic.clone()).or_insert_with(earlier).insert(partition, end);
        }
        Ok(reached)
    }

    /// A broker names no record. Encoding again, with a limit just below the topic's largest, names its column.
    fn blame_largest(&mut self, topic: &str, batches: &[Batch]) -> Option<Error> {
        let mut largest = 0;
        let mut measure = |record: &Record<'_>| {
            largest = if record.topic == topic { record.size().max(largest) } else { largest };
            Ok(())
        };
        batches.iter().try_for_each(|batch| self.encoder.encode(batch, &mut measure)).ok()?;
        for stream in self.encoder.streams.iter_mut().filter(|stream| stream.topic == topic) {
            stream.limit = largest.checked_sub(1)?;
        }
        self.ready_streams = 0;
        let error = batches.iter().try_for_each(|batch| self.encoder.encode(batch, &mut |_| Ok(()))).err()?;
        Some(error.at(format_args!("topic {topic}")))
    }
}

impl Sink for KafkaSink {
    fn recover(&mut self, stop: &Stop) -> Result<StoredState> {
        let (config, pipeline) = (&self.config, &self.context.pipeline);
        let mut also = vec![OwnTopic::Ops];
        also.extend(config.create_topics.then_some(OwnTopic::Signals));
        also.extend(config.registry.is_none().then_some(OwnTopic::Schemas));
        if let Framing::Registry(registry) = &self.framing {
            // A login may be allowed its own subjects and not their list, so only silence counts.
            let greet = || registry.greet().or_else(|error| if error.is_passing() { Err(error) } else { Ok(()) });
            Backoff::new(config.connect_timeout()).retry(stop, greet)?;
        }
        let mut session = Session::connect(config, pipeline, &also, stop)?;
        self.presence = Some(Presence::start(config, pipeline)?);
        let state = session.claim(stop)?;
        if let Framing::SingleObject(schemas) = &mut self.framing {
            *schemas = session.backoff().retry(stop, || SchemaTopic::read(config, pipeline, stop))?;
        }
        self.encoder.resume(&state)?;
        self.committed = Committed::new(&state, &self.context);
        let offsets = state.read_all(state::OFFSETS, state::FORMAT)?;
        self.offsets = offsets.into_iter().map(|(topic, ends)| (topic.to_owned(), ends)).collect();
        self.session = Some(session);
        Ok(state)
    }

    fn deliver(&mut self, batches: &[Batch], stop: &Stop) -> Result<()> {
        // After a fault the last commit may be in doubt, so the session is not used again.
        let mut session = self.session.take().ok_or_else(|| Error::new(codes::KAFKA_FAILED, "the sink has stopped"))?;
        let outcome = self.prepare(&mut session, batches, stop).and_then(|()| {
            let is_idle = self.committed.covers(batches) && !self.encoder.is_heartbeat_due();
            if is_idle { Ok(()) } else { self.commit(&mut session, batches, stop) }
        });
        match &outcome {
            Ok(()) => self.session = Some(session),
            Err(error) if error.code() == Some(codes::OTHER_INSTANCE) => self.presence = None,
            Err(_) => {}
        }
        outcome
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
