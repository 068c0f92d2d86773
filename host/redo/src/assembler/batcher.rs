//! Puts committed changes into the columns of a batch.

use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::{
    Batch, Block, Cell, Change, Column, ColumnData, CommitOrder, DataType, Lob, LobStorage, Op, Reselect, Result, Scn,
    SnapshotChunk, Table, Transaction, Value,
};
use smallvec::{SmallVec, smallvec};

use crate::BufferConfig;
use crate::change::{Item, Kind, Record, Version, flags};
use crate::sql::dml::Side;
use crate::transaction::Log;

pub struct Batcher {
    pub batch: Batch,
    blocks: HashMap<Version, u32>,
    /// The last batch's blocks. Starting at their sizes saves growing every column of every table.
    last_sizes: HashMap<Version, BlockSize>,
    size: u64,
    most_changes: usize,
    most_size: u64,
    lobs: bool,
    reselect: Option<Box<dyn Reselect>>,
}

/// A change as its transaction holds it.
pub struct Source<'a> {
    pub record: &'a Record<'a>,
    pub log: &'a Log,
    /// Whether its LOBs are unknown after all.
    pub is_doubted: bool,
    pub sequence: u64,
}

struct BlockSize {
    images: usize,
    /// Parallel to the columns.
    bytes: Vec<usize>,
}

impl BlockSize {
    fn of(block: &Block) -> Self {
        let bytes = block.columns.iter().map(|column| column.as_heap().map_or(0, |(_, bytes)| bytes.len()));
        Self { images: block.images(), bytes: bytes.collect() }
    }

    fn empty_block(&self, table: Arc<Table>) -> Block {
        let with_slack = |count: usize| count + count / 4;
        let column = |(column, &bytes): (&Column, _)| {
            ColumnData::with_capacity(&column.data_type, with_slack(self.images), with_slack(bytes))
        };
        Block { columns: table.columns.iter().zip(&self.bytes).map(column).collect(), table }
    }
}

type Image<'a> = SmallVec<[Item<'a>; 24]>;

impl Batcher {
    pub fn new(config: &BufferConfig, lobs: bool, reselect: Option<Box<dyn Reselect>>) -> Self {
        let (most_changes, most_size) = (config.batch_changes.get() as usize, config.batch_size.0);
        Self {
            batch: Batch::default(),
            blocks: HashMap::default(),
            last_sizes: HashMap::default(),
            size: 0,
            most_changes,
            most_size,
            lobs,
            reselect,
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.batch.changes.len() >= self.most_changes || self.size > self.most_size
    }

    /// Whether a transaction can be added without being split.
    pub fn has_room_for(&self, log: &Log) -> bool {
        self.batch.changes.len() as u64 + log.count() <= self.most_changes as u64
            && self.size + log.size() <= self.most_size
    }

    pub fn take(&mut self) -> Batch {
        let size = |(version, block)| (version, BlockSize::of(&self.batch.blocks[block as usize]));
        self.last_sizes = self.blocks.drain().map(size).collect();
        self.size = 0;
        let changes = Vec::with_capacity(self.batch.changes.len());
        std::mem::replace(&mut self.batch, Batch { changes, ..Batch::default() })
    }

    /// Adds a change whole or not at all. `is_first` says that this batch has none of its transaction yet.
    #[inline]
    pub fn add(
        &mut self,
        source: &Source<'_>,
        table: &Arc<Table>,
        transaction: &Transaction,
        is_first: bool,
    ) -> Result<()> {
        let header = &source.record.header;
        let (op, has_before, has_after) = match header.kind {
            Kind::Insert => (Op::Insert, false, true),
            Kind::Update | Kind::Unsupported => (Op::Update, true, true),
            Kind::Delete => (Op::Delete, true, false),
            Kind::Truncate => (Op::Truncate, false, false),
        };
        let mut image: Image<'_> = smallvec![Item::NotInRedo; table.columns.len()];
        let (image, cells) = (image.as_mut_slice(), source.record.cells());
        let block = *self.blocks.entry(header.version).or_insert_with(|| {
            self.batch.blocks.push(match self.last_sizes.get(&header.version) {
                Some(size) => size.empty_block(table.clone()),
                None => Block::new(table.clone()),
            });
            self.batch.blocks.len() as u32 - 1
        });
        let first_image = self.batch.blocks[block as usize].images();
        if has_before {
            cells.on(Side::Before).for_each(|entry| image[entry.column] = entry.item);
            self.push_image(block, image, source);
        }
        if has_after {
            cells.on(Side::After).for_each(|entry| image[entry.column] = entry.item);
            self.push_image(block, image, source);
            if self.reselect.is_some() {
                self.complete_image(block, source, transaction.commit_scn).inspect_err(|_| {
                    self.batch.blocks[block as usize]
                        .columns
                        .iter_mut()
                        .for_each(|column| column.truncate(first_image));
                })?;
            }
        }
        if is_first {
            self.batch.transactions.push(transaction.clone());
        }
        // Each cell takes room in its column, even one that redo does not hold.
        self.size += (source.record.size() + table.columns.len() * 4) as u64;
        self.batch.changes.push(Change {
            op,
            block,
            before: has_before.then_some(first_image as u32),
            after: has_after.then_some(first_image as u32 + u32::from(has_before)),
            transaction: self.batch.transactions.len() as u32 - 1,
            sequence: source.sequence,
            scn: header.scn,
            time: header.time,
            place: header.place,
            thread: header.thread,
            rs_id: header.rs_id,
            row_id: header.row_id,
            row_id_came_late: header.has(flags::BEGAN_WITH_PLACEHOLDER) && header.real_row_id().is_some(),
            routing: None,
        });
        Ok(())
    }

    pub fn end_transaction(&mut self) {
        self.batch.transactions.last_mut().into_iter().for_each(|transaction| transaction.ends_here = true);
    }

    #[inline]
    fn push_image(&mut self, block: u32, image: &[Item<'_>], source: &Source<'_>) {
        let Block { table, columns } = &mut self.batch.blocks[block as usize];
        let hides_lobs = !self.lobs || source.is_doubted;
        for (index, (column, &item)) in columns.iter_mut().zip(image).enumerate() {
            match item {
                _ if hides_lobs && is_lob(&table.columns[index].data_type) => column.push(Cell::NotInRedo),
                Item::NotInRedo => column.push(Cell::NotInRedo),
                Item::Null => column.push(Cell::Null),
                Item::Number(number) => column.push_value(Value::Number(number)),
                Item::Text(text) => column.push_value(Value::Text(text)),
                Item::Bytes(bytes) => column.push_value(Value::Bytes(bytes)),
                Item::Int(number) => column.push_value(Value::Int(number)),
                Item::Float(bits) => column.push_value(Value::Float(f64::from_bits(bits))),
                Item::Time(moment) => column.push_value(Value::Time(moment)),
                Item::Lob(content) => column.push_value(Value::Lob(&Lob::inline(content))),
                Item::StoredLob => {
                    let stored = source.log.lob(source.record.header.serial, index);
                    self.size += stored.size();
                    column.push_value(Value::Lob(&Lob::Stored(stored)));
                }
            }
        }
    }

    /// Reads from the database what the block's last image lacks.
    fn complete_image(&mut self, block: u32, source: &Source<'_>, commit_scn: Scn) -> Result<()> {
        let Block { table, columns } = &mut self.batch.blocks[block as usize];
        let (Some(reselect), Some(image)) = (&mut self.reselect, columns[0].len().checked_sub(1)) else {
            return Ok(());
        };
        let is_wanted = |&index: &usize| match &table.columns[index].data_type {
            DataType::Unsupported(_) => false,
            data_type => columns[index].cell(image) == Cell::NotInRedo && (self.lobs || !is_lob(data_type)),
        };
        let wanted: Vec<_> = (0..columns.len()).filter(is_wanted).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let key: Vec<_> = table.key.iter().map(|&index| columns[index].cell(image)).collect();
        let found = reselect.reselect(table, &key, source.record.header.real_row_id(), &wanted, commit_scn)?;
        for (&index, found) in wanted.iter().zip(found.iter().flatten()) {
            columns[index].truncate(image);
            columns[index].push(found.cell(0));
            self.size += if let Cell::Value(Value::Lob(lob)) = found.cell(0) {
                lob.size()
            } else {
                found.size_in_memory() as u64
            };
        }
        Ok(())
    }

    /// Adds a chunk and its progress. Returns whether it has rows.
    pub fn add_snapshot(&mut self, mut chunk: SnapshotChunk, order: CommitOrder) -> bool {
        let rows = chunk.columns.first().map_or(0, ColumnData::len);
        for (column, described) in chunk.columns.iter_mut().zip(&chunk.table.columns) {
            if !self.lobs && is_lob(&described.data_type) {
                *column = ColumnData::new(&described.data_type);
                (0..rows).for_each(|_| column.push(Cell::NotInRedo));
            }
        }
        self.batch.add_snapshot(chunk, order);
        rows > 0
    }
}

fn is_lob(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Lob(_))
}
