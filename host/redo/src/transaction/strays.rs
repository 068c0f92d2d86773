//! Matches the undo rows that did not fit the newest change, in one pass over the log each way.

use foldhash::{HashMap, HashSet};
use orefine_model::{Result, RowId, TableId};

use super::{Log, Undo};
use crate::change::{Header, Kind};

/// What the strays do to a transaction's changes.
#[derive(Default)]
pub struct Fates {
    cancelled: HashSet<u64>,
    doubted: HashSet<u64>,
    /// The strays that match no change.
    pub unmatched: usize,
}

impl Fates {
    #[inline]
    pub fn is_cancelled(&self, change: &Header) -> bool {
        !self.cancelled.is_empty() && self.cancelled.contains(&change.serial)
    }

    /// Whether some of the change's `DBMS_LOB` calls were undone, so that its LOB is unknown.
    #[inline]
    pub fn is_doubted(&self, change: &Header) -> bool {
        change.calls > 0 && self.doubted.contains(&change.serial)
    }

    #[inline]
    pub fn settle(log: &Log, strays: &[Undo]) -> Result<Self> {
        let mut fates = Self::default();
        if !strays.is_empty() {
            let mut waiting = Waiting { strays, is_taken: vec![false; strays.len()], stacks: HashMap::default() };
            fates.match_earlier_changes(log, &mut waiting)?;
            fates.match_later_changes(log, &mut waiting)?;
            fates.unmatched = waiting.is_taken.iter().filter(|&&is_taken| !is_taken).count();
        }
        Ok(fates)
    }

    fn match_earlier_changes(&mut self, log: &Log, waiting: &mut Waiting<'_>) -> Result<()> {
        let mut later = waiting.strays.iter().enumerate().rev().peekable();
        log.backwards(|change| {
            while let Some((index, stray)) = later.next_if(|(_, stray)| stray.serial > change.serial) {
                waiting.add(index, stray.row_id.map_or(Row::Placeholder, Row::Real));
                waiting.add(index, Row::Any);
            }
            let rows = change.real_row_id().map_or([Row::Any; 2], |id| [Row::Real(id), Row::Placeholder]);
            let undone =
                (0..change.calls.max(1)).take_while(|_| rows.iter().any(|&row| waiting.take(change, row))).count();
            if undone as u32 >= change.calls.max(1) {
                self.cancelled.insert(change.serial);
            } else if undone > 0 {
                self.doubted.insert(change.serial);
            }
        })
    }

    /// An undo row has been seen to come before its change.
    fn match_later_changes(&mut self, log: &Log, waiting: &mut Waiting<'_>) -> Result<()> {
        if waiting.is_taken.iter().all(|&is_taken| is_taken) {
            return Ok(());
        }
        waiting.stacks.clear();
        let mut earlier = waiting.strays.iter().enumerate().peekable();
        log.forwards(|record| {
            let change = &record.header;
            while let Some((index, stray)) = earlier.next_if(|(_, stray)| stray.serial <= change.serial) {
                stray.row_id.into_iter().for_each(|id| waiting.add(index, Row::Real(id)));
            }
            if !self.is_cancelled(change) && change.real_row_id().is_some_and(|id| waiting.take(change, Row::Real(id)))
            {
                self.cancelled.insert(change.serial);
            }
            Ok(())
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Row {
    Real(RowId),
    Placeholder,
    Any,
}

/// The strays that a pass has reached, the nearest on top. One can be on two stacks.
struct Waiting<'a> {
    strays: &'a [Undo],
    is_taken: Vec<bool>,
    stacks: HashMap<(TableId, Kind, Row), smallvec::SmallVec<[usize; 2]>>,
}

impl Waiting<'_> {
    fn add(&mut self, index: usize, row: Row) {
        let stray = &self.strays[index];
        self.stacks.entry((stray.table, stray.kind, row)).or_default().push(index);
    }

    fn take(&mut self, change: &Header, row: Row) -> bool {
        let kinds = if change.kind == Kind::Unsupported {
            &[Kind::Insert, Kind::Update, Kind::Delete][..]
        } else {
            &[change.kind]
        };
        for &kind in kinds {
            let Some(stack) = self.stacks.get_mut(&(change.version.table, kind, row)) else { continue };
            while stack.last().is_some_and(|&index| self.is_taken[index]) {
                stack.pop();
            }
            if let Some(&index) =
                stack.last().filter(|&&index| change.calls == 0 || self.strays[index].could_be_for_lob())
            {
                self.is_taken[index] = true;
                return true;
            }
        }
        false
    }
}
