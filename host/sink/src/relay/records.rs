//! Kafka records whose bytes share one buffer, so that they cross between threads cheaply.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {}, partition {}", self.topic, self.number)
    }
}

/// A header's name and value.
pub type KafkaHeader<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
    headers: Vec<(Range<usize>, Option<Range<usize>>)>,
    entries: Vec<RecordEntry>,
}

struct RecordEntry {
    partition: Arc<Partition>,
    offset: i64,
    timestamp: Option<i64>,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    previous_value: Option<Range<usize>>,
    headers: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct KafkaRecord<'a> {
    pub partition: &'a Arc<Partition>,
    /// An output record has the offset of the input record that it was made from.
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    /// For a tombstone, the value of the record just before it in its partition, if that has the same key.
    pub previous_value: Option<&'a [u8]>,
}

impl KafkaRecord<'_> {
    pub fn place(&self) -> String {
        format!("{}, offset {}", self.partition, self.offset)
    }
}

impl Records {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn topic_of(&self, index: usize) -> &str {
        &self.entries[index].partition.topic
    }

    /// Whether one of the first `count` records has this partition number and offset.
    pub fn has_before(&self, count: usize, place: (i32, i64)) -> bool {
        self.entries[..count].iter().any(|entry| (entry.partition.number, entry.offset) == place)
    }

    /// The bytes of all keys, values and headers.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn push<'a>(&mut self, record: KafkaRecord<'_>, headers: impl Iterator<Item = KafkaHeader<'a>>) {
        let mut store = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        let first_header = self.headers.len();
        self.headers.extend(headers.map(|(name, value)| (store(name), value.map(&mut store))));
        let [key, value, previous_value] =
            [record.key, record.value, record.previous_value].map(|it| it.map(&mut store));
        let (partition, headers) = (record.partition.clone(), first_header..self.headers.len());
        let KafkaRecord { offset, timestamp, .. } = record;
        self.entries.push(RecordEntry { partition, offset, timestamp, key, value, previous_value, headers });
    }

    pub(crate) fn truncate(&mut self, count: usize) {
        self.entries.truncate(count);
    }

    pub fn get(&self, index: usize) -> KafkaRecord<'_> {
        let RecordEntry { partition, offset, timestamp, key, value, previous_value, .. } = &self.entries[index];
        let [key, value, previous_value] = [key, value, previous_value].map(|range| self.slice(range));
        KafkaRecord { partition, offset: *offset, timestamp: *timestamp, key, value, previous_value }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = KafkaRecord<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(crate) fn headers(&self, index: usize) -> impl Iterator<Item = KafkaHeader<'_>> {
        let headers = self.headers[self.entries[index].headers.clone()].iter();
        headers.map(|(name, value)| (&self.bytes[name.clone()], self.slice(value)))
    }

    fn slice(&self, range: &Option<Range<usize>>) -> Option<&[u8]> {
        range.clone().map(|range| &self.bytes[range])
    }
}
