//! A position in redo, as it is stored. Other stages see only the [`Mark`] that is made of it.
//!
//! # Floor, resume and half-sent, by example
//!
//! Three transactions share one log. The numbers are redo addresses.
//!
//! ```text
//! address  10  20  30      40  50  60  70      80
//! A        a1                                       still open
//! B            b1  COMMIT
//! C                        c1  c2  c3  COMMIT
//! ```
//!
//! Mining has seen every row below 60 for certain, and has also seen the rows at 60 and 70, among
//! which a late row could still appear. B is sent. C is too large for one batch, and the sink has
//! committed the batch that ends with c2. The checkpoint stored with that batch says:
//!
//! - **floor** 60. Every commit below this address is sent, so a restart that meets B's COMMIT drops it.
//! - **resume** 10. A restart mines from here, since a1 was only in memory and A may yet commit.
//! - **half-sent** C, through c2. A restart assembles C again, sends only c3, and sends no other
//!   transaction before that.
//!
//! Once c3 is delivered, C is whole, but its COMMIT lies above the floor. It is therefore listed in
//! **sent commits** until the floor has passed 70.

use orefine_model::{
    CommitOrder, DatabaseIdentity, LogNumber, Mark, Namespace, RedoAddress, RedoId, Result, Scn, StateRecord,
    StoredState, TransactionId,
};
use serde::{Deserialize, Serialize};

/// Where mining resumes after a restart, and which commits it must not send again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub database: DatabaseIdentity,
    pub threads: Vec<ThreadPosition>,
    /// The sent commits that lie at or above their thread's floor, and that a restart will therefore meet again.
    pub sent_commits: Vec<SentCommit>,
    /// Commits up to this SCN are left out: they precede the first start, or the operator skipped them.
    pub start_scn: Scn,
    /// Transactions that an earlier release gave up as orphans, after dropping their changes.
    pub released_orphans: Vec<TransactionId>,
    /// Every commit up to this SCN is sent.
    pub complete_scn: Scn,
    /// No redo that a restart needs lies below this SCN.
    pub resume_scn: Scn,
    /// The order of the last transaction sent whole.
    pub order: CommitOrder,
    pub half_sent: Option<HalfSent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThreadPosition {
    pub thread: u16,
    /// Every row below this address was seen, and every commit below it sent.
    pub floor: RedoAddress,
    /// The lower of the floor and the first row of any transaction that is open or unsent.
    pub resume: RedoAddress,
}

/// A commit that was sent. It also stands for every commit that LogMiner must have returned before it: see
/// [`Self::covers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SentCommit {
    pub transaction: TransactionId,
    pub thread: u16,
    pub address: RedoAddress,
    pub scn: Scn,
}

impl SentCommit {
    /// Whether `other` is this commit, or lies before it both in the log and by SCN.
    ///
    /// A log grows only at its end, so `other` was there when this one was read, and it was within
    /// the same SCN bound. It therefore came first, whether rows come by address or by SCN.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || (self.thread == other.thread && other.address < self.address && other.scn < self.scn)
    }
}

/// A transaction too large for one batch, of which some changes are sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HalfSent {
    pub transaction: TransactionId,
    pub commit: RedoId,
    /// The place in redo of the last change that was sent. A count of records would not do, since plugins can add and
    /// drop records.
    pub last_change: RedoId,
}

impl HalfSent {
    /// Set in the SSN of a change that is postponed to the end of its transaction.
    ///
    /// A key change can be sent as a delete and a later insert, and the two need different places. No real SSN is high
    /// enough to have this bit. The ordinal has no bit to spare, since a database's ordinals start from a hash of their
    /// object.
    const POSTPONED: u32 = 1 << 31;

    pub(crate) fn postponed(place: RedoId) -> RedoId {
        RedoId { ssn: place.ssn | Self::POSTPONED, ..place }
    }

    /// The place that the last change has in redo, and whether it was postponed.
    pub(crate) fn last_in_redo(&self) -> (RedoId, bool) {
        let ssn = self.last_change.ssn;
        (RedoId { ssn: ssn & !Self::POSTPONED, ..self.last_change }, ssn & Self::POSTPONED != 0)
    }
}

impl Checkpoint {
    pub(crate) const STATE: Namespace = Namespace::small(Mark::KEY);

    /// `None` before the first start.
    pub fn read(state: &StoredState) -> Result<Option<Self>> {
        Self::STATE.read(state)
    }

    pub fn to_record(&self) -> StateRecord {
        Self::STATE.record(self)
    }

    /// Whether all of the commit was sent, or it precedes the start.
    pub fn has_sent(&self, commit: &SentCommit) -> bool {
        let is_through = |limit: Scn| limit > Scn(0) && commit.scn <= limit;
        let is_behind = match commit.address {
            RedoAddress::NONE => is_through(self.complete_scn),
            address => self.threads.iter().any(|known| known.thread == commit.thread && address < known.floor),
        };
        let is_half_sent = self.half_sent.as_ref().is_some_and(|half| half.transaction == commit.transaction);
        !is_half_sent
            && (is_behind || is_through(self.start_scn) || self.sent_commits.iter().any(|sent| sent.covers(commit)))
    }

    /// Notes that a transaction is sent whole.
    pub(crate) fn note_sent(&mut self, commit: SentCommit) {
        self.half_sent = None;
        // Prune only a short list, to keep this cheap. The list grows long only for a capture without SCNs, and then
        // the rising floor prunes it.
        if self.sent_commits.len() < 64 || self.sent_commits.last().is_some_and(|last| commit.covers(last)) {
            self.sent_commits.retain(|sent| !commit.covers(sent));
        }
        self.sent_commits.push(commit);
    }

    pub fn to_mark(&self) -> Mark {
        let logs = self.threads.iter().filter(|position| position.line().is_none());
        Mark {
            position: self.to_record().value.unwrap_or_default(),
            complete_scn: self.complete_scn,
            resume_scn: self.resume_scn,
            order: self.order,
            half_sent: self.half_sent.as_ref().map(|half| half.transaction),
            oldest_logs: logs.map(|at| LogNumber { thread: at.thread, sequence: at.resume.sequence }).collect(),
        }
    }
}

impl ThreadPosition {
    /// The floor as a line number, if the rows come from a capture.
    pub fn line(&self) -> Option<u64> {
        RedoId { thread: self.thread, address: self.floor, ..RedoId::default() }.line()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_reads_back_from_its_mark() {
        let (floor, resume) = (RedoAddress::start_of_log(9), RedoAddress::start_of_log(7));
        let sent = SentCommit { transaction: TransactionId::default(), thread: 1, address: floor, scn: Scn(9) };
        let checkpoint = Checkpoint {
            complete_scn: Scn(u64::MAX),
            threads: vec![ThreadPosition { thread: 2, floor, resume }],
            sent_commits: vec![sent],
            ..Default::default()
        };
        let (mut state, mark) = (StoredState::default(), checkpoint.to_mark());
        assert_eq!(Checkpoint::read(&state).unwrap(), None);
        state.apply(mark.to_record());
        assert_eq!(Checkpoint::read(&state).unwrap(), Some(checkpoint));
        assert_eq!(mark.oldest_logs, [LogNumber { thread: 2, sequence: 7 }]);
    }
}
