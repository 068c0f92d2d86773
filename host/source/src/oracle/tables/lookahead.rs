//! Reads the DDL between the stream's position and the dictionary, to learn why an object id changed hands.

use std::sync::Arc;

use orefine_model::{Error, RedoRow, Result, Scn, Stop, TableName, TransactionId, operation};
use orefine_redo::{NewName, new_name};

use crate::oracle::catalog::{ListedTable, Listing};
use crate::oracle::codes;
use crate::oracle::mine::{Miner, MinerContext, MiningOrigin, Objects};
use crate::oracle::site::ContainerScope;
use crate::oracle::zone::ServerZone;

/// The statements that can give an id to another table, in the order of redo.
#[derive(Default)]
pub struct DdlAhead {
    namings: Vec<Naming>,
    exchanges: Vec<Exchange>,
}

/// A CREATE TABLE, a RENAME or a FLASHBACK TABLE.
pub struct Naming {
    pub scn: Scn,
    container: u32,
    object: u64,
    pub name: NewName,
}

pub struct Exchange {
    pub scn: Scn,
    pub time: i64,
    transaction: TransactionId,
    commit: Scn,
    /// In upper case.
    text: String,
}

impl DdlAhead {
    /// Mines from `origin` up to the listing. That is a second pass over this redo, so it is for rare events only.
    pub fn read(
        context: &MinerContext,
        origin: MiningOrigin,
        listing: &Listing,
        zone: &ServerZone,
        stop: &Stop,
    ) -> Result<Self> {
        tracing::info!(
            until = listing.ended.0,
            "an object id has changed hands: reading ahead for the DDL that did it"
        );
        let objects = Objects::for_ddl_only(context.site.source.scope == ContainerScope::Root, listing);
        let context = MinerContext { metrics: Arc::default(), ..context.clone() };
        let mut miner =
            Miner::new(context, MiningOrigin { until: Some(listing.ended), ..origin }, objects, zone.clone());
        let (mut ahead, mut statement) = (Self::default(), Vec::new());
        while let Some(step) = miner.next(stop)? {
            step.rows.replay(|row| {
                if row.operation == operation::DDL && !row.info.starts_with("INTERNAL DDL") {
                    statement.extend_from_slice(row.sql);
                    if !row.continues {
                        ahead.take(row, &std::mem::take(&mut statement));
                    }
                } else if row.operation == operation::COMMIT {
                    let own = ahead.exchanges.iter_mut().filter(|exchange| exchange.transaction == row.transaction);
                    own.for_each(|exchange| exchange.commit = row.scn);
                }
                Ok(true)
            })?;
            if step.progress.complete_scn >= listing.ended {
                return Ok(ahead);
            }
        }
        Err(Error::new(codes::STEP_REPEATED, "the pipeline was stopped while it was reading ahead"))
    }

    fn take(&mut self, row: &RedoRow<'_>, statement: &[u8]) {
        let (scn, container) = (row.scn, row.transaction.container);
        let text = String::from_utf8_lossy(statement).to_uppercase();
        if let Some(name) = new_name(statement) {
            self.namings.push(Naming { scn, container, object: row.object, name });
        } else if has_word(&text, "EXCHANGE") && (has_word(&text, "PARTITION") || has_word(&text, "SUBPARTITION")) {
            self.exchanges.push(Exchange { scn, time: row.time, transaction: row.transaction, commit: scn, text });
        }
    }

    /// The last statement that gives a listed table its name.
    pub fn naming_of(&self, name: &TableName, table: &ListedTable) -> Option<&Naming> {
        self.namings.iter().rfind(|naming| {
            let is_of_table = naming.object == 0 || table.objects.contains(&naming.object);
            naming.container == table.container && naming.name.table == name.table && is_of_table
        })
    }

    pub fn creates_table(&self, container: u32, object: u64) -> bool {
        let is_of_object = |naming: &&Naming| (naming.container, naming.object) == (container, object);
        self.namings.iter().filter(is_of_object).any(|naming| naming.name.is_created)
    }

    /// The exchanges of a partition that name the table, on either side, and commit after an SCN.
    pub fn exchanges_of(&self, container: u32, table: &TableName, after: Scn) -> impl Iterator<Item = &Exchange> {
        let name = table.table.to_uppercase();
        let later = self.exchanges.iter().filter(move |exchange| exchange.commit > after);
        later.filter(move |exchange| exchange.transaction.container == container && has_word(&exchange.text, &name))
    }
}

fn has_word(text: &str, word: &str) -> bool {
    let is_in_name = |character: char| character.is_alphanumeric() || "_$#".contains(character);
    let stands_alone =
        |at: usize| !text[..at].ends_with(is_in_name) && !text[at + word.len()..].starts_with(is_in_name);
    text.match_indices(word).any(|(at, _)| stands_alone(at))
}
