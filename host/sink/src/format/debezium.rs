//! Writes records in the envelope of Debezium's Oracle connector.

use orefine_model::{Op, RedoAddress, Result, RowId, Scn, Transaction};

use super::envelope::NULL;
use super::field::Image;
use super::row::{Keys, SourceRow};
use super::stream::{Headers, Output};
use super::transactions::{TransactionTally, transaction_id};
use crate::avro::binary::{AvroWrite, hex_digits};

pub struct DebeziumWriter {
    pub headers: Vec<(String, Vec<u8>)>,
    has_tombstones: bool,
    /// Runs of fields that are the same for a whole transaction or batch, encoded.
    tx_id: Vec<u8>,
    commit_and_lcr: Vec<u8>,
    user_and_sql: Vec<u8>,
    commit_ts_to_start_ts: Vec<u8>,
    now: Vec<u8>,
    value: Vec<u8>,
}

/// The operation and the images of one record. A key change makes two of one change.
type RecordImages = (Op, Option<u32>, Option<u32>);

impl DebeziumWriter {
    pub fn new(pipeline: &str, has_tombstones: bool) -> Self {
        let run = uuid::Uuid::new_v4().to_string();
        let context =
            [("connectorLogicalName", pipeline), ("taskId", "0"), ("connectorName", "oracle"), ("runId", &run)];
        Self {
            headers: context.map(|(name, value)| (format!("__debezium.context.{name}"), value.into())).into(),
            has_tombstones,
            tx_id: Vec::new(),
            commit_and_lcr: Vec::new(),
            user_and_sql: Vec::new(),
            commit_ts_to_start_ts: Vec::new(),
            now: Vec::new(),
            value: Vec::new(),
        }
    }

    pub fn start_batch(&mut self, nanos: i64) {
        self.now.clear();
        [nanos / 1_000_000, nanos / 1000, nanos].into_iter().for_each(|time| self.now.optional_long(Some(time)));
    }

    /// A snapshot chunk has no transaction, so these fields are null.
    pub fn start_transaction(&mut self, transaction: &Transaction) {
        let mined = transaction.id.map(|_| transaction);
        for run in [&mut self.tx_id, &mut self.commit_and_lcr, &mut self.user_and_sql, &mut self.commit_ts_to_start_ts]
        {
            run.clear();
        }
        self.tx_id.optional_bytes(transaction.id.map(transaction_id).as_ref().map(|id| &id[..]));
        write_scn(mined.map(|it| it.commit_scn), &mut self.commit_and_lcr);
        self.commit_and_lcr.push(NULL);
        self.user_and_sql.optional_bytes(transaction.user.as_deref().map(str::as_bytes));
        self.user_and_sql.push(NULL);
        self.commit_ts_to_start_ts.optional_long(mined.map(|it| it.commit_time));
        write_scn(mined.map(|it| it.start_scn), &mut self.commit_ts_to_start_ts);
        self.commit_ts_to_start_ts.optional_long(mined.map(|it| it.start_time));
    }

    pub fn write(
        &mut self,
        row: &SourceRow<'_>,
        keys: &Keys,
        tally: &mut Option<TransactionTally>,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let (before, after) = (row.change.before, row.change.after);
        if !keys.differ() {
            self.write_value(row, (row.change.op, before, after), tally)?;
            return self.send(row, row.change.op, keys.after().or(keys.before()), None, out);
        }
        self.write_value(row, (Op::Delete, before, None), tally)?;
        self.send(row, Op::Delete, keys.before(), Some(("__debezium.newkey", &row.key_text(&keys.new)?)), out)?;
        self.write_value(row, (Op::Insert, None, after), tally)?;
        self.send(row, Op::Insert, keys.after(), Some(("__debezium.oldkey", &row.key_text(&keys.old)?)), out)
    }

    fn send(
        &self,
        row: &SourceRow<'_>,
        op: Op,
        key: Option<&[u8]>,
        other_key: Option<(&str, &[u8])>,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let headers = Headers { other_key, of_format: &self.headers, of_plugins: &[] };
        row.send(key, Some(&self.value), headers, out)?;
        if op == Op::Delete && self.has_tombstones { row.send(key, None, headers, out) } else { Ok(()) }
    }

    fn write_value(
        &mut self,
        row: &SourceRow<'_>,
        (op, before, after): RecordImages,
        tally: &mut Option<TransactionTally>,
    ) -> Result<()> {
        row.start_value(&mut self.value);
        for (image, kind) in [(before, Image::Before), (after, Image::After)] {
            self.value.long(image.is_some().into());
            if let Some(image) = image {
                row.write_image(image, kind, &mut self.value)?;
            }
        }
        self.write_source(row);
        self.value.long(tally.is_some().into());
        if let Some(tally) = tally {
            tally.count(&row.layout.source.collection, &mut self.value);
        }
        self.value.bytes(op.letter().as_bytes());
        self.value.extend_from_slice(&self.now);
        Ok(())
    }

    fn write_source(&mut self, row: &SourceRow<'_>) {
        let (change, table, out) = (row.change, &row.layout.source, &mut self.value);
        let is_mined = row.transaction.id.is_some();
        out.extend_from_slice(&table.version_to_name);
        out.long(change.time);
        out.long(0);
        out.bytes(if is_mined { b"false" } else { b"true" });
        out.extend_from_slice(&table.db_and_sequence);
        out.optional_long(change.time.checked_mul(1000));
        out.optional_long(change.time.checked_mul(1_000_000));
        out.extend_from_slice(&table.schema_and_table);
        out.extend_from_slice(&self.tx_id);
        write_scn(Some(change.scn), out);
        out.extend_from_slice(&self.commit_and_lcr);
        write_address(change.rs_id, out);
        // Debezium's `ssn` is always 0.
        out.optional_long(Some(0));
        out.optional_long(is_mined.then_some(change.thread.into()));
        out.extend_from_slice(&self.user_and_sql);
        let row_id = if change.row_id_came_late { Some(RowId::PLACEHOLDER) } else { change.row_id };
        out.optional_bytes(row_id.as_ref().map(|row_id| &row_id.as_bytes()[..]));
        out.extend_from_slice(&self.commit_ts_to_start_ts);
        out.optional_long(is_mined.then_some(change.sequence as i64));
    }
}

fn write_scn(scn: Option<Scn>, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    out.optional_bytes(scn.map(|scn| digits.format(scn.0).as_bytes()));
}

/// As its `Display` does, at a fraction of the cost while the sequence has six digits.
fn write_address(address: Option<RedoAddress>, out: &mut Vec<u8>) {
    match address {
        Some(RedoAddress { sequence: sequence @ ..0x100_0000, block, byte }) => {
            let mut text = *b"0x000000.00000000.0000";
            text[2..8].copy_from_slice(&hex_digits::<6>(sequence.into()));
            text[9..17].copy_from_slice(&hex_digits::<8>(block.into()));
            text[18..].copy_from_slice(&hex_digits::<4>(byte.into()));
            out.optional_bytes(Some(&text));
        }
        other => out.optional_bytes(other.map(|address| address.to_string()).as_deref().map(str::as_bytes)),
    }
}
