//! What LogMiner makes of the statements and transactions that its range holds only a part of.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use crate::model::redo::{Body, Record, code};
use crate::model::{CutStatement, Database, Log};

/// The SCNs that a session mines. A thread's redo outside its added logs is out of range too.
pub(crate) struct Range(HashMap<u32, RangeInclusive<u64>>);

impl Range {
    pub fn new(logs: &[&Log], low: u64, high: u64) -> Self {
        let of_thread = |thread: u32| {
            let logs = logs.iter().filter(|log| log.thread == thread);
            let first = logs.clone().map(|log| log.first_change).min().unwrap_or(low);
            let last = logs.map(|log| log.next_change.map_or(u64::MAX - 1, |next| next - 1)).max().unwrap_or(high);
            (thread, low.max(first)..=high.min(last))
        };
        Self(logs.iter().map(|log| of_thread(log.thread)).collect())
    }

    fn holds(&self, record: &Record, scn: u64) -> bool {
        self.0[&record.thread].contains(&scn)
    }

    /// The records in range, as far as they are shown.
    pub fn show<'a>(&self, database: &Database, mut records: Vec<&'a Record>) -> Vec<Cow<'a, Record>> {
        let reading = database.options.dialect.cut_statement;
        if reading == CutStatement::OnlyStart {
            let key = |record: &Record| (record.container, record.xid.sequence);
            let ends = records.iter().filter(|record| matches!(record.code, code::COMMIT | code::ROLLBACK));
            let ended: HashSet<_> = ends.filter(|record| !record.partial_xid).map(|record| key(record)).collect();
            records.retain(|record| {
                matches!(record.code, code::START | code::MISSING_SCN) || ended.contains(&key(record))
            });
        }
        records.into_iter().filter_map(|record| self.show_one(record, reading)).collect()
    }

    fn show_one<'a>(&self, record: &'a Record, reading: CutStatement) -> Option<Cow<'a, Record>> {
        let mut shown = Cow::Borrowed(record);
        if record.began != 0 && !self.holds(record, record.began) {
            shown.to_mut().user = "UNKNOWN";
        }
        let Some(statement) = &record.statement else { return Some(shown) };
        let (has_start, has_end) = (self.holds(record, statement.first), self.holds(record, statement.last()));
        // The row that sets a small LOB has been seen to come without the rest of its statement.
        let stands_alone = record.code == code::UPDATE && record.rowid.is_some();
        if has_end && (has_start || stands_alone) {
            return Some(shown);
        }
        let (code, body) = match reading {
            CutStatement::HeldBack | CutStatement::OnlyStart => return None,
            CutStatement::Internal => (code::INTERNAL, Body::Nothing),
            CutStatement::Unsupported => (code::UNSUPPORTED, Body::Verbatim("Unsupported".into())),
        };
        Some(Cow::Owned(Record { code, body, ..shown.into_owned() }))
    }
}
