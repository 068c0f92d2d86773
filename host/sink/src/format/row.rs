//! One change on its way out: what both formats do with it, and how they say that it cannot go.

use orefine_model::settings::Size;
use orefine_model::{Block, Cell, Change, ColumnData, Error, Result, RowId, Transaction, Value};

use super::field::{Image, write_record};
use super::layout::{Key, RecordLayout};
use super::stream::{Headers, Output, Record, Stream};
use super::value::EncodeError;
use super::wire::Field;
use crate::avro::AvroDecoder;
use crate::avro::binary::AvroWrite;
use crate::codes;

pub struct SourceRow<'a> {
    pub change: &'a Change,
    pub transaction: &'a Transaction,
    pub block: &'a Block,
    pub layout: &'a RecordLayout,
    pub stream: &'a Stream,
    pub stream_index: usize,
}

/// A change's encoded keys. One is empty if the change lacks that image, or the table a key.
#[derive(Default)]
pub struct Keys {
    pub old: Vec<u8>,
    pub new: Vec<u8>,
    has_old: bool,
    has_new: bool,
}

impl Keys {
    pub fn before(&self) -> Option<&[u8]> {
        self.has_old.then_some(&self.old)
    }

    pub fn after(&self) -> Option<&[u8]> {
        self.has_new.then_some(&self.new)
    }

    pub fn differ(&self) -> bool {
        self.has_old && self.has_new && self.old != self.new
    }
}

impl SourceRow<'_> {
    pub fn write_keys(&self, keys: &mut Keys) -> Result<()> {
        keys.has_old = self.write_key(self.change.before, &mut keys.old)?;
        keys.has_new = self.write_key(self.change.after, &mut keys.new)?;
        Ok(())
    }

    fn write_key(&self, image: Option<u32>, out: &mut Vec<u8>) -> Result<bool> {
        let Some(image) = image else { return Ok(false) };
        out.clear();
        out.extend_from_slice(&self.stream.key_frame);
        match &self.layout.key {
            Key::Null => return Ok(false),
            Key::Columns(fields) => self.write_fields(fields, image, Image::Key, out)?,
            Key::RowId => out.bytes(self.row_id()?.as_bytes()),
        }
        Ok(true)
    }

    pub fn row_id(&self) -> Result<RowId> {
        self.change.row_id.filter(|row_id| !row_id.is_placeholder()).ok_or_else(|| {
            let error =
                Error::new(codes::NOT_IN_REDO, "the table is keyed by ROWID, and redo has none for this change");
            self.placed(error.with_remedy(r#"give the table a [[sink.key]], or set `sink.keyless = "null"`"#))
        })
    }

    pub fn start_value(&self, out: &mut Vec<u8>) {
        out.clear();
        out.extend_from_slice(&self.stream.value_frame);
    }

    #[inline]
    pub fn write_image(&self, image: u32, kind: Image, out: &mut Vec<u8>) -> Result<()> {
        self.write_fields(&self.layout.fields, image, kind, out)
    }

    fn write_fields(&self, fields: &[Field], image: u32, kind: Image, out: &mut Vec<u8>) -> Result<()> {
        write_record(fields, &self.block.columns, (image as usize, kind), self.stream.limit, out)
            .map_err(|(field, misfit)| self.explain(field, misfit, kind))
    }

    /// An encoded key as JSON, for the headers of a key change.
    pub fn key_text(&self, key: &[u8]) -> Result<Vec<u8>> {
        let schema = self.layout.key_schema.as_ref().map_or("null", |schema| &schema.text);
        let decoder = self.layout.key_decoder.get_or_init(|| AvroDecoder::new(schema, "")).as_ref();
        let text = decoder.map_err(String::clone).and_then(|it| it.header_text(&key[self.stream.key_frame.len()..]));
        let unreadable = |cause| Error::new(codes::RECORD_UNREADABLE, format!("a key cannot be read back: {cause}"));
        Ok(text.map_err(unreadable)?.into_bytes())
    }

    #[inline]
    pub fn send(
        &self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: Headers<'_>,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let of_plugins = self.change.routing.as_ref().map_or(&[][..], |routing| &routing.headers);
        let headers = Headers { of_plugins, ..headers };
        let record = Record { topic: &self.stream.topic, key, value, headers, stream: self.stream_index };
        if record.size() > self.stream.limit { Err(self.too_large()) } else { out(&record) }
    }

    #[cold]
    fn explain(&self, field: &Field, misfit: EncodeError, kind: Image) -> Error {
        let column = &self.layout.table.columns[field.column];
        let (name, source, wire) = (&column.name, &column.data_type, &field.wire);
        let does_not_fit = |what: &str, setting: &str| {
            let rounding =
                if kind == Image::Key { String::new() } else { format!(r#", or set `sink.inexact = "{setting}"`"#) };
            Error::new(codes::VALUE_DOES_NOT_FIT, format!("a value of `{name}` ({source}) {what} {wire}")).with_remedy(
                format!(r#"add a [[sink.override]] with `columns = ["{name}"]` and a wider `type`, such as "string"{rounding}"#),
            )
        };
        self.placed(match misfit {
            EncodeError::TooLarge => return self.too_large(),
            EncodeError::Unreadable(error) => error,
            EncodeError::TooPrecise => does_not_fit("has more digits than fit in", "round"),
            EncodeError::OutOfRange => does_not_fit("lies outside the range of", "clamp"),
            EncodeError::Null => {
                let remedy = if kind == Image::Key {
                    "choose another [[sink.key]]"
                } else {
                    "set `sink.optional_fields = true`"
                };
                Error::new(codes::VALUE_DOES_NOT_FIT, format!("`{name}` is NULL, and its field is required"))
                    .with_remedy(remedy)
            }
            EncodeError::NotInRedo => self.not_in_redo(name, kind),
        })
    }

    fn not_in_redo(&self, column: &str, kind: Image) -> Error {
        let name = &self.layout.table.name;
        let parts = [&name.owner, &name.table].into_iter().filter(|part| !part.is_empty());
        let quoted = parts.map(|part| format!("\"{}\"", part.replace('"', "\"\""))).collect::<Vec<_>>().join(".");
        let role = if kind == Image::Key { "the key column" } else { "the column" };
        Error::new(codes::NOT_IN_REDO, format!("redo lacks {role} `{column}`, and Avro cannot tell that from NULL"))
            .with_remedy(format!(
                "add supplemental logging: ALTER TABLE {quoted} ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS;"
            ))
    }

    #[cold]
    fn too_large(&self) -> Error {
        let images = || [self.change.before, self.change.after].into_iter().flatten();
        let size_of = |data: &ColumnData| images().map(|image| size(data.cell(image as usize))).max().unwrap_or(0);
        let columns = self.layout.table.columns.iter().zip(&self.block.columns);
        let (name, size) =
            columns.map(|(column, data)| (&*column.name, size_of(data))).max_by_key(|it| it.1).unwrap_or_default();
        let cause = format!("a record is too large: its largest column, `{name}`, holds {size} bytes ({})", Size(size));
        self.placed(Error::new(codes::RECORD_TOO_LARGE, cause).with_remedy(
            "put the column through the `lob-offload` plugin, or raise the limits: for Kafka, `message.max.bytes` in \
             [sink.kafka.properties], the topic's `max.message.bytes` and the broker's `message.max.bytes` and \
             `replica.fetch.max.bytes`; for files, `sink.files.max_record_size`",
        ))
    }

    fn placed(&self, error: Error) -> Error {
        let error = if self.transaction.id.is_some() { error.at(self.change.place) } else { error.at("snapshot") };
        error.at(format_args!("SCN {}", self.change.scn)).in_table(&self.layout.table.name)
    }
}

fn size(cell: Cell<'_>) -> u64 {
    match cell {
        Cell::Value(Value::Text(text) | Value::Number(text)) => text.len() as u64,
        Cell::Value(Value::Bytes(bytes)) => bytes.len() as u64,
        Cell::Value(Value::Lob(lob)) => lob.size(),
        Cell::Value(Value::Record(fields, image)) => fields.iter().map(|field| size(field.cell(image))).sum(),
        _ => 0,
    }
}
