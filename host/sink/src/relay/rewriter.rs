//! What has come out of the plugins, as records in the form of the input.

use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::{Batch, Block, Cell, Change, Error, Op, Result, Side};

use super::envelope::{EnvelopePart, RecordView};
use super::event::{EventKind, InputEvent};
use super::headers::{HeaderRules, NEW_KEY, OLD_KEY};
use super::input_table::InputTable;
use super::output_layout::{OutputField, OutputLayout, OutputSchemas};
use super::reader::{DecodedRecords, RecordFault, RecordReader};
use super::records::{KafkaHeader, KafkaRecord, Partition, Records};
use crate::avro::AvroDecoder;
use crate::avro::binary::AvroWrite;
use crate::codes;
use crate::format::field::Image;
use crate::format::value::EncodeError;
use crate::kafka::partition_of;

/// A topic that is ready for records of one pair of schemas.
pub struct OutputStream {
    /// Those that keys are spread over.
    pub(crate) partitions: Vec<Arc<Partition>>,
    pub(crate) key_frame: Vec<u8>,
    pub(crate) value_frame: Vec<u8>,
    /// The most bytes that a record's key, value and headers may have.
    pub(crate) limit: usize,
}

/// Readies a topic for schemas. It is also given the input topic that their records come from.
pub type OpenStream<'a> = dyn FnMut(&str, &OutputSchemas, &str) -> Result<OutputStream> + 'a;

#[derive(Default)]
pub struct Rewriter {
    /// By the indexes of the input table and of its layout, and then by topic.
    streams: HashMap<(usize, usize), HashMap<String, OutputStream>>,
    buffers: Buffers,
}

#[derive(Default)]
struct Buffers {
    old_key: Vec<u8>,
    new_key: Vec<u8>,
    value: Vec<u8>,
    /// The text for a header, with the index of the event that it is for.
    other_key: Option<(usize, Vec<u8>)>,
}

/// One change on its way out.
struct ChangeWriter<'a> {
    input: &'a Records,
    event: &'a InputEvent,
    view: RecordView<'a>,
    table: &'a InputTable,
    layout: &'a OutputLayout,
    stream: &'a OutputStream,
    change: &'a Change,
    block: &'a Block,
    reader: &'a RecordReader,
}

/// An image of the change: its number in the block, the image of the input that it was made from, and its use.
type ImageRef = (u32, Side, Image);

impl Rewriter {
    /// Makes the records for those of `input` that come before `fault`, or before a fault of its own.
    pub fn rewrite(
        &mut self,
        (reader, reading): (&RecordReader, &DecodedRecords),
        (input, batch): (&Records, &Batch),
        fault: &mut Option<RecordFault>,
        open: &mut OpenStream<'_>,
    ) -> Records {
        let mut output = Records::default();
        // The input record whose changes are being written, and how many output records came before it.
        let mut current = (0, 0);
        self.buffers.other_key = None;
        for change in &batch.changes {
            let event = &reading.events[change.transaction as usize];
            if fault.as_ref().is_some_and(|fault| fault.record <= event.record) {
                break;
            }
            if event.record != current.0 {
                current = (event.record, output.len());
            }
            let (table, block) = (&reader.tables[event.table], &batch.blocks[change.block as usize]);
            let (record, is_it) = (input.get(event.record), |it: &OutputLayout| it.schemas.table.id == block.table.id);
            let index = table.layouts.iter().position(is_it).expect("a table that has rows is not withheld");
            let layout = &table.layouts[index];
            let topic = change.routing.as_ref().and_then(|it| it.topic.as_ref()).unwrap_or(&layout.schemas.topic);
            let streams = self.streams.entry((event.table, index)).or_default();
            let mut write = || {
                if !streams.contains_key(topic) {
                    streams.insert(topic.clone(), open(topic, &layout.schemas, &record.partition.topic)?);
                }
                let (view, stream) = (event.view(&record, table, &reading.bounds), &streams[topic]);
                ChangeWriter { input, event, view, table, layout, stream, change, block, reader }
                    .write(&mut self.buffers, &mut output)
            };
            if let Err(error) = write() {
                output.truncate(current.1);
                *fault = Some(RecordFault {
                    record: event.record,
                    error: error.in_table(&block.table.name).at(record.place()),
                });
                break;
            }
        }
        output
    }
}

impl ChangeWriter<'_> {
    fn write(&self, buffers: &mut Buffers, output: &mut Records) -> Result<()> {
        let Buffers { old_key, new_key, value, other_key } = buffers;
        let Change { op, before, after, origins, transaction, .. } = *self.change;
        let before = before.map(|image| (image, origins.before, Image::Before));
        let after = after.map(|image| (image, origins.after, Image::After));
        let (old_key, new_key) = (self.key(before, old_key)?, self.key(after, new_key)?);
        let key = new_key.or(old_key);
        if self.event.other_key.is_some() {
            if !self.block.table.id.is_output() {
                *other_key =
                    key.map(|key| self.key_text(key)).transpose()?.map(|text| (transaction as usize + 1, text));
            }
            return Ok(());
        }
        let other_key =
            other_key.as_ref().filter(|(event, _)| *event == transaction as usize && !self.block.table.id.is_output());
        let mut send =
            |key, value, own_header| self.send((key, value), other_key.map(|(_, text)| &text[..]), own_header, output);
        match (old_key, new_key) {
            _ if self.event.kind != EventKind::Change && op == Op::Delete => send(key, None, None),
            // A plugin has made something else of the delete, such as a soft delete, which a tombstone would undo.
            _ if self.event.kind != EventKind::Change => Ok(()),
            (Some(old), Some(new)) if old != new => {
                let (old_text, new_text) = (self.key_text(old)?, self.key_text(new)?);
                let deletion = self.value(Op::Delete, before, None, value)?.to_vec();
                send(old_key, Some(&deletion), Some((NEW_KEY, Some(&new_text[..]))))?;
                send(old_key, None, Some((NEW_KEY, Some(&new_text))))?;
                send(new_key, Some(self.value(Op::Insert, None, after, value)?), Some((OLD_KEY, Some(&old_text))))
            }
            _ => {
                send(key, Some(self.value(op, before, after, value)?), None)?;
                // The input has a tombstone only for its own deletes.
                if op == Op::Delete && self.event.op != Op::Delete { send(key, None, None) } else { Ok(()) }
            }
        }
    }

    fn key<'b>(&self, image: Option<ImageRef>, out: &'b mut Vec<u8>) -> Result<Option<&'b [u8]>> {
        let Some((image, side, _)) = image.filter(|_| self.layout.schemas.key.is_some()) else { return Ok(None) };
        out.clone_from(&self.stream.key_frame);
        self.write_fields(&self.layout.key, (image, side, Image::Key), out).map(|()| Some(&out[..]))
    }

    fn value<'b>(
        &self,
        op: Op,
        before: Option<ImageRef>,
        after: Option<ImageRef>,
        out: &'b mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        out.clone_from(&self.stream.value_frame);
        let fields = self.table.envelope.fields.iter().zip(&self.layout.envelope_edits);
        for (index, ((field, part), edit)) in fields.enumerate() {
            // An old row that the input lacks is missing from the output too.
            let is_there = |&(_, side, _): &ImageRef| {
                side == Side::After || self.view.before.is_some() || self.block.table.id.is_output()
            };
            match (part, if *part == EnvelopePart::Before { before.filter(is_there) } else { after }) {
                (EnvelopePart::Before | EnvelopePart::After, None) => out.extend(field.null),
                (EnvelopePart::Before | EnvelopePart::After, Some(image)) => {
                    out.extend(field.value_branch);
                    self.write_fields(&self.layout.row, image, out)?;
                }
                (EnvelopePart::Op, _) => {
                    out.extend(field.value_branch);
                    out.bytes(op.letter().as_bytes());
                }
                (EnvelopePart::Source, _) if self.layout.source_edits.iter().any(Option::is_some) => {
                    for (index, edit) in self.layout.source_edits.iter().enumerate() {
                        out.extend_from_slice(edit.as_deref().unwrap_or_else(|| self.view.source.get(index)));
                    }
                }
                _ => out.extend_from_slice(edit.as_deref().unwrap_or_else(|| self.view.fields.get(index))),
            }
        }
        Ok(out)
    }

    fn write_fields(&self, fields: &[OutputField], (image, side, kind): ImageRef, out: &mut Vec<u8>) -> Result<()> {
        let full_image = self.event.full_image(&self.view, side);
        let copied = full_image.or(self.view.before.filter(|_| kind == Image::Before));
        for field in fields {
            match field {
                OutputField::FromKey(place) => out.extend_from_slice(self.view.key.get(*place)),
                OutputField::FromRow(index) => {
                    let copied = copied
                        .ok_or_else(|| self.misfit(&self.table.column(*index).field.name, EncodeError::NotInRedo))?;
                    out.extend_from_slice(copied.get(*index));
                }
                OutputField::Written { field, filler } => match self.block.columns[field.column].cell(image as usize) {
                    Cell::NotInRedo if kind == Image::Before && full_image.is_none() => out.extend_from_slice(filler),
                    cell => field
                        .write(cell, kind, self.stream.limit, out)
                        .map_err(|misfit| self.misfit(&field.name, misfit))?,
                },
            }
        }
        Ok(())
    }

    /// A framed key as JSON, for the headers of a key change.
    fn key_text(&self, key: &[u8]) -> Result<Vec<u8>> {
        let schema = self.layout.schemas.key.as_ref().map_or("null", |schema| &schema.text);
        let decoder = self.layout.key_decoder.get_or_init(|| AvroDecoder::new(schema, "")).as_ref();
        let text = decoder.map_err(String::clone).and_then(|it| it.header_text(&key[self.stream.key_frame.len()..]));
        let unreadable = |cause| Error::new(codes::RECORD_UNREADABLE, format!("a key cannot be read back: {cause}"));
        Ok(text.map_err(unreadable)?.into_bytes())
    }

    fn send(
        &self,
        (key, value): (Option<&[u8]>, Option<&[u8]>),
        other_key: Option<&[u8]>,
        own_header: Option<KafkaHeader<'_>>,
        output: &mut Records,
    ) -> Result<()> {
        let (record, partitions) = (self.input.get(self.event.record), &self.stream.partitions);
        let count = partitions.len() as i32;
        // Records without a key keep their order by staying together.
        let partition =
            &partitions[key.map_or(record.partition.number % count, |key| partition_of(key, count)) as usize];
        let of_plugins = self.change.routing.as_ref().map_or(&[][..], |routing| &routing.headers);
        let rules = HeaderRules {
            table: self.table,
            view: &self.view,
            dropped: &self.reader.relay.source.drop_headers,
            other_key,
        };
        let is_replaced = |name: &[u8]| of_plugins.iter().any(|(own, _)| own.as_bytes() == name);
        let of_input = self.input.headers(self.event.record).filter(|(name, _)| !is_replaced(name));
        let headers = (own_header.into_iter())
            .chain(of_input.filter_map(|header| rules.apply(header)))
            .chain(of_plugins.iter().map(|(name, value)| (name.as_bytes(), Some(&value[..]))));
        let size_before = output.size();
        output.push(KafkaRecord { partition, key, value, previous_value: None, ..record }, headers);
        if output.size() - size_before > self.stream.limit {
            Err(self.misfit("", EncodeError::TooLarge))
        } else {
            Ok(())
        }
    }

    #[cold]
    fn misfit(&self, field: &str, misfit: EncodeError) -> Error {
        let unfit = |what: &str, remedy: &str| {
            Error::new(codes::VALUE_DOES_NOT_FIT, format!("a value that a plugin gave `{field}` {what}"))
                .with_remedy(remedy)
        };
        match misfit {
            EncodeError::Unreadable(error) => error,
            EncodeError::TooPrecise => {
                unfit("has more digits than its type in the input", r#"set `sink.inexact = "round"`"#)
            }
            EncodeError::OutOfRange => unfit("lies outside its type in the input", r#"set `sink.inexact = "clamp"`"#),
            EncodeError::Null => unfit("is NULL, and the field is required", "have the plugin declare it as optional"),
            EncodeError::NotInRedo => {
                Error::new(codes::NOT_IN_REDO, format!("a record needs `{field}`, and the input has no value for it"))
                    .with_remedy("have the source log whole rows, as PostgreSQL does under REPLICA IDENTITY FULL")
            }
            EncodeError::TooLarge => Error::new(codes::RECORD_TOO_LARGE, "a record is too large").with_remedy(
                "raise `message.max.bytes` in [sink.kafka.properties], and the output topic's `max.message.bytes`",
            ),
        }
    }
}
