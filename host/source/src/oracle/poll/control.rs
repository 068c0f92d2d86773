//! All that a pipeline writes to the database: its control row, and the purge of its logs.

use std::sync::Arc;

use orefine_model::{Error, Result, Scn, Stop};

use super::Poller;
use super::roster::Watch;
use crate::oracle::codes;
use crate::oracle::fault::{Attempt, Class, OracleFault};
use crate::oracle::session::Session;
use crate::oracle::site::ReadSession;
use crate::oracle::sql::trigger;
use crate::oracle::zone::Clock;

impl Poller<'_> {
    /// The present, once every commit up to it is on disk. A crash could otherwise take back a commit that was sent.
    /// One session does both, so that no crash comes between them unnoticed.
    pub(super) fn durable_present(&mut self) -> Result<Clock> {
        let Some(watch) = self.roster.polled(Scn(u64::MAX)).into_iter().next() else {
            return Ok(self.tables.reader.run(None, &self.link.stop, Clock::read)?);
        };
        read_durable_present(&mut self.tables.reader, &watch, &self.link.stop)
    }

    pub(super) fn purged_scn(&mut self, watch: &Watch) -> Result<Scn> {
        read_purged_scn(&mut self.tables.reader, watch, &self.link.stop)
    }

    /// Deletes the entries that the sink has committed. No window depends on it, so a purge that fails is left out.
    pub(super) fn purge(&mut self) -> Result<()> {
        let durable = self.link.durable.get().map(|mark| mark.complete_scn);
        let Some(through) = durable.filter(|&scn| scn > self.purged_through) else { return Ok(()) };
        self.purged_through = through;
        let mut due = self.roster.polled(through);
        due.retain(|watch| self.log_sizes.get(&watch.table.id).is_some_and(|&entries| entries > 0));
        due.sort_by(|one, other| one.table.name.cmp(&other.table.name));
        for of_schema in due.chunk_by(|one, other| one.shares_schema_with(other)) {
            let name = &of_schema[0].table.name;
            match self.tables.reader.run_for(name, &self.link.stop, |session| purge(session, of_schema, through)) {
                Err(fault) if fault.is_out_of_reach() => {
                    tracing::warn!("the logs in {} are purged later: {}", name.owner, fault.error.cause());
                }
                outcome => outcome.map_err(|fault| of_schema[0].explain(fault))?,
            }
        }
        Ok(())
    }
}

pub fn read_durable_present(reader: &mut ReadSession, watch: &Watch, stop: &Stop) -> Result<Clock> {
    let read = |session: &Session| {
        let now = Clock::read(session)?;
        session.execute(&watch.objects.note_poll(), &[now.scn.0.into()])?;
        session.execute(trigger::COMMIT, &[]).map(|()| now)
    };
    reader.run_for(&watch.table.name, stop, read).map_err(|fault| watch.explain(fault))
}

fn purge(session: &Session, of_schema: &[Arc<Watch>], through: Scn) -> Attempt<()> {
    let noted = session.execute(&of_schema[0].objects.note_purge(), &[through.0.into()]);
    let mut deletes = of_schema.iter().map(|watch| watch.objects.purge(through));
    match noted.and_then(|()| deletes.try_for_each(|query| session.execute(&query.text, &query.binds))) {
        Ok(()) => session.execute(trigger::COMMIT, &[]),
        Err(fault) if fault.error.is_transient() => Err(fault),
        Err(fault) => session.execute(trigger::ROLLBACK, &[]).and(Err(fault)),
    }
}

/// No entry that committed after this SCN has been purged from the logs of the table's schema.
pub fn read_purged_scn(reader: &mut ReadSession, watch: &Watch, stop: &Stop) -> Result<Scn> {
    let pipeline = reader.site.config.poll.as_ref().map(|poll| poll.pipeline.clone()).unwrap_or_default();
    let read = |session: &Session| match &session
        .rows(&watch.objects.read_control(), &[], |row| Ok((row.string(0)?, row.scn(1)?)))?[..]
    {
        [(name, purged)] if *name == pipeline => Ok(*purged),
        _ => Err(OracleFault::new(
            Class::Refused,
            format!("{} must hold this pipeline's row alone", watch.objects.control),
        )),
    };
    reader.run_for(&watch.table.name, stop, read).map_err(|fault| watch.explain(fault))
}

/// Fails if entries after `position` are gone.
pub fn expect_unpurged(reader: &mut ReadSession, watch: &Watch, position: Scn, stop: &Stop) -> Result<()> {
    match read_purged_scn(reader, watch, stop)? {
        purged if purged <= position => Ok(()),
        purged => Err(purged_too_far(format!(
            "the logs in {} are purged up to SCN {purged}, and the commits after SCN {position} are to be sent",
            watch.table.name.owner
        ))),
    }
}

pub fn purged_too_far(cause: String) -> Error {
    Error::new(codes::LOG_PURGED, cause).with_remedy(
        "stop whatever else deletes from the log, run `orefine offsets set --now`, and then `orefine verify --repair`",
    )
}
