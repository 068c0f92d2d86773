//! How the sink answers each kind of fault, on a mock cluster that can inject them. The mock shows
//! aborted records, so that nothing repeats is tested end to end, on a real broker.

use orefine_model::*;
use rdkafka::types::{RDKafkaApiKey as Api, RDKafkaRespErr, RDKafkaRespErr::*};
use serde_json::json;

use crate::testing::*;
use crate::{EmbeddedBroker, ReadRange, SinkConfig, TopicReader, TopicRecord, Until, codes};

const TOPIC: &str = "erp.HR.STAFF";

/// The sink is first, so that it is dropped before its broker.
struct Bench {
    sink: Box<dyn Sink>,
    config: SinkConfig,
    broker: EmbeddedBroker,
}

impl Bench {
    fn start(settings: &str) -> Self {
        let broker = EmbeddedBroker::start().unwrap();
        let config = config(&format!("[kafka]\nbrokers = '{}'\n{settings}", broker.brokers()));
        let mut sink = crate::open(&config, &context()).unwrap();
        assert_eq!(stored_scn(&sink.recover(&Stop::default()).unwrap()), None);
        Self { sink, config, broker }
    }

    fn deliver(&mut self, batch: Batch) -> Result<()> {
        self.sink.deliver(&[batch], &Stop::default())
    }

    /// Delivers one row, and then another against the error.
    fn deliver_against(&mut self, api: Api, error: RDKafkaRespErr) -> Result<()> {
        self.deliver(insert(1)).unwrap();
        self.broker.0.request_errors(api, &[error]);
        self.deliver(insert(2))
    }

    fn state(&self) -> StoredState {
        crate::read_state(&self.config, &context()).unwrap()
    }

    fn read(&self, topic: &str, until: Until) -> Vec<TopicRecord> {
        let mut reader =
            TopicReader::open(&self.config, &context(), topic, ReadRange { from_beginning: true, until }).unwrap();
        std::iter::from_fn(|| reader.next(&Stop::default()).unwrap()).collect()
    }

    fn ids(&self, until: Until) -> Vec<u64> {
        let mut ids: Vec<_> = self.read(TOPIC, until).iter().map(|record| record.key["ID"].as_u64().unwrap()).collect();
        ids.sort();
        ids
    }
}

#[test]
fn a_retriable_error_repeats_the_commit_and_not_the_records() {
    let mut bench = Bench::start("");
    bench.deliver_against(Api::EndTxn, RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS).unwrap();
    assert_eq!(bench.ids(Until::End), [1, 2]);
}

#[test]
fn an_abortable_error_sends_the_records_again() {
    let mut bench = Bench::start("");
    bench.deliver_against(Api::EndTxn, RD_KAFKA_RESP_ERR_UNKNOWN).unwrap();
    assert_eq!(bench.ids(Until::End), [1, 2, 2]);
}

#[test]
fn after_a_fatal_error_a_new_producer_finds_out_whether_the_commit_holds() {
    let mut bench = Bench::start("");
    // The mock keeps the records, so this is a commit that holds though its answer was an error.
    bench.deliver_against(Api::EndTxn, RD_KAFKA_RESP_ERR_INVALID_TXN_STATE).unwrap();
    assert_eq!(bench.ids(Until::End), [1, 2]);
    bench.broker.0.request_errors(Api::AddPartitionsToTxn, &[RD_KAFKA_RESP_ERR_INVALID_TXN_STATE]);
    bench.deliver(insert(3)).unwrap();
    assert_eq!(bench.ids(Until::End), [1, 2, 3]);
}

#[test]
fn fencing_and_denial_stop_the_pipeline() {
    for (error, code, says) in [
        (RD_KAFKA_RESP_ERR_PRODUCER_FENCED, codes::OTHER_INSTANCE, "fenced"),
        (RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED, codes::ACCESS_DENIED, "ACLs"),
        (RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, codes::ACCESS_DENIED, "ACLs"),
    ] {
        assert_stops(Bench::start("").deliver_against(Api::AddPartitionsToTxn, error), code, says);
    }
}

#[test]
fn state_journal_notices_and_offsets_are_stored_with_the_records() {
    for delivery in ["exactly-once", "at-least-once"] {
        let mut bench = Bench::start(&format!("delivery = '{delivery}'"));
        let letter = DeadLetter {
            sealed_key: None,
            plugin: "mask".into(),
            table: TableName::new("HR", "STAFF"),
            op: Op::Update,
            scn: Scn(3),
            commit_scn: Scn(4),
            transaction: None,
            place: RedoId::default(),
            code: Code::new(7001),
            error: "trapped".into(),
        };
        let state = vec![StateRecord::json("journal/7", 1, &"rows"), StateRecord::json("layout/1", 1, &"columns")];
        bench.deliver(Batch { state, dead_letters: vec![letter], ..insert(5) }).unwrap();
        let earlier = bench.state();
        bench.deliver(Batch { state: vec![StateRecord::deletion("layout/1")], ..insert(6) }).unwrap();

        let keys: Vec<_> = bench.state().keys().filter(|key| !key.starts_with("sink/")).cloned().collect();
        assert_eq!(keys, ["checkpoint", "journal/7"]);
        assert_eq!(bench.read("erp.__journal", Until::End)[0].key, "journal/7");
        let letter = bench.read("erp.__dead-letters", Until::End).remove(0).value;
        assert_eq!(json!([letter["code"], letter["table"], letter["resume_scn"]]), json!(["CDC-7001", "HR.STAFF", 4]));
        let ends =
            |state: &_| Until::Offsets(super::WrittenTopics::read(state).unwrap().offsets(TOPIC).unwrap().clone());
        assert_eq!(bench.ids(ends(&earlier)), [5]);
        assert_eq!(bench.ids(ends(&bench.state())), [5, 6]);
    }
}

#[test]
fn a_stale_key_is_deleted_unless_an_earlier_commit_or_the_same_one_has_written_it_since() {
    let mut bench = Bench::start("");
    (1..=4).for_each(|id| bench.deliver(insert(id)).unwrap());
    let (mut copies, mut found) = (crate::Copies::open(&bench.config, &context(), &bench.state()).unwrap(), Vec::new());
    let mut note = |_: &_, record: crate::CopyRecord| {
        found.push((record.slot, record.value_frame));
        Ok(())
    };
    copies.read(TOPIC, &mut note).unwrap();
    let stale = |(slot, value_frame): (crate::KeySlot, String)| StaleKeys {
        table: TableName::new("HR", "STAFF"),
        compared_to: copies.end_of(&slot),
        topic: slot.topic,
        partition: slot.partition,
        value_frame,
        keys: vec![slot.key],
    };
    let repair = Batch { stale_keys: found.into_iter().map(stale).collect(), ..insert(4) };

    bench.deliver(insert(1)).unwrap();
    bench.sink.deliver(&[insert(2), repair], &Stop::default()).unwrap();
    let records = bench.read(TOPIC, Until::End);
    let ops = |id: u64| {
        let of_key = records.iter().filter(|record| record.key["ID"] == id);
        of_key.map(|record| record.value["op"].as_str().unwrap_or("-")).collect::<String>()
    };
    assert_eq!([1, 2, 3, 4].map(ops), ["cc", "cc", "cd-", "cd-c"]);
}

#[test]
fn after_a_change_that_cannot_be_encoded_the_sink_goes_on() {
    // The mock shows aborted records, so only without transactions can it show that none was sent.
    for (delivery, is_all_hidden) in [("exactly-once", false), ("at-least-once", true)] {
        let mut bench = Bench::start(&format!("delivery = '{delivery}'"));
        let unfit = batch(&table(&[]), 3, &[(&[], &[number("2")]), (&[], &[number("0.5")])]);
        assert_stops(bench.deliver(unfit), codes::VALUE_DOES_NOT_FIT, "`ID`");
        assert_eq!(stored_scn(&bench.state()), None);
        bench.deliver(insert(1)).unwrap();
        assert_eq!(stored_scn(&bench.state()), Some(1));
        assert!(!is_all_hidden || bench.ids(Until::End) == [1]);
    }
}

#[test]
fn state_is_changed_only_while_the_pipeline_is_stopped() {
    let mut bench = Bench::start("");
    let moved = [insert(8).mark.to_record()];
    assert_stops(crate::write_state(&bench.config, &context(), &moved), codes::OTHER_INSTANCE, "is running");
    bench.sink.close().unwrap();
    crate::write_state(&bench.config, &context(), &moved).unwrap();
    assert_eq!(stored_scn(&bench.state()), Some(8));
}

#[test]
fn a_signal_comes_again_until_its_receipt_is_stored() {
    let broker = EmbeddedBroker::start().unwrap();
    assert_signals_resume(&config(&format!("kafka.brokers = '{}'", broker.brokers())));
}

#[test]
fn a_broker_that_is_down_is_an_error_with_its_address() {
    let broker = EmbeddedBroker::start().unwrap();
    broker.0.broker_down(1).unwrap();
    let config = config(&format!("kafka = {{ brokers = '{}', connect_timeout = '1s' }}", broker.brokers()));
    assert_stops(
        crate::open(&config, &context()).unwrap().recover(&Stop::default()),
        codes::KAFKA_UNAVAILABLE,
        &broker.brokers(),
    );
}
