//! Records a range of redo as a capture.

use foldhash::HashMap;
use orefine_model::{Error, RedoRow, Result, Scn, Stop, TransactionId, operation};

use super::logs::LogSurvey;
use super::mine::{MinerState, MiningOrigin, Objects};
use super::tables::{CLOCK_MARGIN, object_ids};
use super::zone::ServerZone;
use super::{OracleSource, retry};
use crate::CaptureWriter;

/// One end of a range. Both ends are in it.
#[derive(Clone, Copy, Debug)]
pub enum Point {
    Scn(Scn),
    /// Milliseconds since 1970.
    Time(i64),
}

#[derive(Debug, Default)]
pub struct Recorded {
    pub tables: usize,
    pub commits: u64,
    /// Transactions that changed a captured table in the range and began before it. They are left out.
    pub begun_before: u64,
    /// Whether the range holds DDL on a captured table, which the recorded definitions already show.
    pub has_ddl: bool,
}

impl Point {
    fn compare(self, row: &RedoRow<'_>) -> std::cmp::Ordering {
        match self {
            Self::Scn(scn) => scn.cmp(&row.scn),
            Self::Time(time) => time.div_euclid(1000).cmp(&row.time.div_euclid(1000)),
        }
    }

    /// The SCNs at which the logs around the point begin.
    fn between(self, survey: &LogSurvey, zone: &ServerZone) -> (Scn, Scn) {
        let time = match self {
            Self::Scn(scn) => return (scn, scn),
            Self::Time(time) => time,
        };
        let logs = || survey.threads.iter().flat_map(|thread| thread.logs.values());
        let is_before = |first_time| zone.latest_instant(first_time) < time;
        let before = logs().filter(|log| is_before(log.first_time)).map(|log| log.first).max();
        let after = logs().filter(|log| zone.instant(log.first_time) > time).map(|log| log.first).min();
        (before.or(logs().map(|log| log.first).min()).unwrap_or_default(), after.unwrap_or(survey.now.scn))
    }
}

impl OracleSource {
    /// Writes the captured tables as they are now, and the transactions whose changes to them begin in the range.
    pub fn record(
        &mut self,
        from: Point,
        to: Option<Point>,
        writer: &mut CaptureWriter,
        stop: &Stop,
    ) -> Result<Recorded> {
        let tables = self.record_tables(writer, stop)?;
        let (origin, until) = retry(&self.context.site.config, stop, || {
            let starts = self.starts()?;
            let (survey, zone) = (&starts.survey, &self.tables.zone);
            let first = from.between(survey, zone).0;
            let start = starts.start(first, survey.locate(first)?);
            let until = to.map_or(survey.now.scn, |to| to.between(survey, zone).1).min(starts.minable(&start)?);
            if until < first {
                let cause =
                    format!("the range begins at SCN {first}, after its end or the last redo that can be mined");
                return Err(Error::usage(cause).into());
            }
            Ok((
                MiningOrigin { floors: start.floors, surveyed: first, until: Some(until), ..MiningOrigin::default() },
                until,
            ))
        })?;
        let mut miner = self.miner(origin, &[], MinerState::default());
        let mut recorder =
            Recorder { from, writer, slots: HashMap::default(), recorded: Recorded { tables, ..Recorded::default() } };
        let created = self.creation_times();
        // Such a row is of a dropped object, whose id a captured table has now.
        let is_older_than_its_object =
            |row: &RedoRow<'_>| created.get(&(row.transaction.container, row.object)).is_some_and(|&at| row.time < at);
        while let Some(step) = miner.next(stop)? {
            step.rows.replay(|row| {
                if to.is_none_or(|to| to.compare(row).is_ge()) && !is_older_than_its_object(row) {
                    recorder.take(row, &miner.objects)?;
                }
                Ok(true)
            })?;
            if step.progress.complete_scn >= until {
                break;
            }
        }
        Ok(recorder.recorded)
    }

    /// The earliest time that a row of each listed object can have.
    fn creation_times(&self) -> HashMap<(u32, u64), i64> {
        let mut times = HashMap::default();
        for table in self.tables.listing.tables.values() {
            for (&object, &created) in table.objects.iter().zip(&table.created) {
                times.insert((table.container, object), self.tables.zone.instant(created) - CLOCK_MARGIN);
            }
        }
        times
    }

    fn record_tables(&mut self, writer: &mut CaptureWriter, stop: &Stop) -> Result<usize> {
        let listing = self.tables.listing.clone();
        let mut holders = listing
            .containers
            .iter()
            .filter(|container| listing.tables.values().any(|table| table.container == container.id));
        let Some(contents) = holders.find_map(|container| container.contents.as_ref()) else {
            return Err(Error::usage("no table matches [source] tables").with_remedy("run `orefine check`"));
        };
        if holders
            .filter_map(|container| container.contents.as_ref())
            .any(|other| other.character_sets != contents.character_sets)
        {
            return Err(Error::usage("the tables lie in containers whose character sets or zones differ")
                .with_remedy("record one container at a time"));
        }
        writer.set_character_sets(&contents.character_sets)?;
        for (name, listed) in &listing.tables {
            if let Some(definition) = self.tables.definition(name, stop)? {
                writer.define(&definition)?;
                object_ids(listed).try_for_each(|id| writer.map_object(id, name))?;
            }
        }
        Ok(listing.tables.len())
    }
}

/// What is known of the transaction in an undo slot. Rows whose XID is damaged still name their slot.
enum SlotState {
    /// Its START row is kept until it touches a captured table.
    Begun(Box<RedoRow<'static>>, String),
    Recorded,
    BegunBefore,
}

struct Recorder<'a> {
    from: Point,
    writer: &'a mut CaptureWriter,
    slots: HashMap<(u32, u16, u16), SlotState>,
    recorded: Recorded,
}

impl Recorder<'_> {
    fn take(&mut self, row: &RedoRow<'_>, objects: &Objects) -> Result<()> {
        let TransactionId { container, xid } = row.transaction;
        let slot = (container, xid.undo_segment, xid.slot);
        let is_in_range = self.from.compare(row).is_le();
        match row.operation {
            operation::START => {
                let RedoRow { place, thread, rs_id, ssn, scn, time, transaction, operation, row_id, .. } = *row;
                let start = RedoRow {
                    place,
                    thread,
                    rs_id,
                    ssn,
                    scn,
                    time,
                    transaction,
                    operation,
                    row_id,
                    ..RedoRow::default()
                };
                self.slots.insert(slot, SlotState::Begun(Box::new(start), row.user.to_owned()));
            }
            operation::COMMIT | operation::ROLLBACK => {
                if matches!(self.slots.get(&slot), Some(SlotState::Recorded)) {
                    self.writer.row(row)?;
                    self.recorded.commits += u64::from(row.operation == operation::COMMIT);
                }
                if !xid.is_partial() {
                    self.slots.remove(&slot);
                }
            }
            // Leave out other tables' rows and DDL, which a capture must not reveal.
            _ if !objects.is_captured(row) => {}
            _ if !is_in_range => _ = self.slots.remove(&slot),
            _ => match self.slots.get(&slot) {
                None => {
                    self.recorded.begun_before += 1;
                    self.slots.insert(slot, SlotState::BegunBefore);
                }
                Some(SlotState::BegunBefore) => {}
                Some(known) => {
                    if let SlotState::Begun(start, user) = known {
                        let container_name = row.container_name;
                        self.writer.row(&RedoRow {
                            user,
                            container_name,
                            sql: b"set transaction read write",
                            ..**start
                        })?;
                        self.slots.insert(slot, SlotState::Recorded);
                    }
                    self.recorded.has_ddl |= row.operation == operation::DDL;
                    self.writer.row(row)?;
                }
            },
        }
        Ok(())
    }
}
