//! The tables whose changes are left out: those under a snapshot, and those in quarantine.

use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::metrics::Metrics;
use orefine_model::{Batch, Code, Error, Event, Result, Scn, StateRecord, StoredState, Table, TableId, TableName};
use serde::{Deserialize, Serialize};

const PREFIX: &str = "quarantine/";
const FORMAT: u32 = 1;

pub struct Gates {
    suppressed: HashMap<TableName, Scn>,
    /// At least the highest SCN in `suppressed`, so that later commits need no look-up.
    suppressed_through: Scn,
    quarantined: Vec<Quarantined>,
    may_quarantine: bool,
    metrics: Arc<Metrics>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Quarantined {
    /// The name at the time of the fault. The id follows the table through renames.
    table: TableName,
    id: Option<TableId>,
    /// The table's changes are missing from here on.
    scn: Scn,
    fault: String,
}

impl Quarantined {
    fn is(&self, table: &Table) -> bool {
        self.id == Some(table.id) || self.table == table.name
    }

    fn key(&self) -> String {
        format!("{PREFIX}{}", self.table)
    }

    fn log(&self) {
        let Self { table, scn, fault, .. } = self;
        tracing::error!(
            "{table} is in quarantine: its changes from SCN {scn} on are left out until a new snapshot. {fault}"
        );
    }
}

impl Gates {
    /// A stored quarantine holds even if the policy is now off, since the table has missed changes.
    pub fn recover(state: &StoredState, may_quarantine: bool, metrics: Arc<Metrics>) -> Result<Self> {
        let quarantined: Vec<Quarantined> = state.read_all(PREFIX, FORMAT)?.into_iter().map(|pair| pair.1).collect();
        quarantined.iter().for_each(Quarantined::log);
        metrics.buffer.quarantined_tables.set(quarantined.len() as u64);
        Ok(Self { suppressed: HashMap::default(), suppressed_through: Scn(0), quarantined, may_quarantine, metrics })
    }

    pub fn suppress_through(&mut self, table: &TableName, scn: Scn) {
        let earlier =
            if scn == Scn(0) { self.suppressed.remove(table) } else { self.suppressed.insert(table.clone(), scn) };
        self.suppressed_through = match earlier {
            Some(earlier) if earlier > scn => self.suppressed.values().copied().max().unwrap_or_default(),
            _ => self.suppressed_through.max(scn),
        };
    }

    #[inline]
    pub fn lets_through(&self, table: &Table, commit_scn: Scn) -> bool {
        !self.is_suppressed(&table.name, commit_scn)
            && !self.quarantined.iter().any(|quarantined| quarantined.is(table))
    }

    #[inline]
    pub fn is_suppressed(&self, table: &TableName, commit_scn: Scn) -> bool {
        commit_scn <= self.suppressed_through
            && self.suppressed.get(table).is_some_and(|&through| commit_scn <= through)
    }

    /// Quarantines the fault's table, or returns the fault if that is not allowed. Gives the name of a table that is newly set aside.
    pub fn absorb(
        &mut self,
        fault: Error,
        scn: Scn,
        tables: &[Arc<Table>],
        batch: &mut Batch,
    ) -> Result<Option<TableName>> {
        let (Some(name), Some(code)) = (fault.table(), fault.code()) else { return Err(fault) };
        if self.quarantined.iter().any(|quarantined| quarantined.table == *name) {
            return Ok(None);
        }
        let table = tables.iter().find(|table| table.name == *name);
        if table.is_some_and(|table| self.quarantined.iter().any(|quarantined| quarantined.is(table))) {
            return Ok(None);
        }
        if !self.may_quarantine || code == Code::CORRUPTION || code.number() / 1000 == 2 {
            return Err(fault);
        }
        let place = fault.place().map(|place| format!(" (at {place})")).unwrap_or_default();
        let fault = format!("{code}: {}{place}", fault.cause());
        let quarantined = Quarantined { table: name.clone(), id: table.map(|table| table.id), scn, fault };
        quarantined.log();
        batch.events.push(Event::new(
            "quarantine",
            Some(name),
            format!("quarantined at SCN {scn}: {}", quarantined.fault),
        ));
        batch.state.push(StateRecord::json(quarantined.key(), FORMAT, &quarantined));
        self.quarantined.push(quarantined);
        self.metrics.buffer.quarantined_tables.set(self.quarantined.len() as u64);
        Ok(Some(name.clone()))
    }

    pub fn release(&mut self, table: &Table, batch: &mut Batch) {
        for released in self.quarantined.extract_if(.., |quarantined| quarantined.is(table)) {
            tracing::info!("a new snapshot releases {} from quarantine", table.name);
            batch.events.push(Event::new("quarantine", Some(&table.name), "released by a new snapshot"));
            batch.state.push(StateRecord::deletion(released.key()));
        }
        self.metrics.buffer.quarantined_tables.set(self.quarantined.len() as u64);
    }

    /// Under the names that they have now.
    pub fn quarantined(&self, tables: &[Arc<Table>]) -> Vec<TableName> {
        let name_now = |quarantined: &Quarantined| {
            tables
                .iter()
                .find(|table| quarantined.id == Some(table.id))
                .map_or(&quarantined.table, |table| &table.name)
                .clone()
        };
        self.quarantined.iter().map(name_now).collect()
    }
}
