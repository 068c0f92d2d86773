//! Probes of how LogMiner treats the logs that it is given.

use anyhow::Result;

use super::lab::{Dictionary, Lab, code, start};
use super::rows::{PLAIN, insert};
use super::{Finding, not_probed};
use crate::real_oracle::site::ora_code;

const MISSING_LOG: i32 = 1291;
const NEEDS_A_WRITABLE_DATABASE: i32 = 1300;

/// The ORA- number that the attempt ended in, if any. An error of another kind is passed on.
fn refusal<T>(attempt: Result<T>) -> Result<Option<i32>> {
    match attempt {
        Ok(_) => Ok(None),
        Err(error) => ora_code(&error).map(Some).ok_or(error),
    }
}

fn held_unless(refusal: Option<i32>) -> Finding {
    refusal.map_or(Finding::Held, |code| Finding::Refuted(format!("it ended in ORA-{code:05}")))
}

pub(super) fn end_beyond_them_is_silent(lab: &mut Lab) -> Result<Finding> {
    let table = lab.create_table(PLAIN)?;
    let early = lab.transact(&[&insert(&table, 1)])?;
    lab.site.archive_current_logs()?;
    let late = lab.transact(&[&insert(&table, 2)])?;
    let (logs, range) = (lab.archived_logs(&lab.miner, &early)?, *early.start()..=*late.end());
    let mined = start(&lab.miner, &logs, &range, Dictionary::OnlineCatalog).and_then(|()| lab.rows());
    Ok(held_unless(refusal(mined)?))
}

/// The log is reused between the start and the query.
pub(super) fn reuse_is_reported(lab: &mut Lab) -> Result<Finding> {
    let table = lab.create_table(PLAIN)?;
    lab.site.archive_current_logs()?;
    let range = lab.transact(&[&insert(&table, 1)])?;
    start(&lab.miner, &lab.current_logs()?, &range, Dictionary::OnlineCatalog)?;
    let groups: u32 = lab.miner.one("SELECT COUNT(*) FROM v$log")?;
    (0..groups).try_for_each(|_| lab.site.archive_current_logs())?;
    match lab.rows() {
        Ok(rows) if rows.iter().any(|row| row.is(code::COMMIT)) => not_probed("the query still gave the old rows"),
        mined => Ok(Finding::held_if(refusal(mined)?.is_some(), "the query ended early, with no error")),
    }
}

pub(super) fn commit_is_on_disk(lab: &mut Lab) -> Result<Finding> {
    let table = lab.create_table(PLAIN)?;
    lab.site.archive_current_logs()?;
    let logs = lab.current_logs()?;
    let range = lab.transact(&[&insert(&table, 1)])?;
    start(&lab.miner, &logs, &range, Dictionary::OnlineCatalog)?;
    Ok(Finding::held_if(lab.rows()?.iter().any(|row| row.is(code::COMMIT)), "the online log gave no COMMIT"))
}

pub(super) fn standby_refuses_its_catalog(lab: &mut Lab) -> Result<Finding> {
    let Some(address) = lab.standby else { return not_probed("it takes --standby") };
    let standby = lab.site.connect_as_miner(address)?;
    let applied = standby.one::<u64>("SELECT MAX(next_change#) FROM v$archived_log")? - 1;
    let logs = lab.archived_logs(&standby, &(applied..=applied))?;
    Ok(match refusal(start(&standby, &logs, &(applied..=applied), Dictionary::OnlineCatalog))? {
        Some(NEEDS_A_WRITABLE_DATABASE) => Finding::Held,
        None => Finding::Refuted("LogMiner started".into()),
        other => held_unless(other),
    })
}

/// The range starts where the earliest of the threads' current logs does.
pub(super) fn threads_need_not_reach_back(lab: &mut Lab) -> Result<Finding> {
    let logs = lab.current_logs()?;
    let first = logs.iter().map(|(_, first)| *first).min().unwrap_or(0);
    if logs.iter().all(|(_, own)| *own == first) {
        return not_probed("it takes a cluster whose threads switched logs at different SCNs");
    }
    Ok(match refusal(start(&lab.miner, &logs, &(first..=lab.site.current_scn()?), Dictionary::None))? {
        Some(MISSING_LOG) => Finding::Refuted("LogMiner asked for the earlier logs".into()),
        other => held_unless(other),
    })
}
