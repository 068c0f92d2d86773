//! The position of a pipeline that polls, as it is stored.

use std::collections::BTreeMap;

use orefine_model::{
    CommitOrder, DatabaseIdentity, Mark, Position, RedoId, Result, Scn, Sent, StateRecord, StoredState, TableId,
    TransactionId,
};
use serde::{Deserialize, Serialize};

use crate::oracle::config::ChangeLog;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PollCheckpoint {
    /// Also tells this record from LogMiner's, which is stored under the same key.
    pub log: ChangeLog,
    pub database: DatabaseIdentity,
    /// Commits up to this SCN are left out: they precede the first start, or the operator skipped them.
    pub start_scn: Scn,
    /// Every commit up to this SCN is sent.
    pub complete_scn: Scn,
    /// Where the next window begins. It is above `complete_scn` only while `owed` has a table.
    pub polled_scn: Scn,
    /// The order of the last transaction sent whole.
    pub order: CommitOrder,
    pub window: Option<Window>,
    /// The tables whose changes after an SCN could not be read. The next window sends those keys' rows as they are.
    pub owed: BTreeMap<TableId, Scn>,
}

/// The commits after `polled_scn` that are being sent. A restart reads the same window again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Window {
    pub through: Scn,
    /// The tables that have changes in it.
    pub parts: BTreeMap<TableId, Part>,
    pub sent: Option<LastSent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub detail: LogDetail,
    /// Of the entries' numbers and commits, which a restart must find again. It says nothing of their keys.
    pub digest: u32,
}

/// How much is known of a table's changes in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogDetail {
    /// One net change for each key and transaction.
    Commits,
    /// One net change for each key.
    Merged,
    /// The row of each key that changed, as it is at the window's end.
    Rows,
    /// The same for every key in the log.
    WholeLog,
}

/// Sorts as transactions are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    pub scn: Scn,
    pub transaction: TransactionId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LastSent {
    pub commit: Commit,
    /// The last change sent, unless the transaction is sent whole.
    pub through: Option<RedoId>,
}

impl PollCheckpoint {
    pub fn at(database: DatabaseIdentity, scn: Scn) -> Self {
        Self {
            log: ChangeLog::Trigger,
            database,
            start_scn: scn,
            complete_scn: scn,
            polled_scn: scn,
            order: CommitOrder::default(),
            window: None,
            owed: BTreeMap::new(),
        }
    }

    /// `None` before the first start, and where the position is one in redo.
    pub fn read(state: &StoredState) -> Result<Option<Self>> {
        let stored = state.records.get(Mark::KEY).and_then(|it| serde_json::from_slice::<serde_json::Value>(it).ok());
        if stored.is_some_and(|stored| stored["state"].get("log").is_some()) {
            state.read(Mark::KEY, FORMAT)
        } else {
            Ok(None)
        }
    }

    pub fn to_record(&self) -> StateRecord {
        StateRecord::json(Mark::KEY, FORMAT, self)
    }

    pub fn last_sent(&self) -> Option<LastSent> {
        self.window.as_ref()?.sent
    }

    pub fn note_sent(&mut self, commit: Commit, through: Option<RedoId>) {
        if let Some(window) = &mut self.window {
            window.sent = Some(LastSent { commit, through });
        }
    }

    /// Moves on to the end of the window, all of which is sent.
    pub fn close_window(&mut self) {
        let Some(Window { through, parts, .. }) = self.window.take() else { return };
        self.owed.retain(|table, _| !parts.contains_key(table));
        self.polled_scn = through;
        self.complete_scn = self.owed.values().copied().fold(through, Scn::min);
    }

    pub fn to_mark(&self) -> Mark {
        Mark {
            position: self.to_record().value.unwrap_or_default(),
            complete_scn: self.complete_scn,
            resume_scn: self.complete_scn,
            order: self.order,
            half_sent: self.last_sent().filter(|last| last.through.is_some()).map(|last| last.commit.transaction),
            oldest_logs: Vec::new(),
        }
    }
}

/// The checkpoint before a transaction, or between two.
#[derive(Debug)]
pub struct PollPosition {
    pub checkpoint: PollCheckpoint,
    pub sending: Option<Commit>,
}

impl Position for PollPosition {
    fn mark(&self, order: CommitOrder, sent: Sent) -> Mark {
        let mut checkpoint = PollCheckpoint { order, ..self.checkpoint.clone() };
        match (self.sending, sent) {
            (Some(commit), Sent::Through(place)) => checkpoint.note_sent(commit, Some(place)),
            (Some(commit), Sent::All) => checkpoint.note_sent(commit, None),
            _ => {}
        }
        checkpoint.to_mark()
    }
}
