//! Lists threads and logs.

use orefine_model::Scn;

use super::folder::ArchiveFolder;
use super::{Activity, LogFile, LogSurvey, RedoLog, RedoThread};
use crate::oracle::fault::Attempt;
use crate::oracle::session::{Fields, Session};
use crate::oracle::site::{Mining, Site, Topology};
use crate::oracle::sql;
use crate::oracle::zone::Clock;

impl LogSurvey {
    /// Lists each thread's logs from the sequence that `from` gives for it.
    pub fn take(mining: &Mining, site: &Site, from: impl Fn(u16) -> u32) -> Attempt<Self> {
        let now = Clock::read(mining.source())?;
        let is_standby = matches!(mining.topology, Topology::ActiveStandby | Topology::MountedStandby);
        let applied = if is_standby { Some(Clock::read(&mining.session)?.scn) } else { None };
        let ceiling = match applied {
            Some(applied) if mining.topology == Topology::ActiveStandby => applied.min(now.scn),
            _ => now.scn,
        };
        let mut threads = threads(mining)?;
        // Online before archived: a log that is archived and reused in between is then in both lists, not in neither.
        let online = if mining.sees_primary() { online_logs(mining.source())? } else { Vec::new() };
        let mines_online = mining.mines_online(site);
        let mut folder = site.config.log_dir.as_deref().map(ArchiveFolder::new);
        for thread in &mut threads {
            let from = from(thread.number);
            let online = online.iter().filter(|log| log.thread == thread.number && log.sequence >= from);
            let online: Vec<&RedoLog> = online.collect();
            // V$ARCHIVED_LOG is slow to read, and a pipeline that keeps up needs only the current log.
            if !(mines_online && matches!(online[..], [log] if log.sequence == from && log.next.is_none())) {
                list_archived(mining.archive(), thread, from.saturating_sub(1), folder.as_mut())?;
            }
            online.into_iter().for_each(|log| thread.add_online(log, mines_online));
        }
        Ok(Self { now, ceiling, applied, threads })
    }

    /// Whether each of the online files still holds the log that it was taken for.
    pub fn still_online<'a>(session: &Session, mut used: impl Iterator<Item = &'a RedoLog>) -> Attempt<bool> {
        let online = online_logs(session)?;
        Ok(used.all(|used| online.iter().any(|log| (log.thread, log.sequence) == (used.thread, used.sequence))))
    }
}

impl RedoThread {
    fn add_online(&mut self, online: &RedoLog, is_minable: bool) {
        let unarchived = || RedoLog { files: Vec::new(), is_awaited: true, ..online.clone() };
        let log = self.logs.entry(online.sequence).or_insert_with(unarchived);
        if is_minable {
            log.files.extend(online.files.iter().cloned());
        }
    }
}

fn threads(mining: &Mining) -> Attempt<Vec<RedoThread>> {
    let sees_primary = mining.sees_primary();
    let mut threads = mining.source().rows(sql::THREADS, &[], |row| {
        let written = Some(row.scn(5)?).filter(|&scn| scn > Scn(0));
        // A standby does not know which of the primary's instances are up.
        let has_ended = row.text(2)? == "DISABLED" || (sees_primary && row.text(1)? != "OPEN");
        let activity =
            if has_ended { Activity::Ended { at: written.unwrap_or(row.scn(6)?) } } else { Activity::Open { written } };
        Ok(RedoThread {
            number: row.number(0)?,
            sequence: row.number(3)?,
            enabled_at: row.scn(4)?,
            activity,
            ..RedoThread::default()
        })
    })?;
    if !sees_primary {
        for number in mining.archive().rows(sql::ARCHIVED_THREADS, &[], |row| row.number(0))? {
            if threads.iter().all(|thread| thread.number != number) {
                threads.push(RedoThread { number, ..RedoThread::default() });
            }
        }
    }
    let mut open: Vec<_> =
        threads.iter_mut().filter(|thread| matches!(thread.activity, Activity::Open { .. })).collect();
    if let [only] = &mut open[..] {
        only.activity = Activity::Open { written: None };
    }
    Ok(threads)
}

fn online_logs(session: &Session) -> Attempt<Vec<RedoLog>> {
    let members = session.rows(sql::ONLINE_LOGS, &[], |row| {
        let is_sound = row.text(7)?.is_empty();
        let file = LogFile { path: row.string(6)?, is_online: true };
        Ok(RedoLog {
            thread: row.number(0)?,
            sequence: row.number(1)?,
            first: row.scn(2)?,
            next: if row.text(5)?.ends_with("CURRENT") { None } else { end(row, 3)? },
            first_time: row.wall_clock(4)?,
            files: is_sound.then_some(file).into_iter().collect(),
            ..RedoLog::default()
        })
    })?;
    let mut logs: Vec<RedoLog> = Vec::new();
    for member in members {
        match logs.last_mut() {
            Some(log) if (log.thread, log.sequence) == (member.thread, member.sequence) => {
                log.files.extend(member.files)
            }
            _ => logs.push(member),
        }
    }
    Ok(logs)
}

/// An unfinished log ends at NULL, or at the highest SCN that the release knows.
fn end(row: Fields<'_>, index: usize) -> Attempt<Option<Scn>> {
    let is_real = |&scn: &u128| scn != 0 && scn != (1 << 48) - 1 && scn < 1 << 63;
    Ok(row.maybe_number(index)?.filter(is_real).map(|scn| Scn(scn as u64)))
}

fn list_archived(
    session: &Session,
    thread: &mut RedoThread,
    from: u32,
    folder: Option<&mut ArchiveFolder>,
) -> Attempt<()> {
    let binds = [u64::from(thread.number).into(), u64::from(from).into()];
    let copies = session.rows(sql::ARCHIVED_LOGS, &binds, |row| {
        let name = Some(row.string(4)?).filter(|name| !name.is_empty());
        let is_available = row.text(5)? == "A" && row.text(6)? == "NO";
        let file = name.clone().filter(|_| is_available).map(|path| LogFile { path, is_online: false });
        let log = RedoLog {
            thread: thread.number,
            sequence: row.number(0)?,
            first: row.scn(1)?,
            next: Some(row.scn(2)?),
            first_time: row.wall_clock(3)?,
            files: file.into_iter().collect(),
            is_awaited: false,
            listed_as: name,
            begins_dictionary: row.text(7)? == "YES",
            ends_dictionary: row.text(8)? == "YES",
        };
        Ok((log, row.number::<u64>(9)?))
    })?;
    let mut sizes = std::collections::BTreeMap::new();
    for (copy, size) in copies {
        sizes.insert(copy.sequence, size);
        let log = thread.logs.entry(copy.sequence).or_insert_with(|| RedoLog { files: Vec::new(), ..copy.clone() });
        log.files.extend(copy.files.into_iter().filter(|file| !log.files.contains(file)).collect::<Vec<_>>());
        log.listed_as = log.listed_as.take().or(copy.listed_as);
    }
    if let Some(folder) = folder {
        for log in thread.logs.values_mut() {
            folder.relocate(log, sizes[&log.sequence])?;
        }
    }
    Ok(())
}
