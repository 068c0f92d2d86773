//! One output table, compiled: its schemas, and for each field whether it is copied from the input or written anew.

use std::sync::{Arc, OnceLock};

use orefine_model::{Column, Error, Result, Table};
use serde_json::Value as Json;

use super::column::InputField;
use super::envelope::EnvelopePart;
use super::input_table::InputTable;
use crate::avro::{self, AvroDecoder, Schema, names as references};
use crate::format::layout::{FieldRole, choose_wire, field_of};
use crate::format::wire::{Defined, Field};
use crate::format::{FormatSettings, Stream, StreamContent, key_columns, names};
use crate::{codes, topic};

/// The fields of `source` in which MySQL's and Oracle's connectors can give the text of the statement.
const STATEMENT_FIELDS: [&str; 2] = ["query", "redo_sql"];

/// Where a table's records go unless a plugin routes them, and their schemas.
#[derive(Clone)]
pub struct OutputSchemas {
    pub table: Arc<Table>,
    pub topic: String,
    pub(crate) key: Option<Arc<Schema>>,
    pub(crate) value: Arc<Schema>,
}

impl OutputSchemas {
    pub(crate) fn to_stream(&self, topic: &str) -> Stream {
        Stream::new(topic.to_owned(), StreamContent::Rows(self.table.clone()), self.key.clone(), self.value.clone())
    }
}

pub struct OutputLayout {
    pub schemas: OutputSchemas,
    pub key: Vec<OutputField>,
    pub row: Vec<OutputField>,
    /// Whether the key has the input's fields, as they are.
    pub keeps_key: bool,
    /// Parallel to the fields of the envelope and of its `source`: what takes the place of the input's bytes.
    pub envelope_edits: Vec<Option<Vec<u8>>>,
    pub source_edits: Vec<Option<Vec<u8>>>,
    /// Made at the first key change.
    pub key_decoder: OnceLock<Result<AvroDecoder, String>>,
}

pub enum OutputField {
    /// The index of a field in the input's row, or in its key.
    FromRow(usize),
    FromKey(usize),
    Written {
        field: Box<Field>,
        /// NULL or zero, encoded, for an image in which the input had no value either.
        filler: Vec<u8>,
    },
}

impl OutputLayout {
    pub fn new(settings: &FormatSettings, input: &InputTable, output: &Arc<Table>) -> Result<Self> {
        let topic = topic::of_table(&settings.config.topic, &settings.context, &output.name);
        if let Some(objection) = topic::objection(&topic) {
            let cause = format!("the name of the topic `{topic}` {objection}");
            return Err(Error::new(codes::TOPIC_UNFIT, cause).with_remedy("change `sink.topic`"));
        }
        let builder = LayoutBuilder { settings, input, output };
        let is_in_row = |&index: &usize| builder.source_of(index).is_none_or(|source| source < input.columns.row.len());
        let (row, row_schemas) = builder.fields((0..output.columns.len()).filter(is_in_row), FieldRole::Value)?;
        let (key, key_schemas) = builder.fields(key_columns(&settings.config, output)?, FieldRole::Key)?;
        let envelope = &input.envelope;
        let is_same = |schemas: &[Json], fields: &[InputField]| {
            !output.id.is_output() && schemas.iter().eq(fields.iter().map(|field| &field.schema))
        };
        let keeps_key =
            is_same(&key_schemas, &envelope.key_fields) && key.iter().all(|it| matches!(it, OutputField::FromKey(_)));
        let value = match is_same(&row_schemas, &envelope.row_fields) {
            true => Schema::as_registered(&envelope.value_json, &envelope.value.text),
            false => builder.value_schema(row_schemas),
        };
        let key_schema = match (&envelope.key, &envelope.key_json) {
            (Some(key), Some(json)) if keeps_key => Some(Schema::as_registered(json, &key.text)),
            _ => (!key.is_empty()).then(|| builder.key_schema(key_schemas)),
        };
        Ok(Self {
            schemas: OutputSchemas {
                table: output.clone(),
                topic,
                key: key_schema.map(Arc::new),
                value: Arc::new(value),
            },
            envelope_edits: builder.envelope_edits()?,
            source_edits: builder.source_edits()?,
            key_decoder: OnceLock::new(),
            key,
            row,
            keeps_key,
        })
    }
}

struct LayoutBuilder<'a> {
    settings: &'a FormatSettings,
    input: &'a InputTable,
    output: &'a Table,
}

impl LayoutBuilder<'_> {
    /// The index in the input table of one of the output's columns, unless a plugin has made that.
    fn source_of(&self, index: usize) -> Option<usize> {
        let (id, source) = (self.output.columns[index].id, &self.input.usage.table);
        source.columns.iter().position(|column| column.id == id).filter(|_| source.id == self.output.id)
    }

    fn fields(
        &self,
        columns: impl IntoIterator<Item = usize>,
        role: FieldRole,
    ) -> Result<(Vec<OutputField>, Vec<Json>)> {
        let columns: Vec<_> = columns.into_iter().collect();
        let (fields, schemas): (_, Vec<_>) =
            columns.iter().map(|&index| self.field(index, role)).collect::<Result<_>>()?;
        let names = schemas.iter().map(|schema| schema["name"].as_str().unwrap_or_default());
        names::ensure_distinct(columns.iter().map(|&index| self.output.columns[index].name.as_str()).zip(names))?;
        Ok((fields, schemas))
    }

    fn field(&self, index: usize, role: FieldRole) -> Result<(OutputField, Json)> {
        let (column, input) = (&self.output.columns[index], self.input);
        let Some(source) = self.source_of(index) else { return self.written(index, None, role) };
        if input.usage.written.contains(&column.id) {
            return self.written(index, Some(source), role);
        }
        let (copied, field) = match input.key_places[source].filter(|_| role == FieldRole::Key) {
            Some(place) => (OutputField::FromKey(place), &input.columns.key[place].field),
            None => (OutputField::FromRow(source), &input.columns.row[source].field),
        };
        let mut schema = field.schema.clone();
        if column.name != field.name {
            schema["name"] = names::avro_name(&column.name, self.settings.adjustment()).into();
        }
        Ok((copied, schema))
    }

    /// A rewritten column keeps its Avro type unless the plugin changed the column's type. It loses its default, which
    /// would reveal an unmasked value, and any logical type such as UUID, which the new values may not fit.
    fn written(&self, index: usize, source: Option<usize>, role: FieldRole) -> Result<(OutputField, Json)> {
        let column = &self.output.columns[index];
        let wire = match source.map(|source| self.input.column(source)).filter(|it| it.data_type == column.data_type) {
            Some(source) => (source.wire.clone(), self.settings.config.inexact),
            None => choose_wire(self.settings, self.output, column, role)?,
        };
        let mut field = field_of(self.settings, &Column { default: None, ..column.clone() }, index, role, wire);
        field.may_be_missing = field.holds_marker();
        let schema = field.schema(&format!("{}.Value", self.namespace()), &mut Defined::default());
        let filler = if field.nullable { vec![0] } else { field.encode_stand_in("") };
        Ok((OutputField::Written { field: Box::new(field), filler }, schema))
    }

    /// The namespace of the input's schemas. A table that a plugin makes gets a namespace inside it.
    fn namespace(&self) -> String {
        let of_input = self.input.envelope.value_json["namespace"].as_str().unwrap_or_default();
        match self.output.id.is_output() {
            true => format!("{of_input}.{}", names::avro_name(&self.output.name.table, self.settings.adjustment())),
            false => of_input.to_owned(),
        }
    }

    fn value_schema(&self, row_fields: Vec<Json>) -> Schema {
        let mut json = self.input.envelope.value_json.clone();
        self.rename(&mut json);
        for (index, (field, part)) in self.input.envelope.fields.iter().enumerate() {
            if let (EnvelopePart::Before | EnvelopePart::After, Some(branch)) = (part, field.value_branch) {
                let row = &mut json["fields"][index]["type"][usize::from(branch / 2)];
                row["fields"] = row_fields.clone().into();
                self.rename(row);
            }
        }
        finished(json)
    }

    fn key_schema(&self, fields: Vec<Json>) -> Schema {
        let new = || avro::record(&self.namespace(), "Key", Vec::new(), None);
        let mut json = self.input.envelope.key_json.clone().unwrap_or_else(new);
        json["fields"] = fields.into();
        self.rename(&mut json);
        finished(json)
    }

    fn rename(&self, record: &mut Json) {
        if self.output.id.is_output() {
            let namespace = self.namespace();
            record["connect.name"] = format!("{namespace}.{}", record["name"].as_str().unwrap_or_default()).into();
            record["namespace"] = namespace.into();
        }
    }

    /// A field that a transform has added to the envelope could hold any of the row's values.
    fn envelope_edits(&self) -> Result<Vec<Option<Vec<u8>>>> {
        let is_cleared = |part: EnvelopePart| part == EnvelopePart::Unknown && self.input.usage.hides_statements;
        self.input
            .envelope
            .fields
            .iter()
            .map(|(field, part)| is_cleared(*part).then(|| cleared(field)).transpose())
            .collect()
    }

    fn source_edits(&self) -> Result<Vec<Option<Vec<u8>>>> {
        let (envelope, usage) = (&self.input.envelope, &self.input.usage);
        let edit = |(index, field): (usize, &InputField)| {
            let is_cleared = (usage.hides_statements && STATEMENT_FIELDS.contains(&field.name.as_str()))
                || (usage.hides_user && envelope.user_field() == Some(index));
            let is_renamed = self.output.id.is_output() && envelope.table_field() == Some(index);
            match is_cleared {
                true => cleared(field).map(Some),
                false => Ok(field.encode_text(&self.output.name.table).filter(|_| is_renamed)),
            }
        };
        envelope.source_fields.iter().enumerate().map(edit).collect()
    }
}

fn finished(mut json: Json) -> Schema {
    references::refer_to_repeats(&mut json);
    Schema::new(&json)
}

/// The field as NULL, or else as an empty text.
fn cleared(field: &InputField) -> Result<Vec<u8>> {
    field.null.map(|null| vec![null]).or_else(|| field.encode_text("")).ok_or_else(|| {
        let cause = format!("the envelope's field `{}` may hold what a plugin hides, and cannot be NULL", field.name);
        Error::new(codes::SETTING_DOES_NOT_FIT, cause).with_remedy("have the transform that adds it make it optional")
    })
}
