//! The tests of the database as a whole.

use std::sync::Arc;
use std::time::Duration;

use orefine_model::settings::{Size, TableFilter};
use orefine_model::{RedoAddress, Stop};

use super::{Finding, Verdict, or_refused};
use crate::oracle::catalog::{Listing, Supplemental};
use crate::oracle::config::Dictionary;
use crate::oracle::fault::Attempt;
use crate::oracle::logs::{LogSurvey, MiningPlan, RedoThread};
use crate::oracle::mine::LogMiner;
use crate::oracle::session::Interrupt;
use crate::oracle::site::{ContainerScope, Mining, ReadSession, Site, Topology};
use crate::oracle::sql::{self, advice::Advice};
use crate::oracle::zone::{Clock, ServerZone};

/// A pipeline that is down for a night and a morning should find its logs.
const ENOUGH_HOURS: i64 = 24;

pub fn check(site: &Arc<Site>, mining: &Mining, tables: &TableFilter, advice: &Advice) -> Vec<Finding> {
    let with_catalog = |name, outcome| or_refused(name, advice.grant_catalog(), outcome);
    let mut findings = with_catalog("container", container(site, mining));
    let listing = Listing::read(&mut ReadSession::new(site.clone(), Interrupt::default()), tables, &Stop::default());
    findings.extend(with_catalog("dictionary", listing.map(|listing| logging(&listing, advice))));
    findings.extend(with_catalog("mining cost", mining_cost(site, mining)));
    findings.extend(with_catalog("time zone", zone(site)));
    match LogSurvey::take(mining, site, |_| 0) {
        Ok(survey) => {
            findings.insert(0, topology(site, mining, &survey));
            findings.push(retention(site, &survey, advice));
            findings.extend(or_refused("grants", advice.grant_logminer(), try_mining(site, &survey)));
        }
        Err(fault) => findings.extend(with_catalog("topology", Err(fault))),
    }
    findings
}

fn topology(site: &Site, mining: &Mining, survey: &LogSurvey) -> Finding {
    let dictionary = match site.dictionary(mining.topology) {
        Ok(Dictionary::OnlineCatalog) => "the online catalog",
        Ok(Dictionary::None) => "no dictionary",
        Ok(Dictionary::RedoLogs) => "the dictionary in the logs",
        Ok(Dictionary::File) => "a dictionary file",
        Err(error) => return Finding::of_error("topology", &error),
    };
    let threads = survey.threads.iter().filter(|thread| !thread.logs.is_empty()).count();
    let rac = if threads > 1 { format!(", RAC with {threads} redo threads") } else { String::new() };
    let logs = if mining.mines_online(site) { "online and archived" } else { "archived" };
    let detail = format!("{}{rac}; mining {logs} logs with {dictionary}", mining.topology);
    if mining.sees_primary() {
        return Finding::new("topology", Verdict::Pass, detail);
    }
    Finding::new("topology", Verdict::Warn, detail + "; open transactions cannot be listed here").with_remedy(
        "add [source.oracle.primary], so that old logs are not needed for transactions that change no captured table",
    )
}

fn container(site: &Site, mining: &Mining) -> Attempt<Vec<Finding>> {
    let version = mining.session.row(sql::VERSION, |row| row.string(0))?;
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).take(2).collect();
    let (place, holds) = match mining.facts.scope {
        ContainerScope::NonCdb => ("a non-CDB", true),
        ContainerScope::Root => ("the root of a CDB", true),
        ContainerScope::Pdb(_) => ("inside a PDB", numbers >= vec![19, 10] && site.config.log_dir.is_none()),
    };
    let finding = Finding::test("container", holds, format!("{place}, Oracle {version}"), Vec::new());
    Ok(vec![finding.with_remedy("connect to the root as a common user: a PDB mines only its own logs, from 19.10 on")])
}

/// A setting counts if the database has it, or else each PDB with captured tables does.
fn logging(listing: &Listing, advice: &Advice) -> Vec<Finding> {
    let (database, least) = (listing.logging, listing.least_logging());
    let test = |name, in_database: bool, holds: bool, sql| {
        let detail = match (in_database, holds) {
            (true, _) => "on",
            (false, true) => "on in each PDB that has captured tables",
            (false, false) => "off",
        };
        Finding::test(name, holds, detail, sql)
    };
    let archive = test("archive mode", database.is_archiving, database.is_archiving, advice.archive_log());
    let [in_database, holds] = [database, least].map(|logging| logging.supplemental > Supplemental::Off);
    vec![
        if advice.is_rds { archive.with_remedy("turn automated backups on") } else { archive },
        test("force logging", database.is_forced, least.is_forced, advice.force_logging())
            .with_remedy("without it, direct-path loads and NOLOGGING LOBs never reach redo"),
        test("supplemental logging", in_database, holds, advice.supplemental_logging()),
    ]
}

/// Tells the DBA what load to expect.
fn mining_cost(site: &Site, mining: &Mining) -> Attempt<Vec<Finding>> {
    let audit = "Each start can add a row to the audit trail";
    if !mining.mines_online(site) {
        let detail = format!("LogMiner starts when a log is archived, and reads all of it, captured or not. {audit}");
        return Ok(vec![Finding::new("mining cost", Verdict::Pass, detail)]);
    }
    let (interval, size) =
        (site.config.poll_interval, mining.session.row(sql::LARGEST_ONLINE_LOG, |row| row.number(0))?);
    let detail = format!(
        "once caught up, LogMiner starts at most every {interval} and runs at most half of the time. Each start reads \
         the current online log from its top, up to {}. {audit}",
        Size(size)
    );
    let verdict = if interval.0 < Duration::from_secs(1) { Verdict::Warn } else { Verdict::Pass };
    Ok(vec![Finding::new("mining cost", verdict, detail).with_remedy("a longer `poll_interval` lowers the load")])
}

fn zone(site: &Arc<Site>) -> Attempt<Vec<Finding>> {
    let (zone, now) = ReadSession::new(site.clone(), Interrupt::default()).run(None, &Stop::default(), |session| {
        let now = Clock::read(session)?;
        Ok((ServerZone::detect(session, &site.config, now)?, now))
    })?;
    let mut offset = String::new();
    orefine_model::time::push_offset(now.offset, &mut offset);
    let detail = format!("{}; the host's clock is at offset {offset}", zone.name().unwrap_or("no region is known"));
    let is_known = zone.name().is_some() || site.config.time_zone.is_some() || now.offset == 0;
    let finding = Finding::new("time zone", if is_known { Verdict::Pass } else { Verdict::Warn }, detail);
    Ok(vec![finding.with_remedy("set `time_zone`, so that times in a backlog are right across daylight saving")])
}

fn retention(site: &Site, survey: &LogSurvey, advice: &Advice) -> Finding {
    let now = survey.now.time / 1000 + i64::from(survey.now.offset);
    let kept = |thread: &RedoThread| {
        let unbroken = thread.logs.values().rev().take_while(|log| log.is_ready() || log.is_awaited);
        unbroken.last().map(|oldest| (now - oldest.first_time) / 3600)
    };
    let hours = survey.threads.iter().filter_map(kept).min().unwrap_or(0);
    let place = if site.config.log_dir.is_some() { " or are still to be shipped" } else { "" };
    let detail = format!("the logs of the last {hours} hours can be mined{place}");
    if hours >= ENOUGH_HOURS {
        return Finding::new("log retention", Verdict::Pass, detail);
    }
    Finding { sql: advice.retention(), ..Finding::new("log retention", Verdict::Warn, detail) }
        .with_remedy("keep archived logs for longer than the pipeline may be down and a transaction may last")
}

/// Starts LogMiner on the newest log and queries it, which tests the grants as nothing else can.
fn try_mining(site: &Site, survey: &LogSurvey) -> Attempt<Vec<Finding>> {
    let mut logminer = LogMiner::connect(site)?;
    let ready = survey.threads.iter().flat_map(|thread| thread.logs.values()).filter(|log| log.is_ready());
    let Some(log) = ready.filter(|log| log.first <= survey.ceiling).max_by_key(|log| log.first) else {
        let remedy = match logminer.mining.topology {
            Topology::Downstream => "bring the source's archived logs into `log_dir`, as `orefine ship receive` does",
            _ => "switch a log on the primary, and check that it is archived here",
        };
        return Ok(vec![Finding::new("logs", Verdict::Fail, "there is no log to mine").with_remedy(remedy)]);
    };
    let floors: Vec<_> =
        survey.threads.iter().map(|thread| (thread.number, RedoAddress::start_of_log(u32::MAX))).collect();
    let mut plan = MiningPlan { bound: log.first, ..Default::default() };
    let from =
        if logminer.dictionary == Dictionary::RedoLogs { survey.dictionary_before(log.first)? } else { log.first };
    survey.reach_back(&mut plan, &floors, from)?;
    logminer.start(site, &plan.logs, log.first, log.first)?;
    logminer.mining.session.rows(sql::ANY_CONTENTS, &[], |_| Ok(()))?;
    logminer.end()?;
    Ok(vec![Finding::new("grants", Verdict::Pass, format!("LogMiner opened {log}"))])
}
