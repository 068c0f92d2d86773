//! Chooses a step's logs and its bound. It does no I/O.

use orefine_model::{Code, Error, RedoAddress, Result, Scn};

use super::{Activity, LogSurvey, RedoLog, RedoThread, before};
use crate::oracle::codes;

const UNBOUNDED: Scn = Scn(u64::MAX);

#[derive(Clone, Copy, Debug)]
pub struct StepLimits {
    /// The bound of the last step of this run.
    pub mined: Scn,
    /// For each thread.
    pub most_logs: usize,
    /// A bound of the caller's own.
    pub until: Option<Scn>,
}

#[derive(Clone, Debug, Default)]
pub struct MiningPlan {
    /// Empty when there is nothing to mine yet.
    pub logs: Vec<RedoLog>,
    /// The first SCN of the floors' logs, since a late change keeps its old SCN.
    pub start: Scn,
    /// The logs hold every thread's redo from this SCN on.
    pub whole_from: Scn,
    pub bound: Scn,
    /// For each thread, the first sequence that the step does not read to its end.
    pub unfinished: Vec<(u16, u32)>,
    /// Whether the step takes all that there is.
    pub catches_up: bool,
    /// A log that mining waits for.
    pub awaited: Option<(u16, u32)>,
}

/// What one thread offers from its floor on.
struct ThreadReach<'a> {
    /// Consecutive, and all ready.
    logs: Vec<&'a RedoLog>,
    /// The thread has no other redo up to this SCN.
    horizon: Scn,
    awaited: Option<u32>,
    /// Something follows the logs that will stop mining when it gets there.
    is_cut: bool,
}

impl RedoThread {
    /// The SCN below which the thread has redo that is not in `mined`, counting only its redo up to `bound`.
    fn end_of_redo_before(&self, mined: &[RedoLog], bound: Scn) -> Scn {
        let first_mined = mined.iter().find(|log| log.thread == self.number);
        let is_earlier = |log: &&RedoLog| first_mined.map_or(log.first <= bound, |first| log.sequence < first.sequence);
        match (self.logs.values().rfind(is_earlier), first_mined) {
            (Some(earlier), None) => earlier.next.unwrap_or_default(),
            (Some(earlier), Some(first)) if earlier.sequence + 1 == first.sequence => {
                earlier.next.unwrap_or(first.first)
            }
            // The first log of a new thread follows nothing.
            (_, Some(first)) if first.first > self.enabled_at => first.first,
            _ => Scn(0),
        }
    }
}

impl LogSurvey {
    pub fn plan(&self, floors: &[(u16, RedoAddress)], limits: StepLimits) -> Result<MiningPlan> {
        let mut reaches = Vec::new();
        for &(number, floor) in floors {
            let unlisted = || RedoThread { number, ..RedoThread::default() }.gap(floor.sequence);
            let thread = self.thread(number).ok_or_else(unlisted)?;
            reaches.push((thread, floor.sequence, self.reach(thread, floor.sequence)?));
        }
        let horizon = reaches.iter().map(|(.., reach)| reach.horizon).fold(self.ceiling, Scn::min);
        let ends = reaches.iter().filter(|(.., reach)| reach.logs.len() > limits.most_logs);
        let ends = ends.filter_map(|(.., reach)| reach.logs[limits.most_logs - 1].next).map(before);
        let bound = ends.map(|end| end.max(limits.mined)).chain(limits.until).fold(horizon, Scn::min);

        let is_cut = reaches.iter().any(|(.., reach)| reach.is_cut);
        let mut plan = MiningPlan { bound, catches_up: bound == horizon && !is_cut, ..MiningPlan::default() };
        for (thread, floor, reach) in reaches {
            let is_drained = matches!(thread.activity, Activity::Ended { at } if at <= limits.mined);
            let is_finished = |log: &&&RedoLog| log.next.is_some_and(|next| is_drained || before(next) <= bound);
            plan.unfinished.push((thread.number, floor + reach.logs.iter().take_while(is_finished).count() as u32));
            if reach.horizon == horizon {
                plan.awaited = plan.awaited.or(reach.awaited.map(|sequence| (thread.number, sequence)));
            }
            if !is_drained {
                plan.logs.extend(reach.logs.into_iter().filter(|log| log.first <= bound).cloned());
            }
        }
        if bound < limits.mined {
            plan.logs.clear();
            plan.unfinished.clear();
        }
        plan.start = plan.logs.iter().map(|log| log.first).min().unwrap_or(bound);
        let left_out = self.threads.iter().map(|thread| thread.end_of_redo_before(&plan.logs, bound));
        plan.whole_from = left_out.fold(plan.start, Scn::max);
        Ok(plan)
    }

    /// For each thread that has ever run, the sequence from which it holds all its redo from `scn` on.
    pub fn locate(&self, scn: Scn) -> Result<Vec<(u16, u32)>> {
        // Each thread's first log follows its enabling, but an earlier incarnation's redo is in none of them.
        let begins = |thread: &RedoThread| thread.logs.values().next().map(|log| log.first);
        let oldest = self.threads.iter().filter_map(begins).min().filter(|&oldest| oldest > scn);
        if let Some(oldest) = oldest {
            let cause = format!("no listed log holds SCN {scn}; the oldest begins at SCN {oldest}");
            let remedy = format!("in RMAN, `RESTORE ARCHIVELOG FROM SCN {scn};`, or choose a later position");
            return Err(Error::new(Code::LOG_UNAVAILABLE, cause).with_remedy(remedy));
        }
        let of_thread = |thread: &RedoThread| Ok(thread.locate(scn)?.map(|sequence| (thread.number, sequence)));
        self.threads.iter().filter_map(|thread| of_thread(thread).transpose()).collect()
    }

    /// The logs of every thread that hold redo from `first` to `last`, which mining has already passed.
    pub fn logs_between(&self, first: Scn, last: Scn) -> Result<Vec<RedoLog>> {
        let mut logs = Vec::new();
        for (number, from) in self.locate(first)? {
            let Some(thread) = self.thread(number) else { continue };
            let mut end = first;
            for (expected, (&sequence, log)) in (from..).zip(thread.logs.range(from..)) {
                if sequence != expected && end <= last {
                    return Err(thread.gap(expected));
                }
                if log.first > last {
                    break;
                }
                if !log.is_ready() {
                    return Err(log.deleted());
                }
                end = log.next.unwrap_or(UNBOUNDED);
                logs.push(log.clone());
            }
        }
        Ok(logs)
    }

    /// The latest SCN up to `scn` at which any thread's log begins.
    pub fn newest_log_start(&self, scn: Scn) -> Option<Scn> {
        let logs = self.threads.iter().flat_map(|thread| thread.logs.values());
        logs.map(|log| log.first).filter(|&first| first <= scn).max()
    }

    pub fn thread(&self, number: u16) -> Option<&RedoThread> {
        self.threads.iter().find(|thread| thread.number == number)
    }

    /// The lowest SCN that a row at or above the floors can have.
    pub fn floor_scn(&self, floors: &[(u16, RedoAddress)], mined: Scn) -> Scn {
        let of_thread = |&(number, floor): &(u16, RedoAddress)| {
            let thread = self.thread(number)?;
            let end_of_previous = || match thread.activity {
                Activity::Ended { .. } => None,
                Activity::Open { .. } => thread.logs.get(&floor.sequence.checked_sub(1)?)?.next,
            };
            thread.logs.get(&floor.sequence).map(|log| log.first).or_else(end_of_previous)
        };
        floors.iter().filter_map(of_thread).min().unwrap_or(mined)
    }

    fn reach<'a>(&self, thread: &'a RedoThread, floor: u32) -> Result<ThreadReach<'a>> {
        let ready = |sequence| thread.logs.get(&sequence).filter(|log| log.is_ready());
        let logs: Vec<&RedoLog> = (floor..).map_while(ready).collect();
        let following = floor + logs.len() as u32;
        let reach = |horizon, awaited| ThreadReach { logs: logs.clone(), horizon, awaited, is_cut: false };
        if logs.last().is_some_and(|log| log.next.is_none()) {
            return Ok(match thread.activity {
                Activity::Open { written: Some(written) } => reach(before(written), None),
                _ => reach(UNBOUNDED, None),
            });
        }
        let previous = following.checked_sub(1).and_then(|sequence| thread.logs.get(&sequence));
        let listed = thread.logs.get(&following);
        let end = listed.map(|log| log.first).or(previous.and_then(|log| log.next)).unwrap_or_default();
        if matches!(thread.activity, Activity::Ended { at } if end >= at || following > thread.sequence) {
            return Ok(reach(UNBOUNDED, None));
        }
        let obstacle = match listed {
            Some(log) if log.is_awaited => return Ok(reach(before(end), log.next.map(|_| following))),
            Some(log) => log.deleted(),
            None => match (thread.logs.range(following..).next(), self.applied) {
                (None, _) => return Ok(reach(before(end), None)),
                // A standby fetches what it lacks, and cannot apply past the hole until it has.
                (Some((_, later)), Some(applied)) if previous.is_some() && applied < later.first => {
                    return Ok(reach(before(end), Some(following)));
                }
                _ => thread.gap(following),
            },
        };
        // What lies before the hole is sound, and is mined first.
        if logs.is_empty() { Err(obstacle) } else { Ok(ThreadReach { is_cut: true, ..reach(before(end), None) }) }
    }

    /// Adds the earlier logs of every thread that hold redo from `scn` on.
    pub fn reach_back(&self, plan: &mut MiningPlan, floors: &[(u16, RedoAddress)], scn: Scn) -> Result<()> {
        for &(number, floor) in floors {
            let earlier = self.thread(number).into_iter().flat_map(|thread| thread.logs.range(..floor.sequence));
            for (_, log) in earlier.filter(|(_, log)| log.ends_after(scn) && log.first <= plan.bound) {
                if !log.is_ready() {
                    return Err(log.deleted());
                }
                plan.logs.push(log.clone());
            }
        }
        plan.logs.sort_by_key(|log| (log.thread, log.sequence));
        Ok(())
    }

    /// Where the newest dictionary begins that is whole in the logs which begin by `scn`.
    pub fn dictionary_before(&self, scn: Scn) -> Result<Scn> {
        let of_thread = |thread: &RedoThread| {
            let earlier = thread.logs.values().rev().skip_while(|log| !log.ends_dictionary || log.first > scn);
            earlier.filter(|log| log.begins_dictionary).map(|log| log.first).next()
        };
        self.threads.iter().filter_map(of_thread).max().ok_or_else(|| {
            Error::new(codes::SET_UP, format!("no archived log before SCN {scn} holds a dictionary")).with_remedy(
                "run `DBMS_LOGMNR_D.BUILD(OPTIONS => DBMS_LOGMNR_D.STORE_IN_REDO_LOGS)` before the first start, \
                 or choose another `dictionary`",
            )
        })
    }
}
