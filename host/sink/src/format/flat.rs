//! A record for each row, with no envelope.

use orefine_model::{CommitOrder, Op, Result};

use super::field::Image;
use super::layout::Key;
use super::row::{Keys, SourceRow};
use super::stream::{Headers, Output};
use crate::avro::binary::{AvroWrite, hex_digits};

pub struct FlatWriter {
    op_header: [(String, Vec<u8>); 1],
    /// The last source change, and how many records it has made.
    sequence: Option<u64>,
    part: u64,
    value: Vec<u8>,
}

impl FlatWriter {
    pub fn new() -> Self {
        Self { op_header: [("op".into(), Vec::new())], sequence: None, part: 0, value: Vec::new() }
    }

    pub fn start_transaction(&mut self) {
        self.sequence = None;
    }

    pub fn write(&mut self, row: &SourceRow<'_>, keys: &Keys, out: &mut Output<'_>) -> Result<()> {
        if !keys.differ() {
            return self.send(row, row.change.op, keys.after().or(keys.before()), None, out);
        }
        self.send(row, Op::Delete, keys.before(), Some(("__orefine.newkey", &row.key_text(&keys.new)?)), out)?;
        self.send(row, Op::Insert, keys.after(), Some(("__orefine.oldkey", &row.key_text(&keys.old)?)), out)
    }

    fn send(
        &mut self,
        row: &SourceRow<'_>,
        op: Op,
        key: Option<&[u8]>,
        other_key: Option<(&str, &[u8])>,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let (image, kind) = match op {
            Op::Delete => (row.change.before.filter(|_| row.layout.has_full_rows), Image::Before),
            _ => (row.change.after, Image::After),
        };
        if let Some(image) = image {
            row.start_value(&mut self.value);
            row.write_image(image, kind, &mut self.value)?;
            if row.layout.has_full_rows {
                self.write_added_fields(row, op)?;
            }
        }
        self.op_header[0].1.clear();
        self.op_header[0].1.extend_from_slice(op.letter().as_bytes());
        let headers = Headers { other_key, of_format: &self.op_header, of_plugins: &[] };
        row.send(key, image.map(|_| &self.value[..]), headers, out)
    }

    fn write_added_fields(&mut self, row: &SourceRow<'_>, op: Op) -> Result<()> {
        if matches!(row.layout.key, Key::RowId) {
            self.value.bytes(row.row_id()?.as_bytes());
        }
        self.value.bytes(op.letter().as_bytes());

        let (order, sequence) = (row.transaction.order, row.change.sequence);
        self.part = if self.sequence.replace(sequence) == Some(sequence) { self.part + 1 } else { 0 };
        self.value.bytes(&position(order, sequence, self.part));
        Ok(())
    }
}

#[inline]
pub fn position(order: CommitOrder, sequence: u64, part: u64) -> [u8; 45] {
    let mut position = *b"0000000000000000.0000000000.0000000000.000000";
    position[..16].copy_from_slice(&hex_digits::<16>(order.scn.0));
    position[17..27].copy_from_slice(&hex_digits::<10>(order.tie));
    position[28..38].copy_from_slice(&hex_digits::<10>(sequence));
    position[39..].copy_from_slice(&hex_digits::<6>(part));
    position
}
