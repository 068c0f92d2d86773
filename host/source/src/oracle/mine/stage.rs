//! Holds a step's rows until the step is known to be sound: in memory, and past a limit in the spool.

use std::borrow::Cow;
use std::io::Read;
use std::slice;
use std::sync::Arc;

use orefine_model::{
    Code, Error, Lob, RedoAddress, RedoId, RedoRow, Result, RowId, Scn, Spool, SpoolWriter, TransactionId, Xid,
};

const BLOCK: usize = 1 << 20;
/// Three steps can exist at once: one being fetched, one queued and one being decoded.
const BLOCKS_IN_MEMORY: usize = 16;

pub struct Stage {
    spool: Arc<dyn Spool>,
    block: Vec<u8>,
    kept: Vec<Vec<u8>>,
    spilled: Option<Box<dyn SpoolWriter>>,
    spilled_sizes: Vec<usize>,
    rows: u64,
}

/// A query's rows in the order in which they came, each with a tag of the caller's.
#[derive(Default)]
pub struct Staged {
    kept: Vec<Vec<u8>>,
    spilled: Option<Lob>,
    spilled_sizes: Vec<usize>,
    pub rows: u64,
}

impl Stage {
    pub fn new(spool: Arc<dyn Spool>) -> Self {
        Self { spool, block: Vec::new(), kept: Vec::new(), spilled: None, spilled_sizes: Vec::new(), rows: 0 }
    }

    #[inline]
    pub fn push(&mut self, tag: u32, row: &RedoRow<'_>) -> Result<()> {
        self.block.extend_from_slice(&tag.to_le_bytes());
        encode(row, &mut self.block);
        self.rows += 1;
        if self.block.len() >= BLOCK { self.close_block() } else { Ok(()) }
    }

    fn close_block(&mut self) -> Result<()> {
        if self.kept.len() < BLOCKS_IN_MEMORY {
            self.block.shrink_to_fit();
            self.kept.push(std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK + BLOCK / 16)));
            return Ok(());
        }
        let writer = match &mut self.spilled {
            Some(writer) => writer,
            none => none.insert(self.spool.create()?),
        };
        writer.append(&self.block)?;
        self.spilled_sizes.push(self.block.len());
        self.block.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Staged> {
        if self.spilled.is_some() {
            self.close_block()?;
        } else {
            self.kept.push(self.block);
        }
        let spilled = self.spilled.map(SpoolWriter::finish).transpose()?;
        Ok(Staged { kept: self.kept, spilled, spilled_sizes: self.spilled_sizes, rows: self.rows })
    }
}

impl Staged {
    pub fn replay(&self) -> Replay<'_> {
        Replay {
            kept: self.kept.iter(),
            spilled: self.spilled.as_ref().map(|spilled| Box::new(spilled.reader()) as Box<dyn Read>),
            spilled_sizes: self.spilled_sizes.iter(),
            block: Cow::Borrowed(&[]),
            offset: 0,
        }
    }
}

pub struct Replay<'a> {
    kept: slice::Iter<'a, Vec<u8>>,
    spilled: Option<Box<dyn Read + 'a>>,
    spilled_sizes: slice::Iter<'a, usize>,
    block: Cow<'a, [u8]>,
    offset: usize,
}

impl Replay<'_> {
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<(u32, RedoRow<'_>)>> {
        while self.offset == self.block.len() {
            if let Some(block) = self.kept.next() {
                self.block = Cow::Borrowed(block);
            } else if let (Some(spilled), Some(&size)) = (&mut self.spilled, self.spilled_sizes.next()) {
                let block = self.block.to_mut();
                block.resize(size, 0);
                spilled.read_exact(block).map_err(|error| Error::from_io(error, |_| damaged()))?;
            } else {
                return Ok(None);
            }
            self.offset = 0;
        }
        let mut input = Input(&self.block[self.offset..]);
        let tagged = input.array().map(u32::from_le_bytes).zip(decode(&mut input)).ok_or_else(damaged)?;
        self.offset = self.block.len() - input.0.len();
        Ok(Some(tagged))
    }
}

fn damaged() -> Error {
    Error::new(Code::CORRUPTION, "a mining step that was set aside cannot be read back")
        .with_remedy("check the spill folder's disk, and start again: the step is mined anew")
}

/// The layout never outlives the process, so it has no version.
#[inline]
fn encode(row: &RedoRow<'_>, out: &mut Vec<u8>) {
    macro_rules! put {
        ($($number:expr),*) => { $(out.extend_from_slice(&$number.to_le_bytes());)* };
    }
    let (rs_id, xid) = (row.rs_id.unwrap_or_default(), row.transaction.xid);
    put!(rs_id.sequence, rs_id.block, rs_id.byte, row.ssn, row.place.thread, row.place.ordinal);
    put!(row.thread, row.scn.0, row.time, row.transaction.container, u64::from_le_bytes(xid.to_raw()));
    put!(row.operation, u8::from(row.is_undo), u8::from(row.continues), row.status, row.object, row.object_version);
    out.extend_from_slice(row.row_id.unwrap_or(RowId::PLACEHOLDER).as_bytes());
    let names = [row.info, row.container_name, row.owner, row.table, row.user].map(str::as_bytes);
    for text in names.into_iter().chain([row.sql]) {
        put!(text.len() as u32);
        out.extend_from_slice(text);
    }
}

#[inline]
fn decode<'a>(input: &mut Input<'a>) -> Option<RedoRow<'a>> {
    macro_rules! take {
        ($type:ty) => {
            <$type>::from_le_bytes(input.array()?)
        };
    }
    let rs_id = RedoAddress { sequence: take!(u32), block: take!(u32), byte: take!(u16) };
    let (ssn, thread, ordinal) = (take!(u32), take!(u16), take!(u32));
    let place = RedoId {
        ordinal,
        ..if thread == 0 { RedoId::default() } else { RedoId { thread, address: rs_id, ssn, ordinal } }
    };
    Some(RedoRow {
        place,
        rs_id: Some(rs_id),
        ssn,
        thread: take!(u16),
        scn: Scn(take!(u64)),
        time: take!(i64),
        transaction: TransactionId { container: take!(u32), xid: Xid::from_raw(input.array()?) },
        operation: take!(u16),
        is_undo: take!(u8) != 0,
        continues: take!(u8) != 0,
        status: take!(u16),
        object: take!(u64),
        object_version: take!(u32),
        row_id: RowId::parse(&input.array::<18>()?),
        info: input.text()?,
        container_name: input.text()?,
        owner: input.text()?,
        table: input.text()?,
        user: input.text()?,
        sql: input.bytes()?,
    })
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    fn array<const SIZE: usize>(&mut self) -> Option<[u8; SIZE]> {
        self.0.split_off(..SIZE)?.try_into().ok()
    }

    #[inline]
    fn bytes(&mut self) -> Option<&'a [u8]> {
        let size = u32::from_le_bytes(self.array()?);
        self.0.split_off(..size as usize)
    }

    #[inline]
    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct InMemory(Vec<u8>);

    impl Spool for InMemory {
        fn create(&self) -> Result<Box<dyn SpoolWriter>> {
            Ok(Box::new(Self(Vec::new())))
        }
    }

    impl SpoolWriter for InMemory {
        fn append(&mut self, bytes: &[u8]) -> Result<()> {
            self.0.extend_from_slice(bytes);
            Ok(())
        }

        fn finish(self: Box<Self>) -> Result<Lob> {
            Ok(Lob::inline(self.0))
        }
    }

    #[test]
    fn rows_come_back_in_order_from_memory_and_the_spool() {
        let sql = [0xc3; 4000];
        let row = |index: u32| {
            let address = RedoAddress { sequence: 3, block: index, byte: 16 };
            let place = RedoId { thread: 2, address, ssn: 4, ordinal: 5 };
            RedoRow {
                place,
                rs_id: Some(address),
                ssn: 4,
                continues: true,
                user: "ÅSE",
                sql: &sql,
                ..RedoRow::default()
            }
        };
        let mut stage = Stage::new(Arc::new(InMemory(Vec::new())));
        (0..5000).for_each(|index| stage.push(index, &row(index)).unwrap());
        let staged = stage.finish().unwrap();
        assert!(staged.spilled_sizes.len() > 1);

        let (mut count, mut replay) = (0, staged.replay());
        while let Some((tag, read)) = replay.next_row().unwrap() {
            let sent = row(count);
            assert!(
                (tag, read.place, read.continues, read.user, read.sql)
                    == (count, sent.place, true, sent.user, sent.sql)
            );
            count += 1;
        }
        assert_eq!(count, 5000);
    }
}
