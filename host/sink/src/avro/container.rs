//! The framing of Avro container files. `apache-avro`'s writer takes no encoded records, and respells the schema.

use std::io;

use apache_avro::Codec;

use super::Schema;
use super::binary::AvroWrite;
use crate::config::Compression;

pub struct Container {
    codec: Codec,
    sync_marker: [u8; 16],
}

impl Container {
    pub fn new(compression: Compression) -> Self {
        let codec = match compression {
            Compression::None => Codec::Null,
            Compression::Deflate => Codec::Deflate(Default::default()),
            Compression::Snappy => Codec::Snappy,
            Compression::Zstd => Codec::Zstandard(Default::default()),
        };
        Self { codec, sync_marker: uuid::Uuid::new_v4().into_bytes() }
    }

    pub fn header(&self, schema: &Schema) -> Vec<u8> {
        let metadata = [("avro.schema", schema.text.as_str()), ("avro.codec", self.codec.into())];
        let mut header = b"Obj\x01".to_vec();
        header.long(metadata.len() as i64);
        for (key, value) in metadata {
            header.bytes(key.as_bytes());
            header.bytes(value.as_bytes());
        }
        header.long(0);
        header.extend(self.sync_marker);
        header
    }

    /// Writes `count` encoded records as one block, and leaves `records` in no useful state.
    pub fn write_block(&self, count: usize, records: &mut Vec<u8>, out: &mut impl io::Write) -> io::Result<()> {
        self.codec.compress(records).map_err(io::Error::other)?;
        let mut head = Vec::new();
        head.long(count as i64);
        head.long(records.len() as i64);
        records.extend(self.sync_marker);
        out.write_all(&head)?;
        out.write_all(records)
    }
}
