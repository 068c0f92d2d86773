//! A producer whose faults come out as coded errors: transient ones, and those that stop the pipeline.

use std::sync::{Arc, MutexGuard, mpsc};
use std::time::{Duration, Instant};

use orefine_model::{Backoff, Error, Result, Stop};
use rdkafka::TopicPartitionList;
use rdkafka::client::Client;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, ThreadedProducer};

use super::client::{ClientCallbacks, DeliveryReports, Tag, client_config, denied, is_denial, unusable};
use crate::config::KafkaConfig;
use crate::{Record, codes, lock};

/// How long one call waits. A pipeline that is asked to stop waits this long for a broker that is down.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// librdkafka spins while records that have lingered their time wait behind a request in flight.
/// Each commit flushes, so a long linger delays nothing.
const LINGER_MS: &str = "500";
/// The property `compression.type`, unless the config sets it. docs/performance.md compares the kinds.
pub const DEFAULT_COMPRESSION: &str = "lz4";

pub struct Producer {
    inner: ThreadedProducer<ClientCallbacks>,
    is_transactional: bool,
}

impl Producer {
    pub fn new(config: &KafkaConfig, transactional_id: Option<&str>) -> Result<Self> {
        let queue_kib = (config.max_message_size() / 512).max(64 * 1024).to_string();
        let mut defaults = vec![("queue.buffering.max.kbytes", queue_kib.as_str()), ("enable.idempotence", "true")];
        // `linger.ms` by another name.
        if !config.properties.contains_key("queue.buffering.max.ms") {
            defaults.push(("linger.ms", LINGER_MS));
        }
        // `compression.type` by another name.
        if !config.properties.contains_key("compression.codec") {
            defaults.push(("compression.type", DEFAULT_COMPRESSION));
        }
        let mut client = client_config(config, &defaults);
        client.set("acks", "all");
        if let Some(id) = transactional_id {
            client.set("transactional.id", id);
        } else if client.get("enable.idempotence") != Some("true") {
            // Retries would reorder records.
            client.set("max.in.flight.requests.per.connection", "1").remove("max.in.flight");
        }
        let inner = client.create_with_context(ClientCallbacks::new(config)?).map_err(unusable)?;
        Ok(Self { inner, is_transactional: transactional_id.is_some() })
    }

    pub fn client(&self) -> &Client<ClientCallbacks> {
        self.inner.client()
    }

    /// What became of the records sent since [`Self::begin`].
    pub fn reports(&self) -> MutexGuard<'_, DeliveryReports> {
        lock(&self.client().context().reports)
    }

    /// Fences every older producer with the same id, and settles its last transaction.
    pub fn init(&self, backoff: &mut Backoff, stop: &Stop) -> Result<()> {
        self.call(backoff, stop, || self.inner.init_transactions(CALL_TIMEOUT)).map_err(|error| {
            match error.is_transient() {
                true => error.with_remedy(
                    "check the brokers' `transaction.state.log.replication.factor`; for brokers without transactions, \
                 set `sink.kafka.delivery = \"at-least-once\"`",
                ),
                false => error,
            }
        })
    }

    pub fn begin(&self) -> Result<()> {
        *self.reports() = DeliveryReports::default();
        if self.is_transactional {
            self.inner.begin_transaction().map_err(|error| self.diagnose(&error))
        } else {
            Ok(())
        }
    }

    pub fn commit(&self, backoff: &mut Backoff, stop: &Stop) -> Result<()> {
        self.flush(stop)?;
        self.call(backoff, stop, || self.inner.commit_transaction(CALL_TIMEOUT))
    }

    /// Adds a group's offsets to the transaction. The broker refuses them unless `member` is still in its generation.
    pub fn send_offsets(
        &self,
        offsets: &TopicPartitionList,
        member: &Arc<ConsumerGroupMetadata>,
        backoff: &mut Backoff,
        stop: &Stop,
    ) -> Result<()> {
        // librdkafka ignores the timeout while it looks for the group's coordinator, and may never look again. So the
        // call is made on a thread that can be left behind. The next producer with this id then fences this one.
        self.call(backoff, stop, || {
            let ((to_caller, outcome), producer) = (mpsc::channel(), self.inner.clone());
            let (offsets, member) = (offsets.clone(), member.clone());
            let call = move || to_caller.send(producer.send_offsets_to_transaction(&offsets, &member, CALL_TIMEOUT));
            let thread = std::thread::Builder::new().name("offsets".into()).spawn(call);
            let outcome = thread.ok().and_then(|_| outcome.recv_timeout(CALL_TIMEOUT + Duration::from_secs(2)).ok());
            outcome.unwrap_or(Err(KafkaError::Global(RDKafkaErrorCode::OperationTimedOut)))
        })
    }

    /// If this fails, the producer is of no more use, and the transaction may even have committed.
    pub fn abort(&self, backoff: &mut Backoff, stop: &Stop) -> Result<()> {
        if !self.is_transactional {
            return Err(self.client().context().unavailable("records may still be on their way"));
        }
        self.call(backoff, stop, || self.inner.abort_transaction(CALL_TIMEOUT))
    }

    /// A transactional call that fails as retriable must be made again, and no other in its place.
    fn call(&self, backoff: &mut Backoff, stop: &Stop, call: impl Fn() -> KafkaResult<()>) -> Result<()> {
        loop {
            match if self.is_transactional { call() } else { Ok(()) } {
                Ok(()) => return Ok(()),
                Err(KafkaError::Transaction(error)) if error.is_retriable() => {
                    backoff.pause_after(self.client().context().unavailable(error), stop)?;
                }
                Err(error) => return Err(self.diagnose(&error)),
            }
        }
    }

    /// Spreads keys over the topic's first `partitions`, however many it has by now.
    pub fn send_record(&self, record: &Record<'_>, partitions: i32, stop: &Stop) -> Result<()> {
        let add = |headers: OwnedHeaders, (key, value)| headers.insert(Header { key, value: Some::<&[u8]>(value) });
        let message = BaseRecord {
            topic: record.topic,
            // Without keys, only one partition keeps the order.
            partition: Some(record.key.map_or(0, |key| partition_of(key, partitions))),
            key: record.key,
            payload: record.value,
            timestamp: None,
            headers: Some(record.headers.iter().fold(OwnedHeaders::new(), add)),
            delivery_opaque: Tag::Stream(record.stream),
        };
        self.enqueue(message, stop)
    }

    /// Sends to one of the pipeline's own topics, of which only partition 0 is used.
    pub fn send_own(&self, topic: &str, key: &[u8], value: Option<&[u8]>, stop: &Stop) -> Result<()> {
        self.send_tagged(topic, key, value, Tag::Untracked, stop)
    }

    pub fn send_tagged(&self, topic: &str, key: &[u8], value: Option<&[u8]>, tag: Tag, stop: &Stop) -> Result<()> {
        self.enqueue(
            BaseRecord { payload: value, ..BaseRecord::with_opaque_to(topic, tag).partition(0).key(key) },
            stop,
        )
    }

    pub fn enqueue(&self, mut message: BaseRecord<'_, [u8], [u8], Tag>, stop: &Stop) -> Result<()> {
        let mut full_since = None;
        loop {
            match self.inner.send(message) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => {
                    // Records leave the queue at the latest when they time out.
                    if full_since.get_or_insert_with(Instant::now).elapsed() > CALL_TIMEOUT && stop.is_requested() {
                        return Err(self.client().context().unavailable("it takes no records"));
                    }
                    self.ensure_none_failed()?;
                    std::thread::sleep(Duration::from_millis(1));
                    message = unsent;
                }
                Err((error, unsent)) => {
                    if let Some(code) = error.rdkafka_error_code() {
                        self.reports().failure.get_or_insert((code, unsent.topic.to_owned()));
                    }
                    return Err(self.diagnose(&error));
                }
            }
        }
    }

    /// Waits until every record sent is stored, or one has failed.
    pub fn flush(&self, stop: &Stop) -> Result<()> {
        while !self.wait_for_reports(CALL_TIMEOUT) {
            self.ensure_none_failed()?;
            let error = self.client().context().unavailable("records are not acknowledged");
            if stop.is_requested() {
                return Err(error);
            }
            tracing::warn!(code = %codes::KAFKA_UNAVAILABLE, "{}; still waiting", error.cause());
        }
        self.ensure_none_failed()
    }

    /// The `rdkafka` crate's own `flush` waits in steps of 100 ms, which every commit would pay.
    pub fn wait_for_reports(&self, timeout: Duration) -> bool {
        // SAFETY: the pointer is valid while `self` lives, and librdkafka allows the call from any thread.
        let outcome =
            unsafe { rdkafka::bindings::rd_kafka_flush(self.client().native_ptr(), timeout.as_millis() as i32) };
        RDKafkaErrorCode::from(outcome) == RDKafkaErrorCode::NoError
    }

    pub fn ensure_none_failed(&self) -> Result<()> {
        let failure = self.reports().failure.as_ref().map(|(code, _)| *code);
        match failure.or_else(|| self.client().fatal_error().map(|(code, _)| code)) {
            Some(code) => Err(self.diagnose(&KafkaError::MessageProduction(code))),
            None => Ok(()),
        }
    }

    /// The topic of the record that failed first.
    pub fn failed_topic(&self) -> Option<String> {
        self.reports().failure.as_ref().map(|(_, topic)| topic.clone())
    }

    /// A fatal error or a failed record explains more than the call that then fails.
    fn diagnose(&self, error: &KafkaError) -> Error {
        let failure = self.reports().failure.clone();
        let (code, detail) = match (self.client().fatal_error(), failure) {
            (Some(fatal), _) => fatal,
            (_, Some((code, topic))) => (code, format!("{code}, on the topic `{topic}`")),
            _ => (error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail), error.to_string()),
        };
        let (code, detail) = self.reason_for_abort(code).unwrap_or((code, detail));
        stop_for(code, &detail).unwrap_or_else(|| self.client().context().unavailable(detail))
    }

    /// A transaction that must abort purges or refuses its records, and tells only a transactional
    /// call why. Of those calls, only `begin` can do no harm to a transaction that is open.
    fn reason_for_abort(&self, code: RDKafkaErrorCode) -> Option<(RDKafkaErrorCode, String)> {
        use RDKafkaErrorCode::{PurgeInflight, PurgeQueue, State};
        let is_symptom = self.is_transactional && matches!(code, PurgeQueue | PurgeInflight | State);
        match is_symptom.then(|| self.inner.begin_transaction())? {
            Err(KafkaError::Transaction(error)) if error.txn_requires_abort() => Some((error.code(), error.string())),
            _ => None,
        }
    }
}

/// The partition that Java's producer chooses. `count` is at least 1.
pub fn partition_of(key: &[u8], count: i32) -> i32 {
    use std::ptr::{null, null_mut};
    assert!(count > 0, "a topic has a partition");
    // SAFETY: the function reads only the key, within the length given, and divides by `count`.
    unsafe {
        rdkafka::bindings::rd_kafka_msg_partitioner_murmur2(
            null(),
            key.as_ptr().cast(),
            key.len(),
            count,
            null_mut(),
            null_mut(),
        )
    }
}

pub fn fenced() -> Error {
    Error::new(codes::OTHER_INSTANCE, "another instance of this pipeline has started, and this one is fenced")
        .with_remedy("nothing is lost; run one instance for each `name`")
}

/// The errors that neither a new transaction nor a new producer would fix.
fn stop_for(code: RDKafkaErrorCode, detail: &str) -> Option<Error> {
    use RDKafkaErrorCode as Code;
    let stop = |code, remedy| Some(Error::new(code, format!("Kafka refuses: {detail}")).with_remedy(remedy));
    match code {
        Code::Fenced | Code::ProducerFenced | Code::TransactionCoordinatorFenced => Some(fenced()),
        _ if is_denial(code) || code == Code::GroupAuthorizationFailed => Some(denied(detail)),
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            stop(codes::RECORD_TOO_LARGE, "raise the topic's `max.message.bytes` and the property `message.max.bytes`")
        }
        Code::InvalidRecord | Code::InvalidTopic | Code::PolicyViolation | Code::InvalidTimestamp => {
            stop(codes::TOPIC_UNFIT, "a compacted topic takes no null keys; `orefine check` shows the settings needed")
        }
        Code::UnknownTopic | Code::UnknownPartition => {
            stop(codes::TOPIC_UNFIT, "the topic was deleted while in use; the next start says how to go on")
        }
        Code::UnsupportedFeature | Code::UnsupportedVersion | Code::UnsupportedForMessageFormat => stop(
            codes::KAFKA_FAILED,
            r#"for brokers without transactions, set `sink.kafka.delivery = "at-least-once"`; for those without compression, set the property `compression.type` to "none""#,
        ),
        Code::UnsupportedCompressionType => {
            stop(codes::KAFKA_FAILED, r#"set the property `compression.type` to "none""#)
        }
        Code::InvalidTransactionTimeout => stop(codes::KAFKA_FAILED, "lower the property `transaction.timeout.ms`"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::consumer::{BaseConsumer, Consumer};
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
    use rdkafka::{ClientConfig, Offset};

    use super::*;

    #[test]
    fn sending_offsets_gives_up_if_the_groups_coordinator_is_never_found() {
        let cluster = MockCluster::new(1).unwrap();
        let config = serde_json::from_value(serde_json::json!({"brokers": cluster.bootstrap_servers()})).unwrap();
        let (producer, stop) = (Producer::new(&config, Some("worker")).unwrap(), Stop::default());
        producer.init(&mut Backoff::new(Duration::from_secs(60)), &stop).unwrap();
        producer.begin().unwrap();
        let consumer: BaseConsumer = ClientConfig::new().set("group.id", "workers").create().unwrap();
        let (member, mut offsets) = (Arc::new(consumer.group_metadata().unwrap()), TopicPartitionList::new());
        offsets.add_partition_offset("input", 0, Offset::Offset(1)).unwrap();

        let refusals = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_COORDINATOR; 100];
        cluster.request_errors(RDKafkaApiKey::FindCoordinator, &refusals);
        let error = producer.send_offsets(&offsets, &member, &mut Backoff::new(Duration::ZERO), &stop).unwrap_err();
        assert!(error.is_transient() && error.cause().contains("OperationTimedOut"), "{error}");
        assert!(producer.abort(&mut Backoff::new(Duration::ZERO), &stop).is_err());
    }
}
