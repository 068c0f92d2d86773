//! Reads one chunk of a table.

use std::sync::Arc;

use orefine_model::{Block, Column, ColumnData, DataType, RowId, Scn, Spool, Table};

use super::Condition;
use super::storage::Segments;
use crate::oracle::fault::{Attempt, Class, OracleFault};
use crate::oracle::mine::MinerContext;
use crate::oracle::reselect::ROWS_PER_QUERY;
use crate::oracle::session::Session;
use crate::oracle::sql::{Extras, KeyPosition, Range, RowQuery};
use crate::oracle::values::{ValueReader, bind_text, selected_columns};
use crate::oracle::visibility::read_unrestricted;

/// The most that one fetch may reserve, at the widest that its columns can be.
const FETCH_MEMORY: u64 = 16 << 20;
const LARGEST_FETCH: u64 = 5000;

/// One table as of one SCN.
#[derive(Clone)]
pub struct ChunkTarget {
    pub table: Arc<Table>,
    pub scn: Scn,
    pub condition: Option<Arc<Condition>>,
    pub extras: Extras,
    /// The segments that the ROWIDs of earlier chunks belong to, if those were read as of other SCNs.
    pub segments: Option<Segments>,
}

#[derive(Clone)]
pub struct Job {
    pub target: ChunkTarget,
    pub range: Range,
    /// Rows at the start of the range that other jobs read, as of the same SCN.
    pub skip: u64,
    pub most_rows: u64,
    /// Rows can be far larger than expected, so the chunk ends early at this size.
    pub most_bytes: u64,
}

pub struct Chunk {
    pub columns: Vec<ColumnData>,
    pub row_ids: Vec<Option<RowId>>,
    /// In a range of keys, that of the last row.
    pub last_key: Option<KeyPosition>,
    pub size: u64,
    /// Whether the job's range has no more rows.
    pub ends_range: bool,
    /// Whether the table's rows have got other ROWIDs since the snapshot began.
    pub has_moved: bool,
}

impl ChunkTarget {
    fn query(&self) -> RowQuery<'_> {
        RowQuery { table: &self.table, scn: self.scn, condition: self.condition.as_deref() }
    }

    fn position<'a>(&self, key: impl Iterator<Item = &'a ColumnData>) -> Attempt<KeyPosition> {
        let text = |(data, &index): (&ColumnData, &usize)| {
            bind_text(data.cell(data.len() - 1), &self.table.columns[index].data_type)
        };
        let position = key.zip(&self.table.key).map(text).collect::<Option<_>>();
        position.ok_or_else(|| OracleFault::new(Class::TableChanged, "a row has no value in a column of its key"))
    }

    fn fetch_size(&self, rows: u64) -> u32 {
        use DataType::{Lob, Raw, Text};
        let width = |column: &Column| match column.data_type {
            Text { length, .. } => 4 * u64::from(length.unwrap_or(4000)),
            Raw { length } => length.unwrap_or(2000).into(),
            Lob(_) if self.extras.lobs => 64 << 10,
            _ => 256,
        };
        let row = self.table.columns.iter().map(width).sum::<u64>() + 256;
        (FETCH_MEMORY / row).min(rows).clamp(1, LARGEST_FETCH) as u32
    }
}

impl Job {
    pub fn read(&self, session: &Session, context: &MinerContext) -> Attempt<Chunk> {
        let ChunkTarget { table, extras, segments, .. } = &self.target;
        let columns = Block::new(table.clone()).columns;
        let mut chunk =
            Chunk { columns, row_ids: Vec::new(), last_key: None, size: 0, ends_range: true, has_moved: false };
        let selected = selected_columns(table, extras.lobs);
        read_unrestricted(&context.site, session, table, &selected, || {
            match self.own_range(session, &*context.spool)? {
                Some(Range::Rows(rows)) => {
                    let mut groups = rows.chunks(ROWS_PER_QUERY).map(|group| Range::Rows(group.to_vec()));
                    groups.try_for_each(|group| self.read_range(session, &*context.spool, &group, &mut chunk))
                }
                Some(range) => self.read_range(session, &*context.spool, &range, &mut chunk),
                None => Ok(()),
            }
        })?;
        if let Some(segments) = segments {
            chunk.has_moved = !segments.are_unchanged(session, &table.name)?;
        }
        Ok(chunk)
    }

    /// `None` if the table ends within the rows to skip.
    fn own_range(&self, session: &Session, spool: &dyn Spool) -> Attempt<Option<Range>> {
        if self.skip == 0 {
            return Ok(Some(self.range.clone()));
        }
        let table = &self.target.table;
        let key = || table.key.iter().map(|&index| &table.columns[index]);
        let mut data: Vec<_> = key().map(|column| ColumnData::new(&column.data_type)).collect();
        session.scan(&self.target.query().nth_key(&self.range, self.skip), 1, |fields| {
            ValueReader::new(spool).read_row(fields, key(), &mut data).map(|()| false)
        })?;
        if data.iter().any(ColumnData::is_empty) {
            return Ok(None);
        }
        Ok(Some(Range::AfterKey(Some(self.target.position(data.iter())?))))
    }

    fn read_range(&self, session: &Session, spool: &dyn Spool, range: &Range, chunk: &mut Chunk) -> Attempt<()> {
        let ChunkTarget { table, extras, .. } = &self.target;
        let most_rows = Some(self.most_rows).filter(|_| matches!(range, Range::AfterKey(_)));
        let query = self.target.query().chunk(range, most_rows, *extras);
        let mut values = ValueReader::new(spool);
        values.reads_lobs = extras.lobs;
        session.scan(&query, self.target.fetch_size(self.most_rows), |fields| {
            values.read_row(fields, table.columns.iter(), &mut chunk.columns)?;
            chunk.row_ids.push(RowId::parse(fields.bytes(table.columns.len())?));
            chunk.ends_range = values.size < self.most_bytes && most_rows != Some(chunk.row_ids.len() as u64);
            Ok(chunk.ends_range)
        })?;
        chunk.size += values.size;
        match (range, chunk.row_ids.last()) {
            (Range::AfterKey(_), Some(_)) => {
                chunk.last_key = Some(self.target.position(table.key.iter().map(|&index| &chunk.columns[index]))?);
            }
            (Range::RowIds(_), Some(None)) => {
                return Err(OracleFault::new(Class::TableChanged, "a table with no key has no physical ROWIDs"));
            }
            _ => {}
        }
        Ok(())
    }
}
