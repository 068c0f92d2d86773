//! Tables and batches for the unit tests.

use std::sync::Arc;

use orefine_model::*;
use serde_json::Value as Json;

use crate::avro::AvroDecoder;
use crate::{BulkState, Encoder, SinkConfig, SinkContext};

pub const ID: DataType = DataType::Number { precision: Some(9), scale: Some(0) };

pub fn config(text: &str) -> SinkConfig {
    toml::from_str(text).unwrap()
}

pub fn context() -> SinkContext {
    const JOURNAL: Namespace = Namespace { is_bulk: true, ..Namespace::small("journal") };
    let bulk_state = BulkState::new(vec![&JOURNAL], Arc::new(MemorySpool(Vec::new())));
    SinkContext { pipeline: "erp".into(), database: "MAIN".into(), bulk_state, ..SinkContext::default() }
}

struct MemorySpool(Vec<u8>);

impl Spool for MemorySpool {
    fn create(&self) -> Result<Box<dyn SpoolWriter>> {
        Ok(Box::new(Self(Vec::new())))
    }
}

impl SpoolWriter for MemorySpool {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Lob> {
        Ok(Lob::inline(self.0))
    }
}

/// `HR.STAFF`, with the key `ID` and then these nullable columns.
pub fn table(columns: &[(&str, DataType)]) -> Table {
    let id = Column { nullable: false, ..Column::new(0, "ID", ID) };
    let others = columns.iter().zip(1..).map(|((name, data_type), id)| Column::new(id, *name, data_type.clone()));
    let columns = [id].into_iter().chain(others).collect();
    Table {
        id: TableId(1),
        version: 1,
        name: TableName::new("HR", "STAFF"),
        columns,
        key: vec![0],
        unique_keys: Vec::new(),
    }
}

pub fn number(text: &str) -> Cell<'_> {
    Cell::Value(Value::Number(text))
}

pub fn text(text: &str) -> Cell<'_> {
    Cell::Value(Value::Text(text))
}

/// One transaction, committed at `scn`. Each change is its before and after image; an empty one is absent.
pub fn batch(table: &Table, scn: u64, changes: &[(&[Cell<'_>], &[Cell<'_>])]) -> Batch {
    let mut block = Block::new(Arc::new(table.clone()));
    let mut push = |cells: &[Cell<'_>]| {
        block.columns.iter_mut().zip(cells).for_each(|(column, &cell)| column.push(cell));
        (!cells.is_empty()).then(|| block.images() as u32 - 1)
    };
    let changes = changes.iter().zip(1..).map(|(&(before, after), sequence)| {
        let (before, after) = (push(before), push(after));
        let op = match (before, after) {
            (None, None) => Op::Truncate,
            (None, Some(_)) => Op::Insert,
            (Some(_), None) => Op::Delete,
            (Some(_), Some(_)) => Op::Update,
        };
        Change {
            op,
            block: 0,
            before,
            after,
            transaction: 0,
            sequence,
            scn: Scn(scn - 1),
            time: 1_800_000_000_000,
            place: RedoId::of_line(sequence),
            thread: 2,
            rs_id: RedoAddress::parse(b"0x00abcd.0000ef01.0190"),
            row_id: RowId::parse(b"AAAQx1AAEAAAACzAAB"),
            row_id_came_late: false,
            has_unknown_write: false,
            routing: None,
            origins: Default::default(),
        }
    });
    let changes = changes.collect();
    let transaction = Transaction {
        id: Some(TransactionId { container: 0, xid: Xid { undo_segment: 7, slot: 1, sequence: 258 } }),
        order: CommitOrder { scn: Scn(scn), tie: 0 },
        commit_scn: Scn(scn),
        begins_here: true,
        ends_here: true,
        ..Default::default()
    };
    let position = scn.to_string().into_bytes();
    let mark = Mark { position, complete_scn: Scn(scn), resume_scn: Scn(scn - 1), ..Default::default() };
    let new_tables = vec![block.table.clone()];
    Batch { blocks: vec![block], changes, transactions: vec![transaction], new_tables, mark, ..Default::default() }
}

/// The SCN of the last batch that `state` covers.
pub fn stored_scn(state: &StoredState) -> Option<u64> {
    state.records.get(Mark::KEY).map(|position| String::from_utf8_lossy(position).parse().unwrap())
}

/// A batch that inserts the row `id` into a table with only a key, at the SCN `id`.
pub fn insert(id: u64) -> Batch {
    batch(&table(&[]), id, &[(&[], &[number(&id.to_string())])])
}

#[derive(Debug)]
pub struct Decoded {
    pub topic: String,
    pub key: Json,
    pub value: Json,
    pub headers: Vec<(String, String)>,
}

pub fn encode_with(encoder: &mut Encoder, batch: &Batch) -> Result<Vec<Decoded>> {
    let mut raw = Vec::new();
    encoder.encode(batch, &mut |record| {
        let headers = record.headers.iter().map(|(name, value)| (name.into(), String::from_utf8_lossy(value).into()));
        raw.push((record.stream, [record.key, record.value].map(|part| part.map(<[u8]>::to_vec)), headers.collect()));
        Ok(())
    })?;
    let decoded = raw.into_iter().map(|(stream, [key, value], headers)| {
        let stream = &encoder.streams[stream];
        let decode = |text: &str, bytes: Vec<u8>| AvroDecoder::new(text, "?").unwrap().decode(&bytes[5..]).unwrap();
        let key = key.map_or(Json::Null, |key| decode(&stream.key_schema.as_ref().unwrap().text, key));
        let value = value.map_or(Json::Null, |value| decode(&stream.value_schema.text, value));
        Decoded { topic: stream.topic.clone(), key, value, headers }
    });
    Ok(decoded.collect())
}

pub fn encode(config_text: &str, batch: &Batch) -> Result<Vec<Decoded>> {
    encode_with(&mut Encoder::new(&config(config_text), &context())?, batch)
}

#[track_caller]
pub fn assert_stops<T>(outcome: Result<T>, code: Code, says: &str) {
    let error = outcome.err().expect("it should stop");
    assert!(error.code() == Some(code) && error.to_string().contains(says), "{error}");
}

pub fn assert_signals_resume(config: &SinkConfig) {
    let first_signal = |state: &StoredState| {
        let (sender, signals) = std::sync::mpsc::channel();
        let take = Box::new(move |signal| drop(sender.send(signal)));
        let _reader = crate::SignalReader::spawn(config, &context(), state, Stop::default(), take).unwrap();
        signals.recv_timeout(std::time::Duration::from_secs(120)).unwrap()
    };
    ["one", "two"].iter().for_each(|body| _ = crate::send_signal(config, &context(), body.as_bytes()).unwrap());
    let mut state = StoredState::default();
    assert_eq!(first_signal(&state).body, b"one");
    state.apply(first_signal(&state).receipt);
    assert_eq!(first_signal(&state).body, b"two");
}
