//! One query of LogMiner's rows, whether a step's own or a second one for some transactions.

use std::time::Duration;

use foldhash::HashMap;
use orefine_model::{Code, Error, RedoRow, Scn, Stop, TransactionId, Xid, operation};

use super::MinerContext;
use super::cursor::MiningCursor;
use super::logminer::{self, LogMiner};
use super::objects::{Objects, Sightings};
use super::open::OpenTransactions;
use super::reading::QueryReading;
use super::stage::{Stage, StagedRows};
use crate::oracle::fault::{Attempt, Class, OracleFault};
use crate::oracle::logs::RedoLog;
use crate::oracle::session::Fields;
use crate::oracle::sql::{self, Query, column};
use crate::oracle::zone::ServerZone;

const HOLE_IN_THE_LOGS: u16 = 1291;
const LONGEST_CALL: Duration = Duration::from_secs(24 * 3600);

/// What the queries of one step share.
pub struct RowFetcher<'a> {
    pub context: &'a MinerContext,
    pub logminer: &'a mut LogMiner,
    pub objects: &'a Objects,
    pub cursor: &'a mut MiningCursor,
    pub sightings: Sightings,
    /// Follows the new rows. Rows that come again would set its idea of the time back.
    pub zone: ServerZone,
    /// The bound of the last step.
    pub mined: Scn,
    pub stop: &'a Stop,
    /// The time of the newest row.
    pub last_time: i64,
    pub starts: u32,
}

impl RowFetcher<'_> {
    /// Starts LogMiner for the next query, each call of which may take `timeout_factor` times `call_timeout`.
    pub fn start(&mut self, logs: &[RedoLog], first: Scn, last: Scn, timeout_factor: u32) -> Attempt<()> {
        let site = &self.context.site;
        let timeout = site.config.call_timeout.0;
        self.logminer
            .mining
            .session
            .set_call_timeout(timeout.saturating_mul(timeout_factor).min(LONGEST_CALL.max(timeout)))?;
        self.starts += 1;
        self.logminer.start(site, logs, first, last)
    }

    /// The step's own query: all rows from the floors on, and those of the transactions that `reading` asks for.
    pub fn fetch_new(
        &mut self,
        reading: &mut QueryReading,
        open: &OpenTransactions,
        bound: Scn,
    ) -> Attempt<StagedRows> {
        let asked_for: Vec<Xid> =
            reading.seen.iter().filter(|seen| seen.is_asked_for).map(|seen| seen.id.xid).collect();
        let query = sql::contents(&self.objects.filter, &self.cursor.floors(), &asked_for, bound);
        let (objects, mut stage, mut old_zone) =
            (self.objects, Stage::new(self.context.spool.clone()), self.zone.clone());
        let Self { context, logminer, cursor, sightings, zone, mined, stop, last_time, .. } = self;
        scan(context, logminer, objects, &query, stop, |fields, mut row| {
            row.place = cursor.place(&row);
            let found = reading.find(&row);
            let is_old =
                cursor.is_below_floor(row.place) && found.is_none_or(|index| !reading.seen[index].is_asked_for);
            cursor.pass(row.place);
            if !objects.may_capture_in(row.transaction.container) {
                return Ok(());
            }
            if is_old || open.has_ended(row.transaction) || (found.is_none() && row.transaction.xid.is_partial()) {
                return Ok(());
            }
            let is_end = matches!(row.operation, operation::COMMIT | operation::ROLLBACK);
            let has_no_transaction = row.transaction.xid == Xid::default();
            if has_no_transaction && (is_end || row.operation == operation::START) {
                return Ok(());
            }
            let index = found.unwrap_or_else(|| reading.add(row.transaction));
            let seen = &reading.seen[index];
            if seen.end.is_some() || (has_no_transaction && row.operation != operation::DDL) {
                let is_a_change = !is_end && !matches!(row.operation, operation::INTERNAL | operation::START);
                return if is_a_change && objects.is_captured(&row) {
                    Err(outside_a_transaction(&row))
                } else {
                    Ok(())
                };
            }
            // What the second query will return need not be set aside.
            let is_kept = seen.is_asked_for || !seen.is_known || is_end || row.operation == operation::DDL;
            let mut row = logminer::read_content(fields, row)?;
            let wall_clock = fields.wall_clock(column::TIMESTAMP)?;
            if row.scn > *mined {
                row.time = zone.resolve(wall_clock, row.scn);
                *last_time = row.time;
            } else {
                row.time = old_zone.resolve(wall_clock, row.scn);
            }
            let Some(row) = reading.note(index, row) else { return Ok(()) };
            objects.notice(&row, sightings);
            if is_kept {
                stage.push(index as u32, &row)?;
            }
            Ok(())
        })?;
        Ok(stage.finish()?)
    }

    /// A second query, for the transactions that `reading` expects, each up to its SCN in `through`.
    pub fn fetch_again(
        &mut self,
        reading: &mut QueryReading,
        through: &HashMap<TransactionId, Scn>,
    ) -> Attempt<StagedRows> {
        let xids: Vec<Xid> = reading.seen.iter().map(|seen| seen.id.xid).collect();
        let query = sql::contents_of(&self.objects.filter, &xids);
        let (objects, mut stage, mut zone) = (self.objects, Stage::new(self.context.spool.clone()), self.zone.clone());
        let Self { context, logminer, cursor, sightings, stop, .. } = self;
        scan(context, logminer, objects, &query, stop, |fields, mut row| {
            let Some(index) = reading.find(&row) else { return Ok(()) };
            let seen = &reading.seen[index];
            if seen.end.is_some() || Some(&row.scn) > through.get(&seen.id) {
                return Ok(());
            }
            row.place = cursor.place(&row);
            row.time = zone.resolve(fields.wall_clock(column::TIMESTAMP)?, row.scn);
            let Some(row) = reading.note(index, logminer::read_content(fields, row)?) else { return Ok(()) };
            objects.notice(&row, sightings);
            Ok(stage.push(index as u32, &row)?)
        })?;
        Ok(stage.finish()?)
    }

    /// Shows `visit` the START, COMMIT and ROLLBACK rows in the undo slots of some transactions.
    pub fn scan_slots(&self, xids: &[Xid], mut visit: impl FnMut(&RedoRow<'_>)) -> Attempt<()> {
        scan(self.context, self.logminer, self.objects, &sql::slot_history(xids), self.stop, |_, row| {
            visit(&row);
            Ok(())
        })
    }
}

/// Shows `visit` the columns of each row that tell whose it is. It fails unless the query saw all of its logs.
fn scan(
    context: &MinerContext,
    logminer: &LogMiner,
    objects: &Objects,
    query: &Query,
    stop: &Stop,
    mut visit: impl for<'a> FnMut(Fields<'a>, RedoRow<'a>) -> Attempt<()>,
) -> Attempt<()> {
    let fetch_size = u32::from(context.site.config.fetch_size.get());
    let (mut count, mut is_inside_a_row) = (0u64, false);
    let scanned = logminer.mining.session.scan(query, fetch_size, |fields| {
        let mut row = logminer::read_identity(fields)?;
        if row.operation == operation::MISSING_SCN || row.status == HOLE_IN_THE_LOGS {
            return Err(missing_scn(row.scn));
        }
        let (container, container_name) =
            objects.container(row.transaction.container, fields.number(column::SRC_CON_UID)?);
        row.transaction.container = container;
        is_inside_a_row = row.continues;
        visit(fields, RedoRow { container_name, ..row })?;
        count += 1;
        Ok(count % 4096 != 0 || !stop.is_requested())
    });
    scanned.map_err(|fault| logminer.blame(fault))?;
    if stop.is_requested() {
        return Err(OracleFault::new(Class::Raced, "a stop was requested"));
    }
    if is_inside_a_row {
        return Err(OracleFault::new(Class::Raced, "LogMiner's rows ended inside a statement"));
    }
    logminer.confirm_not_reused()
}

fn missing_scn(scn: Scn) -> OracleFault {
    let error = Error::new(Code::CORRUPTION, "LogMiner reports MISSING_SCN: redo is absent from the logs that it read")
        .at(format!("SCN {scn}"))
        .with_remedy("validate the archived logs around this SCN with RMAN, and restore any that is damaged");
    error.into()
}

fn outside_a_transaction(row: &RedoRow<'_>) -> OracleFault {
    let cause = "a change to a captured table has an all-zero XID, or follows the end of its transaction";
    let error = Error::new(Code::CORRUPTION, cause)
        .at(format!("transaction {}, SCN {}, {}", row.transaction, row.scn, row.place))
        .with_remedy("report it, then move past it with `orefine offsets set` and take a new snapshot of the table");
    error.into()
}
