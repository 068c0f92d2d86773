//! Fetches one step: its own query, and second ones for the transactions that its range does not hold whole.

use orefine_model::{Scn, Stop, TransactionId};
use orefine_redo::SentCommit;

use super::fetch::RowFetcher;
use super::logminer::LogMiner;
use super::objects::Sightings;
use super::open::{OpenTransactions, TrackedTransaction};
use super::reading::{QueryReading, SafeBoundary, Seen};
use super::remine::{RemineRequest, Reminer, Unreadable, is_redo_gone};
use super::rows::{Share, StepRows};
use super::stage::StagedRows;
use super::{Miner, MiningOrigin};
use crate::oracle::fault::Attempt;
use crate::oracle::logs::{LogSurvey, MiningPlan};
use crate::oracle::zone::ServerZone;

/// A step that is sound, before the miner has taken it in.
pub struct FetchedStep {
    pub rows: StepRows,
    pub reading: QueryReading,
    /// The open transactions whose rows up to an idle point are among `rows`, and whether there are any.
    pub prefixes: Vec<(TransactionId, Scn, bool)>,
    pub sightings: Sightings,
    pub zone: ServerZone,
    pub last_time: i64,
    pub starts: u32,
}

impl Miner {
    /// `due` are the transactions that the journal should have, each up to an idle point.
    pub(super) fn fetch(
        &mut self,
        logminer: &mut LogMiner,
        survey: &LogSurvey,
        plan: &MiningPlan,
        due: &[(TransactionId, Scn)],
        stop: &Stop,
    ) -> Result<FetchedStep, Unreadable> {
        self.cursor.begin(survey.now.scn);
        let mut fetcher = RowFetcher {
            context: &self.context,
            logminer,
            objects: &self.objects,
            cursor: &mut self.cursor,
            sightings: Sightings::default(),
            zone: self.zone.clone(),
            mined: self.mined,
            stop,
            last_time: 0,
            starts: 0,
        };
        let (mut reading, mut rows) = (self.open.begin_reading(plan.whole_from), StepRows::default());
        if !plan.logs.is_empty() {
            fetcher.start(&plan.logs, plan.start, plan.bound, 1)?;
            rows.main = fetcher.fetch_new(&mut reading, &self.open, plan.bound)?;
        }
        let mut committed = Vec::new();
        for seen in &reading.seen {
            let share = share_of(seen, &self.open, &self.origin, plan.whole_from);
            if let (Share::Remined, Some(end)) = (share, seen.end) {
                committed.push(wanted(seen, &self.open, end.scn));
            }
            rows.shares.push(share);
        }
        if !committed.is_empty() {
            // The last release had dropped the changes of those that it gave up as orphans.
            let orphans = self.origin.checkpoint.as_ref().map_or(&[][..], |checkpoint| &checkpoint.released_orphans);
            let upgraded_at =
                self.open.upgraded_at.filter(|_| committed.iter().all(|each| !orphans.contains(&each.id)));
            rows.remined = Reminer::new(&mut fetcher)?.read_committed(&mut committed, upgraded_at)?;
        }
        let still_open = reading.seen.iter().filter(|seen| seen.is_known && seen.end.is_none());
        let due =
            still_open.filter_map(|seen| Some(wanted(seen, &self.open, due.iter().find(|due| due.0 == seen.id)?.1)));
        let prefixes;
        (rows.prefixes, prefixes) = read_prefixes(&mut fetcher, &due.collect::<Vec<_>>())?;
        let RowFetcher { sightings, zone, last_time, starts, .. } = fetcher;
        Ok(FetchedStep { rows, reading, prefixes, sightings, zone, last_time, starts })
    }
}

/// A transaction is trusted only from a range that holds its COMMIT and reaches back to a boundary.
fn share_of(seen: &Seen, open: &OpenTransactions, origin: &MiningOrigin, whole_from: Scn) -> Share {
    let Some(end) = seen.end else {
        // DDL that names no transaction has no COMMIT to wait for. Applying it twice does no harm.
        return if seen.id.xid == Default::default() { Share::DdlAndEnd } else { Share::Nothing };
    };
    if !end.is_commit {
        return Share::End;
    }
    let known = open.get(seen.id);
    let is_whole = match known.map(|known| known.boundary) {
        _ if seen.has_undone_by(known.and_then(TrackedTransaction::listed_by)) => false,
        Some(SafeBoundary::Resumed(_)) => seen.is_asked_for,
        Some(SafeBoundary::Start(_)) => seen.is_asked_for && seen.start.is_some(),
        None => seen.start.is_some_and(|(scn, _)| scn >= whole_from),
    };
    let commit =
        SentCommit { transaction: seen.id, thread: end.place.thread, address: end.place.address, scn: end.scn };
    match &origin.checkpoint {
        _ if is_whole => Share::All,
        Some(checkpoint) if checkpoint.has_sent(&commit) && known.is_none_or(|known| !known.has_ddl) => {
            Share::DdlAndEnd
        }
        // A recording leaves out what lacks its START, and counts it.
        None if known.is_none() && seen.start.is_none() => Share::All,
        _ => Share::Remined,
    }
}

fn wanted(seen: &Seen, open: &OpenTransactions, through: Scn) -> RemineRequest {
    let known = open.get(seen.id);
    let boundary = known.map(|known| known.boundary).or(seen.start.map(|(scn, _)| SafeBoundary::Start(scn)));
    let listed_by = known.and_then(TrackedTransaction::listed_by);
    RemineRequest { id: seen.id, boundary, listed_by, wanted_from: seen.wanted_from, through, user: seen.user.clone() }
}

type StagedPrefixes = (StagedRows, Vec<(TransactionId, Scn, bool)>);

fn read_prefixes(fetcher: &mut RowFetcher<'_>, due: &[RemineRequest]) -> Attempt<StagedPrefixes> {
    if due.is_empty() {
        return Ok(StagedPrefixes::default());
    }
    match Reminer::new(fetcher)?.read(due) {
        Ok((rows, reading)) => {
            let read = due.iter().zip(&reading.seen).map(|(due, seen)| (due.id, due.through, seen.changes > 0));
            Ok((rows, read.collect()))
        }
        // It may yet roll back, or the log may be restored before it commits.
        Err(fault) if is_redo_gone(&fault) => {
            tracing::warn!("a long transaction cannot be journaled: {}", fault.error);
            Ok(StagedPrefixes::default())
        }
        Err(fault) => Err(fault),
    }
}
