//! A pair of key and value schemas in Debezium's envelope, and where the fields of a record lie.

use orefine_model::{Op, TableName};
use serde_json::Value as Json;

use super::column::InputField;
use crate::avro::names;

/// The fields of an envelope that are known to hold no row values, beside the images.
const HARMLESS_FIELDS: [&str; 4] = ["ts_ms", "ts_us", "ts_ns", "transaction"];
/// These connectors give a delete the whole old row.
const CONNECTORS_WITH_FULL_DELETES: [&str; 5] = ["oracle", "mysql", "mariadb", "sqlserver", "db2"];

/// A schema as it is registered, and as a record names it.
#[derive(Clone)]
pub struct FramedSchema {
    pub frame: Vec<u8>,
    pub text: String,
}

pub struct Envelope {
    pub value: FramedSchema,
    pub key: Option<FramedSchema>,
    /// The two schemas, with their references inlined.
    pub value_json: Json,
    pub key_json: Option<Json>,
    pub fields: Vec<(InputField, EnvelopePart)>,
    pub row_fields: Vec<InputField>,
    pub source_fields: Vec<InputField>,
    pub key_fields: Vec<InputField>,
    op: usize,
    source: SourceIndexes,
}

/// What a field of the envelope holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EnvelopePart {
    Before,
    After,
    Source,
    Op,
    Harmless,
    Unknown,
}

/// Indexes into the fields of `source`, which differ from connector to connector.
struct SourceIndexes {
    connector: Option<usize>,
    database: Option<usize>,
    schema: Option<usize>,
    table: Option<usize>,
    time: Option<usize>,
    position: Option<usize>,
    commit_position: Option<usize>,
    transaction: Option<usize>,
    user: Option<usize>,
}

/// Where a record's bounds begin in a list of them, and which images it has.
#[derive(Clone, Copy)]
pub struct FieldBounds {
    first_bound: usize,
    pub has_before: bool,
    has_after: bool,
}

/// The encoded fields of one record.
#[derive(Clone, Copy)]
pub struct EncodedFields<'a> {
    bytes: &'a [u8],
    /// Where each field begins, and where the last one ends.
    bounds: &'a [u32],
}

/// A key and a value, taken apart.
#[derive(Clone, Copy)]
pub struct RecordView<'a> {
    envelope: &'a Envelope,
    pub fields: EncodedFields<'a>,
    pub before: Option<EncodedFields<'a>>,
    pub after: Option<EncodedFields<'a>>,
    pub source: EncodedFields<'a>,
    pub key: EncodedFields<'a>,
}

impl<'a> EncodedFields<'a> {
    #[inline]
    pub fn get(&self, index: usize) -> &'a [u8] {
        &self.bytes[self.bounds[index] as usize..self.bounds[index + 1] as usize]
    }
}

impl Envelope {
    /// The error continues "the record …".
    pub fn new(key: Option<FramedSchema>, value: FramedSchema) -> Result<Self, String> {
        let parse = |schema: &FramedSchema| {
            let json = serde_json::from_str(&schema.text).map_err(|_| "has a schema that is not Avro".to_owned())?;
            names::inline_references(&json).map_err(|cause| format!("has a schema that cannot be used: {cause}"))
        };
        let (value_json, key_json) = (parse(&value)?, key.as_ref().map(parse).transpose()?);
        let not_an_envelope = |why: &str| format!("is not in Debezium's envelope: {why}");
        let fields =
            InputField::all_of(&value_json).ok_or_else(|| not_an_envelope("its value is not an Avro record"))?;
        let place = |name: &str| {
            let place = fields.iter().position(|field| field.name == name);
            place.ok_or_else(|| not_an_envelope(&format!("it has no field `{name}`")))
        };
        let (before, after) = (&fields[place("before")?], &fields[place("after")?]);
        let (source, op) = (&fields[place("source")?], place("op")?);
        let are_alike =
            before.value_branch.and(after.value_branch).is_some() && before.value_type() == after.value_type();
        let row_fields = InputField::all_of(after.value_type()).filter(|fields| are_alike && !fields.is_empty());
        let row_fields =
            row_fields.ok_or_else(|| not_an_envelope("`before` and `after` are not optional rows of one type"))?;
        let source_fields = InputField::all_of(&source.schema["type"]).filter(|_| fields[op].primitive() == "string");
        let source_fields = source_fields.ok_or_else(|| not_an_envelope("`source` or `op` has another type"))?;
        let key_fields = key_json.as_ref().map_or(Some(Vec::new()), InputField::all_of);
        Ok(Self {
            key_fields: key_fields.ok_or_else(|| not_an_envelope("its key is not an Avro record"))?,
            source: SourceIndexes::new(&source_fields),
            fields: fields.iter().map(|field| (field.clone(), EnvelopePart::of(&field.name))).collect(),
            value,
            key,
            value_json,
            key_json,
            row_fields,
            source_fields,
            op,
        })
    }

    /// Appends the bounds of a key's and a value's fields. Without a value, there are no images, and no `source`.
    /// `None` if the bytes do not match the schemas.
    pub fn locate(&self, key: &[u8], value: Option<&[u8]>, bounds: &mut Vec<u32>) -> Option<FieldBounds> {
        let mut location = FieldBounds { first_bound: bounds.len(), has_before: false, has_after: false };
        let lengths = self.bound_counts();
        bounds.resize(location.first_bound + lengths.iter().sum::<usize>(), 0);
        let mut rest = &mut bounds[location.first_bound..];
        let [of_envelope, of_before, of_after, of_source, of_key] =
            lengths.map(|length| rest.split_off_mut(..length).expect("the lengths add up"));
        let mut unread = key;
        skip_fields(&self.key_fields, key, &mut unread, of_key).filter(|()| unread.is_empty())?;

        let Some(value) = value else { return Some(location) };
        unread = value;
        for ((field, part), end) in self.fields.iter().zip(&mut of_envelope[1..]) {
            let mut skip_image = |bounds: &mut [u32]| match Some(*unread.split_off_first()?) {
                branch if branch == field.null => Some(false),
                branch if branch == field.value_branch => {
                    skip_fields(&self.row_fields, value, &mut unread, bounds).map(|()| true)
                }
                _ => None,
            };
            match part {
                EnvelopePart::Before => location.has_before = skip_image(of_before)?,
                EnvelopePart::After => location.has_after = skip_image(of_after)?,
                EnvelopePart::Source => skip_fields(&self.source_fields, value, &mut unread, of_source)?,
                _ => field.shape.skip(&mut unread)?,
            }
            *end = (value.len() - unread.len()) as u32;
        }
        unread.is_empty().then_some(location)
    }

    /// Takes what was given to [`Self::locate`], and what that made of it.
    pub fn view<'a>(
        &'a self,
        key: &'a [u8],
        value: Option<&'a [u8]>,
        location: FieldBounds,
        bounds: &'a [u32],
    ) -> RecordView<'a> {
        let mut rest = &bounds[location.first_bound..];
        let [counts @ .., _] = self.bound_counts();
        let [fields, before, after, source] = counts.map(|length| EncodedFields {
            bytes: value.unwrap_or_default(),
            bounds: rest.split_off(..length).expect("the record was located"),
        });
        let (before, after) = (location.has_before.then_some(before), location.has_after.then_some(after));
        RecordView { envelope: self, fields, before, after, source, key: EncodedFields { bytes: key, bounds: rest } }
    }

    fn bound_counts(&self) -> [usize; 5] {
        let row = self.row_fields.len();
        [self.fields.len(), row, row, self.source_fields.len(), self.key_fields.len()].map(|count| count + 1)
    }

    /// The index of `source.table`.
    pub fn table_field(&self) -> Option<usize> {
        self.source.table
    }

    /// The index of `source.user_name`.
    pub fn user_field(&self) -> Option<usize> {
        self.source.user
    }
}

#[inline]
fn skip_fields(fields: &[InputField], whole: &[u8], unread: &mut &[u8], bounds: &mut [u32]) -> Option<()> {
    bounds[0] = (whole.len() - unread.len()) as u32;
    for (field, end) in fields.iter().zip(&mut bounds[1..]) {
        field.shape.skip(unread)?;
        *end = (whole.len() - unread.len()) as u32;
    }
    Some(())
}

impl EnvelopePart {
    fn of(name: &str) -> Self {
        match name {
            "before" => Self::Before,
            "after" => Self::After,
            "source" => Self::Source,
            "op" => Self::Op,
            _ if HARMLESS_FIELDS.contains(&name) => Self::Harmless,
            _ => Self::Unknown,
        }
    }
}

impl SourceIndexes {
    fn new(fields: &[InputField]) -> Self {
        let first = |names: &[&str]| names.iter().find_map(|name| fields.iter().position(|field| field.name == *name));
        Self {
            connector: first(&["connector"]),
            database: first(&["db"]),
            schema: first(&["schema", "keyspace"]),
            table: first(&["table"]),
            time: first(&["ts_ms"]),
            position: first(&["scn", "lsn"]),
            commit_position: first(&["commit_scn"]),
            transaction: first(&["txId"]),
            user: first(&["user_name"]),
        }
    }
}

impl<'a> RecordView<'a> {
    /// `None` if it is not one that changes rows, such as a PostgreSQL message.
    pub fn op(&self) -> Option<Op> {
        let index = self.envelope.op;
        let letter = self.envelope.fields[index].0.text(self.fields.get(index))?;
        [Op::Insert, Op::Update, Op::Delete, Op::Read, Op::Truncate].into_iter().find(|op| op.letter() == letter)
    }

    /// The encoded fields that name the table. They are cheaper to compare than names.
    pub fn table_fields(&self) -> [&'a [u8]; 3] {
        let SourceIndexes { database, schema, table, .. } = self.envelope.source;
        [database, schema, table].map(|index| index.map_or(&[][..], |index| self.source.get(index)))
    }

    /// A database that has no schemas, such as MySQL, is the table's owner.
    pub fn table_name(&self) -> Option<TableName> {
        let SourceIndexes { database, schema, table, .. } = self.envelope.source;
        let [database, schema, table] =
            [database, schema, table].map(|index| self.text(index).filter(|it| !it.is_empty()));
        let container = database.filter(|_| schema.is_some()).map(str::to_owned);
        Some(TableName { container, ..TableName::new(schema.or(database).unwrap_or_default(), table?) })
    }

    pub fn has_full_deletes(&self) -> bool {
        self.text(self.envelope.source.connector).is_some_and(|name| CONNECTORS_WITH_FULL_DELETES.contains(&name))
    }

    pub fn time(&self) -> Option<i64> {
        self.number(self.envelope.source.time)
    }

    /// The SCNs of the change and of its commit, or PostgreSQL's LSN, or else 0.
    pub fn positions(&self) -> (u64, u64) {
        let SourceIndexes { position, commit_position, .. } = self.envelope.source;
        let position = self.number(position).unwrap_or(0);
        (position as u64, self.number(commit_position).unwrap_or(position) as u64)
    }

    pub fn transaction(&self) -> Option<&'a str> {
        self.text(self.envelope.source.transaction)
    }

    pub fn user(&self) -> Option<&'a str> {
        self.text(self.envelope.source.user)
    }

    /// The fields are empty for a tombstone that has no delete before it.
    fn text(&self, index: Option<usize>) -> Option<&'a str> {
        self.envelope.source_fields[index?].text(self.source.get(index?))
    }

    fn number(&self, index: Option<usize>) -> Option<i64> {
        self.envelope.source_fields[index?].number(self.source.get(index?))
    }
}
