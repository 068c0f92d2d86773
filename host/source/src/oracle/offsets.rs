//! Moves a pipeline's position, after proving that the redo from there on can be read.

use orefine_model::{Checkpoint, Result, Scn, StateRecord, StoredState, TransactionId};

use super::mine::Memory;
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
    /// `None` if there was none, or none that could be read.
    pub before: Option<Checkpoint>,
    pub after: Checkpoint,
    /// Open transactions whose earlier redo is gone.
    pub incomplete: Vec<TransactionId>,
    /// What to store, the checkpoint included.
    pub records: Vec<StateRecord>,
}

impl OracleSource {
    /// Changes nothing. It fails with CDC-2001 or CDC-2002 if a log from the new position on cannot be read.
    pub fn plan_move(&self, state: &StoredState, to: Move) -> Result<MovePlan> {
        let before = state.checkpoint().ok().flatten().filter(|checkpoint| !checkpoint.threads.is_empty());
        // A new incarnation is a reason to move. In another database the stored layouts would mean nothing.
        let identity = &self.database.identity;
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
        let mut records = snapshot::discard_invalid(state, &self.tables.listing);
        records.extend([StateRecord::deletion(Memory::KEY), after.to_record()]);
        Ok(MovePlan { before, after, incomplete: start.incomplete, records })
    }
}
