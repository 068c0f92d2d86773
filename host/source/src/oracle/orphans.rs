//! Releases transactions that will never end, which would otherwise pin old logs for ever.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use orefine_model::{Result, Scn, TransactionId};
use orefine_redo::Assembler;

use super::fault::Attempt;
use super::site::Site;
use super::start::open_transactions;
use super::zone::Clock;

const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

/// How far a transaction is on its way to being released.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Absence {
    Once,
    /// It was absent again by this SCN. If it had an end, mining up to there would find it.
    Twice(Scn),
}

pub struct Orphans {
    site: Arc<Site>,
    looked_at: Instant,
    absent: HashMap<TransactionId, Absence>,
}

impl Orphans {
    pub fn new(site: Arc<Site>) -> Self {
        Self { site, looked_at: Instant::now(), absent: HashMap::default() }
    }

    /// `complete` and `time` say how far mining has come.
    pub fn tend(&mut self, assembly: &mut Assembler, complete: Scn, time: i64) -> Result<()> {
        let age = self.site.config.orphan_age.0;
        if self.looked_at.elapsed() < age.min(LONGEST_INTERVAL) {
            return Ok(());
        }
        self.looked_at = Instant::now();
        let open = assembly.open_transactions().into_iter();
        let silent = open.filter(|open| time - open.last_time >= age.as_millis() as i64).map(|open| open.id);
        let (due, suspects): (Vec<_>, Vec<_>) =
            silent.partition(|id| matches!(self.absent.get(id), Some(&Absence::Twice(scn)) if scn <= complete));
        for id in due {
            tracing::warn!("releasing transaction {id}, which the database no longer has and redo never ended");
            assembly.release_orphan(id)?;
        }
        let before = std::mem::take(&mut self.absent);
        match self.find_absent(suspects) {
            Ok((absent, now)) => {
                let next = |id| match before.get(&id) {
                    None => Absence::Once,
                    Some(Absence::Once) => Absence::Twice(now),
                    Some(&twice) => twice,
                };
                self.absent = absent.into_iter().map(|id| (id, next(id))).collect();
            }
            // Nothing is lost by keeping an orphan, and mining reports a database that is down.
            Err(fault) => tracing::warn!("cannot look for orphaned transactions: {}", fault.error.cause()),
        }
        Ok(())
    }

    fn find_absent(&self, mut suspects: Vec<TransactionId>) -> Attempt<(Vec<TransactionId>, Scn)> {
        if suspects.is_empty() {
            return Ok(Default::default());
        }
        let mining = self.site.mining()?;
        // On a standby every transaction would seem to be gone.
        if !mining.sees_primary() {
            return Ok(Default::default());
        }
        let open = open_transactions(mining.source(), self.site.source.scope)?;
        suspects.retain(|suspect| open.iter().all(|(id, _)| id.xid != suspect.xid));
        Ok((suspects, Clock::read(mining.source())?.scn))
    }
}
