//! The clauses of ALTER TABLE that remove, exchange or move rows without redo for them.

use super::cursor::TokenCursor;
use super::{DdlName, DdlResult};

#[derive(Clone, Debug, PartialEq)]
pub struct Reorganization {
    /// The clause's keywords, for messages.
    pub operation: &'static str,
    pub effect: RowEffect,
    /// Whether it reaches the tables that are partitioned by reference to this one.
    pub reaches_children: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RowEffect {
    RemovesRows,
    ExchangesRowsWith(DdlName),
    /// The rows stay, under new ROWIDs.
    MovesRows,
}

const DROPS: [&str; 4] = ["DROP PARTITION", "DROP PARTITIONS", "DROP SUBPARTITION", "DROP SUBPARTITIONS"];
const TRUNCATES: [&str; 4] =
    ["TRUNCATE PARTITION", "TRUNCATE PARTITIONS", "TRUNCATE SUBPARTITION", "TRUNCATE SUBPARTITIONS"];
const EXCHANGES: [&str; 2] = ["EXCHANGE PARTITION", "EXCHANGE SUBPARTITION"];
const MOVES: [&str; 2] = ["MOVE", "SHRINK"];
const REPARTITIONINGS: [&str; 5] = ["SPLIT", "MERGE", "COALESCE", "MODIFY PARTITION BY", "MODIFY NONPARTITIONED"];

/// The clause that starts here, if it is of this kind. It takes the rest of the statement.
pub fn parse(mut cursor: TokenCursor<'_>) -> DdlResult<Option<Reorganization>> {
    let start = cursor;
    let among = |operations: &[&'static str]| operations.iter().copied().find(|operation| start.is_at(operation));
    let (operation, effect, reaches_children) = if let Some(operation) = among(&DROPS) {
        (operation, RowEffect::RemovesRows, true)
    } else if let Some(operation) = among(&TRUNCATES) {
        (operation, RowEffect::RemovesRows, cursor.holds("CASCADE")?)
    } else if let Some(operation) = among(&EXCHANGES) {
        cursor.until(|at| at.is_at("WITH TABLE"))?;
        cursor.expect("WITH TABLE")?;
        (operation, RowEffect::ExchangesRowsWith(cursor.name()?), cursor.holds("CASCADE")?)
    } else if let Some(operation) = among(&MOVES) {
        (operation, RowEffect::MovesRows, false)
    } else if let Some(operation) =
        among(&REPARTITIONINGS).map_or_else(|| within_partitions(cursor), |it| Ok(Some(it)))?
    {
        (operation, RowEffect::MovesRows, operation != "SHRINK")
    } else {
        return Ok(None);
    };
    Ok(Some(match effect {
        RowEffect::MovesRows if cursor.holds("INCLUDING ROWS")? => {
            Reorganization { operation: "INCLUDING ROWS", effect: RowEffect::RemovesRows, reaches_children: false }
        }
        effect => Reorganization { operation, effect, reaches_children },
    }))
}

/// The operation that moves rows, in a clause that mostly moves none.
fn within_partitions(cursor: TokenCursor<'_>) -> DdlResult<Option<&'static str>> {
    let modifies = cursor.is_at_any(&["MODIFY PARTITION", "MODIFY PARTITIONS", "MODIFY SUBPARTITION"]);
    if !modifies && !cursor.is_at("ADD PARTITION") {
        return Ok(None);
    }
    // A new partition without VALUES is a hash partition, which takes over some rows of another.
    let operations: &[&str] = match (modifies, cursor.holds("VALUES")?) {
        (_, true) => &[],
        (true, false) => &["SHRINK", "COALESCE SUBPARTITION", "ADD SUBPARTITION"],
        (false, false) => &["ADD PARTITION"],
    };
    for operation in operations {
        if cursor.holds(operation)? {
            return Ok(Some(operation));
        }
    }
    Ok(None)
}
