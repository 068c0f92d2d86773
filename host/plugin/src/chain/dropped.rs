//! What becomes of the changes that `on_error` drops: they are counted against `limits.dropped`, logged, and made
//! into dead letters.

use std::collections::BTreeMap;
use std::sync::Arc;

use orefine_model::{
    Batch, Change, ColumnData, DeadLetter, DroppedRows, Error, Namespace, Result, RowKey, Seal, StateKeys, StoredState,
    Table,
};
use serde::{Deserialize, Serialize};

use crate::plugin::Plugin;
use crate::step::{Dropped, Faults};
use crate::{OnError, codes};

/// The counts are stored, or a supervisor that restarts the pipeline would let each run drop up to the limit again.
pub const DROPPED_STATE: Namespace = Namespace::small("plugins/dropped");

const MILLIS_PER_MINUTE: i64 = 60_000;
const MINUTES_COUNTED: i64 = 60;

/// The number of dropped changes in each minute, by plugin fingerprint. A new build or config has a new fingerprint, so
/// it starts from zero.
///
/// Minutes are counted by commit time. By the wall clock, catching up on a month of redo would put all that month's bad
/// rows into one hour.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct DropCounts(BTreeMap<String, BTreeMap<i64, u64>>);

impl DropCounts {
    pub fn read(state: &StoredState) -> Result<Self> {
        Ok(DROPPED_STATE.read(state)?.unwrap_or_default())
    }

    /// Adds a fault at the first dropped change that exceeds `limits.dropped`.
    pub fn enforce(&self, plugins: &[Plugin], batch: &Batch, faults: &mut Faults) {
        let mut counts = self.clone();
        let first_over = sent(batch, faults).into_iter().find_map(|dropped| {
            let plugin = plugin_of(plugins, dropped);
            let is_over = counts.add(plugin, batch, dropped) > plugin.config.limits.dropped.into();
            is_over.then(|| (dropped.change.clone(), too_many(plugin, dropped)))
        });
        if let Some((change, error)) = first_over {
            faults.add(&batch.blocks[change.block as usize].table, change.transaction, error);
        }
    }

    /// Counts and logs the dropped changes of the transactions that are sent, and gives the batch their dead letters.
    pub fn settle(&mut self, plugins: &[Plugin], batch: &mut Batch, keys: Option<SourceKeys>, faults: &Faults) {
        let sent = sent(batch, faults);
        for dropped in &sent {
            let (plugin, letter) = (plugin_of(plugins, dropped), &dropped.letter);
            self.add(plugin, batch, dropped);
            let (code, table) = (letter.code, &letter.table);
            tracing::warn!(%code, %table, "dropped the change at {}: {}", place(dropped), dropped.cause);
            if plugin.config.on_error == OnError::DeadLetter {
                let sealed_key = keys.as_ref().map(|keys| keys.sealed(&dropped.change));
                batch.dead_letters.push(DeadLetter { sealed_key, ..letter.clone() });
            }
        }
        if !sent.is_empty() {
            self.0.retain(|fingerprint, _| plugins.iter().any(|plugin| plugin.fingerprint == *fingerprint));
            batch.state.push(DROPPED_STATE.record(self));
        }
    }

    /// Counts one dropped change. Returns the plugin's total for the hour up to that change's commit.
    fn add(&mut self, plugin: &Plugin, batch: &Batch, dropped: &Dropped) -> u64 {
        let minute = batch.transactions[dropped.change.transaction as usize].commit_time.div_euclid(MILLIS_PER_MINUTE);
        let counts = self.0.entry(plugin.fingerprint.clone()).or_default();
        // Times may step back, as between a snapshot's rows and older redo.
        counts.retain(|&other, _| (minute - other).abs() < MINUTES_COUNTED);
        *counts.entry(minute).or_default() += 1;
        counts.values().sum()
    }
}

/// The key columns of a batch's blocks, as they were before the plugins.
pub(super) struct SourceKeys {
    seal: Seal,
    blocks: Vec<(Arc<Table>, Vec<ColumnData>)>,
}

impl SourceKeys {
    /// `None` if no dead letter will need a key: no plugin writes dead letters, or there is no `state_key` to encrypt
    /// it.
    pub fn of(batch: &Batch, plugins: &[Plugin], keys: &StateKeys) -> Option<Self> {
        plugins.iter().find(|plugin| plugin.config.on_error == OnError::DeadLetter)?;
        let seal = DroppedRows::seal_of(keys)?;
        let blocks = batch.blocks.iter().map(|block| {
            (block.table.clone(), block.table.key.iter().map(|&column| block.columns[column].clone()).collect())
        });
        Some(Self { seal, blocks: blocks.collect() })
    }

    fn sealed(&self, change: &Change) -> Vec<u8> {
        let (table, columns) = &self.blocks[change.block as usize];
        let key = |image: u32| RowKey::new(table, |place| columns[place].cell(image as usize), change.row_id);
        let mut keys: Vec<_> = change.before.into_iter().chain(change.after).filter_map(key).collect();
        keys.dedup();
        DroppedRows { table: table.name.clone(), keys }.seal(&self.seal, change.scn)
    }
}

/// The dropped changes of the transactions that will be sent, in commit order. A fault holds the other transactions
/// back.
fn sent<'a>(batch: &Batch, faults: &'a Faults) -> Vec<&'a Dropped> {
    let is_sent = |it: &&Dropped| it.change.transaction < faults.limit(batch.blocks[it.change.block as usize].table.id);
    let mut sent: Vec<_> = faults.dropped.iter().filter(is_sent).collect();
    sent.sort_by_key(|dropped| (dropped.change.transaction, dropped.change.sequence));
    sent
}

fn plugin_of<'a>(plugins: &'a [Plugin], dropped: &Dropped) -> &'a Plugin {
    plugins.iter().find(|plugin| plugin.name == dropped.letter.plugin).expect("one of the plugins dropped it")
}

fn place(Dropped { letter, change, .. }: &Dropped) -> String {
    format!("plugin `{}`, {}", letter.plugin, change.place_text())
}

fn too_many(plugin: &Plugin, dropped: &Dropped) -> Error {
    let limit = plugin.config.limits.dropped;
    let cause = format!("the plugin has failed on over {limit} changes in an hour; on the last, {}", dropped.cause);
    let error = Error::new(codes::TOO_MANY_DROPPED, cause).in_table(&dropped.letter.table).at(place(dropped));
    error.with_remedy(
        "fix the plugin or its config; or, if that many rows are bad, raise `limits.dropped` in its [[plugin]]",
    )
}
