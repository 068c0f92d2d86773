//! The value of a delete that a repair sends.
//!
//! It has the schema of the record that it deletes, whatever the format is by now. Of the row it holds only the key,
//! since the old record may show values that are hidden by now.

use apache_avro::types::Value as Avro;
use orefine_model::{Batch, TableName};

use super::envelope::nanos_since_1970;
use super::flat::position;
use super::layout::{OP_FIELD, POSITION_FIELD, ROW_ID_FIELD};
use crate::avro::AvroDecoder;
use crate::{Format, SinkContext};

/// What kind of value a schema describes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueShape {
    Envelope,
    FullRow,
    /// The columns outside the key. A delete has no value.
    Row,
}

impl ValueShape {
    pub fn of(schema: &AvroDecoder) -> Self {
        match schema.name() {
            (_, name) if name.starts_with("Envelope") => Self::Envelope,
            _ if schema.has_field(OP_FIELD) => Self::FullRow,
            _ => Self::Row,
        }
    }

    pub fn format(self) -> Format {
        if self == Self::Envelope { Format::Debezium } else { Format::Flat }
    }
}

/// Where a delete stands in the stream.
pub struct Deletion<'a> {
    pub context: &'a SinkContext,
    pub table: &'a TableName,
    pub batch: &'a Batch,
}

impl Deletion<'_> {
    /// Appends the datum for the decoded `key`, under a schema that is not of [`ValueShape::Row`].
    pub fn write(&self, key: Avro, schema: &AvroDecoder, out: &mut Vec<u8>) -> Result<(), String> {
        let Avro::Record(mut columns) = key else { return Err("its key is not a record".into()) };
        if ValueShape::of(schema) == ValueShape::Envelope {
            return schema.write_sparse(&self.envelope(columns), out);
        }
        // It sorts after all that was sent, and before the batch's own rows, which count from 1.
        let order = self.batch.transactions.first().map_or((self.batch.mark.order, u64::MAX), |it| (it.order, 0));
        let position = String::from_utf8_lossy(&position(order.0, order.1, 0)).into_owned();
        columns.extend([(OP_FIELD.into(), text("d")), (POSITION_FIELD.into(), Avro::String(position))]);
        schema.write_sparse(&Avro::Record(columns), out)
    }

    fn envelope(&self, key: Vec<(String, Avro)>) -> Avro {
        let now = nanos_since_1970();
        let times =
            || [("ts_ms", now / 1_000_000), ("ts_us", now / 1000), ("ts_ns", now)].map(|(at, it)| (at, Avro::Long(it)));
        let row_id = key.iter().find(|(name, _)| name == ROW_ID_FIELD).map_or(Avro::Null, |(_, it)| it.clone());
        let source = [
            ("version", text(env!("CARGO_PKG_VERSION"))),
            ("connector", text("oracle")),
            ("name", text(&self.context.pipeline)),
            ("snapshot", text("false")),
            ("db", text(self.context.database_of(self.table))),
            ("schema", text(&self.table.owner)),
            ("table", text(&self.table.table)),
            ("scn", text(&self.batch.mark.complete_scn.to_string())),
            ("row_id", row_id),
        ];
        let source = record(source.into_iter().chain(times()));
        record([("before", Avro::Record(key)), ("source", source), ("op", text("d"))].into_iter().chain(times()))
    }
}

fn text(text: &str) -> Avro {
    Avro::String(text.to_owned())
}

fn record(fields: impl Iterator<Item = (&'static str, Avro)>) -> Avro {
    Avro::Record(fields.map(|(name, value)| (name.to_owned(), value)).collect())
}
