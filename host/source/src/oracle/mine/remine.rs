//! Mines a transaction again by its XID, when a step's range does not reach back far enough for it.

use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::{Code, Error, Scn, TransactionId, Xid, operation};

use super::fetch::RowFetcher;
use super::reading::{QueryReading, SafeBoundary, Seen, slot_of};
use super::stage::StagedRows;
use crate::oracle::codes;
use crate::oracle::config::Dictionary;
use crate::oracle::fault::{Attempt, Class, OracleFault};
use crate::oracle::logs::LogSurvey;

/// The rows of one transaction that a second query is to return.
#[derive(Clone)]
pub struct RemineRequest {
    pub id: TransactionId,
    /// `None` if its start has not been seen.
    pub boundary: Option<SafeBoundary>,
    /// See [`Seen::has_undone_by`].
    pub listed_by: Option<Scn>,
    pub wanted_from: Scn,
    /// The SCN of its COMMIT, or of an idle point.
    pub through: Scn,
    pub user: Option<Arc<str>>,
}

/// Why committed transactions cannot be read.
pub struct Unreadable {
    pub fault: OracleFault,
    /// If the redo of one of them is gone: the SCN of its COMMIT. What committed earlier can still be sent.
    pub commit: Option<Scn>,
}

impl From<OracleFault> for Unreadable {
    fn from(fault: OracleFault) -> Self {
        Self { fault, commit: None }
    }
}

pub struct Reminer<'a, 'f> {
    fetcher: &'a mut RowFetcher<'f>,
    /// Every log, however old.
    survey: LogSurvey,
}

impl<'a, 'f> Reminer<'a, 'f> {
    pub fn new(fetcher: &'a mut RowFetcher<'f>) -> Attempt<Self> {
        let survey = LogSurvey::take(&fetcher.logminer.mining, &fetcher.context.site, |_| 0)?;
        Ok(Self { fetcher, survey })
    }

    /// Reads committed transactions. `upgraded_at` stands in for a start that is in no readable log.
    pub fn read_committed(
        &mut self,
        wanted: &mut [RemineRequest],
        upgraded_at: Option<Scn>,
    ) -> Result<StagedRows, Unreadable> {
        match self.find_starts(wanted) {
            Err(fault) if is_redo_gone(&fault) => {
                for lost in wanted.iter_mut().filter(|wanted| wanted.boundary.is_none()) {
                    let Some(from) = upgraded_at.filter(|&from| from <= lost.through) else {
                        return Err(Unreadable { fault: start_is_gone(lost, &fault), commit: Some(lost.through) });
                    };
                    (lost.boundary, lost.wanted_from) = (Some(SafeBoundary::Resumed(from)), from);
                }
            }
            outcome => outcome?,
        }
        let (rows, reading) = self.read(wanted).map_err(|fault| {
            match wanted
                .iter()
                .min_by_key(|wanted| wanted.boundary.map(SafeBoundary::scn))
                .filter(|_| is_redo_gone(&fault))
            {
                Some(RemineRequest { id, through, .. }) => Unreadable {
                    fault: fault.at(format!("reading transaction {id}, which committed at SCN {through}")),
                    commit: Some(*through),
                },
                None => fault.into(),
            }
        })?;
        match reading.seen.iter().find(|seen| seen.end.is_none_or(|end| !end.is_commit)) {
            Some(seen) => {
                let cause = format!("transaction {} was mined again, and its COMMIT did not come", seen.id);
                Err(OracleFault::new(Class::Raced, cause).into())
            }
            None => Ok(rows),
        }
    }

    /// Reads transactions from their boundaries, and any whose boundary turns out to be unsafe from its start.
    pub fn read(&mut self, wanted: &[RemineRequest]) -> Attempt<(StagedRows, QueryReading)> {
        let (rows, reading) = self.read_range(wanted)?;
        let mut wanted = wanted.to_vec();
        for (wanted, _) in wanted.iter_mut().zip(&reading.seen).filter(|(it, seen)| seen.has_undone_by(it.listed_by)) {
            (wanted.boundary, wanted.wanted_from) = (None, Scn(0));
        }
        if wanted.iter().all(|wanted| wanted.boundary.is_some()) {
            return Ok((rows, reading));
        }
        self.find_starts(&mut wanted)?;
        self.read_range(&wanted)
    }

    /// Reads them all in one range, from the oldest boundary.
    fn read_range(&mut self, wanted: &[RemineRequest]) -> Attempt<(StagedRows, QueryReading)> {
        let (mut reading, mut ends) = (QueryReading::default(), HashMap::default());
        let (mut first, mut last) = (Scn(u64::MAX), Scn(0));
        for RemineRequest { id, boundary, wanted_from, through, user, .. } in wanted {
            let boundary = boundary.expect("its start has been found");
            reading
                .expect(Seen { id: *id, user: user.clone(), wanted_from: *wanted_from, ..Seen::default() }, boundary);
            ends.insert(*id, *through);
            (first, last) = (first.min(boundary.scn()), last.max(*through));
        }
        tracing::debug!(transactions = wanted.len(), from = first.0, to = last.0, "mining transactions again");
        self.start(first.min(last), last)?;
        Ok((self.fetcher.fetch_again(&mut reading, &ends)?, reading))
    }

    /// Goes back one log at a time until each transaction has a boundary. The end of an earlier transaction in
    /// its undo slot is one too, so the search is short even for a transaction that has no START row.
    fn find_starts(&mut self, wanted: &mut [RemineRequest]) -> Attempt<()> {
        let unplaced = wanted.iter().filter(|wanted| wanted.boundary.is_none());
        let Some(mut last) = unplaced.map(|wanted| wanted.through).max() else { return Ok(()) };
        loop {
            let mut by_slot: HashMap<_, Vec<&mut RemineRequest>> = HashMap::default();
            let mut xids: Vec<Xid> = Vec::new();
            for unplaced in wanted.iter_mut().filter(|wanted| wanted.boundary.is_none()) {
                xids.push(unplaced.id.xid);
                by_slot.entry(slot_of(unplaced.id)).or_default().push(unplaced);
            }
            if xids.is_empty() {
                return Ok(());
            }
            let first = self.survey.newest_log_start(last).unwrap_or(last);
            self.start(first, last)?;
            self.fetcher.scan_slots(&xids, |row| {
                for wanted in by_slot.get_mut(&slot_of(row.transaction)).into_iter().flatten() {
                    let is_start = row.operation == operation::START;
                    let (found, sought) = (row.transaction.xid.sequence, wanted.id.xid.sequence);
                    if row.scn <= wanted.through && if is_start { found == sought } else { found < sought } {
                        let earlier = wanted.boundary.map(SafeBoundary::scn);
                        wanted.boundary = Some(SafeBoundary::Start(earlier.map_or(row.scn, |scn| scn.max(row.scn))));
                    }
                }
            })?;
            last = Scn(first.0.saturating_sub(1));
        }
    }

    fn start(&mut self, first: Scn, last: Scn) -> Attempt<()> {
        let needs_dictionary = self.fetcher.logminer.dictionary == Dictionary::RedoLogs;
        let from = if needs_dictionary { self.survey.dictionary_before(first)? } else { first };
        let logs = self.survey.logs_between(from, last)?;
        // One fetch can pass over all of these logs, and unlike a step this range cannot be made smaller.
        self.fetcher.start(&logs, first, last, logs.len().max(1) as u32)
    }
}

pub fn is_redo_gone(fault: &OracleFault) -> bool {
    matches!(fault.error.code(), Some(Code::LOG_GAP | Code::LOG_UNAVAILABLE))
}

fn start_is_gone(RemineRequest { id, through, .. }: &RemineRequest, why: &OracleFault) -> OracleFault {
    let cause = format!(
        "transaction {id} has committed, and began in redo that cannot be read, so it may have changes that cannot \
         be sent: {}",
        why.error.cause()
    );
    let mut error = Error::new(codes::START_IS_GONE, cause);
    if let Some(place) = why.error.place() {
        error = error.at(place);
    }
    let remedy = format!(
        "restore the earlier archived logs with RMAN, and start again. Or leave the transaction out with \
         `orefine offsets set --scn {through}`, start again, and run `orefine verify --repair`"
    );
    OracleFault { class: why.class, error: error.at(format!("its COMMIT at SCN {through}")).with_remedy(remedy) }
}
