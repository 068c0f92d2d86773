//! Finds the rows that a capture holds twice, as it does when exports that overlap are joined.
//!
//! A row is a repeat only if the file has stepped back in redo, and an earlier row is the same in
//! position, transaction, ROWID and text. Stepping back alone shows nothing, since LogMiner does it too.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use orefine_model::{Error, RedoAddress, Result, operation as op};

use super::cell;
use super::codes::OVERLAP_TOO_LONG;
use super::fields::{CaptureField, CaptureFields};

/// At least this many of the latest rows are remembered, and at most twice as many, in 8 bytes each.
pub const LONGEST_OVERLAP: usize = 500_000;

const TRANSACTION: [CaptureField; 5] =
    [CaptureField::Xid, CaptureField::UndoSegment, CaptureField::Slot, CaptureField::Sequence, CaptureField::Container];
const CONTENT: [CaptureField; 8] = [
    CaptureField::Scn,
    CaptureField::RsId,
    CaptureField::Ssn,
    CaptureField::OperationCode,
    CaptureField::Operation,
    CaptureField::Rollback,
    CaptureField::RowId,
    CaptureField::Sql,
];

/// A row's address, or in a capture without addresses its SCN.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct RowPosition(RedoAddress, u64);

pub struct Repeats {
    /// How many rows make a generation.
    window: usize,
    threads: HashMap<u16, ThreadRepeats>,
    newer: RowDigests,
    older: RowDigests,
    /// The first row of each transaction's unfinished statement: its digest and its line.
    unfinished: HashMap<u64, (u64, u64)>,
    is_repeating: bool,
    pub count: u64,
}

#[derive(Default)]
struct ThreadRepeats {
    highest: RowPosition,
    /// The position and SCN of the last COMMIT: so far, in the older generation, and among the forgotten rows.
    commits: [(RowPosition, u64); 3],
    current: RowPosition,
    /// The rows at `current`. One redo record can give equal rows, which only their count tells apart.
    counts: HashMap<u64, u32>,
}

/// Digests of rows. They are indexed only once the file steps back, which most never do.
#[derive(Default)]
struct RowDigests {
    unindexed: Vec<u64>,
    indexed: HashSet<u64>,
}

impl RowDigests {
    fn contains(&mut self, digest: u64) -> bool {
        self.indexed.extend(self.unindexed.drain(..));
        self.indexed.contains(&digest)
    }
}

impl Repeats {
    pub fn new(window: usize) -> Self {
        let (threads, unfinished) = Default::default();
        let [newer, older] =
            [(); 2].map(|()| RowDigests { unindexed: Vec::with_capacity(window), ..RowDigests::default() });
        Self { window, threads, newer, older, unfinished, is_repeating: false, count: 0 }
    }

    /// The line of the first statement whose last piece has not come.
    pub fn unfinished_statement(&self) -> Option<u64> {
        self.unfinished.values().map(|&(_, line)| line).min()
    }

    /// Takes each row of the file in turn.
    #[inline]
    pub fn is_repeat(&mut self, fields: &CaptureFields) -> Result<bool> {
        let transaction = digest(0, &TRANSACTION, fields);
        let content = digest(transaction, &CONTENT, fields);
        let first_piece = self.unfinished.get(&transaction).map(|&(first, _)| first);
        // The later pieces of a statement can be equal, so no overlap is taken to begin with one.
        let may_begin = first_piece.is_none_or(|first| first == content);
        self.is_repeating = self.look_up(fields, content, may_begin)?;
        if self.is_repeating {
            self.count += 1;
        } else if cell::flag(fields, CaptureField::Continues)? {
            self.unfinished.entry(transaction).or_insert((content, fields.line));
        } else if first_piece.is_some() {
            self.unfinished.remove(&transaction);
        }
        Ok(self.is_repeating)
    }

    /// Whether the row was read before. If not, it is remembered.
    fn look_up(&mut self, fields: &CaptureFields, content: u64, may_begin: bool) -> Result<bool> {
        let (scn, operation) = (cell::number(fields, CaptureField::Scn)?, cell::operation(fields)?);
        let position = match (cell::address(fields)?, scn) {
            (Some(address), _) => RowPosition(address, 0),
            (None, Some(scn)) => RowPosition(RedoAddress::NONE, scn),
            (None, None) => return Ok(false),
        };
        let thread = self.threads.entry(cell::number(fields, CaptureField::Thread)?.unwrap_or(1)).or_default();
        let is_record_again = may_begin
            && position == thread.current
            && thread.counts.contains_key(&content)
            && is_unique_in_record(fields, operation);
        let begins_record = position != thread.current || is_record_again;
        if begins_record {
            thread.current = position;
            // Clearing costs as much as the table is large, and one LOB statement can make it very large.
            thread.counts.clear();
            thread.counts.shrink_to(16);
        }
        let count = thread.counts.entry(content).or_default();
        let row = content.wrapping_add(u64::from(*count));
        *count += 1;

        let may_repeat = self.is_repeating || (may_begin && begins_record && position <= thread.highest);
        if may_repeat && (self.newer.contains(row) || self.older.contains(row)) {
            return Ok(true);
        }
        thread.highest = thread.highest.max(position);
        if operation == op::COMMIT {
            let (scn, (forgotten, forgotten_scn)) = (scn.unwrap_or(0), thread.commits[2]);
            if forgotten > RowPosition::default() && position <= forgotten && scn <= forgotten_scn {
                return Err(too_far_back(self.window));
            }
            thread.commits[0] = (position, scn);
        }
        self.remember(row);
        Ok(false)
    }

    fn remember(&mut self, row: u64) {
        self.newer.unindexed.push(row);
        if self.newer.unindexed.len() + self.newer.indexed.len() >= self.window {
            std::mem::swap(&mut self.older, &mut self.newer);
            self.newer.unindexed.clear();
            self.newer.indexed.clear();
            self.threads.values_mut().for_each(|thread| thread.commits.copy_within(..2, 1));
        }
    }
}

/// Whether no redo record gives two rows like this one.
fn is_unique_in_record(fields: &CaptureFields, operation: u16) -> bool {
    let has_row_id = cell::row_id(fields).is_some_and(|id| !id.is_placeholder());
    let is_unique = match operation {
        op::START | op::COMMIT | op::DDL => true,
        op::INSERT | op::UPDATE => has_row_id || fields.has(CaptureField::Ssn),
        // The rows of an array DELETE share their SSN too.
        op::DELETE => has_row_id,
        _ => false,
    };
    is_unique && !fields.get(CaptureField::RsId).is_empty()
}

#[inline(always)]
fn digest(seed: u64, of: &[CaptureField], fields: &CaptureFields) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write_u64(seed);
    for &field in of {
        let text = fields.get(field);
        if !text.is_empty() {
            hasher.write_u64((text.len() as u64) << 8 | field as u64);
            hasher.write(text);
        }
    }
    hasher.finish()
}

#[cold]
fn too_far_back(window: usize) -> Error {
    let cause =
        format!("this COMMIT goes back in redo by more than {window} rows, too far to tell whether it repeats one");
    Error::new(OVERLAP_TOO_LONG, cause)
        .with_remedy("join the exports in the order of their SCNs, and cut off the rows that the later one repeats")
}
