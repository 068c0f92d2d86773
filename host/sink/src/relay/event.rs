//! A record, or a part of one, as a change that plugins see.

use orefine_model::{
    Batch, Cell, Change, ColumnData, ImageOrigins, Op, RedoId, Scn, Side, Transaction, TransactionId, Xid,
};

use super::envelope::{EncodedFields, FieldBounds, RecordView};
use super::input_table::InputTable;
use super::records::KafkaRecord;
use crate::kafka::split_frame;

pub struct InputEvent {
    /// Indexes into the records, and into the reader's tables.
    pub record: usize,
    pub table: usize,
    pub op: Op,
    pub kind: EventKind,
    pub location: FieldBounds,
    /// The key on the other side of a key change, which a header of the record names. The event is then a copy of the
    /// next one with this key, made only to learn what the plugins make of it.
    pub other_key: Option<Vec<u8>>,
    /// Whether the before image has only the key, with fillers in its other fields.
    pub has_fillers: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    Change,
    /// The plugins see the delete before it once more, so that the two get the same key and topic.
    Tombstone,
    /// One whose delete is gone, as after compaction. The plugins see a delete that has only its key.
    LoneTombstone,
}

/// The datum of a framed key or value.
pub fn datum(framed: Option<&[u8]>) -> Option<&[u8]> {
    Some(split_frame(framed?)?.1)
}

impl EventKind {
    /// The framed value that an event of this kind is read from.
    pub fn value_of<'a>(self, record: &KafkaRecord<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Change => record.value,
            Self::Tombstone => record.previous_value,
            Self::LoneTombstone => None,
        }
    }
}

impl InputEvent {
    pub fn new(record: usize, table: usize, op: Op, kind: EventKind, location: FieldBounds) -> Self {
        Self { record, table, op, kind, location, other_key: None, has_fillers: false }
    }

    pub fn has_old_row(&self) -> bool {
        self.location.has_before && !self.has_fillers
    }

    pub fn view<'a>(&'a self, record: &KafkaRecord<'a>, table: &'a InputTable, bounds: &'a [u32]) -> RecordView<'a> {
        let key = self.other_key.as_deref().or_else(|| datum(record.key)).unwrap_or_default();
        table.envelope.view(key, datum(self.kind.value_of(record)), self.location, bounds)
    }

    /// An image, if it has the row's real values.
    pub fn full_image<'a>(&self, view: &RecordView<'a>, side: Side) -> Option<EncodedFields<'a>> {
        match side {
            Side::Before => view.before.filter(|_| !self.has_fillers),
            Side::After => view.after,
        }
    }

    /// Adds the event to a block of the batch, as a transaction of its own. The error is the index of a column whose
    /// value no cell can hold; the batch is then as it was.
    pub fn add_to(
        &self,
        batch: &mut Batch,
        block: usize,
        (record, view): (&KafkaRecord<'_>, &RecordView<'_>),
        table: &InputTable,
        marker: &str,
    ) -> Result<(), usize> {
        let has_before = matches!(self.op, Op::Update | Op::Delete);
        let has_after = matches!(self.op, Op::Insert | Op::Update | Op::Read);
        let first_image = batch.blocks[block].images();
        let columns = &mut batch.blocks[block].columns;
        let sides = [has_before.then_some(Side::Before), has_after.then_some(Side::After)];
        let pushed =
            sides.into_iter().flatten().try_for_each(|side| self.push_image(view, side, table, marker, columns));
        pushed.inspect_err(|_| columns.iter_mut().for_each(|column| column.truncate(first_image)))?;

        let source = Some(view).filter(|_| self.kind != EventKind::LoneTombstone);
        let time = source.and_then(RecordView::time).or(record.timestamp).unwrap_or(0);
        let (scn, commit_scn) = source.map(RecordView::positions).unwrap_or_default();
        batch.changes.push(Change {
            op: self.op,
            block: block as u32,
            before: has_before.then_some(first_image as u32),
            after: has_after.then_some(first_image as u32 + u32::from(has_before)),
            transaction: batch.transactions.len() as u32,
            sequence: 1,
            scn: Scn(scn),
            time,
            place: RedoId::of_record(record.partition.number, record.offset),
            thread: 0,
            rs_id: None,
            row_id: None,
            row_id_came_late: false,
            has_unknown_write: false,
            routing: None,
            origins: ImageOrigins::default(),
        });
        let last_user = batch.transactions.last().and_then(|last| last.user.as_ref());
        let user = source.and_then(RecordView::user);
        batch.transactions.push(Transaction {
            id: source.and_then(RecordView::transaction).and_then(oracle_transaction),
            user: user.map(|user| last_user.filter(|last| ***last == *user).map_or_else(|| user.into(), Clone::clone)),
            start_scn: Scn(scn),
            start_time: time,
            commit_scn: Scn(commit_scn),
            commit_time: time,
            begins_here: true,
            ends_here: true,
            ..Transaction::default()
        });
        Ok(())
    }

    fn push_image(
        &self,
        view: &RecordView<'_>,
        side: Side,
        table: &InputTable,
        marker: &str,
        columns: &mut [ColumnData],
    ) -> Result<(), usize> {
        let image = self.full_image(view, side);
        for (index, data) in columns.iter_mut().enumerate() {
            let in_row = image.zip(table.columns.row.get(index)).map(|(image, column)| (column, image.get(index)));
            let in_key = table.key_places[index].map(|place| (&table.columns.key[place], view.key.get(place)));
            match if self.other_key.is_some() { in_key.or(in_row) } else { in_row.or(in_key) } {
                None => data.push(Cell::NotInRedo),
                Some((column, encoded)) if column.is_marker(encoded, marker) => data.push(Cell::NotInRedo),
                Some((column, encoded)) if table.is_decoded[index] => column.push(encoded, data).ok_or(index)?,
                // No plugin looks at it, and its bytes are copied to the output.
                Some(_) => data.push(Cell::Null),
            }
        }
        Ok(())
    }
}

/// Debezium's `txId` for Oracle is the raw XID in hex.
fn oracle_transaction(text: &str) -> Option<TransactionId> {
    Some(TransactionId { container: 0, xid: Xid::from_raw(const_hex::decode_to_array(text).ok()?) })
}
