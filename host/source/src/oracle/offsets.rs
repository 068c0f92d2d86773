//! Moves a pipeline's position, after proving that the redo from there on can be read.

use orefine_model::{Result, Scn, StateRecord, StoredState};
use orefine_redo::Checkpoint;

use super::pdbs::Pdbs;
use super::transactions::Listed;
use super::{OracleSource, retry, site, snapshot};

/// Where to go on from.
#[derive(Clone, Copy, Debug)]
pub enum Move {
    /// Send the commits after this SCN.
    After(Scn),
    /// Send the commits from now on.
    Now,
}

pub struct MovePlan {
    /// The commits after this SCN will be sent.
    pub start_scn: Scn,
    /// What the move loses or repeats, as lines for the operator.
    pub consequences: Vec<String>,
    /// The checkpoint, and the other records that only the database can tell.
    pub records: Vec<StateRecord>,
}

impl OracleSource {
    /// Changes nothing. It fails with CDC-2001 or CDC-2002 if a log from the new position on cannot be read.
    pub fn plan_move(&self, state: &StoredState, to: Move) -> Result<MovePlan> {
        let poll = self.context.site.config.poll.as_ref();
        super::poll::expect_same_kind(state, poll.is_some())?;
        if let Some(config) = poll {
            return self.plan_polling_move(config, state, to);
        }
        let before = Checkpoint::read(state).ok().flatten().filter(|checkpoint| !checkpoint.threads.is_empty());
        // A new incarnation is a reason to move. In another database the stored layouts would mean nothing.
        let identity = &self.options.database.identity;
        if let Some(before) = before.as_ref().filter(|before| before.database.id != identity.id) {
            site::expect_identity(&before.database, identity)?;
        }
        let start = retry(&self.context.site.config, &self.stop, || {
            let mut starts = self.starts()?;
            let scn = if let Move::After(scn) = to { scn } else { starts.survey.now.scn };
            // A skip is often over a damaged log, which looking back would find again.
            let start = starts.after(scn, before.as_ref().is_none_or(|before| scn <= before.complete_scn))?;
            starts.prove(&start).map(|()| start)
        })?;
        let order = before.as_ref().map(|before| before.order).unwrap_or_default();
        let after = Checkpoint { order, ..self.checkpoint_at(&start) };
        let mut records = snapshot::discard_invalid(state, &self.options.state_keys, &self.tables.listing);
        records.extend([start.resumptions.to_record(), after.to_record()]);
        let (listing, mut pdbs) = (&self.tables.listing, Pdbs::default());
        pdbs.add_new(listing, after.start_scn)?;
        records.push(pdbs.to_record());
        let mut consequences = consequences(before.as_ref(), &after, &start.incomplete);
        if let Ok(Err(change)) = Pdbs::read(state, &self.options.tables).map(|known| known.expect_same(listing)) {
            consequences.insert(0, format!("The topics may hold rows that the tables lack, since {}.", change.cause()));
        }
        Ok(MovePlan { start_scn: after.start_scn, consequences, records })
    }
}

/// `incomplete` are the open transactions whose earlier redo is gone.
fn consequences(before: Option<&Checkpoint>, after: &Checkpoint, incomplete: &[Listed]) -> Vec<String> {
    let scn = after.start_scn;
    let remedy = "Once the pipeline runs, `orefine verify --repair` makes the topics equal their tables.";
    let damage = match before {
        None => Some(format!("No position is known, so any commit up to SCN {scn} that was not sent is LOST.")),
        Some(before) if before.database != after.database => {
            Some("The database is in another incarnation: the topics may hold changes that it has undone.".into())
        }
        Some(before) if before.complete_scn < scn => {
            let first = before.complete_scn.0 + 1;
            Some(format!("The commits from SCN {first} to {scn} are skipped: their changes are LOST to the topics."))
        }
        Some(_) => None,
    };
    let mut lines = damage.map_or_else(Vec::new, |damage| vec![damage, remedy.into()]);
    if let Some(before) = before {
        let sent = before.complete_scn.max(before.order.scn);
        if sent > scn {
            lines.push(format!("The commits after SCN {scn} and up to {sent} are sent AGAIN."));
        }
        if let Some(id) = before.half_sent.as_ref().map(|half| half.transaction) {
            lines.push(format!("Transaction {id} is half sent: the rest is lost, or all of it is sent again."));
        }
    }
    for listed in incomplete {
        lines.push(format!(
            "Open {listed} began in redo that is gone. If it commits, the pipeline stops with CDC-2110."
        ));
    }
    lines
}
