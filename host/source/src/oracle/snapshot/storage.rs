//! What the dictionary says of how a table is stored, which decides how it is cut into chunks.

use orefine_model::{Table, TableName};
use serde::{Deserialize, Serialize};

use super::ranges::{ChunkBoundaries, Extent};
use crate::oracle::catalog::name_binds;
use crate::oracle::fault::Attempt;
use crate::oracle::session::Session;
use crate::oracle::sql;

/// Whether a table that has a key is still better read by ranges of ROWID.
///
/// A range of keys is a full scan unless an index gives the keys in order, which a reverse-key or hash-partitioned
/// one does not. But with row movement, `SHRINK SPACE` could move an unread row into a range that was read.
pub fn needs_row_id_ranges(session: &Session, table: &Table) -> Attempt<bool> {
    let [owner, name] = name_binds(&table.name);
    let binds = [owner, name, table.columns[table.key[0]].name.as_str().into()];
    let are_ordered = session.rows(sql::rows::INDEXES_LED_BY, &binds, |row| {
        let partitioning = [row.text(1)?, row.text(2)?, row.text(3)?];
        Ok(matches!(row.text(0)?, "NORMAL" | "IOT - TOP")
            && matches!(partitioning, ["", "", ""] | ["RANGE", "NONE", "PREFIXED"]))
    })?;
    if are_ordered.contains(&true) {
        return Ok(false);
    }
    Ok(session.rows(sql::rows::TABLE_STORAGE, &binds[..2], |row| Ok(row.text(1)? == "DISABLED"))? == [true])
}

pub fn boundaries(session: &Session, table: &TableName, chunk_size: u64) -> Attempt<ChunkBoundaries> {
    let segment = session.rows(sql::rows::TABLE_STORAGE, &name_binds(table), |row| row.string(0))?;
    let Some(segment) = segment.first() else { return Ok(ChunkBoundaries::default()) };
    let extents = session.rows(sql::rows::EXTENTS, &[table.owner.as_str().into(), segment.as_str().into()], |row| {
        Ok(Extent {
            data_object: row.number(0)?,
            file: row.number(1)?,
            first_block: row.number(2)?,
            blocks: row.number(3)?,
            bytes: row.number(4)?,
        })
    })?;
    Ok(ChunkBoundaries::new(extents, chunk_size))
}

/// A digest of a table's data object ids. A MOVE or a partition's SPLIT, which give rows new ROWIDs, changes it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Segments {
    highest: u64,
    count: u64,
    sum: u64,
}

impl Segments {
    pub fn read(session: &Session, table: &TableName) -> Attempt<Self> {
        Self::read_through(session, table, u32::MAX.into())
    }

    /// A partition that was only added, with a higher id, makes no difference.
    pub fn are_unchanged(self, session: &Session, table: &TableName) -> Attempt<bool> {
        Ok(Self::read_through(session, table, self.highest)? == self)
    }

    fn read_through(session: &Session, table: &TableName, highest: u64) -> Attempt<Self> {
        let [owner, name] = name_binds(table);
        let found = session.rows(sql::rows::SEGMENTS, &[owner, name, highest.into()], |row| {
            Ok(Self { highest: row.number(0)?, count: row.number(1)?, sum: row.number(2)? })
        })?;
        Ok(found.into_iter().next().unwrap_or(Self { highest: 0, count: 0, sum: 0 }))
    }
}
