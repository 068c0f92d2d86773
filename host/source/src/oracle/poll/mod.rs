//! Capture without redo. A trigger logs which keys changed, and flashback queries give the values and the commit order.
//!
//! A *window* holds the commits between two SCNs: the entries that a log shows as of the later one and not as of the
//! earlier. An entry becomes visible at its commit, however long ago it was written, so it falls in exactly one window
//! and no open transaction holds anything back. Entries' numbers are never a position, and purging is only housekeeping.
//!
//! Each poll compares the dictionary (`dictionary`, `roster`), reads the logs (`logs`), orders their entries
//! (`steps`), reads the rows (`images`), sends the changes (`send`), and purges what is durable (`control`).

mod check;
mod checkpoint;
mod columns;
mod control;
mod dictionary;
mod images;
mod installation;
mod keys;
mod logs;
mod offsets;
mod roster;
mod send;
mod steps;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use orefine_model::settings::TableFilter;
use orefine_model::{Error, Result, Scn, StoredState, TableId};
use orefine_outlet::{Link, Outlet, Run};

pub use self::check::check_polling;
pub use self::checkpoint::PollCheckpoint;
use self::checkpoint::PollPosition;
use self::dictionary::ObjectsFingerprint;
pub use self::roster::TABLE_STATE;
use self::roster::{Roster, Watch};
use self::send::Ending;
use self::steps::Sorts;
use super::config::{PollConfig, SnapshotMode};
use super::fault::OracleFault;
use super::mine::MinerContext;
use super::snapshot::{Arrival, Snapshots, StreamStart};
use super::tables::Tables;
use super::zone::Clock;
use super::{OracleSource, codes, site};

/// How soon a signal or a snapshot's chunk is noticed.
const IDLE_WAIT: Duration = Duration::from_millis(50);
const SNAPSHOT_WAIT: Duration = Duration::from_millis(2);

struct Poller<'a> {
    context: &'a MinerContext,
    config: &'a PollConfig,
    filter: &'a TableFilter,
    tables: &'a mut Tables,
    outlet: &'a mut Outlet,
    link: &'a Link,
    roster: Roster,
    snapshots: Snapshots,
    sorts: Sorts,
    /// Holds for all that the outlet has been given.
    checkpoint: PollCheckpoint,
    /// The dictionary as it was last compared, if no DDL can hide behind the same figures.
    settled: Option<ObjectsFingerprint>,
    listed_at: Instant,
    /// Why each table that has yet to join was last found waiting.
    waits: BTreeMap<TableId, String>,
    /// The entries in each log at the last poll.
    log_sizes: BTreeMap<TableId, u64>,
    purged_through: Scn,
}

/// Fails if the stored position is that of the other way to capture. The two number tables and columns differently.
pub fn expect_same_kind(state: &StoredState, polls: bool) -> Result<()> {
    let has_polled = !matches!(PollCheckpoint::read(state), Ok(None));
    let has_mined = !has_polled && orefine_redo::Checkpoint::read(state).is_ok_and(|stored| stored.is_some());
    let earlier = match polls {
        true if has_mined => "has read redo, and now has [source.oracle.poll]",
        false if has_polled => "has captured by trigger, and now has no [source.oracle.poll]",
        _ => return Ok(()),
    };
    Err(Error::usage(format!("the pipeline {earlier}"))
        .with_remedy("choose another `name`, or run `orefine offsets reset` and later `orefine verify --repair`"))
}

impl OracleSource {
    /// Defines the tables. Like the commands that go no further, it writes nothing to the database.
    pub(super) fn start_polling<'a>(
        &'a mut self,
        config: PollConfig,
        state: &'a StoredState,
        outlet: &mut Outlet,
    ) -> Result<Run<'a>> {
        let stored = PollCheckpoint::read(state)?;
        if let Some(stored) = &stored {
            site::expect_identity(&stored.database, &self.options.database.identity)?;
            outlet.resume_after(stored.order);
        } else if state.has_mark() {
            // The position is damaged, and reading it says how.
            orefine_redo::Checkpoint::read(state)?;
        }
        let mut roster = Roster::read(state)?;
        let dropped = roster.dropped(&config, &self.tables, |name| self.options.tables.matches(name));
        self.tables.recall_exclusions(state, outlet)?;
        roster.describe(&config, &mut self.tables, outlet, &self.stop)?;
        Ok(Box::new(move |outlet, link| {
            let Self { context, options, snapshot, tables, connected, .. } = self;
            let is_first = stored.is_none();
            let first = context.site.config.start_scn.unwrap_or(connected.scn);
            let checkpoint = stored.unwrap_or_else(|| PollCheckpoint::at(options.database.identity.clone(), first));
            tables.expect_same_pdbs(state, &options.tables, checkpoint.complete_scn, outlet)?;
            let start =
                StreamStart { complete: checkpoint.polled_scn, newest_commit: checkpoint.order.scn, half_sent: None };
            let mut poller = Poller {
                snapshots: Snapshots::new(context, snapshot, &options.state_keys, &tables.listing, start),
                sorts: Sorts::new(&options.spill, options.buffer.memory.0),
                context,
                config: &config,
                filter: &options.tables,
                tables,
                outlet,
                link,
                roster,
                checkpoint,
                settled: None,
                listed_at: Instant::now(),
                waits: BTreeMap::new(),
                log_sizes: BTreeMap::new(),
                purged_through: Scn(0),
            };
            let outcome = match snapshot.mode {
                SnapshotMode::Only => poller.read_tables_only(state),
                _ => poller.run(state, is_first, &dropped),
            };
            match outcome {
                Err(error) if error.is_transient() && link.stop.is_requested() => Ok(()),
                outcome => outcome,
            }
        }))
    }
}

impl Poller<'_> {
    /// `dropped` are the tables that went while the pipeline was down.
    fn run(&mut self, state: &StoredState, is_first: bool, dropped: &[Watch]) -> Result<()> {
        // Until the outlet has a position it stores nothing, so a start that fails here meets the same stop again.
        dropped.iter().try_for_each(|watch| self.account_for_drop(watch))?;
        if !is_first {
            self.mark();
            self.compare_dictionary()?;
        } else if !self.choose_first_position()? {
            return Ok(());
        }
        for watch in self.roster.polled(Scn(u64::MAX)) {
            let position = self.start_of(&watch);
            control::expect_unpurged(&mut self.tables.reader, &watch, position, &self.link.stop)?;
        }
        self.mark();
        self.snapshots.restore(state, self.outlet, self.tables)?;
        // A window of which nothing was sent is better chosen anew.
        self.checkpoint.window.take_if(|window| window.sent.is_none());
        if self.checkpoint.window.is_none() {
            self.admit_tables()?;
        }
        self.outlet.flush()?;

        let (mut flushed_at, mut poll_at) = (Instant::now(), Instant::now());
        let config = &self.context.site.config;
        while !self.link.stop.is_requested() {
            // Nothing else may come inside a window, since its rows are read as of its start.
            let is_inside_window = self.checkpoint.window.is_some();
            if !is_inside_window {
                self.serve_snapshots()?;
            }
            let is_held_back = self.snapshots.holds_back(Scn(self.checkpoint.polled_scn.0 + 1));
            if is_inside_window || (!is_held_back && Instant::now() >= poll_at) {
                poll_at = Instant::now() + config.poll_interval.0;
                if self.poll()? || flushed_at.elapsed() >= config.heartbeat.0 {
                    self.outlet.flush()?;
                    flushed_at = Instant::now();
                }
                self.purge()?;
            } else if is_held_back || self.snapshots.is_reading() {
                self.link.stop.wait(SNAPSHOT_WAIT);
            } else {
                self.link.stop.wait(poll_at.saturating_duration_since(Instant::now()).min(IDLE_WAIT));
            }
        }
        Ok(())
    }

    /// Waits until every table's log gets all of its changes. Returns `false` if a stop was requested first.
    fn choose_first_position(&mut self) -> Result<bool> {
        let installations = loop {
            self.compare_dictionary()?;
            let watches = self.roster.all();
            if let Some(fault) = watches.iter().find_map(|watch| watch.fault.clone()) {
                return Err(fault);
            }
            let ready =
                watches.iter().map(|watch| Ok(self.installation_if_ready(watch)?.map(|it| (watch.clone(), it))));
            if let Some(installations) = ready.collect::<Result<Option<Vec<_>>>>()? {
                break installations;
            }
            if self.link.stop.wait(self.context.site.config.poll_interval.0.max(IDLE_WAIT)) {
                return Ok(false);
            }
        };
        let now = match installations.first() {
            Some((watch, _)) => control::read_durable_present(&mut self.tables.reader, watch, &self.link.stop)?,
            None => self.durable_present()?,
        };
        let scn = self.context.site.config.start_scn.unwrap_or(now.scn);
        if scn != now.scn {
            let watches = self.roster.all();
            offsets::prove_position(&mut self.tables.reader, &watches, scn, now.scn, &self.link.stop)?;
        }
        installations.iter().for_each(|(watch, found)| self.join(watch.table.id, found, scn));
        tracing::info!(scn = scn.0, "first start: sending the commits after this SCN");
        self.checkpoint = PollCheckpoint::at(self.checkpoint.database.clone(), scn);
        self.snapshots.reach(scn, (scn == now.scn).then(Instant::now));
        Ok(true)
    }

    fn read_tables_only(&mut self, state: &StoredState) -> Result<()> {
        self.mark();
        self.snapshots.restore(state, self.outlet, self.tables)?;
        self.snapshots.add_tables(self.outlet, self.tables, Arrival::AtFirstStart)?;
        while self.serve_snapshots().map(|()| self.snapshots.has_work())? && !self.link.stop.wait(SNAPSHOT_WAIT) {}
        Ok(())
    }

    fn serve_snapshots(&mut self) -> Result<()> {
        while let Ok(signal) = self.link.signals.try_recv() {
            self.snapshots.obey(signal, self.outlet, self.tables, &self.link.stop)?;
            self.outlet.flush()?;
        }
        self.snapshots.carry_out_repair(self.outlet, self.tables, &self.link.stop)?;
        self.snapshots.advance(self.outlet, self.tables, &self.link.stop)
    }

    /// Sends one window, or the rest of one. Returns whether it had any change.
    fn poll(&mut self) -> Result<bool> {
        let (began, now) = (Instant::now(), self.durable_present()?);
        self.context.metrics.source.current_scn.set(now.scn.0);
        self.follow_dictionary(now)?;
        let steps = match self.checkpoint.window.clone() {
            Some(window) => self.reopen_window(&window, now.time)?,
            None => {
                self.admit_tables()?;
                // A snapshot's chunks that are being read belong between two windows.
                let through = self.snapshots.barrier().map_or(now.scn, |barrier| barrier.min(now.scn));
                if through <= self.checkpoint.polled_scn {
                    return Ok(false);
                }
                let steps = self.open_window(through, now.time)?;
                if !self.send_keyless_rows_first(through)? {
                    return Ok(false);
                }
                steps
            }
        };
        self.context.metrics.source.trigger_log_rows.set(self.log_sizes.values().sum());
        self.context.metrics.source.has_trigger_logs.set(1);
        let ending = self.send_window(steps)?;
        let has_sent = self.checkpoint.last_sent().is_some();
        match ending {
            Ending::Stopped => return Ok(has_sent),
            Ending::OutOfReach(watch, fault) => self.recover(&watch, fault)?,
            Ending::Complete => self.close_window(now, began),
        }
        self.mark();
        Ok(has_sent)
    }

    fn close_window(&mut self, now: Clock, began: Instant) {
        self.checkpoint.close_window();
        let has_caught_up = self.checkpoint.polled_scn == now.scn;
        self.snapshots.reach(self.checkpoint.polled_scn, has_caught_up.then_some(began));
        if has_caught_up {
            self.context.metrics.source.mined_through_time.set(now.time as u64);
        }
    }

    /// A table with no key is read as of one SCN, so its rows must all be sent before any later change to them.
    /// Returns `false` if a stop was requested first.
    fn send_keyless_rows_first(&mut self, through: Scn) -> Result<bool> {
        let Some(table) = self.snapshots.keyless_table_before(through, self.outlet) else { return Ok(true) };
        if self.checkpoint.window.as_ref().is_some_and(|window| window.parts.contains_key(&table.id)) {
            self.snapshots.await_rows(&table, self.tables, &self.link.stop, |name_row| {
                name_row(None);
                Ok(())
            })?;
        }
        while self.snapshots.holds_back(through) {
            self.snapshots.advance_to_barrier(self.outlet, self.tables, &self.link.stop)?;
            if self.link.stop.wait(SNAPSHOT_WAIT) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Prepares the next poll after a table could not be read as of an SCN, or fails. That poll ends the same window
    /// without the table, so that one which stays unreadable holds up neither the others nor a snapshot.
    fn recover(&mut self, watch: &Watch, fault: OracleFault) -> Result<()> {
        // What follows may begin the half-sent transaction anew, so its first part must have left the outlet.
        self.outlet.flush()?;
        self.mark();
        let has_changed = self.compare_dictionary()?;
        self.stop_at_gaps()?;
        if has_changed {
            return Ok(());
        }
        if fault.is_missing_table() {
            return Err(watch.explain(fault));
        }
        self.owe(watch, fault.error.cause())
    }

    fn mark(&mut self) {
        self.outlet.mark(Arc::new(PollPosition { checkpoint: self.checkpoint.clone(), sending: None }));
    }
}

/// Fails on settings that only LogMiner could honour.
pub fn validate(site: &site::Site) -> Result<()> {
    let config = &site.config;
    if !config.exclude_users.is_empty() {
        return Err(Error::usage("a trigger's log does not say who made a change, so `exclude_users` cannot be used"));
    }
    if config.primary.is_some() || !site.source.is_primary() {
        return Err(Error::new(codes::SET_UP, "only the primary can be polled, since the pipeline purges its logs")
            .with_remedy("let `connect` name the primary, and remove [source.oracle.primary]"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use orefine_model::{Mark, RedoId, StateRecord};

    use super::*;

    #[test]
    fn the_first_format_of_the_state_opens() {
        let record = |(key, file): (&str, &str)| {
            let path = xtask::process::root().join("tests/fixtures/polling-1").join(file);
            StateRecord { key: key.into(), value: Some(std::fs::read(path).unwrap()) }
        };
        let state = StoredState::from_iter([(Mark::KEY, "checkpoint.json"), ("polled/1", "table.json")].map(record));
        let mark = crate::stored_mark(&state).unwrap().unwrap();
        assert_eq!((mark.complete_scn, mark.half_sent.unwrap().to_string()), (Scn(1100), "1.2.3".into()));

        let mut checkpoint = PollCheckpoint::read(&state).unwrap().unwrap();
        assert_eq!(checkpoint.last_sent().unwrap().through, Some(RedoId::of_log_entry(true, 42, 1)));
        checkpoint.close_window();
        assert_eq!(checkpoint.complete_scn, Scn(1300));

        let config = serde_json::from_str(r#"{"log":"trigger"}"#).unwrap();
        let [watch] = &Roster::read(&state).unwrap().as_stored(&config)[..] else { panic!("one table is polled") };
        assert!(watch.objects.log.ends_with("_70002") && watch.record.gap == Some(installation::Gap::Segments));
    }
}
