//! A source's position, as the stages after it see it.

use std::fmt;
use std::sync::Arc;

use crate::{CommitOrder, RedoId, Scn, StateRecord, TransactionId};

/// Where a source resumes after a restart, once everything before the mark has been delivered.
///
/// The position itself is opaque: only the source that wrote it can read it. The other fields are the few facts about
/// it that other stages and commands need.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    /// The value to store under [`Mark::KEY`].
    pub position: Vec<u8>,
    /// Every commit up to this SCN is sent.
    pub complete_scn: Scn,
    /// A restart needs nothing from before this SCN.
    pub resume_scn: Scn,
    /// The order of the last transaction that was sent whole.
    pub order: CommitOrder,
    /// The transaction of which only some changes are sent.
    pub half_sent: Option<TransactionId>,
    /// For each redo thread, the first log that a restart needs. It is empty for a source that reads no logs.
    pub oldest_logs: Vec<LogNumber>,
}

/// Names a redo log within one incarnation of a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogNumber {
    pub thread: u16,
    pub sequence: u32,
}

impl Mark {
    /// The position's key among the state records.
    pub const KEY: &str = "checkpoint";

    pub fn to_record(&self) -> StateRecord {
        StateRecord { key: Self::KEY.to_owned(), value: Some(self.position.clone()) }
    }
}

/// A source's position at one moment, from which a [`Mark`] can be made later, on any thread.
///
/// A source gives a position with every transaction, but only the one at the end of a batch is stored. So the work of
/// making a mark is put off until a batch ends there.
pub trait Position: fmt::Debug + Send + Sync {
    /// `order` is the commit order of the last transaction that was sent whole. If this position came with a
    /// transaction, `sent` says how much of that transaction has been sent; otherwise it is ignored.
    fn mark(&self, order: CommitOrder, sent: Sent) -> Mark;
}

/// How much of a transaction this run has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    Nothing,
    /// The changes up to the one at this place.
    Through(RedoId),
    All,
}

/// A place in the stream of changes at which a batch could end.
#[derive(Clone, Debug)]
pub struct Bookmark {
    pub position: Arc<dyn Position>,
    pub order: CommitOrder,
    pub sent: Sent,
}

impl Bookmark {
    pub fn to_mark(&self) -> Mark {
        self.position.mark(self.order, self.sent)
    }
}
