//! What the encoder puts out.

use std::sync::Arc;

use orefine_model::{Result, Table};

use crate::avro::Schema;

/// Takes each record. Its bytes are valid only during the call.
pub type Output<'a> = dyn FnMut(&Record<'_>) -> Result<()> + 'a;

pub struct Record<'a> {
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
    /// Index into the encoder's streams.
    pub(crate) stream: usize,
}

impl Record<'_> {
    /// The bytes of its key, value and headers.
    pub fn size(&self) -> usize {
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + headers
    }
}

#[derive(Clone, Copy, Default)]
pub struct Headers<'a> {
    /// On a key change, the key on its other side.
    pub(super) other_key: Option<(&'a str, &'a [u8])>,
    pub(super) of_format: &'a [(String, Vec<u8>)],
    pub(super) of_plugins: &'a [(String, Vec<u8>)],
}

impl<'a> Headers<'a> {
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
        let listed = self.of_format.iter().chain(self.of_plugins);
        self.other_key.into_iter().chain(listed.map(|(name, value)| (name.as_str(), value.as_slice())))
    }
}

/// Records of one pair of schemas on their way to one topic.
pub(crate) struct Stream {
    pub topic: String,
    pub content: StreamContent,
    pub key_schema: Option<Arc<Schema>>,
    pub value_schema: Arc<Schema>,
    pub has_null_keys: bool,
    /// What precedes each key and value, and how large a record may be. The sink sets these.
    pub key_frame: Vec<u8>,
    pub value_frame: Vec<u8>,
    pub limit: usize,
}

pub(crate) enum StreamContent {
    Rows(Arc<Table>),
    Transactions,
    Heartbeats,
}

impl Stream {
    pub fn new(topic: String, content: StreamContent, key: Option<Arc<Schema>>, value: Arc<Schema>) -> Self {
        Self {
            topic,
            content,
            has_null_keys: key.is_none(),
            key_schema: key,
            value_schema: value,
            key_frame: confluent_frame(0),
            value_frame: confluent_frame(0),
            limit: usize::MAX,
        }
    }

    pub fn table(&self) -> Option<&Arc<Table>> {
        match &self.content {
            StreamContent::Rows(table) => Some(table),
            StreamContent::Transactions | StreamContent::Heartbeats => None,
        }
    }
}

pub(crate) fn confluent_frame(schema_id: u32) -> Vec<u8> {
    [&[0], &schema_id.to_be_bytes()[..]].concat()
}
