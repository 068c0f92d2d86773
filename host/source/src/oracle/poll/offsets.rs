//! Moves a polling pipeline's position, after proving that the logs still show what came after it.

use std::sync::Arc;

use orefine_model::{Error, Result, Scn, Stop, StoredState};

use super::checkpoint::PollCheckpoint;
use super::control::expect_unpurged;
use super::roster::{Roster, Watch};
use crate::oracle::config::PollConfig;
use crate::oracle::pdbs::Pdbs;
use crate::oracle::site::ReadSession;
use crate::oracle::zone::Clock;
use crate::oracle::{Move, MovePlan, OracleSource, codes, site, snapshot};

impl OracleSource {
    pub(in crate::oracle) fn plan_polling_move(
        &self,
        config: &PollConfig,
        state: &StoredState,
        to: Move,
    ) -> Result<MovePlan> {
        let (before, identity) = (PollCheckpoint::read(state).ok().flatten(), &self.options.database.identity);
        if let Some(before) = before.as_ref().filter(|before| before.database.id != identity.id) {
            site::expect_identity(&before.database, identity)?;
        }
        let mut reader = ReadSession::new(self.context.site.clone(), Default::default());
        let now = reader.run(None, &self.stop, Clock::read)?.scn;
        let scn = if let Move::After(scn) = to { scn } else { now };
        let mut watches = Roster::read(state)?.as_stored(config);
        watches.retain(|watch| self.tables.listing.tables.contains_key(&watch.table.name));
        prove_position(&mut reader, &watches.into_iter().map(Arc::new).collect::<Vec<_>>(), scn, now, &self.stop)?;

        let order = before.as_ref().map(|before| before.order).unwrap_or_default();
        let mut pdbs = Pdbs::default();
        pdbs.add_new(&self.tables.listing, scn)?;
        let mut records = snapshot::discard_invalid(state, &self.options.state_keys, &self.tables.listing);
        let after = PollCheckpoint { order, ..PollCheckpoint::at(identity.clone(), scn) };
        records.extend([pdbs.to_record(), after.to_record()]);

        let mut consequences = vec![match &before {
            Some(before) if before.complete_scn < scn => format!(
                "The commits from SCN {} to {scn} are skipped: their changes are LOST to the topics.",
                before.complete_scn.0 + 1
            ),
            _ => format!("Any change up to SCN {scn} that was not sent is LOST."),
        }];
        if let Some(sent) = before.map(|before| before.polled_scn.max(before.order.scn)).filter(|&sent| sent > scn) {
            consequences.push(format!("The commits after SCN {scn} and up to {sent} are sent AGAIN."));
        }
        consequences
            .push("Once the pipeline runs, `orefine verify --repair` makes the topics equal their tables.".into());
        Ok(MovePlan { start_scn: scn, consequences, records })
    }
}

/// Fails unless each log has all entries after `scn`, and can be read as of then.
pub fn prove_position(reader: &mut ReadSession, watches: &[Arc<Watch>], scn: Scn, now: Scn, stop: &Stop) -> Result<()> {
    if scn > now {
        return Err(Error::usage(format!("SCN {scn} lies in the future: the database is at SCN {now}")));
    }
    for watch in watches.iter().filter(|_| scn < now) {
        expect_unpurged(reader, watch, scn, stop)?;
        let query = watch.objects.count(scn.max(watch.record.since.unwrap_or_default()));
        let counted =
            reader.run_for(&watch.table.name, stop, |session| session.rows(&query.text, &query.binds, |_| Ok(())));
        counted.map_err(|fault| match fault.is_out_of_reach() {
            true => Error::new(
                codes::UNDO_LOST,
                format!("the log cannot be read as of SCN {scn} ({})", fault.error.cause()),
            )
            .in_table(&watch.table.name)
            .with_remedy("choose a later SCN"),
            false => watch.explain(fault),
        })?;
    }
    Ok(())
}
